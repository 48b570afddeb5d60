"""Rooted trees of an alignment, with bootstrap support (Felsenstein 1985)."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from placer.parallel import map_in_threads
from placer.phylogeny.distances import AlignmentDistances, draw_weights
from placer.phylogeny.neighbour_joining import hash_replicate_splits, hash_splits, join_neighbours
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.encoding import AsciiBases

REPLICATE_COUNT = 100
_MAX_BATCH_DISTANCES = 1 << 23
"""A thread holds the distances of as many replicates as fit in this many values."""

AdjacencyList = list[dict[int, float]]
"""For each node of an unrooted tree, tips first, the length of its branch to each neighbour."""


class Branch(NamedTuple):
    length: float
    """In substitutions per site."""
    subtree: int | tuple[Branch, ...]
    """A tip's index, or the child branches, the one with fewer tips first."""
    support: int | None = None
    """The percentage of replicates with its split; None for a tip or a branch without length."""


def infer_tree(rows: AsciiBases, outgroup: int | None = None, threads: int | None = 1) -> Branch:
    """Return the neighbour-joining tree of two or more aligned ``rows``, of shape (tips, columns).

    The root is on the branch of the tip ``outgroup``, or at the midpoint if that is None.
    """
    tip_count, counts = len(rows), AlignmentDistances(rows)
    distances = counts.compute_distances()
    parents, lengths = join_neighbours(distances, tip_count)
    supports: dict[int, int] = {}
    if tip_count > 3:
        tip_hashes = np.random.default_rng(0).integers(1, 1 << 62, size=tip_count)
        weights = draw_weights(REPLICATE_COUNT, counts.group_count)
        batch_size = max(1, _MAX_BATCH_DISTANCES // len(distances))
        split_counts = Counter[int]()
        for splits in map_in_threads(
            lambda batch: hash_replicate_splits(counts.compute_replicates(batch), tip_hashes),
            np.split(weights, range(batch_size, REPLICATE_COUNT, batch_size)),
            threads,
        ):
            split_counts.update(splits.ravel().tolist())
        supports = {
            node: 100 * split_counts[split] // REPLICATE_COUNT
            for node, split in enumerate(hash_splits(parents, lengths, tip_hashes).tolist())
            if split and node >= tip_count
        }
    return root_tree(parents, lengths, supports, outgroup)


def root_tree(
    parents: Int64Array, lengths: Float64Array, supports: dict[int, int], outgroup: int | None
) -> Branch:
    """Return the tree of ``join_neighbours``, rooted at the tip ``outgroup`` or at its midpoint.

    ``supports`` is keyed by the node below a branch. Negative ``lengths`` become zero.
    """
    tip_count = len(parents) // 2 + 1
    adjacency: AdjacencyList = [{} for _ in parents]
    for node, parent_node in enumerate(parents[:-1].tolist()):
        adjacency[node][parent_node] = adjacency[parent_node][node] = max(0.0, lengths.item(node))
    if outgroup is None:
        start = _find_farthest_tip(adjacency, 0, tip_count)[0]
        near, far, offset = _find_midpoint(
            adjacency, *_find_farthest_tip(adjacency, start, tip_count)
        )
    else:
        ((far, length),) = adjacency[outgroup].items()
        near, offset = outgroup, length / 2
    length = adjacency[near].pop(far)
    del adjacency[far][near]
    root = len(adjacency)
    adjacency.append({near: offset, far: length - offset})
    branches: dict[int, tuple[int, Branch]] = {}
    for node, parent in reversed(_find_parents(adjacency, root).items()):
        children = [branches.pop(child) for child in adjacency[node] if child != parent]
        children.sort(key=lambda sized_branch: sized_branch[0])
        subtree = tuple(branch for _, branch in children) or node
        if parent is None:
            branch = Branch(0.0, subtree)
        else:
            lower_node = min(near, far) if parent == root else min(node, parent)
            branch = Branch(adjacency[parent][node], subtree, supports.get(lower_node))
        branches[node] = sum(size for size, _ in children) or 1, branch
    return branch


def _find_parents(adjacency: AdjacencyList, start: int) -> dict[int, int | None]:
    """Return the parent of each node when the tree is rooted at ``start``, in breadth-first
    order."""
    parents: dict[int, int | None] = {start: None}
    order = [start]
    for node in order:
        children = [other for other in adjacency[node] if other not in parents]
        parents.update(dict.fromkeys(children, node))
        order += children
    return parents


def _find_farthest_tip(
    adjacency: AdjacencyList, start: int, tip_count: int
) -> tuple[int, float, dict[int, int | None]]:
    """Return the tip farthest from ``start``, its distance, and each node's parent towards
    ``start``.
    """
    parents = _find_parents(adjacency, start)
    depths: dict[int, float] = {}
    for node, parent in parents.items():
        depths[node] = 0.0 if parent is None else depths[parent] + adjacency[parent][node]
    tip = max((tip for tip in range(tip_count) if tip != start), key=depths.__getitem__)
    return tip, depths[tip], parents


def _find_midpoint(
    adjacency: AdjacencyList, node: int, diameter: float, parents: dict[int, int | None]
) -> tuple[int, int, float]:
    """Return the two nodes of the edge that is ``diameter`` / 2 from ``node`` along ``parents``,
    and the offset along it.
    """
    remaining = diameter / 2
    while (next_node := parents[node]) is not None:
        if remaining <= adjacency[node][next_node]:
            return node, next_node, remaining
        remaining -= adjacency[node][next_node]
        node = next_node
    raise AssertionError("The path is shorter than half of its diameter.")
