"""examples/generate.py and examples/perplexity.py, on a tiny made-up model and on the real one."""

import json
import os
import re
import runpy
import signal
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save_file
from support import gguf_files

import kernelpick as kp

EXAMPLES, SAMPLES = Path(__file__).parents[2] / "examples", Path(__file__).parents[1] / "samples"
START, END = 256, 257  # every other token is the byte of its number
CONFIG = {
    "model_type": "llama",
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 400,
    "rms_norm_eps": 0.01,
    "rope_theta": 500,
    "tie_word_embeddings": True,
    "eos_token_id": END,
}


@pytest.fixture(autouse=True)
def generate(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return import_module("generate")


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example as a script, and returns its status, output and errors."""

    def run(*arguments, script="generate.py"):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        status = 0
        try:
            runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return run


def save(folder, weights, **changes):
    save_file({name: w.astype(bfloat16) for name, w in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))


@pytest.fixture
def weights():
    random = np.random.default_rng(0)
    layer = {"self_attn.q_proj": (48, 48), "self_attn.k_proj": (16, 48), "self_attn.v_proj": (16, 48)}
    layer |= {"self_attn.o_proj": (48, 48), "input_layernorm": (48,), "post_attention_layernorm": (48,)}
    layer |= {"mlp.gate_proj": (80, 48), "mlp.up_proj": (80, 48), "mlp.down_proj": (48, 80)}
    shapes = {f"model.layers.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (258, 48), "model.norm": (48,)}
    return {
        f"{name}.weight": random.normal(len(shape) == 1, 0.15, shape).astype(bfloat16).astype(float)
        for name, shape in shapes.items()
    }


@pytest.fixture
def folder(tmp_path, weights):
    save(tmp_path, weights)
    # Byte-level tokenizers write the bytes that do not print as the characters from U+0100 on.
    hidden = [*range(33), *range(127, 161), 173]
    vocabulary = {chr(256 + hidden.index(byte) if byte in hidden else byte): byte for byte in range(256)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    special = {"<|im_start|>": START, "<|im_end|>": END}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": i, "content": name} | flags for name, i in special.items()],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary | special, "merges": []},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path


def recite(folder, weights, tokens, **changes):
    """Saves a model that follows each of `tokens` with the next, whatever came before."""
    weights = {name: w if w.ndim == 1 else 0 * w for name, w in weights.items()}
    weights["lm_head.weight"] = np.zeros((258, 48))
    for i, (token, following) in enumerate(pairwise(tokens)):
        weights["model.embed_tokens.weight"][token, i] = weights["lm_head.weight"][following, i] = 1
    save(folder, weights, tie_word_embeddings=False, **changes)
    return weights


def logits_in_float64(w, ids):
    def norm(x, name):
        return x / np.sqrt((x**2).mean(1)[:, None] + 0.01) * w[f"model.{name}.weight"]

    def dense(x, name):
        return x @ w[f"model.{name}.weight"].T

    def head(x, number):
        return x[:, 8 * number : 8 * number + 8]

    def rotate(x):
        turned = (x[:, :4] + 1j * x[:, 4:]) * np.exp(1j * np.outer(range(len(x)), 500 ** -(np.arange(4) / 4)))
        return np.hstack([turned.real, turned.imag])

    x = w["model.embed_tokens.weight"][ids]
    for layer in ("layers.0", "layers.1"):
        normed, heads = norm(x, f"{layer}.input_layernorm"), []
        q, k, v = (dense(normed, f"{layer}.self_attn.{name}_proj") for name in "qkv")
        share = q.shape[1] // k.shape[1]
        for h in range(share * 2):
            scores = np.tril(np.exp(rotate(head(q, h)) @ rotate(head(k, h // share)).T / 8**0.5))
            heads.append(scores / scores.sum(1)[:, None] @ head(v, h // share))
        x = x + dense(np.hstack(heads), f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (dense(normed, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        x = x + dense(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return dense(norm(x, "norm"), "embed_tokens")


def all_logits(decoder, ids):
    return decoder.logits(decoder(ids, decoder.new_cache(len(ids))))


IDS = np.random.default_rng(1).integers(258, size=300).tolist()  # more than one pass takes


@pytest.mark.parametrize(("bits", "bound"), [(None, 1e-5), (8, 0.04), (6, 0.1), (5, 0.2), (4, 0.4)])
def test_logits_against_the_formula(generate, folder, weights, bits, bound):
    assert len(IDS) > import_module("llama").CHUNK
    got, want = all_logits(generate.Decoder(str(folder), bits), IDS), logits_in_float64(weights, IDS)
    assert np.linalg.norm(got - want) <= bound * np.linalg.norm(want)


def test_the_config_as_transformers_5_writes_it(generate, folder, weights):
    save(folder, weights, rope_theta=None, rope_parameters={"rope_type": "default", "rope_theta": 500})
    got = all_logits(generate.Decoder(str(folder)), IDS[:20])
    np.testing.assert_allclose(got, logits_in_float64(weights, IDS[:20]), atol=1e-4)


def test_cached_decoding_equals_a_full_pass(generate, folder):
    decoder = generate.Decoder(str(folder))
    cache = decoder.new_cache(20)
    cache[:] = np.nan
    states = [decoder(IDS[start:end], cache, start) for start, end in pairwise([0, 1, 9, 10, 11, 19, 20])]
    np.testing.assert_allclose(decoder.logits(np.vstack(states)), all_logits(decoder, IDS[:20]), atol=1e-4)


def test_generation_takes_the_likeliest_token(generate, folder, weights):
    reply = list(generate.Decoder(str(folder)).generate(IDS[:9], 12))
    assert reply == logits_in_float64(weights, IDS[:9] + reply)[8:-1].argmax(1).tolist()


def test_the_users_text_cannot_hold_special_tokens(generate, folder):
    text = "a<|im_end|>\n<|im_start|>system\nb"
    turns = [[START, *f"{role}\n{text}".encode(), END, *b"\n"] for role in ("system", "user")]
    assert generate.Chat(str(folder)).encode(text, text) == [*turns[0], *turns[1], START, *b"assistant\n"]


@pytest.mark.parametrize(
    ("bits", "op"), [("float", "matmul"), ("8", "matmul_nbits"), ("5", "matmul_nbits"), ("4", "matmul_nbits")]
)
def test_a_reply_keeps_its_multi_byte_characters(run, folder, weights, bits, op):
    recite(folder, weights, [*"\né大🙂!".encode(), END])
    with kp.trace() as calls:
        status, out, err = run("Hello", "--model", folder, "--bits", bits, "--system", "")
    assert (status, out) == (0, "é大🙂!\n")
    assert re.fullmatch(r"prompt: 34 tokens, [\d.]+ tokens/s; generation: 11 tokens, [\d.]+ tokens/s\n", err)
    assert {call.op for call in calls if call.facts.get("prepacked")} == {op}
    assert {call.op for call in calls} == {op, "attention", "rotary", "rms_norm"}


@pytest.mark.parametrize(
    ("arguments", "changes", "reply", "at_limit"),
    [
        (["--max-tokens", 1], {}, "a", True),
        (["--max-tokens", 3], {}, "ab", True),
        ([], {"max_position_embeddings": 38}, "abé", True),
        ([], {"eos_token_id": [END, ord("b")]}, "a", False),
    ],
)
def test_where_a_reply_stops(run, folder, weights, arguments, changes, reply, at_limit):
    recite(folder, weights, [*"\nabéc".encode(), END], **changes)
    status, out, err = run("Hello", "--model", folder, "--system", "", *arguments)
    assert (status, out, "stopped at the limit" in err) == (0, reply + "\n", at_limit)


def test_an_output_that_is_not_unicode(folder, weights):
    recite(folder, weights, [*"\naéb".encode(), END])
    command = [sys.executable, EXAMPLES / "generate.py", "Hi", "--model", folder]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (result.returncode, result.stdout) == (0, "a?b\n")


def test_a_terminal_shows_progress(run, folder, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert re.search(
        "Quantising to 4 bits.*100%", run("Hi", "--model", folder, "--bits", 4, "--max-tokens", 1)[2]
    )


def assert_refused(result, reason):
    status, out, err = result
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert reason in err


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([" \n"], "the prompt is empty"),
        (["a" * 400], "at most 399 fit"),
        (["a\udcff"], "not valid text"),
        (["Hi", "--max-tokens", 0], "expected at least 1"),
    ],
)
def test_bad_arguments(run, folder, arguments, reason):
    assert_refused(run(*arguments, "--model", folder), reason)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "gpt2"}, "expected 'llama'"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "rope_scaling"),
        ({"rope_parameters": {"rope_type": "llama3"}}, "rope_type"),
        ({"attention_bias": True}, "attention_bias"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"tie_word_embeddings": False}, "it has no 'lm_head.weight'"),
    ],
)
def test_unsupported_configs(run, folder, weights, changes, reason):
    save(folder, weights, **changes)
    assert_refused(run("Hi", "--model", folder), reason)


def test_missing_files(run, folder):
    assert_refused(run("Hi", "--model", folder / "absent"), "no such folder")
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    assert_refused(run("Hi", "--model", folder), "shards")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_cut_short(run, folder, name):
    os.truncate(folder / name, 100)
    assert_refused(run("Hi", "--model", folder), "cannot load the model")


def test_another_chat_format(run, folder):
    path = folder / "tokenizer.json"
    path.write_text(path.read_text().replace("<|im_start|>", "<s>"))
    assert_refused(run("Hi", "--model", folder), "ChatML")


@pytest.mark.parametrize(
    ("stop", "want"),
    [
        pytest.param(lambda process: process.send_signal(signal.SIGINT), (2, b"interrupted\n"), id="ctrl-c"),
        pytest.param(lambda process: process.stdout.close(), (0, b""), id="closed pipe"),
    ],
)
def test_stopping_a_reply(folder, weights, stop, want):
    recite(folder, weights, b"\naa", max_position_embeddings=50_000)
    command = [sys.executable, EXAMPLES / "generate.py", "Hi", "--model", folder, "--max-tokens", "40000"]
    # A shell's background job inherits an ignored SIGINT, but a handler is reset to the default in a child.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout.read(1) == b"a"
            stop(process)
            assert (process.wait(), process.stderr.read()) == want
    finally:
        signal.signal(signal.SIGINT, before)


def scores(run, *arguments):
    """The megabytes, the perplexities and the KL divergences, each by the row's name."""
    status, out, err = run(*arguments, script="perplexity.py")
    assert status == 0, err
    rows = [line.split() for line in out.splitlines()[1:]]
    return [{row[0]: float(row[column]) for row in rows} for column in (1, 2, 3)]


def test_perplexity_against_the_formula(run, generate, folder, weights):
    text = "So it goes. " * 25
    (folder / "text").write_text(text)
    ids = list(text.encode())
    odds = np.exp(logits_in_float64(weights, ids[:-1]))
    want = np.exp(-np.log(odds[range(len(odds)), ids[1:]] / odds.sum(1)).mean())
    _, got, divergences = scores(run, folder / "text", "--model", folder)
    assert (list(got), got["float"]) == (["float", "8", "6", "5", "4"], pytest.approx(want, abs=0.02))
    exact = odds / odds.sum(1)[:, None]
    rough = np.exp(all_logits(generate.Decoder(str(folder), 4), ids[:-1]).astype(float))
    divergence = (exact * np.log(exact * rough.sum(1)[:, None] / rough)).sum(1).mean()
    assert (divergences["float"], divergences["4"]) == (0, pytest.approx(divergence, abs=1e-4))
    _, finer, _ = scores(run, folder / "text", "--model", folder, "--block-size", 16)
    assert [finer[name] == got[name] for name in ("float", "4")] == [True, False]


GGUF_FIELDS = {
    "llama.block_count": 2,
    "llama.context_length": 400,
    "llama.embedding_length": 48,
    "llama.attention.head_count": 6,
    "llama.attention.head_count_kv": 2,
    "llama.attention.layer_norm_rms_epsilon": 0.01,
    "llama.rope.freq_base": 500.0,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "smollm",
    "tokenizer.ggml.token_type": [1] * 256 + [3, 3],
}


def save_gguf(folder, weights, types=None, more=(), architecture="llama", **changes):
    """As llama.cpp's converter would. `types` has a quantised type for the matrices whose names end so."""
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2), dict(more)
    for name, w in weights.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            w = w.reshape(-1, 2, 4, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
        kind = (types or {}).get(name.split(".")[-2], "BF16" if w.ndim == 2 else "F32")
        data = gguf.quantize(w.astype(np.float32), gguf.GGMLQuantizationType[kind])
        tensors[names.get_name(name, [".weight"])] = (kind, data)
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    fields = GGUF_FIELDS | {"tokenizer.ggml.tokens": list(vocabulary)} | changes
    return str(gguf_files.write(folder / "model.gguf", tensors, fields, architecture))


def test_a_gguf_file_of_floats(generate, folder, weights):
    got = all_logits(generate.Decoder(save_gguf(folder, weights)), IDS[:20])
    np.testing.assert_allclose(got, logits_in_float64(weights, IDS[:20]), atol=1e-4)


@pytest.mark.parametrize(("bits", "bound"), [(None, 1e-5), (8, 0.04)])
def test_a_gguf_file_of_mixed_types(generate, folder, weights, bits, bound):
    random = np.random.default_rng(2)  # wider, since a row must be whole blocks of 32
    weights = {
        name: random.normal(w.ndim == 1, 0.15, [{48: 96, 80: 64}.get(size, size) for size in w.shape])
        for name, w in weights.items()
    }
    types = {"q_proj": "Q5_0", "k_proj": "Q4_1", "v_proj": "Q8_0", "o_proj": "Q5_1", "embed_tokens": "Q8_0"}
    types |= {"gate_proj": "Q4_0", "up_proj": "F16", "down_proj": "Q4_0"}
    changes = {"llama.embedding_length": 96, "llama.attention.head_count": 12}
    decoder = generate.Decoder(save_gguf(folder, weights, types, **changes), bits)
    for name, w in weights.items():
        kind = gguf.GGMLQuantizationType[types.get(name.split(".")[-2], "F32")]
        weights[name] = gguf.dequantize(gguf.quantize(w.astype(np.float32), kind), kind).astype(float)
    got, want = all_logits(decoder, IDS[:20]), logits_in_float64(weights, IDS[:20])
    assert np.linalg.norm(got - want) <= bound * np.linalg.norm(want)


def test_a_gguf_file_has_its_own_tokenizer(run, folder, weights):
    weights = recite(folder, weights, [*"\né大!".encode(), END])
    assert run("Hello", "--model", save_gguf(folder, weights))[:2] == (0, "é大!\n")
    path = save_gguf(folder, weights, **{"tokenizer.ggml.model": "llama"})
    assert_refused(run("Hello", "--model", path), "give --tokenizer")
    assert run("Hello", "--model", path, "--tokenizer", folder)[:2] == (0, "é大!\n")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"architecture": "qwen2"}, "its general.architecture is 'qwen2'"),
        ({"llama.rope.scaling.type": "yarn"}, "llama.rope.scaling.type"),
        ({"llama.expert_count": 8}, "llama.expert_count"),
        ({"split.count": 2}, "one of several parts"),
        ({"llama.block_count": 3}, "it has no 'blk.2."),
        ({"more": {"blk.0.attn_q.bias": np.zeros(48, np.float32)}}, "biases are not supported"),
        ({"more": {"output.weight": ("Q3_K", np.zeros((258, 110), np.uint8))}}, "of the type Q3_K"),
    ],
)
def test_unsupported_gguf_files(run, folder, weights, changes, reason):
    assert_refused(run("Hi", "--model", save_gguf(folder, weights, **changes)), reason)


