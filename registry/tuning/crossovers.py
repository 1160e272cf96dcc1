"""Searches for the size at which one winner gives way to another, by timing calls between two neighbours."""

from collections.abc import Callable, Iterable, Mapping
from math import isqrt
from typing import NamedTuple

import numpy as np

from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.tuning.lines import Span, line_through, neighbours, split
from kernelpick.registry.tuning.workloads import Workload


class Outcome(NamedTuple):
    winner: str | None  # None if the usual choice stands
    eligible: frozenset[str] | None = None  # unknown for a call that an earlier run timed


def search(
    timed: Mapping[str, Outcome], workloads: Iterable[Workload], hold: Callable[[Workload], Outcome | None]
) -> None:
    """Searches on each side of each workload. `hold` times a call, and gives None if it cannot."""
    gaps = {span: ends for span, *ends in neighbours(timed) if len({timed[each].winner for each in ends}) > 1}
    for workload in workloads if gaps else ():
        label = str(workload)
        for span in [span for span, ends in gaps.items() if label in ends]:
            below, above = gaps.pop(span)
            _bisect(span, timed[below], timed[above], workload, hold)


def _bisect(
    span: Span, below: Outcome, above: Outcome, model: Workload, hold: Callable[[Workload], Outcome | None]
) -> None:
    # Where times cross, a size or two matter little. Where a `when` ends, the next may be far slower.
    is_edge = None not in (below.eligible, above.eligible) and below.eligible != above.eligible
    if below.winner == above.winner or span.high - span.low < 2 or (span.is_narrow and not is_edge):
        return
    size = max(isqrt(span.low * span.high), span.low + 1)
    if (workload := _resized(model, span.line, size)) and (middle := hold(workload)):
        _bisect(span._replace(high=size), below, middle, model, hold)
        _bisect(span._replace(low=size), middle, above, model, hold)


def _resized(model: Workload, line: str, size: int) -> Workload | None:
    """The model's own data, cut short or repeated. None if that is no call, or is off the line."""
    op, sizes = model.op._definition, iter(split(line)[1])
    non_default, values = op.non_default(model.values), list(model.values)
    try:
        for name, slot in op.slots.items():
            if isinstance(array := values[slot], np.ndarray) and (
                name in non_default or name not in op.defaults
            ):
                values[slot] = _with_shape(
                    array, [size if next(sizes) is None else each for each in array.shape]
                )
        workload = model._replace(values=tuple(values))
        op.describe(workload.values)
    except Exception:  # a check is anyone's code, and may refuse a size in any way
        return None
    return workload if line_through(str(model), str(workload)) == line else None


def _with_shape(array: Array, shape: list[int]) -> Array:
    if tuple(shape) == array.shape:
        return array
    resized = np.empty_like(array, shape=shape)
    resized[...] = array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
    return resized
