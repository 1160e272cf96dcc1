"""Which differences in time are beyond the noise."""

from collections.abc import Sequence

MARGIN = 1.05
ROUNDS = 7
# Each series runs in a new process, with its results and scratch memory at other addresses.
SERIES = 3


def is_promising(challenger: Sequence[float], holder: Sequence[float]) -> bool:
    """Whether a first, short look is reason for a longer one."""
    return min(challenger) < min(holder)


def wins_series(challenger: Sequence[float], holder: Sequence[float]) -> bool:
    """Ahead by the margin at its best, and in all rounds but one. Both have a time for each round."""
    lost = sum(mine * MARGIN > theirs for mine, theirs in zip(challenger, holder, strict=True))
    return lost <= 1 and min(challenger) * MARGIN <= min(holder)
