"""The standard shapes on which matmul and gemm are tuned."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelpick.registry.arrays import Array

_SQUARES = (4, 16, 64, 256, 512)
# The k and n of feed-forward layers in models of the widths 384, 576 and 768.
_LAYERS = ((384, 1536), (576, 1536), (1536, 576), (768, 3072))
_ROWS = (1, 4, 16, 128)


def _operands(random: np.random.Generator) -> Iterator[tuple[Array, Array, bool]]:
    """`a`, `b`, and whether `b` is [N, K], as checkpoints store weights."""

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    for size in _SQUARES:
        yield normal(size, size), normal(size, size), False
    for k, n in _LAYERS:
        plain, stored = normal(k, n), normal(n, k)
        for m in _ROWS:
            yield normal(m, k), plain, False
            yield normal(m, k), stored, True


def matmul_workloads(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    return ({"a": a, "b": b.T if stored else b} for a, b, stored in _operands(random))


def gemm_workloads(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    return ({"a": a, "b": b, "trans_b": stored} for a, b, stored in _operands(random))
