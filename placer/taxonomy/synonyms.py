"""Merge higher taxa that have different names but the same members."""

import math
from collections import defaultdict
from collections.abc import Iterable

from placer.taxonomy.forest import (
    DECISIVE_VOTE_RATIO,
    MAX_OUTLIER_SPECIES,
    MIN_OVERRIDE_RATIO,
    NodesByTaxon,
    TaxonForest,
)
from placer.taxonomy.homonyms import CLASS
from placer.taxonomy.lineage_trie import MAX_SAMPLED_SPECIES, NO_NODE


def merge_synonyms(forest: TaxonForest, rank: int, nodes: Iterable[int]) -> None:
    """Merge each taxon of ``nodes`` at ``rank`` into the taxon that its children moved to."""
    taxa = {
        taxon for taxon in map(forest.find_taxon, nodes) if forest.ranked_names[taxon][0] == rank
    }
    children: dict[int, NodesByTaxon] = defaultdict(lambda: defaultdict(list))
    for node, input_parent in enumerate(forest.trie.parents):
        if (parent := forest.find_taxon(input_parent)) in taxa:
            children[parent][forest.find_taxon(node)].append(node)
    for taxon in sorted(
        children, key=lambda t: (forest.trie.count_species(forest.get_nodes(t)), t)
    ):
        children_by_ancestor = defaultdict(list)
        for child in children[taxon]:
            ancestor = next(
                (t for t in forest.get_path_to_root(child) if forest.ranked_names[t][0] == rank),
                NO_NODE,
            )
            children_by_ancestor[ancestor].append(child)
        kept_children = children_by_ancestor.pop(taxon, [])
        target = max(
            children_by_ancestor,
            key=lambda ancestor: len(children_by_ancestor[ancestor]),
            default=NO_NODE,
        )
        moved_children = children_by_ancestor.pop(target, [])
        other_count = sum(map(len, children_by_ancestor.values()))
        if target == NO_NODE or other_count * DECISIVE_VOTE_RATIO > len(moved_children):
            continue
        if not kept_children or _are_synonyms(
            forest, taxon, target, children, kept_children, moved_children
        ):
            forest.merge_into(taxon, target)
            for child, child_nodes in children[taxon].items():
                children[target][child] += child_nodes


def _are_synonyms(
    forest: TaxonForest,
    taxon: int,
    other: int,
    children: dict[int, NodesByTaxon],
    kept_children: list[int],
    moved_children: list[int],
) -> bool:
    """Return whether ``taxon`` is a synonym of the larger taxon ``other``.

    ``moved_children`` of ``taxon`` are now under ``other``. The test is whether
    ``kept_children`` are about as similar to ``other`` as those are.
    """
    taxon_children = children[taxon]
    shared = {*moved_children, *(taxon_children.keys() & children[other].keys())}
    if (
        2 * len(shared) < len(taxon_children)
        or forest.trie.count_species(
            node for child in moved_children for node in taxon_children[child]
        )
        <= MAX_OUTLIER_SPECIES
        or forest.trie.count_species(forest.get_nodes(taxon))
        > forest.trie.count_species(forest.get_nodes(other))
    ):
        return False
    if len(shared) >= DECISIVE_VOTE_RATIO and forest.ranked_names[taxon][0] <= CLASS:
        return True

    def estimate_child_containment(child: int) -> float:
        return forest.estimate_containment(
            forest.get_nodes(child), forest.get_nodes(other), forest.get_nodes(child)
        )

    min_moved_containment, min_kept_containment = (
        min(
            (
                value
                for value in map(estimate_child_containment, subset[:MAX_SAMPLED_SPECIES])
                if not math.isnan(value)
            ),
            default=math.nan,
        )
        for subset in (moved_children, kept_children)
    )
    if len(shared) > MAX_OUTLIER_SPECIES:
        return not min_kept_containment * MIN_OVERRIDE_RATIO < min_moved_containment
    return min_kept_containment >= min_moved_containment
