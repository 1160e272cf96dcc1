"""Attention and rotary embedding, where a model has them as single nodes."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from kernelpick._ops.attention.attention import attention
from kernelpick._ops.attention.rotary import rotary
from kernelpick.onnxruntime._graph import Node
from kernelpick.onnxruntime._group import Group, Heads, Step
from kernelpick.onnxruntime._patterns.match import FLOATS, Match, leave, starts_from

_OUTPUTS = ("output", "present_key", "present_value")

# The other inputs are of the type of the first.
_TYPES = {
    "seqlens_k": ["int32"],
    "total_sequence_length": ["int32"],
    "key_padding_mask": ["int32"],
    "position_ids": ["int64"],
    "nonpad_kv_seqlen": ["int64"],
    "attn_mask": ["bool", *FLOATS],
    "condition": ["bool"],
}


def heads_group(match: Match, form: Heads) -> Group:
    dtype = match.require_type(next(iter(form.inputs.values())), FLOATS)
    for name, value in form.inputs.items():
        match.require_type(value, _TYPES.get(name, [dtype]))
    results = tuple(form.outputs.values())
    steps = [Step(rotary, form.inputs, {}, results)] if "cos_cache" in form.inputs else []
    if "query" in form.inputs:
        scalars = {name: getattr(form, name) for name in ("causal", "window", "scale", "softcap")}
        steps.append(Step(attention, form.inputs, scalars, results))
    return replace(match.group(*steps, axis=None), heads=form)


def _form(node: Node, names: str, needed: Collection[str], **settings: Any) -> Heads:
    """`names` are those of the inputs that we take, in order."""
    inputs = {name: value for name, value in zip(names.split(), node.inputs, strict=False) if value}
    if missing := [name for name in needed if name not in inputs]:
        leave(f"it lacks the input {missing[0]}")
    for one, other in ("key", "value"), ("past_key", "past_value"), ("cos_cache", "sin_cache"):
        if (one in inputs) != (other in inputs):
            leave(f"it has only one of {one} and {other}")
    outputs = {name: value for name, value in zip(_OUTPUTS, node.outputs, strict=False) if value}
    return Heads(node.kind, inputs, outputs, **settings)


def _count(given: dict[str, Any], name: str, least: int = 1) -> int:
    if not least <= given[name] < 2**31:
        leave(f"its attribute {name} is {given[name]!r}")
    return int(given[name])


@starts_from("ms.GroupQueryAttention")
def _group_query_attention(match: Match, node: Node) -> Group:
    names = "query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache"
    names += " position_ids attention_bias"
    match.require_no_inputs(node, 11, "head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight")
    # These matter only with the inputs above.
    idle = dict.fromkeys(["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon", "qk_output"])
    only = {"k_quant_type": "NONE", "v_quant_type": "NONE", "causal": 1}
    plain = {"scale": 0.0, "softcap": 0.0, "do_rotary": 0, "rotary_interleaved": 0, "smooth_softmax": -1}
    given = match.attributes(node, num_heads=0, kv_num_heads=0, local_window_size=-1, **plain, **only, **idle)
    unusual = [name for name, value in only.items() if given[name] != value]
    if unusual := unusual + ["smooth_softmax"] * (given["smooth_softmax"] > 0):
        leave(f"its attribute {unusual[0]} is {given[unusual[0]]!r}")
    form = _form(
        node,
        names,
        ["query", "seqlens_k", "total_sequence_length", *["cos_cache"] * (given["do_rotary"] == 1)],
        heads=_count(given, "num_heads"),
        groups=_count(given, "kv_num_heads"),
        causal=True,
        window=None if given["local_window_size"] == -1 else _count(given, "local_window_size"),
        scale=given["scale"] or None,
        softcap=given["softcap"] or None,
        interleaved=given["rotary_interleaved"] == 1,
    )
    if given["do_rotary"] != 1 and form.inputs.keys() & {"cos_cache", "position_ids"}:
        leave("it has rotary's inputs, but its do_rotary is not 1")
    return heads_group(match, form)


@starts_from("ms.MultiHeadAttention")
def _multi_head_attention(match: Match, node: Node) -> Group:
    match.require_no_inputs(node, 8, "past_sequence_length", "cache_indirection")
    given = match.attributes(node, num_heads=0, scale=0.0, unidirectional=0, mask_filter_value=-10000.0)
    form = _form(
        node,
        "query key value bias key_padding_mask attention_bias past_key past_value",
        ["query", "key"],
        heads=_count(given, "num_heads"),
        causal=given["unidirectional"] == 1,
        scale=given["scale"] or None,
        filler=given["mask_filter_value"],
    )
    if "bias" in form.inputs:
        match.require_type(form.inputs["bias"], ["float32"])
    return heads_group(match, form)


@starts_from("Attention")
def _attention(match: Match, node: Node) -> Group:
    match.require_no_inputs(node, 7)
    idle = dict.fromkeys(["qk_matmul_output_mode", "softmax_precision"])
    windows = {"left_window_size": -1, "right_window_size": -1}
    given = match.attributes(
        node, q_num_heads=0, kv_num_heads=0, is_causal=0, scale=None, softcap=0.0, **windows, **idle
    )
    before, after = (_count(given, name, least=-1) for name in windows)
    causal = bool(given["is_causal"]) or after == 0
    if not causal and max(before, after) >= 0:
        leave("its window reaches past the query")
    form = _form(
        node,
        "query key value attn_mask past_key past_value nonpad_kv_seqlen",
        ["query", "key"],
        heads=_count(given, "q_num_heads", least=0),
        groups=_count(given, "kv_num_heads", least=0),
        causal=causal,
        window=before + 1 or None,
        scale=given["scale"],
        softcap=given["softcap"] or None,
    )
    if form.inputs.keys() >= {"past_key", "nonpad_kv_seqlen"}:
        leave("it has both a past and nonpad_kv_seqlen")
    return heads_group(match, form)


@starts_from("RotaryEmbedding", "ms.RotaryEmbedding")
def _rotary_embedding(match: Match, node: Node) -> Group:
    is_onnx = node.kind == "RotaryEmbedding"
    match.require_no_inputs(node, 4)
    # ONNX Runtime reads no scale on a CPU.
    given = match.attributes(node, num_heads=0, rotary_embedding_dim=0, interleaved=0, scale=1.0)
    form = _form(
        node,
        "input cos_cache sin_cache position_ids" if is_onnx else "input position_ids cos_cache sin_cache",
        ["input", "cos_cache", *["position_ids"] * (not is_onnx)],
        heads=_count(given, "num_heads", least=0),
        rotated=_count(given, "rotary_embedding_dim", least=0),
        interleaved=given["interleaved"] == 1,
    )
    pairs = (match.shape(form.inputs["cos_cache"]) or (None,))[-1]
    if form.rotated and pairs not in (None, form.rotated / 2):
        leave(f"its tables have {pairs} columns, for a rotary_embedding_dim of {form.rotated}")
    return heads_group(match, form)
