"""The numbers by which a chip identifies itself, from what its source recorded."""

import re

from kernelpick.hal.model import Cpu

_LEAF = re.compile(r"cpuid\.([0-9a-f]{1,8})\.([0-9a-f]{1,8})")
_REGISTERS = re.compile(r"[0-9a-f]{8}( [0-9a-f]{8}){3}")
_CORE = re.compile(r"(0x[0-9a-f]{1,8}) (0x[0-9a-f]{1,8})")


def leaves_of(cpu: Cpu) -> dict[tuple[int, int], list[int]]:
    return {
        (int(place[1], 16), int(place[2], 16)): [int(word, 16) for word in text.split()]
        for key, text in cpu._raw.items()
        if (place := _LEAF.fullmatch(key)) and _REGISTERS.fullmatch(text)
    }


def family_and_model(cpu: Cpu) -> tuple[int, int] | None:
    """Of an x86 CPU, with their extended parts, as Linux prints them."""
    if leaf := leaves_of(cpu).get((1, 0)):
        family, model = leaf[0] >> 8 & 0xF, leaf[0] >> 4 & 0xF
        family += leaf[0] >> 20 & 0xFF if family == 0xF else 0
        return family, model + ((leaf[0] >> 16 & 0xF) << 4 if family >= 6 else 0)
    texts = cpu._raw.get("family", ""), cpu._raw.get("model", "")
    return (int(texts[0]), int(texts[1])) if all(re.fullmatch("[0-9]{1,5}", each) for each in texts) else None


def core_of(cpu: Cpu) -> tuple[int, int] | None:
    """The implementer and the part of an Arm CPU's last core, which is a big one."""
    match = _CORE.fullmatch(cpu._raw.get("core", ""))
    return (int(match[1], 16), int(match[2], 16)) if match else None
