"""A trie of the input lineages, before reconciliation: one node for each distinct path prefix."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, islice

from placer.sequence.records import RANKS, Lineage
from placer.taxonomy.homonyms import (
    FAMILY,
    GENUS,
    RANK_INDICES,
    SPECIES,
    UNRANKED,
    RankedName,
    canonicalize_name,
)

NO_NODE = -1
MAX_SAMPLED_SPECIES = 24
"""K-mer containment is estimated from this many evenly spaced species of a taxon."""
MAX_INDIVIDUALLY_MATCHED_SPECIES = 1_000
"""Up to this many species without higher ranks are matched to a known genus individually, and more
are matched one genus at a time. Each match costs about a millisecond of sequence comparison."""

TaxonPath = tuple[RankedName, ...]
_HIGHER_RANKS = frozenset(RANKS[1:GENUS])


def select_callable_taxa(lineage: Lineage) -> Lineage:
    """Return the taxa of ``lineage`` that the classifier can call.

    These are the ranked taxa. If no rank lies between domain and genus, the unranked taxa above the
    genus are included.
    """
    ranked = tuple([taxon for taxon in lineage if taxon.rank])
    if any(taxon.rank in _HIGHER_RANKS for taxon in ranked):
        return ranked
    ranks = [taxon.rank for taxon in lineage]
    genus_depth = ranks.index("genus") if "genus" in ranks else len(lineage)
    return lineage[:genus_depth] + tuple(taxon for taxon in lineage[genus_depth:] if taxon.rank)


class LineageTrie:
    """Nodes are numbered in preorder over the sorted paths, so input order has no effect."""

    def __init__(self, lineages: Sequence[Lineage], weights: Iterable[int]) -> None:
        """Build the trie of ``lineages``; ``weights`` are their record counts."""
        input_paths = _normalize_lineages(lineages)
        self.paths = sorted(set(input_paths))
        index_by_path = {path: path_index for path_index, path in enumerate(self.paths)}
        self.path_indices = [index_by_path[path] for path in input_paths]
        """The index in ``paths`` of each input lineage."""
        self.lineage_indices: list[list[int]] = [[] for _ in self.paths]
        """The indices of the input lineages of each path."""
        record_counts = [0] * len(self.paths)
        for lineage, (path, weight) in enumerate(zip(self.path_indices, weights, strict=True)):
            self.lineage_indices[path].append(lineage)
            record_counts[path] += weight
        self._cumulative_record_counts = [0, *accumulate(record_counts)]
        self.ranked_names: list[RankedName] = []
        self.parents: list[int] = []
        self.terminal_nodes: list[int] = []
        """The last node of each path."""
        self._path_starts: list[int] = []
        self._path_ends: list[int] = []
        self._build_nodes()

    def get_path_range(self, node: int) -> range:
        """Return the indices of the paths through ``node``. There is about one path per species."""
        return range(self._path_starts[node], self._path_ends[node])

    def count_species(self, nodes: Iterable[int]) -> int:
        """Return the number of paths through ``nodes``, which duplicate records do not increase."""
        return sum(len(self.get_path_range(node)) for node in nodes)

    def sample_lineages(
        self, nodes: Sequence[int], excluded_nodes: Sequence[int] = ()
    ) -> list[int]:
        """Return the lineage indices of evenly spaced paths under ``nodes``.

        At most MAX_SAMPLED_SPECIES paths are sampled, none of them under ``excluded_nodes``.
        """
        spans = [self.get_path_range(node) for node in nodes]
        for gap in map(self.get_path_range, excluded_nodes):
            spans = [
                part
                for span in spans
                for part in (
                    range(span.start, min(span.stop, gap.start)),
                    range(max(span.start, gap.stop), span.stop),
                )
                if part
            ]
        stride = math.ceil(sum(map(len, spans)) / MAX_SAMPLED_SPECIES) or 1
        paths = islice(chain.from_iterable(spans), 0, None, stride)
        return [lineage for path in paths for lineage in self.lineage_indices[path]]

    def count_records(self, node: int) -> int:
        """Return the number of records whose path passes through ``node``."""
        return (
            self._cumulative_record_counts[self._path_ends[node]]
            - self._cumulative_record_counts[self._path_starts[node]]
        )

    def list_descendants(self, node: int) -> list[RankedName]:
        """Return the ranked names of the descendants of ``node``, in preorder."""
        return self.ranked_names[node + 1 : self.terminal_nodes[self._path_ends[node] - 1] + 1]

    def _build_nodes(self) -> None:
        """Create the nodes from ``paths``, setting their parents and path ranges."""
        individual_paths = self._find_individually_matched_paths()
        stack: list[int] = []
        for path_index, path in enumerate(self.paths):
            prefix_length = 0
            for node, ranked_name in zip(
                stack, path[:-2] if path in individual_paths else path, strict=False
            ):
                if self.ranked_names[node] != ranked_name:
                    break
                prefix_length += 1
            for node in stack[prefix_length:]:
                self._path_ends[node] = path_index
            del stack[prefix_length:]
            for ranked_name in path[prefix_length:]:
                self.parents.append(stack[-1] if stack else NO_NODE)
                stack.append(len(self.ranked_names))
                self.ranked_names.append(ranked_name)
                self._path_starts.append(path_index)
                self._path_ends.append(len(self.paths))
            self.terminal_nodes.append(stack[-1] if stack else NO_NODE)

    def _find_individually_matched_paths(self) -> set[TaxonPath]:
        """Return the paths of only genus and species that each need a separate genus node.

        Species such as Morus alba and Morus bassanus may belong to homonymous genera.
        """
        binomial_paths = [path for path in self.paths if len(path) == 2 and path[0][0] == GENUS]
        if not binomial_paths:
            return set()
        known_names = {
            ranked_name
            for path in self.paths
            if path and path[0][0] < GENUS
            for ranked_name in path[-2:]
        }
        binomial_paths = [path for path in binomial_paths if path[0] in known_names]
        return (
            set(binomial_paths)
            if sum(path[1] not in known_names for path in binomial_paths)
            <= MAX_INDIVIDUALLY_MATCHED_SPECIES
            else set()
        )


def _normalize_lineages(lineages: Sequence[Lineage]) -> list[TaxonPath]:
    """Return the callable taxa of each of ``lineages`` as a path, with their majority ranks."""
    split_lineages = []
    for lineage in map(select_callable_taxa, lineages):
        lower: TaxonPath = ()
        for rank in (SPECIES, GENUS):
            if lineage and lineage[-1].rank == RANKS[rank]:
                lineage, lower = lineage[:-1], ((rank, lineage[-1].name), *lower)
        split_lineages.append((lineage, lower))
    species_counts = Counter(upper for upper, _ in set(split_lineages))
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    for upper, count in species_counts.items():
        for given_rank, name in upper:
            if given_rank:
                votes[canonicalize_name(UNRANKED, name)][RANK_INDICES[given_rank]] += count
    majority_ranks = {
        name: max(sorted(counts), key=counts.__getitem__) for name, counts in votes.items()
    }
    upper_paths = {upper: _apply_majority_ranks(upper, majority_ranks) for upper in species_counts}

    # A clade above ranked taxa is dropped everywhere, or it would hold only some members.
    names_above_ranks = {
        ranked_name
        for path in upper_paths.values()
        for ranked_name in path[: _find_last_ranked_depth(path)]
    }
    for upper, path in upper_paths.items():
        in_family = any(rank == FAMILY for rank, _ in path)
        upper_paths[upper] = tuple(
            ranked_name
            for ranked_name in path
            if ranked_name[0] != UNRANKED or not (in_family or ranked_name in names_above_ranks)
        )
    return [upper_paths[upper] + lower for upper, lower in split_lineages]


def _apply_majority_ranks(upper: Lineage, majority_ranks: dict[str, int]) -> TaxonPath:
    """Return ``upper``, the taxa above a genus, with those ``majority_ranks`` that keep order."""
    given_ranks = [RANK_INDICES[taxon.rank] for taxon in upper]
    path = []
    previous_rank = UNRANKED
    for depth, (_, name) in enumerate(upper):
        rank = majority_ranks.get(canonicalize_name(UNRANKED, name), UNRANKED)
        if rank != given_ranks[depth]:
            next_rank = next((r for r in given_ranks[depth + 1 :] if r != UNRANKED), GENUS)
            rank = rank if previous_rank < rank < next_rank else given_ranks[depth]
        if rank == UNRANKED or previous_rank < rank < GENUS:
            path.append((rank, name))
            previous_rank = max(previous_rank, rank)
    return tuple(path)


def _find_last_ranked_depth(path: TaxonPath) -> int:
    """Return the index of the last ranked taxon in ``path``, or 0 if there is none."""
    return max((depth for depth, (rank, _) in enumerate(path) if rank != UNRANKED), default=0)
