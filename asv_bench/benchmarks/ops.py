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


def int4_by_numpy(a: Any, b: Any, scales: Any, compute: str) -> Call:
    integers = np.stack([b & 15, b >> 4], -1).reshape(*scales.shape, 32).astype(np.float32) - 8
    return partial(np.matmul, a, (integers * scales[..., None]).reshape(len(b), -1).T)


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
]
