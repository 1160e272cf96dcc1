"""Attention and rotary, written out apart from the library's references."""

import numpy as np

import kernelpick as kp
from support import F32, normal
from support.quantized import eligible

_one = np.ones((1, 1, 1, 2), F32)
KERNELS = eligible(kp.attention, _one, _one, _one)
ROTARY_KERNELS = eligible(kp.rotary, _one, np.ones((1, 1)), np.ones((1, 1)))


def operands(batch, groups, share, queries, keys, size, value_size=None, dtype=F32, cache=None):
    q = normal(batch, groups * share, queries, size, dtype=dtype)
    k = normal(batch, groups, keys, size, dtype=cache or dtype, seed=1)
    return q, k, normal(batch, groups, keys, value_size or size, dtype=cache or dtype, seed=2)


def attention(q, k, v, mask=None, causal=False, scale=None, length=None, window=None, softcap=None):
    """All the scores at once."""
    q, k, v = (np.asarray(each, float) for each in (q, k, v))
    k, v = (each.repeat(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = np.einsum("bhtd,bhsd->bhts", q, k) * (q.shape[3] ** -0.5 if scale is None else scale)
    scores = np.tanh(scores / softcap) * softcap if softcap else scores
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask.astype(float)
    item, _, query, key = np.indices(scores.shape)
    ends = np.broadcast_to(k.shape[2] if length is None else length, len(q)).astype(int)[item]
    behind = ends - q.shape[2] + query - key
    scores[(key >= ends) | (causal & (behind < 0)) | (behind >= (window or np.inf))] = -np.inf
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
        return np.nan_to_num(weights / weights.sum(3, keepdims=True)) @ v


def rotary(x, cos, sin, positions=0, interleaved=False):
    """By complex numbers."""
    y, pairs = np.array(x, float), np.arange(cos.shape[1])
    rows = positions if np.ndim(positions) else positions + np.arange(x.shape[2])[None]
    first, second = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    turned = (y[..., first] + 1j * y[..., second]) * (cos.astype(float) + 1j * sin.astype(float))[rows][
        :, None
    ]
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


def tables(rows, pairs, dtype=F32):
    angles = 3 * normal(rows, pairs)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
