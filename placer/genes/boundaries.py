"""Extend a local alignment of a protein to the gene's start and stop codons.

Positions are 0-based on the gene's strand.
"""

from functools import cache

_MAX_EXTENSION_CODONS = 100
"""An alignment that lacks more columns at one end is a fragment or an exon, and ends there."""
_START_SEARCH_CODONS = 10
_STOP_SEARCH_CODONS = 20
"""How far from the profile's end a start or stop codon is sought."""
_START_PENALTIES = {b"ATG": 0, b"GTG": 3, b"ATA": 3, b"ATT": 3, b"ATC": 5, b"TTG": 5}
"""The start codons of mitochondria. A penalty counts as that many codons of distance."""
_READ_THROUGH_GENE = "ATP8"
"""It shares a transcript with ATP6, so polyadenylation cannot complete its stop codon."""
_MAX_COMPLETE_STOP_CODONS = 8
"""A stop codon up to this far beyond the profile is preferred to an incomplete one at its end."""


@cache
def get_stop_codons(genetic_code: int) -> tuple[bytes, ...]:
    """Return the stop codons of the NCBI table ``genetic_code``, which a clade uses."""
    return (b"TAA", b"TAG", *{1: (b"TGA",), 2: (b"AGA", b"AGG")}.get(genetic_code, ()))


def find_gene_start(
    strand: bytes, start: int, missing_codons: int, stop_codons: tuple[bytes, ...]
) -> int:
    """Return the start of a gene that aligns from ``start``, without the profile's first
    ``missing_codons``.
    """
    if missing_codons > _MAX_EXTENSION_CODONS:
        return (
            start if start >= 3 * _START_SEARCH_CODONS else _extend_back(strand, start, stop_codons)
        )
    expected = start - 3 * missing_codons
    first = _extend_back(strand, start, stop_codons, expected - 3 * _START_SEARCH_CODONS)
    if expected < first == 0:
        return 0
    first += (start - first) % 3
    expected = max(expected, first)
    if strand.startswith(b"ATG", expected):  # no other candidate can cost less
        return expected
    candidates = [
        (abs(position - expected) + 3 * _START_PENALTIES[codon], position)
        for position in range(first, expected + 3 * _START_SEARCH_CODONS, 3)
        if (codon := strand[position : position + 3]) in _START_PENALTIES
    ]
    return min(candidates)[1] if candidates else expected


def _extend_back(strand: bytes, start: int, stop_codons: tuple[bytes, ...], limit: int = 0) -> int:
    """Return the first position, from ``limit`` on, of the open reading frame around ``start``."""
    while start > limit and start >= 3 and strand[start - 3 : start] not in stop_codons:
        start -= 3
    return start if start >= 3 else 0


def find_open_frame(
    strand: bytes, start: int, end: int, limits: tuple[int, int], stop_codons: tuple[bytes, ...]
) -> tuple[int, int]:
    """Return the codon boundaries ``start`` and ``end``, extended outwards to the nearest stop
    codons, but not beyond the positions ``limits``.
    """
    while end < min(limits[1], len(strand) - 2) and strand[end : end + 3] not in stop_codons:
        end += 3
    return _extend_back(strand, start, stop_codons, limits[0]), end


def find_gene_end(
    name: str, strand: bytes, end: int, missing_codons: int, stop_codons: tuple[bytes, ...]
) -> int:
    """Return the end of gene ``name``, which aligns up to ``end``, without the profile's last
    ``missing_codons``. It includes the stop codon, which polyadenylation may have to complete.
    """
    if missing_codons > _MAX_EXTENSION_CODONS and len(strand) - end >= 3 * _START_SEARCH_CODONS:
        return end
    expected = end + 3 * missing_codons
    candidates = [
        position
        for position in (expected, expected + 3, expected - 3, expected + 6, expected - 6)
        if strand.startswith(b"T", position) and name != _READ_THROUGH_GENE
    ]
    codon_count = _MAX_COMPLETE_STOP_CODONS if candidates else _STOP_SEARCH_CODONS
    for position in range(end, min(len(strand), expected + 3 * codon_count + 1), 3):
        if strand[position : position + 3] in stop_codons:
            return position + 3
    if candidates and expected < len(strand):
        return candidates[0] + 1 + strand.startswith(b"TA", candidates[0])
    return min(expected, len(strand))
