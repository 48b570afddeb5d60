"""Identify a sequence: search for its relatives, then apply the species and taxon models."""

from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import median

import numpy as np

from placer.classify import DEFAULT_MIN_CONFIDENCE
from placer.classify.classifier import Classifier
from placer.classify.results import Call
from placer.classify.species import (
    EMPTY_POSTERIOR,
    Checklist,
    SpeciesPosterior,
    choose_best_cluster,
    compute_species_posterior,
    find_species_candidates,
    has_species_name,
)
from placer.classify.taxon_features import TaxonFeatures, compute_taxon_features
from placer.models.network import apply_sigmoid
from placer.native.bits import select_top_indices
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences
from placer.search.hits import (
    MAX_CLOSE_DISTANCE,
    SearchResult,
    filter_scores,
    scan_clusters,
    score_query,
)
from placer.search.kmer_scores import ClusterScores
from placer.search.pipeline import search_in_stages, search_references
from placer.search.query import Query
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.stages import Stages, run_stages
from placer.taxonomy.tree import GENUS, NO_NODE, Tree

MAX_BARCODE_COVERAGE = 0.7
"""If a barcode covers less than this fraction of a query, that region is also identified alone."""
_BARCODE_CANDIDATE_COUNT = 8
"""The barcode clusters aligned to a genome to find that region."""
_MIN_BARCODE_LENGTH_RATIO = 0.5
"""A barcode that aligns over less than this fraction of the median defines no region unless close.

A short fragment of a conserved gene is near to every query.
"""
_get_call = lru_cache(maxsize=1024)(Call)
"""Most calls of broad taxa are equal, and a shared one is built and pickled only once."""


@dataclass(frozen=True)
class Identification:
    """The most probable lineage of a query, with the search that it is based on."""

    query: Query
    search_result: SearchResult | None
    """None if no reference is homologous to the query."""
    calls: tuple[Call, ...] = ()
    """One complete lineage, broadest first, with non-increasing confidence."""
    nodes: tuple[int, ...] = ()
    """The node of each call."""
    species: SpeciesPosterior = EMPTY_POSTERIOR
    implied_call_count: int = 0
    """The number of leading calls that the called species agree on."""
    alternative_result: SearchResult | None = None
    """If both the full query and a barcode region were searched: the result that was not used."""
    taxon_features: Float64Array | None = None
    """Shape (calls above the species, TAXON_FEATURES)."""

    @property
    def rows(self) -> list[int]:
        """The nearest row of each ranked cluster, nearest first."""
        return self.search_result.rows.tolist() if self.search_result else []

    def select_confident_calls(self, min_confidence: float | None = None) -> tuple[Call, ...]:
        """Return the calls whose confidence is at least ``min_confidence``.

        With None, return those that a species match implies, and those above the species rank that
        reach DEFAULT_MIN_CONFIDENCE.
        """
        threshold = DEFAULT_MIN_CONFIDENCE if min_confidence is None else min_confidence
        implied_count = self.implied_call_count if min_confidence is None else 0
        return tuple(
            call
            for depth, call in enumerate(self.calls)
            if depth < implied_count
            or (
                call.confidence >= threshold
                and (min_confidence is not None or call.rank != "species")
            )
        )


def identify_sequence(
    classifier: Classifier,
    sequence: bytes | Query,
    excluded: ExcludedReferences = NO_EXCLUSIONS,
    checklist: Checklist | None = None,
) -> Identification:
    """Return the identification of ``sequence``, as if the ``excluded`` references were absent.

    If the reference has barcodes, the region that the nearest one covers is also identified, and
    the more informative result is returned. ``checklist`` adjusts the priors of species.
    """
    query = sequence if isinstance(sequence, Query) else Query(sequence, classifier.sequences)
    return run_stages(identify_in_stages(classifier, query, excluded, checklist))


def identify_in_stages(
    classifier: Classifier, query: Query, excluded: ExcludedReferences, checklist: Checklist | None
) -> Stages[Identification]:
    """Compute the result of ``identify_sequence`` for ``query``."""
    index, weights = classifier.search_index, classifier.model.ranking_weights
    scores, region = _score_with_region(classifier, query, excluded)
    yield
    result = yield from search_in_stages(query, index, scores, weights, excluded)
    yield
    full = yield from _apply_models(classifier, query, result, checklist)
    return _compare_with_region(classifier, full, region, excluded, checklist) if region else full


