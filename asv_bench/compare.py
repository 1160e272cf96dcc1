"""`tools/asv compare`: measures two commits, and fails if the second is worse.

`asv continuous` judges by one run, and among hundreds of rows a busy machine always slows a few.
Here the rows that look worse are measured again.
"""

import argparse
import itertools
import math
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.machine import Machine
from asv.results import iter_results_for_machine_and_hash
from asv.util import human_value

# Measurements of a suspect row that must look worse, or fine. One is not enough to clear it, since noise on
# the base can hide a regression. The best times over all attempts would let one lucky sample decide.
TO_CONFIRM, TO_CLEAR = 5, 2


class Row(NamedTuple):
    """One combination of a benchmark's parameters. A value is infinite if it failed, and NaN if skipped."""

    base: float
    head: float
    unit: str

    def is_worse(self, factor: float) -> bool:
        return self.head == math.inf or self.head > factor * self.base

    def is_comparable(self) -> bool:
        return math.isfinite(self.base) and math.isfinite(self.head)


Rows = dict[str, Row]
Measure = Callable[[Sequence[str]], Rows]  # takes asv's --bench patterns


def decide(attempts: Sequence[Row], factor: float) -> Row | None:
    """The measurement that stands for a row, or None while it needs another."""
    last = attempts[-1]
    if not last.is_comparable():  # a failure is no noise, and must not be retried away
        return last
    worse = sorted((row for row in attempts if row.is_worse(factor)), key=lambda row: row.head / row.base)
    if len(worse) == TO_CONFIRM:
        return worse[len(worse) // 2]
    return last if not worse or len(attempts) - len(worse) == TO_CLEAR else None


def settle(measure: Measure, patterns: Sequence[str], factor: float) -> Rows:
    attempts = {name: [row] for name, row in measure(patterns).items()}
    while True:
        rows = {name: row for name, each in attempts.items() if (row := decide(each, factor))}
        suspects = [name for name in attempts if name not in rows]
        if not suspects:
            return rows
        print(f"\nMeasuring again what looks worse: {len(suspects)} of {len(attempts)} rows", flush=True)
        again = measure([f"^{re.escape(name)}$" for name in suspects])
        for name in suspects:
            attempts[name].append(again[name])


def report(rows: Rows, factor: float) -> int:
    """Prints the verdict, and returns the exit status."""
    worse = {name: row for name, row in rows.items() if row.is_worse(factor)}
    compared = sum(row.is_comparable() for row in rows.values())
    print()
    for name, (base, head, unit) in worse.items():
        if head == math.inf:
            print(f"failed  {name}")
        else:
            print(f"{head / base:5.2f}x  {name}: {human_value(base, unit)} -> {human_value(head, unit)}")
    if not worse and not compared:
        print("Nothing was compared: no row ran on both commits.", file=sys.stderr)
        return 2
    print(f"{compared} rows ran on both commits. Failed, or over {factor:g} times worse: {len(worse)}.")
    return 1 if worse else 0


def measure_commits(base: str, head: str, machine: str, patterns: Sequence[str]) -> Rows:
    command = [sys.executable, "-m", "asv", "run", "HASHFILE:-", "--interleave-rounds", "--record-samples"]
    command += [f"--machine={machine}", *(f"--bench={pattern}" for pattern in patterns)]
    # asv lists the benchmarks at the first commit. Its status 2 means that some failed, which the rows show.
    if subprocess.run(command, input=f"{head}\n{base}\n", text=True).returncode not in (0, 2):
        sys.exit(2)
    config = Config.load()
    benchmarks = Benchmarks.load(config, regex=list(patterns))
    before, after = (best_values(config, benchmarks, machine, commit) for commit in (base, head))
    return {name: Row(before[name][0], value, unit) for name, (value, unit) in after.items()}


def best_values(
    config: Config, benchmarks: Benchmarks, machine: str, commit: str
) -> dict[str, tuple[float, str]]:
    """The lowest sample of each selected row, with its unit."""
    python = "{}.{}".format(*sys.version_info)
    stored = iter_results_for_machine_and_hash(config.results_dir, machine, commit)
    results = next(each for each in stored if each.env_name == f"virtualenv-py{python}")
    best = {}
    for key, benchmark in benchmarks.items():
        parameters, selected = benchmark["params"], benchmarks.benchmark_selection[key]
        values = results.get_result_value(key, parameters)
        samples = results.get_result_samples(key, parameters)
        for index, combination in enumerate(itertools.product(*parameters)):
            if selected is None or index in selected:
                name = f"{key}({', '.join(combination)})" if combination else key
                value = math.inf if values[index] is None else min(samples[index] or [values[index]])
                best[name] = value, benchmark["unit"]
    return best


def commit_hash(name: str) -> str:
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"]
    found = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if found.returncode:
        raise argparse.ArgumentTypeError(f"no commit is named {name!r}")
    return found.stdout.strip()


def main() -> int:
    os.chdir(Path(__file__).parent)
    parser = argparse.ArgumentParser("tools/asv compare", description="Fails if HEAD is worse than BASE.")
    parser.add_argument("base", metavar="BASE", type=commit_hash)
    parser.add_argument("head", metavar="HEAD", type=commit_hash, nargs="?", default="HEAD")
    parser.add_argument("--factor", type=float, default=1.25, help="the ratio that fails (default: 1.25)")
    parser.add_argument("--bench", "-b", metavar="REGEX", action="append", default=[], help="only these rows")
    parser.add_argument("--machine", "-m", default=Machine.get_unique_machine_name(), help="its name")
    args = parser.parse_args()
    if not 1 < args.factor < math.inf:
        parser.error(f"--factor must be a number above 1, not {args.factor:g}")
    if args.base == args.head:
        parser.error("BASE and HEAD are the same commit; commit your changes first")
    for pattern in args.bench:
        try:
            re.compile(pattern)
        except re.error as error:
            parser.error(f"--bench {pattern!r} is no regular expression: {error}")

    def measure(patterns: Sequence[str]) -> Rows:
        return measure_commits(args.base, args.head, args.machine, patterns)

    return report(settle(measure, args.bench, args.factor), args.factor)


if __name__ == "__main__":
    sys.exit(main())
