"""Prepare recruited reads for alignment: trim them, split them into chunks and weight them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from placer.native.bits import popcount
from placer.native.jit import jit_kernel
from placer.reads.recruit import (
    BaitTable,
    RecruitedReads,
    concatenate_slices,
    count_bait_hits,
    hash_slices,
)
from placer.sequence.arrays import Float64Array, Int64Array, UInt8Array
from placer.sequence.encoding import UNKNOWN_CODE, BaseCodes, encode_bases

MAX_CHUNK_BASES = 320
"""Longer reads are split, so that the origin or a rearrangement affects only one chunk."""
MAX_SHORT_READ_BASES = 1000
"""A longer read is treated as PacBio or Nanopore data."""
MAX_PHRED = 30
"""Qualities are capped here, because PCR errors and misalignment are more frequent than that."""

_CHUNK_OVERLAP_BASES = 40
"""Consecutive chunks overlap, so that bases clipped from one are aligned in the next."""
_DEFAULT_PHRED = 25
"""Assumed for reads without qualities; recalibration lowers it if they have many gaps."""
_TRIM_PHRED = 10
"""The threshold of BWA's quality trimming at the 3' end."""
_LONG_READ_TRIM_BASES = 50
"""Removed from each end of a long read, whose error rate prevents adapter detection."""
_MIN_READ_BASES = 25
"""Reads that are shorter after trimming are discarded."""
_ADAPTER_KMER_BASES = 19
_MAX_ADAPTER_MISMATCHES, _MAX_MATE_MISMATCHES = 2, 1
"""Allowed in a k-mer that matches an adapter, or the reverse complement of the mate's start."""
_MIN_PARTIAL_ADAPTER_BASES, _BASES_PER_ADAPTER_MISMATCH = 4, 10
"""An adapter prefix at a read's end needs this length, and may have 1 mismatch in this many."""
_ADAPTERS = (
    "AGATCGGAAGAGCACACGT",  # TruSeq, first and second read
    "AGATCGGAAGAGCGTCGTG",
    "CTGTCTCTTATACACATCT",  # Nextera
    "TGGAATTCTCGGGTGCCAA",  # small RNA
    "AAGTCGGAGGCCAAGCGGT",  # MGI, first and second read
    "AAGTCGGATCGTAGCCATG",
    "GGGGGGGGGGGGGGGGGGG",  # no signal, on two-colour machines
)
_PACKED_ADAPTERS = np.array(
    [int("".join(map(str, encode_bases(adapter.encode()))), 4) for adapter in _ADAPTERS]
)
_LOW_BITS = int("01" * _ADAPTER_KMER_BASES, 2)
MAX_DUPLICATE_SET_WEIGHT = 1.5
"""The total weight of one molecule's duplicates, which share its damage and PCR errors."""

_ROW_DTYPE = np.dtype(
    [
        ("start", "i8"),
        ("length", "i8"),
        ("fragment", "i8"),  # shared by mates, and by the chunks of a long read
        ("reads", "f8"),  # the number of input reads that it represents
        ("depth", "f8"),  # the number of input bases that each of its bases represents
        ("vote", "f8"),  # its weight in a pileup; below 1 for a PCR duplicate
        ("locus", "i8"),  # the minimizer of its whole fragment
        ("hits", "i8"),
        ("compactness", "i8"),  # the mean compactness class of its fragment's bait hits
        ("minimizer", "i8"),  # its lowest bait slot, which overlapping reads tend to share
    ]
)


