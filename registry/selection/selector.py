"""The one selector: from declarations, a machine and a call, the kernels to try and why not the rest.

Everything here is pure. Calls, `explain` and `prepack` all go through `select`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from kernelpick import _native
from kernelpick.hal import Cpu
from kernelpick.hal.features import is_among, without
from kernelpick.registry.kernels.kernel import LAST_RESORT, Kernel, by_priority
from kernelpick.registry.kernels.predicates import LENGTHS, Predicate
from kernelpick.registry.ops.definition import Use


class Obstacle(Enum):
    NOT_BUILT = auto()
    NEEDS = auto()
    DISTRUSTED = auto()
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
    distrusted: tuple[str, ...] = ()  # the SME families that gave a wrong result here

    def features(self, names: Iterable[str], *hidden: str) -> dict[str, bool | int | None]:
        """The values of the names in a `needs`. A length is None without its feature, or if it is unknown."""
        usable = without(self.cpu.features, (*self.disable, *hidden))
        lengths = {
            name: getattr(self.cpu, name) if owner in usable else None for name, owner in LENGTHS.items()
        }
        return {name: lengths.get(name, is_among(name, self.cpu.arch, usable)) for name in names}

    def glob_against(self, kernel: Kernel) -> str | None:
        return next((glob for glob in self.exclude if fnmatchcase(f"{kernel.op}.{kernel.name}", glob)), None)

    def obstacle_to(self, kernel: Kernel) -> Obstacle | None:
        if not kernel.needs.holds(self.features(kernel.needs.names)):
            return Obstacle.NEEDS
        if not (kernel.built or self.full_build):
            return Obstacle.NOT_BUILT
        if self.distrusted and kernel._sme_family in self.distrusted:
            return Obstacle.DISTRUSTED
        return Obstacle.EXCLUDED if self.glob_against(kernel) else None


class Winner(NamedTuple):
    """What tuning found for a call."""

    kernel: str
    over: str  # the kernel that goes first without tuning
    speedup: float | None  # None if that one failed
    also: tuple[str, ...] = ()  # the others that beat `over`, the fastest first
    between: tuple[int, int] | None = None  # the sizes that were timed, if the call itself was not

    @property
    def in_order(self) -> tuple[str, ...]:
        """Between timed sizes the winner's `when` may not hold, so the runners-up follow it."""
        return (self.kernel, *self.also) if self.between else (self.kernel,)

    @property
    def reason(self) -> str:
        found = f"{self.speedup:.2f} times as fast as {self.over}" if self.speedup else f"{self.over} failed"
        return "{}, for sizes between {} and {}".format(found, *self.between) if self.between else found


class Request(NamedTuple):
    facts: Mapping[str, Any]
    non_default: frozenset[str]  # the optional parameters that are off their defaults
    forced: str | None = None
    layout: str | None = None  # of the packed weights, if the kernel is to read them
    favourite: str | None = None  # goes first if it is eligible
    tuned: Winner | None = None  # goes next, on the same terms
    used_layout: str | None = None  # the other op's, in which `layout` holds its matrices
    used_winners: Callable[[Use], Mapping[range, Winner]] | None = None  # tuning's, by the numbers of rows
    use: Use | None = None  # if another op's kernel makes this call


class Selection(NamedTuple):
    machine: Machine
    request: Request
    eligible: list[Kernel]  # in the order in which they are tried
    refused: dict[Kernel, Obstacle]
    used: dict[Kernel, dict[str, "Selection"]]  # among another op's kernels, by each use's label

    @property
    def label(self) -> str:
        """Of the use that it serves."""
        return self.request.use.label if self.request.use else ""

    def all_kernels(self) -> list[Kernel]:
        """The eligible ones, and those that they use."""
        inner = [each for kernel in self.eligible for each in self.used.get(kernel, {}).values()]
        return [kernel for each in (self, *inner) for kernel in each.eligible]


