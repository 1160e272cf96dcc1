"""The features of all the code that one function can reach: by calls, and by the addresses that it takes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from importlib import import_module
from typing import NamedTuple

from kernelpick.hal.machine_code.body import Body, Call, Pointer
from kernelpick.hal.machine_code.elf import POINTER_BYTES, Binary, Extent
from kernelpick.hal.machine_code.names import demangled, name_of

_READERS = {"x86_64": "x86", "aarch64": "arm"}

# The compiler's own runtime, if it is linked in, asks the CPU before it uses anything.
_RUNTIME = (
    "__cxa_",
    "_Unwind_",
    "__gxx_personality",
    "__aarch64_",
    "__arm_",
    *("_Znw", "_Zna", "_Zdl", "_Zda"),  # new and delete
    "_ZSt9terminate",
    "_ZN10__cxxabiv1",
    "_ZNK10__cxxabiv1",
)
# The plug-in header's indirect calls go to kernelpick, or to a function whose address the kernel takes.
_HEADER = ("_ZN2kp8indirect", "_ZN2kp6detail14call_streaming")
_KERNEL, DECLARATIONS = "_ZN2kp5entry", "kernelpick_kernels"  # see kernel.h
_OPTIONAL_HOOKS = ("_ITM_", "__gmon_start__")  # which every library's start-up code looks for
_LONGEST_PATH = 4
# What __builtin_cpu_supports reads, and how a program asks Linux.
_QUESTIONS = ("__cpu_model", "__cpu_features2", "__aarch64_cpu_features", "getauxval")
_QUESTION_DEPTH = 2  # a function that asks through a helper and the C library's stub


class Doubt(Enum):
    """Why code that can be reached may still never run."""

    GUARDED = auto()  # a function on the way asks what the CPU has
    IN_TABLE = auto()  # it is one of a table's several functions
    ONLY_TAKEN = auto()  # an initialiser takes its address


class Use(NamedTuple):
    feature: str
    instruction: str
    path: tuple[str, ...]  # the functions that lead to it, with its own last
    doubt: Doubt | None


class _Visit(NamedTuple):
    call: Call
    doubt: Doubt | None = None
    path: tuple[str, ...] = ()


@dataclass
class Reach:
    uses: dict[tuple[str, Doubt | None], Use] = field(default_factory=dict)  # the nearest of each
    modes: dict[str, str] = field(
        default_factory=dict
    )  # an instruction whose mode is in doubt, by its function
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

    def reach(self, roots: Iterable[int], *, at_load: bool = False) -> Reach:
        """A root is a function, or an object that points to functions.

        Initialisers also take the kernels' addresses, so `at_load` stops at those.
        """
        found, seen = Reach(), set()
        pending = deque(_Visit(Call(each)) for root in roots for each in self._pointed_to(root, set(), found))
        while pending:
            (address, streaming), doubt, path = pending.popleft()
            function = self.binary.function_at(address)
            if (function, streaming, doubt) in seen or function.name.startswith(_RUNTIME):
                continue
            if doubt is Doubt.ONLY_TAKEN and function.name.startswith(_KERNEL):
                continue
            seen.add((function, streaming, doubt))
            body, name = self._body(function, streaming), name_of(function)
            is_stub = self.binary.is_stub(address)
            path = path if is_stub else (*path[-_LONGEST_PATH:], name)
            doubt = doubt or (Doubt.GUARDED if self._asks_cpu(body, _QUESTION_DEPTH) else None)
            for feature, instruction in body.features.items():
                found.uses.setdefault((feature, doubt), Use(feature, instruction, path or (name,), doubt))
            if body.calls_indirectly and not function.name.startswith(_HEADER):
                found.indirect[name] = None
            if body.has_unknown_instruction:
                found.undecoded[name] = None
            if body.mode_in_doubt:
                found.modes[name] = body.mode_in_doubt

            pending += [_Visit(each, doubt, path) for each in body.calls]
            if cold := self.binary.cold_part_of(function):  # a switch may be all that leads there
                pending.append(_Visit(Call(cold, streaming), doubt, path))
            for calls in self._taken(function, body, streaming, found):
                own = (
                    Doubt.ONLY_TAKEN
                    if at_load and not is_stub
                    else Doubt.IN_TABLE
                    if len(calls) > 1
                    else None
                )
                pending += [_Visit(each, doubt or own, path) for each in sorted(calls)]
        return found

    def _body(self, function: Extent, streaming: bool = False) -> Body:
        if (function, streaming) not in self._bodies:
            self._bodies[function, streaming] = self._read(self.binary, function, streaming)
        return self._bodies[function, streaming]

    def _taken(self, function: Extent, body: Body, streaming: bool, found: Reach) -> Iterator[set[Call]]:
        """For each address that it takes or reads, the functions that it may so call, or hand to another."""
        # A loop over a table also takes the address of its end, which is the next object's start.
        ends = {table.end for each in body.pointers if (table := self.binary.object_at(each.address))}
        for pointer in dict.fromkeys(body.pointers):
            if pointer.address not in ends and not function.start <= pointer.address < function.end:
                mode = self._is_streaming(pointer, body)
                yield {Call(each, mode) for each in self._pointed_to(pointer.address, set(), found)}
        for start, end in dict.fromkeys(body.reads):
            yield {Call(each, streaming) for each in self._stored_in(start, end, set(), found)}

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
        if self.binary.section_name(start) == DECLARATIONS:
            return
        for slot in self.binary.slots_in(start, end):
            if not (imported := self.binary.imports.get(slot)):
                yield from self._pointed_to(self.binary.pointers[slot], objects, found)
            elif not (imported.is_system or imported.name.startswith(_OPTIONAL_HOOKS)):
                found.elsewhere[demangled(imported.name) or f"the function at {slot:#x}"] = None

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
