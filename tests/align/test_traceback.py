import numpy as np
import pytest
from Bio.Align import PairwiseAligner as OracleAligner

from placer.align.traceback import PairwiseAligner
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, mutate_sequence


def score_columns(query, alignment):
    score, previous_gap = 0, None
    for query_index, target_index in zip(*alignment[:2], strict=True):
        gap = "query" if query_index < 0 else "target" if target_index < 0 else None
        if gap:
            score -= 2 if gap == previous_gap else 7
        else:
            score += 2 if query[query_index] == alignment.target_strands[target_index] else -3
        previous_gap = gap
    return score


@pytest.mark.parametrize("seed", range(12))
def test_the_score_is_that_of_smith_waterman_on_either_strand(seed):
    rng, query = np.random.default_rng(seed), generate_dna(700, seed)
    target = mutate_sequence(query, 0.06, seed)
    for position in (550, 400, 250, 100):
        inserted = generate_dna(rng.integers(8), position)
        target = target[:position] + inserted + target[position + rng.integers(8) :]
    oracle = OracleAligner(
        mode="local", match_score=2, mismatch_score=-3, open_gap_score=-7, extend_gap_score=-2
    )
    for strand in (target, reverse_complement(target)):
        alignment = PairwiseAligner(query).align_target(strand)
        assert score_columns(query, alignment) == oracle.score(query.decode(), target.decode())


def test_unrelated_and_tiny_sequences_give_no_columns():
    aligner = PairwiseAligner(generate_dna(500))
    for target in (generate_dna(500, 1), b"ACGT", b"N" * 500):
        assert aligner.project_target(target).tobytes() == b"-" * 500
