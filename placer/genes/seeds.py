"""Find ungapped matches to gene profiles through an index of high-scoring words, and chain them.

The same kernels serve proteins and rRNAs. A sequence has one symbol per base: the amino acid of
the codon that starts there, or the base itself. Consecutive columns are ``step`` bases apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array, Int32Array, Int64Array, UInt8Array
from placer.sequence.encoding import UNKNOWN_CODE, BaseCodes

UNITS_PER_BIT = 8
"""Scores are log odds in integer units of 1/8 bit."""
SCORE, FIRST_COLUMN, END_COLUMN, DIAGONAL = range(4)
"""The fields of a segment. Column c of it is at the position DIAGONAL + step · c."""

widen_integer: Any = np.int64
"""Casts to int64 in a kernel. It is untyped, since mypy does not accept its result as an int."""

_X_DROP = 10 * UNITS_PER_BIT
"""An ungapped extension ends this far below its best score, which is more than one stop codon."""
_MIN_SEGMENT_SCORE = 16 * UNITS_PER_BIT
"""An animal genome has about 200 segments of this score by chance."""
_MIN_MASKING_SCORE = 100 * UNITS_PER_BIT
"""A segment of this score is certainly a gene, so its bases need not seed another alignment."""
_MASK_MARGIN_BASES = 60
"""The ends of such a segment stay unmasked, since genes overlap and extensions overrun indels."""
_LINK_PENALTY = 15 * UNITS_PER_BIT
"""The cost of the gap or frameshift between two segments of a chain, plus one unit per base."""
_MAX_LINK_SHIFT_BASES = 120
"""A longer indel, such as an intron, divides a gene into separate chains."""
_MAX_LINK_BASES = 1500
"""The largest distance between consecutive segments of a chain, about one gene."""
_COMPOSITION_PSEUDOCOUNT = 2.0
_ODDS_BY_SCORE = 2 ** (np.arange(256, dtype=np.uint8).view(np.int8) / UNITS_PER_BIT)
_DIAGONAL_SLOT_COUNT = 4096
"""The size of the direct-mapped cache of extended diagonals."""


class ProfileSet(NamedTuple):
    """The concatenated profiles of one clade's proteins, or of its rRNAs."""

    emissions: NDArray[np.int8]
    """Shape (columns, alphabet_size + 2). The last two symbols are unknown and stop."""
    gap_penalties: NDArray[np.uint8]
    """Shape (columns, 4): to open and to extend an insertion, and the same for a deletion."""
    gene_offsets: Int64Array
    """The first column of each gene, and then the number of columns."""
    gene_by_column: Int64Array
    symbol_by_codon: UInt8Array
    """Shape (5, 5, 5), indexed by base codes."""
    step: int
    word_length: int
    word_offsets: Int32Array
    """For each word, its range of ``word_columns``."""
    word_columns: Int32Array


@jit_kernel()
def list_words(
    emissions: NDArray[np.int8], gene_by_column: Int64Array, word_length: int, min_score: int
) -> tuple[Int32Array, Int32Array]:
    """Return ``word_offsets`` and ``word_columns`` for the words that reach ``min_score``."""
    alphabet_size = emissions.shape[1] - 2
    word_count = alphabet_size**word_length
    maxima = np.zeros(len(emissions) + 1, np.int64)  # cumulative
    for column in range(len(emissions)):
        largest = emissions[column, 0]
        for symbol in range(alphabet_size):
            largest = max(largest, emissions[column, symbol])
        maxima[column + 1] = maxima[column] + largest
    offsets = np.zeros(word_count + 2, np.int32)
    stack = np.empty((word_length * alphabet_size, 3), np.int64)
    columns = np.empty(0, np.int32)
    for is_filling in (False, True):  # the first pass counts the columns of each word
        for first in range(len(emissions) - word_length + 1):
            end = first + word_length
            stack[0, 0], stack[0, 1], stack[0, 2] = first, 0, 0
            depth = widen_integer(gene_by_column[first] == gene_by_column[end - 1])
            while depth:
                depth -= 1
                column, word, score = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                if column < end:
                    required = min_score - score - (maxima[end] - maxima[column + 1])
                    for symbol in range(alphabet_size):
                        if emissions[column, symbol] >= required:
                            stack[depth, 0] = column + 1
                            stack[depth, 1] = word * alphabet_size + symbol
                            stack[depth, 2] = score + emissions[column, symbol]
                            depth += 1
                elif is_filling:
                    columns[offsets[word + 1]] = first
                    offsets[word + 1] += 1
                else:
                    offsets[word + 2] += 1
        if not is_filling:
            for word in range(word_count):
                offsets[word + 2] += offsets[word + 1]
            columns = np.empty(offsets[-1], np.int32)
    return offsets, columns


