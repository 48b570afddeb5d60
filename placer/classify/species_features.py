"""The features that tell whether a query's species is in the reference, at any query length."""

from math import log, log1p

import numpy as np

from placer.classify.classifier import Classifier, cache_per_classifier
from placer.models.species import EVIDENCE_FEATURES, PriorFeatures
from placer.native.jit import jit_kernel
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences
from placer.search.haplotypes import HaplotypeScan
from placer.search.hits import MAX_CLOSE_DISTANCE, SearchResult
from placer.search.query import AlignmentSummary
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.taxonomy.ncbi_table import get_species_count
from placer.taxonomy.tree import FAMILY, GENUS, NO_NODE, SPECIES, Tree

# The model was fitted with these values, so changing one requires a refit.
MAX_TIE_DISTANCE = 0.005
"""Records within this many differences per base of the nearest are tied: 3 bases of a barcode."""
MAX_SUPPORT_RECORDS = 50
"""More records than this add no support to a species."""
DISTANCE_PSEUDOCOUNT = 5e-4
"""Added to a distance before it is a divisor or its logarithm is taken."""
_SATURATED_DISTANCE = 0.25
"""Differences per base at which distances are capped. A further record covers another region."""
_MAX_LOG_BARCODE_GAP = 2.0
"""A gap of more than about sevenfold is no further evidence."""
_FULL_BARCODE_BASES = 650


def compute_presence_features(
    classifier: Classifier, result: SearchResult, cluster: int, alignment: AlignmentSummary
) -> list[float]:
    """Return PRESENCE_FEATURES for the query of ``result``.

    ``alignment`` is to its nearest record, which is in ``cluster``.
    """
    columns, differences = max(alignment.columns, 1), alignment.differences
    distance = min(differences / columns, _SATURATED_DISTANCE)
    pseudocount = 1 / columns + DISTANCE_PSEUDOCOUNT
    log_distance = log(distance + pseudocount)
    hit_index = result.clusters.tolist().index(cluster)
    log_next, log_third, log_next_family, close_count = _measure_neighbourhood(
        result.p_distances, result.ancestors, hit_index, pseudocount
    )
    log_second_ratio = _compare_nearest_haplotypes(
        result.scan.distances,
        result.scan.cluster_offsets,
        result.scan_indices.item(hit_index),
        pseudocount,
    )
    leaf = classifier.clusters.leaf_nodes.item(cluster)
    stored_count, known_count = count_congeners(classifier, leaf, result.excluded)
    is_identical, is_long = not differences, columns >= BARCODE_LIMIT_BASES
    features = {
        "intercept": 1.0,
        "is_barcode_record": classifier.clusters.max_lengths.item(cluster) < BARCODE_LIMIT_BASES,
        "log_shortness": compute_log_shortness(columns),
        "log_differences": log1p(differences),
        "capped_distance": min(distance, 0.08),
        "log_next_species_distance": log_next + 3,
        "log_barcode_gap": min(log_third - log_distance, _MAX_LOG_BARCODE_GAP),
        "log_close_species_count": log(max(close_count, 1)),
        "log_next_family_distance": log_next_family + 2,
        "log_second_haplotype_ratio": log_second_ratio,
        "log_congeners_if_identical": log(max(stored_count, 1)) * is_identical,
        "is_long_alignment": is_long,
        "log_distance_if_long": (log_distance + 5) * is_long,  # centred at 0.7%
    }
    log_coverage = known_count and log((stored_count + 0.5) / (known_count + 0.5))
    prior = PriorFeatures(known_count > 0, log_coverage)
    return [*map(features.__getitem__, EVIDENCE_FEATURES), *prior]


def compute_log_shortness(columns: int) -> float:
    """Return the log of a COI barcode's length over ``columns``, or 0 for a longer alignment."""
    return max(0.0, log(_FULL_BARCODE_BASES / columns))


def count_tied_records(scan: HaplotypeScan, index: int) -> int:
    """Return how many records of the cluster at ``index`` of ``scan`` tie with its nearest."""
    start, end = scan.cluster_offsets.item(index), scan.cluster_offsets.item(index + 1)
    if end - start <= 1:
        return scan.record_counts.item(start)
    distances = scan.distances[start:end].tolist()
    max_distance = min(distances) + MAX_TIE_DISTANCE
    counts = zip(scan.record_counts[start:end].tolist(), distances, strict=True)
    return sum(count for count, distance in counts if distance <= max_distance)


