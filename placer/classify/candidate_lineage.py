"""The lineage whose taxa the taxon model scores, and the relation of each cluster to it.

A cluster's LCA depth is the number of taxa that it shares with the candidate lineage. It *diverges*
there if its own lineage continues into another taxon. One whose lineage just ends, such as
"Aves sp.", is a member of its taxa and an outgroup to none.
"""

from math import log, log1p
from typing import NamedTuple

import numpy as np

from placer.classify.classifier import Classifier, cache_per_classifier
from placer.models.features import LINEAGE_FEATURES
from placer.native.jit import jit_kernel
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences
from placer.sequence.arrays import BoolArray, Float64Array, Int64Array
from placer.sequence.records import RANKS, Taxon
from placer.taxonomy.tree import FAMILY, GENUS, NO_NODE, SPECIES, UNRANKED

_FAMILY_SUFFIXES = ("idae", "aceae")
"""An unranked taxon with such a name is treated as a family."""
_FIRST_CLUSTER, _FIRST_CHILD_CLUSTER, _END_CLUSTER = range(3)
"""The columns of ``CandidateLineage.cluster_bounds``."""


class CandidateLineage(NamedTuple):
    """The taxa of a lineage above its species, broadest first."""

    nodes: list[int]
    taxa: list[Taxon]
    ranks: Int64Array
    cluster_bounds: Int64Array
    """Shape (taxa + 1, 3), the root first: the first cluster, the first of a child, and the end."""
    cluster_counts: Int64Array
    """Shape (taxa + 1,): how many of those clusters are not excluded."""
    features: Float64Array
    """Shape (taxa, LINEAGE_FEATURES)."""


def get_candidate_lineage(
    classifier: Classifier, node: int, excluded: ExcludedReferences
) -> CandidateLineage:
    """Return the lineage of ``node``, or of its parent if it is a species."""
    if node != NO_NODE and classifier.tree.ranks[node] == SPECIES:
        node = classifier.tree.parents.item(node)
    if len(excluded.cluster_ranges):
        return _build_lineage(classifier, node, excluded)
    return _build_lineage_cached(classifier, node)


def _build_lineage(
    classifier: Classifier, last_node: int, excluded: ExcludedReferences = NO_EXCLUSIONS
) -> CandidateLineage:
    """Return the lineage down to ``last_node``, as if the ``excluded`` clusters were absent."""
    tree, offsets = classifier.tree, classifier.clusters.node_offsets
    nodes = tree.get_path(last_node)
    bounds = [(0, offsets.item(0), offsets.item(-1))]
    bounds += [
        (offsets.item(node), offsets.item(node + 1), offsets.item(tree.subtree_ends.item(node)))
        for node in nodes
    ]
    counts = [
        end - start - excluded.count_clusters_in_range(start, end) for start, _, end in bounds
    ]
    taxa = [tree.get_taxon(node) for node in nodes]
    ranks = tree.ranks[nodes].astype(np.int64)
    inferred_ranks = [
        FAMILY if rank == UNRANKED and taxon.name.endswith(_FAMILY_SUFFIXES) else rank
        for rank, taxon in zip(ranks.tolist(), taxa, strict=True)
    ]
    child_counts = _count_remaining_children(classifier, [NO_NODE, *nodes], excluded)
    features = _compute_lineage_features(inferred_ranks, counts, child_counts)
    return CandidateLineage(nodes, taxa, ranks, np.array(bounds), np.array(counts), features)


_build_lineage_cached = cache_per_classifier(_build_lineage)


def _count_remaining_children(
    classifier: Classifier, nodes: list[int], excluded: ExcludedReferences
) -> list[list[int]]:
    """Return ``Classifier.child_counts`` for ``nodes``, without the ``excluded`` clusters."""
    tree, offsets = classifier.tree, classifier.clusters.node_offsets
    counts_by_node = dict(zip(nodes, classifier.child_counts[nodes].tolist(), strict=True))
    # Each excluded range lies within one taxon, so its first cluster gives the affected nodes.
    leaves = classifier.clusters.leaf_nodes[excluded.cluster_ranges[:, 0]].tolist()
    for node in {node for leaf in leaves for node in tree.get_path(leaf)}:
        if counts := counts_by_node.get(tree.parents.item(node)):
            start, end = offsets[node], offsets[tree.subtree_ends[node]]
            remaining = end - start - excluded.count_clusters_in_range(start, end)
            counts[0] -= remaining == 0
            counts[1] += int(remaining == 1) - int(end - start == 1)
    return list(counts_by_node.values())


def _compute_lineage_features(
    ranks: list[int], cluster_counts: list[int], child_counts: list[list[int]]
) -> Float64Array:
    """Return LINEAGE_FEATURES for taxa of ``ranks``. Both lists of counts start with the root."""
    family_depth = next(
        (depth for depth, rank in enumerate(ranks) if rank in (FAMILY, GENUS)), len(ranks)
    )
    rows = []
    for depth, rank in enumerate(ranks):
        is_unranked = rank == UNRANKED
        parent_cluster_count, cluster_count = cluster_counts[depth : depth + 2]
        (parent_child_count, singleton_count), (child_count, _) = child_counts[depth : depth + 2]
        features = {
            **{f"is_{name}": rank == index for index, name in enumerate(RANKS[:SPECIES])},
            "is_unranked_below_family": is_unranked * (depth > family_depth),
            "unranked_log_height_above_family": is_unranked * log1p(max(family_depth - depth, 0)),
            "unranked_log_depth": is_unranked * log1p(depth),
            "log_reference_cluster_count": log(cluster_counts[0]),
            "log_cluster_count": log(cluster_count),
            "log_child_count": log1p(child_count),
            "log_parent_cluster_count": log(parent_cluster_count),
            "log_parent_child_count": log(parent_child_count),
            "parent_singleton_fraction": (singleton_count + 0.5) / (parent_cluster_count + 1),
            "is_proper_subset": cluster_count < cluster_counts[0],
        }
        rows.append([features[name] for name in LINEAGE_FEATURES])
    return np.array(rows, float)


@jit_kernel()
def find_lca_depths(bounds: Int64Array, clusters: Int64Array) -> tuple[Int64Array, BoolArray]:
    """Return the LCA depth of each of ``clusters`` in a lineage's ``bounds``, and if it diverges.

    Each search starts from the previous depth, since ``clusters`` are often in tree order.
    """
    depths, is_diverging = np.empty(len(clusters), np.int64), np.empty(len(clusters), np.bool_)
    depth = 0
    for index, cluster in enumerate(clusters):
        while depth and not bounds[depth, _FIRST_CLUSTER] <= cluster < bounds[depth, _END_CLUSTER]:
            depth -= 1
        while (
            depth + 1 < len(bounds)
            and bounds[depth + 1, _FIRST_CLUSTER] <= cluster < bounds[depth + 1, _END_CLUSTER]
        ):
            depth += 1
        depths[index], is_diverging[index] = depth, cluster >= bounds[depth, _FIRST_CHILD_CLUSTER]
    return depths, is_diverging
