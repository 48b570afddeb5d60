"""Compute ALIGNMENT_FEATURES from the distances among a query, its hits and their outgroups."""

import numpy as np

from placer.align.ungapped import (
    COMPARED_FRACTION,
    P_DISTANCE,
    TRANSVERSION_FRACTION,
)
from placer.models.features import ALIGNMENT_FEATURES
from placer.native.jit import jit_kernel
from placer.search.ranking import compute_divergence
from placer.sequence.arrays import BoolArray, Float64Array, Int64Array
from placer.taxonomy.tree import NO_NODE, SPECIES, UNRANKED

# The model was fitted with these values, so changing one requires a refit.
_COMBINED_DISTANCE_PSEUDOCOUNT = 2e-3
"""Differences per base added likewise to the sum of the p-distance and the transversions."""
_MIN_LOG_LENGTH_RATIO, _MAX_LOG_LENGTH_RATIO = -5.0, 0.5
"""The range to which log_query_to_member_length is clipped."""
_EXTREME_LOG_RATIO = 2.0
"""The initial value of a minimum over log ratios. A maximum starts at its negative."""
_SIMILAR_LOG_RATIO_SD = 0.12
"""The width, in log distance, of the Gaussian kernel that counts similarly distant pairs."""

# Array layouts
_COMBINED_DISTANCE = 2
"""Follows P_DISTANCE and TRANSVERSION_FRACTION in the table of log distances."""
_ALIGNMENT_FEATURE_COUNT = len(ALIGNMENT_FEATURES)
_METRIC_COLUMNS = (
    ALIGNMENT_FEATURES.index("p_distance.log_query_member"),
    ALIGNMENT_FEATURES.index("transversions.log_query_member"),
)
_PAIR_COLUMNS = (
    ALIGNMENT_FEATURES.index("same_taxon_pairs.log_similar_count"),
    ALIGNMENT_FEATURES.index("different_taxon_pairs.log_similar_count"),
)
_SIMILAR_COUNT, _PRECEDENT_COUNT, _MAX_PRECEDENT_MARGIN, _MEAN_LOG_RATIO = range(4)
"""Offsets from each of _PAIR_COLUMNS."""


@jit_kernel()
def compute_alignment_features(
    distances: Float64Array,
    lengths: Int64Array,
    ancestors: Int64Array,
    lca_depths: Int64Array,
    is_diverging: BoolArray,
    ranks: Int64Array,
    query_length: int,
    gc_fraction: float,
    pseudocount: float,
) -> Float64Array:
    """Return ALIGNMENT_FEATURES for each taxon of a lineage with these ``ranks``.

    ``lengths`` and ``ancestors`` have an entry for each hit, best first. ``distances``,
    ``lca_depths`` and ``is_diverging`` number the hits from 1, after the query. A missing outgroup
    or sister is 0.
    """
    size = len(lengths) + 1
    log_distances = np.empty((3, size, size))
    for hit in range(size):
        for other in range(hit):
            p_distance = distances[P_DISTANCE, hit, other]
            transversions = distances[TRANSVERSION_FRACTION, hit, other]
            combined = p_distance + transversions + _COMBINED_DISTANCE_PSEUDOCOUNT
            metrics = p_distance + pseudocount, transversions + pseudocount, combined
            for metric, value in enumerate(metrics):
                log_distances[metric, hit, other] = log_distances[metric, other, hit] = np.log(
                    value
                )

    features = np.zeros((len(ranks), _ALIGNMENT_FEATURE_COUNT))
    similarities, previous_member = np.empty((size, size)), 0
    for depth in range(len(ranks)):
        row = features[depth]
        member = outgroup = sister = 0
        outgroup_divergence = 1.0
        for hit in range(size - 1, 0, -1):
            member = hit if lca_depths[hit] > depth else member
            if is_diverging[hit] and lca_depths[hit] <= depth:
                outgroup = hit
                divergence = compute_divergence(distances, hit, lengths[hit - 1], query_length)
                outgroup_divergence = min(outgroup_divergence, divergence)
        # Under the lowest taxon, every other species is a sister.
        for hit in range(size - 1, 0, -1):
            if is_diverging[hit] and lca_depths[hit] == depth + 1 and hit != member:
                sister = hit
        member_divergence = compute_divergence(distances, member, lengths[member - 1], query_length)
        log_length_ratio = np.log(query_length / lengths[member - 1])
        general_features = (
            np.log(query_length),
            min(_MAX_LOG_LENGTH_RATIO, max(_MIN_LOG_LENGTH_RATIO, log_length_ratio)),
            gc_fraction,
            distances[COMPARED_FRACTION, 0, member],
            np.log(member_divergence + pseudocount),
            np.log(max(outgroup_divergence - member_divergence, 0.0) + pseudocount),
            1.0 if outgroup else 0.0,
            distances[COMPARED_FRACTION, 0, outgroup] * (outgroup > 0),
            1.0 if sister else 0.0,
            distances[COMPARED_FRACTION, 0, sister] * (sister > 0),
        )
        for column, value in enumerate(general_features):
            row[column] = value
        for metric in (P_DISTANCE, TRANSVERSION_FRACTION):
            _fill_metric_features(
                row[_METRIC_COLUMNS[metric] :],
                distances[metric],
                log_distances[metric],
                lca_depths,
                is_diverging,
                depth,
                (member, outgroup, sister),
            )
        log_combined = log_distances[_COMBINED_DISTANCE]
        if member != previous_member:
            for hit in range(2, size):
                for other in range(1, hit):
                    log_ratio = log_combined[hit, other] - log_combined[0, member]
                    similarities[hit, other] = np.exp(
                        -((log_ratio / _SIMILAR_LOG_RATIO_SD) ** 2) / 2
                    )
        previous_member = member
        _fill_pair_features(
            row, log_combined, similarities, lca_depths, ancestors, depth, ranks[depth], member
        )
    return features


