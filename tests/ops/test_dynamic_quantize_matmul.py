"""dynamic_quantize_matmul against its formula, on every kernel that can run here."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ACTIVATIONS, F32, assert_close, normal
from support.quantized import DYNAMIC_KERNELS, in_uint8

import kernelpick as kp

op = kp.dynamic_quantize_matmul
every_kernel = pytest.mark.parametrize("kernel", DYNAMIC_KERNELS)
every_sifting_kernel = pytest.mark.parametrize("kernel", sorted({"avx2", "avx512bw"} & {*DYNAMIC_KERNELS}))


def any_bytes(*shape, dtype=np.int8):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


def both_ways(kernel, a, **constants):
    yield op(a, **constants, kernel=kernel)
    yield op.prepack(kernel, **constants)(a, kernel=kernel)


@every_kernel
@settings(max_examples=60)
@given(
    sizes=st.tuples(st.integers(1, 15), st.integers(1, 700), st.integers(8, 500)),
    dtype=st.sampled_from([np.int8, np.uint8]),
    arrange=st.sampled_from(
        [np.ascontiguousarray, np.asfortranarray, lambda x: np.repeat(x, 2, 1)[:, ::-2][:, ::-1]]
    ),
    columns=st.tuples(st.booleans(), st.sampled_from([None, False, True])),
    activation=st.sampled_from(list(ACTIVATIONS)),
    per_row=st.booleans(),
    shift=st.sampled_from([0, 2, -5]),
)
def test_any_call(kernel, sizes, dtype, arrange, columns, activation, per_row, shift):
    m, k, n = sizes
    a, b, bias = normal(m, k) + F32(shift), any_bytes(k, n, dtype=dtype), normal(n)
    scale = normal(n, seed=1) / 100 if columns[0] else 0.01
    zero_point = {None: None, False: any_bytes(1, dtype=dtype)[0], True: any_bytes(n, dtype=dtype)}[
        columns[1]
    ]
    sums = (
        in_uint8(a, per_row) @ ((b.astype(float) - (0 if zero_point is None else zero_point)) * scale) + bias
    )
    constants = {"scale": scale, "zero_point": zero_point, "bias": bias, "activation": activation}
    for result in both_ways(kernel, arrange(a), b=arrange(b), per_row=per_row, **constants):
        assert_close(result, ACTIVATIONS[activation](sums), F32, np.abs(sums).max())


@every_kernel
@pytest.mark.parametrize(
    ("low", "high"), [(-64, 64), (-128, 0), (-1, 127), (-65, 64), (-128, 127), (127, 255), (9, 9)]
)
@pytest.mark.parametrize("order", "CF")
def test_weights_at_the_ends_of_a_reduced_range(kernel, low, high, order):
    a = np.where(normal(9, 37) < 0, F32(0), F32(255))
    b = np.where(normal(37, 19) < 0, low, high).astype(np.int8 if low < 0 else np.uint8, order)
    b[:, :18] = np.maximum(b[:, :18], low + (high - low) // 2)  # the lowest shows only late
    for result in both_ways(kernel, a, b=b, scale=1, zero_point=5):
        np.testing.assert_array_equal(result, a.astype(int) @ (b.astype(int) - 5))


def whole_row(kind, k, random):
    """Integers that quantise to themselves, since they span 0 to 255."""
    centre = {"near the bottom": 5, "near the top": 250}.get(kind, 128)
    row = random.uniform(0, 255, k) if kind == "even" else random.normal(centre, 35, k)
    if kind != "even":  # a run of the far end overflows a 16-bit sum several times over
        start = random.integers(k - 8)
        row[start : start + 8] = 0 if centre > 128 else 255
    row[random.permutation(k)[:2]] = 0, 255
    return row.clip(0, 255).round()


@every_kernel
@settings(max_examples=25)
@given(
    kinds=st.lists(st.sampled_from(["bell", "near the bottom", "near the top"]), min_size=1, max_size=14),
    even_row=st.booleans(),
    k=st.sampled_from([200, 256, 273, 1040, 4200]),
    n=st.integers(128, 200),
    threads=st.sampled_from([1, 2]),
)
def test_rows_of_any_spread_are_exact(kernel, kinds, even_row, k, n, threads):
    random = np.random.default_rng([k, n])
    a = np.array([whole_row(kind, k, random) for kind in kinds + ["even"] * even_row], F32)
    b = any_bytes(k, n, dtype=np.uint8)
    b[:, :3] = 255
    zero_point = np.where(np.arange(n) < 3, 255, 128).astype(np.uint8)  # small sums show every unit
    with kp.options(threads=threads, mode="efficient"):
        for result in both_ways(kernel, a, b=b, scale=1, zero_point=zero_point):
            np.testing.assert_array_equal(
                result, (a.astype(float) @ (b - zero_point.astype(float))).astype(F32)
            )


@every_sifting_kernel
@pytest.mark.parametrize(("kind", "sifted"), [("bell", True), ("near the top", True), ("even", False)])
def test_only_widely_spread_rows_take_the_slower_tiles(kernel, kind, sifted, caplog):
    a = whole_row(kind, 2048, np.random.default_rng(0)).astype(F32)
    with caplog.at_level("DEBUG", "kernelpick"):
        op(a, any_bytes(2048, 128), 1, kernel=kernel)
    assert ("too widely spread" not in caplog.text) == sifted


@every_sifting_kernel
@pytest.mark.parametrize("k", [4096, 15888])
def test_deep_normal_rows_are_sifted_to_their_end(kernel, k, caplog):
    with caplog.at_level("DEBUG", "kernelpick"):
        op.prepack(kernel, b=any_bytes(k, 128), scale=1)(normal(128, k))
    assert "too widely spread" not in caplog.text


@every_sifting_kernel
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("wide_rows", "gives_up"), [(1, False), (324, True)])
def test_only_many_widely_spread_rows_stop_the_split(kernel, threads, wide_rows, gives_up, caplog):
    random, b = np.random.default_rng(0), any_bytes(1024, 128)
    a = np.array([whole_row(kind, 1024, random) for kind in ["bell"] * 700 + ["even"] * wide_rows], F32)
    with caplog.at_level("DEBUG", "kernelpick"), kp.options(threads=threads, mode="efficient"):
        result = op.prepack(kernel, b=b, scale=1)(a, out=np.full((len(a), 128), np.nan, F32))
    np.testing.assert_array_equal(result, (a.astype(float) @ b).astype(F32))
    assert bool(re.search("going on from [1-9]", caplog.text)) == gives_up
    assert "going on from 0" not in caplog.text


@every_kernel
def test_an_empty_sum_is_zero_whatever_its_scale(kernel):
    for result in both_ways(kernel, normal(1, 0), b=any_bytes(0, 2), scale=F32([np.nan, np.inf])):
        assert result.tolist() == [[0, 0]]


@every_kernel
def test_pairs_of_products_do_not_saturate(kernel):
    for result in both_ways(
        kernel, np.array([[255, 255]], F32), b=np.array([[127], [127]], np.int8), scale=1
    ):
        assert result.tolist() == [[64770]]


@every_kernel
@pytest.mark.parametrize("k", [64, 32768, 32769, 140_001])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_extreme_sums_are_exact_at_any_depth(kernel, k, dtype):
    """Some pass 2^32, and in others the two halves cancel to a result that shows every unit."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = np.array([[255], [-255], [255], [0], [255]], F32).repeat(k, 1)
    a[2, 1::2], a[4, -1] = 0, 254
    b = np.array([[low, high, low, high, low]], dtype).repeat(k, 0)
    b[k // 2 :, 4] = high - 1
    zero_point = np.array([high, low, low, high, low + 127], dtype)
    want = (a.astype(np.int64) @ (b.astype(np.int64) - zero_point)).astype(F32)
    for result in both_ways(kernel, a, b=b, scale=1.0, zero_point=zero_point):
        np.testing.assert_array_equal(result, want)


@every_kernel
def test_activations_are_divided_and_round_ties_to_even(kernel):
    identity = np.eye(256, dtype=np.int8)
    ties = np.minimum(np.arange(256, dtype=F32) + F32(0.5), 255)
    np.testing.assert_array_equal(op(ties, identity, 1.0, kernel=kernel), np.rint(ties))
    # A reciprocal would put some of these on the other side of a tie.
    a = ties * np.linspace(0.1, 3, 40, dtype=F32)[:, None]
    step = a.max(1, keepdims=True) / F32(255)
    assert (np.rint(a / step) != np.rint(a * (1 / step))).any()
    np.testing.assert_array_equal(op(a, identity, 1.0, kernel=kernel), np.rint(a / step) * step)


@every_kernel
def test_a_large_row_costs_the_others_nothing_unless_asked(kernel):
    a, b = normal(6, 200), any_bytes(200, 40)
    a[0] *= 100
    exact = a[1:].astype(float) @ b
    errors = [
        np.abs(op(a, b, 1.0, per_row=per_row, kernel=kernel)[1:] - exact).max() / np.abs(exact).max()
        for per_row in (True, False)
    ]
    assert errors[0] < 0.02
    assert errors[1] > 0.3


@every_kernel
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 17, 69])
def test_nan_or_infinity_makes_its_row_nan(kernel, poison, place):
    a, b = normal(7, 70), any_bytes(70, 20)
    a[5] = 0
    want = in_uint8(a) @ b
    a[2, place] = poison
    result = op(a, b, 1.0, kernel=kernel)
    assert np.isnan(result[2]).all()
    assert_close(np.delete(result, 2, 0), np.delete(want, 2, 0))
    assert np.isnan(op(a, b, 1.0, per_row=False, kernel=kernel)).all()


