"""Reads a function of x86-64, with iced-x86."""

from collections.abc import Sequence
from functools import cache

import iced_x86
from iced_x86 import FlowControl, Instruction, Mnemonic, OpKind

from kernelpick.hal.features import lookup
from kernelpick.hal.machine_code.body import Body, Call, Pointer
from kernelpick.hal.machine_code.elf import Binary, Extent

_CPUID_NAMES = {number: name for name, number in vars(iced_x86.CpuidFeature).items() if name.isupper()}
# Every x86-64 CPU runs these, if only as a no-op.
_BASELINE = (
    "INTEL",
    "FPU",
    "X64",
    "MMX",
    "CMOV",
    "CX8",
    "CPUID",
    "TSC",
    "FXSR",
    "CLFSH",
    "SYSCALL",
    "PAUSE",
    "MULTIBYTENOP",
    "CET_IBT",
    "PREFETCHW",
)

_DIRECT = (FlowControl.CALL, FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH)
_INDIRECT = (FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH)


def read_function(binary: Binary, function: Extent, streaming: bool) -> Body:
    code = binary.read(function.start, function.end)
    instructions, body = list(iced_x86.Decoder(64, code, ip=function.start)), Body()
    is_stub = binary.is_stub(function.start)
    for place, instruction in enumerate(instructions):
        if instruction.is_invalid:  # its length is unknown too, so what follows may be misread
            body.has_unknown_instruction = True
            break
        for feature in features_of(instruction.code):
            if feature not in body.features:
                body.features[feature] = str(instruction)
        body.asks_cpu |= instruction.mnemonic == Mnemonic.CPUID

        address = instruction.ip_rel_memory_address if instruction.is_ip_rel_memory_operand else None
        if address is not None and instruction.mnemonic == Mnemonic.LEA:
            body.pointers.append(Pointer(address))
        elif address is not None:
            body.reads.append((address, address + iced_x86.MemorySizeExt.size(instruction.memory_size)))

        flow = instruction.flow_control
        if flow in _DIRECT and instruction.op0_kind == OpKind.NEAR_BRANCH64:
            if not function.start <= instruction.near_branch_target < function.end:
                body.calls.append(Call(instruction.near_branch_target))
        elif flow in _INDIRECT:
            is_settled = address is not None and binary.is_set_by_loader(address)
            body.calls_indirectly |= not (is_settled or _is_switch(instructions, place))
            if is_stub:
                break
    return body


@cache
def features_of(code: int) -> list[str]:
    """Of one of iced-x86's forms of instruction."""
    instruction = Instruction()
    instruction.code = code  # type: ignore[assignment]
    mnemonic, numbers = instruction.mnemonic, instruction.cpuid_features()
    # Compilers write TZCNT for the baseline too, since an older CPU runs it as BSF.
    names = [] if mnemonic == Mnemonic.TZCNT else [_CPUID_NAMES[number] for number in numbers]
    return [lookup(name) or name for name in names if not name.startswith(_BASELINE)]


def _is_switch(instructions: Sequence[Instruction], place: int) -> bool:
    """Position-independent code adds an offset from a table to the table's address, and jumps there."""
    jump = instructions[place]
    if jump.flow_control != FlowControl.INDIRECT_BRANCH or jump.op0_kind != OpKind.REGISTER:
        return False
    earlier = (each for each in reversed(instructions[:place]) if each.op0_register == jump.op0_register)
    return next((each.mnemonic for each in earlier), None) == Mnemonic.ADD
