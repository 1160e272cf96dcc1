"""An ELF file's code, functions, data objects and pointers, by their addresses when it is loaded at 0."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import BytesIO
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.dwarf.callframe import FDE
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_AARCH64, ENUM_RELOC_TYPE_x64

_ARCHES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_RELATIVE = {ENUM_RELOC_TYPE_x64["R_X86_64_RELATIVE"], ENUM_RELOC_TYPE_AARCH64["R_AARCH64_RELATIVE"]}
_IRELATIVE = {"x86_64": 37, "aarch64": 1032}
_IFUNC = "STT_LOOS"  # as pyelftools names STT_GNU_IFUNC
_SYSTEM_LIBRARIES = ("ld-", "libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "libstdc++.", "libc++")

POINTER_BYTES = 8


class Extent(NamedTuple):
    start: int
    end: int
    name: str = ""


class Import(NamedTuple):
    """What the loader puts in a pointer that the file itself does not settle."""

    name: str
    is_system: bool  # from the C or C++ library, which suits the machine that it is installed on


class Extents:
    """Ranges of addresses that do not overlap, but for aliases."""

    def __init__(self, extents: Iterable[Extent]) -> None:
        self._sorted = sorted(extents)
        self._starts = [each.start for each in self._sorted]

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
            raise ValueError("it is not an ELF file")
        self._content = content
        self.pointers: dict[int, int] = {}  # by the address at which each is stored
        self.imports: dict[int, Import] = {}  # the same
        try:
            self._elf: Any = ELFFile(BytesIO(content))
            self._read_sections()
            self._read_symbols()
            self._read_relocations()
        except (ELFError, LookupError, AttributeError, AssertionError, OverflowError) as error:
            raise ValueError(f"it is damaged: {error}") from None
        self._slots = sorted([*self.pointers, *self.imports])

    def _read_sections(self) -> None:
        elf = self._elf
        if elf["e_machine"] not in _ARCHES or elf.elfclass != 64 or not elf.little_endian:
            raise ValueError(f"it is for {elf.get_machine_arch()}, and not for x86-64 or AArch64")
        if elf["e_type"] not in ("ET_DYN", "ET_EXEC"):
            raise ValueError("it is not linked")
        self.arch = _ARCHES[elf["e_machine"]]
        self._all_sections = list(elf.iter_sections())
        stored = {
            Extent(each["sh_addr"], each["sh_addr"] + each["sh_size"], each.name): each
            for each in self._all_sections
            if each["sh_flags"] & SH_FLAGS.SHF_ALLOC and each["sh_type"] != "SHT_NOBITS" and each["sh_size"]
        }
        if not stored:
            raise ValueError("it has no table of sections")
        if any(each["sh_offset"] + each["sh_size"] > len(self._content) for each in stored.values()):
            raise ValueError("it is damaged: a section ends outside the file")
        self._offsets = {extent: each["sh_offset"] for extent, each in stored.items()}
        self._sections = Extents(stored)
        self._code = Extents(key for key, each in stored.items() if each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)

    def _of_type(self, *types: str) -> list[Any]:
        return [each for each in self._all_sections if each["sh_type"] in types]

    def _read_symbols(self) -> None:
        functions, objects, marks = [], [], []
        self.addresses: dict[str, int] = {}
        for table in self._of_type("SHT_SYMTAB", "SHT_DYNSYM"):
            for symbol in table.iter_symbols():
                if symbol["st_shndx"] == "SHN_UNDEF":
                    continue
                extent = Extent(symbol["st_value"], symbol["st_value"] + symbol["st_size"], symbol.name)
                self.addresses[extent.name] = extent.start
                if symbol["st_info"]["type"] == "STT_FUNC":
                    functions.append(extent)
                elif symbol["st_info"]["type"] == "STT_OBJECT" and symbol["st_size"]:
                    objects.append(extent)
                elif extent.name.partition(".")[0] in ("$d", "$x"):
                    marks.append(extent)
        self._namesakes = Counter(each.name for each in set(functions))
        self._functions, self._objects = Extents(functions), Extents(objects)
        # On Arm, "$d" marks where data starts among instructions, and "$x" where they go on.
        self._marks = Extents(each._replace(end=1 << 64) for each in marks)

    def _read_relocations(self) -> None:
        for table in self._of_type("SHT_RELR"):
            for slot in (each["r_offset"] for each in table.iter_relocations()):
                self.pointers[slot] = int.from_bytes(self.read(slot, slot + POINTER_BYTES), "little")
        for table in self._of_type("SHT_RELA"):
            if table["sh_flags"] & SH_FLAGS.SHF_ALLOC:
                symbols = self._all_sections[table["sh_link"]]
                for relocation in table.iter_relocations():
                    self._relocate(relocation, symbols)

    def _relocate(self, relocation: Any, symbols: Any) -> None:
        slot, addend, number = relocation["r_offset"], relocation["r_addend"], relocation["r_info_sym"]
        if relocation["r_info_type"] in _RELATIVE:
            self.pointers[slot] = addend
        elif relocation["r_info_type"] == _IRELATIVE[self.arch]:
            self.imports[slot] = Import(self.function_at(addend).name, is_system=False)
        elif number:
            symbol = symbols.get_symbol(number)
            if symbol["st_shndx"] == "SHN_UNDEF":
                self.imports[slot] = Import(symbol.name, self._is_from_system(number))
            elif symbol["st_info"]["type"] == _IFUNC:
                self.imports[slot] = Import(symbol.name, is_system=False)
            elif symbol["st_info"]["type"] != "STT_TLS":
                self.pointers[slot] = symbol["st_value"] + addend

    def _is_from_system(self, number: int) -> bool:
        """A symbol with a version names its library. One without may be in any that the file needs."""
        for versions, needs in zip(
            self._of_type("SHT_GNU_versym"), self._of_type("SHT_GNU_verneed"), strict=False
        ):
            if found := needs.get_version(versions.get_symbol(number)["ndx"]):
                return bool(found[0].name.startswith(_SYSTEM_LIBRARIES))
        needed = [tag.needed for each in self._of_type("SHT_DYNAMIC") for tag in each.iter_tags("DT_NEEDED")]
        return all(name.startswith(_SYSTEM_LIBRARIES) for name in needed)

    @cached_property
    def _frames(self) -> Extents:
        """The functions that the unwinder knows, which a stripped file still lists."""
        try:
            has_frames = self.section(".eh_frame")
            entries = self._elf.get_dwarf_info(follow_links=False).EH_CFI_entries() if has_frames else []
        except (ELFError, DWARFError, LookupError, AssertionError) as error:
            raise ValueError(f"it is damaged: {error}") from None
        frames = [
            (each["initial_location"], each["address_range"]) for each in entries if isinstance(each, FDE)
        ]
        return Extents(Extent(start, start + size) for start, size in frames)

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
        return self._code.holding(address) is not None

    def is_data_in_code(self, address: int) -> bool:
        mark = self._marks.holding(address)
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
        section = self._code.holding(address)
        end = self._frames.next_start(address, section.end if section else address)
        name = next(
            (name for name, start in self.addresses.items() if start == address and name[:1] != "$"), ""
        )
        return Extent(address, self._functions.next_start(address, end), name)

    def cold_part_of(self, function: Extent) -> int | None:
        """Where GCC has moved its rare paths. A name that several source files use tells nothing."""
        return self.addresses.get(f"{function.name}.cold") if self._namesakes[function.name] == 1 else None

    def object_at(self, address: int) -> Extent | None:
        return self._objects.holding(address)

    def slots_in(self, start: int, end: int) -> list[int]:
        """The addresses of the pointers that are stored there."""
        return self._slots[bisect_left(self._slots, start) : bisect_left(self._slots, end)]

    def text_at(self, address: int, most: int) -> str:
        return self.read(address, address + most).partition(b"\0")[0].decode(errors="replace")

    def initialisers(self) -> Iterator[int]:
        """The functions that run as the file is loaded."""
        if table := self.section(".init_array"):
            slots = self.slots_in(table.start, table.end)
            yield from (self.pointers[slot] for slot in slots if slot in self.pointers)
