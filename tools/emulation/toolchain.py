"""The cross compiler: Zig's Clang, which brings every target's C and C++ libraries."""

import importlib.util
import sys
import tomllib
from pathlib import Path
from typing import Any

from emulation.host import PROJECT, SetupError, cache, cached, run, say, write_script

_ZIG = "ziglang>=0.17,<0.18"


def pyproject() -> dict[str, Any]:
    return tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))


def build_python() -> Path:
    """A Python for this machine that has pip, Zig and what setup.py needs."""
    wanted = [*pyproject()["build-system"]["requires"], _ZIG]

    def fill(folder: Path) -> None:
        if not importlib.util.find_spec("ensurepip"):
            raise SetupError("Python's ensurepip is missing; it is in Debian's package python3-venv")
        say("Fetching the cross compiler")
        run([sys.executable, "-m", "venv", folder], "make a virtual environment")
        run([folder / "bin/python", "-m", "pip", "install", "--quiet", *wanted], "fetch the cross compiler")

    return cached("toolchain", (wanted, sys.version, sys.base_prefix), fill) / "bin/python"


def compiler(target: str) -> Path:
    """A program that stands in for `c++`."""
    (zig,) = build_python().parents[1].glob("lib/python*/site-packages/ziglang/zig")
    # Zig compiles its C++ library on the first link, so its cache must not move with XDG_CACHE_HOME.
    env = dict.fromkeys(["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"], str(cache() / "zig"))
    # At -O0 Zig would add a sanitiser, whose calls streaming code cannot make.
    command = [str(zig), "c++", "-target", target, "-fno-sanitize=undefined"]
    folder = cached(target, (command, env), lambda folder: write_script(folder / "c++", command, env))
    return folder / "c++"
