"""Write a distance map in the format given by the file's suffix."""

from itertools import chain, repeat
from pathlib import Path

from placer.errors import UsageError
from placer.io.escaping import write_row
from placer.io.outputs import StrPath, open_text_output
from placer.report import wording
from placer.workflows.map import DistanceMap
from placer.workflows.placement_source import check_sources_not_overwritten

MAP_SUFFIXES = (".html", ".svg", ".png", ".pdf", ".tsv")
MAP_COLUMNS = (
    *("id", "x", "y", "z", "kind", "organism", "group"),
    *("stress_1", "variance_x", "variance_y", "variance_z", "database"),
)


def validate_map_suffix(path: StrPath) -> str:
    """Return the lower-case suffix of ``path``, or raise ``UsageError`` if it is unsupported."""
    suffix = Path(path).suffix.lower()
    if suffix not in MAP_SUFFIXES:
        raise UsageError(f"Cannot tell a format from {path}. End it in {', '.join(MAP_SUFFIXES)}.")
    return suffix


def write_map(chart: DistanceMap, path: StrPath, *, light: bool = False) -> None:
    """Write the map ``chart`` to ``path`` as HTML, SVG, PNG, PDF or TSV.

    ``light`` omits the CGR images and pairwise distances from an HTML page.
    """
    suffix = validate_map_suffix(path)
    check_sources_not_overwritten(
        path, (query.placement for query in chart.queries), chart.reference.path
    )
    if suffix == ".tsv":
        _write_coordinates(chart, path)
    elif suffix == ".html":
        from placer.report.map_page import write_map_page

        write_map_page(chart, path, light=light)
    else:
        from placer.report.figure import write_map_figure

        write_map_figure(chart, path)


def _write_coordinates(distance_map: DistanceMap, path: StrPath) -> None:
    """Write a TSV row of ``MAP_COLUMNS`` for each reference and query of ``distance_map``."""
    reference, layout = distance_map.reference, distance_map.layout
    genomes = [
        (reference.ids[row], point, "reference", reference.organisms[row])
        for row, point in zip(distance_map.rows, layout.coordinates, strict=True)
    ]
    labels = wording.make_query_labels([query.placement for query in distance_map.queries])
    queries = [
        (label, query.point, "query", query.placement.organism)
        for label, query in zip(labels, distance_map.queries, strict=True)
    ]
    groups = chain(distance_map.colouring.values, repeat(None))
    quality = [round(float(value), 6) for value in (layout.stress, *layout.variance_explained[:3])]
    with open_text_output(path) as stream:
        write_row(stream, MAP_COLUMNS)
        for name, point, *kind_and_organism in (*genomes, *queries):
            position = [round(float(value), 6) for value in point]
            write_row(
                stream,
                [name, *position, *kind_and_organism, next(groups), *quality, reference.version],
            )
