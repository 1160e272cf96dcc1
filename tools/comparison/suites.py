"""What is compared, and the goals."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from comparison import models, ops
from comparison.race import Race

Races = dict[str, Callable[[], Race]]  # by their labels


class Suite(NamedTuple):
    title: str
    goal: float  # for the geometric mean of its ratios
    floor: float  # for the lowest
    races: Races


def _products(make: Callable[..., Race], shapes: str, note: str = "", **keywords: Any) -> Races:
    return {
        shape.replace("x", " x ") + (note and f", {note}"): partial(
            make, *map(int, shape.split("x")), **keywords
        )
        for shape in shapes.split()
    }


def _layers(make: Callable[..., Race], *layers: tuple[int, int, int, int, int]) -> Races:
    """Each is channels, size, outputs, window and stride. Without outputs, it is depthwise."""
    races: Races = {}
    for channels, size, outputs, window, stride in layers:
        kind = f"to {outputs}" if outputs else "depthwise"
        label = f"{channels} {kind}, size {size}, {window} x {window}" + f" by {stride}" * (stride > 1)
        races[label] = partial(
            make, channels, size, outputs or channels, window, stride, 1 if outputs else channels
        )
    return races


_by_floats = partial(ops.nbits, compute="float")

SUITES = {
    "resnet": Suite("ResNet-18", 1.2, 1.2, {"One image of 224 x 224": models.resnet}),
    "minilm": Suite(
        "MiniLM",
        1,
        1,
        {"128 tokens, float32": models.minilm, "128 tokens, int8": partial(models.minilm, True)},
    ),
    "int4-prompt": Suite(
        "4 bits by int8, many rows",
        2.4,
        1.8,
        _products(ops.nbits, "16x1536x576 128x384x1536 128x4096x4096 512x1024x1024")
        | _products(ops.nbits, "64x2048x2048", "zero points", zero_points="packed"),
    ),
    "int4-token": Suite(
        "4 bits by int8, few rows",
        1.5,
        1,
        _products(ops.nbits, "1x576x1536 1x2048x2048 1x4096x4096 1x4096x28672 4x4096x4096")
        | _products(ops.nbits, "1x2048x2048", "blocks of 128, zero points", block=128, zero_points="packed"),
    ),
    "int4-float": Suite(
        "4 bits by floats",
        1.5,
        0.95,
        _products(_by_floats, "1x2048x2048 4x4096x4096 128x384x1536")
        | _products(_by_floats, "1x2048x2048 128x1024x1024", "float16", dtype="float16"),
    ),
    "nbits-other": Suite(
        "Other widths and zero points",
        10,
        1,
        _products(_by_floats, "1x2048x2048", "by floats, float zero points", zero_points="float")
        | _products(
            ops.nbits, "1x2048x2048", "blocks of 64, float zero points", block=64, zero_points="float"
        )
        | _products(_by_floats, "1x2048x2048", "8 bits by floats", bits=8)
        | _products(_by_floats, "1x2048x2048", "2 bits by floats", bits=2)
        | _products(ops.nbits, "1x2048x2048 128x2048x2048", "8 bits", bits=8)
        | _products(ops.nbits, "128x2048x2048", "2 bits", bits=2)
        | _products(ops.nbits, "128x2048x2048", "blocks of 128", block=128),
    ),
    "int8": Suite(
        "int8 products",
        1.15,
        0.92,
        _products(ops.int8_matmul, "1x576x1536 1x4096x4096 4x4096x4096 16x1536x576")
        | _products(ops.int8_matmul, "128x384x1536 128x4096x4096 512x1024x1024"),
    ),
    "calls": Suite("Tiny float32 products", 1.5, 1, _products(ops.matmul, "4x4x4 16x16x16 1x64x64")),
    "fp32": Suite(
        "float32 products",
        1.15,
        0.9,
        _products(ops.matmul, "64x64x64 1x576x1536 4x2048x2048 16x1536x576 333x777x555 1024x1024x1024")
        | _products(ops.matmul, "1x1536x576 128x768x3072", "`w.T`", transposed=True)
        | _products(ops.matmul, "128x32x128", "`w.T`, 12 at once", batch=12, transposed=True),
    ),
    "fp32-packed": Suite(
        "float32 products, prepacked",
        1.05,
        0.92,
        _products(ops.matmul, "1x576x1536 1x4096x4096 4x4096x4096 16x1536x576 128x384x1536", prepacked=True)
        | _products(ops.matmul, "128x768x3072 1024x1024x1024 2048x2048x2048", prepacked=True),
    ),
    "conv": Suite(
        "Convolution",
        1.3,
        0.92,
        # MobileNet v1, and then ResNet-18.
        _layers(ops.conv, (3, 224, 32, 3, 2), (32, 112, 0, 3, 1), (32, 112, 64, 1, 1), (128, 56, 0, 3, 2))
        | _layers(ops.conv, (256, 28, 0, 3, 1), (512, 14, 512, 1, 1))
        | _layers(ops.conv, (3, 224, 64, 7, 2), (64, 56, 64, 3, 1), (128, 28, 128, 3, 1))
        | _layers(ops.conv, (128, 28, 256, 3, 2), (256, 14, 256, 3, 1)),
    ),
    "conv-int8": Suite(
        "int8 convolution",
        1.2,
        0.92,
        _layers(
            ops.int8_conv, (32, 112, 0, 3, 1), (512, 14, 512, 1, 1), (64, 56, 64, 3, 1), (256, 14, 256, 3, 1)
        ),
    ),
    "experts": Suite(
        "Mixture of experts",
        1.6,
        1,
        {
            f"`{op}`, {tokens} token{'s' * (tokens > 1)}": partial(ops.experts, tokens, op == "qmoe")
            for op in ("moe", "qmoe")
            for tokens in (1, 64)
        },
    ),
    "norms": Suite(
        "Norms and softmax",
        1.4,
        0.95,
        _products(ops.layer_norm, "128x384 512x4096", "`layer_norm` with `skip`")
        | {"320 x 32 x 32, `group_norm` of 32": partial(ops.group_norm, 320, 32, 32)}
        | _products(ops.softmax, "1536x128 1x49152", "`softmax`"),
    ),
}
