"""The taxa that the nodes of a lineage trie have been merged into, and their parents."""

import math
from collections.abc import Callable, Sequence

from placer.taxonomy.homonyms import RankedName
from placer.taxonomy.lineage_trie import NO_NODE, LineageTrie

ContainmentFunction = Callable[[Sequence[int], Sequence[int]], float]
"""Returns the best k-mer containment (0 to 1, NaN if unknown) between the sequences of two lists
of lineage indices."""

NodesByTaxon = dict[int, list[int]]
"""For each parent or child of a taxon, the trie nodes that support that relation."""

MIN_OVERRIDE_RATIO = 1.5
"""The containment ratio at which the sequences override the names."""
MAX_OUTLIER_SPECIES = 2
"""Up to this many species may be mislabelled, so they are no evidence about a taxon."""
DECISIVE_VOTE_RATIO = 10
"""A parent with this many times the species of another is chosen without comparing sequences."""


class TaxonForest:
    """A union-find over trie nodes. Each taxon is identified by its representative node."""

    def __init__(self, trie: LineageTrie, compute_containment: ContainmentFunction | None) -> None:
        self.trie = trie
        self.ranked_names = list(trie.ranked_names)
        self._compute_containment = compute_containment
        self._merged_into = [*range(len(self.ranked_names)), NO_NODE]
        self._parents = list(trie.parents)
        self._merged_nodes: dict[int, list[int]] = {}
        """The trie nodes of each taxon that has more than one."""

    def find_taxon(self, node: int) -> int:
        """Return the representative node of the taxon that ``node`` belongs to."""
        while self._merged_into[node] != node:
            node = self._merged_into[node]
        return node

    def get_parent(self, taxon: int) -> int:
        return self.find_taxon(self._parents[taxon])

    def get_path_to_root(self, taxon: int) -> list[int]:
        """Return ``taxon`` and its ancestors, ending at the root."""
        path = []
        while taxon != NO_NODE:
            path.append(taxon)
            taxon = self.get_parent(taxon)
        return path

    def list_synonyms(self) -> list[tuple[str, int]]:
        """Return the sorted (name, taxon) pairs of the names that merging replaced."""
        return sorted(
            {
                (name, taxon)
                for taxon, nodes in self._merged_nodes.items()
                for _, name in map(self.trie.ranked_names.__getitem__, nodes)
                if name.casefold() != self.ranked_names[taxon][1].casefold()
            }
        )

    def merge_into(self, node: int, taxon: int) -> None:
        self._merged_nodes.setdefault(taxon, [taxon]).extend(self._merged_nodes.pop(node, [node]))
        self._merged_into[node] = taxon

    def get_nodes(self, taxon: int) -> list[int]:
        return self._merged_nodes.get(taxon, [taxon])

    def list_ancestor_names(self, taxon: int) -> list[RankedName]:
        """Return the ranked names of the ancestors of ``taxon``, root first."""
        return [self.ranked_names[ancestor] for ancestor in self.get_path_to_root(taxon)[:0:-1]]

    def estimate_containment(
        self, nodes: Sequence[int], other_nodes: Sequence[int], excluded_nodes: Sequence[int] = ()
    ) -> float:
        """Return the k-mer containment between samples of ``nodes`` and ``other_nodes``, or NaN.

        Lineages under ``excluded_nodes`` are omitted from the second sample.
        """
        if self._compute_containment is None or not (
            sample := self.trie.sample_lineages(other_nodes, excluded_nodes)
        ):
            return math.nan
        return self._compute_containment(self.trie.sample_lineages(nodes), sample)
