"""What is measured of each op: the first of the workloads in its family's samples.py.

Like the benchmarks, they come from the working tree, so every commit is timed on the same calls.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from hashlib import sha256
from importlib import import_module
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .workload import Arguments, Workload

TRACKED = 4
_FAMILIES = Path(__file__).parents[2] / "api/_ops"
_WEIGHTS = {"b", "w", "w1"}

Calls = Callable[[np.random.Generator], Iterable[Arguments]]

# A package of that folder without its __init__.py, which would define the ops again.
sys.modules["sampled_ops"] = _package = ModuleType("sampled_ops")
_package.__path__ = [str(_FAMILIES)]


def _in_words(value: Any) -> str:
    """As on the command line. A float's value does not change the work."""
    if not isinstance(value, np.ndarray):
        return "float" if isinstance(value, float | np.floating) else str(value)
    order = "" if value.flags.c_contiguous else ".T" if value.ndim == 2 else ".CL"
    return "x".join(map(str, value.shape[:: -1 if order == ".T" else 1])) + order


def _labels(calls: list[dict[str, str]]) -> list[str]:
    """The first argument's shape, and whatever else tells these calls apart."""
    first = next(iter(calls[0]))
    varying = {name for call in calls for name in call if len({each.get(name) for each in calls}) > 1}
    return [
        " ".join([call[first], *[f"{name}={call[name]}" for name in call if name in varying - {first}]])
        for call in calls
    ]


def _nth(make: Calls, number: int) -> Arguments:
    return next(islice(make(np.random.default_rng(0)), number, None))


def _workload(op: str, make: Calls) -> Workload:
    described, constants = [], set[str]()
    for call in islice(make(np.random.default_rng(0)), TRACKED):
        described.append({name: _in_words(value) for name, value in call.items()})
        constants.update(import_module("sampled_ops.sampling").split(call)[1])
    return Workload(
        op,
        version=sha256(repr(described).encode()).hexdigest()[:8],
        calls={label: partial(_nth, make, number) for number, label in enumerate(_labels(described))},
        constants=frozenset(constants if constants & _WEIGHTS else ()),
    )


def _workloads() -> Iterator[Workload]:
    for path in sorted(_FAMILIES.glob("*/samples.py")):
        for name, make in vars(import_module(f"sampled_ops.{path.parent.name}.samples")).items():
            if name.endswith("_workloads"):
                yield _workload(name.removesuffix("_workloads"), make)


WORKLOADS = list(_workloads())
