"""The command `compile`: a plug-in's libraries, for a package that needs no compiler."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path
from typing import Any

from kernelpick import hal
from kernelpick._cli.output import harmless

_LIBRARY_SUFFIXES = (".so", ".dylib", ".dll")


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("compile", help="build a plug-in's libraries, as for a wheel")
    parser.add_argument("source", metavar="SOURCE", type=Path, help="a C++ file")
    parser.add_argument(
        "library", metavar="LIBRARY", type=Path, help="such as kernels.so; each target's goes beside it"
    )
    parser.set_defaults(run=_compile)


def _compile(args: argparse.Namespace) -> int:
    from kernelpick.registry.plugins import targets
    from kernelpick.registry.plugins.files import SOURCE_SUFFIXES, files_of

    source, library = args.source.resolve(strict=True), args.library
    if source.suffix.lower() not in SOURCE_SUFFIXES:
        raise ValueError(f"SOURCE must end in {', '.join(SOURCE_SUFFIXES)}, but is {args.source}")
    if library.suffix not in _LIBRARY_SUFFIXES:
        raise ValueError(f"LIBRARY must end in {', '.join(_LIBRARY_SUFFIXES)}, but is {library}")
    with files_of(source) as files:
        built = files.for_targets(targets.to_build(_targets_in(files.baseline, files.arch), files.arch))
        library.parent.mkdir(parents=True, exist_ok=True)
        # A process may have an old file loaded, so none is written in place.
        for old in [library, *(each.library_beside(library) for each in targets.TARGETS.values())]:
            old.unlink(missing_ok=True)
        copies = {each.library_beside(library): path for each, path in built.items()} | {
            library: files.baseline
        }
        for copy, path in copies.items():
            shutil.copy(path, copy)
            print(harmless(str(copy)))
    return 0


def _targets_in(baseline: Path, arch: str) -> list[str | None]:
    """Each declaration's. A cross-compiler's library cannot be loaded, so it is read."""
    from kernelpick.hal.machine_code import needing_the_extra
    from kernelpick.registry.kernels.predicates import Predicate
    from kernelpick.registry.plugins.loading import open_library

    if arch in ("", hal.cpu().arch):
        fields = [(each.needs, each.targets) for each in open_library(baseline).declarations if each.runs]
    else:
        with needing_the_extra():
            from kernelpick.registry.verification.libraries import declarations_in

            fields = [(each.needs, each.targets) for each in declarations_in(baseline)]
    for needs, _ in fields:
        Predicate.over_features(needs)  # a mistake should not wait for the wheel's users
    return [named for _, named in fields]
