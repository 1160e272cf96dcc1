"""A prepacked op's weights, in one kernel family's layout."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from kernelpick import _native
from kernelpick.registry.arrays import conform, stand_in
from kernelpick.registry.definition import Definition, Values
from kernelpick.registry.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.machine import threads_under
from kernelpick.registry.options import in_force

# A packer walks the other axes even so, and a pickle of a few bytes could keep it busy for days.
MAX_EMPTY_SPAN = 1 << 20


class PackedWeights:
    """Holds no reference to its op, so that the op's plans can hold it without making a cycle."""

    def __init__(
        self,
        op: Definition,
        packer: Kernel,
        used: Kernel | None,
        constants: Mapping[str, Any],
    ) -> None:
        """`used` is the kernel of another op in whose layout the packer's holds its matrices."""
        assert op.packing
        for name in op.packing.weights:
            shape = constants[name].shape
            if 0 in shape and prod(filter(None, shape)) > MAX_EMPTY_SPAN:
                raise ValueError(
                    f"{name} has the shape {shape}; empty weights are packed only if their other sizes "
                    f"multiply to at most {MAX_EMPTY_SPAN:,}"
                )
        self._op, self._used = op, used._target if used else None
        self.layout: _native.Layout = packer._target.layout
        self.used_layout = used.layout if used else None
        sources = {
            name: conform(constants[name], bool(packer._target.strided))
            for name in op.packing.stored(constants)
        }
        as_float32 = (*op.packing.extras, *op.packing.widened)
        for name, source in sources.items():
            narrows = name in op.packing.narrowed and source.itemsize > 4
            if source.dtype.kind not in "iu" and (name in as_float32 or narrows):
                sources[name] = source.astype(np.float32, copy=False)
        self.stand_ins = {name: stand_in(source.shape, source.dtype) for name, source in sources.items()}
        self.slots = tuple(op.slots[name] for name in sources)
        self._shaping = {name: constants[name] for name in op.packing.shaping}
        self.buffer = self.layout.pack(self._as_values(sources), threads_under(in_force()), self._used)
        self._warned = False

    @property
    def name(self) -> str:
        return f"{self.layout.name} in {self.used_layout}" if self.used_layout else self.layout.name

    def _as_values(self, weights: Mapping[str, Any]) -> Values:
        return tuple(map({**self._shaping, **weights}.get, self._op.slots))

    def unpacked(self) -> dict[str, Any]:
        weights = {name: np.empty(like.shape, like.dtype) for name, like in self.stand_ins.items()}
        self.unpack(weights, threads_under(in_force()))
        return weights

    def unpack(self, into: Mapping[str, Any], threads: int) -> None:
        self.layout.unpack(self.buffer, self._as_values(into), threads, self._used)

    def unpack_into(self, values: Values) -> Values:
        """A call's values with real weights in place of the stand-ins."""
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: the weights are packed as %s, and no kernel of that layout is to run this call. "
                "Each such call unpacks a temporary copy, which is slow; explain() gives the reasons.",
                self._op.name,
                self.name,
            )
        weights = self.unpacked()
        return tuple(weights.get(name, value) for name, value in zip(self._op.slots, values, strict=True))
