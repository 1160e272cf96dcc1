"""Checks and times the eligible kernels on one call. All that runs a kernel's code is in child processes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kernelpick.registry.calls.dispatch import find_kernel
from kernelpick.registry.errors import RefusedDispatchError
from kernelpick.registry.options import in_force
from kernelpick.registry.selection.machine import machine_under, threads_under
from kernelpick.registry.selection.selector import Request
from kernelpick.registry.tracing.arguments import label
from kernelpick.registry.tuning import noise
from kernelpick.registry.tuning.answers import NoAnswer, find_answer
from kernelpick.registry.tuning.file import Call
from kernelpick.registry.tuning.timing import take_turns
from kernelpick.registry.tuning.workloads import Skipped, Uncontested, Workload
from kernelpick.registry.verification.process import Died, Hung, isolated
from kernelpick.registry.verification.run import Fault, run_trial
from kernelpick.registry.verification.trials import Trial
from kernelpick.registry.verification.variants import Variant, Weights

_FIRST_ROUNDS = 3
_SECONDS_A_TURN = 0.003


@dataclass
class Contest:
    call: Call
    order: list[str]  # the eligible kernels, as they are tried without tuning
    seconds: dict[str, float] = field(default_factory=dict)  # of those that were right
    declined: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)
    faster: list[str] = field(default_factory=list)  # than the first that was right, beyond the noise

    @property
    def default(self) -> str | None:
        """The kernel that runs without tuning."""
        return next((name for name in self.order if name not in self.declined), None)

    def standing(self) -> list[str]:
        return [name for name in self.order if name not in self.declined and name not in self.failed]


class _Raised(Exception):
    """A step in the child raised."""


class _Declined(_Raised):
    pass


def hold_contest(workload: Workload, hung: dict[str, str]) -> Contest | Skipped:
    """`hung` gathers the kernels that hang, so that each costs one deadline and not one for every call."""
    call = workload.op._definition.describe(workload.values)
    try:
        ((name, order, packed, unpacks),) = _in_child(_survey(workload))
    except (Died, _Raised) as error:
        return Skipped(str(workload), f"prepacking {error}")
    if unpacks:
        return Skipped(name, "no kernel of the weights' layout is eligible")
    if len(order) < 2:
        return Uncontested(name, f"only {order[0]} is eligible" if order else "no kernel is eligible")

    weights = Weights.PREPACKED if packed else Weights.PLAIN
    variant = Variant("tuned", threads=(threads_under(in_force()),), weights=weights)
    trial = Trial(workload.op._definition, 0, variant, workload.values, call)
    try:
        trial.expected = find_answer(workload, call)
    except NoAnswer as error:
        return Skipped(name, str(error))

    contest = Contest(Call(name, call.shape), order)
    contest.failed = {kernel: f"on an earlier call, {hung[kernel]}" for kernel in order if kernel in hung}
    for kernel in contest.standing():
        try:
            list(_in_child(_check(workload, kernel, trial)))
        except (Died, _Raised) as error:
            _withdraw(contest, kernel, error, hung)
    while not _race(contest, workload, hung):
        pass
    return contest


def _withdraw(contest: Contest, kernel: str, error: Exception, hung: dict[str, str]) -> None:
    if isinstance(error, _Declined):
        contest.declined.add(kernel)
    else:
        contest.failed[kernel] = str(error)
    if isinstance(error, Hung):
        hung[kernel] = str(error)


def _race(contest: Contest, workload: Workload, hung: dict[str, str]) -> bool:
    """Times all briefly, and then the promising ones at length. False if one dropped out on the way."""
    kernels, contest.seconds = contest.standing(), {}
    for series in range(noise.SERIES + 1):
        if len(kernels) < (2 if series else 1):
            break
        turns: list[float] = []
        try:
            for seconds in _in_child(_turns(workload, kernels, noise.ROUNDS if series else _FIRST_ROUNDS)):
                turns.append(seconds)
        except (Died, _Raised) as error:
            _withdraw(contest, kernels[len(turns) % len(kernels)], error, hung)
            return False
        times = {kernel: turns[place :: len(kernels)] for place, kernel in enumerate(kernels)}
        for kernel, each in times.items():
            contest.seconds[kernel] = min(*each, contest.seconds.get(kernel, each[0]))
        (holder, *others), beats = kernels, noise.wins_series if series else noise.is_promising
        kernels = [holder, *[kernel for kernel in others if beats(times[kernel], times[holder])]]
    # A holder that was disturbed all through the series may have shown its speed in the first look.
    best = contest.seconds
    contest.faster = [kernel for kernel in kernels[1:] if best[kernel] * noise.MARGIN <= best[kernels[0]]]
    return True


def _survey(workload: Workload) -> Iterator[tuple[str, list[str], bool, bool]]:
    """The call's label, its kernels without tuning, whether weights are packed, and must be unpacked."""
    op, (callee, bound) = workload.op._definition, workload.prepare()
    values, _, _ = bound(callee._bind)()
    request = Request(op.describe(values).facts, op.non_default(values))
    route = callee._route(machine_under(in_force()), request)
    order = [kernel.name for kernel in route.selection.eligible]
    name = label(op, values, request.non_default, callee._packed_slots)
    yield name, order, bool(callee._packed_slots), bool(route.unpack)


def _check(workload: Workload, kernel: str, trial: Trial) -> Iterator[None]:
    op = workload.op
    if not run_trial(op, find_kernel(op.name, op.kernels, kernel), trial):
        raise _Declined
    yield None


def _turns(workload: Workload, kernels: list[str], rounds: int) -> Iterator[float]:
    callee, bound = workload.prepare()
    try:
        yield from take_turns([bound(callee, kernel=name) for name in kernels], rounds, _SECONDS_A_TURN)
    except RefusedDispatchError as error:
        if error.kernels in [((workload.op.name, name),) for name in kernels]:
            raise _Declined from None
        raise


def _in_child(steps: Iterator[Any]) -> Iterator[Any]:
    """Raises Died, or else _Raised for any exception there."""
    for outcome in isolated(_caught(steps)):
        if isinstance(outcome, _Raised):
            raise outcome
        yield outcome


def _caught(steps: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from steps
    except _Raised as error:
        yield error
    except Fault as fault:
        yield _Raised(str(fault))
    except Exception as error:
        yield _Raised(f"raised {type(error).__name__}: {error}")
