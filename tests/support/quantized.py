"""Quantised weights, and the products' formulas written out apart from the library's references."""

import numpy as np

import kernelpick as kp
from support import F32, normal


def eligible(op, *arguments, **keywords):
    return sorted(each.name for each in op.explain(*arguments, **keywords).candidates if each.eligible)


_one, _q = np.ones((1, 1), F32), kp.quantize(np.ones((1, 1), F32))
DYNAMIC_KERNELS = eligible(kp.dynamic_quantize_matmul, _one, np.ones((1, 1), np.int8), 1.0)
NBITS_KERNELS = [
    (compute, kernel)
    for compute in ("float", "int8")
    for kernel in eligible(kp.matmul_nbits, _one, **_q, compute=compute)
]


def pack(fields, bits):
    """Along the last axis, the first in the lowest bits."""
    planes = np.unpackbits(fields.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(
        planes.reshape(*fields.shape[:-1], fields.shape[-1] * bits), axis=-1, bitorder="little"
    )


def unpack(packed, bits):
    planes = np.unpackbits(packed, axis=-1, bitorder="little")
    planes = planes[..., : planes.shape[-1] // bits * bits]
    return planes.reshape(*packed.shape[:-1], -1, bits) @ (1 << np.arange(bits))


def random_nbits(n, k, bits=4, block_size=32, zeros=None, dtype=F32, seed=0):
    """matmul_nbits's constants, and the weights [N, K] that they stand for."""
    random, blocks = np.random.default_rng([seed, n, k]), -(-k // block_size)
    fields = random.integers(0, 2**bits, (n, blocks, block_size))
    scales = (normal(n, blocks, seed=seed) / 2**bits).astype(dtype)
    points, zero_points = np.full((n, blocks), 2 ** (bits - 1)), None
    if zeros == "packed":
        points = random.integers(0, 2**bits, (n, blocks))
        zero_points = pack(points, bits)
    elif zeros == "float":
        zero_points = points = random.uniform(0, 2**bits - 1, (n, blocks)).astype(dtype)
    w = (fields - points.astype(float)[..., None]) * scales.astype(float)[..., None]
    constants = {"b": pack(fields, bits), "scales": scales, "zero_points": zero_points}
    return constants | {"bits": bits, "block_size": block_size}, w.reshape(n, blocks * block_size)[:, :k]


def dequantize(q):
    n, blocks = q["scales"].shape
    points = 2 ** (q["bits"] - 1)
    if q["zero_points"] is not None:
        points = unpack(q["zero_points"], q["bits"])[:, :blocks, None]
    return ((unpack(q["b"], q["bits"]) - points) * q["scales"].astype(float)[..., None]).reshape(n, -1)[
        :, : q["k"]
    ]


def in_int8_blocks(a, block_size):
    rounded = np.zeros(a.shape)
    for start in range(0, a.shape[-1], block_size):
        block = a[..., start : start + block_size].astype(F32)
        amax = np.abs(block).max(-1, keepdims=True)
        integers = np.rint(block * (F32(127) / np.where(amax == 0, F32(1), amax)))
        rounded[..., start : start + block_size] = integers.astype(float) * (amax / F32(127))
    return rounded


def in_uint8(a, per_row=True):
    def rounded(values):
        low, high = min(F32(0), values.min()), max(F32(0), values.max())
        step = F32(1) if low == high else (high - low) / F32(255)
        zero = np.rint(np.clip(-low / step, 0, 255))
        return (np.clip(np.rint(values / step) + zero, 0, 255) - zero).astype(float) * step

    return np.apply_along_axis(rounded, -1, a) if per_row else rounded(a)
