"""An op's parameters, read from the signature of its check."""

import inspect
from collections.abc import Callable
from enum import IntEnum
from numbers import Real
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np

from kernelpick.registry.arrays import Array, as_array, is_viewable
from kernelpick.registry.tensors import is_tensor, read_tensor

_Formal = inspect.Parameter
_CONTROLS = ("out", "kernel")


class Role(IntEnum):
    """What the call path makes of an argument. Mirrors the enum in bindings/arguments.h."""

    ANY = 0  # an array if it looks like one, and otherwise a value that is part of the plan's key
    ARRAY = 1  # always an array
    DATA = 2  # any real number; the check may ask only whether it is zero, or at its default


_DATA = Role.DATA  # Python 3.11 is slow to look up an enum's member

# Annotations for a check's parameters.
Operand = Annotated[Array, Role.ARRAY]
OptionalOperand = Annotated[Array | None, Role.ARRAY]
Data = Annotated[float, Role.DATA]


class Parameter(NamedTuple):
    name: str
    role: Role
    formal: _Formal  # as the op declares it
    fallback: Any  # the default, or a prepacked op's constant
    fixed: bool = False

    @property
    def optional(self) -> bool:
        """Whether the op has a default for it, so that a kernel may leave it out."""
        return self.formal.default is not _Formal.empty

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
        if self.role is _DATA:
            return _as_float(self.name, value)
        if is_tensor(value):  # as below, but tensors come this way on every call
            return read_tensor(self.name, value)
        # A list stands for an array, unless the default shows that the parameter is an attribute.
        takes_lists = not self.optional or self.formal.default is None
        if self.role is Role.ARRAY or is_viewable(value) or (isinstance(value, list) and takes_lists):
            return as_array(self.name, value)
        return value


def _as_float(name: str, value: Any) -> float:
    if isinstance(value, np.generic):
        value = value.item()
    elif is_viewable(value) and (array := as_array(name, value)).shape in ((), (1,)):  # as ONNX stores scales
        value = array.item()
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


def read_parameters(check: Callable[..., Any]) -> tuple[Parameter, ...]:
    parameters = []
    for formal in inspect.signature(check).parameters.values():
        if formal.kind in (_Formal.VAR_POSITIONAL, _Formal.VAR_KEYWORD):
            raise ValueError(f"check must name each of its parameters, but has {formal}")
        if formal.name in (*_CONTROLS, "cpu"):
            raise ValueError(f"check has a parameter named {formal.name!r}, which every op keeps for itself")
        role = next((part for part in get_args(formal.annotation) if isinstance(part, Role)), Role.ANY)
        parameters.append(Parameter(formal.name, role, formal, formal.default))
    return tuple(parameters)


def signature_of(parameters: tuple[Parameter, ...]) -> inspect.Signature:
    """What a caller sees: the parameters that are not fixed, then `out` and `kernel`."""
    formals = [each.formal.replace(annotation=_Formal.empty) for each in parameters if not each.fixed]
    controls = [_Formal(name, _Formal.KEYWORD_ONLY, default=None) for name in _CONTROLS]
    return inspect.Signature([*formals, *controls])
