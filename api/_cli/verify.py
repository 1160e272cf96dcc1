"""The command `verify`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelpick._cli.kernels import add_plugin_option, find_ops
from kernelpick._cli.output import harmless, print_json

if TYPE_CHECKING:
    from kernelpick.registry.ops.op import Op
    from kernelpick.registry.verification.report import Report


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("verify", help="check kernels against their op's reference")
    parser.add_argument(
        "target", nargs="?", metavar="OP[.KERNEL]", help="by default, every op that has a reference and cases"
    )
    add_plugin_option(parser)
    parser.add_argument(
        "--code",
        action="append",
        type=Path,
        metavar="FILE",
        help="only read the machine code of this source or library, which may be for another architecture",
    )
    parser.add_argument("--strict", action="store_true", help="fail if any machine code was not checked")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_verify)


def _read_target(target: str | None, plugins: list[str]) -> list[tuple[Op, str | None]]:
    ops = find_ops([], plugins)
    if target is None:
        return [(op, None) for op in ops if not op._definition.lacks]
    # The names of both ops and kernels may have dots, so the longest op's name wins.
    owners = [op.name for op in ops if f"{target}.".startswith(f"{op.name}.")]
    (op,) = find_ops([max(owners, key=len, default=target)])
    return [(op, None if target == op.name else target.removeprefix(f"{op.name}."))]


def _of_ops(args: argparse.Namespace) -> Iterator[Report | None]:
    """None for an op whose cases are broken, since those must not hide the others' reports."""
    from kernelpick.registry.verification import verify

    for op, kernel in _read_target(args.target, args.plugin):
        try:
            yield verify(op, kernel)
        except (TypeError, ValueError) as error:
            if args.target:
                raise ValueError(error) from None
            print(f"kernelpick: {harmless(' '.join(str(error).splitlines()))}", file=sys.stderr)
            yield None


def _of_files(args: argparse.Namespace) -> Iterator[Report]:
    from kernelpick.hal.machine_code import needing_the_extra
    from kernelpick.registry.plugins.targets import TARGETS

    if args.target or args.plugin:
        raise ValueError("--code loads nothing, so it goes with neither an op nor --plugin")
    with needing_the_extra():
        from kernelpick.registry.verification.libraries import verify_file

        for file in args.code:
            baseline = file.with_suffix("").with_suffix(file.suffix)
            if file.with_suffix("").suffix[1:] in TARGETS and baseline.exists():
                raise ValueError(
                    f"{file} is one target's library; name {baseline}, which is read with them all"
                )
            yield from verify_file(file)


def _verify(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    reports, status = [], 0
    for report in _of_files(args) if args.code else _of_ops(args):
        if report is None:
            status = 2
            continue
        reports.append(report)
        if not args.json:  # as plain text, since a table would fold the line that is to be pasted
            print(harmless(str(report)), end="\n\n")
    if args.json:
        print_json([{"passed": bool(report)} | asdict(report) for report in reports])
    has_gaps = args.strict and any(each.unchecked for report in reports for each in report.kernels)
    return status or int(has_gaps or not all(reports))
