from dataclasses import replace

import numpy as np
import pytest

from placer.reads.pileup import MATCH_SCORE, align_reads, build_pileup
from placer.reads.preprocess import Reads
from placer.sequence.encoding import reverse_complement
from tests.simulated_reads import add_read_errors

TEMPLATE = np.random.default_rng(0).permutation(np.frombuffer(b"ACGT" * 40, "u1")).tobytes()


def compute_smith_waterman_score(read, template):
    best_score, scores, insertions = 0, [0] * (len(template) + 1), [0] * (len(template) + 1)
    for base in read:
        row, deletion = [0], 0
        for column, template_base in enumerate(template, 1):
            insertions[column] = max(scores[column] - 24, insertions[column] - 8)
            deletion = max(row[-1] - 24, deletion - 8)
            diagonal_score = scores[column - 1] + (MATCH_SCORE if base == template_base else -12)
            row.append(max(0, diagonal_score, insertions[column], deletion))
        best_score, scores = max(best_score, *row), row
    return best_score


@pytest.mark.parametrize("seed", range(10))
def test_score_matches_smith_waterman_on_either_strand(seed):
    read = add_read_errors(TEMPLATE[20:140], 0.06, np.random.default_rng(seed))
    expected = compute_smith_waterman_score(read, TEMPLATE)
    for is_reverse, bases in enumerate((read, reverse_complement(read))):
        (alignment,) = align_reads(Reads.from_sequence(bases), TEMPLATE).rows
        assert (alignment["score"], alignment["is_reverse"]) == (expected, is_reverse)


def test_alignments_are_invariant_to_batches_and_threads(monkeypatch):
    reads = Reads.from_sequence(add_read_errors(TEMPLATE * 40, 0.05, np.random.default_rng(0)))
    expected = align_reads(reads, TEMPLATE * 3).rows
    assert expected["score"][:-1].all()
    monkeypatch.setattr("placer.reads.pileup._READS_PER_TASK", 3)
    assert np.array_equal(align_reads(replace(reads, threads=3), TEMPLATE * 3).rows, expected)


def test_a_read_votes_for_its_bases_gaps_and_insertions():
    read = Reads.from_sequence(
        reverse_complement(TEMPLATE[:50] + TEMPLATE[53:100] + b"ACCGT" + TEMPLATE[100:])
    )
    alignments = align_reads(read, TEMPLATE)
    votes, insertions = build_pileup(read, alignments, np.array([0.5]), len(TEMPLATE))
    assert (alignments.rows["mismatches"], alignments.rows["gaps"]) == (0, 2)
    assert list(votes[:, :5].sum(axis=1)) == [15] * len(TEMPLATE)
    assert list(np.count_nonzero(votes[:, 4:], axis=0)) == [3, 1]
    assert np.count_nonzero(insertions) == 5
