"""Decodes macOS's sysctl values, whether probed or read from a dump."""

from __future__ import annotations

from kernelpick.hal.arm import vector_bits
from kernelpick.hal.features import ARM, X86
from kernelpick.hal.model import NOT_ENABLED, Cpu, not_listed
from kernelpick.hal.words import features_named
from kernelpick.hal.x86 import ALL_STATE, AVX512_STATE, not_enabled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

OPTIONAL = "hw.optional."
WORD_LISTS = ("machdep.cpu.features", "machdep.cpu.leaf7_features", "machdep.cpu.extfeatures")
# For each list, the CPUID registers whose bits it names.
_LISTED_BITS = (("1.0.",), ("7.0.ebx", "7.0.ecx"), ("80000001.",))
_WITHOUT_A_WORD = {"avx512_vbmi2", "avx512er", "avx512pf", "sse4a", "fma4", "xop"}
# What the M1 has, and so all Apple silicon. macOS 11 has keys for only a few of them.
APPLE_BASELINE = {"neon", "aes", "pmull", "sha1", "sha2", "sha512", "sha3", "crc32", "lse", "lse2"}
APPLE_BASELINE |= {"rcpc", "rcpc2", "rdm", "jscvt", "fcma", "frint", "fp16", "fhm", "dotprod"}
ARM_KEYS = {
    name: [f"{OPTIONAL}arm.{key}" if key[0].isupper() else OPTIONAL + key for key in feature.macos]
    for name, feature in ARM.items()
}
_KERNEL_VERSION, _PRODUCT_VERSION = "kern.osrelease", "kern.osproductversion"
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
TEXT_KEYS = [
    _KERNEL_VERSION,
    _PRODUCT_VERSION,
    "machdep.cpu.brand_string",
    *(level + "name" for level in _LEVELS),
]


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def keeps_avx512(values: Mapping[str, str]) -> bool | None:
    """Before 12.2 (Darwin 21.3), macOS could lose the AVX-512 mask registers. None if no version tells."""
    kernel, product = (
        [_number(part) for part in values.get(key, "").split(".", 2)[:2]]
        for key in (_KERNEL_VERSION, _PRODUCT_VERSION)
    )
    if kernel[0]:
        return kernel >= [21, 3]
    # Every version from 11 on calls itself 10.16 to a program that was built for an earlier one.
    return product >= [12, 2] if product[0] and product != [10, 16] else None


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
    answers = dict.fromkeys(APPLE_BASELINE, "1") | {"sve": "0"}  # macOS offers no SVE, and has no key for it
    for name, keys in ARM_KEYS.items():
        if key := next((key for key in keys if key in values), None):
            answers[name] = values[key]
    present = [name for name, answer in answers.items() if _number(answer)]
    unusable = not_listed("aarch64", present, ARM.keys() - answers.keys())
    sme_bytes = _number(values[_SME_BYTES]) if _SME_BYTES in values else None
    cpu = Cpu(
        "aarch64",
        present,
        unusable=unusable | ({"sme": NOT_ENABLED} if "sme" in present and sme_bytes == 0 else {}),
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
    bits = tuple(
        bit for key, own in zip(WORD_LISTS, _LISTED_BITS, strict=True) if key in values for bit in own
    )
    told = {name for name, feature in X86.items() if feature.bit.startswith(bits)} - _WITHOUT_A_WORD | refused
    unusable = not_listed("x86_64", present, X86.keys() - told)
    is_kept = keeps_avx512(values)
    if is_kept is None and _PRODUCT_VERSION in values and "avx512f" in present:
        unusable["avx512f"] = f"present, but {_KERNEL_VERSION}, which tells whether it is safe, is not listed"
    xcr0 = ALL_STATE & ~AVX512_STATE if is_kept is False else ALL_STATE
    if WORD_LISTS[0] in values and "OSXSAVE" not in words:
        xcr0 = 0
    cpu = Cpu(
        "i686" if WORD_LISTS[2] in values and "EM64T" not in words else "x86_64",
        present,
        unusable=unusable | not_enabled(present, xcr0) | dict.fromkeys(present & refused, NOT_ENABLED),
        vendor=values.get("machdep.cpu.vendor", ""),
        name=values.get("machdep.cpu.brand_string", ""),
        raw={key: " ".join(values[key].split()) for key in WORD_LISTS if key in values}
        | {
            name: values[key][:64] for name in ("family", "model") if (key := f"machdep.cpu.{name}") in values
        },
    )
    return with_topology(cpu, values)