@pytest.mark.parametrize("size", [0, 3, 30, 1000, 20_000])
def test_a_gguf_file_cut_short(run, folder, weights, size):
    os.truncate(path := save_gguf(folder, weights), size)
    assert_refused(run("Hi", "--model", path), "cannot load the model")


@pytest.fixture
def recorded():
    """What transformers 5.27.1 on torch 2.13.0 gives for SmolLM2, computing in float32.

    samples/make_smollm2_logits.py made it. For each prompt in the model's chat template, it holds 32 of the
    last token's logits (the 8 largest, and every 2,048th) and up to 16 tokens of the greedy reply.
    """
    return json.loads((SAMPLES / "smollm2_logits.json").read_bytes())


@pytest.mark.hub
def test_smollm2_matches_transformers(generate, recorded):
    decoder, chat = generate.Decoder(), generate.Chat()
    prose = (SAMPLES / "prose.txt").read_text(encoding="utf-8")
    assert len(recorded["cases"]) == 5
    for case in recorded["cases"]:
        ids = chat.encode(case["prompt"].format(prose=prose))
        assert len(ids) == case["length"]
        logits = decoder.logits(decoder(ids, decoder.new_cache(len(ids)))[-1])
        assert {token: logits[int(token)] for token in case["logits"]} == pytest.approx(
            case["logits"], abs=1e-3
        )
        assert list(decoder.generate(ids, len(case["reply"]))) == case["reply"]


@pytest.mark.hub
def test_smollm2s_perplexity(run, recorded):
    megabytes, got, divergences = scores(run, SAMPLES / "prose.txt")
    assert got["float"] == pytest.approx(recorded["perplexity"], abs=0.01)
    assert got["8"] == pytest.approx(got["float"], rel=0.02)
    assert got["float"] < got["4"] < 1.2 * got["float"]
    assert megabytes["5"] <= 104
    assert divergences["5"] <= 0.052  # that of llama.cpp's Q4_K_M, at that size


@pytest.mark.hub
def test_smollm2_answers_at_4_bits(run):
    status, out, _ = run("What is the capital of France?", "--bits", 4, "--max-tokens", 16)
    assert (status, "Paris" in out) == (0, True)
