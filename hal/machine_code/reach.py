"""The features of all the code that one function can reach: by calls, and by the addresses that it takes."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple

from kernelpick import _native
from kernelpick.hal.machine_code.body import Body, Call, Pointer
from kernelpick.hal.machine_code.elf import POINTER_BYTES, Binary, Extent

_READERS = {"x86_64": "x86", "aarch64": "arm"}

# The compiler's own runtime, if it is linked in, asks the CPU before it uses anything.
_RUNTIME = (
    "__cxa_",
    "_Unwind_",
    "__gxx_personality",
    "__aarch64_",
    "__arm_",
    "_Zn",
    "_Zd",
    "_ZSt9terminate",
    "_ZN10__cxxabiv1",
    "_ZNK10__cxxabiv1",
)
# The plug-in header's indirect calls go to kernelpick, or to a function whose address the kernel takes.
_HEADER = ("_ZN2kp8indirect", "_ZN2kp6detail14call_streaming")
# What __builtin_cpu_supports reads, and how a program asks Linux.
_QUESTIONS = ("__cpu_model", "__cpu_features2", "__aarch64_cpu_features", "getauxval")
_QUESTION_DEPTH = 2  # a function that asks through a helper and the C library's stub
_PARAMETERS = re.compile(r"(?<=[\w>)])(?<!operator)\([^()]*\)(?: const\b)?")


class Use(NamedTuple):
    feature: str
    instruction: str
    function: str
    is_guarded: bool  # whether a function on the way to it asks what the CPU has


@dataclass
class Reach:
    uses: dict[tuple[str, bool], Use] = field(default_factory=dict)  # the nearest, by feature and guard
    # The names of the functions at which the reading had to stop:
    indirect: dict[str, None] = field(default_factory=dict)  # they call through a pointer
    undecoded: dict[str, None] = field(default_factory=dict)  # they hold an unknown instruction
    elsewhere: dict[str, None] = field(default_factory=dict)  # in another library, or chosen by the loader


class Program:
    """A binary, whose functions are each read once. Raises ImportError without its disassembler."""

    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        reader = import_module(f"{__package__}.{_READERS[binary.arch]}")
        self._read: Callable[[Binary, Extent, bool], Body] = reader.read_function
        self._bodies: dict[tuple[Extent, bool], Body] = {}

    def reach(self, roots: Iterable[int], *, by_calls_alone: bool = False) -> Reach:
        """A root is a function, or an object that points to functions."""
        found, seen, objects = Reach(), set(), set[Extent]()
        pending = deque(
            (Call(each), False) for root in roots for each in self._pointed_to(root, objects, found)
        )
        while pending:
            (address, streaming), is_guarded = pending.popleft()
            function = self.binary.function_at(address)
            if (function, streaming, is_guarded) in seen or function.name.startswith(_RUNTIME):
                continue
            seen.add((function, streaming, is_guarded))
            body, name = self._body(function, streaming), _name_of(function)
            is_guarded = is_guarded or self._asks_cpu(body, _QUESTION_DEPTH)
            for feature, instruction in body.features.items():
                found.uses.setdefault((feature, is_guarded), Use(feature, instruction, name, is_guarded))
            if body.calls_indirectly and not function.name.startswith(_HEADER):
                found.indirect[name] = None
            if body.has_unknown_instruction:
                found.undecoded[name] = None

            callees = [*body.calls]
            if cold := self.binary.cold_part_of(function):  # a switch may be all that leads there
                callees.append(Call(cold, streaming))
            if not by_calls_alone or self.binary.is_stub(address):
                callees += self._taken(function, body, streaming, found)
            pending += [(each, is_guarded) for each in callees]
        return found

    def _body(self, function: Extent, streaming: bool = False) -> Body:
        if (function, streaming) not in self._bodies:
            self._bodies[function, streaming] = self._read(self.binary, function, streaming)
        return self._bodies[function, streaming]

    def _taken(self, function: Extent, body: Body, streaming: bool, found: Reach) -> Iterator[Call]:
        """The functions that this one may call through a pointer, or hand to another."""
        binary, objects = self.binary, set[Extent]()
        # A loop over a table also takes the address of its end, which is the next object's start.
        ends = {table.end for each in body.pointers if (table := binary.object_at(each.address))}
        for pointer in dict.fromkeys(body.pointers):
            if pointer.address not in ends and not function.start <= pointer.address < function.end:
                for address in self._pointed_to(pointer.address, objects, found):
                    yield Call(address, self._is_streaming(pointer, body))
        for start, end in body.reads:
            for address in self._stored_in(start, end, objects, found):
                yield Call(address, streaming)

    def _is_streaming(self, pointer: Pointer, body: Body) -> bool:
        """As when it is given to kp::call_streaming, which changes the mode and then calls it."""
        if pointer.streaming or body.calls_indirectly_streaming:
            return True
        if pointer.passed_to is None:
            return False
        return self._body(self.binary.function_at(pointer.passed_to)).calls_indirectly_streaming

    def _pointed_to(self, address: int, objects: set[Extent], found: Reach) -> Iterator[int]:
        """The function at this address, or all those that the object there leads to."""
        if self.binary.is_code(address):
            if not self.binary.object_at(address):
                yield address
            return
        # Without a symbol, nothing says where an object ends.
        table = self.binary.object_at(address) or Extent(address, address + POINTER_BYTES)
        if table not in objects:
            objects.add(table)
            yield from self._stored_in(table.start, table.end, objects, found)

    def _stored_in(self, start: int, end: int, objects: set[Extent], found: Reach) -> Iterator[int]:
        for slot in self.binary.slots_in(start, end):
            if not (imported := self.binary.imports.get(slot)):
                yield from self._pointed_to(self.binary.pointers[slot], objects, found)
            elif not imported.is_system:
                found.elsewhere[_demangled(imported.name) or f"the function at {slot:#x}"] = None

    def _asks_cpu(self, body: Body, depth: int) -> bool:
        binary = self.binary
        touched = [*(each.address for each in body.pointers), *(start for start, _ in body.reads)]
        named = [
            binary.imports.get(each) or binary.object_at(binary.pointers.get(each, each)) for each in touched
        ]
        if body.asks_cpu or any(each and each.name in _QUESTIONS for each in named):
            return True
        callees = [binary.function_at(each.target) for each in dict.fromkeys(body.calls)] if depth else []
        return any(
            self._asks_cpu(self._body(each), depth - 1)
            for each in callees
            if not each.name.startswith(_RUNTIME)
        )


def _demangled(symbol: str) -> str:
    """Without the lists of parameters, which would bury it."""
    if not symbol.startswith("_Z"):
        return symbol
    name, count = _native.demangle(symbol).replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _PARAMETERS.subn("", name)
    return name


def _name_of(function: Extent) -> str:
    return _demangled(function.name) or f"the function at {function.start:#x}"
