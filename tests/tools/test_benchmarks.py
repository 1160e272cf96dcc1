"""The asv suite times what it says that it times."""

import dataclasses
import json
import logging
import os
import sys
from itertools import islice
from pathlib import Path
from unittest import mock

import asv_machine
import numpy as np
import pytest
from asv.graph import Graph
from support import KERNELS, kernel_of, run_python
from threadpoolctl import ThreadpoolController, threadpool_info

import kernelpick as kp
from kernelpick.registry.ops.op import OPS

with mock.patch.dict(os.environ):  # the suite sets variables as it loads
    from benchmarks import bit_widths, dispatch, kernels, numpy_ratio, ops, provider, pytorch
    from benchmarks.by_numpy import BY_NUMPY
    from benchmarks.workload import Skip

ROOT = Path(__file__).parents[2]
MATMUL = next(each for each in ops.WORKLOADS if each.op == "matmul")
SMALL = "64x64 b=64x64"


def assert_agrees_with_numpy(workload, call):
    arguments = workload.arguments(call)
    want = BY_NUMPY[workload.op](**arguments)()
    for form in workload.forms:
        # Loose, since NumPy's equivalent of a quantised op works in floats.
        np.testing.assert_allclose(workload.bind(arguments, form)(), want, atol=0.03 * np.abs(want).max())


def test_asv_finds_a_benchmark_of_every_built_in_op():
    code = f"""
        import sys
        sys.path.append({str(ROOT / "asv_bench")!r})
        from asv_runner.discovery import disc_benchmarks
        print(*[each.name for each in disc_benchmarks({str(ROOT / "asv_bench/benchmarks")!r})])
    """
    result = run_python(code)
    found = [name for name in result.stdout.split() if name.startswith("kernels.")]
    built_in = [name for name, op in OPS.items() if op._definition.built_in]
    assert {"attention", "_pool2d"} < set(built_in)
    assert sorted(found) == sorted(f"kernels.{name.lstrip('_')}.time_call" for name in built_in), (
        result.stderr
    )


@pytest.mark.parametrize("workload", ops.WORKLOADS, ids=lambda each: each.op)
def test_an_ops_row_runs_that_op(workload):
    call = workload.on_kernel("auto", next(iter(workload.calls)), workload.forms[-1])
    with kp.trace() as calls:
        call()
    assert calls[-1].op == workload.op


@pytest.mark.parametrize("bits", [2, 4, 5, 6, 8])
def test_each_width_of_weights_is_timed(bits):
    benchmark, (widths, (call, *_)) = bit_widths.BitWidths(), bit_widths.BitWidths.params
    benchmark.setup(bits, call)
    with kp.trace() as calls:
        benchmark.time_call(bits, call)
    assert (bits in widths, calls[-1].facts["bits"], calls[-1].facts["prepacked"]) == (True, bits, True)


def test_a_width_that_the_commit_lacks_is_skipped():
    with pytest.raises(Skip, match="3 bits"):
        bit_widths.BitWidths().setup(3, next(iter(bit_widths.NBITS.calls)))


@pytest.mark.parametrize("name", ["stock", "kernelpick"])
def test_only_the_providers_rows_run_our_kernels(name, register):
    pytest.importorskip("onnxruntime")
    rows = []
    register(kp.matmul, lambda a, b: rows.append(len(a)) or a @ b)
    with kp.options(exclude=[f"matmul.{kernel}" for kernel in KERNELS]):
        run, changing = provider.Run(), provider.ChangingRows()
        run.setup(name)
        changing.setup(name, "new")
        rows.clear()
        run.time_1000_runs(name)
        changing.time_100_runs(name, "new")
    assert rows == ([1] * 1000 + list(range(1, 101)) if name == "kernelpick" else [])


