"""The reconciled taxonomy tree, stored as flat arrays."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placer.sequence.records import RANKS, Lineage, Taxon
from placer.taxonomy.forest import ContainmentFunction
from placer.taxonomy.homonyms import (
    CLASS_SYNONYMS,
    FAMILY,
    GENUS,
    RANK_INDICES,
    SPECIES,
    SYNONYMS,
    UNRANKED,
    LineageAgreement,
    RankedName,
    canonicalize_name,
    compare_ancestors,
)
from placer.taxonomy.lineage_trie import NO_NODE, LineageTrie, select_callable_taxa
from placer.taxonomy.reconcile import TaxonomyReconciler

__all__ = [
    "FAMILY",
    "GENUS",
    "NO_NODE",
    "SPECIES",
    "UNRANKED",
    "ContainmentFunction",
    "Tree",
    "build_tree",
    "select_callable_taxa",
]

_MAX_LISTED_ITEMS = 8


@dataclass(frozen=True, eq=False)
class Tree:
    """Taxa numbered in depth-first preorder, with children in order of name."""

    parents: NDArray[np.int32]
    """Each node's parent; NO_NODE at a root."""
    subtree_ends: NDArray[np.int32]
    """The descendants of node i are i + 1 to subtree_ends[i] - 1."""
    ranks: NDArray[np.int8]
    """Each node's index in RANKS, or UNRANKED."""
    name_bytes: NDArray[np.uint8]
    """The concatenated UTF-8 names of the nodes, followed by their synonyms."""
    name_offsets: NDArray[np.int64]
    """The start of each name in ``name_bytes``, followed by the total length."""
    name_nodes: NDArray[np.int32]
    """The node of each name."""
    name_order: NDArray[np.int32]
    """The name indices in case-insensitive alphabetical order."""

    def __len__(self) -> int:
        return len(self.parents)

    def get_name(self, node: int) -> str:
        start, end = self.name_offsets.item(node), self.name_offsets.item(node + 1)
        return self.name_bytes[start:end].tobytes().decode()

    def get_taxon(self, node: int) -> Taxon:
        rank = self.ranks.item(node)
        return Taxon(None if rank == UNRANKED else RANKS[rank], self.get_name(node))

    def get_path(self, node: int) -> list[int]:
        """Return the nodes from the root down to ``node``; empty for NO_NODE."""
        nodes, node = [], int(node)
        while node != NO_NODE:
            nodes.append(node)
            node = self.parents.item(node)
        return nodes[::-1]

    def get_lineage(self, node: int) -> Lineage:
        return tuple(map(self.get_taxon, self.get_path(node)))

    def find_by_name(self, name: str) -> list[int]:
        """Return the sorted nodes that have ``name`` as their name or a synonym, ignoring case."""
        start, stop = (
            bisect(
                self.name_order, name.casefold(), key=lambda index: self.get_name(index).casefold()
            )
            for bisect in (bisect_left, bisect_right)
        )
        return sorted(set(self.name_nodes[self.name_order[start:stop]].tolist()))

    def contains_node(self, node: int, other: int) -> bool:
        """Return whether ``node`` is ``other`` or one of its ancestors."""
        return bool(node <= other < self.subtree_ends[node])

    def select_broadest(self, nodes: Sequence[int]) -> list[int]:
        """Return those of ``nodes`` that have no ancestor in ``nodes``."""
        return [
            node
            for node in nodes
            if not any(self.contains_node(other, node) for other in {*nodes} - {node})
        ]

    def find_candidates(self, taxon: Taxon) -> list[int]:
        """Return the nodes that have the name of ``taxon``, or a synonym, at a compatible rank."""
        rank = RANK_INDICES[taxon.rank]
        canonical_name = canonicalize_name(rank, taxon.name)
        synonyms = [
            name
            for name in (*SYNONYMS, *CLASS_SYNONYMS)
            if canonicalize_name(rank, name) == canonical_name
        ]
        nodes = self.find_by_name(taxon.name) or sorted(
            {node for name in (canonical_name, *synonyms) for node in self.find_by_name(name)}
        )
        return [node for node in nodes if self.ranks[node] == rank] or [
            node
            for node in nodes
            if UNRANKED in (rank, self.ranks[node]) or max(rank, self.ranks[node]) < GENUS
        ]

    def resolve_lineage(self, lineage: Lineage) -> list[int | None]:
        """Return the node of each taxon in the external ``lineage``. The nodes lie on one path.

        A taxon gets None if the tree lacks it, if ``lineage`` does not distinguish it from a
        homonym, or if the tree has its narrower taxa elsewhere, as when an order has been split.
        """
        candidates = [self.find_candidates(taxon) for taxon in lineage]
        ancestors: list[RankedName] = []
        deepest = NO_NODE
        for taxon, nodes in zip(lineage, candidates, strict=True):
            node = self._select_best_match(nodes, ancestors)
            if node is None:
                ancestors.append((RANK_INDICES[taxon.rank], taxon.name))
            elif not self.contains_node(node, deepest):
                deepest, ancestors = node, self._get_ranked_names(node)
        return [
            next((candidate for candidate in nodes if self.contains_node(candidate, deepest)), None)
            for nodes in candidates
        ]

    def _select_best_match(self, nodes: list[int], ancestors: list[RankedName]) -> int | None:
        """Return the only one of ``nodes`` that agrees best with ``ancestors``, or None."""
        agreements = {
            node: compare_ancestors(self.ranks[node], ancestors, self._get_ranked_names(node)[:-1])
            for node in self.select_broadest(nodes)
        }
        best = [
            node for node, agreement in agreements.items() if agreement == max(agreements.values())
        ]
        return (
            best[0] if len(best) == 1 and agreements[best[0]] > LineageAgreement.HOMONYMS else None
        )

    def _get_ranked_names(self, node: int) -> list[RankedName]:
        return [
            (int(self.ranks[ancestor]), self.get_name(ancestor)) for ancestor in self.get_path(node)
        ]


