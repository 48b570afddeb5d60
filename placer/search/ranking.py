"""Compute the features that rank a query's hits, from their alignment and their taxa.

Ordinary kriging interpolates the query from all its hits at once. It discounts redundant hits and
allows for long branches, so the summed weight of a taxon's hits predicts the query's taxon better
than the nearest hit does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.site_weights import compute_weighted_distances
from placer.align.ungapped import (
    COMPARED_FRACTION,
    P_DISTANCE,
    TRANSVERSION_FRACTION,
    QueryAnchoredAlignment,
)
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.packed import BitPlanes
from placer.sequence.records import RANKS
from placer.taxonomy.tree import NO_NODE, SPECIES, UNRANKED, Tree

# The models were fitted with these values, so changing one requires a refit.
KMER_SCORE_PSEUDOCOUNT = 1e-4
"""Added to a k-mer score (0 to 1) before taking its logarithm."""
KRIGING_RANGE = 4.0
"""The distance at which covariance falls by a factor of e, in mean distances among the hits."""
KRIGING_NUGGET = 0.05
"""The variance, in the same unit, that is added to each hit so that identical ones share weight."""
MAX_KRIGING_WEIGHT = 2.0
"""Hits that overlap only in part can make the system nearly singular, so weights are clipped."""
SHORT_QUERY_BASES = 650
"""The length of a COI barcode. Up to it, only the ranking weights for short queries apply."""
_DISTANCE_PSEUDOCOUNT = 1e-4
"""Differences per base added to the mean distance, which is 0 if all hits are identical."""
_VOTE_POWER, _VOTE_PSEUDOCOUNT = 4, 0.02
"""A hit's vote is this power of its k-mer score. The pseudocount is a fraction of all votes."""

_SUPPORT_RANKS = ("genus", "family", "order", "class")
_HIT_FEATURES = (
    "log_kmer_score",
    "compared_fraction",
    "log_divergence",
    "transversions",
    "long_branch_excess",  # mean transversion distance to the other hits, less that to the query
    "log_weighted_distance",
    "log_weighted_transversions",
    "relative_weighted_distance",  # this and the next are over the mean distance of all pairs
    "relative_mean_distance_to_hits",
    "kriging_weight",
    "transversion_kriging_weight",
)
_SUPPORT_FEATURES = ("kriging_weight", "transversion_kriging_weight", "log_hit_count", "log_votes")
RANKING_FEATURES = (
    *_HIT_FEATURES,
    *(f"{rank}.{name}" for rank in _SUPPORT_RANKS for name in _SUPPORT_FEATURES),
)
"""Features of a hit itself, then sums over the hits that share its taxon at each rank."""
_HIT_FEATURE_COUNT, _SUPPORT_FEATURE_COUNT = len(_HIT_FEATURES), len(_SUPPORT_FEATURES)
_FEATURE_COUNT = len(RANKING_FEATURES)
_SUPPORT_RANK_INDICES = tuple(map(RANKS.index, _SUPPORT_RANKS))


class HitComparison(NamedTuple):
    """The comparison of a query with n hits, and of those hits with each other."""

    features: Float64Array
    """Shape (n, RANKING_FEATURES)."""
    weighted_distances: Float64Array
    """Shape (n + 1, n + 1), with the query at 0: weighted mismatches plus transversions."""
    ancestors: Int64Array
    """Shape (n, RANKS), from ``tabulate_ancestors``."""


def compare_hits(
    query: BitPlanes,
    query_length: int,
    alignment: QueryAnchoredAlignment,
    distances: Float64Array,
    kmer_scores: Float64Array,
    lengths: Int64Array,
    leaves: Int64Array,
    tree: Tree,
) -> HitComparison:
    """Return the comparison of ``query`` with the hits in ``alignment``.

    ``distances`` is from ``compute_pairwise_distances``. ``kmer_scores``, ``lengths`` (in bases)
    and ``leaves`` (nodes of ``tree``) have an entry for each hit.
    """
    weighted = compute_weighted_distances(query, alignment, distances)
    ancestors = tabulate_ancestors(leaves, tree.parents, tree.ranks)
    features, combined = _compute_features(
        distances, weighted, kmer_scores, lengths, ancestors, query_length
    )
    return HitComparison(features, combined, ancestors)


@jit_kernel()
def _compute_features(
    distances: Float64Array,
    weighted: Float64Array,
    kmer_scores: Float64Array,
    lengths: Int64Array,
    ancestors: Int64Array,
    query_length: int,
) -> tuple[Float64Array, Float64Array]:
    """Return the first two fields of a HitComparison; see ``compare_hits`` for the parameters."""
    metrics = _combine_metrics(weighted, distances, lengths, query_length)
    features = _compute_hit_features(
        distances, weighted, metrics[0], kmer_scores, lengths, query_length
    )
    _fill_support_features(features, solve_kriging(metrics), kmer_scores, ancestors)
    return features, metrics[0]


