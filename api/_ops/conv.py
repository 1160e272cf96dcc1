"""conv2d: its check, uses and reference."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from kernelpick._ops.activations import FORMULAS, check_activation
from kernelpick._ops.conv_cases import conv_cases, conv_workloads
from kernelpick._ops.conv_geometry import FACTS, conv_spec, correlate, known_facts, product_sizes
from kernelpick._ops.floats import FLOAT32, require_float, require_kernel_float
from kernelpick._ops.products import matmul
from kernelpick.registry.arrays import Array
from kernelpick.registry.definition import Definition, Packing, Use, Uses
from kernelpick.registry.op import add_op
from kernelpick.registry.parameters import Operand, OptionalOperand
from kernelpick.registry.spec import Spec


def check(
    x: Operand,
    w: Operand,
    bias: OptionalOperand = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["valid", "same"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    activation: str | None = None,
) -> Spec:
    """activation(conv(x, w) + bias), for `x` of [N, C, H, W] and `w` of [O, C / groups, kh, kw].

    An `x` whose memory is channels-last gives a channels-last result, and is the fast path. `stride` and
    `dilation` are an integer or a pair. `padding` is one of those, (top, left, bottom, right), "valid" or
    "same".

    >>> import kernelpick as kp, numpy as np
    >>> x, w = np.ones((1, 1, 2, 3), np.float32), np.ones((1, 1, 3, 3), np.float32)
    >>> kp.conv2d(x, w, padding="same")
    array([[[[4., 6., 4.],
             [4., 6., 4.]]]], dtype=float32)
    """
    require_kernel_float("x", x)
    require_float("w", w)
    spec = conv_spec(x, w, stride, padding, dilation, groups)
    if bias is not None:
        require_float("bias", bias)
        if bias.shape != w.shape[:1]:
            raise ValueError(f"bias has the shape {bias.shape}; expected {w.shape[:1]}")
    check_activation(activation)
    if w.dtype not in (FLOAT32, spec.dtype):
        spec._casts["w"] = FLOAT32
    if bias is not None and bias.dtype != FLOAT32:
        spec._casts["bias"] = FLOAT32
    return spec


def _uses(facts: Mapping[str, Any], moved: frozenset[str]) -> Iterator[Use]:
    """For a 1 x 1 convolution this is the very call. The others borrow the tiles that it would run on."""
    types = {"dtype": "float32", "a_dtype": "float32", "b_dtype": "float32", "a_ndim": 2, "b_ndim": 2}
    sizes = product_sizes(facts) | {"trans_b": not facts["prepacked"]}
    yield Use("product", sizes | types, moved & {"bias", "activation"}, typical=frozenset(["trans_b"]))


def reference(x: Array, w: Array, bias: Array | None, *, activation: str | None, **geometry: Any) -> Array:
    y = correlate(x, w, **geometry)
    return np.asarray(FORMULAS[activation](y if bias is None else y + bias.astype(np.float64)[:, None, None]))


conv2d = add_op(
    Definition(
        "conv2d",
        check,
        FACTS,
        reference,
        conv_cases,
        Packing(
            ("w",), ("groups",), lambda **constants: known_facts(check, FLOAT32, constants), widened=("w",)
        ),
        conv_workloads,
        Uses(matmul, _uses, any_layout=False),
        tolerance=1e-4,
    )
)
