"""Recruit possibly mitochondrial reads from a stream, in bounded memory.

A k-mer spans 29 bases and omits every third, so that it tolerates changes at third codon positions.
Each slot of the bait table holds a 14-bit checksum and the compactness class of the shortest genome
with that k-mer. In a collision one k-mer is dropped, so a larger reference loses some sensitivity,
but the false-positive rate stays at 1 lookup in 16,000.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.io.reads import MateBatches, ReadBatch
from placer.native.bits import popcount
from placer.native.jit import jit_kernel
from placer.native.memory import prefetch_range
from placer.parallel import map_in_threads
from placer.sequence.arrays import (
    BoolArray,
    Float64Array,
    Int64Array,
    IntpArray,
    UInt8Array,
    UInt16Array,
    UInt64Array,
    view_read_only,
)
from placer.sequence.collection import SequenceBuffers, Sequences, get_bases
from placer.sequence.encoding import HASH_MULTIPLIER, build_codon_mask

BaitTable = UInt16Array

BAIT_VERSION = 3
"""Incremented whenever the output of ``build_bait_table`` changes."""
MAX_RECRUITED_BASES = 24_000_000
"""Enough to cover an animal's mitogenome a thousand times, and a plant's fifty."""

MIN_CONFIDENT_HITS = 6
"""An unrelated short read does not have this many bait hits."""
MAX_COMPACT_GENOME_BASES = 30_000
"""Genomes up to this length, such as animals', contain little except conserved genes. Longer ones,
such as those of fungi and protists, have RNA genes similar to bacterial ones."""
MAX_NON_PLANT_GENOME_BASES = 200_000
"""Longer genomes, such as those of seed plants, also contain DNA transferred from plastids."""

_KMER_SPAN = 29
_KMER_MASK = build_codon_mask(_KMER_SPAN)
_LOW_BITS = int("01" * _KMER_SPAN, 2)
_CHECKSUM_MASK = 0x3FFF
_MIN_ORF_CODONS = 90
"""An open reading frame of this length is a probable gene; ND4L has 98 codons."""
_NONCODING_KMERS_PER_SEQUENCE = 4096
_MIN_NONCODING_FRACTION = 1 / 16
"""Outside genes, k-mers are sampled at the higher of these two rates."""
_MIN_GC_BASES, _MIN_APERIODIC_BASES, _MAX_REPEAT_PERIOD = 3, 6, 6
"""A k-mer has low complexity with fewer C and G, or fewer bases that break a short period."""
_STOP_CODONS = ((32, 35), (40, 24))
"""TAA and TAG, and their reverse complements, in the 2-bit codes of ``_roll_kmer``."""
_BASES_PER_RANDOM_HIT = 2000
"""A read that is not mitochondrial has at most about one hit in this many bases."""
_MAX_READS_PER_MINIMIZER = 400
"""Limits reads with the same minimizer, so that a repeat or a plastid cannot fill the sample."""
_MAX_PENDING_BATCHES = 10_000
_MAX_THREADS = 6
"""More threads would wait for the reader thread, and keep its chunks in memory meanwhile."""


class RecruitedReads(NamedTuple):
    """A sample of the fragments (single reads or pairs) with bait hits. Mates are adjacent."""

    bases: UInt8Array
    qualities: UInt8Array
    """ASCII quality characters, parallel to ``bases``; 0 for FASTA input."""
    reads: NDArray[np.void]
    """One _READ_DTYPE record per read."""

    @property
    def inclusion_probabilities(self) -> Float64Array:
        """The probability with which each read was kept."""
        return np.minimum(1, self.reads["weight"] * self.reads["threshold"])


_READ_DTYPE = np.dtype(
    [
        ("length", "i8"),
        ("is_second", "?"),
        ("minimizer", "i8"),
        *((name, "f8") for name in ("random_key", "weight", "threshold")),
    ]
)
"""A fragment is kept while ``random_key / weight < threshold`` (priority sampling). Mates share
these three values, and ``random_key`` is uniform between 0 and 1."""


def classify_compactness(length: int) -> int:
    """Return the compactness class of a genome of ``length`` bases: 2 for animals, 0 for plants.

    >>> [classify_compactness(length) for length in (16_000, 80_000, 400_000)]
    [2, 1, 0]
    """
    return int(length <= MAX_COMPACT_GENOME_BASES) + int(length <= MAX_NON_PLANT_GENOME_BASES)


_classify_compactness = jit_kernel(inline="always")(classify_compactness)


def build_bait_table(sequences: Sequences) -> BaitTable:
    """Return a table (up to 128 MB) of the in-frame and sampled other k-mers of ``sequences``."""
    bits = np.clip((int(sequences.lengths.sum()) // 8).bit_length(), 20, 26)
    bait = np.zeros(1 << bits, np.uint16)
    _fill_bait_table(bait, sequences.buffers)
    return bait


def count_bait_hits(
    bait: BaitTable, bases: UInt8Array, starts: Int64Array, ends: Int64Array
) -> Int64Array:
    """Look up the k-mers of each slice ``starts:ends`` of the ASCII ``bases`` in ``bait``.

    Return shape (3, slices): the hit count, the sum of the hits' compactness classes, and the
    minimizer, which is the lowest slot hit, or ``len(bait)`` if there is none.
    """
    return _count_bait_hits(
        bait, view_read_only(bases), view_read_only(starts), view_read_only(ends)
    )


def recruit_reads(
    stream: Iterable[MateBatches], bait: BaitTable, threads: int
) -> tuple[RecruitedReads, int]:
    """Return at most MAX_RECRUITED_BASES of the fragments that hit ``bait``, and the read count.

    Fragments with more hits have a higher priority. The random key is a hash of the read, so the
    sample depends on neither the order of ``stream`` nor ``threads``.
    """
    threshold, total_read_count, pending_bases = np.inf, 0, 0
    batches = [
        RecruitedReads(np.empty(0, np.uint8), np.empty(0, np.uint8), np.empty(0, _READ_DTYPE))
    ]

    def recruit_mates(mates: MateBatches) -> tuple[RecruitedReads, int]:
        return _recruit_batch(mates, bait, threshold), sum(map(len, mates))

    for batch, read_count in map_in_threads(recruit_mates, stream, min(threads, _MAX_THREADS)):
        batches.append(batch)
        total_read_count += read_count
        pending_bases += len(batch.bases)
        if pending_bases > MAX_RECRUITED_BASES or len(batches) > _MAX_PENDING_BATCHES:
            merged, threshold = _merge_and_downsample(batches, threshold)
            batches, pending_bases = [merged], 0
    return _merge_and_downsample(batches, threshold)[0], total_read_count


def concatenate_slices(text: UInt8Array, starts: Int64Array, lengths: Int64Array) -> UInt8Array:
    """Return the slices of ``text`` with the given ``starts`` and ``lengths``, concatenated."""
    return _concatenate_slices(
        view_read_only(text), view_read_only(starts), view_read_only(lengths)
    )


def hash_slices(text: UInt8Array, starts: Int64Array, ends: Int64Array) -> UInt64Array:
    """Return a 64-bit hash of each slice ``starts:ends`` of ``text``."""
    return _hash_slices(view_read_only(text), view_read_only(starts), view_read_only(ends))


def _recruit_batch(mates: MateBatches, bait: BaitTable, threshold: float) -> RecruitedReads:
    """Return the fragments of ``mates`` that hit ``bait`` and pass the sampling ``threshold``."""
    name_starts, starts, ends, _ = np.stack([mate.offsets.T for mate in mates], axis=1)
    hits, _, minimizers = np.stack(
        [
            count_bait_hits(bait, mate.text, starts[index], ends[index])
            for index, mate in enumerate(mates)
        ],
        axis=1,
    )
    lengths = ends - starts
    excess_hits = hits.sum(axis=0) - lengths.sum(axis=0) // _BASES_PER_RANDOM_HIT
    weights = np.clip(excess_hits, 0, MIN_CONFIDENT_HITS) ** 2.0
    rows = np.flatnonzero(weights)
    hashed_ranges = name_starts[0, rows], np.minimum(ends[0], starts[0] + _KMER_SPAN)[rows]
    random_keys = hash_slices(mates[0].text, *hashed_ranges) / 2.0**64
    is_kept = random_keys / weights[rows] < threshold
    rows, lengths = rows[is_kept], lengths[:, rows[is_kept]]
    reads = np.empty(lengths.shape, _READ_DTYPE)
    reads["length"], reads["is_second"] = lengths, np.arange(len(mates))[:, None]
    reads["minimizer"], reads["random_key"] = minimizers[:, rows].min(axis=0), random_keys[is_kept]
    reads["weight"], reads["threshold"] = weights[rows], np.inf
    bases, qualities = map(
        np.concatenate, zip(*(_copy_reads(mate, rows) for mate in mates), strict=True)
    )
    order = np.arange(reads.size).reshape(reads.shape).T.ravel()
    return _select_reads(RecruitedReads(bases, qualities, reads.ravel()), order)


def _copy_reads(batch: ReadBatch, rows: IntpArray) -> tuple[UInt8Array, UInt8Array]:
    """Return the concatenated bases and quality characters of ``rows`` of ``batch``."""
    _, starts, ends, quality_starts = batch.offsets[rows].T
    bases = concatenate_slices(batch.text, starts, ends - starts)
    if quality_starts.any():
        return bases, concatenate_slices(batch.text, quality_starts, ends - starts)
    return bases, np.zeros_like(bases)


def _select_reads(recruited: RecruitedReads, rows: IntpArray) -> RecruitedReads:
    """Return a copy of the reads at ``rows`` of ``recruited``."""
    lengths = recruited.reads["length"]
    slices = (lengths.cumsum() - lengths)[rows], lengths[rows]
    return RecruitedReads(
        concatenate_slices(recruited.bases, *slices),
        concatenate_slices(recruited.qualities, *slices),
        recruited.reads[rows],
    )


def _merge_and_downsample(
    batches: list[RecruitedReads], threshold: float
) -> tuple[RecruitedReads, float]:
    """Merge ``batches``, and downsample them to MAX_RECRUITED_BASES by priority sampling.

    Return the reads sorted by random key, and the new sampling threshold, at most ``threshold``.
    """
    recruited = RecruitedReads(*map(np.concatenate, zip(*batches, strict=True)))
    reads = recruited.reads
    keys = reads["random_key"] / reads["weight"]
    order = np.argsort(keys)
    by_minimizer = order[np.argsort(reads["minimizer"][order], kind="stable")]
    run_starts = np.flatnonzero(np.diff(reads["minimizer"][by_minimizer], prepend=-1))
    run_lengths = np.diff(run_starts, append=len(reads))
    is_excess = (
        np.arange(len(reads)) - np.repeat(run_starts, run_lengths) >= _MAX_READS_PER_MINIMIZER
    )
    thresholds = np.minimum(
        reads["threshold"][by_minimizer], np.where(is_excess, keys[by_minimizer], np.inf)
    )
    reads["threshold"][by_minimizer] = np.repeat(
        np.minimum.reduceat(thresholds, run_starts), run_lengths
    )
    order = order[keys[order] < reads["threshold"][order]]
    threshold = min(
        [threshold, *keys[order[reads["length"][order].cumsum() > MAX_RECRUITED_BASES][:1]]]
    )
    reads["threshold"] = np.minimum(reads["threshold"], threshold)
    rows = np.flatnonzero(keys < reads["threshold"])
    return _select_reads(
        recruited, rows[np.argsort(reads["random_key"][rows], kind="stable")]
    ), threshold


@jit_kernel(inline="always")
def _roll_kmer(forward: int, reverse: int, base: int) -> tuple[int, int]:
    """Return the packed ``forward`` and ``reverse`` k-mers after appending the ASCII ``base``.

    Bits 1 and 2 of a base, in either case, are 0 for A, 1 for C, 2 for T or U and 3 for G.
    """
    code = base >> 1 & 3
    return forward << 2 | code, reverse >> 2 | (code ^ 2) << 2 * (_KMER_SPAN - 1)


@jit_kernel(inline="always")
def _hash_kmer(forward: int, reverse: int, slot_count: int) -> tuple[np.uint64, int]:
    """Return the slot and nonzero checksum of a canonical k-mer; ``slot_count`` is a power of 2."""
    hashed = np.uint64(min(forward & _KMER_MASK, reverse & _KMER_MASK)) * HASH_MULTIPLIER
    checksum = int(np.int64(hashed >> np.uint64(23))) & _CHECKSUM_MASK
    return hashed >> np.uint64(38) & np.uint64(slot_count - 1), max(checksum, 1)


@jit_kernel()
def _count_bait_hits(bait: BaitTable, bases: NDArray, starts: NDArray, ends: NDArray) -> Int64Array:
    """Implement ``count_bait_hits``. Slots are prefetched, so that cache misses overlap."""
    results = np.zeros((3, len(starts)), np.int64)
    max_length = 0
    for read in range(len(starts)):
        max_length = max(max_length, ends[read] - starts[read])
    slots, checksums = np.empty(max_length, np.uint32), np.empty(max_length, np.uint16)
    for read in range(len(starts)):
        start, length = starts[read], ends[read] - starts[read]
        forward = reverse = hits = 0
        for position in range(length):
            forward, reverse = _roll_kmer(forward, reverse, bases[np.uint64(start + position)])
            if position >= _KMER_SPAN - 1:
                slot, checksum = _hash_kmer(forward, reverse, len(bait))
                slots[np.uint64(position)], checksums[np.uint64(position)] = slot, checksum
                prefetch_range(bait, int(np.int64(slot)), int(np.int64(slot)) + 1)
        for position in range(_KMER_SPAN - 1, length):
            hits += bait[slots[np.uint64(position)]] >> 2 == checksums[np.uint64(position)]
        compactness_sum, minimizer = 0, len(bait)
        for position in range(_KMER_SPAN - 1, length if hits else 0):
            if bait[slots[position]] >> 2 == checksums[position]:
                compactness_sum += bait[slots[position]] & 3
                minimizer = min(minimizer, slots[position])
        results[0, read], results[1, read], results[2, read] = hits, compactness_sum, minimizer
    return results


@jit_kernel()
def _mark_codon_starts(bases: UInt8Array) -> BoolArray:
    """Return a mask of the codons in probable genes of ``bases``, on either strand.

    It marks the leftmost of each codon's first two positions. Only TAA and TAG count as stop
    codons, because nearly all mitochondrial genetic codes share them.
    """
    is_codon_start = np.zeros(len(bases), np.bool_)
    orf_starts = np.array([0, 1, 2, 0, 1, 2])
    codon = 0
    for end in range(len(bases) + 3):
        codon = (codon << 2 | bases[end] >> 1 & 3) & 63 if end < len(bases) else -1
        for strand in range(2):
            if end >= 2 and (codon < 0 or codon in _STOP_CODONS[strand]):
                frame = 3 * strand + (end - 2) % 3
                if end - 2 - orf_starts[frame] >= 3 * _MIN_ORF_CODONS:
                    for position in range(orf_starts[frame] + strand, end - 3, 3):
                        is_codon_start[position] = True
                orf_starts[frame] = end + 1
    return is_codon_start


@jit_kernel(inline="always")
def _is_low_complexity(kmer: int) -> bool:
    """Return whether the packed ``kmer`` is almost all A and T, or almost a short tandem repeat."""
    is_low = popcount(kmer & _LOW_BITS) < _MIN_GC_BASES
    for period in range(1, _MAX_REPEAT_PERIOD + 1):
        differences = kmer ^ kmer >> 2 * period
        mismatch_count = popcount((differences | differences >> 1) & _LOW_BITS >> 2 * period)
        is_low |= mismatch_count < _MIN_APERIODIC_BASES
    return is_low


@jit_kernel()
def _fill_bait_table(bait: BaitTable, sequences: SequenceBuffers) -> None:
    """Insert the k-mers of ``sequences``. A slot keeps its highest entry, whatever the order."""
    for row in range(len(sequences[2])):
        bases = get_bases(sequences, row)
        is_codon_start, compactness = _mark_codon_starts(bases), _classify_compactness(len(bases))
        min_noncoding_checksum = _CHECKSUM_MASK - _CHECKSUM_MASK * max(
            _NONCODING_KMERS_PER_SEQUENCE / max(len(bases), 1), _MIN_NONCODING_FRACTION
        )
        slots, entries = np.empty(len(bases), np.uint64), np.empty(len(bases), np.uint16)
        forward = reverse = count = 0
        for end in range(len(bases)):
            forward, reverse = _roll_kmer(forward, reverse, bases[end])
            start = end - _KMER_SPAN + 1
            if start < 0:
                continue
            slot, checksum = _hash_kmer(forward, reverse, len(bait))
            is_noncoding = not (
                is_codon_start[start] | is_codon_start[start + 1] | is_codon_start[start + 2]
            )
            if (
                is_codon_start[start] | is_noncoding & (checksum > min_noncoding_checksum)
            ) and not _is_low_complexity(forward):
                slots[count], entries[count] = slot, checksum << 2 | compactness
                count += 1
        for index in range(count):
            bait[slots[index]] = max(bait[slots[index]], entries[index])


@jit_kernel()
def _concatenate_slices(text: NDArray, starts: NDArray, lengths: NDArray) -> UInt8Array:
    joined = np.empty(lengths.sum(), np.uint8)
    offset = 0
    for row in range(len(starts)):
        for position in range(lengths[row]):
            joined[np.uint64(offset + position)] = text[np.uint64(starts[row] + position)]
        offset += lengths[row]
    return joined


@jit_kernel()
def _hash_slices(text: NDArray, starts: NDArray, ends: NDArray) -> UInt64Array:
    hashes = np.empty(len(starts), np.uint64)
    for row in range(len(starts)):
        hashed = HASH_MULTIPLIER
        for position in range(starts[row], ends[row]):
            hashed = (
                hashed ^ hashed >> np.uint64(32) ^ text[np.uint64(position)]
            ) * HASH_MULTIPLIER
        hashes[row] = hashed
    return hashes
