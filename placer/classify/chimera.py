"""Detect chimeric segments: parts of a query that belong to a different taxon than the remainder.

The host is the hit that is nearest to the query in most windows. The candidate donors are the other
hits, each cluster with a run of rare k-mers, and the best matches of what does not align to the
host. The chimera model scores each donor's best segment.
"""

from collections.abc import Iterator, Sequence
from math import ceil, log
from typing import NamedTuple

import numpy as np

from placer.align.ungapped import QueryAnchoredAlignment, align_ungapped
from placer.classify.chimera_donors import choose_window_sampling, find_donor_candidates
from placer.classify.chimera_features import (
    LCA_NODE,
    MAX_SEGMENT_TO_REMAINDER_RATIO,
    MIN_SEGMENT_BASES,
    compute_segment_features,
    find_common_ancestors,
    select_host,
)
from placer.classify.chimera_insertions import (
    MAX_HOST_BASES,
    align_second_copies,
    find_interval_donors,
    find_unaligned_intervals,
)
from placer.classify.classifier import Classifier
from placer.classify.identify import identify_sequence
from placer.classify.results import MixedSegment
from placer.models.chimera import ChimeraModel, DetectionLimitFeatures
from placer.native.bits import select_top_indices
from placer.search.clusters import ExcludedReferences
from placer.search.hits import SearchResult, scan_clusters
from placer.search.query import AlignmentSummary, Query
from placer.search.ranking import RANKING_FEATURES
from placer.search.shortlist import GENOME_SHORTLIST_SIZE
from placer.sequence.arrays import Float64Array, Int64Array, view_read_only
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.packed import FORWARD_START, KNOWN
from placer.sequence.records import CONTIG_BREAK, Genome

MIN_RESCORE_LOGIT = -2.0
"""A candidate above these log odds is rescored with the donor's sister, which costs an
alignment.
"""
MIN_DONOR_TAXON_CONFIDENCE = 0.8
"""Lower than for a call, since the segment is already known to be nearest to the donor's taxon."""
MIN_FULL_ALIGNMENT_IDENTITY_PERCENT = 85
"""Below this identity, local alignments omit the most divergent parts of a segment."""
RANDOM_IDENTITY_PERCENT = 50
"""The identity of unrelated sequences in a gapped global alignment."""
MAX_RESCORED_CANDIDATES = 3
"""The number of top-scoring candidates that are rescored in each round."""
DETECTION_LIMIT_STEP_BASES = 50
"""The reported detection limit is rounded up to a multiple of this."""
TYPICAL_MITOGENOME_BASES = 20_000
"""The detection limit rises with the length of a query only above this."""
_COMPARED_FRACTION_COLUMN = RANKING_FEATURES.index("compared_fraction")
_NO_SISTER = np.empty((0, 4, 0), np.int64)


class ChimericSegment(NamedTuple):
    """A detected segment, with the reference rows of its donor and of the host."""

    query_positions: Int64Array
    """The segment's positions in the canonical form of the query, in order."""
    donor_row: int
    host_row: int
    """The record that best matches the remainder of the query."""


