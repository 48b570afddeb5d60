"""Weight each alignment column by how rarely it changes, and compute distances with the weights.

A difference at a conserved site is better evidence of distant relationship than one at a site that
is saturated. Rates are estimated from the aligned sequences themselves, so any marker has them.
"""

import numpy as np
from numpy.typing import NDArray

from placer.align.ungapped import (
    COMPARED_FRACTION,
    MIN_COMPARED_BASES,
    P_DISTANCE,
    TRANSVERSION_FRACTION,
    QueryAnchoredAlignment,
    stack_bit_planes,
)
from placer.native.bits import count_trailing_zeros, popcount
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.packed import FORWARD_START, KETO, KNOWN, STRONG, BitPlanes

# The models were fitted with these values, so changing one requires a refit.
PRIOR_EDGE_COUNT = 6
"""The weight, in edges of the spanning tree, of the prior on a site's rate of change."""
PRIOR_CODON_RADIUS = 3
"""The prior is the rate at the same codon position in this many codons on each side."""
WEIGHT_BITS = 4
WEIGHT_LEVELS_PER_NAT = 2.5
"""Weights are rounded to WEIGHT_BITS bits, so that a weighted sum is a few population counts."""
_RATE_BIN_COUNT = 2048
_BIN_RATES = (np.arange(_RATE_BIN_COUNT + 1) + 0.5) / (_RATE_BIN_COUNT + 1)
_WEIGHT_BY_RATE_BIN = np.clip(
    np.rint(WEIGHT_LEVELS_PER_NAT * np.log((1 - _BIN_RATES) / _BIN_RATES)), 0, 2**WEIGHT_BITS - 1
).astype(np.int64)
_UNIT_WEIGHT = (2**WEIGHT_BITS - 1) / 2
"""The level that counts as one difference."""
_UNALIGNED_EDGE_PENALTY = 0.2
"""Added per unaligned fraction to an edge's length, so that the tree prefers complete overlaps."""
_UNCOMPARED = 2
"""Follows P_DISTANCE and TRANSVERSION_FRACTION in the table of counts by site."""


@jit_kernel(inline="always")
def _compare_word(planes: Int64Array, first: int, second: int, word: int) -> tuple[int, int, int]:
    """Return the masks of mismatches, transversions and compared sites of two rows at ``word``."""
    known = planes[first, KNOWN, word] & planes[second, KNOWN, word]
    strong = known & (planes[first, STRONG, word] ^ planes[second, STRONG, word])
    keto = known & (planes[first, KETO, word] ^ planes[second, KETO, word])
    return strong | keto, strong ^ keto, known


@jit_kernel()
def _count_site_changes(planes: Int64Array, distances: Float64Array) -> NDArray[np.uint16]:
    """Return how many edges of the minimum spanning tree of ``planes`` change each site.

    The shape is (3, sites): mismatches, transversions, and edges that do not compare the site.
    """
    count, width = len(planes), planes.shape[2]
    counts = np.zeros((3, 64 * width), np.uint16)
    edge_lengths, parents = np.zeros(count), np.zeros(count, np.int64)
    is_joined, node = np.zeros(count, np.uint8), 0
    for edge in range(count - 1):  # Prim's algorithm
        is_joined[node], nearest = 1, -1
        for other in range(count):
            if not is_joined[other]:
                length = distances[P_DISTANCE, node, other]
                length += distances[TRANSVERSION_FRACTION, node, other]
                length += _UNALIGNED_EDGE_PENALTY * (1 - distances[COMPARED_FRACTION, node, other])
                if not edge or length < edge_lengths[other]:
                    edge_lengths[other], parents[other] = length, node
                if nearest < 0 or edge_lengths[other] < edge_lengths[nearest]:
                    nearest = other
        node = nearest
        for word in range(width):
            mismatches, transversions, known = _compare_word(planes, node, parents[node], word)
            for kind, mask in enumerate(
                (mismatches, transversions, planes[0, KNOWN, word] ^ known)
            ):
                while mask:
                    counts[kind, 64 * word + count_trailing_zeros(mask)] += 1
                    mask &= mask - 1
    return counts


@jit_kernel()
def _compute_site_weights(planes: Int64Array, counts: NDArray[np.uint16]) -> Int64Array:
    """Return the weights of mismatches and of transversions: shape (2, WEIGHT_BITS, words).

    A site that changes on an edge with probability p weighs log((1 - p) / p). Only variable sites
    get a weight. ``counts`` is from ``_count_site_changes``.
    """
    edge_count, width = len(planes) - 1, planes.shape[2]
    weights, known_count = np.zeros((2, WEIGHT_BITS, width), np.int64), 1
    for word in range(width):
        known_count += popcount(planes[0, KNOWN, word])
    for kind in range(2):
        change_count = 0
        for site in range(64 * width):
            change_count += counts[kind, site]
        for word in range(width):
            variable = 0
            for row in range(1, len(planes)):
                variable |= _compare_word(planes, 0, row, word)[kind]
            while variable:
                shift = count_trailing_zeros(variable)
                variable &= variable - 1
                site = 64 * word + shift
                nearby_changes, nearby_edges = change_count / known_count, edge_count
                for codon in range(-PRIOR_CODON_RADIUS, PRIOR_CODON_RADIUS + 1):
                    if codon and site + 3 * codon < 64 * width:  # padding precedes the first site
                        nearby_changes += counts[kind, site + 3 * codon]
                        nearby_edges += edge_count - counts[_UNCOMPARED, site + 3 * codon]
                rate = (counts[kind, site] + PRIOR_EDGE_COUNT * nearby_changes / nearby_edges) / (
                    edge_count - counts[_UNCOMPARED, site] + PRIOR_EDGE_COUNT
                )
                weight = _WEIGHT_BY_RATE_BIN[int(rate * _RATE_BIN_COUNT)]
                for bit in range(WEIGHT_BITS):
                    weights[kind, bit, word] |= (weight >> bit & 1) << shift
    return weights


@jit_kernel()
def compute_weighted_distances(
    query: BitPlanes, alignment: QueryAnchoredAlignment, distances: Float64Array
) -> Float64Array:
    """Return the site-weighted P_DISTANCE and TRANSVERSION_FRACTION: shape (2, n + 1, n + 1).

    ``distances`` is ``compute_pairwise_distances(query, alignment)``, for n references. The query
    has the index 0, and counts towards the rates, so that its distances are comparable to the rest.
    A pair with fewer than MIN_COMPARED_BASES keeps its saturated entries in ``distances``.
    """
    planes = stack_bit_planes(query, alignment)
    count, _, width = planes.shape
    weights = _compute_site_weights(planes, _count_site_changes(planes, distances))
    weighted = np.zeros((2, count, count))
    for row in range(count):
        for other in range(row):
            mismatch_sum = transversion_sum = compared_count = 0
            for word in range(FORWARD_START // 64, width):
                mismatches, transversions, known = _compare_word(planes, row, other, word)
                compared_count += popcount(known)
                for bit in range(WEIGHT_BITS):
                    mismatch_sum += popcount(mismatches & weights[0, bit, word]) << bit
                    transversion_sum += popcount(transversions & weights[1, bit, word]) << bit
            for kind, total in enumerate((mismatch_sum, transversion_sum)):
                weighted[kind, row, other] = weighted[kind, other, row] = (
                    total / (_UNIT_WEIGHT * compared_count)
                    if compared_count >= MIN_COMPARED_BASES
                    else distances[kind, row, other]
                )
    return weighted
