"""conv2d on planes, for images large enough to be cut into rectangles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import F32, TOLERANCES, normal
from support.conv import ORDERS, correlation, eligible
from support.conv_layers import geometries

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded

PLANES = [name for name in eligible(kp.conv2d, normal(1, 1, 1, 1), normal(1, 1, 1, 1)) if "planes" in name]
needs_planes = pytest.mark.skipif(not PLANES, reason="only the portable kernel runs here")
orders = st.sampled_from([ORDERS["planes"], lambda x: np.pad(x, 1)[1:-1, 1:-1, 1:-1, 1:-1], *ORDERS.values()])


@needs_planes
@settings(max_examples=150)
@given(
    st.sampled_from([(17, 17), (33, 64), (70, 49), (18, 900)]),
    st.tuples(
        st.sampled_from([1, 1, 3, 5]), st.sampled_from([1, 1, 2, 3, 4, 7, 19]), st.sampled_from([1, 3])
    ),
    geometries(),
    orders,
    st.sampled_from([F32, F32, *TOLERANCES]),
    st.booleans(),
)
def test_any_layer_between_guard_pages_and_on_any_number_of_threads(
    size, counts, layer, order, dtype, at_end
):
    (channels, outputs, groups), (window, geometry) = counts, layer
    x = Guarded(order(normal(2, channels * groups, *size, dtype=dtype)), at_end).array
    w, bias = normal(outputs * groups, channels, *window), normal(outputs * groups)
    sums = correlation(x.astype(float), w.astype(float), groups=groups, **geometry) + bias[:, None, None]
    for kernel in PLANES:
        call = kp.conv2d.prepack(kernel, w=w, bias=bias, groups=groups, activation="relu", **geometry)
        with kp.options(threads=1):
            alone = call(x)
        with kp.options(threads=3, mode="efficient"):
            shared = call(x, out=Guarded(np.full_like(alone, np.nan), at_end).array)
        bound = max(1e-4, TOLERANCES[dtype]) * np.abs(sums).max()
        np.testing.assert_allclose(alone.astype(float), np.maximum(sums, 0), rtol=0, atol=bound)
        assert alone.tobytes() == shared.tobytes()


@pytest.mark.parametrize("kernel", PLANES)
@pytest.mark.parametrize("outputs", [1, 2, 9])
def test_infinity_reaches_only_its_own_windows(kernel, outputs):
    x, w = np.ones((1, 2, 30, 37), F32), np.ones((outputs, 2, 3, 5), F32)
    x[0, 0, 9, -1] = x[0, 1, 20, 0] = np.inf
    padding = (1, 2, 1, 2)
    np.testing.assert_array_equal(
        kp.conv2d(x, w, padding=padding, kernel=kernel), correlation(x, w, padding=padding)
    )


@pytest.mark.parametrize("kernel", PLANES)
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_deep_sum_of_equal_terms_is_made_in_parts(kernel, outputs):
    x, w = np.full((1, 170, 10, 40), 0.1, F32), np.full((outputs, 170, 7, 7), 1.3, F32)
    np.testing.assert_allclose(kp.conv2d(x, w, kernel=kernel), 170 * 49 * 0.13, rtol=1e-4)


@needs_planes
@pytest.mark.parametrize(
    ("x", "w"),
    [((1, 64, 99, 99), (1, 64, 1, 1)), ((1, 3, 99, 99), (3, 1, 5, 5)), ((1, 128, 56, 56), (128, 4, 3, 3))],
)
def test_layers_with_few_outputs_to_a_group_get_it(x, w):
    assert kp.conv2d.explain(np.zeros(x, F32), np.zeros(w, F32), groups=x[1] // w[1]).chosen in PLANES
