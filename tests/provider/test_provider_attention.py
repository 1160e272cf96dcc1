"""The nodes of attention and rotary, against stock ONNX Runtime."""

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import F32
from support.attention import attention, tables
from support.onnx_models import IS_OLDEST, Builder, assert_close, check, left, ours, stock
from support.plans import plans_made

import kernelpick as kp

pytestmark = pytest.mark.usefixtures("claims_all")

HEADS, GROUPS, SIZE = 4, 2, 16


def any_size(g, array):
    return g.input(array, [None] * array.ndim)


def group_query(
    g, lengths, tokens, room, *, packed=False, pairs=0, more=(), dtype=F32, new_keys=None, **attributes
):
    batch, counts = len(lengths), [tokens, *[tokens if new_keys is None else new_keys] * 2]
    arrays = [
        g.normal(batch, count, heads * SIZE, dtype=dtype)
        for count, heads in zip(counts, (HEADS, GROUPS, GROUPS), strict=True)
    ]
    inputs = (
        [any_size(g, np.concatenate(arrays, 2)), None, None] if packed else [any_size(g, x) for x in arrays]
    )
    inputs += [
        None if room is None else any_size(g, g.normal(batch, GROUPS, room, SIZE, dtype=dtype)) for _ in "kv"
    ]
    inputs += [g.input(np.int32(lengths) - 1), g.input(np.array(max(lengths), np.int32))]
    inputs += [*(tables(200, pairs, dtype) if pairs else [None, None]), *more]
    attributes |= {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": int(pairs > 0)}
    return g.ms_GroupQueryAttention(*inputs, **attributes, outputs=3)


@settings(max_examples=40)
@given(
    step=st.sampled_from(
        [
            ([9], 9, 0),
            ([9], 9, None),
            ([9, 4, 7], 9, 0),
            ([5, 9], 9, 12),
            ([12], 5, 7),
            ([12], 5, 20),
            ([8, 3], 1, 7),
            ([8, 3], 1, 20),
            ([1], 1, 0),
        ]
    ),
    packed=st.booleans(),
    pairs=st.sampled_from([0, 8]),
    dtype=st.sampled_from([F32, F32, np.float16]),
    biased=st.booleans(),
    attributes=st.fixed_dictionaries(
        {},
        optional={
            "local_window_size": st.just(6),
            "rotary_interleaved": st.just(1),
            "scale": st.just(0.4),
            "softcap": st.just(1.5),
        },
    ),
)
def test_group_query_attention(step, packed, pairs, dtype, biased, attributes):
    g, (lengths, tokens, _) = Builder(), step
    more = [None, g.input(g.normal(1, HEADS, tokens, max(lengths), dtype=dtype))] if biased else []
    outputs = group_query(g, *step, packed=packed, pairs=pairs, dtype=dtype, more=more, **attributes)
    # What stock ONNX Runtime gives for a prompt's padding depends on its version and its code path.
    if hides_padding := (IS_OLDEST or "local_window_size" in attributes) and min(lengths) < tokens:
        outputs[0] = g.Where((np.arange(tokens) < np.c_[lengths])[..., None], outputs[0], np.zeros(1, dtype))
    check(g, *outputs, ops=["attention", *["rotary"] * 2 * (pairs > 0)], leaves=["Where"] * hides_padding)


@pytest.mark.parametrize("step", [([3, 3], 3, 0), ([4, 2], 1, 3), ([5], 2, 3)])
def test_position_ids(step):
    g, (lengths, tokens, _) = Builder(), step
    positions = g.input(g.integers(len(lengths), tokens, dtype=np.int64, within=(0, 40)))
    check(g, *group_query(g, *step, pairs=8, more=[positions]), ops=["attention", "rotary", "rotary"])


@pytest.mark.skipif(IS_OLDEST, reason="this ONNX Runtime lacks the form")
@pytest.mark.parametrize("step", [([4], 1, 4), ([4], 2, 6), ([4], 4, 4)])
def test_a_layer_that_adds_no_keys(step):
    g = Builder()
    check(g, *group_query(g, *step, new_keys=0, pairs=8), ops=["attention", "rotary"])


def test_a_present_that_nothing_uses():
    g = Builder()
    check(g, group_query(g, [8, 3], 1, 7)[0], ops=["attention"])


@pytest.mark.parametrize("shares", [True, False])
@pytest.mark.parametrize("threads", [1, 2])
def test_generation_has_no_miss_after_its_first_token(shares, threads):
    g = Builder()
    outputs = group_query(g, [1, 1], 1, 0, packed=True, pairs=8)
    model, names = g.model(*outputs), list(g.feeds)

    def generate(session):
        random, cache = np.random.default_rng(0), np.zeros((2, 2, GROUPS, 150 * shares, SIZE), F32)
        for total in range(5, 150):
            tokens, binding = 5 if total == 5 else 1, session.io_binding()
            x = random.standard_normal((2, tokens, (HEADS + 2 * GROUPS) * SIZE), F32)
            feeds = [x, *cache, np.int32([total - 1, total - 3]), np.array(total, np.int32)]
            values = [ort.OrtValue.ortvalue_from_numpy(each) for each in feeds]
            for name, value in zip(names, values, strict=True):
                binding.bind_ortvalue_input(name, value)
            binding.bind_output(outputs[0])
            for name, past in zip(outputs[1:], values[1:3], strict=True):
                binding.bind_ortvalue_output(name, past) if shares else binding.bind_output(name)
            session.run_with_iobinding(binding)
            results = binding.copy_outputs_to_cpu()
            cache = cache if shares else np.stack(results[1:])
            yield [results[0][:, :3], *results[1:]]  # without the shorter prompt's padding

    with plans_made() as plans:
        steps = generate(ours(model, threads=threads))
        got = [next(steps), next(steps)]
        planned = len(plans)
        got += steps
    assert len(plans) == planned > 0
    for results, want in zip(got, generate(stock(model)), strict=True):
        assert_close(results, want)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (5, np.int32([8, 2]), r"seqlens_k\[0\] is 8; expected from 0 to 7"),
        (5, np.int32([7, -1]), r"seqlens_k\[1\] is -1"),
        (
            6,
            np.array(100, np.int32),
            "total_sequence_length is 100; expected from 0 to the 8 past and new keys",
        ),
        (
            4,
            np.zeros((2, GROUPS, 3, SIZE), F32),
            r"past_value has the shape \[2, 2, 3, 16\]; expected \[2, 2, 7",
        ),
        (3, np.zeros((1, GROUPS, 7, SIZE), F32), "past_key has the shape"),
        (1, np.zeros((2, 1, 33), F32), "key has the shape .* holds 2 heads"),
        (2, np.zeros((2, 2, GROUPS * SIZE), F32), "value has the shape"),
    ],
)
def test_bad_inputs_are_an_error_and_the_session_goes_on(place, value, message):
    g = Builder()
    model = g.model(*group_query(g, [8, 3], 1, 7))
    session = ours(model)
    with pytest.raises(Exception, match=f"in ms.GroupQueryAttention, {message}"):
        session.run(None, g.feeds | {list(g.feeds)[place]: value})
    assert_close(session.run(None, g.feeds), stock(model).run(None, g.feeds))


