"""The formulas of attention and rotary, in float64."""

import numpy as np

from kernelpick._ops.floats import widest
from kernelpick.registry.ops.arrays import Array


def attention_reference(
    q: Array,
    k: Array,
    v: Array,
    *,
    mask: Array | None,
    causal: bool,
    scale: float | None,
    length: int | Array | None,
    window: int | None,
    softcap: float | None,
) -> Array:
    (batch, heads, queries, size), (_, groups, keys, value_size) = q.shape, v.shape
    lengths = [int(each) for each in np.broadcast_to(keys if length is None else length, batch)]
    if wrong := [each for each in lengths if not 0 <= each <= keys]:
        raise ValueError(f"length must be from 0 to the {keys} keys, not {wrong[0]}")
    addends = (
        np.zeros(()) if mask is None else np.where(mask, 0, -np.inf) if mask.dtype == bool else widest(mask)
    )
    addends = np.broadcast_to(addends, (batch, heads, queries, keys))
    factor = max(size, 1) ** -0.5 if scale is None else scale
    q, k, v, result = widest(q), widest(k), widest(v), np.zeros((batch, heads, queries, value_size))

    for item, query in np.ndindex(batch if result.size else 0, queries):
        end = max(lengths[item] - queries + query + 1, 0) if causal else lengths[item]
        seen = slice(0 if window is None else max(end - int(window), 0), end)
        with np.errstate(all="ignore"):
            scores = factor * q[item, :, query].reshape(groups, heads // groups, size) @ k[item, :, seen].mT
            if softcap is not None:
                scores = softcap * np.tanh(scores / softcap)
            weights = _softmax_or_zeros(scores + addends[item, :, query, seen].reshape(scores.shape))
            result[item, :, query] = (weights @ v[item, :, seen]).reshape(heads, value_size)
    return result


def _softmax_or_zeros(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=np.finfo(np.float64).min))
    totals = weights.sum(-1, keepdims=True)
    return np.asarray(weights / np.where(totals == 0, 1, totals))


def rotary_reference(x: Array, cos: Array, sin: Array, *, positions: int | Array, interleaved: bool) -> Array:
    result, (rows, pairs) = widest(x), cos.shape
    if not result.size:
        return result
    places = np.array([range(positions, positions + x.shape[2])]) if isinstance(positions, int) else positions
    if (outside := places[(places < 0) | (places >= rows)]).size:
        raise ValueError(f"the position {outside[0]} is outside the {rows} rows of cos and sin")
    cosines, sines = (widest(table[places])[:, None] for table in (cos, sin))
    turned = result[..., : 2 * pairs]
    a, b = (
        (turned[..., ::2], turned[..., 1::2]) if interleaved else (turned[..., :pairs], turned[..., pairs:])
    )
    with np.errstate(all="ignore"):
        a[...], b[...] = a * cosines - b * sines, a * sines + b * cosines
    return result
