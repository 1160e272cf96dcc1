"""What a measurement depends on: the CPU, and an op's kernels with their code."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from importlib.machinery import EXTENSION_SUFFIXES
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import Any

from kernelpick import _native, hal
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.kernels.python_kernel import PythonKernel

_DIGITS = 16
_MAX_WRAPPERS = 16


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:_DIGITS]


def digest_of_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


@cache
def digest_of_file(library: Path) -> str:
    """Cached, since a process keeps the code that it loaded, whatever becomes of the file."""
    try:
        return digest_of_bytes(library.read_bytes())
    except OSError:
        return "unreadable"


def this_cpu() -> dict[str, str]:
    """Has no features, since a release that knows more of them must still own the same file."""
    cpu = hal.cpu()
    return {"arch": cpu.arch, "vendor": cpu.vendor, "name": cpu.name}


@lru_cache(maxsize=64)
def kernel_set(kernels: tuple[Kernel, ...]) -> str:
    """Covers the features too, because virtual machines give one name to many CPUs."""
    cpu = hal.cpu()
    declared = [
        (each.name, each.needs, each.when, each.prefer, each.priority, each.layout, _code_of(each))
        for each in kernels
    ]
    return digest([sorted(cpu.features), cpu.sve_bits, cpu.sme_bits, *declared])


def _code_of(kernel: Kernel) -> object:
    if isinstance(kernel._target, PythonKernel):
        return (
            kernel._target.strided,
            kernel._target.in_place,
            sorted(kernel._takes),
            _code_of_callable(kernel._target.function),
        )
    return kernel._library or digest_of_file(Path(_native.__file__))


def _code_of_callable(function: Any) -> list[object]:
    """Its own code and that of what it wraps. What it calls, or reads from outside, is not followed."""
    parts: list[object] = []
    while function is not None and len(parts) < _MAX_WRAPPERS:
        code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
        home = getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None) or ""
        if isinstance(function, partial):
            parts.append(_constant((function.args, *sorted(function.keywords.items()))))
        elif isinstance(code, CodeType):
            parts.append(_constant((code, *_defaults(function))))
        elif home.endswith(tuple(EXTENSION_SUFFIXES)):
            parts.append(digest_of_file(Path(home)))
        else:
            parts.append(type(function).__name__)
        function = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
    return parts


def _defaults(function: Any) -> tuple[object, ...]:
    """They are written in the function, as a tile size may be, but are no part of its code object."""
    by_keyword = getattr(function, "__kwdefaults__", None) or {}
    return getattr(function, "__defaults__", None), *by_keyword.items()


def _constant(value: object) -> object:
    """Without file names, line numbers, addresses or a set's order, which differ between equal functions."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _constant(value.co_consts)
    if isinstance(value, tuple):
        return [_constant(each) for each in value]
    if isinstance(value, frozenset):
        return sorted(ascii(_constant(each)) for each in value)
    return value if isinstance(value, Number | str | bytes | slice) else type(value).__name__
