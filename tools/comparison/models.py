"""The races of the examples' whole models, which come from the model hub."""

from collections.abc import Callable
from functools import partial

import classify
import embed
import numpy as np
import torch
from checkpoint import fetch, load_weights
from PIL import Image
from torch.nn import functional

from comparison.race import ONNX_RUNTIME, TORCH, Race, WrongResultError
from comparison.sessions import session_of

EXPORTED = "Xenova/all-MiniLM-L6-v2"
TOKENS, SECONDS_A_TURN = 128, 0.2


def minilm(int8: bool = False) -> Race:
    encoder = embed.Encoder(int8=int8)
    session = session_of(fetch(EXPORTED, f"onnx/model{'_quantized' * int8}.onnx"))
    ids = encoder.tokenizer.encode(" ".join(embed.SENTENCES * 9)).ids[:TOKENS]
    batch = np.array([ids])
    feeds = {
        "input_ids": batch,
        "attention_mask": np.ones_like(batch),
        "token_type_ids": np.zeros_like(batch),
    }
    ours, theirs = encoder(ids).mean(0), session.run(None, feeds)[0][0].mean(0)
    if ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) < (0.95 if int8 else 0.9999):
        raise WrongResultError("MiniLM's results differ")
    return Race(partial(encoder, ids), {ONNX_RUNTIME: partial(session.run, None, feeds)}, 0, SECONDS_A_TURN)


def _resnet_in_torch() -> Callable[[torch.Tensor], torch.Tensor]:
    """At its best in eager mode: channels last, with the batch normalisations folded in as ours are."""
    stored = {name: torch.from_numpy(w) for name, w in load_weights(classify.MODEL).items()}
    layers = {}
    for name in [name.removesuffix(".weight") for name, w in stored.items() if w.ndim == 4]:
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        parts = [stored[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        w, bias = torch.nn.utils.fuse_conv_bn_weights(
            stored[f"{name}.weight"], None, *parts[:2], 1e-5, *parts[2:]
        )
        layers[name] = w.detach().contiguous(memory_format=torch.channels_last), bias.detach()

    def conv(x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
        return functional.conv2d(x, *layers[name], stride, layers[name][0].shape[2] // 2)

    def run(x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(conv(x, "conv1", 2).relu_(), 3, 2, 1)
        for block in [f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)]:
            halves = f"{block}.downsample.0" in layers
            y = conv(conv(x, f"{block}.conv1", 1 + halves).relu_(), f"{block}.conv2")
            x = y.add_(conv(x, f"{block}.downsample.0", 2) if halves else x).relu_()
        return functional.linear(x.mean((2, 3)), stored["fc.weight"], stored["fc.bias"])

    without_gradients: Callable[[torch.Tensor], torch.Tensor] = torch.inference_mode()(run)
    return without_gradients


def resnet() -> Race:
    classifier, peer = classify.Classifier(), _resnet_in_torch()
    x = classifier.pixels_of(Image.effect_mandelbrot((300, 300), (-2, -1.5, 1, 1.5), 50).convert("RGB"))
    tensor = torch.from_numpy(x)
    if np.argsort(-classifier(x)[0])[:5].tolist() != peer(tensor)[0].topk(5).indices.tolist():
        raise WrongResultError("ResNet-18's top five classes differ")
    return Race(partial(classifier, x), {TORCH: partial(peer, tensor)}, 0, SECONDS_A_TURN)
