"""Options from the environment, for the process, and for one thread or task."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from operator import index
from types import EllipsisType
from typing import Any, NamedTuple

from kernelpick import _native, hal
from kernelpick.hal.features import canonical
from kernelpick.registry import log
from kernelpick.registry.blocks import Reusable

MAX_THREADS = 1024
MODES = ("latency", "efficient")
ON_OPENMP = "openmp"  # a mode that only kernelpick.torch sets, in which PyTorch's threads do the work
_LEVELS = ("debug", "info", "warning", "error", "critical")


class Options(NamedTuple):
    disable: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    threads: int | None = None
    mode: str | None = None

    def within(self, outer: "Options") -> "Options":
        """What is hidden stays hidden; for the rest, the inner value wins."""
        return Options(
            tuple(sorted({*outer.disable, *self.disable})),
            tuple(sorted({*outer.exclude, *self.exclude})),
            self.threads or outer.threads,
            self.mode or outer.mode,
        )


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    words = [] if value is None else list(value) if isinstance(value, Iterable) else [value]
    if wrong := [word for word in words if not isinstance(word, str)]:
        raise TypeError(f"{name} must be a list of strings, but has {wrong[0]!r}")
    return words


def _disable(name: str, value: Any) -> tuple[str, ...]:
    try:
        return tuple(sorted({canonical(word) for word in _words(name, value)}))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _exclude(name: str, value: Any) -> tuple[str, ...]:
    globs = _words(name, value)
    for glob in globs:
        if not set(glob) & set(".*?["):
            raise ValueError(f"{name} takes globs over 'op.kernel'; for {glob!r}, did you mean '*.{glob}'?")
    return tuple(sorted(map(str, set(globs))))


def _threads(name: str, value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not 1 <= value <= MAX_THREADS:
        raise ValueError(f"{name} must be from 1 to {MAX_THREADS:,}, not {value}")
    return index(value)


def _mode(name: str, value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, str) and value in MODES:
        return MODES[MODES.index(value)]
    kind = ValueError if isinstance(value, str) else TypeError
    raise kind(f"{name} must be 'latency' or 'efficient', not {value!r}")


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "disable": _disable,
    "exclude": _exclude,
    "threads": _threads,
    "mode": _mode,
}


def _checked(**given: Any) -> dict[str, Any]:
    return {name: _READERS[name](name, value) for name, value in given.items() if value is not ...}


VARIABLES = {name: f"KERNELPICK_{name.upper()}" for name in (*_READERS, "log")}


def read_variable(name: str) -> Any:
    """An option's value in the environment, or None."""
    variable = VARIABLES[name]
    if not (text := os.environ.get(variable, "").strip()):
        return None
    if name == "log":
        if text.lower() not in _LEVELS:
            raise ValueError(f"{variable} must be one of {', '.join(_LEVELS)}, not {text!r}")
        return text.lower()
    if name == "threads":
        if not (text.isdecimal() and len(text) < 20):
            raise ValueError(f"{variable} must be a whole number from 1 to {MAX_THREADS:,}, not {text!r}")
        return _threads(variable, int(text))
    return _READERS[name](variable, text.lower() if name == "mode" else text)


@cache
def _from_environment() -> Options:
    """Read at the first use of an op. A bad value is reported at every use, since errors are not cached."""
    fields = {name: value for name in VARIABLES if (value := read_variable(name)) is not None}
    if level := fields.pop("log", None):
        log.show_on_stderr(logging.getLevelNamesMapping()[level.upper()])
    return Options(**fields)


_process: dict[str, Any] = Options()._asdict()


@lru_cache(maxsize=64)
def _combine(process: tuple[Any, ...], local: tuple[Any, ...]) -> Options:
    return Options(*local).within(Options(*process)).within(_from_environment())


def in_force() -> Options:
    return _combine(tuple(_process.values()), _native.local_options.get(()))


def from_openmp() -> int | None:
    """The variable lists a count for each level of nesting. It is not ours, so a bad one is no error."""
    text = os.environ.get("OMP_NUM_THREADS", "").strip()
    outermost = text.partition(",")[0].strip()
    if outermost.isdecimal() and len(outermost) < 20 and int(outermost):
        return int(outermost)
    if text:
        log.logger.warning("OMP_NUM_THREADS is ignored: expected a positive whole number, not %.40r", text)
    return None


@cache
def default_threads() -> int:
    return min(from_openmp() or hal.cpu().usable_cores, MAX_THREADS)


def _unconfigured_threads() -> int:
    try:
        return _from_environment().threads or default_threads()
    except ValueError:  # for an op to report, and not whoever limits another library's threads
        return default_threads()


def local_threads() -> int | None:
    return Options(*_native.local_options.get(())).threads


def process_threads() -> int | None:
    return Options(**_process).threads


def thread_count() -> int:
    """The count in force, for threadpoolctl."""
    return local_threads() or process_threads() or _unconfigured_threads()


def set_thread_count(count: int) -> None:
    """Changes the count in the place that `thread_count` reads, so that setting it back leaves no trace."""
    count = min(count, MAX_THREADS) if count > 0 else _unconfigured_threads()
    if count == thread_count():  # threadpoolctl also sets back the pools that it did not limit
        return
    if (local := Options(*_native.local_options.get(()))).threads:
        _native.local_options.set(tuple(local._replace(threads=count)))
    else:
        configure(threads=None if count == _unconfigured_threads() else count)


def configure(
    *,
    disable: Iterable[str] | EllipsisType | None = ...,
    exclude: Iterable[str] | EllipsisType | None = ...,
    threads: int | EllipsisType | None = ...,
    mode: str | EllipsisType | None = ...,
) -> None:
    """Sets `options` for the whole process, at any time.

    What is left out stays as it is. None goes back to the environment's value, or to the default.

    >>> configure(threads=1, mode="efficient")
    >>> configure(threads=None, mode=None)
    """
    _process.update(_checked(disable=disable, exclude=exclude, threads=threads, mode=mode))
    _native.forget_plans()


def options(
    *,
    disable: Iterable[str] | None = (),
    exclude: Iterable[str] | None = (),
    threads: int | None = None,
    mode: str | None = None,
) -> Reusable[None]:
    """Sets options for this thread or task, inside a `with` block.

    `disable` hides CPU features and all that depend on them. `exclude` takes globs over "op.kernel".
    Both add to what is hidden already. `threads` is from 1 to 1,024. `mode` is "latency" (workers spin
    briefly after a call) or "efficient" (they sleep).

    >>> import kernelpick as kp, numpy as np
    >>> a = np.ones((8, 8), np.float32)
    >>> with kp.options(disable=["avx", "neon"]):
    ...     kp.matmul.explain(a, a).chosen
    'portable'
    """
    inner = Options(**_checked(disable=disable, exclude=exclude, threads=threads, mode=mode))
    return Reusable(partial(_applied, inner))


@contextmanager
def _applied(inner: Options) -> Iterator[None]:
    # A plain tuple, which the call path can put in a plan's key by value.
    token = _native.local_options.set(tuple(inner.within(Options(*_native.local_options.get(())))))
    try:
        yield
    finally:
        _native.local_options.reset(token)
