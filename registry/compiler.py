"""Compiles a plug-in's source with the user's compiler, once for each content."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from kernelpick import hal
from kernelpick._include import get_include
from kernelpick.registry.errors import CompileError

SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx")

# The same rules as for the built-in kernels: baseline code, and no fused multiply-add but those written.
_FLAGS = ["-std=c++20", "-O3", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden"]
_FLAGS += ["-Werror=psabi", "-Werror=return-type"]  # either mistake would crash


def compiled(source: Path) -> Path:
    """The shared library for `source`, which must be an absolute path."""
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    flags = [*_FLAGS, *shlex.split(os.environ.get("CXXFLAGS", ""))]
    command = [*compiler, *flags, "-I", get_include(), str(source)]

    # The preprocessed text covers every header too, ours and the user's.
    recipe = repr([compiler, flags, hal.cpu().arch]).encode()
    content = recipe + _run([*compiler, "--version"], source) + _run([*command, "-E", "-P"], source)
    library = user_cache_path("kernelpick") / "plugins" / f"{hashlib.sha256(content).hexdigest()[:32]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        # Processes that race each build a copy of their own, and a rename shows only whole files.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, library.name)
            _run([*command, "-shared", "-o", str(built)], source)
            built.replace(library)
    return library


def _run(command: list[str], source: Path) -> bytes:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise ValueError(
            f"cannot compile {source}: the compiler {command[0]!r} did not start ({error.strerror}); "
            "install GCC or Clang, or set CXX"
        ) from None
    if result.returncode:
        raise CompileError(f"{source} does not compile:\n{result.stderr.decode(errors='replace').rstrip()}")
    return result.stdout