@every_kernel
def test_a_range_whose_step_underflows_counts_as_zeros(kernel):
    assert not op(np.full((2, 20), 1e-44, F32), any_bytes(20, 5), 1.0, kernel=kernel).any()


@every_kernel
@pytest.mark.parametrize(("m", "k", "n"), [(1, 2100, 2500), (5, 600, 900), (600, 300, 20), (70, 2300, 200)])
def test_threads_change_no_bit(kernel, m, k, n):
    a, b, results = normal(m, k), any_bytes(k, n), []
    for threads in (1, 2, 7):
        with kp.options(threads=threads):
            results += both_ways(kernel, a, b=b, scale=normal(n), zero_point=-3)
    assert_close(results[0], in_uint8(a) @ ((b + 3.0) * normal(n)))
    assert len({result.tobytes() for result in results}) == 1


def test_leading_axes_and_empty_arrays():
    b = any_bytes(30, 9)
    for a in (normal(30), normal(3, 2, 4, 30).transpose(1, 0, 2, 3)[:, ::-1]):
        assert_close(op(a, b, 2.0), in_uint8(a) @ b * 2)
    assert op(normal(0, 30), b, 2.0).shape == (0, 9)
    np.testing.assert_array_equal(op(normal(2, 0), b[:0], 2.0, bias=normal(9)), [normal(9)] * 2)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": normal(2, 31)}, ValueError, r"expected b to be \(31, N\)"),
        ({"b": any_bytes(30)}, ValueError, r"expected b to be \(30, N\)"),
        ({"scale": normal(30)}, ValueError, r"scale has the shape \(30,\); expected a scalar or \(5,\)"),
        ({"zero_point": any_bytes(1, 5)}, ValueError, r"zero_point has .*; expected a scalar or \(5,\)"),
        ({"zero_point": 128}, ValueError, "zero_point must be from -128 to 127, since b is int8, not 128"),
        ({"bias": normal(2, 5)}, ValueError, r"bias has the shape \(2, 5\); expected \(5,\)"),
        ({"a": normal(2, 30, dtype=np.float16)}, TypeError, "a is float16; expected float32"),
        ({"b": normal(30, 5)}, TypeError, "b is float32; expected int8 or uint8"),
        ({"scale": any_bytes(5)}, TypeError, "scale is int8"),
        (
            {"zero_point": any_bytes(5, dtype=np.uint8)},
            TypeError,
            "zero_point is uint8; expected b's type, int8",
        ),
        ({"zero_point": 0.5}, TypeError, "zero_point must be an integer"),
        ({"per_row": "no"}, TypeError, "per_row must be True or False"),
    ],
)
def test_a_bad_call_says_what_was_expected(change, error, message):
    good, out = (
        {"a": normal(2, 30), "b": any_bytes(30, 5), "scale": 1.0, "zero_point": 1},
        np.full((2, 5), 7, F32),
    )
    op(**good)  # a plan for a like call must not let the bad one through
    arguments = good | change
    with pytest.raises(error, match=message):
        op(**arguments, out=out)
    a = arguments.pop("a")
    with pytest.raises(error, match=message):
        op.prepack(**arguments)(a, out=out)
    assert (out == 7).all()
