from types import SimpleNamespace

import numpy as np
import pytest

from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.maps.landmarks import compute_projection_error, fit_landmarks
from placer.maps.matrix import DistanceMatrix
from placer.maps.mds import fit_map
from placer.maps.projector import Projector
from tests.sequences import generate_dna, mutate_sequence


@pytest.fixture(scope="module")
def case():
    """A reference whose odd rows are genomes and even rows barcodes, and unseen queries."""
    genomes = [generate_dna(1500, 0)]
    for number in range(1, 540):
        genomes.append(mutate_sequence(genomes[(number - 1) // 2], 0.01, number))
    queries, images = np.split(np.array([compute_cgr(g, 6) for g in genomes[::-1]]), [40])
    matrix = DistanceMatrix.from_array(compute_dssim(images, images))
    layout = fit_map(matrix)
    reference = SimpleNamespace(
        genome_rows=2 * np.arange(len(images)) + 1,
        map=layout,
        landmarks=fit_landmarks(matrix, layout),
        get_images=lambda rows: images[rows // 2],
        distances=lambda rows, columns: matrix.take_rows(rows // 2, columns // 2),
    )
    table = compute_dssim(queries, images)
    return reference, queries, table, 2 * np.argsort(table, kind="stable")[:, :12] + 1


def get_positions(projections):
    return np.array([projection.position for projection in projections])


def test_dssims_are_exact_and_anchors_bring_positions_nearer(case):
    reference, queries, table, relatives = case
    exact = reference.map.project(table)
    projections = Projector(reference).project(queries, relatives)
    assert projections[3].dssims == {row: table[3, row // 2] for row in relatives[3]}
    assert len(reference.landmarks.rows) < 100
    unanchored = Projector(reference).project(queries, relatives[:, :0])
    assert (
        compute_projection_error(get_positions(projections), exact).mean()
        < compute_projection_error(get_positions(unanchored), exact).mean()
    )
    assert compute_projection_error(get_positions(projections), exact).max() < 0.02
    measured = Projector(reference, exact=True).project(queries, relatives)
    assert np.array_equal(get_positions(measured), exact)


def test_a_position_depends_on_neither_the_batch_nor_barcodes_nor_further_relatives(case):
    reference, queries, _, relatives = case
    projector = Projector(reference)
    (unbatched,) = projector.project(queries[5:6], [np.array([0, 1000, *relatives[5, :10]])])
    assert np.array_equal(unbatched.position, projector.project(queries, relatives)[5].position)
    assert list(unbatched.dssims) == relatives[5, :10].tolist()


def test_a_copy_of_a_reference_gets_its_position(case):
    reference = case[0]
    (projections,) = Projector(reference).project(
        reference.get_images(np.array([7])), [np.array([9, 7])]
    )
    assert np.array_equal(projections.position, reference.map.coordinates[3])


def test_without_a_map_there_are_dssims_but_no_position(case):
    reference, queries, table, _ = case
    unmapped = SimpleNamespace(**vars(reference) | {"map": None, "landmarks": None})
    assert Projector(unmapped).project(queries[:1], [np.array([3])]) == [({3: table[0, 1]}, None)]


@pytest.mark.parametrize("exact", [False, True])
def test_the_nearest_by_dssim(case, exact):
    reference, queries, _, relatives = case
    nearest = Projector(reference, exact).find_nearest(queries[0], 12, np.array([0, 5]))
    assert nearest.tolist() == relatives[0].tolist()
