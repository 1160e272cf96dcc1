"""matmul_nbits: its check, facts and nbits_reference."""

import sys
from typing import Any

import numpy as np

from kernelpick._ops.checks import require_integer
from kernelpick._ops.floats import FLOAT32, KERNEL_FLOATS, is_float, name_of, require_float
from kernelpick._ops.quantized import samples
from kernelpick._ops.quantized.facts import FACTS, check_blocks, check_compute, depth_of, product_spec
from kernelpick._ops.quantized.reference import nbits_reference
from kernelpick.registry.ops.arrays import Array, stand_in
from kernelpick.registry.ops.defining import define_op
from kernelpick.registry.ops.definition import BuiltIn
from kernelpick.registry.ops.parameters import (
    Operand,
    OptionalOperand,
    RowsOperand,
)
from kernelpick.registry.ops.spec import Spec

_DEEPEST = sys.maxsize // FLOAT32.itemsize


def check(
    a: RowsOperand,
    b: Operand,
    scales: Operand,
    zero_points: OptionalOperand = None,
    *,
    bits: int = 4,
    block_size: int = 32,
    k: int | None = None,
    bias: OptionalOperand = None,
    activation: str | None = None,
    compute: str = "float",
) -> Spec:
    """activation(a @ W.T + bias), for weights of 2, 4, 5, 6 or 8 bits, laid out as in MatMulNBits.

    `W[n, k] = (b[n, k] - zero_points[n, k // block_size]) * scales[n, k // block_size]`. `quantize` makes
    these arguments from float weights. `compute="int8"` first rounds each block of `a` to 8 bits, which
    is several times faster.

    >>> import kernelpick as kp, numpy as np
    >>> w = np.array([[1, -2, 4, -8]], np.float32)
    >>> kp.matmul_nbits(np.ones((1, 4), np.float32), **kp.quantize(w))
    array([[-5.]], dtype=float32)
    """
    depth, (bits, block_size) = depth_of(a, KERNEL_FLOATS), check_blocks(bits, block_size)
    if k is not None and require_integer("k", k) != depth:
        raise ValueError(f"a has the shape {a.shape}; expected its last size to be k={k}")
    check_compute(compute)
    if b.dtype != np.uint8:
        raise TypeError(f"b is {b.dtype}; expected uint8")
    blocks, block_bytes = -(-depth // block_size), block_size * bits // 8
    if b.shape[1:] != (blocks, block_bytes):
        raise ValueError(
            f"b has the shape {b.shape}; expected ({b.shape[0] if b.ndim in (2, 3) else 'N'}, {blocks}, "
            f"{block_bytes}) for K={depth}, bits={bits} and block_size={block_size}"
        )
    n = b.shape[0]
    require_float("scales", scales)
    _require_table("scales", scales, n, blocks)
    if zero_points is None:
        zeros = "none"
    elif zero_points.dtype == np.uint8:
        zeros = "packed"
        _require_table("zero_points", zero_points, n, -(-blocks * bits // 8), f" of packed {bits}-bit values")
    elif is_float(zero_points.dtype):
        zeros = "float"
        _require_table("zero_points", zero_points, n, blocks)
    else:
        raise TypeError(f"zero_points is {zero_points.dtype}; expected uint8, packed, or a float type")

    facts = {"bits": bits, "block_size": block_size, "compute": str(compute), "zero_points": zeros}
    spec = product_spec(a, b, n, bias, activation, trans_b=False, **facts)
    for name, table in [("scales", scales), ("zero_points", zero_points)]:
        if table is not None and name_of(table.dtype) not in ("uint8", *KERNEL_FLOATS):
            spec._casts[name] = FLOAT32
    return spec


def _require_table(name: str, table: Array, n: int, width: int, note: str = "") -> None:
    if table.shape not in ((n, width), (n * width,)):
        raise ValueError(f"{name} has the shape {table.shape}; expected {(n, width)} or {(n * width,)}{note}")


def _known_facts(
    b: Array, a: Array | None = None, scales: Array | None = None, **others: Any
) -> dict[str, Any]:
    n, blocks = (*b.shape, 1, 1)[:2]
    if a is None:
        depth, (bits, block_size) = others.get("k"), check_blocks(others["bits"], others["block_size"])
        if depth is None and b.ndim != 3:
            raise ValueError(
                f"b has the shape {b.shape}; expected (N, ceil(K / {block_size}), {block_size * bits // 8}) "
                f"for bits={bits} and block_size={block_size}"
            )
        depth = blocks * block_size if depth is None else depth
        if require_integer("k", depth) < 0:
            raise ValueError(f"k cannot be negative, but is {depth}")
        if depth > _DEEPEST:
            raise ValueError(f"b has the shape {b.shape}, and k={depth} is too large for any array")
        a = stand_in((depth,), FLOAT32)
    facts = check(a, b, stand_in((n, blocks), FLOAT32) if scales is None else scales, **others).facts
    return {name: facts[name] for name in ("n", "b_dtype", "bits", "block_size", "compute")}


matmul_nbits = define_op(
    "matmul_nbits",
    check,
    facts=(*FACTS, "bits", "block_size", "compute", "zero_points"),
    reference=nbits_reference,
    cases=samples.matmul_nbits_cases,
    workloads=samples.matmul_nbits_workloads,
    packs=["b", "scales", "zero_points"],
    _built_in=BuiltIn(
        samples.matmul_nbits_sample,
        _known_facts,
        shaping=("bits", "block_size", "compute"),
        extras=("scales", "zero_points"),
        narrowed=("scales",),
        variants={"int8": {"compute": "int8"}},
    ),
)
