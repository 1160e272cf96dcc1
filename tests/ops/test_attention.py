"""attention against its formula, on every kernel that can run here."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import F32, PAIRS, assert_close, kernel_of, normal, run_python
from support.attention import KERNELS, attention, operands
from support.plans import plans_made, run_bound

import kernelpick as kp
from kernelpick.registry.tuning.answers import find_answer
from kernelpick.registry.tuning.traces import read_trace, traced_workloads
from kernelpick.registry.verification.memory import Guarded

every_kernel = pytest.mark.parametrize("kernel", KERNELS)

ORDERS = [(0, 1, 2, 3), (0, 2, 1, 3), (0, 1, 3, 2), (3, 2, 1, 0)]


def stored_in(order, array):
    return array.transpose(order).copy().transpose(np.argsort(order))


@st.composite
def calls(draw):
    batch, groups, share = (
        draw(st.integers(1, 2)),
        draw(st.integers(1, 2)),
        draw(st.sampled_from([1, 2, 3, 5])),
    )
    queries, keys = draw(st.integers(1, 40)), draw(st.integers(0, 40) | st.sampled_from([127, 257, 300]))
    sizes = [draw(st.sampled_from([1, 7, 16, 17, 32, 48])) for _ in "kv"]
    arrays = operands(batch, groups, share, queries, keys, *sizes, *draw(st.sampled_from(PAIRS)))
    mask_shape = [size if draw(st.booleans()) else 1 for size in (batch, groups * share, queries, keys)]
    bias = normal(*mask_shape[draw(st.integers(0, 4)) :] or (1,))
    causal, lengths = draw(st.booleans()), st.integers(0, keys)
    return [stored_in(draw(st.sampled_from(ORDERS)), each) for each in arrays], {
        "mask": draw(st.sampled_from([None, None, bias > -0.5, bias, bias.astype("f2"), bias.astype(float)])),
        "causal": causal,
        "window": draw(st.none() | st.integers(1, 50)) if causal else None,
        "length": draw(st.none() | lengths | st.lists(lengths, min_size=batch, max_size=batch)),
        "scale": draw(st.sampled_from([None, 0.2, -0.5, 0])),
        "softcap": draw(st.sampled_from([None, None, 0.5, 50, 1e6])),
    }


@every_kernel
@given(call=calls())
def test_any_call(kernel, call):
    arrays, options = call
    got = kp.attention(*[Guarded(each, at_end=True).array for each in arrays], **options, kernel=kernel)
    assert_close(got, attention(*arrays, **options), arrays[0].dtype.type, scale=0.1)


@every_kernel
@pytest.mark.parametrize("queries", [1, 30])
def test_the_cache_past_its_length_is_never_read(kernel, queries):
    q, k, v = operands(1, 1, 3, queries, 37, 16)
    with_room = [
        np.lib.stride_tricks.as_strided(Guarded(each, at_end=True).array, (1, 1, 1000, 16)) for each in (k, v)
    ]
    assert_close(kp.attention(q, *with_room, length=37, kernel=kernel), attention(q, k, v))


@every_kernel
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_key_or_value_reaches_only_the_queries_that_see_it(kernel, bad):
    for spoilt in "kv":
        q, k, v = operands(1, 1, 5, 30, 30, 16)
        want = attention(q, k, v, causal=True, window=4)
        (k if spoilt == "k" else v)[0, 0, 11] = bad
        got, sees = (
            kp.attention(q, k, v, causal=True, window=4, kernel=kernel),
            np.isin(range(30), range(11, 15)),
        )
        assert not np.isfinite(got[:, :, sees]).any()
        assert_close(got[:, :, ~sees], want[:, :, ~sees])


@every_kernel
@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_the_lowest_finite_mask_is_a_number_and_minus_infinity_is_not(kernel, dtype):
    q, k, v = operands(1, 1, 1, 5, 300, 8)
    mask = np.array([np.finfo(dtype).min, -np.inf, 0, 0, 0], dtype)[:, None].repeat(300, 1)
    mask[2, :-1] = np.finfo(dtype).min
    got = kp.attention(q, k, v, mask=mask, kernel=kernel)[0, 0]
    assert_close(got[:3], np.stack([v[0, 0].mean(0), np.zeros(8), v[0, 0, -1]]))
    assert not got[1].any()


@every_kernel
@pytest.mark.parametrize("slope", [1, -1, 1000])
def test_scores_that_keep_rising_or_falling(kernel, slope):
    k = (slope * np.arange(700, dtype=F32) / 2).reshape(1, 1, -1, 1)
    q, v = np.ones((1, 2, 9, 1), F32), normal(1, 1, 700, 16)
    assert_close(kp.attention(q, k, v, kernel=kernel), attention(q, k, v))


@every_kernel
def test_a_long_cache_stays_accurate(kernel):
    q, k, v = operands(1, 1, 2, 4, 100_000, 16)
    assert_close(kp.attention(q, k, v + 10, kernel=kernel), attention(q, k, v + 10))


@every_kernel
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((1, 1, 3, 1, 5000, 64), {}),
        ((2, 3, 1, 2, 1300, 32), {"length": [1300, 257], "causal": True, "window": 700}),
        ((1, 1, 3, 300, 400, 24), {"causal": True, "window": 150}),
    ],
)
def test_threads_change_no_bit(kernel, sizes, options):
    arrays, results = operands(*sizes), set()
    for threads in 1, 2, 3, 7:
        with kp.options(threads=threads, mode="efficient"):
            results.add((got := kp.attention(*arrays, **options, kernel=kernel)).tobytes())
    assert len(results) == 1
    assert_close(got, attention(*arrays, **options))


@every_kernel
def test_scratch_memory_is_far_less_than_the_scores(kernel):
    code = f"""
        import resource
        x = np.ones((1, 1, 4096, 8), np.float32)
        kp.attention(x[:, :, :9], x, x, kernel={kernel!r})
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kp.attention(x, x, x, causal=True, kernel={kernel!r})
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    assert int(run_python(code).stdout) * 1024 < 4096 * 4096 * 4 / 8


