"""Choose the notes that follow the verdict of a placement."""

from collections.abc import Iterator

from placer.classify.classification import Classification
from placer.sequence.encoding import BARCODE_LIMIT_BASES, count_bases
from placer.sequence.records import Genome
from placer.workflows.end_messages import format_end_notes
from placer.workflows.gene_messages import iter_gene_notes
from placer.workflows.messages import (
    Message,
    format_embedded_note,
    format_identity,
    format_message,
    format_segment_note,
)

_LOW_COVERAGE_PERCENT = 50
"""Below this query coverage, the nearest identity describes a minority of the query's bases."""
_MIN_UNMASKED_FRACTION = 0.2
"""A query with a smaller fraction of its bases left after masking is noted as low-complexity."""
_MAX_REPEATED_FRACTION = 0.4
"""A query with a larger fraction of repeated bases is noted as doubled; two copies give 0.5."""


def iter_placement_notes(
    genome: Genome,
    classification: Classification,
    map_note: str | None,
    has_image: bool,
    ranks_by_dssim: bool,
) -> Iterator[str]:
    """Yield the notes on the ``classification`` of ``genome``.

    ``map_note`` explains a missing map position, and ``has_image`` is whether it has a CGR.
    """
    full_query, identification = classification.full_query, classification.identification
    known_count = full_query.canonical.known_count
    length = count_bases(full_query.sequence)
    is_barcode = length < BARCODE_LIMIT_BASES
    yield from format_end_notes(genome, classification.trimmed)
    yield from map(format_segment_note, classification.mixed_segments)
    yield from iter_gene_notes(classification)
    if classification.embedded:
        yield format_embedded_note(classification.embedded)
    elif classification.is_partial and not is_barcode and not classification.contamination:
        yield format_message(Message.PARTIAL_GENOME)
    elif map_note:
        yield map_note
    if ranks_by_dssim and not is_barcode:
        yield format_message(Message.RANKED_BY_DSSIM if has_image else Message.RANKED_BY_KMERS)
    if known_count < length:
        count, fraction = length - known_count, 1 - known_count / length
        yield format_message(Message.AMBIGUOUS_BASES, count=count, length=length, fraction=fraction)
    if classification.is_region_based and not classification.embedded:
        base_count = identification.query.canonical.known_count
        yield format_message(Message.BARCODE_REGION, base_count=base_count)
    elif identification.search_result and not (
        classification.mixed_segments or classification.embedded
    ):
        alignment = full_query.align_references(identification.rows[:1])[0]
        if alignment.identity and alignment.coverage < _LOW_COVERAGE_PERCENT:
            coverage = format_identity(alignment.coverage, 0)
            yield format_message(Message.LOW_COVERAGE, coverage=coverage)
    if full_query.unmasked_count < _MIN_UNMASKED_FRACTION * known_count:
        yield format_message(Message.LOW_COMPLEXITY)
    elif full_query.canonical.repeat_count > _MAX_REPEATED_FRACTION * known_count:
        yield format_message(Message.DOUBLED_SEQUENCE)
    elif classification.end_overlap:
        yield format_message(Message.END_OVERLAP, base_count=classification.end_overlap)
