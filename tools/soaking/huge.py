"""Arrays of over 2^31 elements.

Each repeats a small one along an axis, so the float64 formula on the small one gives the whole answer.
The period is odd, so an offset that wraps at a power of two lands on other values.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import kernelpick as kp
from soaking.calls import CONV_SCALES, SOFTMAX_SCALES, channels_last, floats, octets
from soaking.measure import Check, Finding, megabytes

PERIOD = 61
ELEMENTS = 2**31 + 2**24
TOLERANCES = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1e-2}

halves = partial(floats, dtype=np.float16)


@dataclass
class Case:
    op: Any
    arguments: dict[str, Any]
    axes: dict[str, int]  # the arguments that repeat, and along which axis
    result_axis: int | None  # None if the result stays as it is
    prepack: bool = False
    shared: bool = False  # a softmax along the repeated axis, whose copies share the sum
    tolerance: float | None = None

    def repeated(self, times: int) -> dict[str, Any]:
        arguments = self.arguments | {
            name: _repeat(self.arguments[name], axis, times) for name, axis in self.axes.items()
        }
        if self.shared and "y_scale" in arguments:
            arguments["y_scale"] /= times
        return arguments


def _repeat(small: Any, axis: int, times: int) -> Any:
    """Keeps the order of the axes in memory."""
    order = np.argsort([-stride for stride in small.strides], kind="stable")
    counts = [times if each == axis else 1 for each in order]
    return np.tile(small.transpose(order), counts).transpose(np.argsort(order))


def check(case: Case) -> Finding:
    start, want = time.process_time(), case.op.reference(**case.repeated(2))
    # As input and as result at once, if they are of about one size.
    sizes = sorted([want.size // 2, max(case.arguments[name].size for name in case.axes)])
    times = ELEMENTS // (sizes[0] if sizes[1] < 1.2 * sizes[0] else sizes[1]) + 1
    arguments = case.repeated(times)
    largest = max(arguments[name].size for name in case.axes)
    if case.prepack:
        inputs = {name: arguments.pop(name) for name in ("a", "x", "router_logits") if name in arguments}
        got = case.op.prepack(**arguments)(**inputs)
    else:
        got = case.op(**arguments)

    if case.result_axis is None:
        pieces = [got]
    else:
        got, want = (np.moveaxis(each, case.result_axis, 0) for each in (got, want))
        places = np.linspace(0, times - 2, 100, dtype=int) * PERIOD  # from the first element to the last
        pieces = [got[place : place + len(want)] for place in places]
    exact = got.dtype.kind in "iu"
    factor = times / 2 if case.shared and not exact else 1
    error = np.max([np.abs(piece.astype(float) * factor - want).max() for piece in pieces])
    error /= 1 if exact else np.abs(want).max()
    bound = TOLERANCES.get(got.dtype.name, 0) if case.tolerance is None else case.tolerance
    return Finding(
        bool(error <= bound and max(largest, got.size) > 2**31 and np.ptp(want) > 0),
        f"{largest:.2e} elements in, {got.size:.2e} out; error {error:.1e}; "
        f"{megabytes('VmHWM') / 1e3:.1f} GB, {time.process_time() - start:.0f} s",
    )


Cases = Iterator[tuple[str, Case]]


def _both_ways(
    name: str, op: Any, arguments: dict[str, Any], axes: dict[str, int], axis: int | None
) -> Cases:
    yield name, Case(op, arguments, axes, axis)
    yield f"{name}_prepacked", Case(op, arguments, axes, axis, prepack=True)


def _products() -> Cases:
    yield "matmul.rows", Case(kp.matmul, {"a": halves(PERIOD, 16), "b": halves(16, 16)}, {"a": 0}, 0)
    yield "matmul.batch", Case(kp.matmul, {"a": halves(PERIOD, 63, 16), "b": halves(16, 16)}, {"a": 0}, 0)
    wide = {"a": halves(1, 4096), "b": halves(4096, PERIOD)}
    yield from _both_ways("matmul.weights", kp.matmul, wide, {"b": 1}, 1)
    turned = {"a": halves(16, PERIOD), "b": halves(16, 16), "c": halves(16), "trans_a": True}
    yield "gemm.rows", Case(kp.gemm, turned, {"a": 1}, 0)
    turned = {"a": halves(17, 4096), "b": halves(PERIOD, 4096), "trans_b": True}
    yield "gemm.weights", Case(kp.gemm, turned, {"b": 0}, 1)


class _RoundTrip:
    """`quantize` in the form of an op, which gives back the last block of each row."""

    def __call__(self, w: Any) -> Any:
        parts: Any = kp.quantize(w, bits=8)
        return (parts["b"][:, -1] - np.float32(128)) * parts["scales"][:, -1:]

    def reference(self, w: Any) -> Any:
        return w[:, -32:].astype(float)


def _quantized() -> Cases:
    op, name = kp.dynamic_quantize_matmul, "dynamic_quantize_matmul"

    def dynamic(m: int, k: int, n: int) -> dict[str, Any]:
        return {"a": floats(m, k), "b": octets(k, n), "scale": 0.1, "zero_point": 128}

    yield f"{name}.input", Case(op, dynamic(PERIOD, 1024, 4), {"a": 0}, 0)
    yield f"{name}.result", Case(op, dynamic(PERIOD, 8, 1024), {"a": 0}, 0)
    yield from _both_ways(f"{name}.weights", op, dynamic(2, 4096, PERIOD), {"b": 1}, 1)

    def nbits(m: int, k: int, n: int, compute: str) -> dict[str, Any]:
        weights = {"b": octets(n, k // 32, 16), "scales": floats(n, k // 32)}
        return {"a": halves(m, k), **weights, "compute": compute}

    for compute in ("float", "int8"):
        name, axes = f"matmul_nbits.{compute}", {"b": 0, "scales": 0}
        yield f"{name}_rows", Case(kp.matmul_nbits, nbits(PERIOD, 32, 32, compute), {"a": 0}, 0)
        yield from _both_ways(f"{name}_weights", kp.matmul_nbits, nbits(1, 4096, PERIOD, compute), axes, 1)

    yield "quantize.weights", Case(_RoundTrip(), {"w": halves(PERIOD, 4096)}, {"w": 0}, 0, tolerance=1 / 127)


def _experts() -> Cases:
    def routed(tokens: int, hidden: int, experts: int) -> dict[str, Any]:
        return {"x": halves(tokens, hidden), "router_logits": floats(tokens, experts), "activation": "relu"}

    def plain(experts: int, hidden: int, inner: int) -> dict[str, Any]:
        return {"w1": halves(experts, inner, hidden) / 8, "w2": halves(experts, hidden, inner) / 8}

    def packed(experts: int, hidden: int, inner: int) -> dict[str, Any]:
        first = {"w1": octets(experts, inner, hidden), "scales1": floats(experts, inner) / 512, "bits": 8}
        return first | {"w2": octets(experts, hidden, inner), "scales2": floats(experts, hidden) / 512}

    for op, weights in ((kp.moe, plain), (kp.qmoe, packed)):
        tokens = routed(PERIOD, 256, 2) | weights(2, 256, 16)
        yield f"{op.name}.tokens", Case(op, tokens, {"x": 0, "router_logits": 0}, 0)
        # A tie goes to the higher index, so the last experts are the ones that run.
        many = weights(PERIOD, 256, 64)
        axes = {name: 0 for name in many if name != "bits"} | {"router_logits": 1}
        yield f"{op.name}.weights", Case(op, routed(5, 256, PERIOD) | many, axes, None)
    arguments = routed(5, 256, PERIOD) | packed(PERIOD, 256, 64)
    yield "qmoe.weights_prepacked", Case(kp.qmoe, arguments, axes, None, prepack=True)


def _convolutions() -> Cases:
    kinds: list[tuple[Any, Callable[..., Any], dict[str, Any]]]
    kinds = [(kp.conv2d, halves, {}), (kp.qlinear_conv2d, octets, CONV_SCALES)]
    for op, values, scales in kinds:
        image, planes = channels_last(values(1, PERIOD, 500, 16)), values(1, 16, PERIOD, 500)
        yield f"{op.name}.image", Case(op, {"x": image, "w": values(16, 16, 3, 3), **scales}, {"x": 2}, 2)
        yield f"{op.name}.planes", Case(op, {"x": planes, "w": values(16, 16, 1, 1), **scales}, {"x": 2}, 2)
        depthwise = {"x": channels_last(values(PERIOD, 9, 9, 32)), "w": values(32, 1, 3, 3), **scales}
        yield f"{op.name}.depthwise", Case(op, depthwise | {"groups": 32, "padding": 1}, {"x": 0}, 0)
        wide = {"x": channels_last(values(1, 4, 4, 256)), "w": values(PERIOD, 256, 3, 3), **scales}
        yield f"{op.name}.weights", Case(op, wide, {"w": 0}, 1)
    yield "qlinear_conv2d.weights_prepacked", Case(op, wide | {"stride": 2}, {"w": 0}, 1, prepack=True)


def _norms() -> Cases:
    rows = {"x": halves(PERIOD, 1000), "gamma": floats(1000)}
    yield "layer_norm.rows", Case(kp.layer_norm, rows, {"x": 0}, 0)
    yield "rms_norm.rows", Case(kp.rms_norm, rows, {"x": 0}, 0)
    for name, x in ("planes", halves(1, 8, PERIOD, 99)), ("image", channels_last(halves(1, PERIOD, 99, 8))):
        arguments = {"x": x, "num_groups": 1, "gamma": floats(8)}
        yield f"group_norm.{name}", Case(kp.group_norm, arguments, {"x": 2}, 2)

    kinds: list[tuple[Any, Callable[..., Any], dict[str, Any], float | None]]
    kinds = [
        (kp.softmax, partial(floats, dtype=bfloat16), {}, None),
        (kp.qlinear_softmax, octets, SOFTMAX_SCALES, 1),
    ]
    for op, values, scales, steps in kinds:
        case = partial(Case, op, tolerance=steps)
        yield f"{op.name}.rows", case({"x": values(PERIOD, 200), **scales}, {"x": 0}, 0)
        yield f"{op.name}.columns", case({"x": values(50, PERIOD), "axis": 0, **scales}, {"x": 1}, 1)
        yield f"{op.name}.one_row", case({"x": values(PERIOD), **scales}, {"x": 0}, 0, shared=True)


def checks() -> dict[str, Check]:
    families = (_products, _quantized, _experts, _convolutions, _norms)
    return {name: partial(check, case) for family in families for name, case in family()}
