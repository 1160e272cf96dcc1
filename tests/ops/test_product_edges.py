"""Extreme values and the ends of arrays, on every kernel that can run here."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from support import ACTIVATIONS, F32, KERNELS, PAIRS, assert_close, bfloat16, normal, product

import kernelpick as kp

pytestmark = pytest.mark.parametrize("kernel", KERNELS)
HALVES = [np.float16, bfloat16]


def fenced(x, at_end):
    """A copy of `x`, in its order, that starts or ends at a page which may not be touched."""
    page = mmap.PAGESIZE
    inner = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0)
            == 0
        )
    start = page + (inner - x.nbytes) * at_end
    copy = (
        memory[start : start + x.nbytes]
        .view(x.dtype)
        .reshape(x.shape, order="C" if x.flags.c_contiguous else "F")
    )
    copy[...] = x
    return copy


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(("a_type", "b_type"), PAIRS[:3])
def test_nothing_outside_the_arrays_is_touched(kernel, a_type, b_type):
    shapes = [
        (1, 1, 1),
        (1, 37, 67),
        (3, 5, 135),
        (4, 33, 1),
        (7, 19, 3),
        (13, 17, 78),
        (5, 31, 15),
        (2, 16, 64),
    ]
    for index, (m, k, n) in enumerate(shapes):
        for order, at_end in [("C", True), ("F", True), ("CF"[index % 2], False)]:
            a = fenced(normal(m, k, dtype=a_type).copy(order), at_end)
            b = fenced(normal(k, n, dtype=b_type).copy(order), at_end)
            bias, out = fenced(normal(n), at_end), fenced(np.zeros((m, n), a_type), at_end)
            want, before = product(a, b) + bias, (a.tobytes(), b.tobytes())
            for op, arguments in [(kp.matmul, (a, b)), (kp.matmul.prepack(kernel, b=b), (a,))]:
                op(*arguments, bias=bias, activation="relu", out=out, kernel=kernel)
                assert_close(out, np.maximum(want, 0), a_type, np.abs(want).max())
            assert (a.tobytes(), b.tobytes()) == before


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 67), (7, 17)])
def test_half_precision_is_summed_in_float32(kernel, dtype, m, n):
    a, b = np.ones((m, 4096), dtype), np.ones((4096, n), dtype)
    assert (kp.matmul(a, b, kernel=kernel) == 4096).all()
    assert (kp.matmul.prepack(kernel, b=b)(a) == 4096).all()
    # A depth that ends in the tail loop, and a sum that only float32 holds.
    assert (kp.matmul(np.ones((m, 4099), F32), np.ones((4099, n), dtype), kernel=kernel) == 4099).all()


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_precision_number_is_read_exactly(kernel, dtype):
    b = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(1, -1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(kp.matmul(np.ones((1, 1), F32), b, kernel=kernel), b.astype(F32))


@pytest.mark.parametrize("dtype", HALVES)
def test_results_are_rounded_to_nearest_even(kernel, dtype):
    random = np.random.default_rng(0)
    bits = random.integers(0, 1 << 32, 6000, np.uint32)
    bits[:2000] = bits[:2000] & 0x8FFFF000 | 0x38000000  # ties and exact values, in float16's range
    bits[2000:3000] &= 0xFFFF8000
    bits[3000:4000] = bits[3000:4000] & 0x87F80000 | 0x30000000  # float16's subnormals
    bias = np.append(bits.view(F32), F32([65504, 65519.99, 65520, 2**-25, 3.4e38, np.inf, -np.inf, np.nan]))
    got = kp.matmul(np.zeros((1, 1), dtype), np.zeros((1, bias.size), dtype), bias=bias, kernel=kernel)
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(got[0].astype(F32), bias.astype(dtype).astype(F32))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_accurate_over_the_whole_range(kernel, activation):
    x = np.append(
        np.linspace(-20, 20, 2001), [-3e38, -1e19, -1e4, -90, -1e-30, 1e-30, 90, 1e4, 1e19, 3e38]
    ).astype(F32)
    got = kp.matmul(np.ones((1, 1), F32), x[None], activation=activation, kernel=kernel)[0]
    np.testing.assert_allclose(got, ACTIVATIONS[activation](x.astype(float)), rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("a_type", "b_type"), PAIRS[:3])
def test_nan_shows_in_its_row_and_no_other(kernel, activation, a_type, b_type):
    a, b = normal(7, 35, dtype=a_type), normal(35, 19, dtype=b_type)
    a[2, -1] = np.nan
    got = kp.matmul(a, b, activation=activation, kernel=kernel).astype(F32)
    np.testing.assert_array_equal(np.isnan(got), np.broadcast_to(np.arange(7)[:, None] == 2, got.shape))


@pytest.mark.parametrize("order", "CF")
def test_infinity_does_not_meet_the_padding(kernel, order):
    a, b = np.ones((5, 19), F32), np.ones((19, 21), F32, order)
    a[1, -1] = b[-1, -1] = np.inf
    want = np.full((5, 21), 19, F32)
    want[1] = want[:, -1] = np.inf
    np.testing.assert_array_equal(kp.matmul(a, b, kernel=kernel), want)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 4096, 64), (5, 4096, 70), (7, 150_000, 40)])
@pytest.mark.parametrize("order", "CF")
def test_equal_terms_whose_rounding_errors_all_add_up(kernel, order, m, k, n):
    for value in F32([0.56, 0.1]):
        a, b, want = (
            np.ones((m, k), F32),
            np.full((k, n), value, order=order),
            np.full((m, n), k * float(value)),
        )
        assert_close(kp.matmul(a, b, kernel=kernel), want)
        assert_close(kp.matmul.prepack(kernel, b=b)(a), want)


def test_c_is_not_read_when_beta_is_zero(kernel):
    a, c = normal(5, 5), np.full((5, 5), np.nan, F32)
    assert np.isnan(kp.gemm(a, a, c, beta=2, kernel=kernel)).all()
    assert_close(kp.gemm(a, a, c, beta=0, out=c, kernel=kernel), product(a, a))
    assert_close(kp.gemm(a, a, 1e300, beta=0, kernel=kernel), product(a, a))  # a cast would warn
