"""A user's source file is compiled for the emulated CPU, which refuses just what its profile lacks."""

from pathlib import Path

import numpy as np
import pytest
from emulated_support import PROFILE

import kernelpick as kp


@pytest.mark.skipif(PROFILE.arch != "aarch64", reason="the plug-in is for Arm")
def test_verify_finds_the_instructions_that_the_cpu_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    op = kp.define_op(
        "tests.copy",
        lambda x: kp.Spec(x.shape, x.dtype),
        reference=lambda x: x.astype(float),
        cases=[(np.float32([3]),)],
    )
    kp.load_plugin(Path(__file__).with_name("one_instruction.cpp"))
    verdicts = {
        each.name: "illegal" if "SIGILL" in (each.reason or "") else each.status
        for each in kp.verify(op).kernels
    }
    assert verdicts == {
        name: "passed" if name in PROFILE.features.split() else "illegal"
        for name in ("dotprod", "i8mm", "sve", "sme", "sme2")
    }
