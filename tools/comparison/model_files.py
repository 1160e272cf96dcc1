"""Whole models' ONNX files: their publishers' own, or made with the usual tools and kept in build/."""

import logging
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import Any

import classify
import numpy as np
import onnx
import torch
from checkpoint import fetch, load_weights
from onnxruntime import quantization
from PIL import Image
from torch.nn import functional

FOLDER = Path(__file__).resolve().parents[2] / "build" / "models"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _kept(make: Callable[[Path], None]) -> Callable[[], Path]:
    """Each model has a folder, which appears only once it is whole."""

    @wraps(make)
    def find() -> Path:
        folder = FOLDER / make.__name__
        if not folder.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                made = Path(scratch, "made")
                made.mkdir()
                make(made / "model.onnx")
                made.rename(folder)
        return folder / "model.onnx"

    return find


def minilm() -> Path:
    return Path(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm_int8() -> Path:
    return Path(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))


def piper() -> Path:
    return Path(fetch("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))


@_kept
def minilm_4_bits(path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.getLogger().setLevel(logging.WARNING)  # which that import lowers
    quantizer = MatMulNBitsQuantizer(onnx.load(minilm()), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


@_kept
def smollm_4_bits(path: Path) -> None:
    """By onnxruntime-genai's builder."""
    names = (
        "config.json",
        "model.safetensors",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    )
    (source,) = {Path(fetch(SMOLLM, name)).parent for name in names}
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
    places = ["-i", str(source), "-o", str(path.parent), "-c", str(path.parents[1] / "cache")]
    subprocess.run(
        [*builder, *places, "--extra_options", "hf_token=false"], check=True, stdout=subprocess.DEVNULL
    )


class ResNet(torch.nn.Module):
    """classify.py's, at its best in eager mode: channels last, with the batch normalisations folded in."""

    def __init__(self) -> None:
        super().__init__()
        stored = {name: torch.from_numpy(w) for name, w in load_weights(classify.MODEL).items()}
        self.layers, self.head = {}, [torch.nn.Parameter(stored[f"fc.{part}"]) for part in ("weight", "bias")]
        for name in [name.removesuffix(".weight") for name, w in stored.items() if w.ndim == 4]:
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            parts = [stored[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
            w, bias = torch.nn.utils.fuse_conv_bn_weights(
                stored[f"{name}.weight"], None, *parts[:2], 1e-5, *parts[2:]
            )
            self.layers[name] = [
                torch.nn.Parameter(each) for each in (w.contiguous(memory_format=torch.channels_last), bias)
            ]
        # Or the export would hold them in Constant nodes, which the quantiser takes for activations.
        self.exported = torch.nn.ParameterList(chain(self.head, *self.layers.values()))

    def conv(self, x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
        w, bias = self.layers[name]
        return functional.conv2d(x, w, bias, stride, int(w.shape[2]) // 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.conv(x, "conv1", 2).relu_(), 3, 2, 1)
        for block in [f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)]:
            halves = f"{block}.downsample.0" in self.layers
            y = self.conv(self.conv(x, f"{block}.conv1", 1 + halves).relu_(), f"{block}.conv2")
            x = y.add_(self.conv(x, f"{block}.downsample.0", 2) if halves else x).relu_()
        pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return functional.linear(pooled, *self.head)


def picture() -> Any:
    """As ResNet takes it, channels last."""
    fractal = Image.effect_mandelbrot((300, 300), (-2, -1.5, 1, 1.5), 50)
    return classify.Classifier().pixels_of(fractal.convert("RGB"))


@_kept
def resnet(path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # of tracing, which is all that this model needs
        torch.onnx.export(
            ResNet(), (torch.zeros(1, 3, 224, 224),), path, input_names=["x"], opset_version=17, dynamo=False
        )


@_kept
def resnet_int8(path: Path) -> None:
    """Calibrated on the one picture that it is timed on."""
    pictures = iter([{"x": np.ascontiguousarray(picture())}])
    reader = type(
        "Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(pictures, None)}
    )()
    quantization.quantize_static(
        resnet(), path, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
