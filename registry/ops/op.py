"""Ops, and the table of all of them."""

import os
import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any, Self, TypeVar

from kernelpick import _native
from kernelpick.registry.calls.dispatch import Dispatcher, Route
from kernelpick.registry.errors import suggest
from kernelpick.registry.kernels.kernel import (
    Kernel,
    by_priority,
    check_fields,
    check_in_place,
    compiled_kernels,
)
from kernelpick.registry.kernels.python_kernel import PythonKernel
from kernelpick.registry.ops.definition import Definition
from kernelpick.registry.ops.prepacked import Prepacked
from kernelpick.registry.plugins.installed import is_loading_again, load_installed
from kernelpick.registry.selection.selector import Machine, Request, select

Function = TypeVar("Function", bound=Callable[..., Any])

OPS: dict[str, "Op"] = {}

# Serialises changes to any op's kernels. Calls need no lock, since they read an immutable tuple.
_changing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release
    )


class Op(Dispatcher):
    """A function on arrays that picks the best of its kernels for each call. `define_op` makes one."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition, definition.parameters)
        self.__name__, self.__doc__ = definition.name, definition.check.__doc__
        self._kernels = by_priority(compiled_kernels(definition))

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The declarations of all kernels, whether or not they can run here."""
        load_installed()
        return self._kernels

    @property
    def facts(self) -> tuple[str, ...]:
        """The names that `when` and `prefer` may use."""
        return self._definition.facts

    def reference(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The op's formula, in float64. It updates the same arguments as a call does."""
        op = self._definition
        if op.reference is None:
            raise TypeError(f"{op.name} was defined without a reference")
        values, out, kernel = self._bind(*arguments, **keywords)
        if out is not None or kernel is not None:
            raise TypeError("a reference takes neither out nor kernel")
        op.describe(values)
        return op.expected(values)

    def prepack(self, /, kernel: str | None = None, **constants: Any) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.

        >>> import kernelpick as kp, numpy as np
        >>> layer = kp.matmul.prepack(b=np.ones((3, 2), np.float32), activation="relu")
        >>> layer(np.ones((1, 3), np.float32))
        array([[3., 3.]], dtype=float32)
        """
        return Prepacked(self, constants, kernel)

    def register(
        self,
        name: str,
        *,
        needs: str = "",
        when: str = "",
        prefer: str = "",
        priority: int = 200,
        strided: bool = False,
        in_place: str | None = None,
        replace: bool = False,
    ) -> Callable[[Function], Function]:
        """A decorator that adds any callable as a kernel, and returns it unchanged.

        `needs` names the CPU features that it uses, `when` the calls that it is correct for, and
        `prefer` those that it is fast for. The callable has the op's signature, less the optional
        parameters that it does not support. It returns the result, or NotImplemented to decline. Its
        arrays are C-contiguous unless `strided` is true.

        With `in_place`, it may overwrite that argument with its first result. A call whose `out` is that
        argument then makes no copy. If it has a parameter named `out`, it writes there instead.

        >>> import kernelpick as kp
        >>> @kp.matmul.register(name="mine", when="m == 1 and dtype == 'float32'")
        ... def mine(a, b):
        ...     return a @ b
        >>> kp.matmul.unregister("mine")
        """
        fields = check_fields(self._definition, name, needs, when, prefer, priority)
        check_in_place(self._definition, in_place)
        for kernel in self._kernels:
            _gives_way(kernel, name, replace)

        def add(function: Function) -> Function:
            self._add_python(fields, function, strided, in_place, replace, built_in=False)
            return function

        return add

    def unregister(self, name: str) -> None:
        """Removes a kernel that `register` or a plug-in added."""
        load_installed()
        if not exchange_kernels([self], lambda kernel: _gives_way(kernel, name, replace=True)):
            added = [kernel.name for kernel in self._kernels if not kernel._built_in]
            raise ValueError(f"{self.name} has no added kernel named {name!r}; {suggest(str(name), added)}")

    def _add_python(
        self,
        fields: dict[str, Any],
        function: Callable[..., Any],
        strided: bool,
        in_place: str | None,
        replace: bool,
        built_in: bool,
    ) -> PythonKernel:
        target = PythonKernel(self._definition, fields["name"], function, strided, in_place)
        kernel = Kernel(
            **fields, layout=None, built=True, _takes=target.takes, _target=target, _built_in=built_in
        )
        exchange_kernels([self], lambda old: _gives_way(old, kernel.name, replace), [kernel])
        return target

    def _route(self, machine: Machine, request: Request) -> Route:
        return Route(select(self.kernels, machine, request))

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Binds nothing. With this, `help` takes an op for a function, and shows its whole signature."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from kernelpick.registry.stored import reduce_op

        return reduce_op(self._definition)

    def __repr__(self) -> str:
        return f"<op {self.name}{self.__signature__}>"


def _gives_way(kernel: Kernel, name: str, replace: bool) -> bool:
    """Whether a kernel goes if `name` is taken over. Raises ValueError if it has that name and must stay."""
    if kernel.name != name:
        return False
    if kernel._built_in:
        raise ValueError(f"the name {kernel.op}.{name} is taken by a built-in kernel, which must stay")
    if not (replace or is_loading_again()):
        raise ValueError(f"the name {kernel.op}.{name} is taken; pass replace=True to replace that kernel")
    return True


def exchange_kernels(ops: Iterable[Op], goes: Callable[[Kernel], bool], new: Collection[Kernel] = ()) -> int:
    """The one way to change ops' kernels. Returns how many went. After an error, nothing has changed."""
    try:
        with _changing:
            before = {op: op._kernels for op in ops}
            after = {op.name: {each.name: each for each in op._kernels if not goes(each)} for op in before}
            gone = sum(map(len, before.values())) - sum(map(len, after.values()))
            for kernel in new:
                if after[kernel.op].setdefault(kernel.name, kernel) is not kernel:
                    raise ValueError(f"the name {kernel.op}.{kernel.name} is taken")
            for op in before:
                op._kernels = by_priority(after[op.name].values())
    finally:  # after Ctrl-C too
        _native.forget_plans()
    return gone


def _left_by_failed_import(old: Op, new: Definition) -> bool:
    """Whether an earlier run of the same module defined the op, and did not come to its end."""
    first, second = (getattr(each.check, "__globals__", {}) for each in (old._definition, new))
    is_rerun = first is not second and first.get("__name__", 0) == second.get("__name__")
    return is_rerun and (not old._kernels or "." not in new.name)


def add_op(definition: Definition) -> Op:
    op = Op(definition)
    with _changing:
        old = OPS.get(definition.name)
        if old and not (is_loading_again() or _left_by_failed_import(old, definition)):
            raise ValueError(f"an op named {definition.name!r} is defined already")
        OPS[definition.name] = op
    return op
