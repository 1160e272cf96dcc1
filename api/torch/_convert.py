"""`convert`: which layers are taken, and which share their weights."""

from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TypeVar

import torch
from torch import nn

from kernelpick._ops.quantized.facts import check_blocks
from kernelpick.registry.errors import suggest
from kernelpick.torch._linear import Linear
from kernelpick.torch._weights import DTYPES, Weights

Model = TypeVar("Model", bound=nn.Module)


def convert(
    model: Model, *, bits: int | None = None, block_size: int = 32, skip: Iterable[str] = ()
) -> Model:
    """Swaps the model's `Linear` layers for kernelpick's, in place, and returns the model.

    `bits=None` keeps the weights exact. With 2, 4, 5, 6 or 8, they are rounded in blocks of `block_size`, and
    the layers' inputs to int8. `skip` has globs over the names of layers, or of modules that hold them. The
    new layers are for inference on the CPU.

    >>> model = convert(torch.nn.Sequential(torch.nn.Linear(64, 32)), bits=8)  # doctest: +SKIP
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    checked = check_blocks(8 if bits is None else bits, block_size)
    form = (None, 0) if bits is None else checked
    layers = _layers_of(model, [skip] if isinstance(skip, str) else list(skip))
    earlier = {
        (each._weights.bits, each._weights.block_size) for each in model.modules() if isinstance(each, Linear)
    }
    if earlier and form not in earlier and not layers:
        raise ValueError("the model is already converted, with other bits or block_size; load it again first")
    for layer, name in layers.items():
        if layer.weight.device.type != "cpu":
            raise ValueError(
                f"{name or 'the layer'} is on the device '{layer.weight.device}'; expected the CPU"
            )

    users = Counter(id(each) for module in model.modules() for each in module._parameters.values())
    users.subtract(id(layer.weight) for layer in layers)
    made: dict[int, Weights] = {}
    # Each layer gives up its floats before the next is packed. No id repeats, as all were alive at once.
    for layer, name in layers.items():
        if (key := id(layer.weight)) not in made:
            try:
                made[key] = Weights.of(layer.weight, *form, is_tied=users[key] > 0)
            except ValueError as error:
                raise ValueError(f"{name or 'the layer'}: {error}") from None
        Linear.take_over(layer, made[key])
    return model


def _layers_of(model: nn.Module, skip: list[str]) -> dict[nn.Linear, str]:
    """Each with one of its names."""
    modules = dict(model.named_modules(remove_duplicate=False))
    # MultiheadAttention reads its output layer's weight, and never calls the layer.
    left: set[nn.Module] = {
        each.out_proj for each in modules.values() if isinstance(each, nn.MultiheadAttention)
    }
    for glob in skip:
        if not isinstance(glob, str):
            raise TypeError(f"skip must hold strings, not {type(glob).__name__}")
        if not (matches := [module for name, module in modules.items() if fnmatchcase(name, glob)]):
            raise ValueError(f"skip has {glob!r}, which matches no module's name; {suggest(glob, modules)}")
        left.update(inner for module in matches for inner in module.modules())
    return {module: name for name, module in modules.items() if module not in left and _is_plain(module)}


def _is_plain(module: nn.Module) -> bool:
    """Whether it is a Linear that computes just what that class does, from an ordinary weight."""
    if not isinstance(module, nn.Linear) or "forward" in vars(module):
        return False
    added = {name for each in type(module).__mro__ if each not in nn.Linear.__mro__ for name in vars(each)}
    if any(not name.startswith("__") for name in added - {"reset_parameters", "extra_repr"}):
        return False  # it would lose them with its class
    weight = module._parameters.get("weight")
    is_ordinary = type(weight) is nn.Parameter and weight.layout == torch.strided and weight.dtype in DTYPES
    return is_ordinary and module.weight.numel() > 0 and module._parameters.keys() == {"weight", "bias"}
