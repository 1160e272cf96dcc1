"""What the checks of the quantised products share."""

from math import prod
from typing import Any

from kernelpick._ops.activations import check_activation
from kernelpick._ops.checks import require_integer
from kernelpick._ops.floats import FLOAT32, name_of, require_float
from kernelpick._ops.orders import is_transposed
from kernelpick._ops.quantized import BITS, BLOCK_SIZES
from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.spec import Spec

FACTS = ("m", "n", "k", "batch", "rows", "trans_a", "trans_b", "dtype", "b_dtype", "prepacked")


def check_blocks(bits: Any, block_size: Any) -> tuple[int, int]:
    if require_integer("bits", bits) not in BITS:
        raise ValueError(f"bits must be 2, 4, 5, 6 or 8, not {bits}")
    if require_integer("block_size", block_size) not in BLOCK_SIZES:
        raise ValueError(f"block_size must be a power of two from 16 to 512, not {block_size}")
    return int(bits), int(block_size)


def check_compute(compute: object) -> None:
    if not (isinstance(compute, str) and compute in ("float", "int8")):
        kind = ValueError if isinstance(compute, str) else TypeError
        raise kind(f"compute must be 'float' or 'int8', not {compute!r}")


def depth_of(a: Array, types: tuple[str, ...]) -> int:
    if name_of(a.dtype) not in types:
        expected = " or ".join(filter(None, [", ".join(types[:-1]), types[-1]]))
        raise TypeError(f"a is {a.dtype}; expected {expected}")
    if not a.ndim:
        raise ValueError("a must have at least 1 dimension, but is a scalar")
    return int(a.shape[-1])


def product_spec(a: Array, b: Array, n: int, bias: Array | None, activation: Any, **facts: Any) -> Spec:
    if bias is not None:
        require_float("bias", bias)
        if bias.shape != (n,):
            raise ValueError(f"bias has the shape {bias.shape}; expected {(n,)}")
    check_activation(activation)
    m, batch = prod(a.shape[-2:-1]), prod(a.shape[:-2])
    sizes = {"m": m, "n": n, "k": a.shape[-1], "batch": batch, "rows": m * batch}
    types = {"dtype": name_of(a.dtype), "b_dtype": name_of(b.dtype)}
    spec = Spec(
        (*a.shape[:-1], n), a.dtype, **sizes, **types, trans_a=is_transposed(a), **facts, prepacked=False
    )
    if bias is not None and bias.dtype != FLOAT32:
        spec._casts["bias"] = FLOAT32
    return spec
