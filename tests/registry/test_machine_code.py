"""`verify` reads a plug-in's machine code, and holds it against the kernel's needs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import normal, run_python
from support.compilers import FOR_ARM, compilers, use

import kernelpick as kp
from kernelpick._cli import main
from kernelpick.hal.features import X86, with_prerequisites
from kernelpick.registry.kernels.predicates import Predicate
from kernelpick.registry.verification.libraries import verify_file
from kernelpick.registry.verification.needs import guarantees

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only ELF files are read")
on_x86 = pytest.mark.skipif(kp.cpu().arch != "x86_64", reason="the source is for x86-64")

PLANTED = Path(__file__).parents[1] / "samples/planted_faults.cpp"
ZMM = 'asm volatile("vaddps %zmm0, %zmm1, %zmm2")'


def copy_op(name):
    return kp.define_op(name, lambda x: kp.Spec(x.shape, x.dtype), reference=np.float64, cases=[(normal(9),)])


def assert_just_the_faults_fail(verdicts):
    assert len(verdicts) >= 50
    for each in verdicts:
        feature, is_faulty, way = each.name.partition("__")
        named = rf"'\w+.*' in .*{'helper<' if way.startswith('in_') else ''}.* uses {feature}, "
        if way == "in_table":  # which of its functions is called is not known
            assert (
                each.status != "failed",
                bool(re.search(f"{named}and is in a table", each.unchecked[0])),
            ) == (True, True)
        elif is_faulty:
            assert (each.status, bool(re.search(f"{named}which needs=", each.reason))) == ("failed", True), (
                each
            )
        else:
            assert each.status != "failed", each
        assert bool(each.unchecked) == each.name.endswith("in_table"), each


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("compiler", compilers("clang++", *FOR_ARM))
def test_each_planted_fault_is_found_and_nothing_else(compiler, level, monkeypatch):
    use(compiler, monkeypatch, level)
    (report,) = verify_file(PLANTED)
    assert_just_the_faults_fail(report.kernels)
    assert ("sme2__intrinsics" in str(report)) or compiler != "zig"


def test_verify_fails_them_whether_or_not_they_can_run(monkeypatch):
    use("usual", monkeypatch, "-O3")
    op = copy_op("tests.planted")
    kp.load_plugin(PLANTED)
    with kp.options(disable=["sse2", "neon"]):
        report = kp.verify(op)
    assert {each.status for each in report.kernels} == {"failed", "skipped"}
    assert_just_the_faults_fail(report.kernels)


@pytest.fixture
def verdict(tmp_path, define):
    """Of a kernel that copies, after a statement that it never runs."""

    def load(statement="", before="", fields="", library=None):
        op = define(
            lambda x: kp.Spec(x.shape, x.dtype),
            reference=np.float64,
            cases=[(normal(9),)],
            packs=["x"] * ("layout" in fields),
        )
        source = tmp_path / "kernel.cpp"
        source.write_text(f"""
            #include <kernelpick/kernel.h>
            {before}
            static kp_status run(const kp_call& call) {{
              if (call.threads > 1 << 20) {{ {statement}; }}
              __builtin_memcpy(call.out->data, kp::argument(call, 0).data, 9 * sizeof(float));
              return KP_DONE;
            }}
            KP_KERNEL(.op = "{op.name}", .name = "mine", {fields} KP_RUN(run));
        """)
        if library:
            assert main(["compile", str(source), str(tmp_path / "kernel.so")]) == 0
            library(tmp_path / "kernel.so")
        kp.load_plugin(tmp_path / "kernel.so" if library else source)
        load.op = op
        return kp.verify(op).kernels[0]

    return load


@on_x86
def test_the_reason_names_the_instruction_the_function_and_the_feature(verdict):
    found = verdict(
        "wide(1)", f"namespace mine {{ [[gnu::noinline]] void wide(int) {{ {ZMM}; }} }} using mine::wide;"
    )
    reason = "'vaddps zmm2,zmm1,zmm0' in mine::wide uses avx512f, which needs='' does not ensure"
    assert (found.status, found.reason.partition(" (reached from kp_status kp::entry<")[0]) == (
        "failed",
        reason,
    )


@on_x86
@pytest.mark.parametrize("operator", ["/", "/=", "!="])
def test_an_operator_is_not_taken_for_the_runtimes(verdict, operator):
    before = f"struct V {{}} v; [[gnu::noinline]] void operator{operator}(V&, V&) {{ {ZMM}; }}"
    assert f"in operator{operator}(V&, V&) uses avx512f" in verdict(f"v {operator} v", before).reason


@on_x86
def test_a_stripped_library_is_read_too(verdict):
    strip = lambda path: subprocess.run(["strip", path], check=True)  # noqa: E731
    found = verdict("wide()", f"[[gnu::noinline]] static void wide() {{ {ZMM}; }}", library=strip)
    assert re.match("'vaddps.* in the function at 0x[0-9a-f]+ uses avx512f", found.reason)


@on_x86
def test_what_runs_on_every_cpu_must_be_baseline_code(verdict):
    at_load = f"volatile int flag; static int x = [] {{ if (flag) {ZMM}; return 1; }}();"
    assert "as the library is loaded" in verdict(before=at_load, fields='.needs = "avx512f",').reason
    layout = f"""
        static kp_status move(const kp_call&) {{ {ZMM}; return KP_DONE; }}
        static size_t bytes(const kp_call*) {{ return 1; }}
        static const kp_layout kLayout{{sizeof(kp_layout), "a", bytes, kp::entry<move>, kp::entry<move>}};
    """
    assert (
        "a layout's functions"
        in verdict(before=layout, fields='.needs = "avx512f", .layout = &kLayout,').reason
    )


@on_x86
@pytest.mark.parametrize(
    ("statement", "before", "gap"),
    [
        ("hook()", "void (*volatile hook)();", "where the indirect calls in .*run"),
        (f'if (__builtin_cpu_supports("avx512f")) {ZMM}', "", "'vaddps.* after a question to the CPU"),
        (
            "clones()",
            '[[gnu::target_clones("avx2", "default")]] void clones() { asm(""); }',
            "clones.*chosen by the loader",
        ),
        (
            "",
            f"volatile int flag; struct S {{ ~S() {{ if (flag) {ZMM}; }} }} s;",
            "S::~S uses avx512f, and has its address taken",
        ),
        ('asm volatile("rdtscp")', "", "RDTSCP, which is no feature that kernelpick detects"),
        ('asm volatile(".byte 0x06")', "", "an instruction in .* does not know"),
    ],
)
def test_the_report_says_what_was_not_checked(verdict, statement, before, gap):
    found = verdict(statement, before)
    assert found.status == "passed"
    assert re.search(f"Not checked in mine: .*{gap}", str(kp.verify(verdict.op)))
    assert (main(["verify", verdict.op.name]), main(["verify", verdict.op.name, "--strict"])) == (0, 1)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("code", "gap"),
    [
        (".inst 0x80810000", "'fmopa za0.s"),
        ("cbz x0, 1f; .inst 0xd503477f; 1: .inst 0x04e0e3ff", "'cntd xzr"),  # SMSTART on one path
        ("b 1f; .word 0x4e82a420; 1:", None),  # SMMLA as data
    ],
)
def test_doubts_about_streaming_mode_and_data_in_code(code, gap, monkeypatch, tmp_path):
    use("aarch64-linux-gnu-g++", monkeypatch)
    (tmp_path / "k.cpp").write_text(f"""
        #include <kernelpick/kernel.h>
        static kp_status run(const kp_call&) {{ asm volatile("{code}"); return KP_DONE; }}
        KP_KERNEL(.op = "any", .name = "mine", .needs = "sme", KP_RUN(run));
    """)
    (found,) = verify_file(tmp_path / "k.cpp")[0].kernels
    assert (found.status, [gap in each for each in found.unchecked]) == ("passed", [True] * bool(gap))


def test_the_header_and_the_system_libraries_leave_no_gap(verdict):
    uses = 'kp::Scratch(kp::integer(call, 0)); KP_LOG_INFO("%f", std::sin(kp::real(call, 0)));'
    uses += "std::vector<int>(call.threads).push_back(1)"
    found = verdict(uses, "#include <cmath>\n#include <vector>")
    assert (found.status, found.unchecked) == ("passed", ())


def test_a_call_into_another_library_is_a_gap(verdict, tmp_path, monkeypatch):
    (tmp_path / "other.cpp").write_text("void theirs() {}")
    subprocess.run(["c++", "-shared", "-fPIC", "other.cpp", "-o", "libother.so"], cwd=tmp_path, check=True)
    monkeypatch.setenv("CXXFLAGS", f"-Wl,--no-as-needed -L{tmp_path} -lother -Wl,-rpath,{tmp_path}")
    found = verdict("theirs()", '[[gnu::visibility("default")]] void theirs();')
    assert found.unchecked == ("theirs, whose code is in another library or is chosen by the loader",)


def test_a_library_that_has_changed_is_not_taken_for_the_loaded_one(verdict, tmp_path):
    assert verdict(library=lambda _: None).unchecked == ()
    (tmp_path / "kernel.so").unlink()
    assert "cannot be read" in kp.verify(verdict.op).kernels[0].unchecked[0]
    (tmp_path / "kernel.so").write_bytes(b"another")
    assert "has changed since it was loaded" in kp.verify(verdict.op).kernels[0].unchecked[0]


def test_without_the_extra_the_report_says_so(tmp_path):
    assert main(["new", str(tmp_path / "plain")]) == 0
    result = run_python(f"""
        import sys; sys.path.append({str(tmp_path / "plain/src")!r}); sys.modules["elftools"] = None
        from plain import axpy
        report = kp.verify(axpy, "loop_baseline")
        print(bool(report), report)
    """)
    assert re.match(
        r"(?s)True.*Not checked in loop_baseline: its machine code, since the extra 'audit'", result.stdout
    ), result.stderr


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("planted") / "planted.so"
    assert main(["compile", str(PLANTED), str(path)]) == 0
    return path


def test_the_command_reads_a_file_without_its_op(library, capsys):
    capsys.readouterr()
    assert main(["verify", "--code", str(library), "--json"]) == 1
    (report,) = json.loads(capsys.readouterr().out)
    assert {each["status"] for each in report["kernels"]} == {"passed", "failed"}
    for words, cause in [
        ([__file__], "not an ELF file"),
        (["/bin/sh"], "lists no kernels"),
        ([str(library), "matmul"], "neither"),
    ]:
        assert (main(["verify", "--code", *words]), cause in capsys.readouterr().err) == (2, True)


def test_a_damaged_library_is_read_or_clearly_refused(library, tmp_path):
    content, random, refused = library.read_bytes(), np.random.default_rng(0), 0
    for trial in range(45):
        spoilt = np.frombuffer(content, np.uint8).copy()
        region = [spoilt[4:64], spoilt[-2000:], spoilt][
            trial % 3
        ]  # the header, the table of sections, anywhere
        region[random.integers(0, len(region), 1 + len(region) // 500)] = random.integers(0, 256)
        (tmp_path / "spoilt.so").write_bytes(spoilt.tobytes())
        try:
            verify_file(tmp_path / "spoilt.so")
        except ValueError:
            refused += 1
    assert 0 < refused < 45


NAMES = ["avx", "avx2", "fma", "avx512f", "avx512vl", "bmi2"]
expressions = st.recursive(
    st.sampled_from([*NAMES, "neon"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
    max_leaves=5,
)


@given(expressions, st.sampled_from(NAMES))
def test_a_feature_is_ensured_just_if_no_cpu_without_it_is_let_in(text, feature):
    subsets = ([name for place, name in enumerate(NAMES) if bits >> place & 1] for bits in range(64))
    cpus = [with_prerequisites("x86_64", each) for each in subsets]
    let_in = [cpu for cpu in cpus if eval(text, {"neon": False} | {name: name in cpu for name in X86})]
    assert guarantees(Predicate.over_features(text), "x86_64", feature) == all(
        feature in cpu for cpu in let_in
    )
