"""The tuning that is in force in this process."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kernelpick import _native, hal
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.options import Options
from kernelpick.registry.selection.machine import threads_under
from kernelpick.registry.selection.selector import Machine, Winner
from kernelpick.registry.tuning import file
from kernelpick.registry.tuning.identity import kernel_set
from kernelpick.registry.tuning.lines import Span, split


class Winners(NamedTuple):
    # By the result's shape, and then the label. None for a call that was timed and has no winner.
    calls: Mapping[tuple[int, ...], Mapping[str, Winner | None]]
    # By pattern, each with its line's sizes. The narrowest comes first.
    spans: Mapping[str, Sequence[tuple[tuple[int | None, ...], Span, Winner]]]


class _Reading:
    """The file as it was at one moment."""

    def __init__(self) -> None:
        self.path, self.problem = file.location(), None
        try:
            self.contents = file.read(self.path) if self.path else {}
        except file.Unusable as error:
            self.contents, self.problem = {}, f"{error}. It is ignored, and left as it is."
        self.ops = {setting.op for setting, calls in self.contents.items() if any(calls.values())}
        self._warned: dict[str, object] = {}

    def warn_once(self, message: str) -> None:
        if self._warned.setdefault("by", token := object()) is token:
            logger.warning("%s", message)


_current: dict[str, _Reading] = {}  # setdefault lets threads race for the first reading without a lock


def winners_for(op: str, kernels: tuple[Kernel, ...], machine: Machine, options: Options) -> Winners | None:
    """Runs on every miss of the plan cache, so an op that is not tuned leaves at once."""
    if not (reading := _current.get("reading")):
        reading = _current.setdefault("reading", _Reading())
    if reading.problem:
        reading.warn_once(reading.problem)
    if op not in reading.ops or (machine.full_build and machine.cpu != hal.cpu()):
        return None
    return _select(reading, op, kernels, machine, threads_under(options))


def reload() -> None:
    """Reads the variable and the file again, and drops the plans that the old reading made."""
    _current["reading"] = _Reading()
    _native.forget_plans()


def setting_of(op: str, kernels: tuple[Kernel, ...], machine: Machine, threads: int) -> file.Setting:
    runnable = sorted(kernel.name for kernel in kernels if not machine.obstacle_to(kernel))
    return file.Setting(op, kernel_set(kernels), tuple(runnable), threads)


@lru_cache(maxsize=64)
def _select(
    reading: _Reading, op: str, kernels: tuple[Kernel, ...], machine: Machine, threads: int
) -> Winners | None:
    setting = setting_of(op, kernels, machine, threads)
    if not any((each.op, each.kernel_set) == (op, setting.kernel_set) for each in reading.contents):
        reading.warn_once(
            f"the tuning of {op} in {reading.path} is ignored, since it was made with other kernels or CPU "
            "features. Tune again, or run 'kernelpick tune --forget'."
        )
    tuned = reading.contents.get(setting, {})
    spans: dict[str, list[tuple[tuple[int | None, ...], Span, Winner]]] = {}
    for span in sorted(
        (key for key in tuned if isinstance(key, Span)), key=lambda each: each.high - each.low
    ):
        if winner := tuned[span]:
            pattern, sizes = split(span.line)
            spans.setdefault(pattern, []).append(
                (sizes, span, winner._replace(between=(span.low, span.high)))
            )
    calls: dict[tuple[int, ...], dict[str, Winner | None]] = {}
    for call, winner in tuned.items():
        if isinstance(call, file.Call) and (winner or spans):  # a span of another line may cross it
            calls.setdefault(call.shape, {})[call.label] = winner
    return Winners(calls, spans) if calls or spans else None
