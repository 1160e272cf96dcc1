"""The figures as a page of the manual."""

import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version

from threadpoolctl import threadpool_info

from comparison.race import Result
from comparison.scores import Score, name_of


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, ["---", *["--:"] * (len(headers) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdict(score: Score, threads: int) -> str:
    figures = f"{score.mean(threads):.2f}, {min(score.ratios(threads)):.2f}"
    return figures if score.holds(threads) else f"**{figures}: short**"


def summary(scores: Sequence[Score]) -> str:
    counts = list(scores[0].results)
    rows = [
        [each.title, f"{each.goal}, {each.floor}", *[_verdict(each, n) for n in counts]] for each in scores
    ]
    return table(["Geometric mean, lowest", "Goal", *map(name_of, counts)], rows)


def in_words(result: Result) -> list[str]:
    time, rate = result.seconds * 1e6, result.operations / result.seconds / 1e9
    return [f"{time:,.{int(time < 100)}f} us", f"{rate:.{int(rate < 10)}f}" if rate else "", result.peer]


def _section(score: Score) -> str:
    first, *_ = counts = list(score.results)
    rows = [
        [label, *[f"{score.results[n][label].ratio:.2f}" for n in counts], *in_words(result)]
        for label, result in score.results[first].items()
    ]
    headers = ["", *map(name_of, counts), f"Ours on {first}", "Gop/s", "Fastest peer"]
    return f"## {score.title}\n\n{table(headers, rows)}"


def page(scores: Sequence[Score], cpu: str, runs: int) -> str:
    peers = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "onnxruntime"))
    blas = " and ".join(pool["architecture"] for pool in threadpool_info() if pool.get("architecture"))
    head = (
        "# Speed beside the peers\n\n"
        f"`tools/compare --publish` wrote this page on {cpu},\n"
        f"with Python {platform.python_version()}, {peers}"
        + (f", and the BLAS kernels for {blas}" if blas else "")
        + ".\n"
        f"A ratio is the fastest peer's time over ours, and the median of {runs} runs.\n"
        "Products are M x K x N. [The method, and what limits each](performance.md)."
    )
    return "\n\n".join([head, summary(scores), *map(_section, scores)]) + "\n"
