"""The standard shapes on which the quantised products are tuned."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

# The k and n of a small language model's layers, and the rows around which the paths change places.
_LAYERS = ((576, 1536), (1536, 576))
_ROWS = (1, 4, 8, 16, 128)


def nbits_workloads(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    for (k, n), compute, m in product(_LAYERS, ("float", "int8"), _ROWS):
        yield {
            "a": random.standard_normal((m, k), np.float32),
            "b": random.integers(0, 256, (n, k // 32, 16), np.uint8),
            "scales": random.standard_normal((n, k // 32), np.float32),
            "k": k,
            "compute": compute,
        }


def dynamic_workloads(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    for (k, n), m in product(_LAYERS, _ROWS):
        yield {
            "a": random.standard_normal((m, k), np.float32),
            "b": random.integers(-128, 128, (k, n), np.int8),
            "scale": random.standard_normal(n, np.float32),
        }
