"""The command tools/emulate."""

import argparse
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from emulation import arm, x86
from emulation.features import assert_features
from emulation.host import PROJECT, SetupError, say
from emulation.launcher import Guest, launcher
from emulation.profiles import LENGTHS, PROFILES, RUNS

_USAGE = """tools/emulate PROFILE [--svl BITS] [--python PATH] {pytest,verify,python} [ARGUMENT ...]
       tools/emulate all [--python PATH]"""
_COMMANDS = {"pytest": ["-m", "pytest"], "verify": ["-m", "kernelpick", "verify"], "python": []}
_LONGEST_RUN = 600  # seconds, so that a hung emulator fails CI with a name


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our own options, and the command with its arguments."""
    table = "".join(f"\n  {each.name:15} {each.features:36} like {each.like}" for each in PROFILES.values())
    parser = argparse.ArgumentParser(
        prog="tools/emulate",
        usage=_USAGE,
        description="Builds this checkout, and runs it on an emulated CPU. `all` tests every profile.",
        epilog=f"profiles:{table}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("profile", metavar="PROFILE", choices=[*PROFILES, "all"], help="see below")
    parser.add_argument(
        "--svl",
        type=int,
        metavar="BITS",
        choices=LENGTHS,
        help="the vectors' length, 128 to 2048: SME's streaming length (default: 512), or else SVE's",
    )
    parser.add_argument(
        "--python", metavar="PATH", help="for x86: a Python that has kernelpick (default: build into .venv)"
    )
    starts = (at for at, word in enumerate(words) if word in _COMMANDS and words[at - 1] != "--python")
    start = next(starts, len(words))
    (args, unknown), command = parser.parse_known_args(words[:start]), words[start:]
    profile = PROFILES.get(args.profile)
    if profile and not command:
        parser.error(
            "say what to run: pytest, verify or python" + (f", not {unknown[0]!r}" if unknown else "")
        )
    if not profile and command:
        parser.error(f"`all` runs its own tests; name one profile to run {command[0]}")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if args.svl and not (profile and profile.lengths):
        parser.error("--svl is for one profile with SME or SVE")
    if args.svl and profile and args.svl not in profile.lengths:
        parser.error(f"{profile.name} has only the lengths {sorted(profile.lengths)}")
    if args.python and profile and profile.arch != "x86_64":
        parser.error("--python is for the x86 profiles")
    if profile and profile.lengths:
        args.svl = args.svl or profile.lengths[0]
    return args, command


def _guest(arch: str, python: str | None) -> Guest:
    return arm.guest() if arch == "aarch64" else x86.guest(python)


def _run_one(args: argparse.Namespace, command: list[str]) -> int:
    profile = PROFILES[args.profile]
    python = launcher(_guest(profile.arch, args.python), profile, args.svl)
    say(f"{profile.name}: {assert_features(python, profile, args.svl)}")
    arguments = [*_COMMANDS[command[0]], *command[1:]]
    words = [word for before, word in pairwise(command) if before not in ("-k", "-m", "--junitxml")]
    names_tests = any(word and os.path.exists(word.partition("::")[0]) for word in words)
    if command[0] == "pytest" and Path.cwd() == PROJECT and not names_tests:
        arguments.append("tests/emulated")  # the whole suite would take hours
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and a program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(python, [str(python), *arguments])


def _run_all(args: argparse.Namespace) -> int:
    guests = {arch: _guest(arch, args.python) for arch in ("aarch64", "x86_64")}

    def passes(name: str, svl: int | None, tests: str) -> bool:
        profile, start = PROFILES[name], time.monotonic()
        try:
            python = launcher(guests[profile.arch], profile, svl)
            cpu = assert_features(python, profile, svl)
            result = subprocess.run(
                [str(python), "-m", "pytest", "--quiet", tests],
                cwd=PROJECT,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=_LONGEST_RUN,
            )
        except (SetupError, subprocess.TimeoutExpired) as error:
            say(f"FAILED {name}: {error}")
            return False
        if result.returncode:
            say(f"FAILED {name} ({cpu}), with the status {result.returncode}:\n{result.stdout}")
        else:
            say(f"passed {name} ({cpu}) in {time.monotonic() - start:.0f} s")
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(passes, *zip(*RUNS, strict=True)))
    say(f"{passed} of {len(RUNS)} runs passed")
    return 0 if passed == len(RUNS) else 1


def main(words: list[str]) -> int:
    args, command = _parse(words)
    return _run_one(args, command) if command else _run_all(args)
