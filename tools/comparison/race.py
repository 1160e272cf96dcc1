"""One piece of work, as kernelpick and its peers do it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from kernelpick.registry.tuning.timing import take_turns

Call = Callable[[], Any]

NUMPY, TORCH, ONNX_RUNTIME = "NumPy", "PyTorch", "ONNX Runtime"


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

    def check(self, want: Any, tolerance: float, peers_tolerance: float | None = None) -> "Race":
        """Tolerances are relative to the largest value."""
        want = np.asarray(want, float)
        for name, call in {"kernelpick": self.ours, **self.peers}.items():
            got = call()
            got = got.double() if isinstance(got, torch.Tensor) else got  # NumPy cannot view a bfloat16 one
            error = np.abs(np.asarray(got, float) - want).max() / np.abs(want).max()
            if not error <= (peers_tolerance if peers_tolerance and name in self.peers else tolerance):
                raise WrongResultError(f"{name} is off by {error:.1e}")
        return self

    def run(self, threads: int, quickly: bool = False) -> Result:
        # The pause lets the last one's workers stop spinning.
        rounds, pause = (7, 0) if threads == 1 else (4, 0.15)
        rounds = 2 if quickly else rounds
        calls = [self.ours, *self.peers.values()]
        turns = list(take_turns(calls, rounds, self.seconds_a_turn, pause))
        ours, *theirs = (min(turns[place :: len(calls)]) for place in range(len(calls)))
        seconds, peer = min(zip(theirs, self.peers, strict=True))
        return Result(seconds / ours, ours, peer, self.operations)
