"""Compute the features from which the mislabel model rates a label."""

from math import log
from operator import eq
from typing import NamedTuple

import numpy as np

from placer.classify.classification import Classification
from placer.classify.classifier import Classifier
from placer.classify.label_resolution import ResolvedLabel
from placer.classify.results import Call
from placer.models.mislabel import LabelCoverage, MislabelFeatures, load_mislabel_model
from placer.native.bits import select_top_indices
from placer.search.hits import SearchResult
from placer.search.query import AlignmentSummary
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import Taxon

MAX_COMPARED_MEMBERS = 3
"""Records of the label's taxon that are aligned, from the hits and again by k-mer score."""

# Feature scaling. The mislabel model must be refitted if one of these changes.
MAX_ALIGNABLE_DISTANCE = 0.3
"""The p-distance at which alignment fails, assigned to records that do not align."""
DISTANCE_OFFSET = 0.003
"""Added to a p-distance, so that ratios between near-identical records stay small."""
TYPICAL_DISTANCE, TYPICAL_ALIGNED_BASES = 0.03, 1000
"""The p-distance and the alignment length at which their log features are 0."""
MIN_FEATURE_BASES, MAX_FEATURE_BASES = 100, 16_000
"""The alignment length is clamped to the range from a mini-barcode to an animal mitogenome."""
OTHER_TAXON_PROBABILITY_BOUNDS = (0.2, 0.999)
"""The probability of another taxon is clamped to this range; values outside add no evidence."""


class NearestMember(NamedTuple):
    """The record nearest to the query within one taxon of its label."""

    taxon: Taxon
    row: int
    alignment: AlignmentSummary


class MislabelEvidence(NamedTuple):
    """The inputs of the mislabel model for one label, and the taxa that they concern."""

    coverage: LabelCoverage
    features: MislabelFeatures
    taxon: Taxon
    """The broadest taxon of the label that would be wrong."""
    competing_call: Call | None
    nearest_member: NearestMember | None
    """From the narrowest taxon of the label that has comparable records."""

    @property
    def probability(self) -> float:
        """The probability that the label is wrong."""
        return load_mislabel_model().predict_probability(self.coverage, self.features)


def compute_mislabel_evidence(
    label: ResolvedLabel, classification: Classification, confident_count: int
) -> MislabelEvidence | None:
    """Return the evidence that ``label`` is wrong, or None if the reference offers none.

    ``confident_count`` is the number of leading calls of ``classification`` that are confident.
    """
    identification, tree = classification.identification, classification.classifier.tree
    if not identification.search_result:
        return None
    shared_depth = sum(map(eq, label.nodes, identification.nodes, strict=False))
    competing_call = (
        identification.calls[shared_depth]
        if shared_depth < min(len(label.nodes), len(identification.calls))
        else None
    )
    min_depth = min(shared_depth, len(label.taxa) - (label.taxa[-1].rank == "species"))
    member = _find_nearest_member(
        label, min_depth, classification.classifier, identification.search_result
    )
    ranked_taxa = [taxon for taxon in label.taxa[shared_depth:] if taxon.rank]
    is_beyond_genus = competing_call is not None and competing_call.rank != "species"
    if member and member.taxon.rank == "species":
        coverage = LabelCoverage.SPECIES if is_beyond_genus else LabelCoverage.CONGENERS
        taxon = member.taxon
    elif member and competing_call:
        coverage = LabelCoverage.RELATIVES
        taxon = next((taxon for taxon in ranked_taxa if taxon.rank == "genus"), member.taxon)
    else:
        # Taxonomies differ too much above the family for an unknown name to be evidence.
        narrow_taxa = [taxon for taxon in ranked_taxa if taxon.rank in ("family", "genus")]
        genus_call = next(
            (call for call in identification.calls[shared_depth:] if call.rank == "genus"), None
        )
        if not narrow_taxa or not genus_call:
            return None
        coverage, taxon, member = LabelCoverage.NEITHER, narrow_taxa[-1], None
        competing_call = (
            competing_call if competing_call and shared_depth < confident_count else genus_call
        )
    if shared_depth < min(confident_count, len(label.nodes)):  # only a call can locate the error
        taxon = next(iter(ranked_taxa), label.taxa[shared_depth])

    label_node = label.nodes[shared_depth] if shared_depth < len(label.nodes) else None
    other_probabilities = [
        candidate.probability
        for candidate in identification.species.candidates
        if identification.species.is_named
        and (
            candidate.node not in label.nodes
            if label_node is None
            else not tree.contains_node(label_node, candidate.node)
        )
    ]
    nearest = identification.query.align_references(identification.rows[:1])[0]
    other_probability = float(
        np.clip(
            max(sum(other_probabilities), competing_call.confidence if competing_call else 0),
            *OTHER_TAXON_PROBABILITY_BOUNDS,
        )
    )
    nearest_distance = _compute_smoothed_distance(nearest)
    member_distance = _compute_smoothed_distance(member.alignment) if member else nearest_distance
    aligned_bases = min(max(nearest.columns, MIN_FEATURE_BASES), MAX_FEATURE_BASES)
    features = MislabelFeatures(
        other_taxon_log_odds=log(other_probability / (1 - other_probability)),
        log_member_distance_ratio=log(member_distance / nearest_distance),
        log_nearest_distance=log(nearest_distance / TYPICAL_DISTANCE),
        log_aligned_bases=log(aligned_bases / TYPICAL_ALIGNED_BASES),
    )
    return MislabelEvidence(coverage, features, taxon, competing_call, member)


