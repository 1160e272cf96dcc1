"""What programs and plug-ins may rely on. The samples only ever grow."""

import inspect
import os
import pickle
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import kernel_of

import kernelpick as kp

SAMPLES = Path(__file__).parents[1] / "samples"
RELEASED = [line.partition("(") for line in (SAMPLES / "interface.txt").read_text().splitlines()]

_one = np.ones((1, 1), np.float32)


def objects():
    with kp.trace() as calls:
        kp.matmul(_one, _one)
    explanation = kp.matmul.explain(_one, _one)
    return {
        "kp": kp,
        "cpu": kp.cpu(),
        "op": kp.matmul,
        "kernel": kp.matmul.kernels[0],
        "prepacked": kp.matmul.prepack(b=_one),
        "explanation": explanation,
        "candidate": explanation.candidates[0],
        "bound": kp.matmul.bind(_one, _one),
        "calls": calls,
        "call": calls[0],
    }


def test_every_public_name_is_in_the_sample():
    names = {f"kp.{name}" for name in kp.__all__} | {f"kp.hal.{name}" for name in kp.hal.__all__}
    names |= {f"kp.onnxruntime.{name}" for name in kp.onnxruntime.__all__}
    names |= {f"kp.testing.{name}" for name in kp.testing.__all__}
    assert names <= {name for name, _, _ in RELEASED}
    assert dir(kp) == sorted(kp.__all__)
    assert not hasattr(kp, "nothing")


@pytest.mark.parametrize(("name", "bracket", "rest"), RELEASED, ids=[name for name, _, _ in RELEASED])
def test_a_released_name_takes_the_same_calls(name, bracket, rest):
    value = eval(name, objects())
    if not bracket:
        return
    then = inspect.signature(eval(f"lambda {rest.removesuffix(')')}: None")).parameters
    now = inspect.signature(value).parameters
    for place, old in enumerate(then.values()):
        new = now[old.name]
        assert new.kind == old.kind, old
        assert old.default in (..., old.empty) or new.default == old.default, old
        assert old.kind > old.POSITIONAL_OR_KEYWORD or list(now).index(old.name) == place, old
    assert all(each.default is not each.empty for each in now.values() if each.name not in then)


def test_a_spec_and_a_function_as_the_first_release_pickled_them():
    spec, quantize = pickle.loads((SAMPLES / "objects_v1.pickle").read_bytes())
    assert repr(spec) == "Spec((2, 3), 'float32', m=2)"
    assert quantize.func is kp.quantize


def test_a_plugin_of_interface_version_1(tmp_path):
    library = tmp_path / "version1.so"
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-x", "c", "-shared", "-fPIC", "-Wall", "-Werror"]
    subprocess.run([*compiler, SAMPLES / "plugin_v1.c", "-o", library], check=True)
    a, b = np.arange(6, dtype=np.float32)[:, None], np.float32([[2, 3]])
    kp.load_plugin(library)
    try:
        assert kernel_of(kp.matmul, a, b) == "version1"
        np.testing.assert_array_equal(kp.matmul(a, b, bias=np.ones(2)), a * b + 1)
    finally:
        kp.matmul.unregister("version1")
