"""`tune`: from calls to stored winners."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from kernelpick.registry.imports import load_built_in_ops
from kernelpick.registry.ops.op import OPS, Op
from kernelpick.registry.options import in_force
from kernelpick.registry.plugins.installed import load_installed
from kernelpick.registry.selection.machine import machine_under, threads_under
from kernelpick.registry.selection.selector import Winner
from kernelpick.registry.tracing import Record, untraced
from kernelpick.registry.tuning import file, winners
from kernelpick.registry.tuning.contest import Contest, hold_contest
from kernelpick.registry.tuning.crossovers import Outcome, search
from kernelpick.registry.tuning.judge import Judge
from kernelpick.registry.tuning.lines import spans_among
from kernelpick.registry.tuning.report import Ranking, Report
from kernelpick.registry.tuning.traces import Traced, read_trace, traced_workloads
from kernelpick.registry.tuning.workloads import Skipped, Uncontested, Workload, standard_workloads
from kernelpick.registry.verification import quiet

MAX_CALLS = 200  # of one op, in one run; and as many again in the search for crossovers
MAX_SETTINGS = 16  # of one op, in the file: every change to a kernel leaves one behind

TraceSource = Sequence[Record] | str | os.PathLike[str]


def tune(op: Op | None = None, *, trace: TraceSource | None = None) -> Report:
    """Times the eligible kernels, and stores those that are right and faster beyond the noise.

    The calls are those of `trace`, which is what `kernelpick.trace` gave or the path where it was saved.
    Without one they are a built-in op's standard shapes, or the `cases` of your own. Without `op`, every
    op that can be verified is tuned. Winners hold for the options in force, in this process and later ones.

    Between two calls that differ in one size, a kernel that won both holds too. If their winners differ,
    more calls are timed to find where the one gives way to the other.

    Kernels run in child processes, so a crash or a hang is reported like any other fault. A tuning file
    that is damaged, newer or foreign raises ValueError at the start, and is left as it is.
    """
    if not (op is None or isinstance(op, Op)):
        raise TypeError(f"op must be an op, such as kernelpick.matmul, or None, not {type(op).__name__}")
    return tune_ops([] if op is None else [op], trace, lambda _: None)


def tune_ops(named: Sequence[Op], trace: TraceSource | None, show: Callable[[str], None]) -> Report:
    """`show` is told what comes next, between measurements."""
    load_built_in_ops()
    load_installed()
    for op in named:
        if reason := _why_untunable(op):
            raise ValueError(f"{op.name} cannot be tuned: {reason}")
    jobs, rankings = _standard_jobs(named) if trace is None else _traced_jobs(named, read_trace(trace))
    threads, path = threads_under(in_force()), file.location()
    if path:
        file.require_writable(path)
    searched: list[Ranking] = []
    with quiet(), untraced():
        for op, workloads in jobs.items():
            given, between = _tune_op(op, workloads, path, show)
            rankings, searched = rankings + given, searched + between
    return Report(path, threads, tuple(rankings), tuple(searched))


def stored_ops() -> set[str]:
    path = file.location()
    return {setting.op for setting in file.read(path)} if path else set()


def forget(ops: Collection[str]) -> tuple[Path, int]:
    """Removes the winners of these ops, or else of all. Returns the file, and how many went."""
    if not (path := file.location()):
        raise ValueError("tuning is off, so there is no file to change; see KERNELPICK_TUNING")
    gone = [each for setting, each in file.read(path).items() if not ops or setting.op in ops]
    if gone:
        file.update(path, lambda old: {key: each for key, each in old.items() if ops and key.op not in ops})
    winners.reload()
    return path, sum(bool(won) for each in gone for key, won in each.items() if isinstance(key, file.Call))


_Workloads = Callable[[], Iterator[Workload | Skipped]]  # they may be large, so they are made again, not kept
_Jobs = dict[Op, _Workloads]


def _why_untunable(op: Op) -> str | None:
    lacks = op._definition.lacks
    return f"it was defined without {lacks}, which verify needs" if lacks else None


def _standard_jobs(named: Sequence[Op]) -> tuple[_Jobs, list[Ranking]]:
    if named:
        return {op: partial(standard_workloads, op) for op in named}, []
    return {op: partial(_unless_broken, op) for op in OPS.values() if not _why_untunable(op)}, []


def _unless_broken(op: Op) -> Iterator[Workload | Skipped]:
    """Cases are anyone's code, and one op's must not cost the others their tuning."""
    try:
        yield from standard_workloads(op)
    except Exception as error:
        yield Skipped("...", f"its cases raised {type(error).__name__}: {error}")


def _traced_jobs(named: Sequence[Op], calls: Sequence[Traced]) -> tuple[_Jobs, list[Ranking]]:
    by_op: dict[str, list[Traced]] = {}
    for call in calls:
        by_op.setdefault(call.op, []).append(call)
    if absent := [op.name for op in named if op.name not in by_op]:
        raise ValueError(f"the trace has no call of {absent[0]}")
    if not calls:
        raise ValueError("the trace has no calls")
    jobs: _Jobs = {}
    skipped = []
    for name in [op.name for op in named] or by_op:
        if reason := _why_untunable(OPS[name]) if name in OPS else "it is not defined in this process":
            skipped.append(Ranking(name, "...", None, f"not timed: {reason}"))
        else:
            jobs[OPS[name]] = partial(traced_workloads, OPS[name], by_op[name])
    return jobs, skipped


def _call_of(workload: Workload) -> file.Call:
    """A label leaves out the values of floats, which may still decide the result's shape."""
    return file.Call(str(workload), workload.op._definition.describe(workload.values).shape)


