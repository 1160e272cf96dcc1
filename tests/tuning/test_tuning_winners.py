"""Who wins, and where a win holds."""

import ctypes
import itertools
import json
import os
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KERNELS, kernel_of, normal, run_python
from tuning_support import X, costing, hang, stored

import kernelpick as kp
from kernelpick.registry.tuning import noise, tuner, winners
from kernelpick.registry.tuning.workloads import standard_workloads
from kernelpick.registry.verification import process

ROOT = Path(__file__).parents[2]


def outcomes(ranking):
    return {each.name: each.reason or each.status for each in ranking.kernels}


def test_the_fastest_wins_at_once_and_explain_says_so(twice, path):
    op = twice(usual=costing(6), better=costing(3), best=costing(2))
    assert kernel_of(op, X) == "usual"
    report = kp.tune(op)
    (ranking,) = report.rankings
    assert (report.path, ranking.op, ranking.call, ranking.winner) == (path, op.name, "x=float32[40]", "best")
    assert [(each.name, round(each.seconds, 4)) for each in ranking.kernels] == [
        ("best", 0.002),
        ("better", 0.003),
        ("usual", 0.006),
    ]
    assert kernel_of(op, X) == "best"
    assert [(each.name, each.reason) for each in op.explain(X).candidates] == [
        ("best", "tuned: 3.00 times as fast as usual"),
        ("usual", "priority 100"),
        ("better", "priority 99"),
    ]
    assert kernel_of(op, X, kernel="better") == "better"


def test_each_call_has_its_own_winner(twice):
    op = twice([(X,), (X[:8],), (X[:8],)], usual=costing(2), short=costing(lambda x: x.size / 10))
    assert [each.winner for each in kp.tune(op).rankings] == [None, "short"]
    others = [X, X[:7], X[:16:2], X[:8].astype(float), X[:8].reshape(2, 4)]
    assert [op.explain(x).chosen for x in [-X[8:16], *others]] == ["short"] + ["usual"] * len(others)


def test_calls_that_differ_only_in_the_shape_that_a_float_gives_are_all_timed(define, fastest):
    def stretch(x, scale):
        return np.repeat(x, int(scale))

    cases = [(X, 2.0), (X, 3.0), (X, 3.5)]
    op = define(lambda x, scale: kp.Spec((x.size * int(scale),), x.dtype), reference=stretch, cases=cases)
    op.register(name="usual", priority=2)(stretch)
    op.register(name="rival", priority=1)(stretch)
    fastest("rival")
    assert len(kp.tune(op).rankings) == 2
    assert [op.explain(*case).chosen for case in cases] == ["rival"] * 3


@pytest.mark.parametrize(
    "times",
    [[4], [3.9], [1, 5, 5], [1] * 12 + [4] * 100],
    ids=["equal", "within the margin", "lucky now and then", "only at first"],
)
def test_noise_is_no_win(twice, path, tmp_path, times):
    def next_time(x):  # counted in a file, since each series has its own process
        with (tmp_path / "count").open("a") as file:
            return times[(file.write(".") and file.tell()) % len(times)]

    op = twice(usual=costing(4), rival=costing(next_time))
    assert kp.tune(op).rankings[0].winner is None
    assert (stored(path), op.explain(X).chosen) == ({}, "usual")


series = st.lists(st.floats(1e-7, 10), min_size=noise.ROUNDS, max_size=noise.ROUNDS)


@given(series, series)
def test_wins_go_one_way(one, other):
    assert not noise.wins_series(one, one)
    assert not (noise.wins_series(one, other) and noise.wins_series(other, one))
    assert noise.wins_series([each / 1.1 for each in one], one)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (np.zeros_like, r"out\[0\] is 0.0; expected 2.0"),
        (lambda x: ctypes.string_at(8), "crashed with SIGSEGV"),
        (lambda x: os._exit(3), "status 3"),
        (lambda x: 1 / 0, "raised ZeroDivisionError"),
        (lambda x: np.add(x, x, out=x), "wrote to the input x"),
        (lambda x: np.nan_to_num(x + x), "in verify, .* expected nan"),
        (lambda x: NotImplemented, "declined"),
    ],
)
def test_a_fast_faulty_kernel_is_never_chosen(twice, fault, cause):
    op = twice(usual=costing(9), faulty=costing(1, fault), sound=costing(3))
    (ranking,) = kp.tune(op).rankings
    assert (ranking.winner, op.explain(X).chosen) == ("sound", "sound")
    assert re.search(cause, outcomes(ranking)["faulty"])


def test_a_wrong_kernel_loses_first_place_to_a_slower_one(twice):
    op = twice(zeros=costing(1, np.zeros_like), sound=costing(5))
    kp.tune(op)
    assert op.explain(X).candidates[0].reason == "tuned: zeros failed"
    np.testing.assert_array_equal(op(X), 2 * X)


