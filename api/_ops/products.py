"""matmul and gemm: their checks, their formulas, and the kernel for the types that are NumPy's to do."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from kernelpick._ops.activations import FORMULAS, KEEP_INTEGERS, check_activation
from kernelpick._ops.floats import FLOAT32, KERNEL_FLOATS, is_float, name_of, require_float, widest
from kernelpick.registry.arrays import Array, native, stand_in
from kernelpick.registry.definition import Definition, Packing
from kernelpick.registry.kernel import check_fields
from kernelpick.registry.op import Op, add_op
from kernelpick.registry.parameters import Data, Operand, OptionalOperand
from kernelpick.registry.spec import Spec

Dtype = np.dtype[Any]

FACTS = ("m", "n", "k", "batch", "rows", "dtype", "a_dtype", "b_dtype", "trans_a", "trans_b", "prepacked")


def check_matmul(
    a: Operand, b: Operand, *, bias: OptionalOperand = None, activation: str | None = None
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
        try:
            lead = np.broadcast_shapes(lead, b_lead)
        except ValueError:
            raise ValueError(
                f"a has the shape {a_shape} and b {b_shape}: their batch axes do not broadcast"
            ) from None
    m, n, batch = prod(down), prod(across), prod(lead)
    if bias is not None and bias.shape not in ((n,), across):
        raise ValueError(f"bias has the shape {bias.shape}; expected {(n,)}")
    check_activation(activation)

    dtype = _result_type(a, b, "bias", bias, fractional=activation not in KEEP_INTEGERS)
    if activation is not None and dtype.kind in "cO":
        raise TypeError(f"activation needs real numbers, but the product is {dtype}")
    rows = m * batch if prod(b_lead) == 1 else m
    return _spec(lead + down + across, dtype, a, b, "bias", bias, m, n, k, batch, rows, False, False)


def check_gemm(
    a: Operand,
    b: Operand,
    c: OptionalOperand = None,
    *,
    alpha: Data = 1.0,
    beta: Data = 1.0,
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
    dtype = _result_type(a, b, "c", c, fractional=alpha != 1 or beta != 1)
    return _spec((m, n), dtype, a, b, "c", c, m, n, k, 1, m, bool(trans_a), bool(trans_b))


def _matrix_shape(name: str, matrix: Array, transposed: object) -> tuple[int, ...]:
    if not isinstance(transposed, int | np.integer | np.bool_):
        raise TypeError(f"trans_{name} must be True or False, not {transposed!r}")
    if transposed not in (0, 1):  # ONNX gives them as integers
        raise ValueError(f"trans_{name} must be True or False, not {transposed!r}")
    if matrix.ndim != 2:
        raise ValueError(f"{name} has the shape {matrix.shape}; expected 2 dimensions")
    return matrix.shape[::-1] if transposed else matrix.shape


@lru_cache(maxsize=256)
def _product_type(a: Dtype, b: Dtype) -> Dtype:
    if name_of(b) in KERNEL_FLOATS and name_of(a) in ("float32", name_of(b)):
        return native(a)
    try:
        return np.matmul.resolve_dtypes((a, b, None))[2]
    except TypeError:
        raise TypeError(f"a is {a} and b is {b}; expected numbers that NumPy can multiply") from None


def _result_type(a: Array, b: Array, addend_name: str, addend: Array | None, fractional: bool) -> Dtype:
    """A product of floats keeps its type. Any other is promoted by what follows it, as in NumPy."""
    dtype = _product_type(a.dtype, b.dtype)
    if is_float(dtype):
        if addend is not None:
            require_float(addend_name, addend)
        return dtype
    if addend is not None:
        if addend.dtype.kind not in "biufcO":
            raise TypeError(f"{addend_name} is {addend.dtype}; expected a type that NumPy adds to {dtype}")
        dtype = np.promote_types(dtype, addend.dtype)
    return np.result_type(dtype, 1.0) if fractional else dtype


def _is_transposed(array: Array) -> bool:
    """Whether the memory runs down the columns."""
    if array.ndim < 2 or array.shape[-1] == 1 or array.shape[-2] == 1:
        return False
    return 0 < abs(array.strides[-2]) < abs(array.strides[-1])


def _spec(
    shape: tuple[int, ...],
    dtype: Dtype,
    a: Array,
    b: Array,
    addend_name: str,
    addend: Array | None,
    m: int,
    n: int,
    k: int,
    batch: int,
    rows: int,
    trans_a: bool,
    trans_b: bool,
) -> Spec:
    name, a_name = name_of(dtype), name_of(a.dtype)
    spec = Spec(
        shape,
        dtype,
        m=m,
        n=n,
        k=k,
        batch=batch,
        rows=rows,
        dtype=name,
        a_dtype=a_name,
        b_dtype=name_of(b.dtype),
        trans_a=trans_a or _is_transposed(a),
        trans_b=trans_b or _is_transposed(b),
        prepacked=False,
    )
    # So that `dtype` and `b_dtype` tell a C++ kernel the type of everything that it reads.
    if a_name != name:
        spec._casts["a"] = dtype
    if addend is not None and name in KERNEL_FLOATS and addend.dtype != FLOAT32:
        spec._casts[addend_name] = FLOAT32
    return spec


def _known_facts(spec: Spec) -> dict[str, Any]:
    # A layout is chosen for float32 rows, which all of them take.
    return {"a_dtype": "float32"} | {name: spec.facts[name] for name in ("n", "k", "b_dtype")}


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


def _matmul(a: Array, b: Array, bias: Array | None, activation: str | None) -> Any:
    product = np.asarray(np.matmul(a, b))
    return FORMULAS[activation](product if bias is None else product + bias.reshape(b.shape[1:][-1:]))


def _gemm(
    a: Array, b: Array, c: Array | None, alpha: float, beta: float, trans_a: bool, trans_b: bool
) -> Any:
    product = np.matmul(a.T if trans_a else a, b.T if trans_b else b)
    if alpha != 1:
        product = alpha * product
    return product if c is None or beta == 0 else product + (c if beta == 1 else beta * c)


def matmul_reference(a: Array, b: Array, *, bias: Array | None, activation: str | None) -> Array:
    return np.asarray(_matmul(widest(a), widest(b), None if bias is None else widest(bias), activation))


def gemm_reference(a: Array, b: Array, c: Array | None, **keywords: Any) -> Array:
    return np.asarray(_gemm(widest(a), widest(b), None if c is None else widest(c), **keywords))


def matmul_by_numpy(a: Array, b: Array, *, bias: Array | None, activation: str | None) -> Array:
    dtype = _result_type(a, b, "bias", bias, fractional=activation not in KEEP_INTEGERS)
    result = _matmul(a, b, bias, None)
    return np.asarray(FORMULAS[activation](np.asarray(result, dtype)), dtype)


def gemm_by_numpy(a: Array, b: Array, c: Array | None, *, alpha: float, beta: float, **flags: bool) -> Array:
    dtype = _result_type(a, b, "c", c, fractional=alpha != 1 or beta != 1)
    return np.asarray(_gemm(a, b, c, alpha, beta, **flags), dtype)


def _define(definition: Definition, by_numpy: Callable[..., Array]) -> Op:
    op = add_op(definition)
    other_types = f"b_dtype not in {KERNEL_FLOATS} or a_dtype not in ('float32', b_dtype)"
    fields = check_fields(definition, "numpy", needs="", when=other_types, prefer="", priority=0)
    op._add_python(fields, by_numpy, strided=True, replace=False, built_in=True)
    return op


matmul = _define(
    Definition(
        "matmul", check_matmul, FACTS, matmul_reference, packing=Packing(("b",), (), _known_of_matmul)
    ),
    matmul_by_numpy,
)
gemm = _define(
    Definition(
        "gemm", check_gemm, FACTS, gemm_reference, packing=Packing(("b",), ("trans_b",), _known_of_gemm)
    ),
    gemm_by_numpy,
)