def test_a_cache_that_fills_up_needs_no_new_plan():
    q, k, v = operands(2, 1, 2, 1, 200, 8)
    ways = [
        lambda n: kp.attention(q, k, v, length=n),
        lambda n: kp.attention(q, k, v, length=np.int32(n), scale=8**-0.5),
        lambda n: kp.attention(q, k, v, length=np.array([n, n], np.uint8)),
        lambda n: kp.attention(q, k[:, :, :n], v[:, :, :n]),
    ]
    for way, most in zip(ways, [1, 1, 1, 3], strict=True):
        with plans_made() as plans:
            for n in range(1, 200):
                assert_close(way(n), attention(q, k[:, :, :n], v[:, :, :n]))
        assert len(plans) <= most


def test_a_plan_is_not_shared_between_numbers_of_groups():
    q = normal(1, 6, 2, 8)
    for groups in 1, 3, 2:
        kp.attention(q, *operands(1, groups, 1, 2, 5, 8)[1:])
    with pytest.raises(ValueError, match="4 groups"):
        kp.attention(q, *operands(1, 4, 1, 2, 5, 8)[1:])


@pytest.mark.skipif(KERNELS == ["portable"], reason="only the portable kernel runs here")
def test_a_token_and_a_prompt_get_different_kernels():
    assert kernel_of(kp.attention, *operands(1, 1, 4, 1, 64, 16)).endswith("_token")
    assert not kernel_of(kp.attention, *operands(1, 1, 4, 64, 64, 16)).endswith(("_token", "portable"))


