"""Align reads to a template, and count their votes in each of its columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.scoring import READ_SCORING
from placer.align.seeds import build_template_seeds, find_template_seed
from placer.native.jit import jit_kernel
from placer.parallel import map_in_threads
from placer.reads.preprocess import MAX_CHUNK_BASES, Reads
from placer.sequence.arrays import Float32Array, Float64Array, Int32Array, Int64Array, UInt8Array
from placer.sequence.encoding import UNKNOWN_CODE, BaseCodes, encode_bases

MATCH_SCORE = READ_SCORING.match
MIN_ALIGNMENT_SCORE = 24 * MATCH_SCORE
"""About one unrelated read in a million reaches this score."""
_MIN_UNGAPPED_SCORE = 15 * MATCH_SCORE
"""A read whose best ungapped extension scores less is not aligned with gaps."""
_MIN_UNGAPPED_SCORE_FRACTION = 0.8
_MAX_UNGAPPED_CLIPPED_BASES = 4
"""An ungapped alignment is final if it has that fraction of a perfect score, and clips no more."""
_BAND_RADIUS = 16
"""The longest net indel within one read, in bases."""
_BAND_WIDTH = 2 * _BAND_RADIUS + 1
_READS_PER_TASK = 1000
"""A thread aligns this many reads at a time, which takes a few milliseconds."""
_MAX_INSERTION_BASES = 15
"""The pileup truncates longer insertions."""
_BASE_PSEUDOCOUNT = 100
"""Added to the count of each base, so that a short template has a nearly uniform composition."""
_MATCH_IDENTITY = 0.8
"""Match scores are proportional to the log odds of a match at this identity."""

DELETED = UNKNOWN_CODE
INSERTED = UNKNOWN_CODE + 1
"""The columns of ``Pileup.votes`` after those of the four bases."""

_BEST, _INSERTION, _DELETION = range(3)
"""The states of a dynamic-programming cell."""
_BASE_BY_VOTE_COLUMN = np.frombuffer(b"ACGT\0", np.uint8)
_ERROR_RATE_BY_PHRED = 10 ** (-np.arange(256) / 10)

_INTEGER_FIELDS = (
    "score",
    "is_reverse",
    "read_start",
    "read_end",
    "start",
    "end",
    "mismatches",
    "gaps",
)
_ALIGNMENT_DTYPE = np.dtype([*((name, "i4") for name in _INTEGER_FIELDS), ("errors", "f4")])
"""Bases ``read_start:read_end`` of a read, after reverse-complementing it if ``is_reverse``, align
to template columns ``start:end``. ``errors`` is the number expected from their qualities."""


class ReadAlignments(NamedTuple):
    """The best local alignment of each read to one template."""

    rows: NDArray[np.void]
    """One _ALIGNMENT_DTYPE record per read; all zeros if the read is unaligned."""
    columns: Int32Array
    """Each base's column, or -1 if inserted. Indexed as ``Reads.codes``, on the aligned strand."""


class Pileup(NamedTuple):
    """The weighted votes of aligned reads in each template column."""

    votes: Float32Array
    """For each column, the summed weight × quality of A, C, G, T, DELETED and INSERTED after it."""
    insertions: UInt8Array
    """For each column, the ASCII bases of the highest-weighted insertion after it, zero-padded."""

    def call_majority_bases(self) -> UInt8Array:
        """Return, for each column, its majority base in ASCII and then any majority insertion.

        The shape is (columns, 1 + _MAX_INSERTION_BASES). Deletions and padding are 0; no coverage
        is N.
        """
        base_votes = self.votes[:, :INSERTED]
        total = base_votes.sum(axis=1)
        bases = np.where(total > 0, _BASE_BY_VOTE_COLUMN[base_votes.argmax(axis=1)], ord("N"))
        is_inserted = self.votes[:, INSERTED] > np.minimum(total, np.roll(total, -1)) / 2
        return np.column_stack([bases, self.insertions * is_inserted[:, None]])


