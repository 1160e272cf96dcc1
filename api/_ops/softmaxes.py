"""softmax and qlinear_softmax: their checks, facts and references."""

from math import prod

import numpy as np

from kernelpick._ops import norm_cases, norm_workloads
from kernelpick._ops.constants import checked_only
from kernelpick._ops.floats import name_of, require_kernel_float, widest
from kernelpick._ops.quantized import require_bytes, require_integer
from kernelpick.registry.arrays import Array, stand_in
from kernelpick.registry.definition import Definition
from kernelpick.registry.op import add_op
from kernelpick.registry.parameters import Data, Operand
from kernelpick.registry.spec import Spec

_FACTS = ("outer", "length", "inner", "dtype")
_ANY_AXIS = (1,) * 64  # as many as an array may have
_SCALARS = {"x_scale": 1.0, "x_zero_point": 0.0, "y_scale": 1.0, "y_zero_point": 0.0}


def check_softmax(x: Operand, *, axis: int = -1) -> Spec:
    """exp(x) / sum(exp(x)) along `axis`. An element of -inf gives exactly 0.

    >>> import kernelpick as kp, numpy as np
    >>> kp.softmax(np.array([7, -np.inf, 7], np.float32))
    array([0.5, 0. , 0.5], dtype=float32)
    """
    require_kernel_float("x", x)
    return _spec_along(x, axis)


def check_qlinear_softmax(
    x: Operand, x_scale: Data, x_zero_point: Data, y_scale: Data, y_zero_point: Data, *, axis: int = -1
) -> Spec:
    """saturate(rint(softmax((x - x_zero_point) * x_scale) / y_scale) + y_zero_point), to within one step.

    `x` is uint8 or int8, and so is the result. The scales and zero points are scalars.

    >>> import kernelpick as kp, numpy as np
    >>> kp.qlinear_softmax(np.array([200, 0, 200], np.uint8), 0.1, 128, 1 / 256, 0)
    array([128,   0, 128], dtype=uint8)
    """
    require_bytes("x", x)
    return _spec_along(x, axis)


def _spec_along(x: Array, axis: int) -> Spec:
    axis = require_integer("axis", axis)
    if not x.ndim:
        raise ValueError("x must have at least 1 dimension, but is a scalar")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"axis must be from {-x.ndim} to {x.ndim - 1}, since x has the shape {x.shape}, not {axis}"
        )
    length, *later = x.shape[axis:]
    return Spec(
        x.shape, x.dtype, outer=prod(x.shape[:axis]), length=length, inner=prod(later), dtype=name_of(x.dtype)
    )


def softmax_reference(x: Array, *, axis: int) -> Array:
    wide = widest(x)
    with np.errstate(invalid="ignore"):
        powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def qlinear_softmax_reference(
    x: Array, x_scale: float, x_zero_point: float, y_scale: float, y_zero_point: float, *, axis: int
) -> Array:
    steps = np.rint(softmax_reference((widest(x) - x_zero_point) * x_scale, axis=axis) / y_scale)
    return np.asarray(np.clip(steps + y_zero_point, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max))


softmax = add_op(
    Definition(
        "softmax",
        check_softmax,
        _FACTS,
        softmax_reference,
        norm_cases.softmax_cases,
        checked_only(check_softmax, lambda _: {"x": stand_in(_ANY_AXIS, np.float32)}),
        norm_workloads.softmax_workloads,
    )
)
qlinear_softmax = add_op(
    Definition(
        "qlinear_softmax",
        check_qlinear_softmax,
        _FACTS,
        qlinear_softmax_reference,
        norm_cases.qlinear_softmax_cases,
        checked_only(check_qlinear_softmax, lambda _: {"x": stand_in(_ANY_AXIS, np.uint8), **_SCALARS}),
        norm_workloads.qlinear_softmax_workloads,
        tolerance=1,
    )
)
