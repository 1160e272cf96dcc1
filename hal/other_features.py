"""Features that no kernel can ask for, but that a binary may use. A machine's raw source may show them."""

from archspec.cpu.schema import CPUID_JSON

from kernelpick.hal.identity import leaves_of
from kernelpick.hal.model import Cpu
from kernelpick.hal.sysfs import to_number

# By the disassembler's name, Linux's word.
_SAME = (
    "tbm clflushopt clwb fsgsbase rdtscp rdpid rtm waitpkg movdiri movdir64b serialize xsave xsavec xsaveopt"
)
X86_WORDS = {word.upper(): word for word in _SAME.split()} | {"D3NOW": "3dnow"}
_ARM_WORDS = {
    "PAuth": "paca",
    "SB": "sb",
    "FlagM": "flagm",
    "AltNZCV": "flagm2",
    "LOR": "atomics",
    "RNG": "rng",
}
_HWCAP_BITS = {"paca": 30, "sb": 29, "flagm": 27, "atomics": 8, "flagm2": 64 + 7, "rng": 64 + 16}
_REGISTERS = ("eax", "ebx", "ecx", "edx")


def cpuid_words(cpu: Cpu) -> dict[str, bool]:
    """Each bit that archspec names, in the leaves that were recorded."""
    leaves = leaves_of(cpu)
    return {
        bit["name"]: bool(registers[_REGISTERS.index(bit["register"])] >> bit["bit"] & 1)
        for leaf in (*CPUID_JSON["flags"], *CPUID_JSON["extension-flags"])
        if (registers := leaves.get((leaf["input"]["eax"], leaf["input"]["ecx"])))
        for bit in leaf["bits"]
    }


def has_other(cpu: Cpu, name: str) -> bool | None:
    """For a disassembler's name. None if the source cannot tell."""
    if not (word := (X86_WORDS if cpu.arch == "x86_64" else _ARM_WORDS).get(name)):
        return None
    if "flags" in cpu._raw:
        return word in cpu._raw["flags"].split()
    if "hwcap" in cpu._raw and word in _HWCAP_BITS:
        low, high = (to_number(cpu._raw.get(key, ""), 16) for key in ("hwcap", "hwcap2"))
        return bool((low | high << 64) >> _HWCAP_BITS[word] & 1)
    return cpuid_words(cpu).get(word)
