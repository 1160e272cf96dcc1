"""What a converted layer has as its `weight`, for models that look at it."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from kernelpick.torch._ops import NO_GRADIENT
from kernelpick.torch._weights import Weights

_NEED_ELEMENTS = ("numpy", "tolist", "__array__", "__deepcopy__", "__reduce_ex__")
_READ_ONLY = "a converted layer's weight cannot be changed in place; assign a whole tensor to layer.weight"


class ReadOnly(Tensor):
    """A view of unpacked weights. A write to it would never reach the layer, so it is refused."""

    source: Tensor

    @staticmethod
    def __new__(cls: type[Self], source: Tensor, shape: Any, dtype: torch.dtype, strides: Any = None) -> Self:
        made: Self = Tensor._make_wrapper_subclass(cls, shape, strides, dtype=dtype, device=source.device)
        made.source = source
        return made

    def unpacked(self) -> Tensor:
        return self.source

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """This also keeps TransformerEncoderLayer off its fused path, which would unpack it each time."""
        if getattr(function, "__name__", "") in _NEED_ELEMENTS:
            args = (args[0].unpacked(), *args[1:])
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        if isinstance(result, np.ndarray):
            result.flags.writeable = False
        return result

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):  # which need no elements
            return args[0].alias()
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | (kwargs or {})
        written = [each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]
        if any(isinstance(each, ReadOnly) for name in written for each in tree_leaves(given.get(name))):
            raise RuntimeError(_READ_ONLY)
        values, keywords = tree_map_only(ReadOnly, lambda each: each.unpacked(), (args, kwargs or {}))
        result = op(*values, **keywords)
        if op.is_view and isinstance(args[0], ReadOnly):
            return tree_map_only(Tensor, lambda x: ReadOnly(x, x.shape, x.dtype, x.stride()), result)
        return result

    def alias(self) -> Self:
        return type(self)(self.source, self.shape, self.dtype, self.stride())

    def __setitem__(self, index: Any, value: Any) -> None:
        raise RuntimeError(_READ_ONLY)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            raise RuntimeError(_READ_ONLY)
        if name == "requires_grad" and value:
            raise RuntimeError(NO_GRADIENT)
        super().__setattr__(name, value)

    def requires_grad_(self, mode: bool = True) -> Self:
        self.requires_grad = mode
        return self

    def __tensor_flatten__(self) -> tuple[list[str], torch.dtype]:
        return ["source"], self.dtype

    @classmethod
    def __tensor_unflatten__(cls, inner: dict[str, Tensor], dtype: Any, shape: Any, strides: Any) -> Self:
        return cls(inner["source"], shape, dtype, strides)

    def __repr__(self, **_: Any) -> str:
        return repr(self.source)


class StandIn(ReadOnly):
    """The whole weight. It holds only a handle, so its shape and type cost nothing. An op unpacks it."""

    weights: Weights | None = None  # kept alive, in case the layer is given others for a while

    @classmethod
    def of(cls, weights: Weights) -> Self:
        made = cls(weights.handle, weights.shape, weights.dtype)
        made.weights = weights
        return made

    def alias(self) -> Self:
        made = super().alias()
        made.weights = self.weights
        return made

    def unpacked(self) -> Tensor:
        return torch.ops.kernelpick.weight(self.source, self.shape, self.dtype)

    def __repr__(self, **_: Any) -> str:
        return f"<kernelpick's packed weight, {self.dtype} of {tuple(self.shape)}>"
