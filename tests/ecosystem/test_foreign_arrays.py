"""What can be tested of tensors without PyTorch."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import F32, assert_close, normal, product

import kernelpick as kp


class Tensor:
    """The part of PyTorch's class that a plain tensor's call uses."""

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad, self.dtype = array, requires_grad, array.dtype

    def detach(self):
        return Tensor(self.array)

    def numpy(self):
        assert not self.requires_grad
        return self.array

    def data_ptr(self):
        return self.array.ctypes.data

    def storage_offset(self):
        return 0


@pytest.mark.parametrize("dtype", [F32, np.float16])
def test_tensors_are_viewed_and_autograd_hears_of_a_write(monkeypatch, dtype):
    written = []
    torch = SimpleNamespace(Tensor=Tensor, bfloat16=None, is_grad_enabled=lambda: True)
    torch.autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=written.append))
    monkeypatch.setitem(sys.modules, "torch", torch)
    a, b, out = normal(3, 4, dtype=dtype), normal(4, 5, dtype=dtype), Tensor(np.zeros((3, 5), dtype))
    kp.matmul(Tensor(a), Tensor(b, requires_grad=True), out=out)
    assert_close(out.array, product(a, b), dtype)
    assert written == [out]
    with pytest.raises(ValueError, match="out requires a gradient"):
        kp.matmul(a, b, out=Tensor(out.array, requires_grad=True))


def test_out_is_refused_exactly_if_its_elements_share_memory():
    a, b = normal(2, 3, 4), normal(4, 2)
    for steps in itertools.product([0, 1, 2, 3, 7], repeat=3):
        out = as_strided(np.zeros(32, F32), (2, 3, 2), [4 * step for step in steps])
        foreign = SimpleNamespace(__array_interface__=out.__array_interface__)
        if len({np.dot(index, steps) for index in np.ndindex(out.shape)}) == out.size:
            kp.matmul(a, b, out=foreign)
            assert_close(out, product(a, b))
        else:
            with pytest.raises(ValueError, match="share memory"):
                kp.matmul(a, b, out=foreign)
