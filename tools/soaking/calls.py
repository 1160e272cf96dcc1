"""One call of every op, at any size."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelpick as kp


class Call(NamedTuple):
    op: Any
    inputs: dict[str, Any]
    constants: dict[str, Any]

    def plain(self) -> Callable[..., Any]:
        return partial(self.op, **self.inputs, **self.constants)

    def prepacked(self) -> Callable[..., Any]:
        return partial(self.op.prepack(**self.constants), **self.inputs)


def floats(*shape: int, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32).astype(dtype, copy=False)


def octets(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def channels_last(x: Any) -> Any:
    return x.transpose(0, 3, 1, 2)


CONV_SCALES = {
    **{"x_scale": 0.02, "w_scale": 0.01, "y_scale": 0.25},
    **{"x_zero_point": 128, "w_zero_point": 128, "y_zero_point": 128},
}
SOFTMAX_SCALES = {"x_scale": 0.05, "x_zero_point": 128, "y_scale": 1 / 256, "y_zero_point": 0}


def _experts(op: Any, m: int, k: int, weights: dict[str, Any]) -> Call:
    return Call(op, {"x": floats(m, k), "router_logits": floats(m, 4)}, weights | {"top_k": 2})


def _nbits(m: int, k: int, n: int, compute: str) -> Call:
    weights = {"b": octets(n, k // 32, 16), "scales": floats(n, k // 32), "compute": compute}
    return Call(kp.matmul_nbits, {"a": floats(m, k)}, weights)


def _qmoe(m: int, k: int, n: int) -> Call:
    first = {"w1": octets(4, 2 * n, k // 2), "scales1": floats(4, 2 * n)}
    return _experts(kp.qmoe, m, k, first | {"w2": octets(4, k, n // 2), "scales2": floats(4, k)})


def _conv(op: Any, values: Callable[..., Any], m: int, k: int, n: int, **scales: Any) -> Call:
    x, w = channels_last(values(1, m, 8, k // 8)), values(n // 8, k // 8, 3, 3)
    return Call(op, {"x": x}, {"w": w, "padding": 1, **scales})


# The input has m rows. The depth k, which the norms and softmaxes lack, and the width n are multiples of 32.
CALLS: dict[str, Callable[[int, int, int], Call]] = {
    "matmul": lambda m, k, n: Call(kp.matmul, {"a": floats(m, k)}, {"b": floats(k, n)}),
    "gemm": lambda m, k, n: Call(
        kp.gemm, {"a": floats(m, k), "c": floats(n)}, {"b": floats(n, k), "trans_b": True, "alpha": 0.5}
    ),
    "dynamic_quantize_matmul": lambda m, k, n: Call(
        kp.dynamic_quantize_matmul, {"a": floats(m, k)}, {"b": octets(k, n), "scale": 0.1, "zero_point": 128}
    ),
    "matmul_nbits": partial(_nbits, compute="float"),
    "matmul_nbits_int8": partial(_nbits, compute="int8"),
    "moe": lambda m, k, n: _experts(kp.moe, m, k, {"w1": floats(4, 2 * n, k), "w2": floats(4, k, n)}),
    "qmoe": _qmoe,
    "conv2d": lambda m, k, n: _conv(kp.conv2d, floats, m, k, n),
    "qlinear_conv2d": lambda m, k, n: _conv(kp.qlinear_conv2d, octets, m, k, n, **CONV_SCALES),
    "layer_norm": lambda m, k, n: Call(kp.layer_norm, {"x": floats(m, n)}, {"gamma": floats(n)}),
    "rms_norm": lambda m, k, n: Call(kp.rms_norm, {"x": floats(m, n)}, {"gamma": floats(n)}),
    "group_norm": lambda m, k, n: Call(
        kp.group_norm, {"x": channels_last(floats(1, m, 1, n))}, {"num_groups": 4, "gamma": floats(n)}
    ),
    "softmax": lambda m, k, n: Call(kp.softmax, {"x": floats(m, n)}, {"axis": 0}),
    "qlinear_softmax": lambda m, k, n: Call(kp.qlinear_softmax, {"x": octets(m, n)}, SOFTMAX_SCALES),
}
