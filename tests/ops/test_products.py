"""matmul and gemm on every kernel that can run here, against float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ACTIVATIONS, F32, KERNELS, PAIRS, assert_close, bfloat16, kernel_of, normal, product

import kernelpick as kp

sizes = st.integers(0, 9) | st.sampled_from(
    [12, 13, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 127, 128, 130]
)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: np.ascontiguousarray(x.T).T,
    "last two swapped": lambda x: (
        np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2) if x.ndim > 1 else x
    ),
    "every other": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "padded": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "rows reversed": lambda x: x[::-1].copy()[::-1],
    "repeated": lambda x: np.broadcast_to(x[:1], x.shape),
    "unaligned": unaligned,
    "swapped": lambda x: x if x.dtype == bfloat16 else x.astype(x.dtype.newbyteorder()),
}


def array(draw, *shape, dtype=F32):
    x = normal(*shape, dtype=dtype, seed=draw(st.integers(0, 9)))
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](x) if shape else x


@settings(max_examples=400)
@given(st.data(), sizes, sizes, sizes, st.sampled_from(PAIRS), st.sampled_from(list(ACTIVATIONS)))
def test_matmul(data, m, k, n, pair, activation):
    a_shape, b_shape = data.draw(
        st.sampled_from(
            [
                ((m, k), (k, n)),
                ((k,), (k, n)),
                ((m, k), (k,)),
                ((k,), (k,)),
                ((3, m, k), (k, n)),
                ((3, m, k), (k,)),
                ((2, 3, m, k), (1, k, n)),
                ((m, k), (2, k, n)),
                ((k,), (2, k, n)),
                ((2, m, k), (2, k, n)),
                ((2, 1, m, k), (3, k, n)),
                ((2, 3, m, k), (2, 1, k, n)),
                ((0, m, k), (k, n)),
            ]
        )
    )
    a, b = array(data.draw, *a_shape, dtype=pair[0]), array(data.draw, *b_shape, dtype=pair[1])
    bias_type = data.draw(st.sampled_from([None, F32, np.float16, bfloat16, np.float64]))
    bias = bias_type and array(data.draw, *b_shape[1:][-1:], dtype=bias_type)
    before = product(a, b) + (0 if bias is None else bias.astype(float))
    want, scale = ACTIVATIONS[activation](before), np.abs(before).max(initial=1)
    np.testing.assert_allclose(kp.matmul.reference(a, b, bias=bias, activation=activation), want, atol=1e-12)
    for kernel in KERNELS:
        assert_close(kp.matmul(a, b, bias=bias, activation=activation, kernel=kernel), want, pair[0], scale)
        assert_close(
            kp.matmul.prepack(kernel, b=b, bias=bias)(a, activation=activation), want, pair[0], scale
        )


@settings(max_examples=250)
@given(st.data(), sizes, sizes, sizes, st.sampled_from(PAIRS), st.booleans(), st.booleans())
def test_gemm(data, m, k, n, pair, trans_a, trans_b):
    a = array(data.draw, *((k, m) if trans_a else (m, k)), dtype=pair[0])
    b = array(data.draw, *((n, k) if trans_b else (k, n)), dtype=pair[1])
    c_shape = data.draw(st.sampled_from([None, (), (n,), (1, n), (m, 1), (m, n)]))
    c = None if c_shape is None else array(data.draw, *c_shape, dtype=pair[0])
    alpha, beta = data.draw(st.sampled_from([1.0, -0.5, 0, 3])), data.draw(st.sampled_from([1.0, 0.0, -2.5]))
    want = alpha * product(a.T if trans_a else a, b.T if trans_b else b) + (
        0 if c is None else beta * c.astype(float)
    )
    keywords = {"alpha": alpha, "beta": beta, "trans_a": trans_a}
    np.testing.assert_allclose(kp.gemm.reference(a, b, c, trans_b=trans_b, **keywords), want, atol=1e-12)
    for kernel in KERNELS:
        assert_close(kp.gemm(a, b, c, trans_b=trans_b, kernel=kernel, **keywords), want, pair[0], scale=1)
        assert_close(kp.gemm.prepack(kernel, b=b, trans_b=trans_b)(a, c, **keywords), want, pair[0], scale=1)


# Between them, these cross every limit of depth, height and width in the driver.
LARGE = [
    (1, 1100, 700), (2, 4200, 70), (4, 70, 4300), (1, 9, 17000), (11, 300, 1030), (13, 200, 1024),
    (140, 1100, 150), (70, 2048, 260), (1100, 530, 70), (300, 70, 4200), (4200, 300, 1), (700, 4200, 3),
]  # fmt: skip


@pytest.mark.parametrize(("m", "k", "n"), LARGE)
@pytest.mark.parametrize(
    ("a_order", "b_order", "dtype"), [("C", "C", F32), ("F", "F", F32), ("C", "F", np.float16)]
)
def test_large_products_are_right_and_the_same_on_any_number_of_threads(m, k, n, a_order, b_order, dtype):
    a, b = normal(m, k, dtype=dtype).copy(a_order), normal(k, n, dtype=dtype).copy(b_order)
    bias = normal(n)
    want = np.maximum(product(a, b) + bias, 0)
    for kernel in KERNELS:
        for op, arguments in [(kp.matmul, (a, b)), (kp.matmul.prepack(kernel, b=b), (a,))]:
            results = []
            for threads in (1, 2, 7):
                with kp.options(threads=threads):
                    results.append(op(*arguments, bias=bias, activation="relu", kernel=kernel))
            assert_close(results[0], want, dtype)
            assert results[0].tobytes() == results[1].tobytes() == results[2].tobytes()


@pytest.mark.parametrize(
    ("a_type", "b_type"),
    [(float, float), (float, F32), (F32, float), (np.float16, F32), (np.float16, bfloat16), (np.int8, F32),
     (np.int8, np.int8), (int, np.uint8), (bool, bool), (complex, F32), (object, int)],
)  # fmt: skip
def test_other_types_get_numpys_answer(a_type, b_type):
    a, b = np.arange(6).reshape(2, 3).astype(a_type), (np.arange(12).reshape(3, 4) * 9).astype(b_type)
    for got in (kp.matmul(a, b), kp.gemm(a, b), kp.matmul.prepack(b=b)(a), kp.gemm(a.T, b, trans_a=True)):
        np.testing.assert_array_equal(got, a @ b, strict=True)
    assert kernel_of(kp.matmul, a, b) == "numpy"


def test_other_types_keep_the_forms_of_a_call():
    a, b = np.arange(6.0).reshape(2, 3), np.arange(3.0)
    for _ in range(2):  # the second time from the cached plans
        assert type(kp.matmul(b, b)) is np.ndarray
        assert type(kp.matmul(a.view(np.matrix), a.T)) is np.ndarray
        np.testing.assert_array_equal(kp.matmul(a.astype(">f8"), b), [5.0, 14.0], strict=True)
        np.testing.assert_array_equal(kp.gemm(a, a, trans_b=True, alpha=2.0), 2 * a @ a.T, strict=True)
        out = np.zeros(2)
        assert kp.matmul(a, b, out=out) is out
        assert out.tolist() == [5, 14]
    with kp.trace() as calls:
        kp.matmul(a, b)
    assert [each.kernel for each in calls] == ["numpy"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_float64_keeps_its_precision_through_the_epilogue(activation):
    a, b, bias = np.random.default_rng(0).standard_normal((3, 5, 5))
    got = kp.matmul(a, b, bias=bias[0], activation=activation)
    np.testing.assert_allclose(got, ACTIVATIONS[activation](a @ b + bias[0]), atol=1e-14, strict=True)


@pytest.mark.parametrize("c_type", [F32, np.float16, bfloat16])
def test_c_is_scaled_at_the_results_precision(c_type):
    zero, c = np.zeros((1, 1)), np.array([[1.1]]).astype(c_type)
    assert kp.gemm(zero, zero, c, beta=0.1)[0, 0] == 0.1 * float(c[0, 0])


def test_integers_are_promoted_only_by_what_needs_it():
    a = np.array([[1, -2], [3, 4]])
    np.testing.assert_array_equal(
        kp.matmul(a, a, bias=[1, 1], activation="relu"), [[0, 0], [16, 11]], strict=True
    )
    np.testing.assert_array_equal(kp.gemm(a, a, 0.5, beta=0), a @ a, strict=True)
    np.testing.assert_array_equal(kp.gemm(a, a, a), a @ a + a, strict=True)
    np.testing.assert_array_equal(kp.gemm(a, a, alpha=0.5), a @ a / 2, strict=True)
    np.testing.assert_array_equal(kp.matmul(a, a, bias=[0.5, 0.5]), a @ a + 0.5, strict=True)
    np.testing.assert_allclose(kp.matmul(a, a, activation="silu"), ACTIVATIONS["silu"](a @ a), strict=True)


def test_facts():
    a, w = normal(5, 2, 3), normal(7, 3, dtype=np.float16)
    assert kp.matmul.explain(a, w.T).facts == {
        "m": 2, "n": 7, "k": 3, "batch": 5, "rows": 10, "dtype": "float32", "a_dtype": "float32",
        "b_dtype": "float16", "trans_a": False, "trans_b": True, "prepacked": False,
        "a_ndim": 3, "b_ndim": 2,
    }  # fmt: skip
    assert set(kp.matmul.facts) == set(kp.gemm.facts) == set(kp.matmul.explain(a, w.T).facts)
    assert kp.gemm.explain(a[0], w, trans_b=True).facts["trans_b"]
    assert kp.matmul.prepack(b=w.T).explain(a).facts["prepacked"]


@pytest.mark.skipif("avx2" not in KERNELS, reason="needs the AVX2 kernels")
@pytest.mark.parametrize(
    ("a", "b", "kernel"),
    [
        (normal(4, 4), normal(4, 4), "avx2_narrow"),
        (normal(900, 30, 40), normal(900, 40, 100), "avx2_narrow"),
        (normal(30, 30), normal(30, 100), "avx2_small"),
        (normal(1, 500), normal(500, 500), "avx2_rows"),
        (normal(1, 500), normal(500, 500).T, "avx2_dots"),
        (normal(500, 500), normal(500), "avx2_narrow"),
        (normal(500, 500).T, normal(500), "avx2_rows"),
        (normal(200, 500), normal(500, 500), "avx2"),
    ],
)
def test_each_kind_of_shape_gets_its_own_path(a, b, kernel):
    with kp.options(disable=["avx512f"]):
        assert kernel_of(kp.matmul, a, b) == kernel
