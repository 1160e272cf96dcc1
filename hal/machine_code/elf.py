"""An ELF file's code, functions, data objects and pointers, by their addresses when it is loaded at 0."""

import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import BytesIO
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

_ARCHES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_RELATIVE, _IRELATIVE = {"x86_64": 8, "aarch64": 1027}, {"x86_64": 37, "aarch64": 1032}
_SYSTEM_LIBRARIES = ("ld-", "libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "libstdc++.", "libc++")

# A large library has a million entries in these tables, for which pyelftools' records are too slow.
_SYMBOL, _RELOCATION, _FRAME = struct.Struct("<IBxHQQ"), struct.Struct("<QIIq"), struct.Struct("<IIiI")
_OBJECT, _FUNCTION, _THREAD_LOCAL, _IFUNC = 1, 2, 6, 10  # symbols' types
_LONGEST_NAME = 4096

POINTER_BYTES = 8


class Unsupported(ValueError):
    """The file is sound, but of a kind that is not read."""


class Extent(NamedTuple):
    start: int
    end: int
    name: str = ""


class _Symbol(NamedTuple):
    extent: Extent
    type: int
    is_defined: bool


class Import(NamedTuple):
    """What the loader puts in a pointer that the file itself does not settle."""

    name: str
    is_system: bool  # from the C or C++ library, which suits the machine that it is installed on


class Extents:
    """Ranges of addresses that do not overlap, but for aliases."""

    def __init__(self, extents: Iterable[Extent]) -> None:
        self._sorted = sorted(extents)
        self._starts = [each.start for each in self._sorted]

    def __iter__(self) -> Iterator[Extent]:
        return iter(self._sorted)

    def holding(self, address: int) -> Extent | None:
        place = bisect_right(self._starts, address)
        return self._sorted[place - 1] if place and address < self._sorted[place - 1].end else None

    def next_start(self, address: int, limit: int) -> int:
        place = bisect_right(self._starts, address)
        return min(self._starts[place], limit) if place < len(self._starts) else limit


class Binary:
    """Raises ValueError for a file that is not a linked ELF file for x86-64 or AArch64, or is damaged."""

    def __init__(self, content: bytes) -> None:
        if not content.startswith(b"\x7fELF"):
            raise Unsupported("it is not an ELF file")
        self._content = content
        self.pointers: dict[int, int] = {}  # by the address at which each is stored
        self.imports: dict[int, Import] = {}  # the same
        try:
            self._elf: Any = ELFFile(BytesIO(content))
            self._read_sections()
            self._read_symbols()
            self._read_relocations()
        except (ELFError, LookupError, AttributeError, AssertionError, OverflowError, struct.error) as error:
            raise ValueError(f"it is damaged: {error}") from None
        self._slots = sorted([*self.pointers, *self.imports])

    def _read_sections(self) -> None:
        elf = self._elf
        if elf["e_machine"] not in _ARCHES or elf.elfclass != 64 or not elf.little_endian:
            raise Unsupported(f"it is for {elf.get_machine_arch()}, and not for x86-64 or AArch64")
        if elf["e_type"] in ("ET_REL", "ET_CORE"):
            raise Unsupported("it is not a linked library or program")
        if elf["e_type"] not in ("ET_DYN", "ET_EXEC"):
            raise ValueError("it is damaged: its type is unknown")
        self.arch = _ARCHES[elf["e_machine"]]
        self._entry: int = elf["e_entry"]
        self._all_sections = list(elf.iter_sections())
        stored = {
            Extent(each["sh_addr"], each["sh_addr"] + each["sh_size"], each.name): each
            for each in self._all_sections
            if each["sh_flags"] & SH_FLAGS.SHF_ALLOC and each["sh_type"] != "SHT_NOBITS" and each["sh_size"]
        }
        if not stored:
            raise ValueError("it has no table of sections, so it is packed or damaged")
        if any(each["sh_offset"] + each["sh_size"] > len(self._content) for each in stored.values()):
            raise ValueError("it is damaged: a section ends outside the file")
        self._offsets = {extent: each["sh_offset"] for extent, each in stored.items()}
        self._sections = Extents(stored)
        self.code = Extents(key for key, each in stored.items() if each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)

    def _of_type(self, *types: str) -> list[Any]:
        return [each for each in self._all_sections if each["sh_type"] in types]

    def _stored(self, section: Any) -> bytes:
        return self._content[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]

    def _symbols_in(self, kind: str) -> list[_Symbol]:
        """A file has at most one table of each kind."""
        symbols = []
        for table in self._of_type(kind)[:1]:
            names = self._stored(self._all_sections[table["sh_link"]])
            for offset, info, section, address, size in _SYMBOL.iter_unpack(self._stored(table)):
                end = names.find(0, offset, offset + _LONGEST_NAME)
                name = names[offset : end if end >= 0 else offset + _LONGEST_NAME].decode(errors="replace")
                symbols.append(_Symbol(Extent(address, address + size, name), info & 0xF, section != 0))
        return symbols

    def _read_symbols(self) -> None:
        self._dynamic = self._symbols_in("SHT_DYNSYM")
        defined = {each for each in (*self._symbols_in("SHT_SYMTAB"), *self._dynamic) if each.is_defined}
        self.addresses = {extent.name: extent.start for extent, _, _ in sorted(defined)}
        self._functions = Extents(extent for extent, kind, _ in defined if kind == _FUNCTION)
        self._objects = Extents(
            extent for extent, kind, _ in defined if kind == _OBJECT and extent.end > extent.start
        )
        self._namesakes = Counter(each.name for each in self._functions)
        # On Arm, "$d" marks where data starts among instructions, and "$x" where they go on.
        marks = (extent for extent, _, _ in defined if extent.name.partition(".")[0] in ("$d", "$x"))
        self.marks = Extents(each._replace(end=1 << 64) for each in marks)
        self.has_ifunc = any(each.type == _IFUNC for each in defined)

    def _read_relocations(self) -> None:
        for table in self._of_type("SHT_RELR")[:1]:
            for slot in (each["r_offset"] for each in table.iter_relocations()):
                self.pointers[slot] = int.from_bytes(self.read(slot, slot + POINTER_BYTES), "little")
        imports: dict[int, Import] = {}
        for table in (each for each in self._of_type("SHT_RELA") if each["sh_flags"] & SH_FLAGS.SHF_ALLOC):
            for slot, kind, number, addend in _RELOCATION.iter_unpack(self._stored(table)):
                if kind == _RELATIVE[self.arch]:
                    self.pointers[slot] = addend
                elif kind == _IRELATIVE[self.arch]:
                    self.imports[slot], self.has_ifunc = Import(self.function_at(addend).name, False), True
                elif number and (not (symbol := self._dynamic[number]).is_defined or symbol.type == _IFUNC):
                    if number not in imports:
                        is_system = not symbol.is_defined and self._is_from_system(number)
                        imports[number] = Import(symbol.extent.name, is_system)
                    self.imports[slot] = imports[number]
                elif number and symbol.type != _THREAD_LOCAL:
                    self.pointers[slot] = symbol.extent.start + addend

    @cached_property
    def _libraries(self) -> tuple[bytes, dict[int, str], list[str]]:
        """Each symbol's number of a version, each version's library, and all that the file needs."""
        numbers = b"".join(map(self._stored, self._of_type("SHT_GNU_versym")[:1]))
        needs = (each for table in self._of_type("SHT_GNU_verneed")[:1] for each in table.iter_versions())
        by_version = {
            version["vna_other"]: library.name for library, versions in needs for version in versions
        }
        tags = (tag for table in self._of_type("SHT_DYNAMIC")[:1] for tag in table.iter_tags("DT_NEEDED"))
        return numbers, by_version, [tag.needed for tag in tags]

    def _is_from_system(self, number: int) -> bool:
        """A symbol with a version names its library. One without may be in any that the file needs."""
        numbers, by_version, needed = self._libraries
        library = by_version.get(int.from_bytes(numbers[2 * number : 2 * number + 2], "little"))
        return all(name.startswith(_SYSTEM_LIBRARIES) for name in ([library] if library else needed))

    @cached_property
    def _frames(self) -> Extents:
        """The functions that the unwinder knows, which a stripped file still lists.

        Compilers give a start in 4 bytes, from its own place. An entry in another form leads to no code.
        """
        section = self.section(".eh_frame") or Extent(0, 0)
        table, frames, offset = self.read(section.start, section.end), [], 0
        while offset + _FRAME.size <= len(table):
            length, is_function, start, size = _FRAME.unpack_from(table, offset)
            start += section.start + offset + 8
            if length and is_function and (code := self.code.holding(start)) and start + size <= code.end:
                frames.append(Extent(start, start + size))
            offset += 4 + length
        return Extents(frames)

    def functions(self) -> Iterator[tuple[Extent, bool]]:
        """All the code, in order and once, and whether each part is known to be a function."""
        known = [each for each in sorted([*self._functions, *self._frames]) if each.end > each.start]
        done, place = 0, 0
        for section in self.code:
            done = max(done, section.start)
            while place < len(known) and known[place].start < section.end:
                start, end = max(known[place].start, done), min(known[place].end, section.end)
                if start < end:
                    yield from self._gaps(done, start)
                    yield Extent(start, end), True
                    done = end
                place += 1
            yield from self._gaps(done, section.end)
            done = max(done, section.end)

    def _gaps(self, start: int, end: int) -> Iterator[tuple[Extent, bool]]:
        """Cut where a function without a size starts, or the program does."""
        while start < end:
            cut = self._functions.next_start(start, self._entry if start < self._entry < end else end)
            yield Extent(start, cut), False
            start = cut

    def section(self, name: str) -> Extent | None:
        return next((each for each in self._offsets if each.name == name), None)

    def section_name(self, address: int) -> str:
        section = self._sections.holding(address)
        return section.name if section else ""

    def read(self, start: int, end: int) -> bytes:
        """Stops at the section's end."""
        if not (section := self._sections.holding(start)):
            return b""
        offset = self._offsets[section] - section.start
        return self._content[offset + start : offset + min(end, section.end)]

    def is_code(self, address: int) -> bool:
        return self.code.holding(address) is not None

    def is_data_in_code(self, address: int) -> bool:
        mark = self.marks.holding(address)
        return mark is not None and mark.name.startswith("$d")

    def is_stub(self, address: int) -> bool:
        """Whether it is in a procedure linkage table, whose entries jump through a pointer."""
        return self.section_name(address).startswith((".plt", ".iplt"))

    def is_set_by_loader(self, slot: int) -> bool:
        return self.section_name(slot).startswith((".got", ".igot"))

    def function_at(self, address: int) -> Extent:
        """The one that holds this address. With neither a size nor a frame, it reaches to the next."""
        if self.is_stub(address):
            return Extent(address, address + 24)  # the longest kind; it is read up to its jump
        if found := self._functions.holding(address) or self._frames.holding(address):
            return found
        section = self.code.holding(address)
        end = self._frames.next_start(address, section.end if section else address)
        name = self._names.get(address, "")
        return Extent(address, self._functions.next_start(address, end), name)

    @cached_property
    def _names(self) -> dict[int, str]:
        return {address: name for name, address in self.addresses.items() if not name.startswith("$")}

    def cold_part_of(self, function: Extent) -> int | None:
        """Where GCC has moved its rare paths. A name that several source files use tells nothing."""
        return self.addresses.get(f"{function.name}.cold") if self._namesakes[function.name] == 1 else None

    def object_at(self, address: int) -> Extent | None:
        return self._objects.holding(address)

    def slots_in(self, start: int, end: int) -> list[int]:
        """The addresses of the pointers that are stored there."""
        return self._slots[bisect_left(self._slots, start) : bisect_left(self._slots, end)]

    def contains(self, text: bytes) -> bool:
        return text in self._content

    def text_at(self, address: int, most: int) -> str:
        return self.read(address, address + most).partition(b"\0")[0].decode(errors="replace")

    def initialisers(self) -> Iterator[int]:
        """The functions that run as the file is loaded, and as it is unloaded."""
        for table in filter(None, map(self.section, (".preinit_array", ".init_array", ".fini_array"))):
            for slot in range(table.start, table.end, POINTER_BYTES):
                stored = int.from_bytes(
                    self.read(slot, slot + POINTER_BYTES), "little"
                )  # if it has a fixed address
                if self.is_code(address := self.pointers.get(slot, stored)):
                    yield address
