"""Time and memory against the size of the job, the number of shapes and the number of threads."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kernelpick as kp
from soaking.calls import CALLS, floats
from soaking.measure import Check, Finding, apart, cpu_seconds, megabytes, peak_added

USUAL = (128, 768, 768)

# Ten times the work may take this much longer, since it leaves the caches. A square law would take 100.
MOST_SLOWDOWN = 30
SLACK_MEGABYTES = 4


def _work(name: str, m: int, k: int, n: int) -> Callable[[], Any]:
    return partial(kp.quantize, floats(6 * m, n)) if name == "quantize" else CALLS[name](m, k, n).plain()


def _cost(name: str, m: int, k: int, n: int) -> tuple[float, float]:
    """The peak memory of a first call, its result included, and the best time of later ones."""
    kp.configure(threads=1)
    _work(name, 8, 64, 64)()  # pays for the imports
    work = _work(name, m, k, n)
    return peak_added(work), min(cpu_seconds(work) for _ in range(7))


def _tenfold(name: str) -> Finding:
    m, k, n = USUAL
    sizes = [(m, k, n), (10 * m, k, n), (m, k, 10 * n)]
    (memory, seconds), *larger = (apart(partial(_cost, name, *size)) for size in sizes)
    peaks, ratios = [each for each, _ in larger], [each / seconds for _, each in larger]
    return Finding(
        max(ratios) <= MOST_SLOWDOWN and max(peaks) <= 10 * memory + SLACK_MEGABYTES,
        f"{seconds * 1e3:.2f} ms, {memory:.1f} MB; 10 times the rows, the width: "
        f"{ratios[0]:.1f}, {ratios[1]:.1f} times as long, {peaks[0]:.1f}, {peaks[1]:.1f} MB",
    )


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
    of_ops: dict[str, Check] = {name: partial(_tenfold, name) for name in (*CALLS, "quantize")}
    return of_ops | {"shapes": _shapes, "threads": _threads}
