"""Writes and reads the stored form of a Cpu. Keys may be added; any other change needs a new version."""

import json
from collections.abc import Callable
from typing import Any

from kernelpick.hal.model import Cpu

FORMAT = "kernelpick.cpu"
VERSION = 1


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_count(value: object) -> bool:
    return type(value) is int and 0 < value < 1 << 63


def _is_vector_length(value: object) -> bool:
    return value is None or (type(value) is int and value in range(128, 2049, 128))


def _is_object_of(test: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, dict) and all(map(test, value.values()))


_FIELDS: dict[str, tuple[Callable[[object], bool], str]] = {
    "arch": (lambda value: _is_text(value) and bool(value), "an architecture's name"),
    "vendor": (_is_text, "a string"),
    "name": (_is_text, "a string"),
    "features": (lambda value: isinstance(value, list) and all(map(_is_text, value)), "a list of strings"),
    "unusable": (_is_object_of(_is_text), "an object of strings"),
    "sve_bits": (_is_vector_length, "null or a multiple of 128 up to 2048"),
    "sme_bits": (_is_vector_length, "null or a multiple of 128 up to 2048"),
    "caches": (_is_object_of(_is_count), "an object of positive integers"),
    "cores": (_is_object_of(_is_count), "an object of positive integers"),
    "usable_cores": (_is_count, "a positive integer"),
    "raw": (_is_object_of(_is_text), "an object of strings"),
}


def write_snapshot(cpu: Cpu) -> str:
    fields = {key.lstrip("_"): value for key, value in vars(cpu).items()} | {"features": sorted(cpu.features)}
    data = {"format": FORMAT, "version": VERSION} | {key: fields[key] for key in _FIELDS}
    return json.dumps(data, indent=2, default=dict)


def read_snapshot(data: dict[str, Any]) -> Cpu:
    if not _is_count(data.get("version")):
        raise ValueError("the snapshot is damaged: 'version' must be a positive integer")
    if data["version"] > VERSION:
        raise ValueError(
            f"the snapshot has version {data['version']}, which is newer than the version {VERSION} "
            "that this kernelpick reads; upgrade kernelpick"
        )
    for key, (is_valid, expected) in _FIELDS.items():
        if key not in data or not is_valid(data[key]):
            raise ValueError(f"the snapshot is damaged: {key!r} must be {expected}")
    return Cpu(**{key: data[key] for key in _FIELDS})
