"""Times kernelpick beside the fastest of NumPy, PyTorch and ONNX Runtime. Exits 1 if a goal is missed."""

import argparse
import sys
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import kernelpick as kp
from comparison import chart, page
from comparison.race import Result, WrongResultError
from comparison.scores import Score, name_of
from comparison.suites import SUITES

DOCS = Path(__file__).resolve().parents[2] / "docs"


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 1024, not {text!r}")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/compare", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--threads", type=_count, action="append", help="may be repeated; default: 1 and 2")
    parser.add_argument("--runs", type=_count, default=1, help="take the median of this many")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the chart, as .svg, .png or .pdf")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/speed.svg and docs/speed.md")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    if args.publish and args.suites:
        parser.error("--publish needs all the suites")
    if args.chart and not (args.chart.suffix in (".svg", ".png", ".pdf") and args.chart.parent.is_dir()):
        parser.error("--chart takes a .svg, .png or .pdf file in a folder that exists")
    return args


def _run(suite: str, threads: int) -> dict[str, Result]:
    results = {}
    torch.set_num_threads(threads)
    with threadpool_limits(threads, "blas"), kp.options(threads=threads):
        for label, make in SUITES[suite].races.items():
            try:
                result = results[label] = make().run(threads)
            except WrongResultError as error:
                sys.exit(f"{suite}, {label}: {error}")
            time, _, peer = page.in_words(result)
            print(
                f"{suite:12} {name_of(threads):10} {result.ratio:6.2f}x {peer:13} {time:>11}  {label}",
                flush=True,
            )
    return results


def _medians(runs: list[dict[str, Result]]) -> dict[str, Result]:
    """Of an even number, the lower."""
    return {label: sorted(run[label] for run in runs)[(len(runs) - 1) // 2] for label in runs[0]}


def main() -> int:
    args = _arguments()
    names, counts = dict.fromkeys(args.suites or SUITES), dict.fromkeys(args.threads or [1, 2])
    # Whole runs follow each other, so that a busy minute spoils only one figure of each median.
    runs = [{(name, n): _run(name, n) for name in names for n in counts} for _ in range(args.runs)]
    scores = [
        Score(*SUITES[name][:3], {n: _medians([run[name, n] for run in runs]) for n in counts})
        for name in names
    ]
    print("\n" + page.summary(scores))
    widest = [name for name in ("sme2", "sme", "neon", "avx512f", "avx2") if kp.cpu().has(name)]
    cpu = kp.cpu().name + (f" ({widest[0]})" if widest else "")
    if args.chart:
        chart.draw(scores, cpu, args.chart)
    if args.publish:
        chart.draw(scores, cpu, DOCS / "speed.svg")
        (DOCS / "speed.md").write_text(page.page(scores, cpu, args.runs), encoding="utf-8")
    return int(not all(score.holds(n) for score in scores for n in counts))


if __name__ == "__main__":
    sys.exit(main())
