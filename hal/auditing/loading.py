"""The instructions that run whenever a file is loaded: those on every path through its initialisers."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from kernelpick.hal.auditing.findings import Example
from kernelpick.hal.machine_code.elf import Binary, Extent
from kernelpick.hal.machine_code.names import name_of

_EXIT = -1


class Step(NamedTuple):
    features: list[str]
    instruction: object  # its str() is the text
    successors: list[int]  # their addresses; one outside the function is a jump to another
    callee: int | None
    returns: bool


def _entries(binary: Binary) -> list[int]:
    """Python calls a module's PyInit function as it is imported, and a program goes on to main."""
    named = [
        start for name, start in binary.addresses.items() if name == "main" or name.startswith("PyInit_")
    ]
    return [*binary.initialisers(), *named]


def uses_at_load(binary: Binary, read: Callable[[Binary, Extent], Mapping[int, Step]]) -> dict[str, Example]:
    found: dict[str, Example] = {}
    pending, seen = deque(_entries(binary)), set()
    while pending:
        entry = pending.popleft()
        if (function := binary.function_at(entry)) in seen or not binary.is_code(entry):
            continue
        seen.add(function)
        steps = read(binary, function)
        for address in _unavoidable(steps, entry):
            step = steps[address]
            for feature in step.features:
                found.setdefault(feature, Example(name_of(function), str(step.instruction)))
            if step.callee is not None:
                pending.append(step.callee)
            elif len(step.successors) == 1 and step.successors[0] not in steps:
                pending.append(step.successors[0])
    return found


def _unavoidable(steps: Mapping[int, Step], entry: int) -> Iterator[int]:
    """Those on every path from the entry to an exit: all on one such path that no detour goes round."""

    def successors(address: int) -> list[int]:
        step = steps[address]
        return [_EXIT] if step.returns else [each if each in steps else _EXIT for each in step.successors]

    came_from, pending = {entry: entry}, deque([entry] if entry in steps else [])
    while pending and _EXIT not in came_from:
        for each in successors(address := pending.popleft()):
            if each not in came_from:
                came_from[each] = address
                pending.append(each)
    path = [_EXIT] if _EXIT in came_from else []
    while path and path[-1] != entry:
        path.append(came_from[path[-1]])
    places = {address: place for place, address in enumerate(reversed(path))}

    farthest, detoured = 0, set()
    for address in reversed(path[1:]):
        if farthest <= places[address]:
            yield address
        detour = successors(address)
        while detour:
            if (each := detour.pop()) in places:
                farthest = max(farthest, places[each])
            elif each not in detoured:
                detoured.add(each)
                detour += successors(each)
