"""What `prepack` checks of constants whose values a call leaves to its kernel."""

from collections.abc import Callable, Mapping
from math import inf, isfinite
from typing import Any

from kernelpick.registry.definition import Packing
from kernelpick.registry.spec import Spec

Constants = Mapping[str, Any]

# Mirrors the calls of `require` in ops/norms/ and ops/experts/.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "eps": (lambda value: 0 <= value < inf, "finite and at least 0"),
    "limit": (lambda value: value is None or value >= 0, "None, or a number from 0 up"),
    "x_scale": (isfinite, "finite"),
    "y_scale": (lambda value: 1e-30 <= value < inf, "finite and at least 1e-30"),
    **dict.fromkeys(
        ("x_zero_point", "y_zero_point"),
        (lambda value: -128 <= value <= 255 and value % 1 == 0, "an integer that fits int8 or uint8"),
    ),
}


def check_values(constants: Constants) -> None:
    for name, (holds, expected) in _RULES.items():
        if name in constants and not holds(constants[name]):
            raise ValueError(f"{name} must be {expected}, not {constants[name]}")


def checked_only(check: Callable[..., Spec], make_up: Callable[[Constants], Constants]) -> Packing:
    """For an op with no weights to pack. `make_up` gives the other arguments, to suit the constants."""

    def known_facts(**constants: Any) -> dict[str, Any]:
        check_values(constants)
        check(**{**make_up(constants), **constants})
        return {}

    return Packing((), (), known_facts)
