"""Components that the HTML pages share: template rendering, tables, plot data and images."""

import base64
import io
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from placer import __version__
from placer.classify.results import Placement
from placer.io.identifiers import is_accession
from placer.io.outputs import StrPath, open_text_output
from placer.maps.cgr import PackedImages, unpack_pixels
from placer.report import wording
from placer.sequence.records import Columns, Taxon
from placer.store.reference import Reference
from placer.workflows.map import DistanceMap

PageData = dict[str, Any]
"""Values that are passed to the page's script as JSON."""

_PALETTE_BY_BIT_DEPTH = {
    bit_depth: np.linspace(255, 0, 2**bit_depth).astype(np.uint8).repeat(3).tobytes()
    for bit_depth in (1, 2)
}
"""RGB grey levels, from white to black."""


class Cell(NamedTuple):
    text: str = ""
    sort_key: float | None = None
    """The number to sort by; None to sort by ``text``."""


class Column(NamedTuple):
    heading: str
    css_class: str
    """A class in style.css. A column of class ``tags`` displays each entry's tags."""
    cells: list[Cell]


class Entry(NamedTuple):
    """A table row's searchable id, names, tags and file name, and the remarks beneath it."""

    id: str
    names: list[str]
    tags: list[str]
    remarks: Sequence[str] = ()
    source: str = ""


class HtmlTable(NamedTuple):
    """The table that listing.html renders. ``tag_label`` says what the tags are, as in "status"."""

    entries: list[Entry]
    columns: list[Column]
    tag_label: str

    @classmethod
    def from_columns(
        cls, entries: list[Entry], columns: Iterable[Column], tag_label: str
    ) -> HtmlTable:
        """Return a table with a column of row numbers, then the ``columns`` that are not blank."""
        row_numbers = [Cell(f"{number:,}", number) for number in range(1, len(entries) + 1)]
        non_blank_columns = [
            column for column in columns if any(cell.text for cell in column.cells)
        ]
        return cls(entries, [Column("#", "number", row_numbers), *non_blank_columns], tag_label)

    def serialize_entries(self) -> list[PageData]:
        """Return the entries in the form that ``createSearch`` in common.js takes."""
        return [
            {"id": id, "names": [*names, source] if source else names, "tags": tags}
            for id, names, tags, _, source in self.entries
        ]


@cache
def _create_environment() -> jinja2.Environment:
    """Return the template environment, which is reused so that each template compiles once."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("placer.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def write_page(
    template: str, path: StrPath, data: PageData, bulk_data: PageData | None = None, **context: Any
) -> None:
    """Render ``template`` with ``context`` to ``path``, escaping every value.

    The page's script can read ``data`` at once, and ``bulk_data`` when the whole file has loaded.
    """
    page = (
        _create_environment()
        .get_template(template)
        .generate(context, data=data, bulk=bulk_data, version=__version__, wording=wording)
    )
    with open_text_output(path) as stream:
        stream.writelines(page)


def get_search_names(placement: Placement) -> list[str]:
    """Return the distinct declared, matched and called names of ``placement``."""
    names = [placement.organism, *(match.species for match in placement.matches)]
    return list(dict.fromkeys(filter(None, names + [call.name for call in placement.lineage])))


def serialize_genomes(
    reference: Reference, rows: Sequence[int], extras: Mapping[int, Columns]
) -> PageData:
    """Return the ids, organisms and lineages of ``rows`` as parallel lists.

    Lineages are stored as a tree: ``leafNodes`` indexes ``names``, ``ranks`` and ``parents``.
    ``extras`` gives the user-defined columns to include, by row.
    """
    nodes: dict[tuple[int, Taxon], int] = {}
    leaf_nodes = []
    for row in rows:
        node = -1
        for taxon in reference.lineages[row]:
            node = nodes.setdefault((node, taxon), len(nodes))
        leaf_nodes.append(node)
    ids = [reference.ids[row] for row in rows]
    return {
        "ids": ids,
        "organisms": [reference.organisms[row] for row in rows],
        "isAccession": [int(is_accession(id)) for id in ids],
        "extras": {index: extras[row] for index, row in enumerate(rows) if extras.get(row)},
        "leafNodes": leaf_nodes,
        "names": [taxon.name for _, taxon in nodes],
        "ranks": [taxon.rank or "" for _, taxon in nodes],
        "parents": [parent for parent, _ in nodes],
    }


def serialize_plot(distance_map: DistanceMap, axis_count: int, decimals: int = 4) -> PageData:
    """Return the legend of ``distance_map`` and its coordinates, shaped (axis_count, points).

    Coordinates are rounded to ``decimals`` places.
    """
    axes = distance_map.layout.coordinates[:, :axis_count].T.tolist()
    return {
        "title": distance_map.title,
        "quality": distance_map.quality,
        "axes": distance_map.axis_titles,
        "coordinates": [[round(value, decimals) for value in axis] for axis in axes],
        "legend": distance_map.colouring.title,
        "groups": [group._asdict() for group in distance_map.colouring.groups],
    }


def encode_cgr_png(image: PackedImages, max_side: int | None = None) -> str:
    """Return the CGR ``image`` as a Base64-encoded PNG.

    An image over ``max_side`` pixels wide is downscaled, with k-mer density in four grey levels.
    """
    levels, bit_depth = unpack_pixels(image).view(np.uint8), 1
    if max_side and max_side < len(levels):
        factor = len(levels) // max_side
        column_counts = levels.reshape(max_side, factor, -1).sum(axis=1, dtype=np.uint8)
        counts = column_counts.reshape(max_side, -1, factor) @ np.ones(factor, np.float32)
        max_count = max(1, np.sort(counts, axis=None)[counts.size * 99 // 100])
        levels, bit_depth = np.rint(3 * np.minimum(counts / max_count, 1)).astype(np.uint8), 2
    png_image = Image.fromarray(levels)
    png_image.putpalette(_PALETTE_BY_BIT_DEPTH[bit_depth])
    buffer = io.BytesIO()
    # The pixels are nearly random, so LZ77 matching costs time and saves no space.
    png_image.save(buffer, "PNG", bits=bit_depth, compress_type=zlib.Z_HUFFMAN_ONLY)
    return base64.b64encode(buffer.getvalue()).decode()
