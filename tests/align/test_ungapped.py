import numpy as np
import pytest

from placer.align.seeds import build_seed_index
from placer.align.ungapped import (
    COMPARED_FRACTION,
    P_DISTANCE,
    TRANSVERSION_FRACTION,
    align_ungapped,
    compute_pairwise_distances,
    unpack_bit_planes,
)
from placer.search.hits import MIN_HOMOLOGY_BITS
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, mutate_sequence


def align_references(query, *references):
    return align_ungapped(
        build_seed_index(query),
        Sequences.from_bytes(references).buffers,
        np.arange(len(references)),
    )


def decode_alignment(alignment, length):
    """Return a reference's aligned bases, in lower case where they are from its reverse strand."""
    strong, keto, known, is_reverse = unpack_bit_planes(alignment, length)
    bases = np.frombuffer(b"ACTG", np.uint8)[strong + 2 * keto] + 32 * is_reverse
    return np.where(known, bases, ord("N")).astype(np.uint8).tobytes()


@pytest.mark.parametrize("length", [32, 33, 60, 63, 64, 65, 128, 640])
def test_identical_sequence_aligns_completely_on_either_strand(length):
    query = generate_dna(length, 3)
    alignment, _ = align_references(query, query, reverse_complement(query))
    assert [decode_alignment(planes, length) for planes in alignment] == [query, query.lower()]


@pytest.mark.parametrize("is_reverse", [False, True])
def test_relative_aligns_on_both_sides_of_an_insertion(is_reverse):
    query = generate_dna(4000)
    relative = mutate_sequence(query, 0.1)
    reference = generate_dna(99, 1) + relative[:2000] + b"ACGTA" + relative[2000:]
    alignment, _ = align_references(
        query, reverse_complement(reference) if is_reverse else reference
    )
    expected = relative.lower() if is_reverse else relative
    assert (
        sum(a != b for a, b in zip(decode_alignment(alignment[0], 4000), expected, strict=True))
        < 40
    )


def test_higher_scoring_duplicate_is_used():
    query = generate_dna(900)
    worse, better = mutate_sequence(query, 0.1), query[:400] + b"N" + query[401:]
    alignment, _ = align_references(query, worse + better, better + worse)
    assert [decode_alignment(planes, 900)[401:] for planes in alignment] == [query[401:]] * 2


@pytest.mark.parametrize("at_fraction", [0.1, 0.5, 0.8, 0.95])
def test_unrelated_sequences_have_low_bit_scores(at_fraction):
    assert (
        align_references(
            generate_dna(16_000, 1, at_fraction), generate_dna(16_000, 2, at_fraction)
        )[1]
        < 40
    )


def test_shared_tandem_repeat_does_not_raise_the_bit_score():
    reference = generate_dna(3000) + b"CATACACGTA" * 40 + generate_dna(3000, 1)
    assert (
        align_references(mutate_sequence(b"CATACACGTA" * 500, 0.2), reference)[1]
        < MIN_HOMOLOGY_BITS
    )


def test_distances_match_a_naive_count():
    query = generate_dna(300) + b"N" * 20 + generate_dna(400, 1)
    relatives = [
        mutate_sequence(query, 0.08, 1),
        mutate_sequence(query, 0.15, 2)[200:],
        query[:500],
    ]
    alignment, _ = align_references(query, *relatives)
    matrices = compute_pairwise_distances(build_seed_index(query).planes, alignment)
    rows = [query, *(decode_alignment(planes, len(query)) for planes in alignment)]
    for i, j in np.ndindex(4, 4):
        pairs = [
            column[:2]
            for column in zip(rows[i], rows[j], query, strict=True)
            if ord("N") not in column
        ]
        p_distance = np.mean([a != b for a, b in pairs])
        transversion_fraction = np.mean([(a in b"AG") != (b in b"AG") for a, b in pairs])
        actual = matrices[[P_DISTANCE, TRANSVERSION_FRACTION, COMPARED_FRACTION], i, j]
        assert actual == pytest.approx(
            [p_distance, transversion_fraction, len(pairs) / 700], abs=1e-12
        )
