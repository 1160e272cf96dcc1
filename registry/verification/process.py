"""Runs steps in a child process, so that a crash or a hang ends nothing else."""

import faulthandler
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn, TypeVar

Item = TypeVar("Item")

DEADLINE = 10.0  # seconds, for each step

_MEANINGS = {
    "SIGILL": "an illegal instruction; does `needs` name every feature that it uses?",
    "SIGSEGV": "a read or write outside its arrays, a write to an input, or a misaligned load",
    "SIGBUS": "a read or write outside its arrays, or a write to an input",
}


class Died(Exception):
    """The child ended, or was ended, in the middle of a step."""


class Hung(Died):
    """A step passed its deadline."""


def isolated(steps: Iterator[Item]) -> Iterator[Item]:
    """Yields what `steps` yields in a forked child, or in this process where there is no fork."""
    if not hasattr(os, "fork"):
        yield from steps
        return
    reader, writer = Pipe(duplex=False)
    with reader:
        with writer, warnings.catch_warnings():
            # The pool restarts in the child, and the deadline covers a lock that another thread held.
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            _flush()
            if not (child := os.fork()):
                reader.close()
                _serve(steps, writer)
        try:
            while reader.poll(DEADLINE):
                items = reader.recv()
                if not items:
                    return
                yield items[0]
            raise Hung(f"hung: no answer in {DEADLINE:g} seconds")
        except EOFError:
            pass
        finally:
            os.kill(child, signal.SIGKILL)  # one that is dying already keeps its own status
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    raise Died(_describe(status))


def _serve(steps: Iterator[Item], writer: Connection) -> NoReturn:
    """Sends each item in a list, and then an empty list."""
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        # The alarm ends a hung child whose parent has gone.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, 2 * DEADLINE)
        for item in steps:
            _flush()
            writer.send([item])
            signal.setitimer(signal.ITIMER_REAL, 2 * DEADLINE)
        writer.send([])
    finally:
        os._exit(1)


def _flush() -> None:
    """What a kernel prints must show, and what the parent printed must not show twice."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _describe(status: int) -> str:
    if status >= 0:
        return f"ended the process, with the status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"crashed with {name}: {_MEANINGS.get(name) or signal.strsignal(-status)}"
