"""The calls that a kernel is to run, each with its answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from kernelpick.registry.arrays import Array
from kernelpick.registry.definition import Definition, Values
from kernelpick.registry.kernel import Kernel
from kernelpick.registry.op import Op
from kernelpick.registry.selection import Machine, Request, Selection, select
from kernelpick.registry.spec import Spec
from kernelpick.registry.verification.cases import read_cases
from kernelpick.registry.verification.numbers import error_bound, fits, float_limits, largest, underflows
from kernelpick.registry.verification.variants import Arrays, Variant, Weights, variants

# How many of the cases that a kernel takes are run in a variant that is not for every case.
_SAMPLE = 24


@dataclass(eq=False)
class Trial:
    """One case in one variant."""

    op: Definition
    case: int
    variant: Variant
    values: Values
    spec: Spec
    original: "Trial | None" = None

    @cached_property
    def arrays(self) -> Arrays:
        """Those that can be moved to other memory: not arrays of objects, nor the op's own defaults."""
        return {
            name: value
            for name, value in zip(self.op.slots, self.values, strict=True)
            if isinstance(value, np.ndarray)
            and not value.dtype.hasobject
            and value is not self.op.defaults.get(name)
        }

    @cached_property
    def expected(self) -> Array:
        if self.original and not self.variant.new_values:
            return self.original.expected
        assert self.op.reference
        copies = tuple(np.array(each) if isinstance(each, np.ndarray) else each for each in self.values)
        label = f"the reference of {self.op.name}, on case {self.case},"
        try:
            expected = np.asarray(self.op.apply(self.op.reference, copies))
        except Exception as error:
            raise ValueError(f"{label} raised {type(error).__name__}: {error}") from error
        if expected.shape != self.spec.shape:
            raise ValueError(f"{label} gave the shape {expected.shape}; its check says {self.spec.shape}")
        if not all(each.kind in "biu" or float_limits(each) for each in (expected.dtype, self.spec.dtype)):
            raise ValueError(f"{label} gave {expected.dtype} for {self.spec.dtype}; both must be numbers")
        if expected.dtype.kind in "biuc":
            return expected
        return expected.astype(np.float64, copy=False)

    @cached_property
    def bound(self) -> float:
        own = error_bound(self.spec.dtype, largest(self.expected), self.op.tolerance)
        return max(own, self.original.bound) if self.original and self.variant.keeps_scale else own

    @cached_property
    def is_fair(self) -> bool:
        """Values that we made up may be outside the op's domain, or out of its result's range."""
        try:
            expected = self.expected
        except ValueError:
            if self.variant.new_values:
                return False
            raise
        dtype = self.spec.dtype
        return not self.variant.new_values or (fits(expected, dtype) and not underflows(expected, dtype))

    @cached_property
    def _request(self) -> Request:
        packed = {} if self.variant.weights is Weights.PLAIN else {"prepacked": True}
        return Request(self.spec.facts | packed, self.op.moved(self.values))

    def selection(self, kernel: Kernel, machine: Machine) -> Selection:
        return select((kernel,), machine, self._request)

    def __str__(self) -> str:
        shown = [
            f"{name}={value.dtype.name}{list(value.shape)}{'' if value.flags.c_contiguous else ' strided'}"
            if isinstance(value, np.ndarray)
            else f"{name}={value!r}"
            for name, value in zip(self.op.slots, self.values, strict=True)
            if name not in self.op.defaults or name in self._request.moved
        ]
        return f"{self.op.name}({', '.join(shown)}), {self.variant.name}"


class Trials:
    """An op's trials. Each is made when first wanted, and then serves all kernels."""

    def __init__(self, op: Op) -> None:
        self._op = definition = op._definition
        self.variants = {variant.name: variant for variant in variants(list(definition.slots))}
        first = next(iter(self.variants.values()))
        self.cases = [
            Trial(definition, number, first, values, definition.describe(values))
            for number, values in enumerate(read_cases(op))
        ]
        self._shuffled = np.random.default_rng(0).permutation(len(self.cases)).tolist()
        self._made: dict[tuple[int, str], Trial | None] = {}

    def get(self, case: int, variant: Variant) -> Trial | None:
        """None if the variant does not apply to the case."""
        if (case, variant.name) not in self._made:
            self._made[case, variant.name] = self._vary(self.cases[case], variant)
        return self._made[case, variant.name]

    def for_kernel(self, kernel: Kernel, machine: Machine) -> Iterator[Trial]:
        for variant in self.variants.values():
            if variant.weights is not Weights.PLAIN and not (kernel.layout and self._op.packing):
                continue
            if variant.weights is Weights.ALONE and not (self._op.packing and self._op.packing.extras):
                continue
            order = range(len(self.cases)) if variant.every_case else self._shuffled
            made = (self.get(case, variant) for case in order)
            taken = (each for each in made if each and each.selection(kernel, machine).eligible)
            yield from islice(
                (each for each in taken if each.is_fair), None if variant.every_case else _SAMPLE
            )

    def _vary(self, original: Trial, variant: Variant) -> Trial | None:
        if variant.change is None:
            return Trial(self._op, original.case, variant, original.values, original.spec, original)
        if not (changed := variant.change(original.arrays, original.spec)):
            return None
        values = tuple(map(changed.get, self._op.slots, original.values))
        try:
            spec = self._op.describe(values)
        except (TypeError, ValueError):  # an op may refuse some strides
            return None
        return Trial(self._op, original.case, variant, values, spec, original)