def blend_by_length(query_length: int) -> Float64Array:
    """Return the fractions of the ranking weights for short and for long queries that apply.

    >>> blend_by_length(400).tolist(), blend_by_length(2600).tolist()
    ([1.0, 0.0], [0.25, 0.75])
    """
    shortness = min(1.0, SHORT_QUERY_BASES / query_length)
    return np.array([shortness, 1 - shortness])


@jit_kernel()
def solve_kriging(distances: Float64Array) -> Float64Array:
    """Return the ordinary kriging weights of n hits, which sum to 1: shape (metrics, n).

    ``distances`` has shape (metrics, n + 1, n + 1), with the query at index 0.

    >>> positions = np.array([0.0, -1.0, 1.0, 1.0])
    >>> solve_kriging(abs(positions - positions[:, None])[None]).round(1).tolist()
    [[0.5, 0.3, 0.3]]
    """
    count = distances.shape[1] - 1
    weights = np.empty((len(distances), count))
    # The hits' equations, and then the constraint on the sum. The right-hand side comes last.
    system = np.empty((count + 1, count + 2))
    for metric in range(len(distances)):
        scale = KRIGING_RANGE * _compute_mean_distance(distances[metric])
        for hit in range(count):
            row = distances[metric, hit + 1]
            system[hit, hit] = KRIGING_RANGE + KRIGING_NUGGET
            for other in range(hit + 1, count):
                system[hit, other] = KRIGING_RANGE * np.exp(-row[other + 1] / scale)
            system[hit, count], system[hit, count + 1] = (
                1.0,
                KRIGING_RANGE * np.exp(-row[0] / scale),
            )
        system[count, count], system[count, count + 1] = 0.0, 1.0
        _solve_symmetric(system)
        for hit in range(count):
            weights[metric, hit] = system[hit, count + 1]
    return weights


@jit_kernel(fastmath={"contract"})
def _solve_symmetric(system: Float64Array) -> None:
    """Replace the last column of the augmented matrix ``system`` by its solution.

    Only the upper triangle is read. This is Gaussian elimination without pivoting, which suits a
    covariance matrix and, at this size, is several times faster than a call of LAPACK.
    """
    size = len(system)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(np.uint64(row), np.uint64(size + 1)):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size - 1, -1, -1):
        system[row, size] /= system[row, row]
        for other in range(row):
            system[other, size] -= system[other, row] * system[row, size]


@jit_kernel()
def _compute_mean_distance(distances: Float64Array) -> float:
    """Return the mean of the square matrix ``distances``, plus _DISTANCE_PSEUDOCOUNT."""
    total = 0.0
    for row in range(len(distances)):
        for other in range(row):
            total += distances[row, other]
    return 2 * total / len(distances) ** 2 + _DISTANCE_PSEUDOCOUNT


@jit_kernel()
def tabulate_ancestors(
    leaves: Int64Array, parents: NDArray[np.int32], ranks: NDArray[np.int8]
) -> Int64Array:
    """Return the ancestor of each of ``leaves`` at each rank, or NO_NODE: (leaves, RANKS)."""
    ancestors = np.empty((len(leaves), SPECIES + 1), np.int64)
    for index in range(len(leaves)):
        for rank in range(SPECIES + 1):
            ancestors[index, rank] = NO_NODE
        node = leaves[index]
        while node != NO_NODE:
            if ranks[node] != UNRANKED:
                ancestors[index, ranks[node]] = node
            node = parents[node]
    return ancestors


@jit_kernel(inline="always")
def compute_divergence(
    distances: Float64Array, index: int, reference_length: int, query_length: int
) -> float:
    """Return the p-distance from the query to a reference, plus a penalty for unaligned bases.

    ``distances`` is from ``compute_pairwise_distances``, with the query at 0 and the reference at
    ``index``. A reference is not penalized for being shorter than the query.
    """
    max_compared = min(1.0, reference_length / query_length)
    unaligned = max(0.0, 1 - distances[COMPARED_FRACTION, 0, index] / max_compared)
    return distances[P_DISTANCE, 0, index] + unaligned**2 / 2


