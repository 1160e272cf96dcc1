"""Which kernel is chosen, here and on other machines."""

from itertools import combinations

import numpy as np
import pytest
from support import MINIMAL, kernel_of, normal

import kernelpick as kp
from kernelpick import _native, hal
from kernelpick.registry.selection import machine

A = normal(100, 100)
AVX = "lm sse sse2 pni ssse3 sse4_1 sse4_2 avx f16c fma"


def x86(flags):
    return kp.hal.parse(f"flags : {flags}")


def eligible(explanation):
    return [each.name for each in explanation.candidates if each.eligible]


def reasons(explanation):
    return {each.name: each.reason for each in explanation.candidates}


def test_the_order_is_prefer_then_priority_then_name_with_portable_last(define):
    op = define(lambda x: kp.Spec(x.shape, x.dtype, n=x.size), facts=["n"])
    for name, priority, prefer in [
        ("portable", 999, ""), ("unwanted", 900, "n < 0"), ("b", 5, ""), ("a", 5, "n > 0"), ("high", 6, ""),
    ]:  # fmt: skip
        op.register(name=name, priority=priority, prefer=prefer)(lambda x: NotImplemented)
    assert eligible(op.explain(A)) == ["high", "a", "b", "unwanted", "portable"]
    assert reasons(op.explain(A))["unwanted"] == "not preferred: n < 0 is false (n=10000)"
    with pytest.raises(kp.DispatchError, match="declined: high, a, b, unwanted, portable"):
        op(A)


@pytest.mark.parametrize(
    ("cpu", "chosen"),
    [
        (x86("lm sse sse2"), "portable"),
        (x86(f"{AVX} bmi1"), "portable"),  # Piledriver has FMA and no AVX2
        (x86(f"{AVX} avx2".replace(" f16c", "")), "portable"),
        (x86(f"{AVX} avx2"), "avx2"),
        (x86(f"{AVX} avx2 avx512f avx512cd avx512bw avx512dq avx512vl"), "avx512"),
        (kp.hal.parse("Features : fp asimd"), "neon"),
    ],
)
def test_explain_answers_for_another_machine(cpu, chosen):
    assert kp.matmul.explain(A, A, cpu=cpu).chosen == kp.gemm.explain(A, A, cpu=cpu).chosen == chosen
    assert kp.matmul.prepack(b=A).explain(A, cpu=cpu).chosen == chosen


@pytest.mark.parametrize(
    ("features", "product", "convolution"),
    [
        ("", "avx2", "avx2_winograd2"),
        ("avx512f avx512cd", "avx2", "avx2_winograd2"),  # Knights Landing
        ("avx512f avx512bw avx512vl", "avx512bw", "avx512_winograd2"),
        ("avx512f avx512bw avx512vl avx512_vnni", "avx512_vnni", "avx512_indirect"),
    ],
)
def test_integer_ops_take_the_widest_multiplier(features, product, convolution):
    cpu, a = x86(f"{AVX} avx2 {features}"), np.ones((64, 64), np.float32)
    assert kp.dynamic_quantize_matmul.explain(a, a.astype(np.int8), 1, cpu=cpu).chosen == product
    assert kp.matmul_nbits.explain(a, **kp.quantize(a), compute="int8", cpu=cpu).chosen == product
    x, w = np.ones((1, 32, 32, 32), np.uint8), np.ones((16, 32, 3, 3), np.int8)
    assert kp.qlinear_conv2d.explain(x, 1.0, 0, w, 1.0, 0, 1.0, 0, cpu=cpu).chosen == convolution


def test_knights_landing_gets_no_kernel_that_needs_avx512bw(register):
    register(kp.matmul, lambda a, b: a @ b, needs="avx512f and avx512bw")
    explanation = kp.matmul.explain(A, A, cpu=x86(f"{AVX} avx2 avx512f avx512cd"))
    assert reasons(explanation)["mine"] == "needs avx512bw (absent)"
    assert explanation.chosen == "avx512"


@pytest.mark.parametrize(
    ("features", "names"), [("sve sve2 sme", ["sme", "sve"]), ("sme sme2", ["sme2", "sme"]), ("sme2", [])]
)
def test_sme1_sme2_and_sve_kernels_are_told_apart(define, features, names):
    op = define(lambda x: kp.Spec(x.shape, x.dtype))
    op.register(name="portable")(lambda x: x)
    for name in ("sme", "sme2", "sve"):
        op.register(name=name, needs=name)(lambda x: x)
    cpu = kp.hal.parse(f"Features : fp asimd {features}")
    assert eligible(op.explain(A, cpu=cpu)) == [*names, "portable"]


def test_a_forced_kernel_that_cannot_run_raises_with_the_reason():
    with (
        kp.options(disable=["avx2"]),
        pytest.raises(kp.DispatchError, match=r"matmul\.avx512 cannot run: needs avx512f"),
    ):
        kp.matmul(A, A, kernel="avx512")
    with kp.options(exclude=["*.port*"]), pytest.raises(kp.DispatchError, match=r"excluded by '\*.port\*'"):
        kp.matmul(A, A, kernel="portable")


def test_with_no_kernel_left_each_has_its_reason():
    with kp.options(exclude=["matmul.*"]):
        assert kp.matmul.explain(A, A).chosen is None
        with pytest.raises(kp.DispatchError, match=r"no kernel can run matmul\(m=100.*portable: excluded"):
            kp.matmul(A, A)
        assert kp.gemm.explain(A, A).chosen


