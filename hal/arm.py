"""Decodes what Linux and Windows report about an AArch64 CPU."""

from __future__ import annotations

from kernelpick.hal.features import ARM
from kernelpick.hal.model import NOT_ENABLED, NOT_ON_ALL_CORES, Cpu, not_listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    CoreId = tuple[int, int]  # the implementer and the part, from MIDR_EL1

EXYNOS_M3 = (0x53, 0x002)
_ARMV8_0 = {"neon", "aes", "pmull", "sha1", "sha2", "crc32"}
_IMPLEMENTERS = {
    0x41: "ARM",
    0x42: "Broadcom",
    0x43: "Cavium",
    0x46: "Fujitsu",
    0x48: "HiSilicon",
    0x4E: "NVIDIA",
    0x51: "Qualcomm",
    0x53: "Samsung",
    0x61: "Apple",
    0xC0: "Ampere",
}


def vector_bits(length_in_bytes: int | None) -> int | None:
    return length_in_bytes * 8 if length_in_bytes and length_in_bytes in range(16, 257, 16) else None


def with_core_ids(cpu: Cpu, core_ids: Sequence[CoreId]) -> Cpu:
    """Names the CPU after its cores, and withdraws the features that some of them lack."""
    if not core_ids:
        return cpu
    unusable = dict(cpu._unusable)
    if EXYNOS_M3 in core_ids:
        # The Exynos 9810's kernel reports the features of its little cores for the Armv8.0 big ones too.
        unusable |= dict.fromkeys(cpu.features - _ARMV8_0, NOT_ON_ALL_CORES)
    implementer, part = core_ids[-1]  # big cores come last
    vendor = _IMPLEMENTERS.get(implementer, f"implementer {implementer:#04x}")
    parts = " + ".join(dict.fromkeys(f"{part:#05x}" for _, part in core_ids))
    return cpu._replace(
        unusable=unusable,
        vendor=cpu.vendor or vendor,
        name=cpu.name or f"{vendor} part {parts}",
        raw={**cpu._raw, "core": f"{implementer:#04x} {part:#05x}"},
    )


def decode_hwcaps(hwcap: int, hwcap2: int, sve_bytes: int | None = None, sme_bytes: int | None = None) -> Cpu:
    """A vector length is None if it is not known, and 0 if the kernel refuses to give one."""
    words = {"1": hwcap, "2": hwcap2}
    present = [name for name, feature in ARM.items() if words[feature.bit[0]] >> int(feature.bit[2:]) & 1]
    lengths = {"sve": sve_bytes, "sme": sme_bytes}
    return Cpu(
        "aarch64",
        present,
        unusable={name: NOT_ENABLED for name in present if lengths.get(name) == 0},
        sve_bits=vector_bits(sve_bytes),
        sme_bits=vector_bits(sme_bytes),
        raw={"hwcap": hex(hwcap), "hwcap2": hex(hwcap2)},
    )


def decode_windows(numbers: Collection[int]) -> Cpu:
    """From the numbers for which IsProcessorFeaturePresent is true."""
    present = [name for name, feature in ARM.items() if feature.windows and int(feature.windows) in numbers]
    return Cpu(
        "aarch64",
        present,
        unusable=not_listed("aarch64", present, [name for name, row in ARM.items() if not row.windows]),
        raw={"processor_features": " ".join(map(str, numbers))},
    )
