"""Reads a function of AArch64: which instructions run in streaming mode, and which addresses it forms."""

import struct
from collections.abc import Iterator

from kernelpick.hal.machine_code.arm_instruction import BLOCK_ENDS, Instruction, Kind, decode
from kernelpick.hal.machine_code.body import Body, Call, Pointer
from kernelpick.hal.machine_code.elf import Binary, Extent

_WORD, _PAGE = 4, 4096
_ARGUMENTS, _CALLER_SAVED = range(8), range(19)
_DATA = Instruction("", Kind.RETURN)


def read_function(binary: Binary, function: Extent, streaming: bool) -> Body:
    return _Reader(binary, function, streaming).body


def is_outline_atomic(before: Instruction) -> bool:
    """The compilers' helpers load a flag into w16, and skip their LSE instruction if it is clear."""
    return before.text.startswith("cbz w16")


class _Reader:
    def __init__(self, binary: Binary, function: Extent, streaming: bool) -> None:
        self.binary, self.start, self.body = binary, function.start, Body()
        code = binary.read(function.start, function.end)
        self.code = [decode(word) for (word,) in struct.iter_unpack("<I", code[: len(code) // _WORD * _WORD])]
        self.is_stub = binary.is_stub(function.start)
        self.blocks = [place + 1 for place, each in enumerate(self.code[:-1]) if each.kind in BLOCK_ENDS]
        if self.is_stub and self.blocks:
            self.code, self.blocks = self.code[: self.blocks[0]], []
        self.reached = self.find_modes(streaming)
        for place in range(len(self.code)):
            # An instruction that is written as `.word` is marked as data too, but control reaches it.
            if place not in self.reached and binary.is_data_in_code(self.address(place)):
                self.code[place] = _DATA
        self.modes = [any(self.reached.get(place, [streaming])) for place in range(len(self.code))]
        for place, instruction in enumerate(self.code):
            self.read(place, instruction)

    def address(self, place: int) -> int:
        return self.start + place * _WORD

    def target(self, place: int) -> int | None:
        """Of a call, or of a branch out of the function."""
        instruction = self.code[place]
        if instruction.kind not in (Kind.CALL, Kind.JUMP, Kind.BRANCH):
            return None
        stays = instruction.kind != Kind.CALL and 0 <= place + instruction.number // _WORD < len(self.code)
        return None if stays else self.address(place) + instruction.number

    def is_switch(self, place: int) -> bool:
        """A switch adds an offset from a table to a label, and jumps there."""
        jump = self.code[place]
        earlier = (each for each in reversed(self.code[:place]) if each.writes & jump.reads)
        return jump.kind == Kind.INDIRECT_JUMP and next(earlier, _DATA).text.startswith("add ")

    def successors(self, place: int) -> Iterator[int]:
        instruction = self.code[place]
        if instruction.kind not in BLOCK_ENDS and place + 1 < len(self.code):
            yield place + 1
        if instruction.kind in (Kind.JUMP, Kind.BRANCH) and self.target(place) is None:
            yield place + instruction.number // _WORD
        elif instruction.kind == Kind.INDIRECT_JUMP and self.is_switch(place):
            yield from self.blocks

    def find_modes(self, at_entry: bool) -> dict[int, set[bool]]:
        """For each instruction that control reaches: in streaming mode, outside it, or both."""
        switches = {Kind.START_STREAMING: True, Kind.STOP_STREAMING: False}
        modes: dict[int, set[bool]] = {}
        pending = [(0, at_entry)] if self.code else []
        while pending:
            place, mode = pending.pop()
            if mode not in modes.setdefault(place, set()):
                modes[place].add(mode)
                pending += [
                    (each, switches.get(self.code[place].kind, mode)) for each in self.successors(place)
                ]
        return modes

    def read(self, place: int, instruction: Instruction) -> None:
        body, mode, kind = self.body, self.modes[place], instruction.kind
        for feature in instruction.features[mode]:
            if not (feature == "lse" and is_outline_atomic(self.code[place - 1])):
                body.features.setdefault(feature, instruction.text)
        is_sve_too = mode and "sme" in instruction.features[True] and "sme" not in instruction.features[False]
        if False in self.reached.get(place, ()) and (is_sve_too or instruction.needs_streaming):
            body.mode_in_doubt = body.mode_in_doubt or instruction.text
        if (target := self.target(place)) is not None:
            body.calls.append(Call(target, mode))
        elif kind in (Kind.INDIRECT_CALL, Kind.INDIRECT_JUMP) and not (self.is_stub or self.is_switch(place)):
            body.calls_indirectly = True
            body.calls_indirectly_streaming |= mode
        elif kind in (Kind.PAGE, Kind.ADDRESS):
            self.follow_address(place)
        elif kind == Kind.UNKNOWN:
            body.has_unknown_instruction = True
        body.asks_cpu |= instruction.asks_cpu

    def follow_address(self, origin: int) -> None:
        """Follows a register to its uses. An address is formed in steps, which may lie far apart.

        Only what is then used counts: GCC reaches neighbouring objects from the first one's address.
        """
        first, here = self.code[origin], self.address(origin)
        is_page = first.kind == Kind.PAGE
        value = (here - here % _PAGE if is_page else here) + first.number
        seen, pending = set(), [(each, first.register, value, is_page) for each in self.successors(origin)]
        while pending:
            place, register, value, is_page = state = pending.pop()
            if (key := (place, register, is_page)) in seen:
                continue
            seen.add(key)
            instruction, held = self.code[place], []
            if not is_page and self.uses_value(place, register):
                callee = self.target(place) if register == 0 else None
                self.body.pointers.append(Pointer(value, self.modes[place], callee))
            if instruction.base == register:
                held += self.through_base(instruction, value, is_page)
            is_call = instruction.kind in (Kind.CALL, Kind.INDIRECT_CALL)
            if register not in instruction.writes and not (is_call and register in _CALLER_SAVED):
                held.append(state[1:])
            pending += [(each, *what) for each in self.successors(place) for what in held]

    def uses_value(self, place: int, register: int | None) -> bool:
        instruction = self.code[place]
        if self.target(place) is not None or instruction.kind in (Kind.INDIRECT_CALL, Kind.INDIRECT_JUMP):
            return register in _ARGUMENTS or register in instruction.reads
        return register in instruction.reads or (instruction.kind == Kind.RETURN and register in (0, 1))

    def through_base(
        self, instruction: Instruction, value: int, is_page: bool
    ) -> list[tuple[int | None, int, bool]]:
        """The register, if any, that holds a known address after an instruction whose base held `value`."""
        address = value + instruction.number
        if instruction.kind == Kind.OFFSET:
            if self.is_stub:  # it forms the pointer's own address too, for the loader
                return []
            return [(instruction.register, address, is_page and instruction.text.startswith("mov"))]
        if instruction.register is not None and address in self.binary.pointers:
            return [(instruction.register, self.binary.pointers[address], False)]
        self.body.reads.append((address, address + instruction.size))
        return []
