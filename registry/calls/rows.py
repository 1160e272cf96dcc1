"""How a call's arrays, results and facts grow with its rows."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from kernelpick.registry.ops.definition import Definition, Values
from kernelpick.registry.ops.parameters import Parameter
from kernelpick.registry.ops.spec import Description, Spec

# A size of 0 or 1 is a case of its own in most checks, since such an axis broadcasts and has no order.
FEWEST = 2
_MOST_AXES = 8  # of an array that grows, which keeps the executor's copies of the shapes small


class Growth(NamedTuple):
    axis: int
    step: int  # with each further row

    def of(self, shape: tuple[Any, ...], more_rows: Any) -> tuple[Any, ...]:
        return (*shape[: self.axis], shape[self.axis] + self.step * more_rows, *shape[self.axis + 1 :])


class Rows(NamedTuple):
    """The calls that one plan serves: see selection.ranges.Range. By default, just the one."""

    low: int = 0
    high: int = 0
    period: int = 1
    arguments: dict[int, Growth] = {}  # by slot  # noqa: RUF012
    results: dict[int, Growth] = {}  # noqa: RUF012
    facts: dict[str, int] = {}  # noqa: RUF012

    def facts_at(self, facts: Mapping[str, Any], more_rows: int) -> dict[str, Any]:
        return {**facts, **{name: facts[name] + step * more_rows for name, step in self.facts.items()}}

    def results_at(self, results: tuple[Spec, ...], more_rows: int) -> tuple[Spec, ...]:
        if not more_rows:
            return results
        grown = tuple(map(copy, results))
        for index, growth in self.results.items():
            grown[index].shape = growth.of(results[index].shape, more_rows)
        return grown


def changed_axes(
    parameters: tuple[Parameter, ...], values: Values, relative: Sequence[int]
) -> dict[int, int]:
    """By slot, the innermost axis that has changed, among those that the op says count rows.

    `relative` has an earlier call's sizes of those axes, array by array.
    """
    earlier = iter(relative)
    axes = {slot: _row_axis(each, values[slot], earlier) for slot, each in enumerate(parameters)}
    return {slot: axis for slot, axis in axes.items() if axis is not None}


def find_growth(
    op: Definition, values: Values, call: Description, row_axes: Mapping[int, int]
) -> Rows | None:
    """By checking the same call with one more row. None if that is no call, or differs in more than sizes.

    The rows are the first of `row_axes`. Who names such axes promises that the results' sizes and the facts
    are linear in them.
    """
    sizes = {slot: (axis, values[slot].shape[axis]) for slot, axis in row_axes.items()}
    if any(
        size < FEWEST or not values[slot].size or values[slot].ndim > _MOST_AXES
        for slot, (_, size) in sizes.items()
    ):
        return None
    count = next(iter(sizes.values()))[1]
    arguments = {
        slot: Growth(axis, size // count) for slot, (axis, size) in sizes.items() if not size % count
    }
    try:
        larger = op.describe(
            tuple(
                np.empty_like(value, shape=arguments[slot].of(value.shape, 1)) if slot in arguments else value
                for slot, value in enumerate(values)
            )
        )
    except (TypeError, ValueError, MemoryError):
        return None

    results = {}
    for index, (spec, other) in enumerate(zip(call.results, larger.results, strict=True)):
        steps = [
            Growth(axis, b - a)
            for axis, (a, b) in enumerate(zip(spec.shape, other.shape, strict=True))
            if a != b
        ]
        if len(steps) > 1 or len(spec.shape) > _MOST_AXES or _strides_in_use(spec) != _strides_in_use(other):
            return None
        if steps:
            results[index] = steps[0]
    changed = {name: larger.facts[name] for name, value in call.facts.items() if larger.facts[name] != value}
    if any(type(value) is not int for value in changed.values()):
        return None
    facts = {name: value - call.facts[name] for name, value in changed.items()}
    return Rows(low=FEWEST - count, arguments=arguments, results=results, facts=facts)


def _strides_in_use(spec: Spec) -> list[int]:
    return [stride for stride, size in zip(spec._strides, spec.shape, strict=False) if size > 1]


def _row_axis(parameter: Parameter, value: Any, earlier: Iterator[int]) -> int | None:
    if not (parameter.row_axes and isinstance(value, np.ndarray)) or parameter.fixed:
        return None
    axes = [(n != next(earlier, n), axis, n) for axis, n in enumerate(value.shape[: parameter.row_axes])]
    if not value.size or value.ndim > _MOST_AXES:
        return None
    counting = axes[parameter.first_row_axis :]
    return max((axis for has_changed, axis, n in counting if has_changed and n > 1), default=None)
