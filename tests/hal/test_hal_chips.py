"""Levels, the chips' names, and the flags that are suggested for them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import archspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_python
from test_hal_compiler_flags import compiler, macros_of

import kernelpick as kp
from kernelpick import hal
from kernelpick.hal.chips import flags_of
from kernelpick.hal.features import X86, without
from kernelpick.hal.identity import family_and_model

SAMPLES = Path(__file__).parent / "samples"
MACHINES = sorted((Path(archspec.__file__).parent / "json/tests/targets").iterdir())
LOADER = "/lib64/ld-linux-x86-64.so.2"


def machine(file):
    if not file.name.startswith("windows"):
        return hal.load(file)
    rows = [[int(word) for word in line.split(",")] for line in file.read_text().split("\n") if line.strip()]
    return hal.from_cpuid({(leaf, subleaf): registers for leaf, subleaf, *registers in rows}, 0xE7)


def named(name):
    return machine(next(each for each in MACHINES if each.name.endswith(name)))


@pytest.mark.parametrize("file", MACHINES, ids=lambda file: file.name)
def test_the_name_is_archspecs_on_its_own_machines(file):
    cpu, name = machine(file), file.name.split("-")[-1]
    # /proc/cpuinfo does not give POWER's byte order.
    assert cpu.microarchitecture == (
        name.removesuffix("le") + "le" if name.startswith("power") and name != "power7" else name
    )
    assert hal.parse(cpu.to_json()).microarchitecture == cpu.microarchitecture


def test_this_machine_has_archspecs_name_and_linuxs_numbers():
    assert kp.cpu().microarchitecture == archspec.cpu.host().name
    if sys.platform == "linux" and kp.cpu().arch == "x86_64":
        assert family_and_model(kp.cpu()) == family_and_model(hal.load("/proc/cpuinfo")) is not None


def test_a_source_that_cannot_tell_gives_no_name():
    for cpu in (hal.parse("Features : fp asimd"), hal.parse("flags : lm sse sse2"), hal.Cpu("s390x")):
        assert cpu.microarchitecture is None


def test_the_first_query_does_not_import_archspec():
    code = "import sys; kp.cpu().has('x86-64-v3'), kp.cpu().level; assert 'archspec' not in sys.modules"
    assert run_python(code).returncode == 0


def level_by_glibc(*emulator):
    text = subprocess.run([*emulator, LOADER, "--help"], capture_output=True, text=True, check=True).stdout
    return max(re.findall(r"(x86-64-v\d) \(supported", text), default="x86-64-v1")


@pytest.mark.skipif(not Path(LOADER).exists(), reason="the loader is glibc's for x86-64")
class TestLevelsAgreeWithTheLoader:
    def test_here(self):
        assert kp.cpu().level == level_by_glibc()

    @pytest.mark.thorough
    def test_on_each_emulated_cpu(self, monkeypatch):
        from emulation.profiles import PROFILES
        from support.compilers import qemu

        from kernelpick.hal.qemu import ask

        models = [each.cpu for each in PROFILES.values() if each.arch == "x86_64"]
        commands = [[qemu(monkeypatch), "-cpu", model] for model in [*models, "qemu64", "Haswell,-movbe"]]
        levels = [ask(each).level for each in commands]
        assert levels == [level_by_glibc(*each) for each in commands]
        assert set(levels) == {"x86-64-v1", "x86-64-v2", "x86-64-v3"}


def test_levels_in_has_and_why_not():
    ivy, arm = named("ivybridge"), named("neoverse_v1")
    assert (ivy.level, arm.level, hal.Cpu("i686", X86).level) == ("x86-64-v2", None, None)
    assert [ivy.has(name) for name in ("x86-64-v1", "X86_64_V2", "x86-64-v3")] == [True, True, False]
    assert ivy.why_not("x86-64-v3") == "lacks avx2, fma, bmi1, bmi2, lzcnt, movbe (absent)"
    assert arm.why_not("x86-64-v1") == "absent: not a feature of aarch64"
    with pytest.raises(ValueError, match="x86-64-v1 to x86-64-v4"):
        ivy.has("x86-64-v5")
    with pytest.raises(ValueError, match="is a level"):
        kp.options(disable=["x86-64-v3"])


def test_levels_in_needs(define):
    op = define(lambda: kp.Spec())
    for name, needs in [("v2", "x86_64_v2"), ("v3", "x86_64_v3"), ("a_only", "avx2")]:
        op.register(name=name, needs=needs)(lambda: None)
    assert [op.explain(cpu=named(each)).chosen for each in ("k10", "ivybridge", "zen3", "m1")] == [
        None,
        "v2",
        "v3",
        None,
    ]
    assert "lacks avx2, fma" in str(op.explain(cpu=named("ivybridge")))
    with kp.options(disable=["movbe"]):
        assert op.explain(cpu=named("zen3")).chosen == "a_only"


@given(st.lists(st.sets(st.sampled_from(sorted(X86)), max_size=3), min_size=1, max_size=3))
def test_a_fleet_has_its_lowest_level(hidden):
    cpus = [hal.Cpu("x86_64", without(frozenset(X86), each)) for each in hidden]
    assert (hal.common(cpus).level or "") == min(cpu.level or "" for cpu in cpus)


def test_a_fleet_has_its_latest_common_name():
    for names, shared in [
        ("zen3 zen5", "zen3"),
        ("zen3 cascadelake", "x86_64_v3"),
        ("neoverse_v1 neoverse_v2", "neoverse_n1"),
    ]:
        fleet = hal.common(map(named, names.split()))
        assert fleet.microarchitecture == hal.parse(fleet.to_json()).microarchitecture == shared


def test_flags_pass_over_what_the_machine_lacks():
    zen3 = named("zen3")
    assert flags_of(zen3, "12.2") == ["-march=znver3", "-mtune=znver3"]
    assert flags_of(zen3._replace(features=zen3.features - {"sha"}), "12.2")[0] == "-march=x86-64-v3"
    assert flags_of(named("rhel9-neoverse_v2"), "99") == ["-mcpu=neoverse-v2+nomemtag"]
    assert "armv9" not in " ".join(flags_of(named("m4"), "99"))


@pytest.mark.parametrize("family", ["gcc", "clang"])
@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_no_suggested_flag_switches_on_what_a_machine_lacks(arch, family):
    if not (command := compiler(family, arch)):
        pytest.skip(f"no {family} for {arch}")
    cpus = [cpu for cpu in map(machine, MACHINES) if cpu.arch == arch]
    for cpu in [*cpus, *(hal.common(pair) for pair in zip(cpus, cpus[5:], strict=False))]:
        assert macros_of(command, flags_of(cpu, "12.2"), arch) <= cpu.features, cpu


def test_a_snapshot_of_version_1_still_equals_its_machine():
    data = json.loads(kp.cpu().to_json()) | {"raw": {}}
    assert hal.parse(json.dumps(data)) == kp.cpu()


@given(
    st.dictionaries(
        st.sampled_from(["cpuid.1.0", "core", "family", "model", "flags", "microarchitecture", "affinity"]),
        st.text(),
    )
)
def test_no_raw_value_breaks_the_summary(raw):
    for cpu in (named("zen3"), named("neoverse_v1")):
        assert "Architecture" in cpu._replace(raw=raw)._repr_html_()
