"""Find a cluster's haplotypes that are nearest to a query, in a few nanoseconds per 32 bases."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.seeds import SEED_SPAN, SeedIndex, find_seed, prefetch_seeds
from placer.native.bits import BLOCK_BYTES, load_bits, popcount
from placer.native.jit import jit_kernel
from placer.native.memory import prefetch_range
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.collection import SequenceBuffers, get_bases
from placer.sequence.encoding import AsciiBases
from placer.sequence.packed import (
    FORWARD_START,
    KETO,
    KNOWN,
    STRONG,
    BitPlanes,
    get_strand_start,
    pack_block,
)

_MIN_SAMPLED_BASES = 20_000
_MIN_SAMPLED_HAPLOTYPES = 4
"""A cluster that is not scanned completely is sampled until both minimums are reached."""
_MAX_SEED_BLOCK_DISTANCE = 0.25
"""A seed's diagonal is adopted only if its block has a lower p-distance than this."""
_NO_DIAGONAL = 1 << 40
_PREFETCH_DISTANCE = 6
"""Sequences are prefetched this many rows ahead, so that their cache misses overlap."""
_PREFETCH_BASES = 256
"""Four cache lines. The CPU prefetches the rest of a longer sequence by itself."""


class HaplotypeScan(NamedTuple):
    """The scanned haplotypes, ordered by cluster."""

    nearest_indices: Int64Array
    """For each cluster, the index of its nearest haplotype in the arrays below."""
    cluster_offsets: Int64Array
    """The start of each cluster in the arrays below, followed by the number scanned."""
    haplotypes: Int64Array
    rows: Int64Array
    """Each haplotype's first row that is not excluded."""
    record_counts: Int64Array
    differences: Int64Array
    distances: Float64Array
    """The approximate p-distance plus a penalty for unaligned bases; 0 for a cluster's only one."""

    @property
    def nearest_rows(self) -> Int64Array:
        """The row of each cluster's nearest haplotype."""
        return self.rows[self.nearest_indices]


@jit_kernel(inline="always")
def _compare_block(
    planes: BitPlanes, position: int, strong: int, keto: int, known: int
) -> tuple[int, int]:
    """Return the compared and mismatched base counts of a block at ``position`` of ``planes``."""
    known &= load_bits(planes, KNOWN, position)
    mismatches = strong ^ load_bits(planes, STRONG, position) | keto ^ load_bits(
        planes, KETO, position
    )
    return popcount(known), popcount(known & mismatches)


@jit_kernel(inline="always")
def _is_misaligned(compared_count: int, mismatch_count: int) -> bool:
    """Return whether a block's mismatches exceed a third of its compared bases by more than 1."""
    return 3 * mismatch_count > compared_count + 3


@jit_kernel()
def _estimate_distance(
    query: SeedIndex, unmasked_count: int, bases: AsciiBases
) -> tuple[int, float]:
    """Return the mismatch count and the approximate distance between ``query`` and ``bases``.

    Blocks are compared along one diagonal until one is misaligned; a seed then gives the next
    diagonal. ``unmasked_count`` is the number of query bases that can align.
    """
    planes, seeds, table_bits = query.planes, query.seeds, query.table_bits
    compared = differences = target_position = 0
    diagonal, strand_start, has_diagonal = _NO_DIAGONAL, FORWARD_START, False
    while target_position < len(bases) * (len(bases) >= BLOCK_BYTES):
        strong, keto, known = pack_block(bases, target_position)
        block_compared = block_mismatches = 0
        if strand_start - BLOCK_BYTES < target_position + diagonal < strand_start + query.length:
            block_compared, block_mismatches = _compare_block(
                planes, target_position + diagonal, strong, keto, known
            )
        if not block_compared or _is_misaligned(block_compared, block_mismatches):
            for shift in range(0, BLOCK_BYTES - SEED_SPAN + 1, 5):
                query_position = (
                    find_seed(seeds, table_bits, strong >> shift, keto >> shift) - shift
                )
                if query_position > 0:
                    seed_compared, seed_mismatches = _compare_block(
                        planes, query_position, strong, keto, known
                    )
                    if (
                        seed_mismatches < _MAX_SEED_BLOCK_DISTANCE * seed_compared
                        and seed_compared >= SEED_SPAN
                    ):
                        diagonal, block_compared, block_mismatches = (
                            query_position - target_position,
                            seed_compared,
                            seed_mismatches,
                        )
                        strand_start = get_strand_start(
                            planes, query.length, query_position + shift
                        )
                        break
            if not has_diagonal and block_compared:
                has_diagonal = True
                target_position = max(0, strand_start - diagonal)
                continue
        if _is_misaligned(block_compared, block_mismatches):
            block_compared, block_mismatches = 0, 1
        compared, differences, target_position = (
            compared + block_compared,
            differences + block_mismatches,
            target_position + BLOCK_BYTES,
        )
    unaligned_fraction = max(0.0, 1 - compared / max(1, min(unmasked_count, len(bases))))
    return differences, (differences + 1) / (compared + 1) + unaligned_fraction**2 / 2


