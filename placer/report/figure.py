"""Distance maps as static figures, drawn with Matplotlib."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from placer.io.escaping import replace_control_characters
from placer.io.outputs import StrPath, write_atomically
from placer.maps.colours import GREY, Colouring
from placer.report import wording
from placer.report.paths import strip_directories
from placer.workflows.map import DistanceMap

logger = logging.getLogger(__name__)

_MISSING_GLYPH_PATTERN = "Glyph .* missing from"
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "cross": "P"}
_MAX_LABEL_COUNT = 60
"""With more queries than this, none is labelled, since the labels would cover the map."""
_MATPLOTLIB_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # dollar signs in names are literal
    "svg.fonttype": "none",  # text stays editable
    "pdf.fonttype": 42,
    "svg.hashsalt": "placer",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_METADATA_WITHOUT_DATE = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


@contextmanager
def create_figure_file(
    path: StrPath, width: float, height: float, dpi: int = 300
) -> Iterator[Figure]:
    """Yield a figure of ``width`` × ``height`` inches, then save it atomically to ``path``.

    The suffix of ``path`` selects the format. Matplotlib's warnings are logged.
    """
    with matplotlib.rc_context(_MATPLOTLIB_STYLE), write_atomically(path) as temporary_path:
        figure = Figure((width, height), dpi=dpi, layout="compressed")
        yield figure
        suffix = Path(path).suffix.lower()
        with warnings.catch_warnings(record=True) as recorded_warnings:
            warnings.filterwarnings("always", _MISSING_GLYPH_PATTERN)
            figure.savefig(
                temporary_path,
                format=suffix[1:],
                bbox_inches="tight",
                metadata=_METADATA_WITHOUT_DATE.get(suffix),
            )
    other_messages = {
        str(warning.message)
        for warning in recorded_warnings
        if not re.match(_MISSING_GLYPH_PATTERN, str(warning.message))
    }
    if suffix != ".svg" and any(
        str(warning.message) not in other_messages for warning in recorded_warnings
    ):
        logger.warning(
            f"The font lacks some characters, which are drawn as boxes in {path}. Use SVG."
        )
    for message in sorted(other_messages):
        logger.warning(message)


def write_map_figure(distance_map: DistanceMap, path: StrPath) -> None:
    """Write ``distance_map`` to ``path`` as SVG, PNG or PDF, at the width of a journal page."""
    with create_figure_file(path, 7.2, 5.4) as figure:
        axes = figure.subplots()
        draw_points(axes, distance_map.layout.coordinates, distance_map.colouring)
        _draw_queries(axes, distance_map)
        add_legend(axes, distance_map.colouring, len(distance_map.queries))
        axes.set_title(
            fill(replace_control_characters(distance_map.title), 60),
            loc="left",
            weight="bold",
            size=10,
        )
        axes.set(xlabel=distance_map.axis_titles[0], ylabel=distance_map.axis_titles[1])
        source = f"Classical MDS of DSSIM at k = {distance_map.reference.k}"
        caption = f"{distance_map.quality}\n{source}; database {distance_map.reference.version}."
        axes.annotate(
            caption, (0, 0), (0, -38), "axes fraction", "offset points", va="top", size=7.5
        )
        if unlabelled_count := _label_queries(figure, axes, distance_map):
            logger.warning(
                f"{path} has no room for the labels of {unlabelled_count:,} queries. "
                "A .html or .tsv map names them all."
            )


def draw_points(axes: Axes, coordinates: NDArray[np.float64], colouring: Colouring) -> None:
    """Draw the first two columns of ``coordinates`` on square ``axes``, styled by ``colouring``."""
    size = min(30.0, max(4.0, 400 / len(coordinates) ** 0.55))
    for group in colouring.groups:
        points = [point for point in group.points if point < len(coordinates)]
        axes.scatter(
            coordinates[points, 0],
            coordinates[points, 1],
            s=size * (0.75 if group.shape in ("square", "diamond") else 1),
            color=group.colour,
            marker=_MARKERS[group.shape],
            alpha=0.85,
            linewidths=0,
            zorder=1 if group.colour == GREY else 2,
        )
    axes.locator_params(nbins=5)
    axes.set_box_aspect(1)


def _draw_queries(axes: Axes, distance_map: DistanceMap) -> None:
    """Draw the queries as stars: black, or in their group's colour with a black edge."""
    coloured = {
        point: group.colour for group in distance_map.colouring.groups for point in group.points
    }
    fills = [
        coloured.get(point, "black")
        for point, _ in enumerate(distance_map.queries, len(distance_map.rows))
    ]
    if fills:
        x, y, _ = zip(*(query.point for query in distance_map.queries), strict=True)
        edges = ["white" if fill == "black" else "black" for fill in fills]
        size = 170 if len(fills) <= 12 else 80
        axes.scatter(x, y, size, fills, marker="*", ec=edges, lw=0.6, zorder=3)


