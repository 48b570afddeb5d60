"""Compute the features from which the taxon model scores each taxon of a candidate lineage.

models/features.py names them, and candidate_lineage.py defines their terms.
"""

from typing import NamedTuple

import numpy as np

from placer.align.ungapped import (
    align_ungapped,
    compute_pairwise_distances,
)
from placer.classify.alignment_features import compute_alignment_features
from placer.classify.candidate_lineage import (
    CandidateLineage,
    find_lca_depths,
    get_candidate_lineage,
)
from placer.classify.classifier import Classifier
from placer.classify.kmer_features import compute_kmer_features
from placer.classify.shortlist_features import compute_shortlist_features
from placer.search.hits import SearchResult
from placer.search.ranking import tabulate_ancestors
from placer.sequence.arrays import Float64Array

# The model was fitted with these values, so changing one requires a refit.
MAX_COMPARED_HITS = 16
"""The nearest clusters that are compared pairwise, which takes quadratic time."""
_DIFFERENCE_PSEUDOCOUNT = 2
_DISTANCE_PSEUDOCOUNT = 5e-4
"""Differences per query, and per base, added to a distance before taking its logarithm."""


class TaxonFeatures(NamedTuple):
    """The taxon model's input for one query."""

    lineage: CandidateLineage
    features: Float64Array
    """Shape (taxa, TAXON_FEATURES)."""


def compute_taxon_features(
    classifier: Classifier, result: SearchResult, anchor: int
) -> TaxonFeatures:
    """Return the features of ``result``'s query for each taxon above the cluster ``anchor``."""
    query, scores = result.query, result.scores
    clusters, sequences, tree = classifier.clusters, classifier.sequences, classifier.tree
    lineage = get_candidate_lineage(classifier, clusters.leaf_nodes.item(anchor), result.excluded)
    if not lineage.nodes:
        return TaxonFeatures(lineage, lineage.features)
    kmer_features, representatives = compute_kmer_features(
        scores.clusters,
        scores.kmer_scores,
        *find_lca_depths(lineage.cluster_bounds, scores.clusters),
        lineage.cluster_counts,
        clusters.content_hashes,
    )
    nearest = result.clusters[:MAX_COMPARED_HITS].tolist()
    required = dict.fromkeys([anchor, *representatives.tolist()])
    added = [cluster for cluster in required if cluster not in nearest]
    rows, alignment = result.rows[:MAX_COMPARED_HITS], result.alignment[:MAX_COMPARED_HITS]
    if added:
        added_rows = result.find_representative_rows(np.array(added))
        added_alignment = align_ungapped(query.seed_index, sequences.buffers, added_rows)[0]
        rows = np.concatenate([rows, added_rows])
        alignment = np.concatenate([alignment, added_alignment])
    compared = np.array([anchor, *nearest, *added])  # the anchor stands for the query
    pseudocount = _DIFFERENCE_PSEUDOCOUNT / query.unmasked_count + _DISTANCE_PSEUDOCOUNT
    alignment_features = compute_alignment_features(
        compute_pairwise_distances(query.seed_index.planes, alignment),
        sequences.lengths[rows],
        tabulate_ancestors(clusters.leaf_nodes[compared[1:]], tree.parents, tree.ranks),
        *find_lca_depths(lineage.cluster_bounds, compared),
        lineage.ranks,
        query.unmasked_count,
        query.canonical.gc_count / query.unmasked_count,
        pseudocount,
    )
    shortlist_features = compute_shortlist_features(
        result.weighted_distances,
        result.ranking_features,
        result.ranking_scores,
        result.ancestors,
        *find_lca_depths(lineage.cluster_bounds, result.clusters),
        lineage.ranks,
        pseudocount,
    )
    blocks = lineage.features, kmer_features, alignment_features, shortlist_features
    return TaxonFeatures(lineage, np.concatenate(blocks, axis=1))
