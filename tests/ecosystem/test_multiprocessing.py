"""Ops in child processes, however they start."""

import multiprocessing
import os
import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import kernelpick as kp

double = kp.define_op("script.double", lambda x: kp.Spec(x.shape, x.dtype))
double.register(name="add")(lambda x: x + x)

def echo(value):
    return value

def threaded(op, *arguments):
    with kp.options(threads=2):
        return op(*arguments)

def eligible():
    return {each.name for each in kp.gemm.explain(*np.ones((2, 1, 1), "f")).candidates if each.eligible}

def raised(future):
    error = future.exception(60)
    return type(error), str(error)

if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    layer, small = kp.matmul.prepack(b=b), kp.matmul_nbits.prepack(**kp.quantize(b), compute="int8")
    kp.configure(threads=2, exclude=["gemm.portable"])
    kp.gemm.register(name="late")(lambda a, b: a @ b)
    wanted = kp.matmul(a, b), layer(a), small(a)  # the pool is now running
    context = multiprocessing.get_context(sys.argv[1])

    with ProcessPoolExecutor(1, context) as pool:
        for call, want in zip([(kp.matmul, a, b), (layer, a), (small, a)], wanted):
            assert np.array_equal(pool.submit(threaded, *call).result(60), want)
        assert np.array_equal(pool.submit(double, a).result(60), a + a)
        assert pool.submit(echo, (double, kp.matmul)).result(60) == (double, kp.matmul)
        assert np.array_equal(pool.submit(kp.matmul.prepack, b=b).result(60)(a), wanted[1])
        assert pool.submit(kp.cpu).result(60) == pool.submit(echo, kp.cpu()).result(60) == kp.cpu()
        assert pool.submit(layer.explain, a).result(60) == layer.explain(a)
        kind, message = raised(pool.submit(kp.matmul, a, b, kernel="numpy"))
        assert kind is kp.DispatchError and "matmul.numpy cannot run" in message
        assert raised(pool.submit(layer, a[:, 1:]))[0] is ValueError
        print(sorted(pool.submit(eligible).result(60) & {"late", "portable"}))

    with context.Pool(1) as pool:
        assert np.array_equal(pool.map_async(layer, [a]).get(60), [wanted[1]])
    assert np.array_equal(kp.matmul(a, b), wanted[0])
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_ops_and_errors_cross_and_only_a_fork_inherits_changes(tmp_path, method):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py", method],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # its idle threads would double the CPU time
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout == ("['late']\n" if method == "fork" else "['portable']\n")
