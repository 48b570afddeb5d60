"""Join covered segments into a draft genome.

Segments keep the template's order, separated by about as many N as it has bases between them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from placer.reads.pileup import compute_depth
from placer.reads.preprocess import MAX_CHUNK_BASES
from placer.reads.recruit import hash_slices
from placer.sequence.encoding import reverse_complement

_OVERLAP_KMER_BASES = 20
"""Segments that share a k-mer of this length near their ends may overlap."""
_MAX_OVERLAP_BASES = 2 * MAX_CHUNK_BASES
"""Each of two segments may have been extended over the other by one read."""
_OVERLAP_STRIDE_BASES = 5
"""The distance between the k-mers that are tested for an overlap."""
_PREFIX_KMER_BASES = 10
"""An overlap is confirmed if a third of its k-mers of this length are shared."""
_MAX_BASES_PER_REPEATED_KMER = 5
"""A tandem repeat has more than one recurring k-mer in this many bases."""
_UNKNOWN_GAP_BASES = 10
"""The number of N between segments whose coordinates overlap but whose bases do not."""
_MAX_REARRANGED_SEGMENTS = 12
"""More segments indicate low coverage rather than a rearrangement."""


class CoveredSegment(NamedTuple):
    """The consensus of template columns ``start:end``, and the reads' bases beyond each end."""

    start: int
    end: int
    left_overhang: bytes
    bases: bytes
    right_overhang: bytes


def build_scaffold(segments: Iterable[CoveredSegment], width: int) -> bytes:
    """Return ``segments`` of a template of ``width`` columns, merged or joined by N.

    If the two ends overlap, the circle is closed and keeps its start. No segments give ``b""``.
    """
    parts: list[bytes] = []
    prefix, previous_end = b"", 0
    for start, end, left_overhang, bases, right_overhang in segments:
        gap, extended = (
            start - len(left_overhang) - previous_end,
            left_overhang + bases + right_overhang,
        )
        if not parts:
            prefix, parts = b"N" * gap + left_overhang, [bases + right_overhang]
        elif merged := _merge_overlapping(parts[-1], extended):
            parts[-1] = merged
        elif -_OVERLAP_KMER_BASES - _OVERLAP_STRIDE_BASES < gap <= 0 and parts[-1].endswith(
            extended[:-gap]
        ):
            parts[-1] += extended[-gap:]
        else:
            parts += [b"N" * (gap if gap > 0 else _UNKNOWN_GAP_BASES), extended]
        previous_end = end + len(right_overhang)
    draft = b"".join(parts)
    if len(draft) > 2 * _MAX_OVERLAP_BASES and (overlap := _find_overlap(parts[-1], parts[0])):
        return draft[: len(draft) - len(parts[-1]) + overlap[0] - overlap[1]]
    return draft and prefix + draft + b"N" * (width - previous_end)


def join_rearranged_segments(draft: bytes) -> bytes:
    """Return ``draft`` after merging its overlapping segments, in any order and orientation."""
    parts = re.split(b"(N+)", draft)
    indices = [index for index in range(0, len(parts), 2) if parts[index]]
    for i, j in permutations(indices if len(indices) <= _MAX_REARRANGED_SEGMENTS else [], 2):
        reversed_part = reverse_complement(parts[j])
        candidates = (parts[i], parts[j]), (parts[i], reversed_part), (reversed_part, parts[i])
        if merged := next(filter(None, (_merge_overlapping(*pair) for pair in candidates)), None):
            parts[i] = merged
            del parts[max(j - 1, 0) : j + 1]
            return join_rearranged_segments(b"".join(parts))
    return draft


def find_tandem_repeats(draft: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the start, the second unit's start, and the end of each tandem repeat in ``draft``."""
    bases = np.frombuffer(draft, np.uint8)
    starts = np.flatnonzero(bases[:-_OVERLAP_KMER_BASES] != ord("N"))
    kmers = hash_slices(bases, starts, starts + _OVERLAP_KMER_BASES)
    order = np.argsort(kmers, kind="stable")
    earlier, later = starts[order[:-1]], starts[order[1:]]
    is_repeat = (kmers[order[:-1]] == kmers[order[1:]]) & (later - earlier < _MAX_OVERLAP_BASES)
    earlier, later = earlier[is_repeat], np.sort(later[is_repeat])
    is_in_repeat = (
        compute_depth(earlier, later + _OVERLAP_KMER_BASES, np.ones(len(later)), len(draft)) > 0
    )
    for start, end in (
        np.flatnonzero(np.diff(is_in_repeat, prepend=0, append=0)).reshape(-1, 2).tolist()
    ):
        repeat_starts = later[slice(*np.searchsorted(later, (start, end)))]
        if _MAX_BASES_PER_REPEATED_KMER * len(repeat_starts) > end - start:
            yield start, int(repeat_starts[0]), end


def _merge_overlapping(left: bytes, right: bytes) -> bytes:
    """Return ``left`` and ``right`` merged at their overlap, or ``b""`` if they have none."""
    if overlap := _find_overlap(left, right):
        return left[: overlap[0]] + max(right[overlap[1] :], left[overlap[0] :], key=len)
    return b""


def _find_overlap(left: bytes, right: bytes) -> tuple[int, int] | None:
    """Return the positions of a k-mer at which ``left``'s end overlaps ``right``'s start."""
    for right_position in range(
        0, min(len(right) - _OVERLAP_KMER_BASES + 1, MAX_CHUNK_BASES), _OVERLAP_STRIDE_BASES
    ):
        left_position = left.rfind(
            right[right_position : right_position + _OVERLAP_KMER_BASES],
            max(len(left) - _MAX_OVERLAP_BASES, 0),
        )
        if left_position >= 0 and _has_similar_prefix(left[left_position:], right[right_position:]):
            reversed_prefixes = (
                left[: left_position + _OVERLAP_KMER_BASES][::-1],
                right[: right_position + _OVERLAP_KMER_BASES][::-1],
            )
            if _has_similar_prefix(*reversed_prefixes):
                return left_position, right_position
    return None


def _has_similar_prefix(first: bytes, second: bytes) -> bool:
    """Return whether two sequences stay similar after a shared k-mer, unlike a repeat's flanks."""
    shorter, longer = sorted((first[:_MAX_OVERLAP_BASES], second[:_MAX_OVERLAP_BASES]), key=len)
    k = _PREFIX_KMER_BASES
    kmers = [shorter[start : start + k] for start in range(0, len(shorter) - k + 1, k)]
    return 3 * sum(kmer in longer for kmer in kmers) >= len(kmers)
