"""PyTorch's tensors as NumPy arrays. Whoever passes one has imported torch, so we never do."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelpick import _native

_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "V": 4}  # by NumPy's kind, which for bfloat16 is "V"
_BORROWED = ("int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64")


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@cache
def _bfloat16() -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(import_module("ml_dtypes").bfloat16)
    return dtype


@cache
def _let_cpp_borrow() -> None:
    """From now on, a call whose plan is known reads plain tensors without Python: see bindings/tensors.h."""
    torch = sys.modules["torch"]
    if exchange := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
        dtypes = {
            (_DLPACK_CODES[each.kind], each.itemsize): each
            for each in (*map(np.dtype, _BORROWED), _bfloat16())
        }
        _native.borrow_tensors(torch.Tensor, torch.nn.Parameter, exchange, dtypes)


def as_tensor(array: NDArray[Any]) -> Any:
    """On the array's own memory."""
    torch = sys.modules["torch"]
    if array.dtype.kind != "V":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def read_tensor(name: str, tensor: Any) -> NDArray[Any]:
    """The tensor's values, without its gradient. They are copied only if PyTorch has yet to compute them."""
    _let_cpp_borrow()
    try:
        return _view(name, tensor)
    except TypeError:
        if not _is_lazy(tensor):
            raise
    return _view(name, tensor.clone())


def write_tensor(name: str, tensor: Any) -> NDArray[Any]:
    """The memory of a tensor that is given as `out`, or to be updated."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            f"{name} requires a gradient, which ops do not compute; "
            f"pass {name}.detach(), or call the op under torch.no_grad()"
        )
    try:
        return _view(name, tensor)
    except TypeError:
        if not _is_lazy(tensor):
            raise
    raise TypeError(f"{name} is a lazy tensor, such as a negated view, and cannot be written in place")


def note_write(tensor: Any) -> None:
    """Lets autograd refuse a backward pass that needs the values which the tensor had before."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def _is_lazy(tensor: Any) -> bool:
    try:
        return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())
    except (TypeError, ValueError, RuntimeError):  # a subclass may refuse any method
        return False


def _view(name: str, tensor: Any) -> NDArray[Any]:
    # Not DLPack, which lets the tensor be resized while Python still holds the array.
    torch = sys.modules["torch"]
    try:
        if tensor.requires_grad:
            tensor = tensor.detach()
        is_bfloat16 = tensor.dtype is torch.bfloat16  # which numpy() does not know
        if is_bfloat16 and _is_lazy(tensor):
            raise TypeError("it is lazy")
        array: NDArray[Any] = (
            tensor.view(torch.int16).numpy().view(_bfloat16()) if is_bfloat16 else tensor.numpy()
        )
        # For freed storage, and inside torch.func.functionalize, numpy() gives memory that holds anything.
        has_memory = tensor.data_ptr() > tensor.storage_offset() * array.itemsize or not array.size
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} {_obstacle(name, tensor, error)}") from error
    if not has_memory:
        raise TypeError(f"{name} is a tensor with no memory of its own")
    return array


def _obstacle(name: str, tensor: Any, error: Exception) -> str:
    if tensor.device.type != "cpu":
        return f"is a tensor on the device '{tensor.device}'; expected one on the CPU"
    if tensor.is_nested:
        return "is a nested tensor; expected a regular one"
    if str(tensor.layout) != "torch.strided":
        return f"has the layout {tensor.layout}; expected a dense tensor, such as {name}.to_dense()"
    if tensor.is_quantized:
        return f"is a tensor of {tensor.dtype}; pass {name}.int_repr() or {name}.dequantize()"
    return f"is a tensor that NumPy cannot view: {error}"
