"""`audit`: whether a file may hit an illegal instruction on a machine."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.compilers import require
from test_hal_chips import named
from test_hal_fleet_commands import dump

import kernelpick as kp
from kernelpick import hal
from kernelpick._cli import main
from kernelpick.hal.auditing import arm, files, loading, process, worker
from kernelpick.hal.auditing.verdicts import judge
from kernelpick.hal.machine_code.arm_instruction import Kind, decode

pytestmark = pytest.mark.skipif(
    (sys.platform, kp.cpu().arch) != ("linux", "x86_64"), reason="it builds for x86-64 Linux"
)

OLD, NEW = named("rhel7-ivybridge"), named("zen3")
WIDE = 'asm volatile("vpaddd %ymm0, %ymm1, %ymm2");'
GUARDED = f'void wide() {{ {WIDE} }} void run() {{ if (__builtin_cpu_supports("avx2")) wide(); }}'
AT_LOAD = "__attribute__((constructor)) static void start()"


@pytest.fixture
def build(tmp_path):
    def library(source, *flags, compiler="cc", name="lib.so"):
        require(subprocess.run(["which", compiler], capture_output=True).stdout, compiler)
        kind = [] if "main(" in source else ["-shared", "-fPIC"]
        subprocess.run(
            [compiler, "-O1", *kind, *flags, "-xc", "-", "-o", tmp_path / name],
            input=source.encode(),
            check=True,
        )
        return tmp_path / name

    return library


def audit_here(path, cpu):
    """Without the cost of a process."""
    return judge(process.Scan(str(path), [worker.read("", path.read_bytes(), lambda _: None)], [], []), cpu)


def wheel_of(path, members, **options):
    with zipfile.ZipFile(path, "w", **{"compression": zipfile.ZIP_DEFLATED} | options) as wheel:
        for name, content in {"a-1.dist-info/WHEEL": b"", **members}.items():
            wheel.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "flags", [[], ["-s"], ["-s", "-fno-asynchronous-unwind-tables"]], ids=["", "stripped", "no frames"]
)
@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("int f(int x) { return __builtin_ctz(x); }", "safe"),
        (f"void f() {{ {WIDE} }}", "unsafe"),
        (GUARDED, "guarded"),
        (f"{GUARDED} {AT_LOAD} {{ run(); }}", "guarded"),
        (
            '__attribute__((target_clones("avx2", "default"))) void f(int* x) {'
            "typedef int v __attribute__((vector_size(32))); *(v*)x += 1; }",
            "guarded",
        ),
    ],
)
def test_verdicts(build, source, verdict, flags):
    library = build(source, *flags)
    found = audit_here(library, OLD)
    assert (found.verdict, found.features) == (verdict, set() if verdict == "safe" else {"avx2"})
    assert (audit_here(library, NEW).verdict, audit_here(library, NEW).features) == ("safe", set())


@pytest.mark.parametrize("flags", [[], ["-s"]])
@pytest.mark.parametrize("entry", [AT_LOAD, "void PyInit_mine()"])
def test_what_runs_on_every_path_at_load_is_unsafe_whatever_else_asks(build, entry, flags):
    found = audit_here(build(f"{GUARDED} volatile int x; {entry} {{ if (x) x = 2; wide(); }}", *flags), OLD)
    assert (found.verdict, found.files[0].evidence[0].at_load) == ("unsafe", True)


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-static"]])
def test_a_program(build, flags):
    assert audit_here(build(f"{GUARDED} int main() {{ wide(); }}", *flags), OLD).verdict == "unsafe"
    assert audit_here(build(f"{GUARDED} int main() {{ run(); }}", *flags), OLD).verdict == "guarded"


@pytest.mark.parametrize(
    "code",
    [
        ".byte 6, 7, 0xC4, 0x62, 6, 6, 6, 0x48; .globl f; .type f, @function;"
        "f: vpaddd %ymm0, %ymm1, %ymm2; ret",
        "vpaddd %ymm0, %ymm1, %ymm2; syscall; hlt",
    ],
)
def test_hand_written_code_beside_a_table(build, code):
    assert audit_here(build(f'asm(".text; {code}");'), OLD).features == {"avx2"}


def test_a_feature_outside_the_table_counts_if_the_dump_tells(build):
    library = build('void f(void* p) { asm("clflushopt (%0)" :: "r"(p)); }')
    cpus = [OLD, NEW, OLD._replace(raw={}), named("cpuid-broadwell")]
    summaries = ["unsafe, lacks CLFLUSHOPT", "safe", "safe, as far as checked", "unsafe, lacks CLFLUSHOPT"]
    assert [audit_here(library, cpu).summary() for cpu in cpus] == summaries


def test_a_wheel_for_another_platform_is_unsafe_whatever_helpers_it_has(build, tmp_path):
    whole = build("void f() {}").read_bytes()
    members = {"a.so": whole[:18] + b"\x15\0" + whole[20:], "helper": whole}
    for platform, summary in [
        ("linux_ppc64le", "unsafe"),
        ("manylinux_2_28_x86_64", "safe, as far as checked"),
    ]:
        found = hal.audit(
            wheel_of(tmp_path / "a.whl", members | {"a-1.dist-info/WHEEL": f"Tag: py3-none-{platform}\n"})
        )
        assert (found.summary(), "a.so: it is for 64-bit PowerPC" in str(found)) == (summary, True)


@pytest.mark.thorough
@pytest.mark.parametrize("flags", [[], ["-s"]])
def test_aarch64(build, flags):
    def audit(source, cpu):
        found = audit_here(build(source, *flags, compiler="aarch64-linux-gnu-gcc"), named(cpu))
        return found.verdict, set(found.features)

    atomic = "int add(int* x) { return __atomic_fetch_add(x, 1, 5); }"
    sdot = 'void wide() { asm(".word 0x4e829420"); }'
    asks = "unsigned long getauxval(unsigned long); void run() { if (getauxval(16) >> 20 & 1) wide(); }"
    assert audit(atomic, "cortex_a72") == ("safe", set())
    assert audit(atomic + sdot, "cortex_a72") == ("unsafe", {"dotprod"})  # the atomics' question is no guard
    assert audit(atomic + sdot + asks, "cortex_a72") == ("guarded", {"dotprod"})
    assert audit(f"{sdot} {asks} {AT_LOAD} {{ wide(); }}", "cortex_a72") == ("unsafe", {"dotprod"})
    start, count, stop = ".inst 0xd503477f;", ".inst 0x04e0e3ff;", ".inst 0xd503467f;"
    assert audit(f'void f() {{ asm("{start}{count}{stop}"); }}', "m4") == ("safe", set())
    assert audit(f'void f() {{ asm("{count}{start}{stop}"); }}', "m4") == ("unsafe", {"sve"})
    assert [
        audit('void f() { asm(".inst 0xd65f0bff"); }', each)[0] for each in ("neoverse_n1", "ampere1")
    ] == ["unsafe", "safe"]  # RETAA
    assert audit('asm(".text; .inst 0x4e829420; b 1f; .word -1; 1: ret");', "cortex_a72") == (
        "unsafe",
        {"dotprod"},
    )
    assert audit(atomic, "zen3")[0] == "unsafe"


def test_arms_words_are_ruled_out_only_if_they_are_baseline_code():
    random = np.random.default_rng(0)
    for mask, value in arm._BASELINE:
        for word in (random.integers(0, 2**32, 300) & ~mask | value).tolist():
            assert set(decode(word).features[False]) <= {"neon"} or decode(word).kind == Kind.UNKNOWN, hex(
                word
            )


@given(st.lists(st.lists(st.integers(0, 8), max_size=2), min_size=1, max_size=8))
def test_a_step_is_unavoidable_just_if_no_exit_is_reached_without_it(graph):
    steps = {place: loading.Step([], "", successors, None, False) for place, successors in enumerate(graph)}

    def exits(without):
        seen, pending = {without}, [0]
        while pending:
            if (place := pending.pop()) not in steps:
                return True
            pending += [] if place in seen else graph[place]
            seen.add(place)
        return False

    assert set(loading._unavoidable(steps, 0)) == {each for each in steps if exits(None) and not exits(each)}


def test_a_wheel_has_its_worst_files_verdict_and_is_never_loaded(build, tmp_path, monkeypatch):
    marks = f'int creat(const char*, int); {AT_LOAD} {{ creat("{tmp_path}/ran", 0600); }}'
    members = {"a/guarded.so": build(GUARDED + marks).read_bytes(), "a/data.txt": b"text"}
    (
        (tmp_path / "numpy.py").write_text("open('ran', 'w')"),
        (tmp_path / "json.py").write_text("open('ran', 'w')"),
    )
    monkeypatch.chdir(tmp_path)
    found = hal.audit(wheel_of(tmp_path / "a.whl", members), OLD)
    assert (found.verdict, found.features, "is no proof" in str(found)) == ("guarded", {"avx2"}, True)
    assert "'vpaddd ymm2,ymm1,ymm0' in wide" in str(found)
    members["a/bin/tool"] = build(f"int main() {{ {WIDE} }}").read_bytes()
    found = hal.audit(wheel_of(tmp_path / "b.whl", members), OLD)
    assert [(each.name, each.verdict) for each in found.files] == [
        ("a/bin/tool", "unsafe"),
        ("a/guarded.so", "guarded"),
    ]
    assert hal.audit(wheel_of(tmp_path / "pure.whl", {"a.py": b""})).verdict == "safe"
    assert not (tmp_path / "ran").exists()


def test_the_command_has_a_line_for_each_machine_and_names_stay_text(build, tmp_path, capsys):
    library = build(f'void f() asm("\\"[red]\\033[2J\\""); void f() {{ {WIDE} }}'.replace("\\033", "\033"))
    wheel = wheel_of(tmp_path / "a.whl", {"a\nsafe\033[0m.so": library.read_bytes()})
    dumps = [dump("rhel7-ivybridge"), dump("zen3")]
    assert main(["audit", str(wheel), "--cpu", *dumps]) == 1
    text = capsys.readouterr().out
    assert text.splitlines()[:2] == [
        f"{wheel} on {dumps[0]}: unsafe, lacks avx2",
        f"{wheel} on {dumps[1]}: safe",
    ]
    assert ("\033" in text, "a\\nsafe\\x1b[0m.so is unsafe" in text, "in [red]\\x1b[2J" in text) == (
        False,
        True,
        True,
    )
    assert main(["audit", "--json", "--cpu", dumps[1], dumps[1], str(library), "missing.so"]) == 2
    (result,) = json.loads(capsys.readouterr().out)
    assert (result["machine"], result["verdict"], result["features"]) == (dumps[1], "safe", [])


def test_other_formats_and_damage_are_refused(build, tmp_path):
    whole = build(GUARDED).read_bytes()
    wheel = wheel_of(tmp_path / "whole.whl", {"a.so": whole}).read_bytes()
    for content, cause in [
        (b"", "it is empty"),
        (b"MZ\x90\0" + bytes(99), "a Windows file"),
        (b"\xcf\xfa\xed\xfe", "a macOS file"),
        (whole[:4000], "damaged"),
        (whole[:18] + b"\x15\0" + whole[20:], "it is for 64-bit PowerPC"),
        (wheel_of(tmp_path / "w.whl", {"a.so": bytes(64) + whole[64:]}).read_bytes(), "a.so is damaged"),
        (whole[:16] + b"\x09\0" + whole[18:], "damaged: its type"),
        (wheel[:-30], "the archive is damaged"),
        (wheel[:400] + bytes(50) + wheel[450:], "the archive is damaged"),
        (wheel_of(tmp_path / "w.whl", {"a.pyd": b"MZ\x90\0"}).read_bytes(), "a.pyd is a Windows file"),
        (
            wheel_of(tmp_path / "w.whl", {"a.so": whole}, compression=zipfile.ZIP_LZMA).read_bytes(),
            "another method",
        ),
        (
            wheel_of(tmp_path / "w.whl", {"a.so": b"\x7fELF" + bytes(70 << 20)}).read_bytes(),
            "swell to 70 MiB",
        ),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            list(worker._read_all(files.contents_of(tmp_path / "file").members))
    with pytest.raises(ValueError, match=f"{tmp_path}: it is not a regular file"):
        hal.audit(tmp_path)
    with pytest.raises(FileNotFoundError):
        hal.audit(tmp_path / "missing")
    with pytest.raises(TypeError, match="cpu must be a Cpu"):
        hal.audit(tmp_path / "file", "zen3")


def test_a_damaged_library_is_read_or_clearly_refused(build):
    content, random, refused = (
        build(f"{GUARDED} {AT_LOAD} {{ run(); }}").read_bytes(),
        np.random.default_rng(0),
        0,
    )
    for trial in range(300):
        spoilt = np.frombuffer(content, np.uint8).copy()
        region = [spoilt[4:64], spoilt[-2000:], spoilt][trial % 3]
        region[random.integers(0, len(region), 1 + len(region) // 300)] = random.integers(0, 256)
        try:
            judge(process.Scan("", [worker.read("", spoilt.tobytes(), lambda _: None)], [], []), OLD)
        except ValueError:
            refused += 1
    assert 0 < refused < 300


def test_time_is_capped(monkeypatch):
    monkeypatch.setattr(process, "SECONDS", 0.001)
    with pytest.raises(ValueError, match="takes more than 0 seconds"):
        hal.audit(Path(sys.executable).resolve())
