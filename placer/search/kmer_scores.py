"""Score clusters and rows by the weighted fraction of a query's k-mers that they contain."""

import threading
from typing import NamedTuple

import numpy as np

from placer.native.jit import jit_kernel
from placer.native.memory import prefetch_range
from placer.search.clusters import ExcludedReferences
from placer.search.kmer_index import KmerIndex
from placer.sequence.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from placer.sequence.collection import (
    SequenceBuffers,
    get_bases,
)
from placer.sequence.hash_table import count_table_bits, create_hash_table, find_slot
from placer.sequence.kmers import hash_kmers

MAX_CLUSTERS_PER_KMER = 400
"""A k-mer that occurs in more clusters has a negligible weight, and is skipped."""
MIN_SCORED_KMERS = 16
"""That limit is doubled until at least this many of the query's k-mers are scored."""
TYPICAL_GENOME_BASES = 20_000
"""Scores of references longer than both this and the query are reduced."""
_WEIGHT_SCALE = 16
"""K-mer weights are scaled by this and rounded to integers, so that their sums are exact."""
PREFETCH_DISTANCE = 8
"""Postings are prefetched this many k-mers ahead, so that their cache misses overlap."""


class ClusterScores(NamedTuple):
    """The clusters that share a k-mer with a query, unsorted."""

    clusters: Int64Array
    kmer_scores: Float64Array
    """For each cluster, the weighted fraction of the query's k-mers in any of its haplotypes."""
    kmer_weights: Float32Array
    """The weight of each query k-mer; 0 if it was skipped."""


class _ScoreBuffers(threading.local):
    """Per-thread sums by slot, reset to zero after use, so that a query touches only its hits."""

    sums = np.zeros(0, np.float32)
    touched = np.zeros(1, np.int32)


_buffers = _ScoreBuffers()


def score_clusters(
    index: KmerIndex,
    cluster_lengths: Int64Array,
    kmers: UInt32Array,
    query_length: int,
    excluded: ExcludedReferences,
    max_clusters_per_kmer: int = MAX_CLUSTERS_PER_KMER,
) -> ClusterScores:
    """Return the scores of the clusters with any of ``kmers``, as if ``excluded`` were absent.

    A k-mer in h of n clusters has the weight log²((n + 1) / h), because rare k-mers identify the
    small clades that decide a call. Lengths are in bases.
    """
    if len(_buffers.sums) < len(index.cluster_by_slot):
        _buffers.sums = np.zeros(len(index.cluster_by_slot), np.float32)
        _buffers.touched = np.empty(len(index.cluster_by_slot) + 1, np.int32)
    buffers = _buffers.sums, _buffers.touched
    return ClusterScores(
        *_score_clusters(
            index,
            cluster_lengths,
            kmers,
            query_length,
            excluded.cluster_ranges,
            max_clusters_per_kmer,
            *buffers,
        )
    )


@jit_kernel(inline="always")
def compute_kmer_score(
    shared_weight: float, total_weight: float, reference_length: int, query_length: int
) -> float:
    """Return ``shared_weight / total_weight``, reduced for a long reference's random matches.

    The result is a multiple of 2^-30, so sums of scores are exact in any order.
    """
    length_ratio = reference_length / max(query_length, TYPICAL_GENOME_BASES)
    penalty = np.sqrt(np.sqrt(length_ratio)) if length_ratio > 1 else 1.0
    return np.floor(2.0**30 * shared_weight / total_weight / penalty) / 2.0**30


