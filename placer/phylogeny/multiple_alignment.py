"""A multiple alignment that grows by aligning each sequence to similar ones that it already has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placer.align.traceback import GAP_BYTE, PairwiseAligner, PairwiseAlignment
from placer.sequence.encoding import (
    HASH_MULTIPLIER,
    UNKNOWN_CODE,
    AsciiBases,
    encode_bases,
    reverse_complement,
)
from placer.sequence.records import CONTIG_BREAK

MIN_OVERLAP_BASES = 50
"""Two sequences with fewer shared columns do not overlap. The shortest markers have about 60."""
MAX_COLUMNS = 50_000
"""This holds any animal's genome, and bounds the memory that plant genomes take."""
_COMPLETE_FRACTION = 0.9
"""A sequence with this fraction of its bases aligned is aligned to no further guide."""

_MAX_COLUMNS_PER_BASE = 1.5
"""Relative to the longest sequence. The columns that the fewest sequences have are dropped."""
_MIN_COLUMN_LIMIT = 5_000
"""No column of a shorter alignment is dropped, so that amplicons may tile a gene."""
_MAX_CLIPPED_BASES = 12
"""A local alignment clips up to about this many bases for a few mismatches near an end."""
_MAX_GUIDES = 3
_KMER_BASES = 11
_SKETCH_BITS_PER_BASE = 8
_NO_COLUMN = -1
_COMPLEMENT_BY_ASCII = np.frombuffer(reverse_complement(bytes(range(256)))[::-1], np.uint8)


@dataclass(frozen=True)
class AlignedSequence:
    """A sequence, and the position of each of its bases in a multiple alignment."""

    sequence: bytes
    columns: NDArray[np.int32]
    """The column of each base, or -1 if it has none."""
    is_reverse: NDArray[np.bool_]
    """Whether each base is on the opposite strand to the alignment."""

    def build_row(self, bases: AsciiBases, column_count: int) -> AsciiBases:
        """Return ``bases``, one for each base of ``sequence``, as a row of ``column_count``."""
        if self.is_reverse.any():
            bases = np.where(self.is_reverse, _COMPLEMENT_BY_ASCII[bases], bases)
        row = np.full(column_count + 1, GAP_BYTE, np.uint8)  # the last is for _NO_COLUMN
        row[self.columns] = bases
        return row[:-1]


def align_sequences(sequences: Sequence[bytes]) -> tuple[dict[int, AlignedSequence], int]:
    """Align the largest set of ``sequences`` that overlaps connect.

    Return its members by index, the longest first, and the number of columns.
    """
    if len(sequences) < 2:
        return {
            index: _align_first_sequence(sequence[:MAX_COLUMNS])
            for index, sequence in enumerate(sequences)
        }, min(MAX_COLUMNS, sum(map(len, sequences)))
    sketches = _compute_sketches(sequences)
    lengths = [np.count_nonzero(encode_bases(bases) != UNKNOWN_CODE) for bases in sequences]
    pending = sorted(range(len(sequences)), key=lambda index: (-lengths[index], sequences[index]))
    largest = None
    while len(pending) > (len(largest.members) if largest else 0):
        builder = _AlignmentBuilder(sequences, sketches, pending.pop(0))
        member_count = 0
        while member_count < len(builder.members):
            member_count = len(builder.members)
            pending = [index for index in pending if not builder.add_sequence(index)]
        if not largest or member_count > len(largest.members):
            largest = builder
    return largest.select_columns() if largest else ({}, 0)


def _align_first_sequence(sequence: bytes) -> AlignedSequence:
    """Return ``sequence`` with a column for each base."""
    columns = np.arange(len(sequence), dtype=np.int32)
    return AlignedSequence(sequence, columns, np.zeros(len(sequence), bool))


def _extend_ends(alignment: PairwiseAlignment, query_length: int) -> PairwiseAlignment:
    """Return ``alignment`` with short clipped ends of its query aligned without gaps."""
    query_indices, target_indices, strands = alignment
    if not len(query_indices):
        return alignment
    strand_length = len(strands) // 2
    head, tail = query_indices.item(0), query_length - 1 - query_indices.item(-1)
    first, last = (target_indices.item(index) % (strand_length + 1) for index in (0, -1))
    before = np.arange(-min(head, first) if head <= _MAX_CLIPPED_BASES else 0, 0, dtype=np.int32)
    tail = min(tail, strand_length - 1 - last) if tail <= _MAX_CLIPPED_BASES else 0
    after = np.arange(1, tail + 1, dtype=np.int32)
    query_indices, target_indices = (
        np.concatenate([indices[0] + before, indices, indices[-1] + after])
        for indices in (query_indices, target_indices)
    )
    return PairwiseAlignment(query_indices, target_indices, strands)


