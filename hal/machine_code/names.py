"""Functions' names, for people."""

import re

from kernelpick import _native
from kernelpick.hal.machine_code.elf import Extent

_PARAMETERS = re.compile(r"(?<=[\w>)])(?<!operator)\([^()]*\)(?: const\b)?")
_LONGEST = 300


def demangled(symbol: str) -> str:
    """Without the lists of parameters, which would bury it."""
    name, count = symbol, 0
    if symbol.startswith("_Z"):
        name, count = _native.demangle(symbol).replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _PARAMETERS.subn("", name)
    return name if len(name) <= _LONGEST else f"{name[:_LONGEST]}..."


def name_of(function: Extent) -> str:
    return demangled(function.name) or f"the function at {function.start:#x}"