def _distinct(workloads: Iterable[Workload | Skipped]) -> Iterator[Workload | Skipped]:
    seen: set[file.Call | Skipped] = set()
    for workload in workloads:
        if (key := _call_of(workload) if isinstance(workload, Workload) else workload) in seen:
            continue
        if len(seen) == MAX_CALLS:
            yield Skipped("...", f"one run takes {MAX_CALLS} calls of an op, and there are more")
            return
        seen.add(key)
        yield workload


class _Run:
    """One op's contests."""

    def __init__(self, op: Op, show: Callable[[str], None]) -> None:
        self.op, self.judge, self._show = op, Judge(op), show
        self.results: list[Contest | Skipped] = []
        self.timed: dict[file.Call, Contest | None] = {}  # None where there was no choice
        self._hung: dict[str, str] = {}

    def hold(self, workload: Workload, *, is_made_up: bool = False) -> file.Call | None:
        self._show(f"{self.op.name}({workload})")
        result = hold_contest(workload, self._hung)
        if is_made_up and isinstance(result, Contest) and result.failed:
            # Data that is cut short may break a rule of the op's, so the kernel keeps its wins on real calls.
            kernel, cause = next(iter(result.failed.items()))
            self.results.append(Skipped(result.call.label, f"on this made-up data, {kernel} failed: {cause}"))
            self.timed[result.call] = None
            return None
        self.results.append(result)
        if isinstance(result, Contest):
            self.judge.note_faults(result)
            self.timed[result.call] = result
            return result.call
        if isinstance(result, Uncontested):
            self.timed[call := _call_of(workload)._replace(label=result.call)] = None
            return call
        return None

    def winner(self, call: file.Call) -> Winner | None:
        return self.judge.winner(contest) if (contest := self.timed[call]) else None

    def outcome(self, call: file.Call) -> Outcome:
        contest, winner = self.timed[call], self.winner(call)
        return Outcome(winner.kernel if winner else None, frozenset(contest.order if contest else ()))

    def search_crossovers(self, workloads: _Workloads, earlier: file.Tuned) -> None:
        timed = {label: Outcome(won.kernel if won else None) for label, won in _by_label(earlier).items()}
        timed |= {call.label: self.outcome(call) for call in self.timed}
        most = len(self.results) + MAX_CALLS

        def hold(workload: Workload) -> Outcome | None:
            call = self.hold(workload, is_made_up=True) if len(self.results) < most else None
            return self.outcome(call) if call else None

        search(timed, (each for each in _distinct(workloads()) if isinstance(each, Workload)), hold)

    def rankings(self) -> list[Ranking]:
        return [
            self.judge.ranking(each, self.winner(each.call))
            if isinstance(each, Contest)
            else Ranking(self.op.name, each.call, None, f"not timed: {each.reason}")
            for each in self.results
        ]


def _tune_op(
    op: Op, workloads: _Workloads, path: Path | None, show: Callable[[str], None]
) -> tuple[list[Ranking], list[Ranking]]:
    """The rankings of the workloads, and of the calls between them."""
    options, run = in_force(), _Run(op, show)
    setting = winners.setting_of(op.name, op.kernels, machine_under(options), threads_under(options))
    for workload in _distinct(workloads()):
        if isinstance(workload, Workload):
            run.hold(workload)
        else:
            run.results.append(workload)
    given = len(run.results)

    show(f"verifying the winners of {op.name}")
    run.search_crossovers(workloads, file.read(path).get(setting, {}) if path else {})
    found: file.Tuned = {call: run.winner(call) for call in run.timed}
    if path and any(run.timed.values()):
        file.update(path, partial(_merge, setting, found, run.judge.faults))
    winners.reload()
    rankings = run.rankings()
    return rankings[:given], rankings[given:]


def _by_label(tuned: file.Tuned) -> dict[str, Winner | None]:
    return {key.label: won for key, won in tuned.items() if isinstance(key, file.Call)}


def _without(winner: Winner | None, faulty: Collection[str]) -> Winner | None:
    if not winner or winner.kernel in faulty:
        return None
    return winner._replace(also=tuple(each for each in winner.also if each not in faulty))


def _merge(
    setting: file.Setting, found: file.Tuned, faulty: Collection[str], old: file.Contents
) -> file.Contents:
    """A call that was timed again loses its old winner, and a faulty kernel loses all its wins."""
    contents = {key: each for key, each in old.items() if key != setting} | {
        setting: old.get(setting, {}) | found
    }
    own = [key for key in contents if key.op == setting.op]
    for key in own:
        if key == setting or (faulty and key.kernel_set == setting.kernel_set):
            calls: file.Tuned = {
                call: _without(won, faulty)
                for call, won in contents[key].items()
                if isinstance(call, file.Call)
            }
            contents[key] = calls | spans_among(_by_label(calls))
    stale = set(own[:-MAX_SETTINGS])
    return {key: each for key, each in contents.items() if key not in stale}