@every_kernel
@pytest.mark.parametrize("order", ORDERS)
def test_out_in_any_order(kernel, order):
    arrays = operands(2, 2, 2, 9, 11, 16, 19)
    out = Guarded(stored_in(order, np.zeros((2, 4, 9, 19), F32)), at_end=True).array
    assert kp.attention(*arrays, out=out, kernel=kernel) is out
    assert_close(out, attention(*arrays))


def test_out_may_be_an_argument():
    q, k, v = (stored_in(ORDERS[1], each) for each in operands(1, 2, 1, 60, 60, 16))
    want = attention(q, k, v)
    assert_close(kp.attention(q, k, v, out=v), want)


def test_prepacked_pickled_and_bound():
    q, k, v = operands(2, 1, 2, 3, 9, 8)
    layer = pickle.loads(pickle.dumps(kp.attention.prepack(k=k, v=v, causal=True)))
    assert_close(layer(q, length=5), attention(q, k, v, causal=True, length=5))
    lengths, out = np.array([9, 9]), np.empty_like(q)
    bound = layer.bind(q, length=lengths)
    lengths[:] = 4, 7
    assert run_bound(bound, q, lengths, out) == 0
    assert_close(out, attention(q, k, v, causal=True, length=lengths))


def test_tuning_times_traced_lengths_as_a_full_cache():
    with kp.trace() as calls:
        kp.attention(*operands(2, 1, 2, 1, 40, 8), length=np.int32([3, 9]))
    (workload,) = traced_workloads(kp.attention, read_trace(calls))
    find_answer(workload, kp.attention._definition.describe(workload.values))
    assert kp.attention._definition.named(workload.values)["length"].tolist() == [40, 40]


Q, K, V = operands(2, 2, 3, 4, 5, 8)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"q": Q[0]}, ValueError, r"q has the shape \(6, 4, 8\); expected \[B, H, T, D\]"),
        ({"q": Q.astype(float)}, TypeError, "q is float64"),
        ({"q": Q.astype("f2")}, TypeError, "k and v are float32; expected the type of q, float16"),
        ({"v": V.astype("f2")}, TypeError, "v is float16; expected the type of k"),
        ({"q": Q[:, :5]}, ValueError, "k has 2 groups, which do not divide the 5 heads"),
        ({"k": K[..., :7]}, ValueError, r"expected \(2, G, S, 8\)"),
        ({"k": K[:1], "v": V[:1]}, ValueError, r"expected \(2, G, S, 8\)"),
        ({"v": V[:, :, :4]}, ValueError, r"expected \(2, 2, 5, Dv\)"),
        ({"mask": np.ones((4, 4), bool)}, ValueError, r"does not broadcast to \(2, 6, 4, 5\)"),
        ({"mask": np.ones(5, int)}, TypeError, "mask is int64; expected bool, or a float type"),
        ({"causal": 1}, TypeError, "causal must be True or False"),
        ({"window": 3}, ValueError, "window needs causal=True"),
        ({"window": 0, "causal": True}, ValueError, "window must be None, or from 1"),
        ({"length": 6}, ValueError, "length must be from 0 to the 5 keys, not 6"),
        ({"length": [5, -1]}, ValueError, "not -1"),
        ({"length": np.uint64([1, 2**63 + 1])}, ValueError, "length must be from 0"),
        ({"length": [1, 2, 3]}, ValueError, r"expected an integer or \(2,\)"),
        ({"length": 2.0}, TypeError, "length must be an integer or an array of them, not float"),
        ({"length": True}, TypeError, "not bool"),
        ({"length": [1.0, 2.0]}, TypeError, "length is float64; expected an integer type"),
        ({"scale": np.nan}, ValueError, "scale must be None, or a finite float32"),
        ({"softcap": 0}, ValueError, "softcap must be None, or a finite float32 above 0"),
    ],
)
def test_a_bad_call_says_what_was_expected(change, kind, message):
    out = np.full_like(Q, 7)
    with pytest.raises(kind, match=message):
        kp.attention(**{"q": Q, "k": K, "v": V} | change, out=out)
    assert (out == 7).all()
