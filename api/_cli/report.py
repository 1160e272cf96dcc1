"""The command `report`: what to paste into a bug report."""

from __future__ import annotations

import argparse
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import kernelpick
from kernelpick import _native, hal
from kernelpick._cli.output import harmless
from kernelpick.hal.display import summary

Rows = Iterator[tuple[str, str]]

_WIDTH = 72
_PACKAGES = ("numpy", "ml_dtypes", "archspec", "onnxruntime", "torch", "capstone", "iced-x86", "pyelftools")
_OTHER_VARIABLES = ("KERNELPICK_TUNING", "KERNELPICK_MINIMAL")  # than the options', which check their own


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("report", help="print what to paste into a bug report")
    parser.set_defaults(run=_report)


def _versions() -> Rows:
    import platform
    from importlib.metadata import PackageNotFoundError, version

    yield "kernelpick", kernelpick.__version__
    yield "Python", f"{platform.python_implementation()} {platform.python_version()}"
    yield "System", " ".join([platform.system(), platform.release(), *platform.libc_ver()])
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            yield name, version(name)


def _build() -> Rows:
    declared = _native.declarations()
    yield "Compiler", _native.COMPILER
    yield "Kernels", f"{sum(each.runs for each in declared)} of {len(declared)} are built"
    for reason, count in Counter(each.not_built for each in declared if each.not_built).items():
        yield "Not built", f"{count}, since {reason}"


def _hardware() -> Rows:
    yield from summary(hal.cpu())


def _options() -> Rows:
    from kernelpick.registry import options

    known = [*options.VARIABLES.values(), *_OTHER_VARIABLES]
    for name, variable in options.VARIABLES.items():
        try:
            value = options.read_variable(name)
        except ValueError as error:
            yield "Bad variable", f"{error}. No op can run until that is mended."
            continue
        if value:
            yield name, f"{' '.join(value) if isinstance(value, tuple) else value}, from {variable}"
        elif name == "threads":
            source = "OMP_NUM_THREADS" if options.from_openmp() else "the usable cores"
            yield name, f"{options.default_threads()}, from {source}"
        else:
            yield name, f"{options.MODES[0] if name == 'mode' else 'none'}, by default"
    if os.environ.get("OMP_NUM_THREADS", "").strip() and not options.from_openmp():
        yield "Bad variable", "OMP_NUM_THREADS is no positive whole number, and is ignored"
    for variable in sorted(
        name for name in os.environ if name.startswith("KERNELPICK_") and name not in known
    ):
        yield "Bad variable", f"{variable} means nothing to kernelpick"
    for variable in ("CXX", "CXXFLAGS"):
        yield from [(variable, os.environ[variable])] if variable in os.environ else []


def _tuning() -> Rows:
    from kernelpick.registry.ops.op import OPS
    from kernelpick.registry.tuning import file
    from kernelpick.registry.tuning.identity import kernel_set

    if not (path := file.location()):
        yield "File", "none, since tuning is off"
        return
    source = "from KERNELPICK_TUNING" if os.environ.get("KERNELPICK_TUNING", "").strip() else "by default"
    yield "File", f"{path}, {source}" + ("" if path.exists() else "; it does not exist")
    for setting, tuned in file.read(path).items():
        count = sum(bool(won) for key, won in tuned.items() if isinstance(key, file.Call))
        is_stale = setting.op in OPS and kernel_set(OPS[setting.op].kernels) != setting.kernel_set
        yield setting.op, f"{count} winners with threads={setting.threads}" + ", for other kernels" * is_stale


def _plugins() -> Rows:
    from importlib.metadata import entry_points

    from kernelpick._cli.kernels import find_ops
    from kernelpick.registry.plugins import installed

    points = sorted(entry_points(group=installed.GROUP), key=lambda each: each.name)
    for point in points:
        yield (
            point.name,
            f"{point.value}, from {point.dist.name} {point.dist.version}" if point.dist else point.value,
        )
    yield from [("Installed", "none")] * (not points)
    for op in find_ops([]):
        if names := [each.name for each in op.kernels if not each._built_in]:
            yield op.name, " ".join(names)
    yield from ((name, f"did not load: {cause}") for name, cause in installed.failures.items())


def _private_words() -> Callable[[str], str]:
    """Replaces the home folder, and the user's and the host's names."""
    import getpass
    import socket

    homes = {os.path.expanduser("~"), os.path.realpath(os.path.expanduser("~"))} - {"~", os.sep}
    names = dict.fromkeys((socket.gethostname(), socket.gethostname().partition(".")[0]), "<host>")
    with suppress(KeyError, OSError):
        names[getpass.getuser()] = "<user>"
    masks = [(re.escape(home), "~") for home in sorted(homes, key=len, reverse=True)]
    by_length = sorted(filter(None, names), key=len, reverse=True)
    masks += [(rf"(?<![a-z<]){re.escape(name)}(?![a-z])", names[name]) for name in by_length]
    return lambda text: reduce(
        lambda done, mask: re.sub(mask[0], mask[1], done, flags=re.IGNORECASE), masks, text
    )


def _packed(snapshot: str) -> Iterator[str]:
    """Short lines that break between values, so that no mail program breaks one inside a string."""
    line = ""
    for piece in map(str.strip, snapshot.splitlines()):
        if line and len(line) + len(piece) >= _WIDTH:
            yield line
            line = ""
        line = f"{line} {piece}".lstrip()
    yield line


def _report(args: argparse.Namespace) -> int:
    from kernelpick.registry.log import logger

    logger.disabled = True  # a warning would show paths, and the report says the same
    hide = _private_words()
    # The snapshot comes first, and plug-ins late: one of them may be what crashes.
    print("Snapshot", *_packed(hal.cpu().to_json()), sep="\n", flush=True)
    sections = {"Versions": _versions, "Build": _build, "Hardware": _hardware, "Options": _options}
    try:
        for title, rows in (sections | {"Plug-ins": _plugins, "Tuning": _tuning}).items():
            print(f"\n{title}")
            for label, text in _unless_broken(rows()):
                line = " ".join(f"{label}: {text}".split())
                print(" ", harmless(line if rows is _hardware else hide(line)), flush=True)
    finally:
        logger.disabled = False
    return 0


def _unless_broken(rows: Rows) -> Rows:
    """A report is wanted most when something is broken."""
    try:
        yield from rows
    except Exception as error:
        yield "Problem", f"{type(error).__name__}: {error}"
