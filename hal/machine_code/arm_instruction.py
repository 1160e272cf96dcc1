"""One instruction of AArch64, with Capstone: what it needs, and what it does with addresses."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import capstone

from kernelpick.hal.features import ARM, lookup

if capstone.cs_version()[0] < 6:
    raise ImportError("Capstone tells SME2 from SME1 only from version 6 on", name="capstone 6")

_DECODER = capstone.Cs(capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)
_DECODER.detail = True

# LLVM's names, where the feature table has another. Some differ outside streaming mode and in it.
_OUTSIDE_AND_IN = {
    "SVEorSME": ("sve", "sme"),
    "SVE2orSME": ("sve2", "sme"),
    "SVE2orSME2": ("sve2", "sme2"),
    "SVE2p1_or_HasSME": ("sve2p1", "sme"),
    "SVE2p1_or_HasSME2": ("sve2p1", "sme2"),
    "SVE2p1_or_HasSME2p1": ("sve2p1", "sme2p1"),
    "B16B16": ("sve_b16b16", "sme_b16b16"),
}
_RENAMED = {
    "FPARMv8": "neon",
    "NEONorSME": "neon",
    "MatMulInt8": "i8mm",
    "MatMulFP32": "sve_f32mm",
    "MatMulFP64": "sve_f64mm",
    "FullFP16": "fp16",
    "ComplxNum": "fcma",
    "JS": "jscvt",
    "FRInt3264": "frint",
    "RCPC_IMMO": "rcpc2",
}
# LLVM has one name for each of these pairs, and Linux two.
_BY_MNEMONIC = {
    "pmull": ("aes", "pmull"),
    "sha1": ("sha2", "sha1"),
    "sha512": ("sha3", "sha512"),
    "sm3": ("sm4", "sm3"),
}

_SME_REGISTERS = ("TPIDR2_EL0", "SVCR")
_MEMORY = re.compile(r"(.*), \[x(\d+)(?:, #(-?\w+))?\]")
_OFFSET = re.compile(r"x(\d+), x(\d+)(?:, #(\w+))?")
_REGISTER = re.compile(r"\b[wx](\d+)\b")
_SCALABLE_VECTOR = re.compile(r"\b[zp]\d")
_BYTES = {"x": 8, "d": 8, "q": 16}


class Kind(Enum):
    OTHER = auto()
    UNKNOWN = auto()
    PAGE = auto()  # `register` gets the page that is `number` bytes from this one
    ADDRESS = auto()  # `register` gets the address `number` bytes from here
    OFFSET = auto()  # `register` gets `base` plus `number`
    ACCESS = auto()  # of `size` bytes at `base` plus `number`; a load of one address goes into `register`
    CALL = auto()  # this and the next two go `number` bytes from here
    JUMP = auto()
    BRANCH = auto()
    INDIRECT_CALL = auto()
    INDIRECT_JUMP = auto()
    RETURN = auto()
    START_STREAMING = auto()
    STOP_STREAMING = auto()


BLOCK_ENDS = (Kind.JUMP, Kind.INDIRECT_JUMP, Kind.RETURN)  # control never goes on to the next word


class Instruction(NamedTuple):
    text: str
    kind: Kind
    features: tuple[list[str], list[str]] = ([], [])  # outside streaming mode, and in it
    reads: frozenset[int] = frozenset()  # general registers, but for `base`
    writes: frozenset[int] = frozenset()
    register: int | None = None
    base: int | None = None
    number: int = 0
    size: int = 0

    @property
    def asks_cpu(self) -> bool:
        return self.text.startswith("mrs ") and (" ID_AA64" in self.text or " MIDR_EL1" in self.text)

    @property
    def needs_streaming(self) -> bool:
        """It is SME's alone and works on vectors, so it runs only in streaming mode."""
        is_sme = any(name.startswith("sme") for name in self.features[False])
        return is_sme and _SCALABLE_VECTOR.search(self.text) is not None


