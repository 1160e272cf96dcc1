"""Says what a picture shows, with every convolution done by kernelpick.

    python examples/classify.py photo.jpg

Needs the extra `examples`. The model is timm's ResNet-18 or ResNet-34.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from checkpoint import Floats, fail, fetch, load_weights, loading
from PIL import Image, ImageOps

import kernelpick as kp

MODEL = "timm/resnet18.a1_in1k"
IMAGENET_NAMES = "microsoft/resnet-50"  # timm's checkpoints do not name ImageNet's classes, and this one does


def convolution(
    weights: dict[str, Floats], name: str, norm: str, stride: int = 1, activation: str | None = None
) -> Callable[[Floats], Floats]:
    """A convolution with the batch normalisation that follows it folded in."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    w = weights[f"{name}.weight"] * gain[:, None, None, None]
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
    return kp.conv2d.prepack(w=w, bias=bias, stride=stride, padding=w.shape[2] // 2, activation=activation)


class Block:
    def __init__(self, weights: dict[str, Floats], prefix: str, stride: int) -> None:
        self.first = convolution(weights, f"{prefix}.conv1", f"{prefix}.bn1", stride, "relu")
        self.second = convolution(weights, f"{prefix}.conv2", f"{prefix}.bn2")
        self.shortcut = None
        if f"{prefix}.downsample.0.weight" in weights:
            self.shortcut = convolution(weights, f"{prefix}.downsample.0", f"{prefix}.downsample.1", stride)

    def __call__(self, x: Floats) -> Floats:
        y = self.second(self.first(x))
        y += self.shortcut(x) if self.shortcut else x
        return np.maximum(y, 0, out=y)


def max_pool(x: Floats) -> Floats:
    """3 x 3 with a stride of 2 and a padding of 1, an axis at a time. It keeps the order of the memory."""
    for _ in range(2):
        even, odd = x[:, :, 0::2], x[:, :, 1::2]
        pooled = even.copy("K")
        for start in (0, 1):  # the row after each, and then the row before
            rows = pooled[:, :, start : start + odd.shape[2]]
            np.maximum(rows, odd[:, :, : rows.shape[2]], out=rows)
        x = pooled.swapaxes(2, 3)
    return x


class Classifier:
    def __init__(self, model: str = MODEL) -> None:
        self.config: dict[str, Any] = json.loads(Path(fetch(model, "config.json")).read_bytes())
        if self.config.get("architecture") not in ("resnet18", "resnet34"):
            raise ValueError(
                f"it is a {self.config.get('architecture')!r}; expected timm's resnet18 or resnet34"
            )
        weights = {name: w.astype(np.float32, copy=False) for name, w in load_weights(model).items()}
        self.stem = convolution(weights, "conv1", "bn1", 2, "relu")
        self.blocks = [
            Block(weights, f"layer{stage}.{i}", stride=2 if stage > 1 and i == 0 else 1)
            for stage in range(1, 5)
            for i in range(sum(name.startswith(f"layer{stage}.") and "conv1" in name for name in weights))
        ]
        self.head = kp.matmul.prepack(b=weights["fc.weight"].T, bias=weights["fc.bias"])
        self.names = self.config.get("label_names") or class_names(len(weights["fc.bias"]))

    def pixels_of(self, image: Image.Image) -> Floats:
        """The picture's middle as the model saw them in training: [1, 3, H, W], channels last in memory."""
        recipe = self.config["pretrained_cfg"]
        size = recipe["input_size"][-1]
        shorter = int(size / recipe["crop_pct"])
        width, height = (side * shorter // min(image.size) for side in image.size)
        left, top = (round((side - size) / 2) for side in (width, height))
        scale = np.tile(np.divide(image.size, (width, height)), 2)
        box = np.minimum(scale * (left, top, left + size, top + size), image.size * 2)
        middle = image.resize((size, size), Image.Resampling[recipe["interpolation"].upper()], tuple(box))
        x = (np.asarray(middle) / 255 - recipe["mean"]) / recipe["std"]
        return np.asarray(x, np.float32)[None].transpose(0, 3, 1, 2)

    def __call__(self, x: Floats) -> Floats:
        """The classes' logits for each image."""
        x = max_pool(self.stem(x))
        for block in self.blocks:
            x = block(x)
        logits: Floats = self.head(x.mean((2, 3)))
        return logits


def class_names(classes: int) -> list[str]:
    if classes != 1000:
        return [f"class {number}" for number in range(classes)]
    names = json.loads(Path(fetch(IMAGENET_NAMES, "config.json")).read_bytes())["id2label"]
    return [names[str(number)] for number in range(classes)]


def read_image(path: str) -> Image.Image:
    """As a viewer shows it: upright, in 8-bit colour, and on white where it is transparent."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16") or (image.mode == "I" and np.asarray(image).max() > 255):
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image")
    parser.add_argument(
        "--model", default=MODEL, help="a name on the model hub, or a folder (default: %(default)s)"
    )
    args = parser.parse_args()
    try:
        image = read_image(args.image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        fail(f"cannot read the image {args.image!r}: {error}")
    with loading(args.model):
        classifier = Classifier(args.model)
        x = classifier.pixels_of(image)

    (probabilities,) = kp.softmax(classifier(x))
    for index in np.argsort(-probabilities, kind="stable")[:5]:
        print(f"{probabilities[index]:6.1%}  {classifier.names[index]}")


if __name__ == "__main__":
    main()
