"""Time and memory against the size of the job, the number of shapes and the number of threads."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kernelpick as kp
from soaking.calls import CALLS, floats
from soaking.measure import Check, Finding, cpu_seconds, megabytes, peak_added

USUAL = (128, 768, 768)

# Ten times the work may take this much longer, since it leaves the caches. A square law would take 100.
MOST_SLOWDOWN = 25
SLACK_MEGABYTES = 4


def _cost(work: Callable[[], Any]) -> tuple[float, float]:
    """The peak memory of a first call, its result included, and the best time of later ones."""
    return peak_added(work), min(cpu_seconds(work) for _ in range(7))


def _tenfold(make: Callable[[int, int, int], Callable[[], Any]]) -> Finding:
    kp.configure(threads=1)
    make(2, 32, 32)()  # pays for the imports
    m, k, n = USUAL
    works = [make(m, k, n), make(10 * m, k, n), make(m, k, 10 * n)]
    # Freed memory is used again, so the sum bounds what each of the larger calls would take by itself.
    (memory, seconds), *larger = map(_cost, works)
    peaks, ratios = [memory + each for each, _ in larger], [each / seconds for _, each in larger]
    result = max(_bytes_of(work()) for work in works) / 1e6
    return Finding(
        max(ratios) <= MOST_SLOWDOWN and max(peaks) <= 10 * memory + result + SLACK_MEGABYTES,
        f"{seconds * 1e3:.2f} ms, {memory:.1f} MB; 10 times the rows, the width: "
        f"{ratios[0]:.1f}, {ratios[1]:.1f} times as long, {peaks[0]:.1f}, {peaks[1]:.1f} MB",
    )


def _bytes_of(result: Any) -> int:
    return int((result["b"] if isinstance(result, dict) else result).nbytes)


def _of_op(name: str) -> Finding:
    return _tenfold(lambda m, k, n: CALLS[name](m, k, n).plain())


def _of_quantize() -> Finding:
    return _tenfold(lambda m, k, n: partial(kp.quantize, floats(6 * m, n)))


def _shapes() -> Finding:
    square = floats(100, 100)
    shapes = itertools.product(range(1, 101), repeat=3)

    def tenth() -> tuple[float, float]:
        def work() -> None:
            for m, k, n in itertools.islice(shapes, 100_000):
                kp.matmul(square[:m, :k], square[:k, :n])

        return cpu_seconds(work), megabytes()

    kp.configure(threads=1)
    seconds, memory = zip(*(tenth() for _ in range(10)), strict=True)
    return Finding(
        max(memory) - memory[0] < 2,
        f"{memory[0]:.1f} MB after 100,000 shapes, {memory[-1]:.1f} after 1,000,000; {sum(seconds):.0f} s",
    )


def _threads() -> Finding:
    m, k, n = USUAL
    works = [make(10 * m, k, n).plain() for make in CALLS.values()]

    def all_ops(threads: int) -> list[Any]:
        with kp.options(threads=threads):
            return [work() for work in works]

    want, before = all_ops(1), megabytes()
    same = all(map(np.array_equal, all_ops(1024), want))
    few, many = (min(cpu_seconds(partial(all_ops, threads)) for _ in range(3)) for threads in (1, 1024))
    added = megabytes() - before
    return Finding(
        same and added < 1024 and many < MOST_SLOWDOWN * few,
        f"{'the same' if same else 'OTHER'} bits on 1,024 threads as on 1; "
        f"{many:.2f} s against {few:.2f} s; {added:.0f} MB more",
    )


def checks() -> dict[str, Check]:
    of_ops: dict[str, Check] = {name: partial(_of_op, name) for name in CALLS}
    return of_ops | {"quantize": _of_quantize, "shapes": _shapes, "threads": _threads}
