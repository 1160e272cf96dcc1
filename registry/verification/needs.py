"""Which features a kernel can count on, wherever its `needs` holds."""

from functools import lru_cache
from itertools import product

from kernelpick.hal.features import LEVELS, table_for, with_prerequisites
from kernelpick.registry.kernels.predicates import LENGTHS, Predicate

_BASELINE = {"x86_64": ("mmx", "sse2"), "aarch64": ("neon",)}

# Beyond the feature table's prerequisites, these always come along, and compilers count on it. A CPU with one
# of Arm's extensions here is at least of Armv8.1, which requires CRC32, LSE and RDM.
_ARMV8_1 = ("crc32", "lse", "rdm")
_COMPANIONS = {
    "sse4_2": ("popcnt",),
    **dict.fromkeys(("fp16", "dotprod", "i8mm", "bf16"), _ARMV8_1),
    "sve": ("fp16", *_ARMV8_1),
    "sve_i8mm": ("i8mm",),
    "sve_bf16": ("bf16",),
    "sme": ("fp16", "bf16", *_ARMV8_1),
}

_BITS = (None, *range(128, 2049, 128))
_MOST_NAMES = 12  # beyond this, only the CPU with all the other features is tried


def implied_by(arch: str, features: set[str]) -> frozenset[str]:
    direct = with_prerequisites(arch, [*_BASELINE[arch], *features])
    return direct.union(*(_COMPANIONS.get(name, ()) for name in direct))


@lru_cache(maxsize=1024)
def guarantees(needs: Predicate, arch: str, feature: str) -> bool:
    """Whether `needs` fails on every CPU of this architecture that lacks the feature."""
    if feature in implied_by(arch, set()):
        return True

    def values_without_it(name: str) -> tuple[int | None, ...]:
        owner = LENGTHS.get(name, name)
        is_own = owner in table_for(arch) or (owner in LEVELS and arch == "x86_64")
        if not is_own or feature in implied_by(arch, {owner}):
            return (None,)
        return _BITS if name in LENGTHS else (True, False) if len(needs.names) <= _MOST_NAMES else (True,)

    names = sorted(needs.names)
    cpus = product(*map(values_without_it, names))
    return not any(needs.holds(dict(zip(names, values, strict=True))) for values in cpus)
