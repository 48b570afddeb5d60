"""Find near-identical sequences that are labelled as different species."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from placer.io.lineages import get_name_at_rank
from placer.native.bits import select_top_indices
from placer.search.clusters import NO_EXCLUSIONS, build_clusters, build_exclusions
from placer.search.hits import SearchIndex, scan_clusters, score_query
from placer.search.kmer_index import build_kmer_index
from placer.search.query import Query
from placer.sequence.collection import Sequences
from placer.sequence.records import Genome
from placer.stages import Stages
from placer.taxonomy.tree import build_tree

MIN_DUPLICATE_IDENTITY_PERCENT = 99.8
"""Allows about one mismatch in a barcode."""
MIN_DUPLICATE_OVERLAP_FRACTION = 0.9
"""The fraction of the shorter sequence that must align."""
MAX_COMPARED_SPECIES = 8
"""The number of species, ranked by k-mer score, that are aligned to each sequence."""
MIN_KMER_SCORE = 0.3
"""Near duplicates share almost all their k-mers, unless one sequence is much shorter."""
MAX_EXHAUSTIVE_HAPLOTYPES = 256
"""A species with more haplotypes is sampled, so that no batch takes quadratic time."""


class NearDuplicate(NamedTuple):
    """A near-identical sequence of another species. Instances sort by percent ``identity``."""

    identity: float
    id: str
    species: str
    is_in_reference: bool
    """False if it is another sequence of the audited batch."""


def find_near_duplicates(query: Query, rows: Iterable[int]) -> dict[int, float]:
    """Return the percent identity of each of ``rows`` that is near-identical to ``query``."""
    rows = list(rows)
    return {
        row: alignment.identity
        for row, alignment in zip(rows, query.align_references(rows), strict=True)
        if alignment.identity
        and alignment.identity >= MIN_DUPLICATE_IDENTITY_PERCENT
        and alignment.columns
        >= MIN_DUPLICATE_OVERLAP_FRACTION * min(query.unmasked_count, len(query.references[row]))
    }


class BatchIndex:
    """A search index over the sequences of a batch, each of which is labelled with a species."""

    def __init__(self, genomes: Sequence[Genome], threads: int | None) -> None:
        self._genomes = genomes
        self._species = [get_name_at_rank(genome.lineage, "species") or "" for genome in genomes]
        lineage_by_species = {
            name: genome.lineage[-1:] for name, genome in zip(self._species, genomes, strict=True)
        }
        self._tree, species_nodes, _ = build_tree(list(lineage_by_species.values()))
        self._leaves = dict(zip(lineage_by_species, species_nodes.tolist(), strict=True))
        sequences = Sequences.from_bytes([genome.sequence for genome in genomes])
        leaves = np.array([self._leaves[name] for name in self._species])
        clusters = build_clusters(sequences, self._tree, leaves)
        kmer_index = build_kmer_index(sequences, clusters, threads=threads)
        self._search_index = SearchIndex(sequences, clusters, kmer_index, self._tree)

    def find_duplicates_in_stages(self, genome: Genome) -> Stages[list[NearDuplicate]]:
        """Compute the near duplicates of ``genome`` among the batch's other species."""
        sequences, clusters, *_ = search_index = self._search_index
        query = Query(genome.sequence, sequences)
        species_node = self._leaves[get_name_at_rank(genome.lineage, "species") or ""]
        candidates, kmer_scores, _ = score_query(
            query, search_index, build_exclusions(clusters, self._tree, nodes=[species_node])
        )
        yield
        top_indices = select_top_indices(kmer_scores, candidates, MAX_COMPARED_SPECIES)
        candidates = candidates[top_indices[kmer_scores[top_indices] >= MIN_KMER_SCORE]]
        is_large = (
            clusters.cluster_offsets[candidates + 1] - clusters.cluster_offsets[candidates]
            > MAX_EXHAUSTIVE_HAPLOTYPES
        )
        candidates = np.append(candidates[~is_large], candidates[is_large])
        scan = scan_clusters(query, search_index, candidates, int((~is_large).sum()), NO_EXCLUSIONS)
        rows = [
            *scan.nearest_rows.tolist(),
            *clusters.find_identical_rows(genome.sequence)[:MAX_COMPARED_SPECIES],
        ]
        yield
        other_species_rows = [
            row for row in map(int, rows) if self._leaves[self._species[row]] != species_node
        ]
        return [
            NearDuplicate(
                identity, self._genomes[row].id, self._species[row], is_in_reference=False
            )
            for row, identity in find_near_duplicates(query, other_species_rows).items()
        ]
