"""What is measured of each op. An entry here gets every per-op benchmark.

Keep a call to a few milliseconds: short samples are the ones that a busy machine leaves alone.
"""

from functools import partial

import numpy as np

from .workload import Arguments, Workload, floats


def linear(m: int, k: int, n: int) -> Arguments:
    return {"a": floats(m, k), "b": floats(n, k), "c": floats(n), "trans_b": True}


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
]
