"""What an op and a prepacked op share: the Python half of a call."""

import inspect
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelpick import _native, hal
from kernelpick.registry.arguments import label
from kernelpick.registry.definition import Definition, Values
from kernelpick.registry.errors import DispatchError, RefusedDispatchError, suggest
from kernelpick.registry.explanation import Explanation, explain, format_facts, why_refused
from kernelpick.registry.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.machine import machine_under, obtain_permission, threads_under
from kernelpick.registry.options import Options, in_force
from kernelpick.registry.parameters import Parameter, signature_of
from kernelpick.registry.plan import Plan, check_out
from kernelpick.registry.selection import Machine, Request, Selection
from kernelpick.registry.spec import Spec
from kernelpick.registry.tuning.winners import winners_for


class Route(NamedTuple):
    """The kernels for a call, and how they get at prepacked weights."""

    selection: Selection
    packed: _native.Buffer | None = None
    packed_slots: tuple[int, ...] = ()
    unpack: Callable[[Values], Values] | None = None


def find_kernel(op: str, kernels: tuple[Kernel, ...], name: Any) -> Kernel:
    if not isinstance(name, str):
        raise TypeError(f"kernel must be a kernel's name or None, not {type(name).__name__}")
    for kernel in kernels:
        if kernel.name == name:
            return kernel
    raise DispatchError(
        f"{op} has no kernel named {name!r}; {suggest(name, [each.name for each in kernels])}"
    )


def refusal(op: str, selection: Selection) -> DispatchError:
    """The error for a selection that left no kernel."""
    for kernel in selection.refused:
        if kernel.name == selection.request.forced:
            message = f"{op}.{kernel.name} cannot run: {why_refused(kernel, selection)}"
            return RefusedDispatchError(message, [(op, kernel.name)])
    reasons = "; ".join(f"{kernel.name}: {why_refused(kernel, selection)}" for kernel in selection.refused)
    call = f"{op}({format_facts(selection.request.facts)})"
    return DispatchError(f"no kernel can run {call}. {reasons or 'None is registered.'}")


class Dispatcher(_native.Dispatcher):
    """The native base binds a call's arguments, and asks `_plan` only for a signature that is new."""

    __slots__ = ("__weakref__", "_definition", "_parameters")

    def __init__(self, definition: Definition, parameters: tuple[Parameter, ...]) -> None:
        super().__init__(definition.name, parameters)
        self._definition, self._parameters = definition, parameters

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The declarations of all kernels, whether or not they can run here."""
        raise NotImplementedError

    @property
    def _packed_slots(self) -> tuple[int, ...]:
        return ()

    def _route(self, machine: Machine, request: Request) -> Route:
        raise NotImplementedError

    __signature__: inspect.Signature

    if not TYPE_CHECKING:  # a type checker would take it to mean that every attribute exists

        def __getattr__(self, name: str) -> inspect.Signature:
            # As a property it would also show on the class, where inspect.signature would trip over it.
            if name == "__signature__":
                return signature_of(self._parameters)
            raise AttributeError(
                f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self
            )

    def explain(self, /, *arguments: Any, cpu: hal.Cpu | None = None, **keywords: Any) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
        values, out, kernel = self._bind(*arguments, **keywords)
        spec, route = self._decide(values, kernel, in_force(), cpu)
        if out is not None:
            check_out(out, spec.shape, spec.dtype)
        return explain(self._definition.name, route.selection)

    def _decide(
        self, values: Values, forced: Any, options: Options, cpu: hal.Cpu | None = None
    ) -> tuple[Spec, Route]:
        op, machine = self._definition, machine_under(options, cpu)
        spec, moved, tuned = op.describe(values), op.moved(values), None
        if forced is not None:
            find_kernel(op.name, self.kernels, forced)
        elif winners := winners_for(op.name, self.kernels, machine, options).get(spec.shape):
            tuned = winners.get(label(op, values, moved, self._packed_slots))
        return spec, self._route(machine, Request(spec.facts, moved, forced, None, None, tuned))

    def _convert(self, slot: int, value: Any) -> Any:
        return self._parameters[slot].convert(value)

    def _plan(self, values: Values, forced: Any) -> Plan:
        op, options = self._definition, in_force()
        spec, (selection, packed, packed_slots, unpack) = self._decide(values, forced, options)
        kernels, facts = selection.eligible, selection.request.facts
        if not kernels:
            raise refusal(op.name, selection)
        if not obtain_permission(selection.all_kernels(), selection.machine):
            return self._plan(values, forced)
        if logger.isEnabledFor(logging.DEBUG):
            logger.debug("%s(%s) -> %s", op.name, format_facts(facts), kernels[0].name)
        targets = [kernel._target for kernel in kernels]
        chains = [selection.used.get(kernel, {}).values() for kernel in kernels]
        used = [[[each._target for each in chain.eligible] for chain in own] for own in chains]
        spelt_out = {op.slots[name]: value for name, value in spec._spelt_out.items()}
        casts = {op.slots[name]: dtype for name, dtype in spec._casts.items()}
        threads, spin = threads_under(options), options.mode != "efficient"
        return Plan(
            spec.shape,
            spec._strides,
            spec.dtype,
            targets,
            used,
            casts,
            spelt_out,
            packed,
            packed_slots,
            unpack,
            threads,
            spin,
            op.name,
            kernels,
            facts,
            self._parameters,
            {},
        )
