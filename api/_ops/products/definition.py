"""matmul and gemm: their checks and facts."""

from collections.abc import Callable
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from kernelpick._ops.activations import check_activation
from kernelpick._ops.floats import FLOAT32, KERNEL_FLOATS, name_of
from kernelpick._ops.orders import is_transposed
from kernelpick._ops.products import reference as formulas
from kernelpick._ops.products import samples
from kernelpick.registry.kernels.kernel import check_fields
from kernelpick.registry.ops.arrays import Array, stand_in
from kernelpick.registry.ops.defining import define_op
from kernelpick.registry.ops.definition import BuiltIn, Named
from kernelpick.registry.ops.op import Op
from kernelpick.registry.ops.parameters import (
    Operand,
    OptionalOperand,
    OptionalRowsOperand,
    RowsOperand,
)
from kernelpick.registry.ops.spec import Spec

FACTS = (
    *("m", "n", "k", "batch", "rows", "trans_a", "trans_b"),
    *("dtype", "a_dtype", "b_dtype", "a_ndim", "b_ndim", "prepacked"),
)


def check_matmul(
    a: RowsOperand, b: Operand, *, bias: OptionalOperand = None, activation: str | None = None
) -> Spec:
    """activation(a @ b + bias), with numpy.matmul's shapes and broadcasting.

    `bias` has one value for each column. `activation` is None, "relu", "relu6", "gelu", "gelu_tanh" or
    "silu". Weights stored as [N, K] go in as `w.T`, without a copy.

    >>> import kernelpick as kp, numpy as np
    >>> a = np.array([[1, -2]], np.float32)
    >>> kp.matmul(a, np.eye(2, dtype=np.float32), bias=[0.5, 0.5], activation="relu")
    array([[1.5, 0. ]], dtype=float32)
    """
    a_shape, b_shape = a.shape, b.shape
    if not (a_shape and b_shape):
        raise ValueError(f"{'b' if a_shape else 'a'} must have at least 1 dimension, but is a scalar")
    down, k = a_shape[-2:-1], a_shape[-1]
    b_rows, across = (b_shape[-2], b_shape[-1:]) if len(b_shape) > 1 else (b_shape[0], ())
    if b_rows != k:
        raise ValueError(
            f"a has the shape {a_shape} and b {b_shape}: expected b to have {k} rows, not {b_rows}"
        )
    lead, b_lead = a_shape[:-2], b_shape[:-2]
    if b_lead and b_lead != lead:
        # numpy.broadcast_shapes takes only 32 axes, and an array may have 64.
        pairs = list(zip_longest(lead[::-1], b_lead[::-1], fillvalue=1))[::-1]
        if any(x != y and 1 not in (x, y) for x, y in pairs):
            raise ValueError(f"a has the shape {a_shape} and b {b_shape}: their batch axes do not broadcast")
        lead = tuple([y if x == 1 else x for x, y in pairs])
    m, n, batch = prod(down), prod(across), prod(lead)
    if bias is not None and bias.shape not in ((n,), across):
        raise ValueError(f"bias has the shape {bias.shape}; expected {(n,)}")
    check_activation(activation)

    shape, dtype = lead + down + across, formulas.matmul_type(a, b, bias, activation)
    rows = m * batch if prod(b_lead) == 1 else m
    trans_a, trans_b = is_transposed(a), is_transposed(b)
    spec = _spec(shape, dtype, a, b, m=m, n=n, k=k, batch=batch, rows=rows, trans_a=trans_a, trans_b=trans_b)
    return _with_float32(spec, "bias", bias)


