"""A Llama decoder whose products, norms, rotary positions and attention all run on kernelpick."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from checkpoint import Floats
from llama_files import MODEL, Matrix, Model, open_model
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

import kernelpick as kp

BLOCK_SIZE = 32
CHUNK = 256  # tokens in one pass, which bounds the memory of a long prompt's activations

# Two kinds of matrix get more bits than the others. The values are 3% of SmolLM2's layers, and at 5 bits they
# would cause over a quarter of its error. The output layer's errors reach the logits undiluted.
VALUE_BITS = 8
OUTPUT_BITS = {4: 5, 5: 6, 6: 6, 8: 8, None: None}


def prepack(parts: list[Any], bits: int | None, block_size: int, activation: str | None) -> Any:
    """One product for matrices of one form, stacked. Without `bits`, nothing is rounded."""
    quantized: dict[str, Any]
    if isinstance(parts[0], dict):
        arrays = [name for name, value in parts[0].items() if isinstance(value, np.ndarray)]
        quantized = parts[0] | {name: np.concatenate([part[name] for part in parts]) for name in arrays}
    elif bits:
        # Zero points bring a model closer to float's predictions, but at 8 bits not measurably.
        w = np.concatenate(parts)
        quantized = kp.quantize(
            w, bits=bits, block_size=block_size, symmetric=bits == 8, scale_dtype="float16"
        )
    else:
        return kp.matmul.prepack(b=np.concatenate(parts).T, activation=activation)
    return kp.matmul_nbits.prepack(**quantized, activation=activation, compute="int8" if bits else "float")


def form_of(matrix: Matrix) -> object:
    if not isinstance(matrix, dict):
        return matrix.dtype
    return matrix["bits"], matrix["block_size"], matrix["scales"].dtype, matrix["zero_points"] is None


class SideBySide:
    """Several products of one input as a wider one. A GGUF file may store each in another type."""

    def __init__(self, products: list[Any]) -> None:
        self.products, self.nbytes = products, sum(each.nbytes for each in products)

    def __call__(self, x: Floats, out: Floats | None = None) -> Floats:
        return np.concatenate([product(x) for product in self.products], -1, out=out)


def linear(parts: list[Matrix], bits: int | None, block_size: int, activation: str | None = None) -> Any:
    """The function activation(x @ w.T), for the matrices of [N, K] in `parts` stacked, and packed once."""
    products = [prepack(list(alike), bits, block_size, activation) for _, alike in groupby(parts, form_of)]
    return products[0] if len(products) == 1 else SideBySide(products)


def rms_norm(model: Model, name: str) -> Any:
    """Gives the norm of x + skip, and that sum."""
    return kp.rms_norm.prepack(gamma=model.vector(name), eps=model.config["rms_norm_eps"], keep_sum=True)


class Pass:
    """The arrays that each layer uses in turn for some tokens, and their views by head."""

    def __init__(self, model: Model, start: int, tokens: int) -> None:
        heads, groups = model.config["num_attention_heads"], model.config["num_key_value_heads"]
        size, self.start, self.end = model.config["head_dim"], start, start + tokens
        angles = np.outer(np.arange(self.start, self.end), model.frequencies)
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        self.cos, self.sin, self.interleaved = cos, sin, model.config["rope_interleaved"]

        projected = np.empty((tokens, (heads + 2 * groups) * size), np.float32)
        self.queries_and_keys, self.values = np.split(projected, [(heads + groups) * size], 1)
        by_head = projected.reshape(1, tokens, -1, size).swapaxes(1, 2)
        self.turned, self.queries = by_head[:, :-groups], by_head[:, :heads]
        self.to_cache = by_head[0, heads:].reshape(2, 1, groups, tokens, size)
        self.context = np.empty((tokens, heads * size), np.float32)
        self.context_by_head = self.context.reshape(1, tokens, heads, size).swapaxes(1, 2)

    def attend(self, cache: NDArray[Any]) -> Floats:
        """Adds the projected keys and values to a layer's, which are [2, 1, groups, room, head size]."""
        kp.rotary(self.turned, self.cos, self.sin, interleaved=self.interleaved, out=self.turned)
        cache[..., self.start : self.end, :] = self.to_cache
        kp.attention(self.queries, cache[0], cache[1], causal=True, length=self.end, out=self.context_by_head)
        return self.context


