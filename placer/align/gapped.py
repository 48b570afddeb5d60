"""Local alignment with gaps, by the greedy X-drop algorithm of megablast (Zhang et al. 2000).

An alignment of i and j bases with d differences scores i + j - d · (match + mismatch_penalty). A
column with an unknown base is neither a match nor a difference. Each base of either sequence is
aligned at most once.
"""

from typing import NamedTuple

import numpy as np

from placer.align.scoring import BLASTN_SCORING, MEGABLAST_SCORING, Scoring
from placer.align.seeds import SeedIndex, prefetch_seeds
from placer.align.ungapped import (
    SEGMENT_LENGTH,
    SEGMENT_QUERY_START,
    SEGMENT_TARGET_START,
    find_segments,
)
from placer.native.bits import MIN_LOADED_BITS, count_trailing_zeros, popcount
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int64Array
from placer.sequence.collection import SequenceBuffers, get_bases
from placer.sequence.packed import (
    FORWARD_START,
    BitPlanes,
    compare_planes,
    get_strand_start,
    mirror_position,
    pack_bit_planes,
)

_MIN_MEGABLAST_IDENTITY = 0.92
"""If the best ungapped segment has a lower identity, BLASTN_SCORING is used."""
_MIN_SECONDARY_SCORE = 40
"""Each local alignment after the first needs this score, that of 20 matches, to be counted."""
_MAX_DIAGONAL_OFFSET = 2048
"""An extension ends at this net indel length, in bases."""
_ANCHOR_BASES = 20
"""An extension starts in the middle of an exact match of this length."""

# A path is one integer. From the high bits: its length on the query, _MAX_DIFFERENCES minus its
# gap columns, and its unknown columns. The maximum of two paths is thus the preferred one.
_REACH_SHIFT, _GAPS_SHIFT = 37, 23
_ONE_BASE, _ONE_GAP = 1 << _REACH_SHIFT, 1 << _GAPS_SHIFT
_MAX_DIFFERENCES = (1 << _REACH_SHIFT - _GAPS_SHIFT) - 1
_NO_PATH = -(1 << 62)


class GappedAlignment(NamedTuple):
    """Totals over the local alignments of one reference to the query."""

    columns: int
    mismatches: int
    gaps: int
    breaks: int
    """The number of alignment ends at which both sequences continue with a known base."""
    reverse_columns: int
    """The number of columns from the reference's reverse strand."""
    start: int
    end: int
    """The query interval of the first local alignment, which has the best ungapped segment."""


_FIELD_COUNT = len(GappedAlignment._fields)
_COLUMNS, _MISMATCHES, _GAPS, _BREAKS, _REVERSE_COLUMNS, _START, _END = range(_FIELD_COUNT)


class _Extension(NamedTuple):
    """An alignment that runs in one direction from an anchor."""

    query_length: int
    target_length: int
    differences: int
    """Mismatches plus gap columns."""
    gaps: int
    unknown_columns: int
    trailing_unknown_columns: int


