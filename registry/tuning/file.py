"""The tuning file: where it is, what it holds, and how it is replaced."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kernelpick.registry.selection.selector import Winner
from kernelpick.registry.tuning.documents import field, items, read_document
from kernelpick.registry.tuning.identity import digest, this_cpu
from kernelpick.registry.tuning.lines import Span, split

FORMAT, VERSION = "kernelpick.tuning", 2
MAX_BYTES = 16 << 20
_PATIENCE_SECONDS = 30


class Setting(NamedTuple):
    """What must be the same for a measurement to hold."""

    op: str
    kernel_set: str
    kernels: tuple[str, ...]  # those that the CPU and the options let run
    threads: int


class Call(NamedTuple):
    label: str
    shape: tuple[int, ...]  # the result's, by which most calls see that they are not tuned


Tuned = dict[
    Call | Span, Winner | None
]  # None for a call that was timed, and on which the usual choice stands
Contents = dict[Setting, Tuned]  # the setting that was tuned last comes last


class Unusable(ValueError):
    """The file is damaged, newer or foreign."""


def location() -> Path | None:
    """None if tuning is off. Each CPU has its own file, since machines may share a home folder."""
    if named := os.environ.get("KERNELPICK_TUNING", "").strip():
        return None if named.lower() == "off" else Path(os.path.realpath(os.path.expanduser(named)))
    from platformdirs import user_cache_path

    try:
        folder = user_cache_path("kernelpick") / "tuning"
    except RuntimeError:  # the user has no home folder
        return None
    return Path(os.path.realpath(folder / f"{digest(this_cpu().values())}.json"))


def read(path: Path) -> Contents:
    try:
        document = read_document(path, FORMAT, VERSION, MAX_BYTES)
        cpu = {key: field(field(document, "cpu", dict), key, str) for key in this_cpu()}
        if cpu != this_cpu():
            raise ValueError(f"it was made on another CPU, {' '.join(cpu.values())[:200]!r}")
        added_since: dict[str, list[Any]] = {"usual": [], "spans": []} if document["version"] == 1 else {}
        return dict(_read_setting(each | added_since) for each in items(document, "settings", dict))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Unusable(f"the tuning file {path} cannot be used: {cause}") from None


def _read_setting(entry: dict[str, Any]) -> tuple[Setting, Tuned]:
    setting = Setting(
        field(entry, "op", str),
        field(entry, "kernel_set", str),
        items(entry, "kernels", str),
        field(entry, "threads", int),
    )
    tuned: Tuned = {_read_call(each): None for each in items(entry, "usual", dict)}
    tuned |= {_read_call(each): _read_winner(each) for each in items(entry, "winners", dict)}
    tuned |= {_read_span(each): _read_winner(each) for each in items(entry, "spans", dict)}
    return setting, tuned


def _read_call(entry: dict[str, Any]) -> Call:
    return Call(field(entry, "call", str), items(entry, "shape", int))


def _read_span(entry: dict[str, Any]) -> Span:
    span = Span(field(entry, "call", str), field(entry, "above", int), field(entry, "below", int))
    if None not in split(span.line)[1] or not 0 <= span.low < span.high < 2**62:
        raise ValueError('a span must have the size n in its "call", and "above" must be less than "below"')
    return span


def _read_winner(entry: dict[str, Any]) -> Winner:
    speedup = None if entry.get("speedup", 0) is None else field(entry, "speedup", float)
    if speedup is not None and not 0 < speedup < float("inf"):
        raise ValueError(f'"speedup" must be a positive number, not {speedup}')
    also = items(entry, "also", str) if "also" in entry else ()
    return Winner(field(entry, "kernel", str), field(entry, "over", str), speedup, also)


def _as_json(tuned: Tuned) -> dict[str, list[dict[str, Any]]]:
    lists: dict[str, list[dict[str, Any]]] = {"winners": [], "usual": [], "spans": []}
    for key, winner in tuned.items():
        won: dict[str, Any] = (
            {"kernel": winner.kernel, "over": winner.over, "speedup": winner.speedup} if winner else {}
        )
        won |= {"also": winner.also} if winner and winner.also else {}
        if isinstance(key, Span):
            lists["spans"].append({"call": key.line, "above": key.low, "below": key.high, **won})
        else:
            lists["winners" if won else "usual"].append({"call": key.label, "shape": key.shape, **won})
    return lists


def _as_bytes(contents: Contents) -> bytes:
    settings = [setting._asdict() | _as_json(tuned) for setting, tuned in contents.items()]
    document = {"format": FORMAT, "version": VERSION, "cpu": this_cpu(), "settings": settings}
    return f"{json.dumps(document, indent=1)}\n".encode()


def require_writable(path: Path) -> None:
    """Raises what `update` would, so that no time is spent first."""
    with _editing(path) as (_, draft):
        draft.touch()


def update(path: Path, change: Callable[[Contents], Contents]) -> None:
    """Applies `change` to what the file holds by now. Readers see the old file or the new, never a part."""
    with _editing(path) as (contents, draft):
        content = _as_bytes(change(contents))
        if len(content) > MAX_BYTES:
            raise ValueError(
                f"the tuning file {path} would pass {MAX_BYTES >> 20} MiB; forget some tuning first"
            )
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


@contextmanager
def _editing(path: Path) -> Iterator[tuple[Contents, Path]]:
    """Gives the contents, and a free name beside the file, while no other process may change either."""
    from filelock import FileLock, Timeout

    draft, lock = (path.parent / f".{path.name}.{suffix}" for suffix in ("new", "lock"))
    try:
        read(path)  # not even a lock is put beside a file that is not ours
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock, timeout=_PATIENCE_SECONDS):
            draft.unlink(missing_ok=True)
            try:
                yield read(path), draft
            finally:
                draft.unlink(missing_ok=True)
    except Unusable as error:
        raise Unusable(
            f"{error}. It is left as it is: remove it, or name another in KERNELPICK_TUNING"
        ) from None
    except Timeout:
        raise TimeoutError(f"another process has held {lock} for {_PATIENCE_SECONDS} seconds") from None
    except OSError as error:
        message = f"the tuning file {path} cannot be written: {error.strerror or error}"
        raise type(error)(f"{message}; name another in KERNELPICK_TUNING") from error
