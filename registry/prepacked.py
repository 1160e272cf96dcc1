"""An op with some arguments fixed, and its weights packed."""

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kernelpick import hal
from kernelpick.registry.arrays import native
from kernelpick.registry.definition import Definition
from kernelpick.registry.dispatch import Dispatcher, Route, find_kernel, refusal
from kernelpick.registry.errors import suggest
from kernelpick.registry.kernel import Kernel
from kernelpick.registry.machine import machine_under
from kernelpick.registry.options import in_force
from kernelpick.registry.parameters import is_default
from kernelpick.registry.selection import Machine, Obstacle, Request, select, select_used
from kernelpick.registry.weights import PackedWeights

if TYPE_CHECKING:
    from kernelpick.registry.op import Op


class Prepacked(Dispatcher):
    """What `op.prepack` returns. Call it with the parameters that are left."""

    __slots__ = ("_constants", "_favourite", "_known", "_op", "_weights")

    def __init__(self, op: "Op", given: Mapping[str, Any], favourite: str | None = None) -> None:
        definition, machine = op._definition, machine_under(in_force())
        constants, known = _read_constants(definition, given)
        self._op, self._favourite, self._known = op, favourite, known
        if favourite is None:
            packer = self._first_with_layout(machine)
        else:
            packer = find_kernel(definition.name, op.kernels, favourite)
            _require_usable(packer, machine, known)
        self._weights = None
        if packer and packer.layout and known.facts:
            used = _used_with_layout(packer, machine, known)
            if used or not packer.uses:
                self._weights = PackedWeights(definition, packer, used, constants)

        stand_ins = self._weights.stand_ins if self._weights else {}
        self._constants = {
            name: _own_copy(value) for name, value in constants.items() if name not in stand_ins
        }
        fixed = self._constants | stand_ins
        parameters = tuple(
            each._replace(fallback=fixed[each.name], fixed=True) if each.name in fixed else each
            for each in definition.parameters
        )
        super().__init__(definition, parameters)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The declarations of all the op's kernels."""
        return self._op.kernels

    @property
    def nbytes(self) -> int:
        """The memory that the constants take."""
        plain = sum(value.nbytes for value in self._constants.values() if isinstance(value, np.ndarray))
        return plain + (self._weights.buffer.nbytes if self._weights else 0)

    @property
    def _packed_slots(self) -> tuple[int, ...]:
        return self._weights.slots if self._weights else ()

    def _first_with_layout(self, machine: Machine) -> Kernel | None:
        """The best kernel that has a layout, and is sure to be right whatever the calls turn out to be."""
        eligible = select(self.kernels, machine, self._known).eligible if self._known.facts else []
        return next(
            (each for each in eligible if each.layout and each.when.names <= self._known.facts.keys()), None
        )

    def _route(self, machine: Machine, request: Request) -> Route:
        plain, weights = request._replace(favourite=self._favourite), self._weights
        if not weights:
            return Route(select(self.kernels, machine, plain))
        layout: str | None = weights.layout.name
        used_layout = weights.used_layout
        if machine.full_build and machine.cpu != hal.cpu():
            packer = self._first_with_layout(machine)  # as a pickle of this op would be packed there
            layout, plain = packer.layout if packer else None, request
            used = _used_with_layout(packer, machine, self._known) if packer else None
            used_layout = used.layout if used else None
        packed = plain._replace(
            facts={**request.facts, "prepacked": True}, layout=layout, used_layout=used_layout
        )
        selection = select(self.kernels, machine, packed)
        if selection.eligible:
            return Route(selection, weights.buffer, weights.slots)
        return Route(select(self.kernels, machine, plain), unpack=weights.unpack_into)

    def __reduce__(self) -> tuple[Any, ...]:
        from kernelpick.registry.stored import reduce_prepacked

        weights = self._weights.unpacked() if self._weights else {}
        return reduce_prepacked(self._definition, self._constants | weights)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        layout = f" as {self._weights.name}" if self._weights else ""
        return f"<prepacked {self._definition.name}{self.__signature__}, {self.nbytes:,} bytes{layout}>"


def _used_with_layout(packer: Kernel, machine: Machine, known: Request) -> Kernel | None:
    """The best kernel of the op that `packer` uses, among those whose layout serves all its uses."""
    chains = [each.eligible for each in select_used(packer, machine, known).values()]
    if not (packer._uses and chains):
        return None
    for kernel in chains[0]:
        can_hold = kernel.layout and (kernel._built_in or packer._uses.any_layout)
        if can_hold and all(kernel.layout in [each.layout for each in chain] for chain in chains):
            return kernel
    return None


def _read_constants(op: Definition, given: Mapping[str, Any]) -> tuple[dict[str, Any], Request]:
    """The constants, converted, and what they tell about every call. That has no facts without weights."""
    constants = {}
    for name, value in given.items():
        if name not in op.slots:
            raise TypeError(f"{op.name} has no parameter {name!r} to fix; {suggest(name, op.slots)}")
        constants[name] = op.parameters[op.slots[name]].convert(value)
    facts: Mapping[str, Any] = {}
    if op.packing and constants.keys() >= set(op.packing.weights):
        constants = {name: op.defaults[name] for name in op.packing.shaping} | constants
        facts = {**op.packing.known_facts(**constants), "prepacked": True}
    moved = [
        name for name, default in op.defaults.items() if not is_default(constants.get(name, default), default)
    ]
    return constants, Request(facts, frozenset(moved))


def _require_usable(kernel: Kernel, machine: Machine, known: Request) -> None:
    """Raises unless the kernel can run here, as far as the constants tell."""
    selection = select((kernel,), machine, known._replace(forced=kernel.name))
    too_early = selection.refused.get(kernel) is Obstacle.WHEN and not kernel.when.names <= known.facts.keys()
    if not selection.eligible and not too_early:
        raise refusal(kernel.op, selection)


def _own_copy(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return deepcopy(value)
    copy = np.array(value, native(value.dtype), order="C")
    copy.flags.writeable = False
    return copy
