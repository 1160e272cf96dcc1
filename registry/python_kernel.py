"""Any callable as a kernel."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelpick.registry.arrays import as_array, conform, is_viewable, native
from kernelpick.registry.definition import Definition, Values
from kernelpick.registry.signatures import read_signature

if TYPE_CHECKING:
    from kernelpick.registry.plan import Plan

_Formal = inspect.Parameter


class PythonKernel:
    """Gives a function the arguments that it names, and checks what it returns."""

    def __init__(self, op: Definition, name: str, function: Callable[..., Any], strided: bool) -> None:
        if not callable(function):
            raise TypeError(f"a kernel must be callable, and {type(function).__name__} is not")
        self._label = f"the kernel {op.name}.{name}"
        self.function, self.strided = function, strided
        signature = read_signature(function)
        formals = signature.parameters if signature else {}
        # **keywords names nothing: a kernel that swallowed an argument would give a wrong result.
        self.takes = frozenset(op.defaults.keys() & formals.keys())

        self._positional: list[int] = []
        self._keywords: dict[str, int] = {}
        for slot, parameter in enumerate(op.parameters):
            if parameter.optional and parameter.name not in self.takes:
                continue
            kind = formals[parameter.name].kind if parameter.name in formals else None
            if kind is _Formal.POSITIONAL_ONLY or (parameter.by_position and not parameter.optional):
                self._positional.append(slot)
            else:
                self._keywords[parameter.name] = slot
        if signature and (misfit := self._misfit(op, signature)):
            raise TypeError(
                f"{self._label} does not fit the op's parameters ({', '.join(op.slots)}): {misfit}"
            )

    def _misfit(self, op: Definition, signature: inspect.Signature) -> str | None:
        try:
            slots = signature.bind(*self._positional, **self._keywords).arguments
        except TypeError as error:
            return str(error)
        misplaced = [name for name, slot in slots.items() if op.slots.get(name, slot) != slot]
        return f"it has {misplaced[0]!r} in another place" if misplaced else None

    def __call__(self, values: Values, plan: "Plan") -> Any:
        positional = [self._prepare(values[slot]) for slot in self._positional]
        keywords = {name: self._prepare(values[slot]) for name, slot in self._keywords.items()}
        result = self.function(*positional, **keywords)
        if result is NotImplemented:
            return result
        if not (is_viewable(result) or np.isscalar(result)):
            raise TypeError(f"{self._label} returned {type(result).__name__}, not an array or NotImplemented")
        array = as_array(f"the result of {self._label}", result)
        if array.shape != plan.shape:
            raise ValueError(f"{self._label} returned the shape {array.shape}; expected {plan.shape}")
        if native(array.dtype) != plan.dtype:
            raise TypeError(f"{self._label} returned {array.dtype}; expected {plan.dtype}")
        # The caller must be free to write to the result without changing an input or a constant.
        shared = any(isinstance(value, np.ndarray) and np.may_share_memory(array, value) for value in values)
        if shared or not array.flags.writeable or not array.dtype.isnative:
            return np.array(array, plan.dtype)
        return array

    def _prepare(self, value: Any) -> Any:
        return conform(value, self.strided) if isinstance(value, np.ndarray) else value
