"""Match the lineage of a label to the taxonomy of the reference."""

from typing import NamedTuple

from placer.classify.classifier import Classifier
from placer.search.clusters import ExcludedReferences
from placer.sequence.records import Lineage
from placer.taxonomy.completion import add_ancestors
from placer.taxonomy.tree import select_callable_taxa


class ResolvedLabel(NamedTuple):
    """A label's lineage, broadest taxon first, matched to the taxonomy of the reference."""

    nodes: list[int]
    """The nodes of the leading taxa that have records in the reference."""
    absent_taxa: Lineage
    """The remaining, narrower taxa."""
    taxa: Lineage
    """The whole lineage; empty for an unlabelled sequence."""


def resolve_label(
    lineage: Lineage, classifier: Classifier, excluded: ExcludedReferences, leaf: int | None = None
) -> ResolvedLabel:
    """Match ``lineage`` to the tree of ``classifier``. Taxa with only ``excluded`` rows are absent.

    For a stored record, pass its ``leaf`` node, which replaces the lookup by name. If the tree has
    none of the taxa of ``lineage``, their ancestors come from NCBI.
    """
    tree, node_offsets = classifier.tree, classifier.clusters.node_offsets
    absent_taxa: Lineage = ()
    if leaf is None:
        absent_taxa = select_callable_taxa(lineage) or lineage
        tree_nodes = tree.resolve_lineage(absent_taxa)
        if all(node is None for node in tree_nodes):
            absent_taxa = add_ancestors(absent_taxa)
            tree_nodes = tree.resolve_lineage(absent_taxa)
        resolved = [(index, node) for index, node in enumerate(tree_nodes) if node is not None]
        depth, leaf = resolved[-1] if resolved else (-1, -1)
        absent_taxa = absent_taxa[depth + 1 :]
    taxa = tree.get_lineage(leaf) + absent_taxa
    cluster_ranges = [
        (node, node_offsets.item(node), node_offsets.item(tree.subtree_ends[node]))
        for node in tree.get_path(leaf)
    ]
    nodes = [
        node
        for node, first, end in cluster_ranges
        if excluded.count_clusters_in_range(first, end) < end - first
    ]
    return ResolvedLabel(nodes, taxa[len(nodes) :], taxa)
