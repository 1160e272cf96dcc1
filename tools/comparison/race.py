"""One piece of work, as kernelpick and its peers do it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch

from kernelpick.registry.tuning.timing import best_times

Call = Callable[[], Any]

NUMPY, TORCH, ONNX_RUNTIME, OPENVINO = "NumPy", "PyTorch", "ONNX Runtime", "OpenVINO"
SECONDS_FOR_A_MODEL = 0.1


def tensor_of(array: Any) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _doubles(result: Any) -> Any:
    return np.asarray(result.double() if isinstance(result, torch.Tensor) else result, float)


class WrongResultError(Exception):
    pass


class Result(NamedTuple):
    ratio: float  # the fastest peer's time over ours
    seconds: float
    peer: str
    operations: float


class Race(NamedTuple):
    ours: Call
    peers: dict[str, Call]
    operations: float = 0  # multiplications and additions
    seconds_a_turn: float = 0.03
    layers: int = 1  # that each call runs

    def check(self, want: Any, tolerance: float, peers_tolerance: float | None = None) -> "Race":
        """Tolerances are relative to the largest value."""
        want = _doubles(want)
        for name, call in {"kernelpick": self.ours, **self.peers}.items():
            error = np.abs(_doubles(call()) - want).max() / np.abs(want).max()
            if not error <= (peers_tolerance if peers_tolerance and name in self.peers else tolerance):
                raise WrongResultError(f"{name} is off by {error:.1e}")
        return self

    def check_direction(self, want: Any, least: float, peers_least: float | None = None) -> "Race":
        """For whole models, by the cosine."""
        want = _doubles(want).ravel()
        for name, call in {"kernelpick": self.ours, **self.peers}.items():
            got = _doubles(call()).ravel()
            cosine = got @ want / np.linalg.norm(got) / np.linalg.norm(want)
            if not cosine >= (peers_least if peers_least is not None and name in self.peers else least):
                raise WrongResultError(f"{name}'s result has a cosine of only {cosine:.5f}")
        return self

    def run(self, threads: int, quickly: bool = False) -> Result:
        # The pause lets the last one's workers stop spinning.
        rounds, pause = (7, 0) if threads == 1 else (4, 0.15)
        rounds = 2 if quickly else rounds
        calls = [self.ours, *self.peers.values()]
        ours, *theirs = best_times(calls, rounds, self.seconds_a_turn, pause)
        seconds, peer = min(zip(theirs, self.peers, strict=True))
        return Result(seconds / ours, ours / self.layers, peer, self.operations)
