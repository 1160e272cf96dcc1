"""The calls that an op is tuned on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from kernelpick.registry.calls.dispatch import Dispatcher
from kernelpick.registry.ops.definition import Values
from kernelpick.registry.ops.op import Op
from kernelpick.registry.ops.outputs import with_own_updates
from kernelpick.registry.ops.samples import calls_in
from kernelpick.registry.tracing.arguments import label
from kernelpick.registry.verification.cases import bind_case, read_cases, with_arguments


class Workload(NamedTuple):
    op: Op
    values: Values
    prepacked: tuple[str, ...] = ()  # the parameters that are fixed beforehand
    blank: bool = False  # its arrays are still to be filled

    def __str__(self) -> str:
        op = self.op._definition
        constants = {name: self.values[op.slots[name]] for name in self.prepacked}
        packed = [op.slots[name] for name in op.stored(constants)]
        return label(op, self.values, op.non_default(self.values), packed)

    def prepare(self) -> tuple[Dispatcher, Callable[..., Any]]:
        """The op, prepacked if need be, and a function that passes it, or one of its methods, the rest."""
        op = self.op._definition
        constants = {name: self.values[op.slots[name]] for name in self.prepacked}
        callee = self.op.prepack(**constants) if constants else self.op

        def bound(function: Callable[..., Any], **controls: Any) -> Callable[..., Any]:
            named = op.named(with_own_updates(op, self.values))
            return partial(with_arguments(function, callee, named), **controls)

        return callee, bound


class Skipped(NamedTuple):
    """A call that is not timed."""

    call: str
    reason: str


class Uncontested(Skipped):
    """One for which there is no choice, so the usual one stands."""


def standard_workloads(op: Op) -> Iterator[Workload]:
    """One at a time, since they may be large."""
    definition = op._definition
    if definition.workloads is None:
        calls = iter(read_cases(op))
    else:
        made = enumerate(calls_in(definition, "workloads"))
        calls = (bind_case(op, call, f"workload {number} of {op.name}") for number, call in made)
    for values in calls:
        yield Workload(op, values)
        if stored := definition.stored(definition.named(values)):
            yield Workload(op, values, tuple(dict.fromkeys([*stored, *definition.shaping])))
