"""quantize, beside ONNX Runtime's and gguf's rounding to nearest."""

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from onnxruntime.capi import _pybind_state as ort
from support import F32, assert_close, bfloat16, normal
from support.quantized import dequantize, unpack

import kernelpick as kp

_random = np.random.default_rng(0)
WEIGHTS = {
    "normal": normal(64, 1024),
    "heavy tails": _random.standard_t(2, (64, 1024)).astype(F32),
    "uniform": _random.uniform(-1, 1, (64, 1024)).astype(F32),
    "positive": _random.uniform(1, 2, (64, 1024)).astype(F32),
}


def errors(rounded, w):
    error = np.abs(rounded - w)
    return np.array([np.sqrt((error**2).mean()), error.mean(), error.max()])


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block_size", [16, 32, 128])
@pytest.mark.parametrize("symmetric", [True, False])
def test_no_worse_than_onnx_runtime(kind, bits, block_size, symmetric):
    w = WEIGHTS[kind]
    ours = kp.quantize(w, bits=bits, block_size=block_size, symmetric=symmetric)
    b, scales = np.zeros_like(ours["b"]), np.zeros_like(ours["scales"])
    zero_points = np.zeros((len(w), scales.shape[1] * bits // 8), np.uint8)
    getattr(ort, f"quantize_matmul_{bits}bits")(
        b, w.T.copy(), scales, zero_points, block_size, *w.shape, symmetric
    )
    theirs = ours | {"b": b, "scales": scales, "zero_points": None if symmetric else zero_points}
    ours, theirs = errors(dequantize(ours), w), errors(dequantize(theirs), w)
    assert (ours[:2] < theirs[:2]).all()
    assert ours[2] <= theirs[2] + np.abs(w).max() * 2e-7  # the same block may differ by float32's rounding


@pytest.mark.parametrize("kind", WEIGHTS)
def test_no_worse_than_q4_0(kind):
    w, q4_0 = WEIGHTS[kind], gguf.GGMLQuantizationType.Q4_0
    theirs = gguf.dequantize(gguf.quantize(w, q4_0), q4_0)
    assert (errors(dequantize(kp.quantize(w)), w)[:2] < errors(theirs, w)[:2]).all()


@given(
    w=arrays(
        F32,
        st.tuples(st.integers(1, 3), st.integers(1, 70)),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    ),
    bits=st.sampled_from([2, 4, 5, 6, 8]),
    symmetric=st.booleans(),
)
def test_any_finite_weight_lands_within_a_step(w, bits, symmetric):
    q = kp.quantize(w, bits=bits, block_size=16, symmetric=symmetric)
    assert np.isfinite(q["scales"]).all()
    rounded = dequantize(q)
    for start in range(0, w.shape[1], 16):
        block = w[:, start : start + 16].astype(float)
        step = np.abs(block).max(1, keepdims=True) / 2 ** (bits - 1)
        assert (np.abs(rounded[:, start : start + 16] - block) <= step * 1.0001 + 2**bits * 1e-45).all()
    assert not rounded[w == 0].any()


@pytest.mark.parametrize("symmetric", [True, False])
def test_weights_on_a_grid_come_back_exactly(symmetric):
    w = np.tile(np.arange(-8, 8, dtype=F32) / 4, (3, 5))
    np.testing.assert_array_equal(dequantize(kp.quantize(w, symmetric=symmetric)), w)


@pytest.mark.parametrize("dtype", [F32, np.float16, bfloat16, np.float64, ">f4"])
def test_types_strides_and_threads_change_nothing(dtype):
    w = normal(300, 333, dtype=bfloat16).astype(np.float16).astype(bfloat16).astype(dtype)
    with kp.options(threads=1):
        want = kp.quantize(w.astype(F32), symmetric=False)
    for arranged in (w, np.asfortranarray(w), np.repeat(w[::-1], 2, 1)[::-1, ::2]):
        with kp.options(threads=3):
            np.testing.assert_equal(kp.quantize(arranged, symmetric=False), want)


@pytest.mark.parametrize("bits", [2, 4, 5, 6, 8])
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("size", [1, 1e4, 1e-5, 1e-9])  # the last two give subnormal scales
def test_integers_are_chosen_for_the_half_precision_scale(bits, symmetric, size):
    w = normal(20, 7 * 32) * F32(size)
    full, half = (
        kp.quantize(w, bits=bits, symmetric=symmetric, scale_dtype=each) for each in (F32, "float16")
    )
    assert half["scales"].dtype == np.float16
    zeros = 2 ** (bits - 1) if symmetric else unpack(half["zero_points"], bits)[:, :7, None]
    nearest = np.clip(w.reshape(20, 7, 32) / half["scales"][..., None].astype(float) + zeros, 0, 2**bits - 1)
    assert np.abs(unpack(half["b"], bits) - nearest).max() <= 0.5001
    errors = [np.linalg.norm(dequantize(each) - w) for each in (full, half)]
    assert errors[1] <= 1.02 * errors[0] + 2**-25 * w.size**0.5  # a subnormal scale rises by up to 2^-24


def test_the_result_is_the_arguments_of_matmul_nbits():
    w, a = normal(50, 100), normal(3, 100)
    q = kp.quantize(w.tolist(), bits=8, block_size=64)
    assert (q.keys(), q["scales"].dtype) == ({"b", "scales", "zero_points", "bits", "block_size", "k"}, F32)
    assert_close(kp.matmul_nbits(a, **q), a @ dequantize(q).T)
    np.testing.assert_allclose(kp.matmul_nbits(a, **q), a @ w.T, atol=0.25)


@pytest.mark.parametrize("shape", [(0, 40), (3, 0), (0, 0)])
def test_empty_weights(shape):
    q = kp.quantize(np.zeros(shape, F32), symmetric=False)
    np.testing.assert_array_equal(kp.matmul_nbits(np.ones(shape[1], F32), **q), np.zeros(shape[0]))


@pytest.mark.parametrize(("dtype", "value"), [(F32, np.nan), (bfloat16, -np.inf), (np.float64, 1e300)])
def test_a_weight_that_is_not_finite_is_named(dtype, value):
    w = np.zeros((5000, 1000), dtype)
    w[4999, 998] = value
    with pytest.raises(ValueError, match=r"w\[4999, 998\] is .*must be finite"):
        kp.quantize(w)


@pytest.mark.parametrize(
    ("w", "keywords", "error", "message"),
    [
        (normal(8), {}, ValueError, r"expected 2 dimensions, \(N, K\)"),
        (normal(2, 8), {"bits": 7}, ValueError, "bits must be 2, 4, 5, 6 or 8"),
        (normal(2, 8), {"scale_dtype": "bfloat16"}, ValueError, "scale_dtype must be 'float32' or 'float16'"),
        (normal(2, 8), {"scale_dtype": None}, ValueError, "not None"),
        (
            np.float32([[1, 2], [3, -1e6]]),
            {"scale_dtype": "float16"},
            ValueError,
            r"w\[1, 1\] is -1000000.0; its block's",
        ),
        (normal(2, 8), {"block_size": 1024}, ValueError, "block_size must be"),
        (np.ones((2, 8), np.int8), {}, TypeError, "w is int8"),
        (normal(2, 8), {"symmetric": "no"}, TypeError, "symmetric must be True or False"),
    ],
)
def test_a_bad_call(w, keywords, error, message):
    with pytest.raises(error, match=message):
        kp.quantize(w, **keywords)
