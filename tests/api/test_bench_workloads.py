"""`kernelpick bench OP`."""

import json

import numpy as np
import pytest

import kernelpick as kp
from kernelpick._cli import bench_workloads, main
from kernelpick._cli.kernels import find_ops
from kernelpick._cli.shapes import read_call, write_call
from kernelpick.registry.tuning.workloads import standard_workloads

BUILT_IN = [op for op in find_ops([]) if op._definition.built_in]
X = np.ones((2, 3), np.float32)


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(bench_workloads, "_ROUNDS", 1)
    monkeypatch.setattr(bench_workloads, "_SECONDS_A_ROUND", 1e-6)
    return lambda line: (main(["bench", *line.split()]), *capsys.readouterr())


def check(x, w=None, scale=1.0):
    return kp.Spec(x.shape, x.dtype)


def test_a_built_in_op_has_a_row_for_each_workload(run):
    status, text, _ = run("rms_norm dynamic_quantize_matmul --threads 2 --json")
    printed = json.loads(text)
    assert (status, printed["threads"]) == (0, 2)
    for op, packs in (kp.rms_norm, False), (kp.dynamic_quantize_matmul, True):
        calls = list(op._definition.workloads(np.random.default_rng(0)))
        rows = [each for each in printed["results"] if each["op"] == op.name]
        with kp.options(threads=2):
            assert [each["kernel"] for each in rows] == [op.explain(**call).chosen for call in calls]
        assert {(each["prepacked_seconds"] is not None, each["error"]) for each in rows} == {(packs, None)}


@pytest.mark.parametrize("line", ["rms_norm", "--op rms_norm", "rms_norm rms_norm"])
def test_the_table(run, line):
    status, text, _ = run(line)
    assert (status, text.count("x=128x576 gamma=576"), "prepacked" in text) == (0, 1, False)


def test_an_outsiders_op(run, define):
    op = define(check, workloads=[(X, X.T), {"x": X[:, ::2], "scale": 0.5}], packs=["w"])
    op.register(name="outer")(lambda x, w=None, scale=1.0: kp.softmax(x))
    status, text, _ = run(f"{op.name} --json")
    rows = [(each["call"], each["kernel"], each["prepacked_kernel"]) for each in json.loads(text)["results"]]
    assert (status, rows) == (
        0,
        [("x=2x3 w=2x3.T", "outer", "outer"), ("x=2x2(strided) scale=0.5", "outer", None)],
    )
    assert "prepacked time" in run(op.name)[1]


def test_the_workloads_own_arrays_are_not_updated(run, define):
    x = np.zeros(3)
    op = define(lambda x: kp.Spec(), workloads=[(x,)], updates=["x"])
    op.register(name="fill")(lambda x: x.fill(1))
    assert (run(op.name)[0], x.any()) == (0, False)


def test_a_call_that_fails_leaves_the_other_rows(run, define):
    op = define(check, workloads=[(X,), (X[0],)])
    op.register(name="vectors")(lambda x: x.copy() if x.ndim == 1 else NotImplemented)
    status, text, _ = run(op.name)
    assert (status, f"FAILED {op.name} x=2x3: DispatchError" in text) == (1, True)
    assert [each["kernel"] for each in json.loads(run(f"{op.name} --json")[1])["results"]] == [
        None,
        "vectors",
    ]


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        (None, "defined without workloads"),
        (lambda random: [], "hold no call"),
        (lambda random: 1 / 0, "ZeroDivisionError"),
        ([{"y": X}], "not a valid call"),
    ],
)
def test_unusable_workloads(run, define, workloads, message):
    status, text, errors = run((op := define(check, workloads=workloads)).name)
    assert (status, text, op.name in errors, message in errors) == (2, "", True, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("atention", "did you mean 'attention'"),
        ("--op gem", "did you mean 'gemm'"),
        ("softmax 4x4x4", "4x4x4 does not go with softmax"),
        ("--op softmax --dtype f16", "--dtype does not go with softmax"),
        ("softmax --op gemm", "--op gemm does not go with softmax"),
        ("softmax --threads 0", "from 1 to"),
        ("softmax --plugin missing.cpp", "missing.cpp"),
    ],
)
def test_a_mistake(run, line, message):
    status, text, errors = run(line)
    assert (status, text, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize("op", BUILT_IN, ids=lambda op: op.name)
def test_explain_reads_a_rows_call(op):
    values = next(standard_workloads(op)).values
    read = read_call(op, write_call(op, values).split())
    assert op.explain(**read).facts == op.explain(**op._definition.named(values)).facts
