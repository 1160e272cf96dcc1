"""The layers' work as PyTorch ops, which torch.compile can put in a graph."""

from typing import Any

import torch
from torch import Tensor

from kernelpick.registry.ops.tensors import as_tensor
from kernelpick.torch._threads import call_on_torchs_threads
from kernelpick.torch._weights import Weights

NO_GRADIENT = (
    "a layer that kernelpick converted computes no gradient; train the model before you convert it, "
    "name the layer in convert's skip, or freeze its bias and all before it"
)

_library = torch.library.Library("kernelpick", "DEF")


def product(x: Tensor, weights: Weights, bias: Tensor | None) -> Tensor:
    if x.shape[-1:] != weights.shape[1:]:
        raise ValueError(f"the input has the shape {tuple(x.shape)}; expected (..., {weights.shape[1]})")
    return as_tensor(call_on_torchs_threads(weights.packed, x.contiguous(), bias))


def _linear(x: Tensor, handle: Tensor, bias: Tensor | None, tied: Tensor | None, out_features: int) -> Tensor:
    """`tied` is here so that autograd knows that the result depends on it."""
    return product(x, Weights.find(handle), bias)


def _weight(handle: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    return Weights.find(handle).dense().to(dtype)


def _gradient(of_result: Tensor, shape: list[int]) -> Tensor:
    """It is an op, since torch.compile traces a backward pass whether or not one will be run."""
    raise RuntimeError(NO_GRADIENT)


def _note_shapes(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shapes = [each.shape if isinstance(each, Tensor) else None for each in inputs]


def _backward(ctx: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
    wanted = zip(ctx.shapes, ctx.needs_input_grad, strict=True)
    return tuple(
        torch.ops.kernelpick.gradient(of_result, shape) if is_wanted else None for shape, is_wanted in wanted
    )


for _schema, _function, _fake in [
    (
        "linear(Tensor x, Tensor handle, Tensor? bias, Tensor? tied, int out_features) -> Tensor",
        _linear,
        lambda x, handle, bias, tied, out_features: x.new_empty((*x.shape[:-1], out_features)),
    ),
    (
        "weight(Tensor handle, int[] shape, ScalarType dtype) -> Tensor",
        _weight,
        lambda handle, shape, dtype: handle.new_empty(shape, dtype=dtype),
    ),
    (
        "gradient(Tensor of_result, SymInt[] shape) -> Tensor",
        _gradient,
        lambda of_result, shape: of_result.new_empty(shape),
    ),
]:
    _name = _library.define(_schema)
    _library.impl(_name, _function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kernelpick::{_name}", _fake, lib=_library)
torch.library.register_autograd("kernelpick::linear", _backward, setup_context=_note_shapes, lib=_library)
