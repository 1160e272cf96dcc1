"""The quantised products' formulas, in float64."""

from typing import Any

import numpy as np

from kernelpick._ops.products.reference import matmul_reference
from kernelpick._ops.quantized.facts import check_blocks
from kernelpick.registry.ops.arrays import Array


def fields_of(packed: Array, bits: int) -> Array:
    count = packed.shape[-1] * 8 // bits
    digits = np.unpackbits(packed, axis=-1, bitorder="little")[..., : count * bits]
    fields = np.packbits(digits.reshape(*packed.shape[:-1], count, bits), axis=-1, bitorder="little")
    return fields[..., 0].astype(np.float64)


def rounded_to_int8(a: Array, blocks: int, block_size: int) -> Array:
    padded = np.zeros((*a.shape[:-1], blocks * block_size), np.float32)
    padded[..., : a.shape[-1]] = a
    grouped = padded.reshape(*a.shape[:-1], blocks, block_size)
    amax = np.abs(grouped).max(-1, keepdims=True)
    with np.errstate(all="ignore"):
        factor = np.float32(127) / amax
        integers = np.rint(grouped * np.where(np.isinf(factor), np.float32(0), factor))
        rounded: Array = integers.astype(np.float64) * (amax / np.float32(127))
    return rounded.reshape(padded.shape)[..., : a.shape[-1]]


def nbits_reference(a: Array, b: Array, scales: Array, zero_points: Array | None, **keywords: Any) -> Array:
    (n, blocks, _), (bits, block_size) = b.shape, check_blocks(keywords["bits"], keywords["block_size"])
    if zero_points is None:
        zeros = np.full((n, blocks), 2.0 ** (bits - 1))
    elif zero_points.dtype == np.uint8:
        zeros = fields_of(zero_points.reshape(n, -(-blocks * bits // 8)), bits)[:, :blocks]
    else:
        zeros = zero_points.astype(np.float64).reshape(n, blocks)
        zeros = np.where(np.isinf(zeros), np.nan, zeros)  # it leaves its block no values
    w = (fields_of(b, bits) - zeros[..., None]) * scales.astype(np.float64).reshape(n, blocks, 1)
    x = rounded_to_int8(a, blocks, block_size) if keywords["compute"] == "int8" else a
    w = w.reshape(n, blocks * block_size)[:, : a.shape[-1]]
    return matmul_reference(x, w.T, bias=keywords["bias"], activation=keywords["activation"])


def _rounded_to_uint8(a: Array, per_row: bool) -> Array:
    axis = -1 if per_row else None
    low, high = a.min(axis, keepdims=True, initial=0), a.max(axis, keepdims=True, initial=0)
    with np.errstate(all="ignore"):
        step = (high - low) / np.float32(255)
        step = np.where(step == 0, np.float32(1), step)
        zero = np.rint(np.clip(-low / step, 0, 255))
        return np.asarray((np.clip(np.rint(a / step) + zero, 0, 255) - zero).astype(np.float64) * step)


def dynamic_reference(a: Array, b: Array, scale: Array, zero_point: Any, **keywords: Any) -> Array:
    w = (b.astype(np.float64) - (0 if zero_point is None else zero_point)) * scale.astype(np.float64)
    x = _rounded_to_uint8(a, keywords["per_row"])
    return matmul_reference(x, w, bias=keywords["bias"], activation=keywords["activation"])
