"""Draws calls that are ordinary, but that nobody tuned for: any shapes, strides and types."""

from collections.abc import Callable, Sequence
from functools import partial
from math import exp, log, prod
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import kernelpick as kp
from comparison.race import NUMPY, TORCH, Race, tensor_of

TOLERANCES = {"float16": 2e-3, "bfloat16": 1e-2}
PEERS_TOLERANCE = 0.1  # some of them sum in half precision
HALVES = ["float32"] * 6 + ["float16", "bfloat16"]

Drawn = tuple[str, Callable[[], Race]]  # a label, and what makes the arrays


def _in_words(shape: Sequence[int], order: str = "") -> str:
    return "x".join(map(str, shape)) + (f" {order}" if order else "")


class Calls:
    """Each public method draws one call. It has a seed of its own, so skipping it changes no other."""

    def __init__(self, seed: int, number: int) -> None:
        self._random = np.random.default_rng([seed, number])

    def _size(self, low: int, high: int) -> int:
        """Even on a logarithmic scale. Real sizes are often round, so a third are powers of two."""
        size = int(exp(self._random.uniform(log(low), log(high + 1))))
        return max(1 << (size.bit_length() - 1), low) if self._random.random() < 1 / 3 else size

    def _pick(self, *choices: Any) -> Any:
        return choices[self._random.integers(len(choices))]

    def _array(self, shape: Sequence[int], dtype: str, order: str = "") -> Any:
        *lead, last = shape
        if order == "transposed":
            return self._array([*lead[:-1], last, lead[-1]], dtype).swapaxes(-1, -2)
        if order == "batch inside":
            return self._array([*lead[::-1], last], dtype).swapaxes(0, len(lead) - 1)
        if order == "channels-last":
            return np.moveaxis(self._array([shape[0], *shape[2:], shape[1]], dtype), -1, 1)
        if order == "sliced":
            return self._array([*lead, last + 5], dtype)[..., 2:-3]
        if order == "every other":
            return self._array([*lead, 2 * last], dtype)[..., ::2]
        # With a mean, so that the few sums of a small result do not all cancel.
        return (self._random.standard_normal(shape, np.float32) + np.float32(0.25)).astype(dtype)

    def _product_sizes(self) -> tuple[int, int, int, int]:
        size = self._size
        while True:
            batch, m, k, n = self._pick(
                (1, size(1, 2048), size(1, 4096), size(1, 4096)),
                (1, size(1, 16), size(256, 4096), size(256, 4096)),  # few rows
                (1, size(2000, 500_000), size(1, 64), size(1, 16)),  # tall
                (1, size(1, 16), size(1, 16), size(2000, 500_000)),  # wide
                (1, size(1, 16), size(2000, 500_000), size(1, 16)),  # deep
                (size(100, 50_000), size(1, 12), size(1, 64), size(1, 12)),  # many tiny ones
                (size(2, 200), size(1, 256), size(8, 512), size(8, 512)),
            )
            if batch * m * k * n <= 2**29 and batch * max(m * k, k * n, m * n) <= 2**22:
                return batch, m, k, n

    def matmul(self) -> Drawn:
        batch, m, k, n = self._product_sizes()
        dtype = self._pick(*HALVES, "float32", "float64")
        leads = self._pick((1, 1), (1, 1), (1, 0), (0, 1)) if batch > 1 else (0, 0)
        shapes = [(batch,) * leads[0] + (m, k), (batch,) * leads[1] + (k, n)]
        usual = ["", "", "", "", "transposed", "transposed", "sliced", "every other"]
        orders = [self._pick(*usual, *["batch inside"] * 2 * lead) for lead in leads]

        def make() -> Race:
            a, b = (self._array(shape, dtype, order) for shape, order in zip(shapes, orders, strict=True))
            peers: dict[str, Any] = {TORCH: partial(torch.matmul, tensor_of(a), tensor_of(b))}
            if dtype not in TOLERANCES:  # NumPy has only a plain loop for those
                peers[NUMPY] = partial(np.matmul, a, b)
            race = Race(partial(kp.matmul, a, b), peers, 2 * batch * m * k * n)
            return race.check(kp.matmul.reference(a, b), TOLERANCES.get(dtype, 2e-5), PEERS_TOLERANCE)

        return f"{dtype} {' @ '.join(map(_in_words, shapes, orders))}", make

    def conv2d(self) -> Drawn:
        size = self._size
        while True:
            groups, channels, outputs = self._pick(
                (1, size(8, 512), size(8, 512)),
                (1, size(1, 4), size(1, 64)),  # a first layer
                (1, size(8, 256), size(1, 4)),  # a last one
                (size(2, 512), 1, self._pick(1, 1, 1, 2)),  # depthwise
                (size(2, 32), size(2, 16), size(2, 16)),
            )
            side, taps = size(7, 300), self._pick(1, 1, 3, 3, 3, 5, 7)
            line = self._pick(*[False] * 7, True)  # a 1-D convolution
            extent, window = ((1, side * side), (1, taps)) if line else ((side, side), (taps, taps))
            shape = (self._pick(1, 1, 1, 2, 8), groups * channels, *extent)
            if (
                prod(shape) * outputs * prod(window) <= 2**28
                and prod(shape) // channels * max(channels, outputs) <= 2**22
            ):
                break
        stride, dilation = self._pick((1, 1), (1, 1), (1, 1), (2, 1), (1, 2))
        dtype, order = self._pick(*HALVES), self._pick("", "channels-last")
        form = {"stride": stride, "dilation": dilation, "groups": groups}
        form["padding"] = tuple(each // 2 * dilation for each in window)
        w_shape = (groups * outputs, channels, *window)

        def make() -> Race:
            x, w = self._array(shape, dtype, order), self._array(w_shape, dtype, order)
            bias = self._array(w_shape[:1], dtype)
            peer = partial(torch.conv2d, *map(tensor_of, (x, w, bias)), **form)
            race = Race(partial(kp.conv2d.prepack(w=w, bias=bias, **form), x), {TORCH: peer})
            return race.check(
                kp.conv2d.reference(x, w, bias, **form), TOLERANCES.get(dtype, 1e-4), PEERS_TOLERANCE
            )

        settings = "".join(
            f", {name} {form[name]}" for name in ("stride", "dilation", "groups") if form[name] > 1
        )
        return f"{dtype} {_in_words(shape, order)} by {_in_words(w_shape)}{settings}", make

    def _rows(self) -> tuple[tuple[int, ...], str, str]:
        while prod(shape := (self._size(1, 64), self._size(1, 4096), self._size(2, 8192))) > 2**22:
            pass
        return shape, self._pick(*HALVES), self._pick("", "", "", "sliced", "batch inside", "transposed")

    def softmax(self) -> Drawn:
        (shape, dtype, order), axis = self._rows(), self._pick(-1, -1, -1, 1, 0)

        def make() -> Race:
            x = self._array(shape, dtype, order)
            race = Race(
                partial(kp.softmax, x, axis=axis), {TORCH: partial(torch.softmax, tensor_of(x), axis)}
            )
            return race.check(
                kp.softmax.reference(x, axis=axis), TOLERANCES.get(dtype, 2e-5), PEERS_TOLERANCE
            )

        return f"{dtype} {_in_words(shape, order)}, axis {axis}", make

    def layer_norm(self) -> Drawn:
        shape, dtype, order = self._rows()

        def make() -> Race:
            arrays = self._array(shape, dtype, order), *(self._array(shape[-1:], dtype) for _ in range(2))
            x, *gains = map(tensor_of, arrays)
            race = Race(
                partial(kp.layer_norm, *arrays), {TORCH: partial(torch.layer_norm, x, shape[-1:], *gains)}
            )
            return race.check(kp.layer_norm.reference(*arrays), TOLERANCES.get(dtype, 2e-5), PEERS_TOLERANCE)

        return f"{dtype} {_in_words(shape, order)}", make

    def attention(self) -> Drawn:
        while True:
            batch, heads, size = self._size(1, 64), self._size(1, 16), self._pick(16, 32, 40, 64, 64, 80, 128)
            keys = self._size(4, 2048)
            queries, causal = self._pick((keys, False), (keys, True), (1, False), (self._size(2, 512), False))
            if batch * heads * max(queries, 16) * keys * size <= 2**27:
                break
        dtype = self._pick(*HALVES)

        def make() -> Race:
            arrays = [self._array((batch, heads, count, size), dtype) for count in (queries, keys, keys)]
            peer = partial(functional.scaled_dot_product_attention, *map(tensor_of, arrays), is_causal=causal)
            race = Race(partial(kp.attention, *arrays, causal=causal), {TORCH: peer})
            want = kp.attention.reference(*arrays, causal=causal)
            return race.check(want, TOLERANCES.get(dtype, 2e-5), PEERS_TOLERANCE)

        return f"{dtype} {_in_words((batch, heads, queries, size))}, {keys} keys{', causal' * causal}", make
