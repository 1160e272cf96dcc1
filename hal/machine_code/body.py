"""What one function's instructions use and lead to, on either architecture."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Call(NamedTuple):
    """Also a jump to another function."""

    target: int
    streaming: bool = False  # whether it is made in SME's streaming mode


class Pointer(NamedTuple):
    """An address that the function keeps, of code or of data."""

    address: int
    streaming: bool = False
    passed_to: int | None = None  # the function that gets it as its first argument


@dataclass
class Body:
    # The first instruction that needs each feature. One that our table lacks keeps the decoder's name.
    features: dict[str, str] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    pointers: list[Pointer] = field(default_factory=list)
    reads: list[tuple[int, int]] = field(default_factory=list)  # the fixed ranges of memory that it touches
    calls_indirectly: bool = False
    calls_indirectly_streaming: bool = False
    mode_in_doubt: str = ""  # an instruction for streaming mode that may run outside it
    asks_cpu: bool = False
    has_unknown_instruction: bool = False
