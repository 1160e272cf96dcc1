"""Prepacked quantised weights: what stays free, what they cost, and how they travel."""

import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import F32, TOLERANCES, assert_close, bfloat16, kernel_of, normal
from support.quantized import in_int8_blocks, in_uint8, pack, random_nbits

import kernelpick as kp

A = normal(6, 70)
B = np.random.default_rng(0).integers(-128, 128, (70, 20), np.int8)


def test_a_zero_point_given_with_the_call_counts():
    layer = kp.dynamic_quantize_matmul.prepack(b=B, scale=0.5)
    for zero_point in [3, -7, np.int8(100), B[0], B[1], np.array(5, np.int8), np.array(6, np.int8), None]:
        want = in_uint8(A) @ (B.astype(float) - (0 if zero_point is None else zero_point)) / 2
        assert_close(layer(A, zero_point), want)


def test_a_scale_given_with_the_call_counts():
    layer = kp.dynamic_quantize_matmul.prepack(b=B)
    for scale in [0.5, 0.25, F32(3), normal(20), normal(20, dtype=bfloat16)]:
        assert_close(layer(A, scale), in_uint8(A) @ B * np.asarray(scale, float))


@pytest.mark.parametrize("compute", ["float", "int8"])
@pytest.mark.parametrize("fixed", [(), ("scales",), ("zero_points",), ("scales", "zero_points")])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize("m", [1, 20])
def test_any_of_the_tables_may_come_with_the_call(compute, fixed, zeros, m):
    (constants, w), a = random_nbits(40, 200, zeros=zeros), normal(m, 200)
    later = {name: constants.pop(name) for name in {"scales", "zero_points"} - set(fixed)}
    layer = kp.matmul_nbits.prepack(**constants, compute=compute)
    assert layer.explain(a, **later).facts["prepacked"]
    assert_close(layer(a, **later), (in_int8_blocks(a, 32) if compute == "int8" else a) @ w.T)


def test_what_shapes_the_layout_is_fixed():
    layer = kp.matmul_nbits.prepack(b=random_nbits(4, 70)[0]["b"], scales=normal(4, 3))
    for name, value in {"bits": 4, "block_size": 32, "compute": "int8"}.items():
        with pytest.raises(TypeError, match="fixed by prepack"):
            layer(A, **{name: value})


@pytest.mark.parametrize("shape", [(), (960,), (20, 48), (1, 20, 3, 16)])
def test_a_wrong_rank_is_reported_without_a_guess_at_k(shape):
    with pytest.raises(ValueError, match=r"expected \(N, ceil\(K / 32\), 16\) for bits=4"):
        kp.matmul_nbits.prepack(b=np.zeros(shape, np.uint8), scales=normal(20, 3))


def test_only_k_pins_the_depth_within_the_last_block():
    quantized = kp.quantize(normal(20, 70))
    with pytest.raises(ValueError, match="k=70"):
        kp.matmul_nbits.prepack(**quantized)(A[:, :65])
    del quantized["k"]
    assert kp.matmul_nbits.prepack(**quantized)(A[:, :65]).shape == (6, 20)


@pytest.mark.parametrize(
    ("kernel", "eligible"),
    [(lambda a, b, scales: NotImplemented, False), (lambda a, b, scales, *, k=None: NotImplemented, True)],
)
def test_a_kernel_must_name_k_to_get_what_quantize_returns(register, kernel, eligible):
    register(kp.matmul_nbits, kernel)
    assert (kp.matmul_nbits.explain(A, **kp.quantize(normal(20, 70))).chosen == "mine") == eligible


def layers():
    yield kp.dynamic_quantize_matmul.prepack(b=B, scale=normal(20), zero_point=B[0], bias=normal(20))
    for compute, zeros, dtype in [
        ("int8", "packed", F32),
        ("float", "float", bfloat16),
        ("int8", None, float),
    ]:
        yield kp.matmul_nbits.prepack(**random_nbits(20, 70, zeros=zeros, dtype=dtype)[0], compute=compute)


@pytest.mark.parametrize("layer", list(layers()))
def test_weights_move_to_a_cpu_with_fewer_features(layer, caplog):
    want, stored = layer(A), pickle.dumps(layer)
    with kp.options(disable=["avx", "neon"]):
        for moved in (pickle.loads(stored), layer):
            assert kernel_of(moved, A) == "portable"
            assert_close(moved(A), want)
        stored = pickle.dumps(pickle.loads(stored))
    np.testing.assert_array_equal(pickle.loads(stored)(A), want)
    assert not caplog.records


def test_stored_layers_still_open():
    nbits, dynamic = pickle.loads((Path(__file__).parents[1] / "samples/quantized_v1.pickle").read_bytes())
    a = np.array([[127, 1, -2]], F32)
    assert nbits(a).tolist() == [[(127 * 12 + 1 * -3 + -2 * 5) / 2 + 1]]
    assert dynamic(np.array([[255, 1, 2]], F32)).tolist() == [[(255 * -131 + 1 * 124 + 2 * 2) / 4]]


def test_a_python_kernel_gets_the_weights_back(register):
    constants, seen = random_nbits(20, 70, zeros="packed", dtype=np.float16)[0], {}
    constants["zero_points"] = constants["zero_points"] | pack(np.array([0, 0, 0, 9]), 4)  # in the padding

    def spy(a, b, scales, zero_points):
        seen.update(b=b, scales=scales, zero_points=zero_points)
        return np.zeros((6, 20), F32)

    register(kp.matmul_nbits, spy)
    kp.matmul_nbits.prepack(**constants)(A, kernel="mine")
    assert len(seen) == 3
    for name, array in seen.items():
        np.testing.assert_array_equal(array, constants[name])


@pytest.mark.parametrize("bits", [2, 4, 5, 6, 8])
@pytest.mark.parametrize("block_size", [16, 32, 128])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_constants_come_back_bit_for_bit(bits, block_size, dtype):
    constants = random_nbits(19, 7 * block_size, bits, block_size, "packed", dtype)[0]
    constants["zero_points"][:, -1] |= 0xC0  # in the padding, if there is any
    kept = kp.matmul_nbits.prepack(**constants).constants
    for name, value in constants.items():
        np.testing.assert_array_equal(kept[name], value, strict=True)


@pytest.mark.parametrize("bits", [4, 5, 6])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_half_precision_scales_stay_half_size(bits, dtype):
    layer = kp.matmul_nbits.prepack(**random_nbits(64, 256, bits, dtype=dtype)[0])
    assert layer.nbytes == 64 * 256 * (bits + 0.5) / 8


@pytest.mark.parametrize("bits", [4, 5, 6, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_one_small_copy_stays(bits, zeros):
    constants = random_nbits(250, 1050, bits, zeros=zeros)[0]
    arrays = [value for value in constants.values() if isinstance(value, np.ndarray)]
    size, sources = sum(array.nbytes for array in arrays), list(map(weakref.ref, arrays))
    layer = kp.matmul_nbits.prepack(**constants, compute="int8")
    del constants, arrays
    assert size <= layer.nbytes <= 1.06 * size
    assert not any(source() is not None for source in sources)
