"""Trim the ends of a fragment that are not part of the organism's sequence, then identify it."""

from functools import cache
from typing import NamedTuple

from placer.align.extension import Extender
from placer.classify.classifier import Classifier
from placer.classify.identify import Identification, identify_in_stages, identify_sequence
from placer.classify.species import Checklist
from placer.search.clusters import ExcludedReferences
from placer.search.query import Query
from placer.sequence.arrays import Float64Array
from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.ends import (
    BITS_PER_SHIFTED_BASE,
    MAX_VARIANT_SHIFT,
    MIN_INSERT_BASES,
    OligoMatch,
    find_insert,
    find_oligos,
)
from placer.sequence.records import CONTIG_BREAK
from placer.stages import Stages

MAX_TAIL_BASES = 100
"""A longer unaligned end is not clipped: it may be another gene, or a nuclear flank."""
MIN_CLIP_BITS = 8.0
"""The log odds of random against homologous sequence that clipping needs. One mismatch has 6.2."""
MIN_HOMOLOGY_GAIN_BITS = 9.0
"""An end that scores this much against any of the nearest references is homologous."""
_DIVERGENCE_BOUNDS = 0.01, 0.25
"""Mismatches per base. The upper bound also tests whether an end is a variable region."""
_REFERENCE_COUNT = 6
"""The nearest references that an end is compared with."""
_MAX_CHANCE_EXTENSION_BASES = 5
"""If homology continues further than this outside a primer, the match is its natural site."""


class TrimmedIdentification(NamedTuple):
    """The identification of ``query``, which is the slice ``start:end`` of a sequence."""

    identification: Identification
    query: Query
    start: int
    end: int


class _Tail(NamedTuple):
    """The bases at one end of a query that are not homologous to any of its nearest references."""

    length: int
    loss_bits: float
    """The log odds against their homology; 0 if no reference covers them, as for an overhang."""

    @property
    def is_foreign(self) -> bool:
        return self.loss_bits >= MIN_CLIP_BITS


def identify_trimmed_in_stages(
    classifier: Classifier,
    sequence: bytes,
    excluded: ExcludedReferences,
    checklist: Checklist | None,
) -> Stages[TrimmedIdentification]:
    """Identify ``sequence`` without its primers, tags, adapters and padding.

    A search is repeated only if the first one reveals an end that ``find_insert`` did not.
    """
    start, end = find_insert(sequence)
    yield
    query = Query(sequence[start:end], classifier.sequences)
    yield
    identification = yield from identify_in_stages(classifier, query, excluded, checklist)
    yield
    left, right = _measure_unaligned_ends(query, identification)
    if (left or right) and end - start - left - right >= MIN_INSERT_BASES:
        clipped = Query(query.sequence[left : end - start - right], classifier.sequences)
        repeated = identify_sequence(classifier, clipped, excluded, checklist)
        if repeated.search_result:
            return TrimmedIdentification(repeated, clipped, start + left, end - right)
    return TrimmedIdentification(identification, query, start, end)


def _measure_unaligned_ends(query: Query, identification: Identification) -> tuple[int, int]:
    """Return the numbers of bases to clip from the start and the end of ``query.sequence``."""
    sequence, result = query.unrotated_sequence, identification.search_result
    if not result or len(sequence) >= MIN_CIRCULAR_BASES or CONTIG_BREAK in sequence:
        return 0, 0
    start, end = query.align_references([result.rows.item(0)])[0].span
    unaligned_lengths = start, len(sequence) - end
    if max(unaligned_lengths) <= 1:
        return 0, 0
    rows = result.rows[:_REFERENCE_COUNT].tolist()

    @cache
    def get_extender(row: int) -> Extender:
        return Extender(sequence, query.unrotated_seed_index, query.references[row])

    def find_tail(side: int, reference_count: int) -> _Tail:
        extenders = [
            (get_extender(row), _estimate_divergence(query, row))
            for row in rows[:reference_count]
            if get_extender(row).is_anchored
        ]
        return _find_tail(extenders, side) if extenders else _Tail(0, 0.0)

    lengths, oligo_matches = [0, 0], find_oligos(sequence)
    for side in (side for side in range(2) if unaligned_lengths[side] > 1):
        primers = [match for match in oligo_matches if match.side == side]
        tail = find_tail(side, 1)
        is_settled = not tail.length or 0 < tail.loss_bits < MIN_CLIP_BITS
        if is_settled and not _measure_tagged_primer(primers, tail):
            continue
        tail = find_tail(side, _REFERENCE_COUNT)
        clipped_length = tail.length if tail.is_foreign and tail.length <= MAX_TAIL_BASES else 0
        lengths[side] = max(clipped_length, _measure_tagged_primer(primers, tail))
    left, right = lengths
    return (right, left) if query.canonical.contigs[0].is_reverse else (left, right)


def _measure_tagged_primer(matches: list[OligoMatch], tail: _Tail) -> int:
    """Return the inner distance of the outermost of ``matches`` that ends homology, or 0."""
    candidates = [
        match
        for match in matches
        if -MAX_TAIL_BASES <= match.outer - tail.length <= _MAX_CHANCE_EXTENSION_BASES
        and (tail.is_foreign or match.outer <= MAX_TAIL_BASES)
    ]
    if not candidates:
        return 0
    max_outer = min(match.outer for match in candidates) + MAX_VARIANT_SHIFT
    variants = [match for match in candidates if match.outer <= max_outer]
    return max(variants, key=lambda match: match.bits - BITS_PER_SHIFTED_BASE * match.outer).inner


def _estimate_divergence(query: Query, row: int) -> float:
    """Return the differences per base between ``query`` and ``row``, within _DIVERGENCE_BOUNDS."""
    alignment = query.align_references([row])[0]
    low, high = _DIVERGENCE_BOUNDS
    return min(max(alignment.differences / max(alignment.columns, 1), low), high)


def _find_tail(extenders: list[tuple[Extender, float]], side: int) -> _Tail:
    """Return the tail at ``side``, given each reference's extender and divergence, nearest first.

    The nearest reference sets the boundary. Any reference moves it outwards by aligning further,
    even at the maximum divergence, so that a variable region still counts against a match.
    """
    score_arrays = [extender.compute_scores(side, divergence) for extender, divergence in extenders]
    length = _find_peak(score_arrays[0])
    lenient_scores = extenders[0][0].compute_scores(side, _DIVERGENCE_BOUNDS[1])
    for scores in [*score_arrays[1:], lenient_scores]:
        peak = _find_peak(scores)
        if peak < length and scores[peak] - scores[min(length, len(scores) - 1)] >= (
            MIN_HOMOLOGY_GAIN_BITS
        ):
            length = peak
    losses = (scores[length] - scores[0] for scores in score_arrays if length < len(scores))
    return _Tail(length, next(filter(None, losses), 0.0))


def _find_peak(scores: Float64Array) -> int:
    """Return the last index of the maximum of ``scores``."""
    return len(scores) - 1 - int(scores[::-1].argmax())
