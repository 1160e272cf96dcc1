"""The emulated CPUs: how to get each, what it must have, and which kernels it must choose."""

from dataclasses import dataclass
from typing import NamedTuple

LENGTHS = (128, 256, 512, 1024, 2048)

# QEMU has no switch for SME2, so SME1 alone takes version 10.0. SME without SVE takes version 11.
_QEMU_10, _QEMU_11 = "trixie", "trixie-backports"

# Of these, a profile must lack all that it does not list.
TELLING_FEATURES = {
    "aarch64": ("neon", "dotprod", "i8mm", "sve", "sve2", "sme", "sme2"),
    "x86_64": ("sse4_2", "avx", "fma", "f16c", "avx2", "avx512f"),
}


class Choices(NamedTuple):
    """For a product of 128 by 256 by 256, the kernel's family: its name up to the first underscore."""

    matmul: str  # and gemm
    dynamic: str
    nbits_int8: str
    nbits_float: str


@dataclass(frozen=True)
class Profile:
    name: str
    like: str
    arch: str
    cpu: str  # QEMU's -cpu
    features: str
    choices: Choices
    adds: str  # the families whose numbers are tested here
    qemu: str = _QEMU_11
    lengths: tuple[int, ...] = ()  # that its vectors may have, in bits, with the default first

    @property
    def has_sme(self) -> bool:
        return "sme" in self.features.split()

    @property
    def scalable(self) -> str:
        """The extension whose length is set."""
        return "sme" if self.has_sme else "sve"


_PORTABLE, _AVX2 = Choices(*["portable"] * 4), Choices(*["avx2"] * 4)
_SME2, _I8MM = Choices(*["sme2"] * 4), Choices("neon", "i8mm", "i8mm", "neon")
_ANY_LENGTH = (512, *(bits for bits in LENGTHS if bits != 512))
# Pointer authentication is slow to emulate. Without FA64, NEON is illegal in streaming mode.
_MAX = "max,pauth=off"
# QEMU warns at every start of the features that it cannot give a process. No kernel uses them.
_SYSTEM_ONLY = "-x2apic,-tsc-deadline"
_HASWELL = f"Haswell,{_SYSTEM_ONLY},-pcid,-invpcid,-hle,-rtm"

# fmt: off
PROFILES = {profile.name: profile for profile in [
    Profile("neon", "Raspberry Pi 4", "aarch64", "cortex-a53",
            "neon", Choices("neon", "neon", "neon", "neon"), "neon portable"),
    Profile("dotprod", "Graviton 2", "aarch64", "neoverse-n1",
            "neon dotprod", Choices("neon", "dotprod", "dotprod", "neon"), "dotprod"),
    Profile("i8mm", "Apple M2", "aarch64", f"{_MAX},sve=off,sme=off",
            "neon dotprod i8mm", _I8MM, "i8mm"),
    Profile("sve", "Graviton 3", "aarch64", "neoverse-v1,pauth=off",
            "neon dotprod i8mm sve", _I8MM, "", lengths=(256, 128)),
    Profile("sve2", "Graviton 4, at any length", "aarch64", f"{_MAX},sme=off",
            "neon dotprod i8mm sve sve2", _I8MM, "", lengths=LENGTHS),
    Profile("sme1", "Snapdragon 8 Elite Gen 5", "aarch64", f"{_MAX},sme_fa64=off",
            "neon dotprod i8mm sve sve2 sme", Choices("sme1", "sme1", "i8mm", "sme1"), "sme1", _QEMU_10,
            _ANY_LENGTH),
    Profile("sme2", "Dimensity 9500", "aarch64", f"{_MAX},sme_fa64=off",
            "neon dotprod i8mm sve sve2 sme sme2", _SME2, "sme2", lengths=_ANY_LENGTH),
    Profile("sme2-nosve", "Apple M4", "aarch64", f"{_MAX},sve=off",
            "neon dotprod i8mm sme sme2", _SME2, "sme1 sme2", lengths=_ANY_LENGTH),
    Profile("Nehalem", "Core i7 of 2008", "x86_64", "Nehalem",
            "sse4_2", _PORTABLE, "portable"),
    Profile("SandyBridge", "Core i7 of 2011", "x86_64", f"SandyBridge,{_SYSTEM_ONLY}",
            "sse4_2 avx", _PORTABLE, ""),
    Profile("Haswell", "Core i7 of 2013", "x86_64", _HASWELL,
            "sse4_2 avx fma f16c avx2", _AVX2, "avx2"),
    Profile("Haswell,-xsave", "an OS that has not enabled AVX", "x86_64", f"{_HASWELL},-xsave",
            "sse4_2", _PORTABLE, ""),
    Profile("Haswell,-avx2", "AMD FX: FMA without AVX2", "x86_64", f"{_HASWELL},-avx2",
            "sse4_2 avx fma f16c", _PORTABLE, ""),
]}
# fmt: on

# What `tools/emulate all` runs, the slowest first: each profile, and three lengths each of SME and of SVE.
# No built-in kernel uses SVE, so its other lengths concern only plug-ins.
_ALL, _TARGETS = "tests/emulated", "tests/emulated/test_emulated_targets.py"
RUNS: list[tuple[str, int | None, str]] = [
    ("sme2", 2048, _ALL),
    ("sme2-nosve", 512, _ALL),
    ("sme1", 128, _ALL),
    *((name, None, _ALL) for name, profile in PROFILES.items() if not profile.lengths),
    ("sve", 256, _ALL),
    ("sve", 128, _TARGETS),
    ("sve2", 512, _TARGETS),
]
