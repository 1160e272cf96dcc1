"""Which kernels an emulated CPU gets, and that nothing it runs by default is illegal there."""

import pickle
import subprocess
import sys
from functools import cache

import pytest
from emulated_support import F32, PROFILE, dynamic, family, gemm, matmul, nbits
from support import PAIRS, assert_close, kernel_of

import kernelpick as kp

SHAPE = (128, 256, 256)
LARGE = {
    "matmul": (lambda: matmul(*SHAPE), PROFILE.choices.matmul),
    "gemm": (lambda: gemm(*SHAPE), PROFILE.choices.matmul),
    "dynamic": (lambda: dynamic(*SHAPE), PROFILE.choices.dynamic),
    "nbits_int8": (lambda: nbits(*SHAPE, "int8"), PROFILE.choices.nbits_int8),
    "nbits_float": (lambda: nbits(*SHAPE, "float"), PROFILE.choices.nbits_float),
}
# The feature without which no kernel of a family may run.
NEEDS = {
    "avx2": "avx2",
    "avx512": "avx512f",
    "dotprod": "dotprod",
    "i8mm": "i8mm",
    "sme1": "sme",
    "sme2": "sme2",
}


@cache
def large(name):
    return LARGE[name][0]()


@pytest.mark.parametrize("name", LARGE)
def test_the_profiles_own_kernel_runs(name):
    call, expected = large(name), LARGE[name][1]
    assert family(call.op.prepack(**call.constants).explain(call.a).chosen) == expected
    with kp.trace() as calls:
        assert_close(call.op(call.a, **call.constants), call.want)
    assert family(calls[-1].kernel) == expected


def test_a_tiny_product_stays_out_of_streaming_mode():
    call = matmul(4, 4, 4)
    expected = "neon" if PROFILE.arch == "aarch64" else PROFILE.choices.matmul
    assert family(kernel_of(call.op, call.a, **call.constants)) == expected


@pytest.mark.parametrize("name", LARGE)
def test_forcing_a_kernel_that_the_cpu_cannot_run_is_an_error(name):
    call, lacking = (
        large(name),
        {each for each, need in NEEDS.items() if need not in PROFILE.features.split()},
    )
    kernels = [each.name for each in call.op.kernels if family(each.name) in lacking]
    assert kernels
    for kernel in kernels:
        with pytest.raises(kp.DispatchError, match=r"needs|not built"):
            call.op(call.a, **call.constants, kernel=kernel)
        with pytest.raises(kp.DispatchError):
            call.op.prepack(kernel, **call.constants)


@pytest.mark.parametrize("m", [1, 30])
def test_every_default_path_is_legal(m):
    """Packing, unpacking and quantising too, into which a wide instruction could leak."""
    calls = [matmul(m, 70, 70, *pair, order) for pair in PAIRS[:3] for order in ("CC", "CF")]
    calls += [gemm(m, 70, 70), dynamic(m, 70, 70), nbits(m, 70, 70, "int8"), nbits(m, 70, 70, "float")]
    for call in calls:
        layer = pickle.loads(pickle.dumps(call.op.prepack(**call.constants)))
        for result in (call.op(call.a, **call.constants), layer(call.a)):
            assert_close(result, call.want, call.a.dtype.type)
    call = matmul(m, 70, 70)
    w = call.constants["b"].T
    result = kp.matmul_nbits(call.a, **kp.quantize(w, bits=8, symmetric=False), activation="gelu")
    assert abs(result - kp.matmul(call.a, w.T, activation="gelu")).max() < F32(0.5)


@pytest.mark.skipif(PROFILE.name not in ("Nehalem", "Haswell,-xsave"), reason="has AVX, or is no x86")
def test_why_avx_is_missing():
    """Without XSAVE, the probe would die if it ran XGETBV."""
    reason = "absent" if PROFILE.name == "Nehalem" else "present, but not enabled by the OS"
    assert {kp.cpu().why_not(name) for name in ("avx", "avx2", "fma", "f16c")} == {reason}


def test_a_child_python_is_emulated_too():
    code = "import kernelpick as kp; print(*sorted(kp.cpu().features), kp.cpu().sme_bits)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert words.split() == [*sorted(kp.cpu().features), str(kp.cpu().sme_bits)]
