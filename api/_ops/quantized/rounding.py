"""quantize: float weights into the arguments of matmul_nbits."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernelpick import _native
from kernelpick._ops.checks import require_flag
from kernelpick._ops.floats import KERNEL_FLOATS, name_of, require_float
from kernelpick._ops.quantized.facts import check_blocks
from kernelpick.registry.ops.arrays import Array, as_array, conform
from kernelpick.registry.options import in_force
from kernelpick.registry.selection.machine import threads_under

# Rows go to C++ in pieces of about this many weights, which bounds a converted copy and lets Ctrl-C in.
_PIECE = 1 << 22


def quantize(
    w: Any, *, bits: int = 4, block_size: int = 32, symmetric: bool = True, scale_dtype: DTypeLike = "float32"
) -> dict[str, Any]:
    """Rounds float weights [N, K] to `bits`, so that `matmul_nbits(a, **quantize(w))` is close to `a @ w.T`.

    Each block of `block_size` weights along K gets a scale, and unless `symmetric`, a zero point. With
    `scale_dtype="float16"` the scales take half the memory, and the integers are chosen for those.

    >>> import kernelpick as kp, numpy as np
    >>> q = kp.quantize(np.ones((3, 40), np.float16), symmetric=False)
    >>> q["b"].shape, q["scales"].shape, q["zero_points"].shape, q["k"]
    ((3, 2, 16), (3, 2), (3, 1), 40)
    """
    w, (bits, block_size) = as_array("w", w), check_blocks(bits, block_size)
    require_float("w", w)
    require_flag("symmetric", symmetric)
    in_half = _is_half(scale_dtype)
    if w.ndim != 2:
        raise ValueError(f"w has the shape {w.shape}; expected 2 dimensions, (N, K)")
    n, k = w.shape
    blocks, threads = -(-k // block_size), threads_under(in_force())
    b, scales = np.empty((n, blocks, block_size * bits // 8), np.uint8), np.empty((n, blocks), np.float32)
    zero_points = None if symmetric else np.zeros((n, -(-blocks * bits // 8)), np.uint8)

    height = max(_PIECE // max(k, 1), 1)
    for top in range(0, n if k else 0, height):
        rows = slice(top, top + height)
        piece = w[rows]
        if name_of(w.dtype) not in KERNEL_FLOATS:
            with np.errstate(over="ignore"), _native.UsualFloatMode():
                piece = piece.astype(np.float32)
        zeros = None if zero_points is None else zero_points[rows]
        arguments = (conform(piece, strided=True), b[rows], scales[rows], zeros, bits, in_half)
        if not _native.round_weights(arguments, threads):
            raise _out_of_range(w, top, piece, np.repeat(np.isinf(scales[rows]), block_size, 1)[:, :k])
    return {
        "b": b,
        "scales": scales.astype(np.float16) if in_half else scales,
        "zero_points": zero_points,
        "bits": bits,
        "block_size": block_size,
        "k": k,
    }


def _is_half(scale_dtype: DTypeLike) -> bool:
    for dtype in np.float32, np.float16:
        if scale_dtype is dtype or (
            isinstance(scale_dtype, str | np.dtype) and scale_dtype == dtype.__name__
        ):
            return dtype is np.float16
    raise ValueError(f"scale_dtype must be 'float32' or 'float16', not {scale_dtype!r}")


def _out_of_range(w: Array, top: int, piece: Array, overflowed: Array) -> ValueError:
    """`overflowed` marks the weights of `piece` whose scale did."""
    sizes = np.abs(piece.astype(np.float32))
    if np.isfinite(sizes).all():
        worst, limit = (sizes * overflowed).argmax(), "its block's scale is too large for float16"
    else:
        worst, limit = np.isfinite(sizes).argmin(), "weights must be finite, and within float32's range"
    row, column = divmod(int(worst), w.shape[1])
    return ValueError(f"w[{top + row}, {column}] is {w[top + row, column]}; {limit}")
