"""Which chip a machine has, by archspec's database, and its compiler flags. It never decides what runs."""

import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import archspec.cpu
from archspec.cpu.schema import TARGETS_JSON

from kernelpick.hal.features import lookup, table_for
from kernelpick.hal.identity import core_of
from kernelpick.hal.model import Cpu, is_open
from kernelpick.hal.other_features import cpuid_words

Target = Any  # archspec's Microarchitecture

_RISCV_NAMES = {"sifive,u74-mc": "u74mc", "spacemit,x60": "x60", "Spacemit(R) X60": "x60"}

# What a target's flags switch on beyond the features that archspec lists for it and its ancestors, by the
# macros of GCC 12 and 14 and Clang 14 to 22. A target that is not here is unchecked, and is passed over.
_ALSO_SWITCHED_ON = {
    **dict.fromkeys(("x86_64", "x86_64_v2", "x86_64_v3", "x86_64_v4", "nocona", "core2", "nehalem"), ""),
    **dict.fromkeys(
        ("westmere", "sandybridge", "ivybridge", "haswell", "broadwell", "skylake", "mic_knl"), ""
    ),
    **dict.fromkeys(("skylake_avx512", "cannonlake", "cascadelake", "icelake", "alderlake", "arrowlake"), ""),
    **dict.fromkeys(
        ("arrowlake_s", "bulldozer", "piledriver", "steamroller", "zen2", "zen3", "zen4", "zen5"), ""
    ),
    **dict.fromkeys(("aarch64", "armv8.2a", "thunderx2", "cortex_a72", "neoverse_n1", "neoverse_v3ae"), ""),
    **dict.fromkeys(("ampere1", "ampere1a", "olympus", "m1", "m2", "m3"), ""),
    "sapphirerapids": "avx512_fp16 avx_vnni",
    "k10": "popcnt",
    "excavator": "rdrand",
    "zen": "adx rdrand sha",
    "armv8.1a": "crc32 lse rdm",
    "armv8.3a": "fcma jscvt rcpc",
    "armv8.4a": "dotprod",
    "armv8.5a": "frint",
    "armv8.6a": "bf16 i8mm",
    "armv9.0a": "fhm sve2",
    "armv9.2a": "sve_bf16 sve_i8mm",
    "a64fx": "pmull",
    "neoverse_v1": "sm4",
    "neoverse_v2": "sve_bitperm",
    "neoverse_n2": "sve_bitperm",
    "m4": "sve2",  # which no M4 has, so it gets the M3's flags
}
# Some compilers switch these on too, though the chips seldom offer them. A suffix or a flag takes each back.
_WITH_MTE = ("neoverse_v2", "neoverse_n2", "neoverse_v3ae", "ampere1a", "olympus")
_WITH_VP2INTERSECT = "sapphirerapids"


def _depth(target: Target) -> tuple[int, int]:
    return len(target.ancestors), len(target.features)


def _lineage(name: str) -> list[Target]:
    target = archspec.cpu.TARGETS[name]
    return sorted([target, *target.ancestors], key=_depth, reverse=True)


def _raw_words(cpu: Cpu) -> Callable[[str], bool] | None:
    """A test for those of Linux's words that our own table lacks. None if the source keeps no words."""
    if "flags" in cpu._raw:
        return set(cpu._raw["flags"].split()).__contains__
    if listed := [
        text for key, text in cpu._raw.items() if key.startswith("machdep.cpu.") and "features" in key
    ]:
        words = set(" ".join(listed).lower().split())
        for darwin, linux in TARGETS_JSON["conversions"]["darwin_flags"].items():
            words.update(linux.split() if words.issuperset(darwin.split()) else ())
        return words.__contains__
    if bits := cpuid_words(cpu):  # a bit in a leaf that was not recorded is taken to be set
        return lambda word: bits.get(word, True)
    return (lambda _: True) if "hwcap" in cpu._raw else None


def _fitting(cpu: Cpu, vendor: str, has_word: Callable[[str], bool]) -> list[Target]:
    listed = cpu._raw.get("flags", "").split()

    def has(word: str) -> bool:
        if (name := lookup(word)) not in table_for(cpu.arch):
            return has_word(word)
        # Linux's word may be too ambiguous for us to run code on, and still tell the chip.
        return name in cpu.features or (word in listed and is_open(cpu.why_not(word)))

    return [
        each
        for each in archspec.cpu.TARGETS.values()
        if each.family.name == cpu.arch
        and each.vendor in (vendor, "generic")
        and all(map(has, each.features))
    ]


