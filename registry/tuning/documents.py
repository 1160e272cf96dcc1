"""Reading a versioned JSON file that may hold anything."""

import json
import reprlib
import stat
from pathlib import Path
from typing import Any, TypeVar

Kind = TypeVar("Kind")

_NOUNS = {dict: "an object", list: "a list", str: "a string", int: "an integer", float: "a number"}

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel = 1  # at the default of 6, a value can still fill a megabyte
briefly = _BRIEF.repr


def read_document(path: Path, format_name: str, version: int, max_bytes: int) -> dict[str, Any]:
    """Raises OSError, or a ValueError whose message goes on from the file's name."""
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe could wait for ever
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise ValueError(f"it is larger than {max_bytes >> 20} MiB")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})" if content else "it is empty") from None
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise ValueError(f'it lacks "format": "{format_name}"')
    if not 1 <= (found := field(document, "version", int)) <= version:
        raise ValueError(
            f"it has version {briefly(found)}, and this kernelpick reads up to version {version}"
        )
    return document


def checked(value: Any, kind: type[Kind], what: str) -> Kind:
    if kind is float and type(value) is int and abs(value) < 2**63:
        value = float(value)
    if type(value) is not kind:
        raise ValueError(f"{what} must be {_NOUNS[kind]}, not {briefly(value)}")
    return value


def field(owner: dict[str, Any], key: str, kind: type[Kind]) -> Kind:
    if key not in owner:
        raise ValueError(f'"{key}" is missing')
    return checked(owner[key], kind, f'"{key}"')


def items(owner: dict[str, Any], key: str, kind: type[Kind]) -> tuple[Kind, ...]:
    return tuple(checked(each, kind, f'each of "{key}"') for each in field(owner, key, list))
