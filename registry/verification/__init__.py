"""Checks an op's kernels against its reference."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from kernelpick.hal.machine_code import needing_the_extra
from kernelpick.registry.calls.dispatch import find_kernel
from kernelpick.registry.errors import DispatchError
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.ops.op import Op
from kernelpick.registry.options import in_force
from kernelpick.registry.selection.machine import machine_under
from kernelpick.registry.selection.reasons import why_refused, why_unable
from kernelpick.registry.stored import load_op
from kernelpick.registry.verification.process import Died, isolated
from kernelpick.registry.verification.report import Report, Verdict
from kernelpick.registry.verification.run import Fault, run_trial
from kernelpick.registry.verification.trials import Trial, Trials


def verify(op: Op, kernel: str | None = None) -> Report:
    """Checks every kernel that can run here, or the one named, against the op's reference.

    Each runs in a child process, so a crash or a hang is reported like any other fault. The report is
    true if some kernel passed and none failed. A kernel that is named and does not run has failed.

    A C++ plug-in's kernel also fails if its machine code uses a feature outside its `needs`, whether or not
    it can run here.

    >>> import kernelpick as kp
    >>> report = kp.verify(kp.matmul, "portable")
    >>> bool(report), report.kernels[0].status
    (True, 'passed')
    """
    if not isinstance(op, Op):
        raise TypeError(f"op must be an op, such as kernelpick.matmul, not {type(op).__name__}")
    kernels = op.kernels if kernel is None else (_named(op, kernel),)
    with quiet():
        trials = Trials(op)
        verdicts = [_judge(op, each, trials) for each in kernels]
    if kernel is not None and verdicts[0].status == "skipped":
        verdicts = [replace(verdicts[0], status="failed", reason=f"did not run: {verdicts[0].reason}")]
    return Report(op.name, tuple(verdicts))


def replay(op: str, kernel: str, case: int, variant: str) -> None:
    """Runs one of verify's calls in this process, where a debugger can watch. A fault raises, or crashes."""
    found = load_op(op, None)
    with quiet():
        trials = Trials(found)
        known = 0 <= case < len(trials.cases) and variant in trials.variants
        if not known or not (trial := trials.get(case, trials.variants[variant])):
            raise ValueError(f"{op} has no case {case} in the variant {variant!r}")
        run_trial(found, _named(found, kernel), trial)


def _named(op: Op, name: str) -> Kernel:
    try:
        return find_kernel(op.name, op.kernels, name)
    except DispatchError as error:
        raise ValueError(str(error)) from None


@contextmanager
def quiet() -> Iterator[None]:
    """NaN and overflow are put in on purpose, so warnings of them are no fault."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _judge(op: Op, kernel: Kernel, trials: Trials) -> Verdict:
    read = _read(kernel)
    return read if read.status == "failed" else replace(_run(op, kernel, trials), unchecked=read.unchecked)


def _read(kernel: Kernel) -> Verdict:
    """Finds nothing in a kernel that is built in, in Python, or not built."""
    if not kernel._code:
        return Verdict(kernel.name, "passed")
    try:
        with needing_the_extra():
            from kernelpick.registry.verification.libraries import read_kernel

            return read_kernel(kernel, kernel._code)
    except ValueError as error:
        return Verdict(kernel.name, "passed", unchecked=(f"its machine code, since {error}",))


def _run(op: Op, kernel: Kernel, trials: Trials) -> Verdict:
    machine = machine_under(in_force())
    if reason := why_unable(kernel, machine):
        return Verdict(kernel.name, "skipped", reason=reason)
    # The answers are worked out here, before the fork, so a fault in the reference is not blamed on a kernel.
    chosen = list(trials.for_kernel(kernel, machine))
    if not chosen:
        reason = why_refused(kernel, trials.cases[0].selection(kernel, machine))
        return Verdict(kernel.name, "skipped", reason=f"no case is eligible; for the first, {reason}")

    counts, cause = [], None
    try:
        for outcome in isolated(_outcomes(op, kernel, chosen)):
            if isinstance(outcome, str):
                cause = outcome
            else:
                counts.append(outcome)
    except Died as death:
        cause = cause or str(death)
    if cause:
        trial = chosen[min(len(counts), len(chosen) - 1)]
        code = (
            f"from {__name__} import replay; replay{(op.name, kernel.name, trial.case, trial.variant.name)}"
        )
        return Verdict(kernel.name, "failed", sum(counts) + 1, cause, str(trial), code)
    if not any(counts):
        return Verdict(kernel.name, "skipped", reason="it declined every call")
    untried = kernel._takes.difference(*(op._definition.non_default(trial.values) for trial in chosen))
    caveat = f"no eligible case sets {', '.join(sorted(untried))}" if untried else None
    return Verdict(kernel.name, "passed", sum(counts), caveat)


def _outcomes(op: Op, kernel: Kernel, trials: list[Trial]) -> Iterator[int | str]:
    """The number of calls in each trial that passes, and then the cause if one fails."""
    try:
        for trial in trials:
            yield run_trial(op, kernel, trial)
    except Fault as fault:
        yield str(fault)
    except Exception as error:
        yield f"raised {type(error).__name__}: {error}"