def name_of(cpu: Cpu) -> str | None:
    """As archspec would on that machine: the latest target of its vendor whose features it has."""
    if (agreed := cpu._raw.get("microarchitecture")) is not None:
        return agreed if agreed in archspec.cpu.TARGETS else None
    if cpu.arch == "x86_64":
        return _x86_name(cpu)
    if cpu.arch == "aarch64":
        return _arm_name(cpu)
    if match := re.match(r"POWER(\d+)", cpu.name):
        names = [f"power{match[1]}le"] * cpu.arch.endswith("le") + [f"power{match[1]}"]
        return next((name for name in names if name in archspec.cpu.TARGETS), None)
    return _RISCV_NAMES.get(cpu._raw.get("uarch", cpu.name))


def _x86_name(cpu: Cpu) -> str | None:
    if not (cpu.vendor and (has_word := _raw_words(cpu))):
        return None
    fitting = _fitting(cpu, cpu.vendor, has_word)
    level = max((each for each in fitting if each.vendor == "generic"), key=_depth)
    # An older chip's name would understate a machine that lacks just some small feature of its own.
    return str(max((each for each in fitting if each > level), key=_depth, default=level).name)


def nearest_chip(cpu: Cpu) -> str | None:
    """For an x86 machine whose name is just its level, as when a hypervisor hides some system feature."""
    fitting = [each for each in _fitting(cpu, cpu.vendor, lambda _: True) if each.vendor != "generic"]
    name = cpu.microarchitecture or ""
    later = [each for each in fitting if name.startswith("x86_64") and each > archspec.cpu.TARGETS[name]]
    return max(later, key=_depth).name if later else None


def _arm_name(cpu: Cpu) -> str | None:
    if match := re.match(r"Apple (?:M(\d{1,3})|processor)", cpu.name):
        names = (f"m{number}" for number in range(int(match[1] or 1), 0, -1))
        return next((name for name in names if name in archspec.cpu.TARGETS), None)
    if not ((core := core_of(cpu)) and (has_word := _raw_words(cpu))):
        return None
    vendor = TARGETS_JSON["conversions"]["arm_vendors"].get(f"{core[0]:#04x}", "")
    fitting = [each for each in _fitting(cpu, vendor, has_word) if each.vendor != "generic"]
    same_part = [each for each in fitting if each.cpu_part == f"{core[1]:#05x}"]
    return str(max(same_part or fitting, key=_depth).name) if fitting else "aarch64"


def shared_name(cpus: Iterable[Cpu]) -> str:
    """The latest target that all are, or descend from. Empty if one of them has no name."""
    names = {cpu.microarchitecture for cpu in cpus}
    first, *others = [_lineage(name) if name else [] for name in sorted(names, key=str)]
    return next((each.name for each in first if all(each in lineage for lineage in others)), "")


def flags_of(cpu: Cpu, gcc: str) -> list[str]:
    """For that GCC: archspec's flags for the chip, or for its latest ancestor that is safe here."""
    name = cpu.microarchitecture
    for target in _lineage(name) if name else []:
        if target.name in _ALSO_SWITCHED_ON and _has_all_of(cpu, target):
            try:
                with warnings.catch_warnings(action="ignore"):
                    return _taken_back(cpu, target, target.optimization_flags("gcc", gcc).split())
            except archspec.cpu.UnsupportedMicroarchitecture:
                continue
    return []


def _has_all_of(cpu: Cpu, target: Target) -> bool:
    words = {word for each in _lineage(target.name) for word in _ALSO_SWITCHED_ON.get(each.name, "").split()}
    names = {lookup(word) for word in (*target.features, *words)}
    return names & table_for(cpu.arch).keys() <= cpu.features


def _taken_back(cpu: Cpu, target: Target, flags: list[str]) -> list[str]:
    first, *rest = flags
    if target.name in _WITH_MTE and "mte" not in cpu.features:
        first += "+nomemtag"
    if target.name == _WITH_VP2INTERSECT and "avx512_vp2intersect" not in cpu.features:
        rest.append("-mno-avx512vp2intersect")
    # Code for one length of vector is wrong at any other, and a process may change its length.
    return [first, *(each for each in rest if not each.startswith("-msve-vector-bits"))]
