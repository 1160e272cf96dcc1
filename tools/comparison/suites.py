"""What is compared, and the goals."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from comparison import model_files, onnx_models, ops, torch_models
from comparison.layers import Layer, race_of
from comparison.race import Race
from comparison.scores import Goal

Races = dict[str, Callable[[], Race]]  # by their labels


class Suite(NamedTuple):
    title: str
    goal: Goal | None
    races: Races
    leads: bool = False  # see Score


def _products(make: Callable[..., Layer], shapes: str, note: str = "", **keywords: Any) -> Races:
    return {
        shape.replace("x", " x ") + (note and f", {note}"): partial(
            race_of, make, *map(int, shape.split("x")), **keywords
        )
        for shape in shapes.split()
    }


def _odd_products(*calls: tuple[Any, ...]) -> Races:
    """Each is two shapes, and perhaps the axes that transpose the first."""
    return {
        f"{left}{f' as axes {axes[0]}' if axes else ''} @ {right}": partial(
            race_of, ops.odd_matmul, left, right, *axes
        )
        for left, right, *axes in calls
    }


def _layers(make: Callable[..., Layer], *layers: tuple[int, ...]) -> Races:
    """Each is channels, size, outputs, window, stride and perhaps groups. No outputs means depthwise."""
    races: Races = {}
    for channels, size, outputs, window, stride, *groups in layers:
        kind = f"to {outputs}" + "".join(f" in {each} groups" for each in groups) if outputs else "depthwise"
        label = f"{channels} {kind}, size {size}, {window} x {window}" + f" by {stride}" * (stride > 1)
        races[label] = partial(
            race_of,
            make,
            channels,
            size,
            outputs or channels,
            window,
            stride,
            *(groups if outputs else [channels]),
        )
    return races


def _attention(*calls: tuple[int, int, int, int, int], note: str = "", **keywords: Any) -> Races:
    return {
        "{} heads in {} groups of size {}, {} by {}".format(*call) + (note and f", {note}"): partial(
            race_of, ops.attention, *call, **keywords
        )
        for call in calls
    }


def _converted(bits: int | None) -> Races:
    return {
        "SmolLM2, generating": partial(torch_models.generation, bits),
        "SmolLM2, a prompt of 128": partial(torch_models.prompt, 128, bits),
        "MiniLM, 128 tokens": partial(torch_models.sentence, 128, bits),
    }


def _minilm(file: Callable[[], Path], tokens: int, rounds: bool = False) -> Callable[[], Race]:
    return partial(onnx_models.through_provider, file, partial(onnx_models.sentence, tokens), rounds)


_by_floats, _in_planes = partial(ops.nbits, compute="float"), partial(ops.conv, planes=True)
_TOKENS = (9, 3, 64, 1, 512), (9, 3, 64, 1, 4096), (32, 8, 128, 1, 2048)

SUITES = {
    "onnx-4-bit": Suite(
        "4-bit ONNX models, with the provider",
        Goal(1.5, 1.2),
        {
            "SmolLM2, a prompt of 128": partial(onnx_models.smollm, 128),
            "SmolLM2, a token after 128": partial(onnx_models.smollm, 1, 128),
            "MiniLM, 128 tokens": _minilm(model_files.minilm_4_bits, 128, rounds=True),
        },
        leads=True,
    ),
    "onnx": Suite(
        "Other ONNX models, with the provider",
        Goal(1.1, 0.95),
        {
            **{f"MiniLM, {count} tokens": _minilm(model_files.minilm, count) for count in (16, 128, 512)},
            "MiniLM in int8, 128 tokens": _minilm(model_files.minilm_int8, 128, rounds=True),
            "ResNet-18": partial(onnx_models.through_provider, model_files.resnet, onnx_models.image),
            "ResNet-18 in int8": partial(
                onnx_models.through_provider, model_files.resnet_int8, onnx_models.image, True
            ),
            "Piper, 60 phonemes": partial(
                onnx_models.through_provider, model_files.piper, onnx_models.phonemes
            ),
        },
        leads=True,
    ),
    "torch": Suite("PyTorch models after `convert`", Goal(1.1, 0.95), _converted(None), leads=True),
    "torch-int8": Suite("PyTorch models after `convert(bits=8)`", Goal(1.1, 0.95), _converted(8), leads=True),
    "examples": Suite(
        "The examples' whole models",
        Goal(1.1, 0.95),
        {
            "`classify.py`: ResNet-18": onnx_models.classify_example,
            "`embed.py`: MiniLM, 128 tokens": onnx_models.embed_example,
            "`embed.py`: the same in int8": partial(onnx_models.embed_example, True),
        },
    ),
    "int4-prompt": Suite(
        "4 bits by int8, many rows",
        Goal(2.4, 1.8),
        _products(ops.nbits, "16x1536x576 128x384x1536 128x4096x4096 512x1024x1024")
        | _products(ops.nbits, "64x2048x2048", "zero points", zero_points="packed"),
    ),
    "int4-token": Suite(
        "4 bits by int8, few rows",
        Goal(1.5, 1),
        _products(ops.nbits, "1x576x1536 1x2048x2048 1x4096x4096 1x4096x28672 4x4096x4096")
        | _products(ops.nbits, "1x2048x2048", "blocks of 128, zero points", block=128, zero_points="packed"),
    ),
    "int4-float": Suite(
        "4 bits by floats",
        Goal(1.5, 0.95),
        _products(_by_floats, "1x2048x2048 4x4096x4096 128x384x1536")
        | _products(_by_floats, "1x2048x2048 128x1024x1024", "float16", dtype="float16"),
    ),
    "nbits-other": Suite(
        "Other widths and blocks",
        Goal(2.3, 1.25),
        _products(ops.nbits, "1x2048x2048 128x2048x2048", "8 bits", bits=8)
        | _products(ops.nbits, "1x2048x2048 128x2048x2048", "2 bits", bits=2)
        | _products(ops.nbits, "128x2048x2048", "blocks of 128", block=128),
    ),
    "int8": Suite(
        "int8 products",
        Goal(1.15, 0.92),
        _products(ops.int8_matmul, "1x576x1536 1x4096x4096 4x4096x4096 16x1536x576")
        | _products(ops.int8_matmul, "128x384x1536 128x4096x4096 512x1024x1024"),
    ),
    "calls": Suite("Tiny float32 products", Goal(1.5, 1), _products(ops.matmul, "4x4x4 16x16x16 1x64x64")),
    "fp32": Suite(
        "float32 products",
        Goal(1.15, 0.9),
        _products(ops.matmul, "64x64x64 1x576x1536 4x2048x2048 16x1536x576 333x777x555 1024x1024x1024")
        | _products(ops.matmul, "1x1536x576 128x768x3072", "`w.T`", transposed=True)
        | _products(ops.matmul, "128x32x128", "`w.T`, 12 at once", batch=12, transposed=True),
    ),
    "fp32-packed": Suite(
        "float32 products, prepacked",
        Goal(1.05, 0.95),
        _products(ops.matmul, "1x576x1536 1x4096x4096 4x4096x4096 16x1536x576 128x384x1536", prepacked=True)
        | _products(ops.matmul, "128x768x3072 1024x1024x1024 2048x2048x2048", prepacked=True),
    ),
    "bf16": Suite(
        "bfloat16 products",
        Goal(1, 0.9),
        _products(ops.matmul, "16x1536x576 333x777x555 1024x1024x1024", dtype="bfloat16")
        | _products(ops.matmul, "1x1536x576 128x768x3072", "`w.T`", transposed=True, dtype="bfloat16"),
    ),
    "odd-products": Suite(
        "Batched, tall and deep products",
        Goal(1.5, 0.9),
        _odd_products(
            ((50000, 1, 3), (50000, 3, 1)),
            ((50000, 3, 3), (50000, 3, 3)),
            ((4, 4), (50000, 4, 4)),
            ((10000, 8, 8), (10000, 8, 8)),
            ((20000, 1, 64), (20000, 64, 1)),
            ((200000, 2), (2, 1)),
            ((512, 512, 3), (3, 3)),
            ((3, 200000), (3, 3), (1, 0)),
            ((200000, 3), (200000, 3), (1, 0)),
            ((4, 128, 512), (512, 512), (1, 0, 2)),
        ),
    ),
    "other-types": Suite(
        "Tiny float64 products", Goal(0.8, 0.7), _products(ops.matmul, "4x4x4 32x32x32", dtype="float64")
    ),
    "conv": Suite(
        "Convolution, channels last",
        Goal(1.3, 0.92),
        # MobileNet v1, and then ResNet-18.
        _layers(ops.conv, (3, 224, 32, 3, 2), (32, 112, 0, 3, 1), (32, 112, 64, 1, 1), (128, 56, 0, 3, 2))
        | _layers(ops.conv, (256, 28, 0, 3, 1), (512, 14, 512, 1, 1))
        | _layers(ops.conv, (3, 224, 64, 7, 2), (64, 56, 64, 3, 1), (128, 28, 128, 3, 1))
        | _layers(ops.conv, (128, 28, 256, 3, 2), (256, 14, 256, 3, 1)),
    ),
    "conv-planes": Suite(
        "Convolution, channels first",
        Goal(1.3, 0.9),
        _layers(_in_planes, (32, 112, 64, 1, 1), (3, 224, 64, 7, 2), (64, 56, 64, 3, 1), (32, 112, 0, 3, 1))
        | _layers(
            _in_planes, (64, 128, 1, 1, 1), (3, 256, 3, 1, 1), (3, 256, 0, 5, 1), (128, 56, 128, 3, 1, 32)
        ),
    ),
    "conv-int8": Suite(
        "int8 convolution",
        Goal(1.2, 0.92),
        _layers(
            ops.int8_conv, (32, 112, 0, 3, 1), (32, 112, 64, 1, 1), (512, 14, 512, 1, 1), (3, 224, 64, 7, 2)
        )
        | _layers(ops.int8_conv, (64, 56, 64, 3, 1), (128, 28, 256, 3, 2), (256, 14, 256, 3, 1)),
    ),
    "attention-prompt": Suite(
        "Attention, many queries",
        Goal(1.6, 1.15),
        _attention(
            (9, 3, 64, 512, 512), (9, 3, 64, 2048, 2048), (32, 8, 128, 512, 512), note="causal", causal=True
        )
        | _attention((12, 12, 32, 128, 128), (12, 12, 64, 197, 197), (6, 6, 64, 1500, 1500)),
    ),
    "attention-token": Suite(
        "Attention, one token",
        Goal(2, 1.2),
        _attention(*_TOKENS) | _attention(*_TOKENS, note="float16 cache", cache="float16"),
    ),
    "experts": Suite(
        "Mixture of experts",
        Goal(1.6, 1),
        {
            f"`{op}`, {tokens} token{'s' * (tokens > 1)}": partial(race_of, ops.experts, tokens, op == "qmoe")
            for op in ("moe", "qmoe")
            for tokens in (1, 64)
        },
    ),
    "norms": Suite(
        "Norms and softmax",
        Goal(1.4, 0.95),
        _products(ops.layer_norm, "128x384 512x4096", "`layer_norm` with `skip`")
        | {"320 x 32 x 32, `group_norm` of 32": partial(race_of, ops.group_norm, 320, 32, 32)}
        | _products(ops.softmax, "1536x128 1x49152", "`softmax`"),
    ),
    # These stay in the cache, since the peer would take seconds to stream them.
    "no-peer": Suite(
        "Forms for which the peer has no real kernel",
        None,
        _products(
            _by_floats, "1x2048x2048", "by floats, float zero points", zero_points="float", streams=False
        )
        | _products(
            ops.nbits,
            "1x2048x2048",
            "blocks of 64, float zero points",
            block=64,
            zero_points="float",
            streams=False,
        )
        | _products(_by_floats, "1x2048x2048", "8 bits by floats", bits=8, streams=False),
    ),
}
