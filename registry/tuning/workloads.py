"""The calls that an op is tuned on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernelpick.registry.arguments import label
from kernelpick.registry.definition import Values
from kernelpick.registry.dispatch import Dispatcher
from kernelpick.registry.op import Op
from kernelpick.registry.verification.cases import bind_case, read_cases


class Workload(NamedTuple):
    op: Op
    values: Values
    prepacked: tuple[str, ...] = ()  # the parameters that are fixed beforehand
    blank: bool = False  # its arrays are still to be filled

    def __str__(self) -> str:
        op = self.op._definition
        constants = {name: self.values[op.slots[name]] for name in self.prepacked}
        weights = set(op.packing.stored(constants) if op.packing else ())
        packed = [op.slots[name] for name in weights] if weights <= set(self.prepacked) else []
        return label(op, self.values, op.moved(self.values), packed)

    def prepare(self) -> tuple[Dispatcher, Callable[..., Any]]:
        """The op, prepacked if need be, and a function that passes it, or one of its methods, the rest."""
        named = dict(zip(self.op._definition.slots, self.values, strict=True))
        constants = {name: named[name] for name in self.prepacked}
        callee = self.op.prepack(**constants) if constants else self.op
        free = [each for each in callee._parameters if not each.fixed]
        positional = [named[each.name] for each in free if each.by_position]
        keywords = {each.name: named[each.name] for each in free if not each.by_position}
        return callee, lambda function, **controls: partial(function, *positional, **keywords, **controls)


class Skipped(NamedTuple):
    """A call that is not timed."""

    call: str
    reason: str


def standard_workloads(op: Op) -> Iterator[Workload]:
    """One at a time, since they may be large."""
    definition = op._definition
    if definition.workloads is None:
        calls = iter(read_cases(op))
    else:
        made = enumerate(definition.workloads(np.random.default_rng(0)))
        calls = (bind_case(op, call, f"workload {number} of {op.name}") for number, call in made)
    for values in calls:
        yield Workload(op, values)
        if (packing := definition.packing) and packing.weights:
            stored = packing.stored(dict(zip(definition.slots, values, strict=True)))
            yield Workload(op, values, (*stored, *packing.shaping))