@jit_kernel()
def _compare_nearest_haplotypes(
    distances: Float64Array, cluster_offsets: Int64Array, index: int, pseudocount: float
) -> float:
    """Return log_second_haplotype_ratio for the scanned cluster at ``index``; 0 without a second.

    The arrays are those of a HaplotypeScan.
    """
    nearest = second = _SATURATED_DISTANCE
    for haplotype in range(cluster_offsets[index], cluster_offsets[index + 1]):
        second = min(second, max(nearest, distances[haplotype]))
        nearest = min(nearest, distances[haplotype])
    if second == _SATURATED_DISTANCE:
        return 0.0
    return np.log((second + pseudocount) / (nearest + pseudocount))


def find_genus(tree: Tree, leaf: int) -> int:
    """Return the genus at or above the node ``leaf``, or NO_NODE."""
    while leaf != NO_NODE and tree.ranks.item(leaf) != GENUS:
        leaf = tree.parents.item(leaf)
    return leaf


def list_named_clusters(
    classifier: Classifier, genus: int, excluded: ExcludedReferences
) -> Int64Array:
    """Return the clusters in the node ``genus`` that name a species and are not ``excluded``."""
    offsets, tree = classifier.clusters.node_offsets, classifier.tree
    clusters = np.arange(offsets[genus], offsets[tree.subtree_ends[genus]])
    is_kept = tree.ranks[classifier.clusters.leaf_nodes[clusters]] == SPECIES
    starts, ends = excluded.cluster_ranges.T
    is_kept &= starts.searchsorted(clusters, "right") == ends.searchsorted(clusters, "right")
    return clusters[is_kept]


def count_congeners(
    classifier: Classifier, leaf: int, excluded: ExcludedReferences
) -> tuple[int, int]:
    """Return how many species the genus of ``leaf`` has in the reference, and how many are known.

    The second is NCBI's count, but at least the first; 0 if NCBI lacks the genus.
    """
    if len(excluded.cluster_ranges):
        return _count_congeners(classifier, leaf, excluded)
    return _count_congeners_cached(classifier, leaf)


def _count_congeners(
    classifier: Classifier, leaf: int, excluded: ExcludedReferences = NO_EXCLUSIONS
) -> tuple[int, int]:
    tree = classifier.tree
    if (genus := find_genus(tree, leaf)) == NO_NODE:
        return 0, 0
    clusters = list_named_clusters(classifier, genus, excluded)
    stored_count = len(set(classifier.clusters.leaf_nodes[clusters].tolist()))
    known_count = get_species_count(tree.get_name(genus), tree.get_lineage(genus))
    return stored_count, max(known_count, stored_count) if known_count else 0


_count_congeners_cached = cache_per_classifier(_count_congeners)


@jit_kernel()
def _measure_neighbourhood(
    p_distances: Float64Array, ancestors: Int64Array, nearest_hit: int, pseudocount: float
) -> tuple[float, float, float, int]:
    """Return four values that show how well the query's region separates nearby species.

    Three are the query's log distances: to the first and the third nearest species other than that
    of ``nearest_hit``, and to another family. The last is the number of close named species.
    ``p_distances`` and ``ancestors`` are those of a SearchResult.
    """
    first = second = third = family_distance = _SATURATED_DISTANCE
    close_count = 0
    for hit in range(len(ancestors)):
        distance, species = p_distances[hit], ancestors[hit, SPECIES]
        families = ancestors[hit, FAMILY], ancestors[nearest_hit, FAMILY]
        if families[0] != families[1] and min(families) != NO_NODE:
            family_distance = min(family_distance, distance)
        is_new_species = species != NO_NODE
        for other in range(hit):  # a species has one cluster of genomes and one of barcodes
            is_new_species &= ancestors[other, SPECIES] != species
        close_count += is_new_species and distance < MAX_CLOSE_DISTANCE
        if is_new_species and species != ancestors[nearest_hit, SPECIES]:
            third = min(third, max(second, distance))
            second = min(second, max(first, distance))
            first = min(first, distance)
    return (
        np.log(first + pseudocount),
        np.log(third + pseudocount),
        np.log(family_distance + pseudocount),
        close_count,
    )
