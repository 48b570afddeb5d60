"""Site-weighted distances agree with a plain implementation."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree

from placer.align import site_weights
from placer.align.ungapped import compute_pairwise_distances
from placer.sequence.packed import pack_bit_planes
from tests.sequences import generate_dna, mutate_sequence


def compute_distances(query, references):
    """Return the plain and the weighted distances among ``query`` and equally long references."""
    planes = [pack_bit_planes(np.frombuffer(bases, np.uint8)) for bases in (query, *references)]
    alignment = np.zeros((len(references), 4, planes[0].shape[1] // 2), np.int64)
    alignment[:, :3] = np.array(planes[1:])[:, :, : alignment.shape[2]]
    plain = compute_pairwise_distances(planes[0], alignment)
    return plain, site_weights.compute_weighted_distances(planes[0], alignment, plain)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_distances_match_the_definition(seed):
    sequences = [generate_dna(2000, seed)]
    for index, rate in enumerate((0.011, 0.16, 0.043, 0.097)):
        sequences.append(mutate_sequence(sequences[index // 2], rate, 10 * seed + index))
    plain, weighted = compute_distances(sequences[0], sequences[1:])
    bases = np.array([list(sequence) for sequence in sequences])
    edges = np.transpose(minimum_spanning_tree(plain[0] + plain[1]).nonzero())
    radius, prior_weight = site_weights.PRIOR_CODON_RADIUS, site_weights.PRIOR_EDGE_COUNT
    window = np.zeros(6 * radius + 1)
    window[::3], window[3 * radius] = 1, 0
    for kind, states in enumerate((bases, np.isin(bases, list(b"AG")))):
        differences = states[:, None] != states
        counts = sum(differences[first, second] for first, second in edges)
        prior = (
            (np.convolve(counts, window, "same") + counts.mean()) / (2 * radius + 1) / len(edges)
        )
        rates = (counts + prior_weight * prior) / (len(edges) + prior_weight)
        levels = np.rint(site_weights.WEIGHT_LEVELS_PER_NAT * np.log((1 - rates) / rates))
        expected = (differences * levels.clip(0, 15) / 7.5).mean(axis=2)
        assert weighted[kind] == pytest.approx(expected, rel=0.01, abs=2e-4)  # rates are binned


def test_differences_at_conserved_sites_have_more_weight():
    query, rng = np.frombuffer(generate_dna(600), np.uint8), np.random.default_rng(0)

    def substitute_sites(sites):
        bases = query.copy()
        bases[sites] = list(bases[sites].tobytes().translate(bytes.maketrans(b"ACGT", b"GTAC")))
        return bases.tobytes()

    third_positions = [substitute_sites(3 * rng.permutation(200)[:60]) for _ in range(10)]
    other_positions = substitute_sites(3 * np.arange(60) + 1)
    plain, weighted = compute_distances(query.tobytes(), [other_positions, *third_positions])
    assert plain[0, 0, 1:].tolist() == [0.1] * 11
    assert weighted[0, 0, 1] > 2 * weighted[0, 0, 2:].max()
