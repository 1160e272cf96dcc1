"""Sample calls of matmul and gemm: see sampling.py."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle, product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..activations import FORMULAS
from ..sampling import Call, normal

if TYPE_CHECKING:
    from kernelpick.registry.ops.arrays import Array

Shape = tuple[int, int, int]  # m, k, n
Pair = tuple[str, str]  # the types of a and b

_FLOAT32 = ("float32", "float32")
_HALF_PAIRS = [
    ("float16", "float16"),
    ("bfloat16", "bfloat16"),
    ("float32", "float16"),
    ("float32", "bfloat16"),
]
_WIDE_PAIRS = [("float64", "float64"), ("float32", "float64"), ("float16", "float32"), ("int32", "int64")]
_OTHER_PAIRS = [("int8", "int8"), ("uint8", "int32"), ("int8", "float32"), ("int32", "int32")]
_OTHER_PAIRS += [("bool", "bool"), ("complex64", "complex64"), ("complex128", "float64")]


def _around(*edges: int) -> list[int]:
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


_ROWS = _around(2, 4, 6, 8, 12, 16, 24, 32)
_SIZES = _around(2, 4, 6, 8, 16, 24, 32, 48, 64, 96, 128)
EMPTY = [(0, 5, 3), (3, 0, 5), (5, 3, 0)]
_WHOLE_TILES = [(4, 16, 16), (8, 32, 64), (16, 64, 32), (48, 128, 192), (64, 64, 64), (128, 128, 128)]
# Tiled kernels often take only shapes like these, so each meets every other feature of a call.
_ROUND = [(1, 64, 64), (8, 32, 64), (48, 32, 96), (128, 128, 128)]
# Past the edges of cache blocks, and with work for several threads.
_LARGE = [(1, 1024, 513), (3, 1025, 257), (13, 256, 259), (131, 261, 133), (1027, 33, 17), (2, 35, 4099)]
_LARGE += [(301, 1023, 1), (2, 4099, 19)]


class Maker:
    def __init__(self, random: np.random.Generator) -> None:
        import ml_dtypes  # noqa: F401  (gives NumPy the name "bfloat16")

        self._random = random

    def shape(self, m: int = 0, k: int = 0, n: int = 0) -> Shape:
        """The sizes that are not given are drawn from those at tile edges."""
        pick = self._random.choice
        return m or int(pick(_ROWS)), k or int(pick(_SIZES)), n or int(pick(_SIZES))

    def array(self, shape: tuple[int, ...], dtype: str, signed: bool = True) -> Array:
        kind = np.dtype(dtype).kind
        if kind in "biu":  # small enough for the sums to fit int8
            return np.asarray(self._random.integers(-2 if kind == "i" else 0, 3, shape), dtype)
        values: Any = self._random.standard_normal(shape)
        if kind == "c":
            values = values + 1j * self._random.standard_normal(shape)
        return np.asarray(values if signed else np.abs(values)).astype(dtype)

    def operands(self, shape: Shape, pair: Pair, a_lead: Any = (), b_lead: Any = ()) -> Call:
        # The error bound is relative to the largest result. Of only a few, all might cancel to nearly zero.
        m, k, n = shape
        signed = m * n >= 16
        return {
            "a": self.array((*a_lead, m, k), pair[0], signed),
            "b": self.array((*b_lead, k, n), pair[1], signed),
        }

    def plain(self) -> Iterator[Call]:
        """Matrices with no optional argument, which is all that many kernels take."""
        shapes = [self.shape(m=m) for m in _ROWS]
        shapes += [shape for size in _SIZES for shape in (self.shape(k=size), self.shape(n=size))]
        shapes += [self.shape(m=1, k=size) for size in _SIZES]
        shapes += [(1, k, n) for k, n in zip(cycle((16, 32, 64, 128, 256)), _SIZES)]
        shapes += [self.shape(k=k, n=1) for k in _around(8, 32, 64)]
        for shape in [(1, 1, 1), *sorted(shapes), *EMPTY, *_WHOLE_TILES, *_LARGE]:
            yield self.operands(shape, _FLOAT32)
        for pair in _HALF_PAIRS:
            shapes = [self.shape(m=m) for m in (1, 1, 1, 2, 3, 4, 5, 6, 7, 13, 33)]
            for shape in [*shapes, (1, 64, 33), (1, 256, 64), (9, 33, 1), *_WHOLE_TILES[1:3], _LARGE[3]]:
                yield self.operands(shape, pair)
        for pair, shape in product(
            _WIDE_PAIRS + _OTHER_PAIRS, [(1, 16, 17), (5, 7, 9), (8, 16, 32), (17, 31, 3)]
        ):
            yield self.operands(shape, pair)

    def mixed(self, count: int) -> Iterator[tuple[Shape, Pair]]:
        """For the optional arguments. Every other one is float32, and every third has one row."""
        others = cycle(_HALF_PAIRS * 2 + _WIDE_PAIRS)
        for number in range(count):
            yield self.shape(m=int(number % 3 == 0)), next(others) if number % 2 else _FLOAT32

    def addend(self, shape: tuple[int, ...], pair: Pair) -> Array:
        dtype = str(self._random.choice(["float32", "float32", "float64", pair[1]]))
        return self.array(shape, pair[0] if pair[0].startswith("int") else dtype, signed=prod(shape) >= 16)


def _stored_transposed(matrix: Array) -> Array:
    return np.ascontiguousarray(matrix.T).T


def matmul_cases(random: np.random.Generator) -> Iterator[Call]:
    make = Maker(random)
    yield from make.plain()
    for shape, pair in [*make.mixed(36), *product(_LARGE[:4], [_FLOAT32])]:
        call = make.operands(shape, pair)
        yield call | {"b": _stored_transposed(call["b"])}

    leads = [((3,), ()), ((), (2,)), ((3,), (3,)), ((2, 1), (1, 3)), ((1,), (1,)), ((0,), ()), ((2, 3), ())]
    for (shape, pair), lead in zip(make.mixed(21), cycle(leads)):
        yield make.operands(shape, pair, *lead)
    yield make.operands((33, 65, 47), _FLOAT32, (5,), (5,))
    for shape in (1, 3, 1), (1, 20, 1), (3, 3, 3), (2, 30, 35):
        yield make.operands(shape, _FLOAT32, (37,), (37,))
    for k, pair in product((16, 37), [_FLOAT32, _HALF_PAIRS[0], _WIDE_PAIRS[0]]):
        a, b = make.operands((5, k, 3), pair).values()
        column = b[:, 0].copy()
        yield from ({"a": a[0], "b": b}, {"a": a, "b": column}, {"a": a[0], "b": column})

    for activation in FORMULAS:
        for number, (shape, pair) in enumerate(make.mixed(17)):
            bias = make.addend(shape[2:], pair) if activation is None or number % 4 < 2 else None
            yield make.operands(shape, pair) | {"bias": bias, "activation": activation}
    for shape in [*EMPTY, *_LARGE[:4]]:
        bias = make.array(shape[2:], "float32")
        yield make.operands(shape, _FLOAT32) | {"bias": bias, "activation": "relu"}

    for shape, pair in [*product(_ROUND, [_FLOAT32]), *product(_ROUND[:2], _HALF_PAIRS)]:
        call = make.operands(shape, pair)
        yield from (make.operands(shape, pair, (2,), lead) for lead in [(), (2,)])
        yield call | {"b": _stored_transposed(call["b"])}
        yield call | {"bias": make.array(shape[2:], "float32")}
        yield from (call | {"activation": name} for name in (FORMULAS if pair == _FLOAT32 else ["relu"]))


def gemm_cases(random: np.random.Generator) -> Iterator[Call]:
    make = Maker(random)
    yield from make.plain()
    transposes = cycle([(False, True), (True, False), (True, True), (False, True), (False, False)])
    scales = cycle([(1, 1), (0.5, 1), (1, 0), (1, 2.5), (-1.25, -0.75), (0, 1), (1, 1)])
    for number, (shape, pair) in enumerate([*make.mixed(140), *product(EMPTY + _LARGE[:4], [_FLOAT32])]):
        m, _, n = shape
        call = make.operands(shape, pair)
        # In turn: transposes alone, then c and the scales alone, then all of them.
        if number < 40 or number >= 90:
            for name, transposed in zip("ab", next(transposes), strict=True):
                if transposed:
                    call |= {name: np.ascontiguousarray(call[name].T), f"trans_{name}": True}
        if number >= 40:
            call["alpha"], call["beta"] = next(scales)
            c_shapes = [(m, n), (n,), (m, 1), (1, n), (), None]
            c_shape = c_shapes[random.integers(len(c_shapes))]
            call["c"] = None if c_shape is None else make.addend(c_shape, pair)
        yield call
    for shape in _ROUND:
        call = make.operands(shape, _FLOAT32)
        c = make.array((shape[0], shape[2]), "float32")
        extras: list[Call] = [{"c": c}, {"c": c[0]}, {"c": c, "beta": -2.0}, {"alpha": 0.5}]
        yield from (call | more for more in extras)
        yield from (call | {name: np.ascontiguousarray(call[name].T), f"trans_{name}": True} for name in "ab")
    # A `c` that is narrower than the result must not be scaled in its own type.
    yield make.operands((5, 7, 9), _WIDE_PAIRS[0]) | {"c": make.array((9,), "float32"), "beta": 0.1}


def matmul_sample(
    random: np.random.Generator, m: int, k: int, n: int, transposed: bool = False, lead: tuple[int, ...] = ()
) -> Call:
    """With `transposed`, `b` lies as [N, K], as checkpoints store weights."""
    b = normal(random, *lead, n, k).swapaxes(-1, -2) if transposed else normal(random, *lead, k, n)
    return {"a": normal(random, *lead, m, k), "b": b}


def gemm_sample(random: np.random.Generator, m: int, k: int, n: int) -> Call:
    return _as_gemm(matmul_sample(random, m, k, n, transposed=True)) | {"c": normal(random, n), "alpha": 0.5}


def _as_gemm(call: Call) -> Call:
    transposed = not call["b"].flags.c_contiguous
    return call | {"b": call["b"].T if transposed else call["b"], "trans_b": transposed}


_TRACKED = [(64, 64, 64, False), (1, 768, 3072, False), (4, 576, 1536, True), (128, 384, 1536, False)]
_SQUARES = (4, 16, 64, 256, 512)
# The k and n of feed-forward layers in models of the widths 384, 576 and 768.
_LAYERS = ((384, 1536), (576, 1536), (1536, 576), (768, 3072))
_LAYER_ROWS = (1, 4, 16, 128)


def matmul_workloads(random: np.random.Generator) -> Iterator[Call]:
    squares = [(size, size, size, False) for size in _SQUARES]
    layers = [(m, k, n, stored) for (k, n), m, stored in product(_LAYERS, _LAYER_ROWS, (False, True))]
    return (matmul_sample(random, *each) for each in dict.fromkeys(_TRACKED + squares + layers))


def gemm_workloads(random: np.random.Generator) -> Iterator[Call]:
    return map(_as_gemm, matmul_workloads(random))
