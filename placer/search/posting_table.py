"""Build a table of the k-mer index, by an external sort of its postings, (k-mer, slot) pairs.

Each batch of sequences is partitioned by the k-mers' high bits and written to a file, and each
partition is then sorted. A posting takes 32 bits in the file: its partition implies the high bits
of its k-mer, and its batch those of its slot.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from placer.native.jit import jit_kernel
from placer.parallel import map_in_threads
from placer.progress import Progress
from placer.search.clusters import ReferenceClusters, list_haplotypes
from placer.sequence.arrays import Int64Array, UInt32Array, UInt64Array, view_read_only
from placer.sequence.collection import ArrayWriter, SequenceBuffers, Sequences, get_bases
from placer.sequence.hash_table import create_hash_table, find_slot
from placer.sequence.kmers import hash_kmers

_MIN_PARTITION_BITS, _MAX_PARTITION_BITS = 4, 10
"""There are 2 ** bits partitions, and a batch has at most as many slots."""
_PARTITION_BASES = 250_000
"""The postings of this many bases are sorted within the CPU's caches."""
_ENTRIES_PER_BUCKET = 32
"""The approximate number of entries that a lookup searches."""
_BATCH_BASES = 2_000_000
_MAX_DIGIT_BITS = 11
"""A pass of the radix sort writes to 2 ** this many positions, which must fit the L2 cache."""


