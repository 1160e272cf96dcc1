"""Calls share a plan exactly when they may."""

import gc
import logging
import sys
import weakref

import numpy as np
import pytest
from support import F32, assert_close, bfloat16, kernel_of, normal, product

import kernelpick as kp

A = normal(4, 4)


@pytest.fixture
def counted(define):
    """An op, and the list of the values that its check has seen."""
    seen = []
    op = define(lambda value: seen.append(value) or kp.Spec((), bool))
    op.register(name="true")(lambda value: True)
    return op, seen


def test_each_signature_is_checked_once(counted):
    op, seen = counted
    values = [
        None, False, True, 0, 1, 1.0, -0.0, 0.0, "", "1", "\u0131", "1\0", (), (1,), (1.0,), ((1,),),
        (1, ()), F32(1), F32(2), np.int32(1), A, A.T, A[:2], A[0], A.reshape(1, 4, 4), A.view(np.int32),
        A.astype(">f4"), A.astype(np.float16), A.astype(bfloat16),
    ]  # fmt: skip
    for value in [*values, *values, normal(4, 4, seed=1)]:
        op(value)
    assert [id(value) for value in seen] == [id(value) for value in values]


@pytest.mark.parametrize(
    "value", [{"a": 1}, object(), 2**70, "x" * 9000, np.array(["a"]), np.array([1], "M8[s]"), ({},)]
)
def test_what_no_key_can_describe_is_checked_every_time(counted, value):
    op, seen = counted
    assert op(value)
    assert op(value)
    assert len(seen) == 2


def test_options_are_keyed_by_value(counted):
    op, seen = counted
    for threads in (1, 2, 1, 2):
        with kp.options(threads=threads, disable=["AVX2" if len(seen) > 1 else "avx2"]):
            op(0)
    assert len(seen) == 2


def test_alpha_is_data(caplog):
    with caplog.at_level(logging.DEBUG, "kernelpick"):
        for alpha in (2.0, 3.0, -1, 0.25):
            assert_close(kp.gemm(A, A, alpha=alpha), alpha * product(A, A))
    assert sum(" -> " in message for message in caplog.messages) == 1


def test_a_plan_made_while_the_kernels_change_is_not_kept(define):
    class Meddling(int):
        def __gt__(self, other):  # runs in the middle of the selection
            if len(op.kernels) == 1:
                op.register(name="new", priority=300)(lambda x: x)
            return True

    op = define(lambda x: kp.Spec(x.shape, x.dtype, n=Meddling()), facts=["n"])
    op.register(name="old", when="n > 0")(lambda x: x)
    assert [kernel_of(op, A), kernel_of(op, A)] == ["old", "new"]


def test_the_cache_is_bounded(define):
    class Fact:
        pass

    alive = weakref.WeakSet()
    op = define(lambda n: alive.add(fact := Fact()) or kp.Spec((), int, fact=fact))
    op.register(name="same")(lambda n: n)
    assert all(op(n) == n for n in range(10000))
    assert len(alive) <= 4096


def test_calls_keep_no_references():
    a, bias, out = normal(4, 4), normal(4, dtype=np.float16), np.empty((4, 4), F32).T
    for round_number in range(2):
        counts = [sys.getrefcount(value) for value in (a, bias, out, a.dtype)]
        for _ in range(50):
            kp.matmul(a, a, bias=bias, out=out)
            with pytest.raises(TypeError):
                kp.matmul(a, a, bias=bias, activation=a)
        gc.collect()
        assert round_number == 0 or [sys.getrefcount(value) for value in (a, bias, out, a.dtype)] == counts
