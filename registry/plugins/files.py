"""A plug-in's libraries: one that every CPU loads, and one for each target of its kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kernelpick.registry import imports
from kernelpick.registry.plugins.targets import Target

SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx")


class Files(NamedTuple):
    baseline: Path
    for_targets: Callable[[Sequence[Target]], dict[Target, Path]]  # leaves out those that it lacks
    arch: str = ""  # if it was compiled just now


@contextmanager
def files_of(plugin: Path) -> Iterator[Files]:
    """Compiles a source, whose libraries may be gone after the block."""
    if plugin.suffix.lower() not in SOURCE_SUFFIXES:
        yield Files(plugin, partial(_beside, plugin))
        return
    # Its imports would take longer than loading a wheel's kernels does.
    with imports.import_whole("kernelpick.registry.plugins.compiler").Build(plugin) as build:
        yield Files(build.baseline(), build.for_targets, build.arch)


def _beside(baseline: Path, targets: Sequence[Target]) -> dict[Target, Path]:
    return {each: path for each in targets if (path := each.library_beside(baseline)).is_file()}