def build_posting_table(
    sequences: Sequences,
    clusters: ReferenceClusters,
    selected: Int64Array,
    write_array: ArrayWriter,
    threads: int | None,
    progress: Progress,
) -> tuple[UInt32Array, Int64Array]:
    """Return the entries and bucket offsets for the ``selected`` clusters, in slots from 0."""
    if not len(selected):
        return np.empty(0, np.uint32), np.zeros(3, np.int64)
    haplotypes, slots = list_haplotypes(clusters, selected)
    rows = clusters.get_representative_rows(haplotypes)
    cumulative_bases = np.cumsum(sequences.lengths[rows])
    partition_bits = (cumulative_bases.item(-1) // _PARTITION_BASES).bit_length()
    partition_bits = min(max(partition_bits, _MIN_PARTITION_BITS), _MAX_PARTITION_BITS)
    partition_count = 2**partition_bits
    low_slots = slots % partition_count
    batch_keys = cumulative_bases // _BATCH_BASES + slots // partition_count
    batch_offsets = [0, *np.flatnonzero(np.diff(batch_keys)) + 1, len(rows)]
    partition_offsets = np.zeros((len(batch_offsets) - 1, partition_count + 1), np.int64)

    def partition_batch(span: tuple[int, int]) -> tuple[UInt32Array, Int64Array]:
        """Return the postings of the rows in ``span`` by partition, and each partition's end."""
        batch = slice(*span)
        # Untouched pages use no memory, and numpy requests huge pages where numba would not.
        buffer = np.empty(2 * sequences.lengths[rows[batch]].sum(), np.uint64)
        count = _collect_postings(
            sequences.buffers, rows[batch], low_slots[batch], partition_bits, buffer
        )
        postings, partition_ends = np.empty(count, np.uint32), np.zeros(partition_count, np.int64)
        _sort_by_digit(buffer[:count], postings, 32, partition_ends)
        return postings, partition_ends

    def iter_batches() -> Iterator[UInt32Array]:
        start, batches = 0, map_in_threads(partition_batch, pairwise(batch_offsets), threads)
        for index, (postings, ends) in enumerate(batches):
            partition_offsets[index] = start + np.append(0, ends)
            start += len(postings)
            progress("Indexing k-mers", int(batch_offsets[index + 1]), len(rows))
            yield postings

    all_postings = view_read_only(write_array(iter_batches(), np.uint32))
    bits = max(
        len(selected).bit_length(),
        partition_bits,
        (len(all_postings) // _ENTRIES_PER_BUCKET).bit_length() - 1,
    )
    bucket_sizes = np.zeros(2**bits + 1, np.int64)
    first_slots = (slots - low_slots)[batch_offsets[:-1]]

    def merge_partition(partition: int) -> UInt32Array:
        postings = _read_partition(
            all_postings, partition_offsets, first_slots, partition, partition_bits
        )
        return _pack_entries(sort_postings(postings, 32 - partition_bits), bits, bucket_sizes)

    entries = write_array(
        map_in_threads(merge_partition, range(partition_count), threads), np.uint32
    )
    return entries, np.cumsum(bucket_sizes)


@jit_kernel()
def _read_partition(
    stored: UInt32Array, offsets: Int64Array, first_slots: Int64Array, partition: int, bits: int
) -> UInt64Array:
    """Return the postings ``kmer << 32 | slot`` of ``partition``, one of 2 ** ``bits``.

    ``offsets`` has a row for each batch, with the bounds of its partitions in ``stored``, and
    ``first_slots`` has the high bits of each batch's slots.
    """
    count = 0
    for batch in range(len(offsets)):
        count += offsets[batch, partition + 1] - offsets[batch, partition]
    postings, count = np.empty(count, np.uint64), 0
    for batch in range(len(offsets)):
        high_bits = partition << 64 - bits | first_slots[batch]
        for value in stored[offsets[batch, partition] : offsets[batch, partition + 1]]:
            postings[np.uint64(count)] = high_bits | value >> bits << 32 | value & (1 << bits) - 1
            count += 1
    return postings


def sort_postings(postings: UInt64Array, kmer_bits: int) -> UInt64Array:
    """Return ``np.unique(postings)`` by a radix sort, and overwrite ``postings``.

    The postings of each k-mer must be in order of slot, and the k-mers may differ only in their
    low ``kmer_bits`` bits.
    """
    digit_bits = ceil(kmer_bits / ceil(kmer_bits / _MAX_DIGIT_BITS))
    scratch = np.empty_like(postings)
    for shift in range(32, 32 + kmer_bits, digit_bits):
        _sort_by_digit(postings, scratch, shift, np.zeros(2**digit_bits, np.int64))
        postings, scratch = scratch, postings
    return postings[: _remove_duplicates(postings)]


@jit_kernel()
def _sort_by_digit(
    values: UInt64Array, sorted_values: NDArray, shift: int, offsets: Int64Array
) -> None:
    """Fill ``sorted_values`` with ``values``, stably sorted by ``(value >> shift) % len(offsets)``.

    ``offsets`` is an array of zeros whose length is a power of two. It receives each digit's end.
    A 32-bit ``sorted_values`` receives the low bits.
    """
    mask = np.uint64(len(offsets) - 1)
    for value in values:
        offsets[value >> np.uint64(shift) & mask] += 1
    total = 0
    for digit in range(len(offsets)):
        offsets[digit], total = total, total + offsets[digit]
    for value in values:
        digit_index = value >> np.uint64(shift) & mask
        sorted_values[np.uint64(offsets[digit_index])] = value
        offsets[digit_index] += 1


@jit_kernel()
def _remove_duplicates(values: UInt64Array) -> int:
    """Move the distinct ones of the sorted ``values`` to their start, and return their count."""
    count = min(1, len(values))
    previous = values[0] if count else np.uint64(0)
    for value in values[1:]:
        values[np.uint64(count)] = value
        count, previous = count + (value != previous), value
    return count


@jit_kernel()
def _collect_postings(
    sequences: SequenceBuffers,
    rows: Int64Array,
    slots: Int64Array,
    bits: int,
    postings: UInt64Array,
) -> int:
    """Write ``kmer << bits | slot`` for the k-mers of ``rows`` to ``postings``; return the count.

    ``slots`` has the slot of each row, in ascending order. ``postings`` needs room for two
    postings per base. Those that a slot's rows share are written once.
    """
    count = first_index = 0
    while first_index < len(rows):
        slot, end_index, base_count = slots[first_index], first_index, 0
        while end_index < len(rows) and slots[end_index] == slot:
            base_count += len(get_bases(sequences, rows[end_index]))
            end_index += 1
        is_single_row = end_index - first_index == 1  # It has few duplicates, and needs no table.
        table = create_hash_table(0 if is_single_row else 2 * base_count + 1)
        for row in rows[first_index:end_index]:
            for kmer in hash_kmers(get_bases(sequences, row)):
                posting: Any = np.uint64(kmer) << np.uint64(bits) | np.uint64(slot)
                postings[np.uint64(count)] = posting
                if is_single_row:
                    count += 1
                    continue
                table_slot = find_slot(table, postings, posting)
                if not table[table_slot]:
                    table[table_slot] = count = count + 1
        first_index = end_index
    return count


@jit_kernel()
def _pack_entries(postings: UInt64Array, bits: int, bucket_sizes: Int64Array) -> UInt32Array:
    """Return the 32-bit entries of ``postings``, and count each in ``bucket_sizes[bucket + 1]``."""
    entries = np.empty(len(postings), np.uint32)
    for index, posting in enumerate(postings):
        entries[index] = posting >> np.uint64(32) << np.uint64(bits) | posting & np.uint64(
            0xFFFFFFFF
        )
        bucket_sizes[(posting >> np.uint64(64 - bits)) + np.uint64(1)] += 1
    return entries
