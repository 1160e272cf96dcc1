"""Sample calls of the convolutions: see sampling.py."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ..activations import FORMULAS
from ..orders import channels_last
from ..quantized.samples import QuantizedMaker
from ..sampling import Call, normal


class Layer(NamedTuple):
    x: tuple[int, int, int, int]
    outputs: int
    window: tuple[int, int]
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1

    @property
    def w(self) -> tuple[int, ...]:
        return (self.outputs, self.x[1] // self.groups, *self.window)

    @property
    def geometry(self) -> Call:
        return {name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")}


# With nothing else set, which is all that many kernels take.
_PLAIN = [Layer((1, 16, 6, 6), 16, (3, 3)), Layer((2, 8, 3, 4), 32, (1, 1))]
_LAYERS = [
    # Few channels, whose rows of taps are read as one.
    Layer((1, 3, 13, 11), 17, (3, 3), 2, 1),
    Layer((2, 1, 5, 3), 5, (7, 7), (1, 2), 3),
    Layer((1, 15, 4, 9), 65, (1, 3), 1, (0, 4, 1, 0)),
    # Indirect, with groups, in several layers of depth, and with work for threads.
    Layer((2, 33, 7, 6), 7, (2, 3), (2, 1), "same", 2),
    Layer((1, 12, 5, 7), 51, (3, 2), 1, (2, 0), groups=3),
    Layer((1, 4, 6, 5), 8, (3, 3), 1, 1, groups=4),
    Layer((1, 200, 5, 4), 18, (3, 3), 2, 1),
    Layer((1, 1400, 2, 3), 9, (1, 2)),
    Layer((1, 17, 9, 9), 3, (9, 9), 1, 4),
    Layer((1, 20, 37, 30), 80, (1, 1), 2),
    Layer((3, 40, 1, 1), 33, (1, 1)),
    Layer((1, 64, 15, 9), 70, (1, 1)),
    *[
        Layer((2, channels, 5, 3), outputs, (1, 1))
        for channels, outputs in [(1, 16), (7, 17), (9, 1), (16, 65)]
    ],
    # Winograd's, with tiles that hang over each edge.
    Layer((1, 16, 1, 1), 1, (3, 3), 1, 1),
    Layer((2, 19, 7, 10), 21, (3, 3), 1, (0, 1, 1, 2)),
    Layer((1, 48, 9, 5), 130, (3, 3), 1, "same"),
    Layer((1, 32, 34, 23), 24, (3, 3), 1, 1),
    # Depthwise: each sliding tile, and the plain one.
    Layer((2, 35, 5, 13), 35, (3, 3), 1, 1, groups=35),
    Layer((1, 59, 9, 18), 59, (3, 3), 2, "same", groups=59),
    Layer((1, 17, 6, 10), 17, (5, 5), 1, 2, groups=17),
    Layer((1, 16, 6, 19), 16, (2, 5), 2, 2, groups=16),
    Layer((1, 24, 3, 9), 24, (7, 7), 1, 3, groups=24),
    Layer((1, 50, 8, 11), 50, (3, 2), (1, 3), 1, 2, groups=50),
    Layer((1, 2, 2, 300), 2, (1, 3), 1, 1, groups=2),
    Layer((1, 32, 40, 30), 32, (3, 3), 1, 1, groups=32),
    Layer((1, 150, 4, 11), 150, (3, 3), 1, 1, groups=150),
    Layer((1, 104, 7, 6), 104, (5, 5), (1, 2), 2, groups=104),
    # Bytes that are read in place: each width of a tile, and each end of a segment.
    *[
        Layer((1, channels, 5, 4), outputs, (3, 2), 1, 1)
        for channels, outputs in [(4, 30), (8, 48), (68, 81), (80, 100)]
    ],
    # Empty.
    Layer((0, 16, 4, 4), 16, (3, 3)),
    Layer((1, 16, 4, 4), 0, (3, 3)),
    Layer((1, 0, 2, 2), 3, (1, 1)),
    Layer((1, 16, 0, 2), 3, (3, 3), 1, 2),
]


def _floats(make: QuantizedMaker, layer: Layer, dtype: str = "float32") -> Call:
    return {"x": make.array(layer.x, dtype), "w": make.array(layer.w, dtype), **layer.geometry}


def _integers(make: QuantizedMaker, layer: Layer, x_type: str = "uint8", w_type: str = "int8") -> Call:
    """Scales under which the results spread over all the steps, and some saturate."""
    return {
        "x": make.bytes(layer.x, x_type),
        "x_scale": 0.02,
        "x_zero_point": make.bytes((1,), x_type)[0],
        "w": make.bytes(layer.w, w_type),
        "w_scale": np.float32(0.01),
        "w_zero_point": 0 if w_type == "int8" else 128,
        "y_scale": 0.02 * max(1, int(np.prod(layer.w[1:]))) ** 0.5,
        "y_zero_point": 100,
        **layer.geometry,
    }


def _in_both_orders(call: Call) -> list[Call]:
    return [call, call | {"x": channels_last(call["x"])}]


def conv2d_cases(random: np.random.Generator) -> Iterator[Call]:
    make = QuantizedMaker(random)
    for layer in _PLAIN:
        yield from _in_both_orders(_floats(make, layer))
    types = cycle(["float16", "float32", "bfloat16", "float32", "float32"])
    for layer, activation, dtype in zip(_LAYERS, cycle(FORMULAS), types):
        call = _floats(make, layer)
        bias = make.array((layer.outputs,), make.pick("float32", "float64", "float16"))
        yield call | {"x": channels_last(call["x"]), "bias": bias, "activation": activation}
        x = make.array(layer.x, dtype)
        yield call | {
            "x": x if dtype == "float32" else make.pick(x, channels_last(x)),
            "w": channels_last(call["w"]),
        }
    yield _floats(make, _PLAIN[0], "float16")
    depthwise = Layer((2, 19, 5, 6), 19, (3, 3), groups=19)
    for layer, activation in zip([*_PLAIN, depthwise], ["relu", "silu", None], strict=True):
        count, _, height, width = layer.x
        shape = (count, layer.outputs, height - layer.window[0] + 1, width - layer.window[1] + 1)
        for dtype, order in ("float32", channels_last), ("float16", np.asarray):
            residual = order(make.array(shape, dtype))
            yield from _in_both_orders(
                _floats(make, layer, dtype) | {"residual": residual, "activation": activation}
            )


def qlinear_conv2d_cases(random: np.random.Generator) -> Iterator[Call]:
    make = QuantizedMaker(random)
    for layer in _PLAIN:
        yield from _in_both_orders(_integers(make, layer))
    types = cycle([("uint8", "uint8"), ("int8", "int8"), ("uint8", "int8"), ("int8", "uint8")])
    # Past what float32 and 32 bits can add up.
    deep = [Layer((1, 2, 17, 18), 2, (17, 17), groups=2), Layer((1, 3700, 3, 4), 3, (3, 3))]
    for layer, activation, (x_type, w_type) in zip([*_LAYERS, *deep], cycle([None, "relu", "relu6"]), types):
        call = _integers(make, layer, x_type, w_type)
        plain, last = _in_both_orders(call)[:: make.pick(1, -1)]
        yield plain | {"w": plain["w"] >> make.pick(0, 1)}  # some with a reduced range
        bound = make.pick(10**4, 10**4, 2**31)
        yield last | {
            "w_scale": random.uniform(0.005, 0.01, layer.outputs).astype(np.float32),
            "w_zero_point": make.bytes((layer.outputs,), w_type),
            "y_zero_point": make.bytes((1,), x_type).reshape(()),
            "bias": random.integers(-bound, bound, layer.outputs, np.int32)
            >> random.integers(0, 24, layer.outputs, np.int32) * (bound > 10**4),
            "activation": activation,
        }


def conv2d_call(random: np.random.Generator, layer: Layer) -> Call:
    return {"x": channels_last(normal(random, *layer.x)), "w": normal(random, *layer.w), **layer.geometry}


def qlinear_conv2d_call(random: np.random.Generator, layer: Layer) -> Call:
    return _in_both_orders(_integers(QuantizedMaker(random), layer))[1] | {"x_zero_point": 128}


def _sized(m: int, k: int, n: int) -> Layer:
    """About as much work as a product of these sizes."""
    return Layer((1, k // 8, m, 8), n // 8, (3, 3), 1, 1)


def conv2d_sample(random: np.random.Generator, m: int, k: int, n: int) -> Call:
    return conv2d_call(random, _sized(m, k, n))


def qlinear_conv2d_sample(random: np.random.Generator, m: int, k: int, n: int) -> Call:
    return qlinear_conv2d_call(random, _sized(m, k, n))


def square_layer(
    channels: int, size: int, outputs: int, window: int, stride: int = 1, groups: int = 1
) -> Layer:
    return Layer((1, channels, size, size), outputs, (window, window), stride, window // 2, groups=groups)


# Layers of ResNet-18 and MobileNet v1.
_STANDARD = [
    square_layer(64, 56, 64, 3),
    square_layer(512, 14, 512, 1),
    square_layer(128, 28, 128, 3, groups=128),
    square_layer(256, 14, 256, 3),
    square_layer(128, 28, 128, 3),
    square_layer(512, 7, 512, 3),
    square_layer(32, 112, 64, 1),
]


def conv2d_workloads(random: np.random.Generator) -> Iterator[Call]:
    yield from (conv2d_call(random, layer) for layer in _STANDARD)
    for layer in square_layer(3, 224, 32, 3, 2), square_layer(32, 112, 32, 3, groups=32):
        call = conv2d_call(random, layer)
        yield call | {"x": np.ascontiguousarray(call["x"])}


def qlinear_conv2d_workloads(random: np.random.Generator) -> Iterator[Call]:
    return (qlinear_conv2d_call(random, layer) for layer in _STANDARD)