class ChimeraDetector:
    """Finds the chimeric segments of one query, given its ``search_result``.

    ``rows`` lists the aligned records; ``host_index`` and ``donor_indices`` index it.
    """

    def __init__(self, classifier: Classifier, search_result: SearchResult) -> None:
        self._classifier, self._search_result = classifier, search_result
        query, clusters = search_result.query, classifier.clusters
        self._query_planes = query.seed_index.planes
        self._contig_starts = query.canonical.compute_contig_offsets()
        self._alignments = search_result.alignment[: 2 * GENOME_SHORTLIST_SIZE]
        self.rows = search_result.rows[: 2 * GENOME_SHORTLIST_SIZE]
        self.host_index = select_host(self._query_planes, self._alignments)
        bases = np.frombuffer(query.canonical.masked, np.uint8)
        hit_clusters = search_result.clusters[: len(self.rows)]
        sampling = choose_window_sampling(self._query_planes, self._alignments, self.host_index)
        donor_clusters, intervals = find_donor_candidates(
            classifier.kmer_index,
            clusters.max_lengths,
            bases,
            sampling,
            hit_clusters,
            search_result.excluded.cluster_ranges,
        )
        interval_by_donor = dict(zip(donor_clusters.tolist(), intervals.tolist(), strict=True))
        insertion_donors = self._find_insertion_donors()
        interval_by_donor |= insertion_donors
        for cluster in hit_clusters.tolist():
            interval_by_donor.pop(cluster, None)
        if interval_by_donor:
            rows = np.array([self._find_nearest_row(*item) for item in interval_by_donor.items()])
            donor_alignments, _ = align_ungapped(
                query.seed_index, classifier.sequences.buffers, rows
            )
            self._alignments = np.concatenate([self._alignments, donor_alignments])
            self.rows = np.append(self.rows, rows)
        if insertion_donors:
            self._alignments = align_second_copies(query, self.rows, self._alignments)
        tree = classifier.tree
        tree_arrays = (
            view_read_only(tree.parents),
            view_read_only(tree.subtree_ends),
            view_read_only(tree.ranks),
        )
        self._host_relations, self.donor_indices = find_common_ancestors(
            tree_arrays,
            view_read_only(classifier.leaves),
            classifier.sequences.buffers,
            self.rows,
            self.host_index,
        )

    def find_segments(self, model: ChimeraModel) -> Iterator[ChimericSegment]:
        """Yield the segments that ``model`` accepts, best first, masking each before the next
        search.
        """
        while True:
            candidates, features = self.find_candidates(self.donor_indices)
            logits = model.network.predict_log_odds(features).tolist() if len(candidates) else []
            ranked_indices = [
                index for index, logit in enumerate(logits) if logit > MIN_RESCORE_LOGIT
            ]
            ranked_indices.sort(key=lambda index: -logits[index])
            best_logit, best_candidate = 0.0, None
            for index in ranked_indices[:MAX_RESCORED_CANDIDATES]:
                logit = model.network.predict_log_odds(
                    self.compute_features_with_sister(candidates.item(index, 0))
                ).item()
                if logit > best_logit:
                    best_logit, best_candidate = logit, candidates[index]
            if best_candidate is None:
                return
            positions = self.get_query_positions(best_candidate)
            yield ChimericSegment(
                positions, self.rows.item(best_candidate[0]), self.rows.item(self.host_index)
            )
            self._query_planes = self._query_planes.copy()
            bit_indices = FORWARD_START + positions
            np.bitwise_and.at(
                self._query_planes[KNOWN], bit_indices >> 6, ~(1 << (bit_indices & 63))
            )

    def estimate_detection_limit(self, model: ChimeraModel) -> int | None:
        """Return the length in bases from which most segments of another family would be detected.

        Returns None if the host is unlabelled, or the query is too short for such a segment.
        """
        predicted_bases = model.predict_detection_limit(self.compute_detection_limit_features())
        step_count = ceil(max(MIN_SEGMENT_BASES, predicted_bases) / DETECTION_LIMIT_STEP_BASES)
        limit = step_count * DETECTION_LIMIT_STEP_BASES
        is_host_labelled = self._classifier.leaves.item(self.rows.item(self.host_index)) >= 0
        remainder_bases = self._search_result.query.unmasked_count - limit
        is_detectable = limit <= MAX_SEGMENT_TO_REMAINDER_RATIO * remainder_bases
        return limit if is_host_labelled and is_detectable else None

    def compute_detection_limit_features(self) -> DetectionLimitFeatures:
        """Return the inputs of the detection limit model for this query and host."""
        search_result = self._search_result
        compared_fraction = search_result.ranking_features.item(
            self.host_index, _COMPARED_FRACTION_COLUMN
        )
        length_ratio = search_result.query.unmasked_count / TYPICAL_MITOGENOME_BASES
        return DetectionLimitFeatures(
            host_distance=search_result.p_distances.item(self.host_index),
            unaligned_fraction=1 - compared_fraction,
            log_excess_length=log(max(length_ratio, 1)),
        )

    def find_candidates(
        self, donor_indices: Int64Array, sister: QueryAnchoredAlignment = _NO_SISTER
    ) -> tuple[Int64Array, Float64Array]:
        """Return the candidate segments of ``donor_indices``; see ``compute_segment_features``."""
        return compute_segment_features(
            self._query_planes,
            self._contig_starts,
            self._alignments,
            self._host_relations,
            self.host_index,
            donor_indices,
            sister,
        )

    def compute_features_with_sister(self, donor_index: int) -> Float64Array:
        """Return the features of the candidate of ``donor_index``, including the sister features.

        The sister is the donor's closest relative. It reveals whether the donor is itself the
        chimera.
        """
        classifier, search_result = self._classifier, self._search_result
        clusters, sister = classifier.clusters, _NO_SISTER
        cluster = clusters.cluster_by_row.item(self.rows.item(donor_index))
        scored_clusters, kmer_scores = search_result.scores[:2]
        for node in reversed(classifier.tree.get_path(clusters.leaf_nodes.item(cluster))):
            if node == self._host_relations.item(donor_index, LCA_NODE):
                break
            first, end = clusters.node_offsets[[node, classifier.tree.subtree_ends[node]]].tolist()
            if end - first > 1:
                is_sister = (
                    (first <= scored_clusters)
                    & (scored_clusters < end)
                    & (scored_clusters != cluster)
                )
                is_sister &= clusters.max_lengths[scored_clusters] >= BARCODE_LIMIT_BASES
                if len(
                    best_clusters := scored_clusters[
                        select_top_indices(kmer_scores * is_sister, scored_clusters, 1)
                    ]
                ):
                    rows = search_result.find_representative_rows(best_clusters)
                    sister = align_ungapped(
                        search_result.query.seed_index, classifier.sequences.buffers, rows
                    )[0]
                    break
        return self.find_candidates(np.array([donor_index]), sister)[1][0]

    def get_query_positions(self, candidate: Int64Array) -> Int64Array:
        """Return the canonical query positions of ``candidate``: (donor index, contig, start,
        end).
        """
        _, contig, start, end = candidate.tolist()
        contig_start, next_contig_start = self._contig_starts[contig : contig + 2].tolist()
        return contig_start + np.arange(start, end) % (next_contig_start - contig_start - 1)

    def _find_insertion_donors(self) -> dict[int, tuple[int, int]]:
        """Return the clusters that match an interval which the host leaves unaligned, with it."""
        search_result = self._search_result
        if len(self._classifier.sequences[self.rows.item(self.host_index)]) > MAX_HOST_BASES:
            return {}
        intervals = find_unaligned_intervals(search_result.query, self._alignments[self.host_index])
        return {
            cluster: interval
            for interval in intervals
            for cluster in find_interval_donors(search_result, interval)
        }

    def _find_nearest_row(self, cluster: int, interval: Sequence[int]) -> int:
        """Return the row in ``cluster`` that is nearest to the (start, end) ``interval`` of the
        query.
        """
        search_result, clusters = self._search_result, self._classifier.clusters
        first, end = clusters.cluster_offsets[cluster : cluster + 2].tolist()
        row = clusters.rows.item(clusters.haplotype_offsets.item(first))
        if end - first == 1 and row not in search_result.excluded.rows.tolist():
            return row
        subquery = Query(
            search_result.query.canonical.masked[slice(*interval)], search_result.query.references
        )
        scan = scan_clusters(
            subquery, search_result.search_index, np.array([cluster]), 0, search_result.excluded
        )
        return scan.nearest_rows.item(0)


