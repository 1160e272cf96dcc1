"""This process's memory and CPU time, and what a check reports."""

import ctypes
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Finding(NamedTuple):
    passed: bool
    figures: str


Check = Callable[[], Finding]


def apart(work: Callable[[], Result]) -> Result:
    """Runs `work` in a child process, whose memory owes nothing to earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(work).result()


def megabytes(field: str = "VmRSS") -> float:
    """A field of /proc/self/status: VmRSS is the resident memory, and VmHWM its peak."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def peak_added(work: Callable[[], object]) -> float:
    """By how many megabytes `work` raises the resident memory, at most."""
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes()
    work()
    return megabytes("VmHWM") - before


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
