"""A decision, as the native call path caches and runs it."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kernelpick import _native
from kernelpick.registry.arguments import describe
from kernelpick.registry.arrays import Array, as_array, is_viewable, native, overlaps_itself
from kernelpick.registry.definition import Values
from kernelpick.registry.errors import RefusedDispatchError
from kernelpick.registry.explanation import format_facts
from kernelpick.registry.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.parameters import Parameter
from kernelpick.registry.tensors import is_tensor, note_write, write_tensor
from kernelpick.registry.tracing import Record, Trace


class Plan(NamedTuple):
    # bindings/plan.cpp reads these by position.
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    targets: list[Any]
    used: list[list[list[Any]]]  # for each target and each of its uses, the targets to try
    casts: dict[int, np.dtype[Any]]
    spelt_out: dict[int, Array]
    packed: _native.Buffer | None
    packed_slots: tuple[int, ...]
    unpack: Callable[[Values], Values] | None
    threads: int
    spin: bool

    # The call path leaves the rare events to the methods below, which need these.
    op: str
    kernels: list[Kernel]
    facts: Mapping[str, Any]
    parameters: tuple[Parameter, ...]
    described: dict[str, Any]  # filled by the first call that is traced, and shared by all records

    def check_out(self, out: Any) -> Array:
        array = check_out(out, self.shape, self.dtype)
        if is_tensor(out):
            note_write(out)
        return array

    def note_decline(self, step: int) -> None:
        if logger.isEnabledFor(logging.INFO):
            logger.info("%s.%s declined (%s)", self.op, self.kernels[step].name, format_facts(self.facts))

    def give_up(self) -> NoReturn:
        names = ", ".join(kernel.name for kernel in self.kernels)
        raise RefusedDispatchError(
            f"{self.op}({format_facts(self.facts)}): every eligible kernel declined: {names}",
            [(self.op, kernel.name) for kernel in self.kernels],
        )

    def record(
        self, traces: tuple[Trace, ...], step: int, start: float, seconds: float, values: Values
    ) -> None:
        if not self.described:
            self.described.update(describe(self.parameters, values))
        name, declined = self.kernels[step].name, tuple([kernel.name for kernel in self.kernels[:step]])
        thread = threading.get_native_id()
        record = Record(self.op, name, dict(self.facts), seconds, declined, start, thread, self.described)
        for calls in traces:
            if calls._open:
                calls.append(record)


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The array to write a result into."""
    array = out if isinstance(out, np.ndarray) else write_tensor(out) if is_tensor(out) else _in_place(out)
    if array.shape != shape:
        raise ValueError(f"out has the shape {array.shape}; expected {shape}")
    if native(array.dtype) != dtype:
        raise TypeError(f"out is {array.dtype}; expected {dtype}")
    if not array.flags.writeable:
        raise ValueError("out is read-only")
    if array is not out and overlaps_itself(array):
        raise ValueError("out has elements that share memory, as an expanded tensor's do")
    return array


def _in_place(out: Any) -> Array:
    if not is_viewable(out):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    array = as_array("out", out)
    if array.size and not np.may_share_memory(array, as_array("out", out)):
        raise TypeError(
            f"out must be an array that can be written in place, but {type(out).__name__} gives a copy"
        )
    return array