@pytest.mark.parametrize("shape", [(1, 300, 300), (4, 4, 4), (99, 99, 99), (300, 300, 1)])
@pytest.mark.parametrize("disable", [[], ["avx512f"], ["avx"]])
def test_explain_names_the_kernel_that_runs(shape, disable):
    a, b = normal(*shape[:2]), normal(*shape[1:])
    with kp.options(disable=disable):
        for op, arguments in [(kp.matmul, (a, b)), (kp.gemm, (a, b)), (kp.matmul.prepack(b=b), (a,))]:
            with kp.trace() as calls:
                explanation = op.explain(*arguments)
            assert not calls
            assert explanation.chosen == kernel_of(op, *arguments)
            assert {each.name for each in explanation.candidates} == {kernel.name for kernel in op.kernels}
            assert all(
                each.name in str(explanation) and each.reason in str(explanation)
                for each in explanation.candidates
            )


@pytest.mark.parametrize("op", [kp.matmul, kp.gemm])
def test_built_in_declarations(op):
    kernels = {kernel.name: kernel for kernel in op.kernels}
    assert {"avx2", "avx512", "numpy", "portable"} <= kernels.keys()
    assert all(kernel.op == op.name and 0 <= kernel.priority <= 100 for kernel in op.kernels)
    assert (kernels["portable"].needs, kernels["portable"].built) == ("", True)
    assert kernels["avx512"].built == (kp.cpu().arch == "x86_64" and not MINIMAL)


@pytest.mark.parametrize("granted", [True, False])
def test_amx_is_asked_for_only_when_a_kernel_may_use_it(monkeypatch, define, caplog, granted):
    requests = []
    monkeypatch.setattr(hal, "cpu", lambda: x86(f"{AVX} amx_tile amx_int8"))
    monkeypatch.setattr(_native, "request_amx", lambda: requests.append(1) or granted)
    monkeypatch.setattr(machine, "_withheld", set())
    op = define(lambda x: kp.Spec(x.shape, x.dtype, n=x.size), facts=["n"])
    op.register(name="tiles", needs="amx_int8", when="n > 1")(lambda x: x)
    op.register(name="portable")(lambda x: x)
    assert (kernel_of(op, np.ones(1)), op.explain(A).chosen, requests) == ("portable", "tiles", [])
    assert (kernel_of(op, A), requests) == ("tiles" if granted else "portable", [1])
    assert ("refused AMX" in caplog.text) != granted


SKYLAKE = x86(f"{AVX} avx2 bmi2 avx512f avx512bw avx512vl avx512_vnni")


def tied(define, **needs):
    op = define(lambda x: kp.Spec(x.shape, x.dtype))
    for name, text in needs.items():
        op.register(name=name, needs=text)(lambda x: x)
    return op


@pytest.mark.parametrize(
    ("less", "more"),
    [
        ("avx2", "avx512f"),
        ("avx2 and fma", "AVX512"),
        ("", "sse2"),
        ("avx2", "avx2 and bmi2"),
        ("avx2 or neon", "avx512f or sve"),
        ("avx512f or avx2", "avx512f"),
        ("avx2 and not amx_tile", "avx512f"),
    ],
)
def test_of_equal_priorities_the_one_that_needs_more_wins(define, less, more):
    assert reasons(tied(define, a=less, b=more).explain(A, cpu=SKYLAKE)) == {
        "b": "priority 200; wins a tie with a, whose needs it includes",
        "a": "priority 200; loses a tie with b, whose needs include its own",
    }
    assert tied(define, a=more, b=less).explain(A, cpu=SKYLAKE).chosen == "a"


@pytest.mark.parametrize(("a", "b"), [("bmi2", "avx512f"), ("avx2", "avx and avx2"), ("", "not neon")])
def test_names_break_the_ties_that_needs_do_not(define, a, b):
    op = tied(define, b=b, a=a)
    op.register(name="c", needs="avx512_vnni and bmi2", prefer="False")(lambda x: x)
    op.register(name="d", needs="avx512_vnni and bmi2", priority=199)(lambda x: x)
    assert list(reasons(op.explain(A, cpu=SKYLAKE)).items()) == [
        ("a", "priority 200; wins a tie with b by name"),
        ("b", "priority 200; loses a tie with a by name"),
        ("d", "priority 199"),
        ("c", "not preferred: False is false"),
    ]


def test_ties_have_one_order_that_respects_every_inclusion(define):
    below = {"sse2": set(), "bmi2": set(), "avx2": {"sse2"}, "fma": {"sse2"}}
    below |= {"avx512f": {"avx2", "fma", "sse2"}, "avx512bw": {"avx512f", "avx2", "fma", "sse2"}}
    random = np.random.default_rng(0)
    for _ in range(20):
        needs = dict(zip("abcdef", random.permutation(list(below)).tolist(), strict=True))
        order = eligible(tied(define, **needs).explain(A, cpu=SKYLAKE))
        assert order == eligible(tied(define, **dict(reversed(needs.items()))).explain(A, cpu=SKYLAKE))
        assert sorted(order) == list(needs)
        assert not any(needs[first] in below[needs[second]] for first, second in combinations(order, 2))
