"""The calls that nodes of attention and rotary make. providers/onnxruntime/attention/ is the other half."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from kernelpick import _native
from kernelpick._ops.attention.attention import attention
from kernelpick._ops.attention.rotary import rotary
from kernelpick.onnxruntime._calls import native_plan
from kernelpick.onnxruntime._group import Heads
from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.op import Op

Applied = Callable[[], AbstractContextManager[None]]


class OpCaller:
    """The arrays that it gets view a run's memory, so it hands on only copies, or others of their shapes."""

    def __init__(self, op: Op, options: Applied) -> None:
        self._op, self._options = op, options

    def plan(self, arguments: list[Any], row_axes: dict[int, int]) -> object:
        """None if only Python can run the call."""
        values = tuple([np.empty(each.shape, each.dtype) if _is_array(each) else each for each in arguments])
        given = [name for name, each in self._op._definition.named(values).items() if _is_array(each)]
        with self._options():
            return native_plan(self._op, self._op._plan(values, None, row_axes=row_axes), values, given)

    def run(self, arguments: list[Any], result: Array) -> None:
        values = tuple([np.array(each, order="C") if _is_array(each) else each for each in arguments])
        with self._options():
            result[...] = self._op._definition.apply(self._op, values)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


class HeadsLayer(NamedTuple):
    form: Heads
    inputs: list[tuple[str, int]]  # places among the fused node's, by the form's names
    outputs: list[tuple[str, int]]
    attention: _native.OnnxOpCaller
    rotary: _native.OnnxOpCaller


class OpCallers:
    """A session's nodes share them, and so their plans."""

    def __init__(self, options: Applied) -> None:
        self._both = [_native.OnnxOpCaller(OpCaller(op, options)) for op in (attention, rotary)]

    def layer(self, form: Heads, inputs: list[str], outputs: list[str]) -> HeadsLayer:
        input_places = [(name, inputs.index(value)) for name, value in form.inputs.items()]
        output_places = [
            (name, outputs.index(value)) for name, value in form.outputs.items() if value in outputs
        ]
        return HeadsLayer(form, input_places, output_places, *self._both)
