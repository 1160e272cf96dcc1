"""A suite's results, on each number of threads."""

from statistics import geometric_mean
from typing import NamedTuple

from comparison.race import Result


class Score(NamedTuple):
    title: str
    goal: float
    floor: float
    results: dict[int, dict[str, Result]]  # by threads and label

    def ratios(self, threads: int) -> list[float]:
        return [result.ratio for result in self.results[threads].values()]

    def mean(self, threads: int) -> float:
        return geometric_mean(self.ratios(threads))

    def holds(self, threads: int) -> bool:
        return self.mean(threads) >= self.goal and min(self.ratios(threads)) >= self.floor


def name_of(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"
