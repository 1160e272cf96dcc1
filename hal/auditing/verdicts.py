"""From what a file's code uses, and what a CPU has, to a verdict with its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kernelpick.hal.auditing.findings import Findings
from kernelpick.hal.auditing.process import Scan
from kernelpick.hal.features import table_for
from kernelpick.hal.model import Cpu
from kernelpick.hal.other_features import has_other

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
    passed_over: tuple[str, ...] = ()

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
        gaps = [*sorted({gap for file in self.files for gap in file.unchecked}), *self.passed_over]
        yield from [f"  Not checked: {'; '.join(gaps)}"] * bool(gaps)

    def summary(self) -> str:
        lacking = sorted({each.feature for file in self.files for each in file.evidence})
        has_gaps = self.verdict == "safe" and (self.passed_over or any(each.unchecked for each in self.files))
        return self.verdict + (
            f", lacks {' '.join(lacking)}" if lacking else ", as far as checked" * bool(has_gaps)
        )

    def __repr__(self) -> str:
        lines = [f"{self.path}: {self.summary()}", *self.details(), *[NO_PROOF] * (self.verdict == "guarded")]
        return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)


def judge(scan: Scan, cpu: Cpu) -> Audit:
    # Some wheels bring helpers for several architectures, and use only their own.
    own = [each for each in scan.files if each.arch == cpu.arch] or scan.files
    others = [f"{each.name}: it is for {each.arch}" for each in scan.files if each.arch != own[0].arch]
    files = [_judge_file(each, each.name or scan.path, cpu) for each in own]
    if scan.platforms and not any(each == "any" or each.endswith(cpu.arch) for each in scan.platforms):
        files = [
            File(scan.path, "unsafe", f"it is for {scan.platforms[0]}, and the machine is {cpu.arch}", 0)
        ]
    files.sort(key=lambda each: (-_BY_SEVERITY.index(each.verdict), -len(each.evidence), each.name))
    features = (
        frozenset(each.feature for file in files for each in file.evidence) & table_for(cpu.arch).keys()
    )
    verdict = files[0].verdict if files else "safe"
    return Audit(scan.path, verdict, frozenset(features), tuple(files), (*scan.passed_over, *others))


def _judge_file(found: Findings, name: str, cpu: Cpu) -> File:
    if found.arch != cpu.arch:
        return File(name, "unsafe", f"it is for {found.arch}, and the machine is {cpu.arch}", found.functions)
    table = table_for(found.arch)
    lacking = [feature for feature in table if feature in found.counts and feature not in cpu.features]
    others = {name: has_other(cpu, name) for name in sorted(found.counts.keys() - table.keys())}
    # Such a feature, as XSAVE is, often serves the very question to the CPU. So it counts only unguarded.
    lacking += [
        name for name, has in others.items() if has is False and (name in found.at_load or not found.asks)
    ]
    evidence = tuple(
        Evidence(
            feature,
            found.counts[feature],
            *found.at_load.get(feature, found.examples[feature]),
            feature in found.at_load,
        )
        for feature in lacking
    )
    unchecked = [
        f"{name}, which the machine {'may lack' if has is None else 'lacks'}"
        for name, has in others.items()
        if not has and name not in lacking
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
