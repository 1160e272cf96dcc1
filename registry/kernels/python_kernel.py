"""Any callable as a kernel."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelpick.registry.ops.arrays import Array, as_array, conform, is_viewable, native
from kernelpick.registry.ops.definition import Definition, Values
from kernelpick.registry.ops.outputs import Outs
from kernelpick.registry.ops.signatures import read_signature
from kernelpick.registry.ops.spec import Spec

if TYPE_CHECKING:
    from kernelpick.registry.calls.plan import Plan

_Formal = inspect.Parameter


class PythonKernel:
    """Gives a function the arguments that it names, and checks what it returns."""

    # For a built-in kernel: a function that computes the calls without optional arguments. The call path
    # gives it the first two arguments, and trusts it to return a new array: the checks would outlast it.
    bare: Callable[[Array, Array], Array] | None = None

    def __init__(
        self, op: Definition, name: str, function: Callable[..., Any], strided: bool, in_place: str | None
    ) -> None:
        if not callable(function):
            raise TypeError(f"a kernel must be callable, and {type(function).__name__} is not")
        self._label = f"the kernel {op.name}.{name}"
        self.function, self.strided, self.in_place = function, strided, in_place
        signature = read_signature(function)
        formals = signature.parameters if signature else {}
        # **keywords names nothing: a kernel that swallowed an argument would give a wrong result.
        self.takes = frozenset(op.defaults.keys() & formals.keys())
        self._updated = [op.slots[name] for name in op.updates]
        self._overwritten = None if in_place is None else op.slots[in_place]
        self._gets_out = in_place is not None and "out" in formals

        self._positional: list[int] = []
        self._keywords: dict[str, int] = {}
        for slot, parameter in enumerate(op.parameters):
            if parameter.optional and parameter.name not in self.takes:
                continue
            kind = formals[parameter.name].kind if parameter.name in formals else None
            if kind is _Formal.POSITIONAL_ONLY or (parameter.by_position and not parameter.optional):
                self._positional.append(slot)
            else:
                self._keywords[parameter.name] = slot
        if signature and (misfit := self._misfit(op, signature)):
            raise TypeError(
                f"{self._label} does not fit the op's parameters ({', '.join(op.slots)}): {misfit}"
            )

    def _misfit(self, op: Definition, signature: inspect.Signature) -> str | None:
        try:
            out = {"out": None} if self._gets_out else {}
            slots = signature.bind(*self._positional, **self._keywords, **out).arguments
        except TypeError as error:
            return str(error)
        misplaced = [name for name, slot in slots.items() if op.slots.get(name, slot) != slot]
        return f"it has {misplaced[0]!r} in another place" if misplaced else None

    def __call__(self, values: Values, plan: "Plan", more_rows: int, outs: Outs) -> Any:
        """Returns an array for each result, or NotImplemented."""
        specs = plan.results_at(more_rows) if more_rows else plan.results
        given = [conform(each, self.strided) if isinstance(each, np.ndarray) else each for each in values]
        targets = self._place_results(given, specs, outs) if self.in_place else ()
        out = {"out": targets if plan.returns_tuple else targets[0]} if self._gets_out and specs else {}
        keywords = {name: given[slot] for name, slot in self._keywords.items()}
        answer = self.function(*[given[slot] for slot in self._positional], **keywords, **out)
        if answer is NotImplemented:
            return answer
        results = self._split(out["out"] if out and answer is None else answer, plan, given)
        arrays: tuple[Array, ...] = ()
        for index, result in enumerate(results):
            spec = specs[index]
            if type(result) is not np.ndarray or result.shape != spec.shape or result.dtype is not spec.dtype:
                result = self._check(result, spec, f" as result {index}" if plan.returns_tuple else "")
            if (own := outs[index]) is not None and _is_same(result, own):
                result = own
            # The caller must be free to write to a result without changing an input, a constant or another.
            elif _shares_memory(result, values + arrays + outs) or not (
                result.flags.writeable and result.dtype.isnative
            ):
                result = np.array(result, spec.dtype)
            arrays += (result,)
        for slot in self._updated:
            if given[slot] is not values[slot]:
                values[slot][...] = given[slot]
        return arrays

    def _place_results(self, given: list[Any], specs: tuple[Spec, ...], outs: Outs) -> tuple[Array, ...]:
        """Arrays for `out`. A kernel without that parameter overwrites its argument, or else a copy."""
        slot = self._overwritten
        assert slot is not None
        x, others = given[slot], given[:slot] + given[slot + 1 :]
        out = outs[0] if outs else None
        is_aliased = (
            isinstance(x, np.ndarray)
            and out is not None
            and _is_same(x, out)
            and not _shares_memory(x, others)
        )
        if not self._gets_out:
            if isinstance(x, np.ndarray) and not is_aliased:
                given[slot] = x.copy("K")
            return ()
        return tuple(
            x if is_aliased and not i else np.empty(spec.shape, spec.dtype) for i, spec in enumerate(specs)
        )

    def _split(self, answer: Any, plan: "Plan", given: list[Any]) -> tuple[Any, ...]:
        count = len(plan.results)
        if not count:
            if answer is not None and not any(answer is given[slot] for slot in self._updated):
                raise TypeError(f"{self._label} returned {type(answer).__name__}, but the op has no result")
            return ()
        if not plan.returns_tuple:
            return (answer,)
        if not isinstance(answer, tuple) or len(answer) != count:
            what = f"a tuple of {len(answer)}" if isinstance(answer, tuple) else type(answer).__name__
            raise TypeError(f"{self._label} returned {what}, not a tuple of {count} or NotImplemented")
        return answer

    def _check(self, result: Any, spec: Spec, where: str) -> Array:
        if not (is_viewable(result) or np.isscalar(result)):
            raise TypeError(
                f"{self._label} returned {type(result).__name__}{where}, not an array or NotImplemented"
            )
        array = as_array(f"the result of {self._label}", result)
        if array.shape != spec.shape:
            raise ValueError(f"{self._label} returned the shape {array.shape}{where}; expected {spec.shape}")
        if native(array.dtype) != spec.dtype:
            raise TypeError(f"{self._label} returned {array.dtype}{where}; expected {spec.dtype}")
        return array


def _is_same(one: Array, other: Array) -> bool:
    if one is other:
        return True
    same_form = (one.dtype, one.shape, one.strides) == (other.dtype, other.shape, other.strides)
    return same_form and np.may_share_memory(one, other) and one.ctypes.data == other.ctypes.data


def _shares_memory(array: Array, others: Any) -> bool:
    for each in others:  # noqa: SIM110, since a generator would add a tenth to a small call
        if isinstance(each, np.ndarray) and np.may_share_memory(array, each):
            return True
    return False
