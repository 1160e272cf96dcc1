"""A library's declarations, read from its file. So it may be for a CPU that is not this one."""

from typing import NamedTuple

from kernelpick.hal.machine_code.elf import Binary
from kernelpick.hal.machine_code.reach import DECLARATIONS
from kernelpick.registry.kernels.predicates import MAX_LENGTH

# In bytes, in abi.h's kp_kernel and kp_layout. A field never moves.
_OP, _NAME, _NEEDS, _LAYOUT, _NOT_BUILT, _RUN, _TILES, _TARGETS = 8, 16, 24, 72, 80, 88, 104, 128
_LAYOUT_FUNCTIONS = (16, 24, 32)
_WORD = 8
_NOT_CONSTANT = "it has a declaration that is not constant, and so is known only once it is loaded"


class Declared(NamedTuple):
    op: str
    name: str
    needs: str
    targets: str | None
    code: tuple[
        int, ...
    ]  # the addresses of its function and of the tiles that it lends; none if it is not built
    layout: tuple[int, ...]  # those of its layout's functions


def read_declarations(binary: Binary) -> list[Declared]:
    """Raises ValueError if the file does not hold them all."""
    if not (section := binary.section(DECLARATIONS)):
        raise ValueError(
            "it lists no kernels in its file; one that was built with an earlier header must be loaded"
        )
    found, start = [], section.start
    while start < section.end:
        if size := int.from_bytes(binary.read(start, start + _WORD), "little"):
            found.append(_read(binary, start))
        elif not any(binary.read(start, start + _TARGETS)):  # more zeros than any padding
            raise ValueError(_NOT_CONSTANT)
        start += size or _WORD
    return found


def _read(binary: Binary, start: int) -> Declared:
    def text(offset: int) -> str | None:
        address = binary.pointers.get(start + offset)
        return None if address is None else binary.text_at(address, MAX_LENGTH + 1)

    def addresses(base: int, *offsets: int) -> tuple[int, ...]:
        return tuple(binary.pointers[base + each] for each in offsets if base + each in binary.pointers)

    op, name, needs = text(_OP), text(_NAME), text(_NEEDS)
    if op is None or name is None or needs is None or not (addresses(start, _RUN) or text(_NOT_BUILT)):
        raise ValueError(_NOT_CONSTANT)
    code = addresses(start, _RUN, _TILES) if addresses(start, _RUN) else ()
    layout = [each for base in addresses(start, _LAYOUT) for each in addresses(base, *_LAYOUT_FUNCTIONS)]
    return Declared(op, name, needs, text(_TARGETS), code, tuple(layout))
