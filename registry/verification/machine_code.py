"""Holds a C++ kernel's machine code against its `needs`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from kernelpick.hal.features import table_for
from kernelpick.registry.errors import CompileError
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.kernels.predicates import Predicate
from kernelpick.registry.plugins import targets
from kernelpick.registry.plugins.declarations import Declared, read_declarations
from kernelpick.registry.plugins.files import files_of
from kernelpick.registry.tuning.identity import digest_of_bytes, digest_of_file
from kernelpick.registry.verification.needs import guarantees
from kernelpick.registry.verification.report import Report, Verdict

if TYPE_CHECKING:
    from kernelpick.hal.machine_code.reach import Program, Reach

_ANY_CPU = Predicate.over_features("")
_MOST_NAMES = 3


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def verdict(self, name: str) -> Verdict:
        reason = "; ".join(self.faults) or None
        return Verdict(name, "failed" if reason else "passed", reason=reason, unchecked=tuple(self.unchecked))

    def add_kernel(self, program: "Program", roots: Sequence[int], needs: Predicate) -> None:
        if not (roots and program.binary.is_code(roots[0])):
            raise ValueError("its function is in another library")
        self._add(program, program.reach(roots), needs, f"which needs={str(needs)!r} does not ensure")

    def add_baseline(self, program: "Program", layout: Sequence[int]) -> None:
        """What runs on every CPU. An initialiser takes the kernels' addresses, but does not run them."""
        self._add(program, program.reach(layout), _ANY_CPU, "but a layout's functions must run on any CPU")
        binary = program.binary
        entry = [binary.addresses["kernelpick_plugin"]] if "kernelpick_plugin" in binary.addresses else []
        at_load = program.reach([*binary.initialisers(), *entry], by_calls_alone=True)
        at_load.indirect.clear()  # every library's own start-up code has such calls
        at_load.elsewhere.clear()
        self._add(program, at_load, _ANY_CPU, "but runs on every CPU, as the library is loaded")

    def _add(self, program: "Program", reach: "Reach", needs: Predicate, why_wrong: str) -> None:
        arch = program.binary.arch
        for use in reach.uses.values():
            what = f"'{use.instruction}' in {use.function} uses {use.feature}"
            if use.feature not in table_for(arch):
                self.unchecked.append(f"{what}, which is no feature that kernelpick detects")
            elif guarantees(needs, arch, use.feature):
                continue
            elif use.is_guarded:
                self.unchecked.append(f"{what}, after a question to the CPU that may or may not guard it")
            else:
                self.faults.append(f"{what}, {why_wrong}")
        for names, sentence in [
            (
                reach.indirect,
                "where the indirect calls in {} go, if not to a function whose address it takes",
            ),
            (reach.undecoded, "an instruction in {} that the disassembler does not know"),
            (reach.elsewhere, "{}, whose code is in another library or is chosen by the loader"),
        ]:
            self.unchecked += [sentence.format(_some_of(list(names)))] if names else []


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


@lru_cache(maxsize=8)
def _program(content: bytes) -> "Program":
    try:
        from kernelpick.hal.machine_code.elf import Binary
        from kernelpick.hal.machine_code.reach import Program

        return Program(Binary(content))
    except ImportError as error:
        raise ValueError(f"the extra 'audit' is not installed ({error})") from None


def _as_loaded(library: Path) -> "Program":
    try:
        content = library.read_bytes()
    except OSError as error:
        raise ValueError(f"{library} cannot be read: {error.strerror}") from None
    if digest_of_bytes(content) != digest_of_file(library):
        raise ValueError(f"{library} has changed since it was loaded")
    return _program(content)


def _code_of(program: "Program", op: str, name: str) -> tuple[int, ...]:
    for each in read_declarations(program.binary):
        if (each.op, each.name) == (op, name):
            return each.code
    raise ValueError("its target's library does not declare it")


def read_kernel(kernel: Kernel) -> Findings:
    """Finds nothing in a kernel that is built in, in Python, or not built."""
    findings = Findings()
    if not (code := kernel._code):
        return findings
    try:
        baseline = _as_loaded(code.baseline)
        if (entry := baseline.binary.addresses.get("kernelpick_plugin")) is None:
            raise ValueError("its declaration is in another library")
        run, *layout = (entry + offset for offset in code.offsets)
        findings.add_baseline(baseline, layout)
        if code.target:
            program = _as_loaded(code.target)
            findings.add_kernel(program, _code_of(program, kernel.op, code.declared_name), kernel.needs)
        else:
            findings.add_kernel(baseline, [run], kernel.needs)
    except ValueError as error:
        findings.unchecked.append(f"its machine code, since {error}")
    return findings


def declarations_in(library: Path) -> list[Declared]:
    """Of the kernels that are built."""
    built = [each for each in read_declarations(_program(library.read_bytes()).binary) if each.code]
    if not built:
        raise ValueError("none of its kernels is built")
    return sorted(built, key=lambda each: (each.op, each.name))


def verify_file(plugin: Path) -> list[Report]:
    """The machine code alone, of each op's kernels in a source or a library. Nothing is loaded."""
    verdicts: dict[str, list[Verdict]] = {}
    with files_of(plugin.resolve(strict=True)) as files:
        try:
            declarations, baseline = declarations_in(files.baseline), _program(files.baseline.read_bytes())
            wanted = targets.to_build((each.targets for each in declarations), baseline.binary.arch)
            programs = {each: _program(path.read_bytes()) for each, path in files.for_targets(wanted).items()}
            for declared in declarations:
                verdicts.setdefault(declared.op, []).extend(_verdicts(declared, baseline, programs))
        except CompileError:
            raise
        except ValueError as error:
            raise ValueError(f"the plug-in {plugin}: {error}") from None
    return [Report(op, tuple(each)) for op, each in verdicts.items()]


def _verdicts(
    declared: Declared, baseline: "Program", programs: dict[targets.Target, "Program"]
) -> Iterable[Verdict]:
    for target in [targets.BASELINE] if declared.targets is None else targets.named_in(declared.targets):
        name = declared.name if declared.targets is None else f"{declared.name}_{target.name}"
        if not (program := baseline if target is targets.BASELINE else programs.get(target)):
            yield Verdict(name, "skipped", reason=f"there is no library for {target.name}")
            continue
        findings, needs = Findings(), Predicate.over_features(target.needs(declared.needs))
        findings.add_baseline(baseline, declared.layout)
        code = declared.code if program is baseline else _code_of(program, declared.op, declared.name)
        findings.add_kernel(program, code, needs)
        yield findings.verdict(name)
