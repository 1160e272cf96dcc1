"""Reads one file, as a process of its own, and prints lines of JSON: progress, findings, or why it cannot."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path

from kernelpick.hal.auditing.files import Member, contents_of
from kernelpick.hal.auditing.findings import Findings
from kernelpick.hal.machine_code import needing_the_extra

MAX_MEMORY = 6 << 30
_SWEEPS = {"x86_64": "x86", "aarch64": "arm"}


def _say(**message: object) -> None:
    print(json.dumps(message), flush=True)


def _show(before: float, own: float, share: float) -> None:
    _say(done=before + own * share)


def read(name: str, content: bytes, show: Callable[[float], None]) -> Findings:
    """`show` is told the share of the code that is done."""
    from kernelpick.hal.auditing.loading import uses_at_load
    from kernelpick.hal.machine_code.elf import Binary, Unsupported

    binary = Binary(content)
    if not any(binary.code):
        raise Unsupported("it holds no code")
    found, reader = Findings(name, binary.arch), import_module(f"{__package__}.{_SWEEPS[binary.arch]}")
    total, done = sum(each.end - each.start for each in binary.code), 0

    def advance(size: int) -> None:
        nonlocal done
        if (done + size) >> 19 != done >> 19:
            show(done / total)
        done += size

    reader.sweep(binary, found, advance)
    found.at_load = uses_at_load(binary, reader.steps)
    found.asks = found.asks or ("through an ifunc, which the loader resolves" if binary.has_ifunc else "")
    return found


def _read_all(members: list[Member]) -> Iterator[Findings]:
    from kernelpick.hal.machine_code.elf import Unsupported

    total, done, passed_over = sum(each.size for each in members), 0, []
    for member in members:
        try:
            yield read(member.name, member.read(), partial(_show, done / total, member.size / total))
        except ValueError as error:
            message = f"{member.name}: {error}" if member.name else str(error)
            if not isinstance(error, Unsupported):
                raise ValueError(message) from None
            passed_over.append(message)  # a wheel may also hold code for a GPU, or objects to link with
        _say(done=(done := done + member.size) / total)
    if members and len(passed_over) == len(members):
        raise ValueError(passed_over[0])
    _say(passed_over=passed_over)


def main(path: str) -> None:
    with suppress(ImportError, ValueError):  # Windows has no such limit, and macOS refuses it
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    try:
        members, platforms = contents_of(Path(path))
        _say(size=sum(each.size for each in members), platforms=platforms)
        with needing_the_extra():
            for found in _read_all(members):
                _say(findings=asdict(found))
    except MemoryError:
        _say(error=f"reading it takes more than {MAX_MEMORY >> 30} GiB of memory")
    except (ValueError, OSError) as error:
        _say(error=str(error))
    else:
        _say(end=True)


if __name__ == "__main__":
    main(sys.argv[1])
