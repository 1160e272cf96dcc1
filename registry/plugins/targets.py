"""The targets of KP_KERNEL_FOR_EACH_TARGET. A target's compiler flags and its `needs` come from one list."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kernelpick.hal.features import table_for, with_prerequisites
from kernelpick.registry.errors import suggest


class Target(NamedTuple):
    name: str
    arch: str  # empty for the baseline, which every architecture has
    priority: int  # added to the declaration's
    features: str
    sve_bits: int = 0  # if the code is for one length alone

    def needs(self, own: str = "") -> str:
        """Along with what the kernel's author asks for."""
        lengths = [f"sve_bits == {self.sve_bits}"] if self.sve_bits else []
        clauses = [*self.features.split(), *lengths]
        return " and ".join([*clauses, f"({own})"] if own.strip() else clauses) if clauses else own

    def flags(self, is_clang: bool) -> list[str]:
        features = with_prerequisites(self.arch, self.features.split())
        rows = table_for(self.arch).values()
        names = [row.flag for row in rows if row.flag and row.name in features]
        if self.arch == "x86_64":
            width = ["-mprefer-vector-width=512"] if "avx512f" in features else []
            return [*(f"-m{name}" for name in names), *width]
        length = [f"-msve-vector-bits={self.sve_bits}"] if self.sve_bits else []
        if is_clang:  # this adds to the compiler's own baseline, and Zig's Clang has no -march
            names += ["fullfp16"] * ("sve" in features)  # without which Zig drops SVE again
            return [
                *(word for name in names for word in ("-Xclang", "-target-feature", "-Xclang", f"+{name}")),
                *length,
            ]
        return ["+".join(["-march=armv8.2-a", *names]), *length]  # GCC has these extensions only from 8.2 on

    def library_beside(self, baseline: Path) -> Path:
        return baseline.with_suffix(f".{self.name}{baseline.suffix}")


_AVX2 = "avx2 fma f16c bmi1 bmi2"
_AVX512 = "avx512f avx512vl avx512bw avx512dq avx512cd bmi1 bmi2"
BASELINE = Target("baseline", "", 0, "")

# fmt: off
TARGETS = {each.name: each for each in [
    BASELINE,
    Target("sse4_2",      "x86_64",  20, "sse4_2 popcnt"),
    Target("avx2",        "x86_64",  50, _AVX2),
    Target("avx_vnni",    "x86_64",  60, f"avx_vnni {_AVX2}"),
    Target("avx512",      "x86_64",  70, _AVX512),
    Target("avx512_vnni", "x86_64",  75, f"avx512_vnni {_AVX512}"),
    Target("avx512_bf16", "x86_64",  80, f"avx512_bf16 avx512_vnni {_AVX512}"),
    Target("dotprod",     "aarch64", 40, "dotprod"),
    Target("i8mm",        "aarch64", 50, "i8mm dotprod"),
    Target("sve",         "aarch64", 60, "sve"),
    Target("sve2",        "aarch64", 65, "sve2"),
    Target("sve256",      "aarch64", 70, "sve", sve_bits=256),
    Target("sve512",      "aarch64", 70, "sve", sve_bits=512),
]}
# fmt: on
_USUAL = "baseline avx2 avx512 dotprod sve"


def named_in(text: str) -> list[Target]:
    """The targets that a declaration's `.targets` names."""
    names = dict.fromkeys(text.replace(",", " ").split() or _USUAL.split())
    for name in names:
        if name not in TARGETS:
            raise ValueError(f"no target is named {name!r}; {suggest(name, TARGETS)}")
    return [TARGETS[name] for name in names]


def to_build(declared: Iterable[str | None], arch: str) -> list[Target]:
    """The targets that need a library of their own, given each declaration's `.targets`."""
    named = (each for text in declared if text is not None for each in named_in(text))
    return [each for each in dict.fromkeys(named) if each.arch == arch]
