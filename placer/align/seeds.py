"""The spaced-seed table of all the aligners.

A seed spans SEED_SPAN bases and omits every third, so that it tolerates changes at third codon
positions. The table is direct-mapped: a slot holds the position of the last seed that hashed to it,
below a tag that identifies the seed. Position 0 means that the seed is absent.

Seeds are keyed in two ways. A query is keyed by its bit planes on both strands, with 32-bit entries
that keep the table in cache but allow rare false hits. A read template is keyed by the 2-bit codes
of its forward strand, with 64-bit entries whose tag is the whole seed. Collisions decide which
seeds are found, so a change to either hash changes alignments.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.scoring import CONSERVATION_PROBABILITY, SCORE_UNITS_PER_BIT
from placer.native.bits import count_trailing_zeros, load_bits, popcount, reverse_bits
from placer.native.jit import jit_kernel
from placer.native.memory import prefetch_range
from placer.sequence.arrays import Int64Array, UInt32Array
from placer.sequence.encoding import (
    HASH_MULTIPLIER,
    UNKNOWN_CODE,
    AsciiBases,
    BaseCodes,
    build_codon_mask,
)
from placer.sequence.hash_table import count_table_bits
from placer.sequence.packed import (
    FORWARD_START,
    KETO,
    KNOWN,
    STRONG,
    BitPlanes,
    mirror_position,
    pack_bit_planes,
)

SEED_SPAN = 17
"""In bases, of which 12 must match."""
SEEDS_PER_BLOCK = 36
"""The positions that one load of each bit plane covers: whole pairs of codons."""
_REPEAT_PERIOD = 6
"""Template seeds that repeat with this period, in bases, are omitted as microsatellites."""

_PLANE_MASK = int("11" + "011" * 5, 2)
_SHORT_PLANE_MASK = _PLANE_MASK >> 3
_CODE_MASK = build_codon_mask(SEED_SPAN)
_TEMPLATE_POSITION_BITS = 28
_FILTER_BITS = 17
_MAX_FILTERED_POSITIONS = 4096
"""A query with more positions on its two strands would pass too many seeds of a target."""
_MIN_FILTERED_LENGTH_RATIO = 4
"""A target must be this many times as long as both strands, to repay building the filter."""
_SLOTS_PER_PREFETCH, _MAX_PREFETCHED_SLOTS = 64, 1 << 16
"""Four cache lines, and as many as fit the L2 cache."""


class SeedIndex(NamedTuple):
    """A query, indexed once for alignment to many references."""

    planes: BitPlanes
    seeds: UInt32Array
    """The seed table, of 2 ** ``table_bits`` slots. Positions take the low ``table_bits``."""
    table_bits: int
    length: int
    weak_match_score: int
    """The ungapped score of a matching A or T. Bases that are frequent in the query score less."""
    strong_match_score: int
    """The same for C or G."""


def build_seed_index(sequence: bytes) -> SeedIndex:
    """Return the bit planes, seed table and match scores of an upper-case query ``sequence``."""
    return SeedIndex(*_build_seed_index(np.frombuffer(sequence, np.uint8)))


@jit_kernel(inline="always")
def find_seed(seeds: UInt32Array, table_bits: int, strong: int, keto: int) -> int:
    """Return the probable query position of the seed at bit 0 of ``strong`` and ``keto``, or 0."""
    slot, tag = _hash_plane_seed(strong, keto, table_bits)
    return _read_position(seeds, slot, tag, table_bits)


@jit_kernel()
def build_seed_filter(planes: BitPlanes, target_length: int) -> Int64Array:
    """Return a bit set of the short seeds of the query ``planes``, for ``find_seed_candidates``.

    A short seed lacks a seed's last codon. The set is empty if it would save no time on a target
    of ``target_length`` bases.
    """
    position_count = mirror_position(planes, FORWARD_START)
    if position_count > min(_MAX_FILTERED_POSITIONS, target_length // _MIN_FILTERED_LENGTH_RATIO):
        return planes[0, :0]
    seed_filter = np.zeros(1 << _FILTER_BITS - 6, np.int64)
    for position in range(FORWARD_START, position_count):
        strong, keto = load_bits(planes, STRONG, position), load_bits(planes, KETO, position)
        word, bit = _hash_short_seed(strong, keto)
        seed_filter[word] |= 1 << bit
    return seed_filter


@jit_kernel(forceinline=True)
def find_seed_candidates(seed_filter: Int64Array, strong: int, keto: int) -> tuple[int, int]:
    """Return the range of a block's offsets outside which ``find_seed`` finds nothing.

    Two seeds that start one codon apart share a short seed, so one lookup can exclude both. The
    range is empty if all are excluded.
    """
    hits = 0
    for start in range(3, SEEDS_PER_BLOCK, 6):
        for offset in range(start, start + 3):
            word, bit = _hash_short_seed(strong >> offset, keto >> offset)
            hits |= (seed_filter[word] >> bit & 1) << offset
    return count_trailing_zeros(hits) - 3, 64 - count_trailing_zeros(reverse_bits(hits))


@jit_kernel(inline="always")
def _hash_short_seed(strong: int, keto: int) -> tuple[np.uint64, int]:
    """Return the word and bit, in a filter, of the short seed at bit 0 of both planes."""
    key = strong & _SHORT_PLANE_MASK | (keto & _SHORT_PLANE_MASK) << SEED_SPAN
    hashed = np.uint64(key) * HASH_MULTIPLIER >> np.uint64(64 - _FILTER_BITS)
    return hashed >> np.uint64(6), int(np.int64(hashed)) & 63


@jit_kernel()
def prefetch_seeds(seeds: UInt32Array) -> None:
    """Load a query's ``seeds`` into the CPU's caches, which is faster in order than by lookups."""
    for start in range(0, min(len(seeds), _MAX_PREFETCHED_SLOTS), _SLOTS_PER_PREFETCH):
        prefetch_range(seeds, start, start + _SLOTS_PER_PREFETCH)


@jit_kernel()
def build_template_seeds(template: BaseCodes) -> Int64Array:
    """Return the seed table of the forward strand of ``template``, for ``find_template_seed``."""
    seeds = np.zeros(1 << count_table_bits(3 * len(template), 12), np.int64)
    kmer = known_run = 0
    for position in range(len(template)):
        known_run = 0 if template[position] == UNKNOWN_CODE else known_run + 1
        kmer = kmer << 2 | template[position] & 3
        aperiodic_bits = (kmer ^ kmer >> 2 * _REPEAT_PERIOD) & 4 ** (SEED_SPAN - _REPEAT_PERIOD) - 1
        if known_run >= SEED_SPAN and aperiodic_bits:
            slot, tag = _hash_code_seed(kmer, len(seeds))
            seeds[slot] = tag | position
    return seeds


@jit_kernel(inline="always")
def find_template_seed(seeds: Int64Array, kmer: int) -> int:
    """Return the template position of the last base of ``kmer`` (2-bit codes), or 0 if absent."""
    slot, tag = _hash_code_seed(kmer, len(seeds))
    return _read_position(seeds, slot, tag, _TEMPLATE_POSITION_BITS)


@jit_kernel(inline="always")
def _read_position(seeds: NDArray, slot: np.uint64, tag: int, position_bits: int) -> int:
    """Return the low ``position_bits`` of ``seeds[slot]`` if the rest equals ``tag``, else 0."""
    entry = np.int64(seeds[slot])
    return 0 if (entry ^ tag) >> position_bits else int(entry & ((1 << position_bits) - 1))


@jit_kernel(inline="always")
def _hash_plane_seed(strong: int, keto: int, table_bits: int) -> tuple[np.uint64, int]:
    """Return the slot and the tag of the seed at bit 0 of ``strong`` and ``keto``."""
    hashed = np.uint64(strong & _PLANE_MASK | (keto & _PLANE_MASK) << SEED_SPAN) * HASH_MULTIPLIER
    tag = np.uint32(hashed >> np.uint64(32) << np.uint64(table_bits))
    return hashed >> np.uint64(64 - table_bits), int(np.int64(tag))


@jit_kernel(inline="always")
def _hash_code_seed(kmer: int, slot_count: int) -> tuple[np.uint64, int]:
    """Return the slot and the tag of the seed in the low bits of ``kmer``."""
    seed = kmer & _CODE_MASK
    hashed = np.uint64(seed) * HASH_MULTIPLIER >> np.uint64(64 - _TEMPLATE_POSITION_BITS)
    return hashed & np.uint64(slot_count - 1), seed << _TEMPLATE_POSITION_BITS


@jit_kernel(inline="always")
def _score_match(first_count: int, second_count: int, total_count: int) -> int:
    """Return the log-odds match score of two bases with these counts among ``total_count``."""
    conserved = CONSERVATION_PROBABILITY * total_count * (first_count + second_count)
    odds = 1 - CONSERVATION_PROBABILITY + conserved / (first_count**2 + second_count**2)
    return int(SCORE_UNITS_PER_BIT * np.log2(odds))


@jit_kernel()
def _build_seed_index(bases: AsciiBases) -> tuple[BitPlanes, UInt32Array, int, int, int, int]:
    """Return the fields of the SeedIndex of ``bases``."""
    planes = pack_bit_planes(bases)
    table_bits = count_table_bits(mirror_position(planes, 0), 13)
    seeds = np.zeros(1 << table_bits, np.uint32)
    for position in range(FORWARD_START, mirror_position(planes, FORWARD_START)):
        if load_bits(planes, KNOWN, position) & _PLANE_MASK == _PLANE_MASK:
            strong, keto = load_bits(planes, STRONG, position), load_bits(planes, KETO, position)
            slot, tag = _hash_plane_seed(strong, keto, table_bits)
            seeds[slot] = tag | position
    a = c = g = t = 1  # base counts, with a pseudocount
    for index in range(planes.shape[1] // 2):
        strong, keto = planes[STRONG, index], planes[KETO, index]
        a += popcount(planes[KNOWN, index] & ~strong & ~keto)
        c += popcount(strong & ~keto)
        g += popcount(strong & keto)
        t += popcount(keto & ~strong)
    total = a + c + g + t
    weak_score, strong_score = _score_match(a, t, total), _score_match(c, g, total)
    return planes, seeds, table_bits, len(bases), weak_score, strong_score