def check_gemm(
    a: RowsOperand,
    b: Operand,
    c: OptionalRowsOperand = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Spec:
    """alpha * a @ b + beta * c for matrices, as ONNX's Gemm.

    `c` broadcasts to the result, and is not read if `beta` is 0.

    >>> import kernelpick as kp, numpy as np
    >>> a = np.array([[1, 2]], np.float32)
    >>> kp.gemm(a, a, 10.0, alpha=2, trans_b=True)
    array([[20.]], dtype=float32)
    """
    m, k = _matrix_shape("a", a, trans_a)
    b_rows, n = _matrix_shape("b", b, trans_b)
    if b_rows != k:
        raise ValueError(
            f"a has the shape {a.shape} and b {b.shape}, with trans_a={trans_a} and trans_b={trans_b}: "
            f"expected b to have {k} {'columns' if trans_b else 'rows'}, not {b_rows}"
        )
    if c is not None and (
        c.ndim > 2 or any(x not in (1, y) for x, y in zip(c.shape[::-1], (n, m), strict=False))
    ):
        raise ValueError(f"c has the shape {c.shape}; expected one that broadcasts to {(m, n)}")
    dtype = formulas.gemm_type(a, b, c, alpha, beta)
    trans_a, trans_b = bool(trans_a) or is_transposed(a), bool(trans_b) or is_transposed(b)
    spec = _spec((m, n), dtype, a, b, m=m, n=n, k=k, batch=1, rows=m, trans_a=trans_a, trans_b=trans_b)
    return _with_float32(spec, "c", None if beta == 0 else c)


def _matrix_shape(name: str, matrix: Array, transposed: object) -> tuple[int, ...]:
    if not isinstance(transposed, int | np.integer | np.bool_) or isinstance(transposed, np.timedelta64):
        raise TypeError(f"trans_{name} must be True or False, not {transposed!r}")
    if transposed not in (0, 1):  # ONNX gives them as integers
        raise ValueError(f"trans_{name} must be True or False, not {transposed!r}")
    if matrix.ndim != 2:
        raise ValueError(f"{name} has the shape {matrix.shape}; expected 2 dimensions")
    return matrix.shape[::-1] if transposed else matrix.shape


def _spec(shape: tuple[int, ...], dtype: np.dtype[Any], a: Array, b: Array, **facts: Any) -> Spec:
    facts.update(dtype=name_of(dtype), a_dtype=name_of(a.dtype), b_dtype=name_of(b.dtype))
    facts.update(a_ndim=a.ndim, b_ndim=b.ndim, prepacked=False)
    spec = Spec(shape, dtype, **facts)
    if facts["a_dtype"] != facts["dtype"]:
        spec._casts["a"] = dtype  # so that `dtype` and `b_dtype` are all that a C++ kernel must ask for
    return spec


def _with_float32(spec: Spec, name: str, addend: Array | None) -> Spec:
    """C++ kernels add in float32, whatever type the addend came in."""
    if addend is not None and addend.dtype != FLOAT32 and spec.facts["dtype"] in KERNEL_FLOATS:
        spec._casts[name] = FLOAT32
    return spec


def _known_facts(spec: Spec) -> dict[str, Any]:
    # A layout is chosen for float32 rows, which all of them take.
    return {"a_dtype": "float32"} | {name: spec.facts[name] for name in ("n", "k", "b_dtype", "b_ndim")}


def _known_of_matmul(b: Array, a: Array | None = None, **others: Any) -> dict[str, Any]:
    a = stand_in(b.shape[-2:][:1] or (1,), b.dtype) if a is None else a
    return _known_facts(check_matmul(a, b, **others))


def _known_of_gemm(b: Array, a: Array | None = None, **others: Any) -> dict[str, Any]:
    if a is None:
        k, _ = _matrix_shape("b", b, others["trans_b"])
        c = others.get("c")
        shape = (c.shape[0] if c is not None and c.ndim == 2 else 1, k)
        a = stand_in(_matrix_shape("a", stand_in(shape, b.dtype), others.get("trans_a", False)), b.dtype)
    return _known_facts(check_gemm(a, b, **others))


def outline(facts: Named, bias: Array | None = None, activation: str | None = None) -> Named:
    """Arguments that look like those of a call to matmul with these facts. They hold no values."""
    m, k, n = facts["m"], facts["k"], facts["n"]
    b = np.empty((k, n), facts["b_dtype"], "F" if facts["trans_b"] else "C")
    bias = None if bias is None else np.empty(n, FLOAT32)
    return {"a": np.empty((m, k), FLOAT32), "b": b, "bias": bias, "activation": activation}


def _add_numpy_kernel(op: Op, by_numpy: Callable[..., Array]) -> None:
    other_types = f"b_dtype not in {KERNEL_FLOATS} or a_dtype not in ('float32', b_dtype)"
    fields = check_fields(op._definition, "numpy", needs="", when=other_types, prefer="", priority=0)
    kernel = op._add_python(fields, by_numpy, strided=True, in_place=None, replace=False, built_in=True)
    kernel.bare = np.matmul


matmul = define_op(
    "matmul",
    check_matmul,
    facts=FACTS,
    reference=formulas.matmul_reference,
    cases=samples.matmul_cases,
    workloads=samples.matmul_workloads,
    packs=["b"],
    _built_in=BuiltIn(samples.matmul_sample, _known_of_matmul),
)
_add_numpy_kernel(matmul, formulas.matmul_by_numpy)

gemm = define_op(
    "gemm",
    check_gemm,
    facts=FACTS,
    reference=formulas.gemm_reference,
    cases=samples.gemm_cases,
    workloads=samples.gemm_workloads,
    data=["alpha", "beta"],
    packs=["b"],
    _built_in=BuiltIn(samples.gemm_sample, _known_of_gemm, shaping=("trans_b",)),
)
_add_numpy_kernel(gemm, formulas.gemm_by_numpy)
