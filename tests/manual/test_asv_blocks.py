"""The shell blocks that end in asv work for someone who starts from nothing."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from manual_support import ROOT, blocks

import kernelpick as kp
from kernelpick._cli import main

KERNELS = "kernels_cpp/ops/matmul/kernels.cpp"


def script_of(page):
    return "".join(blocks(page, "sh"))


@pytest.fixture
def shell(tmp_path):
    """Runs a script with no terminal and none of the user's git settings, and returns its output."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")

    def run(script, folder):
        result = subprocess.run(
            # `set -e` alone would let the first commands of `a && b` fail.
            ["bash", "-c", "".join(f"{line} || exit\n" for line in script.splitlines())],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == 0, result.stdout
        return result.stdout

    return run


def stored(folder, commit, benchmark):
    """A commit's values of one benchmark, by kernel, after checking that they carry the CPU's features."""
    (file,) = folder.glob(f".asv/results/*/{commit[:8]}-*.json")
    data = json.loads(file.read_text())
    features = " ".join(value for name, value in data["params"].items() if name.startswith("features_"))
    assert set(features.split()) == kp.cpu().features
    values, (kernels, *_) = data["results"][benchmark][:2]
    width = len(values) // len(kernels)
    return {name.strip("'"): values[index * width :][:width] for index, name in enumerate(kernels)}


def test_new_prints_the_manuals_steps(tmp_path, capsys):
    folder = tmp_path / "some place" / "my-kernels"
    assert main(["new", str(folder)]) == 0
    printed = [line.strip() for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    manual = script_of("add-a-kernel").replace("'my-kernels/[develop]'", shlex.quote(f"{folder}[develop]"))
    manual = manual.replace("my-kernels/", shlex.quote(str(folder)))
    assert printed == manual.splitlines()[1:]


@pytest.mark.slow
def test_from_the_wheel_to_a_tracked_kernel(tmp_path, shell):
    home, python = tmp_path / "a new user", shlex.quote(sys.executable)
    home.mkdir()
    shell(f"{python} -m pip wheel --no-build-isolation --no-deps -w . {shlex.quote(str(ROOT))}", home)
    activate = "source venv/bin/activate\n"
    shell(f"{python} -m venv venv\n{activate}pip install ./*.whl", home)

    output = shell(activate + script_of("add-a-kernel"), home)
    package = home / "my-kernels"
    assert "Collecting kernelpick" not in output
    assert shell("git status --short", package) == ""
    times = stored(package, shell("git rev-parse HEAD", package), "kernels.Axpy.time_call")
    assert list(times) == [
        "auto",
        *(f"loop_{each}" for each in ("avx2", "avx512", "baseline", "dotprod", "sve")),
    ]
    assert all(time > 0 for time in times["auto"] + times["loop_baseline"])
    assert list(package.glob("dist/my_kernels-*-py3-none-*.whl"))
    assert list(package.glob(".asv/html/graphs/**/kernels.Axpy.time_call.json"))


@pytest.mark.slow
def test_run_compare_and_publish(tmp_path, shell):
    clone = tmp_path / "a new clone"
    clone.mkdir()
    # The objects spare `tools/setup` a build. Copies keep their times, so stale ones are compiled again.
    ignored = shutil.ignore_patterns(".*venv", ".git", ".asv", "__*__", "*.egg-info", "*.so", ".*_cache")
    shutil.copytree(ROOT, clone, ignore=ignored, dirs_exist_ok=True)
    for each in set(clone.glob("build/*")) - {clone / "build/objects", clone / "build/bindings.cpp"}:
        shutil.rmtree(each)

    # The first commit lacks some kernels, and its portable one is slower than any noise could make it.
    source = (clone / KERNELS).read_text()
    start = "Path by_shape(const Product& product) {"
    assert start in source
    slowed = "#include <unistd.h>\n" + source.replace(start, f"{start} usleep(100000);")
    (clone / KERNELS).write_text(slowed.replace('KP_GEMM_KERNEL("avx2', '// KP_GEMM_KERNEL("avx2'))
    shell("git init\nmkdir -p .git/info", clone)
    # Only matmul is measured. These x86 kernels of other ops are slow to compile.
    (clone / ".git/info/exclude").write_text("kernels_cpp/ops/**/avx*\n")
    shell("git add .\ngit commit -m slow", clone)
    (clone / KERNELS).write_text(source)
    shell("git checkout --detach\ngit add .\ngit commit -m fast", clone)
    slow, fast = shell("git rev-parse HEAD~1 HEAD", clone).split()

    assert "rows ran on both commits" in shell(script_of("track-performance"), clone)
    assert shell("git status --short", clone) == ""
    assert list(clone.glob("asv_bench/.asv/html/graphs/**/kernels.matmul.time_call.json"))
    for commit, least in [(slow, 0.1), (fast, 0)]:  # the sleep shows that the row is the right kernel's
        assert min(stored(clone / "asv_bench", commit, "kernels.matmul.time_call")["portable"]) > least
