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


def session_of(model: Any, with_provider: bool = False, switch: str = "") -> Any:
    """It has as many threads as PyTorch. `switch` names a setting to turn on."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    if switch:
        options.add_session_config_entry(switch, "1")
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


def _model_of(nodes: Sequence[Any], feeds: Feeds, constants: Feeds) -> bytes:
    """All its results have the type of the first input."""
    types = [helper.np_dtype_to_tensor_dtype(x.dtype) for x in feeds.values()]
    graph = helper.make_graph(
        nodes,
        "nodes",
        [
            helper.make_tensor_value_info(key, kind, x.shape)
            for (key, x), kind in zip(feeds.items(), types, strict=True)
        ],
        [helper.make_tensor_value_info(name, types[0], None) for each in nodes for name in each.output],
        [numpy_helper.from_array(x, key) for key, x in constants.items()],
    )
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model: bytes = helper.make_model(graph, opset_imports=versions, ir_version=10).SerializeToString()
    return model


def run_nodes(nodes: Sequence[Node], switch: str = "") -> Call:
    """One session that runs them all on the first one's inputs, and gives the first one's result."""
    feeds = {f"input{i}": np.ascontiguousarray(x) for i, x in enumerate(nodes[0].inputs)}
    made = []
    stored: dict[str, Any] = {}
    for place, node in enumerate(nodes):
        domain, _, op = node.op.rpartition(".")
        names = ["" if x is None else f"constant{place}.{i}" for i, x in enumerate(node.constants)]
        stored |= {name: np.asarray(x) for name, x in zip(names, node.constants, strict=True) if name}
        made.append(
            helper.make_node(op, [*feeds, *names], [f"result{place}"], domain=domain, **node.attributes)
        )
    run = partial(_first_result, session_of(_model_of(made, feeds, stored), switch=switch), feeds)
    axes, shape = nodes[0].axes, nodes[0].shape
    if axes is None:
        return run
    return (lambda: run().reshape(shape).transpose(axes)) if shape else (lambda: run().transpose(axes))


def group_query_attention(q: Any, k: Any, v: Any) -> Call:
    """Causal, for the last queries of one sequence. The past and present caches share a buffer."""
    (_, heads, queries, size), (_, groups, keys, _) = q.shape, k.shape
    new = {"q": q, "k": k[:, :, -queries:], "v": v[:, :, -queries:]}
    feeds = {name: np.ascontiguousarray(x.swapaxes(1, 2)).reshape(1, queries, -1) for name, x in new.items()}
    feeds |= {"past_k": k.copy(), "past_v": v.copy()}
    feeds |= {"last": np.array([keys - 1], np.int32), "length": np.array([keys], np.int32)}
    results, form = ["result", "present_k", "present_v"], {"num_heads": heads, "kv_num_heads": groups}
    node = helper.make_node("GroupQueryAttention", [*feeds], results, domain="com.microsoft", **form)
    session, result = session_of(_model_of([node], feeds, {})), np.empty_like(feeds["q"])
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in (feeds | {"result": result}).items()
    }
    binding = session.io_binding()
    for name in feeds:
        binding.bind_ortvalue_input(name, values[name])
    for name in results:
        binding.bind_ortvalue_output(name, values[name.replace("present", "past")])
    view = result.reshape(1, queries, heads, size).swapaxes(1, 2)

    def run(_kept: object = (feeds, values)) -> Any:
        session.run_with_iobinding(binding)
        return view

    return run
