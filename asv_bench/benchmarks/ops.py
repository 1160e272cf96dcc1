"""What is measured of each op. An entry here gets every per-op benchmark.

Keep a call to a few milliseconds: short samples are the ones that a busy machine leaves alone.
"""

from functools import partial
from typing import Any

import numpy as np

from .workload import Arguments, Call, Workload, floats


def linear(m: int, k: int, n: int) -> Arguments:
    return {"a": floats(m, k), "b": floats(n, k), "c": floats(n), "trans_b": True}


def any_bytes(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def int8(m: int, k: int, n: int) -> Arguments:
    return {"a": floats(m, k), "b": any_bytes(k, n).view(np.int8), "scale": floats(n)}


def int4(m: int, k: int, n: int, compute: str) -> Arguments:
    return {
        "a": floats(m, k),
        "b": any_bytes(n, k // 32, 16),
        "scales": floats(n, k // 32),
        "compute": compute,
    }


def from_int4(b: Any, scales: Any) -> Any:
    integers = np.stack([b & 15, b >> 4], -1).reshape(*scales.shape, 32).astype(np.float32) - 8
    return (integers * scales[..., None]).reshape(*scales.shape[:-1], -1)


def int4_by_numpy(a: Any, b: Any, scales: Any, compute: str) -> Call:
    return partial(np.matmul, a, from_int4(b, scales).T)


def experts(tokens: int, quantized: bool) -> Arguments:
    """Two for each token, out of 8 that take 512 values through 256."""
    call = {"x": floats(tokens, 512), "router_logits": floats(tokens, 8), "top_k": 2}
    for number, k in [(1, 512), (2, 256)]:
        call[f"w{number}"] = any_bytes(8, 512, k // 2) if quantized else floats(8, 512, k)
        if quantized:
            call |= {f"scales{number}": floats(8, 512, k // 32) / 8, "block_size": 32, "compute": "int8"}
    return call


def experts_by_numpy(x: Any, router_logits: Any, w1: Any, w2: Any, top_k: int) -> Call:
    def call() -> Any:
        chosen, result = np.argsort(router_logits)[:, -top_k:], np.zeros_like(x)
        weights = np.exp(np.take_along_axis(router_logits, chosen, 1))
        weights /= weights.sum(1, keepdims=True)
        for expert in np.unique(chosen):
            rows, ranks = np.nonzero(chosen == expert)
            h = x[rows] @ w1[expert].T
            activated = h[:, 0::2] / (1 + np.exp(-h[:, 0::2])) * h[:, 1::2]
            result[rows] += weights[rows, ranks, None] * (activated @ w2[expert].T)
        return result

    return call


def int4_experts_by_numpy(x: Any, router_logits: Any, top_k: int, **constants: Any) -> Call:
    w1, w2 = (from_int4(constants[f"w{number}"], constants[f"scales{number}"]) for number in (1, 2))
    return experts_by_numpy(x, router_logits, w1, w2, top_k)


def gained(rows: int, width: int) -> Arguments:
    return {"x": floats(rows, width), "gamma": floats(width)}


def grouped(x: Any) -> Arguments:
    return {"x": x, "num_groups": 32, "gamma": floats(x.shape[1])}


def standardized(x: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def group_norm_by_numpy(x: Any, num_groups: int, gamma: Any) -> Call:
    return lambda: standardized(x.reshape(len(x), num_groups, -1)).reshape(x.shape) * gamma[:, None, None]


def softmax_of(x: Any, axis: int = -1) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def quantized_scores(*shape: int) -> Arguments:
    return {
        "x": any_bytes(*shape),
        "x_scale": 0.05,
        "x_zero_point": 0.0,
        "y_scale": 1e-3,
        "y_zero_point": 0.0,
    }


def qlinear_softmax_by_numpy(x: Any, x_scale: float, y_scale: float, **zero_points: float) -> Call:
    return lambda: np.rint(softmax_of(x * np.float32(x_scale)) / y_scale).clip(0, 255).astype(np.uint8)


def convolution(channels: int, size: int, window: int, groups: int = 1) -> Arguments:
    x = floats(1, size, size, channels).transpose(0, 3, 1, 2)
    return {
        "x": x,
        "w": floats(channels, channels // groups, window, window),
        "padding": window // 2,
        "groups": groups,
    }


def int8_convolution(*layer: int) -> Arguments:
    call = convolution(*layer)
    x, w = (np.rint(call["x"] * 30) + 128).clip(0, 255), np.rint(call["w"] * 30).clip(-127, 127)
    scales = {"x_scale": 1.0, "w_scale": 1.0, "y_scale": 30.0 * w[0].size ** 0.5}
    points = {"x_zero_point": 128, "w_zero_point": 0, "y_zero_point": 128}
    return call | {"x": x.astype(np.uint8), "w": w.astype(np.int8)} | scales | points


def convolution_by_numpy(x: Any, w: Any, padding: int, groups: int) -> Call:
    """Through a copy of the windows."""
    filters = w.reshape(groups, len(w) // groups, -1)

    def call() -> Any:
        padded = np.pad(x[0], [(0, 0), (padding, padding), (padding, padding)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (1, 2))
        return (filters @ windows.transpose(0, 3, 4, 1, 2).reshape(groups, filters.shape[2], -1)).reshape(
            x.shape
        )

    return call


def int8_convolution_by_numpy(
    x: Any, w: Any, padding: int, groups: int, y_scale: float, **others: Any
) -> Call:
    sums = convolution_by_numpy(x - np.float32(128), w.astype(np.float32), padding, groups)
    return lambda: (np.rint(sums() / y_scale) + 128).clip(0, 255).astype(np.uint8)


LAYERS = {
    "64x28x28 3x3": (64, 28, 3),
    "256x14x14 1x1": (256, 14, 1),
    "128x28x28 depthwise": (128, 28, 3, 128),
}

WORKLOADS = [
    Workload(
        op="matmul",
        version=1,
        calls={
            "1x2048x2048": lambda: {"a": floats(1, 2048), "b": floats(2048, 2048)},
            "4x576x1536 f16 w.T": lambda: {"a": floats(4, 576), "b": floats(1536, 576, dtype=np.float16).T},
            "64x64x64": lambda: {"a": floats(64, 64), "b": floats(64, 64)},
            "128x384x768": lambda: {"a": floats(128, 384), "b": floats(384, 768)},
        },
        constants=("b",),
        by_numpy=lambda a, b: partial(np.matmul, a, b.astype(np.float32, copy=False)),
    ),
    Workload(
        op="gemm",
        version=1,
        calls={"1x768x768": lambda: linear(1, 768, 768), "64x768x768": lambda: linear(64, 768, 768)},
        constants=("b", "trans_b"),
        by_numpy=lambda a, b, c, trans_b: lambda: a @ b.T + c,
    ),
    Workload(
        op="dynamic_quantize_matmul",
        version=1,
        calls={"1x2048x2048": lambda: int8(1, 2048, 2048), "128x384x768": lambda: int8(128, 384, 768)},
        constants=("b", "scale"),
        by_numpy=lambda a, b, scale: partial(np.matmul, a, b * scale),
    ),
    Workload(
        op="matmul_nbits",
        version=1,
        calls={
            f"{m}x{k}x{n} {compute}": partial(int4, m, k, n, compute)
            for m, k, n in [(1, 2048, 2048), (128, 384, 768)]
            for compute in ("int8", "float")
        },
        constants=("b", "scales", "compute"),
        by_numpy=int4_by_numpy,
    ),
    Workload(
        op="layer_norm",
        version=1,
        calls={"128x384 skip": lambda: gained(128, 384) | {"skip": floats(128, 384)}},
        constants=(),
        by_numpy=lambda x, gamma, skip: lambda: standardized(x + skip) * gamma,
    ),
    Workload(
        op="rms_norm",
        version=1,
        calls={"128x576": lambda: gained(128, 576)},
        constants=(),
        by_numpy=lambda x, gamma: lambda: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gamma,
    ),
    Workload(
        op="group_norm",
        version=1,
        calls={
            "320x32x32": lambda: grouped(floats(1, 320, 32, 32)),
            "320x32x32 channels-last": lambda: grouped(floats(1, 32, 32, 320).transpose(0, 3, 1, 2)),
        },
        constants=(),
        by_numpy=group_norm_by_numpy,
    ),
    Workload(
        op="softmax",
        version=1,
        calls={
            "1536x128": lambda: {"x": floats(1536, 128)},
            "128x1536 axis 0": lambda: {"x": floats(128, 1536), "axis": 0},
        },
        constants=(),
        by_numpy=lambda **arguments: partial(softmax_of, **arguments),
    ),
    Workload(
        op="qlinear_softmax",
        version=1,
        calls={"1536x128": lambda: quantized_scores(1536, 128)},
        constants=(),
        by_numpy=qlinear_softmax_by_numpy,
    ),
    Workload(
        op="moe",
        version=1,
        calls={f"{tokens}x512x256": partial(experts, tokens, quantized=False) for tokens in (1, 32)},
        constants=("w1", "w2"),
        by_numpy=experts_by_numpy,
    ),
    Workload(
        op="qmoe",
        version=1,
        calls={f"{tokens}x512x256": partial(experts, tokens, quantized=True) for tokens in (1, 32)},
        constants=("w1", "scales1", "w2", "scales2", "block_size", "compute"),
        by_numpy=int4_experts_by_numpy,
    ),
    Workload(
        op="conv2d",
        version=1,
        calls={name: partial(convolution, *layer) for name, layer in LAYERS.items()},
        constants=("w", "groups"),
        by_numpy=convolution_by_numpy,
    ),
    Workload(
        op="qlinear_conv2d",
        version=1,
        calls={name: partial(int8_convolution, *layer) for name, layer in LAYERS.items()},
        constants=("w", "groups"),
        by_numpy=int8_convolution_by_numpy,
    ),
]
