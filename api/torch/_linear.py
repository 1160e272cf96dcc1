"""The layer that takes a Linear's place."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from kernelpick.torch._ops import NO_GRADIENT, product
from kernelpick.torch._stand_in import ReadOnly, StandIn
from kernelpick.torch._weights import DTYPES, QUANTIZED_KEYS, Weights


class Linear(nn.Module):
    """Its bias is still a parameter. A model that is pickled whole names this class."""

    in_features: int
    out_features: int
    weight: Tensor
    bias: nn.Parameter | None
    _weights: Weights
    _handle: Tensor

    @classmethod
    def take_over(cls, layer: Any, weights: Weights) -> None:
        """The object stays the same, so its hooks and every reference to it do too."""
        del layer._parameters["weight"]
        layer.__class__ = cls
        layer._use(weights)

    def _use(self, weights: Weights) -> None:
        self.out_features, self.in_features = weights.shape
        stand_in = StandIn.of(weights)
        self.__dict__.update(_weights=weights, _handle=weights.handle, _dtype=weights.dtype, weight=stand_in)

    def forward(self, input: Tensor) -> Tensor:
        bias, tied = self._parameters["bias"], self._weights.tied
        if input.dtype != self._dtype:
            if not torch.is_autocast_enabled("cpu"):
                raise TypeError(f"the input is {input.dtype}, but the layer is {self._dtype}")
            input = input.to(self._dtype)
        if forward_ad._current_level >= 0 and (
            _has_tangent(input) or _has_tangent(bias) or _has_tangent(tied)
        ):
            raise RuntimeError(NO_GRADIENT)
        if torch.compiler.is_compiling() or _is_watched(input, bias, tied):
            return torch.ops.kernelpick.linear(input, self._handle, bias, tied, self.out_features)
        return product(input, self._weights, bias)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif not isinstance(value, Tensor) or value.ndim != 2 or value.dtype not in DTYPES:
            raise TypeError("weight must be a matrix of float32, bfloat16 or float16")
        elif _has_tangent(value):
            raise RuntimeError(NO_GRADIENT)
        else:  # as when transformers ties it to the embedding again
            self._use(self._weights_of(value))

    def _weights_of(self, value: Tensor) -> Weights:
        form = self._weights.bits, self._weights.block_size
        packed = value.weights if isinstance(value, StandIn) else None
        if packed and (packed.bits, packed.block_size, packed.dtype) == (*form, value.dtype):
            return packed
        floats = value.unpacked() if isinstance(value, ReadOnly) else value
        return Weights.of(floats, *form, is_tied=isinstance(value, nn.Parameter))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `to`, `half` and their kin call."""
        moved = fn(torch.empty(1, dtype=self._dtype, device="cpu"))
        if moved.device.type != "cpu":
            raise RuntimeError(
                f"a layer that kernelpick converted runs only on the CPU, and cannot move to '{moved.device}'"
            )
        if moved.dtype not in DTYPES:
            raise TypeError(f"a layer that kernelpick converted cannot be {moved.dtype}")
        self._weights.cast(moved.dtype)
        self._use(self._weights)
        super()._apply(fn, recurse)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + key: each for key, each in self._weights.state().items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        super()._load_from_state_dict(  # first, since its hooks may rename keys
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        own = {key: state_dict[prefix + key] for key in QUANTIZED_KEYS if prefix + key in state_dict}
        unexpected_keys[:] = [key for key in unexpected_keys if key not in map(prefix.__add__, own)]
        if "weight" not in own:
            missing_keys.append(f"{prefix}weight")
            self._weights.expect_tied_to_change()
            return
        try:
            self._weights.load(own, adopts=local_metadata.get("assign_to_params_buffers", False))
        except ValueError as error:
            error_msgs.append(f"{prefix}weight: {error}")
        self._use(self._weights)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().__getstate__().items() if name not in ("weight", "_handle")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._use(self._weights)

    def extra_repr(self) -> str:
        weights = self._weights
        form = f"bits={weights.bits}" + (f", block_size={weights.block_size}" if weights.bits else "")
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, {form}"

    def _get_name(self) -> str:
        return "kernelpick.Linear"


def _has_tangent(x: Tensor | None) -> bool:
    return x is not None and forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None


def _is_watched(x: Tensor, bias: Tensor | None, tied: Tensor | None) -> bool:
    """Whether PyTorch must see the call. Its dispatcher would take longer than a small layer does."""
    return (
        (torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in (x, bias, tied)))
        or type(x) is not Tensor
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
    )
