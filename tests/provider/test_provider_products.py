"""The provider's matrix products and experts, against stock ONNX Runtime."""

from math import pi, sqrt

import numpy as np
import pytest
from support.onnx_models import IS_OLDEST, Builder, assert_close, check, left, nbits, ours, stock

import kernelpick as kp

pytestmark = pytest.mark.usefixtures("claims_all")


def gelu_tanh(g, x, cube):
    inner = g.Mul(sqrt(2 / pi), g.Add(x, g.Mul(0.044715, cube)))
    return g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Tanh(inner)))


ACTIVATIONS = {
    "relu": (21, "relu", lambda g, x: g.Relu(x)),
    "clip": (21, "relu6", lambda g, x: g.Clip(x, 0.0, 6.0)),
    "clip with attributes": (10, "relu6", lambda g, x: g.Clip(x, min=0.0, max=6.0)),
    "clip below": (21, "relu", lambda g, x: g.Clip(x, 0.0)),
    "gelu": (20, "gelu", lambda g, x: g.Gelu(x)),
    "gelu by tanh": (20, "gelu_tanh", lambda g, x: g.Gelu(x, approximate="tanh")),
    "fast gelu": (21, "gelu_tanh", lambda g, x: g.ms_FastGelu(x)),
    "erf": (13, "gelu", lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, sqrt(2))), 1.0)), 0.5)),
    "erf, halved first": (
        13,
        "gelu",
        lambda g, x: g.Mul(g.Add(1.0, g.Erf(g.Mul(x, sqrt(0.5)))), g.Mul(0.5, x)),
    ),
    "tanh of a power": (13, "gelu_tanh", lambda g, x: gelu_tanh(g, x, g.Pow(x, 3.0))),
    "tanh of a product": (13, "gelu_tanh", lambda g, x: gelu_tanh(g, x, g.Mul(x, g.Mul(x, x)))),
    "sigmoid": (13, "silu", lambda g, x: g.Mul(g.Sigmoid(x), x)),
    "quick gelu": (13, "silu", lambda g, x: g.ms_QuickGelu(x, alpha=1.0)),
}


@pytest.mark.parametrize("form", ACTIVATIONS)
def test_a_product_absorbs_its_bias_and_activation(form):
    opset, name, activate = ACTIVATIONS[form]
    g = Builder(opset)
    x = g.input(g.normal(2, 5, 24), ["batch", "tokens", 24])
    y = activate(g, g.Add(g.normal(40), g.MatMul(x, g.normal(24, 40))))
    session = check(g, y, ops=["matmul"], tolerance=2e-6)
    with kp.trace() as calls:
        session.run(None, g.feeds)
    assert repr(name) in repr(calls[0]._call)


@pytest.mark.parametrize(
    ("after", "leaves"),
    [
        (lambda g, y: g.Clip(y, 0.0, 5.0), ["Clip"]),
        (lambda g, y: g.ms_QuickGelu(y), ["QuickGelu"]),
        (lambda g, y: g.Add(y, g.normal(5, 1)), ["Add"]),
        (lambda g, y: g.Add(y, g.normal(1, 1, 1, 8)), ["Add"]),
        (lambda g, y: g.Mul(g.Sigmoid(y), g.Neg(y)), ["Mul", "Neg", "Sigmoid"]),
        (lambda g, y: g.Mul(g.Mul(y, g.Add(g.Erf(g.Div(y, 1.4)), 1.0)), 0.5), ["Add", "Div", "Erf", "Mul"]),
    ],
)
def test_what_only_looks_like_one_is_left(after, leaves):
    g = Builder(13)
    y = after(g, g.MatMul(g.input(g.normal(2, 5, 8), ["batch", "tokens", 8]), g.normal(8, 8)))
    check(g, y, ops=["matmul"], leaves=leaves)


def test_a_value_that_is_also_an_output_ends_the_group():
    g = Builder()
    y = g.MatMul(g.input(g.normal(3, 8)), g.normal(8, 8))
    gate = g.Sigmoid(y)
    check(g, gate, g.Mul(y, gate), ops=["matmul"], leaves=["Mul", "Sigmoid"])
    g = Builder()
    y = g.MatMul(g.input(g.normal(3, 8)), g.normal(8, 8))
    check(g, y, g.Relu(y), ops=["matmul"], leaves=["Relu"])