def build_tree(
    lineages: Sequence[Lineage],
    weights: NDArray[np.integer] | None = None,
    compute_containment: ContainmentFunction | None = None,
) -> tuple[Tree, NDArray[np.int32], list[str]]:
    """Return the tree of ``lineages``, each lineage's deepest node, and notes on any conflicts.

    ``weights`` are the lineages' record counts. Votes count species, so weights only break ties.
    ``compute_containment`` compares sequences; without it, only names are used.
    """
    trie = LineageTrie(lineages, [1] * len(lineages) if weights is None else weights.tolist())
    reconciler = TaxonomyReconciler(trie, compute_containment)
    terminal_taxa = [reconciler.find_taxon(trie_node) for trie_node in trie.terminal_nodes]
    taxa, parents = _traverse_preorder(reconciler, terminal_taxa)
    node_by_taxon = {taxon: node for node, taxon in enumerate(taxa)} | {NO_NODE: NO_NODE}
    subtree_ends = list(range(1, len(taxa) + 1))
    for node in reversed(range(len(taxa))):
        if parents[node] != NO_NODE and subtree_ends[parents[node]] < subtree_ends[node]:
            subtree_ends[parents[node]] = subtree_ends[node]
    names = [reconciler.ranked_names[taxon][1] for taxon in taxa]
    synonyms = [
        (name, taxon) for name, taxon in reconciler.list_synonyms() if taxon in node_by_taxon
    ]
    used_names = set(names) if synonyms else ()
    synonyms = [(name, taxon) for name, taxon in synonyms if name not in used_names]
    names += [name for name, _ in synonyms]
    encoded = [name.encode() for name in names]
    folded_names = [name.casefold() for name in names]
    tree = Tree(
        np.array(parents, np.int32),
        np.array(subtree_ends, np.int32),
        np.array([reconciler.ranked_names[taxon][0] for taxon in taxa], np.int8),
        np.frombuffer(b"".join(encoded), np.uint8),
        np.cumsum([0, *map(len, encoded)]),
        np.array([*range(len(taxa)), *(node_by_taxon[taxon] for _, taxon in synonyms)], np.int32),
        np.array(sorted(range(len(names)), key=folded_names.__getitem__), np.int32),
    )
    leaves = np.array(
        [node_by_taxon[terminal_taxon] for terminal_taxon in terminal_taxa], np.int32
    )[trie.path_indices]
    return tree, leaves, _describe_reconciliation(reconciler, synonyms)