@jit_kernel()
def _extend_right(
    query: BitPlanes,
    target: BitPlanes,
    query_start: int,
    target_start: int,
    max_lengths: tuple[int, int],
    scoring: Scoring,
    paths: Int64Array,
) -> _Extension:
    """Return the best extension from two positions, within the (query, target) ``max_lengths``.

    ``paths`` is a scratch buffer for the furthest-reaching path on each diagonal.
    """
    difference_cost, x_drop = scoring.match + scoring.mismatch_penalty, scoring.x_drop
    low = high = middle = len(paths) // 2
    paths[middle - 1] = paths[middle + 1] = _NO_PATH
    paths[middle] = _MAX_DIFFERENCES * _ONE_GAP - _ONE_BASE
    best_score, best_path, best_diagonal, best_differences = -1, 0, 0, 0
    max_paired_bases = 2 * min(max_lengths)
    for differences in range(_MAX_DIFFERENCES):
        # Beyond the bases that can pair, each difference gains one base at most, as a gap.
        if max_paired_bases - (difference_cost - 1) * differences <= best_score:
            break
        lower_path, first_live, last_live = _NO_PATH, high + 1, low - 1
        for index in range(low, high + 1):
            same_path, upper_path = paths[np.uint64(index)], paths[np.uint64(index + 1)]
            path = max(same_path + _ONE_BASE, max(lower_path + _ONE_BASE, upper_path) - _ONE_GAP)
            lower_path, diagonal = same_path, index - middle
            reach, limit = path >> _REACH_SHIFT, min(max_lengths[0], max_lengths[1] + diagonal)
            paths[np.uint64(index)] = _NO_PATH
            if path < 0 or reach > limit:
                continue
            run = MIN_LOADED_BITS
            while run == MIN_LOADED_BITS:
                known, mismatches = compare_planes(
                    query, query_start + reach, target, target_start + reach - diagonal
                )
                run = count_trailing_zeros(mismatches | 1 << min(MIN_LOADED_BITS, limit - reach))
                path += (run << _REACH_SHIFT) + run - popcount(known & ((1 << run) - 1))
                reach += run
            score = 2 * (reach - (path & _ONE_GAP - 1)) - diagonal - difference_cost * differences
            if score > best_score:
                best_score, best_path, best_diagonal = score, path, diagonal
                best_differences = differences
            if score >= best_score - x_drop:
                paths[np.uint64(index)] = path
                first_live, last_live = min(first_live, index), index
        low, high = first_live - 1, last_live + 1
        if first_live > last_live or low < 1 or high > len(paths) - 2:
            break
        paths[low] = paths[high] = paths[high + 1] = _NO_PATH
    reach, unknown = best_path >> _REACH_SHIFT, best_path & _ONE_GAP - 1
    gaps = _MAX_DIFFERENCES - (best_path >> _GAPS_SHIFT & _MAX_DIFFERENCES)
    query_last, target_last = query_start + reach - 1, target_start + reach - best_diagonal - 1
    trailing = 0
    while trailing < unknown and not _is_known_column(
        query, query_last - trailing, target, target_last - trailing
    ):
        trailing += 1
    return _Extension(reach, reach - best_diagonal, best_differences, gaps, unknown, trailing)


@jit_kernel(inline="always")
def _is_known_column(
    query: BitPlanes, query_position: int, target: BitPlanes, target_position: int
) -> bool:
    """Return whether the bases at both positions are A, C, G or T."""
    return compare_planes(query, query_position, target, target_position)[0] & 1 == 1


