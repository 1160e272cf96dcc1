"""The races of single ops. Every result is checked against the op's float64 formula."""

from functools import partial
from typing import Any

import numpy as np
import torch

import kernelpick as kp
from comparison.race import NUMPY, TORCH, Race
from comparison.sessions import node

_random = np.random.default_rng(0)


def _normal(*shape: int, dtype: Any = np.float32) -> Any:
    return _random.standard_normal(shape, np.float32).astype(dtype)


def _bytes(*shape: int, dtype: Any = np.uint8) -> Any:
    return _random.integers(0, 256, shape, np.uint8).view(dtype)


def matmul(m: int, k: int, n: int, batch: int = 0, transposed: bool = False, prepacked: bool = False) -> Race:
    lead = (batch,) * bool(batch)
    a, b = _normal(*lead, m, k), _normal(*lead, n, k).mT if transposed else _normal(*lead, k, n)
    peers = {NUMPY: partial(np.matmul, a, b), TORCH: partial(torch.matmul, *map(torch.from_numpy, (a, b)))}
    ours = partial(kp.matmul.prepack(b=b), a) if prepacked else partial(kp.matmul, a, b)
    race = Race(ours, peers | (node("MatMul", [a], [b]) if prepacked else {}), 2 * a.size * n)
    return race.check(kp.matmul.reference(a, b), 2e-5)


def int8_matmul(m: int, k: int, n: int) -> Race:
    op, a, b, scale = kp.dynamic_quantize_matmul, _normal(m, k), _bytes(k, n, dtype=np.int8), _normal(n)
    peers = node("com.microsoft.DynamicQuantizeMatMul", [a], [b, scale])
    race = Race(partial(op.prepack(b=b, scale=scale), a), peers, 2 * m * k * n)
    return race.check(op.reference(a, b, scale), 2e-5, 0.5)  # without VNNI, the peer's sums saturate


