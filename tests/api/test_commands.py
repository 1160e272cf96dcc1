"""The commands `kernels`, `explain` and `bench`."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support import KERNELS, normal, run_python

import kernelpick as kp
from kernelpick._cli import main


@pytest.fixture
def run(capsys):
    def run(line, *more):
        return main([*line.split(), *map(str, more)]), *capsys.readouterr()

    return run


def test_kernels(run):
    status, text, _ = run("kernels matmul --json")
    listed = json.loads(text)
    assert (status, [each["name"] for each in listed]) == (0, [kernel.name for kernel in kp.matmul.kernels])
    assert {each["name"] for each in listed if each["runs"]} - {"avx512_bf16"} == {*KERNELS, "numpy"}
    assert all(word in run("kernels")[1] for word in ["matmul", "gemm", "avx512_rows", "portable"])


@pytest.mark.parametrize(
    ("line", "facts"),
    [
        ("matmul 1x576 576x1536", {"m": 1, "k": 576, "n": 1536, "dtype": "float32", "prepacked": False}),
        ("matmul 1000000X1000000X1000000", {"k": 1000000}),
        ("matmul 2x3 --prepack 3x4 bias=4", {"prepacked": True}),
        ("group_norm 1x6x5 3 6", {"groups": 3, "pixels": 5}),
        ("matmul 2x3x4:bf16", {"m": 2, "k": 3, "n": 4, "dtype": "bfloat16"}),
        (
            "matmul 5x2x8 3x8.T:float16 bias=3 activation=gelu",
            {"batch": 5, "trans_b": True, "b_dtype": "float16"},
        ),
        (
            "gemm 8x64 b=32x64 trans_b=true alpha=-0.5 --prepack",
            {"n": 32, "trans_b": True, "prepacked": True},
        ),
        ("conv2d 1x8x5x6.CL 4x8x1x1", {"channels_last": True, "channels": 8, "width": 6}),
        (
            "qlinear_conv2d 1x8x5x6:uint8 0.1 3 4x8x3x3:int8 4 4:int8 0.2 5",
            {"channels_last": False, "outputs": 4},
        ),
    ],
)
def test_explain_reads_the_short_form(run, line, facts):
    status, text, _ = run(f"explain {line} --json")
    assert status == 0
    assert facts.items() <= json.loads(text)["facts"].items()


def test_explain_agrees_with_the_library_here_and_elsewhere(run, tmp_path):
    assert f"-> {kp.matmul.explain(normal(1, 99), normal(99, 99)).chosen}" in run("explain matmul 1x99x99")[1]
    (tmp_path / "old cpu.txt").write_text("flags : lm sse sse2\n")
    explanation = json.loads(run("explain matmul 99x99x99 --json --cpu", tmp_path / "old cpu.txt")[1])
    assert explanation["chosen"] == "portable"
    assert {"name": "avx2", "eligible": False, "reason": "needs avx2 (absent)"} in explanation["candidates"]
    assert run("explain matmul 2x2x2 kernel=numpy")[0] == 1


def test_names_are_shown_as_text(run, register):
    register(kp.matmul, np.dot, name="[red]x[/]", when="dtype != '\x1b[2J'")
    for line in ("kernels", "explain matmul 2x2x2"):
        assert "[red]x[/]" in run(line)[1]
        assert "\x1b" not in run(line)[1]


def test_bench_times_and_checks(run, register):
    status, text, _ = run("bench 5x6x7 --op gemm --dtype f16 --json")
    (result,) = json.loads(text)["results"]
    assert (status, result["m"], result["k"], result["n"], result["agrees"]) == (0, 5, 6, 7, True)
    assert result["ratio"] == pytest.approx(result["numpy_seconds"] / result["seconds"])
    register(kp.matmul, lambda a, b: 0 * a @ b)
    status, text, _ = run("bench 5x6x7")
    assert (status, "mine WRONG" in text) == (1, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("explian", "invalid choice"),
        ("kernels matmull", "did you mean 'matmul'"),
        ("explain matmul 2x3 4x5", "expected b to have 3 rows"),
        ("explain matmul 2by3 3x5", "no shape"),
        ("explain matmul 2x3:float33 3x5", "no numeric type"),
        ("explain matmul 2x3", "missing the argument 'b'"),
        ("explain matmul 2x3 3x5 5", "at most 2"),
        ("explain matmul 2x3 3x5 b=3x5", "twice"),
        ("explain matmul 2x3 3x5 kernel=fast", "no kernel named"),
        ("explain matmul 2x3 3x5 --cpu missing.txt", "missing.txt"),
        ("explain matmul 2x3x4 activation={[1]:2}", "activation must be"),
        ("explain matmul 2x3x4 cpu=x", "no parameter 'cpu'"),
        ("explain matmul 2x3x4 --fast", "unrecognized"),
        ("explain matmul 2x3x4 bias=4 --json bias=5", "bias is given twice"),
        ("explain matmul 2x3x4 kernel=numpy kernel=portable", "kernel is given twice"),
        ("explain matmul 2x3x4 --cpu a --cpu=b", "--cpu takes one value"),
        ("explain matmul 2x3x4 --cpu=", "No such file"),
        ("kernels --cpu a --cp b", "--cpu takes one value"),
        ("tune --trace a --trace b", "--trace takes one value"),
        ("bench --op matmul --op gemm", "--op takes one value"),
        ("bench --dtype f32 --dtype f16", "--dtype takes one value"),
        ("bench --threads 1 --threads 2", "--threads takes one value"),
        ("bench 4x4 --threads 1 --threads 1", "three sizes"),
        ("bench 4x4", "three sizes"),
        ("bench --threads 0", "from 1 to"),
        ("bench --dtype int8", "--dtype"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(run, line, message):
    status, text, errors = run(line)
    assert (status, text, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_new_writes_a_package_that_works_as_it_stands(run, tmp_path):
    folder = tmp_path / "some place" / "my-kernels"
    status, text, _ = run("new", folder)
    assert (status, f"pip install --editable '{folder}[develop]'" in text) == (0, True)
    code = f"""
        import sys; sys.path.append({str(folder / "src")!r})
        from my_kernels import axpy
        from kernelpick._cli import main
        assert (axpy(a, a, alpha=2) == 3).all() and kp.verify(axpy)
        sys.exit(main("explain my_kernels.axpy 9 9 alpha=2".split()))
    """
    result = run_python(code)
    assert (result.returncode, "size=9" in result.stdout) == (0, True), result.stderr
    for name, message in [("my-kernels", "not empty"), ("2fast", "cannot name"), ("json", "clash")]:
        status, _, errors = run("new", folder.with_name(name))
        assert (status, message in errors) == (2, True)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize(
    "name",
    ["Numpy", "rich", "Kernelpick", "ML--dtypes", "Py_CPUinfo", "cpuinfo", "PyTest", "ASV-runner", "JSON"],
)
def test_new_refuses_the_name_of_another_package(run, tmp_path, name):
    status, _, errors = run("new", tmp_path / name)
    assert (status, "clash" in errors, list(tmp_path.iterdir())) == (2, True, [])


def test_new_can_make_its_own_installed_package_again(run, tmp_path, monkeypatch):
    assert run("new", tmp_path / "first" / "my-own")[0] == 0
    record = tmp_path / "first/my-own/src/my_own-0.1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: my-own\nVersion: 0.1.0\n")
    (record / "entry_points.txt").write_text("[kernelpick.plugins]\nmy_own = my_own\n")
    monkeypatch.syspath_prepend(record.parent)
    assert "uninstall that first" in run("new", tmp_path / "my-own")[2]  # as if it came from an index
    (record / "direct_url.json").write_text('{"url": "file:///my-own", "dir_info": {"editable": true}}')
    assert run("new", tmp_path / "My_Own")[0] == 2
    assert run("new", tmp_path / "my-own")[0] == 0


def test_as_a_module():
    result = subprocess.run(
        [sys.executable, "-m", "kernelpick", "info", "--json"], capture_output=True, check=True
    )
    assert kp.hal.parse(result.stdout) == kp.cpu()
