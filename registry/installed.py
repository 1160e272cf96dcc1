"""Plug-ins that a `pip install` brought, found through their entry points."""

import threading
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from kernelpick.registry.log import logger

GROUP = "kernelpick.plugins"

# Only so long, since the loading thread may in turn be waiting for an import that this one is in.
_PATIENCE_SECONDS = 10

_loader: dict[str, int] = {}  # the thread that took the job
_finished = threading.Event()


def load_installed() -> None:
    """Loads them at the first use of an op, not at import, so that a plug-in can import kernelpick."""
    if _finished.is_set():
        return
    thread = threading.get_ident()
    if _loader.get("thread") == thread:  # a plug-in uses an op as it loads
        return
    if _loader.setdefault("thread", thread) != thread:
        _finished.wait(_PATIENCE_SECONDS)
        _finished.set()
        return
    try:
        _load_all()
    except KeyboardInterrupt:
        _loader.clear()  # the next use of an op tries again
        raise
    finally:
        if _loader:
            _finished.set()


def _load_all() -> None:
    from importlib.metadata import entry_points

    try:
        points = sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value))
    except Exception as error:  # any installed package's damaged metadata
        logger.warning("installed plug-ins cannot be listed: %s: %s", type(error).__name__, error)
        return
    for point in points:
        try:
            _activate(point.load())
        except (Exception, SystemExit) as error:
            logger.warning(
                "the plug-in %s (%s) did not load: %s: %s",
                point.name,
                point.value,
                type(error).__name__,
                error,
            )


def _activate(target: Any) -> None:
    """A Python module has done its work by being imported."""
    if callable(target):
        target()
    elif (getattr(target, "__file__", None) or "").endswith(tuple(EXTENSION_SUFFIXES)):
        from kernelpick.registry.plugins import load_plugin

        load_plugin(target.__file__)
