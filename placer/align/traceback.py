"""Pairwise alignment with traceback, for the outputs that show or use individual columns.

The ungapped segments are the anchors, and banded dynamic programming with affine gaps (Gotoh 1982)
joins and extends them. Segments may be on either strand and in any order, as in circular genomes.
"""

from typing import NamedTuple

import numpy as np

from placer.align.scoring import Scoring
from placer.align.seeds import SeedIndex, build_seed_index
from placer.align.ungapped import (
    SEGMENT_LENGTH,
    SEGMENT_QUERY_START,
    SEGMENT_TARGET_START,
    find_segments,
)
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int32Array, Int64Array, UInt8Array
from placer.sequence.encoding import CODE_BY_ASCII, UNKNOWN_CODE, AsciiBases, reverse_complement
from placer.sequence.packed import FORWARD_START, get_strand_start, pack_bit_planes
from placer.sequence.records import CONTIG_BREAK

GAP_INDEX = -1
"""The index of a sequence in a column where it has a gap."""
GAP_BYTE = ord("-")

TRACEBACK_SCORING = Scoring(
    match=2, mismatch_penalty=3, x_drop=110, gap_open_penalty=7, gap_extension_penalty=2
)
"""The default scores of blastn, with its final X-drop of 100 bits."""

_BREAK_BYTE = CONTIG_BREAK[0]
_BASE_BY_CODE = tuple(b"ACGT")
_MIN_ANCHOR_BASES = 20
"""A shorter remainder of a segment that overlaps better segments is discarded."""
_MARGIN_BASES = 14
"""This many bases at each end of an anchor are realigned, since they may run past an indel."""
_WINDOW_BASES, _MIN_WINDOW_MISMATCHES = 8, 6
"""A window of an anchor with this many mismatches is realigned: two indels may enclose it."""
_BAND_RADIUS = 12
"""In diagonals, on each side of those that the two anchors span."""
_MAX_REALIGNED_BASES = 1000
_MAX_INDEL_BASES = 100
"""Anchors that are farther apart, in position or in diagonal, are separate local alignments."""
_END_ANCHOR = -2
"""Follows the last base of the query, so that the last anchor is extended."""
_MIN_SCORE = -(1 << 28)
_FROM_DIAGONAL, _FROM_QUERY_GAP, _FROM_TARGET_GAP = range(3)
_EXTENDS_QUERY_GAP, _EXTENDS_TARGET_GAP = 4 * _FROM_QUERY_GAP, 4 * _FROM_TARGET_GAP
"""A traceback cell holds one of the three moves, plus these flags."""


class PairwiseAlignment(NamedTuple):
    """The columns of all local alignments of a target, in the order of the query."""

    query_indices: Int32Array
    target_indices: Int32Array
    """Indices into ``target_strands``. Both arrays hold GAP_INDEX at a gap."""
    target_strands: AsciiBases
    """The target, a contig separator, and the target's reverse complement."""


class PairwiseAligner:
    """An upper-case ``query``, indexed once for alignment to several targets."""

    def __init__(self, query: bytes) -> None:
        self.bases = np.frombuffer(query, np.uint8)
        self._seed_index = build_seed_index(query)

    def align_target(self, target: bytes) -> PairwiseAlignment:
        """Return the alignment of the upper-case ``target``; it is empty if they are unrelated."""
        strands = np.frombuffer(target + CONTIG_BREAK + reverse_complement(target), np.uint8)
        segments = _find_strand_segments(self._seed_index, strands)
        anchors = _select_anchors(self.bases, strands, segments)
        query_indices, target_indices = _join_anchors(self.bases, strands, anchors)
        return PairwiseAlignment(query_indices, target_indices, strands)

    def project_target(self, target: bytes) -> AsciiBases:
        """Return the base of ``target`` at each query position, or GAP_BYTE where it has none."""
        return _project_columns(len(self.bases), *self.align_target(target))


@jit_kernel()
def _project_columns(
    length: int, query_indices: Int32Array, target_indices: Int32Array, strands: AsciiBases
) -> AsciiBases:
    """Return the aligned base of ``strands`` at each of ``length`` query positions."""
    projected = np.full(length, GAP_BYTE, np.uint8)
    for column in range(len(query_indices)):
        query_index, target_index = query_indices[column], target_indices[column]
        if query_index >= 0 and target_index >= 0 and strands[target_index] != _BREAK_BYTE:
            projected[query_index] = strands[target_index]
    return projected


@jit_kernel()
def _find_strand_segments(query: SeedIndex, strands: AsciiBases) -> Int64Array:
    """Return ``find_segments``, with starts as indices into the query and into ``strands``."""
    length = len(strands) // 2
    target = pack_bit_planes(strands[:length])
    segments = find_segments(query, target, length)
    for index in range(len(segments)):
        strand_start = get_strand_start(target, length, segments[index, SEGMENT_TARGET_START])
        offset = 0 if strand_start == FORWARD_START else length + 1
        segments[index, SEGMENT_TARGET_START] += offset - strand_start
        segments[index, SEGMENT_QUERY_START] -= FORWARD_START
    return segments


