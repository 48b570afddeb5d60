"""Estimate the probability that a query's species is missing from the reference."""

import numpy as np

from placer.align.ungapped import align_ungapped
from placer.classify.classifier import Classifier
from placer.classify.identify import Identification
from placer.classify.results import Novelty
from placer.classify.species_features import (
    compute_presence_features,
    count_congeners,
    find_genus,
    list_named_clusters,
)
from placer.models.species import compute_odds, load_species_model
from placer.search.hits import MIN_HOMOLOGY_BITS, SearchResult
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.taxonomy.tree import NO_NODE

MIN_NOVEL_SPECIES_CONFIDENCE = 0.85
"""A species is said to be missing from the reference from this probability."""
MIN_NOVEL_SPECIES_DISTANCE = 0.03
"""Differences per base up to which no species is called new: many species vary that much."""
_MAX_CHECKED_CONGENERS = 16
"""Unranked congeners that are aligned, to estimate how many are stored as another region."""


def predict_novel_species(classifier: Classifier, identification: Identification) -> Novelty | None:
    """Return the claim that the query is a new species of its nearest genus; None if improbable."""
    result = identification.search_result
    if not result or identification.species.matched:
        return None
    leaf = classifier.clusters.leaf_nodes.item(result.clusters.item(0))
    if (genus := find_genus(classifier.tree, leaf)) == NO_NODE or genus not in identification.nodes:
        return None
    (alignment,) = result.query.align_references([result.rows.item(0)])
    if alignment.differences <= MIN_NOVEL_SPECIES_DISTANCE * alignment.columns:
        return None
    odds = compute_odds(
        load_species_model().absence_weights, compute_absence_features(classifier, result)
    )
    if (probability := odds / (1 + odds)) < MIN_NOVEL_SPECIES_CONFIDENCE:
        return None
    # A stored species that does not cover the query's region looks like a missing one.
    stored_count, known_count = count_congeners(classifier, leaf, result.excluded)
    missing_count = max(1, known_count - stored_count if known_count else stored_count)
    if uncovered_count := _count_uncovered_species(classifier, result, genus):
        probability *= missing_count / (missing_count + uncovered_count)
    is_probable = probability >= MIN_NOVEL_SPECIES_CONFIDENCE
    return Novelty("species", round(probability, 3)) if is_probable else None


def compute_absence_features(classifier: Classifier, result: SearchResult) -> list[float]:
    """Return PRESENCE_FEATURES for the first hit of ``result``, however distant it is."""
    (alignment,) = result.query.align_references([result.rows.item(0)])
    return compute_presence_features(classifier, result, result.clusters.item(0), alignment)


def _count_uncovered_species(classifier: Classifier, result: SearchResult, genus: int) -> float:
    """Return about how many species of ``genus`` have no record of the query's region."""
    if not classifier.has_barcodes:
        return 0
    clusters, query = classifier.clusters, result.query
    congeners = list_named_clusters(classifier, genus, result.excluded)
    genomes = congeners[clusters.max_lengths[congeners] >= BARCODE_LIMIT_BASES]
    covered_nodes = clusters.leaf_nodes[np.append(result.clusters, genomes)]
    unranked = congeners[~np.isin(clusters.leaf_nodes[congeners], covered_nodes)]
    if not len(unranked):
        return 0
    sample = unranked[np.argsort(clusters.content_hashes[unranked])[:_MAX_CHECKED_CONGENERS]]
    rows = result.find_representative_rows(sample)
    bit_scores = align_ungapped(query.seed_index, classifier.sequences.buffers, rows)[1]
    return len(unranked) * float(np.mean(bit_scores < MIN_HOMOLOGY_BITS / 2))
