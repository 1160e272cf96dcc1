"""What the tools need of the machine that they run on: programs, and a cache."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]

Command = Sequence[str | Path]


class SetupError(Exception):
    """Something is missing, or a step failed. The message says what."""


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise SetupError(f"{program} is missing; it is in Debian's package {package}")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Command, purpose: str, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Returns what the command printed. `purpose` follows "could not" in the error."""
    try:
        result = subprocess.run(
            command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise SetupError(f"could not {purpose}: {command[0]} did not start ({error.strerror})") from None
    if result.returncode:
        output = (result.stdout + result.stderr).rstrip()
        raise SetupError(f"could not {purpose} (status {result.returncode}):\n{output}")
    return result.stdout


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def cache() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EMULATE_CACHE") or user_cache / "kernelpick-emulate").resolve()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, recipe: object, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` fills once for each recipe, and again if it was interrupted."""
    folder = cache() / f"{name}-{digest(recipe)}"
    with locked(folder):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / ".complete").touch()
    return folder


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kernelpick-") as folder:
        yield Path(folder)


def write_script(path: Path, command: Command, env: Mapping[str, str]) -> None:
    """A program that runs `command` with its own arguments added."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n{exports}exec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
