"""What this build holds. `.ci/run --full` also runs this on a minimal build."""

import pytest
from support import MINIMAL, normal

import kernelpick as kp

OPS = [kp.matmul, kp.gemm, kp.dynamic_quantize_matmul, kp.matmul_nbits]
A = normal(100, 100)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_only_a_minimal_build_lacks_every_kernel_that_needs_a_feature(op):
    assert all(each.built for each in op.kernels if not each.needs)
    assert any(each.built for each in op.kernels if each.needs) != MINIMAL


@pytest.mark.skipif(not MINIMAL or not kp.cpu().features & {"avx2", "neon"}, reason="needs a minimal build")
def test_explain_says_that_the_build_is_minimal():
    reasons = {each.reason for each in kp.matmul.explain(A, A).candidates}
    assert "not built: this is a minimal build (KERNELPICK_MINIMAL=1)" in reasons


def test_simd128_is_chosen_for_webassembly_alone():
    assert kp.matmul.explain(A, A, cpu=kp.hal.Cpu("wasm32", ["simd128"])).chosen == "simd128"
    for cpu in (kp.hal.Cpu("wasm32"), kp.hal.Cpu("x86_64", ["simd128"])):
        assert kp.matmul.explain(A, A, cpu=cpu).chosen == "portable"