@jit_kernel()
def find_posting_ranges(
    entries: UInt32Array, bucket_offsets: Int64Array, kmers: UInt32Array
) -> tuple[Int64Array, int]:
    """Return the range of ``entries`` of each of ``kmers``, shape (kmers, 2), and the slot mask."""
    bits = count_table_bits(len(bucket_offsets) - 1, 1)
    ranges = np.zeros((len(kmers), 2), np.int64)
    kmer_count = len(kmers) if len(entries) else 0
    for index in range(kmer_count):
        bucket = np.int64(kmers[index]) >> 32 - bits
        ranges[index, 0], ranges[index, 1] = bucket_offsets[bucket], bucket_offsets[bucket + 1]
    for index in range(kmer_count):
        upcoming = min(index + PREFETCH_DISTANCE, kmer_count - 1)
        prefetch_range(entries, ranges[upcoming, 0], ranges[upcoming, 1])
        start = end = ranges[index, 0]
        size = ranges[index, 1] - start
        start_key = (np.int64(kmers[index]) & (1 << 32 - bits) - 1) << bits
        end_key = start_key + (1 << bits)
        while size:  # two binary searches, with the sign of a difference in place of a branch
            half = size >> 1
            start += (size - half) & (np.int64(entries[np.uint64(start + half)]) - start_key >> 63)
            end += (size - half) & (np.int64(entries[np.uint64(end + half)]) - end_key >> 63)
            size = half
        ranges[index, 0], ranges[index, 1] = start, end
    return ranges, (1 << bits) - 1


@jit_kernel()
def _score_clusters(
    index: KmerIndex,
    cluster_lengths: Int64Array,
    kmers: UInt32Array,
    query_length: int,
    excluded_ranges: Int64Array,
    max_clusters: int,
    sums: Float32Array,
    touched: Int32Array,
) -> tuple[Int64Array, Float64Array, Float32Array]:
    """Return the fields of ClusterScores. ``sums`` and ``touched`` are those of _ScoreBuffers."""
    main_ranges, main_mask = find_posting_ranges(index.entries, index.bucket_offsets, kmers)
    delta_ranges, delta_mask = find_posting_ranges(
        index.delta_entries, index.delta_bucket_offsets, kmers
    )
    tables = (
        (index.entries, main_ranges, main_mask, np.int64(0)),
        (index.delta_entries, delta_ranges, delta_mask, len(index.content_hashes)),
    )
    excluded_count = _fill_excluded_slots(index, excluded_ranges, sums, -np.inf)
    cluster_counts = np.zeros(len(kmers), np.int64)
    posting_counts = np.empty(len(kmers), np.int64)
    for i in range(len(kmers)):
        posting_counts[i] = main_ranges[i, 1] - main_ranges[i, 0]
        posting_counts[i] += delta_ranges[i, 1] - delta_ranges[i, 0]
    while True:
        for i in range(len(kmers)):
            cluster_counts[i] = posting_counts[i]
        for entries, ranges, slot_mask, first_slot in tables:
            for i in range(len(kmers) if excluded_count else 0):
                if posting_counts[i] - excluded_count <= max_clusters:
                    cluster_count = cluster_counts[i]
                    for entry in range(ranges[i, 0], ranges[i, 1]):
                        slot = np.uint64(first_slot + (entries[np.uint64(entry)] & slot_mask))
                        cluster_count -= sums[slot] < 0
                    cluster_counts[i] = cluster_count
        scored_count = skipped_count = 0
        for cluster_count in cluster_counts:
            scored_count += int(0 < cluster_count <= max_clusters)
            skipped_count += int(cluster_count > max_clusters)
        if scored_count >= MIN_SCORED_KMERS or not skipped_count:
            break
        max_clusters *= 2
    weights = np.zeros(len(kmers), np.float32)
    included_count = len(index.cluster_by_slot) - excluded_count
    total_weight, count, posting_count = 0.0, 0, 0
    max_idf = np.log(included_count + 1)
    for i in range(len(kmers)):
        if cluster_counts[i] <= max_clusters:
            idf = (
                np.log((included_count + 1) / cluster_counts[i])
                if cluster_counts[i] > 1
                else max_idf
            )
            weights[i] = int(_WEIGHT_SCALE * idf**2) + 1
            posting_count += cluster_counts[i]
            total_weight += weights[i]
    # With many postings, scanning every slot afterwards is faster than listing the touched ones.
    is_dense = posting_count > 4 * len(index.cluster_by_slot)
    for entries, ranges, slot_mask, first_slot in tables:
        for i in range(len(kmers) if len(entries) else 0):
            upcoming = min(i + PREFETCH_DISTANCE, len(kmers) - 1)
            prefetch_range(entries, ranges[upcoming, 0], ranges[upcoming, 1])
            weight = weights[i]
            for entry in range(ranges[i, 0], ranges[i, 1] * (weight > 0)):
                slot = np.uint64(first_slot + (entries[np.uint64(entry)] & slot_mask))
                if not is_dense:
                    touched[np.uint64(count)] = slot
                    count += sums[slot] == 0
                sums[slot] += weight
    for scanned_slot in range(len(index.cluster_by_slot) * is_dense):
        touched[count] = scanned_slot
        count += sums[scanned_slot] > 0
    clusters, scores = np.empty(count, np.int64), np.empty(count)
    for i in range(count):
        slot = np.uint64(touched[i])
        clusters[i] = index.cluster_by_slot[slot]
        scores[i] = compute_kmer_score(
            sums[slot], total_weight, cluster_lengths[clusters[i]], query_length
        )
        sums[slot] = 0
    _fill_excluded_slots(index, excluded_ranges, sums, 0.0)
    return clusters, scores, weights