class Layer:
    def __init__(self, model: Model, prefix: str, bits: int | None, block_size: int) -> None:
        def product(*names: str, bits: int | None = bits, activation: str | None = None) -> Any:
            return linear([model.matrix(f"{prefix}.{name}") for name in names], bits, block_size, activation)

        self.queries_and_keys = product("self_attn.q_proj", "self_attn.k_proj")
        self.values = product("self_attn.v_proj", bits=bits and VALUE_BITS)
        self.mix = product("self_attn.o_proj")
        self.gate, self.up = product("mlp.gate_proj", activation="silu"), product("mlp.up_proj")
        self.down = product("mlp.down_proj")
        self.first_norm = rms_norm(model, f"{prefix}.input_layernorm")
        self.second_norm = rms_norm(model, f"{prefix}.post_attention_layernorm")
        self.nbytes = sum(getattr(part, "nbytes", 0) for part in vars(self).values())

    def __call__(
        self, x: Floats, skip: Floats | None, cache: NDArray[Any], now: Pass
    ) -> tuple[Floats, Floats]:
        """Takes `x + skip`, and gives two addends too, since the next norm adds them for nothing."""
        normed, x = self.first_norm(x, skip=skip)
        self.queries_and_keys(normed, out=now.queries_and_keys)
        self.values(normed, out=now.values)
        normed, x = self.second_norm(self.mix(now.attend(cache)), skip=x)
        gated = self.gate(normed)
        gated *= self.up(normed)
        return self.down(gated), x


class Decoder:
    def __init__(
        self, model: str | Model = MODEL, bits: int | None = None, block_size: int = BLOCK_SIZE
    ) -> None:
        """`bits` is for the matrices that the model holds as floats. With it, activations are rounded too."""
        self.model = model = open_model(model) if isinstance(model, str) else model
        self.config = config = model.config
        self.cache_type = np.float16 if bits else np.float32
        self.norm = rms_norm(model, "model.norm")
        output = model.matrix("model.embed_tokens" if config["tie_word_embeddings"] else "lm_head")
        self.logits = linear([output], OUTPUT_BITS[bits], block_size)
        console = Console(stderr=True)
        progress = track(
            range(config["num_hidden_layers"]),
            f"Quantising to {bits} bits" if bits and not isinstance(output, dict) else "Packing",
            console=console,
            disable=not console.is_terminal,
        )
        self.layers = [Layer(model, f"model.layers.{i}", bits, block_size) for i in progress]
        # All the weights in memory: a token's embedding is read from the file.
        self.nbytes = sum(part.nbytes for part in (self.norm, self.logits, *self.layers))

    def new_cache(self, tokens: int) -> NDArray[Any]:
        """Room for every layer's keys and values."""
        groups, size = self.config["num_key_value_heads"], self.config["head_dim"]
        return np.empty((len(self.layers), 2, 1, groups, tokens, size), self.cache_type)

    def __call__(self, ids: Sequence[int], cache: NDArray[Any], start: int = 0) -> Floats:
        """What `logits` takes, for each of `ids`. They follow the `start` tokens that `cache` holds."""
        states = []
        for first in range(0, len(ids), CHUNK):
            x, skip = self.model.embeddings(ids[first : first + CHUNK]), None
            now = Pass(self.model, start + first, len(x))
            for layer, its_cache in zip(self.layers, cache, strict=True):
                x, skip = layer(x, skip, its_cache, now)
            states.append(self.norm(x, skip=skip)[0])
        return np.concatenate(states)

    def generate(self, prompt: Sequence[int], limit: int) -> Iterator[int]:
        """The likeliest next token, `limit` times."""
        cache, ids, start = self.new_cache(len(prompt) + limit), prompt, 0
        for _ in range(limit):
            token = int(self.logits(self(ids, cache, start)[-1:]).argmax())
            yield token
            ids, start = [token], start + len(ids)
