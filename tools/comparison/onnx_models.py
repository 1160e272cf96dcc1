"""The races of unmodified ONNX models through the provider, and of the examples of the same models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import classify
import embed
import numpy as np
import torch
from checkpoint import load_tokenizer

from comparison import model_files
from comparison.race import ONNX_RUNTIME, OPENVINO, SECONDS_FOR_A_MODEL, TORCH, Call, Race
from comparison.sessions import Feeds, in_onnx_runtime, in_openvino, session_of

PROSE = Path(__file__).resolve().parents[2] / "tests" / "samples" / "prose.txt"


def tokens_of(model: str, count: int) -> Any:
    ids = load_tokenizer(model).encode(PROSE.read_text(encoding="utf-8")).ids
    return np.resize(ids, (1, count))


def sentence(count: int) -> Feeds:
    ids = tokens_of(embed.MODEL, count)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def image() -> Feeds:
    return {"x": np.ascontiguousarray(model_files.picture())}


def phonemes() -> Feeds:
    """With the voice's noise off, so that all give the same sound."""
    ids = np.random.default_rng(0).integers(14, 60, (1, 60))
    return {"input": ids, "input_lengths": np.array([60]), "scales": np.array([0, 1, 0], np.float32)}


def _peers(path: Path, feeds: Feeds) -> dict[str, Call]:
    return {ONNX_RUNTIME: in_onnx_runtime(path, feeds), OPENVINO: in_openvino(path, feeds)}


def through_provider(file: Callable[[], Path], make_feeds: Callable[[], Feeds], rounds: bool = False) -> Race:
    """A model that `rounds` its activations gives each runtime slightly different integers."""
    path, feeds = file(), make_feeds()
    race = Race(in_onnx_runtime(path, feeds, with_provider=True), _peers(path, feeds), 0, SECONDS_FOR_A_MODEL)
    return race.check_direction(race.peers[ONNX_RUNTIME](), 0.98 if rounds else 0.99999)


def smollm(count: int, past: int = 0) -> Race:
    """OpenVINO cannot read this file. The cache is real, since a random one magnifies every rounding."""
    path, ids = model_files.smollm_4_bits(), tokens_of(model_files.SMOLLM, past + count)
    stock = session_of(path)

    def step(start: int, end: int, cache: Callable[[Any], Any]) -> Feeds:
        known = {"input_ids": ids[:, start:end], "attention_mask": np.ones((1, end), np.int64)}
        known["position_ids"] = np.arange(start, end)[None]
        return {
            each.name: known[each.name] if each.name in known else cache(each) for each in stock.get_inputs()
        }

    feeds = step(0, past or count, lambda each: np.zeros((1, each.shape[1], 0, 64), np.float32))
    if past:
        present = dict(zip([each.name for each in stock.get_outputs()], stock.run(None, feeds), strict=True))
        feeds = step(
            past, past + count, lambda each: present[each.name.replace("past_key_values", "present")]
        )
    peer = in_onnx_runtime(path, feeds)
    race = Race(
        in_onnx_runtime(path, feeds, with_provider=True), {ONNX_RUNTIME: peer}, 0, SECONDS_FOR_A_MODEL
    )
    return race.check_direction(peer(), 0.98)


def embed_example(int8: bool = False) -> Race:
    feeds = sentence(128)
    peers = _peers(model_files.minilm_int8() if int8 else model_files.minilm(), feeds)
    race = Race(
        partial(embed.Encoder(int8=int8), feeds["input_ids"][0].tolist()), peers, 0, SECONDS_FOR_A_MODEL
    )
    return race.check_direction(peers[ONNX_RUNTIME](), 0.95 if int8 else 0.99999)


def classify_example() -> Race:
    x, peers = model_files.picture(), _peers(model_files.resnet(), image())
    peers[TORCH] = partial(torch.inference_mode()(model_files.ResNet()), torch.from_numpy(x))
    race = Race(partial(classify.Classifier(), x), peers, 0, SECONDS_FOR_A_MODEL)
    return race.check_direction(peers[TORCH](), 0.99999)