@jit_kernel()
def _fill_metric_features(
    output: Float64Array,
    distances: Float64Array,
    log_distances: Float64Array,
    lca_depths: Int64Array,
    is_diverging: BoolArray,
    depth: int,
    hits: tuple[int, int, int],
) -> None:
    """Write one metric's 12 features for the taxon at ``depth`` to the start of ``output``.

    ``distances`` and ``log_distances`` are square. ``hits`` are the member, outgroup and sister.
    """
    member, outgroup, sister = hits
    log_query_member = log_distances[0, member]
    max_member_sister = -_EXTREME_LOG_RATIO
    min_member_outgroup = min_query_outgroup = _EXTREME_LOG_RATIO
    for hit in range(1, len(distances)):
        query_log_ratio = log_distances[0, hit] - log_query_member
        member_log_ratio = log_distances[member, hit] - log_query_member
        if is_diverging[hit] and lca_depths[hit] == depth + 1 and hit != member:
            max_member_sister = max(max_member_sister, member_log_ratio)
        elif is_diverging[hit] and lca_depths[hit] <= depth:
            min_member_outgroup = min(min_member_outgroup, member_log_ratio)
            min_query_outgroup = min(min_query_outgroup, query_log_ratio)
    values = log_query_member, max_member_sister, min_member_outgroup, min_query_outgroup
    for column, value in enumerate(values):
        output[column] = value
    start = 0
    for hit in (outgroup, sister):
        start += len(values)
        if hit:
            query_log_ratio = log_distances[0, hit] - log_query_member
            member_log_ratio = log_distances[member, hit] - log_query_member
            stem_length = distances[0, hit] + distances[member, hit] - distances[0, member]
            query_minus_member = distances[0, hit] - distances[member, hit]
            values = query_log_ratio, member_log_ratio, stem_length, query_minus_member
            for column, value in enumerate(values):
                output[start + column] = value


@jit_kernel()
def _fill_pair_features(
    row: Float64Array,
    log_distances: Float64Array,
    similarities: Float64Array,
    lca_depths: Int64Array,
    ancestors: Int64Array,
    depth: int,
    rank: int,
    member: int,
) -> None:
    """Write the pair features of the taxon at ``depth`` and ``rank`` to their zeros in ``row``.

    They show how taxonomists classified nearby pairs of species that are as far apart as the query
    and ``member``. Bird genera are younger than beetle genera, and only such pairs say by how
    much. ``similarities`` weights each pair by how close its distance is to the query's.
    """
    pair_counts = np.zeros(2)
    for start in _PAIR_COLUMNS:
        row[start + _MAX_PRECEDENT_MARGIN] = -_EXTREME_LOG_RATIO
    for hit in range(2, len(log_distances)):
        for other in range(1, hit):
            if rank == UNRANKED:
                is_labelled, is_split = min(lca_depths[hit], lca_depths[other]) > depth, 0
            else:
                node, other_node = ancestors[hit - 1, rank], ancestors[other - 1, rank]
                is_labelled, is_split = min(node, other_node) != NO_NODE, int(node != other_node)
            species = ancestors[hit - 1, SPECIES]
            if is_labelled and (species == NO_NODE or species != ancestors[other - 1, SPECIES]):
                log_ratio = log_distances[hit, other] - log_distances[0, member]
                start, margin = _PAIR_COLUMNS[is_split], (1 - 2 * is_split) * log_ratio
                pair_counts[is_split] += 1
                row[start + _SIMILAR_COUNT] += similarities[hit, other]
                row[start + _PRECEDENT_COUNT] += margin > 0
                row[start + _MAX_PRECEDENT_MARGIN] = max(row[start + _MAX_PRECEDENT_MARGIN], margin)
                row[start + _MEAN_LOG_RATIO] += log_ratio
    for is_split, start in enumerate(_PAIR_COLUMNS):
        row[start + _SIMILAR_COUNT] = np.log1p(row[start + _SIMILAR_COUNT])
        row[start + _PRECEDENT_COUNT] = np.log1p(row[start + _PRECEDENT_COUNT])
        row[start + _MEAN_LOG_RATIO] /= max(pair_counts[is_split], 1.0)
