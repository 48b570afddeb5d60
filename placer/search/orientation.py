"""Choose each genome's strand: as deposited, unless most of its close relatives are opposite.

A genome's sketch is independent of other genomes, so a database stores it. Orientations are
recomputed from all the sketches in linear time, and depend on neither row order nor update history.
"""

from collections.abc import Sequence

import numpy as np

from placer.errors import UsageError
from placer.native.jit import jit_kernel
from placer.parallel import map_in_threads
from placer.sequence.arrays import BoolArray, Int32Array, Int64Array, UInt16Array
from placer.sequence.collection import SequenceBuffers, Sequences, get_bases
from placer.sequence.encoding import HASH_MULTIPLIER, UNKNOWN_CODE, build_codon_mask, encode_bases

Sketches = UInt16Array
"""One MinHash sketch per row. A bin is ``fingerprint << 1 | strand`` of its minimum, or 0."""

SKETCH_BINS = 512
MIN_NET_MATCHING_BINS = 13
"""Close relatives match in this many more bins on one strand than the other: 5% of k-mers."""
MIN_NET_STRAND_FRACTION = 0.6
"""That difference must be this fraction of the matching bins, which excludes large inversions."""

_SAMPLING_MARGIN_BINS = 5
"""Added to that threshold, which one of a rearranged genome's relatives could pass by chance."""
_KMER_SPAN = 23
_KMER_MASK = build_codon_mask(_KMER_SPAN)
"""At this span the mask is symmetric, so it applies to both strands."""
_CODES = encode_bases(bytes(range(256)))
_BIN_SHIFT = np.uint64(64 - (SKETCH_BINS - 1).bit_length())
_EMPTY = np.uint64(2**64 - 1)
_FINGERPRINT_COUNT = 2**15 - 1
_SEARCHED_BINS = 128
"""The bins that are searched for relatives. One edge is enough to connect a clade."""
_ROW_BITS = 26
_BATCH_ROWS = 256


def validate_strand(strand: str) -> None:
    """Raise UsageError unless ``strand`` is "auto" or "as-given"."""
    if strand not in ("auto", "as-given"):
        raise UsageError(f"strand must be 'auto' or 'as-given', not {strand!r}.")


def compute_sketches(sequences: Sequences, threads: int | None = None) -> Sketches:
    """Return the sketches of ``sequences``, with shape (sequences, SKETCH_BINS)."""
    sketches = np.zeros((len(sequences), SKETCH_BINS), np.uint16)

    def fill_batch(first_row: int) -> None:
        _fill_sketches(sequences.buffers, first_row, sketches[first_row : first_row + _BATCH_ROWS])

    list(map_in_threads(fill_batch, range(0, len(sequences), _BATCH_ROWS), threads))
    return sketches


def choose_reversals(sketches: Sketches, ids: Sequence[str]) -> BoolArray:
    """Return which genomes to reverse-complement, given their ``sketches`` as deposited.

    A maximum spanning forest connects close relatives. Each component takes the strand on which
    most of its members were deposited or, in a tie, that of its first member in the sorted ``ids``.
    """
    order = np.array(sorted(range(len(ids)), key=list(ids).__getitem__), np.int64)
    sketches = np.ascontiguousarray(sketches[order])
    component, is_opposite = np.arange(len(order)), np.zeros(len(order), np.bool_)
    _build_spanning_forest(
        np.sort(_find_edges(sketches, _find_previous_matches(sketches))), component, is_opposite
    )
    is_root_minority = 2 * np.bincount(component, is_opposite) > np.bincount(component)
    is_reverse = np.empty_like(is_opposite)
    is_reverse[order] = is_opposite ^ is_root_minority[component]
    return is_reverse


@jit_kernel()
def _fill_sketches(sequences: SequenceBuffers, first_row: int, sketches: Sketches) -> None:
    """Fill ``sketches`` from ``first_row`` on, with each bin's canonical k-mer of minimum hash."""
    min_hashes = np.empty(SKETCH_BINS, np.uint64)
    for row in range(len(sketches)):
        min_hashes[:] = _EMPTY
        forward = reverse = known_run = 0
        for base in get_bases(sequences, first_row + row):
            code = _CODES[base]
            known_run = 0 if code == UNKNOWN_CODE else known_run + 1
            forward = forward << 2 | code & 3
            reverse = reverse >> 2 | (3 - code & 3) << 2 * (_KMER_SPAN - 1)
            forward_kmer, reverse_kmer = forward & _KMER_MASK, reverse & _KMER_MASK
            hashed = np.uint64(min(forward_kmer, reverse_kmer)) * HASH_MULTIPLIER
            bin_index = hashed >> _BIN_SHIFT
            if (
                hashed < min_hashes[bin_index]
                and known_run >= _KMER_SPAN
                and forward_kmer != reverse_kmer
            ):
                min_hashes[bin_index] = hashed
                fingerprint = np.int64(hashed >> np.uint64(16)) % _FINGERPRINT_COUNT + 1
                sketches[row, bin_index] = fingerprint << 1 | (reverse_kmer < forward_kmer)


