"""examples/embed.py, on a tiny made-up model and on the real one."""

import json
import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "embed.py"
WORDS = ["[UNK]", "cat", "dog", "sat", "ran"]
AWKWARD = ["", "Größe, 大小 and 🙂", "A long story goes on. " * 60]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture
def tiny_model(tmp_path):
    random, weights = np.random.default_rng(0), {}
    for name, rows in [("word", len(WORDS)), ("position", 9), ("token_type", 2)]:
        weights[f"embeddings.{name}_embeddings.weight"] = random.normal(size=(rows, 8))
    shapes = {f"attention.self.{name}": (8, 8) for name in ("query", "key", "value")}
    shapes |= {"attention.output.dense": (8, 8), "intermediate.dense": (12, 8), "output.dense": (8, 12)}
    shapes |= {"attention.output.LayerNorm": (8,), "output.LayerNorm": (8,)}
    for name, shape in [
        ("embeddings.LayerNorm", (8,)),
        *((f"encoder.layer.0.{key}", v) for key, v in shapes.items()),
    ]:
        weights |= {
            f"{name}.weight": random.normal(size=shape) / 2,
            f"{name}.bias": random.normal(size=shape[0]) / 9,
        }
    save_file(weights, tmp_path / "model.safetensors")
    config = {"model_type": "bert", "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_act": "gelu"}
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"layer_norm_eps": 1e-12, "max_position_embeddings": 9})
    )
    vocabulary = {
        "type": "WordLevel",
        "vocab": {word: i for i, word in enumerate(WORDS)},
        "unk_token": "[UNK]",
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": vocabulary,
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path, weights


def embed_in_float64(w, ids):
    def norm(x, name):
        return (x - x.mean(1)[:, None]) / x.std(1)[:, None] * w[f"{name}.LayerNorm.weight"] + w[
            f"{name}.LayerNorm.bias"
        ]

    def dense(x, name):
        return x @ w[f"encoder.layer.0.{name}.weight"].T + w[f"encoder.layer.0.{name}.bias"]

    tables = {"word": ids, "position": range(len(ids)), "token_type": [0]}
    x = norm(
        sum(w[f"embeddings.{name}_embeddings.weight"][rows] for name, rows in tables.items()), "embeddings"
    )
    q, k, v = (dense(x, f"attention.self.{name}") for name in ("query", "key", "value"))
    heads = [(np.exp(q[:, h] @ k[:, h].T / 2), v[:, h]) for h in (slice(0, 4), slice(4, 8))]
    context = np.hstack([scores / scores.sum(1)[:, None] @ values for scores, values in heads])
    x = norm(x + dense(context, "attention.output.dense"), "encoder.layer.0.attention.output")
    inner = dense(x, "intermediate.dense")
    x = norm(
        x + dense(inner * (1 + np.vectorize(math.erf)(inner / 2**0.5)) / 2, "output.dense"),
        "encoder.layer.0.output",
    )
    return x.mean(0) / np.linalg.norm(x.mean(0))


def run_example(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


def test_a_model_in_a_folder(tiny_model):
    folder, weights = tiny_model
    sentences = ["cat sat", "dog ran dog", "cat sat cat sat", "ran"]
    first, *others = (
        embed_in_float64(weights, [WORDS.index(word) for word in text.split()]) for text in sentences
    )
    want = sorted(zip([first @ other for other in others], sentences[1:], strict=True), reverse=True)
    result = run_example("--model", folder, *sentences)
    assert result.returncode == 0, result.stderr
    got = [line.split(maxsplit=1) for line in result.stdout.splitlines()[1:4]]
    assert [(float(score), text) for score, text in got] == [
        (pytest.approx(s, abs=1e-3), text) for s, text in want
    ]
    assert "matmul." in result.stdout.split("Kernels that ran")[1]


def test_int8_is_close_to_float(tiny_model, example):
    folder, weights = tiny_model
    weights["encoder.layer.0.output.dense.weight"][3] = 0  # a column with no range to take a scale from
    save_file(weights, folder / "model.safetensors")
    got = example["Encoder"](str(folder), int8=True).embed("dog sat cat ran")
    assert got @ embed_in_float64(weights, [2, 3, 1, 4]) >= 0.999


def test_the_int8_flag(tiny_model):
    result = run_example("--model", tiny_model[0], "--int8", "cat sat", "dog ran")
    assert result.returncode == 0, result.stderr
    assert "dynamic_quantize_matmul." in result.stdout.split("Kernels that ran")[1]


def test_a_folder_without_a_model(tmp_path):
    result = run_example("--model", tmp_path)
    assert (result.returncode, result.stderr.count("\n"), "config.json" in result.stderr) == (2, 1, True)


@pytest.mark.hub
def test_minilm_matches_onnx_runtime(example):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    exported = "Xenova/all-MiniLM-L6-v2"
    encoder = example["Encoder"]()
    session = onnxruntime.InferenceSession(hf_hub_download(exported, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(exported, "tokenizer.json"))
    tokenizer.no_padding(), tokenizer.enable_truncation(256)
    for sentence in [*example["SENTENCES"], *AWKWARD]:
        ids = np.array([tokenizer.encode(sentence).ids])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        want = session.run(None, feeds)[0][0].mean(0)
        assert encoder.embed(sentence) @ want / np.linalg.norm(want) >= 0.9999


@pytest.mark.hub
def test_minilm_in_int8_is_close_to_float(example):
    exact, rounded = example["Encoder"](), example["Encoder"](int8=True)
    for sentence in [*example["SENTENCES"], *AWKWARD]:
        assert exact.embed(sentence) @ rounded.embed(sentence) >= 0.99
