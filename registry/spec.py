"""What an op's check says about a call."""

from math import prod
from operator import index
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernelpick.registry.arrays import Array, native


class Spec:
    """The shape and type of a call's result, and the facts that `when` and `prefer` may use.

    >>> Spec((3, 5), "float32", m=3)
    Spec((3, 5), 'float32', m=3)
    """

    __module__ = "kernelpick"
    __slots__ = ("_casts", "_channels_last", "_spelt_out", "dtype", "facts", "shape")

    def __init__(self, shape: Any, dtype: DTypeLike, /, **facts: Any) -> None:
        try:
            self.shape: tuple[int, ...] = tuple(map(index, shape)) if np.iterable(shape) else (index(shape),)
        except TypeError:
            raise TypeError(f"a shape must be a sequence of integers, not {shape!r}") from None
        if self.shape and min(self.shape) < 0:
            raise ValueError(f"a shape cannot have a negative size, as {self.shape} has")
        self.dtype: np.dtype[Any] = native(np.dtype(dtype))
        self.facts = facts
        self._casts: dict[str, np.dtype[Any]] = {}  # the types in which C++ kernels get some arguments
        self._spelt_out: dict[str, Array] = {}  # arrays that they get in place of some attributes
        self._channels_last = False  # whether the result's axis 1 comes last in its memory

    @property
    def _strides(self) -> tuple[int, ...]:
        """The result's, or none for C order."""
        if not self._channels_last:
            return ()
        images, channels, *others = self.shape
        order = (images, *others, channels)
        first, *middle, last = [prod(order[axis + 1 :]) * self.dtype.itemsize for axis in range(len(order))]
        return (first, last, *middle)

    def __repr__(self) -> str:
        facts = "".join(f", {name}={value!r}" for name, value in self.facts.items())
        return f"Spec({self.shape}, {self.dtype.name!r}{facts})"
