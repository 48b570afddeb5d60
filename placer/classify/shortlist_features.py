"""Compute SHORTLIST_FEATURES: what all of a query's aligned hits say about each candidate taxon."""

import numpy as np

from placer.models.features import SHORTLIST_FEATURES
from placer.native.jit import jit_kernel
from placer.search.ranking import RANKING_FEATURES
from placer.sequence.arrays import BoolArray, Float64Array, Int64Array
from placer.taxonomy.tree import NO_NODE, UNRANKED

# The model was fitted with these values, so changing one requires a refit.
_MASS_PSEUDOCOUNT = 0.003
"""Added to a sum of ranking probabilities before taking its logarithm."""
_MAX_DISTANCE = 1.0
"""The weighted distance that is imputed where there is no hit to measure one to."""
_KRIGING_WEIGHT = RANKING_FEATURES.index("kriging_weight")
_TRANSVERSION_KRIGING_WEIGHT = RANKING_FEATURES.index("transversion_kriging_weight")
_FEATURE_COUNT = len(SHORTLIST_FEATURES)
_PRECEDENT_COLUMN = SHORTLIST_FEATURES.index("precedents.log_same_taxon_count")


@jit_kernel()
def compute_shortlist_features(
    distances: Float64Array,
    ranking_features: Float64Array,
    ranking_scores: Float64Array,
    ancestors: Int64Array,
    lca_depths: Int64Array,
    is_diverging: BoolArray,
    ranks: Int64Array,
    pseudocount: float,
) -> Float64Array:
    """Return SHORTLIST_FEATURES for each taxon of a candidate lineage with these ``ranks``.

    The first four arguments are those fields of a SearchResult, with ``weighted_distances`` as
    ``distances``. ``lca_depths`` and ``is_diverging`` relate each hit to the lineage, as
    candidate_lineage.py defines. ``pseudocount`` is added to a distance before its logarithm.
    """
    hit_count = len(ranking_scores)
    max_score, total_mass, masses = -np.inf, 0.0, np.empty(hit_count)
    for hit in range(hit_count):
        max_score = max(max_score, ranking_scores[hit])
    min_distance, interpolated_distance, internal_distance = _MAX_DISTANCE, 0.0, 0.0
    for hit in range(hit_count):
        masses[hit] = np.exp(ranking_scores[hit] - max_score)
        total_mass += masses[hit]
        weight = ranking_features[hit, _KRIGING_WEIGHT]
        min_distance = min(min_distance, distances[0, hit + 1])
        interpolated_distance += weight * distances[0, hit + 1]
        for other in range(hit):
            other_weight = ranking_features[other, _KRIGING_WEIGHT]
            internal_distance += weight * other_weight * distances[hit + 1, other + 1]
    branch_length = max(0.0, interpolated_distance - internal_distance)

    features = np.zeros((len(ranks), _FEATURE_COUNT))
    for depth in range(len(ranks)):
        member_weight = transversion_weight = parent_weight = member_count = 0.0
        member_mass = outgroup_mass = sibling_mass = _MASS_PSEUDOCOUNT
        member_distance = outgroup_distance = _MAX_DISTANCE
        for hit in range(hit_count):
            lca_depth, mass = lca_depths[hit], masses[hit] / total_mass
            parent_weight += ranking_features[hit, _KRIGING_WEIGHT] * (lca_depth >= depth)
            if lca_depth > depth:
                member_weight += ranking_features[hit, _KRIGING_WEIGHT]
                transversion_weight += ranking_features[hit, _TRANSVERSION_KRIGING_WEIGHT]
                member_count += 1
                member_mass += mass
                member_distance = min(member_distance, distances[0, hit + 1])
            elif is_diverging[hit]:
                outgroup_mass += mass
                sibling_mass += mass * (lca_depth == depth)
                outgroup_distance = min(outgroup_distance, distances[0, hit + 1])
        values = (
            np.log(hit_count),
            np.log(min_distance + pseudocount),
            np.log(branch_length + pseudocount),
            member_weight,
            transversion_weight,
            parent_weight,
            member_count / hit_count,
            np.log(member_mass / outgroup_mass),
            np.log(sibling_mass),
            np.log(member_distance + pseudocount),
            np.log((outgroup_distance + pseudocount) / (member_distance + pseudocount)),
        )
        for column, value in enumerate(values):
            features[depth, column] = value
        if ranks[depth] != UNRANKED:
            _fill_precedent_features(
                features[depth], distances, ancestors, ranks[depth], member_distance, pseudocount
            )
    return features


@jit_kernel()
def _fill_precedent_features(
    row: Float64Array,
    distances: Float64Array,
    ancestors: Int64Array,
    rank: int,
    query_distance: float,
    pseudocount: float,
) -> None:
    """Write the features that treat each hit as a query among the others, at ``rank``, to ``row``.

    They compare ``query_distance``, from the query to the candidate taxon, with each hit's distance
    to the nearest other member of its own taxon and to the nearest member of another.
    """
    same_count = further_count = same_log_sum = 0.0
    different_count = nearer_count = different_log_sum = 0.0
    for hit in range(len(ancestors)):
        taxon, same_distance, different_distance = ancestors[hit, rank], np.inf, np.inf
        for other in range(len(ancestors) * (taxon != NO_NODE)):
            distance = distances[hit + 1, other + 1]
            if ancestors[other, rank] == taxon:
                same_distance = min(same_distance, distance if other != hit else np.inf)
            elif ancestors[other, rank] != NO_NODE:
                different_distance = min(different_distance, distance)
        if same_distance < np.inf:
            same_count += 1
            further_count += same_distance >= query_distance
            same_log_sum += np.log((same_distance + pseudocount) / (query_distance + pseudocount))
        if different_distance < np.inf:
            different_count += 1
            nearer_count += different_distance <= query_distance
            different_log_sum += np.log(
                (different_distance + pseudocount) / (query_distance + pseudocount)
            )
    values = (
        np.log1p(same_count),
        np.log((further_count + 0.5) / (same_count - further_count + 0.5)),
        same_log_sum / max(same_count, 1.0),
        np.log1p(different_count),
        np.log((nearer_count + 0.5) / (different_count - nearer_count + 0.5)),
        different_log_sum / max(different_count, 1.0),
    )
    for column, value in enumerate(values):
        row[_PRECEDENT_COLUMN + column] = value
