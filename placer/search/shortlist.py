"""Select the clusters that are aligned to a query, by their k-mer scores."""

from bisect import bisect_right

import numpy as np

from placer.native.bits import select_top_indices
from placer.search.clusters import (
    ExcludedReferences,
    list_haplotypes,
)
from placer.search.haplotypes import HaplotypeScan, scan_rows
from placer.search.hits import SearchIndex, is_possibly_identical
from placer.search.kmer_scores import ClusterScores, find_clusters_with_kmers, score_rows
from placer.search.query import Query
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.kmers import NONCODING_SAMPLING_INTERVAL

GENOME_SHORTLIST_SIZE = 12
BARCODE_SHORTLIST_SIZE = 48
"""Clusters aligned for a query. A short query has fewer k-mers, so its scores are noisier."""
MIN_TIE_SCORE_RATIO = 0.98
"""Clusters with this fraction of the best k-mer score are tied, and all join the shortlist."""
MAX_TIED_CLUSTERS = 256
"""With this many ties, a scan of the bases selects the shortlist, to bound alignment time."""
FULL_SCAN_CLUSTER_COUNT = 4
"""The best clusters have every haplotype scanned, as do tied ones. The others are sampled."""


def select_shortlist(
    query: Query, search_index: SearchIndex, scores: ClusterScores, excluded: ExcludedReferences
) -> tuple[Int64Array, int, Int64Array]:
    """Return the clusters to align, as indices into ``scores``, best first.

    Also return how many of them to scan in full, and ``SearchResult.overflow_haplotypes``.
    """
    is_short = query.unmasked_count < BARCODE_LIMIT_BASES
    size = BARCODE_SHORTLIST_SIZE if is_short else GENOME_SHORTLIST_SIZE
    clusters, kmer_scores = scores.clusters, scores.kmer_scores
    best = select_top_indices(kmer_scores, clusters, size)
    if not len(best):
        return best, 0, best
    best_score = kmer_scores.item(best.item(0))
    min_tie_score = MIN_TIE_SCORE_RATIO * best_score
    tie_count = _count_ties(kmer_scores, best, min_tie_score)
    containing = _find_containing_clusters(query, search_index, excluded) if is_short else []
    if containing and not set(clusters[best[:tie_count]].tolist()).issuperset(containing):
        kmer_scores = np.where(np.isin(clusters, containing), best_score, kmer_scores)
        best = select_top_indices(kmer_scores, clusters, size)
        tie_count = _count_ties(kmer_scores, best, min_tie_score)
    if tie_count == len(best):
        best = select_top_indices(kmer_scores, clusters, MAX_TIED_CLUSTERS)
        tie_count = _count_ties(kmer_scores, best, min_tie_score)
    if tie_count < MAX_TIED_CLUSTERS:
        return best[: max(size, tie_count)], max(FULL_SCAN_CLUSTER_COUNT, tie_count), best[:0]

    tied = np.flatnonzero(kmer_scores >= min_tie_score)
    haplotypes, tie_indices = list_haplotypes(search_index.clusters, clusters[tied])
    rows = search_index.clusters.get_representative_rows(haplotypes)
    differences, distances = scan_rows(
        query.seed_index, query.unmasked_count, search_index.sequences.buffers, rows
    )
    similarities = np.zeros(len(tied))
    np.maximum.at(similarities, tie_indices, 1 / distances)
    selected = select_top_indices(similarities, clusters[tied], MAX_TIED_CLUSTERS)
    is_overflow = is_possibly_identical(differences, distances) & ~np.isin(tie_indices, selected)
    return tied[selected], MAX_TIED_CLUSTERS, np.sort(haplotypes[is_overflow])


def _count_ties(scores: Float64Array, best: Int64Array, min_score: float) -> int:
    """Return how many of the indices ``best``, in descending order of ``scores``, reach
    ``min_score``.
    """
    return bisect_right(best, -min_score, key=lambda index: -scores.item(index))


def _find_containing_clusters(
    query: Query, search_index: SearchIndex, excluded: ExcludedReferences
) -> list[int]:
    """Return the clusters with every k-mer that any record containing ``query`` must have.

    A short query's other k-mers may come from reading frames that are open only because it ends.
    Those favour records that end where it does over a longer record that contains it exactly.
    """
    required_kmers = query.kmers[query.kmers % NONCODING_SAMPLING_INTERVAL == 0]
    return find_clusters_with_kmers(
        search_index.kmer_index, required_kmers, excluded.cluster_ranges
    )


def rescore_shortlist(
    query: Query,
    search_index: SearchIndex,
    scores: ClusterScores,
    shortlist: Int64Array,
    scan: HaplotypeScan,
) -> ClusterScores:
    """Return ``scores`` with the entries at ``shortlist`` set to those of ``scan``'s nearest rows.

    A cluster's score counts the k-mers of all its haplotypes, so it overstates any single one's.
    """
    (polymorphic,) = scan.distances[scan.nearest_indices].nonzero()
    if not len(polymorphic):
        return scores
    clusters, kmer_scores, weights = scores
    kmer_scores, rows = kmer_scores.copy(), scan.nearest_rows[polymorphic]
    kmer_scores[shortlist[polymorphic]] = score_rows(
        search_index.sequences.buffers, rows, query.kmers, weights, query.unmasked_count
    )
    return ClusterScores(clusters, kmer_scores, weights)
