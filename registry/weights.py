"""A prepacked op's weights, in one kernel family's layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelpick import _native
from kernelpick.registry.arrays import conform, stand_in
from kernelpick.registry.definition import Definition, Values
from kernelpick.registry.log import logger
from kernelpick.registry.machine import threads_under
from kernelpick.registry.options import in_force


class PackedWeights:
    """Holds no reference to its op, so that the op's plans can hold it without making a cycle."""

    def __init__(self, op: Definition, packer: _native.Declaration, constants: Mapping[str, Any]) -> None:
        assert op.packing
        assert packer.layout
        self._op, self.layout = op, packer.layout
        sources = {
            name: conform(constants[name], bool(packer.strided)) for name in op.packing.stored(constants)
        }
        for name in op.packing.extras:
            if name in sources and sources[name].dtype.kind not in "iu":
                sources[name] = sources[name].astype(np.float32, copy=False)
        self.stand_ins = {name: stand_in(source.shape, source.dtype) for name, source in sources.items()}
        self.slots = tuple(op.slots[name] for name in sources)
        self._shaping = {name: constants[name] for name in op.packing.shaping}
        self.buffer = self.layout.pack(self._as_values(sources), threads_under(in_force()))
        self._warned = False

    def _as_values(self, weights: Mapping[str, Any]) -> Values:
        return tuple(map({**self._shaping, **weights}.get, self._op.slots))

    def unpacked(self) -> dict[str, Any]:
        weights = {name: np.empty(like.shape, like.dtype) for name, like in self.stand_ins.items()}
        self.layout.unpack(self.buffer, self._as_values(weights), threads_under(in_force()))
        return weights

    def unpack_into(self, values: Values) -> Values:
        """A call's values with real weights in place of the stand-ins."""
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: the weights are packed as %s, and no kernel of that layout is to run this call. "
                "Each such call unpacks a temporary copy, which is slow; explain() gives the reasons.",
                self._op.name,
                self.layout.name,
            )
        weights = self.unpacked()
        return tuple(weights.get(name, value) for name, value in zip(self._op.slots, values, strict=True))