@jit_kernel()
def translate_strand(codes: BaseCodes, symbol_by_codon: UInt8Array, is_reverse: bool) -> UInt8Array:
    """Return the symbol at each position of ``codes``, or of their reverse complement."""
    length = len(codes)
    symbols = np.empty(length, np.uint8)
    second = third = UNKNOWN_CODE
    for position in range(length - 1, -1, -1):
        first = widen_integer(codes[length - 1 - position] if is_reverse else codes[position])
        if is_reverse and first != UNKNOWN_CODE:
            first = 3 - first
        symbols[position] = symbol_by_codon[first, second, third]
        second, third = first, second
    return symbols


@jit_kernel()
def _compute_bias(emissions: NDArray[np.int8], first: int, end: int, counts: Float64Array) -> int:
    """Return the score that the columns ``first`` to ``end`` owe to the composition ``counts``.

    The profiles' null model is the clade's composition, which a query need not have.
    """
    bits, total = 0.0, 0.0
    for count in counts:
        total += count
    for column in range(first, end):
        odds = 0.0
        for symbol in range(len(counts)):
            odds += counts[symbol] * _ODDS_BY_SCORE[np.uint8(emissions[column, symbol])]
        bits += np.log2(odds / total)
    return round(bits * UNITS_PER_BIT)


@jit_kernel()
def _find_seed_words(symbols: UInt8Array, profiles: ProfileSet) -> tuple[Int32Array, Int32Array]:
    """Return the positions of ``symbols`` whose word is indexed, and the word at each position.

    The loops have no branches, so they vectorize or overlap their cache misses.
    """
    alphabet_size, offsets = profiles.emissions.shape[1] - 2, profiles.word_offsets
    word_count = max(0, len(symbols) - profiles.step * (profiles.word_length - 1))
    words, largest = np.zeros(word_count, np.int32), np.zeros(word_count, np.uint8)
    for index in range(profiles.word_length):
        shifted = symbols[profiles.step * index :]
        for position in range(word_count):
            words[position] = words[position] * alphabet_size + shifted[position]
            largest[position] = max(largest[position], shifted[position])
    positions, seed_count = np.empty(word_count, np.int32), 0
    for position in range(word_count):
        is_known = largest[position] < alphabet_size
        word = words[position] * is_known
        positions[np.uint64(seed_count)] = position
        seed_count += is_known & (offsets[np.uint64(word)] < offsets[np.uint64(word + 1)])
    return positions[:seed_count], words


