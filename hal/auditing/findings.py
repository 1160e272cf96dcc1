"""What reading a file found. It holds for every CPU, so one reading serves a whole fleet."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Example(NamedTuple):
    function: str
    instruction: str


@dataclass
class Findings:
    name: str  # in its wheel, or else empty
    arch: str
    functions: int = 0
    counts: dict[str, int] = field(default_factory=dict)  # of the functions that use each feature
    examples: dict[str, Example] = field(default_factory=dict)
    at_load: dict[str, Example] = field(default_factory=dict)  # what runs on every path as it is loaded
    asks: str = ""  # how it asks what the CPU has, if it does
    undecoded: int = 0  # the functions with an instruction that the disassembler does not know

    def add(self, feature: str, example: Callable[[], Example]) -> None:
        self.counts[feature] = self.counts.get(feature, 0) + 1
        if feature not in self.examples:
            self.examples[feature] = example()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Findings":
        examples: dict[str, Any] = {
            key: {name: Example(*each) for name, each in data[key].items()} for key in ("examples", "at_load")
        }
        return cls(**data | examples)
