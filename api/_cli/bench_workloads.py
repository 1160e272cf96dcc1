"""`bench OP`: the time of each of an op's workloads."""

from collections.abc import Iterator, Sequence
from typing import Any

import kernelpick as kp
from kernelpick._cli.output import harmless, print_json, print_table, progress_bar
from kernelpick._cli.shapes import write_call
from kernelpick.registry.ops.op import Op
from kernelpick.registry.tuning.timing import best_times, format_seconds
from kernelpick.registry.tuning.workloads import Workload, standard_workloads

_ROUNDS, _SECONDS_A_ROUND = 3, 0.015
_MEASURED = ("kernel", "seconds", "prepacked_kernel", "prepacked_seconds", "error")

Result = dict[str, Any]


def _workloads(op: Op) -> Iterator[Workload]:
    try:
        yield from standard_workloads(op)
    except Exception as error:  # they are anyone's code
        raise ValueError(f"the workloads of {op.name} raised {type(error).__name__}: {error}") from None


def _time(workload: Workload) -> tuple[str, float]:
    """The kernel that runs it, and its best time."""
    callee, bound = workload.prepare()
    call = bound(callee)
    with kp.trace() as records:
        call()
    (seconds,) = best_times([call], _ROUNDS, _SECONDS_A_ROUND, pause=0)
    return records[-1].kernel, seconds  # the calls that a kernel makes itself end earlier


def _measure(op: Op) -> list[Result]:
    results: list[Result] = []
    with progress_bar() as bar:
        task = bar.add_task("", total=None)
        for workload in _workloads(op):
            if not workload.prepacked:  # which comes straight after its plain form, and shares its row
                call = write_call(op, workload.values)
                results.append({"op": op.name, "call": call, **dict.fromkeys(_MEASURED)})
                bar.update(task, description=harmless(f"{op.name} {call}"), refresh=True)
            result, form = results[-1], "prepacked_" if workload.prepacked else ""
            try:
                result[f"{form}kernel"], result[f"{form}seconds"] = _time(workload)
            except Exception as error:  # one call must not cost the others their rows
                result["error"] = result["error"] or f"{type(error).__name__}: {error}"
    if not results:
        raise ValueError(f"{op.name} cannot be timed: its workloads hold no call")
    return results


def _cells(kernel: str | None, seconds: float | None) -> list[str]:
    return [kernel or "-", "-" if seconds is None else format_seconds(seconds)]


def _print(results: Sequence[Result], title: str) -> None:
    headers = ["call", "kernel", "time"]
    if any(each["prepacked_kernel"] for each in results):
        headers += ["prepacked kernel", "prepacked time"]
    rows = [
        [
            each["call"],
            *_cells(each["kernel"], each["seconds"]),
            *_cells(each["prepacked_kernel"], each["prepacked_seconds"]),
        ][: len(headers)]
        for each in results
    ]
    print_table(rows, headers=headers, title=title, numbers=[2, 4])
    for each in results:
        if each["error"]:
            print(harmless(f"FAILED {each['op']} {each['call']}: {each['error']}"), end="\n\n")


def bench_workloads(ops: Sequence[Op], threads: int, as_json: bool) -> int:
    """Returns the exit status, which is 1 if a call failed."""
    for op in ops:
        if op._definition.workloads is None:
            raise ValueError(f"{op.name} cannot be timed: it was defined without workloads (see define_op)")
    results: list[Result] = []
    for op in ops:
        measured = _measure(op)
        results += measured
        if not as_json:
            _print(measured, f"{op.name} on {threads} thread{'s' * (threads > 1)}")
    if as_json:
        print_json({"cpu": kp.cpu().name, "threads": threads, "results": results})
    return int(any(each["error"] for each in results))
