"""What the fuzzers found, and its like."""

import json
import pickle
import tracemalloc
from functools import reduce

import ml_dtypes
import numpy as np
import pytest
from fuzz_calls import OPS, cases

import kernelpick as kp
from kernelpick._cli import main
from kernelpick.registry.ops.op import OPS as DEFINED
from kernelpick.registry.stored import load_op, load_prepacked
from kernelpick.registry.tuning import tuner


def ones(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)


W = ones(1, 4, 4)
BYTES = ones(1, 1, 1, 1, dtype=np.uint8)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn])
def test_8_bit_floats_are_not_read_as_wider_ones(dtype):
    with pytest.raises(TypeError, match="w1 is float8"):
        kp.moe(ones(1, 4), [[0.0]], W.astype(dtype), W, activation=None)
    with pytest.raises(TypeError, match="w2 is float8"):
        kp.moe.prepack(w1=W, w2=W.astype(dtype))


def test_matmul_broadcasts_over_32_axes():
    a = np.arange(2, dtype=np.float32).reshape(2, *[1] * 61, 1, 1)
    b = np.arange(1, 4, dtype=np.float32).reshape(3, 1, 1)
    result = kp.matmul(a, b)
    assert result.shape == (2, *[1] * 60, 3, 1, 1)
    assert result.ravel().tolist() == [0, 0, 0, 1, 2, 3]


def test_groups_of_a_narrow_type():
    x, w = ones(1, 2, 1, 1), ones(200, 1, 1, 1)
    for function in (kp.conv2d, kp.conv2d.reference):
        assert function(x, w, groups=np.int8(2)).ravel().tolist() == [1] * 200


def test_a_reference_does_not_build_the_padding():
    """`tune` runs it on whatever a trace says."""
    x, w = ones(1, 1, 2, 2), 2 * ones(1, 1, 1, 1)
    tracemalloc.start()
    try:
        result = kp.conv2d.reference(x, w, padding=2000, stride=2000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result[0, 0].tolist(), peak < 1 << 20) == ([[0, 0, 0], [0, 2, 0], [0, 0, 0]], True)


def test_odd_integers():
    with pytest.raises(TypeError, match="groups must be an integer, not timedelta64"):
        kp.conv2d(W[None], W[None], groups=np.timedelta64(1))
    with pytest.raises(TypeError, match="trans_b must be True or False"):
        kp.gemm(W[0], W[0], trans_b=np.timedelta64(1))
    with pytest.raises(ValueError, match="axis is out of range"):
        kp.softmax(W, axis=10**5000)
    with pytest.raises(ValueError, match=f"k={2**63} is too large"):
        kp.matmul_nbits.prepack(**kp.quantize(W[0]) | {"k": 2**63})


def test_quantizing_no_columns_takes_no_time():
    assert kp.quantize(ones(2**40, 0))["scales"].shape == (2**40, 0)


@pytest.mark.parametrize(
    ("op", "weights"),
    [
        (kp.matmul_nbits, lambda n: {"b": ones(n, 0, 16, dtype=np.uint8)}),
        (kp.dynamic_quantize_matmul, lambda n: {"b": ones(n, 0, dtype=np.int8)}),
        (kp.qlinear_conv2d, lambda n: {"w": ones(0, n, 1, 1, dtype=np.int8)}),
        (kp.conv2d, lambda n: {"w": ones(0, 1, 1, 1), "groups": min(n, 2**31 - 1)}),
        (kp.moe, lambda n: {"w1": ones(n, 0, 0), "w2": ones(n, 0, 0)}),
    ],
)
def test_empty_weights_with_a_long_axis(op, weights):
    assert pickle.loads(pickle.dumps(op.prepack(**weights(1000)))).nbytes < 1 << 20
    with pytest.raises(ValueError, match="empty weights are packed only if"):
        op.prepack(**weights(2**40))


@pytest.mark.parametrize("op", [op for op in OPS if op._definition.built_in.uses], ids=lambda op: op.name)
def test_a_kernel_is_named_without_the_weights(op):
    case = cases(op)[0]
    assert np.array_equal(op.prepack("portable")(**case), op(**case, kernel="portable"))