@jit_kernel(inline="always")
def _score_pair(query_base: int, target_base: int) -> int:
    """Return the score of two ASCII bases, which is 0 if either is ambiguous."""
    query_code, target_code = CODE_BY_ASCII[query_base], CODE_BY_ASCII[target_base]
    score = TRACEBACK_SCORING.match
    if query_code != target_code:
        score = -TRACEBACK_SCORING.mismatch_penalty
    return 0 if (query_code | target_code) & UNKNOWN_CODE else score


@jit_kernel()
def _select_anchors(query: AsciiBases, strands: AsciiBases, segments: Int64Array) -> Int32Array:
    """Return the index into ``strands`` of each query base that needs no realignment, else -1.

    ``segments`` are in descending order of score, and each base is given to the first that has it.
    """
    anchors = np.full(len(query), GAP_INDEX, np.int32)
    is_query_used, is_target_used = np.zeros(len(query), np.uint8), np.zeros(len(strands), np.uint8)
    for segment in range(len(segments)):
        start = segments[segment, SEGMENT_QUERY_START]
        diagonal = segments[segment, SEGMENT_TARGET_START] - start
        segment_end = start + segments[segment, SEGMENT_LENGTH]
        while start < segment_end:
            end = start
            while end < segment_end and not (is_query_used[end] | is_target_used[end + diagonal]):
                end += 1
            if end - start >= _MIN_ANCHOR_BASES:
                window = mismatch_count = 0
                margin = min(_MARGIN_BASES, (end - start - 1) // 2)
                for index in range(start, end):
                    is_query_used[index] = is_target_used[index + diagonal] = 1
                    is_target_used[len(strands) - 1 - index - diagonal] = 1
                    if start + margin <= index < end - margin:
                        anchors[index] = index + diagonal
                    window = window << 1 | (query[index] != strands[index + diagonal])
                    mismatch_count += (window & 1) - (window >> _WINDOW_BASES & 1)
                    if mismatch_count >= _MIN_WINDOW_MISMATCHES and _score_pair(
                        query[index], strands[index + diagonal]
                    ):
                        for cleared in range(max(start, index - 2 * _WINDOW_BASES), index + 1):
                            anchors[cleared] = GAP_INDEX
            start = end + 1
    return anchors


@jit_kernel()
def _count_contig_bases(bases: AsciiBases, start: int, step: int, limit: int) -> int:
    """Return how many of ``bases`` from ``start``, in direction ``step``, precede a contig's end.

    The count is at most ``limit``.
    """
    count = 0
    while count < limit and 0 <= start < len(bases) and bases[start] != _BREAK_BYTE:
        count, start = count + 1, start + step
    return count


@jit_kernel()
def _align_banded(
    query: AsciiBases,
    target: AsciiBases,
    starts: tuple[int, int],
    lengths: tuple[int, int],
    step: int,
    is_global: bool,
    columns: Int32Array,
    column_count: int,
) -> int:
    """Append an alignment to ``columns[:, :column_count]``, and return the new column count.

    It runs from the (query, target) indices ``starts`` in direction ``step``, over all ``lengths``
    if ``is_global``, and otherwise up to its best score. A global alignment that scores below the
    X-drop is rejected, and -1 is returned.
    """
    scoring = TRACEBACK_SCORING
    row_count, target_length = lengths
    shift = target_length - row_count if is_global else 0
    low = min(0, shift) - _BAND_RADIUS  # the diagonal of band offset 0
    width = abs(shift) + 2 * _BAND_RADIUS + 1
    moves: UInt8Array = np.empty((row_count + 1, width), np.uint8)
    scores = np.full(width + 1, _MIN_SCORE, np.int32)
    target_gap_scores = np.full(width + 1, _MIN_SCORE, np.int32)
    scores[-low] = 0
    diagonal_scores, next_gap_scores = np.empty(width, np.int32), np.empty(width, np.int32)
    # The score of each query code against the target's base at row + band offset.
    profile = np.zeros((UNKNOWN_CODE + 1, row_count + width), np.int32)
    for length in range(1, min(target_length + 1, row_count + width + low)):
        target_base = target[starts[1] + step * (length - 1)]
        for code in range(UNKNOWN_CODE):
            profile[code, length - low] = _score_pair(_BASE_BY_CODE[code], target_base)
    best_score = best_row = best_length = 0
    for row in range(row_count + 1):
        query_code = CODE_BY_ASCII[query[starts[0] + step * (row - 1)]] if row else UNKNOWN_CODE
        first, end = max(0, -row - low), max(0, min(width, target_length - row - low + 1))
        # This loop reads only the previous row, so it vectorizes.
        for offset in range(np.uint64(first), np.uint64(end)):
            diagonal_scores[offset] = scores[offset] + profile[query_code, np.uint64(row) + offset]
            above = offset + np.uint64(1)
            target_opened = np.int32(scores[above] - scoring.gap_open_penalty)
            target_extended = np.int32(target_gap_scores[above] - scoring.gap_extension_penalty)
            next_gap_scores[offset] = max(target_opened, target_extended)
            moves[row, offset] = _EXTENDS_TARGET_GAP * (target_extended > target_opened)
        left_score = query_gap_score = row_score = _MIN_SCORE
        for offset in range(np.uint64(first), np.uint64(end)):
            score, target_gap_score = diagonal_scores[offset], next_gap_scores[offset]
            opened = left_score - scoring.gap_open_penalty
            extended = query_gap_score - scoring.gap_extension_penalty
            query_gap_score, flags = max(opened, extended), _EXTENDS_QUERY_GAP * (extended > opened)
            move = _FROM_QUERY_GAP if query_gap_score > score else _FROM_DIAGONAL
            score = max(score, query_gap_score)
            move = _FROM_TARGET_GAP if target_gap_score > score else move
            scores[offset] = left_score = max(score, target_gap_score)
            target_gap_scores[offset] = target_gap_score
            moves[row, offset] += move + flags
            row_score = max(row_score, left_score)
        if row_score > best_score:
            while scores[first] < row_score:
                first += 1
            best_score, best_row, best_length = row_score, row, row + low + first
        if row_score < best_score - scoring.x_drop:
            if is_global:
                return -1
            break
    if is_global and scores[shift - low] < -scoring.x_drop:
        return -1

    row, length = lengths if is_global else (best_row, best_length)
    first_column, state = column_count, _FROM_DIAGONAL
    while row or length:
        flags = moves[row, length - row - low]
        state = state or flags & 3
        has_query, has_target = state != _FROM_QUERY_GAP, state != _FROM_TARGET_GAP
        row, length = row - has_query, length - has_target
        columns[0, column_count] = starts[0] + step * row if has_query else GAP_INDEX
        columns[1, column_count] = starts[1] + step * length if has_target else GAP_INDEX
        column_count += 1
        if not flags & 4 * state:
            state = _FROM_DIAGONAL
    # The traceback of a forward alignment is in descending order.
    for index in range((column_count - first_column) // 2 if step > 0 else 0):
        left, right = first_column + index, column_count - 1 - index
        for side in range(2):
            columns[side, left], columns[side, right] = columns[side, right], columns[side, left]
    return column_count


@jit_kernel()
def _extend_anchor(
    query: AsciiBases,
    target: AsciiBases,
    starts: tuple[int, int],
    step: int,
    max_bases: int,
    columns: Int32Array,
    column_count: int,
) -> int:
    """Append the best extension over at most ``max_bases`` of ``query``, as ``_align_banded``."""
    query_length = _count_contig_bases(query, starts[0], step, min(max_bases, _MAX_REALIGNED_BASES))
    target_length = _count_contig_bases(target, starts[1], step, query_length + _BAND_RADIUS)
    lengths, is_global = (query_length, target_length), bool(np.bool_(False))
    return _align_banded(query, target, starts, lengths, step, is_global, columns, column_count)


@jit_kernel()
def _join_anchors(query: AsciiBases, strands: AsciiBases, anchors: Int32Array) -> Int32Array:
    """Return the query and target index of each column, with shape (2, columns)."""
    capacity = len(query) + 1
    for index in range(len(query)):  # each run of anchors adds gap columns on its two sides
        if anchors[index] >= 0 and (not index or anchors[index - 1] != anchors[index] - 1):
            capacity += 2 * _MAX_INDEL_BASES
    capacity += len(query)  # gaps in the query that gaps in the target compensate for
    columns = np.empty((2, capacity), np.int32)
    # The casts keep numba from compiling a callee for each literal argument.
    count = query_end = target_end = int(np.int64(0))
    forward, backward, is_global = int(np.int64(1)), int(np.int64(-1)), bool(np.bool_(True))
    for index in range(len(query) + 1):
        anchor = int(np.int64(anchors[index])) if index < len(query) else _END_ANCHOR
        if anchor == GAP_INDEX:
            continue
        if not count or index != query_end or anchor != target_end:
            starts, lengths = (query_end, target_end), (index - query_end, anchor - target_end)
            joined_count = -1
            if (
                count
                and 0 <= lengths[1] <= _MAX_REALIGNED_BASES
                and abs(lengths[0] - lengths[1]) <= _MAX_INDEL_BASES
                and _count_contig_bases(query, query_end, forward, lengths[0]) == lengths[0]
                and _count_contig_bases(strands, target_end, forward, lengths[1]) == lengths[1]
            ):
                joined_count = _align_banded(
                    query, strands, starts, lengths, forward, is_global, columns, count
                )
            if joined_count >= 0:
                count = joined_count
            else:
                if count:
                    count = _extend_anchor(
                        query, strands, starts, forward, lengths[0], columns, count
                    )
                    query_end = columns[0, count - 1] + 1
                if anchor >= 0:
                    starts = index - 1, anchor - 1
                    count = _extend_anchor(
                        query, strands, starts, backward, index - query_end, columns, count
                    )
        if anchor >= 0:
            columns[0, count], columns[1, count] = index, anchor
            count, query_end, target_end = count + 1, index + 1, anchor + 1
    return columns[:, :count]
