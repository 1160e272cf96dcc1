"""From an op's contests to its winners."""

from kernelpick.registry.ops.op import Op
from kernelpick.registry.selection.selector import Winner
from kernelpick.registry.tuning.contest import Contest
from kernelpick.registry.tuning.report import Ranking, Timing
from kernelpick.registry.verification import verify


class Judge:
    """A kernel that failed on one call wins none. One that would win must pass `verify` first."""

    def __init__(self, op: Op) -> None:
        self._op, self._verified = op, set[str]()
        self.faults: dict[str, str] = {}

    def note_faults(self, contest: Contest) -> None:
        for kernel, cause in contest.failed.items():
            self.faults.setdefault(kernel, f"on another call, {cause}")

    def winner(self, contest: Contest) -> Winner | None:
        default, seconds = contest.default, contest.seconds
        hopefuls = sorted(contest.faster, key=seconds.__getitem__)
        if default in contest.failed:  # any sound kernel is better than that
            hopefuls += contest.standing()
        kernel = next(filter(self._is_sound, hopefuls), None)
        if kernel is None or default is None:
            return None
        speedup = round(seconds[default] / seconds[kernel], 3) if default in seconds else None
        also = [each for each in dict.fromkeys(hopefuls) if each != kernel and self._is_sound(each)]
        return Winner(kernel, default, speedup, tuple(also))

    def _is_sound(self, kernel: str) -> bool:
        if kernel not in self.faults and kernel not in self._verified:
            self._verified.add(kernel)
            (verdict,) = verify(self._op, kernel).kernels
            if verdict.status != "passed":
                self.faults[kernel] = f"in verify, {verdict.reason}"
        return kernel not in self.faults

    def ranking(self, contest: Contest, winner: Winner | None) -> Ranking:
        timings = []
        for name in sorted(contest.order, key=lambda name: contest.seconds.get(name, float("inf"))):
            if cause := contest.failed.get(name) or self.faults.get(name):
                timings.append(Timing(name, "failed", reason=cause))
            elif name in contest.declined:
                timings.append(Timing(name, "declined"))
            else:
                timings.append(Timing(name, "timed", contest.seconds[name]))
        if winner:
            reason = winner.reason
        elif contest.default is None:
            reason = "every kernel declined"
        elif contest.default in contest.failed:
            reason = f"{contest.default} failed, and no sound kernel can take its place"
        else:
            reason = f"{contest.default} stays: no sound kernel is faster beyond the noise"
        return Ranking(self._op.name, contest.call.label, winner and winner.kernel, reason, tuple(timings))
