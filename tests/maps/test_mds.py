import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.maps.matrix import DistanceMatrix
from placer.maps.mds import fit_map


def make_points(n, seed=0):
    return np.random.default_rng(seed).standard_normal((n, 6)) * [5, 4, 3, 2, 1, 1] / 20


def compute_saturating_distances(a, b):
    """A distance that, like DSSIM, is not Euclidean and levels off."""
    return (1 - np.exp(-cdist(a, b))).astype(np.float32)


def scale_positions(positions):
    return 2 * (positions - positions.min(axis=0)) / np.ptp(positions, axis=0) - 1


def align_signs(positions, previous):
    return positions * np.sign((positions * (previous - previous.mean(axis=0))).sum(axis=0))


@pytest.mark.parametrize("n", [30, 450])  # the dense and the iterative solver
def test_the_map_is_textbook_classical_scaling(n):
    matrix = compute_saturating_distances(make_points(n), make_points(n))
    centring = np.eye(n) - 1 / n
    b = -0.5 * centring @ matrix.astype(float) ** 2 @ centring
    values, vectors = (part[..., :-4:-1] for part in np.linalg.eigh(b))
    positions = vectors * np.sqrt(values)

    mds_map = fit_map(matrix)
    assert mds_map.unscaled == pytest.approx(align_signs(positions, mds_map.unscaled), abs=1e-6)
    assert mds_map.coordinates == pytest.approx(scale_positions(mds_map.unscaled), abs=1e-12)
    assert mds_map.variance_explained == pytest.approx(values / np.trace(b))
    assert mds_map.project(matrix) == pytest.approx(mds_map.coordinates, abs=1e-6)
    for axes, stress in enumerate(mds_map.stress_by_axes, 1):
        given, drawn = squareform(matrix).astype(float), pdist(positions[:, :axes])
        fitted = np.polyval(np.polyfit(given, drawn, 1), given)
        assert stress == pytest.approx(np.linalg.norm(fitted - drawn) / np.linalg.norm(drawn), 1e-5)


def test_a_new_euclidean_point_is_projected_exactly():
    points = make_points(41)[:, :3]
    mds_map = fit_map(cdist(points[1:], points[1:]))
    position = mds_map.project(cdist(points[:1], points[1:])[0])
    low, span = mds_map.unscaled.min(axis=0), np.ptp(mds_map.unscaled, axis=0)
    drawn = cdist([low + span * (position + 1) / 2], mds_map.unscaled)
    assert drawn == pytest.approx(cdist(points[:1], points[1:]))


def test_a_position_does_not_depend_on_its_batch():
    mds_map = fit_map(compute_saturating_distances(make_points(300), make_points(300)))
    rows = compute_saturating_distances(make_points(9, seed=1), make_points(300))
    unbatched = [mds_map.project(row) for row in rows]
    assert np.array_equal(mds_map.project(rows), unbatched)
    assert np.array_equal(mds_map.project(np.asfortranarray(rows)), unbatched)


@pytest.mark.parametrize(
    ("groups", "axes"),
    [([0], 0), ([0, 0], 0), ([0] * 300, 0), ([0, 1], 1), ([0, 1] * 150, 1), ([0, 1, 2], 2)],
)
def test_few_or_identical_genomes_leave_axes_at_zero(groups, axes):
    points = make_points(3)[groups]
    matrix = compute_saturating_distances(points, points)
    mds_map = fit_map(matrix)
    assert np.ptp(mds_map.coordinates, axis=0).tolist() == [2] * axes + [0] * (3 - axes)
    assert mds_map.project(matrix) == pytest.approx(mds_map.coordinates, abs=1e-6)
    assert not mds_map.project(np.full(len(groups), 0.5))[axes:].any()
    assert mds_map.variance_explained.sum() == pytest.approx(min(axes, 1))
    assert mds_map.stress == pytest.approx(0, abs=1e-6)


def test_equidistant_genomes_give_a_finite_map():
    mds_map = fit_map(1 - np.eye(250, dtype=np.float32))
    assert mds_map.eigenvalues == pytest.approx([0.5] * 3)
    assert np.isfinite([*mds_map.stress_by_axes, *mds_map.coordinates.ravel()]).all()