@pytest.mark.parametrize("op_type", ["ms_BiasGelu", "ms_FastGelu"])
def test_a_gelu_with_its_own_bias(op_type):
    g = Builder()
    y = g.MatMul(g.input(g.normal(2, 3, 8)), g.normal(8, 16))
    check(g, g.node(op_type, y, g.normal(16)), ops=["matmul"])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(16,), (1, 16), (2, 0, 16), (2, 3, 4, 16)])
def test_matmul_of_any_rank(shape, dtype):
    g = Builder()
    x = g.input(g.normal(*shape, dtype=dtype), [*[None] * (len(shape) - 1), 16])
    check(g, g.MatMul(x, g.normal(16, 9, dtype=dtype)), ops=["matmul"])


@pytest.mark.parametrize("c", [None, (), (6,), (1, 6), (4, 1), (4, 6), "input"])
@pytest.mark.parametrize(
    "attributes", [{}, {"transB": 1}, {"transA": 1, "alpha": 0.5, "beta": -2.0}], ids=str
)
def test_gemm(c, attributes):
    g = Builder()
    a = g.input(g.normal(*(4, 5)[:: -1 if attributes.get("transA") else 1]))
    b = g.normal(*(5, 6)[:: -1 if attributes.get("transB") else 1])
    addend = [] if c is None else [g.input(g.normal(4, 6)) if c == "input" else g.normal(*c)]
    check(g, g.Gemm(a, b, *addend, **attributes), ops=["gemm"])


def test_an_activation_is_found_behind_the_reshape_of_a_gemm():
    g = Builder()
    y = g.Gemm(g.input(g.normal(6, 8), [None, 8]), g.normal(4, 8), g.normal(4), transB=1)
    check(g, g.Gelu(g.Reshape(y, np.array([2, -1, 4]))), ops=["matmul"])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"zero_points": "packed", "block_size": 16},
        {"zero_points": "float", "accuracy_level": 4},
        {"bits": 2},
    ],
    ids=str,
)
def test_matmul_nbits_by_floats(form, dtype):
    if IS_OLDEST and form == {"bits": 2} and dtype == np.float16:
        pytest.skip("stock cannot run it")
    g = Builder()
    x = g.input(g.normal(2, 3, 72, dtype=dtype))
    check(g, g.Relu(nbits(g, x, 72, 20, dtype, bias=g.normal(20, dtype=dtype), **form)), ops=["matmul_nbits"])


@pytest.mark.parametrize("bits", [4, 8])
def test_matmul_nbits_by_int8_is_as_close_to_floats_as_stock(bits):
    g = Builder()
    model = g.model(nbits(g, g.input(g.normal(9, 128)), 128, 48, bits=bits, accuracy_level=4))
    exact, got, theirs = (
        each.run(None, g.feeds)[0] for each in (ours(model, compute="float"), ours(model), stock(model))
    )
    assert 0 < np.linalg.norm(got - exact) <= 1.2 * np.linalg.norm(theirs - exact)


@pytest.mark.parametrize(
    ("level", "compute", "expected"),
    [(0, None, "float"), (4, None, "int8"), (0, "int8", "int8"), (4, "float", "float")],
)
def test_compute_overrides_the_accuracy_level(level, compute, expected):
    g = Builder()
    session = ours(g.model(nbits(g, g.input(g.normal(1, 32)), 32, 8, accuracy_level=level)), compute=compute)
    with kp.trace() as calls:
        session.run(None, g.feeds)
    assert [call.facts["compute"] for call in calls] == [expected]


def dynamic_product(g, quantized, dtype, size):
    rounded, scale, zero_point = quantized
    sums = g.MatMulInteger(
        rounded, g.integers(32, 12, dtype=dtype), zero_point, g.integers(*size, dtype=dtype)
    )
    return g.Add(g.Mul(g.Cast(sums, to=1), g.Mul(scale, np.abs(g.normal(*size)) / 100)), g.normal(12))


