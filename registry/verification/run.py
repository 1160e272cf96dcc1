"""Runs one trial on one kernel, and judges what happened."""

import glob
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelpick.registry.arrays import Array, native
from kernelpick.registry.errors import DispatchError, RefusedDispatchError
from kernelpick.registry.kernel import Kernel
from kernelpick.registry.op import Op
from kernelpick.registry.options import in_force, options
from kernelpick.registry.prepacked import Prepacked
from kernelpick.registry.verification.memory import Guarded
from kernelpick.registry.verification.numbers import unlike, wrong_elements
from kernelpick.registry.verification.trials import Trial
from kernelpick.registry.verification.variants import Weights


class Fault(AssertionError):
    """The kernel did something wrong."""


def run_trial(op: Op, kernel: Kernel, trial: Trial) -> int:
    """Returns the number of calls that the kernel did not decline."""
    variant = trial.variant
    inputs = {name: Guarded(array, variant.at_end, variant.shifted) for name, array in trial.arrays.items()}
    if not variant.at_end:
        for each in inputs.values():
            each.freeze()
    arguments = dict(zip(trial.op.slots, trial.values, strict=True))
    arguments |= {name: each.array for name, each in inputs.items()}
    blank = unlike(trial.expected, trial.spec.dtype, variant.blank)
    if trial.spec._channels_last and kernel._built_in:
        blank = np.moveaxis(np.moveaxis(blank, 1, -1).copy(), -1, 1)
    out = Guarded(blank, variant.at_end, variant.shifted)

    results: list[bytes] = []
    for threads in variant.threads:
        with options(threads=threads, mode="efficient"):
            call = _prepare(op, kernel, trial, arguments)
            ran = call is not None and _runs(call, kernel, out.array)
        for name, each in inputs.items():
            if each.changed():
                raise Fault(f"wrote to the input {name}, or beside it")
        result = out.array.copy()
        if ran:
            out.array[...] = blank
        if out.changed():
            raise Fault("wrote outside out" if ran else "wrote to out, and then declined")
        if not ran:
            continue
        if not results:
            _compare(result, blank, trial)
        elif result.tobytes() != results[0]:
            raise Fault(f"the number of threads changes the result, at threads={threads}")
        results.append(result.tobytes())
    return len(results)


def _runs(call: Callable[..., Any], kernel: Kernel, out: Array) -> bool:
    try:
        call(out=out, kernel=kernel.name)
    except RefusedDispatchError as error:
        # Packing may change the facts. Any other refusal comes from an op that the kernel itself called.
        if error.kernels == ((kernel.op, kernel.name),):
            return False
        raise
    return True


def _prepare(op: Op, kernel: Kernel, trial: Trial, arguments: dict[str, Any]) -> Callable[..., Any] | None:
    """The call, less `out` and `kernel`. None if the kernel's declaration rules out these weights."""
    if trial.variant.weights is Weights.PLAIN:
        return lambda **controls: trial.op.apply(partial(op, **controls), tuple(arguments.values()))
    assert trial.op.packing
    packing, alone = trial.op.packing, trial.variant.weights is Weights.ALONE
    fixed = (*(packing.weights if alone else packing.stored(arguments)), *packing.shaping)
    rest = {name: value for name, value in arguments.items() if name not in fixed}
    try:
        layer = op.prepack(kernel.name, **{name: arguments[name] for name in fixed})
    except DispatchError:
        return None
    if in_force().threads == trial.variant.threads[-1]:
        _check_unpacking(layer, trial)
    if trial.variant.weights is Weights.PICKLED:
        # A pickle is packed anew for the best kernel, which must be this one.
        others = [glob.escape(f"{op.name}.{each.name}") for each in op.kernels if each is not kernel]
        with options(exclude=others):
            layer = pickle.loads(pickle.dumps(layer))
    return partial(layer, **rest)


def _check_unpacking(layer: Prepacked, trial: Trial) -> None:
    if not (packed := layer._weights):
        return
    sources = {
        name: np.array(trial.arrays[name], native(like.dtype), order="C")
        for name, like in packed.stand_ins.items()
    }
    blanks = {name: (~each.view(np.uint8)).view(each.dtype) for name, each in sources.items()}
    targets = {name: Guarded(blank, trial.variant.at_end) for name, blank in blanks.items()}
    packed.unpack({name: each.array for name, each in targets.items()}, trial.variant.threads[-1])
    for name, target in targets.items():
        if target.array.tobytes() != sources[name].tobytes():
            raise Fault(f"packing and unpacking changes {name}")


def _compare(result: Array, blank: Array, trial: Trial) -> None:
    wrong = wrong_elements(result, trial.expected, trial.bound)
    if trial.variant.any_for_nan:
        wrong &= ~np.isnan(trial.expected)
    if not wrong.any():
        return
    index = tuple(np.argwhere(wrong)[0].tolist())
    place, count = (
        f"out{list(index)}" if index else "out",
        f"{wrong.sum()} of {wrong.size} elements are wrong",
    )
    if result[index].tobytes() == blank[index].tobytes():
        raise Fault(
            f"{place} was not written, or is {result[index]}; expected {trial.expected[index]}; {count}"
        )
    within = f" within {trial.bound:.2g}" if trial.bound else ""
    raise Fault(f"{place} is {result[index]}; expected {trial.expected[index]}{within}; {count}")
