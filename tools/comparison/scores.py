"""A suite's results, on each number of threads."""

import re
from collections import Counter
from statistics import geometric_mean
from typing import NamedTuple

from comparison.race import Result


class Goal(NamedTuple):
    mean: float  # for the geometric mean of a suite's ratios
    lowest: float


class Score(NamedTuple):
    title: str
    goal: Goal | None  # None if the peer has no real kernel for this work, so that a mean would mislead
    leads: bool  # whether the chart shows each of its races
    results: dict[int, dict[str, Result]]  # by threads and label

    def ratios(self, threads: int) -> list[float]:
        return [result.ratio for result in self.results[threads].values()]

    def mean(self, threads: int) -> float:
        return geometric_mean(self.ratios(threads))

    def holds(self, threads: int) -> bool:
        return not self.goal or (
            self.mean(threads) >= self.goal.mean and min(self.ratios(threads)) >= self.goal.lowest
        )

    def peers(self, label: str | None = None) -> str:
        """The fastest, most often first: in one race, or in any and without their settings."""
        wins = Counter(
            (result.peer if label else re.split(", | with ", result.peer)[0])
            for results in self.results.values()
            for key, result in results.items()
            if label in (None, key)
        )
        return " or ".join(name for name, _ in wins.most_common())


def name_of(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"