@jit_kernel()
def _find_anchor(
    query: BitPlanes, target: BitPlanes, query_start: int, target_start: int, length: int
) -> int:
    """Return an offset into an ungapped segment of ``length`` bases from which to extend.

    It is inside an exact match if possible, because the midpoint may be between two indels.
    """
    for offset in range(max(0, length // 2 - _ANCHOR_BASES // 2), length - _ANCHOR_BASES, 4):
        known, mismatches = compare_planes(
            query, query_start + offset, target, target_start + offset
        )
        if count_trailing_zeros(mismatches | ~known | 1 << _ANCHOR_BASES) == _ANCHOR_BASES:
            return offset + _ANCHOR_BASES // 2
    return length // 2


@jit_kernel()
def _choose_scoring(
    query: BitPlanes, target: BitPlanes, query_start: int, target_start: int, length: int
) -> Scoring:
    """Return the scoring that suits the identity of an ungapped segment of ``length`` bases."""
    compared_count = mismatch_count = 0
    for offset in range(0, length - 31, 32):
        known, mismatches = compare_planes(
            query, query_start + offset, target, target_start + offset
        )
        compared_count += popcount(known & 0xFFFFFFFF)
        mismatch_count += popcount(mismatches & 0xFFFFFFFF)
    is_close = mismatch_count <= (1 - _MIN_MEGABLAST_IDENTITY) * compared_count
    return MEGABLAST_SCORING if is_close else BLASTN_SCORING


@jit_kernel()
def _measure_unaligned_flanks(
    intervals: Int64Array, interval_count: int, position: int, low: int, high: int
) -> tuple[int, int]:
    """Return the numbers of unaligned bases before and from ``position``, within ``low:high``.

    ``intervals`` alternates the starts and ends of aligned intervals. The second number is 0 if
    ``position`` is inside one of the first ``interval_count``.
    """
    for index in range(interval_count):
        start, end = intervals[2 * index], intervals[2 * index + 1]
        low = max(low, end) if end <= position else low
        high = min(high, max(start, position)) if end > position else high
    return position - low, high - position


@jit_kernel()
def align_gapped(
    query: SeedIndex, contig_offsets: Int64Array, references: SequenceBuffers, rows: Int64Array
) -> Int64Array:
    """Align each of ``rows`` of ``references`` to ``query``. Return a GappedAlignment per row.

    The shape is (rows, 7). ``contig_offsets`` holds the start of each query contig, and then the
    query's length plus 1. No local alignment crosses a contig boundary.
    """
    planes = query.planes
    totals = np.zeros((len(rows), _FIELD_COUNT), np.int64)
    prefetch_seeds(query.seeds)
    paths = np.empty(2 * _MAX_DIAGONAL_OFFSET, np.int64)
    for index in range(len(rows)):
        bases = get_bases(references, rows[index])
        target = pack_bit_planes(bases)
        segments = find_segments(query, target, len(bases))
        query_intervals = np.empty(2 * len(segments), np.int64)
        target_intervals = np.empty(4 * len(segments), np.int64)  # on both strands
        count, scoring = 0, MEGABLAST_SCORING
        for segment in range(len(segments)):
            query_start = segments[segment, SEGMENT_QUERY_START]
            target_start = segments[segment, SEGMENT_TARGET_START]
            length = segments[segment, SEGMENT_LENGTH]
            if not segment:
                scoring = _choose_scoring(planes, target, query_start, target_start, length)
            offset = _find_anchor(planes, target, query_start, target_start, length)
            query_anchor, target_anchor = query_start + offset, target_start + offset

            contig = 1
            while FORWARD_START + contig_offsets[contig] <= query_anchor:
                contig += 1
            contig_start = FORWARD_START + contig_offsets[contig - 1]
            contig_end = FORWARD_START + contig_offsets[contig] - 1
            strand_start = get_strand_start(target, len(bases), target_anchor)
            query_left, query_right = _measure_unaligned_flanks(
                query_intervals, count, query_anchor, contig_start, contig_end
            )
            target_left, target_right = _measure_unaligned_flanks(
                target_intervals, 2 * count, target_anchor, strand_start, strand_start + len(bases)
            )
            if not query_right or not target_right:
                continue

            query_mirror = mirror_position(planes, query_anchor)
            target_mirror = mirror_position(target, target_anchor)
            max_left, max_right = (query_left, target_left), (query_right, target_right)
            right = _extend_right(
                planes, target, query_anchor, target_anchor, max_right, scoring, paths
            )
            left = _extend_right(
                planes, target, query_mirror, target_mirror, max_left, scoring, paths
            )
            base_count = left.query_length + left.target_length - 2 * left.unknown_columns
            base_count += right.query_length + right.target_length - 2 * right.unknown_columns
            differences, gaps = left.differences + right.differences, left.gaps + right.gaps
            score = base_count - (scoring.match + scoring.mismatch_penalty) * differences
            if count and score < _MIN_SECONDARY_SCORE:
                continue

            # Trailing unknown columns stay available to later alignments.
            query_start, query_end = (
                query_anchor - left.query_length,
                query_anchor + right.query_length,
            )
            query_intervals[2 * count] = query_start + left.trailing_unknown_columns
            query_intervals[2 * count + 1] = query_end - right.trailing_unknown_columns
            target_left = left.target_length - left.trailing_unknown_columns
            target_right = right.target_length - right.trailing_unknown_columns
            target_intervals[4 * count] = target_anchor - target_left
            target_intervals[4 * count + 1] = target_anchor + target_right
            target_intervals[4 * count + 2] = target_mirror - target_right
            target_intervals[4 * count + 3] = target_mirror + target_left
            count += 1

            columns = (base_count + gaps) // 2
            target_start = target_anchor - left.target_length
            target_end = target_anchor + right.target_length
            totals[index, _COLUMNS] += columns
            totals[index, _MISMATCHES] += differences - gaps
            totals[index, _GAPS] += gaps
            totals[index, _BREAKS] += _is_known_column(
                planes, query_start - 1, target, target_start - 1
            )
            totals[index, _BREAKS] += _is_known_column(planes, query_end, target, target_end)
            totals[index, _REVERSE_COLUMNS] += (strand_start != FORWARD_START) * columns
            totals[index, _START] = query_intervals[0] - FORWARD_START
            totals[index, _END] = query_intervals[1] - FORWARD_START
    return totals