def _traverse_preorder(
    reconciler: TaxonomyReconciler, terminal_taxa: list[int]
) -> tuple[list[int], list[int]]:
    """Return ``terminal_taxa`` and their ancestors in preorder, and each one's parent index."""
    children = defaultdict(list)
    seen = {NO_NODE}
    for taxon in terminal_taxa:
        while taxon not in seen:
            seen.add(taxon)
            parent = reconciler.get_parent(taxon)
            children[parent].append(taxon)
            taxon = parent
    taxa: list[int] = []
    parents = []
    stack = [(NO_NODE, NO_NODE)]
    while stack:
        taxon, parent = stack.pop()
        if taxon != NO_NODE:
            taxa.append(taxon)
            parents.append(parent)
        if taxon in children:
            by_name = sorted(
                children[taxon], key=lambda child: reconciler.ranked_names[child][::-1]
            )
            stack += [(child, len(taxa) - 1) for child in reversed(by_name)]
    return taxa, parents


def _describe_reconciliation(
    reconciler: TaxonomyReconciler, synonyms: list[tuple[str, int]]
) -> list[str]:
    """Return sentences on the merged ``synonyms``, and on moved, unmatched and dropped taxa."""

    def get_name(taxon: int) -> str:
        return reconciler.ranked_names[taxon][1]

    def format_sentence(heading: str, items: list[str]) -> list[str]:
        suffix = (
            f"; and {len(items) - _MAX_LISTED_ITEMS:,} more"
            if len(items) > _MAX_LISTED_ITEMS
            else ""
        )
        return [f"{heading}: {'; '.join(items[:_MAX_LISTED_ITEMS])}{suffix}."] if items else []

    moved = []
    for taxon in sorted(reconciler.rejected_parents, key=reconciler.ranked_names.__getitem__):
        path = reconciler.get_path_to_root(reconciler.find_taxon(taxon))
        rejected_names = {
            get_name(parent)
            for parent in map(reconciler.find_taxon, reconciler.rejected_parents[taxon])
            if parent not in path
        }
        if rejected_names and path[0] == taxon:
            alternatives = " or ".join(sorted(rejected_names))
            moved.append(f"{get_name(taxon)} in {get_name(path[1])}, not {alternatives}")

    def describe_node(trie_node: int) -> str:
        member = reconciler.trie.paths[reconciler.trie.get_path_range(trie_node)[0]][-1][1]
        return member if member == get_name(trie_node) else f"the {get_name(trie_node)} of {member}"

    broadest_first = sorted(synonyms, key=lambda pair: reconciler.ranked_names[pair[1]])
    return [
        *format_sentence(
            "Merged synonyms", [f"{other} is {get_name(taxon)}" for other, taxon in broadest_first]
        ),
        *format_sentence(
            "Conflicting lineages were resolved by species count or sequence similarity", moved
        ),
        *format_sentence(
            "Kept separate from a taxon of the same name",
            list(map(describe_node, reconciler.unmatched_nodes)),
        ),
        *format_sentence(
            "Ignored a taxon that the sequences are unrelated to",
            list(map(describe_node, reconciler.mislabelled_nodes)),
        ),
    ]
