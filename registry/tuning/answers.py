"""A workload's right answer, on made-up data if it came from a trace."""

from collections.abc import Iterator
from math import prod

import numpy as np

from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.spec import Description
from kernelpick.registry.tuning.workloads import Workload
from kernelpick.registry.verification.numbers import fits
from kernelpick.registry.verification.process import Died, isolated
from kernelpick.registry.verification.trials import Trial
from kernelpick.registry.verification.variants import Variant

# With fewer results, all may cancel to nearly zero, and the bound on the error shrinks with them.
_ENOUGH_RESULTS = 16


class NoAnswer(Exception):
    """Nothing could tell a right kernel from a wrong one on this call."""


def _signed(random: np.random.Generator, array: Array) -> Array:
    """Bytes take their whole range, which shows saturation. Wider integers are often indices."""
    if array.dtype.kind in "iu" and array.itemsize == 1:
        return random.integers(0, 256, array.shape, np.uint8).view(array.dtype)
    if array.dtype.kind in "biu" or not array.ndim:  # a lone float is often a scale
        return _positive(random, array)
    real = random.standard_normal(array.shape, np.float32)
    return real + 1j * random.standard_normal(array.shape, np.float32) if array.dtype.kind == "c" else real


def _positive(random: np.random.Generator, array: Array) -> Array:
    if array.dtype.kind in "biu":
        return random.integers(0, 2 if array.dtype.kind == "b" else 4, array.shape, np.uint8)
    return np.asarray(0.25 + random.random(array.shape, np.float32) / 2)


def _least(random: np.random.Generator, array: Array) -> Array:
    return np.zeros((), np.uint8) if array.dtype.kind in "biu" else _positive(random, array) / 16


def find_answer(workload: Workload, call: Description) -> list[Array]:
    """Fills blank arrays with the first kind of data that is in the reference's domain."""
    if not workload.blank:
        return _reference(workload, call)
    written = Trial(workload.op._definition, 0, Variant(""), workload.values, call).written
    is_small = any(prod(each.shape) < _ENOUGH_RESULTS for each in written)
    for filling in [_signed, _positive, _least][is_small:]:
        random = np.random.default_rng(0)
        for value, parameter in zip(workload.values, workload.op._parameters, strict=True):
            if (
                isinstance(value, np.ndarray)
                and value is not parameter.formal.default
                and not parameter.is_data
            ):
                value[...] = filling(random, value)
        try:
            expected = _reference(workload, call)
        except NoAnswer as error:
            if isinstance(error.__cause__, Died):
                raise
            problem = str(error)
            continue
        pairs = zip(expected, written, strict=True)
        if not (
            unfit := [
                each for array, each in pairs if not (np.isfinite(array).all() and fits(array, each.dtype))
            ]
        ):
            return expected
        problem = f"the answer is not finite, or does not fit {unfit[0].dtype}"
    raise NoAnswer(f"no made-up data suits it: {problem}")


def _reference(workload: Workload, call: Description) -> list[Array]:
    """In a child, which bounds its time, and takes any threads that it starts away with it."""

    def steps() -> Iterator[list[Array] | str]:
        try:
            yield Trial(workload.op._definition, 0, Variant(""), workload.values, call).expected
        except (ValueError, MemoryError) as error:
            cause = error.__cause__
            yield f"the reference raised {type(cause).__name__}: {cause}" if cause else str(error)

    try:
        (outcome,) = isolated(steps())
    except Died as death:
        raise NoAnswer(f"the reference {death}") from death
    if isinstance(outcome, str):
        raise NoAnswer(outcome)
    return outcome