def select(kernels: tuple[Kernel, ...], machine: Machine, request: Request) -> Selection:
    facts, non_default, forced, layout = request[:4]
    runnable, refused = _screen(kernels, machine)
    refused = refused.copy()
    ranked = []
    used: dict[Kernel, dict[str, Selection]] = {}
    for place, kernel in enumerate(runnable):
        if forced is not None and kernel.name != forced:
            refused[kernel] = Obstacle.NOT_FORCED
        elif layout is not None and not _reads(kernel, layout):
            refused[kernel] = Obstacle.LAYOUT
        elif not non_default <= kernel._takes:
            refused[kernel] = Obstacle.ARGUMENT
        elif not kernel.when.holds(facts):
            refused[kernel] = Obstacle.WHEN
        elif kernel._uses and not _all_served(used.setdefault(kernel, select_used(kernel, machine, request))):
            refused[kernel] = Obstacle.USES
        else:
            ranked.append((rank(kernel, request), place))
    eligible = []
    for _, tied in groupby(sorted(ranked), itemgetter(0)):
        eligible += _untie([runnable[place] for _, place in tied], machine)
    return Selection(machine, request, eligible, refused, used)


def rank(kernel: Kernel, request: Request) -> tuple[int, ...]:
    """Among eligible kernels the lowest goes first, and equal ones tie."""
    name, winners = kernel.name, request.tuned.in_order if request.tuned else ()
    place = winners.index(name) if name in winners else len(winners)
    preferred = kernel.prefer.holds(request.facts)
    return name != request.favourite, place, name == LAST_RESORT, not preferred, -kernel.priority


def _untie(by_name: list[Kernel], machine: Machine) -> list[Kernel]:
    """Next is always the first by name that no other outreaches.

    No sort can do this: needs order only some pairs, and names for the rest could make a circle.
    """
    order = []
    while len(by_name) > 1:
        best = next(
            each for each in by_name if not any(outreaches(other, each, machine) for other in by_name)
        )
        order.append(best)
        by_name.remove(best)
    return order + by_name


def outreaches(kernel: Kernel, other: Kernel, machine: Machine) -> bool:
    """Whether it needs all that `other` does, and more."""
    if kernel.needs == other.needs:
        return False
    return _relied_on(kernel.needs, machine) > _relied_on(other.needs, machine)


@lru_cache(maxsize=256)
def _relied_on(needs: Predicate, machine: Machine) -> frozenset[str]:
    """The features whose loss would stop a kernel here: with prerequisites, and without alternatives."""
    usable = without(machine.cpu.features, machine.disable)
    return frozenset(each for each in usable if not needs.holds(machine.features(needs.names, each)))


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

    prepacked = bool(needs_tiles or request.facts.get("prepacked"))
    selections = {}
    for each in kernel._uses.calls(request.facts, request.non_default):
        general = each._replace(facts={**each.facts, "prepacked": prepacked})
        for use, tuned in _by_winner(general, request.used_winners(general) if request.used_winners else {}):
            sure = tuple(each for each in candidates if not each.when.names & use.typical)
            inner = Request(use.facts, use.non_default, layout=request.used_layout, tuned=tuned, use=use)
            selections[use.label] = select(sure, machine, inner)
    return selections


def _by_winner(use: Use, winners: Mapping[range, Winner]) -> Iterator[tuple[Use, Winner | None]]:
    """Numbers of rows that have a winner become a use of their own, ahead of the general one."""
    if use.rows is None or len(use.rows) == 1:
        yield use, next(iter(winners.values()), None)
        return
    for rows in sorted(winners, key=attrgetter("start")):
        own = use._replace(label=f"{use.label}, tuned for {rows[0]} to {rows[-1]}", rows=rows)
        if len(rows) == 1:  # so a `when` may name it
            label, facts = f"{use.label}, tuned for {rows[0]}", {**use.facts, "m": rows[0], "rows": rows[0]}
            own = own._replace(label=label, facts=facts, typical=use.typical - {"m", "rows"})
        yield own, winners[rows]
    yield use, None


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
