"""Traces and logging."""

import json
import logging
import pickle
import threading
import time
import traceback

import pytest
from support import normal

import kernelpick as kp

A = normal(4, 4)


def test_traces_nest_and_end():
    with kp.trace() as outer:
        kp.matmul(A, A)
        with kp.trace() as inner:
            kp.gemm(A[:1], A, kernel="portable")
        thread = threading.Thread(target=kp.matmul, args=(A, A))
        thread.start()
        thread.join()
    kp.matmul(A, A)
    assert [call.op for call in outer] == ["matmul", "gemm"]
    assert [(call.op, call.kernel, call.facts["m"], call.declined) for call in inner] == [
        ("gemm", "portable", 1, ())
    ]


def test_a_saved_trace_is_strict_json_in_the_trace_event_format(define, tmp_path):
    op = define(lambda x: kp.Spec(x.shape, x.dtype, odd=float("nan"), dtype=x.dtype))
    op.register(name='say "hi"')(lambda x: time.sleep(0.002) or kp.matmul(x, x))
    with kp.trace() as calls:
        op(A)
    calls.save(tmp_path / "trace.json")
    inner, outer = json.loads((tmp_path / "trace.json").read_text(), parse_constant=pytest.fail)[
        "traceEvents"
    ]
    assert (outer["name"], outer["ph"], outer["ts"]) == (f'{op.name}.say "hi"', "X", 0)
    assert outer["args"]["facts"] == {"odd": "NaN", "dtype": "float32"}
    assert outer["dur"] == pytest.approx(calls[1].seconds * 1e6)
    assert 2000 <= inner["ts"] < inner["ts"] + inner["dur"] <= outer["dur"]
    assert (inner["pid"], inner["tid"]) == (outer["pid"], outer["tid"])


@pytest.mark.parametrize("logger", ["kernelpick", None])
def test_cpp_records_follow_the_level_and_have_file_and_line(caplog, logger):
    kp.matmul(A, A)
    with caplog.at_level(logging.DEBUG, logger):
        kp.matmul(A, A)
    kp.matmul(A, A)
    choice, native = caplog.records
    assert choice.message.endswith(f"-> {kp.matmul.explain(A, A).chosen}")
    assert (native.name, native.levelname, native.filename) == ("kernelpick", "DEBUG", "narrow.cpp")
    assert native.lineno > 0
    assert native.message.startswith("4 x 4 x 4 ")


def test_a_decline_is_logged(register, caplog):
    register(kp.matmul, lambda a, b: NotImplemented)
    with caplog.at_level(logging.INFO, "kernelpick"):
        kp.matmul(A, A)
    assert [message.split(" (")[0] for message in caplog.messages] == ["matmul.mine declined"]


def test_a_refusal_shows_and_pickles_as_the_public_error():
    with pytest.raises(kp.DispatchError) as caught:
        kp.matmul(A, A, kernel="numpy")
    assert traceback.format_exception_only(caught.value)[0].startswith("kernelpick.DispatchError: matmul.")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.args) == (kp.DispatchError, caught.value.args)


def test_one_trace_block_gives_a_new_trace_each_time():
    block = kp.trace()
    with block as outer:
        with block as inner:
            block(kp.matmul)(A, A)
        kp.gemm(A, A)
    with block as later:
        kp.softmax(A)
    ops = [[each.op for each in calls] for calls in (outer, inner, later)]
    assert ops == [["matmul", "gemm"], ["matmul"], ["softmax"]]
