"""The one selector: from declarations, a machine and a call, the kernels to try and why not the rest.

Everything here is pure. Calls, `explain` and `prepack` all go through `select`.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from kernelpick.hal import Cpu
from kernelpick.hal.features import without
from kernelpick.registry.kernel import LAST_RESORT, Kernel, by_priority


class Obstacle(Enum):
    NOT_BUILT = auto()
    NEEDS = auto()
    EXCLUDED = auto()
    NOT_FORCED = auto()
    LAYOUT = auto()
    ARGUMENT = auto()
    WHEN = auto()


class Machine(NamedTuple):
    """A CPU as the options leave it."""

    cpu: Cpu
    disable: tuple[str, ...]
    exclude: tuple[str, ...]
    full_build: bool = False  # whether to take every kernel as compiled, as for another machine

    def features(self, names: Iterable[str]) -> dict[str, bool]:
        usable = without(self.cpu.features, self.disable)
        return {name: name in usable for name in names}

    def glob_against(self, kernel: Kernel) -> str | None:
        return next((glob for glob in self.exclude if fnmatchcase(f"{kernel.op}.{kernel.name}", glob)), None)

    def obstacle_to(self, kernel: Kernel) -> Obstacle | None:
        if not kernel.needs.holds(self.features(kernel.needs.names)):
            return Obstacle.NEEDS
        if not (kernel.built or self.full_build):
            return Obstacle.NOT_BUILT
        return Obstacle.EXCLUDED if self.glob_against(kernel) else None


class Winner(NamedTuple):
    """What tuning found for a call."""

    kernel: str
    over: str  # the kernel that goes first without tuning
    speedup: float | None  # None if that one failed

    @property
    def reason(self) -> str:
        return f"{self.speedup:.2f} times as fast as {self.over}" if self.speedup else f"{self.over} failed"


class Request(NamedTuple):
    facts: Mapping[str, Any]
    moved: frozenset[str]  # the optional parameters that are off their defaults
    forced: str | None = None
    layout: str | None = None  # of the packed weights, if the kernel is to read them
    favourite: str | None = None  # goes first if it is eligible
    tuned: Winner | None = None  # goes next, on the same terms


class Selection(NamedTuple):
    machine: Machine
    request: Request
    eligible: list[Kernel]  # in the order in which they are tried
    refused: dict[Kernel, Obstacle]


def select(kernels: tuple[Kernel, ...], machine: Machine, request: Request) -> Selection:
    facts, moved, forced, layout, favourite, tuned = request
    winner = tuned and tuned.kernel
    runnable, refused = _screen(kernels, machine)
    refused = refused.copy()
    ranked = []
    for place, kernel in enumerate(runnable):
        if forced is not None and kernel.name != forced:
            refused[kernel] = Obstacle.NOT_FORCED
        elif layout is not None and kernel.layout != layout:
            refused[kernel] = Obstacle.LAYOUT
        elif not moved <= kernel._takes:
            refused[kernel] = Obstacle.ARGUMENT
        elif not kernel.when.holds(facts):
            refused[kernel] = Obstacle.WHEN
        else:
            name, preferred = kernel.name, kernel.prefer.holds(facts)
            ranked.append((name != favourite, name != winner, name == LAST_RESORT, not preferred, place))
    return Selection(machine, request, [runnable[rank[-1]] for rank in sorted(ranked)], refused)


@lru_cache(maxsize=64)
def _screen(kernels: tuple[Kernel, ...], machine: Machine) -> tuple[list[Kernel], dict[Kernel, Obstacle]]:
    """The part that no call changes: the kernels that can run, by priority and name, and the others."""
    runnable, refused = [], {}
    for kernel in by_priority(kernels):
        if obstacle := machine.obstacle_to(kernel):
            refused[kernel] = obstacle
        else:
            runnable.append(kernel)
    return runnable, refused
