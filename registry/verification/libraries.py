"""Finds a plug-in's kernels in its libraries, and has their machine code read. Needs the extra `audit`."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from kernelpick.hal.machine_code.elf import Binary
from kernelpick.hal.machine_code.reach import Program
from kernelpick.registry.errors import CompileError
from kernelpick.registry.kernels.kernel import Code, Kernel
from kernelpick.registry.kernels.predicates import Predicate
from kernelpick.registry.plugins import targets
from kernelpick.registry.plugins.declarations import Declared, read_declarations
from kernelpick.registry.plugins.files import files_of
from kernelpick.registry.plugins.targets import BASELINE, TARGETS, Target
from kernelpick.registry.tuning.identity import digest_of_bytes, digest_of_file
from kernelpick.registry.verification.machine_code import Findings
from kernelpick.registry.verification.report import Report, Verdict


@lru_cache(maxsize=8)
def _program(content: bytes) -> Program:
    return Program(Binary(content))


def _as_loaded(library: Path) -> Program:
    try:
        content = library.read_bytes()
    except OSError as error:
        raise ValueError(f"{library} cannot be read: {error.strerror}") from None
    if digest_of_bytes(content) != digest_of_file(library):
        raise ValueError(f"{library} has changed since it was loaded")
    return _program(content)


def _add_target(
    findings: Findings, program: Program, target: Target, op: str, name: str, needs: Predicate
) -> None:
    declared = {(each.op, each.name): each for each in read_declarations(program.binary)}
    if (op, name) not in declared:
        raise ValueError(f"the library for {target.name} does not declare {op}.{name}")
    findings.add_loading(program, target)
    findings.add_kernel(program, declared[op, name].code, needs)


def read_kernel(kernel: Kernel, code: Code) -> Verdict:
    findings = Findings()
    try:
        baseline = _as_loaded(code.baseline)
        if (entry := baseline.binary.addresses.get("kernelpick_plugin")) is None:
            raise ValueError("its declaration is in another library")
        run, *layout = (entry + offset for offset in code.offsets)
        findings.add_loading(baseline)
        findings.add_layout(baseline, layout)
        if code.library:
            name = kernel.name.removesuffix(f"_{code.target}")
            _add_target(
                findings, _as_loaded(code.library), TARGETS[code.target], kernel.op, name, kernel.needs
            )
        else:
            findings.add_kernel(baseline, [run], kernel.needs)
    except ValueError as error:
        findings.unchecked.append(f"its machine code, since {error}")
    return findings.verdict(kernel.name)


def declarations_in(library: Path) -> list[Declared]:
    """Of the kernels that are built."""
    built = (each for each in read_declarations(Binary(library.read_bytes())) if each.code)
    return sorted(built, key=lambda each: (each.op, each.name))


def verify_file(plugin: Path) -> list[Report]:
    """The machine code alone, of each op's kernels in a source or a library. Nothing is loaded."""
    verdicts: dict[str, list[Verdict]] = {}
    with files_of(plugin.resolve(strict=True)) as files:
        try:
            baseline = _program(files.baseline.read_bytes())
            if not (declarations := declarations_in(files.baseline)):
                raise ValueError(f"none of its kernels is built for {baseline.binary.arch}")
            wanted = targets.to_build((each.targets for each in declarations), baseline.binary.arch)
            programs = {each: _program(path.read_bytes()) for each, path in files.for_targets(wanted).items()}
            for declared in declarations:
                verdicts.setdefault(declared.op, []).extend(_verdicts(declared, baseline, programs))
        except CompileError:
            raise
        except ValueError as error:
            raise ValueError(f"the plug-in {plugin}: {error}") from None
    return [Report(op, tuple(each)) for op, each in verdicts.items()]


def _verdicts(declared: Declared, baseline: Program, programs: dict[Target, Program]) -> Iterator[Verdict]:
    for target in [BASELINE] if declared.targets is None else targets.named_in(declared.targets):
        name = declared.name if declared.targets is None else f"{declared.name}_{target.name}"
        findings, needs = Findings(), Predicate.over_features(target.needs(declared.needs))
        findings.add_loading(baseline)
        findings.add_layout(baseline, declared.layout)
        if target is BASELINE:
            findings.add_kernel(baseline, declared.code, needs)
        elif target in programs:
            _add_target(findings, programs[target], target, declared.op, declared.name, needs)
        elif target.arch == baseline.binary.arch:
            findings.faults.append("its library is missing")
        else:
            yield Verdict(name, "skipped", reason=f"it is for {target.arch}")
            continue
        yield findings.verdict(name)
