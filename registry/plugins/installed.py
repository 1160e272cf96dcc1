"""Plug-ins that a `pip install` brought, found through their entry points."""

import os
import threading
from importlib.machinery import EXTENSION_SUFFIXES
from typing import TYPE_CHECKING, Any

from kernelpick.registry import imports
from kernelpick.registry.log import logger

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "kernelpick.plugins"

# Only so long, since the loading thread may in turn be waiting for an import that this one is in.
_PATIENCE_SECONDS = 10

_loader: dict[str, int] = {}  # the thread that took the job
_finished = threading.Event()

# Ctrl-C or a fork can cut the loading short. The next use of an op then goes on from the same plug-in.
_ended: dict[tuple[str, str], bool] = {}  # for each entry point that was begun
_again = threading.local()

failures: dict[str, str] = {}  # why each plug-in did not load


def load_installed() -> None:
    """Loads them at the first use of an op, not at import, so that a plug-in can import kernelpick."""
    if _finished.is_set():
        return
    thread = threading.get_ident()
    if _loader.get("thread") == thread:  # a plug-in uses an op as it loads
        return
    try:
        if _loader.setdefault("thread", thread) == thread:
            _load_all()
        else:
            _finished.wait(_PATIENCE_SECONDS)
        _finished.set()
    finally:
        if _loader.get("thread") == thread:
            del _loader["thread"]


def is_loading_again() -> bool:
    """Whether this thread runs a plug-in whose first run was cut short, and may have left ops and kernels."""
    return getattr(_again, "running", False)


def _after_fork() -> None:
    global _finished
    thread = _loader.get("thread")
    if thread is not None and thread != threading.get_ident():
        imports.forget_imports_of(thread)
        del _loader["thread"]
        _finished = threading.Event()  # the thread may have held its lock


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _load_all() -> None:
    metadata = imports.import_whole("importlib.metadata")
    try:
        points = {(point.name, point.value): point for point in metadata.entry_points(group=GROUP)}
    except Exception as error:  # any installed package's damaged metadata
        logger.warning("installed plug-ins cannot be listed: %s: %s", type(error).__name__, error)
        return
    for key in sorted(points):
        if _ended.get(key):
            continue
        try:
            _again.running = key in _ended
            _ended[key] = False
            _load(points[key])
            _ended[key] = True
        finally:
            _again.running = False


def _load(point: "EntryPoint") -> None:
    try:
        _activate(point.load())
    except (Exception, SystemExit) as error:
        failures[point.name] = cause = f"{type(error).__name__}: {error}"
        logger.warning("the plug-in %s (%s) did not load: %s", point.name, point.value, cause)


def _activate(target: Any) -> None:
    """A Python module has done its work by being imported."""
    if callable(target):
        target()
    elif (getattr(target, "__file__", None) or "").endswith(tuple(EXTENSION_SUFFIXES)):
        from kernelpick.registry.plugins.loading import load_plugin

        load_plugin(target.__file__)
