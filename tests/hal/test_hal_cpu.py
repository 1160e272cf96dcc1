"""The Cpu object, its snapshot, and what a fleet has in common."""

import copy
import json
import pickle
from pathlib import Path

import pytest

from kernelpick import hal

SAMPLES = Path(__file__).parent / "samples"
SNAPSHOT = json.loads((SAMPLES / "snapshot_v1.json").read_text())


@pytest.fixture
def cpu():
    return hal.load(SAMPLES / "snapshot_v1.json")


def variant(**changes):
    return hal.parse(json.dumps(SNAPSHOT | changes))


def test_public_names():
    assert sorted(hal.__all__) == [
        "Cpu",
        "audit",
        "common",
        "cpu",
        "from_cpuid",
        "from_hwcaps",
        "load",
        "parse",
    ]


def test_version_1_reads_and_writes_as_it_always_did(cpu):
    assert (cpu.arch, cpu.vendor, cpu.name) == ("aarch64", "ARM", "Sample Arm")
    assert cpu.features == {"neon", "dotprod", "sve"}
    assert (cpu.sve_bits, cpu.sme_bits, cpu.usable_cores) == (256, None, 2)
    assert cpu.caches == {"l1d": 65536, "l2": 1048576}
    assert cpu.cores == {"performance": 4, "efficiency": 4}
    assert json.loads(cpu.to_json()) == SNAPSHOT


def test_has_and_why_not(cpu):
    assert cpu.has()
    assert cpu.has("ASIMDDP", "sve")
    assert not cpu.has("sve", "sve2")
    assert not cpu.has("avx2")
    assert cpu.why_not("sve") is None
    assert cpu.why_not("sve2") == "absent"
    assert cpu.why_not("sme1") == "present, but not enabled by the OS"
    assert cpu.why_not("avx2") == "absent: not a feature of aarch64"


def test_a_misspelling_is_an_error_even_after_a_missing_feature(cpu):
    with pytest.raises(ValueError, match="nearest is 'dotprod'"):
        cpu.has("avx2", "dotprot")


def test_immutable(cpu):
    with pytest.raises(AttributeError, match="immutable"):
        cpu.features = frozenset()
    with pytest.raises(AttributeError, match="immutable"):
        del cpu.name
    for mapping in (cpu.caches, cpu.cores):
        with pytest.raises(TypeError):
            mapping["l2"] = 1


def test_equality_ignores_only_raw_values(cpu):
    assert len({cpu, variant(raw={}), variant(usable_cores=3), variant(caches={}), variant(unusable={})}) == 4
    assert cpu != "aarch64"
    assert repr(cpu) == "<Cpu aarch64 'Sample Arm', 3 features>"


def test_everything_round_trips():
    cpus = [hal.cpu(), hal.from_hwcaps(2**64 - 1, 2**64 - 1), *map(hal.load, SAMPLES.iterdir())]
    cpus.append(hal.common(cpu for cpu in cpus if cpu.arch == "aarch64"))
    for cpu in cpus:
        for twin in (hal.parse(cpu.to_json()), pickle.loads(pickle.dumps(cpu)), copy.deepcopy(cpu)):
            assert (twin, hash(twin), twin.to_json()) == (cpu, hash(cpu), cpu.to_json())


def test_newer_version_is_refused():
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        variant(version=2, features=None)


def test_later_additions_are_ignored(cpu):
    assert variant(features=[*SNAPSHOT["features"], "sve9"], colour="blue") == cpu


def test_an_edited_snapshot_cannot_skip_prerequisites():
    assert variant(features=["neon", "sme2", "avx2"]).features == {"neon"}


@pytest.mark.parametrize("key", sorted(SNAPSHOT.keys() - {"format"}))
def test_damaged_field_is_named(key):
    for value in (True, -1, [[]], {"l2": []}):
        with pytest.raises(ValueError, match=f"damaged: '{key}'"):
            variant(**{key: value})


def test_common(cpu):
    other = variant(
        name="B", features=["neon", "sve", "i8mm"], sve_bits=128, caches={"l2": 9}, usable_cores=8
    )
    fleet = hal.common(iter([cpu, other]))
    assert fleet.features == {"neon", "sve"}
    assert (fleet.vendor, fleet.name, fleet.sve_bits, fleet.usable_cores) == ("ARM", "", None, 2)
    assert fleet.caches == {"l2": 9}
    assert "some of the machines" in fleet.why_not("i8mm")
    assert fleet == hal.common([other, cpu])
    assert hal.common([cpu, cpu]) == cpu


def test_common_refuses_what_is_no_fleet(cpu):
    with pytest.raises(ValueError, match="aarch64, x86_64"):
        hal.common([cpu, variant(arch="x86_64")])
    with pytest.raises(ValueError, match="empty"):
        hal.common([])
    with pytest.raises(TypeError, match="Cpu objects, not str"):
        hal.common(["a.txt"])
