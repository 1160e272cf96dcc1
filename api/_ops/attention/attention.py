"""attention: its check and its facts."""

import sys
from dataclasses import replace

from kernelpick._ops.attention import reference, samples
from kernelpick._ops.attention.heads import require_heads, take_any_float
from kernelpick._ops.checks import require_flag, require_integer
from kernelpick._ops.constants import Constants, checked_only
from kernelpick._ops.floats import FLOAT32, is_float, name_of
from kernelpick.registry.ops.arrays import Array, stand_in
from kernelpick.registry.ops.defining import define_op
from kernelpick.registry.ops.parameters import OptionalIndices, OptionalOperand, TokensOperand
from kernelpick.registry.ops.spec import Spec

_FACTS = ("batch", "heads", "groups", "queries", "keys", "size", "value_size", "dtype", "kv_dtype")


def check(
    q: TokensOperand,
    k: TokensOperand,
    v: TokensOperand,
    *,
    mask: OptionalOperand = None,
    causal: bool = False,
    scale: float | None = None,
    length: OptionalIndices = None,
    window: int | None = None,
    softcap: float | None = None,
) -> Spec:
    """softmax(scale * q @ k.T + mask) @ v, without ever holding all the scores.

    `q` is [B, H, T, D], `k` is [B, G, S, D] and `v` is [B, G, S, Dv], with any strides. Each group of H / G
    heads shares its keys and values, which may be of half precision beside a float32 `q`. `scale` is
    `D ** -0.5` by default.

    Only the first `length` keys are read: one number, or one for each of the batch. Query t stands at
    `length - T + t`. `causal` hides the keys after that, and `window` then all but the last so many. `mask`
    broadcasts to [B, H, T, S], and is true for the keys that are seen, or holds floats to add. `softcap`
    first replaces each score s by `softcap * tanh(s / softcap)`. A query that sees no key gives zeros.

    >>> import kernelpick as kp, numpy as np
    >>> q = k = np.zeros((1, 1, 3, 8), np.float32)
    >>> v = np.array([2, 4, 9], np.float32).reshape(1, 1, 3, 1)
    >>> kp.attention(q, k, v, causal=True).ravel()
    array([2., 3., 5.], dtype=float32)
    """
    batch, heads, queries, size = require_heads("q", q, "[B, H, T, D]")
    _, groups, keys, _ = require_heads("k", k, "[B, G, S, D]")
    *_, value_size = require_heads("v", v, "[B, G, S, Dv]")
    if k.shape != (batch, groups, keys, size):
        raise ValueError(f"k has the shape {k.shape}; expected ({batch}, G, S, {size}), as q is {q.shape}")
    if v.shape[:3] != k.shape[:3]:
        raise ValueError(
            f"v has the shape {v.shape}; expected ({batch}, {groups}, {keys}, Dv), as k is {k.shape}"
        )
    if heads % groups if groups else heads:
        raise ValueError(f"k has {groups} groups, which do not divide the {heads} heads of q")
    dtype, kv_dtype = name_of(q.dtype), name_of(k.dtype)
    if name_of(v.dtype) != kv_dtype:
        raise TypeError(f"v is {v.dtype}; expected the type of k, {kv_dtype}")
    if dtype not in ("float32", kv_dtype):
        raise TypeError(f"k and v are {kv_dtype}; expected the type of q, {dtype}, as that is not float32")

    require_flag("causal", causal)
    if window is not None and not 0 < require_integer("window", window) <= sys.maxsize:
        raise ValueError(f"window must be None, or from 1 to {sys.maxsize}, not {window}")
    if window is not None and not causal:
        raise ValueError("window needs causal=True")
    if not isinstance(length, int | None) and length.shape not in ((batch,), (1,)):
        raise ValueError(f"length has the shape {length.shape}; expected an integer or {(batch,)}")

    sizes = dict(zip(_FACTS, (batch, heads, groups, queries, keys, size, value_size), strict=False))
    spec = Spec((batch, heads, queries, value_size), q.dtype, **sizes, dtype=dtype, kv_dtype=kv_dtype)
    spec._any_strides = True
    if mask is not None:
        _take_mask(spec, mask, (batch, heads, queries, keys))
    return spec


def _take_mask(spec: Spec, mask: Array, scores: tuple[int, ...]) -> None:
    if mask.dtype.kind != "b":
        if not is_float(mask.dtype):
            raise TypeError(f"mask is {mask.dtype}; expected bool, or a float type")
        take_any_float(spec, "mask", mask)
    sizes = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.ndim > len(scores) or any(own not in (1, wanted) for own, wanted in sizes):
        raise ValueError(f"mask has the shape {mask.shape}, which does not broadcast to {scores}")


def _made_up(constants: Constants) -> Constants:
    q, mask, length = constants.get("q"), constants.get("mask"), constants.get("length")
    k, v = (constants.get(name, constants.get(other)) for name, other in ("kv", "vk"))
    batch, heads, queries, keys = (1, 1, 1, 1, *getattr(mask, "shape", ()))[-4:]
    batch, groups, size, dtype = max([batch, *getattr(length, "shape", ())]), 1, 1, FLOAT32
    if k is not None and k.ndim == 4:
        (batch, groups, keys, size), dtype = k.shape, k.dtype
        heads = groups if heads == 1 else heads
    if q is not None and q.ndim == 4:
        batch, size, dtype = q.shape[0], q.shape[3], q.dtype if v is None else dtype
    cache = stand_in((batch, groups, keys, size), dtype)
    made_up = {"q": stand_in((batch, heads, queries, size), FLOAT32), "k": cache, "v": cache}
    return {**made_up, "causal": True}


attention = define_op(
    "attention",
    check,
    facts=_FACTS,
    reference=reference.attention_reference,
    cases=samples.attention_cases,
    workloads=samples.attention_workloads,
    data=["scale", "length", "softcap"],
    _built_in=replace(checked_only(samples.attention_sample, check, _made_up), indices={"length": "keys"}),
)
