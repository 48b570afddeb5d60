"""Locate mitochondrial DNA that is embedded in other DNA, as a NUMT or a cloned gene is."""

from dataclasses import replace

import numpy as np

from placer.align.ungapped import unpack_bit_planes
from placer.classify.classifier import Classifier
from placer.classify.decoys import BitMask, compute_coverage
from placer.classify.results import QueryInterval
from placer.search.hits import SearchResult
from placer.search.query import Query
from placer.sequence.packed import KNOWN
from placer.sequence.records import CONTIG_BREAK, Genome

COMPACT_MITOGENOME_BASES = (12_000, 25_000)
"""The length range of most animal mitogenomes, which contain no foreign insertions."""
MIN_CLOSE_SCORE = 0.6
"""The score per aligned base (80% identity) from which a hit is close."""
MIN_FLANK_BASES, MIN_FLANK_FRACTION = 4000, 1 / 3
"""Unaligned sequence of this length and fraction of the query is too long for a control region."""
MAX_SPAN_GAP_BASES = 1000
"""A longer unaligned gap ends a span."""
MIN_SPAN_BASES, MIN_SPAN_DIVISOR = 450, 10
"""A span needs this many aligned bases, and 1 / MIN_SPAN_DIVISOR of all the aligned bases."""
MAX_SPAN_COUNT, MIN_FRACTION_IN_SPANS = 3, 0.8
"""A NUMT has this fraction of its aligned bases in a few spans; a distant genome's are
scattered.
"""
MIN_CLOSE_SPAN_COVERAGE, MIN_DISTANT_SPAN_COVERAGE, MIN_DISTANT_SPAN_BASES = 0.7, 0.9, 2500
"""The aligned fraction of the spans, at and below MIN_CLOSE_SCORE. A distant hit also needs a
minimum length, because a real mitogenome may have only one conserved gene."""
MAX_QUERY_LENGTH_RATIO = 3
"""A query this many times as long as its hits is not a mitogenome of their kind."""


def has_flanks(query: Query, aligned_bases: float) -> bool:
    """Return whether too much of ``query`` lies outside its ``aligned_bases`` for a mitogenome."""
    return query.unmasked_count - aligned_bases >= max(
        MIN_FLANK_BASES, MIN_FLANK_FRACTION * query.unmasked_count
    )


def find_embedded_spans(
    genome: Genome, classifier: Classifier, search_result: SearchResult, repeat_mask: BitMask | None
) -> tuple[QueryInterval, ...]:
    """Return the intervals of ``genome`` that align to its best hit, if they look like a NUMT.

    ``repeat_mask`` marks the query's nuclear repeats. If it is given, every sufficiently long
    interval is returned. Intervals are 1-based and inclusive, within their contig.
    """
    query, alignments = search_result.query, search_result.alignment.copy()
    if repeat_mask is not None:
        alignments[:, KNOWN] &= ~repeat_mask
    reference_coverage = compute_coverage(query, alignments)
    is_aligned = unpack_bit_planes(
        alignments[reference_coverage.best_index, KNOWN] & reference_coverage.aligned_mask,
        query.seed_index.length,
    ).astype(bool)
    positions = np.sort(query.canonical.compute_input_positions()[is_aligned])
    contig_breaks = np.flatnonzero(np.frombuffer(genome.sequence, np.uint8) == CONTIG_BREAK[0])
    is_boundary = (np.diff(positions) > MAX_SPAN_GAP_BASES) | (
        np.diff(contig_breaks.searchsorted(positions)) > 0
    )
    runs = sorted(np.split(positions, np.flatnonzero(is_boundary) + 1), key=len)[-MAX_SPAN_COUNT:]
    runs = [
        run for run in runs if len(run) >= max(MIN_SPAN_BASES, len(positions) / MIN_SPAN_DIVISOR)
    ]
    if repeat_mask is None:
        bases_in_spans, total_span_length = (
            sum(map(len, runs)),
            sum(run[-1] - run[0] + 1 for run in runs),
        )
        is_close = (
            reference_coverage.best_score >= MIN_CLOSE_SCORE * reference_coverage.best_aligned_bases
        )
        min_bases = (
            MIN_CLOSE_SPAN_COVERAGE * total_span_length
            if is_close
            else max(MIN_DISTANT_SPAN_COVERAGE * total_span_length, MIN_DISTANT_SPAN_BASES)
        )
        # Large plant and fungal mitogenomes also have genes between unalignable regions.
        hit_lengths = classifier.sequences.lengths[
            search_result.rows[2 * reference_coverage.scores > reference_coverage.best_score]
        ]
        has_large_relative = hit_lengths.max(initial=0) > max(
            COMPACT_MITOGENOME_BASES[1], query.unmasked_count / MAX_QUERY_LENGTH_RATIO
        )
        if has_large_relative or bases_in_spans < max(
            min_bases, MIN_FRACTION_IN_SPANS * len(positions)
        ):
            return ()
    spans = []
    for first, last in sorted((run.item(0), run.item(-1)) for run in runs):
        contig = int(contig_breaks.searchsorted(first))
        offset = contig_breaks.item(contig - 1) + 1 if contig else 0
        name = genome.contigs[contig] if len(genome.contigs) == len(contig_breaks) + 1 > 1 else None
        spans.append(QueryInterval(first - offset + 1, last - offset + 1, name, offset))
    return tuple(spans)


def split_by_spans(genome: Genome, spans: tuple[QueryInterval, ...]) -> tuple[bytes, Genome]:
    """Return ``spans`` joined as contigs of one sequence, and ``genome`` with them masked by N."""
    inside, outside = [], bytearray(genome.sequence)
    for start, end, _, offset in spans:
        inside.append(genome.sequence[offset + start - 1 : offset + end])
        outside[offset + start - 1 : offset + end] = b"N" * len(inside[-1])
    return CONTIG_BREAK.join(inside), replace(genome, sequence=bytes(outside))
