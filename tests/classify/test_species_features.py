"""The kernels of the species model's features, against plain versions."""

import numpy as np
import pytest

from placer.classify.species_features import _compare_nearest_haplotypes, _measure_neighbourhood
from placer.taxonomy.tree import FAMILY, NO_NODE, SPECIES

PSEUDOCOUNT, SATURATED_DISTANCE, MAX_CLOSE_DISTANCE = 0.002, 0.25, 0.06


@pytest.mark.parametrize("seed", range(20))
def test_neighbourhood_equals_that_of_sorted_distances(seed):
    rng = np.random.default_rng(seed)
    hit_count = rng.integers(1, 12)
    distances = np.sort(rng.uniform(0, 0.3, hit_count))
    ancestors = np.zeros((hit_count, SPECIES + 1), np.int64)
    ancestors[:, SPECIES] = rng.choice([NO_NODE, *range(8)], hit_count)
    ancestors[:, FAMILY] = rng.choice([NO_NODE, 20, 20, 21], hit_count)
    hits = list(zip(distances, ancestors[:, SPECIES], ancestors[:, FAMILY], strict=True))
    _, nearest_species, nearest_family = hits[0]

    by_species = {species: distance for distance, species, _ in hits[::-1] if species != NO_NODE}
    others = [distance for species, distance in by_species.items() if species != nearest_species]
    first, _, third, *_ = sorted(others + [SATURATED_DISTANCE] * 3)
    other_families = [
        distance
        for distance, _, family in hits
        if family != nearest_family and NO_NODE not in (family, nearest_family)
    ]
    expected = first, third, min([*other_families, SATURATED_DISTANCE])

    *log_distances, close_count = _measure_neighbourhood(distances, ancestors, 0, PSEUDOCOUNT)
    assert np.exp(log_distances) - PSEUDOCOUNT == pytest.approx(expected)
    assert close_count == sum(distance < MAX_CLOSE_DISTANCE for distance in by_species.values())


@pytest.mark.parametrize(
    ("distances", "expected_ratio"),
    [([0.0], 1), ([0.01, 0.4], 1), ([0.03, 0.008, 0.018], 2), ([0.01, 0.01], 1)],
)
def test_second_haplotype_ratio_ignores_other_clusters_and_regions(distances, expected_ratio):
    scanned = np.array([0.001, *distances, 0.002])
    offsets = np.array([0, 1, len(scanned) - 1, len(scanned)])
    log_ratio = _compare_nearest_haplotypes(scanned, offsets, 1, PSEUDOCOUNT)
    assert np.exp(log_ratio) == pytest.approx(expected_ratio)
