"""The logger "kernelpick", and its link to the C++ macros."""

import logging
from typing import Any

from kernelpick import _native

logger = logging.getLogger("kernelpick")


def emit(level: int, file: str, line: int, message: str) -> None:
    """Called from C++, on the caller's thread, for each record that a kernel queued."""
    if logger.isEnabledFor(level):
        logger.handle(logger.makeRecord(logger.name, level, file, line, message, (), None))


def show_on_stderr(level: int) -> None:
    """Adds a handler only if the program has set up none."""
    logger.setLevel(level)
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(
            logging.Formatter("kernelpick %(levelname)s %(filename)s:%(lineno)d: %(message)s")
        )
        logger.addHandler(handler)


class _LevelWatch(dict[Any, Any]):
    """Stands in for the logger's cache, which `logging` clears whenever any level changes.

    There is no public hook for that, and asking on every call would cost as much as a small product.
    """

    level = -1

    def clear(self) -> None:
        super().clear()
        if self.level != (level := logger.getEffectiveLevel()):
            self.level = level
            _native.set_log_level(level)
            _native.forget_plans()  # so that the choices are made, and logged, again


_watch = _LevelWatch()
_watch.clear()
vars(logger)["_cache"] = _watch
