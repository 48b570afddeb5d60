"""Placements as terminal text: in detail for a few queries, or one row each for many."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, TextIO

from placer.classify.results import Call, Neighbour, Placement, UnplacedReason
from placer.io.identifiers import QueryLabeler
from placer.report import wording
from placer.report.layout import (
    format_rows,
    get_paragraph_width,
    measure_table_width,
    wrap_paragraph,
)
from placer.workflows.evidence_messages import format_domestic_caveat
from placer.workflows.messages import (
    abbreviate_species,
    format_confidence,
    format_embedded_note,
    format_identity,
    format_list,
    format_segment_note,
    has_species,
)

if TYPE_CHECKING:
    from placer.store.reference import Reference

MAX_DETAILED_QUERIES = 5
_MAX_FILE_TABLE_WIDTH = 200
"""In characters. A wider table in a file drops its optional columns, as on a narrow terminal."""
_ROUTINE_REASONS = (UnplacedReason.NO_RELATIVES, UnplacedReason.DISTANT_RELATIVES)
"""Reasons for which the verdict adds nothing to the status UNPLACED in a row."""


def write_table(
    placements: Iterable[Placement],
    stream: TextIO,
    reference: Reference,
    *,
    details: bool = False,
    full_alignments: bool = False,
    width: int | None = None,
    with_read_support: bool = False,
) -> None:
    """Write ``placements`` to ``stream`` as text, followed by a description of ``reference``.

    ``details`` shows every query in detail, even in a large batch, with the differing columns of
    its alignment; ``full_alignments`` does so with all columns. Rows wrap at ``width`` characters,
    or never if it is None. ``with_read_support`` adds the read columns of ``skim``.
    """
    batch: list[Placement] = []
    alignments: list[list[str]] = []
    details = details or full_alignments
    for placement in placements:
        alignments.append(
            _format_alignment(placement, reference, width, full_alignments) if details else []
        )
        neighbours = placement.neighbours[
            : None if details or len(batch) < MAX_DETAILED_QUERIES else 1
        ]
        batch.append(replace(placement, sequence=b"", input_sequence=b"", neighbours=neighbours))
    labels = wording.make_query_labels(batch)
    lines: list[str] = []
    if details or len(batch) <= MAX_DETAILED_QUERIES:
        for label, placement, alignment in zip(labels, batch, alignments, strict=True):
            lines += ["-" * get_paragraph_width(width), ""] if lines else []
            lines += [*_format_details(label, placement, width), *alignment, ""]
    else:
        lines += [*_format_batch_table(labels, batch, width, with_read_support), ""]
        for sentence in _iter_summary_sentences(labels, batch, with_read_support):
            lines += wrap_paragraph(sentence, width)
    size = wording.format_record_counts(len(reference), len(reference) - len(reference.genome_rows))
    lines += wrap_paragraph(f"Reference: {size}, version {reference.version}.", width)
    if reference.is_starter:
        for sentence in wording.format_starter_warning(len(reference)).splitlines():
            lines += wrap_paragraph(sentence, width)
    stream.write("\n".join(lines) + "\n")


def _format_alignment(
    placement: Placement, reference: Reference, width: int | None, is_full: bool
) -> list[str]:
    """Return the lines of ``format_alignment``, which is imported only if it is needed."""
    from placer.report.alignments import format_alignment

    return list(format_alignment(placement, reference, width, is_full))


def _format_details(label: str, placement: Placement, width: int | None) -> Iterator[str]:
    """Yield the lines of the verdict, lineage, neighbours and notes of ``placement``."""
    yield from wrap_paragraph(f"{label}: {placement.verdict}", width)
    for warning in map(format_segment_note, placement.mixed):
        yield from wrap_paragraph(warning, width, "  ")
    if ranks := list(_iter_rank_rows(placement)):
        yield ""
        rows = [("Rank", "Taxon", "Confidence", ""), *ranks]
        yield from chain(*format_rows(rows, "<<><", width, "  "))
    if placement.neighbours:
        yield ""
        yield from _format_neighbours(placement.neighbours, width)
    if facts := list(_iter_detail_sentences(placement)):
        yield ""
    for fact in facts:
        yield from wrap_paragraph(fact, width, "  ")


def _iter_rank_rows(placement: Placement) -> Iterator[tuple[str, ...]]:
    """Yield (rank, name, confidence, remark) for the called taxa, then the uncalled ones.

    If several species match, each gets a row, in place of the lineage's species.
    """
    tied_matches = placement.matches if len(placement.matches) > 1 else ()
    uncalled = [call for index, call in enumerate(placement.uncalled) if call.rank or not index]
    for calls, remark in (
        (_select_displayed_calls(placement.lineage), ""),
        (uncalled, "not called"),
    ):
        for call in calls:
            if not (tied_matches and call.rank == "species"):
                yield call.rank or "", call.name, format_confidence(call.confidence), remark
    for match in tied_matches:
        yield "species", match.species, format_confidence(match.confidence), "matches"


def _select_displayed_calls(lineage: Sequence[Call]) -> list[Call]:
    """Return the ranked calls of ``lineage`` and the deepest one.

    If no rank above genus is known, return the last eight calls instead.
    """
    if any(call.rank not in (None, "genus", "species") for call in lineage):
        return [call for call in lineage if call.rank or call is lineage[-1]]
    return list(lineage[-8:])


def _format_neighbours(neighbours: Sequence[Neighbour], width: int | None) -> Iterator[str]:
    """Yield the lines of the table of ``neighbours``.

    User-defined columns go beside each row if they fit in ``width``, and otherwise beneath it.
    """
    has_dssim = any(neighbour.dssim is not None for neighbour in neighbours)
    rows = [["Nearest", "Organism", "Identity", "Aligned", *["DSSIM"] * has_dssim]]
    for neighbour in neighbours:
        metrics = [format_identity(neighbour.identity), format_identity(neighbour.coverage, 0)]
        metrics += [wording.format_dssim(neighbour.dssim)] * has_dssim
        rows.append([neighbour.accession, neighbour.organism, *metrics])
    alignments = "<<>>" + ">" * has_dssim
    extras = [dict(neighbour.extra) for neighbour in neighbours]
    headings = {heading: heading for extra in extras for heading in extra}
    wide_rows = [
        [*row, *(extra.get(heading, "") for heading in headings)]
        for row, extra in zip(rows, [headings, *extras], strict=True)
    ]
    if measure_table_width(wide_rows) + 2 <= (width or _MAX_FILE_TABLE_WIDTH):
        yield from chain(*format_rows(wide_rows, alignments + "<" * len(headings), width, "  "))
        return
    for lines, extra in zip(format_rows(rows, alignments, width, "  "), [{}, *extras], strict=True):
        yield from lines
        if extra:
            yield from wrap_paragraph("; ".join(map(": ".join, extra.items())), width, " " * 6)


def _iter_detail_sentences(placement: Placement) -> Iterator[str]:
    """Yield the sentences on the reads, sequence, map position and notes of ``placement``."""
    if placement.support:
        yield wording.format_read_support(placement.support) + "."
    if placement.length:
        yield wording.format_sequence_summary(placement) + "."
    if names := list(dict.fromkeys(gene.name for gene in placement.genes)):
        yield f"{'Genes' if names[1:] else 'Gene'}: {', '.join(names)}."
    if placement.same_as is not None:
        yield f"The same sequence as the query {placement.same_as}."
    if placement.smallest_stretch and not placement.mixed:
        min_segment_bases = placement.smallest_stretch
        yield (
            f"No foreign segment was found; one under {min_segment_bases:,} bases could be missed."
        )
    if point := placement.map:
        yield f"On the map at x {point.x:.3f}, y {point.y:.3f}, z {point.z:.3f}."
    for note in wording.get_additional_notes(placement):
        yield f"Note: {note}"


def _format_batch_table(
    labels: Sequence[str], batch: Sequence[Placement], width: int | None, with_read_support: bool
) -> Iterator[str]:
    """Yield the lines of a table of ``batch``, with as many columns as fit in ``width``."""
    read_headings = ["Reads", "Share", "Depth"] * with_read_support
    rows = [
        [
            "Sample" if with_read_support else "Query",
            "Call",
            "Conf.",
            *read_headings,
            "Ident.",
            "Nearest",
        ]
    ]
    wide_rows = [[*rows[0], "Organism", ""]]
    for label, placement in zip(labels, batch, strict=True):
        row = [label, *_format_call_cells(placement), *[""] * len(read_headings)]
        if with_read_support and (support := placement.support):
            row[3:] = wording.format_read_cells(support)
        identity = accession = organism = extra = compact_name = ""
        for neighbour in placement.neighbours[:1]:
            identity, accession, organism = (
                format_identity(neighbour.identity),
                neighbour.accession,
                neighbour.organism,
            )
            extra = "; ".join([cell for _, cell in neighbour.extra])
            compact_name = _format_compact_neighbour(neighbour, placement)
        rows.append([*row, identity, compact_name])
        wide_rows.append([*row, identity, accession, organism, extra])
    fitting_tables = (
        table for table in (wide_rows, [row[:-1] for row in wide_rows]) if _fits_width(table, width)
    )
    selected_rows = next(fitting_tables, rows)
    alignments = ("<<>>" + ">" * len(read_headings)).ljust(len(selected_rows[0]), "<")
    lines = format_rows(selected_rows, alignments, width)
    yield from next(lines)
    for placement, row_lines in zip(batch, lines, strict=True):
        yield from row_lines
        for warning in _iter_row_warnings(placement):
            yield from wrap_paragraph(warning, width, "    ")


def _format_compact_neighbour(nearest: Neighbour, placement: Placement) -> str:
    """Return the accession or taxon of ``nearest``, omitting what the call already implies."""
    taxon = nearest.lineage[-1].name if nearest.lineage else ""
    if has_species(nearest):
        is_matched = any(match.species == taxon for match in placement.matches)
        return nearest.accession if is_matched else taxon
    is_called = any(call.name == taxon for call in placement.lineage)
    return nearest.accession if is_called else f"{nearest.accession} {taxon}".rstrip()


def _fits_width(rows: Sequence[Sequence[str]], width: int | None) -> bool:
    return measure_table_width(rows) <= (width or _MAX_FILE_TABLE_WIDTH)


def _format_call_cells(placement: Placement) -> tuple[str, str]:
    """Return the call and confidence cells. The confidences of several matches are summed."""
    matches, identity_suffix = placement.matches, ""
    if matches and placement.neighbours and not has_species(placement.neighbours[0]):
        # The identity column is that of the unnamed record, so add that of the species.
        identity_suffix = f" at {format_identity(matches[0].identity)}"
    if len(matches) > 1:
        names = format_list(abbreviate_species([match.species for match in matches]), "or")
        return names + identity_suffix, format_confidence(
            sum(match.confidence for match in matches)
        )
    if not (call := placement.call):
        return ("no taxon" if placement.status == "placed" else placement.status.upper()), ""
    name = call.name if call.rank in (None, "species") else f"{call.rank} {call.name}"
    if matches and call.rank != "species":
        name += f" ({matches[0].species}?)"
    return name + identity_suffix, format_confidence(call.confidence)


def _iter_row_warnings(placement: Placement) -> Iterator[str]:
    """Yield the warnings to print beneath the row of ``placement``."""
    is_routine = placement.unplaced_reason in _ROUTINE_REASONS and not placement.mixed
    if placement.status != "placed" and not is_routine:
        yield placement.verdict
    yield from map(format_segment_note, placement.mixed)
    if placement.embedded:
        yield format_embedded_note(placement.embedded)
    if placement.flags and placement.status == "placed":
        yield f"Flags: {', '.join(placement.flags)}."
    if caveat := format_domestic_caveat(placement.matches):
        yield caveat
    if unlisted_species := [match.species for match in placement.matches if match.listed is False]:
        yield f"Not on the checklist: {', '.join(unlisted_species)}."


def _iter_summary_sentences(
    labels: Sequence[str], batch: Sequence[Placement], with_read_support: bool
) -> Iterator[str]:
    """Yield sentences on the duplicates, statuses and called ranks of ``batch``."""
    labeler = QueryLabeler()
    groups: dict[str, list[str]] = {}
    for label, placement in zip(labels, batch, strict=True):
        query_key = labeler(placement)
        if placement.same_as in groups:
            groups[placement.same_as].append(label)
        else:
            groups[query_key] = [label]
    for group in groups.values():
        if len(group) > 1:
            yield f"Identical to each other: {', '.join(group)}."
    yield wording.format_status_counts(batch, with_read_support)
    rank_counts = Counter(
        "a set of species"
        if len(placement.matches) > 1
        else placement.call.rank or "an unranked taxon"
        for placement in batch
        if placement.call
    )
    if rank_counts:
        rank_summary = ", ".join(f"{rank} {count:,}" for rank, count in rank_counts.most_common())
        yield f"Called to: {rank_summary}."
    yield "For every lineage, relative and note, add --details or --html report.html."
