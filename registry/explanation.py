"""A selection in words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kernelpick.hal.display import html_table
from kernelpick.registry.kernel import LAST_RESORT, Kernel
from kernelpick.registry.predicates import Predicate
from kernelpick.registry.selection import Machine, Obstacle, Selection

_COLUMNS = ("kernel", "verdict", "reason")
_STYLES = {"chosen": "font-weight:bold", "eligible": "", "no": "opacity:0.7"}


@dataclass(frozen=True)
class Candidate:
    name: str
    eligible: bool
    reason: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """Every kernel of an op, and why it won or lost. The eligible ones come first, in the order tried."""

    op: str
    chosen: str | None
    candidates: tuple[Candidate, ...]
    facts: Mapping[str, Any]
    uses: Mapping[str, str] = field(default_factory=dict)  # the chosen one's, as "op.kernel", by purpose

    def _heading(self) -> str:
        return f"{self.op}({format_facts(self.facts)}) -> {self.chosen or 'no kernel'}"

    def _rows(self) -> list[tuple[str, str, str]]:
        return [
            (
                each.name,
                "chosen" if each.name == self.chosen else "eligible" if each.eligible else "no",
                each.reason,
            )
            for each in self.candidates
        ]

    def __repr__(self) -> str:
        rows = [_COLUMNS, *self._rows()]
        width = max(len(name) for name, _, _ in rows)
        lines = [f"  {name:{width}}  {verdict:8}  {reason}" for name, verdict, reason in rows]
        return "\n".join([self._heading(), *lines])

    def _repr_html_(self) -> str:
        rows = self._rows()
        return html_table(rows, self._heading(), _COLUMNS, [_STYLES[verdict] for _, verdict, _ in rows])


def format_facts(facts: Mapping[str, Any], names: Iterable[str] | None = None) -> str:
    return ", ".join(f"{name}={facts.get(name)!r}" for name in (facts if names is None else names))


def explain(op: str, selection: Selection) -> Explanation:
    eligible = [
        Candidate(kernel.name, True, _with_used(_standing(kernel, selection), _used_by(kernel, selection)))
        for kernel in selection.eligible
    ]
    refused = [Candidate(kernel.name, False, why_refused(kernel, selection)) for kernel in selection.refused]
    chosen = eligible[0].name if eligible else None
    uses = _used_by(selection.eligible[0], selection) if eligible else {}
    return Explanation(op, chosen, (*eligible, *refused), dict(selection.request.facts), uses)


def why_unable(kernel: Kernel, machine: Machine) -> str | None:
    """Why a kernel can run no call at all on a machine, or None if it can."""
    match machine.obstacle_to(kernel):
        case Obstacle.NOT_BUILT:
            return f"not built: {kernel._target.not_built}"
        case Obstacle.NEEDS:
            clause, names = kernel.needs.failure(machine.features(kernel.needs.names))
            states = ", ".join(_state_of(name, machine) for name in names)
            is_one_feature = clause.removesuffix(" is false").isidentifier()
            return f"needs {states}" if is_one_feature else f"needs: {clause}: {states}"
        case Obstacle.EXCLUDED:
            return f"excluded by {machine.glob_against(kernel)!r}"
    return None


def why_refused(kernel: Kernel, selection: Selection) -> str:
    request = selection.request
    match selection.refused[kernel]:
        case Obstacle.NOT_FORCED:
            return f"the call asks for kernel={request.forced!r}"
        case Obstacle.LAYOUT:
            return f"the weights are packed in the layout {request.layout}, which it does not read"
        case Obstacle.ARGUMENT:
            return f"does not take {', '.join(sorted(request.moved - kernel._takes))}"
        case Obstacle.WHEN:
            return f"when: {_failure(kernel.when, request.facts)}"
        case Obstacle.USES:
            inner = next(each for each in selection.used[kernel].values() if not each.eligible)
            runnable = [each for each, why in inner.refused.items() if why is not Obstacle.NEEDS]
            reasons = "; ".join(f"{each.name}: {why_refused(each, inner)}" for each in runnable)
            return f"uses {kernel.uses}, and no kernel serves it ({reasons})"
    return str(why_unable(kernel, selection.machine))


def _used_by(kernel: Kernel, selection: Selection) -> dict[str, str]:
    firsts = {label: each.eligible[0] for label, each in selection.used.get(kernel, {}).items()}
    return {label: f"{first.op}.{first.name}" for label, first in firsts.items()}


def _with_used(reason: str, used: Mapping[str, str]) -> str:
    return f"{reason}; uses {', '.join(dict.fromkeys(used.values()))}" if used else reason


def _state_of(feature: str, machine: Machine) -> str:
    if machine.features([feature])[feature]:
        return f"{feature} (present)"
    return f"{feature} ({machine.cpu.why_not(feature) or 'disabled'})"


def _failure(predicate: Predicate, facts: Mapping[str, Any]) -> str:
    text, names = predicate.failure(facts)
    return f"{text} ({format_facts(facts, names)})" if names else text


def _standing(kernel: Kernel, selection: Selection) -> str:
    request = selection.request
    if kernel.name == request.forced:
        return "the call asks for it"
    if kernel.name == request.favourite:
        return "prepack asked for it"
    if (tuned := request.tuned) and kernel.name == tuned.kernel:
        return f"tuned: {tuned.reason}"
    if kernel.name == LAST_RESORT:
        return "the last resort"
    if not kernel.prefer.holds(request.facts):
        return f"not preferred: {_failure(kernel.prefer, request.facts)}"
    return f"priority {kernel.priority}" + (f", and preferred: {kernel.prefer}" if kernel.prefer else "")