class _AlignmentBuilder:
    """An alignment of ``sequences[first_index]``, to which other ``sequences`` are added."""

    def __init__(
        self, sequences: Sequence[bytes], sketches: NDArray[np.uint64], first_index: int
    ) -> None:
        self._sequences, self._sketches = sequences, sketches
        self._bit_counts = np.bitwise_count(sketches).sum(axis=1)
        self._attempted_pairs: set[tuple[int, int]] = set()
        self.members = {first_index: _align_first_sequence(sequences[first_index])}
        self._column_order = self.members[first_index].columns

    def add_sequence(self, index: int) -> bool:
        """Add the sequence at ``index`` if it overlaps a member, and return whether it does."""
        sequence = self._sequences[index]
        aligner, columns = PairwiseAligner(sequence), np.full(len(sequence), _NO_COLUMN, np.int32)
        aligned = AlignedSequence(sequence, columns, np.zeros(len(sequence), bool))
        is_column_used = np.zeros(len(self._column_order), bool)
        for guide in self._select_guides(index):
            alignment = aligner.align_target(guide.sequence)
            query_indices, target_indices, strands = _extend_ends(alignment, len(sequence))
            is_pair = (query_indices >= 0) & (target_indices >= 0)
            positions, target_indices = query_indices[is_pair], target_indices[is_pair]
            is_known = encode_bases(sequence)[positions] != UNKNOWN_CODE
            if np.count_nonzero(is_known) < MIN_OVERLAP_BASES:
                continue
            guide_positions = np.minimum(target_indices, len(strands) - 1 - target_indices)
            is_reverse = guide.is_reverse[guide_positions] != (guide_positions != target_indices)
            guide_columns = guide.columns[guide_positions]
            is_new = (columns[positions] < 0) & ~is_column_used[guide_columns]
            columns[positions[is_new]] = guide_columns[is_new]
            aligned.is_reverse[positions[is_new]] = is_reverse[is_new]
            is_column_used[guide_columns[is_new]] = True
            if np.count_nonzero(columns >= 0) >= _COMPLETE_FRACTION * len(columns):
                break
        if not is_column_used.any():
            return False
        self._insert_columns(aligned)
        self.members[index] = aligned
        return True

    def _select_guides(self, index: int) -> list[AlignedSequence]:
        """Return the untried members that share the most k-mers with the sequence at ``index``."""
        members = np.fromiter(self.members, np.intp)
        shared_counts = np.bitwise_count(self._sketches[members] & self._sketches[index]).sum(1)
        densities = self._bit_counts[members] / (64 * self._sketches.shape[1])
        excess_counts = (shared_counts - densities * self._bit_counts[index]) / (1 - densities)
        ranked = members[np.argsort(-excess_counts, kind="stable")[:_MAX_GUIDES]].tolist()
        guides = [
            guide
            for guide in dict.fromkeys([*ranked, members.item(0)])
            if (index, guide) not in self._attempted_pairs
        ]
        self._attempted_pairs.update((index, guide) for guide in guides)
        return [self.members[guide] for guide in guides]

    def _insert_columns(self, aligned: AlignedSequence) -> None:
        """Give each unaligned base of ``aligned`` a new column, beside an adjacent aligned base."""
        positions, anchors = (
            np.flatnonzero(mask) for mask in (aligned.columns < 0, aligned.columns >= 0)
        )
        if not len(positions):
            return
        flanks = anchors[np.maximum(np.searchsorted(anchors, positions) - 1, 0)]
        is_reverse = aligned.is_reverse[positions] = aligned.is_reverse[flanks]
        ranks = np.empty_like(self._column_order)
        ranks[self._column_order] = np.arange(len(ranks))
        slots = ranks[aligned.columns[flanks]] + ((positions > flanks) != is_reverse)
        order = np.argsort(np.where(is_reverse, -positions, positions))
        new_columns = aligned.columns[positions[order]] = len(ranks) + np.arange(len(positions))
        self._column_order = np.insert(self._column_order, slots[order], new_columns)

    def select_columns(self) -> tuple[dict[int, AlignedSequence], int]:
        """Return the members with the best-filled columns, numbered in order, and their count."""
        counts = np.zeros(len(self._column_order), np.int32)
        for member in self.members.values():
            counts[member.columns[np.frombuffer(member.sequence, np.uint8) != CONTIG_BREAK[0]]] += 1
        max_length = max(len(member.sequence) for member in self.members.values())
        limit = max(_MIN_COLUMN_LIMIT, int(_MAX_COLUMNS_PER_BASE * max_length))
        limit = min(limit, MAX_COLUMNS, int(np.count_nonzero(counts)))
        ranks = np.sort(np.argsort(-counts[self._column_order], kind="stable")[:limit])
        renumbered = np.full(len(counts), _NO_COLUMN, np.int32)
        renumbered[self._column_order[ranks]] = np.arange(len(ranks))
        return {
            index: AlignedSequence(member.sequence, renumbered[member.columns], member.is_reverse)
            for index, member in self.members.items()
        }, len(ranks)


def _compute_sketches(sequences: Sequence[bytes]) -> NDArray[np.uint64]:
    """Return a bit set of the hashed canonical k-mers of each of ``sequences``, a row for each."""
    max_length = min(MAX_COLUMNS, max(map(len, sequences)))
    hash_bits = max(6, (_SKETCH_BITS_PER_BASE * max_length).bit_length() - 1)
    sketches = np.zeros((len(sequences), 2**hash_bits // 64), np.uint64)
    for sketch, sequence in zip(sketches, sequences, strict=True):
        codes = encode_bases(sequence[:MAX_COLUMNS]).astype(np.uint32) & 3
        count = max(0, len(codes) - _KMER_BASES + 1)
        forward, reverse = np.zeros((2, count), np.uint32)
        for offset in range(_KMER_BASES):
            forward |= codes[offset : offset + count] << 2 * (_KMER_BASES - 1 - offset)
            reverse |= (3 - codes[offset : offset + count]) << 2 * offset
        is_present = np.zeros(2**hash_bits, bool)
        is_present[np.minimum(forward, reverse) * HASH_MULTIPLIER >> 64 - hash_bits] = True
        sketch[:] = np.packbits(is_present).view(np.uint64)
    return sketches
