"""The command `tune`."""

from __future__ import annotations

import argparse
from typing import Any

from kernelpick._cli.kernels import add_plugin_option, find_ops
from kernelpick._cli.output import harmless, print_json, progress_bar


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "tune",
        help="time the kernels, and remember the winners",
        epilog="Winners hold for one number of threads, which KERNELPICK_THREADS sets. "
        "KERNELPICK_TUNING names another file to keep them in, or is 'off'.",
    )
    parser.add_argument("ops", nargs="*", metavar="OP", help="all ops, if none is named")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--trace", metavar="FILE", help="time a saved trace's calls, not standard shapes")
    source.add_argument("--forget", action="store_true", help="remove the stored winners instead")
    add_plugin_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=lambda args: _forget(args) if args.forget else _tune(args))


def _tune(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from kernelpick.registry.tuning.tuner import tune_ops

    ops = find_ops(args.ops, args.plugin)
    with progress_bar() as bar:
        task = bar.add_task("", total=None)
        try:
            report = tune_ops(
                ops if args.ops else [],
                args.trace,
                lambda text: bar.update(task, description=harmless(text), refresh=True),
            )
        except TypeError as error:
            raise ValueError(error) from None
    if args.json:
        print_json(asdict(report))
    else:
        print(harmless(str(report)))
    return int(any(each.status == "failed" for ranking in report.rankings for each in ranking.kernels))


def _forget(args: argparse.Namespace) -> int:
    from kernelpick.registry.tuning.tuner import forget, stored_ops

    # An op that a script defined is known here only from the file.
    find_ops(sorted(set(args.ops) - stored_ops()), args.plugin)
    path, count = forget(args.ops)
    if args.json:
        print_json({"path": path, "forgotten": count})
    else:
        print(harmless(f"Winners forgotten: {count}, in {path}"))
    return 0
