"""Cpu: what one machine can run."""

from __future__ import annotations

from types import MappingProxyType

from kernelpick.hal.features import LEVELS, feature_or_level, is_among, table_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping
    from typing import Any

CACHE_NAMES = ("l1d", "l1i", "l2", "l3")
CORE_KINDS = ("performance", "efficiency", "unknown")
NOT_ENABLED = "present, but not enabled by the OS"
NOT_ON_ALL_CORES = "absent from some of the cores"
NOT_LISTED = "not listed: the source does not say"


def is_open(reason: str | None) -> bool:
    """Whether a reason from `why_not` leaves it open that the machine can use the feature."""
    return "not listed" in (reason or "")


def not_listed(arch: str, present: Collection[str], untold: Collection[str]) -> dict[str, str]:
    """Reasons for the `untold` features, on which a source's silence proves nothing.

    One that needs an absent feature is left out, since it is absent too.
    """
    reasons: dict[str, str] = {}
    for name, feature in table_for(arch).items():
        is_unknown = name in untold and name not in present
        if is_unknown and all(need in present or need in reasons for need in feature.needs):
            reasons[name] = NOT_LISTED
    return reasons


def _label(text: str) -> str:
    """One short printable line, since brand strings come padded and dumps can hold anything."""
    return " ".join("".join(c if c.isprintable() and c != "`" else " " for c in text[:200]).split())


def _known(values: Mapping[str, int] | None, keys: Iterable[str]) -> Mapping[str, int]:
    return MappingProxyType({key: values[key] for key in keys if values and 0 < values.get(key, 0) < 1 << 48})


class Cpu:
    """What a machine can run. Immutable. Get one from `kernelpick.cpu()` or `kernelpick.hal.load()`.

    >>> cpu = kernelpick.hal.parse("Features : fp asimd sme sve2")
    >>> cpu.has("sme1"), cpu.has("sme2")
    (True, False)
    >>> cpu.why_not("sve2")
    'present, but lacks its prerequisite sve'
    """

    arch: str
    vendor: str
    name: str
    features: frozenset[str]
    sve_bits: int | None
    sme_bits: int | None
    caches: Mapping[str, int]
    cores: Mapping[str, int]
    usable_cores: int
    _unusable: Mapping[str, str]
    _raw: Mapping[str, str]

    def __init__(
        self,
        arch: str,
        features: Iterable[str] = (),
        *,
        unusable: Mapping[str, str] | None = None,
        vendor: str = "",
        name: str = "",
        sve_bits: int | None = None,
        sme_bits: int | None = None,
        caches: Mapping[str, int] | None = None,
        cores: Mapping[str, int] | None = None,
        usable_cores: int | None = None,
        raw: Mapping[str, str] | None = None,
    ) -> None:
        # Every source comes through here, so none can claim a feature without its prerequisites.
        reported = set(features)
        usable: set[str] = set()
        reasons = {}
        for feature in table_for(arch).values():
            if unusable and feature.name in unusable:
                reasons[feature.name] = _label(unusable[feature.name]) or "absent"
            elif feature.name in reported:
                missing = [need for need in feature.needs if need not in usable]
                if lacking := [need for need in missing if not is_open(reasons.get(need))]:
                    reasons[feature.name] = f"present, but lacks its prerequisite {lacking[0]}"
                elif missing:
                    reasons[feature.name] = f"present, but its prerequisite {missing[0]} is not listed"
                else:
                    usable.add(feature.name)
        cores = _known(cores, CORE_KINDS)
        vars(self).update(
            arch=_label(arch) or "unknown",
            vendor=_label(vendor),
            name=_label(name),
            features=frozenset(usable),
            sve_bits=sve_bits if "sve" in usable else None,
            sme_bits=sme_bits if "sme" in usable else None,
            caches=_known(caches, CACHE_NAMES),
            cores=cores,
            usable_cores=usable_cores or sum(cores.values()) or 1,
            _unusable=MappingProxyType(reasons),
            _raw=MappingProxyType(dict(raw or {})),
        )

    @property
    def level(self) -> str | None:
        """From "x86-64-v1" to "x86-64-v4", or None on another architecture."""
        return next((name for name in reversed(LEVELS) if is_among(name, self.arch, self.features)), None)

    @property
    def microarchitecture(self) -> str | None:
        """archspec's name for the chip, such as "zen4" or "neoverse_v1", or None if that cannot be told."""
        from kernelpick.hal.chips import name_of

        return name_of(self)

    def has(self, *names: str) -> bool:
        """Whether all these features or levels are usable. An unknown name raises ValueError."""
        known = [feature_or_level(name) for name in names]
        return all(is_among(name, self.arch, self.features) for name in known)

    def why_not(self, name: str) -> str | None:
        """Why a feature or a level is not usable, or None if it is."""
        name = feature_or_level(name)
        if is_among(name, self.arch, self.features):
            return None
        if name in LEVELS and self.arch == "x86_64":
            lacking: dict[str | None, list[str]] = {}
            for feature in LEVELS[name]:
                lacking.setdefault(self.why_not(feature), []).append(feature)
            return "lacks " + "; ".join(
                f"{', '.join(names)} ({why})" for why, names in lacking.items() if why
            )
        if name not in table_for(self.arch):
            return f"absent: not a feature of {self.arch}"
        return self._unusable.get(name, "absent")

    def to_json(self) -> str:
        """A versioned snapshot, which `kernelpick.hal.parse` turns back into an equal Cpu."""
        from kernelpick.hal.snapshot import write_snapshot

        return write_snapshot(self)

    def compiler_flags(self) -> list[str]:
        """Arguments that let GCC and Clang use this machine's features, and no others."""
        from kernelpick.hal.compiler import flags_for

        return flags_for(self.arch, self.features)

    def _replace(self, **changes: Any) -> Cpu:
        return Cpu(**{key.lstrip("_"): value for key, value in vars(self).items()} | changes)

    def _identity(self) -> tuple[object, ...]:
        # The raw registers are left out: they hold the number of whichever core was asked.
        values = (value for key, value in vars(self).items() if key != "_raw")
        return tuple(tuple(v.items()) if isinstance(v, MappingProxyType) else v for v in values)

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, Cpu) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.arch, self.name, self.features))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name!r}: a Cpu is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name!r}: a Cpu is immutable")

    def __reduce__(self) -> tuple[object, tuple[str]]:
        from kernelpick.hal import parse

        return parse, (self.to_json(),)

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Cpu {self.arch}{name}, {len(self.features)} features>"

    def _repr_html_(self) -> str:
        from kernelpick.hal.display import html_table, summary

        return html_table(summary(self))
