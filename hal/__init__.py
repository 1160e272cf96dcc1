"""What a CPU can run: this machine's, or another's from a dump."""

from __future__ import annotations

import os

from kernelpick.hal.model import Cpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from kernelpick.hal.auditing.verdicts import Audit

# Each function imports what it needs, which keeps the first call of cpu() to milliseconds.

__all__ = ["Cpu", "audit", "common", "cpu", "from_cpuid", "from_hwcaps", "load", "parse"]

_detected: list[Cpu] = []


def cpu() -> Cpu:
    """This machine, as it was at the first call.

    >>> kernelpick.cpu().has("avx2", "fma")
    True
    """
    if not _detected:
        from kernelpick.hal.host import detect

        _detected.append(detect())  # threads that race here all return the first answer
    return _detected[0]


def load(path: str | os.PathLike[str]) -> Cpu:
    """Another machine, from a file that holds any dump that `parse` reads."""
    from kernelpick.hal.dumps import read_stream

    with open(os.fspath(path), "rb") as file:
        return read_stream(file, os.fsdecode(path))


def parse(text: str | bytes) -> Cpu:
    """Another machine, from our JSON, /proc/cpuinfo, lscpu, sysctl, py-cpuinfo's JSON or a CPUID dump.

    Anything else raises a ValueError that names the cause.
    """
    from kernelpick.hal.dumps import read_dump

    if not isinstance(text, str | bytes):
        raise TypeError(f"text must be str or bytes, not {type(text).__name__}; load() takes a path")
    return read_dump(text)


def from_cpuid(leaves: Mapping[tuple[int, int], Sequence[int]], xcr0: int) -> Cpu:
    """An x86 machine, from `{(leaf, subleaf): (eax, ebx, ecx, edx)}` and the value of XCR0."""
    from kernelpick.hal.x86 import decode_cpuid

    if not hasattr(leaves, "items"):
        raise TypeError(f"leaves must be a mapping, not {type(leaves).__name__}")
    checked = {}
    for key, registers in leaves.items():
        leaf, subleaf = _words("a key of leaves", key, count=2)
        checked[leaf, subleaf] = _words(f"leaves[{leaf:#x}, {subleaf}]", registers, count=4)
    if (0, 0) not in checked:
        raise ValueError("leaves must include (0, 0), which tells which of the others are valid")
    return decode_cpuid(checked, _word("xcr0", xcr0, bits=64))


def from_hwcaps(hwcap: int, hwcap2: int) -> Cpu:
    """An AArch64 machine, from the values of Linux's AT_HWCAP and AT_HWCAP2."""
    from kernelpick.hal.arm import decode_hwcaps

    return decode_hwcaps(_word("hwcap", hwcap, bits=64), _word("hwcap2", hwcap2, bits=64))


def common(cpus: Iterable[Cpu]) -> Cpu:
    """What every one of these machines can run. They must be of one architecture."""
    from kernelpick.hal.chips import shared_name
    from kernelpick.hal.fleet import intersect

    fleet = list(cpus)
    if not fleet:
        raise ValueError("cpus is empty: expected at least one Cpu")
    for member in fleet:
        if not isinstance(member, Cpu):
            raise TypeError(f"cpus must hold Cpu objects, not {type(member).__name__}")
    shared = intersect(fleet, "absent from some of the machines, or not usable there")
    return shared._replace(raw={"microarchitecture": shared_name(fleet)})


def audit(path: str | os.PathLike[str], cpu: Cpu | None = None) -> Audit:
    """Whether a library, a program or a wheel may hit an illegal instruction on a CPU, by default this one.

    It reads the machine code, for x86-64 or AArch64 Linux, and never loads or runs the file. The result's
    `features` are those that the file uses and the CPU lacks. Its `verdict` is "safe", "guarded" or "unsafe".
    A file that is damaged, too large or of another format raises ValueError. Needs the extra `audit`.
    """
    from kernelpick.hal.auditing.process import scan
    from kernelpick.hal.auditing.verdicts import judge

    if not (cpu is None or isinstance(cpu, Cpu)):
        raise TypeError(f"cpu must be a Cpu, such as kernelpick.hal.load returns, not {type(cpu).__name__}")
    return judge(scan(path), cpu or _this_machine())


_this_machine = cpu


def _word(name: str, value: Any, bits: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name}: expected an integer, not {type(value).__name__}")
    if not 0 <= int(value) < 1 << bits:
        raise ValueError(f"{name}: expected an unsigned {bits}-bit integer, not {int(value):#x}")
    return int(value)


def _words(name: str, values: Any, count: int) -> list[int]:
    if not hasattr(values, "__len__"):
        raise TypeError(f"{name}: expected {count} integers, not {type(values).__name__}")
    if len(values) != count:
        raise ValueError(f"{name}: expected {count} integers, not {len(values)}")
    return [_word(name, value, bits=32) for value in values]
