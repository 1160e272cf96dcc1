"""Sweeps all the code of a file for AArch64. Most words are ruled out as arrays, before any is decoded."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kernelpick.hal.auditing.findings import Example, Findings
from kernelpick.hal.auditing.loading import Step
from kernelpick.hal.features import ARM
from kernelpick.hal.machine_code.arm import is_outline_atomic, read_function
from kernelpick.hal.machine_code.arm_instruction import BLOCK_ENDS, Instruction, Kind, decode
from kernelpick.hal.machine_code.elf import Binary, Extent
from kernelpick.hal.machine_code.names import name_of

Words = NDArray[np.uint32]

_WORD = 4
# Classes of encoding in which every instruction is of Armv8.0, as a mask and its value. They have the most
# variety, since they hold offsets and constants.
_BASELINE = [
    (0x7C000000, 0x14000000),  # B, BL
    (0x7C000000, 0x34000000),  # CBZ, CBNZ, TBZ, TBNZ
    (0xFF000010, 0x54000000),  # B.cond
    (0x1F000000, 0x10000000),  # ADR, ADRP
    (0x1F800000, 0x11000000),  # ADD and SUB of a constant
    (0x1E000000, 0x12000000),  # logic with a constant, MOVZ and its kin, bit fields
    (0x1E000000, 0x0A000000),  # logic, ADD and SUB of registers
    (0x3B000000, 0x18000000),  # LDR of a literal
    (0x3B000000, 0x39000000),  # loads and stores with an unsigned offset
    (0x3B200000, 0x38000000),  # the same with a signed one
    (0x7A000000, 0x28000000),  # pairs of W, X, S and Q registers
    (0xFFFF0000, 0x00000000),  # UDF, which pads
]
# In these the low bits choose the instruction too: system instructions, branches to a register, SME and SVE.
_WHOLE_WORD = [(0xFC000000, 0xD4000000), (0x1E000000, 0x00000000), (0x1E000000, 0x04000000)]
_REGISTER_BITS = 0x3FF

_AUXILIARY_VECTOR = ("getauxval", "__getauxval")
_QUESTIONS = ("__aarch64_cpu_features", "elf_aux_info")


def _among(words: Words, classes: list[tuple[int, int]]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([words & mask == value for mask, value in classes])  # type: ignore[no-any-return]


def _words(binary: Binary, part: Extent) -> Words:
    code = binary.read(part.start, part.end)
    return np.frombuffer(code, "<u4", len(code) // _WORD)


def _is_notable(instruction: Instruction) -> bool:
    is_wide = any(name != "neon" for name in instruction.features[False])
    return is_wide or instruction.kind == Kind.UNKNOWN or instruction.asks_cpu


def _notable(binary: Binary, section: Extent) -> NDArray[np.intp]:
    """The addresses of what is more than the baseline. One word stands for all its choices of register."""
    words = _words(binary, section)
    places = np.flatnonzero(~_among(words, _BASELINE))
    rest = words[places]
    forms = np.where(_among(rest, _WHOLE_WORD), rest, rest | _REGISTER_BITS)
    _, firsts, form_of = np.unique(forms, return_index=True, return_inverse=True)
    is_notable = np.array([_is_notable(decode(word)) for word in rest[firsts].tolist()], bool)
    return np.asarray(section.start + _WORD * places[is_notable[form_of]])


def _at(binary: Binary, address: int) -> Instruction:
    return decode(int.from_bytes(binary.read(address, address + _WORD), "little"))


def _plausible(binary: Binary, gap: Extent, addresses: list[int]) -> list[int]:
    """Between the known functions lie hand-written ones, and their tables, whose words may be no code."""
    nonsense = np.array([each for each in addresses if _at(binary, each).kind == Kind.UNKNOWN], np.int64)
    words = _words(binary, gap)
    ends = gap.start + _WORD * np.flatnonzero((words == 0xD65F03C0) | (words >> 26 == 0b000101))  # RET, B
    # A function may follow a table at once, so only what lies before a block's last such word is dropped.
    last_in_block = dict(zip(np.searchsorted(ends, nonsense).tolist(), nonsense.tolist(), strict=True))
    blocks = np.searchsorted(ends, addresses).tolist()
    return [
        address
        for address, block in zip(addresses, blocks, strict=True)
        if address > last_in_block.get(block, -1) and (block < len(ends) or block not in last_in_block)
    ]


def sweep(binary: Binary, found: Findings, advance: Callable[[int], None]) -> None:
    notable = np.concatenate([np.empty(0, np.intp), *(_notable(binary, each) for each in binary.code)])
    parts = list(binary.functions())
    bounds = np.searchsorted(notable, [(part.start, part.end) for part, _ in parts]).tolist()
    held: dict[Extent, dict[int, Instruction]] = {}
    for (part, is_function), (first, last) in zip(parts, bounds, strict=True):
        found.functions += is_function
        if addresses := notable[first:last].tolist():
            addresses = addresses if is_function else _plausible(binary, part, addresses)
            instructions = {each: _at(binary, each) for each in addresses}
            found.undecoded += any(each.kind == Kind.UNKNOWN for each in instructions.values())
            held[part] = {
                address: each
                for address, each in instructions.items()
                if (is_function or ARM.keys() >= {*each.features[False]})
                and not ("lse" in each.features[False] and is_outline_atomic(_at(binary, address - _WORD)))
            }
        advance(part.end - part.start)

    streaming = _entered_streaming(binary, held)
    for part, instructions in held.items():
        uses = {
            name: (at, each.text)
            for at, each in reversed(instructions.items())
            for name in each.features[False]
        }
        if "sme" in uses or part in streaming:  # so the mode decides what an instruction needs
            body = read_function(binary, part, part in streaming)
            uses = {name: (part.start, text) for name, text in body.features.items()}
        for feature, (address, text) in uses.items():
            found.add(feature, partial(_example, binary, address, text))
        if asking := [address for address, each in instructions.items() if each.asks_cpu]:
            found.asks = f"by an ID register, in {name_of(binary.function_at(asking[0]))}"
    found.asks = found.asks or _asks_linux(binary)


def _example(binary: Binary, address: int, text: str) -> Example:
    return Example(name_of(binary.function_at(address)), text)


def _entered_streaming(binary: Binary, held: dict[Extent, dict[int, Instruction]]) -> set[Extent]:
    """The functions that need streaming mode but do not start it, and all that are called in it."""
    entered, pending = set(), []
    for part, instructions in held.items():
        if any(each.kind == Kind.START_STREAMING for each in instructions.values()):
            pending.append((part, False))
        elif any(each.needs_streaming for each in instructions.values()):
            entered.add(part)
            pending.append((part, True))
    by_start = {part.start: part for part in held}
    while pending:
        for call in read_function(binary, *pending.pop()).calls:
            if call.streaming and (callee := by_start.get(call.target)) and callee not in entered:
                entered.add(callee)
                pending.append((callee, True))
    return entered


def _asks_linux(binary: Binary) -> str:
    imported = {each.name for each in binary.imports.values()}
    for address in _calls_of(binary, _AUXILIARY_VECTOR):
        # The outline atomics of nearly every file ask too, but only for bit 8, which is LSE's.
        following = [_at(binary, address + _WORD * step).text for step in range(1, 5)]
        if not any(text.startswith("ubfx") and text.endswith("#8, #1") for text in following):
            return f"through getauxval, in {name_of(binary.function_at(address))}"
    if binary.contains(b"/proc/cpuinfo\0"):
        return "by reading /proc/cpuinfo"
    return next((f"through {name}" for name in _QUESTIONS if name in imported), "")


def _calls_of(binary: Binary, names: tuple[str, ...]) -> Iterator[int]:
    """The addresses of the calls to these functions, which may be in another library."""
    slots = {slot for slot, each in binary.imports.items() if each.name in names}
    targets = {binary.addresses[name] for name in names if name in binary.addresses}
    for section in binary.code:
        if slots and binary.is_stub(section.start):
            targets |= {
                each for each in range(section.start, section.end, _WORD) if _slot_of(binary, each) in slots
            }
    targets |= {each - _WORD for each in targets if _at(binary, each - _WORD).text == "bti c"}
    for section in binary.code if targets else ():
        words = _words(binary, section)
        places = np.flatnonzero(words & 0x7C000000 == 0x14000000)
        offsets = (words[places] << 6).view(np.int32) >> 6
        addresses = section.start + _WORD * places
        yield from addresses[np.isin(addresses + _WORD * offsets, list(targets))].tolist()


def _slot_of(binary: Binary, stub: int) -> int | None:
    """The pointer through which a procedure linkage table's entry jumps."""
    if (page := _at(binary, stub)).kind != Kind.PAGE:
        return None
    return stub - stub % 4096 + page.number + _at(binary, stub + _WORD).number


def steps(binary: Binary, function: Extent) -> dict[int, Step]:
    if binary.is_stub(start := function.start):
        slot = _slot_of(binary, start) or _slot_of(binary, start + _WORD)
        targets = [binary.pointers[slot]] if slot in binary.pointers else []
        return {start: Step([], "", successors=targets, callee=None, returns=not targets)}
    found = {}
    for place, word in enumerate(_words(binary, function).tolist()):
        each, address = decode(word), start + _WORD * place
        branches = [address + each.number] * (each.kind in (Kind.JUMP, Kind.BRANCH))
        found[address] = Step(
            each.features[False],
            each.text,
            successors=[address + _WORD] * (each.kind not in BLOCK_ENDS) + branches,
            callee=address + each.number if each.kind == Kind.CALL else None,
            # What follows a change of mode is not followed, as if the function left there.
            returns=each.kind in (Kind.RETURN, Kind.INDIRECT_JUMP, Kind.START_STREAMING),
        )
    return found
