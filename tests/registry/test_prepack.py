"""Prepacked ops, and their pickles."""

import inspect
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import F32, KERNELS, assert_close, bfloat16, kernel_of, normal, product

import kernelpick as kp

A, B, BIAS = normal(9, 70), normal(70, 83), normal(83)
WANT = product(A, B)
BASELINE = {"disable": ["avx", "neon"]}
needs_vector_kernels = pytest.mark.skipif(KERNELS == ["portable"], reason="only one layout runs here")


def test_the_other_parameters_keep_their_order_and_kind():
    layer = kp.gemm.prepack(b=B, alpha=2)
    assert str(inspect.signature(layer)) == "(a, c=None, *, beta=1.0, trans_a=False, out=None, kernel=None)"
    assert_close(layer(A, BIAS, beta=3), 2 * WANT + 3 * BIAS)
    assert_close(layer(A, -BIAS), 2 * WANT - BIAS)
    assert_close(kp.matmul.prepack(a=A)(B), WANT)
    assert_close(kp.matmul.prepack(a=A, b=B)(), WANT)
    for fixed in ({"b": B}, {"alpha": 2}, {"trans_b": False}):
        with pytest.raises(TypeError, match="fixed by prepack"):
            layer(A, **fixed)


@pytest.mark.parametrize("dtype", [F32, np.float16, bfloat16, np.float64])
def test_it_owns_one_copy_in_the_sources_type(dtype):
    b, bias = B.astype(dtype), BIAS.copy()
    layer, want, source = kp.matmul.prepack(b=b, bias=bias), product(A, b) + bias, weakref.ref(b)
    assert layer.nbytes == b.nbytes + bias.nbytes
    b[:] = bias[:] = 0
    del b
    assert source() is None
    assert_close(layer(A).astype(F32), want)


def test_it_is_immutable_and_freed_at_once():
    layer = kp.matmul.prepack(b=B)
    layer(A), layer(A, kernel="portable")
    for name in ("nbytes", "b", "explain"):
        with pytest.raises(AttributeError):
            setattr(layer, name, 0)
    reference = weakref.ref(layer)
    del layer
    assert reference() is None


@pytest.mark.parametrize(
    ("op", "constants", "error", "message"),
    [
        (kp.matmul, {"w": B}, TypeError, "no parameter 'w'"),
        (kp.matmul, {"b": 1.0}, ValueError, "b must have at least 1 dimension"),
        (kp.matmul, {"b": None}, TypeError, "b must be an array"),
        (kp.matmul, {"b": B, "bias": BIAS[1:]}, ValueError, r"expected \(83,\)"),
        (kp.matmul, {"b": B, "activation": "swish"}, ValueError, "activation"),
        (kp.matmul, {"b": B, "kernel": "nothing"}, kp.DispatchError, "no kernel named"),
        (kp.matmul, {"b": B.astype(float), "kernel": "portable"}, kp.DispatchError, "float64"),
        (kp.gemm, {"b": B[0]}, ValueError, "expected 2 dimensions"),
        (kp.gemm, {"b": B, "c": BIAS, "trans_b": True}, ValueError, "c has the shape"),
    ],
)
def test_bad_constants_are_refused_at_once(op, constants, error, message):
    with pytest.raises(error, match=message):
        op.prepack(**constants)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_named_kernel_goes_first(kernel, caplog):
    assert kernel_of(kp.matmul.prepack(kernel=kernel, b=B), A) == kernel
    assert not caplog.records


def test_only_kernels_of_the_layout_are_candidates(register, caplog):
    register(kp.matmul, lambda a, b: -a @ b)
    layer = kp.matmul.prepack(b=B)
    assert_close(layer(A), WANT)
    assert "packed in the layout" in next(
        each.reason for each in layer.explain(A).candidates if each.name == "mine"
    )
    assert_close(kp.matmul.prepack(kernel="mine", b=B)(A), -WANT)
    assert not caplog.records
    assert_close(layer(A, kernel="mine"), -WANT)
    assert "temporary copy" in caplog.text


@needs_vector_kernels
def test_the_layout_is_chosen_once_and_a_fallback_warns_once(caplog):
    fast = kp.matmul.prepack(b=B)
    with kp.options(**BASELINE):
        plain = kp.matmul.prepack(b=B)
        for rows in (9, 9, 1):
            assert_close(fast(A[:rows]), WANT[:rows])
        assert kernel_of(fast, A) == "portable"
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert kernel_of(plain, A) == "portable" != kernel_of(fast, A)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize(
    "b", [B, B.astype(bfloat16), np.asfortranarray(B), B[:, 0], normal(2, 1, 70, 19), B[:, :0]]
)
def test_a_pickle_packs_anew_for_the_cpu_that_loads_it(caplog, protocol, b):
    stored = pickle.dumps(kp.matmul.prepack(b=b, activation="relu"), protocol)
    with kp.options(**BASELINE):
        layer = pickle.loads(stored)
        assert_close(layer(A), np.maximum(product(A, b), 0))
        assert kernel_of(layer, A) == "portable"
    assert not caplog.records


def test_version_1_still_opens():
    with (Path(__file__).parents[1] / "samples/prepacked_v1.pickle").open("rb") as file:
        layers = pickle.load(file)
    # Both were made from w = [[0, 1, 2], [3, 4, 5]]: in bfloat16 for matmul, in float32 for gemm.
    assert layers["matmul"](F32([[1, 2]])).tolist() == [[0, 9.5, 13]]  # bias [-7, 0.5, 1], relu
    assert layers["gemm"](F32([[1, 2, 3]])).tolist() == [[19, 55]]  # trans_b, alpha 2, c 1, beta 3


def test_a_newer_version_is_refused():
    load, (version, *contents) = kp.matmul.prepack(b=B).__reduce__()
    with pytest.raises(ValueError, match=f"stored in version {version + 1}"):
        load(version + 1, *contents, "more")
