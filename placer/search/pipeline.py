"""Find a query's relatives: shortlist clusters by k-mer score, then rank them by alignment."""

import numpy as np

from placer.align.ungapped import (
    COMPARED_FRACTION,
    P_DISTANCE,
    QueryAnchoredAlignment,
    align_ungapped,
    compute_pairwise_distances,
)
from placer.native.bits import select_top_indices
from placer.native.jit import jit_kernel
from placer.search.clusters import (
    NO_EXCLUSIONS,
    ExcludedReferences,
)
from placer.search.haplotypes import HaplotypeScan
from placer.search.hits import (
    MAX_CLOSE_DISTANCE,
    MAX_ROWS_PER_CLUSTER,
    MIN_HOMOLOGY_BITS,
    Hit,
    SearchIndex,
    SearchResult,
    is_possibly_identical,
    scan_clusters,
)
from placer.search.kmer_scores import ClusterScores
from placer.search.query import Query
from placer.search.ranking import blend_by_length, compare_hits
from placer.search.shortlist import FULL_SCAN_CLUSTER_COUNT, rescore_shortlist, select_shortlist
from placer.sequence.arrays import BoolArray, Float64Array, Int64Array
from placer.stages import Stages, run_stages

_MIN_CLOSE_HIT_BITS, _MIN_CLOSE_HIT_COVERAGE = MIN_HOMOLOGY_BITS / 2, 0.9
"""A close hit over this fraction of the query needs only this bit score. The scores are those of
distant relatives, so an exact match of 40 bases gets 30 to 57 bits, although it has about 80."""
_MAX_REALIGNED_P_DISTANCE = 1.5 * MAX_CLOSE_DISTANCE
"""Clusters within this ungapped p-distance may be close, so they get a gapped alignment."""
_SCORE_SCALE, _DISTANCE_SCALE = 1e6, 1e9
"""Ranking scores and gapped distances are scaled by these and rounded to integers, so that
floating-point noise does not order identical hits."""
_KEY_OFFSET = 2.0**40
"""More than the magnitude of any scaled ranking score."""


def search_references(
    query: Query,
    search_index: SearchIndex,
    scores: ClusterScores,
    ranking_weights: Float64Array,
    excluded: ExcludedReferences = NO_EXCLUSIONS,
) -> SearchResult | None:
    """Align and rank the best clusters in ``scores``. Return None if none is homologous.

    Close clusters come first, by gapped distance. The others follow by the dot product of their
    RANKING_FEATURES with ``ranking_weights``, whose two rows are blended by the query's length.
    """
    return run_stages(search_in_stages(query, search_index, scores, ranking_weights, excluded))


def search_in_stages(
    query: Query,
    search_index: SearchIndex,
    scores: ClusterScores,
    ranking_weights: Float64Array,
    excluded: ExcludedReferences,
) -> Stages[SearchResult | None]:
    """Compute the result of ``search_references``."""
    sequences = search_index.sequences
    shortlist, full_scan_count, overflow = select_shortlist(query, search_index, scores, excluded)
    clusters = scores.clusters[shortlist]
    yield
    scan = scan_clusters(query, search_index, clusters, full_scan_count, excluded)
    rows = scan.nearest_rows
    alignment, bit_scores = align_ungapped(query.seed_index, sequences.buffers, rows)
    yield
    scores = rescore_shortlist(query, search_index, scores, shortlist, scan)
    yield
    indices = _select_homologous(query, alignment, bit_scores)
    if not len(indices):
        return None
    planes, alignment, hit_rows = query.seed_index.planes, alignment[indices], rows[indices]
    hit_clusters, kmer_scores = clusters[indices], scores.kmer_scores[shortlist]
    yield
    distances = compute_pairwise_distances(planes, alignment)
    features, weighted_distances, ancestors = compare_hits(
        planes,
        query.unmasked_count,
        alignment,
        distances,
        kmer_scores[indices],
        sequences.lengths[hit_rows],
        search_index.clusters.leaf_nodes[hit_clusters],
        search_index.tree,
    )
    yield
    p_distances = distances[P_DISTANCE, 0, 1:]
    close_hits = _align_close_hits(
        query, scan, clusters, indices[p_distances < _MAX_REALIGNED_P_DISTANCE]
    )
    yield
    order, nearest_rows, ranking_scores = _rank_clusters(
        hit_clusters,
        hit_rows,
        features,
        blend_by_length(query.unmasked_count).dot(ranking_weights),
        np.array([hit.cluster for hit in close_hits], np.int64),
        np.array([hit.row for hit in close_hits], np.int64),
    )
    return SearchResult(
        query=query,
        search_index=search_index,
        excluded=excluded,
        scores=scores,
        clusters=hit_clusters[order],
        rows=nearest_rows[order],
        alignment=alignment.take(order, 0),
        p_distances=p_distances[order],
        ranking_features=features.take(order, 0),
        ranking_scores=ranking_scores[order],
        weighted_distances=_reorder_distances(weighted_distances, order),
        ancestors=ancestors.take(order, 0),
        close_hits=close_hits,
        scan=scan,
        scan_indices=indices[order],
        scanned_scores=kmer_scores,
        overflow_haplotypes=overflow,
    )