@pytest.mark.parametrize(
    ("benchmark", "row", "missing"),
    [
        (provider.Run, "stock", "onnxruntime"),
        (provider.Session, "kernelpick", "kernelpick.onnxruntime"),
        (pytorch.Linear, "converted", "torch"),
    ],
)
def test_a_missing_package_is_skipped(monkeypatch, benchmark, row, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(Skip, match=f"{missing} is not installed"):
        benchmark().setup(row)


@pytest.mark.parametrize(
    "workload", [each for each in ops.WORKLOADS if each.op in BY_NUMPY], ids=lambda each: each.op
)
def test_numpy_is_given_the_same_work(workload):
    assert workload.calls
    for call in workload.calls:
        assert_agrees_with_numpy(workload, call)


@pytest.mark.parametrize("workload", ops.WORKLOADS, ids=lambda each: each.op)
def test_the_calls_are_the_first_that_tune_times(workload):
    tuned = list(islice(OPS[workload.op]._definition.workloads(np.random.default_rng(0)), ops.TRACKED))
    np.testing.assert_equal([workload.arguments(call) for call in workload.calls], tuned)


def test_the_calls_need_nothing_of_the_commit_that_is_timed():
    code = f"""
        import sys, types
        sys.path.append({str(ROOT / "asv_bench")!r})
        for name in [name for name in sys.modules if name.startswith("kernelpick")]:
            del sys.modules[name]
        sys.modules["kernelpick"] = types.ModuleType("kernelpick")
        from benchmarks.ops import WORKLOADS
        print(len(WORKLOADS))
    """
    result = run_python(code)
    assert result.stdout == f"{len(ops.WORKLOADS)}\n", result.stderr


@pytest.mark.parametrize("form", MATMUL.forms)
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_named_kernel_runs(kernel, form):
    call = MATMUL.on_kernel(kernel, SMALL, form)
    with kp.trace() as calls:
        call()
    assert [(each.kernel, each.facts["prepacked"]) for each in calls] == [(kernel, form == "prepacked")]


def test_a_new_kernel_gets_a_row_and_auto_follows_the_dispatcher(register):
    register(kp.matmul, lambda a, b: a @ b)
    assert {"auto", "mine", "portable"} <= set(kernels.kernel_names(MATMUL))
    assert kernel_of(MATMUL.on_kernel("auto", SMALL, "plain")) == "mine"


@pytest.mark.parametrize("form", MATMUL.forms)
@pytest.mark.parametrize("kernel", ["absent", "declines", "foreign", "numpy"])
def test_a_kernel_that_cannot_run_is_skipped(register, kernel, form):
    register(kp.matmul, lambda a, b: NotImplemented, name="declines")
    register(kp.matmul, lambda a, b: a @ b, name="foreign", needs="avx2 and sve")
    with pytest.raises(Skip, match=kernel):
        MATMUL.on_kernel(kernel, SMALL, form)


def test_an_unpacked_copy_is_skipped(monkeypatch):
    if len(KERNELS) == 1:
        pytest.skip("this CPU has one layout")
    other = MATMUL.prepack(MATMUL.arguments(SMALL), KERNELS[0])
    monkeypatch.setattr(type(MATMUL), "prepack", lambda *_: other)
    with pytest.raises(Skip, match="unpacked copy"):
        MATMUL.on_kernel("portable", SMALL, "prepacked")


@pytest.mark.parametrize("op", ["not_yet", "_not_yet"])
def test_a_commit_without_the_op_is_skipped(op):
    future = dataclasses.replace(MATMUL, op=op)
    assert kernels.kernel_names(future) == ["auto"]
    with pytest.raises(Skip, match=f"no {op}"):
        future.on_kernel("auto", SMALL, "plain")


def test_a_dispatcher_without_a_kernel_fails():
    with kp.options(exclude=["matmul.*"]), pytest.raises(kp.DispatchError):
        MATMUL.on_kernel("auto", SMALL, "plain")()


def test_listed_kernels_keep_their_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "LISTING", tmp_path / "benchmarks.json")
    listed = ["auto", "another_commits", "portable"]
    kernels.LISTING.write_text(
        json.dumps({"kernels.matmul.time_call": {"params": [list(map(repr, listed))]}})
    )
    assert kernels.kernel_names(MATMUL) == listed + sorted(MATMUL.kernels.keys() - {"portable"})
    assert kernels.matmul.param_names[0] == "kernel"


@pytest.mark.parametrize(("plans", "misses"), [("new", 100), ("cached", 0)])
def test_every_sample_of_the_growing_sequence_misses_the_cache(caplog, plans, misses):
    benchmark = dispatch.GrowingSequence()
    caplog.set_level(logging.DEBUG, "kernelpick")
    for _ in range(2):
        benchmark.setup(plans)
        caplog.clear()
        benchmark.time_100_steps(plans)
        assert sum(message.startswith("matmul(") for message in caplog.messages) == misses


def test_numpy_gets_one_thread():
    if not threadpool_info():
        pytest.skip("this BLAS does not report its threads")
    benchmark, counts = numpy_ratio.matmul(), set()
    benchmark.setup("plain", SMALL)
    pools = ThreadpoolController()
    benchmark.numpys = lambda: counts.update(pool["num_threads"] for pool in pools.info())
    with pools.limit(limits=2):
        benchmark.track_ratio("plain", SMALL)
    assert counts == {1}


def test_the_users_settings_are_replaced():
    code = f"""
        import os, sys
        sys.path.append({str(ROOT / "asv_bench")!r})
        import benchmarks
        print(kp.matmul(a, a)[0, 0], os.environ["KERNELPICK_THREADS"], os.environ["KERNELPICK_TUNING"])
    """
    result = run_python(code, KERNELPICK_EXCLUDE="*", KERNELPICK_THREADS="7")
    assert result.stdout == "4.0 1 off\n", result.stderr


def test_any_number_of_features_can_be_published(tmp_path):
    cpu = mock.Mock(features={f"feature{number}" for number in range(100)}, arch="x86_64", usable_cores=2)
    cpu.name = "A large CPU"
    fields = asv_machine.describe("host", cpu)
    listed = " ".join(value for name, value in fields.items() if name.startswith("features_"))
    assert set(listed.split()) == cpu.features
    Graph("benchmark", fields).save(str(tmp_path))
    assert len(list(tmp_path.rglob("benchmark.json"))) == 1


def test_the_template_describes_machines_in_the_same_way():
    template = ROOT / "api/_cli/template/asv_machine.py.txt"
    assert template.read_text() == Path(asv_machine.__file__).read_text()
