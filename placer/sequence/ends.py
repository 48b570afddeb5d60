"""Find N padding, adapters and primers at the ends of a sequence, without a reference."""

from functools import cache
from typing import NamedTuple

import numpy as np

from placer.native.bits import count_trailing_zeros, popcount
from placer.native.jit import jit_kernel
from placer.sequence.arrays import BoolArray, Int64Array, UInt8Array
from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.collection import SequenceBuffers, Sequences, get_bases
from placer.sequence.encoding import CODE_BY_ASCII, UNKNOWN_CODE, AsciiBases
from placer.sequence.iupac_masks import COMPLEMENT_BY_MASK, MASK_BY_ASCII, encode_masks
from placer.sequence.primers import OLIGOS, Oligo
from placer.sequence.records import CONTIG_BREAK

MIN_INSERT_BASES = 32
"""Trimming never leaves fewer bases than this, the minimum that the aligners accept."""
MAX_OVERHANG_BASES = 1
"""A primer this near an end is trimmed without other evidence. Taq polymerase adds one base."""
MAX_PAIRED_TAG_BASES = 24
"""The same if both ends have a primer, which leaves room for a sample tag and a spacer."""
MAX_VARIANT_SHIFT, BITS_PER_SHIFTED_BASE = 3, 4.0
"""A primer up to this many bases further in is preferred if it has this much more information for
each, since a degenerate variant of it can match the end of a tag by chance."""

_MIN_PRIMER_BITS = 23.0
_MIN_ADAPTER_BITS = 30.0
"""The information that a match needs. An adapter needs more, as it is trimmed at any position."""
_MISMATCH_PENALTY_BITS = 4.0
"""For the one mismatch that is allowed: about log2 of the positions where it can be."""
_MIN_TRUNCATED_BITS = 18.0
"""Enough if the sequence ends inside the oligo, as Sanger reads do: few positions are tested."""
_SEED_BASES = 8
"""With one mismatch, one of the last two blocks of this length in an oligo matches exactly."""
_BITS_BY_MASK = np.log2(4 / np.maximum(1, np.bitwise_count(np.arange(16))).astype(float))
_MASK_BY_SIDE = np.array([MASK_BY_ASCII, COMPLEMENT_BY_MASK[MASK_BY_ASCII]])
"""The IUPAC mask of each ASCII value, and that of its complement."""
_CONTIG_BREAK_BYTE = CONTIG_BREAK[0]
_MatchFields = tuple[int, int, int, int, float]
"""An OligoMatch in a kernel, with the oligo as its index in OLIGOS."""


class OligoMatch(NamedTuple):
    """An oligo that reads towards the middle of a sequence."""

    side: int
    """0 if it reads from the sequence's start, and 1 if from its end, on the reverse strand."""
    oligo: Oligo
    outer: int
    inner: int
    """The distances, in bases, from that end of the sequence to the oligo's 5' and 3' ends."""
    bits: float
    """The information of the match: 2 for each exact base, and less for a degenerate one."""


class _OligoTable(NamedTuple):
    masks: UInt8Array
    """Shape (oligos, bases), from the 3' end."""
    lengths: Int64Array
    min_lengths: Int64Array
    is_adapter: BoolArray
    seeds: UInt8Array
    """For each k-mer of _SEED_BASES, bit b is set if it matches block b from an oligo's 3' end."""


@cache
def _build_oligo_table() -> _OligoTable:
    lengths = np.array([len(oligo.sequence) for oligo in OLIGOS])
    masks = np.zeros((len(OLIGOS), lengths.max()), np.uint8)
    seeds = np.zeros(4**_SEED_BASES, np.uint8)
    for index, oligo in enumerate(OLIGOS):
        masks[index, : lengths[index]] = encode_masks(oligo.sequence)[::-1]
        for block in range(2):
            kmers = [0]
            for mask in masks[index, block * _SEED_BASES :][:_SEED_BASES][::-1].tolist():
                kmers = [4 * kmer + code for code in range(4) if mask >> code & 1 for kmer in kmers]
            seeds[kmers] |= 1 << block
    min_lengths = np.array([oligo.min_bases for oligo in OLIGOS])
    is_adapter = np.array([not oligo.gene for oligo in OLIGOS])
    return _OligoTable(masks, lengths, min_lengths, is_adapter, seeds)


@jit_kernel(inline="always")
def _get_mask(bases: AsciiBases, side: int, position: int) -> int:
    """Return the IUPAC mask at ``position`` of the strand that starts at ``side``."""
    return _MASK_BY_SIDE[side, bases[position + side * (len(bases) - 1 - 2 * position)]]


@jit_kernel()
def _match_oligos(bases: AsciiBases, table: _OligoTable) -> list[_MatchFields]:
    """Return the matches of ``table`` in ``bases``, by side and then by inner distance."""
    matches = [(0, 0, 0, 0, 0.0) for _ in range(0)]
    masks, lengths, min_lengths, is_adapter, seeds = table
    for side in range(2):
        kmer = ambiguity_bits = 0
        for inner in range(1, len(bases) - MIN_INSERT_BASES + 1):
            mask = int(_get_mask(bases, side, inner - 1))
            kmer = (kmer << 2 | count_trailing_zeros(mask)) & (16**_SEED_BASES - 1)
            ambiguity_bits = (ambiguity_bits << 1 | (popcount(mask) > 1)) & (4**_SEED_BASES - 1)
            is_seeded = seeds[kmer & (4**_SEED_BASES - 1)] & 1 | seeds[kmer >> 2 * _SEED_BASES] & 2
            if not is_seeded and not ambiguity_bits:
                continue
            for oligo in range(len(lengths)):
                length, bits, mismatch_count = min(inner, lengths[oligo]), 0.0, 0
                for offset in range(length):
                    observed = _get_mask(bases, side, inner - 1 - offset)
                    if observed & masks[oligo, offset]:
                        bits += _BITS_BY_MASK[observed | masks[oligo, offset]]
                    else:
                        bits -= _MISMATCH_PENALTY_BITS
                        mismatch_count += 1
                        if mismatch_count > 1:
                            break
                min_bits = _MIN_ADAPTER_BITS if is_adapter[oligo] else _MIN_PRIMER_BITS
                min_bits = _MIN_TRUNCATED_BITS if length < lengths[oligo] else min_bits
                if mismatch_count <= 1 and bits >= min_bits and length >= min_lengths[oligo]:
                    matches.append((side, oligo, inner - length, inner, bits))
    return matches


