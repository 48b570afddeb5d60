"""Write the community table as TSV or BIOM, and the calls as a QIIME 2 taxonomy."""

import json
import logging
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TextIO

import numpy as np

from placer import __version__
from placer.classify.results import Placement
from placer.io.count_tables import strip_annotations
from placer.io.escaping import write_row
from placer.io.identifiers import make_names_unique
from placer.io.outputs import DataFile, StrPath, open_text_output
from placer.io.writers import format_qiime_lineage
from placer.sequence.records import RANKS, Lineage
from placer.workflows.community import Community, RowKind, assign_row, build_community
from placer.workflows.placement_source import check_sources_not_overwritten

logger = logging.getLogger(__name__)


def write_community(placements: Iterable[Placement], path: StrPath) -> None:
    """Write the reads of each taxon in each sample of ``placements`` to ``path``.

    The format is BIOM 1.0 (JSON) if ``path`` ends in ``.biom``, and otherwise TSV.
    """
    batch, output = list(placements), DataFile(path, "community")
    check_sources_not_overwritten(output, batch)
    community = build_community(batch)
    with open_text_output(output) as stream:
        is_biom = os.fspath(path).lower().endswith(".biom")
        (_write_biom if is_biom else _write_tsv)(community, stream)


def write_qiime_taxonomy(placements: Iterable[Placement], stream: TextIO) -> None:
    """Write ``placements`` to ``stream`` as a QIIME 2 ``FeatureData[Taxonomy]`` table.

    QIIME 2 needs unique ids, so only the first result of each id is written.
    """
    write_row(stream, ["Feature ID", "Taxon", "Confidence", "Note"])
    taxon_by_id: dict[str, str] = {}
    for placement in placements:
        id = get_feature_id(placement)
        row = assign_row(placement)
        taxon = _format_taxonomy(row.lineage)
        if id in taxon_by_id:
            if taxon_by_id[id] != taxon:
                logger.warning(f"The id {id!r} has two different calls; the first was written.")
            continue
        taxon_by_id[id] = taxon
        note = placement.verdict if placement.status == "failed" else row.name
        confidence = round(_get_confidence(placement), 4) if taxon != "Unassigned" else 0
        write_row(stream, [id, taxon, confidence, None if row.kind is RowKind.TAXON else note])


def get_feature_id(placement: Placement) -> str:
    """Return the id that the sequence of ``placement`` has in its count table."""
    feature_id = placement.counts.feature_id if placement.counts is not None else ""
    return feature_id or strip_annotations(placement.query)


def _get_confidence(placement: Placement) -> float:
    """Return the probability of the deepest ranked taxon, or set of species, of ``placement``."""
    if len(placement.matches) > 1:
        return min(1.0, sum(match.confidence for match in placement.matches))
    return next(call.confidence for call in reversed(placement.lineage) if call.rank)


def _format_taxonomy(lineage: Lineage) -> str:
    """Return ``lineage`` down to its deepest rank as ``d__Eukaryota; k__Metazoa``."""
    depth = max((RANKS.index(rank) + 1 for rank, _ in lineage if rank), default=0)
    return format_qiime_lineage(lineage, RANKS[:depth]) or "Unassigned"


def _write_tsv(community: Community, stream: TextIO) -> None:
    """Write ``community`` in the layout of a classic OTU table, which ``biom convert`` reads."""
    *_, first, last = make_names_unique([*community.sample_names, "taxon", "taxonomy"])
    write_row(stream, [first, *community.sample_names, last])
    for row, counts in zip(community.rows, community.counts, strict=True):
        write_row(stream, [row.name, *counts.tolist(), _format_taxonomy(row.lineage)])


def _write_biom(community: Community, stream: TextIO) -> None:
    """Write ``community`` as sparse BIOM 1.0. Every row has all ranks, as phyloseq expects."""
    indices = np.nonzero(community.counts)
    document = {
        "id": "placer community",
        "format": "Biological Observation Matrix 1.0.0",
        "format_url": "http://biom-format.org",
        "type": "OTU table",
        "generated_by": f"placer {__version__}",
        "date": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S"),
        "matrix_type": "sparse",
        "matrix_element_type": "int",
        "shape": community.counts.shape,
        "rows": [
            {
                "id": row.name,
                "metadata": {"taxonomy": format_qiime_lineage(row.lineage, RANKS).split("; ")},
            }
            for row in community.rows
        ],
        "columns": [{"id": name, "metadata": None} for name in community.sample_names],
        "data": np.column_stack([*indices, community.counts[indices]]).tolist(),
    }
    stream.write(json.dumps(document, separators=(",", ":")) + "\n")
