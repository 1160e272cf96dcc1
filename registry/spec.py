"""What an op's check says about a call."""

from operator import index
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernelpick.registry.arrays import native


class Spec:
    """The shape and type of a call's result, and the facts that `when` and `prefer` may use.

    >>> Spec((3, 5), "float32", m=3)
    Spec((3, 5), 'float32', m=3)
    """

    __module__ = "kernelpick"
    __slots__ = ("_casts", "dtype", "facts", "shape")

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

    def __repr__(self) -> str:
        facts = "".join(f", {name}={value!r}" for name, value in self.facts.items())
        return f"Spec({self.shape}, {self.dtype.name!r}{facts})"
