"""The thread pool, and ops under threads."""

import ctypes
import ctypes.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import normal, run_python

import kernelpick as kp

A, B = normal(150, 300), normal(300, 260)
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

WORKERS = """
        import os, pathlib, time
        big = np.random.default_rng(0).standard_normal((600, 600), np.float32)
        def workers():
            time.sleep(0.2)  # a new thread names itself
            tasks = pathlib.Path("/proc/self/task").iterdir()
            return [task for task in tasks if (task / "comm").read_text() == "kernelpick\\n"]
"""


def check(code, **environment):
    result = run_python(WORKERS + code, **environment)
    assert result.returncode == 0, result.stderr


@only_linux
def test_the_pool_is_sized_by_the_usable_cores_and_starts_only_when_needed():
    check("""
        kp.matmul(a, a)
        assert not workers()
        kp.matmul(big, big)
        assert min(kp.cpu().usable_cores, 16) <= len(workers()) + 1 <= kp.cpu().usable_cores
    """)
    check("""
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
        kp.matmul(big, big)
        assert not workers()
    """)


@only_linux
@pytest.mark.parametrize("mode", ["latency", "efficient"])
def test_idle_workers_sleep(mode):
    check(f"""
        kp.configure(threads=3, mode={mode!r})
        kp.matmul(big, big)
        assert [(task / "stat").read_text().split()[2] for task in workers()] == ["S", "S"]
    """)


@only_linux
def test_a_forked_child_has_a_pool_of_its_own():
    check("""
        import threading
        kp.configure(threads=2)
        want, stop = kp.matmul(big, big), threading.Event()
        def keep_busy():
            while not stop.is_set():
                kp.matmul(big, big)
        threading.Thread(target=keep_busy).start()
        try:
            for _ in range(4):
                if (child := os.fork()) == 0:
                    os._exit(0 if (kp.matmul(big, big) == want).all() and len(workers()) == 1 else 1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
    """)


@pytest.mark.parametrize(
    "call", ["kp.matmul(x, x)", "kp.matmul(x, x, kernel='slow')", "kp.gemm(x, x, wide, out=y.T)"]
)
def test_exit_while_a_daemon_thread_is_in_a_call(call):
    # The debug allocator aborts if anything is freed without the GIL.
    check(
        f"""
        import threading
        x, y, wide = big[:200, :200], np.empty((200, 200), np.float32), np.ones((200, 200))
        kp.matmul.register(name="slow", priority=-1)(lambda a, b: a @ b)
        def keep_busy():
            while True:
                {call}
        threading.Thread(target=keep_busy, daemon=True).start()
        time.sleep(0.1)
    """,
        PYTHONMALLOC="debug",
    )


def test_calls_from_many_threads_while_everything_changes(configure):
    packed = kp.matmul.prepack(b=B)
    want = kp.matmul(A, B).tobytes(), packed(A).tobytes()

    def call():
        return all((kp.matmul(A, B).tobytes(), packed(A).tobytes()) == want for _ in range(60))

    with ThreadPoolExecutor(4) as callers:
        results = [callers.submit(call) for _ in range(4)]
        turn = 0
        while not all(result.done() for result in results):
            turn += 1
            configure(threads=turn % 5 + 1, mode=["latency", "efficient"][turn % 2])
            kp.matmul.register(name="shy")(lambda a, b: NotImplemented)
            kp.matmul.unregister("shy")
    assert all(result.result() for result in results)


@pytest.mark.skipif(os.name != "posix" or kp.cpu().arch != "x86_64", reason="uses x86's FE_UPWARD")
def test_workers_adopt_the_callers_rounding_mode():
    libm, a, b = ctypes.CDLL(ctypes.util.find_library("m")), normal(600, 600), normal(600, 601)

    def on(threads):
        with kp.options(threads=threads):
            return kp.matmul(a, b)

    nearest = on(2)
    libm.fesetround(0x800)
    try:
        upward, shared = on(1), on(2)
    finally:
        libm.fesetround(0)
    assert (upward != nearest).mean() > 0.9
    np.testing.assert_array_equal(shared, upward)
    np.testing.assert_array_equal(on(2), nearest)
