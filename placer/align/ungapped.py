"""Align references to a query without gaps, which is fast and sensitive to distant relatives."""

import numpy as np

from placer.align.scoring import SCORE_UNITS_PER_BIT, UNGAPPED_SCORING
from placer.align.seeds import (
    SEED_SPAN,
    SEEDS_PER_BLOCK,
    SeedIndex,
    build_seed_filter,
    find_seed,
    find_seed_candidates,
)
from placer.native.bits import (
    MIN_LOADED_BITS,
    load_bits,
    popcount,
    select_top_indices,
)
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array, Int64Array, UInt8Array
from placer.sequence.collection import SequenceBuffers, get_bases
from placer.sequence.packed import (
    FORWARD_START,
    KETO,
    KNOWN,
    STRONG,
    BitPlanes,
    compare_planes,
    get_strand_start,
    mirror_position,
    pack_bit_planes,
)

QueryAnchoredAlignment = Int64Array
"""Shape (references, 4, 64-bit words): each reference's three bit planes at the positions of the
query's forward strand, and then REVERSE_STRAND."""
REVERSE_STRAND = 3
"""The plane that marks the bases taken from the reference's reverse strand."""
P_DISTANCE, TRANSVERSION_FRACTION, COMPARED_FRACTION = range(3)
"""The matrices that ``compute_pairwise_distances`` returns."""
SEGMENT_SCORE, SEGMENT_QUERY_START, SEGMENT_TARGET_START, SEGMENT_LENGTH = range(4)
"""The columns that ``find_segments`` returns."""

MIN_COMPARED_BASES = 30
"""A pair with fewer shared columns has no usable distance, and gets the two values below."""
_SATURATED_P_DISTANCE = 0.5
_SATURATED_TRANSVERSION_FRACTION = 0.3
_BLOCK_BASES = 16
"""An extension advances by this many bases at once."""
_HEXAMERS_PER_LOAD = MIN_LOADED_BITS - 6 + 1
_MAX_NEARBY_DIAGONALS = 48
_MIN_NEARBY_SCORE = 14 * SCORE_UNITS_PER_BIT
"""A segment within _MAX_NEARBY_DIAGONALS of the previous one, as after an indel, needs no more."""
_MIN_DISTINCT_HEXAMER_PERCENT = 60
"""A segment with fewer distinct 6-mers per 100 bases is a tandem repeat."""
_MAX_COMPLEXITY_BASES = 300
"""A longer segment needs only as many distinct 6-mers as one of this length."""


