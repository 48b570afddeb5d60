"""The result of a search for a query's relatives, and the parts of a reference that it reads."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.ungapped import (
    QueryAnchoredAlignment,
)
from placer.native.bits import select_top_indices
from placer.search.clusters import (
    NO_EXCLUSIONS,
    ExcludedReferences,
    ReferenceClusters,
    list_haplotypes,
)
from placer.search.haplotypes import HaplotypeScan, scan_haplotypes, scan_rows
from placer.search.kmer_index import KmerIndex
from placer.search.kmer_scores import ClusterScores, score_clusters, score_rows
from placer.search.query import AlignmentSummary, Query
from placer.search.ranking import RANKING_FEATURES
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.collection import Sequences
from placer.taxonomy.tree import Tree

MIN_HOMOLOGY_BITS = 60.0
"""A bit score that chance reaches once in 10,000 queries of 16 kb against 2 Gb."""
MAX_CLOSE_DISTANCE = 0.06
"""Hits within this many differences per base are close, and are ranked by gapped alignment."""
_MAX_IDENTICAL_SCAN_DISTANCE = 0.25
"""A scan without differences but with a larger distance aligned too little to be identical."""

MAX_ROWS_PER_CLUSTER = 5
"""Records of one cluster that are listed before other clusters, so that it cannot hide them."""
_LOG_KMER_SCORE = RANKING_FEATURES.index("log_kmer_score")


class SearchIndex(NamedTuple):
    """The parts of a reference that a search reads."""

    sequences: Sequences
    clusters: ReferenceClusters
    kmer_index: KmerIndex
    tree: Tree


class Hit(NamedTuple):
    """A reference haplotype with its gapped alignment to the query."""

    alignment: AlignmentSummary
    row: int
    cluster: int
    haplotype: int


class SearchResult(NamedTuple):
    """The clusters that are homologous to a query. Arrays follow ``clusters``, nearest first."""

    query: Query
    search_index: SearchIndex
    excluded: ExcludedReferences
    scores: ClusterScores
    """Of every cluster that shares a k-mer. A shortlisted one has its nearest record's score."""
    clusters: Int64Array
    rows: Int64Array
    """Each cluster's nearest record."""
    alignment: QueryAnchoredAlignment
    p_distances: Float64Array
    """From the query to each cluster, in ``alignment``."""
    ranking_features: Float64Array
    """Shape (clusters, RANKING_FEATURES)."""
    ranking_scores: Float64Array
    """The log odds, up to a constant, that each cluster is among the query's closest relatives."""
    weighted_distances: Float64Array
    """Shape (clusters + 1, clusters + 1), the query first, with sites weighted by conservation."""
    ancestors: Int64Array
    """Shape (clusters, RANKS): each cluster's node at each rank, or NO_NODE."""
    close_hits: tuple[Hit, ...]
    """The nearest few haplotypes of each close cluster, and all identical ones, nearest first."""
    scan: HaplotypeScan
    scan_indices: Int64Array
    """Each cluster's index in ``scan``."""
    scanned_scores: Float64Array
    """The k-mer score of each of ``scan.nearest_rows``."""
    overflow_haplotypes: Int64Array
    """Haplotypes that may be identical to the query, in tied clusters beyond MAX_TIED_CLUSTERS."""

    @property
    def log_kmer_scores(self) -> Float64Array:
        """The logarithm of the k-mer score of each of ``clusters``."""
        return self.ranking_features[:, _LOG_KMER_SCORE]

    def promote_cluster(self, cluster: int) -> SearchResult:
        """Return this result with ``cluster``'s nearest hit first, if it ties with the first hit.

        A first hit that is identical to the query ties only with the same sequence.
        """
        first, digests = self.close_hits[0], self.search_index.clusters.digests
        promoted = next(hit for hit in self.close_hits if hit.cluster == cluster)
        is_tied = promoted.alignment.distance == first.alignment.distance and (
            not first.alignment.is_identical or digests[promoted.row] == digests[first.row]
        )
        if promoted is first or not is_tied:
            return self
        others = (hit for hit in self.close_hits if hit is not promoted)
        return self._replace(close_hits=(promoted, *others))

    def drop_clusters(self, clusters: list[int]) -> SearchResult:
        """Return this result without ``clusters``, for computing taxon and species features.

        ``close_hits`` is left unfiltered, and ``ranking_features`` are not recomputed.
        """
        if not clusters:
            return self
        is_kept = ~np.isin(self.clusters, clusters)
        kept_pairs = np.ix_(*[np.append(True, is_kept)] * 2)
        return self._replace(
            scores=filter_scores(self.scores, ~np.isin(self.scores.clusters, clusters)),
            clusters=self.clusters[is_kept],
            rows=self.rows[is_kept],
            alignment=self.alignment[is_kept],
            p_distances=self.p_distances[is_kept],
            ranking_features=self.ranking_features[is_kept],
            ranking_scores=self.ranking_scores[is_kept],
            weighted_distances=self.weighted_distances[kept_pairs],
            ancestors=self.ancestors[is_kept],
            scan_indices=self.scan_indices[is_kept],
        )

    def find_identical_rows(self) -> list[int]:
        """Return the rows that equal the query wherever both have a base, longest overlap first."""
        query, clusters = self.query, self.search_index.clusters
        hits = [hit for hit in self.close_hits if hit.alignment.is_identical]
        identical, unverified = [hit.haplotype for hit in hits], self.overflow_haplotypes
        # Rotation joins the ends of a fragment, and a scan takes that junction for differences.
        if hits and query.unrotated_seed_index is not query.seed_index:
            haplotypes = list_haplotypes(clusters, np.unique([hit.cluster for hit in hits]))[0]
            differences, distances = scan_rows(
                query.unrotated_seed_index,
                query.unmasked_count,
                self.search_index.sequences.buffers,
                clusters.get_representative_rows(haplotypes),
            )
            is_candidate = is_possibly_identical(differences, distances)
            unverified = np.append(unverified, haplotypes[is_candidate])
        if len(unverified):
            rows = clusters.get_representative_rows(unverified).tolist()
            is_identical = [alignment.is_identical for alignment in query.align_references(rows)]
            identical += unverified[is_identical].tolist()
        return [
            row
            for haplotype in dict.fromkeys(identical)
            for row in self._get_haplotype_rows(haplotype)
        ]

    def find_nearest_rows(self, count: int) -> list[int]:
        """Return up to ``count`` rows, nearest first.

        A cluster contributes more than MAX_ROWS_PER_CLUSTER only when the others are exhausted.
        """
        return list(islice(self._iterate_ranked_rows(count), count))

    def get_kmer_scores(self, rows: list[int]) -> list[float]:
        """Return the weighted fraction of the query's k-mers that each of ``rows`` contains."""
        query, scanned_rows = self.query, self.scan.nearest_rows.tolist()
        score_by_row = {
            row: self.scanned_scores.item(scanned_rows.index(row))
            for row in rows
            if row in scanned_rows
        }
        if unscored := [row for row in rows if row not in score_by_row]:
            buffers, weights = self.search_index.sequences.buffers, self.scores.kmer_weights
            scores = score_rows(
                buffers, np.array(unscored), query.kmers, weights, query.unmasked_count
            )
            score_by_row.update(zip(unscored, scores.tolist(), strict=True))
        return [score_by_row[row] for row in rows]

    def find_representative_rows(self, clusters: Int64Array) -> Int64Array:
        """Return, for each of ``clusters``, the nearest row among a sample of its haplotypes."""
        return scan_clusters(self.query, self.search_index, clusters, 0, self.excluded).nearest_rows

    def _get_haplotype_rows(self, haplotype: int) -> list[int]:
        """Return the rows of ``haplotype`` that are not excluded."""
        rows = self.search_index.clusters.get_haplotype_rows(haplotype).tolist()
        excluded_rows = set(self.excluded.rows.tolist())
        return [row for row in rows if row not in excluded_rows] if excluded_rows else rows

    def _iterate_ranked_rows(self, count: int) -> Iterator[int]:
        """Yield distinct rows in the order of ``find_nearest_rows(count)``."""
        row_counts: defaultdict[int, int] = defaultdict(int)
        seen = set()
        for cluster, row in self._iterate_candidate_rows(count):
            if row_counts[cluster] < MAX_ROWS_PER_CLUSTER and row not in seen:
                row_counts[cluster] += 1
                seen.add(row)
                yield row
        seen.update(self.excluded.rows.tolist())
        rows = [row for hit in self.close_hits for row in self._get_haplotype_rows(hit.haplotype)]
        for cluster in row_counts:
            rows += self.search_index.clusters.get_cluster_rows(cluster)[: 2 * count].tolist()
        yield from (row for row in dict.fromkeys(rows) if row not in seen)

    def _iterate_candidate_rows(self, count: int) -> Iterator[tuple[int, int]]:
        """Yield (cluster, row) for close hits, ranked clusters, then the best by k-mer score."""
        for hit in self.close_hits:
            for row in self._get_haplotype_rows(hit.haplotype)[:MAX_ROWS_PER_CLUSTER]:
                yield hit.cluster, row
        yield from zip(self.clusters.tolist(), self.rows.tolist(), strict=True)
        scores = self.scores
        others = scores.clusters[select_top_indices(scores.kmer_scores, scores.clusters, 2 * count)]
        yield from zip(others.tolist(), self.find_representative_rows(others).tolist(), strict=True)