@jit_kernel()
def _find_outer_oligos(
    matches: list[_MatchFields], table: _OligoTable, side: int
) -> tuple[int, int, int]:
    """Return the inner distances of the last adapter and the primer after it, and its tag length.

    Of primers that share a site, the outermost is used, since the rest of the others is template.
    In a tie, a whole primer precedes part of one.
    Without a primer the tag is longer than any limit, and after an adapter it counts as 0.
    """
    adapter_end = 0
    for match_side, oligo, _, inner, _ in matches:
        if match_side == side and table.is_adapter[oligo]:
            adapter_end = inner
    primer_end, best_key = adapter_end, (MAX_PAIRED_TAG_BASES + 1, 0, -np.inf)
    for match_side, oligo, outer, inner, bits in matches:
        key = outer - adapter_end, int(inner - outer < table.lengths[oligo]), -bits
        shift = key[0] - best_key[0]
        is_better_variant = 0 < shift <= MAX_VARIANT_SHIFT and not key[1] and not best_key[1]
        is_better_variant &= bits + best_key[2] > BITS_PER_SHIFTED_BASE * shift
        if match_side == side and inner > adapter_end and (key < best_key or is_better_variant):
            primer_end, best_key = inner, key
    return adapter_end, primer_end, 0 if adapter_end else best_key[0]


@jit_kernel()
def _find_insert(bases: AsciiBases, table: _OligoTable) -> tuple[int, int]:
    """Implement ``find_insert`` for an array of ``bases``."""
    start, end = 0, len(bases)
    while start < end and CODE_BY_ASCII[bases[start]] == UNKNOWN_CODE:
        start += 1
    while start < end and CODE_BY_ASCII[bases[end - 1]] == UNKNOWN_CODE:
        end -= 1
    if not MIN_INSERT_BASES <= end - start < MIN_CIRCULAR_BASES:
        return 0, len(bases)
    for base in bases:
        if base == _CONTIG_BREAK_BYTE:
            return 0, len(bases)
    matches = _match_oligos(bases[start:end], table)
    left_adapter, left_primer, left_tag = _find_outer_oligos(matches, table, 0)
    right_adapter, right_primer, right_tag = _find_outer_oligos(matches, table, 1)
    is_paired = max(left_tag, right_tag) <= MAX_PAIRED_TAG_BASES
    left = left_primer if is_paired or left_tag <= MAX_OVERHANG_BASES else left_adapter
    right = right_primer if is_paired or right_tag <= MAX_OVERHANG_BASES else right_adapter
    if end - start - left - right < MIN_INSERT_BASES:
        return start, end
    return start + left, end - right


@jit_kernel()
def _measure_stored_ends(sequences: SequenceBuffers, table: _OligoTable) -> Int64Array:
    """Return the number of bases before and after the insert of each row, with shape (rows, 2)."""
    lengths = np.zeros((len(sequences[2]), 2), np.int64)
    for row in range(len(lengths)):
        bases = get_bases(sequences, row)
        start, end = _find_insert(bases, table)
        lengths[row, 0], lengths[row, 1] = start, len(bases) - end
    return lengths


def find_oligos(sequence: bytes) -> list[OligoMatch]:
    """Return every match of OLIGOS in ``sequence``, including a primer's natural binding site.

    >>> [match.oligo.name for match in find_oligos(b"CAGGAAACAGCTATGAC" + b"AC" * 20)]
    ['M13R']
    """
    matches = _match_oligos(np.frombuffer(sequence, np.uint8), _build_oligo_table())
    return [OligoMatch(match[0], OLIGOS[match[1]], *match[2:]) for match in matches]


def find_insert(sequence: bytes) -> tuple[int, int]:
    """Return the slice bounds of ``sequence`` without N padding, adapters and terminal primers.

    A sequence with several contigs, or that may be circular, is never trimmed.

    >>> find_insert(b"NNCAGGAAACAGCTATGAC" + b"AC" * 20 + b"N")
    (19, 59)
    """
    return _find_insert(np.frombuffer(sequence, np.uint8), _build_oligo_table())


def find_stored_trims(sequences: Sequences) -> Int64Array:
    """Return (row, bases before the insert, bases after it) for each row that has either."""
    lengths = _measure_stored_ends(sequences.buffers, _build_oligo_table())
    rows = np.flatnonzero(lengths.any(axis=1))
    return np.column_stack([rows, lengths[rows]])


def apply_stored_trims(sequences: Sequences, trims: Int64Array) -> Sequences:
    """Return a view of ``sequences`` without the ends in ``trims``, from ``find_stored_trims``."""
    if not len(trims):
        return sequences
    starts, ends = sequences.starts.copy(), sequences.ends.copy()
    starts[trims[:, 0]] += trims[:, 1]
    ends[trims[:, 0]] -= trims[:, 2]
    return Sequences(sequences.bases, starts, ends, sequences.appended_bases)
