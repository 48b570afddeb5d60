"""Find the query segment that a donor matches better than the host, and compute its features."""

import numpy as np
from numpy.typing import NDArray

from placer.align.ungapped import QueryAnchoredAlignment
from placer.models.chimera import PAIR_FEATURE_NAMES, SEGMENT_FEATURE_NAMES, SEQUENCE_PAIRS
from placer.native.bits import popcount
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.collection import SequenceBuffers, get_bases
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.packed import FORWARD_START, KETO, KNOWN, STRONG, BitPlanes, compare_planes
from placer.taxonomy.tree import FAMILY, GENUS

MIN_SEGMENT_BASES = 200
"""Unambiguous bases. A shorter segment has too few mismatches to distinguish from a conserved
gene.
"""
UNALIGNED_BASE_PENALTY = 0.35
"""Mismatches charged per unaligned base: about the p-distance at which alignment fails."""
MIN_DONOR_Z_SCORE = 3.0
"""A segment is scored only if the donor leads the host by this z-score. Non-chimeras often do."""
MAX_SEGMENT_TO_REMAINDER_RATIO = 1.2
"""If the segment were longer relative to the rest of the query, the donor would be the host."""
MAX_BACKGROUND_RELATIVES = 6
"""The number of other hits from which the segment's normal substitution rate is estimated."""
PAIR_FEATURE_COUNT = len(SEQUENCE_PAIRS) * len(PAIR_FEATURE_NAMES)
FEATURE_COUNT = len(SEGMENT_FEATURE_NAMES)
PAIR_COUNT = len(SEQUENCE_PAIRS)
QUERY_DONOR, QUERY_HOST, HOST_DONOR, HOST_BACKGROUND, QUERY_BACKGROUND = range(5)
DONOR_SISTER, QUERY_SISTER = 5, 6
"""Indices into SEQUENCE_PAIRS."""
_SEGMENT, _REMAINDER = range(2)
LCA_NODE, LCA_RANK, RECORD_LENGTH = range(3)
"""Columns of ``host_relations``: a record's LCA with the host, the LCA's rank, and its length."""

MIN_DONOR_FLANK_BASES = 1000
"""Bases that a donor record needs outside the segment to show that the remainder differs from
it.
"""
BLOCK_BASES = 16
"""The resolution of segment boundaries."""
SEGMENT_PENALTY_PER_BASE = 0.004
"""Keeps a segment from extending through regions where donor and host match equally well."""
HOST_WINDOW_UINT64S = 8
"""The length of the windows in which ``select_host`` ranks the hits: 512 bases."""
MIN_WHOLE_CONTIG_FRACTION = 0.9
"""A segment that covers more than this fraction of its contig is extended to all of it."""
SEGMENT_GAIN_WEIGHT, REMAINDER_GAIN_WEIGHT = 0.3, 0.7
"""Weights of the mean gain inside and outside a segment in the penalty that refines its ends."""
MIN_COMPLETE_REMAINDER_FRACTION = 0.9
"""A remainder of this fraction of the host's length is a complete genome without the segment."""
PRIOR_MISMATCHES, PRIOR_BASES, DISTANCE_OFFSET = 4, 16, 0.002
"""Pseudocounts and an offset that keep the logarithm of a p-distance finite and stable."""


@jit_kernel(inline="always")
def compute_mismatch_masks(
    first: BitPlanes, second: BitPlanes, uint64_index: int
) -> tuple[int, int]:
    """Return bit masks of the positions known in both sequences, and of the mismatches among them.

    ``first`` and ``second`` are in query coordinates; ``uint64_index`` selects 64 positions.
    """
    compared_mask = first[KNOWN, uint64_index] & second[KNOWN, uint64_index]
    differing_bits = (
        first[STRONG, uint64_index] ^ second[STRONG, uint64_index]
        | first[KETO, uint64_index] ^ second[KETO, uint64_index]
    )
    return compared_mask, compared_mask & differing_bits


@jit_kernel()
def select_host(query: BitPlanes, alignments: QueryAnchoredAlignment) -> int:
    """Return the index in ``alignments`` with the lowest sum of per-window ranks against ``query``.

    Unlike a total score, a rank sum cannot be dominated by one chimeric segment.
    """
    costs, rank_sums = np.empty(len(alignments)), np.zeros(len(alignments), np.int64)
    for window_start in range(0, alignments.shape[2], HOST_WINDOW_UINT64S):
        for index in range(len(alignments)):
            compared_count = mismatch_count = 0
            for uint64_index in range(
                window_start, min(window_start + HOST_WINDOW_UINT64S, alignments.shape[2])
            ):
                compared_mask, mismatch_mask = compute_mismatch_masks(
                    query, alignments[index], uint64_index
                )
                compared_count, mismatch_count = (
                    compared_count + popcount(compared_mask),
                    mismatch_count + popcount(mismatch_mask),
                )
            costs[index] = mismatch_count - UNALIGNED_BASE_PENALTY * compared_count
        for index in range(len(alignments)):
            for other_cost in costs:
                rank_sums[index] += other_cost < costs[index]
    best_index = 0
    for index in range(len(alignments)):
        best_index = index if rank_sums[index] < rank_sums[best_index] else best_index
    return best_index


