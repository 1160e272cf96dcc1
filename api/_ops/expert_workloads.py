"""The standard shapes on which moe and qmoe are tuned."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

# A small model's layer, for one token and for a prompt.
_EXPERTS, _HIDDEN, _INNER, _TOP_K = 8, 512, 256, 2
_TOKENS = (1, 64)
_MATRICES = {1: (_EXPERTS, 2 * _INNER, _HIDDEN), 2: (_EXPERTS, _HIDDEN, _INNER)}


def _inputs(random: np.random.Generator, tokens: int) -> dict[str, Any]:
    return {
        "x": random.standard_normal((tokens, _HIDDEN), np.float32),
        "router_logits": random.standard_normal((tokens, _EXPERTS), np.float32),
        "top_k": _TOP_K,
    }


def moe_workloads(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    weights = {f"w{number}": random.standard_normal(shape, np.float32) for number, shape in _MATRICES.items()}
    for tokens in _TOKENS:
        yield _inputs(random, tokens) | weights


def qmoe_workloads(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    weights: dict[str, Any] = {"block_size": 32}
    for number, (experts, n, k) in _MATRICES.items():
        weights[f"w{number}"] = random.integers(0, 256, (experts, n, k // 2), np.uint8)
        weights[f"scales{number}"] = random.standard_normal((experts, n, k // 32), np.float32)
    for tokens in _TOKENS:
        yield _inputs(random, tokens) | weights
