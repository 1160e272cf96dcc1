"""The command `audit`."""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING, Any

from kernelpick import hal
from kernelpick._cli.hardware import add_cpus_option, read_cpus, split_dumps
from kernelpick._cli.output import harmless, print_json, progress_bar

if TYPE_CHECKING:
    from kernelpick.hal.auditing.process import Scan
    from kernelpick.hal.auditing.verdicts import Audit


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "audit",
        help="say whether a wheel, a library or a program may hit an illegal instruction",
        epilog="It never loads or runs the file. The status is 1 if any is unsafe.",
    )
    parser.add_argument("files", nargs="*", metavar="FILE", help="a wheel, or an ELF library or program")
    add_cpus_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_audit)


def _one_line(text: str) -> str:
    return harmless(text.replace("\n", "\\n"))


def _is_dump(word: str) -> bool:
    try:
        return os.path.isfile(word) and bool(hal.load(word))
    except (ValueError, OSError):
        return False


def _scan(file: str) -> Scan:
    from kernelpick.hal.auditing.process import scan

    with progress_bar() as bar:
        task = bar.add_task(_one_line(file), total=1)
        return scan(file, lambda share: bar.update(task, completed=share, refresh=True))


def _audit(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from kernelpick.hal.auditing.verdicts import NO_PROOF, judge

    files, dumps = split_dumps(args.files, args.cpu, _is_dump)
    if not files:
        raise ValueError("name a FILE (see 'kernelpick audit --help')")
    cpus = read_cpus(dumps) if dumps else {"this machine": hal.cpu()}
    results: list[tuple[str, Audit]] = []
    status = 0
    for file in files:
        try:
            scan = _scan(file)
        except (ValueError, OSError) as error:  # one bad file must not hide the others' verdicts
            message = f"{file}: {error.strerror}" if isinstance(error, OSError) else str(error)
            print(f"kernelpick: {_one_line(message)}", file=sys.stderr)
            status = 2
            continue
        audits = {machine: judge(scan, cpu) for machine, cpu in cpus.items()}
        results += audits.items()
        if not args.json:
            _print(file, audits)
    verdicts = {audit.verdict for _, audit in results}
    if args.json:
        print_json(
            [
                {"machine": machine, **asdict(each), "features": sorted(each.features)}
                for machine, each in results
            ]
        )
    elif "guarded" in verdicts:
        print(NO_PROOF)
    return status or int("unsafe" in verdicts)


def _print(file: str, audits: dict[str, Audit]) -> None:
    """A line for each machine, and then the evidence, once for those that share it."""
    lines = [f"{file} on {machine}: {audit.summary()}" for machine, audit in audits.items()]
    shared: dict[tuple[str, ...], list[str]] = {}
    for machine, audit in audits.items():
        shared.setdefault(tuple(audit.details()), []).append(machine)
    for details, machines in shared.items():
        lines += ["", f"On {', '.join(machines)}:"] * bool(details and len(audits) > 1) + [*details]
    print(*map(_one_line, lines), sep="\n", end="\n\n")