@pytest.mark.parametrize(
    ("op", "constants", "message"),
    [
        (kp.layer_norm, {"eps": -1}, "eps must be finite and at least 0, not -1"),
        (kp.rms_norm, {"gamma": ones(4), "eps": np.nan}, "eps must be"),
        (kp.group_norm, {"num_groups": 2, "eps": np.inf}, "eps must be"),
        (kp.group_norm, {"num_groups": 3, "gamma": ones(4)}, "num_groups must be a positive divisor"),
        (kp.layer_norm, {"gamma": ones(4), "beta": ones(3)}, "beta has the shape"),
        (kp.rms_norm, {"gamma": ones(4, 4)}, "gamma has the shape"),
        (kp.softmax, {"axis": 64}, "axis must be"),
        (kp.qlinear_softmax, {"y_scale": 0}, "y_scale must be"),
        (kp.qlinear_softmax, {"x_scale": np.inf}, "x_scale must be"),
        (kp.qlinear_softmax, {"x_zero_point": 0.5}, "x_zero_point must be"),
        (kp.moe, {"w1": W, "w2": W, "limit": -1}, "limit must be"),
        (kp.qlinear_conv2d, {"w": BYTES, "y_scale": 0.0}, "y_scale must be above zero"),
        (kp.qlinear_conv2d, {"w": BYTES, "w_scale": [1e300]}, "w_scale must be finite"),
    ],
)
def test_prepack_refuses_constants_that_no_call_could_use(op, constants, message):
    with pytest.raises(ValueError, match=message):
        op.prepack(**constants)


@pytest.mark.parametrize("op", [op for op in OPS if not op._definition.packs], ids=lambda op: op.name)
def test_prepack_takes_any_part_of_a_valid_call(op):
    for case in cases(op):
        case = {
            name: np.ascontiguousarray(each) if name == "x" else each for name, each in case.items()
        }  # as a constant is kept
        names, expected = list(case), op(**case)
        for subset in range(2 ** len(names)):
            fixed = {name: case[name] for place, name in enumerate(names) if subset >> place & 1}
            rest = {name: case[name] for name in names if name not in fixed}
            assert np.array(op.prepack(**fixed)(**rest)).tobytes() == np.array(expected).tobytes()


@pytest.mark.parametrize(
    "contents",
    [
        (),
        (1,),
        (W, kp.matmul, {}),
        (1, None, {}),
        (1, kp.matmul, []),
        (1, kp.matmul, {1: 2}),
        (1, kp.gemm, {}, 0),
    ],
)
def test_a_damaged_pickle(contents):
    with pytest.raises(ValueError, match="pickle is damaged"):
        load_prepacked(*contents)


def test_a_pickle_with_bad_constants_or_names():
    with pytest.raises(ValueError, match=r"prepacked matmul cannot be used: .* no parameter 'w'"):
        load_prepacked(1, kp.matmul, {"w": W})
    for names in [([], None), ("a.b", 1), ("a.b", ".a")]:
        with pytest.raises(ValueError, match="pickle is damaged"):
            load_op(*names)


@pytest.mark.parametrize(
    ("fields", "hints"),
    [
        ({"when": "dtype == 'flaot32'"}, ["float32"]),
        ({"prefer": "m > 1 and b_dtype not in ('float64', 'bfloat61')"}, ["bfloat16"]),
        ({"when": "'half' != a_dtype"}, ["float16"]),
        ({"when": "dtype in ['complex64', 'bool', 'float8_e5m2'] or 'int' in dtype or dtype < 'g'"}, []),
    ],
)
def test_a_misspelt_type_is_logged(register, caplog, fields, hints):
    register(kp.matmul, lambda a, b: a @ b, **fields)
    assert [message.partition("did you mean ")[2] for message in caplog.messages] == [
        f"{h!r}?" for h in hints
    ]


def test_a_message_quotes_little_of_a_file(tmp_path):
    version = reduce(lambda inner, _: [inner] * 6, range(5), "text")
    (tmp_path / "trace").write_text(json.dumps({"format": "kernelpick.trace", "version": version}))
    with pytest.raises(ValueError, match=r'"version" must be an integer, not .{,100}$'):
        kp.tune(trace=tmp_path / "trace")


@pytest.fixture
def one_broken_op(define, monkeypatch):
    def make(cases):
        op = define(lambda x: kp.Spec(x.shape, x.dtype), reference=lambda x: x, cases=cases)
        op.register(name="copy")(lambda x: x)
        return op

    ops = make([(W, W)]), make([(W,)])
    for name in [name for name, op in DEFINED.items() if op not in ops]:
        monkeypatch.setitem(vars(DEFINED[name]._definition), "cases", None)
    yield ops
    del DEFINED[ops[0].name]


def test_broken_cases_end_only_their_own_ops_tuning(one_broken_op):
    (broken, sound), (first, second) = one_broken_op, tuner.tune().rankings
    assert (first.op, second.op, second.reason) == (
        broken.name,
        sound.name,
        "not timed: only copy is eligible",
    )
    assert "case 0" in first.reason
    with pytest.raises(ValueError, match="case 0"):
        kp.tune(broken)


def test_broken_cases_end_only_their_own_ops_verifying(one_broken_op, capsys):
    assert main(["verify"]) == 2
    out, err = capsys.readouterr()
    assert (one_broken_op[1].name in out, f"case 0 of {one_broken_op[0].name}" in err) == (True, True)