def _label_queries(figure: Figure, axes: Axes, distance_map: DistanceMap) -> int:
    """Label each query at the nearest position free of stars and labels, with a leader line.

    Return the number of queries left without a label.
    """
    if not 0 < len(distance_map.queries) <= _MAX_LABEL_COUNT:
        return len(distance_map.queries)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH_PATTERN)  # logged when the figure is saved
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # freeze the layout that is measured below
        labels = wording.make_query_labels(
            strip_directories(query.placement for query in distance_map.queries)
        )
        size = 8 if len(labels) <= 12 else 6
        texts = [axes.text(0, 0, _truncate_label(label), size=size, zorder=4) for label in labels]
        sizes = [text.get_window_extent().padded(figure.dpi / 72).size for text in texts]
    star_radius = 7 * figure.dpi / 72  # pixels
    stars = axes.transData.transform([query.point[:2] for query in distance_map.queries])
    occupied_boxes = [Bbox([star - star_radius * 0.7, star + star_radius * 0.7]) for star in stars]
    directions = np.exp(1j * np.pi / 12 * (2 - np.arange(24))).view(float).reshape(-1, 2)
    unlabelled_count = 0
    for text, (width, height), star in zip(texts, sizes, stars, strict=True):
        for distance, direction in product(np.arange(1.3, 40), directions):
            x, y = end = star + distance * star_radius * direction
            label_box = Bbox.from_bounds(
                x - width * (direction[0] < 0), y - height / 2, width, height
            )
            if all(
                axes.bbox.contains(*corner) for corner in label_box.get_points()
            ) and not label_box.count_overlaps(occupied_boxes):
                occupied_boxes.append(label_box)
                line = axes.transData.inverted().transform(
                    [star, end, label_box.get_points().mean(0)]
                )
                axes.plot(*line[:2].T, color="0.35", lw=0.4, zorder=2.5, scalex=False, scaley=False)
                background = {
                    "boxstyle": "round,pad=0.1",
                    "fc": "white",
                    "ec": "none",
                    "alpha": 0.65,
                }
                text.set(position=line[2], ha="center", va="center", bbox=background)
                break
        else:
            text.remove()
            unlabelled_count += 1
    return unlabelled_count


def add_legend(axes: Axes, colouring: Colouring, query_count: int = 0) -> None:
    """Add a legend of the groups of ``colouring``, and of any queries, to the right of ``axes``."""
    items = [
        (
            f"{_truncate_label(group.name)} ({len(group.points):,})",
            _MARKERS[group.shape],
            group.colour,
            5.5,
        )
        for group in colouring.groups
    ]
    if query_count:
        items.append((f"query ({query_count:,})", "*", "black", 10))
    axes.legend(
        [
            Line2D([], [], ls="", marker=marker, color=colour, ms=size, mew=0)
            for _, marker, colour, size in items
        ],
        [label for label, *_ in items],
        title=_truncate_label(colouring.title),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        frameon=False,
        handletextpad=0.2,
        fontsize=8 if len(items) <= 24 else 6.5,
        labelspacing=0.5 if len(items) <= 24 else 0.3,
    )


def _truncate_label(text: str) -> str:
    """Return ``text`` on one line of at most 44 characters, with an ellipsis if truncated."""
    line = replace_control_characters(text)
    return line if len(line) <= 44 else line[:43] + "…"
