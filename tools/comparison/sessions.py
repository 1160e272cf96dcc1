"""ONNX Runtime at its best: built beforehand, and with constant weights, which it prepacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

from comparison.race import ONNX_RUNTIME, Call


def session_of(model: Any) -> Any:
    """It has as many threads as PyTorch."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def node(op: str, inputs: Sequence[Any], constants: Sequence[Any] = (), **attributes: Any) -> dict[str, Call]:
    """The peer that runs one node, such as "Conv" or "com.microsoft.MoE". A constant may be None."""
    domain, _, name = op.rpartition(".")
    feeds = {f"input{i}": np.ascontiguousarray(x) for i, x in enumerate(inputs)}
    stored = {f"constant{i}": np.asarray(x) for i, x in enumerate(constants) if x is not None}
    names = ["" if x is None else f"constant{i}" for i, x in enumerate(constants)]
    types = {key: helper.np_dtype_to_tensor_dtype(x.dtype) for key, x in feeds.items()}
    graph = helper.make_graph(
        [helper.make_node(name, [*feeds, *names], ["result"], domain=domain, **attributes)],
        name,
        [helper.make_tensor_value_info(key, types[key], x.shape) for key, x in feeds.items()],
        [helper.make_tensor_value_info("result", types["input0"], None)],
        [numpy_helper.from_array(x, key) for key, x in stored.items()],
    )
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    session = session_of(helper.make_model(graph, opset_imports=versions, ir_version=10).SerializeToString())
    return {ONNX_RUNTIME: lambda: session.run(None, feeds)[0]}
