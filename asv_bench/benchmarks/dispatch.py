"""The dispatcher's own cost, when the plan cache has the call and when it does not."""

from functools import partial

import kernelpick as kp

from .harness import Timed
from .workload import floats, forget_plans


class Overhead(Timed):
    """A 4 x 4 product is too short to time alone. A millisecond here is a microsecond for each call."""

    version = "1"
    param_names = ("form",)
    params = ("plain", "out", "prepacked")

    def setup(self, form: str) -> None:
        a = floats(4, 4)
        self.call = {
            "plain": partial(kp.matmul, a, a),
            "out": partial(kp.matmul, a, a, out=floats(4, 4)),
            "prepacked": partial(kp.matmul.prepack(b=a), a),
        }[form]
        self.call()

    def time_1000_calls(self, form: str) -> None:
        call = self.call
        for _ in range(1000):
            call()


class ChangingData(Timed):
    """A `data` argument that is new in every call, beside one that stays. The goal is under 1.2 times."""

    version = "1"
    param_names = ("alpha",)
    params = ("fixed", "changing")

    def setup(self, alpha: str) -> None:
        self.a = floats(4, 4)
        self.alphas = [2.0 + number * (alpha == "changing") for number in range(1000)]
        kp.gemm(self.a, self.a, alpha=2.0)

    def time_1000_calls(self, alpha: str) -> None:
        gemm, a = kp.gemm, self.a
        for each in self.alphas:
            gemm(a, a, alpha=each)


class GrowingSequence(Timed):
    """Attention's scores while decoding: one more key at each step, so each step has a new signature."""

    version = "1"
    param_names = ("plans",)
    params = ("new", "cached")

    def setup(self, plans: str) -> None:
        self.query, keys = floats(1, 64), floats(100, 64)
        self.steps = [keys[:length].T for length in range(1, 101)]
        forget_plans()
        if plans == "cached":
            self.time_100_steps(plans)

    def time_100_steps(self, plans: str) -> None:
        for keys in self.steps:
            kp.matmul(self.query, keys)
