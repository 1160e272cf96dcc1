"""What `tune` measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelpick.registry.text import printable
from kernelpick.registry.tuning.timing import format_seconds


@dataclass(frozen=True)
class Timing:
    name: str
    status: Literal["timed", "declined", "failed"]
    seconds: float | None = None
    reason: str | None = None  # the cause of a failure


@dataclass(frozen=True)
class Ranking:
    op: str
    call: str
    winner: str | None  # None if the usual choice stands
    reason: str
    kernels: tuple[Timing, ...] = ()  # the fastest first


@dataclass(frozen=True, repr=False)
class Report:
    path: Path | None  # None if tuning is off, so that nothing was stored
    threads: int
    rankings: tuple[Ranking, ...]
    searched: tuple[Ranking, ...] = ()  # the calls between those, that were timed to find a crossover

    def __repr__(self) -> str:
        lines = []
        for each in (*self.rankings, *self.searched):
            if self.searched and each is self.searched[0]:
                lines += ["", "Between those, in search of crossovers:"]
            outcome = f"{each.winner} wins: {each.reason}" if each.winner else each.reason
            lines += [f"{each.op}({each.call})", f"  {outcome}"]
            times = [f"{one.name} {format_seconds(one.seconds)}" for one in each.kernels if one.seconds]
            lines += [f"  {', '.join(times)}"] if times else []
            lines += [
                f"  {one.name} {one.status}" + (f": {one.reason}" if one.reason else "")
                for one in each.kernels
                if one.status != "timed"
            ]
        timed = sum(bool(each.kernels) for each in self.rankings)
        won = sum(each.winner is not None for each in self.rankings)
        counts = f"Calls timed: {timed}, with threads={self.threads}. Winners: {won}."
        if not self.path:
            stored = "Nothing is stored, since tuning is off."
        else:
            stored = f"Stored in {self.path}" if timed else "Nothing is stored."
        return "\n".join(map(printable, [*lines, "", f"{counts} {stored}"]))
