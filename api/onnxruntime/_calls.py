"""A step with its constants in our own memory: it can be called from Python, or bound for C++."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from kernelpick._ops.activations import FORMULAS
from kernelpick.onnxruntime._graph import Graph
from kernelpick.onnxruntime._group import Step, Weights, outline
from kernelpick.onnxruntime._views import Arrays
from kernelpick.registry.calls.bound import for_c
from kernelpick.registry.calls.dispatch import Dispatcher
from kernelpick.registry.calls.plan import Plan
from kernelpick.registry.errors import DispatchError
from kernelpick.registry.ops.arrays import Array, constant_copy
from kernelpick.registry.ops.definition import Values
from kernelpick.registry.ops.prepacked import Prepacked
from kernelpick.registry.ops.spec import Spec


class Planned(NamedTuple):
    bound: object  # the executor's plan, or None if only Python can run the call
    given: list[str]  # the parameters whose arrays that is given
    outputs: list[Array]  # which hold nothing
    is_plain: bool  # whether it does without its packed weights


class PackedLayers:
    """Packs each of a model's weights once, however many nodes and branches use them."""

    def __init__(self) -> None:
        self._by_names: dict[Hashable, list[Prepacked]] = {}

    def get(self, step: Step, constants: dict[str, Any]) -> Prepacked:
        arrays = {name: each for name, each in constants.items() if isinstance(each, np.ndarray)}
        names = [step.constants[name] for name in arrays]
        if not all(isinstance(each, Weights) for each in names):
            return step.op.prepack(**constants)
        key = (step.op.name, *[each.name for each in names], outline(constants))
        # Two branches may have weights of their own under one name.
        for layer in (earlier := self._by_names.setdefault(key, [])):
            held = layer.constants
            if all(np.array_equal(held[name], each) for name, each in arrays.items()):
                return layer
        earlier.append(step.op.prepack(**constants))
        return earlier[-1]


class Call:
    def __init__(self, step: Step, graph: Graph, layers: PackedLayers) -> None:
        self.op, self.inputs, self.results, self.view = step.op, step.inputs, step.results, step.view
        given, defaults = step.read_constants(graph.constant), step.op._definition.defaults
        constants = {
            name: each for name, each in given.items() if each is not None or defaults[name] is not None
        }
        stored = step.op._definition.stored(constants)
        # Biases and the like are passed on each call, so that equal layers can share a plan.
        self.arrays = {
            name: constant_copy(each)
            for name, each in constants.items()
            if isinstance(each, np.ndarray) and name not in stored
        }
        self._fixed = {
            name: each for name, each in constants.items() if name not in self.arrays and name not in stored
        }
        self._layer = (
            layers.get(step, self._fixed | {name: constants[name] for name in stored}) if stored else None
        )
        self._plain: dict[str, Any] | None = None if self._layer else self._fixed
        self.packed = self._layer._weights if self._layer else None
        # What its plans depend on, apart from the shapes of its inputs.
        self.signature = (
            self.op.name,
            self.view,
            self.packed and self.packed.name,
            outline(constants),
        )

    def _needs_plain_weights(self, tensors: Arrays) -> bool:
        """A prepacked layer passes over kernels that cannot read its layout, but one that a user added and
        that would win without packing must run in a model too."""
        if not (self._layer and self.packed):
            return bool(self._layer)
        added = [kernel.name for kernel in self.op.kernels if not kernel._built_in]
        if not added:
            return False
        arguments: dict[str, Any] = self.view.arguments(tensors) | self.arrays
        plain: dict[str, Any] = arguments | self._fixed | self.packed.stand_ins
        winner = self.op.explain(**plain).chosen
        return winner in added and winner != self._layer.explain(**arguments).chosen

    def _callable(self, is_plain: bool) -> tuple[Dispatcher, dict[str, Any]]:
        if self._layer and not is_plain:
            return self._layer, self.arrays
        if self._plain is None:
            assert self._layer
            self._plain = {
                name: constant_copy(each) if isinstance(each, np.ndarray) else each
                for name, each in self._layer.constants.items()
            }
        return self.op, self._plain | self.arrays

    def run(self, tensors: Arrays, is_plain: bool) -> list[Array]:
        arguments = self.view.arguments(tensors)
        if "residual" in arguments and not self._fits_residual(arguments):
            results = self._broadcast_residual(arguments)
        else:
            function, constants = self._callable(is_plain)
            results = function(**arguments, **constants)
        return [
            self.view.output(each, tensors) for each in (results if isinstance(results, tuple) else [results])
        ]

    def _fits_residual(self, arguments: Arrays) -> bool:
        function, constants = self._callable(is_plain=False)
        values, _, _ = function._bind(**{**arguments, "residual": None}, **constants)
        return self.op._definition.describe(values).shape == arguments["residual"].shape

    def _broadcast_residual(self, arguments: Arrays) -> Any:
        """An Add that was fused since its sizes were not known, and that turns out to broadcast."""
        function, constants = self._callable(is_plain=True)
        sums = (
            function(**{**arguments, **constants, "residual": None, "activation": None})
            + arguments["residual"]
        )
        return FORMULAS[constants.get("activation")](sums).astype(sums.dtype)

    def plan(self, tensors: Arrays, has_rows: bool) -> Planned:
        # Whether an added kernel wins is known only for these very sizes.
        for_any_rows = has_rows and all(kernel._built_in for kernel in self.op.kernels)
        arguments, slots = self.view.arguments(tensors), self.op._definition.slots
        row_axes = {slots[name]: self.view.row_axis(tensors) for name in arguments if for_any_rows}
        for is_plain in self._needs_plain_weights(tensors), True:
            function, constants = self._callable(is_plain)
            values, _, _ = function._bind(**arguments, **constants)
            plan = function._plan(values, None, row_axes=row_axes)
            if not plan.prepare:  # or else the options now hide the kernels that it was packed for
                break
        outputs = [self.view.output(_array_like(spec), tensors) for spec in plan.results]
        given = [name for name in slots if name in arguments or name in self.arrays]
        is_in_order = all(each.flags.c_contiguous for each in outputs)
        bound = native_plan(function, plan, values, given) if is_in_order else None
        return Planned(bound, given, outputs, is_plain and self._layer is not None)


def native_plan(function: Dispatcher, plan: Plan, values: Values, given: list[str]) -> object:
    """None unless C++ alone can try the kernels in their order, up to a built-in one."""
    try:
        native, values = for_c(plan, values, given, None)
    except DispatchError:
        return None
    reached = 1 + next((place for place, each in enumerate(plan.candidates) if each.kernel._built_in), 0)
    return (
        function._compile(native, values)[2]
        if native.candidates[:reached] == plan.candidates[:reached]
        else None
    )


def _array_like(spec: Spec) -> Array:
    if not spec._channels_last:
        return np.empty(spec.shape, spec.dtype)
    images, channels, *others = spec.shape
    return np.empty((images, *others, channels), spec.dtype).transpose(0, -1, *range(1, len(others) + 1))
