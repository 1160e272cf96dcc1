"""Reads a model's files, from a folder or from the model hub, for the other examples."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import ml_dtypes  # noqa: F401 (gives NumPy the type bfloat16, which safetensors asks for by name)
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Floats = NDArray[np.float32]


def fetch(model: str, name: str) -> str:
    """The path of one of the model's files."""
    if Path(model).is_dir():
        if Path(model, name).is_file():
            return str(Path(model, name))
    elif Path(model).is_absolute() or model.startswith(".") or model.endswith("/") or model.count("/") > 1:
        raise FileNotFoundError("there is no such folder")
    else:
        with suppress(RemoteEntryNotFoundError):
            return hf_hub_download(model, name)
    hint = "; weights in shards or other formats are not supported" if name == "model.safetensors" else ""
    raise FileNotFoundError(f"it has no {name}{hint}")


def load_config(model: str, model_type: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(Path(fetch(model, "config.json")).read_bytes())
    if config.get("model_type") != model_type:
        raise ValueError(f"it is of the type {config.get('model_type')!r}; expected {model_type!r}")
    return config


def load_tokenizer(model: str) -> Tokenizer:
    path = fetch(model, "tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(path)
    except Exception as error:  # it has no class of its own
        raise ValueError(f"tokenizer.json: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def load_weights(model: str) -> dict[str, NDArray[Any]]:
    return load_file(fetch(model, "model.safetensors"))


def fail(message: str) -> NoReturn:
    print(" ".join(message.split()), file=sys.stderr)
    sys.exit(2)


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Ends the program with one line if the model is missing, damaged or unsupported."""
    try:
        yield
    except KeyError as error:
        fail(f"cannot load the model {model!r}: it has no {error}")
    except (OSError, ValueError, SafetensorError) as error:
        fail(f"cannot load the model {model!r}: {error}")
