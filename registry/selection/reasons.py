"""A selection in words."""

from collections.abc import Mapping
from typing import Any

from kernelpick.registry.explanation import Candidate, Explanation, format_facts
from kernelpick.registry.kernels.kernel import LAST_RESORT, Kernel
from kernelpick.registry.kernels.predicates import LENGTHS, Predicate
from kernelpick.registry.selection.selector import Machine, Obstacle, Selection, outreaches, rank
from kernelpick.registry.text import printable


def explain(op: str, selection: Selection) -> Explanation:
    eligible = [Candidate(kernel.name, True, _why_here(kernel, selection)) for kernel in selection.eligible]
    refused = [Candidate(kernel.name, False, why_refused(kernel, selection)) for kernel in selection.refused]
    chosen = eligible[0].name if eligible else None
    uses = _used_by(selection.eligible[0], selection) if eligible else {}
    return Explanation(op, chosen, (*eligible, *refused), dict(selection.request.facts), uses)


def why_unable(kernel: Kernel, machine: Machine) -> str | None:
    """Why a kernel can run no call at all on a machine, or None if it can."""
    match machine.obstacle_to(kernel):
        case Obstacle.NOT_BUILT:
            return printable(f"not built: {kernel._not_built}")
        case Obstacle.NEEDS:
            clause, names = kernel.needs.failure(machine.features(kernel.needs.names))
            states = ", ".join(_state_of(name, machine) for name in names)
            is_one_feature = clause.removesuffix(" is false").isidentifier()
            return printable(f"needs {states}" if is_one_feature else f"needs: {clause}: {states}")
        case Obstacle.DISTRUSTED:
            return f"the {kernel._sme_family} family disagreed with the portable kernel on a small product"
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
            return f"does not take {', '.join(sorted(request.non_default - kernel._takes))}"
        case Obstacle.WHEN:
            return f"when: {_failure(kernel.when, request.facts)}"
        case Obstacle.USES:
            inner = next(each for each in selection.used[kernel].values() if not each.eligible)
            runnable = [each for each, why in inner.refused.items() if why is not Obstacle.NEEDS]
            reasons = "; ".join(f"{each.name}: {why_refused(each, inner)}" for each in runnable)
            return f"uses {kernel.uses}, and no kernel serves it ({reasons})"
    return str(why_unable(kernel, selection.machine))


def _used_by(kernel: Kernel, selection: Selection) -> dict[str, str]:
    return {label: each.eligible[0].full_name for label, each in selection.used.get(kernel, {}).items()}


def _why_here(kernel: Kernel, selection: Selection) -> str:
    used = ", ".join(dict.fromkeys(_used_by(kernel, selection).values()))
    parts = [_standing(kernel, selection), _tie(kernel, selection), used and f"uses {used}"]
    return printable("; ".join(filter(None, parts)))


def _tie(kernel: Kernel, selection: Selection) -> str:
    """What puts it before the next kernel of its rank or, if it is the last, after the one before."""
    own = rank(kernel, selection.request)
    tied = [each for each in selection.eligible if rank(each, selection.request) == own]
    if len(tied) < 2:
        return ""
    place = min(tied.index(kernel), len(tied) - 2)
    first, second = tied[place : place + 2]
    by_needs = outreaches(first, second, selection.machine)
    if kernel is first:
        return f"wins a tie with {second.name}" + (", whose needs it includes" if by_needs else " by name")
    return f"loses a tie with {first.name}" + (", whose needs include its own" if by_needs else " by name")


def _state_of(feature: str, machine: Machine) -> str:
    if owner := LENGTHS.get(feature):
        has_owner, bits = machine.features([owner, feature]).values()
        return f"{feature} ({bits or 'unknown'})" if has_owner else _state_of(owner, machine)
    if machine.features([feature])[feature]:
        return f"{feature} (present)"
    return f"{feature} ({machine.cpu.why_not(feature) or 'disabled'})"


def _failure(predicate: Predicate, facts: Mapping[str, Any]) -> str:
    text, names = predicate.failure(facts)
    return printable(f"{text} ({format_facts(facts, names)})" if names else text)


def _standing(kernel: Kernel, selection: Selection) -> str:
    request = selection.request
    if kernel.name == request.forced:
        return "the call asks for it"
    if kernel.name == request.favourite:
        return "prepack asked for it"
    if (tuned := request.tuned) and kernel.name == tuned.kernel:
        return f"tuned: {tuned.reason}"
    if tuned and tuned.between and kernel.name in tuned.also:
        return "tuned: a runner-up for sizes between {} and {}".format(*tuned.between)
    if kernel.name == LAST_RESORT:
        return "the last resort"
    if not kernel.prefer.holds(request.facts):
        return f"not preferred: {_failure(kernel.prefer, request.facts)}"
    return f"priority {kernel.priority}" + (f", and preferred: {kernel.prefer}" if kernel.prefer else "")
