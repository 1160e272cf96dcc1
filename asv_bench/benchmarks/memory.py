"""The process's peak memory over one call of each op, prepacking included."""

from contextlib import suppress
from pathlib import Path

from .harness import OfOp, for_each_op


class _Memory(OfOp):
    version = "1"

    def setup(self, form: str, call: str) -> None:
        self.arguments = self.workload.arguments(call)
        # Linux can forget the peak so far, which making the arguments may have set.
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")

    def peakmem_call(self, form: str, call: str) -> None:
        self.workload.bind(self.arguments, form)()


globals().update(for_each_op(_Memory, lambda op: {"form": op.forms, "call": list(op.calls)}))
