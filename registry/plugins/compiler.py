"""Compiles a plug-in's source with the user's compiler, once for each content."""

import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from kernelpick import hal
from kernelpick._include import get_include
from kernelpick.registry.errors import CompileError
from kernelpick.registry.plugins import libraries
from kernelpick.registry.plugins.targets import Target

# The same rules as for the built-in kernels: baseline code, and no fused multiply-add but those written.
_FLAGS = ["-std=c++20", "-O3", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden"]
_FLAGS += ["-Werror=psabi", "-Werror=return-type"]  # either mistake would crash
_ARCHES = {"x86_64": b"#define __x86_64__ ", "aarch64": b"#define __aarch64__ "}

# The plug-in itself cannot be the trial: a mistake in its SME code would pass for the compiler's.
_SME_TRIAL = """
#include <kernelpick/sme.h>
static_assert(KP_SME);
KP_SME_BEGIN("sme2")
static void work(float* const& data) KP_STREAMING __arm_inout("zt0") {
  const svbool_t all = svptrue_b32();
  const svfloat32x4_t four = svld1_x4(svptrue_c32(), data);
  svzero_za();
  svldr_zt(0, data);
  svmopa_za32_m(0, all, all, svget4(four, 0), svld1(all, data));
  svmla_za32_vg1x4(0, four, four);
  svst1_hor_za32(0, 0, all, data);
}
KP_SME_END
void enter(float* data) { kp::call_streaming<work>(data); }
"""


class Build(ExitStack):
    """The libraries of one source, given by its absolute path. They may be gone after the `with` block."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        named = os.environ.get("CXX", "")
        self._compiler = (
            [named] if os.path.isfile(named) else _words("CXX") or ["c++"]
        )  # a path may have spaces
        self._source, self._flags = source, [*_FLAGS, *_words("CXXFLAGS")]
        self._text = self._preprocess([])
        self.arch = next((arch for arch, macro in _ARCHES.items() if macro in self._text), "")
        may_have_sme = b"#define KERNELPICK_SME_H_" in self._text and self.arch == "aarch64"
        if may_have_sme and not any("KP_SME_COMPILES" in word for word in self._command()):
            self._flags.append(f"-DKP_SME_COMPILES={_builds_sme(*self._command()):d}")
            self._text = self._preprocess([])
        self._version = _run([*self._compiler, "--version"], source)

    def baseline(self) -> Path:
        return self._library([], self._text)

    def for_targets(self, targets: Sequence[Target]) -> dict[Target, Path]:
        with ThreadPoolExecutor(hal.cpu().usable_cores) as pool:
            return dict(zip(targets, pool.map(self._for_target, targets), strict=True))

    def _for_target(self, target: Target) -> Path:
        flags = target.flags(is_clang=b"#define __clang__ " in self._text)
        try:
            return self._library(flags, self._preprocess(flags))
        except CompileError as error:
            raise CompileError(f"for the target {target.name}, {error}") from None

    def _command(self, *more: str) -> list[str]:
        return [*self._compiler, *self._flags, "-I", get_include(), *more]

    def _preprocess(self, flags: list[str]) -> bytes:
        """The text covers every header too, ours and the user's. -dD keeps the macros in it."""
        return _run(self._command(*flags, str(self._source), "-E", "-P", "-dD"), self._source)

    def _library(self, flags: list[str], text: bytes) -> Path:
        recipe = repr([self._compiler, [*self._flags, *flags], hal.cpu().arch]).encode()
        key = hashlib.sha256(recipe + self._version + text).hexdigest()[:32]
        if library := libraries.find(key):
            return library
        # Windows cannot delete a library that is loaded.
        folder = self.enter_context(
            tempfile.TemporaryDirectory(prefix="kernelpick-", ignore_cleanup_errors=True)
        )
        built = Path(folder, f"{key}.so")
        _run(self._command(*flags, str(self._source), "-shared"), self._source, output=built)
        return libraries.keep(key, built)


def _words(variable: str) -> list[str]:
    """Splits it as a shell would. On Windows, or beside a drive's letter, a backslash escapes only `"`."""
    text = os.environ.get(variable, "")
    for_windows = os.name == "nt" or re.search(r"[A-Za-z]:\\", text)
    # No variable can hold a NUL, so that stands for an escaped quote meanwhile.
    lexer = shlex.shlex(text.replace('\\"', "\0") if for_windows else text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if for_windows else "\\"
    try:
        return [word.replace("\0", '"') for word in lexer]
    except ValueError as error:
        raise ValueError(f"{variable} cannot be split into words ({str(error).lower()}): {text}") from None


@cache
def _builds_sme(*command: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="kernelpick-") as folder:
        trial = Path(folder, "trial.cpp")
        trial.write_text(_SME_TRIAL)
        # A warning must not decide, and with LTO no code would be generated yet.
        more = ["-DKP_SME_COMPILES=1", "-w", "-fno-lto", "-c", str(trial)]
        try:
            _run([*command, *more], trial, output=trial.with_suffix(".o"))
        except CompileError:
            return False
    return True


def _run(command: list[str], source: Path, output: Path | None = None) -> bytes:
    command = [*command, "-o", str(output)] if output else command
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise ValueError(
            f"cannot compile {source}: the compiler '{command[0]}' did not start ({error.strerror}); "
            "install GCC or Clang, or set CXX"
        ) from None
    if result.returncode or (output and not output.exists()):  # with SIGCHLD ignored, the status is lost
        raise CompileError(f"{source} does not compile:\n{result.stderr.decode(errors='replace').rstrip()}")
    return result.stdout
