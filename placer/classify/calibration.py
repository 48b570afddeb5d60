"""Calibrate the taxon model for one reference, by classifying its records with clades held out."""

from collections.abc import Sequence
from itertools import compress, repeat
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from placer.classify.classifier import Classifier
from placer.classify.identify import choose_anchor
from placer.classify.taxon_features import compute_taxon_features
from placer.models.network import apply_sigmoid
from placer.parallel import map_in_threads
from placer.progress import Progress
from placer.search.clusters import ExcludedReferences, build_exclusions
from placer.search.hits import score_query
from placer.search.pipeline import search_references
from placer.search.query import Query
from placer.sequence.arrays import Float64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import RANKS
from placer.taxonomy.tree import GENUS, SPECIES

TRIAL_COUNT = 200
"""Clusters used as queries. A reference with fewer gets no corrections."""
MAX_TRIAL_BASES = 8000
"""Longer queries are truncated, since every change to a reference repeats the trials."""
HOLDOUT_RANK_PROBABILITIES = (0.0, 0.0, 0.003, 0.012, 0.035, 0.25, 0.30, 0.40)
"""The probability of excluding the query's taxon at each of RANKS: the prior on novelty."""
MAX_UNWEIGHTED_HOLDOUT_SIZE = 1
"""The clusters of a held-out clade of barcodes beyond which its weight falls, as a square root."""
CORRECTION_PRIOR_SD = 0.3
"""The standard deviation of the normal prior on each correction, in log odds."""
_NEWTON_ITERATION_COUNT = 20
_MAX_NEWTON_STEP = 0.5
"""In log odds. Clipping the steps keeps Newton's method from overshooting."""


def choose_holdout_rank(quantile: float) -> int:
    """Return the index in RANKS at ``quantile`` (0 to 1) of HOLDOUT_RANK_PROBABILITIES.

    >>> RANKS[choose_holdout_rank(0.5)]
    'genus'
    """
    return min(int(np.cumsum(HOLDOUT_RANK_PROBABILITIES).searchsorted(quantile, "right")), SPECIES)


def compute_holdout_weight(classifier: Classifier, excluded: ExcludedReferences) -> float:
    """Return the prior plausibility, up to 1, that a reference lacks the ``excluded`` clade.

    Barcode libraries are collected by survey, so they seldom lack a clade of many species, and a
    dense library seldom lacks anything above the species. Genomes are sampled by interest instead.
    """
    lengths = [classifier.clusters.max_lengths[start:end] for start, end in excluded.cluster_ranges]
    barcode_count = sum(int(np.count_nonzero(part < BARCODE_LIMIT_BASES)) for part in lengths)
    if 2 * barcode_count <= sum(map(len, lengths)):
        return 1.0
    return min(1.0, sqrt(MAX_UNWEIGHTED_HOLDOUT_SIZE / barcode_count))


def compare_lineages(expected: Sequence[object], predicted: Sequence[object]) -> list[bool]:
    """Return whether each ``predicted`` taxon is the ``expected`` one, up to the first mismatch.

    >>> compare_lineages(["Aves", "Corvidae", "Pica"], ["Aves", "Paridae", "Parus"])
    [True, False]
    """
    is_correct = [
        taxon == prediction for taxon, prediction in zip(expected, predicted, strict=False)
    ]
    return is_correct[: is_correct.index(False) + 1] if False in is_correct else is_correct


def fit_rank_corrections(
    classifier: Classifier,
    ids: Sequence[str],
    row_mask: NDArray[np.bool_] | None,
    threads: int | None,
    progress: Progress,
) -> Float64Array:
    """Return the maximum a posteriori ``Classifier.rank_corrections``.

    The queries are the first rows of clusters labelled to genus or species, within ``row_mask`` if
    given. Those whose ``ids`` have the lowest hashes are used, so that adding a record changes few.
    """
    clusters, tree = classifier.clusters, classifier.tree
    corrections = np.zeros(len(RANKS) + 1)
    rows = np.minimum.reduceat(
        clusters.rows, clusters.haplotype_offsets[clusters.cluster_offsets[:-1]]
    )
    rows = rows[np.append(tree.ranks, 0)[clusters.leaf_nodes] >= GENUS]
    rows = rows if row_mask is None else rows[row_mask[rows]]
    if len(rows) < TRIAL_COUNT:
        return corrections
    hashes = np.array(
        [xxh3_64_intdigest(ids[row].encode("utf-8", "replace")) for row in rows.tolist()], np.uint64
    )

    def run_trial(index: int) -> list[tuple[int, float, bool, float]]:
        quantile = hashes.item(index) % 1000 / 1000
        return _run_holdout_trial(classifier, rows.item(index), choose_holdout_rank(quantile))

    outcomes = []
    trials = map_in_threads(run_trial, np.argsort(hashes)[:TRIAL_COUNT], threads)
    for done, trial_outcomes in enumerate(trials, 1):
        outcomes += trial_outcomes
        progress("Calibrating", done, TRIAL_COUNT)
    ranks, log_odds, is_correct, weights = np.reshape(outcomes, (-1, 4)).T
    size, prior_variance = len(corrections), CORRECTION_PRIOR_SD**2
    ranks = ranks.astype(np.int64) % size  # UNRANKED goes last
    for _ in range(_NEWTON_ITERATION_COUNT):
        predicted = apply_sigmoid(log_odds + corrections[ranks])
        residuals, variances = is_correct - predicted, predicted * (1 - predicted)
        gradient = np.bincount(ranks, weights * residuals, size) - corrections / prior_variance
        curvature = np.bincount(ranks, weights * variances, size) + 1 / prior_variance
        corrections += np.clip(gradient / curvature, -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
    return corrections.round(3)


def _run_holdout_trial(
    classifier: Classifier, row: int, rank: int
) -> list[tuple[int, float, bool, float]]:
    """Classify ``row`` with its taxon at ``rank`` excluded, or its cluster if it has no such taxon.

    Return (rank, log odds, is correct, weight) for each scored taxon that does not hold the whole
    reference, down to the first incorrect one.
    """
    clusters, tree, model = classifier.clusters, classifier.tree, classifier.model
    path = tree.get_path(classifier.leaves.item(row))
    clade = [node for node in path if tree.ranks[node] >= rank][:1]
    excluded_rows = () if clade else clusters.get_cluster_rows(clusters.cluster_by_row[row])
    excluded = build_exclusions(clusters, tree, excluded_rows, clade)
    query = Query(classifier.sequences[row][:MAX_TRIAL_BASES], classifier.sequences)
    scores = score_query(query, classifier.search_index, excluded)
    result = search_references(
        query, classifier.search_index, scores, model.ranking_weights, excluded
    )
    if not result:
        return []
    lineage, features = compute_taxon_features(
        classifier, result, choose_anchor(classifier, result)
    )
    if not lineage.nodes:
        return []
    is_correct = compare_lineages(path, lineage.nodes)
    weights = repeat(compute_holdout_weight(classifier, excluded))
    log_odds = model.network.predict_log_odds(features)
    outcomes = zip(lineage.ranks, log_odds, is_correct, weights, strict=False)
    return list(compress(outcomes, lineage.cluster_counts[1:] < lineage.cluster_counts[0]))
