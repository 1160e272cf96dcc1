"""What an op and a prepacked op share: the Python half of a call."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernelpick import _native, hal
from kernelpick.registry.calls.bound import FUNCTION, Bound, for_c
from kernelpick.registry.calls.plan import Candidate, Plan
from kernelpick.registry.calls.rows import Rows, changed_axes, find_growth
from kernelpick.registry.calls.tuned import UsedWinners, keep_clear_of_timed, keep_within_spans, winner_for
from kernelpick.registry.errors import DispatchError, RefusedDispatchError, suggest
from kernelpick.registry.explanation import Explanation, format_facts
from kernelpick.registry.kernels.kernel import Kernel
from kernelpick.registry.log import logger
from kernelpick.registry.ops.arrays import Array, is_viewable
from kernelpick.registry.ops.definition import Definition, Values
from kernelpick.registry.ops.outputs import check_out, check_updates, protect_updates
from kernelpick.registry.ops.parameters import Parameter, signature_of
from kernelpick.registry.ops.spec import Description
from kernelpick.registry.options import ON_OPENMP, Options, in_force
from kernelpick.registry.selection import sme
from kernelpick.registry.selection.machine import machine_under, obtain_permission, threads_under
from kernelpick.registry.selection.ranges import Range, counted
from kernelpick.registry.selection.reasons import explain, why_refused
from kernelpick.registry.selection.selector import Machine, Request, Selection, select
from kernelpick.registry.tracing import untraced
from kernelpick.registry.tuning.winners import winners_for

_THIS_CALL = Rows()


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


def _with_scalars(slots: set[int], unpack: Callable[[Values], Values] | None, values: Values) -> Values:
    values = unpack(values) if unpack else values
    return tuple([value.reshape(()) if slot in slots else value for slot, value in enumerate(values)])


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
        call, _, route = self._decide(values, kernel, in_force(), cpu)
        outs = () if out is None else check_out(out, call.results, call.returns_tuple)
        if self._definition.updates:
            check_updates(self._definition, values)
            protect_updates(self._definition, values, outs)
        return explain(self._definition.name, route.selection)

    def bind(self, /, *arguments: Any, **keywords: Any) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
        values, out, kernel = self._bind(*arguments, **keywords)
        passed = self.__signature__.bind(*arguments, **keywords).arguments
        given = [
            name
            for name, value in self._definition.named(values).items()
            if is_viewable(passed.get(name))
            or (isinstance(passed.get(name), list | tuple) and isinstance(value, np.ndarray))
        ]
        function, context, owner = self._compile(*for_c(self._plan(values, kernel), values, given, out))
        return Bound(FUNCTION(function), context, owner)

    def _decide(
        self, values: Values, forced: Any, options: Options, cpu: hal.Cpu | None = None
    ) -> tuple[Description, Request, Route]:
        op, machine = self._definition, machine_under(options, cpu)
        call, non_default, tuned = op.describe(values), op.non_default(values), None
        if forced is not None:
            find_kernel(op.name, self.kernels, forced)
        elif winners := winners_for(op.name, self.kernels, machine, options):
            tuned = winner_for(winners, op, values, call.shape, self._packed_slots)
        used_winners = UsedWinners(op, values, machine, options) if op.built_in and op.built_in.uses else None
        request = Request(call.facts, non_default, forced, tuned=tuned, used_winners=used_winners)
        route = self._route(machine, request)
        if cpu is None and sme.ON_APPLE and not all_trusted(route.selection.all_kernels()):
            return self._decide(values, forced, options)
        return call, request, route

    def _convert(self, slot: int, value: Any) -> Any:
        return self._parameters[slot].convert(value)

    def _plan(
        self,
        values: Values,
        forced: Any,
        relative: Sequence[int] = (),
        row_axes: Mapping[int, int] | None = None,
    ) -> Plan:
        """The plan may hold for a range of rows. `row_axes` has, by slot, the axes that count them. Or else
        they are found from `relative`, the row counts of an earlier call.
        """
        op, options = self._definition, in_force()
        call, request, (selection, packed, packed_slots, prepare) = self._decide(values, forced, options)
        kernels, facts = selection.eligible, selection.request.facts
        if op.updates:
            check_updates(op, values)
        if not kernels:
            raise refusal(op.name, selection)
        if not obtain_permission(selection.all_kernels(), selection.machine):
            return self._plan(values, forced, relative, row_axes)
        if logger.isEnabledFor(logging.DEBUG):
            logger.debug("%s(%s) -> %s", op.name, format_facts(facts), kernels[0].name)
        if call.first._scalars:
            prepare = partial(_with_scalars, {op.slots[name] for name in call.first._scalars}, prepare)
        if relative:
            row_axes = changed_axes(self._parameters, values, relative)
        return Plan(
            [Candidate.of(kernel, selection) for kernel in kernels],
            call.results,
            call.returns_tuple,
            self._rows(values, row_axes, call, request, selection.machine, options)
            if row_axes
            else _THIS_CALL,
            {op.slots[name]: value for name, value in call.first._materialized.items()},
            {op.slots[name]: dtype for name, dtype in call.first._casts.items()},
            packed,
            packed_slots,
            prepare,
            threads_under(options),
            options.mode != "efficient",
            options.mode == ON_OPENMP,
            op,
            facts,
            self._parameters,
            [],
        )

    def _ignores_sizes(self) -> bool:
        """Whether neither a predicate nor tuning can choose by a call's sizes."""
        options = in_force()
        by_type = all(each.when.names | each.prefer.names <= {"dtype"} for each in self.kernels)
        return by_type and not winners_for(
            self._definition.name, self.kernels, machine_under(options), options
        )

    def _rows(
        self,
        values: Values,
        row_axes: Mapping[int, int],
        call: Description,
        request: Request,
        machine: Machine,
        options: Options,
    ) -> Rows:
        """The numbers of rows at which the same kernels would be chosen, in the same order."""
        op = self._definition
        if not (rows := find_growth(op, values, call, row_axes)):
            return _THIS_CALL
        within = Range(low=rows.low)
        if winners := winners_for(op.name, self.kernels, machine, options):
            keep_clear_of_timed(winners, call, rows, within)
            keep_within_spans(winners, op, values, self._packed_slots, rows, within)
        self._route(machine, request._replace(facts=counted(request.facts, rows.facts, within)))
        return rows._replace(low=within.low, high=within.high, period=within.period)


class _Alone(Dispatcher):
    """One kernel as an op of its own, so that neither options nor the real op's plans come into it."""

    def __init__(self, kernel: Kernel) -> None:
        assert kernel._definition
        super().__init__(kernel._definition, kernel._definition.parameters)
        self._kernel = kernel

    def _decide(
        self, values: Values, forced: Any, options: Options, cpu: hal.Cpu | None = None
    ) -> tuple[Description, Request, Route]:
        call, machine = self._definition.describe(values), Machine(hal.cpu(), (), ())
        request = Request(call.facts, self._definition.non_default(values))
        return call, request, Route(select((self._kernel,), machine, request))


def _run_alone(kernel: Kernel, arguments: Mapping[str, Any]) -> Array | None:
    with untraced(), suppress(DispatchError):
        result: Array = _Alone(kernel)(**arguments)
        return result
    return None


def all_trusted(kernels: Iterable[Kernel]) -> bool:
    """False if one of them is of an SME family that fails its check. They must all be able to run here."""
    return sme.all_trusted(kernels, _run_alone)
