"""Every built-in kernel passes `verify`, and faulty ones do not."""

import json
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from support import F32, run_python

import kernelpick as kp
from kernelpick._cli import main
from kernelpick.registry.verification import process

FAULTY = Path(__file__).parents[1] / "samples/faulty_kernels.cpp"
BUILT_IN = [op for name in kp.__all__ if isinstance(op := getattr(kp, name), type(kp.matmul))]
TWICE = """
def cases(random):
    for shape in [(1,), (8,), (9,), (3, 7)]:
        yield (random.standard_normal(shape, np.float32),)
twice = kp.define_op(
    "tests.twice", lambda x: kp.Spec(x.shape, x.dtype), reference=lambda x: 2 * x.astype(float), cases=cases
)
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="a crash would end the tests")


def check(x):
    return kp.Spec(x.shape, x.dtype, size=x.size)


@pytest.fixture
def copy(define):
    """An op that copies its argument, with no kernel yet."""
    cases = [{"x": np.linspace(1, 2, size, dtype=F32)} for size in (3, 40)]
    return define(check, facts=["size"], reference=lambda x: x.astype(float), cases=cases)


@pytest.mark.thorough
@pytest.mark.parametrize("op", BUILT_IN, ids=lambda op: op.name)
def test_every_built_in_kernel(op):
    report = kp.verify(op)
    assert report, str(report)
    assert [each.name for each in report.kernels] == [each.name for each in op.kernels]
    for each in report.kernels:
        assert each.calls > 100 or each.reason.startswith(("needs", "not built")), str(report)
    assert "portable" in [each.name for each in report.kernels if each.status == "passed"]


@pytest.fixture(scope="module")
def faults():
    """The verdicts on the faulty C++ kernels, by name."""
    scope = {"kp": kp, "np": np}
    exec(TWICE, scope)
    kp.load_plugin(FAULTY)
    try:
        packing = kp.verify(kp.matmul, "short_unpack")
    finally:
        kp.matmul.unregister("short_unpack")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "DEADLINE", 1.5)
        report = kp.verify(scope["twice"])
    assert not report
    for kernel in scope["twice"].kernels:
        scope["twice"].unregister(kernel.name)
    return {each.name: each for each in report.kernels + packing.kernels}


@needs_fork
@pytest.mark.parametrize(
    ("name", "cause", "call"),
    [
        ("wrong_tail", "out[8] is", "(x=float32[9]), as given"),
        ("over_read", "outside its arrays", "as given"),
        ("under_read", "outside its arrays", "guard in front"),
        ("over_write", "outside its arrays", "as given"),
        ("under_write", "wrote outside out", "as given"),
        ("input_write", "wrote to the input x", "as given"),
        ("undone_write", "a write to an input", "guard in front"),
        ("unwritten", "out[0] was not written", "as given"),
        ("stale_maximum", "elements are wrong", "guard in front"),
        ("illegal", "SIGILL", "as given"),
        ("hang", "hung", "as given"),
        ("quit", "ended the process", "as given"),
        ("late_decline", "wrote to out, and then declined", "as given"),
        ("thread_bits", "threads changes the result", "as given"),
        ("ignores_strides", "elements are wrong", "column-major"),
        ("short_unpack", "unpacking changes b", "prepacked"),
    ],
)
def test_a_fault_in_a_native_kernel_is_found(faults, name, cause, call):
    verdict = faults[name]
    assert verdict.status == "failed"
    assert cause in verdict.reason
    assert verdict.call.endswith(call)


def test_a_kernel_that_counts_on_vector_alignment(copy):
    copy.register("mine", when="size == 40")(lambda x: x * (x.ctypes.data % 32 == 0))
    assert kp.verify(copy).kernels[0].call.endswith("off vector alignment")


@pytest.mark.parametrize(
    ("when", "function"),
    [
        ("m % 8 == 0 and n % 16 == 0 and k % 16 == 0", lambda a, b: a @ b[0] if b.ndim > 2 else a @ b),
        ("m >= 64 and n % 16 == 0", lambda a, b, bias: a @ b),
        ("m >= 64 and n % 16 == 0", lambda a, b, activation: a @ b),
    ],
)
def test_a_tiled_kernel_meets_batches_bias_and_activations(register, when, function):
    register(kp.matmul, function, when=f"{when} and a_dtype == b_dtype == 'float32'")
    (verdict,) = kp.verify(kp.matmul, "mine").kernels
    assert (verdict.status, "elements are wrong" in verdict.reason) == ("failed", True)


def test_a_pass_names_the_arguments_that_no_case_set(define):
    op = define(lambda x, gain=1: check(x), reference=lambda x, gain: gain * x, cases=[(np.ones(3),)])
    op.register("mine")(lambda x, gain: x)
    assert kp.verify(op).kernels[0].reason == "no eligible case sets gain"


@needs_fork
def test_a_right_kernel_passes_among_crashing_ones(faults):
    assert (faults["right"].status, faults["right"].reason) == ("passed", None)


@needs_fork
def test_the_reported_call_reproduces_the_fault_in_a_new_process(faults):
    prelude = f"import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)){TWICE}"
    prelude += f"kp.load_plugin({str(FAULTY)!r})\n"
    assert run_python(prelude + faults["illegal"].reproduce).returncode == -signal.SIGILL
    assert faults["wrong_tail"].reason in run_python(prelude + faults["wrong_tail"].reproduce).stderr


@pytest.mark.parametrize(
    ("function", "variant"),
    [
        (lambda x: x * F32(1.0001), "as given"),
        (lambda x: np.minimum(x, F32(1e6)), "large"),
        (lambda x: np.abs(x), "large negative"),
        (lambda x: x + F32(1e-7), "least"),
        (lambda x: np.where(np.isnan(x), F32(0), x), "NaN in x"),
        (lambda x: x + 0 * x, "infinity in x"),
    ],
)
def test_wrong_values_are_found(copy, function, variant):
    copy.register("mine")(function)
    (verdict,) = kp.verify(copy).kernels
    assert (verdict.status, verdict.call.rpartition(", ")[2]) == ("failed", variant)
    with pytest.raises(AssertionError, match="elements are wrong"):
        exec(verdict.reproduce)


def test_integers_are_exact_and_reach_their_limits(define):
    def dot(x, y):
        return x.astype(np.int32) @ y

    def saturating(x, y):
        return (x.astype(np.int32) * y).reshape(-1, 2).sum(1).clip(-32768, 32767).sum(dtype=np.int32)

    cases = [(np.full(64, 100, np.uint8), np.full(64, 90, np.int8))]
    op = define(lambda x, y: kp.Spec((), np.int32), reference=lambda x, y: x.astype(float) @ y, cases=cases)
    op.register("exact")(dot)
    op.register("off_by_one")(lambda x, y: dot(x, y) + np.int32(1))
    op.register("saturating")(saturating)
    assert [each.status for each in kp.verify(op).kernels] == ["passed", "failed", "failed"]


def test_a_narrow_kernel_gets_many_calls(register):
    def narrow(a, b):
        return np.asarray(a.astype(F32) @ b.astype(F32))

    register(kp.matmul, narrow, when="m == 1 and k % 16 == 0 and dtype == 'float32'")
    report = kp.verify(kp.matmul, "mine")
    assert report, str(report)
    assert report.kernels[0].calls > 300


def test_the_cases_of_a_function_are_the_same_every_time(define):
    seen = []

    def cases(random):
        seen.append(random.random(3))
        return [(seen[-1],)]

    op = define(check, reference=lambda x: x, cases=cases)
    op.register("mine")(lambda x: x)
    assert kp.verify(op)
    assert kp.verify(op)
    np.testing.assert_array_equal(*seen)


def test_an_exception_is_a_failure_even_if_it_is_a_dispatch_error(copy):
    copy.register("mine")(lambda x: kp.matmul(x, x, kernel="numpy"))
    copy.register("right")(lambda x: x)
    report = kp.verify(copy)
    assert not report
    assert [each.status for each in report.kernels] == ["failed", "passed"]
    assert report.kernels[0].reason.startswith("raised DispatchError: matmul.numpy cannot run")
    assert report.kernels[0].reproduce in str(report).splitlines()


@pytest.mark.parametrize(
    ("function", "fields", "reason"),
    [
        (lambda x: x, {"needs": "avx2 and sve"}, "needs"),
        (lambda x: x, {"when": "size == 7"}, "no case is eligible; for the first, when: size == 7"),
        (lambda x: NotImplemented, {}, "declined every call"),
    ],
)
def test_a_kernel_that_does_not_run(copy, function, fields, reason):
    copy.register("idle", **fields)(function)
    assert not kp.verify(copy)
    assert "no kernel ran" in str(kp.verify(copy))
    copy.register("right")(lambda x: x)
    assert kp.verify(copy)
    for report, status in [(kp.verify(copy), "skipped"), (kp.verify(copy, "idle"), "failed")]:
        assert (report.kernels[0].status, report.kernels[0].calls) == (status, 0)
        assert reason in report.kernels[0].reason


def test_without_fork_kernels_run_in_this_process(copy, monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    calls = []
    copy.register("mine")(lambda x: calls.append(x) or x)
    assert kp.verify(copy).kernels[0].calls == len(calls) > 0


def test_from_a_second_thread(copy):
    copy.register("mine")(lambda x: x)
    reports = []
    thread = threading.Thread(target=lambda: reports.append(kp.verify(copy)))
    thread.start()
    thread.join()
    assert reports[0]


X = np.ones(3)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"reference": None}, ValueError, "without reference"),
        ({"cases": None}, ValueError, "without cases"),
        ({"cases": []}, ValueError, "has no cases"),
        ({"cases": iter([(X,)])}, TypeError, "cases must be a list"),
        ({"cases": lambda random: None}, TypeError, "must return or yield calls"),
        ({"cases": [(X,), X]}, TypeError, "case 1 of .* must be a dict or a tuple"),
        ({"cases": [{"y": X}]}, ValueError, "case 0 of .* is not a valid call"),
        ({"cases": [{"x": X, "out": X}]}, ValueError, "gives out or kernel"),
        ({"reference": lambda x: x[1:]}, ValueError, "the reference of .* gave the shape"),
        ({"reference": lambda x: x[9]}, ValueError, "the reference of .* raised IndexError"),
    ],
)
def test_an_op_that_cannot_be_verified(define, fields, error, message):
    def define_and_verify():
        op = define(check, **{"reference": lambda x: x, "cases": [(X,)]} | fields)
        op.register("mine")(lambda x: x)
        kp.verify(op)

    with pytest.raises(error, match=message):
        define_and_verify()


def test_mistakes_in_the_arguments():
    with pytest.raises(ValueError, match="did you mean 'portable'"):
        kp.verify(kp.matmul, "portible")
    with pytest.raises(TypeError, match="op must be an op"):
        kp.verify("matmul")


def test_the_command(copy, capsys):
    copy.register("right.v2")(lambda x: x)
    copy.register("wrong")(lambda x: -x)
    assert main(["verify", f"{copy.name}.right.v2"]) == 0
    assert capsys.readouterr().out.startswith(f"{copy.name}: passed")
    assert main(["verify", copy.name, "--json"]) == 1
    (report,) = json.loads(capsys.readouterr().out)
    assert (report["op"], report["passed"]) == (copy.name, False)
    assert [each["status"] for each in report["kernels"]] == ["passed", "failed"]
    for mistake in ["matmol", "matmul.", "matmul.nothing"]:
        assert main(["verify", mistake]) == 2
        assert capsys.readouterr().err.count("\n") == 1


def test_the_command_takes_every_op_that_has_a_reference_and_cases():
    done = run_python(
        """
        from kernelpick._cli import main
        kp.define_op("tests.bare", lambda x: kp.Spec(x.shape, x.dtype))
        raise SystemExit(main(["verify", "--json"]))
        """,
        KERNELPICK_EXCLUDE="*",  # the test is of which ops are taken, so none need run
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert {each["op"] for each in json.loads(done.stdout)} >= {op.name for op in BUILT_IN}
    assert "tests.bare" not in done.stdout


def test_an_array_as_a_default_stays_at_its_default(define):
    gain = np.full(3, 2, np.float32)
    op = define(
        lambda x, w=gain: kp.Spec(x.shape, x.dtype),
        reference=lambda x, w: x.astype(float) * w,
        cases=[(np.arange(3, dtype=np.float32),)],
    )
    op.register(name="plain")(lambda x: x * 2)
    assert [each.status for each in kp.verify(op).kernels] == ["passed"]
