"""A win holds between the sizes that were timed, up to a crossover."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MINIMAL, kernel_of, normal
from tuning_support import costing

import kernelpick as kp
from kernelpick.registry.selection.selector import Winner
from kernelpick.registry.tuning import lines, tuner, winners

pytestmark = pytest.mark.thorough  # they wait for the timer


def cases(*sizes):
    return [(normal(size),) for size in sizes]


def chosen(op, sizes):
    return {size: op.explain(normal(size)).chosen for size in sizes}


def tune_on(op, *calls):
    with kp.trace() as trace:
        for arguments in calls:
            op(*arguments)
    return kp.tune(trace=trace)


def test_one_winner_holds_between_its_sizes_and_not_beyond(twice):
    op = twice(cases(16, 64, 256), slow=costing(25), fast=costing(1))
    assert kp.tune(op).searched == ()
    assert [size for size, name in chosen(op, range(300)).items() if name == "fast"] == list(range(16, 257))
    assert kernel_of(op, normal(17)) == "fast"
    reason = r"tuned: 2[45]\.\d\d times as fast as slow, for sizes between 16 and 64"
    assert re.fullmatch(reason, op.explain(normal(17)).candidates[0].reason)
    others = [normal(17).astype(float), normal(34)[::2], normal(1, 17)]
    assert [op.explain(x).chosen for x in others] == ["slow"] * 3


def test_a_crossover_is_found_and_no_size_keeps_the_slow_default(twice):
    op = twice(cases(16, 256), slow=costing(50), small=costing(lambda x: x.size / 20), large=costing(5))
    report = kp.tune(op)
    assert ([each.winner for each in report.rankings], len(report.searched) <= 7) == (
        ["small", "large"],
        True,
    )
    assert "in search of crossovers" in str(report)
    names = chosen(op, range(16, 257))
    assert {names[size] for size in range(16, 94)} == {"small"}
    assert {names[size] for size in range(107, 257)} == {"large"}
    assert "slow" not in names.values()


def test_a_third_kernel_may_win_in_the_middle(twice):
    middle = costing(lambda x: 1 if 20 <= x.size <= 44 else 9)
    op = twice(cases(10, 100), usual=costing(4), middle=middle, small=costing(lambda x: x.size / 5))
    kp.tune(op)
    assert chosen(op, [12, 22, 40, 50]) == {12: "small", 22: "middle", 40: "middle", 50: "usual"}


def test_the_end_of_a_when_is_found_exactly(twice):
    op = twice(cases(16, 256), usual=costing(9))
    op.register(name="narrow", when="size <= 103", priority=1)(costing(1))
    kp.tune(op)
    assert [size for size, name in chosen(op, range(300)).items() if name == "narrow"] == list(range(16, 104))


def test_when_still_decides_inside_a_span(twice):
    op = twice(cases(16, 64), usual=costing(9))
    op.register(name="eights", when="size % 8 == 0", priority=1)(costing(1))
    kp.tune(op)
    assert [size for size, name in chosen(op, range(80)).items() if name == "eights"] == list(
        range(16, 65, 8)
    )


def test_runs_build_on_each_other(twice):
    op = twice(usual=costing(4), rival=costing(lambda x: 9 if 30 <= x.size <= 34 else 1))
    tune_on(op, *cases(16))
    tune_on(op, *cases(64))
    assert chosen(op, [20, 32, 50]) == {20: "rival", 32: "rival", 50: "rival"}
    tune_on(op, *cases(32))
    assert chosen(op, [20, 31, 32, 50]) == {20: "rival", 31: "usual", 32: "usual", 50: "rival"}


def test_a_runner_up_serves_where_the_winner_is_not_eligible(twice):
    op = twice(cases(16, 64), slow=costing(25), general=costing(3), worse=costing(30))
    op.register(name="tiled", when="size % 16 == 0", priority=1)(costing(1))
    kp.tune(op)
    assert chosen(op, [15, 16, 17, 32, 63]) == {
        15: "slow",
        16: "tiled",
        17: "general",
        32: "tiled",
        63: "general",
    }
    assert op.explain(normal(17)).candidates[0].reason == "tuned: a runner-up for sizes between 16 and 64"


def test_a_failure_on_made_up_data_ends_the_search_and_takes_no_win(twice, run):
    sly = costing(lambda x: x.size / 10, lambda x: x + x * (x.size != 32))
    op = twice(cases(16, 64), usual=costing(4), sly=sly)
    status, text, _ = run(op.name)
    assert (status, "on this made-up data, sly failed" in text) == (0, True)
    assert [size for size, name in chosen(op, range(80)).items() if name == "sly"] == [16]


def test_the_search_has_a_limit(twice, monkeypatch):
    monkeypatch.setattr(tuner, "MAX_CALLS", 2)
    op = twice(cases(16, 4096), usual=costing(4), small=costing(lambda x: x.size / 100))
    assert len(kp.tune(op).searched) == 2


def test_a_size_may_stand_in_several_arrays_of_any_order(define):
    def cost(x):
        return x.shape[0] / 10

    op = define(
        lambda x, y: kp.Spec(x.shape, x.dtype),
        reference=lambda x, y: x.astype(float) + y[:, None],
        cases=[(normal(3, size).T, normal(size)) for size in (8, 128)],
    )
    op.register(name="usual", priority=2)(lambda x, y: costing(4, lambda x: x + y[:, None])(x))
    op.register(name="small", priority=1)(lambda x, y: costing(cost, lambda x: x + y[:, None])(x))
    kp.tune(op)
    names = [op.explain(normal(3, size).T, normal(size)).chosen for size in (9, 35, 45)]
    assert names == ["small", "small", "usual"]
    assert op.explain(normal(9, 3), normal(9)).chosen == "usual"


@pytest.mark.skipif(MINIMAL, reason="portable is the only kernel")
def test_plans_for_ranges_of_rows_agree_with_explain(fastest):
    fastest("portable")
    b = normal(24, 24)
    tune_on(kp.matmul, *((normal(rows, 24), b) for rows in (6, 12)))
    tune_on(kp.matmul, *((normal(n, n), normal(n, n)) for n in (20, 30)))  # this line crosses at 24 rows
    for order in (range(2, 40), range(40, 1, -1)):
        winners.reload()
        ran = {rows: kernel_of(kp.matmul, normal(rows, 24), b) for rows in order}
        assert ran == {rows: kp.matmul.explain(normal(rows, 24), b).chosen for rows in order}
        assert {rows for rows, name in ran.items() if name == "portable"} == {*range(6, 13), 24}


def test_forget_takes_the_spans_too(twice, path, run):
    op = twice(cases(16, 64), slow=costing(25), fast=costing(1))
    kp.tune(op)
    assert json.loads(run("--forget", "--json")[1])["forgotten"] == 2
    winners.reload()
    assert chosen(op, [17]) == {17: "slow"}


@given(
    st.dictionaries(st.integers(0, 400), st.sampled_from(["a", "b", None]), max_size=8), st.integers(0, 400)
)
def test_a_size_gets_what_its_nearest_neighbours_have(timed, size):
    spans = lines.spans_among({f"x=int8[{n}, 3]": won and Winner(won, "c", 2.0) for n, won in timed.items()})
    found = [
        winner.kernel
        for span, winner in spans.items()
        if lines.lies_on(lines.split(span.line)[1], (size, 3), span.low, span.high)
    ]
    low = max((n for n in timed if n <= size), default=size)
    high = min((n for n in timed if n >= size), default=size)
    if not low < size < high:
        assert found == []
    elif timed[low] == timed[high] or high <= low * 17 / 16:
        assert found == [each for each in (timed[low], timed[high]) if each][:1]
    else:
        assert found == []