def align_reads(reads: Reads, template: bytes) -> ReadAlignments:
    """Return the best local alignment of each of ``reads`` to ``template``, on either strand."""
    codes = encode_bases(template)
    scores = _build_substitution_matrix(codes)
    alignments = ReadAlignments(
        np.zeros(len(reads), _ALIGNMENT_DTYPE), np.empty(len(reads.codes), np.int32)
    )
    seeds = build_template_seeds(codes)

    def align_batch(start: int) -> None:
        batch = slice(start, start + _READS_PER_TASK)
        inputs = reads.codes, reads.qualities, reads.rows[batch], codes, seeds, scores
        _align_reads(*inputs, alignments.rows[batch], alignments.columns)

    starts = range(0, len(reads) if template else 0, _READS_PER_TASK)
    list(map_in_threads(align_batch, starts, reads.threads))
    return alignments


def build_pileup(
    reads: Reads, alignments: ReadAlignments, weights: Float64Array, width: int
) -> Pileup:
    """Return the votes of ``reads``, scaled by per-read ``weights``, in ``width`` columns."""
    votes = np.zeros((width, INSERTED + 1), np.float32)
    pileup = Pileup(votes, np.zeros((width, _MAX_INSERTION_BASES), np.uint8))
    _accumulate_votes(reads.codes, reads.qualities, reads.rows, *alignments, weights, *pileup)
    return pileup


def compute_depth(starts: NDArray, ends: NDArray, weights: NDArray, width: int) -> Float64Array:
    """Return the summed ``weights`` of the intervals ``starts:ends`` at each of ``width`` columns.

    >>> compute_depth(np.array([0, 1]), np.array([2, 3]), np.array([1.0, 0.5]), 4).tolist()
    [1.0, 1.5, 0.5, 0.0]
    """
    steps = np.bincount(starts, weights, width + 1) - np.bincount(ends, weights, width + 1)
    return steps.cumsum()[:width].round(6)


