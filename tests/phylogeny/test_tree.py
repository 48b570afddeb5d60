from itertools import combinations

import numpy as np
import pytest

from placer.phylogeny.distances import AlignmentDistances
from placer.phylogeny.multiple_alignment import align_sequences
from placer.phylogeny.tree import infer_tree
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, mutate_sequence, rotate_sequence


def stack_rows(sequences):
    return np.array([list(sequence) for sequence in sequences], np.uint8)


def collect_supports(branch, supports):
    """Return the tips below ``branch``, and add each inner branch's support to ``supports``."""
    if isinstance(branch.subtree, int):
        return frozenset([branch.subtree])
    tips = frozenset().union(*(collect_supports(child, supports) for child in branch.subtree))
    supports[tips] = branch.support
    return tips


@pytest.mark.parametrize("length", [100, 20_000])
def test_distances_follow_kimuras_formula_over_shared_columns(length):
    sequences = [mutate_sequence(generate_dna(length), 0.1, seed) for seed in range(3)]
    sequences[1] = b"N-R" * 10 + sequences[1][30:]
    expected = []
    for first, second in combinations(sequences, 2):
        pairs = [{a, b} for a, b in zip(first, second, strict=True) if {a, b} <= {*b"ACGT"}]
        p = np.mean([pair in ({*b"AG"}, {*b"CT"}) for pair in pairs])
        q = np.mean([len(pair) == 2 for pair in pairs]) - p
        expected.append(-np.log(1 - 2 * p - q) / 2 - np.log(1 - 2 * q) / 4)
    distances = AlignmentDistances(stack_rows(sequences)).compute_distances()
    assert distances == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("site_count", "low", "high"), [(1, 50, 76), (3, 88, 99), (20, 100, 100)])
def test_support_is_the_probability_of_drawing_a_shared_site(site_count, low, high):
    """One site is in 63% of replicates, and one of three sites in 95%."""
    ancestor = generate_dna(600)
    derived = mutate_sequence(ancestor, site_count / 600)
    rows = stack_rows([derived, derived, ancestor, ancestor, ancestor, ancestor])
    root, supports = infer_tree(rows, outgroup=5), {}
    collect_supports(root, supports)
    assert root.subtree[0].subtree == 5
    assert low <= supports.pop(frozenset([0, 1])) <= high
    assert set(supports.values()) == {None}


def test_an_alignment_is_invariant_to_strand_and_start_point():
    genome = generate_dna(3000)
    sequences = [
        genome,
        reverse_complement(rotate_sequence(genome, 1000)),
        genome[:500] + genome[506:],
        reverse_complement(genome[200:800]),
        generate_dna(4000, seed=1),
    ]
    members, column_count = align_sequences(sequences)
    rows = {
        index: member.build_row(np.frombuffer(member.sequence, np.uint8), column_count).tobytes()
        for index, member in members.items()
    }
    assert sorted(rows) == [0, 1, 2, 3] and column_count == 3000
    assert rows[0] == rows[1] and b"-" * 6 in rows[2]
    for index in (2, 3):
        assert all(b in (a, ord("-")) for a, b in zip(rows[0], rows[index], strict=True))
        assert len(rows[index].replace(b"-", b"")) == len(sequences[index])


def test_overlapping_fragments_extend_the_alignment():
    gene = generate_dna(1200)
    sequences = [gene[:600], reverse_complement(gene[700:]), gene[450:850]]
    members, column_count = align_sequences(sequences)
    rows = np.array(
        [m.build_row(np.frombuffer(m.sequence, np.uint8), column_count) for m in members.values()]
    )
    assert len(rows) == 3 and rows.max(axis=0).tobytes() == gene
    assert not AlignmentDistances(rows).compute_distances().any()
