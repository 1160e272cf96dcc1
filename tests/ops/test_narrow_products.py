"""Batches of tiny products, and tall and deep ones, on every kernel that can run here."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import F32, KERNELS, PAIRS, assert_close, normal, product

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded

NARROW = [name for name in KERNELS if name.endswith(("narrow", "portable"))]

LAYOUTS = [
    lambda x: x,
    lambda x: x,
    lambda x: np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2),
    lambda x: np.ascontiguousarray(x.swapaxes(0, -2)).swapaxes(0, -2),
    np.asfortranarray,
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    lambda x: np.flip(np.flip(x).copy()),
]
few, some = st.integers(1, 9), st.sampled_from([12, 16, 17, 25, 32, 33, 47, 64, 70])
small = few | few | some
leads = st.sampled_from(
    [
        ((37,), (37,)),
        ((37,), ()),
        ((), (37,)),
        ((700,), (700,)),
        ((40, 1), (1, 2)),
        ((3, 5, 2), ()),
        ((2, 3, 4), (2, 1, 1)),
    ]
)
# The two batch shapes, m, k and n.
calls = (
    st.tuples(leads, few, small, small)
    | st.tuples(leads, st.just(1), small, st.just(1))
    | st.tuples(st.just(((), ())), st.sampled_from([64, 203, 1500]), small, small)
    | st.tuples(st.sampled_from([((), ()), ((2,), (2,))]), small, st.sampled_from([130, 1030, 2500]), small)
    | st.tuples(st.just(((), ())), st.just(1), small, st.sampled_from([100, 1100]))
)


def guarded(draw, shape, dtype):
    return Guarded(draw(st.sampled_from(LAYOUTS))(normal(*shape, dtype=dtype)), draw(st.booleans())).array


@settings(max_examples=400)
@given(st.data(), calls, st.sampled_from([PAIRS[0], PAIRS[0], *PAIRS]), st.booleans())
def test_any_layout_between_guard_pages(data, call, pair, has_epilogue):
    (a_lead, b_lead), m, k, n = call
    a, b = guarded(data.draw, (*a_lead, m, k), pair[0]), guarded(data.draw, (*b_lead, k, n), pair[1])
    keywords = {"bias": normal(n), "activation": "relu"} if has_epilogue else {}
    sums = product(a, b) + keywords.get("bias", 0)
    for kernel in NARROW:
        out = Guarded(np.zeros(sums.shape, pair[0]), at_end=True).array
        for op in partial(kp.matmul, a, b), partial(kp.matmul.prepack(kernel, b=b), a):
            out[...] = np.nan
            op(**keywords, out=out, kernel=kernel)
            assert_close(
                out, np.maximum(sums, 0) if has_epilogue else sums, pair[0], max(np.abs(sums).max(), k**0.5)
            )


@settings(max_examples=100)
@given(st.data(), st.sampled_from([1, 6, 64, 203]), small | st.just(1100), small)
def test_gemm_with_each_form_of_c(data, m, k, n):
    a, b = guarded(data.draw, (m, k), F32), guarded(data.draw, (k, n), F32)
    c = guarded(data.draw, data.draw(st.sampled_from([(m, n), (1, n), (m, 1), (1, 1)])), F32)
    for kernel in NARROW:
        assert_close(kp.gemm(a, b, c, alpha=-0.5, kernel=kernel), c - product(a, b) / 2, F32, k**0.5)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (normal(9001, 3, 3), normal(9001, 3, 3)),
        (normal(30001, 1, 5), normal(30001, 5, 1)),
        (normal(3, 40001).T, normal(3, 3)),
        (normal(9001, 50), normal(50, 2)),
        (normal(50, 3, 70).swapaxes(0, 1)[:, :, None], normal(70, 90)),
        (normal(4, 70, 130).swapaxes(0, 1), normal(130, 150)),
        (normal(2, 3, 5, 7, 40).transpose(0, 3, 2, 1, 4), normal(2, 1, 1, 40, 300)),
    ],
    ids=lambda x: str(x.shape),
)
def test_large_batches_are_the_same_on_any_number_of_threads(a, b):
    for kernel in KERNELS:
        results = []
        for threads in (1, 2, 7):
            with kp.options(threads=threads, mode="efficient"):
                results.append(kp.matmul(a, b, kernel=kernel))
        assert_close(results[0], product(a, b), F32)
        assert len({each.tobytes() for each in results}) == 1, kernel


@pytest.mark.parametrize("kernel", NARROW)
@pytest.mark.parametrize("lead", [(), (3,), (17, 2)])
def test_long_dot_products_of_equal_terms_whose_rounding_errors_all_add_up(kernel, lead):
    a, b = (
        np.full((*lead, 1, 50001), 0.1, F32),
        np.full((*lead[:1], *[1] * len(lead[1:]), 50001, 1), 1.3, F32),
    )
    assert_close(kp.matmul(a, b, kernel=kernel), product(a, b), F32)


@pytest.mark.parametrize("kernel", NARROW)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 3, 1), (1, 20, 1), (3, 3, 3), (2, 40, 5), (5, 2, 35)])
def test_infinity_stays_in_its_own_product(kernel, m, k, n):
    a, b = np.ones((41, m, k), F32), np.ones((41, k, n), F32)
    a[7, -1, -1] = b[20, 0, 0] = np.inf
    want = np.full((41, m, n), k, F32)
    want[7, -1] = want[20, :, 0] = np.inf
    np.testing.assert_array_equal(kp.matmul(a, b, kernel=kernel), want)
