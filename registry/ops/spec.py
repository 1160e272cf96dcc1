"""What an op's check says about a call."""

from collections.abc import Mapping
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kernelpick import _native
from kernelpick.registry.ops.arrays import Array, native

_NO_RESULT: Any = ...


class Spec:
    """The shape and type of a call's result, and the facts that `when` and `prefer` may use.

    With facts alone, it says that there is no result.

    >>> Spec((3, 5), "float32", m=3)
    Spec((3, 5), 'float32', m=3)
    """

    __module__ = "kernelpick"
    __slots__ = (
        "_any_strides",
        "_casts",
        "_channels_last",
        "_materialized",
        "_scalars",
        "dtype",
        "facts",
        "shape",
    )

    if TYPE_CHECKING:  # both are None if there is no result
        shape: tuple[int, ...]
        dtype: np.dtype[Any]

    def __init__(self, shape: Any = _NO_RESULT, dtype: DTypeLike = _NO_RESULT, /, **facts: Any) -> None:
        if dtype is not _NO_RESULT:
            self.shape, self.dtype = _read_shape(shape), native(np.dtype(dtype))
        elif shape is _NO_RESULT:
            self.shape = self.dtype = None  # type: ignore[assignment]
        else:
            raise TypeError("Spec takes a shape and then a type, both by position, or neither")
        self.facts = facts

        # Only built-in ops set these.
        self._casts: dict[str, np.dtype[Any]] = {}  # the types in which C++ kernels get some arguments
        self._materialized: dict[str, Array] = {}  # arrays that they get in place of some attributes
        self._scalars: tuple[str, ...] = ()  # arrays of one element that all kernels get with no dimensions
        self._channels_last = False  # whether the result's axis 1 comes last in its memory
        self._any_strides = False  # whether built-in kernels can write an `out` of any strides

    @property
    def _strides(self) -> tuple[int, ...]:
        """The result's, or none for C order."""
        if not self._channels_last:
            return ()
        images, channels, *others = self.shape
        order = (images, *others, channels)
        first, *middle, last = [prod(order[axis + 1 :]) * self.dtype.itemsize for axis in range(len(order))]
        return (first, last, *middle)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A pickle from another release may have other private fields."""
        Spec.__init__(self)
        for name in state[1].keys() & self.__slots__:
            setattr(self, name, state[1][name])

    def __repr__(self) -> str:
        result = [] if self.shape is None else [str(self.shape), repr(self.dtype.name)]
        return f"Spec({', '.join(result + [f'{name}={value!r}' for name, value in self.facts.items()])})"


def _read_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(index, shape)) if np.iterable(shape) else (index(shape),)
    except TypeError:
        raise TypeError(f"a shape must be a sequence of integers, not {shape!r}") from None
    if sizes and min(sizes) < 0:
        raise ValueError(f"a shape cannot have a negative size, as {sizes} has")
    return sizes


class Description(NamedTuple):
    """A check's answer in one form, whether the op has one result, several or none."""

    results: tuple[Spec, ...]
    facts: Mapping[str, Any]
    returns_tuple: bool
    first: Spec  # which also says how kernels get the arguments

    @property
    def shape(self) -> tuple[int, ...]:
        """The first result's, under which tuning files the call."""
        return self.results[0].shape if self.results else ()


def read_answer(op: str, answer: object) -> Description:
    if isinstance(answer, Spec):
        return Description(() if answer.shape is None else (answer,), answer.facts, False, answer)
    if not isinstance(answer, tuple) or not answer or not all(isinstance(each, Spec) for each in answer):
        kinds = [type(each).__name__ for each in answer] if isinstance(answer, tuple) else None
        given = type(answer).__name__ if kinds is None else f"({', '.join(kinds)})"
        raise TypeError(f"the check of {op} must return a Spec, or a tuple of them, not {given}")
    results = tuple([each for each in answer if each.shape is not None])
    if len(results) > _native.MAX_RESULTS:
        raise ValueError(f"the check of {op} gave {len(results)} results; the limit is {_native.MAX_RESULTS}")
    facts: dict[str, Any] = {}
    for name, value in [fact for each in answer for fact in each.facts.items()]:
        if facts.setdefault(name, value) is not value and facts[name] != value:
            raise ValueError(f"the check of {op} gave the fact {name} as {facts[name]!r} and as {value!r}")
    return Description(results, facts, bool(results), answer[0])
