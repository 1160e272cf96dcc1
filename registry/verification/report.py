"""What `verify` found."""

from dataclasses import dataclass
from typing import Literal

from kernelpick.registry.text import printable


@dataclass(frozen=True)
class Verdict:
    name: str
    status: Literal["passed", "failed", "skipped"]
    calls: int = 0
    reason: str | None = None  # why it was skipped, the cause of the failure, or what a pass did not try
    call: str | None = None  # the one that failed, in words
    reproduce: str | None = None  # Python that makes that call again
    unchecked: tuple[str, ...] = ()  # what of its machine code could not be read


@dataclass(frozen=True, repr=False)
class Report:
    """True if some kernel passed and none failed."""

    op: str
    kernels: tuple[Verdict, ...]

    def __bool__(self) -> bool:
        statuses = {each.status for each in self.kernels}
        return "passed" in statuses and "failed" not in statuses

    def __repr__(self) -> str:
        ran = any(each.status != "skipped" for each in self.kernels)
        lines = [f"{self.op}: {'passed' if self else 'failed' if ran else 'failed, since no kernel ran'}"]
        rows = [("kernel", "status", "calls", "reason")]
        rows += [(each.name, each.status, str(each.calls), each.reason or "") for each in self.kernels]
        width = max(len(row[0]) for row in rows)
        lines += [
            f"  {name:{width}}  {status:7}  {calls:>5}  {why}".rstrip() for name, status, calls, why in rows
        ]
        gaps: dict[str, list[str]] = {}
        for each in self.kernels:
            for gap in each.unchecked:
                gaps.setdefault(gap, []).append(each.name)
        lines += [f"Not checked in {', '.join(names)}: {gap}" for gap, names in gaps.items()]
        for each in self.kernels:
            if each.reproduce:
                lines += ["", f"{each.name} failed on {each.call}. To run that again:", each.reproduce]
        return "\n".join(map(printable, lines))
