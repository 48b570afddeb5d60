"""Gapped alignment, tested through the statistics that Query reports."""

import numpy as np
import pytest
from Bio.Align import PairwiseAligner

from placer.align.seeds import SEED_SPAN
from placer.search.query import Query
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from tests.sequences import (
    GREEN_TURTLE,
    LEATHERBACK,
    generate_dna,
    load_starter,
    mutate_sequence,
    rotate_sequence,
)

GENOME = generate_dna(6000)


def align_pair(query, reference):
    return Query(query, Sequences.from_bytes([reference])).align_references([0])[0]


def compute_optimal_identity(first, second):
    """Return the percent identity of the optimal local alignment under megablast's scores."""
    aligner = PairwiseAligner(mode="local", match_score=1, mismatch_score=-2, gap_score=-2.5)
    alignment = aligner.align(first.decode(), second.decode())[0]
    return 100 * alignment.counts().identities / alignment.length


def add_indels(sequence, count, seed):
    rng = np.random.default_rng(seed)
    for position, size in zip(*rng.integers([[30], [1]], [[600], [7]], (2, count)), strict=True):
        insertion = generate_dna(size, position) * (position % 2)
        sequence = sequence[:position] + insertion + sequence[position + size - len(insertion) :]
    return sequence


@pytest.mark.parametrize(("rate", "indels"), [(0.003, 0), (0.04, 0), (0, 3), (0.01, 2), (0.02, 4)])
def test_identity_matches_the_optimal_alignment(rate, indels):
    for seed in range(10):
        reference = generate_dna(900, seed)
        query = add_indels(mutate_sequence(reference[100:750], rate, seed), indels, seed)
        expected = pytest.approx(compute_optimal_identity(query, reference), abs=0.2)
        assert align_pair(query, reference).identity == expected
        assert align_pair(query, reverse_complement(reference)).identity == expected


def test_identity_of_distant_relatives_is_near_optimal():
    first, second = (load_starter()[id].sequence[1000:4000] for id in (GREEN_TURTLE, LEATHERBACK))
    summary = align_pair(first, second)
    assert summary.identity == pytest.approx(compute_optimal_identity(first, second), abs=0.5)
    assert summary.coverage > 95


@pytest.mark.parametrize("length", [60, 63, 64, 65, 112, 128, 650, 5000, 6000])
def test_exact_fragment_is_identical_at_any_position(length):
    for start in (0, 1, 63, 2000, 6000 - length, 6000 - length // 2):
        fragment = rotate_sequence(GENOME, start)[:length]
        for query in (fragment, reverse_complement(fragment), b"N" * 70 + fragment + b"N" * 5):
            summary = align_pair(query, GENOME)
            assert (summary.identity, summary.is_identical) == (100, True)
            assert (
                length - SEED_SPAN < summary.columns <= length
            )  # a short remainder past the origin has no seed


@pytest.mark.parametrize("position", [0, 1, 5, 55, 56, 325, 644, 648, 649])
def test_single_substitution_is_detected_at_any_position(position):
    fragment = GENOME[1000:1650]
    mutated = (
        fragment[:position]
        + mutate_sequence(fragment[position : position + 1], 1)
        + fragment[position + 1 :]
    )
    for summary in (
        align_pair(mutated, GENOME),
        align_pair(GENOME, mutated),
        align_pair(fragment, mutated),
    ):
        assert (summary.is_identical, summary.differences) == (False, 1)


def test_identity_is_rounded_down():
    sequence = generate_dna(40_000)
    assert align_pair(mutate_sequence(sequence, 1 / 40_000), sequence).identity == 99.99


@pytest.mark.parametrize("run_length", [1, 10, 100, 1000])
def test_unknown_bases_neither_match_nor_differ(run_length):
    masked = GENOME[:2000] + b"N" * run_length + GENOME[2000 + run_length :]
    for summary in (align_pair(masked, GENOME), align_pair(GENOME, masked)):
        assert (summary.is_identical, summary.columns) == (True, 6000 - run_length)


def test_each_base_is_aligned_once():
    assert align_pair(GENOME * 2, GENOME).columns == align_pair(GENOME, GENOME * 2).columns == 6000


def test_contigs_align_independently_on_either_strand():
    parts = [GENOME[position : position + 60] for position in range(0, 6000, 75)]
    contigs = b"|".join([*parts[::2], *map(reverse_complement, parts[1::2])])
    summary = align_pair(contigs, GENOME)
    assert (summary.is_identical, summary.columns) == (True, 60 * len(parts))


def test_partial_match_is_not_identical_and_low_coverage_has_no_identity():
    mostly_shared, barely_shared = (
        GENOME[:size] + generate_dna(6000 - size, 1) for size in (4000, 1000)
    )
    assert not align_pair(mostly_shared, GENOME).is_identical
    assert align_pair(mostly_shared, GENOME).coverage == pytest.approx(66.7, abs=0.3)
    assert align_pair(barely_shared, GENOME).identity is None


@pytest.mark.parametrize("sequence", [b"", b"A", GENOME[:31], b"N" * 640, b"|" * 64], ids=len)
def test_sequence_without_seeds_does_not_align(sequence):
    for summary in (
        align_pair(sequence, GENOME),
        align_pair(GENOME, sequence),
        align_pair(sequence, sequence),
    ):
        assert (summary.identity, summary.columns, summary.is_identical) == (None, 0, False)


def test_an_insertion_and_a_deletion_that_cancel_cost_two_gaps():
    for seed in range(10):
        reference = generate_dna(600, seed)
        query = reference[:294] + b"A" + reference[294:305] + reference[306:]
        expected = pytest.approx(compute_optimal_identity(query, reference), abs=0.02)
        assert align_pair(query, reference).identity == expected
