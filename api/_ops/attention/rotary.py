"""rotary: its check and its facts."""

from kernelpick._ops.attention import reference, samples
from kernelpick._ops.attention.heads import require_heads, take_any_float
from kernelpick._ops.checks import require_flag
from kernelpick._ops.constants import Constants, checked_only
from kernelpick._ops.floats import FLOAT32, name_of
from kernelpick.registry.ops.arrays import stand_in
from kernelpick.registry.ops.defining import define_op
from kernelpick.registry.ops.parameters import Indices, Operand, TokensOperand
from kernelpick.registry.ops.spec import Spec


def check(
    x: TokensOperand, cos: Operand, sin: Operand, *, positions: Indices = 0, interleaved: bool = False
) -> Spec:
    """Rotary position embedding: each pair (a, b) of a head becomes (a cos - b sin, a sin + b cos).

    `x` is [B, H, T, D]. `cos` and `sin` are [P, R / 2], and turn a head's first R elements. `positions` is
    the first token's row in them, or each token's, as [B, T]. A pair is the elements i and i + R / 2, or
    neighbours if `interleaved`. `out=x` makes no copy.

    >>> import kernelpick as kp, numpy as np
    >>> x = np.array([1, 2, 3], np.float32).reshape(1, 1, 1, 3)
    >>> kp.rotary(x, [[1.0], [0.0]], [[0.0], [1.0]], positions=1).ravel()
    array([-2.,  1.,  3.], dtype=float32)
    """
    batch, heads, tokens, size = require_heads("x", x, "[B, H, T, D]")
    if cos.ndim != 2 or 2 * cos.shape[1] > size:
        raise ValueError(f"cos has the shape {cos.shape}; expected [P, R / 2], with R at most x's {size}")
    if sin.shape != cos.shape:
        raise ValueError(f"sin has the shape {sin.shape}; expected that of cos, {cos.shape}")
    if not isinstance(positions, int) and positions.shape not in ((batch, tokens), (1, tokens)):
        raise ValueError(
            f"positions has the shape {positions.shape}; expected an integer or {(batch, tokens)}"
        )
    require_flag("interleaved", interleaved)
    sizes = {"batch": batch, "heads": heads, "tokens": tokens, "size": size, "rotated": 2 * cos.shape[1]}
    spec = Spec(x.shape, x.dtype, **sizes, dtype=name_of(x.dtype))
    spec._any_strides = True
    take_any_float(spec, "cos", cos)
    take_any_float(spec, "sin", sin)
    return spec


def _made_up(constants: Constants) -> Constants:
    table = constants.get("cos", constants.get("sin", stand_in((1, 0), FLOAT32)))
    batch, tokens = (1, 1, *getattr(constants.get("positions"), "shape", ()))[-2:]
    x = stand_in((batch, 1, tokens, 2 * (0, *table.shape)[-1]), FLOAT32)
    return {"x": x, "cos": table, "sin": table}


rotary = define_op(
    "rotary",
    check,
    facts=("batch", "heads", "tokens", "size", "rotated", "dtype"),
    reference=reference.rotary_reference,
    cases=samples.rotary_cases,
    workloads=samples.rotary_workloads,
    data=["positions"],
    _built_in=checked_only(samples.rotary_sample, check, _made_up),
)