@jit_kernel()
def _combine_metrics(
    weighted: Float64Array, distances: Float64Array, lengths: Int64Array, query_length: int
) -> Float64Array:
    """Return the two metrics for kriging: the sum of both ``weighted`` ones, and transversions.

    A pair is also charged half of the larger of its two penalties for unaligned bases.
    """
    size = len(lengths) + 1
    penalties, metrics = np.zeros(size), np.zeros((2, size, size))
    for hit in range(1, size):
        divergence = compute_divergence(distances, hit, lengths[hit - 1], query_length)
        penalties[hit] = (divergence - distances[P_DISTANCE, 0, hit]) / 2
        for other in range(hit):
            penalty = max(penalties[hit], penalties[other])
            total = weighted[P_DISTANCE, hit, other] + weighted[TRANSVERSION_FRACTION, hit, other]
            metrics[0, hit, other] = metrics[0, other, hit] = total + penalty
            transversions = distances[TRANSVERSION_FRACTION, hit, other]
            metrics[1, hit, other] = metrics[1, other, hit] = transversions + penalty
    return metrics


@jit_kernel()
def _compute_hit_features(
    distances: Float64Array,
    weighted: Float64Array,
    combined: Float64Array,
    kmer_scores: Float64Array,
    lengths: Int64Array,
    query_length: int,
) -> Float64Array:
    """Return RANKING_FEATURES for each hit, with those from kriging_weight onwards left at 0.

    ``distances``, ``weighted`` and ``combined`` have the query at index 0, and hit i at i + 1.
    """
    hit_count, pseudocount = len(kmer_scores), 1 / query_length
    features, mean_distance = (
        np.zeros((hit_count, _FEATURE_COUNT)),
        _compute_mean_distance(combined),
    )
    for hit in range(1, hit_count + 1):
        transversion_sum = distance_sum = 0.0
        for other in range(1, hit_count + 1):
            transversion_sum += distances[TRANSVERSION_FRACTION, hit, other]
            distance_sum += combined[hit, other]
        transversions = distances[TRANSVERSION_FRACTION, 0, hit]
        values = (
            np.log(kmer_scores[hit - 1] + KMER_SCORE_PSEUDOCOUNT),
            distances[COMPARED_FRACTION, 0, hit],
            np.log(
                compute_divergence(distances, hit, lengths[hit - 1], query_length) + pseudocount
            ),
            transversions,
            transversion_sum / hit_count - transversions,
            np.log(combined[0, hit] + pseudocount),
            np.log(weighted[TRANSVERSION_FRACTION, 0, hit] + pseudocount),
            combined[0, hit] / mean_distance,
            distance_sum / hit_count / mean_distance,
        )
        for column, value in enumerate(values):
            features[hit - 1, column] = value
    return features


@jit_kernel()
def _fill_support_features(
    features: Float64Array, weights: Float64Array, kmer_scores: Float64Array, ancestors: Int64Array
) -> None:
    """Write the columns of ``features`` from kriging_weight onwards. ``weights``: (2, hits).

    At a rank that its lineage lacks, a hit is grouped as it is at the next lower rank.
    """
    hit_count, first_column = len(kmer_scores), _HIT_FEATURE_COUNT - 2
    groups, votes, vote_sum = np.empty(hit_count, np.int64), np.empty(hit_count), 0.0
    for hit in range(hit_count):
        groups[hit] = NO_NODE - 1 - hit
        votes[hit] = (kmer_scores[hit] + KMER_SCORE_PSEUDOCOUNT) ** _VOTE_POWER
        vote_sum += votes[hit]
        for metric in range(2):
            weight = min(MAX_KRIGING_WEIGHT, max(-MAX_KRIGING_WEIGHT, weights[metric, hit]))
            features[hit, first_column + metric] = weight
    members, filled_rank_counts = np.empty(hit_count, np.int64), np.zeros(hit_count, np.int64)
    for index, rank in enumerate(_SUPPORT_RANK_INDICES):
        for hit in range(hit_count):
            if ancestors[hit, rank] != NO_NODE:
                groups[hit] = ancestors[hit, rank]
        start = _HIT_FEATURE_COUNT + _SUPPORT_FEATURE_COUNT * index
        for hit in range(hit_count):
            if filled_rank_counts[hit] > index:
                continue
            weight_sum = transversion_weight_sum = member_votes = 0.0
            member_count = 0
            for other in range(hit, hit_count):
                members[member_count] = other
                member_count += groups[other] == groups[hit]
            for member in members[:member_count]:
                weight_sum += features[member, first_column]
                transversion_weight_sum += features[member, first_column + 1]
                member_votes += votes[member]
            log_votes = np.log(member_votes / vote_sum + _VOTE_PSEUDOCOUNT)
            values = weight_sum, transversion_weight_sum, np.log(member_count), log_votes
            for member in members[:member_count]:
                filled_rank_counts[member] += 1
                for column, value in enumerate(values):
                    features[member, start + column] = value
