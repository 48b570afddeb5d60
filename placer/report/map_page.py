"""A distance map as an interactive HTML page, in 2D and 3D."""

import base64
import zlib

import numpy as np
from numpy.typing import NDArray

from placer import __version__
from placer.io.outputs import StrPath
from placer.report import page, wording
from placer.report.paths import strip_directories
from placer.workflows.map import DistanceMap

MAX_GENOMES_WITH_BULK_DATA = 8_000
"""With more genomes than this, images and distances are omitted to limit the file size."""

_COORDINATE_DECIMALS = 6
"""As in the TSV of a map, so that a card shows the same numbers."""
_MAX_FULL_SIZE_IMAGES = 1_000
_THUMBNAIL_SIDE_PIXELS = 64


def write_map_page(distance_map: DistanceMap, path: StrPath, *, light: bool = False) -> None:
    """Write ``distance_map`` to ``path`` as one offline HTML file.

    ``light`` omits the CGR images and pairwise distances.
    """
    reference, rows = distance_map.reference, distance_map.rows
    placements = strip_directories(query.placement for query in distance_map.queries)
    labels = wording.make_query_labels(placements)
    has_thumbnails = len(rows) + len(placements) > _MAX_FULL_SIZE_IMAGES
    data = {
        "genomes": page.serialize_genomes(
            reference, rows, {row: reference.extras[row] for row in rows}
        ),
        "plot": page.serialize_plot(distance_map, axis_count=3, decimals=_COORDINATE_DECIMALS),
        "values": distance_map.colouring.values,
        "queries": [
            {
                "label": label,
                "names": page.get_search_names(placement),
                "organism": placement.organism,
                "verdict": placement.verdict,
                "position": [round(float(value), _COORDINATE_DECIMALS) for value in query.point],
            }
            for label, placement, query in zip(
                labels, placements, distance_map.queries, strict=True
            )
        ],
        "hasThumbnails": has_thumbnails,
    }
    bulk_data = None
    if not light and len(rows) <= MAX_GENOMES_WITH_BULK_DATA:
        max_side = _THUMBNAIL_SIDE_PIXELS if has_thumbnails else None
        bulk_data = {
            "images": [
                page.encode_cgr_png(image, max_side) for image in distance_map.iter_images()
            ],
            "distances": list(map(_encode_distances, distance_map.iter_lower_triangle())),
        }
    summary = (
        f"{distance_map.quality} Classical MDS of DSSIM at k = {reference.k}; "
        f"placer {__version__}, database {reference.version}."
    )
    page.write_page("map.html", path, data, bulk_data, title=distance_map.title, summary=summary)


def _encode_distances(distances: NDArray[np.float32]) -> str:
    """Return one point's ``distances`` to all earlier points, for ``readStoredDssim`` in map.js.

    Values are rounded to thousandths and delta-encoded as uint16 with a bias of 128. The low bytes
    precede the high bytes (nearly all zero), and the result is deflated and Base64-encoded. This
    takes about five bits per pair.
    """
    deltas = np.diff(np.rint(distances * np.float64(1000)).astype(np.int32), prepend=0) + 128
    byte_planes = deltas.astype("<u2").view(np.uint8).reshape(-1, 2).T.tobytes()
    compressor = zlib.compressobj(4, strategy=zlib.Z_RLE)
    return base64.b64encode(compressor.compress(byte_planes) + compressor.flush()).decode()
