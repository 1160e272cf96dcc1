"""PyTorch's tensors as arguments."""

import tracemalloc
import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import F32, assert_close, normal, product

import kernelpick as kp

pytestmark = pytest.mark.torch

A, B = normal(3, 4), normal(4, 5)
FLOATS = [F32, np.float16, bfloat16]


@pytest.fixture
def tensor(torch):
    """A tensor with an array's type and values, in memory of PyTorch's own."""
    return lambda array: torch.tensor(array.astype(float)).to(getattr(torch, array.dtype.name))


def values(tensor, dtype=F32):
    return np.array(tensor.tolist()).astype(dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, np.float64, np.int8, np.uint8, np.int64])
def test_a_kernel_sees_the_tensors_own_memory(torch, tensor, define, dtype):
    seen = []
    op = define(lambda x: kp.Spec(x.shape, x.dtype))
    op.register(name="look", strided=True)(lambda x: seen.append(x) or x)
    x = tensor(np.arange(120).reshape(2, 3, 4, 5).astype(dtype))
    views = [x, x.mT, x[1, :, ::2, 1:], x[0, 0, 0].expand(3, 5), x[1, 2, 3, 4]]
    views += [x.contiguous(memory_format=torch.channels_last)]
    views += [torch.nn.Parameter(x), torch.nn.Parameter(x).mT] if x.is_floating_point() else []
    for view in views:
        np.testing.assert_array_equal(op(view), values(view, dtype), strict=True)
        assert seen[-1].ctypes.data == view.data_ptr()
        assert seen[-1].strides == tuple(step * view.element_size() for step in view.stride())


def allocated_by(call):
    """NumPy reports its arrays to tracemalloc, and PyTorch to its profiler."""
    from torch.profiler import profile

    call()
    with warnings.catch_warnings(action="ignore"), profile(profile_memory=True) as profiler:
        tracemalloc.start()
        try:
            call()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    return peak + sum(max(event.cpu_memory_usage, 0) for event in profiler.events())


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_product_into_a_tensor_makes_no_array(torch, tensor, dtype):
    a, w = normal(200, 256, dtype=dtype), normal(300, 256, dtype=dtype)
    x, weight, out = tensor(a), torch.nn.Parameter(tensor(w)), tensor(np.zeros((200, 300), dtype))
    assert allocated_by(lambda: kp.matmul(x, weight.T, out=out)) < 10_000
    assert_close(values(out, dtype), product(a, w.T), dtype)
    result = kp.matmul(x, weight.T, out=out)
    assert (type(result), result.ctypes.data) == (np.ndarray, out.data_ptr())
    # Either library's copy would have shown.
    assert allocated_by(lambda: kp.matmul(x, weight.T)) >= out.nbytes
    assert allocated_by(lambda: kp.matmul(x.clone(), weight.T, out=out)) >= x.nbytes


@pytest.mark.parametrize("order", ["contiguous_format", "channels_last"])
def test_convolution_keeps_the_memory_format(torch, tensor, order):
    x, w = (tensor(each) for each in (normal(2, 16, 30, 30), normal(24, 16, 3, 3)))
    x, out = (
        each.contiguous(memory_format=getattr(torch, order)) for each in (x, torch.zeros(2, 24, 28, 28))
    )
    layer = kp.conv2d.prepack(w=w)
    assert allocated_by(lambda: layer(x, out=out)) < 10_000
    np.testing.assert_allclose(values(out), torch.conv2d(x.double(), w.double()), rtol=0, atol=1e-3)


