"""Sample calls of the quantised products: see sampling.py."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np

from ..activations import FORMULAS
from ..floats import KERNEL_FLOATS
from ..products.samples import EMPTY, Maker, Shape
from ..quantized import BITS, BLOCK_SIZES
from ..sampling import Call, normal, octets

if TYPE_CHECKING:
    from kernelpick.registry.ops.arrays import Array

_ROWS = (1, 2, 3, 4, 5, 6, 7, 9, 13, 17)
_COLUMNS = (15, 16, 17, 31, 33, 47, 48, 49, 63, 64, 65, 97, 129, 145)
# Past the edges of layers, bands and chunks, and with work for several threads.
_LARGE = [(1, 8300, 70), (3, 80, 4200), (9, 2100, 100), (270, 130, 50)]


class QuantizedMaker(Maker):
    def bytes(self, shape: tuple[int, ...], dtype: str = "uint8") -> Array:
        return octets(self._random, *shape).view(dtype)

    def pick(self, *choices: Any) -> Any:
        return choices[self._random.integers(len(choices))]

    def epilogue(self, n: int) -> Call:
        bias = self.array((n,), self.pick("float32", "float32", "float64", "float16"))
        return {"bias": self.pick(None, bias), "activation": self.pick(None, *FORMULAS)}

    def nbits(self, shape: Shape, bits: int, block_size: int, zeros: str, dtype: str = "float32") -> Call:
        m, k, n = shape
        blocks, table_type = -(-k // block_size), self.pick(dtype, dtype, "float64", "float16", "bfloat16")
        tables = {"scales": (self.array((n, blocks), "float64") / 2**bits).astype(table_type)}
        if zeros == "packed":
            tables["zero_points"] = self.bytes((n, -(-blocks * bits // 8)))
        elif zeros == "float":
            tables["zero_points"] = self._random.uniform(0, 2**bits - 1, (n, blocks)).astype(table_type)
        flat = self.pick(False, False, True)
        return {
            "a": self.array((m, k), dtype),
            "b": self.bytes((n, blocks, block_size * bits // 8)),
            **{name: table.ravel() if flat else table for name, table in tables.items()},
            "bits": bits,
            "block_size": block_size,
        }

    def dynamic(self, shape: Shape, dtype: str, zeros: bool = True) -> Call:
        m, k, n = shape
        scale = self.pick(0.01, self.array((n,), "float32") / 100, self.array((n,), "float16"))
        call = {"a": self.array((m, k), "float32"), "b": self.bytes((k, n), dtype), "scale": scale}
        points = [
            None,
            7,
            self.bytes((1,), dtype)[0],
            self.bytes((1,), dtype).reshape(()),
            self.bytes((n,), dtype),
        ]
        return call | {"zero_point": self.pick(*points) if zeros else None}


def matmul_nbits_cases(random: np.random.Generator) -> Iterator[Call]:
    make = QuantizedMaker(random)
    kinds = cycle(["none", "packed", "none", "float", "packed"])
    for compute in ("float", "int8"):
        # With nothing else set, which is all that many kernels take.
        for shape in [(1, 32, 16), (1, 256, 64), (2, 70, 33), (8, 64, 48), (48, 128, 96), *EMPTY]:
            yield make.nbits(shape, 4, 32, "none") | {"compute": compute}
        # Each number of rows is a tile of its own, and so is each width of weights.
        for (bits, m), block_size in zip(product(BITS, _ROWS), cycle((*BLOCK_SIZES, 32))):
            k = block_size * make.pick(0, 1, 2, 3) + make.pick(2, 15, 16, 17, block_size, block_size)
            call = make.nbits((m, k, make.pick(*_COLUMNS[-6:])), bits, block_size, next(kinds))
            yield call | {"compute": compute}
        for n, dtype, bits in zip(_COLUMNS, cycle(KERNEL_FLOATS), cycle((4, 8, 5, 4, 2, 6, 4))):
            m, k, _ = make.shape()
            call = make.nbits((m, k, n), bits, make.pick(16, 32, 64), next(kinds), dtype)
            yield call | make.epilogue(n) | {"k": k, "compute": compute}
        for shape, bits in zip([*_LARGE, *EMPTY, (33, 40, 1)], cycle((4, 5, 2, 6, 8))):
            yield make.nbits(shape, bits, 32, next(kinds)) | make.epilogue(shape[2]) | {"compute": compute}
        call = make.nbits((6, 40, 33), 4, 32, "packed") | {"compute": compute}
        yield from (call | {"a": a} for a in (call["a"][0], call["a"].reshape(2, 3, 40)))


def dynamic_quantize_matmul_cases(random: np.random.Generator) -> Iterator[Call]:
    make, types = QuantizedMaker(random), cycle(["int8", "uint8", "int8"])
    for shape in [(1, 64, 64), (4, 16, 16), (48, 128, 192), *[make.shape(m=m, n=33) for m in _ROWS], *EMPTY]:
        yield make.dynamic(shape, next(types), zeros=False)
    for m, n in [*zip(cycle(_ROWS), _COLUMNS), *product(_ROWS[:6], [145])]:
        call = make.dynamic(make.shape(m=m, n=n), next(types))
        yield call
        yield call | make.epilogue(n) | {"per_row": make.pick(True, False), "b": np.asfortranarray(call["b"])}
    for shape in [*_LARGE, (5, 33100, 17), (33, 40, 1), *EMPTY]:
        yield make.dynamic(shape, next(types)) | make.epilogue(shape[2]) | {"per_row": shape[0] < 100}
    for shape, dtype in zip(
        [(19, 70, 33), (14, 3000, 17)], ["int8", "uint8"], strict=True
    ):  # a reduced range
        call = make.dynamic(shape, dtype)
        yield call | {"b": call["b"] >> 1}
    call = make.dynamic((6, 40, 33), "int8")
    yield from (call | {"a": a} for a in (call["a"][0], call["a"].reshape(2, 3, 40), np.abs(call["a"])))


def matmul_nbits_sample(
    random: np.random.Generator, m: int, k: int, n: int, bits: int = 4, block_size: int = 32
) -> Call:
    blocks = k // block_size
    return {
        "a": normal(random, m, k),
        "b": octets(random, n, blocks, block_size * bits // 8),
        "scales": normal(random, n, blocks) / 2**bits,
        "bits": bits,
        "block_size": block_size,
    }


def dynamic_quantize_matmul_sample(random: np.random.Generator, m: int, k: int, n: int) -> Call:
    return {"a": normal(random, m, k), "b": octets(random, k, n).view(np.int8), "scale": normal(random, n)}


# The k and n of a small language model's layers, and the rows around which the paths change places.
_LAYERS = ((576, 1536), (1536, 576))
_LAYER_ROWS = (1, 128, 4, 8, 16)


def matmul_nbits_workloads(random: np.random.Generator) -> Iterator[Call]:
    for (k, n), m, compute in product(_LAYERS, _LAYER_ROWS, ("float", "int8")):
        yield matmul_nbits_sample(random, m, k, n) | {"k": k, "compute": compute}
    for bits, m in product((5, 6, 8), (1, 128)):
        yield matmul_nbits_sample(random, m, 576, 1536, bits) | {"k": 576, "compute": "int8"}


def dynamic_quantize_matmul_workloads(random: np.random.Generator) -> Iterator[Call]:
    for (k, n), m in product(_LAYERS, _LAYER_ROWS):
        yield dynamic_quantize_matmul_sample(random, m, k, n)
