"""A query's canonical form, which is invariant to strand, start point and contig order."""

from typing import NamedTuple

import numpy as np

from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int64Array
from placer.sequence.encoding import (
    CODE_BY_ASCII,
    UNKNOWN_CODE,
    AsciiBases,
    reverse_complement,
)
from placer.sequence.hash_table import create_hash_table, find_slot
from placer.sequence.records import CONTIG_BREAK

MIN_CIRCULAR_BASES = 5000
"""A shorter contig is treated as linear: no complete mitochondrial genome is that short."""
MIN_REPEAT_BASES = 24
"""A k-mer of this length that occurred earlier in the sequence is masked as a repeat."""
_COMPLEXITY_WINDOW_BASES = 64
_COMPLEXITY_KMER_BASES = 6
"""A window has low complexity if half its k-mers of this length recur within a window's length."""
_MASK_BYTE = ord("N")


class CanonicalContig(NamedTuple):
    """One contig in canonical form, and the transformation that produced it."""

    bases: bytes
    """The lexicographically smallest of the contig's strands and, if it is circular, rotations."""
    is_reverse: bool
    rotation: int
    """The position, on the chosen strand, at which ``bases`` starts."""
    offset: int
    """The contig's start in the input sequence."""

    @property
    def unrotated_bases(self) -> bytes:
        """The chosen strand, with the contig's original ends."""
        return self.bases[-self.rotation :] + self.bases[: -self.rotation]


class CanonicalForm(NamedTuple):
    """The sorted canonical contigs of a sequence, and its masked bases."""

    contigs: list[CanonicalContig]
    masked: bytes
    """The joined contigs, with repeats and low-complexity windows replaced by N."""
    known_count: int
    """The number of A, C, G and T before masking."""
    unmasked_count: int
    """The number of A, C, G and T after masking."""
    gc_count: int
    """The number of C and G after masking."""
    repeat_count: int
    """The number of bases that repeat an earlier segment."""

    def compute_contig_offsets(self) -> Int64Array:
        """Return the start of each contig in ``masked``, followed by ``len(masked) + 1``."""
        offsets = [0]
        for contig in self.contigs:
            offsets.append(offsets[-1] + len(contig.bases) + 1)
        return np.array(offsets)

    def compute_input_positions(self) -> Int64Array:
        """Return the input position of each base of ``masked``, or -1 for a contig separator."""
        chunks = []
        for bases, is_reverse, rotation, offset in self.contigs:
            positions = np.arange(offset, offset + len(bases))
            chunks += [
                np.roll(positions[::-1] if is_reverse else positions, -rotation),
                np.array([-1]),
            ]
        return np.concatenate(chunks)[:-1]


def canonicalize_sequence(sequence: bytes) -> CanonicalForm:
    """Return the canonical form of an upper-case ``sequence``.

    >>> canonicalize_sequence(b"TTG|ACC").masked
    b'ACC|CAA'
    """
    contigs = []
    offset = 0
    for contig in sequence.split(CONTIG_BREAK):
        candidates = []
        for is_reverse, strand in ((False, contig), (True, reverse_complement(contig))):
            rotation = (
                _find_minimal_rotation(np.frombuffer(strand, np.uint8))
                if len(strand) >= MIN_CIRCULAR_BASES
                else 0
            )
            candidates.append(
                CanonicalContig(strand[rotation:] + strand[:rotation], is_reverse, rotation, offset)
            )
        contigs.append(min(candidates))
        offset += len(contig) + 1
    contigs.sort()
    joined = CONTIG_BREAK.join([contig.bases for contig in contigs])
    masked, *counts = _mask_repeats(np.frombuffer(joined, np.uint8))
    return CanonicalForm(contigs, masked.tobytes(), *counts)


@jit_kernel()
def _find_minimal_rotation(bases: AsciiBases) -> int:
    """Return the start of the lexicographically minimal rotation of ``bases``, in linear time."""
    length = len(bases)
    first, second, match_length = 0, 1, 0
    while max(first, second, match_length) < length:
        first_base, second_base = (
            bases[first + match_length - length],
            bases[second + match_length - length],
        )
        if first_base == second_base:
            match_length += 1
            continue
        if first_base > second_base:
            first += match_length + 1
        else:
            second += match_length + 1
        second += first == second
        match_length = 0
    return min(first, second)


@jit_kernel()
def _mask_repeats(bases: AsciiBases) -> tuple[AsciiBases, int, int, int, int]:
    """Return ``bases`` with repeats set to N, followed by the four counts of a CanonicalForm."""
    masked = np.empty(len(bases), np.uint8)
    table = create_hash_table(3 * len(bases))
    kmers = np.empty(len(bases), np.int64)  # by the position of their last base
    last_end_by_kmer = np.zeros(4**_COMPLEXITY_KMER_BASES, np.int32)
    kmer = known_run = recurrence_bits = recurrence_count = repeat_count = repeat_end = (
        low_complexity_end
    ) = known_count = 0
    for end in range(1, len(bases) + 1):
        masked[np.uint64(end - 1)] = bases[np.uint64(end - 1)]
        code = CODE_BY_ASCII[bases[np.uint64(end - 1)]]
        known_run = 0 if code == UNKNOWN_CODE else known_run + 1
        known_count += code != UNKNOWN_CODE
        kmers[np.uint64(end - 1)] = kmer = (kmer << 2 | code & 3) & (4**MIN_REPEAT_BASES - 1)
        short_kmer = np.uint64(kmer & (4**_COMPLEXITY_KMER_BASES - 1))
        is_recurrent = (known_run >= _COMPLEXITY_KMER_BASES) & (
            last_end_by_kmer[short_kmer] > max(end - _COMPLEXITY_WINDOW_BASES, 0)
        )
        last_end_by_kmer[short_kmer] = end
        recurrence_count += is_recurrent - (recurrence_bits >> _COMPLEXITY_WINDOW_BASES - 1 & 1)
        recurrence_bits = recurrence_bits << 1 | is_recurrent
        start = end
        if 2 * recurrence_count >= _COMPLEXITY_WINDOW_BASES:
            start, low_complexity_end = max(low_complexity_end, end - _COMPLEXITY_WINDOW_BASES), end
        if known_run >= MIN_REPEAT_BASES:
            slot = find_slot(table, kmers, kmer)
            if table[slot]:
                start = min(start, max(repeat_end, end - MIN_REPEAT_BASES))
                repeat_count += min(MIN_REPEAT_BASES, end - repeat_end)
                repeat_end = end
            table[slot] = end
        for position in range(start, end):
            masked[position] = _MASK_BYTE
    at_count = gc_count = 0
    for base in masked:
        gc_count += (base == 67) | (base == 71)
        at_count += (base == 65) | (base == 84)
    return masked, known_count, at_count + gc_count, gc_count, repeat_count
