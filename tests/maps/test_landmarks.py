import numpy as np
import pytest

from placer.maps.landmarks import (
    ANCHOR_COUNT,
    LANDMARK_COUNTS,
    MIN_REFERENCES_PER_LANDMARK,
    compute_anchor_weights,
    compute_projection_error,
    fit_landmarks,
)
from placer.maps.mds import fit_map
from tests.maps.test_mds import compute_saturating_distances, make_points


def project_with_anchors(landmarks, matrix, rows):
    """Points' positions from their distances to the landmarks and to their nearest references."""
    anchors = np.argsort(rows)[:, :ANCHOR_COUNT]
    among = matrix[anchors[:, :, None], anchors[:, None]]
    weights = compute_anchor_weights(np.take_along_axis(rows, anchors, 1), among)
    correction = (weights[..., None] * landmarks.residuals[anchors]).sum(axis=1)
    return landmarks.project(rows[:, landmarks.rows]) + correction


@pytest.fixture(scope="module")
def large():
    points = make_points(1200)
    matrix = compute_saturating_distances(points, points)
    layout = fit_map(matrix)
    return points, matrix, layout, fit_landmarks(matrix, layout)


@pytest.mark.parametrize("n", [1, 2, 3, MIN_REFERENCES_PER_LANDMARK * LANDMARK_COUNTS[0]])
def test_a_small_reference_is_projected_exactly(n):
    matrix = compute_saturating_distances(make_points(n), make_points(n))
    layout = fit_map(matrix)
    landmarks = fit_landmarks(matrix, layout)
    rows = compute_saturating_distances(make_points(5, seed=1), make_points(n))
    assert landmarks.rows.tolist() == list(range(n))
    assert landmarks.error == 0
    assert np.array_equal(landmarks.project(rows), layout.project(rows))


def test_unseen_points_are_projected_within_the_stated_error(large):
    points, matrix, layout, landmarks = large
    rows = compute_saturating_distances(make_points(1000, seed=1), points)
    errors = compute_projection_error(
        project_with_anchors(landmarks, matrix, rows), layout.project(rows)
    )
    assert len(set(landmarks.rows)) == LANDMARK_COUNTS[0]
    assert np.quantile(errors, 0.95) < 0.01
    assert np.quantile(errors, [0.5, 0.95]) == pytest.approx(landmarks.error_quantiles, rel=0.35)


def test_a_new_species_is_projected_accurately_when_species_have_many_genomes():
    points = np.repeat(make_points(100), 12, axis=0) + make_points(1200, seed=2) / 200
    matrix, rows = (
        compute_saturating_distances(points, points),
        compute_saturating_distances(make_points(300, seed=1), points),
    )
    layout = fit_map(matrix)
    errors = compute_projection_error(
        project_with_anchors(fit_landmarks(matrix, layout), matrix, rows), layout.project(rows)
    )
    assert np.quantile(errors, 0.95) < 0.02


def test_landmarks_do_not_depend_on_the_order_of_the_rows(large):
    _, matrix, _, landmarks = large
    order = np.random.default_rng(0).permutation(len(matrix))
    shuffled = matrix[np.ix_(order, order)]
    refitted = fit_landmarks(shuffled, fit_map(shuffled), [str(row) for row in order])
    assert sorted(order[refitted.rows]) == landmarks.rows.tolist()
    assert refitted.residuals == pytest.approx(landmarks.residuals[order], abs=1e-5)


def test_landmarks_do_not_depend_on_the_maps_orientation(large):
    _, matrix, layout, landmarks = large
    mirrored = fit_landmarks(matrix, fit_map(matrix, previous_coordinates=-layout.coordinates))
    assert np.array_equal(mirrored.rows, landmarks.rows)
    assert mirrored.weights == pytest.approx(-landmarks.weights, abs=1e-4)


def test_where_no_landmarks_are_good_enough_every_reference_is_used():
    points = np.random.default_rng(0).standard_normal((1000, 500))  # no structure to learn
    matrix = compute_saturating_distances(points / 30, points / 30)
    assert len(fit_landmarks(matrix, fit_map(matrix)).rows) == 1000


@pytest.mark.parametrize("distinct_count", [1, 2, 7])
def test_a_large_reference_of_copies(distinct_count):
    points = make_points(distinct_count)[np.arange(1000) % distinct_count]
    matrix = compute_saturating_distances(points, points)
    layout = fit_map(matrix)
    landmarks = fit_landmarks(matrix, layout)
    assert len(set(landmarks.rows)) == len(landmarks.rows)
    assert (
        compute_projection_error(
            project_with_anchors(landmarks, matrix, matrix), layout.coordinates
        ).max()
        < 0.015
    )
