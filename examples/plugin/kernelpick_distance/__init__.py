"""Squared Euclidean distances from many points to one query, as in a nearest-neighbour search."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kernelpick as kp

Array = NDArray[Any]


def _check(points: Array, query: Array) -> kp.Spec:
    """For float32 `points` of [N, K] and a `query` of [K], the N squared distances."""
    for name, array in [("points", points), ("query", query)]:
        if not isinstance(array, np.ndarray) or array.dtype.name != "float32":
            raise TypeError(f"{name} must be a float32 array")
    if points.ndim != 2 or query.shape != points.shape[1:]:
        raise ValueError(
            f"points has the shape {points.shape} and query {query.shape}; expected (N, K) and (K,)"
        )
    return kp.Spec(points.shape[:1], np.float32, n=points.shape[0], k=points.shape[1])


def _reference(points: Array, query: Array) -> Any:
    return ((points.astype(np.float64) - query) ** 2).sum(axis=1)


def _cases(random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    for n, k in [(0, 3), (2, 0), (700, 768), *((3, k) for k in range(1, 131, 3))]:
        yield random.standard_normal((n, k), np.float32), random.standard_normal(k, np.float32)


squared_distance = kp.define_op(
    "distance.squared", _check, facts=["n", "k"], reference=_reference, cases=_cases
)
kp.load_plugin(str(import_module(f"{__name__}._kernels").__file__))