def filter_scores(scores: ClusterScores, mask: NDArray[np.bool_]) -> ClusterScores:
    """Return ``scores`` for only those of its clusters that ``mask`` selects."""
    return ClusterScores(scores.clusters[mask], scores.kmer_scores[mask], scores.kmer_weights)


def scan_clusters(
    query: Query,
    search_index: SearchIndex,
    clusters: Int64Array,
    full_scan_count: int,
    excluded: ExcludedReferences,
) -> HaplotypeScan:
    """Return the estimated distances from ``query`` to the haplotypes of ``clusters``.

    The first ``full_scan_count`` clusters have every haplotype scanned, and the others a sample.
    """
    sequences, layout = search_index.sequences.buffers, search_index.clusters[:3]
    fields = scan_haplotypes(
        query.seed_index,
        query.unmasked_count,
        sequences,
        layout,
        clusters,
        full_scan_count,
        excluded.rows,
    )
    return HaplotypeScan(*fields)


def score_query(
    query: Query, search_index: SearchIndex, excluded: ExcludedReferences = NO_EXCLUSIONS
) -> ClusterScores:
    """Return the k-mer score of every cluster that shares a k-mer with ``query``."""
    index, lengths = search_index.kmer_index, search_index.clusters.max_lengths
    return score_clusters(index, lengths, query.kmers, query.unmasked_count, excluded)


def is_possibly_identical(differences: Int64Array, distances: Float64Array) -> NDArray[np.bool_]:
    """Return which haplotypes may equal the query, by these two fields of a HaplotypeScan."""
    return (differences == 0) & (distances < _MAX_IDENTICAL_SCAN_DISTANCE)