def test_a_kernel_that_passes_verify_must_be_right_on_the_tuned_calls_too(twice, path):
    op = twice(usual=costing(9), sly=costing(1, lambda x: x + x * (x.size != 77)))
    assert kp.verify(op, "sly")
    assert kp.tune(op).rankings[0].winner == "sly"
    with kp.trace() as calls:
        op(normal(50)), op(normal(77))
    assert [each.winner for each in kp.tune(trace=calls).rankings] == [None, None]
    assert stored(path) == {}


def test_a_hang_costs_one_deadline(twice, monkeypatch):
    monkeypatch.setattr(process, "DEADLINE", 2.0)
    op = twice([(X,), (X[:5],)], usual=costing(9), stuck=hang, sound=costing(3))
    first, second = kp.tune(op).rankings
    assert outcomes(first)["stuck"].startswith("hung")
    assert outcomes(second)["stuck"].startswith("on an earlier call, hung")
    assert first.winner == second.winner == "sound"


@pytest.mark.parametrize(("end", "cause"), [(os.abort, "SIGABRT"), (lambda: NotImplemented, "declined")])
def test_a_kernel_may_drop_out_while_it_is_timed(twice, end, cause):
    count = itertools.count()
    op = twice(
        usual=costing(9), late=costing(1, lambda x: x + x if next(count) < 4 else end()), sound=costing(3)
    )
    (ranking,) = kp.tune(op).rankings
    assert ranking.winner == "sound"
    assert cause in outcomes(ranking)["late"]


def test_the_one_to_beat_is_the_first_that_does_not_decline(twice):
    op = twice(shy=lambda x: NotImplemented, usual=costing(3), slow=costing(5))
    (ranking,) = kp.tune(op).rankings
    assert (ranking.winner, ranking.reason.split(":")[0]) == (None, "usual stays")
    none = twice(shy=lambda x: NotImplemented, coy=lambda x: NotImplemented)
    assert kp.tune(none).rankings[0].reason == "every kernel declined"


def test_tuning_again_drops_a_win_that_no_longer_holds(twice, path):
    cost = [1]
    op = twice(usual=costing(4), rival=costing(lambda x: cost[0]))
    assert kp.tune(op).rankings[0].winner == kernel_of(op, X) == "rival"
    cost[0] = 4
    kp.tune(op)
    assert (stored(path), kernel_of(op, X)) == ({}, "usual")


def test_a_win_holds_for_its_threads_its_rivals_and_its_cpu(twice, caplog):
    op = twice(usual=costing(4), rival=costing(2), best=costing(1))
    with kp.options(threads=3):
        with kp.options(exclude=["*.best"]):
            kp.tune(op)
            assert op.explain(X).chosen == op.explain(X, cpu=kp.cpu()).chosen == "rival"
            assert op.explain(X, cpu=kp.hal.parse("Features : fp asimd")).chosen == "usual"
            with kp.options(threads=4):
                assert op.explain(X).chosen == "usual"
        assert op.explain(X).chosen == "usual"
        kp.tune(op)
        assert op.explain(X).chosen == "best"
        with kp.options(exclude=["*.best"], mode="efficient"):
            assert op.explain(X).chosen == "rival"
    assert not caplog.messages


def test_a_stored_winner_must_still_be_eligible(twice, path):
    op = twice(usual=costing(4), rival=costing(2))
    op.register(name="narrow", when="size < 5")(costing(1))
    kp.tune(op)
    path.write_text(path.read_text().replace('"kernel": "rival"', '"kernel": "narrow"'))
    winners.reload()
    assert kernel_of(op, X) == "usual"


def test_changed_code_ends_the_wins_with_one_warning(twice, caplog):
    op = twice(usual=costing(4), rival=costing(2))
    kp.tune(op)
    op.register(name="rival", priority=99, replace=True)(lambda x: 2 * x)
    assert [kernel_of(op, x) for x in (X, X[:3])] == ["usual", "usual"]
    (message,) = caplog.messages
    assert "other kernels" in message
    op.register(name="rival", priority=99, replace=True)(costing(2))
    assert kernel_of(op, X) == "rival"


def tiled(x, tile):
    return x + x


@pytest.mark.parametrize(
    ("before", "after", "strided", "chosen"),
    [
        (lambda x, tile=16: x + x, lambda x, tile=64: x + x, False, "usual"),
        (lambda x, *, tile=16: x + x, lambda x, *, tile=64: x + x, False, "usual"),
        (partial(tiled, tile=16), partial(tiled, tile=64), False, "usual"),
        (partial(tiled, tile=16), partial(tiled, tile=16), True, "usual"),
        (partial(tiled, tile=(16, object())), partial(tiled, tile=(16, object())), False, "rival"),
    ],
    ids=["default", "keyword default", "partial", "strided", "only an address"],
)
def test_a_kernel_is_more_than_its_bytecode(twice, fastest, before, after, strided, chosen):
    op = twice(usual=costing(4), rival=before)
    fastest("rival")
    kp.tune(op)
    assert op.explain(X).chosen == "rival"
    op.register(name="rival", priority=99, strided=strided, replace=True)(after)
    assert op.explain(X).chosen == chosen