def _compute_smoothed_distance(alignment: AlignmentSummary) -> float:
    """Return the p-distance of ``alignment`` with a pseudocount, capped and strictly positive."""
    distance = (
        MAX_ALIGNABLE_DISTANCE
        if alignment.identity is None
        else (alignment.differences + 1) / alignment.columns
    )
    return min(distance, MAX_ALIGNABLE_DISTANCE) + DISTANCE_OFFSET


def _find_nearest_member(
    label: ResolvedLabel, min_depth: int, classifier: Classifier, search_result: SearchResult
) -> NearestMember | None:
    """Return the nearest record of the narrowest comparable taxon in ``label.taxa[min_depth:]``.

    A taxon is comparable if it has a record that aligns to the query, or a whole genome.
    """
    node_offsets = classifier.clusters.node_offsets
    lengths = classifier.clusters.max_lengths
    scores = search_result.scores
    for node, taxon in reversed(list(zip(label.nodes, label.taxa, strict=False))[min_depth:]):
        first, end = node_offsets.item(node), node_offsets.item(classifier.tree.subtree_ends[node])
        hit_rows = search_result.rows[
            (first <= search_result.clusters) & (search_result.clusters < end)
        ][:MAX_COMPARED_MEMBERS].tolist()
        is_in_taxon = (first <= scores.clusters) & (scores.clusters < end)
        clusters = scores.clusters[is_in_taxon]
        clusters = clusters[
            select_top_indices(scores.kmer_scores[is_in_taxon], clusters, MAX_COMPARED_MEMBERS)
        ]
        if not len(clusters):
            first_clusters = range(first, min(end, first + MAX_COMPARED_MEMBERS))
            clusters = np.array(
                [
                    cluster
                    for cluster in first_clusters
                    if not search_result.excluded.count_clusters_in_range(cluster, cluster + 1)
                ],
                np.int64,
            )
        rows = hit_rows + search_result.find_representative_rows(clusters).tolist()
        comparable = [
            (row, alignment)
            for row, alignment in zip(rows, search_result.query.align_references(rows), strict=True)
            if alignment.identity
            or lengths[classifier.clusters.cluster_by_row[row]] >= BARCODE_LIMIT_BASES
        ]
        if comparable:
            return NearestMember(
                taxon, *min(comparable, key=lambda pair: _compute_smoothed_distance(pair[1]))
            )
    return None