def _score_with_region(
    classifier: Classifier, query: Query, excluded: ExcludedReferences
) -> tuple[ClusterScores, Query | None]:
    """Return the scores of the clusters to search for ``query``, and its barcode region if any."""
    scores = score_query(query, classifier.search_index, excluded)
    if not classifier.has_barcodes:
        return scores, None
    lengths = classifier.clusters.max_lengths[scores.clusters]
    region = _extract_barcode_region(classifier, query, scores, lengths, excluded)
    if query.unmasked_count >= BARCODE_LIMIT_BASES and region:
        scores = filter_scores(scores, lengths >= BARCODE_LIMIT_BASES)
    return scores, region


def _compare_with_region(
    classifier: Classifier,
    full: Identification,
    region: Query,
    excluded: ExcludedReferences,
    checklist: Checklist | None,
) -> Identification:
    """Return the more informative of ``full`` and the identification of its barcode ``region``."""
    index, weights = classifier.search_index, classifier.model.ranking_weights
    scores = score_query(region, index, excluded)
    result = search_references(region, index, scores, weights, excluded)
    regional = run_stages(_apply_models(classifier, region, result, checklist))
    if _is_barcode_region_preferred(classifier, full, regional):
        return replace(regional, alternative_result=full.search_result)
    return replace(full, alternative_result=regional.search_result)


def _extract_barcode_region(
    classifier: Classifier,
    query: Query,
    scores: ClusterScores,
    lengths: Int64Array,
    excluded: ExcludedReferences,
) -> Query | None:
    """Return the region of ``query`` that the nearest barcode covers, or None if none applies.

    ``lengths`` has the maximum record length of each cluster in ``scores``.
    """
    if query.unmasked_count < BARCODE_LIMIT_BASES:
        best = select_top_indices(scores.kmer_scores, scores.clusters, 1)
        clusters = scores.clusters[best]
        if not len(best) or lengths[best[0]] >= MAX_BARCODE_COVERAGE * query.unmasked_count:
            return None
    else:
        density = scores.kmer_scores * (lengths < BARCODE_LIMIT_BASES) / np.sqrt(lengths)
        clusters = scores.clusters[
            select_top_indices(density, scores.clusters, _BARCODE_CANDIDATE_COUNT)
        ]
    scan = scan_clusters(query, classifier.search_index, clusters, 0, excluded)
    rows = scan.nearest_rows.tolist()
    if not (
        alignments := [
            alignment for alignment in query.align_references(rows) if alignment.identity
        ]
    ):
        return None
    min_columns = median(alignment.columns for alignment in alignments) * _MIN_BARCODE_LENGTH_RATIO
    informative = [
        alignment
        for alignment in alignments
        if alignment.columns >= min_columns or alignment.distance < MAX_CLOSE_DISTANCE
    ]
    start, end = min(informative, key=lambda alignment: alignment.distance).span
    return Query(query.unrotated_sequence[start:end], classifier.sequences)


def _is_barcode_region_preferred(
    classifier: Classifier, full: Identification, regional: Identification
) -> bool:
    """Return whether ``regional`` matches species that ``full`` does not, or has the deeper
    call.
    """
    if not full.search_result or not regional.search_result:
        return regional.search_result is not None
    if classifier.clusters.max_lengths[regional.search_result.clusters[0]] >= BARCODE_LIMIT_BASES:
        return False
    regional_species, full_species = (
        {candidate.node for candidate in identification.species.matched}
        for identification in (regional, full)
    )
    if regional_species and regional_species.isdisjoint(full_species):
        return True
    expected_depths = [
        sum(call.confidence for call in identification.calls) for identification in (regional, full)
    ]
    return not full_species and expected_depths[0] > expected_depths[1]


def _apply_models(
    classifier: Classifier, query: Query, result: SearchResult | None, checklist: Checklist | None
) -> Stages[Identification]:
    """Compute the identification of ``query`` from its search ``result``; None means no hits."""
    if result is None:
        return Identification(query, None)
    tree = classifier.tree
    candidates = find_species_candidates(classifier, result)
    best_cluster = choose_best_cluster(classifier, candidates, checklist) if candidates else None
    if best_cluster is not None:
        result = result.promote_cluster(best_cluster)
    anchor = choose_anchor(classifier, result, best_cluster)
    inlier_result = result.drop_clusters(candidates.outlier_clusters) if candidates else result
    yield
    taxon_features = compute_taxon_features(classifier, inlier_result, anchor)
    yield
    nodes, taxa = list(taxon_features.lineage.nodes), list(taxon_features.lineage.taxa)
    novel_confidences = predict_novel_confidences(classifier, taxon_features).tolist()
    yield
    species = EMPTY_POSTERIOR
    if candidates:
        species = compute_species_posterior(classifier, inlier_result, candidates, checklist)
    yield
    if has_species_name(classifier, anchor):
        nodes.append(classifier.clusters.leaf_nodes.item(anchor))
        taxa.append(tree.get_taxon(nodes[-1]))
        novel_confidences.append(0.0)
    confidences, implied_count = _combine_confidences(tree, nodes, novel_confidences, species)
    if not species.is_named and has_species_name(classifier, anchor):
        implied_count = min(implied_count, len(nodes) - 1)
    calls = tuple(
        _get_call(*taxon, round(confidence, 3))
        for taxon, confidence in zip(taxa, confidences, strict=True)
    )
    return Identification(
        query,
        result,
        calls,
        tuple(nodes),
        species,
        implied_count,
        taxon_features=taxon_features.features,
    )


