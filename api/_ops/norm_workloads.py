"""The standard shapes on which the normalisations and softmaxes are tuned."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kernelpick._ops.orders import channels_last
from kernelpick._ops.product_cases import Call

# A small language model's activations for a token and for a prompt; its attention scores and logits.
_ACTIVATIONS = ((1, 576), (128, 576))
_SCORES = ((1152, 128), (1, 49152))


def rms_norm_workloads(random: np.random.Generator) -> Iterator[Call]:
    for shape in _ACTIVATIONS:
        yield {"x": random.standard_normal(shape, np.float32), "gamma": np.ones(shape[-1], np.float32)}


def layer_norm_workloads(random: np.random.Generator) -> Iterator[Call]:
    for call in rms_norm_workloads(random):
        yield call | {"beta": call["gamma"]}
        yield call | {"beta": call["gamma"], "skip": random.standard_normal(call["x"].shape, np.float32)}


def group_norm_workloads(random: np.random.Generator) -> Iterator[Call]:
    x, gains = random.standard_normal((1, 320, 32, 32), np.float32), np.ones(320, np.float32)
    for each in (x, channels_last(x)):
        yield {"x": each, "num_groups": 32, "gamma": gains, "beta": gains}


def softmax_workloads(random: np.random.Generator) -> Iterator[Call]:
    for shape in _SCORES:
        yield {"x": random.standard_normal(shape, np.float32)}


def qlinear_softmax_workloads(random: np.random.Generator) -> Iterator[Call]:
    for shape in _SCORES:
        x = random.integers(0, 256, shape, np.uint8)
        yield {"x": x, "x_scale": 0.05, "x_zero_point": 128, "y_scale": 1 / 256, "y_zero_point": 0}