def nbits(
    m: int,
    k: int,
    n: int,
    compute: str = "int8",
    bits: int = 4,
    block: int = 32,
    zero_points: str | None = None,
    dtype: str = "float32",
) -> Race:
    a, blocks = _normal(m, k, dtype=dtype), k // block
    weights = {
        "b": _bytes(n, blocks, block * bits // 8),
        "scales": _normal(n, blocks, dtype=dtype) / 2**bits,
        "zero_points": {
            None: None,
            "packed": _bytes(n, blocks * bits // 8),
            "float": _random.uniform(0, 2**bits - 1, (n, blocks)).astype(dtype),
        }[zero_points],
    }
    form: dict[str, Any] = {"bits": bits, "block_size": block}
    level = 4 if compute == "int8" else 0
    peers = node(
        "com.microsoft.MatMulNBits", [a], [*weights.values()], K=k, N=n, accuracy_level=level, **form
    )
    constants: dict[str, Any] = weights | form | {"compute": compute}
    race = Race(partial(kp.matmul_nbits.prepack(**constants), a), peers, 2 * m * k * n)
    return race.check(kp.matmul_nbits.reference(a, **constants), 2e-5 if dtype == "float32" else 2e-3, 2e-2)


def _geometry(window: int, stride: int, groups: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """In our words and in ONNX's."""
    ours = {"stride": stride, "padding": window // 2, "groups": groups}
    return ours, {"strides": [stride] * 2, "pads": [window // 2] * 4, "group": groups}


def conv(channels: int, size: int, outputs: int, window: int, stride: int = 1, groups: int = 1) -> Race:
    x = _normal(1, size, size, channels).transpose(0, 3, 1, 2)
    w, bias = _normal(outputs, channels // groups, window, window), _normal(outputs)
    geometry, attributes = _geometry(window, stride, groups)
    tensors = (
        torch.from_numpy(x),
        torch.from_numpy(w).contiguous(memory_format=torch.channels_last),
        torch.from_numpy(bias),
    )
    peers = node("Conv", [x], [w, bias], **attributes) | {TORCH: partial(torch.conv2d, *tensors, **geometry)}
    want = kp.conv2d.reference(x, w, bias, **geometry)
    race = Race(partial(kp.conv2d.prepack(w=w, bias=bias, **geometry), x), peers, 2 * w[0].size * want.size)
    return race.check(want, 1e-4)


def int8_conv(channels: int, size: int, outputs: int, window: int, stride: int = 1, groups: int = 1) -> Race:
    op, x = kp.qlinear_conv2d, _bytes(1, size, size, channels).transpose(0, 3, 1, 2)
    w = _bytes(outputs, channels // groups, window, window, dtype=np.int8) // 2  # so the peer is exact too
    geometry, attributes = _geometry(window, stride, groups)
    constants: dict[str, Any] = {"x_scale": np.float32(0.02), "x_zero_point": np.uint8(128), "w": w}
    constants |= {"w_scale": np.float32(0.01), "w_zero_point": np.int8(0)}
    constants |= {"y_scale": np.float32(0.02 * w[0].size ** 0.5), "y_zero_point": np.uint8(128)}
    peers = node("QLinearConv", [x], [*constants.values()], **attributes)
    want = op.reference(x, **constants, **geometry)
    race = Race(partial(op.prepack(**constants, **geometry), x), peers, 2 * w[0].size * want.size)
    return race.check(want, 0)


def experts(tokens: int, quantized: bool = False) -> Race:
    count, hidden, inner, top_k = 8, 1024, 512, 2
    inputs, operations = (
        (_normal(tokens, hidden), _normal(tokens, count)),
        6 * tokens * top_k * hidden * inner,
    )
    routing = {"k": top_k, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    if not quantized:
        w1, w2 = _normal(count, 2 * inner, hidden) / hidden**0.5, _normal(count, hidden, inner)
        peers = node("com.microsoft.MoE", inputs, [w1, None, w2], **routing)
        race = Race(partial(kp.moe.prepack(w1=w1, w2=w2, top_k=top_k), *inputs), peers, operations)
        return race.check(kp.moe.reference(*inputs, w1=w1, w2=w2, top_k=top_k), 1e-4)
    w1, scales1 = _bytes(count, 2 * inner, hidden // 2), _normal(count, 2 * inner, hidden // 32) / 100
    w2, scales2 = _bytes(count, hidden, inner // 2), _normal(count, hidden, inner // 32)
    form = {"expert_weight_bits": 4, "block_size": 32, "accuracy_level": 4}
    peers = node("com.microsoft.QMoE", inputs, [w1, scales1, None, w2, scales2], **form, **routing)
    constants = {"w1": w1, "scales1": scales1, "w2": w2, "scales2": scales2, "top_k": top_k}
    constants |= {"bits": 4, "block_size": 32, "compute": "int8"}
    race = Race(partial(kp.qmoe.prepack(**constants), *inputs), peers, operations)
    return race.check(kp.qmoe.reference(*inputs, **constants), 5e-3, 3e-2)


def layer_norm(rows: int, width: int) -> Race:
    x, skip, gamma, beta = arrays = _normal(rows, width), _normal(rows, width), _normal(width), _normal(width)
    first, second, *gains = map(torch.from_numpy, arrays)
    peers = node("com.microsoft.SkipLayerNormalization", [x, skip], [gamma, beta], epsilon=1e-5)
    peers[TORCH] = lambda: torch.layer_norm(first + second, (width,), *gains[:2])
    race = Race(partial(kp.layer_norm, x, gamma, beta, skip=skip), peers)
    return race.check(kp.layer_norm.reference(x, gamma, beta, skip=skip), 2e-5)


def group_norm(channels: int, size: int, groups: int) -> Race:
    x, gamma, beta = arrays = _normal(1, channels, size, size), _normal(channels), _normal(channels)
    tensor, *gains = map(torch.from_numpy, arrays)
    peers: dict[str, Any] = {TORCH: partial(torch.group_norm, tensor, groups, *gains)}
    race = Race(partial(kp.group_norm, x, groups, gamma, beta), peers)
    return race.check(kp.group_norm.reference(x, groups, gamma, beta), 2e-5)


def softmax(rows: int, width: int) -> Race:
    x = _normal(rows, width)
    peers = node("Softmax", [x]) | {TORCH: partial(torch.softmax, torch.from_numpy(x), -1)}
    return Race(partial(kp.softmax, x), peers).check(kp.softmax.reference(x), 2e-5)
