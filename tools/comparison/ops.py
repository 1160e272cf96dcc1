"""Single ops, as kernelpick and each peer run them. The references are the ops' float64 formulas."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import kernelpick as kp
from comparison.layers import Layer
from comparison.race import NUMPY, ONNX_RUNTIME, TORCH, tensor_of
from comparison.sessions import Node, group_query_attention
from kernelpick._ops.attention.samples import attention_sample
from kernelpick._ops.conv import samples as conv_samples
from kernelpick._ops.experts.samples import moe_sample, qmoe_sample
from kernelpick._ops.norms.samples import group_norm_sample, layer_norm_sample, softmax_sample
from kernelpick._ops.products.samples import matmul_sample
from kernelpick._ops.quantized.samples import dynamic_quantize_matmul_sample, matmul_nbits_sample
from kernelpick._ops.sampling import Call, normal, octets, split

_random = np.random.default_rng(0)
_normal = partial(normal, _random)


def _plain(op: Any, *arguments: Any, tolerance: float = 2e-5, **keywords: Any) -> Layer:
    return Layer(
        partial(op, *arguments, **keywords), partial(op.reference, *arguments, **keywords), tolerance
    )


def _prepacked(op: Any, call: Call, tolerance: float) -> Layer:
    inputs, constants = split(call)
    return Layer(partial(op.prepack(**constants), *inputs.values()), partial(op.reference, **call), tolerance)


def _streamed(rows: int, *weights: Any) -> int:
    """A matrix that fits L1 is no layer of a model: it shows the cost of a call."""
    size: int = sum(each.nbytes for each in weights)
    return size if rows == 1 and size > 32 << 10 else 0


def _product(a: Any, b: Any, layer: Layer) -> Layer:
    peers: dict[str, Any] = {TORCH: partial(torch.matmul, tensor_of(a), tensor_of(b))}
    if a.dtype != "bfloat16":
        peers[NUMPY] = partial(np.matmul, a, b)
    return layer._replace(peers=peers)


def matmul(
    m: int,
    k: int,
    n: int,
    batch: int = 0,
    transposed: bool = False,
    prepacked: bool = False,
    dtype: str = "float32",
) -> Layer:
    call = {
        name: x.astype(dtype)
        for name, x in matmul_sample(_random, m, k, n, transposed, (batch,) * bool(batch)).items()
    }
    (a, b), tolerance = call.values(), 1e-2 if dtype == "bfloat16" else 2e-5
    layer = (
        _prepacked(kp.matmul, call, tolerance) if prepacked else _plain(kp.matmul, a, b, tolerance=tolerance)
    )
    node = Node("MatMul", [a], [b]) if prepacked else None
    return _product(a, b, layer)._replace(
        node=node, operations=2 * a.size * n, streamed_bytes=_streamed(m, b)
    )


def odd_matmul(left: Sequence[int], right: Sequence[int], axes: Sequence[int] | None = None) -> Layer:
    """`axes` transposes the left array after it is made."""
    a, b = _normal(*left).transpose(axes or range(len(left))), _normal(*right)
    return _product(a, b, _plain(kp.matmul, a, b))._replace(peers_tolerance=1e-3)


def int8_matmul(m: int, k: int, n: int) -> Layer:
    call = dynamic_quantize_matmul_sample(_random, m, k, n)
    return _prepacked(kp.dynamic_quantize_matmul, call, 2e-5)._replace(
        node=Node("com.microsoft.DynamicQuantizeMatMul", [call["a"]], [call["b"], call["scale"]]),
        operations=2 * m * k * n,
        peers_tolerance=0.5,  # without VNNI, the peer's sums saturate
        streamed_bytes=_streamed(m, call["b"]),
    )


def nbits(
    m: int,
    k: int,
    n: int,
    compute: str = "int8",
    bits: int = 4,
    block: int = 32,
    zero_points: str | None = None,
    dtype: str = "float32",
    streams: bool = True,
) -> Layer:
    call = matmul_nbits_sample(_random, m, k, n, bits, block)
    call |= {name: call[name].astype(dtype) for name in ("a", "scales")}
    call["compute"] = compute
    call["zero_points"] = {
        None: None,
        "packed": octets(_random, n, k // block * bits // 8),
        "float": _random.uniform(0, 2**bits - 1, call["scales"].shape).astype(dtype),
    }[zero_points]
    weights = [call[name] for name in ("b", "scales", "zero_points")]
    form = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": 4 * (compute == "int8")}
    return _prepacked(kp.matmul_nbits, call, 2e-5 if dtype == "float32" else 2e-3)._replace(
        node=Node("com.microsoft.MatMulNBits", [call["a"]], weights, form),
        operations=2 * m * k * n,
        switch="mlas.use_lut_gemm" if bits == 2 else "",
        peers_tolerance=2e-2,
        streamed_bytes=streams * _streamed(m, *weights[:2]),
    )


def _in_onnx(sizes: conv_samples.Layer) -> dict[str, Any]:
    return {"strides": [sizes.stride] * 2, "pads": [sizes.padding] * 4, "group": sizes.groups}


def _conv_operations(sizes: conv_samples.Layer, call: Call) -> int:
    count: int = 2 * call["w"].size * (-(-call["x"].shape[-1] // sizes.stride)) ** 2
    return count


def _prepacked_by_torch(
    x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor, sizes: conv_samples.Layer
) -> Any:
    """As `torch.compile` runs a frozen convolution. The result is put into the order of `x`."""
    form = [sizes.padding] * 2, [sizes.stride] * 2, [1, 1], sizes.groups
    packed = torch.ops.mkldnn._reorder_convolution_weight(w, *form, x.shape)
    run = partial(torch.ops.mkldnn._convolution_pointwise.default, x, packed, bias, *form, "none", [], "")
    return (lambda: run().contiguous()) if x.is_contiguous() else run


def conv(*numbers: int, planes: bool = False) -> Layer:
    """For floats, ONNX Runtime has only planes."""
    sizes = conv_samples.square_layer(*numbers)
    call: dict[str, Any] = conv_samples.conv2d_call(_random, sizes) | {"bias": _normal(sizes.outputs)}
    if planes:
        call["x"] = np.ascontiguousarray(call["x"])
    x, w, bias = arrays = call["x"], call["w"], call["bias"]
    image, filters, offsets = map(torch.from_numpy, arrays)
    filters = filters.contiguous(memory_format=torch.contiguous_format if planes else torch.channels_last)
    return _prepacked(kp.conv2d, call, 1e-4)._replace(
        node=Node("Conv", [x], [w, bias], _in_onnx(sizes)),
        peers={
            TORCH: partial(torch.conv2d, image, filters, offsets, **sizes.geometry),
            f"{TORCH}, prepacked": _prepacked_by_torch(image, filters, offsets, sizes),
        },
        operations=_conv_operations(sizes, call),
    )


def int8_conv(*numbers: int) -> Layer:
    sizes = conv_samples.square_layer(*numbers)
    call = conv_samples.qlinear_conv2d_call(_random, sizes)
    call["w"] //= 2  # so the peer is exact too
    types = {"x_scale": "f", "x_zero_point": "B", "w": "b", "w_scale": "f", "w_zero_point": "b"}
    types |= {"y_scale": "f", "y_zero_point": "B"}
    call |= {name: np.asarray(call[name], dtype)[()] for name, dtype in types.items()}
    pixels, constants = np.moveaxis(call["x"], 1, -1), [call[name] for name in types]
    node = Node(
        "com.microsoft.QLinearConv", [pixels], constants, _in_onnx(sizes) | {"channels_last": 1}, (0, 3, 1, 2)
    )
    return _prepacked(kp.qlinear_conv2d, call, 0)._replace(
        node=node, operations=_conv_operations(sizes, call)
    )


def attention(
    heads: int, groups: int, size: int, queries: int, keys: int, causal: bool = False, cache: str = "float32"
) -> Layer:
    """The peers get a float32 cache, which is their faster form."""
    q, k, v = attention_sample(_random, queries, size, keys, groups, heads // groups).values()
    k, v = k.astype(cache), v.astype(cache)
    tq, tk, tv = (torch.from_numpy(x.astype(np.float32)) for x in (q, k, v))
    fused, node = functional.scaled_dot_product_attention, None

    def peer() -> torch.Tensor:
        if queries == 1:  # a group's heads as rows, so that each key is read once
            return fused(tq.reshape(1, groups, -1, size), tk, tv).reshape(q.shape)
        return fused(tq, tk, tv, is_causal=causal, enable_gqa=heads > groups)

    peers: dict[str, Any] = {TORCH: peer}
    if causal or queries == 1:
        peers[ONNX_RUNTIME] = group_query_attention(q, tk.numpy(), tv.numpy())
    else:
        rows = [x.astype(np.float32).swapaxes(1, 2).reshape(1, -1, heads * size) for x in (q, k, v)]
        node = Node(
            "com.microsoft.MultiHeadAttention",
            rows,
            (),
            {"num_heads": heads},
            (0, 2, 1, 3),
            (1, queries, heads, size),
        )
    pairs = keys * (keys + 1) // 2 if causal else queries * keys
    layer = _plain(kp.attention, q, k, v, causal=causal)
    return layer._replace(node=node, peers=peers, operations=4 * heads * size * pairs)


def experts(tokens: int, quantized: bool = False) -> Layer:
    hidden, inner = 1024, 512
    call = (qmoe_sample if quantized else moe_sample)(_random, tokens, hidden, inner, experts=8)
    inputs, top_k = [*split(call)[0].values()], call["top_k"]
    routing = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1, "k": top_k}
    if quantized:
        call["compute"] = "int8"
        weights = [call["w1"], call["scales1"], None, call["w2"], call["scales2"]]
        form = {"expert_weight_bits": 4, "block_size": call["block_size"], "accuracy_level": 4}
        layer = _prepacked(kp.qmoe, call, 5e-3)._replace(peers_tolerance=3e-2)
        node = Node("com.microsoft.QMoE", inputs, weights, form | routing)
    else:
        layer, weights = _prepacked(kp.moe, call, 1e-4), [call["w1"], None, call["w2"]]
        node = Node("com.microsoft.MoE", inputs, weights, routing)
    read = _streamed(tokens, *(each[:top_k] for each in weights if each is not None))
    return layer._replace(node=node, operations=6 * tokens * top_k * hidden * inner, streamed_bytes=read)


def layer_norm(rows: int, width: int) -> Layer:
    x, gamma, beta, skip = arrays = *layer_norm_sample(_random, rows, 0, width).values(), _normal(rows, width)
    first, *gains, second = map(torch.from_numpy, arrays)
    return _plain(kp.layer_norm, x, gamma, beta, skip=skip)._replace(
        node=Node("com.microsoft.SkipLayerNormalization", [x, skip], [gamma, beta], {"epsilon": 1e-5}),
        peers={TORCH: lambda: torch.layer_norm(first + second, (width,), *gains[:2])},
    )


def group_norm(channels: int, size: int, groups: int) -> Layer:
    x, _, gamma, beta = group_norm_sample(_random, size * size, 0, channels).values()
    x = np.ascontiguousarray(x).reshape(1, channels, size, size)
    tensor, *gains = map(torch.from_numpy, (x, gamma, beta))
    peers: dict[str, Any] = {TORCH: partial(torch.group_norm, tensor, groups, *gains)}
    return _plain(kp.group_norm, x, groups, gamma, beta)._replace(peers=peers)


def softmax(rows: int, width: int) -> Layer:
    x = softmax_sample(_random, rows, 0, width)["x"]
    peers = {TORCH: partial(torch.softmax, torch.from_numpy(x), -1)}
    return _plain(kp.softmax, x)._replace(node=Node("Softmax", [x]), peers=peers)
