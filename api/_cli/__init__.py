"""The command line. Its modules import NumPy only inside the commands that need it."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import kernelpick
from kernelpick._cli import (
    audit,
    bench,
    compile,
    fleet,
    hardware,
    kernels,
    new,
    onnx,
    report,
    run,
    tune,
    verify,
)
from kernelpick._cli.output import harmless
from kernelpick.registry.errors import CompileError


class _StoreOnce(argparse.Action):
    """argparse's own action keeps an option's last value, and drops the others in silence."""

    is_given = False

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, option: str | None = None
    ) -> None:
        if option and self.is_given and value != (earlier := getattr(args, self.dest)):
            parser.error(f"{option} takes one value, but is given twice: {earlier} and {value}")
        self.is_given = True
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)  # for every argument that names no action

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see '{self.prog} --help')")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print("kernelpick", kernelpick.__version__)
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, 1 for a failed check or a missing feature, or 2 for the user's mistake."""
    parser = _Parser(prog="kernelpick", description="What this CPU can run, and which kernel a call gets.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (hardware, fleet, audit, run, report, kernels, bench, onnx, verify, tune, new, compile):
        module.add_commands(commands)
    try:
        args, rest = parser.parse_known_args(argv)
        if rest and ("arguments" not in args or any(word.startswith("-") for word in rest)):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        elif rest:  # argparse stops collecting at the first option
            args.arguments += rest
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough; keep Python's last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        if not isinstance(error, CompileError):  # a compiler's report needs its lines
            message = " ".join(message.splitlines())
        print(f"kernelpick: {harmless(message) or 'out of memory'}", file=sys.stderr)
        return 2
    return status
