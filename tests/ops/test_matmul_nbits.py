"""matmul_nbits against its formula, on every kernel that can run here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ACTIVATIONS, F32, TOLERANCES, assert_close, kernel_of, normal
from support.quantized import NBITS_KERNELS, in_int8_blocks, pack, random_nbits

import kernelpick as kp

every_kernel = pytest.mark.parametrize(("compute", "kernel"), NBITS_KERNELS)


def expected(a, w, block_size, compute):
    return (in_int8_blocks(a, block_size) if compute == "int8" else a.astype(float)) @ w.T


def both_ways(a, constants, kernel):
    yield kp.matmul_nbits(a, **constants, kernel=kernel)
    yield kp.matmul_nbits.prepack(kernel, **constants)(a, kernel=kernel)


@every_kernel
@settings(max_examples=60)
@given(
    sizes=st.tuples(st.integers(1, 15), st.integers(1, 1200), st.integers(8, 150)),
    bits=st.sampled_from([2, 4, 5, 6, 8]),
    block_size=st.sampled_from([16, 32, 64, 128, 256, 512]),
    zeros=st.sampled_from([None, "packed", "float"]),
    dtype=st.sampled_from(list(TOLERANCES)),
    activation=st.sampled_from(list(ACTIVATIONS)),
    with_bias=st.booleans(),
)
def test_any_call(compute, kernel, sizes, bits, block_size, zeros, dtype, activation, with_bias):
    m, k, n = sizes
    constants, w = random_nbits(n, k, bits, block_size, zeros, dtype)
    a, bias = normal(m, k, dtype=dtype), normal(n, dtype=dtype) if with_bias else None
    sums = expected(a, w, block_size, compute) + (bias.astype(float) if with_bias else 0)
    constants |= {"bias": bias, "activation": activation, "compute": compute}
    for result in both_ways(a, constants, kernel):
        assert_close(result, ACTIVATIONS[activation](sums), dtype, np.abs(sums).max())


@every_kernel
@pytest.mark.parametrize("bits", [2, 4, 5, 6, 8])
@pytest.mark.parametrize("block_size", [16, 32, 64, 512])
def test_extreme_integers_do_not_saturate(compute, kernel, bits, block_size):
    top, k = 2**bits - 1, 512
    a = np.array([[127] * k, [-127] * k, [127, -127] * (k // 2), [127] * k, [-127] * k], F32)
    fields = np.array([[top] * k, [0] * k, [top, 0] * (k // 2)])
    blocks = k // block_size
    constants = {"b": pack(fields.reshape(3, blocks, -1), bits), "scales": np.ones((3, blocks), F32)}
    constants |= {"bits": bits, "block_size": block_size, "compute": compute}
    for zero in (None, 0, top):
        zero_points = None if zero is None else pack(np.full((3, blocks), zero), bits)
        want = a.astype(int) @ (fields - (2 ** (bits - 1) if zero is None else zero)).T
        for result in both_ways(a, constants | {"zero_points": zero_points}, kernel):
            np.testing.assert_array_equal(result, want)


@every_kernel
def test_weights_at_their_zero_point_give_exactly_zero(compute, kernel):
    constants = {"b": pack(np.full((20, 3, 32), 5), 4), "scales": normal(20, 3), "compute": compute}
    constants["zero_points"] = pack(np.full((20, 3), 5), 4)
    for result in both_ways(np.abs(normal(5, 96)) * 1000, constants, kernel):
        assert not result.any()


@every_kernel
def test_a_fractional_zero_point_close_to_the_weights(compute, kernel):
    constants = {"b": np.full((1, 1, 32), 200, np.uint8), "scales": np.ones((1, 1), F32), "bits": 8}
    constants |= {"zero_points": np.full((1, 1), 200.01, F32), "compute": compute}
    for result in both_ways(np.ones((1, 32), F32), constants, kernel):
        assert_close(result, [[32 * (200 - float(F32(200.01)))]])


@every_kernel
def test_many_equal_terms_stay_within_the_bound(compute, kernel):
    k = 100_000
    constants = {"b": pack(np.full((2, k // 16, 16), 15), 4), "scales": np.full((2, k // 16), 0.1, F32)}
    a = np.full((1, k), 0.3, F32)
    want = expected(a, np.full((2, k), 7 * float(F32(0.1))), 16, compute)
    assert_close(kp.matmul_nbits(a, **constants, block_size=16, compute=compute, kernel=kernel), want)


@every_kernel
def test_activations_round_ties_to_even(compute, kernel):
    a = np.array([[127, 0.5, 1.5, 2.5, -0.5, -1.5, -126.5, 3.25]], F32)
    identity = pack(np.eye(8, 16)[:, None] + 8, 4)
    result = kp.matmul_nbits(a, identity, np.ones(8, F32), block_size=16, compute=compute, kernel=kernel)
    np.testing.assert_array_equal(result, [[127, 0, 2, 2, 0, -2, -126, 3]] if compute == "int8" else a)


@every_kernel
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_or_infinity_spoils_its_own_row_alone(compute, kernel, poison):
    (constants, w), a = random_nbits(33, 100, zeros="packed"), normal(7, 100)
    want = expected(a, w, 32, compute)
    a[2, 99] = poison
    for result in both_ways(a, constants | {"compute": compute}, kernel):
        assert np.isnan(result[2]).all() if np.isnan(poison) else not np.isfinite(result[2]).any()
        assert_close(np.delete(result, 2, 0), np.delete(want, 2, 0))


@every_kernel
def test_a_block_of_zeros_or_of_tiny_values_adds_nothing(compute, kernel):
    (constants, w), a = random_nbits(20, 96), normal(2, 96)
    a[:, 32:64] = 0
    want = expected(a, w, 32, compute)
    a[1, 32:64] = 1e-39
    assert_close(kp.matmul_nbits(a, **constants, compute=compute, kernel=kernel), want)


@every_kernel
@pytest.mark.parametrize(("m", "k", "n"), [(1, 2100, 700), (5, 600, 900), (600, 300, 20), (70, 1300, 200)])
def test_threads_change_no_bit(compute, kernel, m, k, n):
    (constants, w), a = random_nbits(n, k, zeros="packed"), normal(m, k)
    results = []
    for threads in (1, 2, 7):
        with kp.options(threads=threads):
            results += both_ways(a, constants | {"compute": compute}, kernel)
    assert_close(results[0], expected(a, w, 32, compute))
    assert len({result.tobytes() for result in results}) == 1


@every_kernel
def test_a_depth_of_zero_leaves_the_bias(compute, kernel):
    constants = random_nbits(5, 0)[0] | {"bias": normal(5), "compute": compute}
    for result in both_ways(np.ones((3, 0), F32), constants, kernel):
        np.testing.assert_array_equal(result, np.tile(normal(5), (3, 1)))


@pytest.mark.parametrize("compute", ["float", "int8"])
def test_leading_axes_strides_and_flat_tables(compute):
    constants, w = random_nbits(19, 70, zeros="packed", dtype=np.float64)
    constants |= {name: constants[name].ravel() for name in ("scales", "zero_points")}
    constants |= {"b": np.asfortranarray(constants["b"]), "compute": compute}
    for a in (normal(70), normal(2, 3, 140)[..., ::2], normal(70, 9).T, normal(0, 70)):
        for result in both_ways(a, constants, None):
            assert_close(result, expected(a, w, 32, compute))


@pytest.mark.skipif(len(NBITS_KERNELS) == 2, reason="only the portable kernel runs here")
@pytest.mark.parametrize("compute", ["float", "int8"])
def test_the_number_of_rows_picks_the_kernel(compute):
    layer = kp.matmul_nbits.prepack(**random_nbits(16, 32)[0], compute=compute)
    few, many = kernel_of(layer, normal(1, 1, 32)), kernel_of(layer, normal(64, 1, 32))
    assert few == f"{many}_rows"


GOOD = {"a": normal(2, 70), **random_nbits(5, 70)[0]}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": normal(2, 100)}, ValueError, r"b has the shape \(5, 3, 16\); expected \(5, 4, 16\) for K=100"),
        ({"b": np.zeros((5, 48), np.uint8)}, ValueError, r"expected \(5, 3, 16\)"),
        ({"b": np.zeros(240, np.uint8)}, ValueError, r"expected \(N, 3, 16\)"),
        ({"bits": 8}, ValueError, r"expected \(5, 3, 32\) for K=70, bits=8 and block_size=32"),
        (
            {"scales": normal(3, 5)},
            ValueError,
            r"scales has the shape \(3, 5\); expected \(5, 3\) or \(15,\)",
        ),
        ({"zero_points": np.zeros((5, 3), np.uint8)}, ValueError, r"expected \(5, 2\) or \(10,\) of packed"),
        ({"zero_points": normal(5, 2)}, ValueError, r"zero_points has the shape \(5, 2\); expected \(5, 3\)"),
        ({"bias": normal(4)}, ValueError, r"bias has the shape \(4,\); expected \(5,\)"),
        ({"k": 71}, ValueError, "k=71"),
        ({"bits": 3}, ValueError, "bits must be 2, 4, 5, 6 or 8"),
        ({"block_size": 48}, ValueError, "block_size must be a power of two from 16 to 512"),
        ({"compute": "int4"}, ValueError, "compute must be 'float' or 'int8'"),
        ({"activation": "tanh"}, ValueError, "activation must be one of"),
        ({"a": F32(1)}, ValueError, "a must have at least 1 dimension"),
        ({"a": np.ones((2, 70))}, TypeError, "a is float64; expected float32, float16 or bfloat16"),
        ({"b": np.zeros((5, 3, 16), np.int8)}, TypeError, "b is int8; expected uint8"),
        ({"scales": np.ones((5, 3), int)}, TypeError, "scales is int64"),
        ({"zero_points": np.ones((5, 3), np.int8)}, TypeError, "zero_points is int8"),
        ({"bits": 4.0}, TypeError, "bits must be an integer"),
        ({"compute": None}, TypeError, "compute must be"),
    ],
)
def test_a_bad_call_says_what_was_expected(change, error, message):
    arguments, out = GOOD | change, np.full((2, 5), 7, F32)
    with pytest.raises(error, match=message):
        kp.matmul_nbits(**arguments, out=out)
    a = arguments.pop("a")
    with pytest.raises(error, match=message):
        kp.matmul_nbits.prepack(**{"k": 70} | arguments if "a" not in change else arguments)(a, out=out)
    assert (out == 7).all()


@pytest.mark.skipif(kp.cpu().arch != "x86_64", reason="Arm's matrix kernels add in another order")
@pytest.mark.parametrize(("bits", "block_size"), [(2, 16), (4, 32), (5, 32), (6, 64), (8, 32), (8, 128)])
@pytest.mark.parametrize("symmetric", [True, False])
def test_by_int8_every_kernel_gives_the_same_bits(bits, block_size, symmetric):
    weights = kp.quantize(normal(40, 4200), bits=bits, block_size=block_size, symmetric=symmetric)
    a, constants = normal(21, 4200), weights | {"compute": "int8", "bias": normal(40)}
    want = kp.matmul_nbits(a, **constants, kernel="portable")
    for each in kp.matmul_nbits.explain(a, **constants).candidates:
        if each.eligible:
            layer = kp.matmul_nbits.prepack(**constants, kernel=each.name)
            np.testing.assert_array_equal(layer(a), want, each.name)
            np.testing.assert_array_equal(layer(a[:1]), want[:1], each.name)