def _build_substitution_matrix(template: BaseCodes) -> Int32Array:
    """Return the (5, 5) scores by pair of codes. Bases frequent in ``template`` match for less."""
    counts = np.bincount(template, minlength=UNKNOWN_CODE)[:UNKNOWN_CODE] + _BASE_PSEUDOCOUNT
    scores = np.full((UNKNOWN_CODE + 1, UNKNOWN_CODE + 1), -MATCH_SCORE // 2, np.int32)
    scores[:UNKNOWN_CODE, :UNKNOWN_CODE] = -READ_SCORING.mismatch_penalty
    log_odds = np.log(_MATCH_IDENTITY * counts.sum() / counts.clip(counts.mean()))
    match_scores = MATCH_SCORE * log_odds / np.log(_MATCH_IDENTITY * 4)
    scores[range(UNKNOWN_CODE), range(UNKNOWN_CODE)] = match_scores.round()
    return scores


@jit_kernel(inline="always")
def _copy_oriented_read(
    codes: BaseCodes, start: int, length: int, is_reverse: int, read: BaseCodes
) -> None:
    """Copy ``length`` codes at ``start`` to ``read``, reverse-complemented if ``is_reverse``."""
    for position in range(length):
        code = codes[np.uint64(start + (length - 1 - position if is_reverse else position))]
        read[np.uint64(position)] = 3 - code if is_reverse and code != UNKNOWN_CODE else code


@jit_kernel(inline="always")
def _extend_ungapped(
    read: BaseCodes,
    template: BaseCodes,
    scores: NDArray,
    start: int,
    diagonal: int,
    step: int,
    max_length: int,
) -> tuple[int, int]:
    """Return the score and length of the best ungapped extension from ``read[start]``.

    ``step`` is 1 or -1, and ``diagonal`` is the template position minus the read position.
    """
    score = best_score = best_length = 0
    for offset in range(max_length):
        position = start + step * offset
        score += scores[read[np.uint64(position)], template[np.uint64(position + diagonal)]]
        best_length = offset + 1 if score > best_score else best_length
        best_score = max(best_score, score)
        if score < best_score - READ_SCORING.x_drop:
            break
    return best_score, best_length


@jit_kernel()
def _align_banded(
    read: BaseCodes,
    template: BaseCodes,
    scores: NDArray,
    diagonal: int,
    cells: NDArray,
    columns: NDArray,
) -> tuple[int, int, int]:
    """Run Smith-Waterman with affine, left-aligned gaps, within _BAND_RADIUS of ``diagonal``.

    Fill ``columns``, and return the score and the start and end on ``read``. ``cells[i, :, band]``
    holds the scores by state of ``read[:i]`` against the template up to column ``i - 2 + diagonal -
    _BAND_RADIUS + band``. Cells at the band's edges stay 0.
    """
    gap_open, gap_extension = READ_SCORING.gap_open_penalty, READ_SCORING.gap_extension_penalty
    # The score of each code against the template, from the column of cells[1, :, 1].
    profile = np.empty((UNKNOWN_CODE + 1, len(read) + _BAND_WIDTH), np.int32)
    for offset in range(profile.shape[1]):
        position = np.uint64(offset + diagonal - _BAND_RADIUS)
        code = template[position] if position < np.uint64(len(template)) else UNKNOWN_CODE
        for read_code in range(UNKNOWN_CODE + 1):
            profile[read_code, offset] = scores[read_code, np.uint64(code)]
    best_score = best_end = best_band = 0
    for i in range(1, len(read) + 1):
        above, row, code = np.uint64(i - 1), np.uint64(i), read[i - 1]
        for band in range(1, _BAND_WIDTH + 1):  # Without the deletions, this loop vectorizes.
            cells[row, _INSERTION, band] = insertion = max(
                np.int32(cells[above, _BEST, band + 1] - gap_open),
                np.int32(cells[above, _INSERTION, band + 1] - gap_extension),
            )
            match = cells[above, _BEST, band] + profile[code, above + np.uint64(band - 1)]
            cells[row, _BEST, band] = max(np.int32(match), insertion, np.int32(0))
        score = deletion = row_best = 0
        for band in range(1, _BAND_WIDTH + 1):
            deletion = max(score - gap_open, deletion - gap_extension)
            score = cells[row, _BEST, band]
            cells[row, _BEST, band], cells[row, _DELETION, band] = max(score, deletion), deletion
            row_best = max(row_best, score)
        if row_best > best_score:
            best_score, best_end = row_best, i
    while cells[best_end, _BEST, best_band] < best_score:
        best_band += 1
    i, band, state = best_end, best_band, _BEST
    while state != _BEST or cells[i, _BEST, band] > 0:
        column = i - 2 + diagonal - _BAND_RADIUS + band
        score = cells[i, state, band]
        if state == _INSERTION:
            columns[i - 1] = -1
            i, band = i - 1, band + 1
            state = _BEST if score == cells[i, _BEST, band] - gap_open else _INSERTION
        elif state == _DELETION:
            band -= 1
            state = _BEST if score == cells[i, _BEST, band] - gap_open else _DELETION
        elif score == cells[i - 1, _BEST, band] + scores[read[i - 1], template[column]]:
            i -= 1
            columns[i] = column
        else:
            state = _INSERTION if score == cells[i, _INSERTION, band] else _DELETION
    return best_score, i, best_end


@jit_kernel()
def _align_reads(
    codes: BaseCodes,
    qualities: NDArray,
    reads: NDArray,
    template: BaseCodes,
    seeds: Int64Array,
    scores: NDArray,
    alignments: NDArray,
    columns: NDArray,
) -> None:
    """Fill ``alignments`` and ``columns``, the fields of a ReadAlignments, for the rows ``reads``.

    The seed with the best ungapped extension gives the diagonal. Banded alignment follows, unless
    that extension is a good match of nearly the whole read.
    """
    min_match_score = min(scores[0, 0], scores[1, 1], scores[2, 2], scores[3, 3])
    read = np.empty(MAX_CHUNK_BASES, np.uint8)
    cells = np.zeros((MAX_CHUNK_BASES + 1, 3, _BAND_WIDTH + 2), np.int32)
    for index in range(len(reads)):
        start, length = reads[index].start, reads[index].length
        best_score = is_reverse = best_diagonal = read_start = read_end = 0
        for strand in range(2):
            if read_end - read_start == length:
                break
            _copy_oriented_read(codes, start, length, strand, read)
            kmer, previous_diagonal = 0, len(template)
            for position in range(length):
                kmer = kmer << 2 | read[np.uint64(position)] & 3
                template_position = find_template_seed(seeds, kmer)
                diagonal = template_position - position
                if not template_position or diagonal == previous_diagonal:
                    continue
                previous_diagonal = diagonal
                max_length = min(length, len(template) - diagonal) - position - 1
                right_score, right_length = _extend_ungapped(
                    read, template, scores, position + 1, diagonal, 1, max_length
                )
                max_length = position + 1 + min(diagonal, 0)
                left_score, left_length = _extend_ungapped(
                    read, template, scores, position, diagonal, -1, max_length
                )
                if left_score + right_score > best_score:
                    best_score, is_reverse, best_diagonal = (
                        left_score + right_score,
                        strand,
                        diagonal,
                    )
                    read_start, read_end = position + 1 - left_length, position + 1 + right_length
                if read_end - read_start == length:
                    break
        if best_score < _MIN_UNGAPPED_SCORE:
            continue
        _copy_oriented_read(codes, start, length, is_reverse, read)
        read_columns = columns[start : start + length]
        for position in range(read_start, read_end):
            read_columns[position] = position + best_diagonal
        is_clipped = read_end - read_start < length - _MAX_UNGAPPED_CLIPPED_BASES
        if is_clipped or best_score < _MIN_UNGAPPED_SCORE_FRACTION * min_match_score * length:
            best_score, read_start, read_end = _align_banded(
                read[:length], template, scores, best_diagonal, cells, read_columns
            )
        if best_score < MIN_ALIGNMENT_SCORE:
            continue
        row = alignments[index]
        row.score, row.is_reverse, row.read_start, row.read_end = (
            best_score,
            is_reverse,
            read_start,
            read_end,
        )
        row.start, row.end = read_columns[read_start], read_columns[read_end - 1] + 1
        for position in range(read_start, read_end):
            quality = qualities[start + (length - 1 - position if is_reverse else position)]
            row.errors += _ERROR_RATE_BY_PHRED[quality]
            if read_columns[position] >= 0:
                row.mismatches += read[position] != template[read_columns[position]] != UNKNOWN_CODE
                row.gaps += (
                    position > read_start
                    and read_columns[position - 1] != read_columns[position] - 1
                )


@jit_kernel()
def _accumulate_votes(
    codes: BaseCodes,
    qualities: NDArray,
    reads: NDArray,
    alignments: NDArray,
    columns: NDArray,
    weights: NDArray,
    votes: NDArray,
    insertions: NDArray,
) -> None:
    """Add each base's weight × quality to ``votes`` and ``insertions``, a Pileup's fields."""
    max_insertion_vote = np.zeros(len(votes))
    read = np.empty(MAX_CHUNK_BASES, np.uint8)
    for index in range(len(reads)):
        start, length, row = reads[index].start, reads[index].length, alignments[index]
        if weights[index] == 0 or row.score == 0:
            continue
        _copy_oriented_read(codes, start, length, row.is_reverse, read)
        previous_column, inserted_count = row.start - 1, 0
        for position in range(row.read_start, row.read_end):
            column = columns[np.uint64(start + position)]
            if column < 0:
                inserted_count += 1
                continue
            vote = (
                weights[index]
                * qualities[start + (length - 1 - position if row.is_reverse else position)]
            )
            if read[position] != UNKNOWN_CODE:
                votes[column, read[position]] += vote
            for deleted_column in range(previous_column + 1, column):
                votes[deleted_column, DELETED] += vote
            if inserted_count:
                votes[previous_column, INSERTED] += vote
                if vote > max_insertion_vote[previous_column]:
                    max_insertion_vote[previous_column] = vote
                    for offset in range(_MAX_INSERTION_BASES):
                        code = (
                            read[position - inserted_count + offset]
                            if offset < inserted_count
                            else UNKNOWN_CODE + 1
                        )
                        insertions[previous_column, offset] = (65, 67, 71, 84, 78, 0)[code]
            previous_column, inserted_count = column, 0
