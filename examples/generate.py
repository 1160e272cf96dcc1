"""Streams a language model's reply to a prompt, from a decoder that runs on kernelpick.

    python examples/generate.py "Why is the sky blue?" --bits 4

Needs the extra `examples`. The model is a Llama decoder that chats in ChatML, as SmolLM2 does.
"""

import argparse
import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from checkpoint import Floats, fail, load_config, load_tokenizer, load_weights, loading
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

import kernelpick as kp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"  # as in its chat template
BITS = {"4": 4, "8": 8, "float": None}
# At 4 bits, blocks of 64 raise perplexity by 3%. Blocks of 16 lower it by 10%, but their scales give back a
# third of the memory that 4 bits save over 8.
BLOCK_SIZE = 32
CHUNK = 256  # tokens in one pass, which bounds the memory of a long prompt's attention scores


def linear(w: NDArray[Any], bits: int | None, block_size: int) -> Callable[[Floats], Floats]:
    """The function x @ w.T, with `w` packed once. Without `bits`, it keeps the checkpoint's type."""
    if bits is None:
        return kp.matmul.prepack(b=w.T)
    # Zero points bring 4 bits closer to float's predictions. At 8 bits they make no difference to perplexity.
    quantized = kp.quantize(w, bits=bits, block_size=block_size, symmetric=bits == 8)
    return kp.matmul_nbits.prepack(**quantized, compute="int8")


def rms_norm(gain: NDArray[Any], eps: float) -> Callable[[Floats], Floats]:
    return kp.rms_norm.prepack(gamma=gain.astype(np.float32), eps=eps)


