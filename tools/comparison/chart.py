"""The README's chart: a bar for each suite and number of threads, and a dot for each race."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from comparison.scores import Score, name_of

_LEFT, _RIGHT = 0.7, 5  # a ratio past these stands at the edge
_COLOURS = ["#2a6fb0", "#8fbde3", "#b9b9b9"]


def draw(scores: Sequence[Score], cpu: str, path: Path) -> None:
    counts = list(scores[0].results)
    figure = Figure((8, 1.3 + 0.19 * len(scores) * len(counts)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(counts)
    for place, threads in enumerate(counts):
        for row, score in enumerate(scores):
            y, mean = row - 0.4 + (place + 0.5) * height, score.mean(threads)
            label = None if row else name_of(threads)
            axes.barh(y, min(mean, _RIGHT) - 1, height, 1, color=_COLOURS[place % len(_COLOURS)], label=label)
            dots = [min(max(ratio, _LEFT), _RIGHT) for ratio in score.ratios(threads)]
            axes.plot(dots, [y] * len(dots), ".", color="#e08a1e", markersize=4, clip_on=False)
            axes.text(_RIGHT * 1.03, y, f"{mean:.2f}" if mean < 10 else f"{mean:.1f}", va="center", size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(_LEFT, _RIGHT), ylim=(len(scores) - 0.4, -0.6))
    axes.set_xticks([0.8, 1, 1.5, 2, 3, _RIGHT], ["0.8", "1", "1.5", "2", "3", f"{_RIGHT} or more"])
    axes.set_yticks(range(len(scores)), [score.title for score in scores])
    axes.minorticks_off()
    axes.tick_params("y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_xlabel(
        "The fastest peer's time over ours. Bars are geometric means, and dots single shapes.", size=9
    )
    axes.set_title(f"Beside NumPy, PyTorch and ONNX Runtime, on {cpu}", size=10, parse_math=False)
    axes.legend(loc="upper right", frameon=False, fontsize=9)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kernelpick", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
