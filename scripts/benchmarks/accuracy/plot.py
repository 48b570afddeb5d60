"""The calibration plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from placer.classify import DEFAULT_MIN_CONFIDENCE
from scripts.benchmarks.accuracy.answers import GradedCall
from scripts.benchmarks.accuracy.honesty import ResultsByCondition, select_calls
from scripts.benchmarks.accuracy.scoring import compute_binomial_interval

PLOTTED_RANKS = ("phylum", "class", "order", "family", "genus", "species")
_BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.85, 0.95)
_MIN_CALLS_PER_BIN = 20
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"))


def _plot_curve(
    axes: Axes, calls: Sequence[GradedCall], name: str, colour: str, marker: str
) -> None:
    """Draw the accuracy of ``calls`` by confidence bin on ``axes``, with 95% intervals."""
    confidences = np.array([call.confidence for call in calls])
    is_correct = np.array([call.is_correct for call in calls], bool)
    bins = np.digitize(confidences, _BIN_EDGES)
    bin_masks = [bins == index for index in np.flatnonzero(np.bincount(bins) >= _MIN_CALLS_PER_BIN)]
    x = [confidences[group].mean() for group in bin_masks]
    intervals = [
        compute_binomial_interval(int(is_correct[mask].sum()), int(mask.sum()))
        for mask in bin_masks
    ]
    axes.vlines(x, *np.reshape(intervals, (-1, 2)).T, color=colour, linewidth=0.8, alpha=0.6)
    y = [is_correct[group].mean() for group in bin_masks]
    axes.plot(x, y, color=colour, marker=marker, markersize=4, linewidth=1.2, label=name)


def plot_calibration(results_by_condition: ResultsByCondition, path: Path) -> None:
    """Write a plot of accuracy against confidence to ``path``, by rank and condition."""
    figure = Figure(figsize=(9, 6.6), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey=True)
    for axes, rank in zip(grid.flat, PLOTTED_RANKS, strict=True):
        axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        axes.axvline(DEFAULT_MIN_CONFIDENCE, color="0.6", linewidth=0.8, linestyle=":")
        for (name, results), style in zip(results_by_condition.items(), _STYLES, strict=False):
            if any(rank in result.represented_ranks for result in results):
                _plot_curve(axes, select_calls(results, rank), name, *style)
        axes.set(title=rank, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("stated confidence")
    figure.supylabel("share of calls that are right")
    entries = grid[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(_STYLES), frameon=False)
    figure.savefig(path, dpi=130)