def _combine_confidences(
    tree: Tree, nodes: list[int], novel_confidences: list[float], species: SpeciesPosterior
) -> tuple[list[float], int]:
    """Return the confidence in each of ``nodes``, and how many the called species imply.

    The query belongs either to a candidate in ``species`` or to a novel species, in which case
    ``novel_confidences`` apply.
    """
    novel_probability = 1 - sum(candidate.probability for candidate in species.candidates)
    inside, outside = [0.0] * len(nodes), [0.0] * len(nodes)
    max_shared, min_conflict = 0, len(nodes)
    for candidate in species.candidates:
        shared, conflict = _compare_with_lineage(tree, nodes, candidate.node)
        inside[:shared] = [total + candidate.probability for total in inside[:shared]]
        outside[conflict:] = [total + candidate.probability for total in outside[conflict:]]
        if candidate in species.called:
            max_shared, min_conflict = max(max_shared, shared), min(min_conflict, conflict)
    confidences, confidence = [], 1.0
    for support, opposition, if_novel in zip(inside, outside, novel_confidences, strict=True):
        total = support + opposition + novel_probability
        confidence = min(confidence, (support + novel_probability * if_novel) / total)
        confidences.append(confidence)
    return confidences, min(max_shared, min_conflict)


def _compare_with_lineage(tree: Tree, nodes: list[int], leaf: int) -> tuple[int, int]:
    """Return how many of the lineage ``nodes`` contain ``leaf``, and the first index that
    conflicts.

    A lineage that ends early, as a hybrid's does, or that skips to its genus, does not conflict
    with the taxa that it omits. Without a conflict, the index is ``len(nodes)``.
    """
    if nodes and leaf == nodes[-1]:
        return len(nodes), len(nodes)
    path = tree.get_path(leaf)
    shared_count = len(set(path).intersection(nodes))
    if shared_count == len(path):
        return shared_count, len(nodes)
    rank = tree.ranks.item(path[shared_count])
    conflicts = (
        depth for depth in range(shared_count, len(nodes)) if tree.ranks.item(nodes[depth]) >= GENUS
    )
    return shared_count, next(conflicts, len(nodes)) if rank >= GENUS else shared_count


def predict_novel_confidences(
    classifier: Classifier, taxon_features: TaxonFeatures
) -> Float64Array:
    """Return the probability that the query is in each taxon, given that its species is novel."""
    if not taxon_features.lineage.nodes:
        return np.empty(0)
    # Calibration cannot test a taxon that contains the whole reference, so it gets no correction.
    counts = taxon_features.lineage.cluster_counts
    corrections = classifier.rank_corrections[taxon_features.lineage.ranks] * (
        counts[1:] < counts[0]
    )
    return apply_sigmoid(
        classifier.model.network.predict_log_odds(taxon_features.features) + corrections
    ).cumprod()


def choose_anchor(
    classifier: Classifier, result: SearchResult, best_cluster: int | None = None
) -> int:
    """Return the cluster whose lineage the taxon model scores.

    It is ``best_cluster``, by default the nearest, or another hit whose lineage extends that one's.
    """
    leaves, ends = classifier.clusters.leaf_nodes, classifier.tree.subtree_ends
    anchor = result.clusters.item(0) if best_cluster is None else best_cluster
    if has_species_name(classifier, anchor):
        return anchor
    clusters, kmer_scores = result.scores[:2]
    best_labelled = clusters[
        select_top_indices(kmer_scores * (leaves[clusters] != NO_NODE), clusters, 1)
    ]
    for cluster in [*result.clusters.tolist(), *best_labelled.tolist()]:
        anchor_leaf, other_leaf = leaves.item(anchor), leaves.item(cluster)
        if anchor_leaf < other_leaf and (
            anchor_leaf == NO_NODE or other_leaf < ends.item(anchor_leaf)
        ):
            anchor = cluster
    return anchor
