"""Reads what py-cpuinfo reports."""

from typing import Any

from kernelpick.hal.features import X86, table_for
from kernelpick.hal.model import Cpu
from kernelpick.hal.words import arch_named, features_named
from kernelpick.hal.x86 import not_enabled

# py-cpuinfo merges CPUID's bits, which ignore the OS, with Linux's words. One of these shows that
# the OS enabled the vector registers, or that Linux had a say.
_SIGNS_OF_OS_SUPPORT = {"osxsave", "nopl", "cpuid", "constant_tsc"}


def read_py_cpuinfo(info: dict[str, Any]) -> Cpu:
    """Its cache sizes are left out: some are totals, and some belong to another level."""
    machine, words, count = (
        info.get("arch_string_raw") or info.get("arch"),
        info.get("flags", []),
        info.get("count"),
    )
    if not isinstance(machine, str):
        raise ValueError("py-cpuinfo's JSON is damaged: it names no architecture")
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise ValueError("py-cpuinfo's JSON is damaged: 'flags' must be a list of strings")
    if count is not None and type(count) is not int:
        raise ValueError("py-cpuinfo's JSON is damaged: 'count' must be an integer")
    arch = arch_named({"ARM_8": "aarch64"}.get(machine, machine))
    present = features_named(arch, words)
    is_enabled = table_for(arch) is not X86 or not _SIGNS_OF_OS_SUPPORT.isdisjoint(words)
    if table_for(arch) is X86 and not words:
        raise ValueError("py-cpuinfo's JSON is cut short: it has no 'flags'")
    vendor, name = info.get("vendor_id_raw"), info.get("brand_raw")
    return Cpu(
        arch,
        present,
        unusable={} if is_enabled else not_enabled(present, xcr0=0),
        vendor=vendor if isinstance(vendor, str) else "",
        name=name if isinstance(name, str) else "",
        cores={"unknown": count or 0},
    )


def ask_py_cpuinfo() -> Cpu:
    """This machine, as py-cpuinfo sees it. Takes about a second, and starts processes."""
    try:
        import cpuinfo

        info = cpuinfo.get_cpu_info()
    except Exception as error:  # it raises a bare Exception on an architecture that it does not know
        raise ValueError(f"py-cpuinfo failed: {error}") from error
    return read_py_cpuinfo(info)
