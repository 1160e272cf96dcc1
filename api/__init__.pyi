# Written by tools/write-stubs from the ops' checks. Do not edit.
# mypy: disable-error-code="override"
# pyright: reportIncompatibleMethodOverride=false
# ruff: noqa
# fmt: off
"""Knows what a CPU can run, and picks the best C++ kernel for every call."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsFloat, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from kernelpick import hal as hal
from kernelpick import onnxruntime as onnxruntime
from kernelpick import testing as testing
from kernelpick import torch as torch
from kernelpick.registry.calls.bound import Bound
from kernelpick.registry.explanation import Explanation
from kernelpick.registry.ops.op import Op
from kernelpick.registry.ops.prepacked import Prepacked
from kernelpick.registry.errors import DispatchError as DispatchError
from kernelpick.registry.ops.spec import Spec as Spec
from kernelpick.registry.options import configure as configure
from kernelpick.hal import cpu as cpu
from kernelpick.registry.ops.defining import define_op as define_op
from kernelpick._ops.quantized.gguf_tensors import from_gguf as from_gguf
from kernelpick._include import get_include as get_include
from kernelpick.registry.plugins.loading import load_plugin as load_plugin
from kernelpick.registry.options import options as options
from kernelpick._ops.quantized.rounding import quantize as quantize
from kernelpick.registry.tracing import trace as trace
from kernelpick.registry.tuning.tuner import tune as tune
from kernelpick.registry.verification import verify as verify

__all__ = [
    "DispatchError", "Spec", "attention", "configure", "conv2d", "cpu", "define_op",
    "dynamic_quantize_matmul", "from_gguf", "gemm", "get_include", "group_norm", "hal", "layer_norm",
    "load_plugin", "matmul", "matmul_nbits", "moe", "options", "qlinear_conv2d", "qlinear_softmax", "qmoe",
    "quantize", "rms_norm", "rotary", "softmax", "trace", "tune", "verify",
]
__version__: str

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

_ArrayLike: TypeAlias = ArrayLike | _SupportsDLPack

class _Attention(Op):
    """softmax(scale * q @ k.T + mask) @ v, without ever holding all the scores.

    `q` is [B, H, T, D], `k` is [B, G, S, D] and `v` is [B, G, S, Dv], with any strides. Each group of H / G
    heads shares its keys and values, which may be of half precision beside a float32 `q`. `scale` is
    `D ** -0.5` by default.

    Only the first `length` keys are read: one number, or one for each of the batch. Query t stands at
    `length - T + t`. `causal` hides the keys after that, and `window` then all but the last so many. `mask`
    broadcasts to [B, H, T, S], and is true for the keys that are seen, or holds floats to add. `softcap`
    first replaces each score s by `softcap * tanh(s / softcap)`. A query that sees no key gives zeros.

    >>> import kernelpick as kp, numpy as np
    >>> q = k = np.zeros((1, 1, 3, 8), np.float32)
    >>> v = np.array([2, 4, 9], np.float32).reshape(1, 1, 3, 1)
    >>> kp.attention(q, k, v, causal=True).ravel()
    array([2., 3., 5.], dtype=float32)
    """
    def __call__(
        self, q: _ArrayLike, k: _ArrayLike, v: _ArrayLike, *, mask: _ArrayLike | None = None,
        causal: bool = False, scale: SupportsFloat | None = None,
        length: SupportsIndex | _ArrayLike | None = None, window: SupportsIndex | None = None,
        softcap: SupportsFloat | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """softmax(scale * q @ k.T + mask) @ v, without ever holding all the scores.

        `q` is [B, H, T, D], `k` is [B, G, S, D] and `v` is [B, G, S, Dv], with any strides. Each group of H / G
        heads shares its keys and values, which may be of half precision beside a float32 `q`. `scale` is
        `D ** -0.5` by default.

        Only the first `length` keys are read: one number, or one for each of the batch. Query t stands at
        `length - T + t`. `causal` hides the keys after that, and `window` then all but the last so many. `mask`
        broadcasts to [B, H, T, S], and is true for the keys that are seen, or holds floats to add. `softcap`
        first replaces each score s by `softcap * tanh(s / softcap)`. A query that sees no key gives zeros.

        >>> import kernelpick as kp, numpy as np
        >>> q = k = np.zeros((1, 1, 3, 8), np.float32)
        >>> v = np.array([2, 4, 9], np.float32).reshape(1, 1, 3, 1)
        >>> kp.attention(q, k, v, causal=True).ravel()
        array([2., 3., 5.], dtype=float32)
        """
    def explain(
        self, q: _ArrayLike, k: _ArrayLike, v: _ArrayLike, *, mask: _ArrayLike | None = None,
        causal: bool = False, scale: SupportsFloat | None = None,
        length: SupportsIndex | _ArrayLike | None = None, window: SupportsIndex | None = None,
        softcap: SupportsFloat | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, q: _ArrayLike, k: _ArrayLike, v: _ArrayLike, *, mask: _ArrayLike | None = None,
        causal: bool = False, scale: SupportsFloat | None = None,
        length: SupportsIndex | _ArrayLike | None = None, window: SupportsIndex | None = None,
        softcap: SupportsFloat | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, q: _ArrayLike, k: _ArrayLike, v: _ArrayLike, *, mask: _ArrayLike | None = None,
        causal: bool = False, scale: SupportsFloat | None = None,
        length: SupportsIndex | _ArrayLike | None = None, window: SupportsIndex | None = None,
        softcap: SupportsFloat | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, q: _ArrayLike = ..., k: _ArrayLike = ..., v: _ArrayLike = ...,
        mask: _ArrayLike | None = ..., causal: bool = ..., scale: SupportsFloat | None = ...,
        length: SupportsIndex | _ArrayLike | None = ..., window: SupportsIndex | None = ...,
        softcap: SupportsFloat | None = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

attention: _Attention
"""`attention(q, k, v, *, mask=None, causal=False, scale=None, length=None, window=None, softcap=None, out=None, kernel=None)`

softmax(scale * q @ k.T + mask) @ v, without ever holding all the scores.

`q` is [B, H, T, D], `k` is [B, G, S, D] and `v` is [B, G, S, Dv], with any strides. Each group of H / G
heads shares its keys and values, which may be of half precision beside a float32 `q`. `scale` is
`D ** -0.5` by default.

Only the first `length` keys are read: one number, or one for each of the batch. Query t stands at
`length - T + t`. `causal` hides the keys after that, and `window` then all but the last so many. `mask`
broadcasts to [B, H, T, S], and is true for the keys that are seen, or holds floats to add. `softcap`
first replaces each score s by `softcap * tanh(s / softcap)`. A query that sees no key gives zeros.

