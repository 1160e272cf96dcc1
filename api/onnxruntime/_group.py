"""What a pattern finds: some nodes, and the calls to our ops that replace them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kernelpick.onnxruntime._graph import Node
from kernelpick.onnxruntime._views import View
from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.op import Op


class Weights(NamedTuple):
    """A large constant, which stays in ONNX Runtime's memory until it is packed."""

    name: str
    arrange: Callable[[Array], Array] | None = None

    def read(self, source: Callable[[str], Array | None]) -> Array:
        array = source(self.name)
        assert array is not None
        return self.arrange(array) if self.arrange else array


@dataclass(frozen=True)
class Step:
    op: Op
    inputs: dict[str, str]  # values' names, by the op's parameters
    constants: dict[str, Any]  # Weights for what the op packs; other arrays are copies
    results: tuple[str, ...]
    view: View = field(default_factory=View)

    def read_constants(self, source: Callable[[str], Array | None]) -> dict[str, Any]:
        return {
            name: each.read(source) if isinstance(each, Weights) else each
            for name, each in self.constants.items()
        }


class Heads(NamedTuple):
    """A node of attention or rotary. providers/onnxruntime/attention/ has a function for each kind."""

    kind: str
    inputs: dict[str, str]  # values' names, by the names that the function asks for
    outputs: dict[str, str]
    heads: int = 0  # 0 if the tensors' shapes tell
    groups: int = 0
    causal: bool = False
    window: int | None = None
    scale: float | None = None
    softcap: float | None = None
    rotated: int = 0  # of a head's elements; 0 for all
    interleaved: bool = False
    filler: float = 0  # the score of a key that a padding mask or a condition hides
    hides_true: bool = False  # whether the condition is true for the keys that it hides
    # The permutations of the Transposes that it absorbs.
    query_order: tuple[int, ...] = ()
    key_order: tuple[int, ...] = ()
    value_order: tuple[int, ...] = ()
    output_order: tuple[int, ...] = ()


@dataclass(frozen=True)
class Group:
    nodes: list[Node]
    steps: list[Step]
    input_types: dict[str, str]  # by name
    drops_constants: bool  # not if a constant is read as an input
    # If set, the inputs' axes before this one only count rows, and the steps get them as a single axis. One
    # plan then serves many shapes.
    axis: int | None
    merges_leading_axes: bool  # whether the inputs need only have as many rows, in whatever shape
    has_one_line: bool  # whether there are rows only in a batch of one, whose pixels they are
    heads: Heads | None = None  # if set, the steps only name its ops and its values


def outline(constants: dict[str, Any]) -> tuple[Hashable, ...]:
    """All that a check or a plan sees of them, which is not the elements of arrays."""
    return tuple(
        [
            (name, each.shape, each.dtype) if isinstance(each, np.ndarray) else (name, repr(each))
            for name, each in constants.items()
        ]
    )
