"""What callers may pass, and the errors for what they may not."""

import array
import inspect

import numpy as np
import pytest
from support import F32, assert_close, normal, product

import kernelpick as kp

A, B = normal(3, 4), normal(4, 5)


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


class Copying:
    def __array__(self, dtype=None, copy=None):
        return np.zeros((3, 5), F32)


@pytest.mark.parametrize("wrap", [OnlyDLPack, memoryview, lambda x: x.view(np.recarray)])
def test_anything_that_numpy_can_view(wrap):
    got = kp.matmul(wrap(A), wrap(B))
    assert type(got) is np.ndarray
    assert_close(got, product(A, B))
    out = np.zeros((3, 5), F32)
    kp.matmul(A, B, out=wrap(out))
    assert_close(out, product(A, B))


def test_lists_and_buffers():
    np.testing.assert_array_equal(kp.matmul([[1, 2]], [[3], [4]]), [[11]])
    got = kp.matmul(array.array("f", [1, 2]), array.array("f", [3, 4]))
    assert (type(got), got.shape, got.dtype, got) == (np.ndarray, (), F32, 11)


@pytest.mark.parametrize(
    "out",
    [
        np.zeros((3, 5), F32),
        np.zeros((5, 3), F32).T,
        np.zeros((3, 10), F32)[::-1, ::2],
        np.zeros((3, 5), np.dtype(F32).newbyteorder()),
        np.zeros(61, np.uint8)[1:].view(F32).reshape(3, 5),
    ],
)
def test_out_of_any_layout_is_filled_and_returned(out):
    assert kp.matmul(A, B, out=out) is out
    assert_close(out.astype(F32), product(A, B))


def test_overlap_is_checked_on_every_call():
    memory, b = normal(130, 70), normal(70, 70)
    kp.matmul(memory[:60], b, out=memory[70:])  # the plan is now cached
    for start in (0, 1, 59):
        want = product(memory[:60], b)
        assert_close(kp.matmul(memory[:60], b, out=memory[start : start + 60]), want)
    want = product(memory[:70], b) + 2 * b.T
    assert_close(kp.gemm(memory[:70], b, b.T, beta=2, out=b), want)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: kp.matmul(A, A, out=out), ValueError, r"\(3, 4\).*expected b to have 4 rows, not 3"),
        (lambda out: kp.matmul(2.0, B, out=out), ValueError, "a must have at least 1 dimension"),
        (lambda out: kp.matmul(normal(2, 3, 4), normal(3, 4, 5), out=out), ValueError, "do not broadcast"),
        (lambda out: kp.matmul(A, B, bias=normal(3), out=out), ValueError, r"bias .*\(3,\); expected \(5,\)"),
        (
            lambda out: kp.matmul(A, B, bias=np.ones(5, int), out=out),
            TypeError,
            "bias is int64; expected float32",
        ),
        (
            lambda out: kp.matmul(A, B, activation="tanh", out=out),
            ValueError,
            "activation must be one of.*'tanh'",
        ),
        (lambda out: kp.matmul(A, B, activation=np.tanh, out=out), TypeError, "activation must be one of"),
        (lambda out: kp.matmul(A * 1j, B, activation="relu", out=out), TypeError, "needs real numbers"),
        (lambda out: kp.matmul(np.ma.masked_less(A, 0), B, out=out), ValueError, "a has masked elements"),
        (lambda out: kp.matmul(None, B, out=out), TypeError, "a must be an array, not NoneType"),
        (lambda out: kp.matmul(A, "B", out=out), TypeError, "b must be an array, not str"),
        (lambda out: kp.matmul(A, B.astype(str), out=out), TypeError, "b is <U.*expected numbers"),
        (lambda out: kp.matmul([[1], [2, 3]], B, out=out), ValueError, "a is not a regular array"),
        (lambda out: kp.matmul(A, out=out), TypeError, "missing the argument 'b'"),
        (lambda out: kp.matmul(A, B, B, out=out), TypeError, "at most 2 positional"),
        (lambda out: kp.matmul(A, B, a=A, out=out), TypeError, "multiple values for 'a'"),
        (lambda out: kp.matmul(A, B, biass=1, out=out), TypeError, "unexpected keyword argument 'biass'"),
        (lambda out: kp.matmul(A, B, kernel=1, out=out), TypeError, "kernel must be"),
        (
            lambda out: kp.matmul(A, B, kernel="portible", out=out),
            kp.DispatchError,
            "did you mean 'portable'",
        ),
        (lambda out: kp.matmul(A, B, kernel="numpy", out=out), kp.DispatchError, "b_dtype='float32'"),
        (lambda out: kp.gemm(A[0], B, out=out), ValueError, "a has the shape.*expected 2 dimensions"),
        (lambda out: kp.gemm(A, B, trans_b=True, out=out), ValueError, "expected b to have 4 columns, not 5"),
        (lambda out: kp.gemm(A, B, normal(3), out=out), ValueError, r"c .*broadcasts to \(3, 5\)"),
        (lambda out: kp.gemm(A, B, alpha="2", out=out), TypeError, "alpha must be a real number"),
        (lambda out: kp.gemm(A, B, beta=None, out=out), TypeError, "beta must be a real number"),
        (lambda out: kp.gemm(A, B, alpha=10**400, out=out), ValueError, "alpha is too large"),
        (lambda out: kp.gemm(A, B, trans_a="no", out=out), TypeError, "trans_a must be True or False"),
        (lambda out: kp.gemm(A, B, trans_a=2, out=out), ValueError, "trans_a must be True or False"),
        (
            lambda out: kp.matmul(A[:2], B, out=out),
            ValueError,
            r"out has the shape \(3, 5\); expected \(2, 5\)",
        ),
        (lambda out: kp.matmul(A, B, out=out.view(np.int32)), TypeError, "out is int32; expected float32"),
        (lambda out: kp.matmul(A, B, out=np.broadcast_to(out, (3, 5))), ValueError, "out is read-only"),
        (lambda out: kp.matmul(A, B, out=out.tolist()), TypeError, "out must be an array, not list"),
        (lambda out: kp.matmul(A, B, out=Copying()), TypeError, "gives a copy"),
        (lambda out: kp.matmul.explain(A, B, cpu="m4"), TypeError, "cpu must be a Cpu"),
    ],
)
def test_a_bad_call_is_named_and_leaves_out_alone(call, error, message):
    out = np.full((3, 5), 7, F32)
    kp.matmul(A, B), kp.gemm(A, B)  # errors must not depend on a cold cache
    with pytest.raises(error, match=message):
        call(out)
    assert (out == 7).all()


@pytest.mark.parametrize("alpha", [2, 2.0, F32(2), np.float16(2), np.int8(2), np.array(2.0), F32([2])])
def test_a_real_number_of_any_type(alpha):
    assert_close(kp.gemm(A, B, alpha=alpha, trans_a=np.False_, trans_b=0), 2 * product(A, B))


def test_an_integer_scalar_as_c():
    assert_close(kp.gemm(A, B, 3), product(A, B) + 3)


def test_signatures():
    assert str(inspect.signature(kp.matmul)) == "(a, b, *, bias=None, activation=None, out=None, kernel=None)"
    assert list(inspect.signature(kp.gemm).parameters)[:4] == ["a", "b", "c", "alpha"]
    assert_close(kp.matmul(**{"".join("b"): B, "a": A, "".join(["bi", "as"]): None}), product(A, B))