@jit_kernel()
def _fill_excluded_slots(
    index: KmerIndex, excluded_ranges: Int64Array, sums: Float32Array, value: float
) -> int:
    """Set ``sums`` to ``value`` at the deleted and excluded slots, and return their number."""
    count = len(index.deleted_slots)
    for slot in index.deleted_slots:
        sums[slot] = value
    for i in range(len(excluded_ranges)):
        for cluster in range(excluded_ranges[i, 0], excluded_ranges[i, 1]):
            sums[index.slot_by_cluster[cluster]] = value
            count += 1
    return count


@jit_kernel()
def find_clusters_with_kmers(
    index: KmerIndex, kmers: UInt32Array, excluded_ranges: Int64Array
) -> list[int]:
    """Return the clusters that contain all of ``kmers``, outside ``excluded_ranges``.

    The list is empty if ``kmers`` is.
    """
    clusters = []
    for entries, bucket_offsets, first_slot in (
        (index.entries, index.bucket_offsets, np.int64(0)),
        (index.delta_entries, index.delta_bucket_offsets, len(index.content_hashes)),
    ):
        ranges, slot_mask = find_posting_ranges(entries, bucket_offsets, kmers)
        start = end = 0  # the postings of the rarest k-mer
        for i in range(len(kmers)):
            if not i or ranges[i, 1] - ranges[i, 0] < end - start:
                start, end = ranges[i, 0], ranges[i, 1]
        for entry in range(start, end):
            slot = entries[entry] & slot_mask
            cluster = index.cluster_by_slot[first_slot + slot]
            is_kept = cluster >= 0
            for i in range(len(excluded_ranges)):
                is_kept &= (cluster < excluded_ranges[i, 0]) | (cluster >= excluded_ranges[i, 1])
            for i in range(len(kmers) * is_kept):
                low, high = ranges[i, 0], ranges[i, 1] - 1
                while low < high:
                    middle = (low + high) // 2
                    is_before = entries[middle] & slot_mask < slot
                    low, high = (middle + 1, high) if is_before else (low, middle)
                is_kept = entries[low] & slot_mask == slot
                if not is_kept:
                    break
            if is_kept:
                clusters.append(cluster)
    return clusters


@jit_kernel()
def score_rows(
    sequences: SequenceBuffers,
    rows: Int64Array,
    kmers: UInt32Array,
    weights: Float32Array,
    query_length: int,
) -> Float64Array:
    """Return the k-mer score of each of ``rows``, for the unique ``kmers`` and ``weights``."""
    table, total_weight = create_hash_table(4 * len(kmers) + 1), 1e-9
    for kmer_index, kmer in enumerate(kmers):
        table[find_slot(table, kmers, kmer)] = kmer_index + 1
        total_weight += weights[kmer_index]
    last_counted = np.full(len(kmers), -1, np.int32)  # the latest row that contained each k-mer
    scores = np.empty(len(rows))
    for index, row in enumerate(rows):
        bases, shared_weight = get_bases(sequences, row), 0.0
        for kmer in hash_kmers(bases):
            kmer_index = int(np.int64(table[find_slot(table, kmers, kmer)])) - 1
            if kmer_index >= 0 and last_counted[kmer_index] < index:
                last_counted[kmer_index] = index
                shared_weight += weights[kmer_index]
        scores[index] = compute_kmer_score(shared_weight, total_weight, len(bases), query_length)
    return scores
