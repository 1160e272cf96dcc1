"""qlinear_conv2d, bit for bit on every kernel."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.conv import (
    ORDERS,
    channels_last,
    eligible,
    is_channels_last,
    qlinear_answer,
    random_qlinear,
)
from support.conv_layers import geometries, layers

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded

TYPES = st.sampled_from([np.uint8, np.int8])


def assert_exact_everywhere(x, constants):
    want = qlinear_answer(x, **constants)
    for kernel in eligible(kp.qlinear_conv2d, x, **constants):
        layer = kp.qlinear_conv2d.prepack(kernel, **constants)
        for got in kp.qlinear_conv2d(x, **constants, kernel=kernel), layer(x):
            np.testing.assert_array_equal(got, want, kernel, strict=True)
            assert is_channels_last(got) >= is_channels_last(x)
    return want


@settings(max_examples=120)
@given(
    layers(),
    st.sampled_from(list(ORDERS)),
    TYPES,
    TYPES,
    st.booleans(),
    st.sampled_from([None, "relu", "relu6"]),
)
def test_any_call_on_every_kernel(layer, order, x_type, w_type, symmetric, activation):
    x_shape, w_shape, geometry = layer
    x, constants = random_qlinear(x_shape, w_shape, x_type, w_type, symmetric=symmetric)
    constants["w"] = ORDERS[order](constants["w"])
    assert_exact_everywhere(ORDERS[order](x), constants | geometry | {"activation": activation})


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("reduced", [True, False])
def test_the_kernels_that_vnni_displaces(symmetric, reduced):
    x, constants = random_qlinear((2, 37, 9, 11), (81, 37, 3, 3), symmetric=symmetric)
    constants["w"] >>= reduced
    with kp.options(disable=["avx512_vnni", "avx_vnni"]):
        assert_exact_everywhere(channels_last(x), constants | {"padding": (1, 1, 1, 1)})


@pytest.mark.parametrize("x_type", [np.uint8, np.int8])
@pytest.mark.parametrize("symmetric", [True, False])
class TestEitherSignOfTheInput:
    @pytest.mark.parametrize(
        ("channels", "outputs", "groups"), [(4, 16, 1), (60, 31, 1), (68, 48, 1), (20, 113, 1), (24, 66, 2)]
    )
    def test_channels_in_whole_words(self, channels, outputs, groups, x_type, symmetric):
        for width in range(1, 8):
            shapes = (1, channels, 5, width), (outputs, channels // groups, 2, 3)
            x, constants = random_qlinear(*shapes, x_type, symmetric=symmetric)
            assert_exact_everywhere(channels_last(x), constants | {"groups": groups, "padding": (1, 2, 0, 2)})

    @pytest.mark.parametrize(
        ("window", "stride"),
        [((3, 3), 1), ((3, 3), 2), ((5, 5), 1), ((4, 5), 2), ((7, 7), 1), ((9, 3), 1), ((2, 2), 1)],
    )
    def test_depthwise_blocks_of_channels(self, window, stride, x_type, symmetric):
        for channels, width in (32, 19), (64, 4), (65, 13), (97, 7), (160, 9):
            shapes = (2, channels, 8, width), (channels, 1, *window)
            x, constants = random_qlinear(*shapes, x_type, symmetric=symmetric)
            geometry = {"groups": channels, "stride": (stride, stride), "padding": (2, 3, 1, 2)}
            assert_exact_everywhere(channels_last(x), constants | geometry)


@pytest.mark.parametrize(("low", "high"), [(-64, 64), (-128, 0), (-1, 127), (-65, 64), (-128, 127)])
@pytest.mark.parametrize("groups", [1, 2])
def test_weights_at_the_ends_of_a_reduced_range(low, high, groups):
    x, constants = random_qlinear((1, 38, 5, 6), (18, 38 // groups, 1, 3))
    w = np.where(constants["w"] < 0, low, high).astype(np.int8)
    w[9:] //= 2  # so that the groups' ranges differ
    assert_exact_everywhere(
        np.where(x < 128, 0, 255).astype(np.uint8), constants | {"w": w, "groups": groups}
    )


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("order", ["planes", "channels last"])
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "groups"),
    [
        ((2, 32, 40, 31), (40, 32, 3, 3), 1),
        ((1, 96, 5, 5), (300, 96, 3, 3), 1),
        ((1, 48, 70, 61), (48, 1, 3, 3), 48),
    ],
)
def test_large_calls(x_shape, w_shape, groups, order, threads):
    x, constants = random_qlinear(x_shape, w_shape)
    with kp.options(threads=threads, mode="efficient"):
        assert_exact_everywhere(ORDERS[order](x), constants | {"groups": groups, "padding": (1, 1, 1, 1)})


def plain(x, w, **others):
    ones = {"x_scale": 1.0, "w_scale": 1.0, "y_scale": 1.0}
    return x, ones | {"x_zero_point": 0, "w": w, "w_zero_point": 0, "y_zero_point": 0} | others


@pytest.mark.parametrize(
    ("channels", "window", "groups"), [(2, 1, 1), (1024, 3, 1), (4000, 3, 1), (2, 16, 2), (2, 17, 2)]
)
@pytest.mark.parametrize(("weight", "zero"), [(127, 0), (127, -128), (-128, 127)])
def test_the_largest_sums_neither_saturate_nor_overflow(channels, window, groups, weight, zero):
    x = np.full((1, channels, window + 1, window + 1), 255, np.uint8)
    w = np.full((2, channels // groups, window, window), weight, np.int8)
    total = 255 * (weight - zero) * w[0].size
    x, constants = plain(x, w, w_zero_point=zero, y_scale=abs(total) / 100, y_zero_point=128, groups=groups)
    assert (assert_exact_everywhere(x, constants) == 128 + 100 * np.sign(total)).all()
    if abs(total) < 2**31:  # a bias that leaves 5 shows the sum's last bit
        constants |= {"y_scale": 1.0, "bias": np.full(2, 5 - total, np.int32)}
        assert (assert_exact_everywhere(x, constants) == 133).all()


@pytest.mark.parametrize("groups", [1, 16])
def test_a_sum_and_its_bias_may_pass_32_bits(groups):
    x, w = np.full((1, 16, 3, 3), 255, np.uint8), np.full((16, 16 // groups, 3, 3), 127, np.int8)
    x, constants = plain(x, w, y_scale=2.0**24, bias=np.full(16, 2**31 - 1, np.int32), groups=groups)
    assert (assert_exact_everywhere(x, constants) == 128).all()


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (16, 1), (1, 70)])
@pytest.mark.parametrize("symmetric", [True, False])
def test_dead_channels_with_a_bias_at_the_limit_among_ordinary_ones(channels, groups, symmetric):
    x, constants = random_qlinear((1, channels * groups, 9, 9), (70, channels, 3, 3), symmetric=symmetric)
    constants["bias"][[2, 33, 69]] = 2**31 - 1, -(2**31), 2**31 - 9999
    constants["w_scale"][[2, 33, 69]] = 1e-8
    assert_exact_everywhere(channels_last(x), constants | {"groups": groups})


@pytest.mark.parametrize("groups", [1, 80])
@pytest.mark.parametrize(("weight", "end"), [(127, 255), (-128, 0)])
def test_a_scaled_sum_past_32_bits_saturates(groups, weight, end):
    x, w = np.full((1, 80, 3, 4), 255, np.uint8), np.full((80, 80 // groups, 3, 3), weight, np.int8)
    x, constants = plain(x, w, y_scale=1e-20, y_zero_point=7, groups=groups)
    assert (assert_exact_everywhere(x, constants) == end).all()


@pytest.mark.parametrize(
    ("dtype", "points"),
    [
        (np.uint8, (np.int16(3), 200)),
        (np.int8, (np.int8(3), 5)),
        (np.int8, (3, -5)),
        (np.int8, (np.array(3, np.int8), 5)),
    ],
)
def test_prepack_takes_the_zero_points_of_either_type(dtype, points):
    x, constants = random_qlinear((1, 4, 5, 5), (6, 4, 3, 3), dtype)
    assert_exact_everywhere(x, constants | {"x_zero_point": points[0], "y_zero_point": points[1]})


def test_depthwise_goes_some_channels_at_a_time():
    x, constants = random_qlinear((1, 203, 7, 7), (203, 1, 3, 3))
    assert_exact_everywhere(
        channels_last(x), constants | {"groups": 203, "padding": (2, 2, 2, 2), "dilation": (2, 2)}
    )


@pytest.mark.parametrize(("outputs", "groups"), [(1, 1), (64, 1), (64, 64)])
def test_ties_go_to_even(outputs, groups):
    x = np.tile(np.arange(-7, 8, 2, np.int8), (1, groups, 1, 1))
    x, constants = plain(x, np.ones((outputs, 1, 1, 1), np.int8), y_scale=2.0, y_zero_point=1, groups=groups)
    assert assert_exact_everywhere(x, constants)[0, :, 0].tolist() == [[-3, -1, -1, 1, 1, 3, 3, 5]] * outputs


@pytest.mark.parametrize(
    ("w_shape", "groups"), [((20, 16, 3, 3), 1), ((16, 1, 3, 3), 16), ((20, 16, 1, 1), 1)]
)
def test_what_is_not_prepacked_counts_on_every_call(w_shape, groups):
    x, constants = random_qlinear((1, 16, 9, 9), w_shape)
    layer = pickle.loads(pickle.dumps(kp.qlinear_conv2d.prepack(w=constants["w"], groups=groups)))
    for seed in range(3):
        rest = random_qlinear(x.shape, w_shape, seed=seed)[1] | {"x_scale": 0.05 + seed / 99}
        del rest["w"]
        want = qlinear_answer(x, w=constants["w"], groups=groups, **rest)
        np.testing.assert_array_equal(layer(channels_last(x), **rest), want)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"x": np.zeros((1, 4, 5, 5), np.float32)}, TypeError, "x is float32; expected uint8 or int8"),
        ({"w": np.zeros((6, 4, 3, 3), np.int16)}, TypeError, "w is int16"),
        ({"x_zero_point": -1}, ValueError, "x_zero_point must be from 0 to 255"),
        ({"y_zero_point": 1.5}, TypeError, "y_zero_point must be an integer"),
        ({"w_zero_point": np.zeros(6, np.uint8)}, TypeError, "w_zero_point is uint8; expected int8"),
        ({"w_scale": np.ones(5)}, ValueError, r"w_scale has the shape \(5,\); expected a scalar or \(6,\)"),
        ({"x_scale": np.ones(6)}, ValueError, r"x_scale has the shape \(6,\); expected a scalar$"),
        ({"x_scale": np.nan}, ValueError, "x_scale must be finite"),
        ({"w_scale": np.array([1, 1, np.inf, 1, 1, 1], np.float32)}, ValueError, "w_scale must be finite"),
        ({"y_scale": 0.0}, ValueError, "y_scale must be above zero"),
        ({"x_scale": 1e30, "y_scale": 1e-30}, ValueError, r"x_scale \* w_scale / y_scale must be finite"),
        ({"bias": np.zeros(6, np.int64)}, TypeError, "bias is int64; expected int32"),
        ({"activation": "gelu"}, ValueError, "activation must be None, 'relu' or 'relu6'"),
        ({"groups": 3}, ValueError, "groups=3 does not divide"),
    ],
)
def test_bad_calls_leave_out_alone(change, error, words):
    x, constants = random_qlinear((1, 4, 5, 5), (6, 4, 3, 3))
    out = kp.qlinear_conv2d(x, **constants)  # so that a plan is cached
    before = out.copy()
    with pytest.raises(error, match=words):
        kp.qlinear_conv2d(**{"x": x, **constants} | change, out=out)
    np.testing.assert_array_equal(out, before)


@pytest.mark.parametrize(("channels", "size", "window"), [(33, 8, 2), (65, 7, 4), (97, 28, 4), (34, 9, 3)])
def test_depthwise_channels_that_go_in_parts_leave_any_rest(channels, size, window):
    x, constants = random_qlinear((1, channels, size, size), (channels, 1, window, window))
    for threads, stride in (1, 1), (1, window), (2, 1), (8, 1):
        with kp.options(threads=threads, mode="efficient"):
            geometry = {"groups": channels, "stride": (stride, stride)}
            assert_exact_everywhere(channels_last(x), constants | geometry)


@settings(max_examples=80)
@given(
    st.sampled_from([1, 2, 3, 3, 5, 8, 27, 70]),
    st.sampled_from([1, 16, 24, 40, 64, 100]),
    geometries(),
    st.sampled_from(list(ORDERS.values())),
    st.booleans(),
)
def test_shallow_layers_are_exact_between_guard_pages(channels, outputs, layer, order, at_end):
    window, geometry = layer
    x, constants = random_qlinear((1, channels, 19, 31), (outputs, channels, *window), symmetric=True)
    x, want = Guarded(order(x), at_end).array, qlinear_answer(x, **constants, **geometry)
    for call in partial(kp.qlinear_conv2d, **constants), kp.qlinear_conv2d.prepack(**constants):
        out = Guarded(ORDERS["channels last"](~want), at_end).array
        np.testing.assert_array_equal(call(x, **geometry, out=out), want)
