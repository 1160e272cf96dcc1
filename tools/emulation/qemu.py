"""QEMU's user-mode emulators, which Debian links statically."""

import shutil
from pathlib import Path

from emulation import debian
from emulation.host import cached, scratch

_ARCHES = ("aarch64", "x86_64")


def emulator(suite: str, arch: str) -> Path:
    def fill(folder: Path) -> None:
        with scratch() as unpacked:
            debian.unpack(unpacked, suite, "amd64", ["qemu-user"])
            for each in _ARCHES:
                shutil.move(unpacked / f"usr/bin/qemu-{each}", folder)

    return cached(f"qemu-{suite}", _ARCHES, fill) / f"qemu-{arch}"
