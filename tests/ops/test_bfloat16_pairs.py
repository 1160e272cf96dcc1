"""Products of two bfloat16 arrays on AVX512-BF16, which takes pairs and flushes subnormal numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close, bfloat16, kernel_of, normal, product
from support.conv import eligible

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded

KERNEL, ONE = "avx512_bf16", np.ones((1, 1), bfloat16)
pytestmark = pytest.mark.skipif(KERNEL not in eligible(kp.matmul, ONE, ONE), reason="needs AVX512-BF16")

sizes = st.integers(0, 7) | st.sampled_from([15, 16, 17, 31, 32, 33, 63, 64, 65, 97, 130])
layouts = st.sampled_from(
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, -1)[..., ::2],
    ]
)


@settings(max_examples=200)
@given(sizes, sizes | st.just(1101), sizes, st.sampled_from([(), (), (3,)]), layouts, layouts, st.booleans())
def test_any_call_between_guard_pages(m, k, n, lead, a_layout, b_layout, at_end):
    a = Guarded(a_layout(normal(*lead, m, k, dtype=bfloat16)), at_end).array
    b, bias = Guarded(b_layout(normal(k, n, dtype=bfloat16)), at_end).array, normal(n)
    want = product(a, b) + bias
    for got in kp.matmul(a, b, bias=bias, kernel=KERNEL), kp.matmul.prepack(KERNEL, b=b, bias=bias)(a):
        assert_close(got, want, bfloat16)


@pytest.mark.parametrize(("m", "k", "n"), [(600, 1030, 130), (20, 2051, 1100), (1100, 70, 70)])
@pytest.mark.parametrize("order", "CF")
def test_small_integers_are_exact_on_any_number_of_threads(m, k, n, order):
    a, b = (np.rint(normal(*shape) / 2).astype(bfloat16, order) for shape in [(m, k), (k, n)])
    assert kernel_of(kp.matmul, a, b) == KERNEL
    for threads in (1, 2, 7):
        with kp.options(threads=threads, mode="efficient"):
            np.testing.assert_array_equal(kp.gemm(a, b, alpha=0.5), (product(a, b) / 2).astype(bfloat16))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("x", "y"), [(-130, 100), (100, -130), (-65, -65), (-57, -70), (-56, -56)])
def test_no_tiny_number_is_flushed(x, y, order):
    a, b = np.zeros((300, 71), bfloat16, order), np.zeros((71, 333), bfloat16, order)
    a[-1, -1], b[-1, -1] = 2.0**x, -(2.0**y)
    with kp.options(threads=2):
        for got in kp.matmul(a, b, kernel=KERNEL), kp.matmul.prepack(KERNEL, b=b)(a):
            assert (float(got[-1, -1]), np.count_nonzero(got)) == (-(2.0 ** (x + y)), 1)


@pytest.mark.parametrize("order", "CF")
def test_infinity_does_not_meet_the_padding_of_an_odd_depth(order):
    a, b = np.ones((9, 33), bfloat16, order), np.ones((33, 20), bfloat16, order)
    a[1, 0] = a[2, -1] = b[-1, 3] = np.inf
    np.testing.assert_array_equal(kp.matmul(a, b, kernel=KERNEL), product(a, b).astype(bfloat16))
