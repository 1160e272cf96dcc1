"""What an op is, apart from its kernels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelpick.registry.parameters import Parameter, is_default, read_parameters
from kernelpick.registry.spec import Spec

if TYPE_CHECKING:
    from kernelpick.registry.op import Op

Values = tuple[Any, ...]  # one for each of an op's parameters, in their order


@dataclass(frozen=True)
class Packing:
    """Which of an op's constants a kernel's layout may store. Without weights, it only checks them."""

    weights: tuple[str, ...]
    shaping: tuple[str, ...]  # optional parameters that are fixed along with the weights
    known_facts: Callable[..., Mapping[str, Any]]  # checks the constants, given by name
    extras: tuple[str, ...] = ()  # stored with the weights if they are constants too; floats as float32
    widened: tuple[str, ...] = ()  # weights that are stored as float32 too
    narrowed: tuple[str, ...] = ()  # weights that are stored as float32 if they are wider

    def stored(self, constants: Mapping[str, Any]) -> tuple[str, ...]:
        """Those that a layout takes over."""
        return (*self.weights, *[name for name in self.extras if constants.get(name) is not None])


class Use(NamedTuple):
    """A kind of call that an op's kernels make to another op's."""

    label: str
    facts: Mapping[str, Any]  # the other op's
    moved: frozenset[str] = frozenset()
    typical: frozenset[str] = frozenset()  # facts that are only a guess: a `when` may not name them


class Uses(NamedTuple):
    op: "Op"
    # From the facts, of which `prepack` knows only some, and the optional parameters that are set.
    calls: Callable[[Mapping[str, Any], frozenset[str]], Iterable[Use]]
    any_layout: bool = True  # whether its layouts can hold matrices in a plug-in's


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    check: Callable[..., Spec]
    facts: tuple[str, ...]
    reference: Callable[..., Any] | None = None
    cases: Any = None
    packing: Packing | None = None
    # Like `cases`, but of realistic sizes. `tune` times each as it is and, with `packing`, prepacked.
    workloads: Callable[..., Iterable[Any]] | None = None
    uses: Uses | None = None
    tolerance: float = 0  # if the type's own is too tight: relative for floats, and in steps for integers

    def __post_init__(self) -> None:
        # An iterator would be empty the second time. The calls themselves are checked when they are used.
        if not (self.cases is None or callable(self.cases) or isinstance(self.cases, list | tuple)):
            raise TypeError(
                "cases must be a list of calls, or a function of a numpy.random.Generator that gives them, "
                f"not {type(self.cases).__name__}"
            )

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return read_parameters(self.check)

    @cached_property
    def slots(self) -> dict[str, int]:
        return {parameter.name: slot for slot, parameter in enumerate(self.parameters)}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {each.name: each.formal.default for each in self.parameters if each.optional}

    @property
    def lacks(self) -> str:
        """What verifying needs and it was defined without, in words. Empty if it has all."""
        return " or ".join(name for name in ("reference", "cases") if getattr(self, name) is None)

    @cached_property
    def _keyword_only(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters if not parameter.by_position)

    def apply(self, function: Callable[..., Any], values: Values) -> Any:
        """Calls a function that has the op's signature."""
        split = len(values) - len(self._keyword_only)
        return function(*values[:split], **dict(zip(self._keyword_only, values[split:], strict=True)))

    def describe(self, values: Values) -> Spec:
        spec = self.apply(self.check, values)
        if not isinstance(spec, Spec):
            raise TypeError(f"the check of {self.name} must return a Spec, not {type(spec).__name__}")
        if missing := [fact for fact in self.facts if fact not in spec.facts]:
            raise ValueError(f"the check of {self.name} did not give the facts {', '.join(missing)}")
        return spec

    def moved(self, values: Values) -> frozenset[str]:
        """The optional parameters that are off their defaults."""
        slots = self.slots
        return frozenset(
            [name for name, default in self.defaults.items() if not is_default(values[slots[name]], default)]
        )