def test_one_quantiser_feeds_three_products():
    g = Builder()
    quantized = g.DynamicQuantizeLinear(g.input(g.normal(2, 5, 32)), outputs=3)
    forms = [(np.int8, (12,)), (np.uint8, ()), (np.uint8, (1,))]
    check(g, *[dynamic_product(g, quantized, *form) for form in forms], ops=["dynamic_quantize_matmul"] * 3)


def test_a_quantiser_that_others_need_is_left_whole():
    g = Builder()
    quantized = g.DynamicQuantizeLinear(g.input(g.normal(5, 32)), outputs=3)
    leaves = ["Add", "Cast", "DynamicQuantizeLinear", "MatMulInteger", "Mul"]
    check(g, dynamic_product(g, quantized, np.uint8, ()), quantized[1], ops=[], leaves=leaves)


def test_the_dynamic_product_as_one_node():
    g = Builder()
    inputs = g.integers(32, 12), np.abs(g.normal(12)), g.integers(12), g.normal(12)
    check(g, g.ms_DynamicQuantizeMatMul(g.input(g.normal(5, 32)), *inputs), ops=["dynamic_quantize_matmul"])


SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
LIMITED = SWIGLU | {
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 2.0,
    "normalize_routing_weights": 1,
}


@pytest.mark.parametrize(
    "attributes",
    [{}, *[{"activation_type": name} for name in ("gelu", "silu", "identity")], SWIGLU, LIMITED],
    ids=str,
)
def test_moe(attributes):
    g, rows = Builder(), 32 if "swiglu_fusion" in attributes else 16
    tokens = g.input(g.normal(2, 3, 24)), g.input(g.normal(6, 4))
    weights = g.normal(4, rows, 24), g.normal(4, rows), g.normal(4, 24, 16), g.normal(4, 24)
    check(g, g.ms_MoE(*tokens, *weights, k=2, **attributes), ops=["moe"], tolerance=2e-5)


@pytest.mark.parametrize(("bits", "blocks"), [(4, ()), (4, (2,))])
@pytest.mark.parametrize("attributes", [SWIGLU, LIMITED], ids=str)
def test_qmoe(bits, blocks, attributes):
    if IS_OLDEST and not blocks and kp.hal.cpu().has("avx512f"):
        pytest.skip("with AVX-512, stock disagrees with itself on AVX2 and with later versions")
    g = Builder()
    inputs = [g.input(g.normal(5, 64)), g.input(g.normal(5, 4))]
    for rows in 128, 64:
        inputs += [
            g.integers(4, rows, 64 * bits // 8),
            np.abs(g.normal(4, rows, *blocks)) / 20,
            g.normal(4, rows),
        ]
    sizes = {"block_size": 32} if blocks else {}
    check(g, g.ms_QMoE(*inputs, k=2, expert_weight_bits=bits, **sizes, **attributes), ops=["qmoe"])


LEFT = {
    "its B input is not constant": lambda g: g.MatMul(g.input(g.normal(2, 3)), g.input(g.normal(3, 4))),
    "its weights have 3 dimensions": lambda g: g.MatMul(g.input(g.normal(2, 3)), g.normal(2, 3, 4)),
    "its B input is empty": lambda g: g.MatMul(g.input(g.normal(2, 3)), g.normal(3, 0)),
    "it works on float64": lambda g: g.MatMul(
        g.input(g.normal(2, 3, dtype=float)), g.normal(3, 4, dtype=float)
    ),
    "g_idx": lambda g: g.ms_MatMulNBits(
        *[g.input(g.normal(2, 32)), g.integers(4, 2, 8), g.normal(8), None, np.int32([1, 0] * 16)],
        **{"K": 32, "N": 4, "block_size": 16},
    ),
}


@pytest.mark.parametrize("reason", LEFT)
def test_a_node_is_left_with_its_reason(reason):
    g = Builder()
    model = g.model(LEFT[reason](g))
    session = ours(model)
    assert reason in "".join(left(session).values())
    assert_close(session.run(None, g.feeds), stock(model).run(None, g.feeds))
