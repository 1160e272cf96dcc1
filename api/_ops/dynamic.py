"""dynamic_quantize_matmul: its check, facts and reference."""

from typing import Any

import numpy as np

from kernelpick._ops.floats import FLOAT32, name_of, require_float
from kernelpick._ops.product_formulas import matmul_reference
from kernelpick._ops.products import is_transposed
from kernelpick._ops.quantized import FACTS, depth_of, product_spec, require_flag, require_integer
from kernelpick._ops.quantized_cases import dynamic_cases
from kernelpick._ops.quantized_workloads import dynamic_workloads
from kernelpick.registry.arrays import Array, stand_in
from kernelpick.registry.definition import Definition, Packing
from kernelpick.registry.op import add_op
from kernelpick.registry.parameters import Operand, OptionalOperand
from kernelpick.registry.spec import Spec

_LIMITS = {"int8": (-128, 127), "uint8": (0, 255)}


def check(
    a: Operand,
    b: Operand,
    scale: Operand,
    # No operand, so that a scalar's value is part of the key, and is checked here.
    zero_point: int | Array | None = None,
    *,
    bias: OptionalOperand = None,
    activation: str | None = None,
    per_row: bool = True,
) -> Spec:
    """activation(a' @ ((b - zero_point) * scale) + bias), where a' is `a` rounded to 8 bits.

    `a` is float32, and `b` is int8 or uint8 [K, N]. `scale` and `zero_point` are each a scalar or [N].
    Each row of `a` is rounded over its own range; `per_row=False` takes one for all, as ONNX Runtime does.

    >>> import kernelpick as kp, numpy as np
    >>> a, b = np.array([[255, 255]], np.float32), np.array([[127], [127]], np.int8)
    >>> kp.dynamic_quantize_matmul(a, b, 1.0)
    array([[64770.]], dtype=float32)
    """
    k = depth_of(a, ("float32",))
    if name_of(b.dtype) not in _LIMITS:
        raise TypeError(f"b is {b.dtype}; expected int8 or uint8")
    if b.ndim != 2 or b.shape[0] != k:
        raise ValueError(f"a has the shape {a.shape} and b {b.shape}; expected b to be ({k}, N)")
    n = b.shape[1]
    if not (scale.ndim == 0 and scale.dtype.kind in "iu"):
        require_float("scale", scale)
    _require_columns("scale", scale, n)
    if isinstance(zero_point, np.ndarray):
        if zero_point.dtype != b.dtype:
            raise TypeError(f"zero_point is {zero_point.dtype}; expected b's type, {b.dtype}")
        _require_columns("zero_point", zero_point, n)
    elif zero_point is not None:
        low, high = _LIMITS[name_of(b.dtype)]
        if not low <= require_integer("zero_point", zero_point) <= high:
            raise ValueError(
                f"zero_point must be from {low} to {high}, since b is {b.dtype}, not {zero_point}"
            )
    require_flag("per_row", per_row)

    spec = product_spec(a, b, n, bias, activation, trans_b=is_transposed(b), per_row=bool(per_row))
    if scale.dtype != FLOAT32:
        spec._casts["scale"] = FLOAT32
    return spec


def _require_columns(name: str, array: Array, n: int) -> None:
    if array.shape not in ((), (n,)):
        raise ValueError(f"{name} has the shape {array.shape}; expected a scalar or {(n,)}")


def _known_facts(
    b: Array, a: Array | None = None, scale: Array | None = None, **others: Any
) -> dict[str, Any]:
    a = stand_in(b.shape[:1] or (1,), FLOAT32) if a is None else a
    facts = check(a, b, stand_in((), FLOAT32) if scale is None else scale, **others).facts
    return {name: facts[name] for name in ("n", "k", "dtype", "b_dtype")}


def _rounded_to_uint8(a: Array, per_row: bool) -> Array:
    axis = -1 if per_row else None
    low, high = a.min(axis, keepdims=True, initial=0), a.max(axis, keepdims=True, initial=0)
    with np.errstate(all="ignore"):
        step = (high - low) / np.float32(255)
        step = np.where(step == 0, np.float32(1), step)
        zero = np.rint(np.clip(-low / step, 0, 255))
        return np.asarray((np.clip(np.rint(a / step) + zero, 0, 255) - zero).astype(np.float64) * step)


def reference(a: Array, b: Array, scale: Array, zero_point: Any, **keywords: Any) -> Array:
    w = (b.astype(np.float64) - (0 if zero_point is None else zero_point)) * scale.astype(np.float64)
    x = _rounded_to_uint8(a, keywords["per_row"])
    return matmul_reference(x, w, bias=keywords["bias"], activation=keywords["activation"])


dynamic_quantize_matmul = add_op(
    Definition(
        "dynamic_quantize_matmul",
        check,
        (*FACTS, "per_row"),
        reference,
        dynamic_cases,
        Packing(("b",), (), _known_facts),
        dynamic_workloads,
    )
)
