"""from_gguf: a quantised tensor of a GGUF file as the arguments of matmul_nbits.

The blocks' layouts are those of ggml's `ggml-common.h`. A weight there is `scale * integer + offset`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelpick import _native
from kernelpick.registry.ops.arrays import Array

# Blocks are converted in pieces of about this many bytes, which bounds the temporary arrays.
_PIECE = 1 << 20


class _Blocks(NamedTuple):
    integers: Array  # unsigned, a byte each, in the order of the weights
    scales: Array
    offsets: Array | None = None  # without them, the middle integer is zero


def _fields(packed: Array, bits: int, run: int) -> Array:
    """Each `run` bytes give their lowest fields first, then their next ones, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields: Array = packed.reshape(len(packed), -1, 1, run) >> shifts & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def _q4(blocks: Array) -> Array:
    return _fields(blocks["low"], 4, 16)


def _q5(blocks: Array) -> Array:
    return np.asarray(_q4(blocks) | np.unpackbits(blocks["high"], axis=1, bitorder="little") << 4)


def _with_six_bit_factors(blocks: Array, integers: Array) -> _Blocks:
    """Four scales and four offsets have a byte each. The others' top two bits are the top two of those."""
    first, nibbles = blocks["factors"][:, :8], _fields(blocks["factors"][:, 8:], 4, 4)
    factors = np.stack([first & 63, nibbles | first >> 6 << 4], 1).reshape(-1, 2, 2, 4).astype(np.float32)
    scales, minima = (factors[:, :, kind].reshape(-1, 8) for kind in (0, 1))
    return _Blocks(integers, scales * blocks["d"], -minima * blocks["m"])


def _q6_k(blocks: Array) -> _Blocks:
    integers = _fields(blocks["low"], 4, 64) | _fields(blocks["high"], 2, 32) << 4
    return _Blocks(integers, blocks["factors"].view(np.int8) * blocks["d"].astype(np.float32))


class _Type(NamedTuple):
    bits: int
    block_size: int
    layout: dict[str, int]  # each field's bytes, in order
    read: Callable[[Array], _Blocks]

    @property
    def record(self) -> np.dtype[Any]:
        halves = {"d": ("<f2", (1,)), "m": ("<f2", (1,))}
        return np.dtype([(name, *halves.get(name, ("u1", (size,)))) for name, size in self.layout.items()])


_TYPES = {
    "Q4_0": _Type(4, 32, {"d": 2, "low": 16}, lambda b: _Blocks(_q4(b), b["d"])),
    "Q4_1": _Type(4, 32, {"d": 2, "m": 2, "low": 16}, lambda b: _Blocks(_q4(b), b["d"], b["m"])),
    "Q5_0": _Type(5, 32, {"d": 2, "high": 4, "low": 16}, lambda b: _Blocks(_q5(b), b["d"])),
    "Q5_1": _Type(5, 32, {"d": 2, "m": 2, "high": 4, "low": 16}, lambda b: _Blocks(_q5(b), b["d"], b["m"])),
    "Q8_0": _Type(8, 32, {"d": 2, "signed": 32}, lambda b: _Blocks(b["signed"] ^ 0x80, b["d"])),
    "Q4_K": _Type(
        4,
        32,
        {"d": 2, "m": 2, "factors": 12, "low": 128},
        lambda b: _with_six_bit_factors(b, _fields(b["low"], 4, 32)),
    ),
    "Q5_K": _Type(
        5,
        32,
        {"d": 2, "m": 2, "factors": 12, "high": 32, "low": 128},
        lambda b: _with_six_bit_factors(b, _fields(b["low"], 4, 32) | _fields(b["high"], 1, 32) << 4),
    ),
    "Q6_K": _Type(6, 16, {"low": 128, "high": 64, "factors": 16, "d": 2}, _q6_k),
}


def from_gguf(tensor: Any) -> dict[str, Any]:
    """`quantize`'s dict for a matrix of `gguf.GGUFReader(path).tensors`, with no weight rounded anew.

    It takes Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K and Q6_K.

    >>> import kernelpick as kp, gguf  # doctest: +SKIP
    >>> tensors = {tensor.name: tensor for tensor in gguf.GGUFReader("model.gguf").tensors}  # doctest: +SKIP
    >>> layer = kp.matmul_nbits.prepack(**kp.from_gguf(tensors["blk.0.ffn_up.weight"]))  # doctest: +SKIP
    """
    kind, n, k, records = _read(tensor)
    step = _PIECE // records.itemsize
    with np.errstate(all="ignore"), _native.UsualFloatMode():
        pieces = [_convert(kind, records[at : at + step]) for at in range(0, len(records), step)]
    b, scales, *zero_points = [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
    blocks = k // kind.block_size
    return {
        "b": b.reshape(n, blocks, -1),
        "scales": scales.reshape(n, blocks),
        "zero_points": zero_points[0].reshape(n, blocks) if zero_points else None,
        "bits": kind.bits,
        "block_size": kind.block_size,
        "k": k,
    }


def _read(tensor: Any) -> tuple[_Type, int, int, Array]:
    if not all(hasattr(tensor, name) for name in ("name", "tensor_type", "shape", "data")):
        raise TypeError(f"tensor must be one of gguf.GGUFReader's tensors, not {type(tensor).__name__}")
    what, type_name = f"the tensor {tensor.name!r}", tensor.tensor_type.name
    if not (kind := _TYPES.get(type_name)):
        raise ValueError(f"{what} is of the type {type_name}; expected one of {', '.join(_TYPES)}")
    sizes = np.asarray(tensor.shape)  # the innermost first, in the file's byte order
    shape = tuple(sizes[::-1].tolist())
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"{what} has the shape {shape}; expected a matrix, [N, K], that is not empty")
    if sizes.dtype != sizes.dtype.newbyteorder("<"):
        raise ValueError(f"{what} is from a big-endian file; gguf-convert-endian can convert that")
    (n, k), contents = shape, np.ascontiguousarray(tensor.data).reshape(-1).view(np.uint8)
    weights_in_record = 256 if type_name.endswith("_K") else 32
    if k % weights_in_record or len(contents) != n * k // weights_in_record * kind.record.itemsize:
        raise ValueError(f"{what} has {len(contents):,} bytes, which is not {shape} of {type_name}")
    return kind, n, k, contents.view(kind.record)


def _convert(kind: _Type, records: Array) -> tuple[Array, ...]:
    integers, scales, offsets = kind.read(records)
    integers, scales = integers.reshape(-1, kind.block_size), scales.reshape(-1)
    if offsets is None:
        return _packed(integers, kind.bits), scales
    # No zero point gives an offset if the scale is zero. Such a block's weights are all alike.
    is_flat = scales == 0
    integers, scales = integers * ~is_flat[:, None], np.where(is_flat, 1, scales)
    return _packed(integers, kind.bits), scales, -offsets.reshape(-1).astype(np.float32) / scales


def _packed(integers: Array, bits: int) -> Array:
    """Each eight bytes are one number, in which each step closes half of the gaps."""
    words = integers.reshape(-1).view("<u8")
    for count, places in (1, 0x0001000100010001), (2, 0x0000000100000001), (4, 1):
        lower = np.uint64((2 ** (8 * count) - 1) * places)
        words = words & lower | (words & ~lower) >> np.uint64(count * (8 - bits))
    return words.view(np.uint8).reshape(-1, 8)[:, :bits]
