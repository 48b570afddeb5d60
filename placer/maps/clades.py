"""The genomes of each taxon, balanced samples of them, and percentiles of their distances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from placer.sequence.records import RANKS, Lineage
from placer.taxonomy.tree import NO_NODE, SPECIES, Tree

Rows = NDArray[np.intp]

MIN_CLADE_GENOMES = 12
"""A clade's map with fewer genomes gives a query too little context."""


class CladeIndex:
    """A subset of a reference's rows, sorted by tree node so that each clade is one slice."""

    def __init__(self, tree: Tree, leaves: NDArray[np.integer], rows: Rows) -> None:
        self.tree, self.leaves = tree, leaves
        self._rows = rows[np.argsort(leaves[rows], kind="stable")]
        self._leaves = leaves[self._rows]
        self._get_node_lineage: Callable[[int], Lineage] = cache(tree.get_lineage)

    def get_lineage(self, row: int) -> Lineage:
        """Return the lineage of ``row`` in the reconciled tree, as calls name it."""
        return self._get_node_lineage(int(self.leaves[row]))

    def get_member_rows(self, node: int) -> Rows:
        """Return the indexed rows whose taxon is ``node`` or one of its descendants."""
        first, end = self._leaves.searchsorted(
            np.array([node, self.tree.subtree_ends[node]], self._leaves.dtype)
        )
        return self._rows[first:end]

    def find_nodes_with_pairs(self, rank: int) -> Rows:
        """Return the nodes of rank ``RANKS[rank]`` that contain at least two rows."""
        nodes = np.flatnonzero(self.tree.ranks == rank)
        first, end = self._leaves.searchsorted(np.stack([nodes, self.tree.subtree_ends[nodes]]))
        return nodes[end - first > 1]

    def find_enclosing_clade(self, node: int, min_row_count: int = MIN_CLADE_GENOMES) -> int:
        """Return the deepest taxon above species that contains ``node`` and ``min_row_count`` rows,
        or NO_NODE.
        """
        for ancestor in reversed(self.tree.get_path(node)):
            if (
                self.tree.ranks[ancestor] != SPECIES
                and len(self.get_member_rows(ancestor)) >= min_row_count
            ):
                return ancestor
        return NO_NODE

    def compute_taxonomic_distances(self, node: int, row: int) -> NDArray[np.integer]:
        """Return, for each member of ``node``, how many ancestors of ``row`` do not contain it."""
        leaves, path = (
            self.leaves[self.get_member_rows(node)],
            np.array(self.tree.get_path(self.leaves[row])),
        )
        counts = np.zeros(len(leaves), np.intp)
        for ancestor in path:
            counts += (leaves < ancestor) | (leaves >= self.tree.subtree_ends[ancestor])
        return counts

    def sample_rows(
        self, node: int, max_row_count: int, distances: NDArray[np.number] | None = None
    ) -> Rows:
        """Return up to ``max_row_count`` members of ``node``, by ascending ``distances`` (one per
        member) or else in a fixed random order.

        Species are sampled round-robin, so that one with thousands of rows does not displace the
        others.
        """
        rows = self.get_member_rows(node)
        if len(rows) <= max_row_count:
            return rows
        leaves, random_keys = self.leaves[rows], np.random.default_rng(0).random(len(rows))
        keys = (random_keys,) if distances is None else (random_keys, distances)
        ranks_in_species = np.empty(len(rows), np.intp)
        ranks_in_species[np.lexsort((*keys, leaves))] = np.arange(len(rows)) - leaves.searchsorted(
            leaves
        )
        return rows[np.lexsort((*keys, ranks_in_species))[:max_row_count]]


def find_lca(tree: Tree, leaves: NDArray[np.integer]) -> int:
    """Return the lowest common ancestor of the ``leaves`` other than NO_NODE, or NO_NODE."""
    labelled = leaves[leaves != NO_NODE]
    path = tree.get_path(labelled.min()) if len(labelled) else []
    return next(
        (node for node in reversed(path) if tree.contains_node(node, labelled.max())), NO_NODE
    )


CHILD_RANKS = {"species": None, "genus": "species", "family": "genus"}
"""A pair of genomes counts for a rank when they share that taxon but differ at the child rank."""

_PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class DistancePercentiles:
    """The 5th, 25th, 50th, 75th and 95th percentiles of ``count`` distances."""

    rank: str
    taxon: str | None
    """None when the distances are the medians of the reference's taxa of this rank."""
    count: int
    percentiles: list[float]


class CladeDistances:
    """Cached percentiles of the DSSIM within taxa, each estimated from a sample of genomes."""

    def __init__(
        self,
        clades: CladeIndex,
        distances: Callable[[Rows], NDArray[np.float32]],
        max_genome_count: int,
        max_taxon_count: int,
    ) -> None:
        self._clades, self._get_matrix = clades, distances
        self._max_genome_count, self._max_taxon_count = max_genome_count, max_taxon_count
        self._get_taxon_percentiles = cache(self._compute_taxon_percentiles)
        self._get_rank_percentiles = cache(self._compute_rank_percentiles)

    def get_percentiles(self, row: int) -> list[DistancePercentiles]:
        """Return the percentiles within the species, genus and family of ``row``.

        A taxon without a pair of genomes is replaced by the medians of the taxa of its rank.
        """
        path = self._clades.tree.get_path(self._clades.leaves[row])
        nodes_by_rank = {
            t.rank: node for t, node in zip(self._clades.get_lineage(row), path, strict=True)
        }
        percentiles = [
            (rank in nodes_by_rank and self._get_taxon_percentiles(nodes_by_rank[rank]))
            or self._get_rank_percentiles(rank)
            for rank in CHILD_RANKS
        ]
        return [item for item in percentiles if item]

    def _compute_taxon_percentiles(self, node: int) -> DistancePercentiles | None:
        rank, name = self._clades.tree.get_taxon(node)
        return _compute_percentiles(str(rank), name, self._get_pair_distances(node, str(rank)))

    def _compute_rank_percentiles(self, rank: str) -> DistancePercentiles | None:
        nodes = self._clades.find_nodes_with_pairs(RANKS.index(rank))
        sample = nodes[:: 1 + len(nodes) // self._max_taxon_count].tolist()
        distances = (self._get_pair_distances(node, rank) for node in sample)
        return _compute_percentiles(
            rank, None, np.array([np.median(d) for d in distances if len(d)])
        )

    def _get_pair_distances(self, node: int, rank: str) -> NDArray[np.float32]:
        """Return the distances of the sampled pairs within ``node`` that count for ``rank``."""
        child_rank = CHILD_RANKS[rank]
        rows = np.sort(self._clades.sample_rows(node, self._max_genome_count))
        labels = rows
        if child_rank:
            labels = np.array(
                [dict(self._clades.get_lineage(row)).get(child_rank, "") for row in rows]
            )
            rows, labels = rows[labels != ""], labels[labels != ""]
        pairs = labels[:, None] < labels
        return self._get_matrix(rows)[pairs] if pairs.any() else np.empty(0, np.float32)


def _compute_percentiles(
    rank: str, taxon: str | None, distances: NDArray[np.float32]
) -> DistancePercentiles | None:
    if not len(distances):
        return None
    percentiles = np.percentile(distances.astype(float), _PERCENTILES)
    return DistancePercentiles(rank, taxon, len(distances), percentiles.round(4).tolist())
