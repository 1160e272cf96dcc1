"""The time to pack each op's weights, in the layout that the dispatcher chooses."""

from .harness import OfOp, Timed, for_each_op
from .workload import Arguments


class _Prepack(Timed, OfOp):
    version = "1"
    arguments: Arguments

    def setup(self, call: str) -> None:
        if not hasattr(self, "arguments"):
            self.arguments = self.workload.arguments(call)

    def time_prepack(self, call: str) -> None:
        self.workload.prepack(self.arguments)


globals().update(for_each_op(_Prepack, lambda op: {"call": list(op.calls) if op.constants else []}))
