"""From what a file's code uses, and what a CPU has, to a verdict with its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kernelpick.hal.auditing.findings import Findings
from kernelpick.hal.auditing.process import Scan
from kernelpick.hal.features import table_for
from kernelpick.hal.model import Cpu

Verdict = Literal["safe", "guarded", "unsafe"]
_BY_SEVERITY: tuple[Verdict, ...] = ("safe", "guarded", "unsafe")
_MOST_FILES = 5  # whose evidence is printed

NO_PROOF = (
    '"guarded" is no proof: the code may ask for one feature and use another. `kernelpick run` settles it.'
)


@dataclass(frozen=True)
class Evidence:
    feature: str
    functions: int  # how many use it
    function: str  # one of them
    instruction: str
    at_load: bool  # whether that one runs whenever the file is loaded


@dataclass(frozen=True)
class File:
    name: str  # in its wheel, or else its path
    verdict: Verdict
    reason: str
    functions: int
    evidence: tuple[Evidence, ...] = ()
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Audit:
    path: str
    verdict: Verdict
    features: frozenset[str]  # that it uses, and the CPU lacks
    files: tuple[File, ...]  # the worst first

    def details(self) -> Iterator[str]:
        doubtful = [each for each in self.files if each.verdict != "safe"]
        for file in doubtful[:_MOST_FILES]:
            yield f"  {file.name} is {file.verdict}: {file.reason}"
            for each in file.evidence:
                share = f"{each.functions:,} of {max(file.functions, each.functions):,} functions"
                when = ", at load" if each.at_load else ""
                yield f"    {each.feature}, in {share}: '{each.instruction}' in {each.function}{when}"
        if more := len(doubtful[_MOST_FILES:]):
            yield f"  and {more} more files that are not safe"
        gaps = sorted({gap for file in self.files for gap in file.unchecked})
        yield from [f"  Not checked: {'; '.join(gaps)}"] * bool(gaps)

    def summary(self) -> str:
        return self.verdict + (f", lacks {' '.join(sorted(self.features))}" if self.features else "")

    def __repr__(self) -> str:
        lines = [f"{self.path}: {self.summary()}", *self.details(), *[NO_PROOF] * (self.verdict == "guarded")]
        return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)


def judge(scan: Scan, cpu: Cpu) -> Audit:
    # Some wheels bring helpers for several architectures, and use only their own.
    own = [each for each in scan.files if each.arch == cpu.arch] or scan.files
    files = [_judge_file(each, each.name or scan.path, cpu) for each in own]
    files.sort(key=lambda each: (-_BY_SEVERITY.index(each.verdict), -len(each.evidence), each.name))
    features = frozenset(each.feature for file in files for each in file.evidence)
    return Audit(scan.path, files[0].verdict if files else "safe", features, tuple(files))


def _judge_file(found: Findings, name: str, cpu: Cpu) -> File:
    if found.arch != cpu.arch:
        return File(name, "unsafe", f"it is for {found.arch}, and the machine is {cpu.arch}", found.functions)
    table = table_for(found.arch)
    evidence = tuple(
        Evidence(
            feature,
            found.counts[feature],
            *found.at_load.get(feature, found.examples[feature]),
            feature in found.at_load,
        )
        for feature in table
        if feature in found.counts and feature not in cpu.features
    )
    unchecked = [
        f"{each}, which kernelpick does not detect" for each in sorted(found.counts.keys() - table.keys())
    ]
    unchecked += ["instructions that the disassembler does not know"] * bool(found.undecoded)

    verdict: Verdict
    if not evidence:
        verdict, reason = "safe", "it uses nothing that the machine lacks"
    elif any(each.at_load for each in evidence):
        verdict, reason = "unsafe", "it uses what the machine lacks whenever it is loaded"
    elif not found.asks:
        verdict, reason = "unsafe", "it never asks what the CPU has"
    else:
        verdict, reason = "guarded", f"it asks what the CPU has, {found.asks}"
    return File(name, verdict, reason, found.functions, evidence, tuple(unchecked))