def test_a_changed_plugin_ends_the_wins(twice, fastest, tmp_path):
    op, source = twice(usual=costing(4)), tmp_path / "twice.cpp"

    def load(expression):
        source.write_text(f"""
            #include <kernelpick/kernel.h>
            static kp_status run(const kp_call& call) {{
              const float* x = static_cast<const float*>(kp::argument(call, 0).data);
              for (kp::Index i = 0; i < kp::element_count(*call.out); ++i)
                static_cast<float*>(call.out->data)[i] = {expression};
              return KP_DONE;
            }}
            KP_KERNEL(.op = "{op.name}", .name = "compiled", .priority = 1, KP_RUN(run));
        """)
        kp.load_plugin(source)

    load("2 * x[i]")
    fastest("compiled")
    kp.tune(op)
    assert kernel_of(op, X) == "compiled"
    load("3 * x[i]")
    assert kernel_of(op, X) == "usual"


@pytest.mark.skipif(len(KERNELS) < 3, reason="needs two kernels of one layout")
def test_built_in_ops_plain_and_prepacked_here_and_in_a_later_process(fastest, path, caplog):
    a, b = normal(4, 4), normal(4, 4)
    layer = kp.matmul.prepack(b=b)
    usual, *_, last = (each.name for each in layer.explain(a).candidates if each.eligible)
    with kp.trace() as calls:
        layer(a), kp.matmul(a, b)

    fastest("portable")  # whose layout the weights do not have
    assert [each.winner for each in kp.tune(trace=calls[:1]).rankings] == [None]
    assert [each.winner for each in kp.tune(trace=calls[1:]).rankings] == ["portable"]
    fastest(last)
    kp.tune(kp.matmul, trace=calls[:1])
    assert (kernel_of(kp.matmul, a, b), kernel_of(layer, a)) == ("portable", last)
    assert kernel_of(kp.matmul.prepack(usual, b=b), a) == usual
    assert kernel_of(kp.matmul, a, b, activation="relu") != "portable"
    assert not caplog.messages

    code = "print(kp.matmul.explain(a, a).chosen, kp.matmul.prepack(b=a).explain(a).chosen)"
    later = run_python(code, KERNELPICK_TUNING=str(path))
    assert (later.stdout.split(), later.stderr) == (["portable", last], "")
    assert run_python(code).stdout.split() == [calls[1].kernel, usual]


@pytest.mark.parametrize("op", [kp.matmul, kp.gemm])
def test_standard_shapes_are_plain_and_prepacked(op):
    labels = {str(each) for each in standard_workloads(op)}
    assert {f"a=float32[1, 576], b=float32[576, 1536]{end}" for end in ("", " packed")} <= labels
    assert len(labels) <= tuner.MAX_CALLS


def test_with_tuning_off_it_only_measures(twice, path, monkeypatch):
    monkeypatch.setenv("KERNELPICK_TUNING", "OFF")
    op = twice(usual=costing(4), rival=costing(2))
    report = kp.tune(op)
    assert (report.path, report.rankings[0].winner, op.explain(X).chosen) == (None, "rival", "usual")
    assert "Nothing is stored" in str(report)
    assert not path.parent.exists()


def test_with_nothing_to_time_it_claims_no_file(twice, path):
    assert str(kp.tune(twice(only=costing(4)))).endswith("Nothing is stored.")
    assert not path.exists()


def test_mistakes(define):
    with pytest.raises(TypeError, match="op must be an op"):
        kp.tune("matmul")
    with pytest.raises(ValueError, match="without reference or cases"):
        kp.tune(define(lambda x: kp.Spec(x.shape, x.dtype)))


def test_the_command(twice, run, path):
    op = twice(**{"usual": costing(4), "[b]x": costing(2)})
    broken = twice(usual=costing(4), zeros=costing(2, np.zeros_like))
    status, text, _ = run(op.name)
    assert (status, text.splitlines()[1]) == (0, "  [b]x wins: 2.00 times as fast as usual")
    status, text, _ = run(broken.name, "--json")
    report = json.loads(text)
    assert (status, report["path"]) == (1, str(path))
    assert [each["status"] for each in report["rankings"][0]["kernels"]] == ["timed", "failed"]

    assert json.loads(run("--forget", broken.name, "--json")[1])["forgotten"] == 0
    assert op.explain(X).chosen == "[b]x"
    assert run("--forget")[:2] == (0, f"Winners forgotten: 1, in {path}\n")
    assert (stored(path), op.explain(X).chosen) == ({}, "usual")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("matmull", "did you mean 'matmul'"),
        ("--forget matmull", "did you mean 'matmul'"),
        ("--trace absent.json", "absent.json: No such file"),
        ("--trace .", "not a regular file"),
        ("--trace x --forget", "not allowed with"),
    ],
)
def test_a_mistake_in_the_command_is_one_line(run, line, cause):
    status, text, error = run(*line.split())
    assert (status, text, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_the_manual(fastest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastest("by_dot")
    page, names = (ROOT / "docs/tuning.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["norm"].explain(names["rows"]).candidates[0].reason.startswith("tuned: ")
