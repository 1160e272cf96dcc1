"""Tuning ops with several results, updates, data and workloads, and the kernels that other ops use."""

import json

import numpy as np
import pytest
from support import F32, MINIMAL, kernel_of, normal
from support.experts import float_experts, inputs
from tuning_support import X, costing, spend, stored

import kernelpick as kp


def test_workloads_are_timed_in_place_of_the_cases(define, path):
    op = define(
        lambda x: kp.Spec(x.shape, x.dtype),
        reference=lambda x: 2 * x.astype(float),
        cases=[(X[:3],)],
        workloads=lambda random: [(X,)],
    )
    op.register(name="slow", priority=2)(costing(9))
    op.register(name="fast", priority=1)(costing(1))
    kp.tune(op)
    assert [kernel_of(op, X), kernel_of(op, X[:3])] == ["fast", "slow"]


@pytest.mark.parametrize(("tolerance", "winner"), [(None, "exact"), (1e-2, "rough")])
def test_a_winner_must_meet_the_tolerance_on_every_result(define, tolerance, winner):
    op = define(
        lambda x: (kp.Spec(x.shape, x.dtype),) * 2,
        reference=lambda x: (x, -x),
        cases=[(X,)],
        tolerance=tolerance,
    )
    op.register(name="exact", priority=2)(costing(9, lambda x: (x, -x)))
    op.register(name="rough", priority=1)(costing(1, lambda x: (x, x * F32(-1.001))))
    kp.tune(op)
    assert kernel_of(op, X) == winner


@pytest.mark.parametrize("from_a_trace", [False, True])
def test_updates_are_tuned_on_copies_and_for_any_data(define, tmp_path, from_a_trace):
    def adding(milliseconds, share=1):
        def kernel(x, step):
            spend(milliseconds)
            x += share * step

        return kernel

    def reference(x, step=1.0):
        x += step

    x = X.copy()
    op = define(
        lambda x, step=1.0: kp.Spec(), reference=reference, cases=[(x, 2.0)], updates=["x"], data=["step"]
    )
    for priority, (name, kernel) in enumerate(
        {"idle": adding(1, 0), "fast": adding(3), "slow": adding(9)}.items()
    ):
        op.register(name=name, priority=priority)(kernel)
    with kp.trace() as calls:
        op(X.copy(), 2.0)
    calls.save(tmp_path / "trace.json")
    kp.tune(op, trace=tmp_path / "trace.json" if from_a_trace else None)
    np.testing.assert_array_equal(x, X)
    assert kernel_of(op, x, 7.5) == "fast"


@pytest.mark.skipif(MINIMAL, reason="portable is the only kernel")
class TestUsedKernels:
    def test_a_winner_does_not_spread_over_a_range_of_rows(self, fastest):
        a, b = normal(60, 32), normal(32, 48)
        with kp.trace() as calls:
            kp.matmul(a[:50], b)
        fastest("portable")
        kp.tune(trace=calls)
        won = [
            m for m in [*range(45, 56), *range(55, 44, -1)] if kernel_of(kp.matmul, a[:m], b) == "portable"
        ]
        assert won == [50, 50]

    def test_experts_follow_the_winner_for_their_rows(self, fastest, path):
        x, logits = inputs(3, 2, 64)
        experts = float_experts(2, 64, 48) | {"top_k": 2}
        with kp.trace() as calls:
            want = kp.moe(x, logits, **experts)
        assert "matmul.portable" not in calls[0].uses.values()
        fastest("portable")
        kp.tune(kp.matmul, trace=calls)
        assert [*stored(path).values()] == ["portable"] * 2

        with kp.trace() as calls:
            np.testing.assert_allclose(kp.moe(x, logits, **experts), want, atol=2e-5 * abs(want).max())
        assert calls[0].uses == kp.moe.explain(x, logits, **experts).uses
        assert [label for label, kernel in calls[0].uses.items() if kernel == "matmul.portable"] == [
            "w1, up to 3 rows, tuned for 3",
            "w2, up to 3 rows, tuned for 3",
        ]

    def test_experts_follow_a_winner_between_numbers_of_rows(self, fastest):
        experts = float_experts(2, 64, 48) | {"top_k": 2}
        with kp.trace() as calls:
            kp.moe(*inputs(3, 2, 64), **experts), kp.moe(*inputs(12, 2, 64), **experts)
            want = kp.moe.reference(*inputs(7, 2, 64), **experts)
        fastest("portable")
        kp.tune(kp.matmul, trace=calls)
        for rows, is_between in [(7, True), (2, False), (13, False)]:
            with kp.trace() as calls:
                kp.moe(*inputs(rows, 2, 64), **experts)
            assert ({each.kernel for each in calls[0]._inner} == {"portable"}) == is_between
        np.testing.assert_allclose(kp.moe(*inputs(7, 2, 64), **experts), want, atol=2e-5 * abs(want).max())

    def test_a_1x1_convolution_follows_its_products_winner(self, fastest, tmp_path):
        x, w = normal(1, 5, 6, 32).transpose(0, 3, 1, 2), normal(24, 32, 1, 1)

        def inner_kernels():
            with kp.trace() as calls:
                kp.conv2d(x, w)
            calls.save(tmp_path / "trace.json")
            events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
            return [each["name"] for each in events if each["cat"] == "matmul"]

        assert inner_kernels() not in ([], ["matmul.portable"])
        fastest("portable")
        kp.tune(kp.matmul, trace=tmp_path / "trace.json")
        assert inner_kernels() == ["matmul.portable"]
