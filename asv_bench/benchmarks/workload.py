"""An op's named calls, and how one becomes a function to time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import kernelpick as kp

AUTO = "auto"

Arguments = dict[str, Any]
Call = Callable[[], Any]


class Skip(NotImplementedError):
    """asv records a row as skipped when its setup raises NotImplementedError."""


def require(module: str) -> Any:
    """Imports an optional package, or a part of ours that an older commit may lack. A broken one fails."""
    if not find_spec(module):
        raise Skip(f"{module} is not installed")
    return import_module(module)


def forget_plans() -> None:
    """Any change to the kernels empties the plan cache."""
    kp.matmul.register(name="passing")(lambda a, b: NotImplemented)
    kp.matmul.unregister("passing")


def _find_op(name: str) -> Any:
    """None if this commit lacks it."""
    if not name.startswith("_"):
        return getattr(kp, name, None)
    try:  # only the registry has the private ops
        import_module("kernelpick._ops")
        return import_module("kernelpick.registry.ops.op").OPS.get(name)
    except ModuleNotFoundError:
        return None


def floats(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """The same values between -0.5 and 0.5 on every run."""
    values = np.random.default_rng(shape).random(shape, np.float32)
    values -= 0.5
    return values.astype(dtype, copy=False)


@dataclass(frozen=True)
class Workload:
    op: str  # its name in kernelpick, since an older commit may lack it
    version: str  # a digest of the calls, so that asv leaves out the results of other ones
    calls: Mapping[str, Callable[[], Arguments]]
    constants: frozenset[str]  # the arguments to prepack, of those that a call has

    @cached_property
    def _op(self) -> Any:
        return _find_op(self.op)

    @property
    def name(self) -> str:
        """Of its benchmarks. asv passes over a name that starts with an underscore."""
        return self.op.removeprefix("_")

    @property
    def forms(self) -> list[str]:
        return ["plain", "prepacked"] if self.constants else ["plain"]

    @property
    def kernels(self) -> dict[str, Any]:
        """The declarations in this commit, by name, whether or not they can run here."""
        return {each.name: each for each in self._op.kernels} if self._op else {}

    def arguments(self, call: str) -> Arguments:
        if not self._op:
            raise Skip(f"this commit has no {self.op}")
        return self.calls[call]()

    def prepack(self, arguments: Arguments, kernel: str | None = None) -> Any:
        constants = {name: value for name, value in arguments.items() if name in self.constants}
        return self._op.prepack(kernel=kernel, **constants)

    def bind(self, arguments: Arguments, form: str, kernel: str | None = None) -> Call:
        if form == "plain":
            return partial(self._op, **arguments, kernel=kernel)
        rest = {name: value for name, value in arguments.items() if name not in self.constants}
        return partial(self.prepack(arguments, kernel), **rest, kernel=kernel)

    def on_kernel(self, kernel: str, call: str, form: str) -> Call:
        """The call, once a trace has shown that this kernel runs it with no fallback. Otherwise skips."""
        arguments = self.arguments(call)
        if kernel == AUTO:
            return self.bind(arguments, form)
        try:
            bound = self.bind(arguments, form, kernel)
            with kp.trace() as records:
                bound()
        except kp.DispatchError as error:  # it is not in this commit, is ineligible, or declined
            raise Skip(str(error)) from None
        ran = records[-1]
        if ran.kernel != kernel:
            raise Skip(f"{ran.kernel} ran in place of {kernel}")
        if form == "prepacked" and self.kernels[kernel].layout and not ran.facts.get("prepacked"):
            raise Skip(f"{kernel} ran on an unpacked copy")
        return bound