def test_a_position_outside_the_tables():
    g = Builder()
    session = ours(g.model(*group_query(g, [201], 1, 200, pairs=8)))
    with pytest.raises(Exception, match="the position 200 is outside the 200 rows"):
        session.run(None, g.feeds)


@pytest.mark.parametrize(
    ("more", "attributes", "reason"),
    [
        ([None, None, np.zeros(HEADS, F32)], {}, "it has the input head_sink"),
        ([], {"smooth_softmax": 1}, "its attribute smooth_softmax is 1"),
        ([], {"local_window_size": 0}, "its attribute local_window_size is 0"),
    ],
)
def test_what_is_left(more, attributes, reason):
    g = Builder()
    outputs = group_query(g, [3], 3, 0, more=more, **attributes)
    assert left(ours(g.model(*outputs))) == {"GroupQueryAttention": reason}


@settings(max_examples=60)
@given(
    sizes=st.sampled_from(
        [(5, 5, None), (5, 5, 3), (1, 1, 6), (1, 4, None), (3, 7, None), (7, 3, None), (3, 5, 2)]
    ),
    by_head=st.booleans(),
    padding=st.sampled_from([None, "lengths", "keys", "pairs"]),
    with_bias=st.booleans(),
    with_attention_bias=st.booleans(),
    attributes=st.fixed_dictionaries(
        {}, optional={"unidirectional": st.just(1), "scale": st.just(0.4), "mask_filter_value": st.just(-3.0)}
    ),
)
def test_multi_head_attention(sizes, by_head, padding, with_bias, with_attention_bias, attributes):
    g, (queries, new, past) = Builder(), sizes
    keys, by_head = new + (past or 0), by_head and not past
    inputs = [g.input(g.normal(2, queries, 32))]
    inputs += [g.input(g.normal(2, 2, new, 16) if by_head else g.normal(2, new, 32)) for _ in "kv"]
    flags = (g.normal(2, queries, keys) > 0).astype(np.int32) | (np.arange(keys) == 0)
    mask = {None: None, "lengths": np.int32([keys, 2]), "keys": flags[:, 0].copy(), "pairs": flags}[padding]
    inputs += [g.normal(96) if with_bias else None, padding and g.input(mask)]
    inputs += [g.input(g.normal(1, 2, queries, keys)) if with_attention_bias else None]
    inputs += [g.input(g.normal(2, 2, past, 16)) for _ in "kv" if past]
    outputs = g.ms_MultiHeadAttention(*inputs, num_heads=2, **attributes, outputs=3)
    check(g, *outputs[: 1 if by_head else 3], ops=["attention"])


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(("queries", "new", "past"), [(4, 4, 0), (4, 6, 0), (6, 4, 0), (3, 3, 5)])
def test_onnx_attention(flat, causal, queries, new, past):
    g = Builder(opset=23)
    shapes = [(2, HEADS, queries, 8), (2, GROUPS, new, 8), (2, GROUPS, new, 12)]
    inputs = [g.input(g.normal(b, t, h * d) if flat else g.normal(b, h, t, d)) for b, h, t, d in shapes]
    inputs += [g.input(g.normal(queries, past + new))]
    inputs += [g.input(g.normal(2, GROUPS, past, size)) for size in (8, 12) if past]
    heads = {"q_num_heads": HEADS, "kv_num_heads": GROUPS} if flat else {}
    outputs = g.Attention(*inputs, is_causal=causal, **heads, outputs=3 if past else 1)
    check(g, *outputs if past else [outputs], ops=["attention"])


