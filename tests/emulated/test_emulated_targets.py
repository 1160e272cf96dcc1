"""The scaffold's one loop runs on each CPU, as the best of its targets, and nothing wider runs at load."""

import runpy

import numpy as np
import pytest
from emulated_support import PROFILE
from support import kernel_of, normal

import kernelpick as kp
from kernelpick._cli import main

BEST = {
    "Nehalem": "baseline",
    "Haswell": "avx2",
    "Haswell,-xsave": "baseline",
    "neon": "baseline",
    "dotprod": "dotprod",
    "sve": "sve",
    "sve2": "sve",
    "sme2-nosve": "dotprod",
}

MORE = """
// Each target's library runs an instruction of its own as it is loaded.
static const int kAtLoad = [] {
#if defined(__AVX512F__)
  asm volatile("vaddps %zmm0, %zmm0, %zmm0");
#elif defined(__AVX2__)
  asm volatile("vpaddd %ymm0, %ymm0, %ymm0");
#elif defined(__ARM_FEATURE_SVE)
  asm volatile("cntd xzr");
#elif defined(__ARM_FEATURE_DOTPROD)
  asm volatile("sdot v0.4s, v0.16b, v0.16b" ::: "v0");
#endif
  return 0;
}();
KP_KERNEL_FOR_EACH_TARGET(.op = "mine.axpy", .name = "fixed", .when = "dtype == 'float32'", .priority = 0,
                          .takes = "alpha", KP_RUN(loop), .targets = "sve256");
"""


@pytest.mark.skipif(PROFILE.name not in BEST, reason="another profile chooses the same target")
def test_the_scaffold_runs_its_best_target(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert main(["new", str(tmp_path / "mine")]) == 0
    with (tmp_path / "mine/src/mine/kernels.cpp").open("a") as source:
        source.write(MORE)
    axpy = runpy.run_path(str(tmp_path / "mine/src/mine/__init__.py"))["axpy"]

    x, y = normal(1003), normal(1003, seed=1)
    assert kernel_of(axpy, x, y) == f"loop_{BEST[PROFILE.name]}"
    eligible = [each.name for each in axpy.explain(x, y).candidates if each.eligible]
    assert ("fixed_sve256" in eligible) == (kp.cpu().sve_bits == 256)
    for name in eligible:
        np.testing.assert_array_equal(axpy(x, y, alpha=3, kernel=name), np.float32(3) * x + y)
