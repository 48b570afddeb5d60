"""Detect the repeat that an assembler leaves at the end of an untrimmed circular sequence."""

from placer.sequence.records import CONTIG_BREAK

MIN_END_OVERLAP_BASES = 100
"""A shorter repeat of the start at the end is not reported as an assembler's overlap."""
_OVERLAP_PROBE_BASES = 32
"""The length of the exact matches that locate an overlap, too long to occur by chance."""


def measure_end_overlap(sequence: bytes, min_bases: int = MIN_END_OVERLAP_BASES) -> int:
    """Return the number of final bases that repeat the start, or 0 if under ``min_bases``."""
    if CONTIG_BREAK in sequence:
        return 0
    size = _OVERLAP_PROBE_BASES
    for shift in (0, size, 2 * size):  # the outermost bases may contain an error
        repeat_start = sequence.find(sequence[shift : shift + size], len(sequence) // 2)
        length = len(sequence) - repeat_start + shift
        end_probe = sequence[-size - shift :][:size]
        window = sequence[max(0, length - shift - 2 * size) : length - shift + size]
        if repeat_start > 0 and length >= min_bases and end_probe in window:
            return length
    return 0
