from itertools import combinations

import numpy as np
import pytest
from Bio.Phylo.BaseTree import Clade
from Bio.Phylo.TreeConstruction import DistanceMatrix, DistanceTreeConstructor
from hypothesis import given
from hypothesis import strategies as st

from placer.phylogeny.neighbour_joining import join_neighbours
from placer.phylogeny.tree import root_tree


def build_nj_tree(distances):
    triangle = distances[np.tril_indices(len(distances), -1)].astype(np.float32)
    return root_tree(*join_neighbours(triangle, len(distances)), {}, None)


def convert_to_clade(branch):
    if isinstance(branch.subtree, int):
        return Clade(branch.length, str(branch.subtree))
    return Clade(branch.length, clades=list(map(convert_to_clade, branch.subtree)))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=2, max_size=9))
def test_a_tree_gives_back_distances_that_fit_a_tree(tips):
    """Tips hang from a line, often at no distance from each other."""
    positions, branch_lengths = np.array(tips).T / 16
    distances = (abs(positions - positions[:, None]) + branch_lengths + branch_lengths[:, None]) * (
        1 - np.eye(len(tips))
    )
    tree = convert_to_clade(build_nj_tree(distances))
    assert tree.count_terminals() == len(tips)
    for a, b in combinations(range(len(tips)), 2):
        assert tree.distance(str(a), str(b)) == pytest.approx(distances[a, b], abs=1e-9)
    depth = max(tree.distance(tip) for tip in tree.get_terminals())
    assert depth == pytest.approx(distances.max() / 2, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_other_distances_give_biopythons_tree(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((30, 30)) + 2 * rng.random((5, 30))[rng.integers(5, size=30)]
    distances = np.linalg.norm(points - points[:, None], axis=2)
    names = [str(number) for number in range(30)]
    triangle = [row[: number + 1] for number, row in enumerate(distances.tolist())]
    expected = DistanceTreeConstructor().nj(DistanceMatrix(names, triangle))
    tree = convert_to_clade(build_nj_tree(distances))
    for pair in combinations(names, 2):
        assert tree.distance(*pair) == pytest.approx(expected.distance(*pair), rel=1e-5)
