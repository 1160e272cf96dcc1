"""The language of `needs`, `when` and `prefer`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import normal

import kernelpick as kp

A, B = normal(2, 8), normal(8, 6)


def candidate(cpu=None):
    return next(each for each in kp.matmul.explain(A, B, cpu=cpu).candidates if each.name == "mine")


@pytest.mark.parametrize(
    ("when", "reason"),
    [
        ("", None),
        ("  m == 2\n and k > 1  ", None),
        ("1 < m <= 2 and not prepacked", None),
        ("k % 4 == 0 and (n * m - 2) // 5 == +2 > -1", None),
        ("dtype in ['float16', 'float32'] and m not in {1, 3} and (m, n) == (2, 6)", None),
        ("prepacked is False", None),
        ("not " * 32 + "m", None),
        ("k == 8 and m == 1 and n == 0", "when: m == 1 is false (m=2)"),
        ("m == 1 or n < m", "when: (m == 1 or n < m) is false (m=2, n=6)"),
        ("m == 2  # rows\n and k == 99  # depth", "when: k == 99 is false (k=8)"),
        ("False", "when: False is false"),
        ("k % (m - 2) == 0", "raised ZeroDivisionError"),
        ("dtype * 99999999999 == 1", "raised TypeError"),
    ],
)
def test_when(register, when, reason):
    register(kp.matmul, lambda a, b: a @ b, when=when)
    assert kp.matmul.kernels[0].when == when
    assert candidate().eligible == (reason is None)
    assert reason is None or reason in candidate().reason


@pytest.mark.parametrize(
    ("needs", "eligible"),
    [
        ("neon and ASIMDDP", True),
        ("FEAT_SME2 or sme1", True),
        ("sme and not sme2", True),
        ("avx2", False),
        ("neon  # base\n and sme2", False),
        ("not neon", False),
    ],
)
def test_needs_takes_aliases_and_other_architectures(register, needs, eligible):
    register(kp.matmul, lambda a, b: a @ b, needs=needs)
    assert candidate(kp.hal.parse("Features : fp asimd asimddp sme")).eligible == eligible


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("when", "rowz == 1", "no fact is named 'rowz'; did you mean 'rows'"),
        ("prefer", "dtype == float32", "no fact is named 'float32'"),
        ("when", "m = 1", "not an expression"),
        ("when", "m\0", "null"),
        ("when", "__import__('os')", "not allowed"),
        ("when", "dtype.upper", "not allowed"),
        ("when", "dtype[0]", "not allowed"),
        ("when", "m ** 2", "not allowed"),
        ("when", "1 << m", "not allowed"),
        ("when", "m / 2", "not allowed"),
        ("when", "m == 1 & n == 2", "not allowed"),
        ("when", "[x for x in dtype]", "not allowed"),
        ("when", "(m := 1)", "not allowed"),
        ("when", "f'{m}'", "not allowed"),
        ("when", "m if n else k", "not allowed"),
        ("when", "'a' * m", "not integer arithmetic"),
        ("when", "dtype in ('bfloat16')", "needs a tuple"),
        ("when", "m is 1", "use =="),
        ("when", "m" + " " * 1000, "the limit is 1,000"),
        ("when", "not " * 33 + "m", "more than 32 deep"),
        ("when", "-" * 999 + "m", "more than 32 deep"),
        ("when", "(" * 33 + "m" + ")" * 33, "more than 32 deep"),
        ("needs", "avx3", "avx3"),
        ("needs", "avx2, fma", "join feature names"),
        ("needs", "avx2 + fma", "join feature names"),
        ("needs", "m == 1", "needs="),
    ],
)
def test_a_bad_predicate_is_refused_at_registration(field, text, message):
    before = kp.matmul.kernels
    with pytest.raises(ValueError, match=message):
        kp.matmul.register(name="mine", **{field: text})
    assert kp.matmul.kernels == before


WORDS = [
    "m",
    "k",
    "dtype",
    "1",
    "0",
    "'a'",
    "None",
    *"()[],+-*%<.\\#",
    "//",
    "==",
    "in",
    "not",
    "and",
    "or",
    "is",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join) | st.text(max_size=8))
def test_any_text_is_refused_or_agrees_with_python(text):
    try:
        kp.matmul.register(name="mine", when=text)(lambda a, b: a @ b)
    except ValueError:
        assert all(kernel.name != "mine" for kernel in kp.matmul.kernels)
        return
    try:
        eligible, reason = candidate().eligible, candidate().reason
    finally:
        kp.matmul.unregister("mine")
    if "raised" not in reason:
        assert eligible == bool(eval(f"({text.strip() or 1}\n)", dict(kp.matmul.explain(A, B).facts)))


@pytest.mark.parametrize(
    ("needs", "lengths"),
    [
        ("sve and sve_bits == 256", [256]),
        ("sve_bits != 256", [128, 512]),
        ("128 < sve_bits <= 512", [256, 512]),
        ("sve_bits in (128, 512)", [128, 512]),
        ("sve_bits < sme_bits", [128, 256]),
        ("not sve_bits > 128", [None, 128]),
        ("sme_bits == 512 or sve_bits == 128", [None, 128, 256, 512]),
    ],
)
def test_needs_compares_lengths_and_an_unknown_one_fails(define, needs, lengths):
    op = define(lambda: kp.Spec())
    op.register(name="mine", needs=needs)(lambda: None)

    def chosen(bits, features=("neon", "sve", "sme")):
        return op.explain(cpu=kp.hal.Cpu("aarch64", features, sve_bits=bits, sme_bits=512)).chosen

    assert [bits for bits in (None, 128, 256, 512) if chosen(bits)] == lengths
    with kp.options(disable=["sve", "sme"]):
        assert bool(chosen(256)) == needs.startswith("not")


def test_a_wrong_length_is_explained(define):
    op = define(lambda: kp.Spec())
    op.register(name="mine", needs="neon and sve_bits >= 256")(lambda: None)
    for features, bits, state in [
        ("neon sve", 128, "sve_bits (128)"),
        ("neon sve", None, "sve_bits (unknown)"),
        ("neon", 256, "sve (absent)"),
    ]:
        (candidate,) = op.explain(cpu=kp.hal.Cpu("aarch64", features.split(), sve_bits=bits)).candidates
        assert candidate.reason == f"needs: sve_bits >= 256 is false: {state}"


@pytest.mark.parametrize(
    "needs", ["sve_bits", "sve == 1", "sve_bits == '256'", "sve_bits * 2 > 256", "1 < 2"]
)
def test_only_a_length_is_compared_and_only_with_numbers(register, needs):
    with pytest.raises(ValueError, match="compare sve_bits or sme_bits with a number"):
        register(kp.matmul, lambda a, b: a @ b, needs=needs)
