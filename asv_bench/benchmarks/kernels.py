"""Each op's time, on every kernel in the registry and on the dispatcher's own choice."""

import ast
import json
from pathlib import Path

from .harness import OfOp, Timed, for_each_op
from .workload import AUTO, Call, Workload

LISTING = Path(__file__).parents[1] / ".asv/results/benchmarks.json"


def kernel_names(workload: Workload) -> list[str]:
    """The kernels that asv has listed already, in that order, and then this commit's others.

    asv lists the parameters at one commit, and asks every commit for a row by its number. With the kernel
    as the first parameter, and names only ever added at the end, a number means the same row in all.
    """
    listing = json.loads(LISTING.read_text(encoding="utf-8")) if LISTING.exists() else {}
    entry = listing.get(f"kernels.{workload.name}.time_call")
    listed = [ast.literal_eval(name) for name in entry["params"][0]] if entry else []
    return list(dict.fromkeys([*listed, AUTO, *sorted(workload.kernels)]))


class _Kernels(Timed, OfOp):
    version = "1"
    call: Call

    def setup(self, kernel: str, form: str, call: str) -> None:
        if not hasattr(self, "call"):
            self.call = self.workload.on_kernel(kernel, call, form)

    def time_call(self, kernel: str, form: str, call: str) -> None:
        self.call()


globals().update(
    for_each_op(_Kernels, lambda op: {"kernel": kernel_names(op), "form": op.forms, "call": list(op.calls)})
)
