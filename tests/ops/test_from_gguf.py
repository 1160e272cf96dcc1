"""from_gguf, with the gguf package as the reader and as the oracle."""

import numpy as np
import pytest
from support import F32, assert_close, normal, product
from support.quantized import in_int8_blocks

import kernelpick as kp

gguf = pytest.importorskip("gguf")
from support.gguf_files import TYPES, random_blocks, write  # noqa: E402


def tensor_of(tmp_path, tensor, **options):
    return gguf.GGUFReader(write(tmp_path / "w.gguf", {"w": tensor}, **options)).tensors[0]


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(("n", "k"), [(1, 256), (35, 768), (8200, 256)])
def test_every_weight_is_the_packages(tmp_path, name, n, k):
    tensor = tensor_of(tmp_path, (name, random_blocks(name, n, k)))
    q, w = kp.from_gguf(tensor), gguf.dequantize(tensor.data, tensor.tensor_type)
    assert (list(q), q["bits"], q["k"]) == (list(kp.quantize(w[:1])), int(name[1]), k)
    got = kp.matmul_nbits(np.eye(k, dtype=F32), **q).T
    if q["zero_points"] is None:
        np.testing.assert_array_equal(got, w)
    else:  # an offset becomes a zero point by one division in float32
        blocks = np.abs(w).reshape(n, -1, 32).max(2).repeat(32, 1)
        assert (np.abs(got - w) <= 4e-7 * blocks).all()
    a = normal(3, k)
    layer = kp.matmul_nbits.prepack(**q, compute="int8")
    assert_close(layer(a), product(in_int8_blocks(a, q["block_size"]), w.T))


@pytest.mark.parametrize("name", ["Q4_0", "Q5_0", "Q8_0"])
def test_a_simple_type_takes_the_files_bytes_and_no_more(tmp_path, name):
    w = normal(64, 256)
    tensor = tensor_of(tmp_path, (name, gguf.quantize(w, gguf.GGMLQuantizationType[name])))
    q = kp.from_gguf(tensor)
    assert kp.matmul_nbits.prepack(**q).nbytes == tensor.n_bytes
    assert not any(np.shares_memory(q[part], tensor.data) for part in ("b", "scales"))
    np.testing.assert_allclose(kp.matmul_nbits(np.eye(256, dtype=F32), **q).T, w, atol=0.6)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (normal(4, 32), "the tensor 'w' is of the type F32; expected one of Q4_0, "),
        (("Q3_K", np.zeros((2, 110), np.uint8)), "is of the type Q3_K"),
        (("IQ4_NL", np.zeros((2, 18), np.uint8)), "is of the type IQ4_NL"),
        (("Q4_0", np.zeros((2, 3, 18), np.uint8)), r"has the shape \(2, 3, 32\); expected a matrix"),
        (("Q4_0", np.zeros(18, np.uint8)), r"has the shape \(32,\)"),
    ],
)
def test_another_tensor_is_refused(tmp_path, tensor, message):
    with pytest.raises(ValueError, match=message):
        kp.from_gguf(tensor_of(tmp_path, tensor))


def test_a_big_endian_file_is_refused(tmp_path):
    tensor = tensor_of(tmp_path, ("Q4_0", random_blocks("Q4_0", 2, 32)), endianess=gguf.GGUFEndian.BIG)
    with pytest.raises(ValueError, match="big-endian"):
        kp.from_gguf(tensor)


def test_what_is_no_whole_tensor(tmp_path):
    tensor = tensor_of(tmp_path, ("Q4_0", random_blocks("Q4_0", 2, 32)))
    with pytest.raises(ValueError, match=r"has 18 bytes, which is not \(2, 32\) of Q4_0"):
        kp.from_gguf(tensor._replace(data=tensor.data[:1]))
    with pytest.raises(TypeError, match="GGUFReader's tensors, not ndarray"):
        kp.from_gguf(np.zeros(18, np.uint8))
