"""The binaries in a file, which is one itself or is a wheel."""

import stat
import zipfile
import zlib
from collections.abc import Callable
from email.parser import BytesParser
from functools import partial
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 1 << 30
MAX_TOTAL_BYTES = 4 << 30  # of a wheel's binaries, unpacked
MAX_SWELLING = 100  # that over the wheel's own size, once it passes _ALWAYS_ALLOWED
MAX_MEMBERS = 200_000
_ALWAYS_ALLOWED = 64 << 20
_LONGEST_METADATA = 1 << 16

_ELF = b"\x7fELF"
_OTHER_FORMATS = {
    "a Windows file": (b"MZ\x90\0", b"MZx\0"),
    "a macOS file": (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe"),
    "WebAssembly": (b"\0asm",),
    "a static library": (b"!<ar",),
}
_MODULES = (".so", ".pyd", ".dll", ".dylib")
_READS = "audit reads ELF libraries and programs for Linux, and wheels of them"


class Member(NamedTuple):
    name: str  # empty for the file itself
    size: int
    read: Callable[[], bytes]


class Contents(NamedTuple):
    members: list[Member]
    platforms: list[str]  # that a wheel's tags name, such as manylinux_2_28_x86_64


def _other_format(start: bytes) -> str | None:
    return next((name for name, signs in _OTHER_FORMATS.items() if start in signs), None)


def contents_of(path: Path) -> Contents:
    """Raises ValueError, with a message that goes on from the file's name, or OSError."""
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe could wait for ever
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        start = file.read(4)
    if start == _ELF:
        return Contents([_within_limit(Member("", path.stat().st_size, path.read_bytes))], [])
    if start[:2] != b"PK":
        raise ValueError(
            f"it is {_other_format(start) or ('of another format' if start else 'empty')}; {_READS}"
        )
    try:
        wheel = zipfile.ZipFile(path)
        return Contents(_members_of_wheel(wheel, path.stat().st_size), _platforms_of(wheel))
    except _DAMAGE as error:
        raise ValueError(f"the archive is damaged: {error}") from None


_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeError)


def _members_of_wheel(wheel: zipfile.ZipFile, size: int) -> list[Member]:
    if len(wheel.infolist()) > MAX_MEMBERS:
        raise ValueError(f"it holds more than {MAX_MEMBERS:,} files")
    if not any(name.endswith(".dist-info/WHEEL") for name in wheel.namelist()):
        raise ValueError(f"it is an archive, but no wheel; {_READS}")
    members, foreign = [], []
    for entry in wheel.infolist():
        # Python unpacks the other methods without any bound on what one read gives.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{entry.filename} is packed by another method than deflate")
        with wheel.open(entry) as file:
            start = file.read(4)
        if start == _ELF:
            members.append(
                _within_limit(Member(entry.filename, entry.file_size, partial(_unpack, wheel, entry)))
            )
        elif entry.filename.endswith(_MODULES) and (kind := _other_format(start)):
            foreign.append(f"{entry.filename} is {kind}")
        elif entry.filename.endswith(".so") and (b"\0" in start or not start.isascii()):
            raise ValueError(f"{entry.filename} is damaged: it does not start as an ELF file does")
    if foreign and not members:
        raise ValueError(f"{foreign[0]}; {_READS}")
    total = sum(each.size for each in members)
    if total > (limit := min(MAX_TOTAL_BYTES, max(_ALWAYS_ALLOWED, MAX_SWELLING * size))):
        raise ValueError(
            f"its binaries swell to {total >> 20:,} MiB; the limit for its size is {limit >> 20:,} MiB"
        )
    return members


def _platforms_of(wheel: zipfile.ZipFile) -> list[str]:
    name = min((each for each in wheel.namelist() if each.endswith(".dist-info/WHEEL")), key=len)
    with wheel.open(name) as file:
        tags = BytesParser().parsebytes(file.read(_LONGEST_METADATA)).get_all("Tag", [])
    return [str(tag).strip().rpartition("-")[2] for tag in tags]


def _within_limit(member: Member) -> Member:
    if member.size > MAX_FILE_BYTES:
        raise ValueError(
            f"{member.name or 'it'} has {member.size >> 20:,} MiB; the limit is {MAX_FILE_BYTES >> 20:,} MiB"
        )
    return member


def _unpack(wheel: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    try:
        with wheel.open(entry) as file:
            return file.read(entry.file_size)
    except _DAMAGE as error:
        raise ValueError(f"the archive is damaged: {error}") from None
