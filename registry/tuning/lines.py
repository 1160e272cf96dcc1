"""Calls that differ in one size alone lie on a line, and a span is the part between two that were timed.

All is read from labels, since those are what the tuning file keeps. A line's label has `n` for its size,
which may stand in several places: "x=float32[n], y=float32[n]".
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from kernelpick.registry.selection.ranges import Count
from kernelpick.registry.selection.selector import Winner

_NUMBERS = r"-?\d{1,20}(?:, -?\d{1,20})*"
_SHAPE = re.compile(r"(?<=\w)\[((?:\d{1,20}|n)(?:, (?:\d{1,20}|n))*)\]")
_STRIDES = re.compile(rf" strides \[({_NUMBERS})\]")
_NARROW = 16  # sizes that differ by under a 16th are taken to run alike


class Span(NamedTuple):
    line: str
    low: int  # both ends are left out
    high: int

    @property
    def is_narrow(self) -> bool:
        return (self.high - self.low) * _NARROW <= self.low


def _order_of(match: re.Match[str]) -> str:
    """Strides change with the sizes. What stays is each one's rank and sign, and the least of them."""
    strides = [int(each) for each in match[1].split(",")]
    ranked = sorted({abs(each) for each in strides})
    ranks = [(ranked.index(abs(each)) + 1) * (-1 if each < 0 else 1) for each in strides]
    return f" order {tuple(ranks)} step {ranked[0]}"


def split(label: str) -> tuple[str, tuple[int | None, ...]]:
    """Its pattern, which has `n` for every size, and those sizes. One that is `n` already is None."""
    label = _STRIDES.sub(_order_of, label)
    sizes = [
        None if each == "n" else int(each) for shape in _SHAPE.findall(label) for each in shape.split(", ")
    ]
    return _with_sizes(label, [None] * len(sizes)), tuple(sizes)


def _with_sizes(pattern: str, sizes: Iterable[int | None]) -> str:
    words = ("n" if size is None else str(size) for size in sizes)
    return _SHAPE.sub(lambda shape: f"[{', '.join([next(words) for _ in shape[1].split(',')])}]", pattern)


def line_through(one: str, other: str) -> str | None:
    (pattern, sizes), (other_pattern, others) = split(one), split(other)
    line = _common(sizes, others) if pattern == other_pattern else None
    return None if line is None else _with_sizes(pattern, line)


def _common(sizes: Sequence[int | None], others: Sequence[int | None]) -> tuple[int | None, ...] | None:
    pairs = list(zip(sizes, others, strict=True))
    if len({pair for pair in pairs if pair[0] != pair[1]}) != 1:
        return None
    return tuple(size if size == other else None for size, other in pairs)


def lies_on(line: Sequence[int | None], sizes: Sequence[Any], low: int, high: int) -> bool:
    """Whether a call of these sizes lies on the line, between `low` and `high`. Some may be a `Count`."""
    n = None
    # A Count narrows its range when it is compared, so it is asked last.
    for own, size in sorted(zip(line, sizes, strict=True), key=lambda pair: isinstance(pair[1], Count)):
        if own is None and n is None:
            n = size
            if not low < size < high:
                return False
        elif size != (n if own is None else own):
            return False
    return True


def neighbours(labels: Iterable[str]) -> Iterator[tuple[Span, str, str]]:
    """Each two calls on a line with none between them: the span, and their labels."""
    by_pattern: dict[str, dict[tuple[int | None, ...], str]] = {}
    for label in labels:
        pattern, sizes = split(label)
        by_pattern.setdefault(pattern, {})[sizes] = label
    for pattern, calls in by_pattern.items():
        lines: dict[tuple[int | None, ...], dict[int, str]] = {}
        for pair in combinations(calls, 2):
            if line := _common(*pair):
                lines.setdefault(line, {}).update({each[line.index(None)] or 0: calls[each] for each in pair})
        for line, points in lines.items():
            for low, high in pairwise(sorted(points)):
                if high - low > 1:
                    yield Span(_with_sizes(pattern, line), low, high), points[low], points[high]


def spans_among(timed: Mapping[str, Winner | None]) -> dict[Span, Winner]:
    """A winner holds between two neighbours that it won. At a crossover, either side's will do."""
    spans = {}
    for span, *ends in neighbours(timed):
        won = [winner for label in ends if (winner := timed[label])]
        if len(won) == 2 and won[0].kernel == won[1].kernel:
            also = tuple(each for each in won[0].also if each in won[1].also)
            spans[span] = min(won, key=lambda each: each.speedup or float("inf"))._replace(also=also)
        elif won and span.is_narrow:
            others = (name for each in won for name in (each.kernel, *each.also) if name != won[0].kernel)
            spans[span] = won[0]._replace(also=tuple(dict.fromkeys(others)))
    return spans
