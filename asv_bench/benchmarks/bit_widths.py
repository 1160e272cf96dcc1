"""The prepacked `matmul_nbits` at each width of weights, on the calls that asv tracks at 4 bits."""

from importlib import import_module
from typing import ClassVar

import numpy as np

from .harness import Timed
from .ops import WORKLOADS
from .workload import Call, Skip

NBITS = next(each for each in WORKLOADS if each.op == "matmul_nbits")
BITS = import_module("sampled_ops.quantized").BITS
_sample = import_module("sampled_ops.quantized.samples").matmul_nbits_sample


class BitWidths(Timed):
    version = f"1.{NBITS.version}"
    param_names: ClassVar = ["bits", "call"]
    params: ClassVar = [list(BITS), list(NBITS.calls)]
    call: Call

    def setup(self, bits: int, call: str) -> None:
        if hasattr(self, "call"):
            return
        arguments = NBITS.arguments(call)
        (m, k), n = arguments["a"].shape, len(arguments["b"])
        arguments |= _sample(np.random.default_rng(0), m, k, n, bits, arguments["block_size"])
        try:
            self.call = NBITS.bind(arguments, "prepacked")
        except ValueError as error:
            if str(error).startswith("bits must be"):
                raise Skip(f"this commit has no weights of {bits} bits") from None
            raise

    def time_call(self, bits: int, call: str) -> None:
        self.call()
