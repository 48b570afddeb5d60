"""The kernels agree with plain implementations."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from placer.genes.clades import CLADES
from placer.genes.profile_files import load_profiles
from placer.genes.seeds import list_words, translate_strand
from placer.genes.viterbi import FRAMESHIFT_PENALTY, align_in_band
from placer.sequence.encoding import encode_bases
from tests.sequences import load_starter

NO_SCORE = -(10**6)


def compute_best_score(symbols, emissions, penalties):
    """Return the best local score by the unbanded recurrence."""

    @cache
    def score_match(column, position):
        if position < 3:
            return NO_SCORE
        return emissions[column][symbols[position - 3]] + max(
            0, score_any(column - 1, position - 3)
        )

    @cache
    def score_gap(column, position, is_deletion):
        previous = (column - 1, position) if is_deletion else (column, position - 3)
        if min(previous) < 0:
            return NO_SCORE
        opening, extension = penalties[column][2 * is_deletion :][:2]
        return max(score_any(*previous) - opening, score_gap(*previous, is_deletion) - extension)

    @cache
    def score_any(column, position):
        if column < 0 or position < 0:
            return NO_SCORE
        shifted = [(column - 1, position - 1), (column - 1, position - 2), (column, position - 1)]
        return max(
            score_match(column, position),
            score_gap(column, position, True),
            score_gap(column, position, False),
            *(score_any(*cell) - FRAMESHIFT_PENALTY for cell in shifted),
        )

    cells = product(range(len(emissions)), range(len(symbols) + 1))
    return max(score_match(*cell) for cell in cells)


@pytest.mark.parametrize("deleted_bases", [0, 1, 2, 3, 6, -1, -2, -3])
def test_score_equals_the_unbanded_recurrence(deleted_bases):
    atp8 = load_starter()["NC_001807.4"].sequence[8360:8575]
    codes = encode_bases(atp8[:63] + atp8[63 + deleted_bases :])
    names, lengths, profiles = load_profiles(CLADES[0])
    gene = names.index("ATP8")
    symbols = translate_strand(codes, profiles.symbol_by_codon, False)
    band = np.full((lengths[gene], 2), (0, len(codes) + 1), np.int64)
    alignment = align_in_band(symbols, profiles, gene, band)
    columns = slice(*profiles.gene_offsets[gene : gene + 2])
    assert alignment.score == compute_best_score(
        symbols.tolist(),
        profiles.emissions[columns].tolist(),
        profiles.gap_penalties[columns].tolist(),
    )
    assert [entry[0] for entry in alignment.interruptions] == [True] * bool(deleted_bases % 3)


def test_word_index_lists_exactly_the_words_that_reach_the_threshold():
    emissions = np.random.default_rng(0).integers(-20, 20, (12, 6)).astype(np.int8)
    gene_by_column = np.repeat([0, 1], 6)
    offsets, columns = list_words(emissions, gene_by_column, 3, 15)
    for index, word in enumerate(product(range(4), repeat=3)):
        expected = [
            first
            for first in (0, 1, 2, 3, 6, 7, 8, 9)
            if sum(int(emissions[first + step, symbol]) for step, symbol in enumerate(word)) >= 15
        ]
        assert columns[offsets[index] : offsets[index + 1]].tolist() == expected
