"""A call's arguments in words and in JSON, without any array's elements."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np

from kernelpick.registry.ops.definition import Definition, Values
from kernelpick.registry.ops.parameters import Parameter, is_default

# A longer string or sequence is more likely the user's data than an attribute.
MAX_ITEMS = 64
MAX_DEPTH = 4


@lru_cache(maxsize=256)
def type_name(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.isnative else f"{dtype.str[0]}{dtype.name}"


def label(op: Definition, values: Values, non_default: Collection[str], packed_slots: Collection[int]) -> str:
    """All about a call that may change which kernel is fastest. Tuning files hold it, so it is fixed."""
    words = {
        name: _of_data(values[slot]) if name in op.data else _in_words(values[slot], slot in packed_slots)
        for name, slot in op.slots.items()
        if name in non_default or name not in op.defaults
    }
    return ", ".join([f"{name}={text}" for name, text in words.items()])


def _of_data(value: Any) -> str:
    """One plan serves all its values, so they cannot have winners of their own."""
    is_shown = value is None or isinstance(value, np.generic | np.ndarray)
    return _in_words(value) if is_shown else f"<{type(value).__name__}>"


def _in_words(value: Any, packed: bool = False, depth: int = 0) -> str:
    if isinstance(value, np.ndarray):
        order = " packed" if packed else "" if value.flags.c_contiguous else f" strides {list(value.strides)}"
        return f"{type_name(value.dtype)}{list(value.shape)}{order}"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple | list) and len(value) <= MAX_ITEMS and depth < MAX_DEPTH:
        return f"({', '.join([_in_words(each, depth=depth + 1) for each in value])})"
    return repr(value) if _is_literal(value) else f"<{type(value).__name__}>"


def _is_literal(value: Any) -> bool:
    """Floats are not: they are scales and the like, whose values do not change the work."""
    if type(value) is str:
        return len(value) <= MAX_ITEMS
    return value is None or (type(value) in (bool, int) and abs(value) < 2**64)


def describe(parameters: tuple[Parameter, ...], values: Values, fixed: list[str]) -> dict[str, Any]:
    """What a saved trace holds of a call."""
    arguments = {
        each.name: _as_json(value, each.name in fixed)
        for each, value in zip(parameters, values, strict=True)
        if not is_default(value, each.formal.default)
    }
    return {"arguments": arguments, "prepacked": fixed}


def _as_json(value: Any, fixed: bool = False, depth: int = 0) -> Any:
    if isinstance(value, np.ndarray):
        strides = {} if fixed or value.flags.c_contiguous else {"strides": list(value.strides)}
        return {"dtype": type_name(value.dtype), "shape": list(value.shape), **strides}
    if isinstance(value, np.generic) and type(item := value.item()) in (bool, int, float):
        return {"dtype": type_name(value.dtype), "value": _as_json(item)}
    if type(value) is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if type(value) in (tuple, list) and len(value) <= MAX_ITEMS and depth < MAX_DEPTH:
        return {type(value).__name__: [_as_json(each, depth=depth + 1) for each in value]}
    return value if _is_literal(value) else {"unknown": type(value).__name__}
