"""A Llama model's settings, weights and tokenizer, from a checkpoint of transformers or from a GGUF file.

Both go by the names that transformers uses. A model that llama.py would get wrong is refused.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from checkpoint import Floats, fetch, load_config, load_tokenizer
from ml_dtypes import bfloat16
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

import kernelpick as kp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Matrix = NDArray[Any] | dict[str, Any]  # floats of [N, K], or the arguments of matmul_nbits


def require(settings: Mapping[str, Any], supported: dict[str, Any]) -> None:
    for name, value in supported.items():
        if settings.get(name, value) != value:
            raise ValueError(f"its {name} is {settings[name]!r}; only {value!r} is supported")


def with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in config.items() if value is not None}
    heads = given["num_attention_heads"]
    defaults = {"num_key_value_heads": heads, "head_dim": given["hidden_size"] // heads, "rope_theta": 1e4}
    return defaults | {"tie_word_embeddings": False, "rope_interleaved": False} | given


def frequencies(theta: float, size: int) -> NDArray[np.float64]:
    return theta ** (-np.arange(0, size, 2) / size)


class Checkpoint:
    """A folder, or a name on the model hub."""

    def __init__(self, name: str) -> None:
        config = load_config(name, "llama")
        config |= config.get("rope_parameters") or {}  # where transformers 5 keeps rope_theta and rope_type
        require(config, {"rope_scaling": None, "rope_type": "default", "rope_interleaved": False})
        require(config, {"attention_bias": False, "mlp_bias": False, "hidden_act": "silu"})
        require(config, {"quantization_config": None})
        self.name, self.config = name, with_defaults(config)
        self.frequencies = frequencies(self.config["rope_theta"], self.config["head_dim"])
        self._file: Any = safe_open(fetch(name, "model.safetensors"), "numpy")
        self._names = set(self._file.keys())  # type: ignore[no-untyped-call]
        self._words = self._slice("model.embed_tokens")
        self.vocabulary_size: int = self._words.get_shape()[0]

    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.name)

    def _slice(self, name: str) -> Any:
        if f"{name}.weight" not in self._names:
            raise KeyError(f"{name}.weight")
        return self._file.get_slice(f"{name}.weight")

    def matrix(self, name: str) -> Matrix:
        return np.asarray(self._slice(name)[:])

    def vector(self, name: str) -> Floats:
        return np.asarray(self._slice(name)[:], np.float32)

    def embeddings(self, ids: Sequence[int]) -> Floats:
        return np.concatenate([self._words[token : token + 1] for token in ids]).astype(np.float32)


class GgufFile:
    """A file of llama.cpp. Its converter reorders queries and keys, so that rotary pairs are neighbours."""

    _SETTINGS = {  # noqa: RUF012
        "num_hidden_layers": "llama.block_count",
        "max_position_embeddings": "llama.context_length",
        "hidden_size": "llama.embedding_length",
        "num_attention_heads": "llama.attention.head_count",
        "rms_norm_eps": "llama.attention.layer_norm_rms_epsilon",
    }
    _OPTIONAL_SETTINGS = {  # noqa: RUF012
        "num_key_value_heads": "llama.attention.head_count_kv",
        "head_dim": "llama.attention.key_length",
        "rope_theta": "llama.rope.freq_base",
        "eos_token_id": "tokenizer.ggml.eos_token_id",
    }

    def __init__(self, path: str) -> None:
        try:
            reader = gguf.GGUFReader(path)
        except IndexError:  # how the reader finds that a file ends early
            raise ValueError("the file is cut short") from None
        self._fields = fields = {name: field.contents() for name, field in reader.fields.items()}
        self._tensors = {tensor.name: tensor for tensor in reader.tensors}
        require(fields, {"general.architecture": "llama", "llama.rope.scaling.type": "none"})
        require(fields, {"llama.expert_count": 0})
        if fields.get("split.count", 0) > 1:
            raise ValueError("it is one of several parts; llama-gguf-split --merge joins them")
        if biases := [name for name in self._tensors if name.endswith(".bias")]:
            raise ValueError(f"it has {biases[0]!r}; biases are not supported")

        config = {name: fields[key] for name, key in self._SETTINGS.items()}
        config |= {name: fields.get(key) for name, key in self._OPTIONAL_SETTINGS.items()}
        config |= {"tie_word_embeddings": "output.weight" not in self._tensors, "rope_interleaved": True}
        self.config = with_defaults(config)
        rotated = fields.get("llama.rope.dimension_count", self.config["head_dim"])
        self.frequencies = frequencies(self.config["rope_theta"], rotated)
        if "rope_freqs.weight" in self._tensors:  # how Llama 3.1 stretches its context
            self.frequencies /= self._tensors["rope_freqs.weight"].data
        self._names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        self._words = self._tensor("model.embed_tokens")
        self.vocabulary_size = len(self._words.data)

    def tokenizer(self) -> Tokenizer:
        """Byte-level BPE, with GPT-2's words, or with SmolLM's, in which each digit stands alone."""
        fields = self._fields
        kind = f"{fields.get('tokenizer.ggml.model')} with {fields.get('tokenizer.ggml.pre')}"
        if kind not in ("gpt2 with gpt-2", "gpt2 with smollm"):
            raise ValueError(f"its tokenizer is {kind}, which is not supported; give --tokenizer")
        tokens, types = fields["tokenizer.ggml.tokens"], fields["tokenizer.ggml.token_type"]
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        digits = [{"type": "Digits", "individual_digits": True}] if kind.endswith("smollm") else []
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        description = {
            "version": "1.0",
            "added_tokens": [
                {"id": i, "content": tokens[i], "special": its_type == gguf.TokenType.CONTROL, **flags}
                for i, its_type in enumerate(types)
                if its_type in (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED)
            ],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*digits, byte_level]},
            "decoder": byte_level,
            "model": {
                "type": "BPE",
                "vocab": {token: i for i, token in enumerate(tokens)},
                "merges": fields.get("tokenizer.ggml.merges", []),
            },
        }
        try:
            return Tokenizer.from_str(json.dumps(description))
        except Exception as error:  # it has no class of its own
            raise ValueError(f"its tokenizer: {error}") from None

    def _tensor(self, name: str) -> gguf.ReaderTensor:
        return self._tensors[f"{self._names[name]}.weight"]

    def matrix(self, name: str) -> Matrix:
        tensor = self._tensor(name)
        if dtype := {"F32": np.float32, "F16": np.float16, "BF16": bfloat16}.get(tensor.tensor_type.name):
            return np.asarray(tensor.data.view(dtype))
        return kp.from_gguf(tensor)

    def vector(self, name: str) -> Floats:
        tensor = self._tensor(name)
        return np.array(gguf.dequantize(tensor.data, tensor.tensor_type), np.float32)

    def embeddings(self, ids: Sequence[int]) -> Floats:
        return np.array(gguf.dequantize(self._words.data[list(ids)], self._words.tensor_type), np.float32)


Model = Checkpoint | GgufFile


def open_model(name: str) -> Model:
    return (
        GgufFile(name)
        if Path(name).suffix.lower() == ".gguf" and not Path(name).is_dir()
        else Checkpoint(name)
    )
