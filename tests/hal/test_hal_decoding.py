"""from_cpuid and from_hwcaps, on registers written out from the vendors' bit numbers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelpick import hal
from kernelpick.hal.features import ARM, X86

ONES = 0xFFFFFFFF
HASWELL = {
    (0, 0): (13, 0x756E6547, 0x6C65746E, 0x49656E69),
    (1, 0): (0x306C3, 0, 0x7FFAFBFF, 0xBFEBFBFF),
    (7, 0): (0, 0x27AB, 0, 0),
    (0x80000000, 0): (0x80000008, 0, 0, 0),
    (0x80000001, 0): (0, 0, 0x21, 0x2C100800),
}
EVERYTHING = HASWELL | {
    (0, 0): (0x24, 0, 0, 0),
    (7, 0): (1, ONES, ONES, ONES),
    (7, 1): (ONES, 0, 0, ONES),
    (0x1E, 0): (1, 0, 0, 0),
    (0x1E, 1): (ONES, 0, 0, 0),
    (0x24, 0): (0, 2, 0, 0),
    (0x80000001, 0): (0, 0, ONES, ONES),
}
ALL_STATE = 0xE00E7
NEON, SVE = 1 << 1, 1 << 22
SVE2, SVE_I8MM, SME, SME2 = 1 << 1, 1 << 9, 1 << 23, 1 << 37


def test_haswell():
    cpu = hal.from_cpuid(HASWELL, 7)
    assert (cpu.arch, cpu.vendor) == ("x86_64", "GenuineIntel")
    assert cpu.has("sse4_2", "avx2", "fma", "f16c", "bmi2", "lzcnt")
    assert cpu.why_not("avx512f") == "absent"


@pytest.mark.parametrize(("osxsave", "xcr0"), [(0, 7), (1, 3), (1, 5)])
def test_avx_not_enabled_by_the_os(osxsave, xcr0):
    leaves = HASWELL | {(1, 0): (0, 0, 0x77FAFBFF | osxsave << 27, 0xBFEBFBFF)}
    cpu = hal.from_cpuid(leaves, xcr0)
    assert cpu.has("sse4_2", "bmi2")
    for name in ("avx", "fma", "f16c", "avx2"):
        assert "not enabled by the OS" in cpu.why_not(name)


@pytest.mark.parametrize(
    ("bits", "prefixes"),
    [((5, 6, 7), ("avx512", "avx10", "amx_avx512")), ((17, 18), ("amx",)), ((19,), ("apx",))],
)
def test_each_state_bit_gates_its_features(bits, prefixes):
    for bit in bits:
        lost = X86.keys() - hal.from_cpuid(EVERYTHING, ALL_STATE & ~(1 << bit)).features
        assert lost == {name for name in X86 if name.startswith(prefixes)}


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ({(0, 0): (4, 0, 0, 0)}, "avx2"),
        ({(0, 0): (0x23, 0, 0, 0)}, "avx10_1"),
        ({(7, 0): (0, ONES, ONES, ONES)}, "avx_vnni"),
        ({(7, 1): (ONES, 0, 0, ONES ^ 1 << 19)}, "avx10_1"),
        ({(0x1E, 0): (0, 0, 0, 0)}, "amx_fp8"),
        ({(0x80000000, 0): (0x80000000, 0, 0, 0)}, "lzcnt"),
        ({(0x80000000, 0): (ONES, 0, 0, 0)}, "lzcnt"),
    ],
)
def test_junk_past_the_highest_leaf(change, lost):
    assert hal.from_cpuid(EVERYTHING | change, ALL_STATE).why_not(lost) == "absent"


@pytest.mark.parametrize("version", range(4))
def test_avx10_versions_include_earlier_ones(version):
    cpu = hal.from_cpuid(EVERYTHING | {(0x24, 0): (0, 0x70000 | version, 0, 0)}, ALL_STATE)
    assert (cpu.has("avx10.1"), cpu.has("avx10.2")) == (version >= 1, version >= 2)


def test_no_long_mode_means_i686():
    assert hal.from_cpuid(HASWELL | {(0x80000001, 0): (0, 0, 0, 0)}, 7).arch == "i686"


def test_sme1_is_not_sme2():
    assert hal.from_hwcaps(NEON, SME).features == {"neon", "sme"}


def test_sme_is_not_sve():
    assert hal.from_hwcaps(NEON, SME | SME2).features == {"neon", "sme", "sme2"}
    assert hal.from_hwcaps(NEON | SVE, SVE2).features == {"neon", "sve", "sve2"}


def test_missing_prerequisite():
    cpu = hal.from_hwcaps(NEON, SVE2 | SVE_I8MM | SME2)
    assert cpu.features == {"neon"}
    assert cpu.why_not("sve2") == "present, but lacks its prerequisite sve"
    assert hal.parse("Features : fp asimd sve2 svei8mm").features == {"neon"}


@settings(derandomize=True, deadline=None, database=None)
@given(*[st.integers(0, 2**64 - 1)] * 3)
def test_clearing_bits_never_adds_a_feature(hwcap, hwcap2, mask):
    cpu = hal.from_hwcaps(hwcap | NEON, hwcap2)
    assert hal.from_hwcaps(hwcap & mask, hwcap2 & mask).features <= cpu.features
    assert all(cpu.has(*ARM[name].needs) for name in cpu.features)


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.dictionaries(st.sampled_from([*EVERYTHING, (4, 0)]), st.tuples(*[st.integers(0, ONES)] * 4)))
def test_any_registers_give_a_consistent_cpu(change):
    cpu = hal.from_cpuid(EVERYTHING | change, ALL_STATE)
    assert all(cpu.has(*X86[name].needs) for name in cpu.features)
    assert hal.parse(cpu.to_json()) == cpu


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (hal.from_cpuid, ([], 7), TypeError, "leaves must be a mapping"),
        (hal.from_cpuid, ({}, 7), ValueError, r"must include \(0, 0\)"),
        (hal.from_cpuid, ({0: (0, 0, 0, 0)}, 7), TypeError, "a key of leaves"),
        (hal.from_cpuid, ({(0, 0): (0, 0, 0)}, 7), ValueError, "expected 4 integers"),
        (hal.from_cpuid, ({(0, 0): (0, -1, 0, 0)}, 7), ValueError, "unsigned 32-bit"),
        (hal.from_cpuid, (HASWELL, None), TypeError, "xcr0"),
        (hal.from_hwcaps, (-1, 0), ValueError, "hwcap: expected an unsigned 64-bit"),
        (hal.from_hwcaps, (0, 1.0), TypeError, "hwcap2"),
    ],
)
def test_bad_arguments(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
