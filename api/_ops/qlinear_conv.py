"""qlinear_conv2d: its check, uses and reference."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, Literal

import numpy as np

from kernelpick._ops.conv_cases import qlinear_cases, qlinear_workloads
from kernelpick._ops.conv_geometry import FACTS, conv_spec, correlate, known_facts, product_sizes
from kernelpick._ops.dynamic import dynamic_quantize_matmul
from kernelpick._ops.floats import FLOAT32, name_of, require_float
from kernelpick._ops.quantized import require_bytes, require_integer
from kernelpick.registry.arrays import Array, native, stand_in
from kernelpick.registry.definition import Definition, Packing, Use, Uses
from kernelpick.registry.op import add_op
from kernelpick.registry.parameters import Operand, OptionalOperand
from kernelpick.registry.spec import Spec

_ACTIVATIONS = (None, "relu", "relu6")
_MOST_DEPTHWISE_TAPS = 256  # the depthwise kernels add in float32, which is exact that far


def check(
    x: Operand,
    x_scale: Operand,
    x_zero_point: int | Array,  # no operand, so that a scalar's value is part of the key, and is checked here
    w: Operand,
    w_scale: Operand,
    w_zero_point: int | Array,
    y_scale: Operand,
    y_zero_point: int | Array,
    bias: OptionalOperand = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["valid", "same"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    activation: str | None = None,
) -> Spec:
    """ONNX's QLinearConv, bit for bit on every CPU. The shapes and the geometry are conv2d's.

    `x` and `w` are uint8 or int8, and the result has `x`'s type. `w_scale` and `w_zero_point` are each a
    scalar or [O], and `bias` is int32. `activation` is None, "relu" or "relu6".

    >>> import kernelpick as kp, numpy as np
    >>> x, w = np.full((1, 2, 1, 1), 255, np.uint8), np.full((1, 2, 1, 1), 127, np.int8)
    >>> kp.qlinear_conv2d(x, 1.0, 0, w, 1.0, 0, 1000.0, 10)
    array([[[[75]]]], dtype=uint8)
    """
    require_bytes("x", x)
    require_bytes("w", w)
    spec = conv_spec(x, w, stride, padding, dilation, groups)
    spec.facts["w_dtype"] = name_of(w.dtype)
    spec.facts["depthwise"] &= prod(w.shape[2:]) <= _MOST_DEPTHWISE_TAPS
    for owner, scale, zero_point in (
        ("x", x_scale, x_zero_point),
        ("w", w_scale, w_zero_point),
        ("y", y_scale, y_zero_point),
    ):
        like, count = (w, len(w)) if owner == "w" else (x, 1)
        if not (scale.ndim == 0 and scale.dtype.kind in "iu"):
            require_float(f"{owner}_scale", scale)
        _require_length(f"{owner}_scale", scale, count)
        _check_zero_point(f"{owner}_zero_point", zero_point, like.dtype, count)
        if scale.dtype != FLOAT32:
            spec._casts[f"{owner}_scale"] = FLOAT32
    if bias is not None:
        if native(bias.dtype) != np.int32:
            raise TypeError(f"bias is {bias.dtype}; expected int32")
        if bias.shape != w.shape[:1]:
            raise ValueError(f"bias has the shape {bias.shape}; expected {w.shape[:1]}")
    if activation is not None and not (isinstance(activation, str) and activation in _ACTIVATIONS):
        kind = ValueError if isinstance(activation, str) else TypeError
        raise kind(f"activation must be None, 'relu' or 'relu6', not {activation!r}")
    return spec


def _require_length(name: str, array: Array, count: int) -> None:
    if array.shape not in ((), (1,), (count,)):
        raise ValueError(
            f"{name} has the shape {array.shape}; expected a scalar{f' or {(count,)}' * (count != 1)}"
        )


def _check_zero_point(name: str, value: Any, dtype: np.dtype[Any], count: int) -> None:
    if isinstance(value, np.ndarray):
        if value.dtype != dtype:
            raise TypeError(f"{name} is {value.dtype}; expected {dtype}")
        _require_length(name, value, count)
    elif not (limits := np.iinfo(dtype)).min <= require_integer(name, value) <= limits.max:
        raise ValueError(f"{name} must be from {limits.min} to {limits.max}, as {dtype} is, not {value}")


def _known_facts(**constants: Any) -> dict[str, Any]:
    # x's type is not known yet, but its zero points may rule uint8 out.
    points = [constants.get(name, 0) for name in ("x_zero_point", "y_zero_point")]
    signed = any(
        each.dtype == np.int8
        if isinstance(each, np.ndarray)
        else isinstance(each, int | np.integer) and each < 0
        for each in points
    )
    rest = {f"{owner}_scale": stand_in((), FLOAT32) for owner in "xwy"} | {
        f"{owner}_zero_point": 0 for owner in "xwy"
    }
    facts = known_facts(check, np.int8 if signed else np.uint8, rest | constants)
    for name in ("x_scale", "w_scale", "y_scale"):  # a call leaves their values to its kernel
        with np.errstate(over="ignore"):
            scale = np.asarray(constants.get(name, 1), FLOAT32)
        if not np.isfinite(scale).all():
            raise ValueError(f"{name} must be finite in float32, not {scale[~np.isfinite(scale)][0]}")
        if name == "y_scale" and scale <= 0:
            raise ValueError(f"y_scale must be above zero in float32, not {scale.item()}")
    return facts


def _uses(facts: Mapping[str, Any], moved: frozenset[str]) -> Iterator[Use]:
    yield Use("product", product_sizes(facts) | {"dtype": "float32", "b_dtype": "uint8", "per_row": False})


def reference(
    x: Array,
    x_scale: Array,
    x_zero_point: Any,
    w: Array,
    w_scale: Array,
    w_zero_point: Any,
    y_scale: Array,
    y_zero_point: Any,
    bias: Array | None,
    *,
    activation: str | None,
    **geometry: Any,
) -> Array:
    x_scale, w_scale, y_scale = (
        np.reshape(each, (-1, 1, 1)).astype(FLOAT32) for each in (x_scale, w_scale, y_scale)
    )
    with np.errstate(all="ignore"):
        multiplier = x_scale * w_scale / y_scale
        if not (np.isfinite([x_scale.item(), y_scale.item(), *multiplier.flat]).all() and y_scale > 0):
            raise ValueError("the scales and x_scale * w_scale / y_scale must be finite, and y_scale above 0")
        weights = w.astype(np.float64) - np.reshape(w_zero_point, (-1, 1, 1, 1))
        sums = correlate(x.astype(np.float64) - x_zero_point, weights, **geometry)
        steps = np.rint((sums if bias is None else sums + bias[:, None, None]).astype(FLOAT32) * multiplier)
        if activation:
            steps = np.clip(steps, 0, np.rint(6 / y_scale) if activation == "relu6" else np.inf)
    limits = np.iinfo(x.dtype)
    return np.asarray(np.clip(steps.astype(np.float64) + y_zero_point, limits.min, limits.max))


qlinear_conv2d = add_op(
    Definition(
        "qlinear_conv2d",
        check,
        (*FACTS, "w_dtype"),
        reference,
        qlinear_cases,
        Packing(("w",), ("groups",), _known_facts),
        qlinear_workloads,
        Uses(dynamic_quantize_matmul, _uses),
    )
)
