"""Holds a C++ kernel's machine code against its `needs`. Importing this needs the extra `audit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelpick.hal.features import table_for
from kernelpick.hal.machine_code.reach import Doubt, Program, Reach, Use
from kernelpick.registry.kernels.predicates import Predicate
from kernelpick.registry.plugins.targets import BASELINE, Target
from kernelpick.registry.verification.needs import guarantees
from kernelpick.registry.verification.report import Verdict

_MOST_NAMES = 3
_DOUBTS = {
    Doubt.GUARDED: "after a question to the CPU that may or may not guard it",
    Doubt.IN_TABLE: "and is in a table of functions from which it may or may not be called",
    Doubt.ONLY_TAKEN: "and has its address taken at load, so it may run then or at exit",
}


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def verdict(self, name: str) -> Verdict:
        reason, unchecked = "; ".join(self.faults) or None, tuple(dict.fromkeys(self.unchecked))
        return Verdict(name, "failed" if reason else "passed", reason=reason, unchecked=unchecked)

    def add_kernel(self, program: Program, roots: Sequence[int], needs: Predicate) -> None:
        if not (roots and program.binary.is_code(roots[0])):
            raise ValueError("its function is in another library")
        self._add(program, program.reach(roots), needs, f"which needs={str(needs)!r} does not ensure")

    def add_layout(self, program: Program, functions: Sequence[int]) -> None:
        any_cpu = Predicate.over_features("")
        self._add(program, program.reach(functions), any_cpu, "but a layout's functions must run on any CPU")

    def add_loading(self, program: Program, target: Target = BASELINE) -> None:
        """A library is opened wherever its target's own needs hold."""
        binary = program.binary
        entry = [binary.addresses["kernelpick_plugin"]] if "kernelpick_plugin" in binary.addresses else []
        reach = program.reach([*binary.initialisers(), *entry], at_load=True)
        reach.indirect.clear()  # every library's start-up code has such calls
        where = "every CPU" if target is BASELINE else f"every CPU of the target {target.name}"
        why = f"but runs on {where}, as the library is loaded or unloaded"
        self._add(program, reach, Predicate.over_features(target.needs()), why)

    def _add(self, program: Program, reach: Reach, needs: Predicate, why_wrong: str) -> None:
        arch = program.binary.arch
        for use in reach.uses.values():
            what = f"'{use.instruction}' in {use.path[-1]} uses {use.feature}"
            if use.feature not in table_for(arch):
                self.unchecked.append(f"{what}, which is no feature that kernelpick detects")
            elif guarantees(needs, arch, use.feature):
                continue
            elif not use.doubt:
                self.faults.append(f"{what}, {why_wrong}{_way_to(use)}")
            elif (use.feature, None) not in reach.uses:
                self.unchecked.append(f"{what}, {_DOUBTS[use.doubt]}")
        self.unchecked += [
            f"whether '{text}' in {name} runs in streaming mode" for name, text in reach.modes.items()
        ]
        for names, sentence in [
            (
                reach.indirect,
                "where the indirect calls in {} go, if not to a function whose address it takes",
            ),
            (reach.undecoded, "an instruction in {} that the disassembler does not know"),
            (reach.elsewhere, "{}, whose code is in another library or is chosen by the loader"),
        ]:
            self.unchecked += [sentence.format(_some_of(list(names)))] if names else []


def _way_to(use: Use) -> str:
    return f" (reached from {' > '.join(use.path[:-1])})" if len(use.path) > 1 else ""


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