def test_the_map_repeats_whatever_the_order_of_the_rows():
    points, order = make_points(300), np.random.default_rng(1).permutation(300)
    first, again = (
        fit_map(compute_saturating_distances(points, points)).coordinates for _ in range(2)
    )
    assert np.array_equal(first, again)
    shuffled = fit_map(compute_saturating_distances(points[order], points[order]))
    assert shuffled.coordinates == pytest.approx(first[order], abs=1e-5)


def test_a_grown_map_keeps_the_earlier_orientation():
    points = make_points(120)
    previous = np.full((120, 3), np.nan)
    earlier = fit_map(compute_saturating_distances(points[:110], points[:110])).coordinates
    for signs in [1, 1, 1], [-1, 1, -1]:
        previous[:110] = earlier * signs
        grown = fit_map(compute_saturating_distances(points, points), previous).coordinates
        assert all(
            np.corrcoef(grown[:110, axis], previous[:110, axis])[0, 1] > 0.8 for axis in range(3)
        )


def test_a_mapped_matrix_is_not_copied(tmp_path):
    np.save(
        tmp_path / "matrix.npy", compute_saturating_distances(make_points(2000), make_points(2000))
    )
    matrix = np.load(tmp_path / "matrix.npy", mmap_mode="r")
    fit_map(matrix[:300, :300])  # loads the kernels
    tracemalloc.start()
    fit_map(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2


@pytest.mark.parametrize("n", [60, 320])
def test_a_matrix_in_strips_with_removed_slots_gives_the_fresh_map(n):
    square = compute_saturating_distances(make_points(n), make_points(n))
    slots = np.random.default_rng(0).permutation(n)[:-9]
    cuts = [0, n - 20, n - 19, n]
    matrix = DistanceMatrix([square[a:b, :b].copy() for a, b in pairwise(cuts)], slots)
    plain = square[np.ix_(slots, slots)]
    assert np.array_equal(matrix, plain)
    assert np.array_equal(
        matrix.take_submatrices(np.array([[4, -1, 0]]))[0, 0], [0, 1, plain[4, 0]]
    )
    previous = fit_map(square).coordinates[slots]
    grown, fresh = fit_map(matrix, previous), fit_map(plain)
    assert grown.coordinates == pytest.approx(align_signs(fresh.coordinates, previous), abs=1e-6)
    assert grown.stress_by_axes == pytest.approx(fresh.stress_by_axes)


def test_an_axis_that_overtakes_the_earlier_ones_is_found():
    points = np.linalg.qr(make_points(300) - make_points(300).mean(axis=0))[0] * [
        5,
        4,
        3,
        3.01,
        1,
        1,
    ]
    mds_map = fit_map(cdist(points, points), previous_coordinates=points[:, :3])
    assert mds_map.eigenvalues == pytest.approx([25, 16, 3.01**2], rel=1e-5)


@pytest.fixture(params=[("protista", 0.460), ("amphibia", 0.550), ("primates", 0.435)])
def published(request, shared_data):
    """One of the authors' matrices, its accessions, their coordinates and its Stress-1."""
    name, stress = request.param
    matrix, points = (
        [line.split("\t") for line in (shared_data / "paper" / file).read_text().splitlines()[1:]]
        for file in (f"{name}.dssim.tsv", f"{name}.map.tsv")
    )
    coordinates_by_id = {row[1]: row[-2:] for row in points}
    return (
        np.array([row[1:] for row in matrix], float),
        [row[0].partition(".")[0] for row in matrix],
        np.array([coordinates_by_id[row[0]] for row in matrix], float),
        stress,
    )


def test_the_authors_matrices_give_their_coordinates(published):
    matrix, _, coordinates, stress = published
    mds_map = fit_map(matrix)
    assert align_signs(mds_map.coordinates[:, :2], coordinates) == pytest.approx(
        coordinates, abs=1e-5
    )
    assert mds_map.stress == pytest.approx(stress, abs=5e-4)


def test_our_distances_follow_the_authors(published, real_genomes):
    matrix, accessions, _, _ = published
    kept = [row for row, accession in enumerate(accessions) if accession in real_genomes]
    images = np.array([compute_cgr(real_genomes[accessions[row]], 9) for row in kept])
    pairs = np.triu_indices(len(kept), 1)
    computed, expected = compute_dssim(images, images)[pairs], matrix[np.ix_(kept, kept)][pairs]
    assert len(kept) > 0.9 * len(accessions)
    assert np.corrcoef(computed, expected)[0, 1] >= 0.99
