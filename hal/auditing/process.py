"""Runs the worker, so that no file can take this process's memory or time, or crash it in a disassembler."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import NamedTuple

from kernelpick.hal.auditing.findings import Findings

SECONDS, SECONDS_A_MIB = 60.0, 2.0  # of the binaries, unpacked


class Scan(NamedTuple):
    path: str
    files: list[Findings]
    platforms: list[str]  # a wheel's own word
    passed_over: list[str]  # its ELF files of kinds that are not read, each with the reason


def scan(path: str | os.PathLike[str], show: Callable[[float], None] = lambda _: None) -> Scan:
    """`show` is told the share that is done."""
    name = os.fsdecode(path)
    os.stat(name)  # so that a missing file is an OSError here
    # -P, since the folder that we are in may be an unpacked wheel, whose packages must not be imported.
    command = [sys.executable, "-P", "-m", f"{__package__}.worker", os.path.abspath(name)]
    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "1"
    }  # each thread would take from the worker's memory
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as worker,
    ):
        try:
            return _listen(worker, Scan(name, [], [], []), show)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        except EOFError:
            errors.seek(0)
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(
                f"{name}: the reader failed on it: {last_line or f'status {worker.wait()}'}"
            ) from None
        finally:
            worker.kill()


def _listen(worker: subprocess.Popen[bytes], found: Scan, show: Callable[[float], None]) -> Scan:
    timer = threading.Timer(SECONDS, worker.kill)
    timer.start()
    try:
        for line in worker.stdout or ():
            match json.loads(line) if line.endswith(b"\n") else None:
                case {"size": size, "platforms": platforms}:
                    found.platforms.extend(platforms)
                    timer.cancel()
                    timer = threading.Timer(SECONDS + SECONDS_A_MIB * size / 2**20, worker.kill)
                    timer.start()
                case {"done": share}:
                    show(share)
                case {"findings": data}:
                    found.files.append(Findings.from_json(data))
                case {"passed_over": reasons}:
                    found.passed_over.extend(reasons)
                case {"error": message}:
                    raise ValueError(message)
                case {"end": True}:
                    return found
        if timer.finished.wait(0.1):
            raise ValueError(f"reading it takes more than {timer.interval:.0f} seconds")
        raise EOFError
    finally:
        timer.cancel()
