"""The ONNX Runtime provider's own cost, on a model of one product that is too small to count."""

from functools import partial
from typing import Any, ClassVar

from .harness import Timed
from .workload import Skip, floats, forget_plans, require

WIDTH = 16


def _model() -> bytes:
    onnx = require("onnx")
    x, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", WIDTH]) for name in "xy"
    )
    node = onnx.helper.make_node("MatMul", ["x", "w"], ["y"])
    weights = onnx.numpy_helper.from_array(floats(WIDTH, WIDTH), "w")
    graph = onnx.helper.make_graph([node], "one product", [x], [y], [weights])
    # The newest versions that onnx writes may be more than ONNX Runtime reads.
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)])
    return bytes(model.SerializeToString())


def _open(onnxruntime: Any, provider: Any, model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if provider:
        provider.add_to(options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


class _OnModel(Timed):
    version = "1"
    param_names: ClassVar = ["provider"]
    params: ClassVar = [["stock", "kernelpick"]]

    def load(self, provider: str) -> None:
        if hasattr(self, "open"):
            return
        ours = require("kernelpick.onnxruntime") if provider == "kernelpick" else None
        onnxruntime, model = require("onnxruntime"), _model()
        # Otherwise the row would time stock ONNX Runtime under our name.
        if ours and not (node := ours.explain(model).nodes[0]).claimed:
            raise Skip(f"the provider leaves the product alone: {node.reason}")
        self.open = partial(_open, onnxruntime, ours, model)
        self.session = self.open()


class Run(_OnModel):
    """A millisecond here is a microsecond for each run."""

    def setup(self, provider: str) -> None:
        self.load(provider)
        self.feed = {"x": floats(1, WIDTH)}
        self.session.run(None, self.feed)

    def time_1000_runs(self, provider: str) -> None:
        run, feed = self.session.run, self.feed
        for _ in range(1000):
            run(None, feed)


class ChangingRows(_OnModel):
    """From 1 to 100 rows, so no run has the shape of the one before. The session has seen them, or not."""

    param_names: ClassVar = ["provider", "shapes"]
    params: ClassVar = [*_OnModel.params, ["new", "seen"]]

    def setup(self, provider: str, shapes: str) -> None:
        self.load(provider)
        rows = floats(101, WIDTH)
        self.feeds = [{"x": rows[:count]} for count in range(1, 101)]
        self.session = self.open()
        if provider == "kernelpick":
            forget_plans()
        self.session.run(None, {"x": rows})  # a session's first run does more than meet a shape
        if shapes == "seen":
            self.time_100_runs(provider, shapes)

    def time_100_runs(self, provider: str, shapes: str) -> None:
        run = self.session.run
        for feed in self.feeds:
            run(None, feed)


class Session(_OnModel):
    """Not the process's first, which also pays for the imports."""

    def setup(self, provider: str) -> None:
        self.load(provider)

    def time_create(self, provider: str) -> None:
        self.open()
