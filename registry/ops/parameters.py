"""An op's parameters, read from the signature of its check."""

import inspect
from collections.abc import Callable, Collection
from enum import Enum
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np

from kernelpick.registry.errors import suggest
from kernelpick.registry.ops.arrays import Array, as_array, is_viewable, writable_view
from kernelpick.registry.ops.signatures import python_signature
from kernelpick.registry.ops.tensors import is_tensor, note_write, read_tensor

_Formal = inspect.Parameter
_CONTROLS = ("out", "kernel")


class Role(Enum):
    """What the call path makes of an argument."""

    ANY = "any"  # an array if it looks like one, and otherwise a value that is part of the plan's key
    ARRAY = "array"  # always an array
    UPDATED = "updated"  # an array that kernels write in place

    # The op's `data`. A plan knows only their types, and whether they are zero or at their defaults.
    NUMBER = "number"  # an int, a float or a bool, as it came
    REAL = "real"  # a float, since the check's annotation says so
    ZERO_POINT = "zero point"  # the same, but an int8 or uint8 reaches the check as a scalar of that type
    INDICES = "indices"  # an int, or else an array, which a plan knows as it knows any other


class RowAxes(NamedTuple):
    """Says that `shape[start:stop]` only counts rows, so that one plan may serve many sizes.

    See calls/rows.py.
    """

    stop: int
    start: int = 0


# Python 3.11 is slow to look up an enum's member.
_ANY, _ARRAY, _UPDATED, _NUMBER, _REAL, _ZERO_POINT, _INDICES = Role

# Annotations for the parameters of a built-in op's check.
Operand = Annotated[Array, Role.ARRAY]
OptionalOperand = Annotated[Array | None, Role.ARRAY]
RowsOperand = Annotated[Array, Role.ARRAY, RowAxes(-1)]
OptionalRowsOperand = Annotated[Array | None, Role.ARRAY, RowAxes(-1)]
BatchOperand = Annotated[Array, Role.ARRAY, RowAxes(1)]
OptionalBatchOperand = Annotated[Array | None, Role.ARRAY, RowAxes(1)]
TokensOperand = Annotated[Array, Role.ARRAY, RowAxes(3, start=2)]
ZeroPoint = Annotated[float, Role.ZERO_POINT]
Indices = Annotated[int | Array, Role.INDICES]
OptionalIndices = Annotated[int | Array | None, Role.INDICES]


class Parameter(NamedTuple):
    name: str
    role: Role
    formal: _Formal  # as the op declares it
    fallback: Any  # the default, or a prepacked op's constant
    row_axes: int = 0
    first_row_axis: int = 0
    fixed: bool = False

    @property
    def optional(self) -> bool:
        """Whether the op has a default for it, so that a kernel may leave it out."""
        return self.formal.default is not _Formal.empty

    @property
    def is_data(self) -> bool:
        return self.role in (_NUMBER, _REAL, _ZERO_POINT, _INDICES)

    @property
    def required(self) -> bool:
        return self.fallback is _Formal.empty

    @property
    def by_position(self) -> bool:
        return not self.fixed and self.formal.kind is not _Formal.KEYWORD_ONLY

    @property
    def by_keyword(self) -> bool:
        return not self.fixed and self.formal.kind is not _Formal.POSITIONAL_ONLY

    def convert(self, value: Any) -> Any:
        """`value` as checks and kernels get it."""
        if value is self.formal.default:
            return value
        if self.role is _REAL:
            return _as_float(self.name, value)
        if self.role is _NUMBER:
            return _as_number(self.name, value)
        if self.role is _UPDATED:
            array = writable_view(self.name, value)
            if is_tensor(value):
                note_write(value)
            return array
        if self.role is _ZERO_POINT:
            return _as_zero_point(self.name, value)
        if self.role is _INDICES:
            return _as_indices(self.name, value)
        if is_tensor(value):  # as below, but tensors come this way on every call
            return read_tensor(self.name, value)
        # A list stands for an array, unless the default shows that the parameter is an attribute.
        takes_lists = not self.optional or self.formal.default is None
        if self.role is _ARRAY or is_viewable(value) or (isinstance(value, list) and takes_lists):
            return as_array(self.name, value)
        return value


