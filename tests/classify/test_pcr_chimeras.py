import pytest

from placer.classify.pcr_chimeras import find_pcr_chimeras
from tests.sequences import generate_dna, mutate_sequence

LEFT = generate_dna(300)
RIGHT = mutate_sequence(LEFT, 0.15)
CHIMERA = LEFT[:120] + RIGHT[120:]


@pytest.mark.parametrize("cut", [30, 120, 270])
def test_parents_are_found_despite_an_indel(cut):
    right = RIGHT[:280] + RIGHT[283:]
    chimera = LEFT[:cut] + right[cut:]
    sequences = [chimera, mutate_sequence(LEFT, 0.1, 5), right, LEFT]
    parents, *others = find_pcr_chimeras(sequences, [5, 500, 100, 100])
    assert others == [None] * 3
    assert (parents.left, parents.right) == (3, 2)
    assert LEFT[: parents.breakpoint] + right[parents.breakpoint :] == chimera


@pytest.mark.parametrize("abundances", [[100, 100, 60], [100, 0, 5], [100, 100, 0], [100, 5, 5]])
def test_both_parents_must_be_more_abundant_in_the_sample(abundances):
    assert find_pcr_chimeras([LEFT, RIGHT, CHIMERA], abundances) == [None] * 3


def test_rare_relatives_are_not_chimeras():
    relatives = [mutate_sequence(LEFT, 0.03, seed) for seed in range(1, 30)]
    assert not any(find_pcr_chimeras([LEFT, RIGHT, *relatives], [1000, 1000, *range(1, 30)]))


def test_empty_sample_has_no_chimeras():
    assert find_pcr_chimeras([], []) == []
