"""The command `run`: a program under QEMU, as another machine."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from kernelpick import hal
from kernelpick._cli.hardware import read_cpu
from kernelpick._cli.output import harmless
from kernelpick.hal.features import table_for

# These only start another program.
_STARTERS = {
    "sh",
    "bash",
    "dash",
    "zsh",
    "ksh",
    "fish",
    "env",
    "timeout",
    "nice",
    "nohup",
    "taskset",
    "stdbuf",
}
_STARTERS |= {"time", "xargs", "sudo", "setsid", "chrt", "numactl", "make", "uv", "tox", "nox"}
_MOST_SCRIPTS = 4  # each the interpreter of the last, as in Linux


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "run",
        help="run a program under QEMU, as another machine of this architecture",
        usage="kernelpick run --cpu DUMP -- COMMAND...",
        epilog="Programs that COMMAND starts in turn run on the real CPU. The status is the program's own.",
    )
    parser.add_argument("--cpu", metavar="DUMP", required=True, help="a dump of the machine")
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    parser.set_defaults(run=_run)


def _program(words: list[str]) -> list[str]:
    """QEMU searches no path and reads no "#!". What it runs by exec leaves the emulator."""
    for _ in range(_MOST_SCRIPTS + 1):
        if not (path := shutil.which(words[0])):
            raise ValueError(f"{words[0]}: no such program, or it is not executable")
        if starters := {Path(path).name, Path(path).resolve().name} & _STARTERS:
            raise ValueError(
                f"the command goes through {min(starters)}, whose programs would run on the real CPU; "
                f"name the program itself, as in: {sys.executable} -m pytest"
            )
        with open(path, "rb") as file:
            line = file.readline(256)
        if line.startswith(b"\x7fELF"):
            return [os.path.abspath(path), *words[1:]]
        if not line.startswith(b"#!"):
            raise ValueError(f"{words[0]} is neither an ELF program nor a script that starts with #!")
        interpreter = os.fsdecode(line[2:]).split() or ["sh"]
        is_searched = Path(interpreter[0]).name == "env" and interpreter[1:]
        words = [
            *(word for word in interpreter[bool(is_searched) :] if word != "-S" or not is_searched),
            path,
            *words[1:],
        ]
    raise ValueError(f"{words[0]}: too many scripts lead to each other")


def _say(text: str) -> None:
    print(f"kernelpick: {harmless(text)}", file=sys.stderr, flush=True)


def _run(args: argparse.Namespace) -> int:
    from kernelpick.hal.qemu import emulation_of, find_qemu

    cpu, arch = read_cpu(args.cpu), hal.cpu().arch
    if sys.platform != "linux" or arch not in ("x86_64", "aarch64"):
        raise ValueError(
            "QEMU runs single programs only on Linux, and this command only on x86-64 and AArch64"
        )
    if cpu.arch != arch:
        raise ValueError(f"{args.cpu} is {cpu.arch}, but this machine's programs are for {arch}")
    program = _program(args.command)
    command, given = emulation_of(cpu, find_qemu(arch))

    if lacking := [name for name in table_for(arch) if name in cpu.features - given.features]:
        _say(f"QEMU cannot give {' '.join(lacking)}, so code for these is not tried, or crashes only here")
    if extra := [name for name in table_for(arch) if name in given.features - cpu.features]:
        _say(f"QEMU cannot hide {' '.join(extra)}, so code for these would crash only on the real machine")
    for name in ("sve_bits", "sme_bits"):
        if (wanted := getattr(cpu, name)) and (bits := getattr(given, name)) and bits != wanted:
            _say(f"QEMU gives {name} {bits}, and the machine has {wanted}")
    _say(f"emulating {program[0]}; any program that it starts runs on the real CPU")
    os.execv(command[0], [*command, *program])
