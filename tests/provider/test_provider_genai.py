"""onnxruntime-genai, which loads the provider into its own ONNX Runtime."""

import json

import numpy as np
import pytest
from onnx import helper
from support.onnx_models import Builder, nbits
from support.plans import plans_made

import kernelpick as kp

og = pytest.importorskip("onnxruntime_genai")

WORDS, WIDTH = 64, 32


def write_decoder(folder, shares):
    """One layer, with the inputs and the outputs that the model builder gives it."""
    g = Builder()
    cache = ["batch", 1, "past", WIDTH]
    g.inputs += [
        helper.make_tensor_value_info(name, 7, ["batch", name]) for name in ("input_ids", "attention_mask")
    ]
    g.inputs += [helper.make_tensor_value_info(f"past.0.{name}", 1, cache) for name in ("key", "value")]
    x = g.SimplifiedLayerNormalization(g.Gather(g.normal(WORDS, WIDTH), "input_ids"), g.normal(WIDTH))
    last = g.Cast(g.Sub(g.ReduceSum("attention_mask", np.array([1]), keepdims=0), np.array(1)), to=6)
    total = g.Cast(g.Gather(g.Shape("attention_mask"), np.array(1)), to=6)
    inputs = [*[nbits(g, x, WIDTH, WIDTH) for _ in "qkv"], "past.0.key", "past.0.value", last, total]
    y, *_ = g.ms_GroupQueryAttention(*inputs, num_heads=1, kv_num_heads=1, outputs=3)
    g.nodes[-1].output[1:] = ["present.0.key", "present.0.value"]
    nbits(g, g.Add(x, y), WIDTH, WORDS)
    g.nodes[-1].output[0] = "logits"
    (folder / "model.onnx").write_bytes(g.model("logits", "present.0.key", "present.0.value"))

    decoder = {"filename": "model.onnx", "head_size": WIDTH, "hidden_size": WIDTH, "num_hidden_layers": 1}
    decoder |= {
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "session_options": {"provider_options": []},
    }
    decoder["inputs"] = {"past_key_names": "past.%d.key", "past_value_names": "past.%d.value"}
    decoder["outputs"] = {"present_key_names": "present.%d.key", "present_value_names": "present.%d.value"}
    model = {"type": "llama", "vocab_size": WORDS, "context_length": 32, "eos_token_id": 0, "pad_token_id": 0}
    search = {"max_length": 12, "min_length": 12, "past_present_share_buffer": shares}
    (folder / "genai_config.json").write_text(
        json.dumps({"model": model | {"decoder": decoder}, "search": search})
    )


def generate(config, after_each=lambda: None):
    model = og.Model(config)
    generator = og.Generator(model, og.GeneratorParams(model))
    generator.append_tokens([5, 9, 33])
    while not generator.is_done():
        generator.generate_next_token()
        after_each()
    return list(generator.get_sequence(0))


@pytest.fixture(scope="module")
def registered():
    og.register_execution_provider_library("kernelpick", kp.onnxruntime.get_library_path())


@pytest.mark.parametrize("shares", [True, False])
def test_it_generates_the_same_tokens_with_our_kernels(tmp_path, claims_all, registered, shares):
    write_decoder(tmp_path, shares)
    config = og.Config(str(tmp_path))
    want = generate(config)
    config.append_provider(kp.onnxruntime.get_ep_name())
    with kp.trace() as calls:
        assert generate(config) == want
    counts = []
    with plans_made() as plans:
        assert generate(config, lambda: counts.append(len(plans))) == want
    # The first token comes from the prompt's run, and the second from the first run on one token.
    assert len(want) == 12
    assert counts[1:] == [len(plans)] * 8
    assert {call.op for call in calls} == {"attention", "matmul_nbits", "rms_norm"}
