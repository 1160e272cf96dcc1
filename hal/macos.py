"""Decodes macOS's sysctl values, whether probed or read from a dump."""

from __future__ import annotations

from kernelpick.hal.arm import vector_bits
from kernelpick.hal.features import ARM
from kernelpick.hal.model import NOT_ENABLED, Cpu
from kernelpick.hal.words import features_named
from kernelpick.hal.x86 import ALL_STATE, AVX512_STATE, not_enabled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

OPTIONAL = "hw.optional."
VERSION = "kern.osproductversion"
WORD_LISTS = ("machdep.cpu.features", "machdep.cpu.leaf7_features", "machdep.cpu.extfeatures")
ARM_KEYS = {
    name: [f"{OPTIONAL}arm.{key}" if key[0].isupper() else OPTIONAL + key for key in feature.macos]
    for name, feature in ARM.items()
}
_SME_BYTES = "hw.optional.arm.sme_max_svl_b"
_CACHE_KEYS = {"l1d": "l1dcachesize", "l1i": "l1icachesize", "l2": "l2cachesize", "l3": "l3cachesize"}
_LEVELS = [f"hw.perflevel{level}." for level in range(4)]  # fastest first

# What the probe asks for.
NUMBER_KEYS = [
    *(key for keys in ARM_KEYS.values() for key in keys),
    *(prefix + key for prefix in ("hw.", _LEVELS[0]) for key in _CACHE_KEYS.values()),
    *(prefix + "logicalcpu" for prefix in ("hw.", *_LEVELS)),
    _SME_BYTES,
    "hw.optional.avx512f",
    "sysctl.proc_translated",
]
TEXT_KEYS = [VERSION, "machdep.cpu.brand_string", *(level + "name" for level in _LEVELS)]


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def corrupts_avx512(version: str) -> bool:
    """Before 12.2, macOS could lose the AVX-512 mask registers."""
    return [_number(part) for part in version.split(".")[:2]] < [12, 2]


def with_topology(cpu: Cpu, values: Mapping[str, str]) -> Cpu:
    cores = {"performance": 0, "efficiency": 0}
    for level in _LEVELS:
        name = values.get(level + "name", "Performance" if level == _LEVELS[0] else "Efficiency")
        kind = "efficiency" if name == "Efficiency" else "performance"
        cores[kind] += _number(values.get(level + "logicalcpu", ""))
    if not any(cores.values()):
        count = values.get("hw.logicalcpu") or values.get("machdep.cpu.thread_count", "")
        cores = {"unknown" if cpu.arch == "aarch64" else "performance": _number(count)}
    # On Apple's own chips, the keys directly under "hw." describe the efficiency cores.
    prefix = _LEVELS[0] if _LEVELS[0] + "l1dcachesize" in values else "hw."
    caches = {name: _number(values.get(prefix + key, "")) for name, key in _CACHE_KEYS.items()}
    return cpu._replace(cores=cores, caches=dict(cpu.caches) | caches, usable_cores=None)


def decode_apple_silicon(values: Mapping[str, str]) -> Cpu:
    answers = {"neon": "1"}  # every one has it, and older systems keep its key apart from the rest
    for name, keys in ARM_KEYS.items():
        if key := next((key for key in keys if key in values), None):
            answers[name] = values[key]
    present = [name for name, answer in answers.items() if _number(answer)]
    sme_bytes = _number(values[_SME_BYTES]) if _SME_BYTES in values else None
    cpu = Cpu(
        "aarch64",
        present,
        unusable={"sme": NOT_ENABLED} if "sme" in present and sme_bytes == 0 else {},
        vendor="Apple",
        name=values.get("machdep.cpu.brand_string", ""),
        sme_bits=vector_bits(sme_bytes),
        raw={key: values[key] for key in NUMBER_KEYS if key in values},
    )
    return with_topology(cpu, values)


def decode_intel_mac(values: Mapping[str, str]) -> Cpu:
    """machdep.cpu lists what the chip has, and hw.optional what the OS allows."""
    words = {word for key in WORD_LISTS for word in values.get(key, "").upper().split()}
    options = {key.removeprefix(OPTIONAL): v for key, v in values.items() if key.startswith(OPTIONAL)}
    allowed = features_named("x86_64", (key for key, value in options.items() if _number(value)))
    refused = features_named("x86_64", (key for key, value in options.items() if not _number(value)))
    present = features_named("x86_64", words) | allowed
    xcr0 = ALL_STATE
    if VERSION in values and corrupts_avx512(values[VERSION]):
        xcr0 &= ~AVX512_STATE
    if WORD_LISTS[0] in values and "OSXSAVE" not in words:
        xcr0 = 0
    cpu = Cpu(
        "i686" if WORD_LISTS[2] in values and "EM64T" not in words else "x86_64",
        present,
        unusable=not_enabled(present, xcr0) | dict.fromkeys(present & refused, NOT_ENABLED),
        vendor=values.get("machdep.cpu.vendor", ""),
        name=values.get("machdep.cpu.brand_string", ""),
        raw={key: " ".join(values[key].split()) for key in WORD_LISTS if key in values},
    )
    return with_topology(cpu, values)
