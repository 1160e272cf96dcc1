"""C++ kernels from outside the library."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelpick import _native, hal
from kernelpick.registry.errors import CompileError, suggest
from kernelpick.registry.imports import load_built_in_ops
from kernelpick.registry.kernels.kernel import Code, Kernel, check_fields, from_declaration
from kernelpick.registry.kernels.predicates import Predicate
from kernelpick.registry.ops.op import OPS, exchange_kernels
from kernelpick.registry.plugins import targets
from kernelpick.registry.plugins.files import Files, files_of
from kernelpick.registry.plugins.installed import load_installed
from kernelpick.registry.plugins.libraries import require_whole
from kernelpick.registry.plugins.targets import BASELINE, Target
from kernelpick.registry.selection.selector import Machine
from kernelpick.registry.tuning.identity import digest_of_file

# Every machine must list the same kernel, and any CPU must be able to unpack its weights.
_SAME_IN_EACH_TARGET = (
    "needs",
    "when",
    "prefer",
    "priority",
    "takes",
    "strided",
    "layout",
    "in_place",
    "runs",
)

_loaded: dict[Path, tuple[Kernel, ...]] = {}


class Opened(NamedTuple):
    entry: int  # the address of its kernelpick_plugin
    declarations: list[_native.Declaration]


def load_plugin(path: str | os.PathLike[str]) -> tuple[Kernel, ...]:
    """Registers the kernels that a `.cpp` file or a shared library declares, and returns them.

    A source file is compiled with `CXX` and `CXXFLAGS`, and cached by its content. Loading a path again
    replaces the kernels that it gave before. If anything is wrong, ValueError says what, and no kernel
    is registered.
    """
    file = Path(path).resolve(strict=True)
    with files_of(file) as files:
        load_built_in_ops()
        try:
            kernels = tuple(_read_kernels(files))
            old = _loaded.get(file, ())
            exchange_kernels({OPS[each.op] for each in (*old, *kernels)}, old.__contains__, kernels)
        except CompileError:
            raise
        except ValueError as error:
            raise ValueError(f"the plug-in {file}: {error}") from None
    _loaded[file] = kernels
    return kernels


@cache
def open_library(library: Path) -> Opened:
    """A library is never closed, since a running call may be inside it."""
    require_whole(library)
    try:
        address = ctypes.cast(ctypes.CDLL(str(library)).kernelpick_plugin, ctypes.c_void_p).value
    except OSError as error:
        raise ValueError(f"it does not load as a shared library: {error}") from None
    except AttributeError:
        address = None
    if not address or not (declarations := _native.open_plugin(address)):
        raise ValueError("it declares no kernel; include <kernelpick/kernel.h> and use KP_KERNEL")
    return Opened(address, declarations)


def _read_kernels(files: Files) -> Iterator[Kernel]:
    entry, declarations = open_library(files.baseline)
    wanted = targets.to_build((each.targets for each in declarations if each.runs), hal.cpu().arch)
    libraries = files.for_targets(wanted)
    for declared in declarations:
        if declared.op not in OPS:
            load_installed()
        if declared.op not in OPS:
            raise ValueError(
                f"no op is named {declared.op!r} (define_op must come first); {suggest(declared.op, OPS)}"
            )
        try:
            kernel = from_declaration(OPS[declared.op]._definition, declared, digest_of_file(files.baseline))
            code = Code(files.baseline, tuple(address - entry for address in declared.functions))
            kernel = replace(kernel, _code=code if declared.runs else None)
            if declared.targets is None:
                yield kernel
            else:
                yield from (
                    _for_target(kernel, each, libraries) for each in targets.named_in(declared.targets)
                )
        except ValueError as error:
            raise ValueError(f"{declared.op}.{declared.name}: {error}") from None


def _for_target(kernel: Kernel, target: Target, libraries: Mapping[Target, Path]) -> Kernel:
    """`kernel` is the baseline's. Its function stays unless this CPU can run the target's."""
    op, name = OPS[kernel.op]._definition, f"{kernel.name}_{target.name}"
    needs, priority = target.needs(kernel.needs), kernel.priority + target.priority
    own = replace(
        kernel,
        **check_fields(op, name, needs, kernel.when, kernel.prefer, priority),
        _target=kernel._target.for_op(name, list(op.slots)),
    )
    if target is BASELINE or not kernel._code:
        return own
    if not (library := libraries.get(target)):
        missing = f"{target.library_beside(kernel._code.baseline).name} is missing; see 'kernelpick compile'"
        reason = missing if target.arch == hal.cpu().arch else f"the build's target is not {target.arch}"
        return replace(own, built=False, _not_built=reason, _code=None)

    code = kernel._code._replace(target=target.name, library=library)
    own = replace(own, _library=digest_of_file(library), _code=code)
    if not _can_open(target):
        return own
    return replace(own, _target=own._target.with_function_of(_twin_in(library, kernel._target, target)))


@cache
def _can_open(target: Target) -> bool:
    """Even a target's initialisers may use its instructions."""
    needs = Predicate.over_features(target.needs())
    return needs.holds(Machine(hal.cpu(), (), ()).features(needs.names))


def _twin_in(library: Path, declared: _native.Declaration, target: Target) -> _native.Declaration:
    try:
        twins = {(each.op, each.name): each for each in open_library(library).declarations}
    except ValueError as error:
        raise ValueError(f"the library for {target.name}, {library}: {error}") from None
    if not (twin := twins.get((declared.op, declared.name))):
        raise ValueError(f"the library for {target.name} does not declare it")
    for field in _SAME_IN_EACH_TARGET:
        if getattr(twin, field) != getattr(declared, field):
            raise ValueError(
                f"its declaration must be the same for each target, but {target.name}'s differs in {field!r}"
            )
    return twin
