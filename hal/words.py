"""Decodes lists of feature names, as Linux, macOS and py-cpuinfo print them."""

from __future__ import annotations

from kernelpick.hal.features import X86, lookup, table_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_ARCHES_BY_PREFIX = {
    "x86_64": ("x86_64", "amd64", "x64"),
    "i686": ("x86", "i386", "i486", "i586", "i686"),
    "aarch64": ("aarch64", "arm64"),
    "arm": ("arm",),
}


def arch_named(machine: str) -> str:
    """Our name for an architecture, from the one that an OS uses."""
    machine = machine.strip().lower()
    matches = (arch for arch, prefixes in _ARCHES_BY_PREFIX.items() if machine.startswith(prefixes))
    return next(matches, machine or "unknown")


def features_named(arch: str, words: Iterable[str]) -> set[str]:
    """The architecture matters: on x86, "sme" is AMD's memory encryption."""
    table = table_for(arch)
    names = {name for name in map(lookup, set(words)) if name and name in table}
    # On x86 these words may mean Zhaoxin's own cipher instructions, so only CPUID can vouch for Intel's.
    return names - {"sm3", "sm4"} if table is X86 else names