def _select_homologous(
    query: Query, alignment: QueryAnchoredAlignment, bit_scores: Float64Array
) -> Int64Array:
    """Return the indices of the rows of ``alignment`` that are too similar to be due to chance."""
    is_homologous = bit_scores >= MIN_HOMOLOGY_BITS
    if query.unmasked_count < 2 * MIN_HOMOLOGY_BITS and not is_homologous.all():
        distances = compute_pairwise_distances(query.seed_index.planes, alignment)[:, 0, 1:]
        is_homologous |= (
            (bit_scores >= _MIN_CLOSE_HIT_BITS)
            & (distances[P_DISTANCE] < MAX_CLOSE_DISTANCE)
            & (distances[COMPARED_FRACTION] >= _MIN_CLOSE_HIT_COVERAGE)
        )
    return is_homologous.nonzero()[0]


def _align_close_hits(
    query: Query, scan: HaplotypeScan, clusters: Int64Array, cluster_indices: Int64Array
) -> tuple[Hit, ...]:
    """Return ``SearchResult.close_hits`` for the scanned ``clusters`` at ``cluster_indices``.

    An exact copy of the query, on either strand, comes first.
    """
    if not len(cluster_indices):
        return ()
    may_be_identical = is_possibly_identical(scan.differences, scan.distances)
    selected = _select_nearest_haplotypes(scan, may_be_identical, clusters, cluster_indices)
    rows, hit_clusters, haplotypes = selected.tolist()
    alignments = query.align_references(rows)
    keyed_hits = [
        (
            not (alignment.is_identical and query.is_exact_copy(row)),
            round(alignment.distance * _DISTANCE_SCALE),
            row,
            Hit(alignment, row, cluster, haplotype),
        )
        for alignment, row, cluster, haplotype in zip(
            alignments, rows, hit_clusters, haplotypes, strict=True
        )
        if alignment.distance < MAX_CLOSE_DISTANCE or alignment.is_identical
    ]
    return tuple([entry[-1] for entry in sorted(keyed_hits)])


@jit_kernel()
def _select_nearest_haplotypes(
    scan: HaplotypeScan,
    may_be_identical: BoolArray,
    clusters: Int64Array,
    cluster_indices: Int64Array,
) -> Int64Array:
    """Return the row, cluster and index of each haplotype to align with gaps: shape (3, hits).

    They are the nearest in each of the scanned ``clusters`` at ``cluster_indices``, and those that
    ``may_be_identical`` marks in ``scan``.
    """
    selected, hit_count = np.empty((3, len(scan.rows)), np.int64), 0
    for order, cluster_index in enumerate(cluster_indices):
        start, end = scan.cluster_offsets[cluster_index], scan.cluster_offsets[cluster_index + 1]
        similarities = np.empty(end - start)
        for index in range(start, end):
            similarities[index - start] = 1 / scan.distances[index]
        count = MAX_ROWS_PER_CLUSTER + 1 if order < FULL_SCAN_CLUSTER_COUNT else 1
        for offset in select_top_indices(similarities, scan.rows[start:end], count):
            similarities[offset] = 0
        for index in range(start, end):
            if may_be_identical[index] or not similarities[index - start]:
                selected[0, hit_count] = scan.rows[index]
                selected[1, hit_count] = clusters[cluster_index]
                selected[2, hit_count] = scan.haplotypes[index]
                hit_count += 1
    return selected[:, :hit_count]


@jit_kernel()
def _rank_clusters(
    clusters: Int64Array,
    rows: Int64Array,
    features: Float64Array,
    weights: Float64Array,
    close_clusters: Int64Array,
    close_rows: Int64Array,
) -> tuple[Int64Array, Int64Array, Float64Array]:
    """Return the indices that sort ``clusters``, and their unsorted nearest rows and scores.

    A cluster takes its position and row from its first entry in ``close_clusters`` and
    ``close_rows``. The others follow by the dot product of their ``features`` with ``weights``,
    highest first, and keep their entry in ``rows``.
    """
    count = len(clusters)
    nearest_rows, scores, keys = np.empty(count, np.int64), np.empty(count), np.empty(count)
    for index in range(count):
        score = 0.0
        for feature in range(len(weights)):
            score += features[index, feature] * weights[feature]
        score = np.rint(score * _SCORE_SCALE)
        nearest_rows[index], scores[index] = rows[index], score / _SCORE_SCALE
        keys[index] = _KEY_OFFSET + score
        for rank in range(len(close_clusters) - 1, -1, -1):
            if close_clusters[rank] == clusters[index]:
                nearest_rows[index], keys[index] = close_rows[rank], 3 * _KEY_OFFSET - rank
    return select_top_indices(keys, rows, count), nearest_rows, scores


@jit_kernel()
def _reorder_distances(distances: Float64Array, order: Int64Array) -> Float64Array:
    """Return the square matrix ``distances`` with the hits in ``order``, after the query at 0."""
    size = len(distances)
    reordered = np.empty((size, size))
    for row in range(size):
        source = order[row - 1] + 1 if row else 0
        reordered[row, 0] = distances[source, 0]
        for column in range(1, size):
            reordered[row, column] = distances[source, np.uint64(order[column - 1] + 1)]
    return reordered