@lru_cache(maxsize=1 << 18)
def decode(word: int) -> Instruction:
    found = next(_DECODER.disasm(word.to_bytes(4, "little"), 0), None)
    if found is None:
        return Instruction(f".inst {word:#010x}", Kind.UNKNOWN)
    name, operands = found.mnemonic, found.op_str
    groups = [found.group_name(each) for each in found.groups]
    reads, writes = (_numbers(" ".join(map(found.reg_name, each))) for each in found.regs_access())
    features = (
        _features(name, operands, groups, streaming=False),
        _features(name, operands, groups, streaming=True),
    )
    plain = Instruction(f"{name} {operands}".strip(), _flow(name, operands, groups), features, reads, writes)

    if plain.kind in (Kind.CALL, Kind.JUMP, Kind.BRANCH):
        return plain._replace(number=_last_number(operands))
    if name in ("adrp", "adr") and writes:
        kind = Kind.PAGE if name == "adrp" else Kind.ADDRESS
        return plain._replace(kind=kind, register=min(writes), number=_last_number(operands))
    if name in ("add", "sub", "mov") and (match := _OFFSET.fullmatch(operands)):
        number = int(match[3] or "0", 0) * (-1 if name == "sub" else 1)
        return plain._replace(
            kind=Kind.OFFSET, reads=frozenset(), register=int(match[1]), base=int(match[2]), number=number
        )
    if name.startswith(("ldr", "ldur", "ldp", "st")) and (match := _MEMORY.fullmatch(operands)):
        return plain._replace(
            kind=Kind.ACCESS,
            reads=_numbers(match[1]) - writes,
            register=min(writes) if len(writes) == 1 and operands[0] == "x" else None,
            base=int(match[2]),
            number=int(match[3] or "0", 0),
            size=_BYTES.get(operands[0], 1) * (match[1].count(",") + 1),
        )
    return plain


def _numbers(registers: str) -> frozenset[int]:
    return frozenset(map(int, _REGISTER.findall(registers)))


def _last_number(operands: str) -> int:
    number = int(operands.rpartition(" ")[2].lstrip("#"), 0)
    return number - (1 << 64) if number >> 63 > 0 else number


def _flow(name: str, operands: str, groups: list[str]) -> Kind:
    if name in ("smstart", "smstop") and operands != "za":
        return Kind.START_STREAMING if name == "smstart" else Kind.STOP_STREAMING
    if name in ("b", "bl"):
        return Kind.JUMP if name == "b" else Kind.CALL
    if name.startswith(("b.", "bc.")) or name in ("cbz", "cbnz", "tbz", "tbnz"):
        return Kind.BRANCH
    if name.startswith("blr"):
        return Kind.INDIRECT_CALL
    if name == "br" or name.startswith("bra"):
        return Kind.INDIRECT_JUMP
    return Kind.RETURN if "return" in groups else Kind.OTHER


def _features(name: str, operands: str, groups: list[str], streaming: bool) -> list[str]:
    if name in ("smstart", "smstop") or (
        name in ("mrs", "msr") and any(each in operands for each in _SME_REGISTERS)
    ):
        return ["sme"]
    if name == "mrs" and " RNDR" in operands:
        return ["RNG"]
    required = [each.removeprefix("Has") for each in groups if each.startswith("Has")]
    features = [
        _OUTSIDE_AND_IN[each][streaming] if each in _OUTSIDE_AND_IN else _RENAMED.get(each) or _in_table(each)
        for each in required
    ]
    for start, (shared, own) in _BY_MNEMONIC.items():
        if name.startswith(start):
            features = [own if each == shared else each for each in features]
    # Without FA64, streaming mode has only a part of SVE, and of NEON next to nothing.
    is_streamable = any(each.endswith(("SME", "SME2", "SME2p1")) or each == "FPARMv8" for each in required)
    is_vector = any(each.startswith(("NEON", "SVE")) for each in required) or operands.startswith("v")
    if streaming and required and is_vector and not is_streamable:
        features.append("sme_fa64")
    return features


def _in_table(name: str) -> str:
    found = lookup(name)
    return found if found and found in ARM else name
