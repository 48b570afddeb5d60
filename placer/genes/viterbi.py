"""Align a sequence to gene profiles by a banded local Viterbi algorithm that allows frameshifts.

HMMER builds the profiles, but its search can neither change frame nor run within the time of a
classification. Here the band is one cell wide inside each segment of a chain.
"""

from typing import NamedTuple

import numpy as np

from placer.genes.seeds import (
    DIAGONAL,
    END_COLUMN,
    FIRST_COLUMN,
    UNITS_PER_BIT,
    ProfileSet,
    find_profile_segments,
    link_segments,
    translate_strand,
    widen_integer,
)
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int64Array, UInt8Array
from placer.sequence.encoding import BaseCodes

FRAMESHIFT_PENALTY = 15 * UNITS_PER_BIT
"""More than any gap of one codon costs, and about what six conserved codons score."""
_MAX_FLANK_COLUMNS = 90
"""How far an alignment may extend beyond its chain."""
_BAND_MARGIN_BASES = 22
"""How far an alignment may leave the diagonals of its chain between and beyond the segments."""
_SEGMENT_TRIM_COLUMNS = 8
"""The ends of a segment are realigned, since an ungapped extension can overrun an indel."""
_IMPOSSIBLE = -(1 << 28)
_EXTRA_BASE, _ONE_BASE_CODON, _TWO_BASE_CODON, _DELETION, _INSERTION, _MATCH = range(6)
_BASES_BY_MOVE = (1, 1, 2, 0, 3, 3)
_MOVE_BITS, _SCORE_MASK, _EXTENDS_GAP = 3, ~7, 1


class ProfileAlignment(NamedTuple):
    """A local alignment. Intervals are 0-based and half-open, on the aligned strand."""

    score: int
    first_column: int
    end_column: int
    start: int
    end: int
    interruptions: list[tuple[bool, int, int, int]]
    """For each frameshift (True) or stop codon (False): its column, its position, and the lower
    of the scores of the alignment before and after it.
    """


@jit_kernel()
def align_in_band(
    symbols: UInt8Array, profiles: ProfileSet, gene: int, band: Int64Array
) -> ProfileAlignment:
    """Return the best local alignment of ``symbols`` to the protein with the index ``gene``.

    ``band`` has shape (the gene's columns, 2): the half-open range of the positions that may follow
    each column. It must lie within 0 to ``len(symbols)`` inclusive.
    """
    emissions, penalties = profiles.emissions, profiles.gap_penalties
    offset, stop_symbol = profiles.gene_offsets[gene], emissions.shape[1] - 1
    row_offsets = np.zeros(len(band) + 1, np.int64)
    for row in range(len(band)):
        row_offsets[row + 1] = row_offsets[row] + max(0, band[row, 1] - band[row, 0])
    # A cell is a score, shifted left, and the move that reached it; max() then selects both.
    cells = np.empty(row_offsets[-1], np.int32)
    deletions = np.empty(row_offsets[-1], np.int32)
    insertions = np.empty(row_offsets[-1], np.int32)
    frameshift = FRAMESHIFT_PENALTY << _MOVE_BITS
    best = best_row = best_position = above_low = above_high = above_base = 0
    for row in range(len(band)):
        column, low, high = np.uint64(offset + row), band[row, 0], band[row, 1]
        base = row_offsets[row] - low
        open_insertion = widen_integer(penalties[column, 0]) << _MOVE_BITS
        extend_insertion = widen_integer(penalties[column, 1]) << _MOVE_BITS
        open_deletion = widen_integer(penalties[column, 2]) << _MOVE_BITS
        extend_deletion = widen_integer(penalties[column, 3]) << _MOVE_BITS
        for position in range(low, high):
            index, above = base + position, above_base + position
            cell = deletion = insertion = _IMPOSSIBLE
            if position >= 3:
                cell = (
                    widen_integer(emissions[column, symbols[np.uint64(position - 3)]]) << _MOVE_BITS
                )
                if above_low <= position - 3 < above_high:
                    cell += max(0, cells[np.uint64(above - 3)] & _SCORE_MASK)
                if cell > best:
                    best, best_row, best_position = cell, row, position
                cell += _MATCH
            if above_low <= position < above_high:
                deletion = max(
                    (cells[np.uint64(above)] & _SCORE_MASK) - open_deletion,
                    (deletions[np.uint64(above)] | _EXTENDS_GAP) - extend_deletion,
                )
                cell = max(cell, (deletion & _SCORE_MASK) + _DELETION)
            if position - 3 >= low:
                insertion = max(
                    (cells[np.uint64(index - 3)] & _SCORE_MASK) - open_insertion,
                    (insertions[np.uint64(index - 3)] | _EXTENDS_GAP) - extend_insertion,
                )
                cell = max(cell, (insertion & _SCORE_MASK) + _INSERTION)
            if above_low <= position - 2 < above_high:
                shifted = (cells[np.uint64(above - 2)] & _SCORE_MASK) - frameshift
                cell = max(cell, shifted + _TWO_BASE_CODON)
            if above_low <= position - 1 < above_high:
                shifted = (cells[np.uint64(above - 1)] & _SCORE_MASK) - frameshift
                cell = max(cell, shifted + _ONE_BASE_CODON)
            if position > low:
                shifted = (cells[np.uint64(index - 1)] & _SCORE_MASK) - frameshift
                cell = max(cell, shifted + _EXTRA_BASE)
            cells[np.uint64(index)] = cell
            deletions[np.uint64(index)], insertions[np.uint64(index)] = deletion, insertion
        above_low, above_high, above_base = low, high, base

    interruptions = [(False, 0, 0, 0) for _ in range(0)]
    row, position, move, best = best_row, best_position, _MATCH, best >> _MOVE_BITS
    while best:
        index = row_offsets[row] + position - band[row, 0]
        position -= _BASES_BY_MOVE[move]
        is_frameshift = move < _DELETION
        if is_frameshift or (move != _DELETION and symbols[position] == stop_symbol):
            after = widen_integer(cells[index]) >> _MOVE_BITS
            before = after - emissions[offset + row, stop_symbol]
            if is_frameshift:
                before = after + FRAMESHIFT_PENALTY
            interruptions.append((is_frameshift, row, position, min(before, best - after)))
        if move != _INSERTION and move != _EXTRA_BASE:
            row -= 1
        if row < 0 or not band[row, 0] <= position < band[row, 1]:
            break
        cell = cells[row_offsets[row] + position - band[row, 0]]
        if move == _MATCH and cell & _SCORE_MASK <= 0:
            break
        if not (
            (move == _DELETION and deletions[index] & _EXTENDS_GAP)
            or (move == _INSERTION and insertions[index] & _EXTENDS_GAP)
        ):
            move = cell & ~_SCORE_MASK
    return ProfileAlignment(best, row + 1, best_row + 1, position, best_position, interruptions)