def _as_zero_point(name: str, value: Any) -> Any:
    if is_viewable(value) and (array := as_array(name, value)).shape in ((), (1,)):
        value = array.dtype.type(array.item()) if array.dtype.char in "bB" else array.item()
    return value if type(value) in (np.int8, np.uint8) else _as_float(name, value)


def _as_indices(name: str, value: Any) -> int | Array:
    if is_viewable(value) or isinstance(value, list | tuple | range):
        array = as_array(name, value)
        if array.dtype.kind not in "iu":
            raise TypeError(f"{name} is {array.dtype}; expected an integer type")
        if array.ndim:
            return array
        value = array[()]
    if not isinstance(value, int | np.integer) or isinstance(value, bool | np.timedelta64):
        raise TypeError(f"{name} must be an integer or an array of them, not {type(value).__name__}")
    return int(value)


def _as_item(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if is_viewable(value) and (array := as_array(name, value)).shape in ((), (1,)):  # as ONNX stores scales
        return array.item()
    return value


def _as_number(name: str, value: Any) -> float:
    value = _as_item(name, value)
    if isinstance(value, Integral):
        return value if isinstance(value, bool) else int(value)
    return _as_float(name, value)


def _as_float(name: str, value: Any) -> float:
    value = _as_item(name, value)
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def is_default(value: Any, default: Any) -> bool:
    if value is default:
        return True
    if isinstance(value, np.ndarray) or isinstance(default, np.ndarray):
        return False
    try:
        return bool(value == default)
    except (TypeError, ValueError):
        return False


def read_parameters(
    check: Callable[..., Any], *, updates: Collection[str], data: Collection[str], packs: Collection[str]
) -> tuple[Parameter, ...]:
    formals, listed = python_signature(check).parameters, dict[str, str]()
    for field, names in ("updates", updates), ("data", data), ("packs", packs):
        for name in names:
            if name not in formals:
                raise ValueError(f"{field} names {name!r}, which is no parameter; {suggest(name, formals)}")
            if listed.setdefault(name, field) != field:
                raise ValueError(f"{name!r} cannot be in both {listed[name]} and {field}")
    return tuple(_read_parameter(formal, listed.get(name)) for name, formal in formals.items())


def _read_parameter(formal: _Formal, field: str | None) -> Parameter:
    if formal.kind in (_Formal.VAR_POSITIONAL, _Formal.VAR_KEYWORD):
        raise ValueError(f"check must name each of its parameters, but has {formal}")
    if formal.name in (*_CONTROLS, "cpu"):
        raise ValueError(f"check has a parameter named {formal.name!r}, which every op keeps for itself")
    has_default = formal.default is not None and formal.default is not _Formal.empty
    if field and has_default and not (field == "data" and isinstance(formal.default, Real)):
        expected = "None or a real number" if field == "data" else "None"
        raise ValueError(f"{formal.name} is in {field}, so its default must be {expected}")
    parts = get_args(formal.annotation)
    role = next((part for part in parts if isinstance(part, Role)), _ARRAY if field == "packs" else _ANY)
    if field == "updates":
        role = _UPDATED
    elif field == "data" and role not in (_ZERO_POINT, _INDICES):
        role = _REAL if formal.annotation is float or parts == (float, type(None)) else _NUMBER
    row_axes = next((part for part in parts if isinstance(part, RowAxes)), RowAxes(0))
    return Parameter(formal.name, role, formal, formal.default, *row_axes)


def signature_of(parameters: tuple[Parameter, ...]) -> inspect.Signature:
    """What a caller sees: the parameters that are not fixed, then `out` and `kernel`."""
    formals = [each.formal.replace(annotation=_Formal.empty) for each in parameters if not each.fixed]
    controls = [_Formal(name, _Formal.KEYWORD_ONLY, default=None) for name in _CONTROLS]
    return inspect.Signature([*formals, *controls])
