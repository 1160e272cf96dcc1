"""The README's chart: whole models one by one, and then the suites of single ops. Each row names its peer."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from comparison.scores import Score, name_of

_LEFT, _RIGHT = 0.7, 4  # a ratio past these stands at the edge
_COLOURS = ["#2a6fb0", "#8fbde3", "#b9b9b9"]


class Row(NamedTuple):
    label: str
    peers: str = ""
    ratios: Sequence[Sequence[float]] = ()  # for each number of threads; none in a heading


def _rows(scores: Sequence[Score]) -> Iterator[Row]:
    for score in scores:
        if score.leads:
            yield Row(score.title)
            for label in next(iter(score.results.values())):
                yield Row(label, score.peers(label), [[each[label].ratio] for each in score.results.values()])
    if others := [score for score in scores if score.goal and not score.leads]:
        yield Row("Calls on arrays")
        yield from (Row(each.title, each.peers(), [*map(each.ratios, each.results)]) for each in others)


def draw(scores: Sequence[Score], cpu: str, path: Path) -> None:
    counts, rows = list(scores[0].results), list(_rows(scores))
    figure = Figure((5.5, 0.5 + 0.26 * len(rows)))
    axes, height = figure.subplots(), 0.8 / len(counts)
    for number, row in enumerate(rows):
        means = [geometric_mean(each) for each in row.ratios]
        for place, (mean, ratios) in enumerate(zip(means, row.ratios, strict=True)):
            y, label = number - 0.4 + (place + 0.5) * height, name_of(counts[place]) if number == 1 else None
            axes.barh(
                y,
                min(max(mean, _LEFT), _RIGHT) - 1,
                height,
                1,
                color=_COLOURS[place % len(_COLOURS)],
                label=label,
            )
            dots = [min(max(ratio, _LEFT), _RIGHT) for ratio in ratios if len(ratios) > 1]
            axes.plot(dots, [y] * len(dots), ".", color="#e08a1e", markersize=3, clip_on=False)
        if means:
            figures = ", ".join(f"{mean:.2f}" for mean in means)
            axes.text(_RIGHT * 1.04, number, f"{figures}  over {row.peers}", va="center", size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(_LEFT, _RIGHT), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xticks([0.8, 1, 1.5, 2, 3, _RIGHT], ["0.8", "1", "1.5", "2", "3", f"{_RIGHT}+"])
    axes.set_yticks(range(len(rows)), [row.label.replace("`", "") for row in rows], size=8.5)
    for text, row in zip(axes.get_yticklabels(), rows, strict=True):
        text.set_fontweight("normal" if row.ratios else "bold")
    axes.minorticks_off()
    axes.tick_params("y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_xlabel(
        "The fastest peer's time over ours.\nWhere dots show single shapes, the bar is their geometric mean.",
        size=9,
    )
    axes.set_title(f"Speed-up over the fastest peer, on {cpu}", size=11, parse_math=False)
    if rows:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 0), frameon=False, fontsize=9, ncols=len(counts))
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kernelpick", "svg.fonttype": "none"}):
        figure.savefig(
            path,
            bbox_inches="tight",
            metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None,
        )
