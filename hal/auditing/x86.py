"""Sweeps all the code of a file for x86-64."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from iced_x86 import Code, Decoder, FlowControl, Instruction, OpKind

from kernelpick.hal.auditing.findings import Example, Findings
from kernelpick.hal.auditing.loading import Step
from kernelpick.hal.features import X86
from kernelpick.hal.machine_code.elf import Binary, Extent
from kernelpick.hal.machine_code.names import name_of
from kernelpick.hal.machine_code.x86 import features_of

_QUESTIONS = ("__cpu_model", "__cpu_indicator_init", "__x86_get_cpu_features")
_LONGEST_LUCKY_RUN = 16  # more instructions in a row than this are a function that follows a table
_BLOCK_ENDS = (FlowControl.RETURN, FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH)
_LEAVES = (FlowControl.RETURN, FlowControl.INDIRECT_BRANCH)


def _decode(binary: Binary, part: Extent) -> Decoder:
    return Decoder(64, binary.read(part.start, part.end), ip=part.start)


def _plausible(binary: Binary, gap: Extent) -> Iterator[Instruction]:
    """Between the known functions lie hand-written ones, and their tables, which decode as nonsense."""
    block: list[Instruction] = []
    is_sound = True
    for instruction in _decode(binary, gap):
        halts = instruction.code == Code.HLT or instruction.flow_control == FlowControl.EXCEPTION
        if instruction.is_invalid or (instruction.is_privileged and not halts):
            block, is_sound = [], False
        elif halts:
            yield from block if is_sound else ()
            block, is_sound = [], True
            continue
        block.append(instruction)
        if instruction.flow_control in _BLOCK_ENDS:
            yield from block if is_sound else block[1:] if len(block) > _LONGEST_LUCKY_RUN else ()
            block, is_sound = [], True
    yield from block if is_sound else ()


def sweep(binary: Binary, found: Findings, advance: Callable[[int], None]) -> None:
    def example(instructions: Callable[[], Iterable[Instruction]], feature: str) -> Example:
        first = next(each for each in instructions() if feature in features_of(each.code))
        return Example(name_of(binary.function_at(first.ip)), str(first))

    for part, is_function in binary.functions():
        instructions = partial(_decode if is_function else _plausible, binary, part)
        codes = {each.code for each in instructions()}
        found.functions += is_function
        found.undecoded += Code.INVALID in codes
        for feature in {name for code in codes for name in features_of(code)}:
            if is_function or feature in X86:
                found.add(feature, partial(example, instructions, feature))
        if Code.CPUID in codes and not found.asks:
            address = next(each.ip for each in instructions() if each.code == Code.CPUID)
            found.asks = f"by cpuid, in {name_of(binary.function_at(address))}"
        advance(part.end - part.start)
    imported = {each.name for each in binary.imports.values()}
    found.asks = found.asks or next((f"through {name}" for name in _QUESTIONS if name in imported), "")


def steps(binary: Binary, function: Extent) -> dict[int, Step]:
    found = {}
    for each in _decode(binary, function):
        flow, targets = each.flow_control, []
        if each.op0_kind == OpKind.NEAR_BRANCH64:
            targets = [each.near_branch_target]
        elif (
            flow in (FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH) and each.is_ip_rel_memory_operand
        ):
            slot = each.ip_rel_memory_address
            targets = (
                [binary.pointers[slot]] if binary.is_set_by_loader(slot) and slot in binary.pointers else []
            )
        is_call = flow in (FlowControl.CALL, FlowControl.INDIRECT_CALL)
        goes_on = flow not in (*_BLOCK_ENDS, FlowControl.EXCEPTION)
        found[each.ip] = Step(
            features_of(each.code),
            each,
            successors=[each.next_ip] * goes_on + ([] if is_call else targets),
            callee=targets[0] if is_call and targets else None,
            returns=flow in _LEAVES and not targets,
        )
    return found
