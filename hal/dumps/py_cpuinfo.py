"""Reads what py-cpuinfo reports."""

from typing import Any

from kernelpick.hal.features import ARM, X86, table_for
from kernelpick.hal.macos import APPLE_BASELINE
from kernelpick.hal.model import Cpu, not_listed
from kernelpick.hal.words import HIDDEN_BY_LINUX, arch_named, check_not_emulated, features_named
from kernelpick.hal.x86 import not_enabled

# py-cpuinfo merges CPUID's bits, which ignore the OS, with Linux's words. One of these shows that
# Linux had a say.
_SIGNS_OF_LINUX = {"nopl", "cpuid", "constant_tsc"}
_BITS_READ = ("1.0.", "7.0.ebx", "7.0.ecx", "80000001.")  # by py-cpuinfo itself


def _x86_features(arch: str, words: set[str]) -> tuple[set[str], dict[str, str]]:
    """Those that are present, and the reasons against any."""
    if not words:
        raise ValueError("py-cpuinfo's JSON is cut short: it has no 'flags'")
    untold = {name for name, feature in X86.items() if not feature.bit.startswith(_BITS_READ)}
    if "asimd" in words and "sse2" in words:  # emulated: CPUID's bits, and the words of an Arm host
        untold |= X86.keys() & ARM.keys()
        words = words - ARM.keys() - _SIGNS_OF_LINUX
    else:
        check_not_emulated(arch, words)
    present, is_linux = features_named(arch, words), not _SIGNS_OF_LINUX.isdisjoint(words)
    unusable = not_listed(arch, present, HIDDEN_BY_LINUX if is_linux else untold)
    return present, unusable | ({} if is_linux or "osxsave" in words else not_enabled(present, xcr0=0))


def _other_features(arch: str, words: set[str], name: str) -> tuple[set[str], dict[str, str]]:
    if words:
        check_not_emulated(arch, words)
        return features_named(arch, words), {}
    # On macOS and Windows it finds no Arm features at all.
    present = (APPLE_BASELINE if name.startswith("Apple") else {"neon"}) if arch == "aarch64" else set()
    return present, not_listed(arch, present, table_for(arch))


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
    vendor, name = (
        text if isinstance(text := info.get(key), str) else "" for key in ("vendor_id_raw", "brand_raw")
    )
    if table_for(arch) is X86:
        present, unusable = _x86_features(arch, set(words))
    else:
        present, unusable = _other_features(arch, set(words), name)
    return Cpu(
        arch,
        present,
        unusable=unusable,
        vendor=vendor,
        name=name,
        cores={"unknown": count or 0},
        raw={key: str(info[key])[:64] for key in ("family", "model") if type(info.get(key)) is int}
        | ({"flags": " ".join(words)[:20_000]} if table_for(arch) is X86 else {}),
    )


def ask_py_cpuinfo() -> Cpu:
    """This machine, as py-cpuinfo sees it. Takes about a second, and starts processes."""
    try:
        import cpuinfo

        info = cpuinfo.get_cpu_info()
    except Exception as error:  # it raises a bare Exception on an architecture that it does not know
        raise ValueError(f"py-cpuinfo failed: {error}") from error
    return read_py_cpuinfo(info)
