"""ONNX's own backend tests: each that passes in stock ONNX Runtime must pass with the provider."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph, NotImplemented
from support.onnx_models import ours, stock

pytestmark = [pytest.mark.thorough, pytest.mark.usefixtures("claims_all")]


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def feeds_for(model, inputs):
    constants = {each.name for each in model.graph.initializer}
    names = [each.name for each in model.graph.input if each.name not in constants]
    return dict(zip(names, map(as_array, inputs), strict=True))


def with_constant_weights(model, feeds):
    """All inputs but the first."""
    model, feeds = onnx.ModelProto.FromString(model.SerializeToString()), dict(feeds)
    model.ir_version = max(model.ir_version, 4)  # before that, every initializer was also an input
    for each in list(model.graph.input)[1:]:
        if isinstance(feeds.get(each.name), np.ndarray):
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(each.name), each.name))
            model.graph.input.remove(each)
    return model, feeds


def within_reach(model):
    """Gemm's cases are of an opset that ONNX Runtime may lack, and LayerNormalization's want statistics."""
    for each in model.opset_import:
        each.version = min(each.version, 23)
    model.ir_version = min(model.ir_version, 11)
    del model.graph.output[1:]
    return model


def claims_in(name, model, feeds, outputs, rtol, atol):
    """The op types that we took, or None if the case fails in stock ONNX Runtime."""

    def check(session):
        got = session.run(None, feeds)
        Runner.assert_similar_outputs(list(map(as_array, outputs)), got, rtol, atol)
        return session

    try:
        check(stock(model.SerializeToString()))
    except Exception:
        return None
    try:
        return {node.op_type for node in check(ours(model.SerializeToString())).nodes if node.claimed}
    except Exception as error:
        error.add_note(f"in the case {name}")
        raise


@pytest.fixture(scope="module")
def node_cases():
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        return load_model_tests(kind="node")


def tally(results):
    passed = [each for each in results if each is not None]
    return len(passed), Counter(op_type for each in passed for op_type in each)


WITH_WEIGHTS = {
    "Softmax": 60,
    "Conv": 5,
    "RMSNormalization": 19,
    "GroupNormalization": 2,
    "MatMul": 1,
    "QLinearConv": 1,
}


@pytest.mark.parametrize(
    ("form", "least"),
    [
        ("as they are", {"Softmax": 60}),
        ("constant weights", WITH_WEIGHTS),
        ("within reach", WITH_WEIGHTS | {"Gemm": 11, "LayerNormalization": 19}),
    ],
)
def test_node_cases(node_cases, form, least):
    """`least` has how many cases of an op type we must take. Newer versions have more."""
    results = []
    for case in node_cases:
        for inputs, outputs in case.data_sets:
            model, feeds = case.model, feeds_for(case.model, inputs)
            if form != "as they are":
                model, feeds = with_constant_weights(model, feeds)
            if form == "within reach":
                model, outputs = within_reach(model), outputs[:1]
            results.append(claims_in(case.name, model, feeds, outputs, case.rtol, case.atol))
    passed, claimed = tally(results)
    print(f"{passed} of {len(results)} cases pass, and we take nodes in {sum(map(bool, results))}: {claimed}")
    assert passed >= 1000
    assert claimed >= Counter(least)


def test_attention_and_rotary_pass_wherever_we_take_them(node_cases):
    """Also the cases that stock ONNX Runtime fails, as long as it loads them with us."""
    taken = Counter()
    for case in node_cases:
        if (op_type := case.model.graph.node[0].op_type) not in ("Attention", "RotaryEmbedding"):
            continue
        try:
            session = ours(case.model.SerializeToString())
        except (Fail, InvalidGraph, NotImplemented):  # an opset or a type that it lacks
            continue
        for inputs, outputs in case.data_sets if session.nodes[0].claimed else []:
            got = session.run(None, feeds_for(case.model, inputs))
            Runner.assert_similar_outputs(list(map(as_array, outputs)), got, case.rtol, case.atol)
            taken[op_type] += 1
    print(taken)
    assert taken >= Counter(Attention=60, RotaryEmbedding=8)


def tensors_in(folder, pattern, declared):
    for path, each in zip(sorted(folder.glob(pattern)), declared, strict=False):
        if each.type.HasField("sequence_type"):
            yield numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        else:
            yield onnx.load_tensor(path)


def test_simple_model_cases():
    results = []
    for case in load_model_tests(kind="simple"):
        folder = Path(case.model_dir)
        model = onnx.load(folder / "model.onnx")
        inputs = tensors_in(folder / "test_data_set_0", "input_*.pb", model.graph.input)
        outputs = list(tensors_in(folder / "test_data_set_0", "output_*.pb", model.graph.output))
        results.append(claims_in(case.name, model, feeds_for(model, inputs), outputs, case.rtol, case.atol))
    assert tally(results)[0] >= 12


@pytest.mark.parametrize("case", load_model_tests(kind="real"), ids=lambda case: case.name)
def test_real_model_cases(case):
    """In ONNX's light form: whole networks, whose weights are all one number."""
    path = Path(DATA_DIR, "light", f"light_{case.model_name}.onnx")
    model, output = onnx.load(path), onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))
    (name,) = feeds_for(model, [None])
    shape = [
        each.dim_value
        for each in next(each for each in model.graph.input if each.name == name).type.tensor_type.shape.dim
    ]
    image = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)
    claimed = claims_in(case.name, model, {name: image}, [output], case.rtol, case.atol)
    assert claimed >= ({"Gemm"} if case.model_name == "shufflenet" else {"Conv"})
