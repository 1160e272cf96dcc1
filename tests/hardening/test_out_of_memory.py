"""Under a limit on address space, a call gives the right answer or MemoryError, and later calls work."""

import sys
import textwrap

import pytest
from support import WITH_TOOLS, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

PRELUDE = """
import contextlib, ctypes, os, resource
from soaking.calls import CALLS, floats
kp.configure(threads=1, mode="efficient")

@contextlib.contextmanager
def spare(kilobytes):
    with open("/proc/self/statm") as file:
        size = int(file.read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (size + (kilobytes << 10), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)

def attempt(work, kilobytes=0):
    try:
        with spare(kilobytes):
            return work()
    except MemoryError as error:
        return str(error)

malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p

def threads():
    return os.stat("/proc/self/task").st_nlink - 2
"""


def check(code, arenas=1):
    result = run_python(
        PRELUDE + textwrap.dedent(code),
        launcher=["sh", "-c", 'ulimit -s 1024 && exec "$@"', "sh"],  # also the size of a thread's stack
        PYTHONPATH=WITH_TOOLS,
        OPENBLAS_NUM_THREADS="1",
        # So that glibc keeps next to nothing in reserve.
        MALLOC_ARENA_MAX=str(arenas),
        MALLOC_TOP_PAD_="0",
        MALLOC_MMAP_THRESHOLD_="4096",
    )
    assert result.returncode == 0, result.stderr


def test_no_room_for_the_result_or_the_packed_weights():
    check("""
        tall, wide = np.ones((2000, 1), np.float32), np.ones((1, 2000), np.float32)
        square = kp.matmul(tall, wide)
        kp.matmul.prepack(b=a)
        assert "Unable to allocate" in attempt(lambda: kp.matmul(tall, wide), 4000)
        assert isinstance(attempt(lambda: kp.matmul.prepack(b=square), 4000), str)
        assert (kp.matmul.prepack(b=square)(wide) == 2000).all()
    """)


def test_no_room_for_scratch_memory_on_the_caller_or_on_a_worker():
    check("""
        x, rows = floats(512, 2048).astype(np.float16).T, floats(256, 1024)
        out, want = np.empty((2048, 512), np.float16), np.empty((2048, 512), np.float16)
        work = lambda out=out: kp.matmul(x, x[:512].T, out=out)
        kp.matmul.explain(a, a)
        assert "ran out of memory" in attempt(work)
        work(want)
        assert attempt(work) is out  # from now on the caller has enough

        kp.configure(threads=2)
        kp.softmax(rows)  # starts the worker
        assert threads() == 2
        assert any("ran out of memory" in str(attempt(work)) for _ in range(20))
        assert (work() == want).all()
    """)


def test_no_room_for_a_worker_or_only_just():
    check(
        """
        x, out = floats(96, 96), floats(96, 96)
        want = kp.matmul(x, x)
        kp.configure(threads=2)
        def work():
            kp.matmul(x, x, out=out)
            for _ in range(0 if threads() == 1 else 2000):  # so that the new worker takes part
                kp.matmul(x, x, out=out)
            return out
        for kilobytes in range(0, 16_000, 4):
            got = attempt(work, kilobytes)
            assert isinstance(got, str) or (got == want).all()
            if threads() == 2:
                break
            alone = got is out
        assert alone and threads() == 2
        assert (kp.matmul(x, x) == want).all()
    """,
        arenas=8,
    )


def test_every_op_under_ever_wider_limits():
    check("""
        from concurrent.futures import ThreadPoolExecutor
        def sweep(work, want):
            with spare(0):  # the heap's free blocks would serve a small call under any limit
                while malloc(16 << 10):
                    pass
            failures = 0
            while isinstance(got := attempt(work, 32 * failures), str):
                failures += 1
            assert (got == want).all()
            return failures

        kp.configure(threads=2)
        for name, make in CALLS.items():
            call = make(128, 256, 512)
            for work in call.plain(), lambda: call.prepacked()():
                want = work()
                with ThreadPoolExecutor(1) as new:  # a new thread has no scratch memory yet
                    assert new.submit(sweep, work, want).result(), name
    """)


def test_a_threads_first_error_comes_when_nothing_is_left():
    check("""
        import threading
        seen = [None]
        def work():
            kp.matmul(a, a)
            with spare(0):
                for size in range(1032, 0, -16):  # each size has a cache of its own
                    while malloc(size):
                        pass
                try:
                    kp.matmul(a, a, unknown=1)
                except (MemoryError, TypeError):
                    seen[0] = True
        kp.matmul(a, a)
        (thread := threading.Thread(target=work)).start()
        thread.join()
        assert seen == [True]
    """)


def test_each_of_pythons_own_allocations_may_fail():
    pytest.importorskip("_testcapi")
    check("""
        import _testcapi
        x = floats(30, 30)
        kp.matmul.register(name="mine", priority=-1)(lambda a, b: a)
        for keywords in {}, {"kernel": "mine"}:
            kp.matmul(x, x, **keywords)
            failures = 0
            for place in range(150):
                kp.configure()  # forgets the plans
                _testcapi.set_nomemory(place, place + 1)
                try:
                    kp.matmul(x, x, **keywords)
                except MemoryError:
                    failures += 1
                finally:
                    _testcapi.remove_mem_hooks()
            assert failures > 10
        assert (kp.matmul(a, a) == 4).all()
    """)