@jit_kernel()
def find_max_subarray(
    gains: Float64Array, penalty: float, is_circular: bool
) -> tuple[float, int, int]:
    """Return the maximum sum of ``gains - penalty`` over a subarray, with its start and end.

    If ``is_circular``, the subarray may wrap, and its end then exceeds ``len(gains)``.
    """
    total = min_prefix = max_prefix = max_sum = max_loss = 0.0
    min_prefix_end = max_prefix_end = start = end = gap_start = gap_end = 0
    for index in range(len(gains)):
        total += gains[index] - penalty
        if total <= min_prefix:
            min_prefix, min_prefix_end = total, index + 1
        if total > max_prefix:
            max_prefix, max_prefix_end = total, index + 1
        if total - min_prefix > max_sum:
            max_sum, start, end = total - min_prefix, min_prefix_end, index + 1
        if max_prefix - total > max_loss:
            max_loss, gap_start, gap_end = max_prefix - total, max_prefix_end, index + 1
    if is_circular and total + max_loss > max_sum + 1e-9:
        return total + max_loss, gap_end, len(gains) + gap_start
    return max_sum, start, end


@jit_kernel()
def _find_best_segment(
    query: BitPlanes, host: BitPlanes, donor: BitPlanes, contig_starts: Int64Array
) -> tuple[int, int, int]:
    """Return (contig, start, end) of the segment of ``query`` where ``donor`` gains most over
    ``host``.

    Positions are relative to the contig. If the segment wraps, ``end`` exceeds the contig's length.
    """
    best_gain, best_segment = 0.0, (0, 0, 0)
    for contig in range(len(contig_starts) - 1):
        length = contig_starts[contig + 1] - contig_starts[contig] - 1
        gains = np.empty(-(-length // BLOCK_BASES))
        total = 0.0
        for block in range(len(gains)):
            position = FORWARD_START + contig_starts[contig] + block * BLOCK_BASES
            mask = (1 << min(BLOCK_BASES, length - block * BLOCK_BASES)) - 1
            host_compared, host_mismatches = compare_planes(query, position, host, position)
            donor_compared, donor_mismatches = compare_planes(query, position, donor, position)
            gains[block] = popcount(host_mismatches & mask) - popcount(donor_mismatches & mask)
            gains[block] += UNALIGNED_BASE_PENALTY * (
                popcount(donor_compared & mask) - popcount(host_compared & mask)
            )
            total += gains[block]
        gain, start, end = find_max_subarray(
            gains, SEGMENT_PENALTY_PER_BASE * BLOCK_BASES, length >= MIN_CIRCULAR_BASES
        )
        if gain <= best_gain:
            continue
        best_gain, block_count = gain, end - start
        if block_count > MIN_WHOLE_CONTIG_FRACTION * len(gains):
            start, end = 0, len(gains)
        else:  # a penalty between the inside and outside gains locates the ends more exactly
            penalty = SEGMENT_GAIN_WEIGHT * gain / block_count + REMAINDER_GAIN_WEIGHT * (
                total - gain
            ) / (len(gains) - block_count)
            if penalty > SEGMENT_PENALTY_PER_BASE * BLOCK_BASES:
                gain, start, end = find_max_subarray(gains, penalty, length >= MIN_CIRCULAR_BASES)
        wrapped_bases = BLOCK_BASES * max(0, end - len(gains))
        best_segment = contig, start * BLOCK_BASES, min(end * BLOCK_BASES, length) + wrapped_bases
    return best_segment


@jit_kernel()
def _add_mismatch_counts(
    first: BitPlanes, second: BitPlanes, region_masks: Int64Array, counts: Float64Array
) -> None:
    """Add the (compared, mismatched) base counts of ``first`` and ``second`` to ``counts`` (2, 2).

    ``region_masks`` (2, uint64s) selects the segment and the remainder, one per row of ``counts``.
    """
    for region in range(2):
        compared_count = mismatch_count = 0
        for uint64_index in range(region_masks.shape[1]):
            compared_mask, mismatch_mask = compute_mismatch_masks(first, second, uint64_index)
            compared_count += popcount(compared_mask & region_masks[region, uint64_index])
            mismatch_count += popcount(mismatch_mask & region_masks[region, uint64_index])
        counts[region, 0] += compared_count
        counts[region, 1] += mismatch_count


@jit_kernel(inline="always")
def _compute_donor_z_score(counts: Float64Array, region: int) -> float:
    """Return the z-score by which the donor matches ``region`` of the query better than the host.

    ``counts`` has the shape (sequence pairs, 2 regions, compared and mismatched bases).
    """
    coverage_gain = UNALIGNED_BASE_PENALTY * (
        counts[QUERY_DONOR, region, 0] - counts[QUERY_HOST, region, 0]
    )
    variance = counts[HOST_DONOR, region, 1] + UNALIGNED_BASE_PENALTY * (
        counts[QUERY_DONOR, region, 0]
        + counts[QUERY_HOST, region, 0]
        - 2 * counts[HOST_DONOR, region, 0]
    )
    return (
        counts[QUERY_HOST, region, 1] - counts[QUERY_DONOR, region, 1] + coverage_gain
    ) / np.sqrt(variance + 1)


@jit_kernel()
def compute_segment_features(
    query: BitPlanes,
    contig_starts: Int64Array,
    alignments: QueryAnchoredAlignment,
    host_relations: Int64Array,
    host_index: int,
    donor_indices: Int64Array,
    sister: QueryAnchoredAlignment,
) -> tuple[Int64Array, Float64Array]:
    """Return the best segment of each donor that passes the filters, and its features.

    The results have the shapes (n, 4), with the columns (donor index, contig, start, end), and
    (n, FEATURE_COUNT). The end of a segment that wraps exceeds the length of its contig.

    ``host_index`` and ``donor_indices`` index ``alignments`` and ``host_relations``. Positions that
    the host does not cover are filled from hits that are more closely related to it than the donor.
    ``sister`` is empty, or holds the alignment of a relative of the single donor.
    """
    uint64_count = alignments.shape[2]
    segments, features = (
        np.empty((len(donor_indices), 4), np.int64),
        np.zeros((len(donor_indices), FEATURE_COUNT)),
    )
    merged_host, region_masks = (
        np.empty((4, uint64_count), np.int64),
        np.empty((2, uint64_count), np.int64),
    )
    count, merged_lca = 0, -2
    for donor in donor_indices:
        if merged_lca != host_relations[donor, LCA_NODE]:
            merged_lca = host_relations[donor, LCA_NODE]
            merged_host.fill(0)
            for index in range(-1, len(alignments)):
                if index < 0 or host_relations[index, LCA_NODE] > merged_lca:
                    source = alignments[host_index if index < 0 else index]
                    for plane in range(3):  # KNOWN must be updated last
                        for uint64_index in range(uint64_count):
                            merged_host[plane, uint64_index] |= (
                                source[plane, uint64_index] & ~merged_host[KNOWN, uint64_index]
                            )
        contig, start, end = _find_best_segment(
            query, merged_host, alignments[donor], contig_starts
        )
        if end - start < MIN_SEGMENT_BASES:
            continue
        length = contig_starts[contig + 1] - contig_starts[contig] - 1
        region_masks.fill(0)
        for position, stop in ((start, min(end, length)), (0, end - length)):
            position, stop = (
                position + FORWARD_START + contig_starts[contig],
                stop + FORWARD_START + contig_starts[contig],
            )
            while position < stop:
                bit_count = min(stop - position, 32 - (position & 31))
                region_masks[_SEGMENT, position >> 6] |= ((1 << bit_count) - 1) << (position & 63)
                position += bit_count
        segment_bases = remainder_bases = 0
        for uint64_index in range(uint64_count):
            region_masks[_REMAINDER, uint64_index] = (
                query[KNOWN, uint64_index] & ~region_masks[_SEGMENT, uint64_index]
            )
            region_masks[_SEGMENT, uint64_index] &= query[KNOWN, uint64_index]
            segment_bases, remainder_bases = (
                segment_bases + popcount(region_masks[_SEGMENT, uint64_index]),
                remainder_bases + popcount(region_masks[_REMAINDER, uint64_index]),
            )
        counts = np.zeros((PAIR_COUNT, 2, 2))
        _add_mismatch_counts(query, alignments[donor], region_masks, counts[QUERY_DONOR])
        _add_mismatch_counts(query, merged_host, region_masks, counts[QUERY_HOST])
        _add_mismatch_counts(merged_host, alignments[donor], region_masks, counts[HOST_DONOR])
        if (
            not MIN_SEGMENT_BASES
            <= segment_bases
            <= MAX_SEGMENT_TO_REMAINDER_RATIO * remainder_bases
            or _compute_donor_z_score(counts, _SEGMENT) < MIN_DONOR_Z_SCORE
        ):
            continue
        # A donor record that is little longer than the segment may be from the query's genome.
        donor_length, host_length = (
            host_relations[donor, RECORD_LENGTH],
            host_relations[host_index, RECORD_LENGTH],
        )
        if (
            donor_length - segment_bases < MIN_DONOR_FLANK_BASES
            and remainder_bases < MIN_COMPLETE_REMAINDER_FRACTION * host_length
        ):
            continue
        background_count = 0
        for index in range(len(alignments)):
            if (
                index != host_index
                and index != donor
                and background_count < MAX_BACKGROUND_RELATIVES
            ):
                background_count += 1
                _add_mismatch_counts(
                    merged_host, alignments[index], region_masks, counts[HOST_BACKGROUND]
                )
                _add_mismatch_counts(
                    query, alignments[index], region_masks, counts[QUERY_BACKGROUND]
                )
        if len(sister):
            _add_mismatch_counts(alignments[donor], sister[0], region_masks, counts[DONOR_SISTER])
            _add_mismatch_counts(query, sister[0], region_masks, counts[QUERY_SISTER])
        feature_row = features[count]
        for pair in range(PAIR_COUNT):  # four columns each, in the order of PAIR_FEATURE_NAMES
            is_background = HOST_BACKGROUND <= pair <= QUERY_BACKGROUND
            pair_counts, sequence_count = (
                counts[pair],
                max(background_count, 1) if is_background else 1,
            )
            remainder_distance = (pair_counts[_REMAINDER, 1] + PRIOR_MISMATCHES) / (
                pair_counts[_REMAINDER, 0] + PRIOR_BASES
            ) + DISTANCE_OFFSET
            feature_row[4 * pair] = np.log(
                (
                    (pair_counts[_SEGMENT, 1] + PRIOR_BASES * remainder_distance)
                    / (pair_counts[_SEGMENT, 0] + PRIOR_BASES)
                    + DISTANCE_OFFSET
                )
                / remainder_distance
            )
            feature_row[4 * pair + 1] = np.log(remainder_distance)
            feature_row[4 * pair + 2] = pair_counts[_SEGMENT, 0] / segment_bases / sequence_count
            feature_row[4 * pair + 3] = (
                pair_counts[_REMAINDER, 0] / remainder_bases / sequence_count
            )
        scalar_features = (  # in the order of SCALAR_FEATURE_NAMES
            np.log(segment_bases),
            np.log(remainder_bases),
            np.log(_compute_donor_z_score(counts, _SEGMENT)),
            np.arcsinh(-_compute_donor_z_score(counts, _REMAINDER) / 3),
            1.0 * (end - start == length),
            np.log(host_length),
            np.log(donor_length / host_length),
            np.log((segment_bases + remainder_bases) / host_length),
            1.0 * (host_relations[donor, LCA_RANK] >= FAMILY),
            1.0 * (host_relations[donor, LCA_RANK] >= GENUS),
            1.0 * len(sister),
        )
        for index in range(len(scalar_features)):
            feature_row[PAIR_FEATURE_COUNT + index] = scalar_features[index]
        segments[count, 0], segments[count, 1] = donor, contig
        segments[count, 2], segments[count, 3] = start, end
        count += 1
    return segments[:count], features[:count]


@jit_kernel()
def find_common_ancestors(
    tree: tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int8]],
    leaves: NDArray[np.int32],
    sequences: SequenceBuffers,
    rows: Int64Array,
    host_index: int,
) -> tuple[Int64Array, Int64Array]:
    """Return ``host_relations`` (len(rows), 3), and the indices of the ``rows`` that can be donors.

    A donor is a genome whose lineage diverges from that of ``rows[host_index]``. ``tree`` is
    (parents, subtree ends, ranks) and ``leaves`` maps rows to nodes. Nodes are in preorder, so a
    descendant has a greater index; -1 means no node or no rank.
    """
    parents, subtree_ends, ranks = tree
    host_relations, donor_indices, donor_count = (
        np.empty((len(rows), 3), np.int64),
        np.empty(len(rows), np.int64),
        0,
    )
    for index, row in enumerate(rows):
        node = leaves[rows[host_index]]
        while node >= 0 and not node <= leaves[row] < subtree_ends[node]:
            node = parents[node]
        length = len(get_bases(sequences, row))
        (
            host_relations[index, LCA_NODE],
            host_relations[index, RECORD_LENGTH],
            donor_indices[donor_count],
        ) = node, length, index
        donor_count += (
            node != leaves[row]
            and node != leaves[rows[host_index]]
            and length >= BARCODE_LIMIT_BASES
        )
        while node >= 0 and ranks[node] < 0:
            node = parents[node]
        host_relations[index, LCA_RANK] = ranks[node] if node >= 0 else -1
    return host_relations, donor_indices[:donor_count]