@jit_kernel()
def find_profile_segments(
    symbols: UInt8Array, profiles: ProfileSet, mask: UInt8Array, is_reverse: bool
) -> Int64Array:
    """Return the ungapped segments of ``symbols``, shape (segments, 4), in order of their seeds.

    Their scores are corrected for the composition of ``symbols``. ``mask`` has one element per base
    of the forward strand. Seeds where it is nonzero are skipped, and the interior of each segment
    of _MIN_MASKING_SCORE is added to it in place.
    """
    emissions, step = profiles.emissions, profiles.step
    word_offsets, word_columns = profiles.word_offsets, profiles.word_columns
    gene_offsets, gene_by_column = profiles.gene_offsets, profiles.gene_by_column
    alphabet_size, length = emissions.shape[1] - 2, len(symbols)
    extended_diagonals = np.full(_DIAGONAL_SLOT_COUNT, length, np.int32)
    extended_ends = np.zeros(_DIAGONAL_SLOT_COUNT, np.int32)
    counts = np.full(alphabet_size + 2, _COMPOSITION_PSEUDOCOUNT)
    for code in symbols:
        counts[code] += 1
    counts[alphabet_size] = 0
    segments = [(0, 0, 0, 0) for _ in range(0)]
    positions, words = _find_seed_words(symbols, profiles)
    for position in positions:
        if mask[np.uint64(length - 1 - position if is_reverse else position)]:
            continue
        word = words[position]
        for entry in range(word_offsets[word], word_offsets[word + 1]):
            seed = widen_integer(word_columns[entry])
            diagonal = position - step * seed
            slot = diagonal & (_DIAGONAL_SLOT_COUNT - 1)
            if extended_diagonals[slot] == diagonal and seed < extended_ends[slot]:
                continue
            gene = gene_by_column[seed]
            best = score = 0
            first = end = column = seed
            cursor, limit = position, gene_offsets[gene + 1]
            while column < limit and cursor < length and score > best - _X_DROP:
                score += emissions[np.uint64(column), symbols[np.uint64(cursor)]]
                column, cursor = column + 1, cursor + step
                if score > best:
                    best, end = score, column
            score, column, cursor, limit = best, seed - 1, position - step, gene_offsets[gene]
            while column >= limit and cursor >= 0 and score > best - _X_DROP:
                score += emissions[np.uint64(column), symbols[np.uint64(cursor)]]
                if score > best:
                    best, first = score, column
                column, cursor = column - 1, cursor - step
            if best >= _MIN_SEGMENT_SCORE:
                extended_diagonals[slot], extended_ends[slot] = diagonal, end
                best -= _compute_bias(emissions, first, end, counts)
            if best >= _MIN_SEGMENT_SCORE:
                segments.append((best, first, end, diagonal))
            if best >= _MIN_MASKING_SCORE:
                low, high = diagonal + step * first, diagonal + step * end
                for base in range(low + _MASK_MARGIN_BASES, high - _MASK_MARGIN_BASES):
                    mask[length - 1 - base if is_reverse else base] = 1
    table = np.empty((len(segments), 4), np.int64)
    for index, segment in enumerate(segments):
        for field in range(4):
            table[index, field] = segment[field]
    return table


@jit_kernel()
def link_segments(segments: Int64Array, profiles: ProfileSet) -> tuple[Int64Array, Int64Array]:
    """Return the score of the best colinear chain that ends in each of ``segments``, and the index
    of its previous segment or -1.
    """
    scores = np.empty(len(segments), np.int64)
    predecessors = np.full(len(segments), -1, np.int64)
    gene_by_column, step = profiles.gene_by_column, profiles.step
    for index in range(len(segments)):
        score, first = segments[index, SCORE], segments[index, FIRST_COLUMN]
        end, diagonal = segments[index, END_COLUMN], segments[index, DIAGONAL]
        scores[index] = score
        for other in range(index - 1, -1, -1):
            other_first, other_end = segments[other, FIRST_COLUMN], segments[other, END_COLUMN]
            shift = diagonal - segments[other, DIAGONAL]
            if shift + step * (first - other_end) > _MAX_LINK_BASES:
                break
            if (
                gene_by_column[other_first] != gene_by_column[first]
                or abs(shift) > _MAX_LINK_SHIFT_BASES
                or other_first >= first
                or other_end >= end
            ):
                continue
            overlap = max(0, other_end - first, other_end - first - shift // step)
            linked = scores[other] + score - score * overlap // (end - first) - _LINK_PENALTY
            linked -= abs(shift)
            if linked > scores[index]:
                scores[index], predecessors[index] = linked, other
    return scores, predecessors


@jit_kernel()
def score_genes(codes: BaseCodes, profiles: ProfileSet, min_score: int) -> int:
    """Return the sum of each gene's best chain score in ``codes``, from ``min_score`` up."""
    best_scores = np.zeros(len(profiles.gene_offsets), np.int64)
    mask = np.zeros(len(codes), np.uint8)
    for strand in range(2):
        symbols = translate_strand(codes, profiles.symbol_by_codon, strand == 1)
        segments = find_profile_segments(symbols, profiles, mask, strand == 1)
        for index, score in enumerate(link_segments(segments, profiles)[0]):
            gene = profiles.gene_by_column[segments[index, FIRST_COLUMN]]
            if score >= min_score:
                best_scores[gene] = max(best_scores[gene], score)
    return int(best_scores.sum())
