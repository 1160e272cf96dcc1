"""A layer's packed weights, and their portable form in a state dict."""

import secrets
from collections.abc import Mapping
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from kernelpick._ops.products.definition import matmul
from kernelpick._ops.quantized.nbits import matmul_nbits
from kernelpick._ops.quantized.rounding import quantize
from kernelpick.registry.ops.prepacked import Prepacked
from kernelpick.registry.ops.tensors import as_tensor

DTYPES = (torch.float32, torch.bfloat16, torch.float16)
VERSION = 1
QUANTIZED_KEYS = ("weight", "scales", "zero_points", "format")

# If a matrix's largest weight lies between these, float16 holds its scales well.
_HALF_SCALES = (1e-2, 1e4)

_by_handle: "WeakValueDictionary[int, Weights]" = WeakValueDictionary()


class Weights:
    """The one copy, which layers with one weight share. A compiled graph finds it by its `handle`."""

    def __init__(self, shape: tuple[int, int], dtype: torch.dtype, bits: int | None, block_size: int) -> None:
        self.shape, self.dtype, self.bits, self.block_size = shape, dtype, bits, block_size
        self._packed: Prepacked
        self.tied: Tensor | None = None  # the same weight, as another kind of layer still holds it
        self._seen = 0  # its version when it was packed
        # Random, so that a graph from another process finds nothing, and not another layer.
        with torch.inference_mode(False):
            self.handle = torch.tensor(secrets.randbits(63), device="cpu")
        _by_handle[int(self.handle)] = self

    @classmethod
    def of(cls, weight: Tensor, bits: int | None, block_size: int, *, is_tied: bool = False) -> Self:
        weights = cls((weight.shape[0], weight.shape[1]), weight.dtype, bits, block_size)
        weights.assign(weight, is_tied=is_tied)
        return weights

    @staticmethod
    def find(handle: Tensor) -> "Weights":
        if (found := _by_handle.get(handle.item())) is None:
            raise RuntimeError(
                "this graph's converted layer is gone, or was another process's; trace the model again"
            )
        return found

    @property
    def packed(self) -> Prepacked:
        if self.tied is not None and _version_of(self.tied) != self._seen:
            self.assign(self.tied, is_tied=True)
        return self._packed

    def assign(self, weight: Tensor, *, is_tied: bool = False) -> None:
        if tuple(weight.shape) != self.shape or not weight.is_floating_point():
            raise ValueError(
                f"expected floats of the shape {self.shape}, not {weight.dtype} of {tuple(weight.shape)}"
            )
        values = weight.detach().to("cpu", self.dtype)
        if self.bits is None:
            self._packed = matmul.prepack(b=values.T)
        else:
            fits_half = _HALF_SCALES[0] < max(values.max().item(), -values.min().item()) < _HALF_SCALES[1]
            # Zero points bring a model closer to float's predictions, but at 8 bits not measurably.
            rounded = quantize(
                values,
                bits=self.bits,
                block_size=self.block_size,
                symmetric=self.bits == 8,
                scale_dtype="float16" if fits_half else "float32",
            )
            self._packed = matmul_nbits.prepack(**rounded, compute="int8")
        if is_tied:
            self._follow(weight)

    def _follow(self, tied: Tensor) -> None:
        self.tied, self._seen = tied, _version_of(tied)

    def expect_tied_to_change(self) -> None:
        self._seen = -1

    def cast(self, dtype: torch.dtype) -> None:
        """Rounded weights serve every type as they are."""
        if dtype != self.dtype:
            exact, self.dtype = self.dense() if self.bits is None else None, dtype
            if exact is not None:
                self.assign(exact)

    def dense(self) -> Tensor:
        """The weights as the layer uses them, as a new [out, in] matrix."""
        constants = self.packed.constants
        if self.bits is None:
            return as_tensor(np.array(constants["b"].T, order="C"))
        # Row i of the identity picks out column i, exactly. A piece at a time bounds the memory.
        exact, (_, k) = matmul_nbits.prepack(**constants | {"compute": "float"}), self.shape
        pieces = [exact(np.eye(min(256, k - top), k, top, np.float32)) for top in range(0, k, 256)]
        return as_tensor(np.concatenate(pieces)).T.to(self.dtype).contiguous()

    def state(self) -> dict[str, Tensor]:
        """Exact weights are stored as Linear stores them."""
        if self.bits is None:
            return {"weight": self.dense()}
        constants = self.packed.constants
        arrays = {
            "weight": constants["b"],
            "scales": constants["scales"],
            "zero_points": constants.get("zero_points"),
        }
        form = torch.tensor([VERSION, self.bits, self.block_size, self.shape[1]], device="cpu")
        return {key: as_tensor(np.array(each)) for key, each in arrays.items() if each is not None} | {
            "format": form
        }

    def load(self, state: Mapping[str, Tensor], *, adopts: bool = False) -> None:
        """From what `state` gave, or from a float weight. Raises ValueError, and then changes nothing.

        With `adopts`, the model's parameters become the state's own tensors, so their type and tie hold.
        """
        if "format" not in state:
            weight = state["weight"]
            if adopts and weight.dtype in DTYPES and tuple(weight.shape) == self.shape:
                self.dtype = weight.dtype
            self.assign(weight, is_tied=adopts and self.tied is not None)
            return
        version, *form = state["format"].flatten().tolist() or [None]
        if version != VERSION:
            raise ValueError(f"its format has version {version}, and this kernelpick reads version {VERSION}")
        if form != [self.bits, self.block_size, self.shape[1]]:
            raise ValueError(
                f"it was saved with the bits, block_size and in_features {form}, but the layer has "
                f"{[self.bits, self.block_size, self.shape[1]]}; convert the model as the saved one was"
            )
        if missing := [key for key in ("scales", *["zero_points"] * (self.bits != 8)) if key not in state]:
            raise ValueError(f"it lacks {missing[0]}")
        if state["weight"].shape[:1] != self.shape[:1]:
            raise ValueError(
                f"expected {self.shape[0]} outputs, not the shape {tuple(state['weight'].shape)}"
            )
        given = {"b": state["weight"], "scales": state["scales"], "zero_points": state.get("zero_points")}
        try:
            self._packed = matmul_nbits.prepack(
                **given, bits=self.bits, block_size=self.block_size, k=self.shape[1], compute="int8"
            )
        except TypeError as error:
            raise ValueError(error) from None
        if adopts:
            self.tied = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shape, self.dtype, self.bits, self.block_size), (self.state(), self.tied)

    def __setstate__(self, saved: tuple[dict[str, Tensor], Tensor | None]) -> None:
        state, tied = saved
        self.load(state)
        if tied is not None:
            self._follow(tied)


def _version_of(tensor: Tensor) -> int:
    """One that was made in inference mode counts no changes."""
    return 0 if tensor.is_inference() else tensor._version