>>> import kernelpick as kp, numpy as np
>>> q = k = np.zeros((1, 1, 3, 8), np.float32)
>>> v = np.array([2, 4, 9], np.float32).reshape(1, 1, 3, 1)
>>> kp.attention(q, k, v, causal=True).ravel()
array([2., 3., 5.], dtype=float32)
"""

class _Conv2D(Op):
    """activation(conv(x, w) + bias + residual), for `x` of [N, C, H, W] and `w` of [O, C / groups, kh, kw].

    An `x` whose memory is channels-last gives a channels-last result, and is the fast path. `stride` and
    `dilation` are an integer or a pair. `padding` is one of those, (top, left, bottom, right), "valid" or
    "same". `residual` has the result's shape.

    >>> import kernelpick as kp, numpy as np
    >>> x, w = np.ones((1, 1, 2, 3), np.float32), np.ones((1, 1, 3, 3), np.float32)
    >>> kp.conv2d(x, w, padding="same")
    array([[[[4., 6., 4.],
             [4., 6., 4.]]]], dtype=float32)
    """
    def __call__(
        self, x: _ArrayLike, w: _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, residual: _ArrayLike | None = None, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """activation(conv(x, w) + bias + residual), for `x` of [N, C, H, W] and `w` of [O, C / groups, kh, kw].

        An `x` whose memory is channels-last gives a channels-last result, and is the fast path. `stride` and
        `dilation` are an integer or a pair. `padding` is one of those, (top, left, bottom, right), "valid" or
        "same". `residual` has the result's shape.

        >>> import kernelpick as kp, numpy as np
        >>> x, w = np.ones((1, 1, 2, 3), np.float32), np.ones((1, 1, 3, 3), np.float32)
        >>> kp.conv2d(x, w, padding="same")
        array([[[[4., 6., 4.],
                 [4., 6., 4.]]]], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, w: _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, residual: _ArrayLike | None = None, out: _ArrayLike | None = None,
        kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, w: _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, residual: _ArrayLike | None = None, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, w: _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, residual: _ArrayLike | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., w: _ArrayLike = ...,
        bias: _ArrayLike | None = ..., stride: SupportsIndex | Sequence[SupportsIndex] = ...,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = ...,
        dilation: SupportsIndex | Sequence[SupportsIndex] = ..., groups: SupportsIndex = ...,
        activation: str | None = ..., residual: _ArrayLike | None = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

conv2d: _Conv2D
"""`conv2d(x, w, bias=None, *, stride=1, padding=0, dilation=1, groups=1, activation=None, residual=None, out=None, kernel=None)`

activation(conv(x, w) + bias + residual), for `x` of [N, C, H, W] and `w` of [O, C / groups, kh, kw].

An `x` whose memory is channels-last gives a channels-last result, and is the fast path. `stride` and
`dilation` are an integer or a pair. `padding` is one of those, (top, left, bottom, right), "valid" or
"same". `residual` has the result's shape.

>>> import kernelpick as kp, numpy as np
>>> x, w = np.ones((1, 1, 2, 3), np.float32), np.ones((1, 1, 3, 3), np.float32)
>>> kp.conv2d(x, w, padding="same")
array([[[[4., 6., 4.],
         [4., 6., 4.]]]], dtype=float32)
"""

class _DynamicQuantizeMatmul(Op):
    """activation(a' @ ((b - zero_point) * scale) + bias), where a' is `a` rounded to 8 bits.

    `a` is float32, and `b` is int8 or uint8 [K, N]. `scale` and `zero_point` are each a scalar or [N].
    Each row of `a` is rounded over its own range; `per_row=False` takes one for all, as ONNX Runtime does.

    >>> import kernelpick as kp, numpy as np
    >>> a, b = np.array([[255, 255]], np.float32), np.array([[127], [127]], np.int8)
    >>> kp.dynamic_quantize_matmul(a, b, 1.0)
    array([[64770.]], dtype=float32)
    """
    def __call__(
        self, a: _ArrayLike, b: _ArrayLike, scale: _ArrayLike,
        zero_point: SupportsIndex | _ArrayLike | None = None, *, bias: _ArrayLike | None = None,
        activation: str | None = None, per_row: bool = True, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """activation(a' @ ((b - zero_point) * scale) + bias), where a' is `a` rounded to 8 bits.

        `a` is float32, and `b` is int8 or uint8 [K, N]. `scale` and `zero_point` are each a scalar or [N].
        Each row of `a` is rounded over its own range; `per_row=False` takes one for all, as ONNX Runtime does.

        >>> import kernelpick as kp, numpy as np
        >>> a, b = np.array([[255, 255]], np.float32), np.array([[127], [127]], np.int8)
        >>> kp.dynamic_quantize_matmul(a, b, 1.0)
        array([[64770.]], dtype=float32)
        """
    def explain(
        self, a: _ArrayLike, b: _ArrayLike, scale: _ArrayLike,
        zero_point: SupportsIndex | _ArrayLike | None = None, *, bias: _ArrayLike | None = None,
        activation: str | None = None, per_row: bool = True, out: _ArrayLike | None = None,
        kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, a: _ArrayLike, b: _ArrayLike, scale: _ArrayLike,
        zero_point: SupportsIndex | _ArrayLike | None = None, *, bias: _ArrayLike | None = None,
        activation: str | None = None, per_row: bool = True, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, a: _ArrayLike, b: _ArrayLike, scale: _ArrayLike,
        zero_point: SupportsIndex | _ArrayLike | None = None, *, bias: _ArrayLike | None = None,
        activation: str | None = None, per_row: bool = True,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, a: _ArrayLike = ..., b: _ArrayLike = ..., scale: _ArrayLike = ...,
        zero_point: SupportsIndex | _ArrayLike | None = ..., bias: _ArrayLike | None = ...,
        activation: str | None = ..., per_row: bool = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

dynamic_quantize_matmul: _DynamicQuantizeMatmul
"""`dynamic_quantize_matmul(a, b, scale, zero_point=None, *, bias=None, activation=None, per_row=True, out=None, kernel=None)`

activation(a' @ ((b - zero_point) * scale) + bias), where a' is `a` rounded to 8 bits.

`a` is float32, and `b` is int8 or uint8 [K, N]. `scale` and `zero_point` are each a scalar or [N].
Each row of `a` is rounded over its own range; `per_row=False` takes one for all, as ONNX Runtime does.

>>> import kernelpick as kp, numpy as np
>>> a, b = np.array([[255, 255]], np.float32), np.array([[127], [127]], np.int8)
>>> kp.dynamic_quantize_matmul(a, b, 1.0)
array([[64770.]], dtype=float32)
"""

class _Gemm(Op):
    """alpha * a @ b + beta * c for matrices, as ONNX's Gemm.

    `c` broadcasts to the result, and is not read if `beta` is 0.

    >>> import kernelpick as kp, numpy as np
    >>> a = np.array([[1, 2]], np.float32)
    >>> kp.gemm(a, a, 10.0, alpha=2, trans_b=True)
    array([[20.]], dtype=float32)
    """
    def __call__(
        self, a: _ArrayLike, b: _ArrayLike, c: _ArrayLike | None = None, *, alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 1.0, trans_a: bool = False, trans_b: bool = False,
        out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """alpha * a @ b + beta * c for matrices, as ONNX's Gemm.

        `c` broadcasts to the result, and is not read if `beta` is 0.

        >>> import kernelpick as kp, numpy as np
        >>> a = np.array([[1, 2]], np.float32)
        >>> kp.gemm(a, a, 10.0, alpha=2, trans_b=True)
        array([[20.]], dtype=float32)
        """
    def explain(
        self, a: _ArrayLike, b: _ArrayLike, c: _ArrayLike | None = None, *, alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 1.0, trans_a: bool = False, trans_b: bool = False,
        out: _ArrayLike | None = None, kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, a: _ArrayLike, b: _ArrayLike, c: _ArrayLike | None = None, *, alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 1.0, trans_a: bool = False, trans_b: bool = False,
        out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, a: _ArrayLike, b: _ArrayLike, c: _ArrayLike | None = None, *, alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 1.0, trans_a: bool = False, trans_b: bool = False,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, a: _ArrayLike = ..., b: _ArrayLike = ...,
        c: _ArrayLike | None = ..., alpha: SupportsFloat = ..., beta: SupportsFloat = ...,
        trans_a: bool = ..., trans_b: bool = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

gemm: _Gemm
"""`gemm(a, b, c=None, *, alpha=1.0, beta=1.0, trans_a=False, trans_b=False, out=None, kernel=None)`

alpha * a @ b + beta * c for matrices, as ONNX's Gemm.

`c` broadcasts to the result, and is not read if `beta` is 0.

>>> import kernelpick as kp, numpy as np
>>> a = np.array([[1, 2]], np.float32)
>>> kp.gemm(a, a, 10.0, alpha=2, trans_b=True)
array([[20.]], dtype=float32)
"""

class _GroupNorm(Op):
    """Standardises each of `num_groups` runs of channels in each sample, and applies `gamma` and `beta`.

    `x` is [N, C, ...]. `gamma` and `beta` are both [C], or both [num_groups]. An `x` whose memory is
    channels-last gives a channels-last result.

    >>> import kernelpick as kp, numpy as np
    >>> kp.group_norm(np.array([[1, 3, 20, 10]], np.float32), 2, [1.0, 5.0], eps=0)
    array([[-1.,  1.,  5., -5.]], dtype=float32)
    """
    def __call__(
        self, x: _ArrayLike, num_groups: SupportsIndex, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        eps: SupportsFloat = 1e-05, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """Standardises each of `num_groups` runs of channels in each sample, and applies `gamma` and `beta`.

        `x` is [N, C, ...]. `gamma` and `beta` are both [C], or both [num_groups]. An `x` whose memory is
        channels-last gives a channels-last result.

        >>> import kernelpick as kp, numpy as np
        >>> kp.group_norm(np.array([[1, 3, 20, 10]], np.float32), 2, [1.0, 5.0], eps=0)
        array([[-1.,  1.,  5., -5.]], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, num_groups: SupportsIndex, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        eps: SupportsFloat = 1e-05, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, num_groups: SupportsIndex, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        eps: SupportsFloat = 1e-05, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, num_groups: SupportsIndex, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        eps: SupportsFloat = 1e-05,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., num_groups: SupportsIndex = ...,
        gamma: _ArrayLike = ..., beta: _ArrayLike | None = ..., eps: SupportsFloat = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

group_norm: _GroupNorm
"""`group_norm(x, num_groups, gamma, beta=None, *, eps=1e-05, out=None, kernel=None)`

Standardises each of `num_groups` runs of channels in each sample, and applies `gamma` and `beta`.

`x` is [N, C, ...]. `gamma` and `beta` are both [C], or both [num_groups]. An `x` whose memory is
channels-last gives a channels-last result.

>>> import kernelpick as kp, numpy as np
>>> kp.group_norm(np.array([[1, 3, 20, 10]], np.float32), 2, [1.0, 5.0], eps=0)
array([[-1.,  1.,  5., -5.]], dtype=float32)
"""

class _LayerNorm(Op):
    """(s - mean(s)) / sqrt(var(s) + eps) * gamma + beta over the last axis, where s = x + skip + bias.

    `gamma`, `beta` and `bias` are as long as that axis. `skip` has the shape of `x`, or of its last axes.
    With `keep_sum`, the result is (y, s).

    >>> import kernelpick as kp, numpy as np
    >>> kp.layer_norm(np.array([[1, 3], [20, 10]], np.float32), [1.0, 2.0], eps=0)
    array([[-1.,  2.],
           [ 1., -2.]], dtype=float32)
    """
    @overload
    def __call__(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: Literal[False] = False, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """(s - mean(s)) / sqrt(var(s) + eps) * gamma + beta over the last axis, where s = x + skip + bias.

        `gamma`, `beta` and `bias` are as long as that axis. `skip` has the shape of `x`, or of its last axes.
        With `keep_sum`, the result is (y, s).

        >>> import kernelpick as kp, numpy as np
        >>> kp.layer_norm(np.array([[1, 3], [20, 10]], np.float32), [1.0, 2.0], eps=0)
        array([[-1.,  2.],
               [ 1., -2.]], dtype=float32)
        """
    @overload
    def __call__(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: Literal[True], out: tuple[_ArrayLike | None, _ArrayLike | None] | None = None,
        kernel: str | None = None,
    ) -> tuple[np.ndarray[tuple[Any, ...], np.dtype[Any]], np.ndarray[tuple[Any, ...], np.dtype[Any]]]:
        """(s - mean(s)) / sqrt(var(s) + eps) * gamma + beta over the last axis, where s = x + skip + bias.

        `gamma`, `beta` and `bias` are as long as that axis. `skip` has the shape of `x`, or of its last axes.
        With `keep_sum`, the result is (y, s).

        >>> import kernelpick as kp, numpy as np
        >>> kp.layer_norm(np.array([[1, 3], [20, 10]], np.float32), [1.0, 2.0], eps=0)
        array([[-1.,  2.],
               [ 1., -2.]], dtype=float32)
        """
    @overload
    def __call__(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: bool = False, out: Any = None, kernel: str | None = None,
    ) -> Any:
        """(s - mean(s)) / sqrt(var(s) + eps) * gamma + beta over the last axis, where s = x + skip + bias.

        `gamma`, `beta` and `bias` are as long as that axis. `skip` has the shape of `x`, or of its last axes.
        With `keep_sum`, the result is (y, s).

        >>> import kernelpick as kp, numpy as np
        >>> kp.layer_norm(np.array([[1, 3], [20, 10]], np.float32), [1.0, 2.0], eps=0)
        array([[-1.,  2.],
               [ 1., -2.]], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    @overload
    def reference(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: Literal[False] = False,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    @overload
    def reference(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: Literal[True],
    ) -> tuple[np.ndarray[tuple[Any, ...], np.dtype[Any]], np.ndarray[tuple[Any, ...], np.dtype[Any]]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    @overload
    def reference(
        self, x: _ArrayLike, gamma: _ArrayLike, beta: _ArrayLike | None = None, *,
        skip: _ArrayLike | None = None, bias: _ArrayLike | None = None, eps: SupportsFloat = 1e-05,
        keep_sum: bool = False,
    ) -> Any:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., gamma: _ArrayLike = ...,
        beta: _ArrayLike | None = ..., skip: _ArrayLike | None = ..., bias: _ArrayLike | None = ...,
        eps: SupportsFloat = ..., keep_sum: bool = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

layer_norm: _LayerNorm
"""`layer_norm(x, gamma, beta=None, *, skip=None, bias=None, eps=1e-05, keep_sum=False, out=None, kernel=None)`

(s - mean(s)) / sqrt(var(s) + eps) * gamma + beta over the last axis, where s = x + skip + bias.

`gamma`, `beta` and `bias` are as long as that axis. `skip` has the shape of `x`, or of its last axes.
With `keep_sum`, the result is (y, s).

>>> import kernelpick as kp, numpy as np
>>> kp.layer_norm(np.array([[1, 3], [20, 10]], np.float32), [1.0, 2.0], eps=0)
array([[-1.,  2.],
       [ 1., -2.]], dtype=float32)
"""

class _Matmul(Op):
    """activation(a @ b + bias), with numpy.matmul's shapes and broadcasting.

    `bias` has one value for each column. `activation` is None, "relu", "relu6", "gelu", "gelu_tanh" or
    "silu". Weights stored as [N, K] go in as `w.T`, without a copy.

    >>> import kernelpick as kp, numpy as np
    >>> a = np.array([[1, -2]], np.float32)
    >>> kp.matmul(a, np.eye(2, dtype=np.float32), bias=[0.5, 0.5], activation="relu")
    array([[1.5, 0. ]], dtype=float32)
    """
    def __call__(
        self, a: _ArrayLike, b: _ArrayLike, *, bias: _ArrayLike | None = None, activation: str | None = None,
        out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """activation(a @ b + bias), with numpy.matmul's shapes and broadcasting.

        `bias` has one value for each column. `activation` is None, "relu", "relu6", "gelu", "gelu_tanh" or
        "silu". Weights stored as [N, K] go in as `w.T`, without a copy.

        >>> import kernelpick as kp, numpy as np
        >>> a = np.array([[1, -2]], np.float32)
        >>> kp.matmul(a, np.eye(2, dtype=np.float32), bias=[0.5, 0.5], activation="relu")
        array([[1.5, 0. ]], dtype=float32)
        """
    def explain(
        self, a: _ArrayLike, b: _ArrayLike, *, bias: _ArrayLike | None = None, activation: str | None = None,
        out: _ArrayLike | None = None, kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, a: _ArrayLike, b: _ArrayLike, *, bias: _ArrayLike | None = None, activation: str | None = None,
        out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, a: _ArrayLike, b: _ArrayLike, *, bias: _ArrayLike | None = None, activation: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, a: _ArrayLike = ..., b: _ArrayLike = ...,
        bias: _ArrayLike | None = ..., activation: str | None = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

matmul: _Matmul
"""`matmul(a, b, *, bias=None, activation=None, out=None, kernel=None)`

activation(a @ b + bias), with numpy.matmul's shapes and broadcasting.

`bias` has one value for each column. `activation` is None, "relu", "relu6", "gelu", "gelu_tanh" or
"silu". Weights stored as [N, K] go in as `w.T`, without a copy.

>>> import kernelpick as kp, numpy as np
>>> a = np.array([[1, -2]], np.float32)
>>> kp.matmul(a, np.eye(2, dtype=np.float32), bias=[0.5, 0.5], activation="relu")
array([[1.5, 0. ]], dtype=float32)
"""

class _MatmulNbits(Op):
    """activation(a @ W.T + bias), for weights of 2, 4, 5, 6 or 8 bits, laid out as in MatMulNBits.

    `W[n, k] = (b[n, k] - zero_points[n, k // block_size]) * scales[n, k // block_size]`. `quantize` makes
    these arguments from float weights. `compute="int8"` first rounds each block of `a` to 8 bits, which
    is several times faster.

    >>> import kernelpick as kp, numpy as np
    >>> w = np.array([[1, -2, 4, -8]], np.float32)
    >>> kp.matmul_nbits(np.ones((1, 4), np.float32), **kp.quantize(w))
    array([[-5.]], dtype=float32)
    """
    def __call__(
        self, a: _ArrayLike, b: _ArrayLike, scales: _ArrayLike, zero_points: _ArrayLike | None = None, *,
        bits: SupportsIndex = 4, block_size: SupportsIndex = 32, k: SupportsIndex | None = None,
        bias: _ArrayLike | None = None, activation: str | None = None, compute: str = "float",
        out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """activation(a @ W.T + bias), for weights of 2, 4, 5, 6 or 8 bits, laid out as in MatMulNBits.

        `W[n, k] = (b[n, k] - zero_points[n, k // block_size]) * scales[n, k // block_size]`. `quantize` makes
        these arguments from float weights. `compute="int8"` first rounds each block of `a` to 8 bits, which
        is several times faster.

        >>> import kernelpick as kp, numpy as np
        >>> w = np.array([[1, -2, 4, -8]], np.float32)
        >>> kp.matmul_nbits(np.ones((1, 4), np.float32), **kp.quantize(w))
        array([[-5.]], dtype=float32)
        """
    def explain(
        self, a: _ArrayLike, b: _ArrayLike, scales: _ArrayLike, zero_points: _ArrayLike | None = None, *,
        bits: SupportsIndex = 4, block_size: SupportsIndex = 32, k: SupportsIndex | None = None,
        bias: _ArrayLike | None = None, activation: str | None = None, compute: str = "float",
        out: _ArrayLike | None = None, kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, a: _ArrayLike, b: _ArrayLike, scales: _ArrayLike, zero_points: _ArrayLike | None = None, *,
        bits: SupportsIndex = 4, block_size: SupportsIndex = 32, k: SupportsIndex | None = None,
        bias: _ArrayLike | None = None, activation: str | None = None, compute: str = "float",
        out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, a: _ArrayLike, b: _ArrayLike, scales: _ArrayLike, zero_points: _ArrayLike | None = None, *,
        bits: SupportsIndex = 4, block_size: SupportsIndex = 32, k: SupportsIndex | None = None,
        bias: _ArrayLike | None = None, activation: str | None = None, compute: str = "float",
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, a: _ArrayLike = ..., b: _ArrayLike = ...,
        scales: _ArrayLike = ..., zero_points: _ArrayLike | None = ..., bits: SupportsIndex = ...,
        block_size: SupportsIndex = ..., k: SupportsIndex | None = ..., bias: _ArrayLike | None = ...,
        activation: str | None = ..., compute: str = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

matmul_nbits: _MatmulNbits
"""`matmul_nbits(a, b, scales, zero_points=None, *, bits=4, block_size=32, k=None, bias=None, activation=None, compute='float', out=None, kernel=None)`

activation(a @ W.T + bias), for weights of 2, 4, 5, 6 or 8 bits, laid out as in MatMulNBits.

`W[n, k] = (b[n, k] - zero_points[n, k // block_size]) * scales[n, k // block_size]`. `quantize` makes
these arguments from float weights. `compute="int8"` first rounds each block of `a` to 8 bits, which
is several times faster.

>>> import kernelpick as kp, numpy as np
>>> w = np.array([[1, -2, 4, -8]], np.float32)
>>> kp.matmul_nbits(np.ones((1, 4), np.float32), **kp.quantize(w))
array([[-5.]], dtype=float32)
"""

class _Moe(Op):
    """A mixture of experts: for each token, sum(p[e] * (w2[e] @ act(w1[e] @ x + bias1[e]) + bias2[e])).

    The sum is over the `top_k` largest of `p = softmax(router_logits)`, which `normalize` makes add up
    to 1. `x` is [..., H], `router_logits` [tokens, E], `w2` [E, H, I], and `w1` [E, I, H], or [E, 2 * I, H]
    for SwiGLU: `g * sigmoid(alpha * g) * (u + beta)`, with `g = min(h[0::2], limit)` and
    `u = clip(h[1::2], -limit, limit)`. `activation` may also be any of matmul's.

    >>> import kernelpick as kp, numpy as np
    >>> w = np.array([np.eye(2), 3 * np.eye(2)])
    >>> kp.moe(np.array([[1, -1], [2, 1]], np.float32), [[5.0, 0.0], [0.0, 5.0]], w, w, activation="relu")
    array([[ 1.,  0.],
           [18.,  9.]], dtype=float32)
    """
    def __call__(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, w2: _ArrayLike, *,
        bias1: _ArrayLike | None = None, bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1,
        normalize: bool = True, activation: str | None = "swiglu", alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 0.0, limit: SupportsFloat | None = None, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """A mixture of experts: for each token, sum(p[e] * (w2[e] @ act(w1[e] @ x + bias1[e]) + bias2[e])).

        The sum is over the `top_k` largest of `p = softmax(router_logits)`, which `normalize` makes add up
        to 1. `x` is [..., H], `router_logits` [tokens, E], `w2` [E, H, I], and `w1` [E, I, H], or [E, 2 * I, H]
        for SwiGLU: `g * sigmoid(alpha * g) * (u + beta)`, with `g = min(h[0::2], limit)` and
        `u = clip(h[1::2], -limit, limit)`. `activation` may also be any of matmul's.

        >>> import kernelpick as kp, numpy as np
        >>> w = np.array([np.eye(2), 3 * np.eye(2)])
        >>> kp.moe(np.array([[1, -1], [2, 1]], np.float32), [[5.0, 0.0], [0.0, 5.0]], w, w, activation="relu")
        array([[ 1.,  0.],
               [18.,  9.]], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, w2: _ArrayLike, *,
        bias1: _ArrayLike | None = None, bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1,
        normalize: bool = True, activation: str | None = "swiglu", alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 0.0, limit: SupportsFloat | None = None, out: _ArrayLike | None = None,
        kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, w2: _ArrayLike, *,
        bias1: _ArrayLike | None = None, bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1,
        normalize: bool = True, activation: str | None = "swiglu", alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 0.0, limit: SupportsFloat | None = None, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, w2: _ArrayLike, *,
        bias1: _ArrayLike | None = None, bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1,
        normalize: bool = True, activation: str | None = "swiglu", alpha: SupportsFloat = 1.0,
        beta: SupportsFloat = 0.0, limit: SupportsFloat | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., router_logits: _ArrayLike = ...,
        w1: _ArrayLike = ..., w2: _ArrayLike = ..., bias1: _ArrayLike | None = ...,
        bias2: _ArrayLike | None = ..., top_k: SupportsIndex = ..., normalize: bool = ...,
        activation: str | None = ..., alpha: SupportsFloat = ..., beta: SupportsFloat = ...,
        limit: SupportsFloat | None = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

moe: _Moe
"""`moe(x, router_logits, w1, w2, *, bias1=None, bias2=None, top_k=1, normalize=True, activation='swiglu', alpha=1.0, beta=0.0, limit=None, out=None, kernel=None)`

A mixture of experts: for each token, sum(p[e] * (w2[e] @ act(w1[e] @ x + bias1[e]) + bias2[e])).

The sum is over the `top_k` largest of `p = softmax(router_logits)`, which `normalize` makes add up
to 1. `x` is [..., H], `router_logits` [tokens, E], `w2` [E, H, I], and `w1` [E, I, H], or [E, 2 * I, H]
for SwiGLU: `g * sigmoid(alpha * g) * (u + beta)`, with `g = min(h[0::2], limit)` and
`u = clip(h[1::2], -limit, limit)`. `activation` may also be any of matmul's.

>>> import kernelpick as kp, numpy as np
>>> w = np.array([np.eye(2), 3 * np.eye(2)])
>>> kp.moe(np.array([[1, -1], [2, 1]], np.float32), [[5.0, 0.0], [0.0, 5.0]], w, w, activation="relu")
array([[ 1.,  0.],
       [18.,  9.]], dtype=float32)
"""

class _QlinearConv2D(Op):
    """ONNX's QLinearConv, bit for bit on every CPU. The shapes and the geometry are conv2d's.

    `x` and `w` are uint8 or int8, and the result has `x`'s type. `w_scale` and `w_zero_point` are each a
    scalar or [O], and `bias` is int32. `activation` is None, "relu" or "relu6".

    >>> import kernelpick as kp, numpy as np
    >>> x, w = np.full((1, 2, 1, 1), 255, np.uint8), np.full((1, 2, 1, 1), 127, np.int8)
    >>> kp.qlinear_conv2d(x, 1.0, 0, w, 1.0, 0, 1000.0, 10)
    array([[[[75]]]], dtype=uint8)
    """
    def __call__(
        self, x: _ArrayLike, x_scale: _ArrayLike, x_zero_point: SupportsIndex | _ArrayLike, w: _ArrayLike,
        w_scale: _ArrayLike, w_zero_point: SupportsIndex | _ArrayLike, y_scale: _ArrayLike,
        y_zero_point: SupportsIndex | _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """ONNX's QLinearConv, bit for bit on every CPU. The shapes and the geometry are conv2d's.

        `x` and `w` are uint8 or int8, and the result has `x`'s type. `w_scale` and `w_zero_point` are each a
        scalar or [O], and `bias` is int32. `activation` is None, "relu" or "relu6".

        >>> import kernelpick as kp, numpy as np
        >>> x, w = np.full((1, 2, 1, 1), 255, np.uint8), np.full((1, 2, 1, 1), 127, np.int8)
        >>> kp.qlinear_conv2d(x, 1.0, 0, w, 1.0, 0, 1000.0, 10)
        array([[[[75]]]], dtype=uint8)
        """
    def explain(
        self, x: _ArrayLike, x_scale: _ArrayLike, x_zero_point: SupportsIndex | _ArrayLike, w: _ArrayLike,
        w_scale: _ArrayLike, w_zero_point: SupportsIndex | _ArrayLike, y_scale: _ArrayLike,
        y_zero_point: SupportsIndex | _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, x_scale: _ArrayLike, x_zero_point: SupportsIndex | _ArrayLike, w: _ArrayLike,
        w_scale: _ArrayLike, w_zero_point: SupportsIndex | _ArrayLike, y_scale: _ArrayLike,
        y_zero_point: SupportsIndex | _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, x_scale: _ArrayLike, x_zero_point: SupportsIndex | _ArrayLike, w: _ArrayLike,
        w_scale: _ArrayLike, w_zero_point: SupportsIndex | _ArrayLike, y_scale: _ArrayLike,
        y_zero_point: SupportsIndex | _ArrayLike, bias: _ArrayLike | None = None, *,
        stride: SupportsIndex | Sequence[SupportsIndex] = 1,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = 0,
        dilation: SupportsIndex | Sequence[SupportsIndex] = 1, groups: SupportsIndex = 1,
        activation: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., x_scale: _ArrayLike = ...,
        x_zero_point: SupportsIndex | _ArrayLike = ..., w: _ArrayLike = ..., w_scale: _ArrayLike = ...,
        w_zero_point: SupportsIndex | _ArrayLike = ..., y_scale: _ArrayLike = ...,
        y_zero_point: SupportsIndex | _ArrayLike = ..., bias: _ArrayLike | None = ...,
        stride: SupportsIndex | Sequence[SupportsIndex] = ...,
        padding: SupportsIndex | Sequence[SupportsIndex] | Literal["valid", "same"] = ...,
        dilation: SupportsIndex | Sequence[SupportsIndex] = ..., groups: SupportsIndex = ...,
        activation: str | None = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

qlinear_conv2d: _QlinearConv2D
"""`qlinear_conv2d(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, bias=None, *, stride=1, padding=0, dilation=1, groups=1, activation=None, out=None, kernel=None)`

ONNX's QLinearConv, bit for bit on every CPU. The shapes and the geometry are conv2d's.

`x` and `w` are uint8 or int8, and the result has `x`'s type. `w_scale` and `w_zero_point` are each a
scalar or [O], and `bias` is int32. `activation` is None, "relu" or "relu6".

>>> import kernelpick as kp, numpy as np
>>> x, w = np.full((1, 2, 1, 1), 255, np.uint8), np.full((1, 2, 1, 1), 127, np.int8)
>>> kp.qlinear_conv2d(x, 1.0, 0, w, 1.0, 0, 1000.0, 10)
array([[[[75]]]], dtype=uint8)
"""

class _QlinearSoftmax(Op):
    """saturate(rint(softmax((x - x_zero_point) * x_scale) / y_scale) + y_zero_point), to within one step.

    `x` is uint8 or int8, and so is the result. The scales and zero points are scalars.

    >>> import kernelpick as kp, numpy as np
    >>> kp.qlinear_softmax(np.array([200, 0, 200], np.uint8), 0.1, 128, 1 / 256, 0)
    array([128,   0, 128], dtype=uint8)
    """
    def __call__(
        self, x: _ArrayLike, x_scale: SupportsFloat, x_zero_point: SupportsFloat, y_scale: SupportsFloat,
        y_zero_point: SupportsFloat, *, axis: SupportsIndex = -1, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """saturate(rint(softmax((x - x_zero_point) * x_scale) / y_scale) + y_zero_point), to within one step.

        `x` is uint8 or int8, and so is the result. The scales and zero points are scalars.

        >>> import kernelpick as kp, numpy as np
        >>> kp.qlinear_softmax(np.array([200, 0, 200], np.uint8), 0.1, 128, 1 / 256, 0)
        array([128,   0, 128], dtype=uint8)
        """
    def explain(
        self, x: _ArrayLike, x_scale: SupportsFloat, x_zero_point: SupportsFloat, y_scale: SupportsFloat,
        y_zero_point: SupportsFloat, *, axis: SupportsIndex = -1, out: _ArrayLike | None = None,
        kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, x_scale: SupportsFloat, x_zero_point: SupportsFloat, y_scale: SupportsFloat,
        y_zero_point: SupportsFloat, *, axis: SupportsIndex = -1, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, x_scale: SupportsFloat, x_zero_point: SupportsFloat, y_scale: SupportsFloat,
        y_zero_point: SupportsFloat, *, axis: SupportsIndex = -1,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., x_scale: SupportsFloat = ...,
        x_zero_point: SupportsFloat = ..., y_scale: SupportsFloat = ..., y_zero_point: SupportsFloat = ...,
        axis: SupportsIndex = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

qlinear_softmax: _QlinearSoftmax
"""`qlinear_softmax(x, x_scale, x_zero_point, y_scale, y_zero_point, *, axis=-1, out=None, kernel=None)`

saturate(rint(softmax((x - x_zero_point) * x_scale) / y_scale) + y_zero_point), to within one step.

`x` is uint8 or int8, and so is the result. The scales and zero points are scalars.

>>> import kernelpick as kp, numpy as np
>>> kp.qlinear_softmax(np.array([200, 0, 200], np.uint8), 0.1, 128, 1 / 256, 0)
array([128,   0, 128], dtype=uint8)
"""

class _Qmoe(Op):
    """`moe` with weights of 4 or 8 bits, in the layout of ONNX Runtime's QMoE.

    Weights are uint8 [E, N, K * bits / 8]. Scales are [E, N], or [E, N, K / block_size]. Zero points have
    that shape too, but packed along the last axis, and default to `2 ** (bits - 1)`. `compute="int8"`,
    which needs a `block_size`, first rounds each block of both products' inputs to 8 bits.

    >>> import kernelpick as kp, numpy as np
    >>> w, scales = np.array([[[130, 128], [128, 124]]], np.uint8), [[0.5, 0.5]]
    >>> kp.qmoe(np.ones((1, 2), np.float32), [[0.0]], w, scales, w, scales, bits=8, activation=None)
    array([[1., 4.]], dtype=float32)
    """
    def __call__(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, scales1: _ArrayLike, w2: _ArrayLike,
        scales2: _ArrayLike, *, zero_points1: _ArrayLike | None = None,
        zero_points2: _ArrayLike | None = None, bits: SupportsIndex = 4,
        block_size: SupportsIndex | None = None, compute: str = "float", bias1: _ArrayLike | None = None,
        bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1, normalize: bool = True,
        activation: str | None = "swiglu", alpha: SupportsFloat = 1.0, beta: SupportsFloat = 0.0,
        limit: SupportsFloat | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """`moe` with weights of 4 or 8 bits, in the layout of ONNX Runtime's QMoE.

        Weights are uint8 [E, N, K * bits / 8]. Scales are [E, N], or [E, N, K / block_size]. Zero points have
        that shape too, but packed along the last axis, and default to `2 ** (bits - 1)`. `compute="int8"`,
        which needs a `block_size`, first rounds each block of both products' inputs to 8 bits.

        >>> import kernelpick as kp, numpy as np
        >>> w, scales = np.array([[[130, 128], [128, 124]]], np.uint8), [[0.5, 0.5]]
        >>> kp.qmoe(np.ones((1, 2), np.float32), [[0.0]], w, scales, w, scales, bits=8, activation=None)
        array([[1., 4.]], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, scales1: _ArrayLike, w2: _ArrayLike,
        scales2: _ArrayLike, *, zero_points1: _ArrayLike | None = None,
        zero_points2: _ArrayLike | None = None, bits: SupportsIndex = 4,
        block_size: SupportsIndex | None = None, compute: str = "float", bias1: _ArrayLike | None = None,
        bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1, normalize: bool = True,
        activation: str | None = "swiglu", alpha: SupportsFloat = 1.0, beta: SupportsFloat = 0.0,
        limit: SupportsFloat | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, scales1: _ArrayLike, w2: _ArrayLike,
        scales2: _ArrayLike, *, zero_points1: _ArrayLike | None = None,
        zero_points2: _ArrayLike | None = None, bits: SupportsIndex = 4,
        block_size: SupportsIndex | None = None, compute: str = "float", bias1: _ArrayLike | None = None,
        bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1, normalize: bool = True,
        activation: str | None = "swiglu", alpha: SupportsFloat = 1.0, beta: SupportsFloat = 0.0,
        limit: SupportsFloat | None = None, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, router_logits: _ArrayLike, w1: _ArrayLike, scales1: _ArrayLike, w2: _ArrayLike,
        scales2: _ArrayLike, *, zero_points1: _ArrayLike | None = None,
        zero_points2: _ArrayLike | None = None, bits: SupportsIndex = 4,
        block_size: SupportsIndex | None = None, compute: str = "float", bias1: _ArrayLike | None = None,
        bias2: _ArrayLike | None = None, top_k: SupportsIndex = 1, normalize: bool = True,
        activation: str | None = "swiglu", alpha: SupportsFloat = 1.0, beta: SupportsFloat = 0.0,
        limit: SupportsFloat | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., router_logits: _ArrayLike = ...,
        w1: _ArrayLike = ..., scales1: _ArrayLike = ..., w2: _ArrayLike = ..., scales2: _ArrayLike = ...,
        zero_points1: _ArrayLike | None = ..., zero_points2: _ArrayLike | None = ...,
        bits: SupportsIndex = ..., block_size: SupportsIndex | None = ..., compute: str = ...,
        bias1: _ArrayLike | None = ..., bias2: _ArrayLike | None = ..., top_k: SupportsIndex = ...,
        normalize: bool = ..., activation: str | None = ..., alpha: SupportsFloat = ...,
        beta: SupportsFloat = ..., limit: SupportsFloat | None = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

qmoe: _Qmoe
"""`qmoe(x, router_logits, w1, scales1, w2, scales2, *, zero_points1=None, zero_points2=None, bits=4, block_size=None, compute='float', bias1=None, bias2=None, top_k=1, normalize=True, activation='swiglu', alpha=1.0, beta=0.0, limit=None, out=None, kernel=None)`

`moe` with weights of 4 or 8 bits, in the layout of ONNX Runtime's QMoE.

Weights are uint8 [E, N, K * bits / 8]. Scales are [E, N], or [E, N, K / block_size]. Zero points have
that shape too, but packed along the last axis, and default to `2 ** (bits - 1)`. `compute="int8"`,
which needs a `block_size`, first rounds each block of both products' inputs to 8 bits.

>>> import kernelpick as kp, numpy as np
>>> w, scales = np.array([[[130, 128], [128, 124]]], np.uint8), [[0.5, 0.5]]
>>> kp.qmoe(np.ones((1, 2), np.float32), [[0.0]], w, scales, w, scales, bits=8, activation=None)
array([[1., 4.]], dtype=float32)
"""

class _RmsNorm(Op):
    """s / sqrt(mean(s * s) + eps) * gamma over the last axis, where s = x + skip.

    `gamma` is as long as that axis. `skip` has the shape of `x`, or of its last axes. With `keep_sum`, the
    result is (y, s).

    >>> import kernelpick as kp, numpy as np
    >>> kp.rms_norm(np.array([1, -7], np.float32), [5.0, 10.0], eps=0)
    array([  1., -14.], dtype=float32)
    """
    @overload
    def __call__(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: Literal[False] = False, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """s / sqrt(mean(s * s) + eps) * gamma over the last axis, where s = x + skip.

        `gamma` is as long as that axis. `skip` has the shape of `x`, or of its last axes. With `keep_sum`, the
        result is (y, s).

        >>> import kernelpick as kp, numpy as np
        >>> kp.rms_norm(np.array([1, -7], np.float32), [5.0, 10.0], eps=0)
        array([  1., -14.], dtype=float32)
        """
    @overload
    def __call__(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: Literal[True], out: tuple[_ArrayLike | None, _ArrayLike | None] | None = None,
        kernel: str | None = None,
    ) -> tuple[np.ndarray[tuple[Any, ...], np.dtype[Any]], np.ndarray[tuple[Any, ...], np.dtype[Any]]]:
        """s / sqrt(mean(s * s) + eps) * gamma over the last axis, where s = x + skip.

        `gamma` is as long as that axis. `skip` has the shape of `x`, or of its last axes. With `keep_sum`, the
        result is (y, s).

        >>> import kernelpick as kp, numpy as np
        >>> kp.rms_norm(np.array([1, -7], np.float32), [5.0, 10.0], eps=0)
        array([  1., -14.], dtype=float32)
        """
    @overload
    def __call__(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: bool = False, out: Any = None, kernel: str | None = None,
    ) -> Any:
        """s / sqrt(mean(s * s) + eps) * gamma over the last axis, where s = x + skip.

        `gamma` is as long as that axis. `skip` has the shape of `x`, or of its last axes. With `keep_sum`, the
        result is (y, s).

        >>> import kernelpick as kp, numpy as np
        >>> kp.rms_norm(np.array([1, -7], np.float32), [5.0, 10.0], eps=0)
        array([  1., -14.], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    @overload
    def reference(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: Literal[False] = False,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    @overload
    def reference(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: Literal[True],
    ) -> tuple[np.ndarray[tuple[Any, ...], np.dtype[Any]], np.ndarray[tuple[Any, ...], np.dtype[Any]]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    @overload
    def reference(
        self, x: _ArrayLike, gamma: _ArrayLike, *, eps: SupportsFloat = 1e-05, skip: _ArrayLike | None = None,
        keep_sum: bool = False,
    ) -> Any:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., gamma: _ArrayLike = ...,
        eps: SupportsFloat = ..., skip: _ArrayLike | None = ..., keep_sum: bool = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

rms_norm: _RmsNorm
"""`rms_norm(x, gamma, *, eps=1e-05, skip=None, keep_sum=False, out=None, kernel=None)`

s / sqrt(mean(s * s) + eps) * gamma over the last axis, where s = x + skip.

`gamma` is as long as that axis. `skip` has the shape of `x`, or of its last axes. With `keep_sum`, the
result is (y, s).

>>> import kernelpick as kp, numpy as np
>>> kp.rms_norm(np.array([1, -7], np.float32), [5.0, 10.0], eps=0)
array([  1., -14.], dtype=float32)
"""

class _Rotary(Op):
    """Rotary position embedding: each pair (a, b) of a head becomes (a cos - b sin, a sin + b cos).

    `x` is [B, H, T, D]. `cos` and `sin` are [P, R / 2], and turn a head's first R elements. `positions` is
    the first token's row in them, or each token's, as [B, T]. A pair is the elements i and i + R / 2, or
    neighbours if `interleaved`. `out=x` makes no copy.

    >>> import kernelpick as kp, numpy as np
    >>> x = np.array([1, 2, 3], np.float32).reshape(1, 1, 1, 3)
    >>> kp.rotary(x, [[1.0], [0.0]], [[0.0], [1.0]], positions=1).ravel()
    array([-2.,  1.,  3.], dtype=float32)
    """
    def __call__(
        self, x: _ArrayLike, cos: _ArrayLike, sin: _ArrayLike, *, positions: SupportsIndex | _ArrayLike = 0,
        interleaved: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """Rotary position embedding: each pair (a, b) of a head becomes (a cos - b sin, a sin + b cos).

        `x` is [B, H, T, D]. `cos` and `sin` are [P, R / 2], and turn a head's first R elements. `positions` is
        the first token's row in them, or each token's, as [B, T]. A pair is the elements i and i + R / 2, or
        neighbours if `interleaved`. `out=x` makes no copy.

        >>> import kernelpick as kp, numpy as np
        >>> x = np.array([1, 2, 3], np.float32).reshape(1, 1, 1, 3)
        >>> kp.rotary(x, [[1.0], [0.0]], [[0.0], [1.0]], positions=1).ravel()
        array([-2.,  1.,  3.], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, cos: _ArrayLike, sin: _ArrayLike, *, positions: SupportsIndex | _ArrayLike = 0,
        interleaved: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
        cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, cos: _ArrayLike, sin: _ArrayLike, *, positions: SupportsIndex | _ArrayLike = 0,
        interleaved: bool = False, out: _ArrayLike | None = None, kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, cos: _ArrayLike, sin: _ArrayLike, *, positions: SupportsIndex | _ArrayLike = 0,
        interleaved: bool = False,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., cos: _ArrayLike = ..., sin: _ArrayLike = ...,
        positions: SupportsIndex | _ArrayLike = ..., interleaved: bool = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

rotary: _Rotary
"""`rotary(x, cos, sin, *, positions=0, interleaved=False, out=None, kernel=None)`

Rotary position embedding: each pair (a, b) of a head becomes (a cos - b sin, a sin + b cos).

`x` is [B, H, T, D]. `cos` and `sin` are [P, R / 2], and turn a head's first R elements. `positions` is
the first token's row in them, or each token's, as [B, T]. A pair is the elements i and i + R / 2, or
neighbours if `interleaved`. `out=x` makes no copy.

>>> import kernelpick as kp, numpy as np
>>> x = np.array([1, 2, 3], np.float32).reshape(1, 1, 1, 3)
>>> kp.rotary(x, [[1.0], [0.0]], [[0.0], [1.0]], positions=1).ravel()
array([-2.,  1.,  3.], dtype=float32)
"""

class _Softmax(Op):
    """exp(x) / sum(exp(x)) along `axis`. An element of -inf gives exactly 0.

    >>> import kernelpick as kp, numpy as np
    >>> kp.softmax(np.array([7, -np.inf, 7], np.float32))
    array([0.5, 0. , 0.5], dtype=float32)
    """
    def __call__(
        self, x: _ArrayLike, *, axis: SupportsIndex = -1, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """exp(x) / sum(exp(x)) along `axis`. An element of -inf gives exactly 0.

        >>> import kernelpick as kp, numpy as np
        >>> kp.softmax(np.array([7, -np.inf, 7], np.float32))
        array([0.5, 0. , 0.5], dtype=float32)
        """
    def explain(
        self, x: _ArrayLike, *, axis: SupportsIndex = -1, out: _ArrayLike | None = None,
        kernel: str | None = None, cpu: hal.Cpu | None = None,
    ) -> Explanation:
        """Says which kernel this call would use, and why, without running anything.

        With `cpu`, it answers for a full build on that machine.
        """
    def bind(
        self, x: _ArrayLike, *, axis: SupportsIndex = -1, out: _ArrayLike | None = None,
        kernel: str | None = None,
    ) -> Bound:
        """This call's plan for C: `bound.function(bound.context, arrays)` runs it, and returns 0 for success.

        `arrays` has the addresses of the arrays that are given here, in the signature's order, and then of
        the results. They must have the same shapes, types and strides. The other arguments stay as they are.
        """
    def reference(
        self, x: _ArrayLike, *, axis: SupportsIndex = -1,
    ) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]:
        """The op's formula, in float64. It updates the same arguments as a call does."""
    def prepack(
        self, kernel: str | None = None, *, x: _ArrayLike = ..., axis: SupportsIndex = ...,
    ) -> Prepacked:
        """Fixes some arguments, and packs the weights among them once.

        The result is called with the other arguments. With `kernel`, the weights get that kernel's
        layout, and it goes first in every call that it can run.
        """

softmax: _Softmax
"""`softmax(x, *, axis=-1, out=None, kernel=None)`

exp(x) / sum(exp(x)) along `axis`. An element of -inf gives exactly 0.

>>> import kernelpick as kp, numpy as np
>>> kp.softmax(np.array([7, -np.inf, 7], np.float32))
array([0.5, 0. , 0.5], dtype=float32)
"""
