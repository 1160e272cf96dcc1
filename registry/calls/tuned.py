"""Which of tuning's winners concern a call."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from kernelpick.registry.calls.rows import Rows
from kernelpick.registry.ops.definition import Definition, Use, Values
from kernelpick.registry.ops.spec import Description
from kernelpick.registry.options import Options
from kernelpick.registry.selection.ranges import Count, Range
from kernelpick.registry.selection.selector import Machine, Winner
from kernelpick.registry.tracing.arguments import label
from kernelpick.registry.tuning.lines import lies_on, line_through, split
from kernelpick.registry.tuning.winners import Winners, winners_for


def _label(op: Definition, values: Values, packed_slots: Collection[int]) -> str:
    return label(op, values, op.non_default(values), packed_slots)


def winner_for(
    winners: Winners, op: Definition, values: Values, shape: tuple[int, ...], packed_slots: Collection[int]
) -> Winner | None:
    """The call's own if it was timed, or else that of the narrowest span that holds it."""
    by_label = winners.calls.get(shape, {})
    if not (by_label or winners.spans):  # so most calls are never spelt out
        return None
    if (text := _label(op, values, packed_slots)) in by_label:
        return by_label[text]
    pattern, sizes = split(text) if winners.spans else ("", ())
    for line, span, winner in winners.spans.get(pattern, ()):
        if lies_on(line, sizes, span.low, span.high):
            return winner
    return None


def keep_clear_of_timed(winners: Winners, call: Description, rows: Rows, within: Range) -> None:
    """A call that was timed has its own winner, so no range reaches over its number of rows."""
    if not (growth := rows.results.get(0)):
        if winners.calls.get(call.shape):
            within.keep_only_this()
        return
    axis, own = growth.axis, Count(call.shape[growth.axis], growth.step, within)
    others = call.shape[:axis] + call.shape[axis + 1 :]
    for shape in winners.calls:
        if (
            len(shape) == len(call.shape)
            and shape[:axis] + shape[axis + 1 :] == others
            and own == shape[axis]
        ):
            within.keep_only_this()


def keep_within_spans(
    winners: Winners, op: Definition, values: Values, packed_slots: Collection[int], rows: Rows, within: Range
) -> None:
    """No range reaches into a span, or out of one."""
    if not winners.spans:
        return
    larger = tuple(
        np.broadcast_to(0, rows.arguments[slot].of(value.shape, 1)) if slot in rows.arguments else value
        for slot, value in enumerate(values)
    )
    (pattern, sizes), (_, grown) = (split(_label(op, each, packed_slots)) for each in (values, larger))
    counts = [
        a if a == b else Count(a or 0, (b or 0) - (a or 0), within) for a, b in zip(sizes, grown, strict=True)
    ]
    for line, span, _ in winners.spans.get(pattern, ()):
        if lies_on(line, counts, span.low, span.high):
            return


@dataclass(frozen=True)
class UsedWinners:
    """Looks up the winners for the calls that one call's kernels make to another op."""

    op: Definition
    values: Values
    machine: Machine
    options: Options

    def __call__(self, use: Use) -> dict[range, Winner]:
        """By the numbers of rows."""
        uses = self.op.built_in and self.op.built_in.uses
        if not (uses and (outline := uses.outline)):
            return {}
        other = uses.op._definition
        if not (winners := winners_for(other.name, uses.op.kernels, self.machine, self.options)):
            return {}

        def label_at(rows: int) -> str:
            arguments = outline({**use.facts, "m": rows}, self.op.named(self.values))
            packed = [other.slots[name] for name in other.stored(arguments) if use.facts["prepacked"]]
            return _label(other, other.values_of(arguments), packed)

        found = {
            range(shape[0], shape[0] + 1): winner
            for shape, by_label in winners.calls.items()
            if shape[1:] == (use.facts["n"],) and (winner := by_label.get(label_at(shape[0])))
        }
        if winners.spans and (line := line_through(label_at(2), label_at(3))):
            spans = winners.spans.get(split(line)[0], ())
            found |= {
                range(span.low + 1, span.high): winner for _, span, winner in spans if span.line == line
            }
        if not use.rows:
            return {
                rows: winner for rows, winner in found.items() if rows.start <= use.facts["m"] < rows.stop
            }
        shared = {
            range(max(rows.start, use.rows.start), min(rows.stop, use.rows.stop)): winner
            for rows, winner in found.items()
        }
        return {rows: winner for rows, winner in shared.items() if rows}
