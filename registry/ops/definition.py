"""What an op is, apart from its kernels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelpick import _native
from kernelpick.registry.cached import cached_property
from kernelpick.registry.ops.parameters import Parameter, is_default, read_parameters
from kernelpick.registry.ops.spec import Description, read_answer

if TYPE_CHECKING:
    from kernelpick.registry.ops.op import Op

Values = tuple[Any, ...]  # one for each of an op's parameters, in their order
Named = Mapping[str, Any]
Calls = list[Any] | tuple[Any, ...] | Callable[..., Iterable[Any]]  # a function takes a random generator
Sample = Callable[[Any, int, int, int], Named]  # a call, from a random generator and the sizes m, k and n


class Use(NamedTuple):
    """A kind of call that an op's kernels make to another op's."""

    label: str
    facts: Named  # the other op's
    non_default: frozenset[str] = frozenset()
    typical: frozenset[str] = frozenset()  # facts that are only a guess: a `when` may not name them
    purpose: int = 0  # the number by which the kernel asks for it
    rows: range | None = None  # the counts that it serves, if the data decide; otherwise just the fact `m`


class Uses(NamedTuple):
    op: "Op"
    # From the facts, of which `prepack` knows only some, and the optional parameters that are set.
    calls: Callable[[Named, frozenset[str]], Iterable[Use]]
    # Arguments that look like such a call's, from its facts and the outer call's arguments. They are never
    # read. Without this, the calls are neither tuned nor traced.
    outline: Callable[[Named, Named], Named] | None = None
    any_layout: bool = True  # whether its layouts can hold matrices in a plug-in's


@dataclass(frozen=True)
class BuiltIn:
    """What only a built-in op states, since it rests on code that is no part of the plug-in header."""

    sample: Sample
    # Checks `prepack`'s constants, given by name, and returns the facts that they settle.
    known_facts: Callable[..., Named]
    shaping: tuple[str, ...] = ()  # optional parameters that are fixed along with the weights
    extras: tuple[str, ...] = ()  # those of `packs` that may also come with each call; floats are float32
    widened: tuple[str, ...] = ()  # weights that are stored as float32 too
    narrowed: tuple[str, ...] = ()  # weights or extras that become float32 only if they are wider
    uses: Uses | None = None
    variants: Mapping[str, Named] = field(default_factory=dict)  # what sends the sample down another path
    # A trace holds no elements, so arrays of indices are timed as zeros, or else as this fact.
    indices: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Definition:
    """The arguments of `define_op`."""

    name: str
    check: Callable[..., Any]
    facts: tuple[str, ...]
    reference: Callable[..., Any] | None
    cases: Calls | None
    workloads: Calls | None
    updates: tuple[str, ...]
    data: tuple[str, ...]
    packs: tuple[str, ...]
    tolerance: float | None
    built_in: BuiltIn | None

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return read_parameters(self.check, updates=self.updates, data=self.data, packs=self.packs)

    @cached_property
    def slots(self) -> dict[str, int]:
        return {parameter.name: slot for slot, parameter in enumerate(self.parameters)}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {each.name: each.formal.default for each in self.parameters if each.optional}

    @cached_property
    def weights(self) -> tuple[str, ...]:
        """Those of `packs` without which nothing is packed."""
        optional = self.built_in.extras if self.built_in else self.defaults
        return tuple(name for name in self.packs if name not in optional) or self.packs[:1]

    @cached_property
    def shaping(self) -> tuple[str, ...]:
        """The optional parameters that are fixed along with the weights."""
        if self.built_in:
            return self.built_in.shaping
        return tuple(name for name in self.packs if name in self.defaults and name not in self.weights)

    def stored(self, constants: Named) -> tuple[str, ...]:
        """The constants that a layout takes over."""
        if any(constants.get(name) is None for name in self.weights):
            return ()
        return tuple([name for name in self.packs if constants.get(name) is not None])

    @property
    def lacks(self) -> str:
        """What verifying needs and it was defined without, in words. Empty if it has all."""
        return " or ".join(name for name in ("reference", "cases") if getattr(self, name) is None)

    @cached_property
    def _keyword_only(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters if not parameter.by_position)

    def named(self, values: Values) -> dict[str, Any]:
        return dict(zip(self.slots, values, strict=True))

    def values_of(self, arguments: Named) -> Values:
        return tuple(map({**self.defaults, **arguments}.__getitem__, self.slots))

    def apply(self, function: Callable[..., Any], values: Values) -> Any:
        """Calls a function that has the op's signature."""
        split = len(values) - len(self._keyword_only)
        return function(*values[:split], **dict(zip(self._keyword_only, values[split:], strict=True)))

    def expected(self, values: Values) -> Any:
        """The reference's answer, whatever the caller's rounding mode."""
        assert self.reference
        with _native.UsualFloatMode():
            return self.apply(self.reference, values)

    def describe(self, values: Values) -> Description:
        call = read_answer(self.name, self.apply(self.check, values))
        if not (call.results or self.updates) and "shape" in call.facts:
            raise TypeError(f"the check of {self.name} must give Spec its shape and type by position")
        if missing := [fact for fact in self.facts if fact not in call.facts]:
            raise ValueError(f"the check of {self.name} did not give the facts {', '.join(missing)}")
        return call

    def non_default(self, values: Values) -> frozenset[str]:
        """The optional parameters that are off their defaults."""
        slots = self.slots
        return frozenset(
            [name for name, default in self.defaults.items() if not is_default(values[slots[name]], default)]
        )
