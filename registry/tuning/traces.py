"""Rebuilds the calls in a trace, which may come from anywhere."""

import os
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from kernelpick.registry import tracing
from kernelpick.registry.ops.op import Op
from kernelpick.registry.tracing.arguments import MAX_DEPTH, MAX_ITEMS
from kernelpick.registry.tuning.documents import briefly, checked, field, items, read_document
from kernelpick.registry.tuning.workloads import Skipped, Workload
from kernelpick.registry.verification.numbers import float_limits

MAX_BYTES = 64 << 20
MAX_ELEMENTS = 1 << 26  # in a call's arrays together, and in its result


class Traced(NamedTuple):
    op: str
    arguments: dict[str, Any]
    prepacked: tuple[str, ...]
    seconds: float


class _Array(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None

    def bounds(self) -> tuple[int, int]:
        """Of its bytes, from the first element."""
        if self.strides is None or 0 in self.shape:
            return 0, prod(self.shape) * self.dtype.itemsize
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return sum(min(each, 0) for each in reaches), sum(
            max(each, 0) for each in reaches
        ) + self.dtype.itemsize

    def cost(self) -> int:
        """In elements, with the gaps between them."""
        low, high = self.bounds()
        return max(prod(max(size, 1) for size in self.shape), (high - low) // self.dtype.itemsize)

    def zeros(self) -> Any:
        low, high = self.bounds()
        strides = None if 0 in self.shape else self.strides
        return np.ndarray(self.shape, self.dtype, np.zeros(high - low, np.uint8), -low, strides)


class _Unknown(NamedTuple):
    """A value that a trace cannot hold."""

    kind: str


def read_trace(trace: Sequence[tracing.Record] | str | os.PathLike[str]) -> list[Traced]:
    """The kinds of call, with those that took longest first."""
    if isinstance(trace, str | os.PathLike):
        try:
            document = read_document(Path(trace), tracing.FORMAT, tracing.VERSION, MAX_BYTES)
            calls = _read_calls(items(document, "calls", dict))
        except ValueError as error:
            raise ValueError(f"the trace {os.fspath(trace)} cannot be used: {error}") from None
    elif isinstance(trace, list | tuple) and all(isinstance(each, tracing.Record) for each in trace):
        calls = _read_calls(tracing.distinct_calls(trace))
    else:
        raise TypeError(
            f"trace must be from kernelpick.trace, or a saved one's path, not {type(trace).__name__}"
        )
    return sorted(calls, key=lambda call: -call.seconds)


def _read_calls(entries: Sequence[dict[str, Any]]) -> list[Traced]:
    calls = []
    for number, entry in enumerate(entries):
        try:
            arguments = {name: _read_value(each) for name, each in field(entry, "arguments", dict).items()}
            prepacked, seconds = items(entry, "prepacked", str), field(entry, "seconds", float)
            calls.append(Traced(field(entry, "op", str), arguments, prepacked, seconds))
        except ValueError as error:
            raise ValueError(f"in call {number}, {error}") from None
    return calls


def _read_value(value: Any, depth: int = 0) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(inner)} | {"list": list(inner)} if len(inner) <= MAX_ITEMS and depth < MAX_DEPTH:
            parts = [_read_value(each, depth + 1) for each in inner]
            if any(isinstance(each, _Array | _Unknown) for each in parts):
                return _Unknown("sequence of objects")
            return tuple(parts) if "tuple" in value else parts
        case {"unknown": kind}:
            return _Unknown(checked(kind, str, '"unknown"'))
        case {"dtype": str(name)}:
            if (dtype := _read_dtype(name)) is None:
                return _Unknown(f"{name} array")
            if "shape" in value:
                return _read_array(value, dtype)
            number = _read_value(value.get("value"), MAX_DEPTH + 1) if depth <= MAX_DEPTH else None
            if isinstance(number, int | float):
                return _read_scalar(number, dtype)
    raise ValueError(f"{briefly(value)} is not an argument")


def _read_dtype(text: str) -> np.dtype[Any] | None:
    """By a table, since NumPy's own parser takes whole record types."""
    order, name = (text[0], text[1:]) if text.startswith(("<", ">")) else ("=", text)
    scalar = np.sctypeDict.get(name) or vars(ml_dtypes).get(name)
    if not (isinstance(scalar, type) and issubclass(scalar, np.generic)):
        return None
    dtype = np.dtype(scalar)
    if dtype.kind not in "biu" and not float_limits(dtype):
        return None
    return dtype if order == "=" else dtype.newbyteorder("<" if order == "<" else ">")


def _read_scalar(number: float, dtype: np.dtype[Any]) -> Any:
    try:
        with np.errstate(all="raise"):
            return dtype.type(number)
    except (ArithmeticError, TypeError, ValueError):
        raise ValueError(f"{briefly(number)} does not fit {dtype}") from None


def _read_array(entry: dict[str, Any], dtype: np.dtype[Any]) -> _Array:
    shape, strides = items(entry, "shape", int), items(entry, "strides", int) if "strides" in entry else None
    if len(shape) > MAX_ITEMS or not all(0 <= size < 2**63 for size in shape):
        raise ValueError(f"{briefly(entry['shape'])} is not a shape")
    if strides is not None and (len(strides) != len(shape) or not all(abs(each) < 2**63 for each in strides)):
        raise ValueError(f"the strides {briefly(entry['strides'])} do not fit the shape {list(shape)}")
    return _Array(dtype, shape, strides)


def traced_workloads(op: Op, calls: Sequence[Traced]) -> Iterator[Workload | Skipped]:
    for call in calls:
        try:
            yield _rebuild(op, call)
        except (TypeError, ValueError) as error:
            words = [f"{name}={_in_words(value)}" for name, value in call.arguments.items()]
            yield Skipped(", ".join(words[:MAX_ITEMS]), f"it cannot be rebuilt: {error}")


def _in_words(value: Any) -> str:
    if isinstance(value, _Array):
        return f"{value.dtype.name}{list(value.shape)}"
    return f"<{value.kind}>" if isinstance(value, _Unknown) else briefly(value)


def _rebuild(op: Op, call: Traced) -> Workload:
    definition = op._definition
    if strange := [name for name in (*call.arguments, *call.prepacked) if name not in definition.slots]:
        raise ValueError(f"{op.name} has no parameter {strange[0]!r}")
    for name, value in call.arguments.items():
        if isinstance(value, _Unknown):
            raise ValueError(f"a trace cannot hold {name}, of the type {value.kind}")
    if sum(each.cost() for each in call.arguments.values() if isinstance(each, _Array)) > MAX_ELEMENTS:
        raise ValueError(f"its arrays span more than {MAX_ELEMENTS:,} elements")
    given = {
        name: each.zeros() if isinstance(each, _Array) else each for name, each in call.arguments.items()
    }
    named = definition.defaults | given
    if missing := [name for name in definition.slots if name not in named]:
        raise ValueError(f"{missing[0]} is missing")
    values = tuple(parameter.convert(named[parameter.name]) for parameter in definition.parameters)
    try:
        described = definition.describe(values)
    except Exception as error:  # a check may assume more of its arguments than a trace ensures
        raise ValueError(f"{type(error).__name__}: {error}") from None
    if sum(prod(each.shape) for each in described.results) > MAX_ELEMENTS:
        raise ValueError(f"its result has more than {MAX_ELEMENTS:,} elements")
    for name, fact in definition.built_in.indices.items() if definition.built_in else ():
        if isinstance(indices := values[definition.slots[name]], np.ndarray):
            indices[...] = min(described.facts[fact], np.iinfo(indices.dtype).max)
    return Workload(op, values, call.prepacked, blank=True)
