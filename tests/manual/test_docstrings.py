"""The examples in docstrings run, and print what they say."""

import doctest
from importlib import import_module

import pytest

import kernelpick as kp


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
