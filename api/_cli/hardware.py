"""The command info, and how the others read dumps."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable

from kernelpick import hal
from kernelpick._cli.output import print_json, print_table
from kernelpick.hal.display import suggested_flags, summary

FILE_HELP = "a dump of another machine, or - for standard input"

# py-cpuinfo lists these under any kernel. Its silence about a newer feature says nothing.
_ALWAYS_LISTED = {"sse2", "sse3", "ssse3", "sse4_1", "sse4_2", "popcnt", "avx", "f16c", "fma", "avx2", "bmi1"}
_ALWAYS_LISTED |= {"bmi2", "avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl", "neon", "aes", "sve"}


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    info = commands.add_parser("info", help="show what a CPU can run")
    info.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    info.add_argument(
        "--check", action="store_true", help="compare this machine's features with py-cpuinfo's"
    )
    info.add_argument("--json", action="store_true", help="print a snapshot that can be read back as a FILE")
    info.set_defaults(run=_run_info)


def add_cpus_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cpu", action="append", nargs="+", default=[], metavar="FILE", help=f"{FILE_HELP}; or several"
    )


def split_dumps(
    words: list[str], groups: list[list[str]], is_dump: Callable[[str], bool]
) -> tuple[list[str], list[str]]:
    """The command's own words, and the dumps. If those words come last, --cpu has taken them too."""
    dumps = [word for group in groups for word in group if words or word == group[0] or is_dump(word)]
    return words or [word for group in groups for word in group if word not in dumps], dumps


def add_cpu_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", metavar="FILE", help=FILE_HELP)


def read_cpu(file: str | None) -> hal.Cpu:
    if file is None:
        return hal.cpu()
    if file != "-":
        return hal.load(file)
    if sys.stdin is None:
        raise ValueError("standard input is closed")

    from kernelpick.hal.dumps import read_stream

    return read_stream(sys.stdin.buffer, "standard input")


def read_cpus(files: list[str]) -> dict[str, hal.Cpu]:
    if files.count("-") > 1:
        raise ValueError("standard input (-) can be read only once")
    return {file: read_cpu(file) for file in files}


def as_json(cpu: hal.Cpu) -> dict[str, object]:
    """A snapshot, and what is worked out from it."""
    return {**json.loads(cpu.to_json()), "level": cpu.level, "microarchitecture": cpu.microarchitecture}


def _disagreements(cpu: hal.Cpu) -> dict[str, str]:
    from kernelpick.hal.dumps.py_cpuinfo import ask_py_cpuinfo

    theirs = ask_py_cpuinfo().features
    if not theirs and cpu.features:
        raise ValueError("py-cpuinfo lists no features on this machine, so there is nothing to compare")
    # py-cpuinfo does not ask the OS, so a feature that we found but ruled out is no disagreement.
    missed = theirs - cpu.features - cpu._unusable.keys()
    unconfirmed = (cpu.features - theirs) & _ALWAYS_LISTED
    return {name: "py-cpuinfo" if name in missed else "kernelpick" for name in sorted(missed | unconfirmed)}


def _run_info(args: argparse.Namespace) -> int:
    if args.check and args.file is not None:
        raise ValueError("--check examines this machine, so it takes no FILE")
    cpu = read_cpu(args.file)
    differences = _disagreements(cpu) if args.check else {}
    if args.json:
        check = {"check": {"passed": not differences, "reported_only_by": differences}} if args.check else {}
        print_json(as_json(cpu) | check)
    else:
        verdicts = [f"only {source} reports {name}" for name, source in differences.items()]
        check_rows = [("Check", verdict) for verdict in verdicts or ["py-cpuinfo agrees"]]
        print_table([*summary(cpu), *suggested_flags(cpu), *(check_rows if args.check else [])])
    return 1 if differences else 0