@jit_kernel()
def scan_rows(
    query: SeedIndex, unmasked_count: int, sequences: SequenceBuffers, rows: Int64Array
) -> tuple[Int64Array, Float64Array]:
    """Return the differences and distances from ``query`` to ``rows``, as in a HaplotypeScan.

    Both are 0 for a negative row.
    """
    main_bases, _, starts, _ = sequences
    differences, distances = np.zeros(len(rows), np.int64), np.zeros(len(rows))
    prefetch_seeds(query.seeds)
    for index, row in enumerate(rows):
        upcoming = starts[rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]]
        prefetch_range(main_bases, upcoming, upcoming + _PREFETCH_BASES)
        if row >= 0:
            differences[index], distances[index] = _estimate_distance(
                query, unmasked_count, get_bases(sequences, row)
            )
    return differences, distances


@jit_kernel()
def scan_haplotypes(
    query: SeedIndex,
    unmasked_count: int,
    sequences: SequenceBuffers,
    layout: tuple[Int64Array, Int64Array, Int64Array],
    clusters: Int64Array,
    full_scan_count: int,
    excluded_rows: Int64Array,
) -> tuple[NDArray[Any], ...]:
    """Return the fields of the HaplotypeScan of ``clusters`` for ``query``.

    The first ``full_scan_count`` clusters are scanned completely, and the others are sampled.
    ``layout`` is the ``rows``, ``haplotype_offsets`` and ``cluster_offsets`` of a
    ReferenceClusters.
    """
    offsets, haplotypes, rows, record_counts, compared_rows = _sample_haplotypes(
        sequences, layout, clusters, full_scan_count, excluded_rows
    )
    differences, distances = scan_rows(query, unmasked_count, sequences, compared_rows)
    nearest = _find_minimum_indices(distances, offsets)
    return nearest, offsets, haplotypes, rows, record_counts, differences, distances


@jit_kernel()
def _sample_haplotypes(
    sequences: SequenceBuffers,
    layout: tuple[Int64Array, Int64Array, Int64Array],
    clusters: Int64Array,
    full_scan_count: int,
    excluded_rows: Int64Array,
) -> tuple[Int64Array, Int64Array, Int64Array, Int64Array, Int64Array]:
    """Return ``cluster_offsets``, ``haplotypes``, ``rows`` and ``record_counts`` of a scan.

    Also return ``rows`` with -1 for a cluster's only haplotype, which needs no comparison.
    See ``scan_haplotypes`` for the parameters.
    """
    sorted_rows, haplotype_offsets, cluster_offsets = layout
    _, _, starts, ends = sequences
    capacity, max_sample_size = 0, _MIN_SAMPLED_BASES // BLOCK_BYTES + len(excluded_rows)
    for index, cluster in enumerate(clusters):
        count = cluster_offsets[cluster + 1] - cluster_offsets[cluster]
        capacity += count if index < full_scan_count else min(count, max_sample_size)
        prefetch_range(haplotype_offsets, cluster_offsets[cluster], cluster_offsets[cluster + 1])
    offsets, fields = np.zeros(len(clusters) + 1, np.int64), np.empty((4, capacity), np.int64)
    size = 0
    for index, cluster in enumerate(clusters):
        first, last, sampled_bases = cluster_offsets[cluster], cluster_offsets[cluster + 1] - 1, 0
        for haplotype in range(first, last + 1):  # in hash order, so a prefix is a sample
            if (
                index >= full_scan_count
                and sampled_bases > _MIN_SAMPLED_BASES
                and size - offsets[index] >= _MIN_SAMPLED_HAPLOTYPES
            ):
                break
            start, end = haplotype_offsets[haplotype], haplotype_offsets[haplotype + 1]
            record_count, row = end - start, sorted_rows[start]
            if len(excluded_rows):
                for row_index in range(end - 1, start - 1, -1):
                    is_included = True
                    for excluded_index in range(len(excluded_rows)):
                        is_included &= excluded_rows[excluded_index] != sorted_rows[row_index]
                    record_count -= not is_included
                    row = sorted_rows[row_index] if is_included else row
            if record_count:
                fields[0, size], fields[1, size], fields[2, size] = haplotype, row, record_count
                fields[3, size] = row if first < last else -1
                sampled_bases += max(ends[row] - starts[row], 2 * BLOCK_BYTES)
                size += 1
        offsets[index + 1] = size
    return offsets, fields[0, :size], fields[1, :size], fields[2, :size], fields[3, :size]


@jit_kernel()
def _find_minimum_indices(values: Float64Array, offsets: Int64Array) -> Int64Array:
    """Return the index of the first minimum of ``values`` between each two ``offsets``."""
    indices = np.empty(len(offsets) - 1, np.int64)
    for group in range(len(indices)):
        best = offsets[group]
        for index in range(best + 1, offsets[group + 1]):
            best = index if values[index] < values[best] else best
        indices[group] = best
    return indices
