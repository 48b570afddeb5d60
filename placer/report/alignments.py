"""The alignment behind a result, as terminal text and as the data of a report."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.traceback import GAP_BYTE
from placer.classify.results import Placement
from placer.report.layout import format_rows, get_paragraph_width, wrap_paragraph
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import CONTIG_BREAK
from placer.store.reference import Reference
from placer.workflows.evidence import Comparison, Evidence, Role, compute_evidence
from placer.workflows.evidence_messages import format_column_selection, format_separation

MAX_DIFFERING_COLUMNS = 120
"""Shown by default. This covers a barcode and its next species, but little of a genome."""
DIFFERENCE_WINDOW_COUNT = 100
"""The differences along a genome are counted in this many equal windows."""
_ROLE_LABELS = {
    Role.MATCH: "match",
    Role.NEXT_SPECIES: "next species",
    Role.NEAREST: "nearest record",
}
_MIN_BLOCK_COLUMNS = 20


class _AlignmentView(NamedTuple):
    """The displayed columns of an alignment."""

    positions: NDArray[np.int64]
    rows: list[str]
    """The query, and then each record with a dot where it has the query's base."""
    sentences: list[str]


def _build_view(evidence: Evidence, is_full: bool) -> _AlignmentView:
    """Return all columns of ``evidence`` if ``is_full``, and otherwise those that differ."""
    columns, differing_count = evidence.select_differing_columns(MAX_DIFFERING_COLUMNS)
    if is_full:
        columns = np.arange(len(evidence.bases))
    query_row = evidence.bases[columns]
    rows = [query_row]
    for comparison in evidence.comparisons:
        bases = comparison.bases[columns]
        rows.append(np.where((bases == query_row) & (bases != GAP_BYTE), ord("."), bases))
    sentences = [format_column_selection(len(columns), differing_count, is_full)]
    if counts := evidence.count_separating_columns():
        names = {item.role: item.name for item in reversed(evidence.comparisons)}
        sentences.insert(0, format_separation(names[Role.MATCH], names[Role.NEXT_SPECIES], *counts))
    texts = [row.astype(np.uint8).tobytes().decode() for row in rows]
    return _AlignmentView(evidence.positions[columns], texts, sentences)


def _format_comparison_cells(
    comparison: Comparison, placement: Placement, reference: Reference
) -> list[str]:
    """Return the accession, name, role, differences, gaps and compared columns."""
    is_nearest_species = comparison.role is Role.NEXT_SPECIES and not placement.matches
    return [
        reference.ids[comparison.row],
        comparison.name,
        "nearest species" if is_nearest_species else _ROLE_LABELS[comparison.role],
        f"{np.count_nonzero(comparison.is_different):,}",
        f"{comparison.gap_count:,}",
        f"{comparison.compared_count:,}",
    ]


def format_alignment(
    placement: Placement, reference: Reference, width: int | None, is_full: bool
) -> Iterator[str]:
    """Yield the lines of the alignment of ``placement``, if it has one, within ``width``.

    ``is_full`` shows every column, and not only those that differ.
    """
    if not (evidence := compute_evidence(placement, reference)):
        return
    view = _build_view(evidence, is_full)
    cells = [_format_comparison_cells(item, placement, reference) for item in evidence.comparisons]
    headings = ["Aligned to", "Organism", "", "Differences", "Gaps", "Compared"]
    yield ""
    yield from chain(*format_rows([headings, *cells], "<<<>>>", width, "  "))
    labels = ["query", *(row[0] for row in cells)]
    label_width = max(map(len, [*labels, "position"]))
    block_width = max(_MIN_BLOCK_COLUMNS, get_paragraph_width(width) - label_width - 4)
    for start in range(0, len(view.positions), block_width):
        block = slice(start, start + block_width)
        positions = view.positions[block].tolist()
        if is_full:
            ruler = [f"{positions[0]:,} to {positions[-1]:,}"]
        else:  # each position is written downwards
            digit_rows = (f"{position:>{len(str(positions[-1]))}}" for position in positions)
            ruler = list(map("".join, zip(*digit_rows, strict=True)))
        yield ""
        for label, text in zip(
            [*[""] * (len(ruler) - 1), "position", *labels],
            [*ruler, *(row[block] for row in view.rows)],
            strict=True,
        ):
            yield f"  {label:<{label_width}}  {text}".rstrip()
    yield ""
    for sentence in view.sentences:
        yield from wrap_paragraph(sentence, width, "  ")


def serialize_evidence(placement: Placement, reference: Reference, is_full: bool) -> dict[str, Any]:
    """Return the ``alignment``, ``genes``, ``trimmed`` and ``qualities`` of a report's query.

    Keys that do not apply are omitted. Unless ``is_full``, the only bases are at differing columns.
    """
    data: dict[str, Any] = {}
    if placement.genes:
        data["genes"] = placement.genes
    if placement.trimmed:
        data["trimmed"] = placement.trimmed
    if placement.trace and placement.trace.qualities:
        data["qualities"] = _list_qualities(placement, placement.trace.qualities)
    if not (evidence := compute_evidence(placement, reference)):
        return data
    view = _build_view(evidence, is_full)
    data["alignment"] = {
        "records": [
            _format_comparison_cells(comparison, placement, reference)
            for comparison in evidence.comparisons
        ],
        "steps": np.diff(view.positions, prepend=0).tolist(),
        "rows": view.rows,
        "sentences": view.sentences,
        "isFull": is_full,
    }
    if placement.length >= BARCODE_LIMIT_BASES:
        data["alignment"]["windows"] = [
            _count_window_differences(evidence, comparison, placement.length)
            for comparison in evidence.comparisons
        ]
    return data


def _list_qualities(placement: Placement, qualities: bytes) -> list[int]:
    """Return the ``qualities`` of the bases of ``placement``, without those of contig breaks."""
    sequence = placement.input_sequence.ljust(len(qualities))
    return [
        score for score, base in zip(qualities, sequence, strict=False) if base != CONTIG_BREAK[0]
    ]


def _count_window_differences(evidence: Evidence, comparison: Comparison, length: int) -> list[int]:
    """Return the differences in each window of a query of ``length`` bases; -1 if none aligns."""
    windows = ((evidence.positions - 1) * DIFFERENCE_WINDOW_COUNT // length).clip(
        max=DIFFERENCE_WINDOW_COUNT - 1
    )
    differences, matches = (
        np.bincount(windows[mask], minlength=DIFFERENCE_WINDOW_COUNT)
        for mask in (comparison.is_different, comparison.bases == evidence.bases)
    )
    return np.where(differences + matches, differences, -1).tolist()