@jit_kernel()
def _find_previous_matches(sketches: Sketches) -> Int32Array:
    """Return, for each row, searched bin and strand, the latest earlier row with that k-mer, or -1.

    The shape is (rows, 2 * _SEARCHED_BINS). This links all rows that share a k-mer in linear time.
    """
    previous_matches = np.full((len(sketches), 2 * _SEARCHED_BINS), -1, np.int32)
    latest_row = np.empty(2 * _FINGERPRINT_COUNT + 2, np.int32)
    for bin_index in range(_SEARCHED_BINS):
        latest_row[:] = -1
        for row in range(len(sketches)):
            value = sketches[row, bin_index]
            if value:
                previous_matches[row, 2 * bin_index], previous_matches[row, 2 * bin_index + 1] = (
                    latest_row[value],
                    latest_row[value ^ 1],
                )
                latest_row[value] = row
    return previous_matches


@jit_kernel()
def _find_edges(sketches: Sketches, previous_matches: Int32Array) -> Int64Array:
    """Return the pairs of close relatives, as integers that sort with the strongest first.

    The bit fields are SKETCH_BINS minus the net matches, the row, the earlier row, and is_opposite.
    """
    compared_with = np.full(len(sketches), -1)
    edges = np.empty(previous_matches.size, np.int64)
    count = 0
    for row in range(len(sketches)):
        for earlier_row in previous_matches[row]:
            if earlier_row < 0 or compared_with[earlier_row] == row:
                continue
            compared_with[earlier_row] = row
            same_strand, opposite_strand = _count_matching_bins(
                sketches[row], sketches[earlier_row]
            )
            net_matches = abs(same_strand - opposite_strand)
            if net_matches >= max(
                MIN_NET_MATCHING_BINS,
                MIN_NET_STRAND_FRACTION * (same_strand + opposite_strand) + _SAMPLING_MARGIN_BINS,
            ):
                pair = ((SKETCH_BINS - net_matches) << _ROW_BITS | row) << _ROW_BITS | earlier_row
                edges[count] = pair << 1 | (opposite_strand > same_strand)
                count += 1
    return edges[:count]


@jit_kernel(inline="always")
def _count_matching_bins(first: Sketches, second: Sketches) -> tuple[int, int]:
    """Return the numbers of bins in which two sketches match on the same and opposite strands."""
    same = opposite = np.int16(0)
    for bin_index in range(SKETCH_BINS):
        same = np.int16(same + ((first[bin_index] == second[bin_index]) & (first[bin_index] != 0)))
        opposite = np.int16(opposite + (first[bin_index] ^ second[bin_index] == 1))
    return int(same), int(opposite)


@jit_kernel()
def _build_spanning_forest(
    edges: Int64Array, component: Int64Array, is_opposite: BoolArray
) -> None:
    """Run Kruskal's algorithm on the sorted ``edges``, updating two arrays in place.

    ``component`` becomes the first row of each row's component, and ``is_opposite`` whether the row
    is on the opposite strand to it.
    """
    mask = (1 << _ROW_BITS) - 1
    for edge in edges:
        first, is_first_opposite = _find_root(edge >> _ROW_BITS + 1 & mask, component, is_opposite)
        second, is_second_opposite = _find_root(edge >> 1 & mask, component, is_opposite)
        if first != second:
            component[max(first, second)] = min(first, second)
            is_opposite[max(first, second)] = (
                is_first_opposite ^ is_second_opposite ^ (edge & 1 == 1)
            )
    for row in range(len(component)):
        component[row], is_opposite[row] = _find_root(row, component, is_opposite)


@jit_kernel(inline="always")
def _find_root(row: int, component: Int64Array, is_opposite: BoolArray) -> tuple[int, bool]:
    """Return the union-find root of ``row`` and whether their strands differ, with path halving."""
    is_opposite_to_root = False
    while component[row] != row:
        is_opposite[row] ^= is_opposite[component[row]]
        component[row] = component[component[row]]
        is_opposite_to_root ^= is_opposite[row]
        row = component[row]
    return row, is_opposite_to_root
