"""A kernel's declaration, the same for C++ and for Python."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import import_module
from operator import index
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelpick import _native
from kernelpick.registry.cached import cached_property
from kernelpick.registry.errors import suggest
from kernelpick.registry.kernels.predicates import Predicate
from kernelpick.registry.log import logger
from kernelpick.registry.ops.definition import Definition, Uses

LAST_RESORT = "portable"
_USUAL_TYPES = ("float32", "float16", "bfloat16", "int8", "uint8")


class Code(NamedTuple):
    """Where a plug-in kernel's machine code is, for `verify` to read."""

    baseline: Path  # the library that every CPU loads
    offsets: tuple[int, ...]  # from its kernelpick_plugin: of the kernel's function, and then its layout's
    target: str = ""  # for one target's kernel: that target, and the library that holds its function instead
    library: Path | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    op: str
    name: str
    needs: Predicate
    when: Predicate
    prefer: Predicate
    priority: int
    layout: str | None
    built: bool
    _takes: frozenset[str] = field(repr=False)  # the optional parameters that it supports
    _target: Any = field(repr=False)  # what the call path runs: a C++ declaration, or a PythonKernel
    _built_in: bool = field(repr=False)
    _library: str = field(default="", repr=False)  # a digest of the plug-in that holds its code
    uses: str = ""  # "op" or "op.kernel", and then " tiles" if it needs those
    _uses: Uses | None = field(default=None, repr=False)
    _definition: Definition | None = field(default=None, repr=False)  # its op's, for a C++ kernel
    _not_built: str = field(default="", repr=False)  # why
    _code: Code | None = field(default=None, repr=False)

    @property
    def full_name(self) -> str:
        return f"{self.op}.{self.name}"

    @cached_property
    def _streams(self) -> bool:
        """Whether it may run in SME's streaming mode."""
        return any(name.startswith("sme") for name in self.needs.names)

    @property
    def _sme_family(self) -> str:
        """For a built-in SME kernel, its name up to the first underscore. Otherwise empty."""
        return self.name.partition("_")[0] if self._built_in and self._streams else ""


def by_priority(kernels: Iterable[Kernel]) -> tuple[Kernel, ...]:
    """Highest first, and then by name."""
    return tuple(sorted(kernels, key=lambda kernel: (-kernel.priority, kernel.name)))


@lru_cache(maxsize=256)  # many kernels share a text, and compiling them is half of the import
def _compiled(field: str, text: str, facts: tuple[str, ...]) -> Predicate:
    return Predicate.over_features(text) if field == "needs" else Predicate.over_facts(field, text, facts)


def _predicate(field: str, text: str, facts: tuple[str, ...]) -> Predicate:
    return (_compiled if isinstance(text, str) else _compiled.__wrapped__)(field, text, facts)


def check_fields(
    op: Definition, name: str, needs: str, when: str, prefer: str, priority: int
) -> dict[str, Any]:
    """The fields that a kernel's author writes, checked and compiled."""
    if not isinstance(name, str):
        raise TypeError(f"a kernel's name must be a string, not {type(name).__name__}")
    if not name.strip() or not name.isprintable():
        raise ValueError(f"a kernel's name must be printable and not empty, but is {name!r}")
    if isinstance(priority, bool) or not hasattr(priority, "__index__"):
        raise TypeError(f"priority must be an integer, not {type(priority).__name__}")
    fields: dict[str, Any] = {
        "op": op.name,
        "name": name,
        "needs": _predicate("needs", needs, ()),
        "when": _predicate("when", when, op.facts),
        "prefer": _predicate("prefer", prefer, op.facts),
        "priority": index(priority),
    }
    if "." not in op.name:  # a user's own op may spell its types as it likes
        for fact, text in dict.fromkeys(fields["when"].texts + fields["prefer"].texts):
            if fact.endswith("dtype") and text not in _USUAL_TYPES:
                _warn_unless_type(f"{op.name}.{name}", fact, text)
    return fields


def check_in_place(op: Definition, name: str | None) -> None:
    if name is None:
        return
    if not isinstance(name, str):
        raise TypeError(f"in_place must be a parameter's name, not {type(name).__name__}")
    if name not in op.slots:
        raise ValueError(
            f"in_place names {name!r}, which is no parameter of the op; {suggest(name, op.slots)}"
        )
    if name in (*op.updates, *op.data, *op.packs):
        raise ValueError(f"in_place names {name!r}, which the op has among its updates, data or packs")


def _warn_unless_type(kernel: str, fact: str, text: str) -> None:
    """No error, since a package that is imported later may add the type."""
    import_module("ml_dtypes")  # which adds its own to NumPy's table
    names = sorted({np.dtype(scalar).name for scalar in np.sctypeDict.values()})
    if text not in names:
        alias = np.sctypeDict.get(text)
        hint = f"did you mean {np.dtype(alias).name!r}?" if alias else suggest(text, names)
        logger.warning("%s: %s is never %r, which is no type's name; %s", kernel, fact, text, hint)


def compiled_kernels(op: Definition, name: str = "") -> list[Kernel]:
    """The op's kernels that are declared in this library's own C++, or just the one that is named."""
    own = [each for each in _declarations() if each.op == op.name and name in ("", each.name)]
    return [from_declaration(op, each) for each in own]


_declarations = cache(_native.declarations)


def from_declaration(op: Definition, declared: _native.Declaration, library: str = "") -> Kernel:
    """`library` is a plug-in's digest. Without one, the kernel is built in."""
    takes = frozenset(declared.takes.split())
    if unknown := takes - op.defaults.keys():
        raise ValueError(f"it takes {min(unknown)!r}, which is no optional parameter of the op")
    if not (declared.runs or declared.not_built):
        raise ValueError("it has no function; end its declaration with KP_RUN(function)")
    if declared.layout == "":
        raise ValueError("its layout lacks a part; give its size, its name, bytes, pack and unpack")
    if declared.layout and not op.packs:
        raise ValueError("its layout could never be used, since the op packs nothing; see define_op's packs")
    check_in_place(op, declared.in_place or None)
    return Kernel(
        **check_fields(op, declared.name, declared.needs, declared.when, declared.prefer, declared.priority),
        layout=declared.layout,
        built=not declared.not_built,
        _takes=takes,
        _target=declared.for_op(declared.name, list(op.slots)),
        _built_in=not library,
        _library=library,
        uses=declared.uses,
        _uses=op.built_in.uses if op.built_in and declared.uses else None,
        _definition=op,
        _not_built=declared.not_built,
    )
