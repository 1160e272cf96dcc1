"""A decision, as the native call path caches and runs it."""

import logging
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kernelpick import _native
from kernelpick.registry.calls.rows import Rows
from kernelpick.registry.errors import RefusedDispatchError
from kernelpick.registry.explanation import format_facts
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.ops import outputs
from kernelpick.registry.ops.definition import Definition, Values
from kernelpick.registry.ops.parameters import Parameter
from kernelpick.registry.ops.spec import Spec
from kernelpick.registry.ops.tensors import is_tensor, note_write
from kernelpick.registry.selection import sme
from kernelpick.registry.selection.selector import Selection
from kernelpick.registry.tracing import Record, Trace
from kernelpick.registry.tracing.arguments import describe

# A choice's place and its candidate's, the rows, the start, the seconds and the thread.
InnerCall = tuple[int, int, int, float, float, int]


class Choice(NamedTuple):
    """The kernels for some of the calls that a candidate makes to another op."""

    purpose: int
    fewest_rows: int
    most_rows: int
    targets: list[Any]
    selection: Selection

    @classmethod
    def of(cls, used: Selection) -> "Choice":
        use = used.request.use
        assert use
        rows = use.rows or range(sys.maxsize)
        return cls(
            use.purpose, rows.start, rows.stop - 1, [each._target for each in _within_reach(used)], used
        )


def _within_reach(used: Selection) -> list[Kernel]:
    """A built-in product never declines, so the kernels after it would only cost a needless guard."""
    for place, kernel in enumerate(used.eligible):
        if kernel._built_in:
            return used.eligible[: place + 1]
    return used.eligible


class Candidate(NamedTuple):
    kernel: Kernel
    target: Any
    choices: list[Choice]
    blocks_signals: bool
    bare: Callable[..., Any] | None = None  # goes in place of a Python target: see PythonKernel

    @classmethod
    def of(cls, kernel: Kernel, selection: Selection) -> "Candidate":
        if not kernel._uses:
            bare = None if selection.request.non_default else getattr(kernel._target, "bare", None)
            return cls(kernel, kernel._target, [], sme.needs_guard(kernel), bare)
        used = selection.used[kernel].values()
        reached = [each for inner in used for each in _within_reach(inner)]
        return cls(kernel, kernel._target, [*map(Choice.of, used)], sme.needs_guard(kernel, *reached))


class Plan(NamedTuple):
    # bindings/plan.cpp reads these.
    candidates: list[Candidate]
    results: tuple[Spec, ...]
    returns_tuple: bool
    rows: Rows
    constants: dict[int, Any]  # by slot, what C++ kernels get in place of the argument
    casts: dict[int, np.dtype[Any]]
    packed: _native.Buffer | None
    packed_slots: tuple[int, ...]
    prepare: Callable[[Values], Values] | None
    threads: int
    spin: bool
    on_openmp: bool

    # The call path leaves the rare events to the methods below, which need these.
    op: Definition
    facts: Mapping[str, Any]
    parameters: tuple[Parameter, ...]
    described: list[dict[str, Any]]  # filled by the first call that is traced

    def results_at(self, more_rows: int) -> tuple[Spec, ...]:
        return self.rows.results_at(self.results, more_rows)

    def check_out(self, out: Any, more_rows: int) -> outputs.Outs:
        arrays = outputs.check_out(out, self.results_at(more_rows), self.returns_tuple)
        for each in out if self.returns_tuple else [out]:
            if is_tensor(each):
                note_write(each)
        return arrays

    def protect_updates(self, values: Values, outs: outputs.Outs) -> Values:
        return outputs.protect_updates(self.op, values, outs)

    def note_decline(self, place: int, more_rows: int) -> None:
        if logger.isEnabledFor(logging.INFO):
            facts = format_facts(self.rows.facts_at(self.facts, more_rows))
            logger.info("%s.%s declined (%s)", self.op.name, self.candidates[place].kernel.name, facts)

    def give_up(self, more_rows: int) -> NoReturn:
        names, facts = self._names(len(self.candidates)), self.rows.facts_at(self.facts, more_rows)
        raise RefusedDispatchError(
            f"{self.op.name}({format_facts(facts)}): every eligible kernel declined: {', '.join(names)}",
            [(self.op.name, name) for name in names],
        )

    def record(
        self,
        traces: tuple[Trace, ...],
        place: int,
        more_rows: int,
        start: float,
        seconds: float,
        values: Values,
        inner_calls: list[InnerCall],
    ) -> None:
        candidate = self.candidates[place]
        described = self.described[0] if self.described and not more_rows else None
        if described is None:
            fixed = [each.name for each in self.parameters if each.fixed]
            described = describe(self.parameters, values, fixed)
            if not more_rows:
                self.described.append(described)
        labels = [each.selection.label for each in candidate.choices]
        uses = {each.selection.label: each.selection.eligible[0].full_name for each in candidate.choices}
        inner = tuple([self._inner_record(candidate, values, *each) for each in inner_calls])
        for (choice, *_), call in zip(inner_calls, inner, strict=True):
            uses[labels[choice]] = f"{call.op}.{call.kernel}"  # which differs if the first one declined
        record = Record(
            self.op.name,
            candidate.kernel.name,
            self.rows.facts_at(self.facts, more_rows),
            seconds,
            self._names(place),
            uses,
            start,
            threading.get_native_id(),
            described,
            inner,
        )
        for calls in traces:
            if calls._open:
                calls.append(record)

    def _names(self, count: int) -> tuple[str, ...]:
        return tuple([each.kernel.name for each in self.candidates[:count]])

    def _inner_record(
        self,
        outer: Candidate,
        values: Values,
        choice: int,
        place: int,
        rows: int,
        start: float,
        seconds: float,
        thread: int,
    ) -> Record:
        uses, selection = outer.kernel._uses, outer.choices[choice].selection
        assert uses
        assert uses.outline
        op, facts = uses.op._definition, {**selection.request.facts, "m": rows, "rows": rows}
        arguments = uses.outline(facts, self.op.named(values))
        fixed = [*op.stored(arguments), *op.shaping] if facts["prepacked"] else []
        described = describe(op.parameters, op.values_of(arguments), fixed)
        *declined, name = [each.name for each in selection.eligible[: place + 1]]
        return Record(op.name, name, facts, seconds, tuple(declined), {}, start, thread, described)
