"""Kriging interpolates the query from its hits."""

import numpy as np
import pytest

from placer.search.ranking import KRIGING_NUGGET, KRIGING_RANGE, solve_kriging


def tabulate_distances(points):
    return np.abs(points[:, None] - points).sum(axis=2)


def test_kriging_weights_minimize_the_prediction_variance():
    rng = np.random.default_rng(0)
    distances = tabulate_distances(rng.random((13, 20)))
    (weights,) = solve_kriging(distances[None])
    covariances = KRIGING_RANGE * np.exp(-distances / (KRIGING_RANGE * distances.mean()))
    gradient = (covariances[1:, 1:] + KRIGING_NUGGET * np.eye(12)) @ weights - covariances[0, 1:]
    assert weights.sum() == pytest.approx(1)
    assert gradient == pytest.approx(np.full(12, gradient[0]), abs=1e-5)


@pytest.mark.parametrize("hit_count", [1, 2, 48, 256])
def test_weights_match_lapack_for_distances_that_are_no_metric(hit_count):
    rng = np.random.default_rng(hit_count)
    distances = np.triu(rng.choice([0, 0.01, 0.2, 0.8], (hit_count + 1, hit_count + 1)), 1)
    distances += distances.T
    scale = KRIGING_RANGE * (distances.mean() + 1e-4)
    system = KRIGING_RANGE * np.exp(-distances / scale) + KRIGING_NUGGET * np.eye(hit_count + 1)
    targets = np.append(1, system[0, 1:])
    system[0], system[:, 0], system[0, 0] = 1, 1, 0
    expected = np.linalg.solve(system, targets)[1:]
    assert solve_kriging(distances[None])[0] == pytest.approx(expected, abs=1e-7)


def test_copies_of_a_hit_share_its_weight():
    (weights,) = solve_kriging(tabulate_distances(np.array([[0.0], [-1], *[[1]] * 20]))[None])
    assert weights[0] == pytest.approx(0.5, abs=0.01)
    assert weights[1:] == pytest.approx(np.full(20, 0.025), abs=0.001)


def test_identical_hits_get_equal_weights():
    assert solve_kriging(np.zeros((1, 5, 5)))[0] == pytest.approx([0.25] * 4)
