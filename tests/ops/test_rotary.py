"""rotary against its formula, on every kernel that can run here."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import F32, TOLERANCES, assert_close, normal
from support.attention import ROTARY_KERNELS, rotary, tables
from support.plans import plans_made

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded

every_kernel = pytest.mark.parametrize("kernel", ROTARY_KERNELS)


@every_kernel
@given(
    shape=st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 9)),
    pairs=st.integers(0, 40),
    rest=st.sampled_from([0, 0, 1, 19]),
    types=st.tuples(st.sampled_from([*TOLERANCES]), st.sampled_from([*TOLERANCES, float])),
    first=st.none() | st.integers(0, 11),
    interleaved=st.booleans(),
    step=st.sampled_from([1, 1, -1, 2]),
)
def test_any_call(kernel, shape, pairs, rest, types, first, interleaved, step):
    x = Guarded(
        normal(*shape, (2 * pairs + rest) * abs(step), dtype=types[0])[..., ::step], at_end=True
    ).array
    positions = (
        np.random.default_rng(0).integers(20, size=shape[::2], dtype=np.int16) if first is None else first
    )
    cos, sin = (Guarded(each, at_end=True).array for each in tables(20, pairs, types[1]))
    options = {"positions": positions, "interleaved": interleaved}
    want = rotary(x, cos, sin, **options)
    assert_close(kp.rotary(x, cos, sin, **options, kernel=kernel), want, types[0])
    assert_close(kp.rotary(x, cos, sin, **options, kernel=kernel, out=x), want, types[0])


@every_kernel
def test_a_view_is_turned_in_place_without_a_copy(kernel):
    packed, (cos, sin) = normal(1, 300, 6, 64), tables(300, 32)
    x, others = packed[:, :, :4].swapaxes(1, 2), packed[:, :, 4:].copy()
    want = rotary(x, cos, sin)
    kp.rotary(x, cos, sin, kernel=kernel)
    tracemalloc.start()
    try:
        with kp.options(threads=3, mode="efficient"):
            kp.rotary(x, cos, sin, out=x, kernel=kernel)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert_close(x, want)
    np.testing.assert_array_equal(packed[:, :, 4:], others)


def test_an_out_that_overlaps_x_or_itself():
    whole, (cos, sin) = normal(1, 1, 9, 32), tables(9, 8)
    x, out = whole[:, :, :-1, :16], whole[:, :, 1:, :16]
    want = rotary(x, cos, sin)
    assert_close(kp.rotary(x, cos, sin, out=out), want)
    twice = np.lib.stride_tricks.as_strided(whole, (1, 2, 1, 16), (0, 0, 0, 4))
    want = rotary(twice, cos, sin)
    assert_close(kp.rotary(twice, cos, sin, out=twice), want)


def test_a_new_position_needs_no_new_plan():
    x, (cos, sin) = normal(1, 2, 1, 8), tables(100, 4)
    with plans_made() as plans:
        for position in range(100):
            for form in position, np.array(position), [[position]]:
                assert_close(kp.rotary(x, cos, sin, positions=form), rotary(x, cos, sin, position))
    assert len(plans) <= 3  # for the default, an integer and an array


X, (COS, SIN) = normal(2, 1, 3, 8), tables(5, 4)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"positions": 3}, ValueError, "the position 5 is outside the 5 rows of cos and sin"),
        ({"positions": -1}, ValueError, "the position -1 is outside"),
        ({"positions": 2**63 - 1}, ValueError, "is outside"),
        ({"positions": [[0, 1, 2], [0, 1, -1]]}, ValueError, "the position -1 is outside"),
        ({"positions": [0, 1]}, ValueError, r"expected an integer or \(2, 3\)"),
        ({"positions": 1.0}, TypeError, "positions must be an integer"),
        ({"positions": None}, TypeError, "not NoneType"),
        ({"cos": normal(5, 5), "sin": normal(5, 5)}, ValueError, "with R at most x's 8"),
        ({"sin": SIN[:4]}, ValueError, r"expected that of cos, \(5, 4\)"),
        ({"cos": COS.astype(int)}, TypeError, "cos is int64"),
        ({"interleaved": "yes"}, TypeError, "interleaved must be True or False"),
    ],
)
def test_a_bad_call_leaves_x_as_it_was(change, kind, message):
    x = X.astype(F32)
    with pytest.raises(kind, match=message):
        kp.rotary(x, **{"cos": COS, "sin": SIN} | change, out=x)
    np.testing.assert_array_equal(x, X)
