"""Ranks sentences by their similarity to the first, with an encoder that runs on kernelpick.

    python examples/embed.py "How do I bake bread?" "Knead the dough, then let it rise." "Stocks fell."

Needs the extra `examples`. The model is a BERT encoder with mean pooling.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from checkpoint import Floats, load_config, load_tokenizer, load_weights, loading

import kernelpick as kp

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # what sentence-transformers gives this model
SENTENCES = [
    "How do I make my matrix multiplication faster?",
    "The cat sleeps on the warm windowsill.",
    "Vector instructions speed up linear algebra.",
    "She bought fresh bread at the market.",
    "Blocking keeps the operands in the processor's cache.",
]


def prepack(w: Floats, bias: Floats, activation: str | None, int8: bool) -> Callable[[Floats], Floats]:
    """The function activation(x @ w + bias). With `int8`, each column of `w` gets its own scale."""
    if not int8:
        return kp.matmul.prepack(b=w, bias=bias, activation=activation)
    largest = np.abs(w).max(0)
    scale = np.where(largest > 0, largest / 127, 1)
    b = np.rint(w / scale).astype(np.int8)
    return kp.dynamic_quantize_matmul.prepack(b=b, scale=scale, bias=bias, activation=activation)


class Layer:
    def __init__(self, weights: dict[str, Floats], prefix: str, config: dict[str, Any], int8: bool) -> None:
        def linear(*names: str, activation: str | None = None) -> Callable[[Floats], Floats]:
            """Checkpoints store weights as [N, K]. Several names make one wider product."""
            w = np.concatenate([weights[f"{prefix}.{name}.weight"] for name in names])
            bias = np.concatenate([weights[f"{prefix}.{name}.bias"] for name in names])
            return prepack(w.T, bias, activation, int8)

        self.heads = config["num_attention_heads"]
        self.project = linear("attention.self.query", "attention.self.key", "attention.self.value")
        self.mix = linear("attention.output.dense")
        self.up = linear("intermediate.dense", activation=config["hidden_act"])
        self.down = linear("output.dense")
        self.first_norm = layer_norm(weights, f"{prefix}.attention.output", config)
        self.second_norm = layer_norm(weights, f"{prefix}.output", config)

    def __call__(self, x: Floats) -> Floats:
        query, key, value = self.project(x).reshape(1, len(x), 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        context = np.empty_like(x)
        kp.attention(query, key, value, out=context.reshape(1, len(x), self.heads, -1).swapaxes(1, 2))
        x = self.first_norm(self.mix(context), skip=x)
        return self.second_norm(self.down(self.up(x)), skip=x)


def layer_norm(weights: dict[str, Floats], prefix: str, config: dict[str, Any]) -> Callable[..., Floats]:
    gamma, beta = weights[f"{prefix}.LayerNorm.weight"], weights[f"{prefix}.LayerNorm.bias"]
    return kp.layer_norm.prepack(gamma=gamma, beta=beta, eps=config["layer_norm_eps"])


class Encoder:
    def __init__(self, model: str = MODEL, int8: bool = False) -> None:
        config, stored = load_config(model, "bert"), load_weights(model)
        weights = {name.removeprefix("bert."): w.astype(np.float32, copy=False) for name, w in stored.items()}
        self.tokenizer = load_tokenizer(model)
        self.max_tokens = min(MAX_TOKENS, config["max_position_embeddings"])
        self.words = weights["embeddings.word_embeddings.weight"]
        first_segment = weights["embeddings.token_type_embeddings.weight"][0]
        self.positions = weights["embeddings.position_embeddings.weight"] + first_segment
        self.norm = layer_norm(weights, "embeddings", config)
        self.layers = [
            Layer(weights, f"encoder.layer.{i}", config, int8) for i in range(config["num_hidden_layers"])
        ]

    def __call__(self, ids: Sequence[int]) -> Floats:
        """The last layer's state for each token."""
        x = self.norm(self.words[list(ids)], skip=self.positions[: len(ids)])
        for layer in self.layers:
            x = layer(x)
        return x

    def embed(self, sentence: str) -> Floats:
        """A vector of length 1."""
        ids = self.tokenizer.encode(sentence).ids
        if len(ids) > self.max_tokens:
            print(f"note: only {self.max_tokens} tokens of {sentence[:30]!r}... count", file=sys.stderr)
            ids = ids[: self.max_tokens - 1] + ids[-1:]  # the last is the separator
        mean: Floats = self(ids).mean(0)
        return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", metavar="SENTENCE", default=SENTENCES)
    parser.add_argument(
        "--model", default=MODEL, help="a name on the model hub, or a folder (default: %(default)s)"
    )
    parser.add_argument("--int8", action="store_true", help="quantise the weights and activations to 8 bits")
    args = parser.parse_args()
    if len(args.sentences) < 2:
        parser.error("give at least two sentences")
    with loading(args.model):
        encoder = Encoder(args.model, args.int8)

    with kp.trace() as calls:
        vectors = np.stack([encoder.embed(sentence) for sentence in args.sentences])
        similarities = kp.matmul(vectors[1:], vectors[0])

    print(f"Similarity to: {args.sentences[0]}")
    for index in np.argsort(-similarities, kind="stable"):
        print(f"  {similarities[index]:6.3f}  {args.sentences[index + 1]}")

    seconds = defaultdict(list)
    for call in calls:
        seconds[f"{call.op}.{call.kernel}" + ", prepacked" * call.facts.get("prepacked", False)].append(
            call.seconds
        )
    print("\nKernels that ran:")
    for kernel, times in sorted(seconds.items(), key=lambda item: -sum(item[1])):
        print(f"  {kernel:48} {len(times):5} calls {sum(times) * 1e3:8.2f} ms")


if __name__ == "__main__":
    main()
