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
        [each.title, "{}, {}".format(*each.goal), *[_verdict(each, n) for n in counts], each.peers()]
        for each in scores
        if each.goal
    ]
    return table(["Geometric mean, lowest", "Goal", *map(name_of, counts), "Fastest peers"], rows)


def time_of(result: Result) -> str:
    micro = result.seconds * 1e6
    return f"{micro / 1000:,.1f} ms" if micro >= 10_000 else f"{micro:,.{int(micro < 100)}f} us"


def _rate_of(result: Result) -> str:
    rate = result.operations / result.seconds / 1e9
    return f"{rate:.{int(rate < 10)}f}" if rate else ""


def _section(score: Score) -> str:
    first, *_ = counts = list(score.results)
    rows = [
        [
            label,
            *[f"{score.results[n][label].ratio:.2f} over {score.results[n][label].peer}" for n in counts],
            time_of(result),
            _rate_of(result),
        ]
        for label, result in score.results[first].items()
    ]
    headers = ["", *map(name_of, counts), f"Ours on {name_of(first)}", "Gop/s"]
    note = (
        ""
        if score.goal
        else "These ratios say more of the peer than of us, so they are in no mean and no chart.\n\n"
    )
    return f"## {score.title}\n\n{note}{table(headers, rows)}"


def page(scores: Sequence[Score], cpu: str, runs: int, chart: str) -> str:
    names = ("numpy", "torch", "transformers", "onnxruntime", "openvino")
    peers = ", ".join(f"{name} {version(name)}" for name in names)
    blas = " and ".join(pool["architecture"] for pool in threadpool_info() if pool.get("architecture"))
    sample = {1: "in one run", 2: "and the lower of two runs"}.get(runs, f"and the median of {runs} runs")
    head = (
        f"# Speed on {cpu}\n\n"
        f"`tools/compare --publish` wrote this page, with Python {platform.python_version()}, {peers}"
        + (f", and the BLAS kernels for {blas}" if blas else "")
        + ".\n"
        f"A ratio is the fastest peer's time over ours, {sample}.\n"
        "Products are M x K x N. [The method, and what limits each](../performance.md).\n\n"
        f"![The speed-up for each model and each suite]({chart})"
    )
    return "\n\n".join([head, summary(scores), *map(_section, scores)]) + "\n"
