"""What the benchmarks share: how they are timed, and one class for each op."""

from collections.abc import Callable
from typing import Any, ClassVar

from .ops import WORKLOADS
from .workload import Workload


class Timed:
    """A sample is one call. asv runs `setup` again before each, so it must keep what is costly to make."""

    number = 1
    warmup_time = 0.02
    repeat = (5, 50, 0.05)  # the fewest and the most samples in a round, and its seconds
    rounds = 2


class OfOp:
    workload: ClassVar[Workload]
    version: ClassVar[str]


def for_each_op(base: type[OfOp], grid: Callable[[Workload], dict[str, list[str]]]) -> dict[str, Any]:
    """Subclasses named after the ops, for a module's globals. An empty parameter leaves that op out."""
    classes = {}
    for workload in WORKLOADS:
        parameters = grid(workload)
        if all(parameters.values()):
            attributes = {
                "workload": workload,
                "version": f"{base.version}.{workload.version}",
                "param_names": list(parameters),
                "params": list(parameters.values()),
            }
            classes[workload.name] = type(workload.name, (base,), attributes)
    return classes
