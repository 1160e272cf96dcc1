"""The time from a new process to a first answer."""

from .harness import Timed


class Import(Timed):
    version = "1"
    warmup_time = 0

    def timeraw_cpu(self) -> str:
        return "import kernelpick; kernelpick.cpu()"

    def timeraw_first_call(self) -> tuple[str, str]:
        """NumPy's own import is left out."""
        return "import kernelpick; kernelpick.matmul(a, a)", "import numpy; a = numpy.ones((4, 4), 'float32')"
