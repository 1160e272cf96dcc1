"""The compilers that plug-ins are tried with. `tools/test` has only the usual one; CI installs the others."""

import os
import shlex
import shutil

import pytest
from emulation import host, toolchain
from emulation.profiles import PROFILES
from emulation.qemu import emulator

_EMULATE_CACHE = str(host.cache())  # before the tests move the user's cache

USUAL = "usual"
# Zig's Clang is recent enough for SME.
FOR_ARM = ["aarch64-linux-gnu-g++", "zig"]


def compilers(*others):
    return [USUAL, *(pytest.param(name, marks=pytest.mark.thorough) for name in others)]


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def use(compiler, monkeypatch, flags=""):
    if compiler == "zig":
        monkeypatch.setenv("EMULATE_CACHE", _EMULATE_CACHE)
        monkeypatch.setenv("CXX", shlex.quote(str(toolchain.compiler("aarch64-linux-gnu.2.28"))))
        flags += " -g0"
    elif compiler != USUAL:
        require(shutil.which(compiler), compiler)
        monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("CXXFLAGS", flags)


def qemu(monkeypatch):
    """The emulator for x86-64 that tools/emulate fetches."""
    monkeypatch.setenv("EMULATE_CACHE", _EMULATE_CACHE)
    return str(emulator(PROFILES["Haswell"].qemu, "x86_64"))
