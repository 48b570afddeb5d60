"""Sum the reads of placements into a table of taxa by samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from placer.classify.results import Placement
from placer.io.identifiers import make_names_unique
from placer.sequence.annotations import Flag
from placer.sequence.arrays import Int64Array
from placer.sequence.counts import SampleCounts
from placer.sequence.records import Lineage, MissingData, Taxon
from placer.workflows.abundance import align_samples, resolve_counts

_ARTEFACT_FLAGS = (Flag.BACTERIAL, Flag.PLASTID, Flag.NUCLEAR, Flag.PSEUDOGENE, Flag.CHIMERA)
"""Reads with one of these flags count for no taxon. The first that applies names their row."""
_UNASSIGNED_NAMES = {
    MissingData.TOO_SHORT: "Unassigned: too short",
    MissingData.NO_SEQUENCE: "Unassigned: no sequence",
}


class RowKind(IntEnum):
    """What the reads of a row are, in the order of the table."""

    TAXON = auto()
    FLAGGED = auto()
    UNASSIGNED = auto()


class CommunityRow(NamedTuple):
    kind: RowKind
    name: str
    lineage: Lineage = ()
    """Species that cannot be separated are one taxon, whose name joins theirs with " / "."""


UNASSIGNED_ROW = CommunityRow(RowKind.UNASSIGNED, "Unassigned")


@dataclass(frozen=True, eq=False)
class Community:
    """The reads of each taxon in each sample."""

    rows: list[CommunityRow]
    """With unique names: the taxa by descending reads, then flagged and unassigned reads."""
    sample_names: list[str]
    counts: Int64Array
    """Shape (rows, samples). A column sums to all the reads of its sample."""


def assign_row(placement: Placement) -> CommunityRow:
    """Return the row of the community table in which the reads of ``placement`` count."""
    for flag in _ARTEFACT_FLAGS:
        if flag in placement.flags:
            return CommunityRow(RowKind.FLAGGED, f"Flagged: {flag}")
    lineage = tuple(Taxon(call.rank, call.name) for call in placement.lineage)
    if len(placement.matches) > 1:
        names = " / ".join(sorted(match.species for match in placement.matches))
        lineage = (
            *(taxon for taxon in lineage if taxon.rank != "species"),
            Taxon("species", names),
        )
    if placement.flags:
        taxon_name = f" in {lineage[-1].name}" if lineage else ""
        name = f"Flagged: {', '.join(placement.flags)}{taxon_name}"
        return CommunityRow(RowKind.FLAGGED, name, lineage)
    if lineage:
        return CommunityRow(RowKind.TAXON, lineage[-1].name, lineage)
    if placement.missing_data in _UNASSIGNED_NAMES:
        return CommunityRow(RowKind.UNASSIGNED, _UNASSIGNED_NAMES[placement.missing_data])
    return UNASSIGNED_ROW


def build_community(placements: Iterable[Placement]) -> Community:
    """Return the table of taxa by samples for ``placements``, from ``place`` or ``skim``.

    A sequence without counts is one read of the sample that its file is named after. A sample
    whose file could not be read has no column, since zeros would mean that it is empty.
    """
    batch = [
        placement
        for placement in placements
        if placement.status != "failed" or placement.missing_data or placement.counts
    ]
    sequences = [placement for placement in batch if not placement.library]
    entries = [(assign_row(placement), resolve_counts(placement)) for placement in sequences]
    entries += _list_skim_entries([placement for placement in batch if placement.library])
    aligned = align_samples([counts for _, counts in entries])
    sample_names = list(aligned[0].sample_names) if aligned else []
    totals = {UNASSIGNED_ROW: np.zeros(len(sample_names), np.int64)}
    for (row, _), counts in zip(entries, aligned, strict=True):
        if row not in totals:
            totals[row] = np.zeros(len(sample_names), np.int64)
        totals[row][counts.sample_indices] += counts.read_counts
    rows = sorted(
        (row for row in totals if totals[row].any() or row == UNASSIGNED_ROW),
        key=lambda row: (row.kind, -totals[row].sum(), row.name, str(row.lineage)),
    )
    names = make_names_unique(row.name for row in rows)
    return Community(
        [row._replace(name=name) for row, name in zip(rows, names, strict=True)],
        sample_names,
        np.array([totals[row] for row in rows]),
    )


def _list_skim_entries(placements: Sequence[Placement]) -> list[tuple[CommunityRow, SampleCounts]]:
    """Return the row and reads of each of ``placements``, and of each sample's other reads."""
    results_by_sample: dict[tuple[str, str], list[Placement]] = {}
    for placement in placements:
        results_by_sample.setdefault((placement.query, placement.source), []).append(placement)
    names = make_names_unique(name for name, _ in results_by_sample)
    entries = []
    for name, results in zip(names, results_by_sample.values(), strict=True):
        reads = [(assign_row(result), result.support.reads) for result in results if result.support]
        other_count = (results[0].sample_reads or 0) - sum(count for _, count in reads)
        for row, count in (*reads, (UNASSIGNED_ROW, max(other_count, 0))):
            entries.append((row, SampleCounts.from_dense("", (name,), [count])))
    return entries
