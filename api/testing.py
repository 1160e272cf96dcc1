"""For the tests of a package of kernels. Needs pytest."""

from typing import Any

import pytest

from kernelpick.registry.ops.op import Op
from kernelpick.registry.options import in_force
from kernelpick.registry.selection.machine import machine_under
from kernelpick.registry.selection.reasons import why_unable

__all__ = ["kernels"]


def kernels(op: Op) -> list[Any]:
    """Parameters for `pytest.mark.parametrize`: each kernel's name, skipped with the reason if it cannot run.

    >>> import kernelpick.testing
    >>> "portable" in [each.id for each in kernelpick.testing.kernels(kernelpick.matmul)]
    True
    """
    if not isinstance(op, Op):
        raise TypeError(f"op must be an op, such as kernelpick.matmul, not {type(op).__name__}")
    machine = machine_under(in_force())
    reasons = {kernel.name: why_unable(kernel, machine) for kernel in op.kernels}
    return [
        pytest.param(name, id=name, marks=[pytest.mark.skip(reason=reason)] if reason else [])
        for name, reason in reasons.items()
    ]
