"""Ops, and the table of all of them."""

import keyword
import os
import threading
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast, overload

from kernelpick import _native
from kernelpick.registry.arrays import Array
from kernelpick.registry.definition import Definition
from kernelpick.registry.dispatch import Dispatcher, Route
from kernelpick.registry.errors import suggest
from kernelpick.registry.installed import load_installed
from kernelpick.registry.kernel import Kernel, by_priority, check_fields, compiled_kernels
from kernelpick.registry.prepacked import Prepacked
from kernelpick.registry.python_kernel import PythonKernel
from kernelpick.registry.selection import Machine, Request, select
from kernelpick.registry.spec import Spec

Function = TypeVar("Function", bound=Callable[..., Any])
Checked = ParamSpec("Checked")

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
        """The op's formula, in float64."""
        op = self._definition
        if op.reference is None:
            raise TypeError(f"{op.name} was defined without a reference")
        values, out, kernel = self._bind(*arguments, **keywords)
        if out is not None or kernel is not None:
            raise TypeError("a reference takes neither out nor kernel")
        op.describe(values)
        return op.apply(op.reference, values)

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
        replace: bool = False,
    ) -> Callable[[Function], Function]:
        """A decorator that adds any callable as a kernel, and returns it unchanged.

        `needs` names the CPU features that it uses, `when` the calls that it is correct for, and
        `prefer` those that it is fast for. The callable has the op's signature, less the optional
        parameters that it does not support. It returns the result, or NotImplemented to decline. Its
        arrays are C-contiguous unless `strided` is true.

        >>> import kernelpick as kp
        >>> @kp.matmul.register(name="mine", when="m == 1 and dtype == 'float32'")
        ... def mine(a, b):
        ...     return a @ b
        >>> kp.matmul.unregister("mine")
        """
        fields = check_fields(self._definition, name, needs, when, prefer, priority)
        for kernel in self._kernels:
            _gives_way(kernel, name, replace)

        def add(function: Function) -> Function:
            self._add_python(fields, function, strided, replace, built_in=False)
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
        replace: bool,
        built_in: bool,
    ) -> None:
        target = PythonKernel(self._definition, fields["name"], function, strided)
        kernel = Kernel(
            **fields, layout=None, built=True, _takes=target.takes, _target=target, _built_in=built_in
        )
        exchange_kernels([self], lambda old: _gives_way(old, kernel.name, replace), [kernel])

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


if TYPE_CHECKING:

    class DefinedOp(Op, Generic[Checked]):
        """An op as type checkers see it. They cannot add `out` and `kernel` to its check's parameters."""

        @overload
        def __call__(self, /, *arguments: Checked.args, **keywords: Checked.kwargs) -> Array: ...
        @overload
        def __call__(self, /, *arguments: Any, out: object, **keywords: Any) -> Array: ...
        @overload
        def __call__(self, /, *arguments: Any, kernel: str | None, **keywords: Any) -> Array: ...
        def __call__(self, /, *arguments: Any, **keywords: Any) -> Array: ...


def _gives_way(kernel: Kernel, name: str, replace: bool) -> bool:
    """Whether a kernel goes if `name` is taken over. Raises ValueError if it has that name and must stay."""
    if kernel.name != name:
        return False
    if kernel._built_in:
        raise ValueError(f"the name {kernel.op}.{name} is taken by a built-in kernel, which must stay")
    if not replace:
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
    """Whether an earlier run of the same module defined the op, and never came to give it kernels."""
    first, second = (getattr(each.check, "__globals__", {}) for each in (old._definition, new))
    return not old._kernels and first is not second and first.get("__name__", 0) == second.get("__name__")


def add_op(definition: Definition) -> Op:
    op = Op(definition)
    with _changing:
        if definition.name in OPS and not _left_by_failed_import(OPS[definition.name], definition):
            raise ValueError(f"an op named {definition.name!r} is defined already")
        OPS[definition.name] = op
    return op


def define_op(
    name: str,
    check: Callable[Checked, Spec],
    *,
    facts: Iterable[str] = (),
    reference: Callable[..., Any] | None = None,
    cases: Any = None,
) -> "DefinedOp[Checked]":
    """A new op, with a dotted name, and no kernels yet.

    `check` has the op's signature. It raises for a bad call, and otherwise returns a `Spec` with each of
    `facts`. Its answer is cached, so it may look at its arrays' shapes, strides and types, but not at
    their elements.

    `verify` and `tune` need `reference`, the op's formula in float64, and `cases`: a list of calls, or a
    function of a `numpy.random.Generator` that returns or yields them. A call is a dict or a tuple of
    arguments.

    >>> import kernelpick as kp, numpy as np
    >>> def check(x):
    ...     return kp.Spec(x.shape, x.dtype, size=x.size)
    >>> double = kp.define_op("example.double", check, facts=["size"])
    >>> _ = double.register(name="add", when="size < 100")(lambda x: x + x)
    >>> double(np.arange(3))
    array([0, 2, 4])
    """
    if not isinstance(name, str):
        raise TypeError(f"an op's name must be a string, not {type(name).__name__}")
    if "." not in name or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"an op's name must be dotted identifiers, such as 'mypackage.l2', not {name!r}")
    if not callable(check) or not (reference is None or callable(reference)):
        raise TypeError("check and reference must be callable")
    if isinstance(facts, str):
        raise TypeError(f"facts must be a list of names, not the string {facts!r}")
    names = tuple(facts)
    for fact in names:
        if not isinstance(fact, str) or not fact.isidentifier() or keyword.iskeyword(fact):
            raise ValueError(f"a fact's name must be an identifier, not {fact!r}")
    return cast("DefinedOp[Checked]", add_op(Definition(name, check, names, reference, cases)))
