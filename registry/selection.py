"""The one selector: from declarations, a machine and a call, the kernels to try and why not the rest.

Everything here is pure. Calls, `explain` and `prepack` all go through `select`.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from kernelpick import _native
from kernelpick.hal import Cpu
from kernelpick.hal.features import without
from kernelpick.registry.definition import Use
from kernelpick.registry.kernel import LAST_RESORT, Kernel, by_priority


class Obstacle(Enum):
    NOT_BUILT = auto()
    NEEDS = auto()
    EXCLUDED = auto()
    NOT_FORCED = auto()
    LAYOUT = auto()
    ARGUMENT = auto()
    WHEN = auto()
    USES = auto()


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
    used_layout: str | None = None  # the other op's, in which `layout` holds its matrices


class Selection(NamedTuple):
    machine: Machine
    request: Request
    eligible: list[Kernel]  # in the order in which they are tried
    refused: dict[Kernel, Obstacle]
    used: dict[Kernel, dict[str, "Selection"]]  # among another op's kernels, by each use's label

    def all_kernels(self) -> list[Kernel]:
        """The eligible ones, and those that they use."""
        inner = [each for kernel in self.eligible for each in self.used.get(kernel, {}).values()]
        return [kernel for each in (self, *inner) for kernel in each.eligible]


def select(kernels: tuple[Kernel, ...], machine: Machine, request: Request) -> Selection:
    facts, moved, forced, layout, favourite, tuned, _ = request
    winner = tuned and tuned.kernel
    runnable, refused = _screen(kernels, machine)
    refused = refused.copy()
    ranked = []
    used: dict[Kernel, dict[str, Selection]] = {}
    for place, kernel in enumerate(runnable):
        if forced is not None and kernel.name != forced:
            refused[kernel] = Obstacle.NOT_FORCED
        elif layout is not None and not _reads(kernel, layout):
            refused[kernel] = Obstacle.LAYOUT
        elif not moved <= kernel._takes:
            refused[kernel] = Obstacle.ARGUMENT
        elif not kernel.when.holds(facts):
            refused[kernel] = Obstacle.WHEN
        elif kernel._uses and not _all_served(used.setdefault(kernel, select_used(kernel, machine, request))):
            refused[kernel] = Obstacle.USES
        else:
            name, preferred = kernel.name, kernel.prefer.holds(facts)
            ranked.append((name != favourite, name != winner, name == LAST_RESORT, not preferred, place))
    return Selection(machine, request, [runnable[rank[-1]] for rank in sorted(ranked)], refused, used)


def _reads(kernel: Kernel, layout: str) -> bool:
    """A layout named "a+b" is the layout "a" with more behind it."""
    return kernel.layout in (layout, layout.partition("+")[0])


def select_used(kernel: Kernel, machine: Machine, request: Request) -> dict[str, Selection]:
    """The kernels of another op that this one would call. One that it names cannot be excluded."""
    if not (kernel._uses and request.facts):  # `prepack` knows no facts without the weights
        return {}
    target, _, needs_tiles = kernel.uses.partition(" ")
    if name := target.partition(".")[2]:
        machine = machine._replace(exclude=())
    candidates = [
        each
        for each in kernel._uses.op.kernels
        if isinstance(each._target, _native.Declaration)
        and name in ("", each.name)
        and (each._target.lends_tiles or not needs_tiles)
    ]

    def select_for(use: Use) -> Selection:
        sure = tuple(each for each in candidates if not each.when.names & use.typical)
        facts = {**use.facts, "prepacked": bool(needs_tiles or request.facts.get("prepacked"))}
        return select(sure, machine, Request(facts, use.moved, layout=request.used_layout))

    return {use.label: select_for(use) for use in kernel._uses.calls(request.facts, request.moved)}


def _all_served(used: dict[str, Selection]) -> bool:
    return all(each.eligible for each in used.values())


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