@jit_kernel()
def _build_band(
    segments: Int64Array, chain: list[int], profiles: ProfileSet, gene: int, length: int
) -> Int64Array:
    """Return the band of ``align_in_band`` around ``chain``, which indexes ``segments`` from the
    last column to the first. ``length`` is that of the sequence.
    """
    offset, step = profiles.gene_offsets[gene], profiles.step
    band = np.empty((profiles.gene_offsets[gene + 1] - offset, 2), np.int64)
    row = len(band)
    lowest = highest = segments[chain[0], DIAGONAL]
    for rank in range(len(chain) + 1):
        first = end = diagonal = 0
        if rank < len(chain):
            diagonal = segments[chain[rank], DIAGONAL]
            first, end = segments[chain[rank], FIRST_COLUMN], segments[chain[rank], END_COLUMN]
            if rank:
                shift = abs(diagonal - segments[chain[rank - 1], DIAGONAL]) // step
                end = min(end, segments[chain[rank - 1], FIRST_COLUMN] - shift)
            if rank + 1 < len(chain):
                first = max(first, segments[chain[rank + 1], END_COLUMN])
            first, end = (
                first - offset + _SEGMENT_TRIM_COLUMNS,
                end - offset - _SEGMENT_TRIM_COLUMNS,
            )
            lowest, highest = min(lowest, diagonal), max(highest, diagonal)
            if first >= end:
                continue
        while row > first:
            row -= 1
            low, high = lowest - _BAND_MARGIN_BASES, highest + _BAND_MARGIN_BASES
            if row < end:
                low = high = lowest = highest = diagonal
            band[row, 0] = max(0, low + step * (offset + row + 1))
            band[row, 1] = min(length, high + step * (offset + row + 1)) + 1
            flank = max(
                segments[chain[-1], FIRST_COLUMN] - offset - row,
                offset + row - segments[chain[0], END_COLUMN],
            )
            if flank > _MAX_FLANK_COLUMNS:
                band[row, 1] = 0
    return band


@jit_kernel()
def align_strand(
    codes: BaseCodes, profiles: ProfileSet, is_reverse: bool, min_score: int, mask: UInt8Array
) -> list[tuple[int, ProfileAlignment]]:
    """Return the gene index and alignment of each chain of at least ``min_score`` on one strand.

    An rRNA has no reading frame to check, so its chain stands for its alignment. ``mask`` is
    read and updated by ``find_profile_segments``.
    """
    symbols = translate_strand(codes, profiles.symbol_by_codon, is_reverse)
    segments = find_profile_segments(symbols, profiles, mask, is_reverse)
    scores, predecessors = link_segments(segments, profiles)
    alignments = []
    while len(scores):
        index = int(scores.argmax())
        score = scores[index]
        if score < min_score:
            break
        gene = profiles.gene_by_column[segments[index, FIRST_COLUMN]]
        chain = [index]
        index = predecessors[index]
        while index >= 0 and scores[index]:
            chain.append(index)
            index = predecessors[index]
        for member in chain:
            scores[member] = 0
        if index >= 0:  # it is a branch of a better chain
            continue
        if profiles.step > 1:
            band = _build_band(segments, chain, profiles, gene, len(codes))
            alignments.append((gene, align_in_band(symbols, profiles, gene, band)))
        else:
            first, end = segments[chain[-1], FIRST_COLUMN], segments[chain[0], END_COLUMN]
            offset = profiles.gene_offsets[gene]
            alignment = ProfileAlignment(
                score,
                first - offset,
                end - offset,
                segments[chain[-1], DIAGONAL] + first,
                segments[chain[0], DIAGONAL] + end,
                [(False, 0, 0, 0) for _ in range(0)],
            )
            alignments.append((gene, alignment))
    return alignments
