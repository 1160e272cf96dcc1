"""Times kernelpick beside NumPy, PyTorch, ONNX Runtime and OpenVINO. Exits 1 if a goal is missed."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import kernelpick as kp
from comparison import chart, page, sweep
from comparison.race import Result, WrongResultError
from comparison.scores import Score, name_of
from comparison.suites import SUITES

PAGES = Path(__file__).resolve().parents[2] / "docs" / "speed"


def _number(text: str, least: int = 1, most: int = 1024) -> int:
    if not text.isdecimal() or not least <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"expected a number from {least} to {most:,}, not {text!r}")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/compare", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--threads", type=_number, action="append", help="may be repeated; default: 1 and 2")
    parser.add_argument("--runs", type=_number, default=1, help="take the median of this many")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the chart, as .svg, .png or .pdf")
    parser.add_argument(
        "--publish",
        metavar="MACHINE",
        help="write a page and a chart in docs/speed/, for a name such as 'Zen 5'",
    )
    ops = ", ".join(dict.fromkeys(sweep.OPS))
    parser.add_argument(
        "--sweep",
        type=lambda text: _number(text, most=10**6),
        metavar="CALLS",
        help=f"race so many random calls in place of the suites; a SUITE is then one of {ops}",
    )
    parser.add_argument("--seed", type=lambda text: _number(text, 0, 2**32), help="of the sweep; default: 0")
    args = parser.parse_args()
    known = dict.fromkeys(sweep.OPS if args.sweep else SUITES)
    if unknown := set(args.names) - set(known):
        parser.error(
            f"there is no {'op' if args.sweep else 'suite'} {min(unknown)!r}; choose from {', '.join(known)}"
        )
    if args.sweep and (args.publish or args.chart or args.runs > 1):
        parser.error("--sweep does not go with --publish, --chart or --runs")
    if args.seed is not None and not args.sweep:
        parser.error("--seed needs --sweep")
    if args.publish is not None and not re.fullmatch(r"\w[\w -]*", args.publish):
        parser.error("--publish takes a name of letters, digits, spaces and hyphens")
    if args.publish and args.names:
        parser.error("--publish needs all the suites")
    if args.chart and not (args.chart.suffix in (".svg", ".png", ".pdf") and args.chart.parent.is_dir()):
        parser.error("--chart takes a .svg, .png or .pdf file in a folder that exists")
    args.names, args.threads = dict.fromkeys(args.names or known), dict.fromkeys(args.threads or [1, 2])
    return args


@contextmanager
def _on(threads: int) -> Iterator[None]:
    torch.set_num_threads(threads)
    with threadpool_limits(threads, "blas"), kp.options(threads=threads):
        yield


def _run(suite: str, threads: int) -> dict[str, Result]:
    results = {}
    for label, make in SUITES[suite].races.items():
        try:
            with _on(threads):
                result = results[label] = make().run(threads)
        except WrongResultError as error:
            sys.exit(f"{suite}, {label}: {error}")
        time = page.time_of(result)
        print(
            f"{suite:16} {name_of(threads):10} {result.ratio:6.2f}x {result.peer:13} {time:>11}  {label}",
            flush=True,
        )
    return results


def _medians(runs: list[dict[str, Result]]) -> dict[str, Result]:
    """Of an even number, the lower."""
    return {label: sorted(run[label] for run in runs)[(len(runs) - 1) // 2] for label in runs[0]}


def _compare(args: argparse.Namespace) -> bool:
    # Whole runs follow each other, so that a busy minute spoils only one figure of each median.
    runs = [{(name, n): _run(name, n) for name in args.names for n in args.threads} for _ in range(args.runs)]
    scores = []
    for name in args.names:
        suite, results = SUITES[name], {n: _medians([run[name, n] for run in runs]) for n in args.threads}
        scores.append(Score(suite.title, suite.goal, suite.leads, results))
    print("\n" + page.summary(scores))
    widest = [name for name in ("sme2", "sme", "neon", "avx512f", "avx2") if kp.cpu().has(name)]
    details = ", ".join(filter(None, [args.publish, *widest[:1]]))
    cpu = kp.cpu().name + (f" ({details})" if details else "")
    if args.chart:
        chart.draw(scores, cpu, args.chart)
    if args.publish:
        stem = args.publish.lower().replace(" ", "-")
        PAGES.mkdir(exist_ok=True)
        chart.draw(scores, cpu, PAGES / f"{stem}.svg")
        (PAGES / f"{stem}.md").write_text(page.page(scores, cpu, args.runs, f"{stem}.svg"), encoding="utf-8")
    return all(score.holds(n) for score in scores for n in args.threads)


def _sweep(args: argparse.Namespace, threads: int) -> bool:
    print(f"\nOn {name_of(threads)}, the calls that are slower than the fastest peer:")
    try:
        with _on(threads):
            return sweep.sweep(args.sweep, args.seed or 0, args.names, threads)
    except WrongResultError as error:
        sys.exit(str(error))


def main() -> int:
    args = _arguments()
    verdicts = [_sweep(args, threads) for threads in args.threads] if args.sweep else [_compare(args)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