@dataclass(frozen=True)
class Reads:
    """Reads, or chunks of reads, grouped by fragment. Fragments are in pseudorandom order."""

    codes: BaseCodes
    qualities: UInt8Array
    """Phred scores."""
    rows: NDArray[np.void]
    """One _ROW_DTYPE record per read or chunk; ``start`` indexes ``codes`` and ``qualities``."""
    threads: int = 1
    """The number of threads that align these reads, or any subset of them."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: NDArray | slice) -> Reads:
        return replace(self, rows=self.rows[selection])

    def sum_by_fragment(self, values: NDArray) -> Float64Array:
        """For each row, the sum of ``values`` over its fragment."""
        return np.bincount(self.rows["fragment"], values)[self.rows["fragment"]]

    def downsample_by_locus(self, max_fragments: int) -> Reads:
        """Return at most ``max_fragments`` per locus, reweighted to represent the rest."""
        is_first = np.diff(self.rows["fragment"], prepend=-1) != 0
        _, locus_indices, locus_sizes = np.unique(self.rows["locus"][is_first], False, True, True)
        ranks = (
            np.argsort(np.argsort(locus_indices, kind="stable"))
            - (locus_sizes.cumsum() - locus_sizes)[locus_indices]
        )
        fragments = is_first.cumsum() - 1
        is_kept = ranks[fragments] < max_fragments
        kept = self[is_kept]
        for column in ("reads", "depth"):
            kept.rows[column] *= np.maximum(1, locus_sizes / max_fragments)[
                locus_indices[fragments[is_kept]]
            ]
        return kept

    def get_sequence(self, row: int) -> bytes:
        """Return the ASCII bases of ``row``."""
        start, length = self.rows[["start", "length"]][row]
        return decode_bases(self.codes[start : start + length])

    @classmethod
    def from_sequence(cls, sequence: bytes) -> Reads:
        """Return ``sequence`` as consecutive chunks of maximum quality, for the read aligner."""
        rows = np.ones(-(-len(sequence) // MAX_CHUNK_BASES), _ROW_DTYPE)
        rows["fragment"] = np.arange(len(rows))
        rows["start"] = MAX_CHUNK_BASES * rows["fragment"]
        rows["length"] = np.minimum(MAX_CHUNK_BASES, len(sequence) - rows["start"])
        return cls(encode_bases(sequence).copy(), np.full(len(sequence), MAX_PHRED, np.uint8), rows)


def decode_bases(codes: BaseCodes) -> bytes:
    """Return the ASCII bases of ``codes``, with N for UNKNOWN_CODE."""
    return codes.tobytes().translate(b"ACGTN".ljust(256))


def preprocess_reads(sample: RecruitedReads, bait: BaitTable, threads: int = 1) -> Reads:
    """Return ``sample`` without adapters and low-quality ends, and with long reads in chunks.

    Duplicates are down-weighted, and each chunk's hits in ``bait`` are counted. ``threads``
    becomes ``Reads.threads``.
    """
    bases, qualities, records = sample
    codes = encode_bases(bases.tobytes().upper().replace(b"U", b"T"))
    qualities = _decode_qualities(qualities)
    qualities[codes == UNKNOWN_CODE] = 0
    lengths, is_second = records["length"].copy(), records["is_second"].copy()
    starts = lengths.cumsum() - lengths
    fragments = np.cumsum(~is_second) - 1

    fragment_hashes = np.zeros(len(records), np.uint64)
    prefix_hashes = hash_slices(codes, starts, starts + np.minimum(lengths, _ADAPTER_KMER_BASES))
    np.add.at(fragment_hashes, fragments, prefix_hashes)
    _, duplicate_set, duplicate_counts = np.unique(
        fragment_hashes[fragments][~is_second], False, True, True
    )

    is_long = lengths > MAX_SHORT_READ_BASES
    lengths = (
        compute_trimmed_lengths(codes, qualities, starts, lengths, is_second)
        - 2 * _LONG_READ_TRIM_BASES * is_long
    )
    starts += _LONG_READ_TRIM_BASES * is_long
    stride = MAX_CHUNK_BASES - _CHUNK_OVERLAP_BASES
    chunk_counts = np.maximum(-((_CHUNK_OVERLAP_BASES - lengths) // stride), 1)
    chunk_counts *= lengths >= _MIN_READ_BASES
    read_index = np.repeat(np.arange(len(records)), chunk_counts)
    chunk_index = np.arange(len(read_index)) - (chunk_counts.cumsum() - chunk_counts)[read_index]
    stride_totals = (lengths - _CHUNK_OVERLAP_BASES)[read_index]
    chunk_starts = stride_totals * chunk_index // chunk_counts[read_index]
    chunk_ends = (
        stride_totals * (chunk_index + 1) // chunk_counts[read_index] + _CHUNK_OVERLAP_BASES
    )

    rows = np.empty(len(read_index), _ROW_DTYPE)
    rows["length"] = chunk_ends - chunk_starts
    rows["start"] = rows["length"].cumsum() - rows["length"]
    rows["fragment"], rows["locus"] = fragments[read_index], records["minimizer"][read_index]
    sampling_weights = 1 / sample.inclusion_probabilities[read_index]
    rows["reads"] = sampling_weights / chunk_counts[read_index]
    rows["depth"] = (
        sampling_weights
        * (lengths / (lengths + _CHUNK_OVERLAP_BASES * (chunk_counts - 1.0)).clip(1))[read_index]
    )
    rows["vote"] = np.minimum(1, MAX_DUPLICATE_SET_WEIGHT / duplicate_counts[duplicate_set])[
        rows["fragment"]
    ]
    chunk_starts, chunk_ends = starts[read_index] + chunk_starts, starts[read_index] + chunk_ends
    rows["hits"], compactness_sums, rows["minimizer"] = count_bait_hits(
        bait, bases, chunk_starts, chunk_ends
    )
    compactness_sums, hits = (
        np.bincount(rows["fragment"], count) for count in (compactness_sums, rows["hits"])
    )
    rows["compactness"] = (compactness_sums / hits.clip(1) + 0.5)[rows["fragment"]]
    slices = chunk_starts, chunk_ends - chunk_starts
    codes, qualities = (concatenate_slices(values, *slices) for values in (codes, qualities))
    return Reads(codes, qualities, rows, threads)


def _decode_qualities(characters: UInt8Array) -> UInt8Array:
    """Return the Phred scores of ASCII quality ``characters``, capped at MAX_PHRED.

    Phred+64 is detected. Missing qualities (FASTA) get _DEFAULT_PHRED, as do placeholders: all 0
    from some PacBio files, and all 1 from samtools.
    """
    low, high = characters.min(initial=255), characters.max(initial=0)
    scores = np.arange(256) - (64 if low >= 64 and 93 < high <= 105 else 33)
    scores[: 35 if high <= 34 else 1] = _DEFAULT_PHRED
    return scores.clip(0, MAX_PHRED).astype(np.uint8)[characters]


@jit_kernel(inline="always")
def _count_mismatches(first: int, second: int, length: int) -> int:
    """Return the Hamming distance between the last ``length`` bases of two packed k-mers."""
    differences = first ^ second
    return popcount(
        (differences | differences >> 1) & _LOW_BITS >> 2 * (_ADAPTER_KMER_BASES - length)
    )


@jit_kernel()
def compute_trimmed_lengths(
    codes: BaseCodes, qualities: NDArray, starts: NDArray, lengths: NDArray, is_second: NDArray
) -> Int64Array:
    """Return each read's length up to an adapter, the end of its insert, or a low-quality tail.

    Long reads keep their ``lengths``. Quality trimming follows BWA.
    """
    trimmed = lengths.copy()
    for read in range(len(starts)):
        start, length = starts[read], lengths[read]
        if length > MAX_SHORT_READ_BASES:
            continue
        mate = read - 1 if is_second[read] else read + 1
        mate_kmer = -1
        if (
            mate < len(starts)
            and is_second[max(read, mate)]
            and lengths[mate] >= _ADAPTER_KMER_BASES
        ):
            mate_kmer = 0
            for position in range(_ADAPTER_KMER_BASES):
                mate_kmer |= (3 - (codes[starts[mate] + position] & 3)) << 2 * position
        kmer, insert_length = 0, length
        for position in range(length):
            kmer = kmer << 2 | codes[np.uint64(start + position)] & 3
            min_mismatches = _ADAPTER_KMER_BASES
            for adapter in _PACKED_ADAPTERS:
                min_mismatches = min(
                    min_mismatches, _count_mismatches(kmer, adapter, _ADAPTER_KMER_BASES)
                )
            if min_mismatches <= _MAX_ADAPTER_MISMATCHES:
                trimmed[read] = max(position + 1 - _ADAPTER_KMER_BASES, 0)
                break
            if (
                mate_kmer >= 0
                and _count_mismatches(kmer, mate_kmer, _ADAPTER_KMER_BASES) <= _MAX_MATE_MISMATCHES
            ):
                insert_length = position + 1
        for overlap in range(_MIN_PARTIAL_ADAPTER_BASES, min(_ADAPTER_KMER_BASES, length)):
            for adapter in _PACKED_ADAPTERS:
                prefix = adapter >> 2 * (_ADAPTER_KMER_BASES - overlap)
                if (
                    _count_mismatches(kmer, prefix, overlap)
                    <= overlap // _BASES_PER_ADAPTER_MISMATCH
                ):
                    trimmed[read] = min(trimmed[read], length - overlap)
        deficit = max_deficit = 0
        trimmed[read] = min(trimmed[read], insert_length)
        for position in range(trimmed[read] - 1, -1, -1):
            deficit += _TRIM_PHRED - qualities[start + position]
            if deficit < 0:
                break
            if deficit > max_deficit and length <= MAX_CHUNK_BASES:
                max_deficit, trimmed[read] = deficit, position
    return trimmed
