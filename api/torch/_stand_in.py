"""What a converted layer has as its `weight`, for models that look at it. It holds no elements."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


class StandIn(Tensor):
    """Its shape and type cost nothing. Any op on it unpacks the weights first, and none may write to it."""

    handle: Tensor

    @staticmethod
    def __new__(cls: type[Self], handle: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Self:
        made: Self = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=handle.device)
        made.handle = handle
        return made

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """This also keeps TransformerEncoderLayer off its fused path, which would unpack it each time."""
        if getattr(function, "__name__", "") in _NEED_ELEMENTS:
            args = tree_map_only(cls, cls.unpacked, args)
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):  # so `.data` is as read-only
            return cls(args[0].handle, args[0].shape, args[0].dtype)
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | (kwargs or {})
        for each in op._schema.arguments:
            if each.alias_info and each.alias_info.is_write and isinstance(given.get(each.name), cls):
                raise RuntimeError(_READ_ONLY)
        args, kwargs = tree_map_only(cls, cls.unpacked, (args, kwargs or {}))
        return op(*args, **kwargs)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise RuntimeError(_READ_ONLY)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            raise RuntimeError(_READ_ONLY)
        super().__setattr__(name, value)

    def unpacked(self) -> Tensor:
        return torch.ops.kernelpick.weight(self.handle, self.shape, self.dtype)

    def __tensor_flatten__(self) -> tuple[list[str], torch.dtype]:
        return ["handle"], self.dtype

    @staticmethod
    def __tensor_unflatten__(
        inner: dict[str, Tensor], dtype: torch.dtype, shape: Any, strides: Any
    ) -> "StandIn":
        return StandIn(inner["handle"], shape, dtype)

    def __repr__(self, **_: Any) -> str:
        return f"<kernelpick's packed weight, {self.dtype} of {tuple(self.shape)}>"


_NEED_ELEMENTS = ("numpy", "tolist", "__array__")
_READ_ONLY = "a converted layer's weight cannot be changed in place; assign a whole tensor to layer.weight"
