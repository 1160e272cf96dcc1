"""The commands has and common, which take many machines."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from kernelpick import hal
from kernelpick._cli.hardware import FILE_HELP, add_cpus_option, as_json, read_cpus, split_dumps
from kernelpick._cli.kernels import add_plugin_option, find_ops
from kernelpick._cli.output import print_json, print_table
from kernelpick.hal.display import suggested_flags, summary
from kernelpick.hal.features import feature_or_level, lookup, table_for

_CALLS_AN_OP = 4


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    has = commands.add_parser("has", help="exit with 0 if every feature is usable, and 1 if not")
    has.add_argument("features", nargs="*", metavar="FEATURE", help="or a level, such as x86-64-v3")
    add_cpus_option(has)
    has.add_argument("--json", action="store_true", help="print the answers as JSON")
    has.set_defaults(run=_has)

    common = commands.add_parser("common", help="show what every one of several machines can run")
    common.add_argument("files", nargs="+", metavar="FILE", help=FILE_HELP)
    add_plugin_option(common)
    common.add_argument(
        "--json", action="store_true", help="print a snapshot that can be read back as a FILE"
    )
    common.set_defaults(run=_common)


def _answer(reason: str | None) -> dict[str, object]:
    return {"usable": reason is None, "reason": reason}


def _has(args: argparse.Namespace) -> int:
    words, files = split_dumps(
        args.features, args.cpu, lambda word: os.path.isfile(word) and not lookup(word)
    )
    if not words:
        raise ValueError("name a FEATURE (see 'kernelpick has --help')")
    names = [feature_or_level(word) for word in words]
    cpus, is_fleet = read_cpus(files) if files else {"": hal.cpu()}, len(files) > 1
    answers, rows = {}, []
    for name in dict.fromkeys(names):
        reasons = {file: cpu.why_not(name) for file, cpu in cpus.items()}
        faults = [f"{file}: {why}" if is_fleet else why for file, why in reasons.items() if why]
        answers[name] = _answer("; ".join(faults) or None)
        if is_fleet:
            answers[name]["machines"] = {file: _answer(why) for file, why in reasons.items()}
        rows += [(name, f"no: {fault}") for fault in faults] or [(name, "yes")]
    if args.json:
        print_json(answers)
    else:
        print_table(rows)
    return 0 if all(answer["usable"] for answer in answers.values()) else 1


def _grouped(keys: dict[str, Any]) -> dict[Any, list[str]]:
    groups: dict[Any, list[str]] = {}
    for file, key in keys.items():
        groups.setdefault(key, []).append(file)
    return groups


def _classes(cpus: dict[str, hal.Cpu], plugins: list[str]) -> list[dict[str, Any]]:
    """Machines that can run just the same, with the weakest first."""
    groups = _grouped({file: (cpu.features, cpu.sve_bits, cpu.sme_bits) for file, cpu in cpus.items()})
    members = sorted(groups.values(), key=lambda files: (len(cpus[files[0]].features), files))
    shared = [hal.common(cpus[file] for file in files) for files in members]
    anywhere = frozenset().union(*(cpu.features for cpu in shared))
    kernels = dict(_kernels(shared, plugins))
    return [
        {
            "machines": files,
            "level": cpu.level,
            "microarchitecture": cpu.microarchitecture,
            "lacks": [name for name in table_for(cpu.arch) if name in anywhere - cpu.features],
            "kernels": {op: chosen[place] for op, chosen in kernels.items()},
        }
        for place, (files, cpu) in enumerate(zip(members, shared, strict=True))
    ]


def _kernels(cpus: Sequence[hal.Cpu], plugins: list[str]) -> Iterator[tuple[str, list[list[str]]]]:
    """For each op, the kernels that each machine chooses for its first few workloads."""
    from kernelpick.registry.tuning.workloads import standard_workloads
    from kernelpick.registry.verification.cases import with_arguments

    for op in find_ops([], plugins):
        if op.name.startswith("_") or op._definition.lacks:
            continue
        try:
            plain = islice((each for each in standard_workloads(op) if not each.prepacked), _CALLS_AN_OP)
            calls = [with_arguments(op.explain, op, op._definition.named(each.values)) for each in plain]
            yield op.name, [sorted({call(cpu=cpu).chosen or "none" for call in calls}) for cpu in cpus]
        except Exception as error:  # workloads are anyone's code, and one op's must not hide the others
            yield op.name, [[f"unknown, since its workloads raised {type(error).__name__}"]] * len(cpus)


def _common(args: argparse.Namespace) -> int:
    cpus = read_cpus(args.files)
    if len(by_arch := _grouped({file: cpu.arch for file, cpu in cpus.items()})) > 1:
        listed = "; ".join(f"{arch}: {', '.join(files)}" for arch, files in sorted(by_arch.items()))
        raise ValueError(f"the CPUs are of different architectures ({listed})")
    cpu, classes = hal.common(cpus.values()), _classes(cpus, args.plugin)
    if args.json:
        print_json(as_json(cpu) | {"classes": classes})
        return 0
    print_table(
        [*summary(cpu), *suggested_flags(cpu), ("Compiler flags", " ".join(cpu.compiler_flags()) or "none")]
    )
    for number, each in enumerate(classes, 1):
        names = filter(None, dict.fromkeys([each["microarchitecture"], each["level"]]))
        by_kernels = _grouped({op: ", ".join(names) for op, names in each["kernels"].items()})
        rows = [
            ("Machines", ", ".join(each["machines"])),
            ("Lacks what others have", " ".join(each["lacks"]) or "nothing"),
        ]
        rows += [("Runs", f"{kernels} in {', '.join(ops)}") for kernels, ops in by_kernels.items()]
        print_table(rows, title=", ".join([f"Class {number} of {len(classes)}", *names]))
    return 0