def describe_segment(
    genome: Genome,
    query: Query,
    segment: ChimericSegment,
    classifier: Classifier,
    ids: Sequence[str],
    excluded: ExcludedReferences,
) -> Iterator[MixedSegment]:
    """Yield ``segment`` in the coordinates of ``genome``, with its narrowest supported donor taxon.

    A segment that spans the origin is yielded in two parts. ``ids`` maps rows to accessions.
    """
    tree, leaves = classifier.tree, classifier.leaves
    canonical_bases = CONTIG_BREAK.join([contig.bases for contig in query.canonical.contigs])
    identification = identify_sequence(
        classifier,
        np.frombuffer(canonical_bases, np.uint8)[segment.query_positions].tobytes(),
        excluded,
    )
    node = next(
        node
        for node in tree.get_path(leaves[segment.donor_row])
        if not tree.contains_node(node, leaves[segment.host_row])
    )
    nearer_rows = [row for row in identification.rows[:1] if tree.contains_node(node, leaves[row])]
    donor_row = [*nearer_rows, segment.donor_row][0]
    called_nodes = identification.nodes[
        : len(identification.select_confident_calls(MIN_DONOR_TAXON_CONFIDENCE))
    ]
    rank, name = tree.get_taxon(
        max(
            [
                node,
                *(
                    called_node
                    for called_node in called_nodes
                    if tree.contains_node(node, called_node)
                ),
            ]
        )
    )
    identities = [
        *map(
            _estimate_global_identity,
            identification.query.align_references([donor_row, segment.host_row]),
        )
    ]
    positions = np.sort(query.canonical.compute_input_positions()[segment.query_positions])
    contig_index = genome.sequence.count(CONTIG_BREAK, 0, positions[0])
    contig_start = genome.sequence.rfind(CONTIG_BREAK, 0, positions[0]) + 1
    contig = genome.contigs[contig_index] if genome.contigs else None
    for run in np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1):
        start, end = run.item(0) - contig_start + 1, run.item(-1) - contig_start + 1
        yield MixedSegment(
            start, end, contig, contig_start - contig_index, name, rank, ids[donor_row], *identities
        )


def _estimate_global_identity(alignment: AlignmentSummary) -> float | None:
    """Return the percent identity over a whole segment, counting unaligned bases as unrelated."""
    if alignment.identity is None or alignment.identity >= MIN_FULL_ALIGNMENT_IDENTITY_PERCENT:
        return alignment.identity
    return round(
        RANDOM_IDENTITY_PERCENT
        + (alignment.identity - RANDOM_IDENTITY_PERCENT) * alignment.coverage / 100,
        1,
    )
