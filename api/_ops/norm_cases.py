"""The calls on which the normalisations' and softmaxes' kernels are verified."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from kernelpick._ops.floats import KERNEL_FLOATS
from kernelpick._ops.orders import channels_last
from kernelpick._ops.product_cases import Call, Maker

_TYPES = ("float32", "float16", "float32", "bfloat16")
_GAIN_TYPES = (*KERNEL_FLOATS, "float64", "float32")

# Around the edges of vectors and of their groups, with more rows than a block, and empty.
_ROWS = [(1, 64), (3, 7), (2, 2, 16), (17,), (5, 33), (70, 15), (4, 95), (3, 1100), (4, 1), (0, 5), (3, 0)]
# Longer than is taken whole, and with work for two threads.
_LONG_ROW = (1, 66001)
# Shapes and axes: short columns, long ones that are narrow and wide, and more than one strip of them.
_COLUMNS = [
    ((2, 5, 19), 1),
    ((64, 3, 11), 0),
    ((2, 203, 3), -2),
    ((67, 37), 0),
    ((3, 1041), 0),
    ((2, 0, 3), 1),
]
_AXES = [*[(shape, -1) for shape in (*_ROWS, _LONG_ROW)], *_COLUMNS]


def rms_norm_cases(random: np.random.Generator) -> Iterator[Call]:
    make = Maker(random)
    for shape, dtype, gain_type in zip([*_ROWS, _LONG_ROW], cycle(_TYPES), cycle(_GAIN_TYPES)):
        yield {"x": make.array(shape, dtype), "gamma": make.array(shape[-1:], gain_type)}
    yield {"x": make.array((3, 40), "float32"), "gamma": make.array((40,), "float32"), "eps": 0.5}


def layer_norm_cases(random: np.random.Generator) -> Iterator[Call]:
    make = Maker(random)
    options = cycle([(), ("beta", "skip"), ("beta",), ("bias",), ("skip",), ("beta", "skip", "bias")])
    for call, names, dtype in zip(rms_norm_cases(random), options, cycle(_GAIN_TYPES)):
        shape = call["x"].shape
        yield call | {name: make.array(shape if name == "skip" else shape[-1:], dtype) for name in names}
    plain = {"x": make.array((2, 3, 40), "float32"), "gamma": make.array((40,), "float32")}
    yield plain | {"x": plain["x"] + 1000}
    yield plain | {"skip": make.array((1, 3, 40), "float32")}


def group_norm_cases(random: np.random.Generator) -> Iterator[Call]:
    make = Maker(random)
    kinds = [((2, 32, 4, 4), 8), ((1, 6, 13, 11), 3), ((3, 34, 7), 2), ((2, 3, 2, 3, 5), 1), ((5, 18), 2)]
    kinds += [((1, 5, 9, 9), 5), ((0, 4, 3), 2), ((2, 4, 0), 2)]
    gain_types, types = cycle(_GAIN_TYPES), cycle(KERNEL_FLOATS)
    for number, (shape, groups) in enumerate(kinds):
        for order in (np.asarray, channels_last):
            gains = (groups if number % 3 == 2 else shape[1],)
            call = {"x": order(make.array(shape, next(types))), "num_groups": groups}
            call["gamma"] = make.array(gains, next(gain_types))
            yield call | ({"beta": make.array(gains, next(gain_types)), "eps": 0.01} if number % 2 else {})
    x = make.array((1, 6, 11001), "float32") + 1000
    for order in (np.asarray, channels_last):
        yield {"x": order(x), "num_groups": 1, "gamma": make.array((6,), "float32")}


def softmax_cases(random: np.random.Generator) -> Iterator[Call]:
    make = Maker(random)
    for (shape, axis), dtype in zip(_AXES, cycle(_TYPES)):
        yield {"x": make.array(shape, dtype), "axis": axis}
    masked = np.where(np.tri(20, dtype=bool), make.array((20, 20), "float32") * 30, -np.inf)
    yield from ({"x": masked, "axis": axis} for axis in (-1, 0))


def qlinear_softmax_cases(random: np.random.Generator) -> Iterator[Call]:
    types = cycle([("uint8", 128, 0), ("int8", -3, -128), ("uint8", 0, 20)])
    for (shape, axis), (dtype, x_zero, y_zero), x_scale in zip(_AXES, types, cycle([0.05, 0.01, 0.1, 2.0])):
        yield {
            "x": random.integers(0, 256, shape, np.uint8).view(dtype),
            "x_scale": x_scale,
            "x_zero_point": x_zero,
            "y_scale": 1 / max(256, 16 * shape[axis]),  # or a long axis would give only zeros
            "y_zero_point": y_zero,
            "axis": axis,
        }
