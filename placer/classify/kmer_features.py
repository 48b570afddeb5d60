"""Compute KMER_FEATURES: what the k-mer scores of all clusters say about each candidate taxon."""

import numpy as np

from placer.models.features import KMER_FEATURES
from placer.native.bits import select_top_indices
from placer.native.jit import jit_kernel
from placer.search.ranking import KMER_SCORE_PSEUDOCOUNT
from placer.sequence.arrays import BoolArray, Float64Array, Int64Array

# The model was fitted with these values, so changing one requires a refit.
SAMPLED_LCA_DEPTH_COUNT = 5
"""The deepest LCA depths each add representatives, so that an outgroup is always compared."""
VOTING_CLUSTER_COUNT = 30
"""The clusters with the best k-mer scores, which vote for or against each taxon."""
_VOTE_PSEUDOCOUNT = 0.03
"""Added to both sides of a vote, in which the best cluster has the weight 1."""

_BEST, _RANDOM, _REPRESENTATIVES_PER_DEPTH = 0, 2, 3
"""The representatives of an LCA depth: the best two by k-mer score, then one chosen by hash."""
_KMER_FEATURE_COUNT = len(KMER_FEATURES)


@jit_kernel()
def compute_kmer_features(
    clusters: Int64Array,
    scores: Float64Array,
    lca_depths: Int64Array,
    is_diverging: BoolArray,
    cluster_counts: Int64Array,
    content_hashes: Int64Array,
) -> tuple[Float64Array, Int64Array]:
    """Return KMER_FEATURES for each taxon, and representative clusters in descending score order.

    ``scores``, ``lca_depths`` and ``is_diverging`` follow ``clusters``. ``cluster_counts`` is that
    of a CandidateLineage, and ``content_hashes`` has an entry for every reference cluster.
    """
    depth_count = len(cluster_counts)
    diverging = np.empty((depth_count, _REPRESENTATIVES_PER_DEPTH), np.int64)  # into clusters
    diverging.fill(-1)
    max_scores, score_sums = np.zeros(depth_count), np.zeros(depth_count)
    for index in range(len(clusters)):
        lca_depth = lca_depths[index]
        max_scores[lca_depth] = max(max_scores[lca_depth], scores[index])
        score_sums[lca_depth] += scores[index]
        if is_diverging[index]:
            new = index
            for slot in range(_RANDOM):  # insertion sort; the lower cluster wins a tie
                old = diverging[lca_depth, slot]
                if old < 0 or (scores[new], clusters[old]) > (scores[old], clusters[new]):
                    diverging[lca_depth, slot], new = new, old
                if new < 0:
                    break
            old = diverging[lca_depth, _RANDOM]
            if old < 0 or content_hashes[clusters[index]] < content_hashes[clusters[old]]:
                diverging[lca_depth, _RANDOM] = index

    voters = select_top_indices(scores, clusters, VOTING_CLUSTER_COUNT)
    features = np.empty((depth_count - 1, _KMER_FEATURE_COUNT))
    for depth in range(depth_count - 1):
        member_score = outgroup_score = member_sum = total = 0.0
        for lca_depth in range(depth_count):
            total += score_sums[lca_depth]
            if lca_depth > depth:
                member_score = max(member_score, max_scores[lca_depth])
                member_sum += score_sums[lca_depth]
            elif diverging[lca_depth, _BEST] >= 0:
                outgroup_score = max(outgroup_score, scores[diverging[lca_depth, _BEST]])
        member_score += KMER_SCORE_PSEUDOCOUNT
        outgroup_score += KMER_SCORE_PSEUDOCOUNT
        mean_member_score = member_sum / cluster_counts[depth + 1] + KMER_SCORE_PSEUDOCOUNT
        mean_reference_score = total / cluster_counts[0] + KMER_SCORE_PSEUDOCOUNT
        is_proper_subset = cluster_counts[depth + 1] < cluster_counts[0]
        values = (
            np.log(member_score),
            is_proper_subset * np.log(member_score / outgroup_score),
            np.log(mean_member_score / member_score),
            np.log(mean_reference_score / member_score),
            _compute_vote_log_odds(scores, lca_depths, is_diverging, voters, depth, 2),
            _compute_vote_log_odds(scores, lca_depths, is_diverging, voters, depth, 8),
        )
        for column, value in enumerate(values):
            features[depth, column] = value
    return features, _list_representatives(clusters, scores, diverging)


@jit_kernel()
def _compute_vote_log_odds(
    scores: Float64Array,
    lca_depths: Int64Array,
    is_diverging: BoolArray,
    voters: Int64Array,
    depth: int,
    power: int,
) -> float:
    """Return the log ratio of member to outgroup votes for the taxon at ``depth``.

    ``voters`` index the other arrays, best first. Each weighs its relative score to the ``power``.
    """
    member_votes = outgroup_votes = _VOTE_PSEUDOCOUNT
    for voter in voters:
        weight = (scores[voter] / scores[voters[0]]) ** power
        member_votes += weight * (lca_depths[voter] > depth)
        outgroup_votes += weight * (lca_depths[voter] <= depth and is_diverging[voter])
    return np.log(member_votes / outgroup_votes)


@jit_kernel(inline="always")
def _list_representatives(
    clusters: Int64Array, scores: Float64Array, diverging: Int64Array
) -> Int64Array:
    """Return the clusters that the deepest non-empty rows of ``diverging`` index, best first."""
    capacity = _REPRESENTATIVES_PER_DEPTH * SAMPLED_LCA_DEPTH_COUNT
    selected_scores, selected, count = np.zeros(capacity), np.zeros(capacity, np.int64), 0
    for lca_depth in range(len(diverging) - 1, -1, -1):
        best = diverging[lca_depth, _BEST]
        if best >= 0 and count < capacity:
            for slot in range(_REPRESENTATIVES_PER_DEPTH):
                index = diverging[lca_depth, slot] if diverging[lca_depth, slot] >= 0 else best
                selected_scores[count], selected[count] = scores[index], clusters[index]
                count += 1
    representatives = select_top_indices(selected_scores, selected, capacity)
    for index in range(len(representatives)):
        representatives[index] = selected[representatives[index]]
    return representatives
