"""Sample calls of attention and rotary: see sampling.py."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from ..floats import KERNEL_FLOATS
from ..products.samples import Maker
from ..sampling import Call, normal

# Of the queries, and of the cache.
_TYPES = [
    ("float32", "float32"),
    *[("float32", each) for each in KERNEL_FLOATS],
    ("float16",) * 2,
    ("bfloat16",) * 2,
]

# The batch, groups, heads in a group, queries, keys, and the sizes of a key and a value. They lie around the
# edges of vectors, tiles, panels, blocks and chunks, and the last two have work for several threads.
_SHAPES = [
    (1, 1, 1, 1, 1, 16, 16),
    (1, 2, 3, 1, 40, 64, 64),
    (2, 1, 4, 2, 17, 32, 48),
    (1, 1, 7, 3, 33, 24, 5),
    (2, 2, 1, 9, 9, 7, 33),
    (1, 1, 2, 25, 131, 16, 17),
    (1, 2, 1, 50, 70, 80, 16),
    (1, 1, 3, 12, 5, 1, 8),
    (1, 3, 2, 1, 600, 48, 48),
    (1, 1, 1, 70, 270, 16, 32),
]
_EMPTY = [
    (0, 1, 2, 3, 4, 8, 8),
    (1, 1, 2, 0, 4, 8, 8),
    (1, 1, 2, 5, 0, 8, 8),
    (1, 1, 2, 5, 4, 0, 8),
    (1, 1, 2, 5, 4, 8, 0),
]


def _operands(make: Maker, sizes: tuple[int, ...], types: tuple[str, ...]) -> Call:
    batch, groups, share, queries, keys, size, value_size = sizes
    return {
        "q": make.array((batch, groups * share, queries, size), types[0]),
        "k": make.array((batch, groups, keys, size), types[1]),
        "v": make.array((batch, groups, keys, value_size), types[1]),
    }


def attention_cases(random: np.random.Generator) -> Iterator[Call]:
    make, types = Maker(random), cycle(_TYPES)
    mask_types = cycle([*KERNEL_FLOATS, "float64"])
    for sizes in _EMPTY:
        yield _operands(make, sizes, _TYPES[0]) | {"causal": bool(random.integers(2))}
    for number, sizes in enumerate(_SHAPES):
        batch, groups, share, queries, keys, *_ = sizes
        length = random.integers(keys // 2, keys + 1, batch)
        padding = {"mask": random.random((batch, 1, 1, keys)) < 0.7}
        bias = {"mask": make.array((groups * share, queries, keys)[number % 2 :], next(mask_types))}
        for options in (
            {},
            {"causal": True},
            {"causal": True, "length": length, "window": keys // 3 + 1} | (bias if number % 2 else {}),
            {"length": int(length[0]), "scale": 0.3} | (padding if number % 2 else bias),
            {"softcap": 2.0} | (padding if number % 3 else {}),
        ):
            yield _operands(make, sizes, next(types) if options else _TYPES[0]) | options


def rotary_cases(random: np.random.Generator) -> Iterator[Call]:
    make, types, table_types = Maker(random), cycle(KERNEL_FLOATS), cycle([*KERNEL_FLOATS, "float64"])
    kinds = [
        ((1, 3, 1, 64), 32),
        ((2, 2, 5, 80), 16),
        ((1, 1, 7, 6), 3),
        ((2, 3, 2, 47), 19),
        ((1, 2, 3, 4), 0),
    ]
    for shape, pairs in [*kinds, ((0, 2, 3, 8), 4), ((1, 2, 0, 8), 4), ((1, 33, 32, 64), 32)]:
        for interleaved in False, True:
            for positions in 0, 7, random.integers(0, 40, (shape[0], shape[2])):
                table_type = next(table_types)
                tables = {name: make.array((40, pairs), table_type) for name in ("cos", "sin")}
                x = make.array(shape, next(types) if interleaved or np.ndim(positions) else "float32")
                yield {"x": x, **tables, "positions": positions, "interleaved": interleaved}


def attention_sample(
    random: np.random.Generator, m: int, k: int, n: int, groups: int = 1, share: int = 2
) -> Call:
    """With `m` queries and `n` keys, of the size `k`."""
    cache = {name: normal(random, 1, groups, n, k) for name in ("k", "v")}
    return {"q": normal(random, 1, groups * share, m, k), **cache}


def rotary_sample(random: np.random.Generator, m: int, k: int, n: int, heads: int = 2) -> Call:
    tables = {name: normal(random, max(m, 1024), n // 2) for name in ("cos", "sin")}
    return {"x": normal(random, 1, heads, m, n), **tables}


# A small language model's token and prompt, an encoder, and the counts at which kernels change places.
def attention_workloads(random: np.random.Generator) -> Iterator[Call]:
    yield attention_sample(random, 1, 64, 1024, groups=3, share=3)
    yield attention_sample(random, 512, 64, 512, groups=3, share=3) | {"causal": True}
    token = attention_sample(random, 1, 64, 2048, groups=3, share=3)
    yield token | {name: token[name].astype(np.float16) for name in ("k", "v")}
    yield attention_sample(random, 128, 32, 128, groups=12, share=1)
    for queries in 2, 4, 8:
        yield attention_sample(random, queries, 64, 1024, groups=3, share=3) | {"causal": True}


def rotary_workloads(random: np.random.Generator) -> Iterator[Call]:
    return (rotary_sample(random, tokens, 0, 64, heads=12) for tokens in (1, 128))
