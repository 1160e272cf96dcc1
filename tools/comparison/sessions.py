"""The graph runtimes at their best: built beforehand, and with constant weights, which they prepack."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

import kernelpick.onnxruntime
from comparison.race import Call

Feeds = Mapping[str, Any]


def session_of(model: Any, with_provider: bool = False) -> Any:
    """It has as many threads as PyTorch."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    if with_provider:
        kernelpick.onnxruntime.add_to(options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


def _first_result(session: Any, feeds: Feeds) -> Any:
    return session.run(None, feeds)[0]


def in_onnx_runtime(model: Any, feeds: Feeds, with_provider: bool = False) -> Call:
    return partial(_first_result, session_of(model, with_provider), feeds)


def in_openvino(model: Path, feeds: Feeds) -> Call:
    """Compiled for just these shapes, which is its fastest. Unasked, it would compute floats in bfloat16."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: x.shape for name, x in feeds.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(graph, "CPU", settings | {"INFERENCE_NUM_THREADS": torch.get_num_threads()})
    request = compiled.create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


class Node(NamedTuple):
    op: str  # such as "Conv" or "com.microsoft.MoE"
    inputs: Sequence[Any]
    constants: Sequence[Any] = ()  # None for one that is left out
    attributes: Mapping[str, Any] = {}
    axes: Sequence[int] | None = None  # to view the result as ours is, after `shape` if there is one
    shape: Sequence[int] | None = None


def run_nodes(nodes: Sequence[Node]) -> Call:
    """One session that runs them all on the first one's inputs, and gives the first one's result."""
    feeds = {f"input{i}": np.ascontiguousarray(x) for i, x in enumerate(nodes[0].inputs)}
    types = {key: helper.np_dtype_to_tensor_dtype(x.dtype) for key, x in feeds.items()}
    made = []
    stored: dict[str, Any] = {}
    for place, node in enumerate(nodes):
        domain, _, op = node.op.rpartition(".")
        names = ["" if x is None else f"constant{place}.{i}" for i, x in enumerate(node.constants)]
        stored |= {name: np.asarray(x) for name, x in zip(names, node.constants, strict=True) if name}
        made.append(
            helper.make_node(op, [*feeds, *names], [f"result{place}"], domain=domain, **node.attributes)
        )
    graph = helper.make_graph(
        made,
        "nodes",
        [helper.make_tensor_value_info(key, types[key], x.shape) for key, x in feeds.items()],
        [helper.make_tensor_value_info(each.output[0], types["input0"], None) for each in made],
        [numpy_helper.from_array(x, key) for key, x in stored.items()],
    )
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=10)
    run, axes, shape = in_onnx_runtime(model.SerializeToString(), feeds), nodes[0].axes, nodes[0].shape
    if axes is None:
        return run
    return (lambda: run().reshape(shape).transpose(axes)) if shape else (lambda: run().transpose(axes))
