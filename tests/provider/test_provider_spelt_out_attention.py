"""Attention as MatMul, Softmax and MatMul, in the forms that exporters write."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import F32
from support.onnx_models import Builder, assert_close, check, ours, stock

pytestmark = pytest.mark.usefixtures("claims_all")

LOWEST = float(np.finfo(F32).min)


def by_head(g, tokens, order=(0, 2, 1, 3)):
    return g.Transpose(g.input(g.normal(2, tokens, 3, 8), [None, None, 3, 8]), perm=order)


@settings(max_examples=50)
@given(
    scale=st.sampled_from([None, "Div", "Mul", "factors"]),
    masks=st.lists(
        st.sampled_from(["Add", "Add first", "Where", "Where not"]), max_size=2, unique_by=lambda s: s[0]
    ),
    mask_shape=st.sampled_from([(2, 1, 1, 7), (5, 7), (2, 3, 5, 7), (7,), (2, 1, 5, 1)]),
    clears_nan=st.booleans(),
    merges=st.booleans(),
)
def test_any_form(scale, masks, mask_shape, clears_nan, merges):
    g = Builder()
    q, k = by_head(g, 5), by_head(g, 7, (0, 2, 3, 1))
    scores = g.MatMul(g.Mul(q, 0.6), g.Mul(0.5, k)) if scale == "factors" else g.MatMul(q, k)
    scores = g.node(scale, scores, 1.7) if scale in ("Div", "Mul") else scores
    for form in sorted(masks, reverse=True):  # a Where, and then an Add
        mask = g.normal(*mask_shape)
        if "Add" in form:
            scores = g.Add(*[scores, g.input(mask)][:: -1 if "first" in form else 1])
        else:
            scores = g.Where(g.input(mask > 0), *[scores, LOWEST][:: -1 if "not" in form else 1])
    weights = g.Softmax(scores, axis=-1)
    weights = g.Where(g.IsNaN(weights), 0.0, weights) if clears_nan else weights
    y = g.MatMul(weights, by_head(g, 7))
    check(g, g.Transpose(y, perm=(0, 2, 1, 3)) if merges else y, ops=["attention"])


@pytest.mark.parametrize(
    ("q", "k", "v", "mask", "calls"),
    [
        ((5, 8), (8, 7), (7, 4), (7,), 1),
        ((6, 5, 8), (6, 8, 7), (6, 7, 4), (1, 5, 7), 1),
        ((2, 3, 5, 8), (2, 1, 8, 7), (2, 1, 7, 4), (5, 7), 1),
        ((1, 1, 5, 8), (2, 3, 8, 7), (3, 7, 4), (2, 1, 1, 7), 1),
        ((1, 8), (8, 7), (7, 4), (2, 3, 5, 7), 1),
        ((2, 5, 8), (2, 8, 1), (2, 7, 4), (5, 7), 1),
        ((3, 2, 2, 5, 8), (3, 2, 1, 8, 7), (1, 2, 2, 7, 4), (5, 7), 3),
        ((0, 3, 5, 8), (0, 3, 8, 7), (0, 3, 7, 4), (7,), 1),
    ],
)
def test_operands_that_broadcast(q, k, v, mask, calls):
    g = Builder()
    q, k, v, mask = (g.input(g.normal(*shape), [None] * len(shape)) for shape in (q, k, v, mask))
    check(g, g.MatMul(g.Softmax(g.Add(g.MatMul(q, k), mask)), v), ops=["attention"] * calls)


def test_a_query_whose_keys_are_all_padding_gets_their_mean():
    g = Builder()
    scores = g.Add(
        g.MatMul(by_head(g, 5), by_head(g, 7, (0, 2, 3, 1))), g.input(np.full((2, 1, 1, 7), LOWEST, F32))
    )
    check(g, g.MatMul(g.Softmax(scores), by_head(g, 7)), ops=["attention"])


def test_sizes_that_change():
    g = Builder()
    model = g.model(g.MatMul(g.Softmax(g.MatMul(by_head(g, 5), by_head(g, 7, (0, 2, 3, 1)))), by_head(g, 7)))
    sessions = ours(model, threads=2), stock(model)
    for batch, queries, keys in (1, 1, 9), (1, 1, 300), (1, 1, 1), (3, 70, 70), (3, 70, 2):
        arrays = [g.normal(batch, tokens, 3, 8) for tokens in (queries, keys, keys)]
        assert_close(*[each.run(None, dict(zip(g.feeds, arrays, strict=True))) for each in sessions])
    with pytest.raises(Exception, match="expected 1 or 5 along axis"):
        sessions[0].run(None, dict(zip(g.feeds, [*arrays[:2], g.normal(3, 5, 3, 8)], strict=True)))


@pytest.mark.parametrize("obstacle", ["weights are used", "axis", "mild filler", "second factor", "vector"])
def test_what_only_looks_like_attention(obstacle):
    g = Builder()
    q, k, v = (
        g.input(g.normal(*(7,) if obstacle == "vector" and name == "v" else (2, 7, 7))) for name in "qkv"
    )
    scores = g.MatMul(q, k)
    scores = g.Where(g.input(g.normal(7, 7) > 0), scores, -2.0) if obstacle == "mild filler" else scores
    weights = g.Softmax(scores, axis=1 if obstacle == "axis" else 2)
    outputs = [g.MatMul(v, weights) if obstacle == "second factor" else g.MatMul(weights, v)]
    outputs += [weights] * (obstacle == "weights are used")
    check(g, *outputs, ops=["softmax"], leaves=["MatMul", *["Where"] * (obstacle == "mild filler")])


def test_a_where_after_an_add_replaces_the_sum():
    g = Builder()
    q, k, v = (g.input(g.normal(2, 5, 5)) for _ in "qkv")
    padded = g.Add(g.MatMul(q, k), g.input(np.float32([LOWEST, LOWEST, 0, 0, 0])))
    weights = g.Softmax(g.Where(g.input(np.tri(5, dtype=bool)), padded, LOWEST))
    check(g, g.MatMul(weights, v), ops=["softmax"], leaves=["MatMul", "Add", "Where"])


def test_scores_are_not_their_own_mask():
    g = Builder()
    q, k, v = (g.input(g.normal(2, 5, 5)) for _ in "qkv")
    scores = g.MatMul(q, k)
    check(g, g.MatMul(g.Softmax(g.Add(scores, scores)), v), ops=["softmax"], leaves=["MatMul", "Add"])
