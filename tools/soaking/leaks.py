"""Whether each path of a call gives back its memory and its references."""

import gc
import itertools
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import kernelpick as kp
from soaking.calls import CALLS, floats
from soaking.measure import Check, Finding, cpu_seconds, megabytes

Work = Callable[[], object]

# The shortest run has 100,000 turns, in which the smallest leak that malloc allows adds 3 MB.
MOST_MEGABYTES, MOST_OBJECTS = 1, 100

A, B, OUT = floats(4, 4), floats(4, 5), floats(4, 5)


def _all_ops() -> Work:
    calls = [make(1, 32, 32) for make in CALLS.values()]
    return _in_turn(*[form for call in calls for form in (call.plain(), call.prepacked())])


def _in_turn(*works: Work) -> Work:
    turns = itertools.cycle(works)
    return lambda: next(turns)()


def _failing(work: Work) -> Work:
    def fail() -> None:
        with suppress(TypeError, ValueError, ZeroDivisionError, MemoryError, kp.DispatchError):
            work()
            raise AssertionError("a bad call passed")

    return fail


def _errors() -> Work:
    kp.matmul.register(name="raises", priority=-1)(lambda a, b: 1 / 0)
    kp.matmul.register(name="wrong", priority=-1)(lambda a, b: a)
    kp.matmul.register(name="shy", priority=-1)(lambda a, b: NotImplemented)
    mistakes: list[dict[str, Any]] = [{"bias": A}, {"bias": "text"}, {"unknown": A}, {"out": A}, {"a": A}]
    mistakes += [{"kernel": name} for name in ("raises", "wrong", "shy")]
    works: list[Work] = [partial(kp.matmul, A, B, **each) for each in mistakes]
    works.append(partial(kp.quantize, A * np.nan))
    return _in_turn(*map(_failing, works))


def _out() -> Work:
    zeros, turned = np.zeros_like(A), np.empty((5, 4), np.float32).T
    return _in_turn(
        partial(kp.matmul, A, B, out=OUT),
        partial(kp.matmul, A, B, out=turned),
        partial(kp.matmul, zeros, A, out=zeros),
        partial(kp.matmul, A, B, out=memoryview(OUT)),
    )


def _conversions() -> Work:
    return _in_turn(
        partial(kp.matmul, A.astype(">f4"), B),
        partial(kp.matmul, memoryview(A), B, bias=np.ones(5)),
        partial(kp.gemm, A, B, alpha=np.float32(2), beta=3),
    )


def _threaded() -> Work:
    kp.configure(threads=2, mode="efficient")
    square = floats(72, 72)
    return partial(kp.matmul, square, square)


def _prepack() -> Work:
    layer = kp.matmul.prepack(b=B)
    kp.matmul.register(name="mine", priority=-1)(lambda a, b: a @ b)
    logging.getLogger("kernelpick").setLevel(logging.ERROR)
    return _in_turn(
        lambda: kp.matmul.prepack(b=B)(A),
        lambda: pickle.loads(pickle.dumps(layer)),
        partial(layer, A, kernel="mine"),  # unpacks
    )


def _traces() -> Work:
    def traced() -> None:
        with kp.trace(), kp.options(threads=1):
            kp.matmul(A, B)

    return traced


def _logs() -> Work:
    logger = logging.getLogger("kernelpick")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(logging.NullHandler())
    return partial(kp.matmul, A, B)


def _python_kernels() -> Work:
    kp.matmul.register(name="shy", priority=300)(lambda a, b: NotImplemented)
    kp.matmul.register(name="mine")(lambda a, b: a @ b)
    return _in_turn(partial(kp.matmul, A, B), partial(kp.matmul, A, B, out=OUT))


def _registering() -> Work:
    def change() -> None:
        kp.matmul.register(name="mine")(lambda a, b: a @ b)
        kp.matmul(A, B)
        kp.matmul.unregister("mine")

    return change


def _references() -> list[int]:
    gc.collect()
    sys._clear_type_cache()  # which fills slowly with the names of attributes
    watched = (A, B, OUT, A.dtype, kp.matmul, None, True, False, NotImplemented)
    return [sys.getallocatedblocks(), *map(sys.getrefcount, watched)]


def check(make: Callable[[], Work], turns: int) -> Finding:
    work = make()

    def repeat(times: int) -> None:
        for _ in range(times):
            work()

    repeat(20_000)
    before, memory = _references(), megabytes()
    seconds = cpu_seconds(partial(repeat, turns))
    objects, *references = (new - old for new, old in zip(_references(), before, strict=True))
    added, drift = megabytes() - memory, max(references, key=abs)
    return Finding(
        added < MOST_MEGABYTES and max(objects, abs(drift)) < MOST_OBJECTS,
        f"{turns:,} turns: {added:+.2f} MB, {objects:+} objects, {drift:+} references; {seconds:.0f} s",
    )


def checks() -> dict[str, Check]:
    turns = {_all_ops: 10_000_000, _out: 1_000_000, _conversions: 1_000_000, _python_kernels: 1_000_000}
    turns |= {_errors: 1_000_000} | dict.fromkeys(
        [_threaded, _prepack, _traces, _logs, _registering], 100_000
    )
    return {make.__name__[1:]: partial(check, make, count) for make, count in turns.items()}
