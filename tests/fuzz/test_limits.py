"""Past a limit comes a refusal, in a process with little memory and time. At the limit, things work."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelpick as kp

A = np.ones((2, 2), np.float32)

# Runs each statement under the caps, which count from what the imports took. Prints how each ended.
CAPPED = """
import json, os, resource, sys, threading, time
import numpy as np
import kernelpick as kp
from kernelpick._cli import main
from kernelpick.registry.tuning import file
from pathlib import Path

A = np.ones((2, 2), np.float32)

def feed(path):
    try:
        with open(path, "wb", buffering=0) as pipe:
            while True:
                pipe.write(b"flags : lm sse\\n" * 4096)
    except BrokenPipeError:
        pass

def from_environment(text):
    os.environ["KERNELPICK_THREADS"] = text
    try:
        kp.matmul(A, A)
    finally:
        del os.environ["KERNELPICK_THREADS"]

def trace_of(op, **arguments):
    call = {"op": op, "arguments": arguments, "prepacked": [], "seconds": 1}
    Path("trace").write_text(json.dumps({"format": "kernelpick.trace", "version": 1, "calls": [call]}))
    return kp.tune(trace="trace").rankings[0].reason

def floats(*shape, **more):
    return {"dtype": "float32", "shape": shape, **more}

threading.Thread(target=feed, args=["fed"], daemon=True).start()
size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (400 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 10,) * 2)
for statement in json.load(sys.stdin):
    try:
        print(json.dumps(str(eval(statement))))
    except ValueError as error:
        print(json.dumps(str(error)))
"""

THREADS = "from 1 to 1,024"
PAST = {
    **{f"from_environment({text!r})": THREADS for text in ("0", "-1", "1025", "9" * 5000)},
    **{f"kp.{way}(threads={n})": THREADS for way in ("options", "configure") for n in (0, -1, 1025, "2**64")},
    "main(['bench', '--threads', '1025', '2x2x2'])": "2",
    "main(['bench', '--threads', '0', '2x2x2'])": "2",
    **{f"kp.hal.load({path!r})": "limit of 32 MiB" for path in ("sparse", "fed", "/dev/zero")},
    "kp.hal.parse(' ' * (2**25 + 1))": "limit of 32 MiB",
    """kp.hal.parse('{"a":' + '[' * 500_000)""": "nested too deeply",
    """kp.hal.parse('{"a":' + '9' * 2**24 + '}')""": "number is too long",
    """kp.hal.parse('{"lscpu":[' + '[],' * 11_000_000 + '[]]}')""": "more values than any",
    "kp.hal.parse('machdep.cpu.features:' + ' SSE' * 8_000_000)": "longer than any",
    "kp.matmul.register(name='a', when='m' * 1001)": "the limit is 1,000",
    "kp.matmul.register(name='a', needs='(' * 10**7)": "the limit is 1,000",
    "kp.matmul.register(name='a', when='(' * 33 + 'm' + ')' * 33)": "more than 32 deep",
    "kp.matmul.register(name='a', when='-' * 999 + 'm')": "more than 32 deep",
    "kp.matmul.register(name='a', needs='not ' * 33 + 'avx')": "more than 32 deep",
    "kp.matmul.register(name='a', prefer='9 ** 9 ** 9 ** 9')": "is not allowed",
    "kp.matmul.register(name='a', when='1 << 10000000000000')": "is not allowed",
    "kp.matmul.register(name='a', when='(1,) * 10000000000000')": "not integer arithmetic",
    "kp.matmul.register(name='b', when='dtype * 1000000000')(np.dot) and kp.matmul.explain(A, A)": "raised",
    "file.read(Path('sparse'))": "larger than 16 MiB",
    "kp.tune(trace='sparse')": "larger than 64 MiB",
    **{f"file.read(Path({path!r}))": "not a regular file" for path in ("idle", "/dev/zero")},
    **{f"kp.tune(trace={path!r})": "not a regular file" for path in ("idle", "/dev/zero")},
    "file.read(Path('deep'))": "not valid JSON",
    "kp.tune(trace='deep')": "not valid JSON",
    "trace_of('softmax', x=floats(2**40))": "span more than",
    "trace_of('softmax', x=floats(2**40, 0))": "span more than",
    "trace_of('softmax', x=floats(2, strides=[2**50]))": "span more than",
    "trace_of('matmul', a=floats(2**20, 1), b=floats(1, 2**20))": "result has more than",
    "trace_of('conv2d', x=floats(1, 1, 1, 1), w=floats(1, 1, 1, 1), padding=2**20)": "result has more than",
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_past_each_limit(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(100 << 30)
    (tmp_path / "deep").write_text("[" * 1_000_000)
    for name in ("fed", "idle"):
        os.mkfifo(tmp_path / name)
    command, statements = [sys.executable, "-c", CAPPED], json.dumps(list(PAST))
    done = subprocess.run(
        command, input=statements, cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    (tmp_path / "sparse").unlink()
    assert done.returncode == 0, done.stderr
    endings = dict(zip(PAST, map(json.loads, done.stdout.splitlines()), strict=True))
    assert {statement: ending for statement, ending in endings.items() if PAST[statement] not in ending} == {}
    assert done.stderr.count(THREADS) == 2


def test_a_dump_at_the_limit():
    text = (Path(__file__).parents[1] / "hal/samples/snapshot_v1.json").read_bytes()
    assert kp.hal.parse(text.ljust(32 << 20)) == kp.hal.parse(text)


@pytest.mark.parametrize(
    "when", ["m < " + "9" * 996, "(" * 32 + "m" + ")" * 32, "not " * 32 + "m", " * ".join(["9" * 28] * 32)]
)
def test_a_predicate_at_the_limit(register, when):
    register(kp.matmul, lambda a, b: a @ b, when=when)
    assert kp.matmul.explain(A, A).chosen == "mine"


@pytest.mark.parametrize("threads", [1, 1024])
def test_threads_at_the_limit(threads):
    with kp.options(threads=threads):
        assert (kp.matmul(A, A) == 2).all()
