"""The pictures of docs/benchmarks.md and the README."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from placer.classify.results import Placement, Point
from placer.maps import colours
from placer.report.figure import add_legend, create_figure_file, draw_points
from placer.store.reference import Reference
from scripts.benchmarks.paper.data import PublishedMap


def draw_comparison(
    published: PublishedMap,
    coordinates: NDArray[np.float64],
    quality: str,
    highlighted: Sequence[int],
    path: Path,
) -> None:
    """Draw the ``published`` map beside placer's ``coordinates``, circling ``highlighted``."""
    colouring = colours.colour_by_category(published.title, published.groups)
    with create_figure_file(path, 8.6, 3.6, dpi=110) as figure:
        panels = figure.subplots(1, 2)
        for axes, points, title in zip(
            panels,
            (published.coordinates, coordinates),
            ("Kari et al. 2015", "placer"),
            strict=True,
        ):
            draw_points(axes, points, colouring)
            x, y = points[list(highlighted), :2].T
            axes.scatter(x, y, 90, facecolors="none", edgecolors="black", zorder=3)
            axes.set_title(title, loc="left", weight="bold", size=10)
        panels[1].set_title(quality, loc="right", size=7.5)
        add_legend(panels[1], colouring)


def draw_haemoproteus(
    reference: Reference,
    groups: Sequence[str],
    oriented: Placement,
    deposited: Placement,
    path: Path,
) -> None:
    """Draw the query's position and neighbours, both ``oriented`` and as ``deposited``."""
    assert reference.map and oriented.map and deposited.map
    colouring = colours.colour_by_category("", [group.capitalize() for group in groups])
    with create_figure_file(path, 10.4, 4.5, dpi=130) as figure:
        panels = figure.subplot_mosaic([["map", "oriented"], ["map", "deposited"]])
        axes = panels["map"]
        draw_points(axes, reference.map.coordinates, colouring)
        _draw_query(axes, oriented.map, "query, as placer orients it", "black", 22)
        _draw_query(axes, deposited.map, "query as deposited", "white", -34)
        variance_fractions = reference.map.variance_explained
        axes.set_xlabel(f"Axis 1 ({variance_fractions[0]:.0%} of variance)")
        axes.set_ylabel(f"Axis 2 ({variance_fractions[1]:.0%})")
        axes.set_title(f"{len(reference)} protists; Stress-1 {reference.map.stress:.2f}", size=9)
        add_legend(axes, colouring)
        colour_of = {row: group.colour for group in colouring.groups for row in group.points}
        _draw_neighbours(panels["oriented"], oriented, colour_of, "Nearest, as placer orients it")
        _draw_neighbours(panels["deposited"], deposited, colour_of, "Nearest by DSSIM as deposited")
        panels["deposited"].set_xlabel("DSSIM")
        order = next((call.name for call in oriented.lineage if call.rank == "order"), "no order")
        title = f"Haemoproteus sp. jb1.JA27, left out of the reference, is placed in {order}"
        figure.suptitle(title, weight="bold", size=11)


def _draw_query(axes: Axes, point: Point, label: str, colour: str, offset_points: int) -> None:
    axes.scatter(point.x, point.y, 190, colour, marker="*", edgecolors="black", lw=0.8, zorder=3)
    axes.annotate(
        label,
        point[:2],
        (10 if offset_points > 0 else 0, offset_points),
        textcoords="offset points",
        ha="right" if offset_points > 0 else "left",
        arrowprops={"arrowstyle": "-", "lw": 0.6, "shrinkB": 6},
    )


def _draw_neighbours(
    axes: Axes, placement: Placement, colour_of: dict[int, str], title: str
) -> None:
    relatives = placement.neighbours[:4]
    bars = axes.barh(
        range(len(relatives)),
        [relative.dssim or 0 for relative in relatives],
        0.28,
        color=[colour_of[relative.row] for relative in relatives],
    )
    axes.bar_label(bars, fmt="%.3f", padding=3, size=8)
    for height, relative in enumerate(relatives):
        axes.text(0.008, height - 0.2, relative.organism, size=8, va="bottom")
    axes.set(xlim=(0, 1), ylim=(len(relatives) - 0.6, -0.8), yticks=[])
    axes.set_title(title, loc="left", size=9, weight="bold")
