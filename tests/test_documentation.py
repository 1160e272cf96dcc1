"""The examples in docstrings and pages run, and print what they say."""

import doctest
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import kernelpick as kp

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "name",
    [
        "_ops.conv",
        "_ops.dynamic",
        "_ops.experts",
        "_ops.nbits",
        "_ops.norms",
        "_ops.products",
        "_ops.qlinear_conv",
        "_ops.quantized_experts",
        "_ops.rounding",
        "_ops.softmaxes",
        "registry.op",
        "registry.options",
        "registry.spec",
        "registry.tracing",
        "registry.verification",
    ],
)
def test_docstrings(name):
    runner, module = doctest.DocTestRunner(), import_module(f"kernelpick.{name}")
    # Spec reports the package as its module, so doctest would not find it by itself.
    for test in doctest.DocTestFinder().find(
        kp.Spec if name == "registry.spec" else module, globs=vars(module)
    ):
        runner.run(test)
    assert (runner.failures, runner.tries > 0) == (0, True)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *[f"docs/{name}.md" for name in ("ops", "convolution", "experts", "norms", "dispatch", "verify")],
    ],
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = [
        part.split("```")[0] for part in (ROOT / page).read_text(encoding="utf-8").split("```python\n")[1:]
    ]
    assert blocks
    before = kp.matmul.kernels
    exec("".join(blocks), {})
    assert kp.matmul.kernels == before


def test_add_a_kernel(tmp_path):
    page = (ROOT / "docs/add-a-kernel.md").read_text(encoding="utf-8")
    (source,), code = (re.findall(f"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("cpp", "python"))
    (tmp_path / "vector.cpp").write_text(source)
    subprocess.run([sys.executable, "-c", "".join(code)], cwd=tmp_path, check=True)


def test_the_public_names():
    assert all(hasattr(kp, name) for name in kp.__all__)
    assert dir(kp) == sorted(kp.__all__)
    assert not hasattr(kp, "nothing")
