"""A prepacked op's weights, in one kernel family's layout."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from kernelpick import _native
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.ops.arrays import Array, conform, constant_copy, stand_in
from kernelpick.registry.ops.definition import Definition, Values
from kernelpick.registry.options import in_force
from kernelpick.registry.selection import sme
from kernelpick.registry.selection.machine import threads_under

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
        for name in op.weights:
            shape = constants[name].shape
            if 0 in shape and prod(filter(None, shape)) > MAX_EMPTY_SPAN:
                raise ValueError(
                    f"{name} has the shape {shape}; empty weights are packed only if their other sizes "
                    f"multiply to at most {MAX_EMPTY_SPAN:,}"
                )
        assert packer.layout
        self._op, self._used = op, used._target if used else None
        self._packer: _native.Declaration = packer._target
        self.layout, self.used_layout = packer.layout, used.layout if used else None
        sources = {
            name: _as_stored(op, name, conform(constants[name], self._packer.strided))
            for name in op.stored(constants)
        }
        self.stand_ins = {name: stand_in(source.shape, source.dtype) for name, source in sources.items()}
        self._others = {
            name: constant_copy(value) if isinstance(value, np.ndarray) else value
            for name, value in constants.items()
            if name not in sources and (name in op.shaping or not op.built_in)
        }
        self._guarded = sme.needs_guard(packer, used or packer)
        threads = threads_under(in_force())
        self.buffer = self._packer.pack(self._as_values(sources), threads, self._used, self._guarded)
        self._warned = False

    @property
    def name(self) -> str:
        return f"{self.layout} in {self.used_layout}" if self.used_layout else self.layout

    def _as_values(self, weights: Mapping[str, Any]) -> Values:
        return tuple(map({**self._others, **weights}.get, self._op.slots))

    def unpacked(self) -> dict[str, Any]:
        weights = {name: np.empty(like.shape, like.dtype) for name, like in self.stand_ins.items()}
        self.unpack(weights, threads_under(in_force()))
        return weights

    def unpack(self, into: Mapping[str, Any], threads: int) -> None:
        self._packer.unpack(self.buffer, self._as_values(into), threads, self._used, self._guarded)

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


def _as_stored(op: Definition, name: str, source: Array) -> Array:
    if not op.built_in or source.dtype.kind in "iu":
        return source
    if (
        source.itemsize > 4
        if name in op.built_in.narrowed
        else name in op.built_in.extras + op.built_in.widened
    ):
        with _native.UsualFloatMode():
            return source.astype(np.float32, copy=False)
    return source