class Layer:
    def __init__(
        self,
        weights: dict[str, NDArray[Any]],
        prefix: str,
        config: dict[str, Any],
        bits: int | None,
        block_size: int,
    ) -> None:
        def take(*names: str) -> NDArray[Any]:
            """Checkpoints store weights as [N, K]. Several names make one wider product."""
            return np.concatenate([weights.pop(f"{prefix}.{name}.weight") for name in names])

        self.heads = config["num_attention_heads"]
        self.project = linear(
            take("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), bits, block_size
        )
        self.mix = linear(take("self_attn.o_proj"), bits, block_size)
        self.up = linear(take("mlp.gate_proj", "mlp.up_proj"), bits, block_size)
        self.down = linear(take("mlp.down_proj"), bits, block_size)
        self.first_norm = rms_norm(take("input_layernorm"), config["rms_norm_eps"])
        self.second_norm = rms_norm(take("post_attention_layernorm"), config["rms_norm_eps"])

    def __call__(self, x: Floats, keys: Floats, values: Floats, cos: Floats, sin: Floats) -> Floats:
        """`keys` and `values` are [groups, tokens so far, head size]; the rows for `x` are filled here."""
        tokens, (groups, seen, size) = len(x), keys.shape
        heads = self.project(self.first_norm(x)).reshape(tokens, -1, size).swapaxes(0, 1)
        halves = heads[:-groups].reshape(-1, tokens, 2, size // 2)
        rotated = (halves * cos + halves[:, :, ::-1] * sin).reshape(-1, tokens, size)
        keys[:, -tokens:], values[:, -tokens:] = rotated[self.heads :], heads[-groups:]

        # Queries that share a key head are rows of one product, so the cache is read once.
        queries = rotated[: self.heads].reshape(groups, -1, size) * size**-0.5
        scores = kp.matmul(queries, keys.swapaxes(1, 2))
        if tokens > 1:
            future = ~np.tri(tokens, dtype=bool)
            np.copyto(scores.reshape(-1, tokens, seen)[:, :, -tokens:], -np.inf, where=future)
        context = kp.matmul(kp.softmax(scores), values)
        x = x + self.mix(context.reshape(-1, tokens, size).swapaxes(0, 1).reshape(tokens, -1))

        gate, up = self.up(self.second_norm(x)).reshape(tokens, 2, -1).swapaxes(0, 1)
        half = gate * np.float32(0.5)
        gated = (half + half * np.tanh(half)) * up  # SiLU, in a form that cannot overflow
        return x + self.down(gated)


def llama_config(model: str) -> dict[str, Any]:
    """The model's settings with their defaults, refused if `Decoder` would get them wrong."""
    config = load_config(model, "llama")
    config |= config.get("rope_parameters") or {}  # where transformers 5 keeps rope_theta and rope_type
    supported = {"rope_scaling": None, "rope_type": "default", "rope_interleaved": False}
    supported |= {
        "attention_bias": False,
        "mlp_bias": False,
        "hidden_act": "silu",
        "quantization_config": None,
    }
    for name, value in supported.items():
        if config.get(name, value) != value:
            raise ValueError(f"its {name} is {config[name]!r}; only {value!r} is supported")
    heads = config["num_attention_heads"]
    defaults = {"num_key_value_heads": heads, "head_dim": config["hidden_size"] // heads, "rope_theta": 1e4}
    return defaults | {name: value for name, value in config.items() if value is not None}


class Decoder:
    def __init__(self, model: str = MODEL, bits: int | None = None, block_size: int = BLOCK_SIZE) -> None:
        self.config = config = llama_config(model)
        weights, console = load_weights(model), Console(stderr=True)
        self.words = weights["model.embed_tokens.weight"]
        self.norm = rms_norm(weights["model.norm.weight"], config["rms_norm_eps"])
        output = self.words if config.get("tie_word_embeddings") else weights["lm_head.weight"]
        # The output layer keeps 8 bits: with 4, the model's perplexity is another 7% higher.
        self.logits = linear(output, 8 if bits else None, block_size)
        progress = track(
            range(config["num_hidden_layers"]),
            f"Quantising to {bits} bits" if bits else "Packing",
            console=console,
            disable=not console.is_terminal,
        )
        self.layers = [Layer(weights, f"model.layers.{i}", config, bits, block_size) for i in progress]
        size = config["head_dim"]
        self.frequencies = config["rope_theta"] ** (-np.arange(0, size, 2) / size)

    def new_cache(self, tokens: int) -> Floats:
        """Room for every layer's keys and values."""
        groups, size = self.config["num_key_value_heads"], self.config["head_dim"]
        return np.empty((len(self.layers), 2, groups, tokens, size), np.float32)

    def __call__(self, ids: Sequence[int], cache: Floats, start: int = 0) -> Floats:
        """What `logits` takes, for each of `ids`. They follow the `start` tokens that `cache` holds."""
        states = []
        for first in range(0, len(ids), CHUNK):
            x = self.words[list(ids[first : first + CHUNK])].astype(np.float32)
            end = start + first + len(x)
            angles = np.arange(end - len(x), end)[:, None, None] * self.frequencies
            cos, sin = np.cos(angles).astype(np.float32), (np.sin(angles) * [[-1], [1]]).astype(np.float32)
            for layer, (keys, values) in zip(self.layers, cache[:, :, :, :end], strict=True):
                x = layer(x, keys, values, cos, sin)
            states.append(self.norm(x))
        return np.concatenate(states)

    def generate(self, prompt: Sequence[int], limit: int) -> Iterator[int]:
        """The likeliest next token, `limit` times."""
        cache, ids, start = self.new_cache(len(prompt) + limit), prompt, 0
        for _ in range(limit):
            token = int(self.logits(self(ids, cache, start)[-1:]).argmax())
            yield token
            ids, start = [token], start + len(ids)


class Chat:
    def __init__(self, model: str = MODEL) -> None:
        self.tokenizer = load_tokenizer(model)
        start, end = (self.tokenizer.token_to_id(token) for token in ("<|im_start|>", "<|im_end|>"))
        if start is None or end is None:
            raise ValueError("its tokenizer lacks <|im_start|> or <|im_end|>; only ChatML is supported")
        self.start, self.end = start, end

    def encode(self, prompt: str, system: str = SYSTEM) -> list[int]:
        def plain(text: str) -> list[int]:
            """A special token's name in the text is spelled out, so that it cannot end the turn."""
            return self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids

        ids = []
        for turn in (f"system\n{system}", f"user\n{prompt}"):
            ids += [self.start, *plain(turn), self.end, *plain("\n")]
        return [*ids, self.start, *plain("assistant\n")]


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default=MODEL, help="a name on the model hub, or a folder (default: %(default)s)"
    )
    parser.add_argument(
        "--block-size",
        type=int,
        choices=[16, 32, 64, 128],
        default=BLOCK_SIZE,
        help="weights that share a scale (default: %(default)s)",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--bits", choices=BITS, default="8", help="of the weights (default: %(default)s)")
    parser.add_argument("--max-tokens", type=int, default=256, help="of the reply (default: %(default)s)")
    parser.add_argument("--system", default=SYSTEM, help="the system message (default: SmolLM2's own)")
    add_model_options(parser)
    args = parser.parse_args()
    if not args.prompt.strip():
        fail("the prompt is empty")
    if any("\ud800" <= character <= "\udfff" for character in args.prompt + args.system):  # undecoded bytes
        fail("the prompt or the system message is not valid text in this locale's encoding")
    if args.max_tokens < 1:
        fail(f"--max-tokens is {args.max_tokens}; expected at least 1")
    with loading(args.model):
        config, chat = llama_config(args.model), Chat(args.model)
        context = config["max_position_embeddings"]
    prompt = chat.encode(args.prompt, args.system)
    if len(prompt) >= context:
        fail(f"the prompt is too long: {len(prompt)} tokens in the chat format; at most {context - 1} fit")
    with loading(args.model):
        decoder = Decoder(args.model, BITS[args.bits], args.block_size)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the output's encoding may lack a character of the reply
    stops = {chat.end, *np.ravel(config.get("eos_token_id", [])).tolist()}
    stream = chat.tokenizer.decode_stream(skip_special_tokens=True)
    times = [time.perf_counter()]
    try:
        for token in decoder.generate(prompt, min(args.max_tokens, context - len(prompt))):
            times.append(time.perf_counter())
            if token in stops:
                break
            print(stream.step(token) or "", end="", flush=True)  # None inside a multi-byte character
    finally:
        print(flush=True)

    # The first token comes from the pass over the prompt, so generation is timed from there.
    count = len(times) - 1
    report = f"prompt: {len(prompt)} tokens, {len(prompt) / (times[1] - times[0]):.1f} tokens/s"
    report += f"; generation: {count} tokens" if count > 1 else "; generation: 1 token"
    if count > 1:
        report += f", {(count - 1) / (times[-1] - times[1]):.1f} tokens/s"
    print(report if token in stops else f"{report}; stopped at the limit", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        fail("interrupted")
    except BrokenPipeError:  # the reader has gone, and the flush at exit would fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
