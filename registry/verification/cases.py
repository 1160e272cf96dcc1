"""An op's `cases`, checked and bound to its parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kernelpick.registry.definition import Values
from kernelpick.registry.op import Op


def read_cases(op: Op) -> list[Values]:
    """The same calls every time, so that a failure can be replayed by its number."""
    definition = op._definition
    if definition.lacks:
        raise ValueError(f"{op.name} cannot be verified: it was defined without {definition.lacks}")
    cases = definition.cases(np.random.default_rng(0)) if callable(definition.cases) else definition.cases
    if not isinstance(cases, Iterable) or isinstance(cases, Mapping):
        raise TypeError(f"the cases of {op.name} must return or yield calls, not {type(cases).__name__}")
    bound = [bind_case(op, case, f"case {number} of {op.name}") for number, case in enumerate(cases)]
    if not bound:
        raise ValueError(f"{op.name} cannot be verified: it has no cases")
    return bound


def bind_case(op: Op, case: Any, label: str) -> Values:
    if not isinstance(case, Mapping | tuple):
        raise TypeError(f"{label} must be a dict or a tuple of arguments, not {type(case).__name__}")
    try:
        values, out, kernel = op._bind(**case) if isinstance(case, Mapping) else op._bind(*case)
        op._definition.describe(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{label} is not a valid call: {error}") from error
    if out is not None or kernel is not None:
        raise ValueError(f"{label} gives out or kernel, which verify chooses itself")
    return values