def test_out_may_be_strided_or_an_input(torch, tensor):
    whole = torch.zeros(10, 3)
    kp.matmul(A, B, out=whole[::2].T)
    assert_close(values(whole[::2].T), product(A, B))
    assert not whole[1::2].any()
    square = tensor(normal(40, 40))
    kp.matmul(square, square.T, out=square)
    assert_close(values(square), product(normal(40, 40), normal(40, 40).T))
    assert kp.matmul(torch.ones(0, 4), B, out=torch.ones(0, 5)).shape == (0, 5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_scales_with_no_dimensions_are_read_on_every_call(tensor, dtype):
    b = (B * 30).astype(np.int8)
    for scale in (0.5, 3.0):
        given = tensor(np.array(scale, dtype)).requires_grad_()
        assert_close(kp.gemm(A, B, alpha=given), scale * product(A, B))
        got = kp.dynamic_quantize_matmul(tensor(A), tensor(b), given)
        np.testing.assert_array_equal(got, kp.dynamic_quantize_matmul(A, b, np.array(scale, dtype)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_prepack_and_quantize_take_parameters(torch, tensor, dtype):
    x, w, bias = normal(2, 64, dtype=dtype), normal(8, 64, dtype=dtype), normal(8, dtype=dtype)
    weight, offset = torch.nn.Parameter(tensor(w)), torch.nn.Parameter(tensor(bias))
    layer, quantized = kp.matmul.prepack(b=weight.T, bias=offset), kp.quantize(weight)
    weight.data.zero_(), offset.data.zero_()
    assert_close(layer(tensor(x)), product(x, w.T) + bias, dtype)
    np.testing.assert_equal(quantized, kp.quantize(w))
    tensors = quantized | {name: tensor(quantized[name]) for name in ("b", "scales")}
    np.testing.assert_array_equal(kp.matmul_nbits(tensor(x), **tensors), kp.matmul_nbits(x, **quantized))


def test_a_python_kernel_may_return_a_tensor(tensor, register):
    register(kp.matmul, lambda a, b: tensor(a) @ tensor(b))
    assert_close(kp.matmul(A, B, kernel="mine"), product(A, B))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_known_plan_reads_each_tensor_as_it_lies(torch, tensor, dtype):
    """From the second call on, C++ reads the tensors itself."""
    whole, b = tensor(normal(9, 41, dtype=dtype)), tensor(normal(8, 5, dtype=dtype))
    views = [whole[:3, :8], whole[1:4, 1:9], whole[:8, :3].T, whole[:3, :16:2], whole[0, :8].expand(3, 8)]
    views += [whole[:3, :8].clone(), torch._neg_view(whole[:3, :8].clone()), whole[:0, :8], whole[0, :8]]
    views += [torch.nn.Parameter(whole[:3, :8].clone()), torch._efficientzerotensor(3, 8, dtype=b.dtype)]
    memory = bytearray(1) + bytearray(values(whole[:3, :8], dtype).tobytes())
    views += [torch.frombuffer(memory, dtype=b.dtype, offset=1).view(3, 8)]  # which is not aligned
    for view in views * 3:
        want = product(values(view.clone()).reshape(view.shape), values(b))
        assert_close(kp.matmul(view, b), want, dtype)


def test_a_known_plan_still_refuses_a_tensor_with_no_memory(torch):
    for _ in range(2):
        kp.matmul(torch.ones(4, 5)[1:], torch.ones(5, 2))
    with pytest.raises(TypeError, match="no memory"):
        kp.matmul(freed(torch.ones(4, 5)), torch.ones(5, 2))


def test_a_python_kernel_may_keep_what_it_gets(torch, register):
    kept = []
    register(kp.matmul, lambda a, b: kept.append(a) or a @ b)
    for value in range(3):
        kp.matmul(torch.full((3, 4), float(value)), B)
    assert [each.mean() for each in kept] == [0, 1, 2]


@pytest.mark.filterwarnings("ignore")  # Dynamo's, that it cannot trace an op
def test_an_op_on_bfloat16_works_under_torch_compile(torch):
    x = torch.ones(3, 3, dtype=torch.bfloat16)

    def square(x):
        out = torch.empty_like(x)
        kp.matmul(x + 1, x, out=out)
        return out + 1

    assert torch.compile(square, backend="eager")(x).eq(7).all()


def test_autograd_is_never_misled_by_out(torch):
    weight = torch.nn.Parameter(torch.ones(3, 5))
    with pytest.raises(ValueError, match=r"out requires a gradient.*no_grad"):
        kp.matmul(A, B, out=weight)
    assert weight.eq(1).all()
    with torch.no_grad():
        kp.matmul(A, B, out=weight)
    assert_close(values(weight), product(A, B))

    saved = torch.ones(3, 5)
    loss = (weight * saved).sum()
    kp.matmul.explain(A, B, out=saved)
    loss.backward(retain_graph=True)
    kp.matmul(A, B, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    with torch.inference_mode():
        assert_close(kp.matmul(A, B, out=torch.ones(3, 5)), product(A, B))


@pytest.mark.parametrize("dtype", FLOATS)
def test_lazy_tensors_are_computed_but_not_written(torch, tensor, dtype):
    a, b = A.astype(dtype), B.astype(dtype)
    zeros = torch._efficientzerotensor(3, 4, dtype=tensor(a).dtype)
    assert_close(kp.matmul(torch._neg_view(tensor(a)), b), -product(a, b), dtype)
    assert not kp.matmul(zeros, b).any()
    for out in (torch._neg_view(tensor(a)), zeros):
        with pytest.raises(TypeError, match="out is a lazy tensor"):
            kp.matmul(a, np.eye(4, dtype=dtype), out=out)


def test_conjugates_and_copies_on_write(torch, tensor):
    conjugate = (tensor(A) * 1j).conj()
    assert_close(kp.matmul(conjugate.imag, B), -product(A, B))
    np.testing.assert_allclose(kp.matmul(conjugate, B), -1j * product(A, B), atol=1e-5)
    source = torch.zeros(3, 5)
    kp.matmul(A, B, out=(clone := torch._lazy_clone(source)))
    assert_close(values(clone), product(A, B))
    assert not source.any()


def test_an_out_that_overlaps_itself_is_refused(torch):
    memory = torch.zeros(7)
    for out in (memory[:5].expand(3, 5), memory.unfold(0, 5, 1)):
        with pytest.raises(ValueError, match="out has elements that share memory"):
            kp.matmul(A, B, out=out)
    assert not memory.any()


def freed(x):
    view = x[1:]
    view.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore")  # PyTorch's, about the kinds that are new or on their way out
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda torch, x: x.to("meta"), "on the device 'meta'"),
        (lambda torch, x: x.bfloat16().to("meta"), "on the device 'meta'"),
        (lambda torch, x: x.to_sparse(), r"sparse_coo.*to_dense"),
        (lambda torch, x: x.bfloat16().to_sparse_csr(), r"sparse_csr.*to_dense"),
        (lambda torch, x: torch.nested.nested_tensor([x, x]), "nested"),
        (lambda torch, x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "qint8.*int_repr"),
        (lambda torch, x: x.to(torch.float8_e4m3fn), "cannot view.*Float8"),
        (lambda torch, x: torch.masked.masked_tensor(x, x > 0), "cannot view"),
        (lambda torch, x: torch.nn.UninitializedParameter(), "uninitialized"),
        (lambda torch, x: freed(x), "no memory"),
    ],
)
def test_a_tensor_with_no_plain_memory_is_refused_by_name(torch, make, message):
    wrong = make(torch, torch.ones(4, 5))
    with pytest.raises(TypeError, match=f"^b .*{message}"):
        kp.matmul(A, wrong)
    with torch.no_grad(), pytest.raises(TypeError, match=f"^out .*{message}"):
        kp.matmul(A, B, out=wrong)


def test_a_function_transform_is_refused(torch):
    for transform in (torch.vmap, torch.func.functionalize, torch.func.grad):
        with pytest.raises(TypeError, match=r"^a is a tensor"):
            transform(lambda x: torch.from_numpy(kp.matmul(x, B)).sum())(torch.ones(3, 4))
