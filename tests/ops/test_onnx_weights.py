"""The manual's reader of MatMulNBits nodes, on files that ONNX Runtime then runs too."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from quantized_support import random_nbits
from support import assert_close, normal


@pytest.fixture(scope="module")
def layers_in():
    page, names = (Path(__file__).parents[2] / "docs/quantized.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), names)
    return names["layers_in"]


def save_model(path, tensors, **attributes):
    node = helper.make_node(
        "MatMulNBits",
        ["x", *(name * (x is not None) for name, x in tensors.items())],
        ["y"],
        domain="com.microsoft",
        **attributes,
    )
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    constants = [numpy_helper.from_array(array, name) for name, array in tensors.items() if array is not None]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "layer", [x], [y], constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


@pytest.mark.parametrize(
    ("bits", "block_size", "zeros", "level", "flat"),
    [
        (4, 32, None, 0, False),
        (4, 32, "packed", 4, True),
        (4, 128, "float", 0, False),
        (8, 64, "packed", 0, True),
        (2, 16, None, 0, False),
    ],
)
def test_weights_go_in_unchanged(layers_in, tmp_path, bits, block_size, zeros, level, flat):
    (k, n), path = (210, 40), str(tmp_path / "model.onnx")
    q = random_nbits(n, k, bits, block_size, zeros)[0]
    tables = {name: q[name].ravel() if flat else q[name] for name in ("scales", "zero_points")}
    tensors = {"b": q["b"], **tables, "g_idx": None, "bias": normal(n)}
    save_model(path, tensors, K=k, N=n, bits=bits, block_size=block_size, accuracy_level=level)
    x = normal(2, 5, k)
    (want,) = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"x": x})
    assert_close(layers_in(path)["y"](x), want)


def test_reordered_groups_are_refused(layers_in, tmp_path):
    q, path = random_nbits(4, 64)[0], str(tmp_path / "model.onnx")
    tensors = {
        "b": q["b"],
        "scales": q["scales"],
        "zero_points": None,
        "g_idx": np.arange(64, dtype=np.int32) % 2,
    }
    save_model(path, tensors, K=64, N=4, bits=4, block_size=32)
    with pytest.raises(ValueError, match="not in the plain layout"):
        layers_in(path)