def test_attention_that_gives_its_scores_is_left():
    g = Builder(opset=23)
    outputs = g.Attention(*[g.input(g.normal(1, 2, 3, 8)) for _ in "qkv"], outputs=[True, False, False, True])
    check(g, outputs[0], outputs[3], ops=[], leaves=["Attention"])


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("attributes", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 8}])
@pytest.mark.parametrize("form", ["ids", "no ids", "microsoft", "microsoft, from one id"])
def test_rotary_embedding(flat, attributes, form):
    g, pairs = Builder(opset=23), attributes.get("rotary_embedding_dim", SIZE) // 2
    x = g.input(g.normal(2, 5, 3 * SIZE) if flat else g.normal(2, 3, 5, SIZE))
    ids = g.input(g.integers(*(1,) if "one" in form else (2, 5), dtype=np.int64, within=(0, 5)))
    if pairs < SIZE // 2 or (flat and "microsoft" not in form):
        attributes = attributes | {"num_heads": 3}
    if form == "no ids":
        y = g.RotaryEmbedding(
            x, *[g.input(each.reshape(2, 5, -1)) for each in tables(10, pairs)], **attributes
        )
    elif form == "ids":
        y = g.RotaryEmbedding(x, *tables(10, pairs), ids, **attributes)
    else:
        y = g.ms_RotaryEmbedding(x, ids, *tables(10, pairs), **attributes)
    check(g, y, ops=["rotary"])


def test_a_python_kernel_runs_in_a_model(register):
    kept = []

    def mine(q, k, v, *, causal=False, length=None):
        kept.append(k)
        return attention(q, k, v, causal=causal, length=length).astype(F32)

    register(kp.attention, mine)
    g = Builder()
    check(g, *group_query(g, [8, 3], 1, 7), ops=["attention"])
    assert len(kept) == 2
    assert all(each.flags.owndata for each in kept)