@jit_kernel()
def _extend_right(
    query: SeedIndex, target: BitPlanes, query_start: int, target_start: int, max_length: int
) -> tuple[int, int]:
    """Return the score and length of the best extension from two positions, up to ``max_length``.

    It advances by blocks, and then base by base from the start of the best block.
    """
    planes, weak_score, strong_score = (
        query.planes,
        query.weak_match_score,
        query.strong_match_score,
    )
    best_score = best_length = resume_offset = resume_score = 0
    for step in (_BLOCK_BASES, 1):
        score, offset, mask = resume_score, resume_offset, (1 << step) - 1
        end = max_length if step > 1 else min(max_length, best_length + _BLOCK_BASES)
        x_drop = UNGAPPED_SCORING.x_drop * (2 - step // _BLOCK_BASES)
        while offset + step <= end and score > best_score - x_drop:
            position = query_start + offset
            known, mismatches = compare_planes(planes, position, target, target_start + offset)
            matches = known & ~mismatches & mask
            strong_matches = matches & load_bits(planes, STRONG, position)
            gain = weak_score * popcount(matches)
            gain += (strong_score - weak_score) * popcount(strong_matches)
            gain -= UNGAPPED_SCORING.mismatch_penalty * popcount(mismatches & mask)
            if score + gain > best_score:
                best_score, best_length = score + gain, offset + step
                resume_offset, resume_score = offset, score
            score += gain
            offset += step
    return best_score, best_length


@jit_kernel()
def _find_next_seed(
    query: SeedIndex, seed_filter: Int64Array, target: BitPlanes, start: int, end: int
) -> tuple[int, int]:
    """Return the positions in ``query`` and ``target`` of the first seed hit that starts in the
    target's interval ``start:end``. The query position is 0 if there is none. ``seed_filter`` is
    from ``build_seed_filter``.
    """
    seeds, table_bits = query.seeds, query.table_bits
    for block_start in range(start, end, SEEDS_PER_BLOCK):
        strong, keto = load_bits(target, STRONG, block_start), load_bits(target, KETO, block_start)
        first_offset, end_offset = 0, SEEDS_PER_BLOCK
        if len(seed_filter):
            first_offset, end_offset = find_seed_candidates(seed_filter, strong, keto)
        for offset in range(first_offset, end_offset):
            query_position = find_seed(seeds, table_bits, strong >> offset, keto >> offset)
            position = block_start + offset
            if query_position and position < end and load_bits(target, KNOWN, position) & 1:
                return query_position, position
    return 0, end


@jit_kernel()
def find_segments(query: SeedIndex, target: BitPlanes, target_length: int) -> Int64Array:
    """Return the ungapped local alignments of ``target`` to ``query``, by descending score.

    The shape is (segments, 4), with the SEGMENT_ columns. Starts are bit-plane positions, on the
    forward strand of the query and on either strand of the target.
    """
    planes = query.planes
    seed_filter = build_seed_filter(planes, target_length)
    segments = np.empty((target_length // 8 + 1, 4), np.int64)
    random_score = int(SCORE_UNITS_PER_BIT * np.log2(2.0 * query.length * target_length + 1))
    count, target_position, target_end = 0, FORWARD_START, FORWARD_START + target_length
    previous_diagonal = -target_end - _MAX_NEARBY_DIAGONALS
    while count < len(segments):
        query_position, target_position = _find_next_seed(
            query, seed_filter, target, target_position, target_end - SEED_SPAN + 1
        )
        if not query_position:
            break
        strand_start = get_strand_start(planes, query.length, query_position)
        max_length = min(strand_start + query.length - query_position, target_end - target_position)
        right_score, right_length = _extend_right(
            query, target, query_position, target_position, max_length
        )
        query_mirror = mirror_position(planes, query_position)
        target_mirror = mirror_position(target, target_position)
        max_length = min(query_position - strand_start, target_position - FORWARD_START)
        left_score, left_length = _extend_right(
            query, target, query_mirror, target_mirror, max_length
        )
        diagonal = query_position - target_position
        is_nearby = abs(diagonal - previous_diagonal) < _MAX_NEARBY_DIAGONALS
        if left_score + right_score >= (_MIN_NEARBY_SCORE if is_nearby else random_score):
            segments[count, SEGMENT_SCORE] = left_score + right_score
            segments[count, SEGMENT_LENGTH] = left_length + right_length
            if strand_start == FORWARD_START:
                segments[count, SEGMENT_QUERY_START] = query_position - left_length
                segments[count, SEGMENT_TARGET_START] = target_position - left_length
            else:
                segments[count, SEGMENT_QUERY_START] = query_mirror - right_length
                segments[count, SEGMENT_TARGET_START] = target_mirror - right_length
            count += 1
            previous_diagonal = diagonal
            target_position += right_length
        target_position += 1
    if count <= 1:
        return segments[:count]
    scores, starts = np.empty(count), np.empty(count, np.int64)
    for index in range(count):
        scores[index] = segments[index, SEGMENT_SCORE]
        starts[index] = segments[index, SEGMENT_QUERY_START]
    sorted_segments = np.empty((count, 4), np.int64)
    for rank, index in enumerate(select_top_indices(scores, starts, count)):
        for column in range(4):
            sorted_segments[rank, column] = segments[index, column]
    return sorted_segments


@jit_kernel()
def _is_complex(planes: BitPlanes, start: int, length: int) -> bool:
    """Return whether ``length`` bases from ``start`` have more 6-mers than a tandem repeat has."""
    is_seen = np.zeros(4**6, np.uint8)
    distinct_count = 0
    threshold = _MIN_DISTINCT_HEXAMER_PERCENT * min(length, _MAX_COMPLEXITY_BASES)
    for position in range(start, start + length, _HEXAMERS_PER_LOAD):
        strong, keto = load_bits(planes, STRONG, position), load_bits(planes, KETO, position)
        for _ in range(min(_HEXAMERS_PER_LOAD, start + length - position)):
            hexamer = strong & 63 | (keto & 63) << 6
            distinct_count += 1 - is_seen[hexamer]
            is_seen[hexamer] = 1
            strong, keto = strong >> 1, keto >> 1
        if 100 * distinct_count >= threshold:
            return True
    return False


@jit_kernel()
def align_ungapped(
    query: SeedIndex, references: SequenceBuffers, rows: Int64Array
) -> tuple[QueryAnchoredAlignment, Float64Array]:
    """Align each of ``rows`` of ``references`` to ``query`` without gaps.

    Return the aligned bases in query coordinates, and each row's bit score. Where segments overlap
    on the query, the one with the higher score is used. The bit score is that of the best segment
    that is not a tandem repeat; its E-value for lengths m and n is below m·n / 2^score.
    """
    alignment = np.zeros((len(rows), 4, query.planes.shape[1] // 2), np.int64)
    bit_scores = np.zeros(len(rows))
    for index in range(len(rows)):
        bases = get_bases(references, rows[index])
        target = pack_bit_planes(bases)
        segments = find_segments(query, target, len(bases))
        for segment in range(len(segments)):
            query_position = segments[segment, SEGMENT_QUERY_START]
            target_position = segments[segment, SEGMENT_TARGET_START]
            length = segments[segment, SEGMENT_LENGTH]
            if not bit_scores[index] and _is_complex(target, target_position, length):
                bit_scores[index] = segments[segment, SEGMENT_SCORE] / SCORE_UNITS_PER_BIT
            reverse_mask = -np.int64(target_position > FORWARD_START + len(bases))
            while length:
                column, shift = query_position >> 6, query_position & 63
                step = min(length, 32 - (query_position & 31))
                unfilled = (load_bits(target, KNOWN, target_position) & ((1 << step) - 1)) << shift
                unfilled &= ~alignment[index, KNOWN, column]
                strong = load_bits(target, STRONG, target_position)
                keto = load_bits(target, KETO, target_position)
                alignment[index, STRONG, column] |= strong << shift & unfilled
                alignment[index, KETO, column] |= keto << shift & unfilled
                alignment[index, KNOWN, column] |= unfilled
                alignment[index, REVERSE_STRAND, column] |= reverse_mask & unfilled
                query_position += step
                target_position += step
                length -= step
    return alignment, bit_scores


@jit_kernel()
def stack_bit_planes(query: BitPlanes, alignment: QueryAnchoredAlignment) -> Int64Array:
    """Return the planes of ``query`` and of the n rows of ``alignment``: shape (n + 1, 3, words).

    A base is KNOWN only if the query's base in its column is known too.
    """
    count, width = len(alignment) + 1, alignment.shape[2]
    planes = np.empty((count, 3, width), np.int64)
    for row in range(count):
        for word in range(width):
            for plane in range(3):
                planes[row, plane, word] = (
                    alignment[row - 1, plane, word] if row else query[plane, word]
                )
            planes[row, KNOWN, word] &= query[KNOWN, word]
    return planes


@jit_kernel()
def compute_pairwise_distances(query: BitPlanes, alignment: QueryAnchoredAlignment) -> Float64Array:
    """Return three symmetric matrices over ``query`` (index 0) and the n rows of ``alignment``.

    The shape is (3, n + 1, n + 1). A pair is compared in the columns where both, and the query,
    have a known base. P_DISTANCE and TRANSVERSION_FRACTION are fractions of those columns, and
    COMPARED_FRACTION is their fraction of the query's known bases.
    """
    planes = stack_bit_planes(query, alignment)
    count, _, width = planes.shape
    matrices = np.empty((3, count, count))
    query_known_count = 1
    for i in range(count):
        for j in range(i + 1):
            compared = mismatches = transversions = 0
            for column in range(FORWARD_START // 64, width):
                known = planes[i, KNOWN, column] & planes[j, KNOWN, column]
                strong = known & (planes[i, STRONG, column] ^ planes[j, STRONG, column])
                keto = known & (planes[i, KETO, column] ^ planes[j, KETO, column])
                compared += popcount(known)
                mismatches += popcount(strong | keto)
                transversions += popcount(strong ^ keto)
            query_known_count = max(query_known_count, compared)
            if compared >= MIN_COMPARED_BASES:
                matrices[P_DISTANCE, i, j] = mismatches / compared
                matrices[TRANSVERSION_FRACTION, i, j] = transversions / compared
            else:
                matrices[P_DISTANCE, i, j] = _SATURATED_P_DISTANCE
                matrices[TRANSVERSION_FRACTION, i, j] = _SATURATED_TRANSVERSION_FRACTION
            matrices[COMPARED_FRACTION, i, j] = compared / query_known_count
            for matrix in range(3):
                matrices[matrix, j, i] = matrices[matrix, i, j]
    return matrices


def unpack_bit_planes(planes: Int64Array, length: int) -> UInt8Array:
    """Return the first ``length`` forward-strand bits of ``planes``, with shape (..., length)."""
    bits = np.unpackbits(np.ascontiguousarray(planes).view(np.uint8), axis=-1, bitorder="little")
    return bits[..., FORWARD_START : FORWARD_START + length]
