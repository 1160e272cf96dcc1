"""What the families' sample calls are made with.

A family's samples.py has three functions for each op:
- `<op>_sample(random, m, k, n)` is an ordinary call with `m` rows, a depth of `k` and a width of `n`. The
  hardening tests, the soak tests, the comparison and SME's first-use check ask for it at their own sizes.
- `<op>_workloads(random)` yields such calls at the sizes that `tune` times. asv tracks the first four.
- `<op>_cases(random)` yields the awkward calls that `verify` runs.

asv makes the checkout's calls on older commits too, so those files import only NumPy and, by relative names,
modules that do the same.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Call = dict[str, Any]

_INPUTS = ("a", "q", "x", "router_logits", "skip")


def split(call: Call) -> tuple[Call, Call]:
    """The arguments that a model gives anew in each call, and its constants."""
    inputs = {name: value for name, value in call.items() if name in _INPUTS}
    return inputs, {name: value for name, value in call.items() if name not in inputs}


def normal(random: "np.random.Generator", *shape: int) -> NDArray[Any]:
    return random.standard_normal(shape, np.float32)


def octets(random: "np.random.Generator", *shape: int) -> NDArray[Any]:
    return random.integers(0, 256, shape, np.uint8)
