"""Compare a query with the records behind its answer, column by column."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from placer.align.traceback import GAP_BYTE, PairwiseAligner, PairwiseAlignment
from placer.classify.results import Placement
from placer.sequence.encoding import AsciiBases
from placer.sequence.records import CONTIG_BREAK
from placer.store.reference import Reference

UNALIGNED_BYTE = ord(" ")
MAX_COMPARED_MATCHES = 4
"""The most matched species that are aligned; the verdict names no more."""

_IS_DEFINITE_BY_ASCII = np.isin(np.arange(256), list(b"ACGT-"))
_IS_PARTLY_KNOWN_BY_ASCII = np.isin(np.arange(256), list(b"RYKMSWBDHV"))


class Role(Enum):
    """Why a record is compared with the query."""

    MATCH = auto()
    NEXT_SPECIES = auto()
    NEAREST = auto()
    """It is the nearest record, but represents neither a match nor the next species."""


@dataclass(frozen=True)
class Comparison:
    """One record's row of an alignment. Its arrays have an element for each column."""

    row: int
    role: Role
    name: str
    """The species, or the organism of the nearest record."""
    bases: AsciiBases
    """On the query's strand; UNALIGNED_BYTE outside the local alignments."""
    is_different: NDArray[np.bool_]
    """Mismatches and gaps. An ambiguous base is never a difference."""
    gap_count: int
    """How many of the differences are gap columns."""
    compared_count: int
    """The number of columns with a match or a difference."""


@dataclass(frozen=True)
class Evidence:
    """The alignment of the classified part of a query, on its input strand, to some records."""

    positions: NDArray[np.int64]
    """The 1-based input position of each column. An insertion repeats the one before it."""
    bases: AsciiBases
    """The query's row."""
    comparisons: tuple[Comparison, ...]

    def count_separating_columns(self) -> tuple[int, int] | None:
        """Count the columns that separate the first match from the next species.

        Return how many have the match's base in the query, and how many the next species' base.
        Return None unless both are compared.
        """
        by_role = {comparison.role: comparison for comparison in reversed(self.comparisons)}
        if Role.MATCH not in by_role or Role.NEXT_SPECIES not in by_role:
            return None
        match, other = by_role[Role.MATCH], by_role[Role.NEXT_SPECIES]
        return (
            int(np.count_nonzero(other.is_different & (match.bases == self.bases))),
            int(np.count_nonzero(match.is_different & (other.bases == self.bases))),
        )

    def select_differing_columns(self, max_count: int) -> tuple[NDArray[np.intp], int]:
        """Return up to ``max_count`` of the differing columns, ascending, and their total.

        Differences from earlier comparisons are preferred. A mixed base of the query counts if it
        is aligned to a record.
        """
        is_mixed = _IS_PARTLY_KNOWN_BY_ASCII[self.bases] & (
            self.comparisons[0].bases != UNALIGNED_BYTE
        )
        masks = np.array([comparison.is_different for comparison in self.comparisons])
        masks[0] |= is_mixed
        columns = np.flatnonzero(masks.any(axis=0))
        order = np.argsort(masks[:, columns].argmax(axis=0), kind="stable")
        return np.sort(columns[order[:max_count]]), len(columns)


def get_classified_sequence(placement: Placement) -> bytes:
    """Return the query of ``placement`` on its input strand, without its trimmed ends."""
    sequence, trimmed = placement.input_sequence or placement.sequence, placement.trimmed
    return sequence[trimmed.start - 1 : trimmed.end] if trimmed else sequence


def compute_evidence(placement: Placement, reference: Reference) -> Evidence | None:
    """Return the alignment of ``placement`` to its matches, next species and nearest record.

    Return None if it is not placed, or if none of them aligns.
    """
    if placement.status != "placed" or not (sequence := get_classified_sequence(placement)):
        return None
    aligner = PairwiseAligner(sequence)
    alignments = {
        record: alignment
        for record in _select_records(placement)
        if len((alignment := aligner.align_target(reference.sequences[record[0]])).query_indices)
    }
    if not alignments:
        return None
    placed_columns = [_locate_columns(alignment) for alignment in alignments.values()]
    widths = np.ones(len(sequence), np.int64)  # each base, and the longest insertion after it
    for indices, offsets in placed_columns:
        np.maximum.at(widths, indices[offsets > 0], offsets[offsets > 0] + 1)
    is_base = aligner.bases != CONTIG_BREAK[0]
    widths *= is_base
    starts = np.cumsum(widths) - widths
    positions = np.repeat(np.cumsum(is_base), widths)
    query_row = np.full(len(positions), GAP_BYTE, np.uint8)
    query_row[starts[is_base]] = aligner.bases[is_base]

    comparisons = []
    for (record, alignment), (indices, offsets) in zip(
        alignments.items(), placed_columns, strict=True
    ):
        is_aligned, is_retained = np.zeros(len(sequence), bool), is_base[indices]
        is_aligned[indices] = True
        row = np.repeat(np.where(is_aligned, GAP_BYTE, UNALIGNED_BYTE).astype(np.uint8), widths)
        is_retained &= alignment.target_indices >= 0
        row[(starts[indices] + offsets)[is_retained]] = alignment.target_strands[
            alignment.target_indices[is_retained]
        ]
        row[row == CONTIG_BREAK[0]] = UNALIGNED_BYTE
        is_definite = _IS_DEFINITE_BY_ASCII[row] & _IS_DEFINITE_BY_ASCII[query_row]
        is_different = is_definite & (row != query_row)
        compared_count = np.count_nonzero(is_different | is_definite & (row != GAP_BYTE))
        gap_count = np.count_nonzero(is_different & (np.minimum(row, query_row) == GAP_BYTE))
        comparisons.append(
            Comparison(*record, row, is_different, int(gap_count), int(compared_count))
        )
    offset = placement.trimmed.start - 1 if placement.trimmed else 0
    return Evidence(positions + offset, query_row, tuple(comparisons))


def _select_records(placement: Placement) -> list[tuple[int, Role, str]]:
    """Return the (row, role, name) of each record to compare with ``placement``, nearest first."""
    species = [(match, Role.MATCH) for match in placement.matches[:MAX_COMPARED_MATCHES]]
    if placement.next_species:
        species.append((placement.next_species, Role.NEXT_SPECIES))
    records = [(match.row, role, match.species) for match, role in species if match.row is not None]
    for nearest in placement.neighbours[:1]:
        names = {taxon.name for taxon in nearest.lineage}
        if not any(row == nearest.row or name in names for row, _, name in records):
            records.insert(0, (nearest.row, Role.NEAREST, nearest.organism))
    return records


def _locate_columns(alignment: PairwiseAlignment) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return each column's last query index so far, and its number of gap columns since then."""
    column_indices = np.arange(len(alignment.query_indices))
    base_columns = np.maximum.accumulate(column_indices * (alignment.query_indices >= 0))
    return alignment.query_indices[base_columns], column_indices - base_columns
