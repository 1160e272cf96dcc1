"""Softmax and QLinearSoftmax."""

from typing import Any

from kernelpick._ops.norms.softmaxes import qlinear_softmax, softmax
from kernelpick.onnxruntime._graph import Node
from kernelpick.onnxruntime._group import Group, Step
from kernelpick.onnxruntime._patterns.match import FLOATS, Match, leave, starts_from
from kernelpick.onnxruntime._patterns.quantizers import (
    DEQUANTIZERS,
    QUANTIZERS,
    Quantized,
    absorb_quantizer,
    read_quantized,
    require_one_type,
)
from kernelpick.onnxruntime._patterns.spelt_out_attention import spelt_out_attention
from kernelpick.onnxruntime._views import Merged, View
from kernelpick.registry.ops.op import Op


def _group(match: Match, op: Op, x: str, y: str, constants: dict[str, Any], axis: int, opset: int) -> Group:
    """Before opset 13, all the axes from `axis` on count as one."""
    step = Step(op, {"x": x}, {**constants, "axis": 1}, (y,), Merged() if opset < 13 else View())
    return match.group(step, axis=axis)


def _quantized_group(match: Match, x: Quantized, y: Quantized, axis: int, opset: int) -> Group:
    require_one_type(match, x, y)
    if any(each.ndim for each in (*x[1:], *y[1:])):
        leave("it has more than one scale or zero point")
    constants = {"x_scale": x.scale.item(), "x_zero_point": x.zero_point[()]}
    constants |= {"y_scale": y.scale.item(), "y_zero_point": y.zero_point[()]}
    return _group(match, qlinear_softmax, x.value, y.value, constants, axis, opset)


@starts_from("Softmax")
def _softmax(match: Match, node: Node) -> Group:
    if group := spelt_out_attention(match, node):
        return group
    (x,), (y,) = node.inputs, node.outputs
    if match.require_type(x, FLOATS) == "float16":
        leave(
            "ONNX Runtime runs a float16 Softmax and its neighbours in float32, which we would round between"
        )
    axis = match.attributes(node, axis=1 if node.version < 13 else -1)["axis"]
    source, sink = match.only_producer(x, *DEQUANTIZERS), match.only_user(y, *QUANTIZERS)
    if source and sink and sink.inputs[0] == y:
        return _quantized_group(
            match, absorb_quantizer(match, source), absorb_quantizer(match, sink), axis, node.version
        )
    return _group(match, softmax, x, y, {}, axis, node.version)


@starts_from("ms.QLinearSoftmax")
def _qlinear_softmax(match: Match, node: Node) -> Group:
    given = match.attributes(node, axis=-1, opset=13)
    x, y = (
        read_quantized(match, *node.inputs[:3]),
        read_quantized(match, node.outputs[0], node.inputs[3], node.input(4)),
    )
    return _quantized_group(match, x, y, given["axis"], given["opset"])
