"""Estimate whether the reference lacks a query's genus, family or order.

A low confidence in the nearest taxon does not imply that the true one is absent, so absence has its
own model. That model sees only the records that align to the query.
"""

from collections.abc import Collection

import numpy as np

from placer.align.ungapped import align_ungapped
from placer.classify.classifier import Classifier
from placer.classify.identify import Identification
from placer.classify.results import Novelty
from placer.models.features import NOVELTY_RANKS
from placer.models.network import apply_sigmoid
from placer.search.hits import MIN_HOMOLOGY_BITS, SearchResult
from placer.search.ranking import tabulate_ancestors
from placer.sequence.annotations import Flag
from placer.sequence.arrays import Int64Array
from placer.sequence.records import RANKS
from placer.taxonomy.tree import NO_NODE

MIN_NOVELTY_CONFIDENCE = 0.93
"""Chosen on the tuning split, for 90% true claims while a fifth of missing genera get one."""
MAX_COVERAGE_SAMPLE_SIZE = 48
"""Short records that are aligned to see whether they cover the query's region, to bound time."""
_GENE_ORDER_FLAGS = frozenset({Flag.MISSING_GENE, Flag.DUPLICATED_GENE, Flag.REARRANGED})
"""The flags that leave distances valid. Any other defect can imitate deep divergence."""
_MIN_GENOME_BASES = 12_000
"""An animal mitogenome is longer than this. A shorter record may lack the query's region."""
_SINGLETON_PSEUDOCOUNT = 0.5


def predict_novel_taxon(
    classifier: Classifier, identification: Identification, flags: Collection[Flag]
) -> Novelty | None:
    """Return the broadest of NOVELTY_RANKS at which the query's taxon is probably absent.

    Return None if no rank reaches MIN_NOVELTY_CONFIDENCE, if the query matches a record, or if its
    ``flags`` could explain its distance from the reference.
    """
    result, taxon_features = identification.search_result, identification.taxon_features
    if not result or taxon_features is None or identification.species.matched:
        return None
    if not _GENE_ORDER_FLAGS.issuperset(flags):
        return None
    calls, nearest_ancestors = identification.calls, result.ancestors[0].tolist()
    max_probability = 1 - sum(
        candidate.probability for candidate in identification.species.candidates
    )
    # The query may share its taxon with a nearest record that is not labelled at that rank.
    depths = [
        depth
        for depth, call in enumerate(calls)
        if call.rank in NOVELTY_RANKS
        and nearest_ancestors[RANKS.index(call.rank)] != NO_NODE
        and min(max_probability, 1 - call.confidence) >= MIN_NOVELTY_CONFIDENCE
    ]
    if not depths:
        return None
    log_odds = classifier.model.absence_network.predict_log_odds(taxon_features[depths])
    for depth, if_novel in zip(depths, apply_sigmoid(log_odds).tolist(), strict=True):
        rank = str(calls[depth].rank)
        confidence = min(max_probability * if_novel, 1 - calls[depth].confidence)
        if confidence >= MIN_NOVELTY_CONFIDENCE:
            clusters = _list_enclosing_clusters(classifier, identification, depth)
            confidence *= _estimate_unrecorded_fraction(classifier, result, clusters, rank)
            if confidence >= MIN_NOVELTY_CONFIDENCE:
                return Novelty(rank, round(confidence, 3))
    return None


def _list_enclosing_clusters(
    classifier: Classifier, identification: Identification, depth: int
) -> Int64Array:
    """Return the clusters of the deepest confident taxon above ``depth``, or all if it has none."""
    offsets = classifier.clusters.node_offsets
    start, end = 0, offsets.item(-1)
    for node in identification.nodes[: len(identification.select_confident_calls())][:depth]:
        start, end = offsets.item(node), offsets.item(classifier.tree.subtree_ends.item(node))
    return np.arange(start, end)


def _estimate_unrecorded_fraction(
    classifier: Classifier, result: SearchResult, clusters: Int64Array, rank: str
) -> float:
    """Return the probability that a taxon with no record of the query's region has none at all.

    By Good and Turing's estimate, the taxa of ``rank`` that lack the region are together as
    frequent as those that have it in one of ``clusters``. The taxa whose records are all of other
    regions account for part of that frequency.
    """
    tree, lengths = classifier.tree, classifier.clusters.max_lengths
    for start, end in result.excluded.cluster_ranges.tolist():
        clusters = clusters[(clusters < start) | (clusters >= end)]
    is_untested = lengths[clusters] < _MIN_GENOME_BASES
    is_untested &= ~np.isin(clusters, result.clusters, kind="table")
    if not (untested := is_untested.nonzero()[0]).size:
        return 1.0
    hashes = classifier.clusters.content_hashes[clusters[untested]]
    sample = untested[np.argsort(hashes)[:MAX_COVERAGE_SAMPLE_SIZE]]
    rows = result.find_representative_rows(clusters[sample])
    bit_scores = align_ungapped(result.query.seed_index, classifier.sequences.buffers, rows)[1]
    if bit_scores.min() >= MIN_HOMOLOGY_BITS:
        return 1.0
    leaves = classifier.clusters.leaf_nodes[clusters]
    taxa = tabulate_ancestors(leaves, tree.parents, tree.ranks)[:, RANKS.index(rank)]
    is_covering = ~is_untested
    is_covering[sample] = bit_scores >= MIN_HOMOLOGY_BITS
    covering_taxa = np.append(taxa[is_covering], NO_NODE)
    uncovered_count = np.isin(taxa[sample], covering_taxa, invert=True).mean() * len(untested)
    singleton_count = np.count_nonzero(np.unique_counts(taxa).counts == 1) + _SINGLETON_PSEUDOCOUNT
    return float(singleton_count / (singleton_count + uncovered_count))
