"""Decide which nodes of a lineage trie are one taxon, and give each taxon one parent."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain

from placer.sequence.records import RANKS
from placer.taxonomy.forest import (
    DECISIVE_VOTE_RATIO,
    MAX_OUTLIER_SPECIES,
    MIN_OVERRIDE_RATIO,
    ContainmentFunction,
    NodesByTaxon,
    TaxonForest,
)
from placer.taxonomy.homonyms import (
    CLASS,
    FAMILY,
    GENUS,
    SPECIES,
    UNRANKED,
    LineageAgreement,
    RankedName,
    canonicalize_name,
    compare_ancestors,
)
from placer.taxonomy.lineage_trie import NO_NODE, LineageTrie
from placer.taxonomy.synonyms import merge_synonyms

MAX_UNRELATED_CONTAINMENT = 0.05
"""Genomes of different kingdoms are below this k-mer containment; those of one genus rarely are."""
MIN_RELATED_CONTAINMENT = 0.22
"""Between the containment of two vertebrate classes (0.15) and that within an order (0.3)."""
MIN_CONCLUSIVE_CONTAINMENT = 0.35
"""Above the containment of two phyla even for COI, the most conserved gene."""
MIN_CONTAINMENT_RATIO = 1.2
"""One containment counts as greater than another from this ratio, since both are estimates."""


class TaxonomyReconciler(TaxonForest):
    """The taxa of a trie after merging, with a record of the conflicts that were resolved."""

    def __init__(self, trie: LineageTrie, compute_containment: ContainmentFunction | None) -> None:
        """Reconcile ``trie``, broadest rank first. Without a function, only names are used."""
        super().__init__(trie, compute_containment)
        self._get_descendant_names = cache(lambda node: frozenset(trie.list_descendants(node)))
        self.rejected_parents: dict[int, list[int]] = {}
        """For each taxon, the input parents that are not among its final ancestors."""
        self.mislabelled_nodes: list[int] = []
        """Trie nodes that were dropped as labelling errors."""
        self.unmatched_nodes: list[int] = []
        """Taxa kept separate from a same-named taxon, although their lineages are compatible."""

        nodes_by_name: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._nodes_by_name = nodes_by_name
        for node, (rank, name) in enumerate(self.ranked_names):
            nodes_by_name[rank][canonicalize_name(rank, name)].append(node)
        for rank in range(len(RANKS)):
            if rank == GENUS:
                self._reconcile_unranked(nodes_by_name[UNRANKED].values())
            for same_name_nodes in nodes_by_name[rank].values():
                self._reconcile_name(rank, same_name_nodes)
        if self.rejected_parents:
            for rank in range(FAMILY, -1, -1):
                merge_synonyms(self, rank, chain.from_iterable(nodes_by_name[rank].values()))

    def _reconcile_name(self, rank: int, same_name_nodes: list[int]) -> None:
        """Merge ``same_name_nodes`` at ``rank`` into taxa, and choose their names and parents."""
        if len(same_name_nodes) == 1:
            return
        if rank <= FAMILY:
            largest = max(same_name_nodes, key=lambda node: self.trie.count_species([node]))
            mislabelled = [node for node in same_name_nodes if self._is_mislabelled(node, largest)]
            same_name_nodes = [node for node in same_name_nodes if node not in mislabelled]
            self.mislabelled_nodes += mislabelled
            for node in mislabelled:
                self._merged_into[node] = self.get_parent(node)
        taxa: list[int] = []
        taxon_by_parent: dict[int, int] = {}
        for node in sorted(
            same_name_nodes,
            key=lambda node: (-len(self.get_path_to_root(node)), -self.trie.count_species([node])),
        ):
            parent = self.get_parent(node)
            # A one-word species name is a code, which is unique only within its genus.
            if rank == SPECIES and " " not in self.ranked_names[node][1]:
                taxon = taxon_by_parent.get(parent)
            elif parent == NO_NODE:
                taxon = self._find_matching_taxon(
                    node, [t for t in taxa if self.get_parent(t) != NO_NODE]
                )
                taxon = taxon_by_parent.get(parent) if taxon is None else taxon
            else:
                taxon = (
                    taxon_by_parent[parent]
                    if parent in taxon_by_parent
                    else self._find_matching_taxon(node, taxa)
                )
            if taxon is None:
                taxa.append(node)
                taxon_by_parent[parent] = node
            else:
                self.merge_into(node, taxon)
                taxon_by_parent.update({} if parent == NO_NODE else {parent: taxon})
        for taxon in taxa:
            if taxon in self._merged_nodes:
                self._choose_name(taxon)
                self._choose_parent(taxon)

    def _reconcile_unranked(self, groups: Iterable[list[int]]) -> None:
        """Merge the unranked nodes within each of the same-named ``groups``.

        The longest lineage sets the parent, because without ranks a vote could create a cycle.
        """
        group_by_node = {
            node: group_index for group_index, group in enumerate(groups) for node in group
        }
        lengths = [len(path) for path in self.trie.paths]
        max_lengths = {
            node: max(map(lengths.__getitem__, self.trie.get_path_range(node)))
            for node in group_by_node
        }
        taxa: dict[int, list[int]] = defaultdict(list)
        for node in sorted(group_by_node, key=lambda node: (-max_lengths[node], node)):
            candidates = [
                t for t in taxa[group_by_node[node]] if t not in self.get_path_to_root(node)
            ]
            if (taxon := self._find_matching_taxon(node, candidates)) is None:
                taxa[group_by_node[node]].append(node)
            else:
                self.merge_into(node, taxon)

    def _find_matching_taxon(self, node: int, taxa: list[int]) -> int | None:
        """Return the one of the same-named ``taxa`` that ``node`` denotes, or None.

        Ancestors and shared descendants are tested first, then k-mer containment.
        """
        if not taxa:
            return None
        rank, ancestors = self.ranked_names[node][0], self.list_ancestor_names(node)
        agreements = {
            taxon: compare_ancestors(rank, ancestors, self.list_ancestor_names(taxon))
            for taxon in taxa
        }
        for taxon in sorted(taxa, key=lambda taxon: -agreements[taxon]):
            agreement = agreements[taxon]
            if agreement == LineageAgreement.SAME or (
                agreement != LineageAgreement.DIFFERENT_KINGDOMS
                and self._has_shared_descendants(node, taxon)
            ):
                return taxon
        related, possible = [], []
        for taxon, agreement in agreements.items():
            containment = self.estimate_containment([node], self.get_nodes(taxon))
            min_containment = (
                MAX_UNRELATED_CONTAINMENT
                if agreement == LineageAgreement.UNDETERMINED
                else MIN_RELATED_CONTAINMENT
            )
            if containment >= MIN_CONCLUSIVE_CONTAINMENT or (
                containment >= min_containment
                and self._exceeds_background(node, taxon, containment)
            ):
                related.append((containment, taxon))
            elif math.isnan(containment) and agreement > LineageAgreement.HOMONYMS:
                possible.append(taxon)
        if related:
            return max(related)[1]
        if len(possible) == 1:
            return possible[0]
        if max(agreements.values()) > LineageAgreement.HOMONYMS:
            self.unmatched_nodes.append(node)
        return None

    def _exceeds_background(self, node: int, taxon: int, containment: float) -> bool:
        """Return whether ``containment``, of ``node`` in ``taxon``, exceeds that in unrelated taxa.

        A conserved gene can be similar to every taxon. The background is sampled from outside the
        class of ``taxon``, if the reference has such sequences.
        """
        *path, root = self.get_path_to_root(taxon)
        for excluded_taxon in [*(t for t in path if self.ranked_names[t][0] == CLASS), *path[:1]]:
            background = self.estimate_containment(
                [node], self.get_nodes(root), [node, *self.get_nodes(excluded_taxon)]
            )
            if not math.isnan(background):
                return containment >= MIN_CONTAINMENT_RATIO * background
        return True

    def _has_shared_descendants(self, node: int, taxon: int) -> bool:
        return any(
            self._get_descendant_names(node) & self._get_descendant_names(other)
            for other in self.get_nodes(taxon)
        )

    def _is_mislabelled(self, node: int, other: int) -> bool:
        """Return whether ``node`` is a few species wrongly given the name of the distant ``other``.

        Their lineage is otherwise correct, so merging would move them out of their class because of
        one wrong cell.
        """
        if self.trie.count_species([node]) > min(
            MAX_OUTLIER_SPECIES, self.trie.count_species([other]) - 1
        ):
            return False
        ancestors = self.list_ancestor_names(node)
        other_ancestors = self.list_ancestor_names(other)
        classes = [
            {ranked_name for ranked_name in path if ranked_name[0] <= CLASS}
            for path in (ancestors, other_ancestors)
        ]
        if classes[0] <= classes[1] or classes[1] <= classes[0]:
            return False
        if (
            compare_ancestors(self.ranked_names[node][0], ancestors, other_ancestors)
            != LineageAgreement.SAME
        ):
            return False
        if self._has_shared_descendants(node, other):
            return False
        parent_containment = self.estimate_containment(
            [node], self.get_nodes(self.get_parent(node)), [node]
        )
        return parent_containment > MIN_OVERRIDE_RATIO * self.estimate_containment([node], [other])

    def _choose_name(self, taxon: int) -> None:
        """Set the name of ``taxon`` to the spelling that the most species use."""
        votes: Counter[RankedName] = Counter()
        for node in self.get_nodes(taxon):
            votes[self.ranked_names[node]] += self.trie.count_species([node])
        self.ranked_names[taxon] = max(
            votes,
            key=lambda s: (votes[s], s[1].casefold() == canonicalize_name(*s), s[1].istitle(), s),
        )

    def _choose_parent(self, taxon: int) -> None:
        """Set the parent of ``taxon`` by species vote, unless k-mer containment overrides it."""
        nodes_by_parent = self._group_nodes_by_parent(taxon)
        if len(nodes_by_parent) < 2:
            self._parents[taxon] = next(iter(nodes_by_parent), NO_NODE)
            return
        votes = self._count_votes(nodes_by_parent)

        def score_support(parent: int) -> tuple[int, ...]:
            consistency = max(map(self._score_consistency, nodes_by_parent[parent]))
            record_count = sum(map(self.trie.count_records, nodes_by_parent[parent]))
            return (
                votes[parent],
                consistency,
                self.trie.count_species(self.get_nodes(parent)),
                record_count,
            )

        def estimate_parent_containment(parent: int) -> float:
            """Compare only the species that voted for ``best``: the others may be mislabelled."""
            narrower = [p for p in votes if parent in self.get_path_to_root(p)[1:]]
            excluded_nodes = [node for t in (taxon, *narrower) for node in self.get_nodes(t)]
            if self.trie.sample_lineages(self.get_nodes(parent), excluded_nodes):
                return self.estimate_containment(
                    nodes_by_parent[best], self.get_nodes(parent), excluded_nodes
                )
            return (
                MIN_RELATED_CONTAINMENT if min(votes.values()) == max(votes.values()) else math.nan
            )

        best, *others = sorted(votes, key=score_support, reverse=True)
        if competitors := [
            parent for parent in others if votes[parent] * DECISIVE_VOTE_RATIO > votes[best]
        ]:
            containments = {
                parent: estimate_parent_containment(parent) for parent in (best, *competitors)
            }
            min_ratios = {
                p: MIN_CONTAINMENT_RATIO if votes[p] == votes[best] else MIN_OVERRIDE_RATIO
                for p in competitors
            }
            closer = [
                p for p in competitors if containments[p] > min_ratios[p] * containments[best]
            ]
            best = max(closer, key=containments.__getitem__, default=best)
        self._parents[taxon] = best
        if rejected := [
            parent for parent in nodes_by_parent if parent not in self.get_path_to_root(best)
        ]:
            self.rejected_parents[taxon] = rejected

    def _score_consistency(self, node: int) -> int:
        """Return 0 to 2: how many of the grandparent and first child of ``node`` are undisputed."""
        input_parents, ranked_names = self.trie.parents, self.trie.ranked_names
        parent = input_parents[node]
        keeps_grandparent = self.find_taxon(input_parents[parent]) in (
            *self.get_path_to_root(self.find_taxon(parent)),
            NO_NODE,
        )
        children = (
            self._nodes_by_name[s[0]][canonicalize_name(*s)]
            for s in self.trie.list_descendants(node)[:1]
        )
        return keeps_grandparent + all(
            ranked_names[input_parents[child]] == ranked_names[node] for child in chain(*children)
        )

    def _count_votes(self, nodes_by_parent: NodesByTaxon) -> dict[int, int]:
        """Return the species count of each candidate parent in ``nodes_by_parent``.

        A candidate that is an ancestor of another is dropped, since its lineages only skip ranks.
        It is kept if only outliers support the narrower one: a few mislabelled turtles must not
        move their order, which has no class, into an established class.
        """
        sizes = {
            parent: self.trie.count_species(nodes) for parent, nodes in nodes_by_parent.items()
        }
        votes = dict(sizes)
        for parent in nodes_by_parent:
            has_other_species = self.trie.count_species(self.get_nodes(parent)) > sizes[parent]
            for ancestor in nodes_by_parent.keys() & self.get_path_to_root(parent)[1:]:
                are_outliers = sizes[parent] <= MAX_OUTLIER_SPECIES < sizes[ancestor]
                if not (are_outliers and has_other_species and ancestor == self.get_parent(parent)):
                    votes.pop(ancestor, None)
        return votes

    def _group_nodes_by_parent(self, taxon: int) -> NodesByTaxon:
        """Return the trie nodes of ``taxon``, grouped by the taxon of their input parent."""
        nodes_by_parent = defaultdict(list)
        for node in self.get_nodes(taxon):
            if (parent := self.find_taxon(self.trie.parents[node])) != NO_NODE:
                nodes_by_parent[parent].append(node)
        return nodes_by_parent
