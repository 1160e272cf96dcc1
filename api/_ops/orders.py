"""The orders in which an array of [N, C, ...] lies in memory."""

import numpy as np

from kernelpick.registry.arrays import Array


def channels_last(x: Array) -> Array:
    """A copy in that order."""
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def is_channels_last(x: Array) -> bool:
    """Whether it is contiguous in that order."""
    return x.transpose(0, *range(2, x.ndim), 1).flags.c_contiguous


def suggests_channels_last(x: Array) -> bool:
    """The same, or whether its channels are the closest together, as in a crop of such an array."""
    steps = [abs(stride) for size, stride in zip(x.shape[2:], x.strides[2:], strict=True) if size > 1]
    return is_channels_last(x) or (x.shape[1] > 1 and 0 < abs(x.strides[1]) < min(steps, default=0))
