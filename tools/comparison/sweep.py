"""Races seeded random calls, to find the cliffs between the suites' shapes."""

from collections import defaultdict
from collections.abc import Collection
from itertools import cycle
from statistics import geometric_mean

from comparison.awkward import Calls
from comparison.page import table, time_of
from comparison.race import WrongResultError

# They take turns in this order, so half of the calls are products.
OPS = (
    "matmul",
    "conv2d",
    "matmul",
    "softmax",
    "matmul",
    "conv2d",
    "matmul",
    "layer_norm",
    "matmul",
    "attention",
)

SLOWER, CLIFF = 0.9, 1 / 1.5


def sweep(count: int, seed: int, ops: Collection[str], threads: int) -> bool:
    """Prints each call that is slower than its peer, and a summary. Returns whether none was a cliff."""
    ratios = defaultdict(list)
    chosen = [op for op in OPS if op in ops]
    for number, op in zip(range(count), cycle(chosen)):
        label, make = getattr(Calls(seed, number), op)()
        try:
            race = make()._replace(seconds_a_turn=0.005)
        except WrongResultError as error:
            raise WrongResultError(f"call {number}, {op}, {label}: {error}") from None
        result = race.run(threads, quickly=True)
        if result.ratio < SLOWER:  # which may have been noise
            result = race.run(threads)
        ratios[op].append(result.ratio)
        if result.ratio < SLOWER:
            print(
                f"{number:4} {result.ratio:5.2f}x {result.peer:8} {time_of(result):>10}  {op} {label}",
                flush=True,
            )
    rows = [
        [f"`{op}`", str(len(each)), *(f"{figure(each):.2f}" for figure in (geometric_mean, min))]
        + [str(sum(ratio < bound for ratio in each)) for bound in (SLOWER, CLIFF)]
        for op, each in ratios.items()
    ]
    print(
        "\n"
        + table(["Op", "Calls", "Geometric mean", "Lowest", f"Under {SLOWER}", "Over 1.5 times slower"], rows)
    )
    return all(min(each) >= CLIFF for each in ratios.values())
