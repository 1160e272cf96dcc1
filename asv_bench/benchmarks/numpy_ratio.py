"""Each op's time over NumPy's. Lower is better, as asv expects of every result."""

from timeit import timeit

from .harness import OfOp, for_each_op

TURNS = 15


class _Ratio(OfOp):
    version = "1"
    unit = "times NumPy's time"

    def setup(self, form: str, call: str) -> None:
        arguments = self.workload.arguments(call)
        self.ours, self.numpys = self.workload.bind(arguments, form), self.workload.by_numpy(**arguments)

    def track_ratio(self, form: str, call: str) -> float:
        # Taking turns gives both the same share of the machine's other work.
        turns = [(timeit(self.ours, number=2), timeit(self.numpys, number=2)) for _ in range(TURNS)]
        return min(ours for ours, _ in turns) / min(numpys for _, numpys in turns)


globals().update(for_each_op(_Ratio, lambda op: {"form": op.forms, "call": list(op.calls)}))
