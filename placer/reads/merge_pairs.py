"""Turn amplicon reads into one sequence per fragment: merge mates, and remove adapters."""

import numpy as np

from placer.io.reads import MateBatches, ReadBatch
from placer.native.jit import jit_kernel
from placer.reads.preprocess import MAX_PHRED, compute_trimmed_lengths, decode_bases
from placer.reads.recruit import concatenate_slices
from placer.sequence.arrays import Int64Array, UInt8Array
from placer.sequence.encoding import UNKNOWN_CODE, BaseCodes, encode_bases, reverse_complement

MATE_SPACER = b"N" * 10
"""Stands for the unread bases between two mates that do not overlap."""

_MISMATCH_PENALTY = 2
"""An overlap scores its length less this much per mismatch, so poor reads may differ at 40%."""
_MIN_OVERLAP_SCORE = 13
"""Unrelated mates reach this score in a few pairs of 1,000 at most, even if they are AT-rich."""
_CONCLUSIVE_OVERLAP_SCORE = 30
"""If the previous pair's insert length scores this much, no other length is tried."""
_MIN_ADAPTER_BASES = 8
"""A shorter match to an adapter at a read's end is more often the amplicon's own sequence."""


def extract_fragments(mates: MateBatches) -> list[bytes]:
    """Return the upper-case sequence of each single read or pair in ``mates``, without adapters.

    Overlapping mates are merged. The others are joined by MATE_SPACER, on the first mate's strand.
    """
    first = _encode_reads(mates[0])
    if len(mates) == 1:
        return _trim_adapters(*first)
    second = _encode_reads(mates[1])
    codes, lengths = _merge_mates(
        *first, _get_qualities(mates[0]), *second, _get_qualities(mates[1])
    )
    fragments = _split_sequences(codes, lengths.cumsum() - lengths, lengths)
    unmerged = np.flatnonzero(lengths == 0)
    trimmed_mates = (
        _trim_adapters(mate_codes, starts[unmerged], mate_lengths[unmerged])
        for mate_codes, starts, mate_lengths in (first, second)
    )
    for index, forward, reverse in zip(unmerged.tolist(), *trimmed_mates, strict=True):
        fragments[index] = (forward + MATE_SPACER + reverse_complement(reverse)).strip(b"N")
    return fragments


def _encode_reads(batch: ReadBatch) -> tuple[BaseCodes, Int64Array, Int64Array]:
    """Return the concatenated base codes of ``batch``, and each read's start and length in them."""
    lengths = batch.offsets[:, 2] - batch.offsets[:, 1]
    bases = concatenate_slices(batch.text, batch.offsets[:, 1], lengths)
    codes = encode_bases(bases.tobytes().upper().replace(b"U", b"T"))
    return codes, lengths.cumsum() - lengths, lengths


def _get_qualities(batch: ReadBatch) -> UInt8Array:
    """Return the concatenated quality characters of ``batch``; zeros if it is FASTA."""
    lengths = batch.offsets[:, 2] - batch.offsets[:, 1]
    if not batch.offsets[:, 3].any():
        return np.zeros(lengths.sum(), np.uint8)
    return concatenate_slices(batch.text, batch.offsets[:, 3], lengths)


def _split_sequences(codes: BaseCodes, starts: Int64Array, lengths: Int64Array) -> list[bytes]:
    """Return the ASCII bases of the slices of ``codes`` with these ``starts`` and ``lengths``."""
    bases = decode_bases(codes)
    return [
        bases[start:end]
        for start, end in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    ]


def _trim_adapters(codes: BaseCodes, starts: Int64Array, lengths: Int64Array) -> list[bytes]:
    """Return the ASCII bases of each read in ``codes``, up to its 3' adapter."""
    qualities = np.full(len(codes), MAX_PHRED, np.uint8)
    is_second = np.zeros(len(starts), np.bool_)
    trimmed = compute_trimmed_lengths(codes, qualities, starts, lengths, is_second)
    return _split_sequences(
        codes, starts, np.where(lengths - trimmed < _MIN_ADAPTER_BASES, lengths, trimmed)
    )


@jit_kernel()
def _score_overlap(forward: BaseCodes, reverse: BaseCodes, insert_length: int) -> int:
    """Return the score of the overlap if ``reverse`` ends ``insert_length`` bases into the insert.

    ``reverse`` is the reverse complement of the second mate.
    """
    shift = insert_length - len(reverse)
    start, end = max(shift, 0), min(len(forward), insert_length)
    if end <= start:
        return 0
    left, right = forward[start:end], reverse[start - shift : end - shift]
    mismatch_count = 0
    for position in range(len(left)):
        mismatch_count += left[position] != right[position]
    return end - start - _MISMATCH_PENALTY * mismatch_count


@jit_kernel()
def _merge_mates(
    first_codes: BaseCodes,
    first_starts: Int64Array,
    first_lengths: Int64Array,
    first_qualities: UInt8Array,
    second_codes: BaseCodes,
    second_starts: Int64Array,
    second_lengths: Int64Array,
    second_qualities: UInt8Array,
) -> tuple[BaseCodes, Int64Array]:
    """Return the concatenated inserts of the pairs, and their lengths: 0 if mates do not overlap.

    Where the mates differ, the base of higher quality is taken.
    """
    merged = np.empty(len(first_codes) + len(second_codes), np.uint8)
    lengths = np.zeros(len(first_starts), np.int64)
    offset = previous_length = 0
    for pair in range(len(first_starts)):
        first_start, second_start = first_starts[pair], second_starts[pair]
        forward = first_codes[first_start : first_start + first_lengths[pair]]
        reverse = np.empty(second_lengths[pair], np.uint8)
        second_last = second_start + len(reverse) - 1
        for position in range(len(reverse)):
            code = second_codes[second_last - position]
            reverse[position] = code if code == UNKNOWN_CODE else 3 - code
        length = previous_length
        if _score_overlap(forward, reverse, length) < _CONCLUSIVE_OVERLAP_SCORE:
            length, best_score = 0, _MIN_OVERLAP_SCORE - 1
            for candidate in range(len(forward) + len(reverse)):
                score = _score_overlap(forward, reverse, candidate)
                if score > best_score:
                    length, best_score = candidate, score
        shift = length - len(reverse)
        for position in range(length):
            is_forward = position < shift or (
                position < len(forward)
                and first_qualities[first_start + position]
                >= second_qualities[second_last - position + shift]
            )
            merged[offset + position] = (
                forward[position] if is_forward else reverse[position - shift]
            )
        lengths[pair] = previous_length = length
        offset += length
    return merged[:offset], lengths
