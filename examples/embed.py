"""Ranks sentences by their similarity to the first, with every matrix product done by kernelpick.

    python examples/embed.py "How do I bake bread?" "Knead the dough, then let it rise." "Stocks fell."

Needs the extra `examples`. The model is a BERT encoder with mean pooling.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import kernelpick as kp

Floats = NDArray[np.float32]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # what sentence-transformers gives this model
SENTENCES = [
    "How do I make my matrix multiplication faster?",
    "The cat sleeps on the warm windowsill.",
    "Vector instructions speed up linear algebra.",
    "She bought fresh bread at the market.",
    "Blocking keeps the operands in the processor's cache.",
]


def fetch(model: str, name: str) -> str:
    """The path of one of the model's files, in a folder or from the hub."""
    if not Path(model).is_dir():
        return hf_hub_download(model, name)
    if not Path(model, name).is_file():
        raise FileNotFoundError(f"the folder has no {name}")
    return str(Path(model, name))


class Layer:
    def __init__(self, weights: dict[str, Floats], prefix: str, config: dict[str, Any]) -> None:
        def linear(*names: str, activation: str | None = None) -> Callable[[Floats], Floats]:
            """Checkpoints store weights as [N, K]. Several names make one wider product."""
            w = np.concatenate([weights[f"{prefix}.{name}.weight"] for name in names])
            bias = np.concatenate([weights[f"{prefix}.{name}.bias"] for name in names])
            return kp.matmul.prepack(b=w.T, bias=bias, activation=activation)

        self.heads = config["num_attention_heads"]
        self.project = linear("attention.self.query", "attention.self.key", "attention.self.value")
        self.mix = linear("attention.output.dense")
        self.up = linear("intermediate.dense", activation=config["hidden_act"])
        self.down = linear("output.dense")
        self.first_norm = layer_norm(weights, f"{prefix}.attention.output", config)
        self.second_norm = layer_norm(weights, f"{prefix}.output", config)

    def __call__(self, x: Floats) -> Floats:
        tokens, width = x.shape
        query, key, value = self.project(x).reshape(tokens, 3, self.heads, -1).transpose(1, 2, 0, 3)
        scores = kp.matmul(query, key.swapaxes(1, 2)) * (width // self.heads) ** -0.5
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        context = kp.matmul(attention, value) / attention.sum(-1, keepdims=True)
        x = self.first_norm(x + self.mix(context.swapaxes(0, 1).reshape(tokens, width)))
        return self.second_norm(x + self.down(self.up(x)))


def layer_norm(weights: dict[str, Floats], prefix: str, config: dict[str, Any]) -> Callable[[Floats], Floats]:
    gain, shift = weights[f"{prefix}.LayerNorm.weight"], weights[f"{prefix}.LayerNorm.bias"]
    eps = config["layer_norm_eps"]
    return lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) * gain + shift


class Encoder:
    def __init__(self, model: str = MODEL) -> None:
        config = json.loads(Path(fetch(model, "config.json")).read_bytes())
        if config.get("model_type") != "bert":
            raise ValueError(f"it is of the type {config.get('model_type')!r}; expected 'bert'")
        stored = load_file(fetch(model, "model.safetensors"))
        weights = {name.removeprefix("bert."): w.astype(np.float32, copy=False) for name, w in stored.items()}
        self.tokenizer = Tokenizer.from_file(fetch(model, "tokenizer.json")).compile()
        self.max_tokens = min(MAX_TOKENS, config["max_position_embeddings"])
        self.words = weights["embeddings.word_embeddings.weight"]
        first_segment = weights["embeddings.token_type_embeddings.weight"][0]
        self.positions = weights["embeddings.position_embeddings.weight"] + first_segment
        self.norm = layer_norm(weights, "embeddings", config)
        self.layers = [
            Layer(weights, f"encoder.layer.{i}", config) for i in range(config["num_hidden_layers"])
        ]

    def embed(self, sentence: str) -> Floats:
        """A vector of length 1."""
        ids = self.tokenizer.encode(sentence, padding=None, truncation=None).ids
        if len(ids) > self.max_tokens:
            print(f"note: only {self.max_tokens} tokens of {sentence[:30]!r}... count", file=sys.stderr)
            ids = ids[: self.max_tokens - 1] + ids[-1:]  # the last is the separator
        x = self.norm(self.words[ids] + self.positions[: len(ids)])
        for layer in self.layers:
            x = layer(x)
        mean: Floats = x.mean(0)
        return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", metavar="SENTENCE", default=SENTENCES)
    parser.add_argument(
        "--model", default=MODEL, help="a name on the model hub, or a folder (default: %(default)s)"
    )
    args = parser.parse_args()
    if len(args.sentences) < 2:
        parser.error("give at least two sentences")
    try:
        encoder = Encoder(args.model)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        parser.exit(2, f"cannot load the model {args.model!r}: {' '.join(str(error).split())}\n")

    with kp.trace() as calls:
        vectors = np.stack([encoder.embed(sentence) for sentence in args.sentences])
        similarities = kp.matmul(vectors[1:], vectors[0])

    print(f"Similarity to: {args.sentences[0]}")
    for index in np.argsort(-similarities, kind="stable"):
        print(f"  {similarities[index]:6.3f}  {args.sentences[index + 1]}")

    seconds = defaultdict(list)
    for call in calls:
        seconds[f"{call.op}.{call.kernel}" + ", prepacked" * call.facts["prepacked"]].append(call.seconds)
    print("\nKernels that ran:")
    for kernel, times in sorted(seconds.items(), key=lambda item: -sum(item[1])):
        print(f"  {kernel:32} {len(times):5} calls {sum(times) * 1e3:8.2f} ms")


if __name__ == "__main__":
    main()
