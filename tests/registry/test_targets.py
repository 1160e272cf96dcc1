"""KP_KERNEL_FOR_EACH_TARGET: one body, and a kernel for each target."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import kernel_of, normal, run_python
from support.compilers import FOR_ARM, compilers, require, use

import kernelpick as kp
import kernelpick.testing
from kernelpick._cli import main
from kernelpick.registry.plugins.targets import TARGETS
from kernelpick.registry.verification.libraries import verify_file

ROOT = Path(__file__).parents[2]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only ELF files are read")

# The width as a template in a lambda on a worker sees it.
WIDTH = """
#include <kernelpick/kernel.h>

template <class T> T width() { return kp::kVectorBytes; }
static kp_status run(const kp_call& call) {
  kp::parallel_for(kp::element_count(*call.out), call.threads,
                   [&](kp::Index i) { kp::data<float>(*call.out)[i] = width<float>(); });
  return KP_DONE;
}
"""
HASWELL = "avx2 fma f16c bmi1 bmi2 avx sse4_2 sse4_1 ssse3 pni sse2 sse"


@pytest.fixture
def load(tmp_path, define):
    def with_fields(before="", after="", more=""):
        op = define(lambda x: kp.Spec(x.shape, x.dtype))
        declaration = (
            f'KP_KERNEL_FOR_EACH_TARGET(.op = "{op.name}", .name = "w", {before} KP_RUN(run) {after});'
        )
        (tmp_path / "width.cpp").write_text(f"{WIDTH}{more}\n{declaration}")
        kp.load_plugin(tmp_path / "width.cpp")
        return op

    return with_fields


def runnable(op):
    return [each.name for each in op.explain(normal(3)).candidates if each.eligible]


def test_every_machine_lists_each_target_and_runs_its_best(load):
    op = load()
    assert {each.name: (each.needs, each.priority) for each in op.kernels} == {
        "w_baseline": ("", 200),
        "w_avx2": ("avx2 and fma and f16c and bmi1 and bmi2", 250),
        "w_avx512": ("avx512f and avx512vl and avx512bw and avx512dq and avx512cd and bmi1 and bmi2", 270),
        "w_dotprod": ("dotprod", 240),
        "w_sve": ("sve", 260),
    }
    for name in runnable(op):
        assert (op(normal(99), kernel=name) == {"w_avx2": 32, "w_avx512": 64}.get(name, 16)).all()
    assert kernel_of(op, normal(3)) == runnable(op)[0]
    for dump, best in [
        ("flags : sse sse2", "w_baseline"),
        (f"flags : {HASWELL}", "w_avx2"),
        (f"flags : {HASWELL} avx512f avx512cd", "w_avx2"),
        (f"flags : {HASWELL} avx512f avx512cd avx512vl avx512bw avx512dq", "w_avx512"),
        ("Features : fp asimd", "w_baseline"),
        ("Features : fp asimd asimddp", "w_dotprod"),
        ("Features : fp asimd asimddp sve", "w_sve"),
    ]:
        assert op.explain(normal(3), cpu=kp.hal.parse(dump)).chosen == best


def test_the_author_may_name_targets_and_ask_for_more(load):
    op = load('.needs = "not sme", .priority = 10,', ', .targets = "baseline sve256"')
    assert [(each.name, each.needs, each.priority) for each in op.kernels] == [
        ("w_sve256", "sve and sve_bits == 256 and (not sme)", 80),
        ("w_baseline", "not sme", 10),
    ]


@pytest.mark.parametrize(
    ("before", "after", "more", "cause"),
    [
        ("", ', .targets = "avx3"', "", "no target is named 'avx3'"),
        (
            "",
            "",
            "#if defined(__AVX2__) || defined(__ARM_FEATURE_DOTPROD)\n#error no\n#endif",
            "for the target (avx2|dotprod), ",
        ),
    ],
)
def test_mistakes_name_their_cause(load, before, after, more, cause):
    with pytest.raises(ValueError, match=cause):
        load(before, after, more)


@pytest.mark.skipif(not kp.cpu().has("avx2", "bmi2"), reason="only a library that can run here is compared")
def test_a_declaration_may_not_depend_on_the_target(load):
    with pytest.raises(ValueError, match="avx2's differs in 'when'"):
        load('.when = kp::kVectorBytes == 16 ? "" : "False",', ', .targets = "avx2"')


def test_a_library_finds_its_targets_beside_it(tmp_path, define, capsys):
    op, source = define(lambda x: kp.Spec(x.shape, x.dtype)), tmp_path / "width.cpp"
    source.write_text(f'{WIDTH}KP_KERNEL_FOR_EACH_TARGET(.op = "{op.name}", .name = "w", KP_RUN(run));')
    stale = tmp_path / "out/width.sse4_2.so"
    stale.parent.mkdir(), stale.touch()
    assert main(["compile", str(source), str(tmp_path / "out/width.so")]) == 0
    written = [Path(line) for line in capsys.readouterr().out.splitlines()]
    assert (set(written), len(written)) == (set(stale.parent.iterdir()), 3)
    written[0].unlink()
    kernels = kp.load_plugin(tmp_path / "out/width.so")
    assert [each.built for each in kernels].count(True) == 2
    assert any(f"{written[0].name} is missing" in each._not_built for each in kernels)
    for words in (
        [source, source],
        [written[1], tmp_path / "x.so"],
        [tmp_path / "none.cpp", tmp_path / "x.so"],
    ):
        assert main(["compile", *map(str, words)]) == 2
    assert source.read_text().startswith(WIDTH)


@on_linux
@pytest.mark.skipif(kp.cpu().arch != "x86_64", reason="the source is for x86-64")
def test_a_targets_initialisers_must_keep_to_its_needs(tmp_path):
    (tmp_path / "k.cpp").write_text(f"""{WIDTH}
        #ifdef __AVX2__
        static int x = [] {{ asm volatile("vaddps %zmm0, %zmm1, %zmm2"); return 1; }}();
        #endif
        KP_KERNEL_FOR_EACH_TARGET(.op = "any", .name = "w", .needs = "avx512f", KP_RUN(run));
    """)
    (report,) = verify_file(tmp_path / "k.cpp")
    (failed,) = (each for each in report.kernels if each.status == "failed")
    assert (failed.name, "on every CPU of the target avx2" in failed.reason) == ("w_avx2", True)


def test_compile_refuses_a_bad_needs(tmp_path, capsys):
    (tmp_path / "k.cpp").write_text(
        f'{WIDTH}KP_KERNEL(.op = "any", .name = "w", .needs = "avx3", KP_RUN(run));'
    )
    assert main(["compile", str(tmp_path / "k.cpp"), str(tmp_path / "k.so")]) == 2
    assert ("avx3" in capsys.readouterr().err, (tmp_path / "k.so").exists()) == (True, False)


def test_pytest_gets_each_kernel_and_why_it_is_skipped(load):
    op = load()
    parameters = kernelpick.testing.kernels(op)
    assert [each.values for each in parameters] == [(each.name,) for each in op.kernels]
    assert [each.id for each in parameters if not each.marks] == runnable(op)
    assert all(mark.kwargs["reason"].startswith("needs") for each in parameters for mark in each.marks)
    with pytest.raises(TypeError, match="must be an op"):
        kernelpick.testing.kernels("matmul")


@pytest.fixture
def package(tmp_path, capsys):
    assert main(["new", str(tmp_path / "mine")]) == 0
    capsys.readouterr()
    return tmp_path / "mine"


def registers_in(library, objdump):
    """By binutils, which owes nothing to `verify`."""
    listing = subprocess.run([objdump, "-d", library], capture_output=True, text=True, check=True).stdout
    marks = {"zmm": "mulps .*%zmm", "ymm": "mulps .*%ymm", "neon": r"fmul\sv\d+\.4s", "sve": r"fmul\sz\d+\.s"}
    return {name for name, pattern in marks.items() if re.search(pattern, listing)}


@on_linux
@pytest.mark.parametrize("compiler", compilers("clang++", *FOR_ARM))
def test_the_scaffolds_loop_gets_each_targets_registers(package, compiler, monkeypatch, tmp_path):
    use(compiler, monkeypatch)
    assert main(["compile", str(package / "src/mine/kernels.cpp"), str(tmp_path / "k.so")]) == 0
    objdump = "aarch64-linux-gnu-objdump" if compiler in FOR_ARM else "objdump"
    is_arm = compiler in FOR_ARM or kp.cpu().arch == "aarch64"
    wanted = (
        {"k": "neon", "k.dotprod": "neon", "k.sve": "sve"} if is_arm else {"k.avx2": "ymm", "k.avx512": "zmm"}
    )
    for name, register in wanted.items():
        assert register in registers_in(tmp_path / f"{name}.so", objdump)
    assert registers_in(tmp_path / "k.so", objdump) <= {"neon"}


@on_linux
@pytest.mark.thorough
@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("compiler", ["usual", "clang++", *FOR_ARM])
def test_every_target_keeps_to_its_needs(compiler, level, monkeypatch, tmp_path):
    use(compiler, monkeypatch, f"{level} -Wall -Werror")
    source = (
        (ROOT / "tests/samples/ordinary_kernel.cpp").read_text().replace("ALL_TARGETS", " ".join(TARGETS))
    )
    (tmp_path / "all.cpp").write_text(source)
    (report,) = verify_file(tmp_path / "all.cpp")
    assert [each.status for each in report.kernels].count("passed") == 7, report
    assert report, report


@on_linux
@pytest.mark.thorough
@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("compiler", ["usual", "clang++", *FOR_ARM])
@pytest.mark.parametrize(
    "source", ["examples/search/kernelpick_search/kernels.cpp", "tests/samples/own_ops.cpp"]
)
def test_hand_written_kernels_pass(source, compiler, level, monkeypatch):
    use(compiler, monkeypatch, level)
    for report in verify_file(ROOT / source):
        assert report, report


@on_linux
@pytest.mark.thorough
@pytest.mark.parametrize("compiler", ["usual", "clang++", "aarch64-linux-gnu-g++"])
def test_the_recipe_for_highway(package, compiler, monkeypatch, tmp_path):
    require(Path("/usr/include/hwy").is_dir(), "libhwy-dev")
    source = package / "src/mine/kernels.cpp"
    source.write_text((ROOT / "examples/highway/kernels.cpp").read_text().replace("my_kernels", "mine"))
    use(compiler, monkeypatch)
    assert main(["compile", str(source), str(tmp_path / "k.so")]) == 0
    assert all(verify_file(tmp_path / "k.so"))
    objdump = "aarch64-linux-gnu-objdump" if compiler in FOR_ARM else "objdump"
    wanted = (
        {"k.dotprod": "neon", "k.sve": "sve"} if compiler in FOR_ARM else {"k.avx2": "ymm", "k.avx512": "zmm"}
    )
    for name, register in wanted.items():
        assert register in registers_in(tmp_path / f"{name}.so", objdump)
    if compiler not in FOR_ARM:
        assert_its_tests_pass(package, package / "src")


def assert_its_tests_pass(package, site, **environment):
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tests"],
        cwd=package,
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, " passed" in result.stdout) == (0, True), result.stdout + result.stderr


@on_linux
def test_a_wheel_needs_no_compiler(package, tmp_path):
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        tmp_path,
        package,
    ]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("mine-0.1.0-py3-none-linux_*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert_its_tests_pass(package, tmp_path / "site", CXX="no-such-compiler")
    result = run_python(
        f"""
        import sys; sys.path.append({str(tmp_path / "site")!r})
        kp.matmul(a, a)
        assert (sys.modules["mine"].axpy(a, a) == 2).all()
        assert "kernelpick.registry.plugins.compiler" not in sys.modules
        """
    )
    assert (result.returncode, result.stderr) == (0, "")
