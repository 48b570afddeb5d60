"""Locate the Folmer barcode region within COX1."""

import re
from functools import cache

import numpy as np

from placer.genes.clades import AMINO_ACIDS, Clade
from placer.genes.profile_files import load_profiles
from placer.genes.seeds import UNITS_PER_BIT, translate_strand
from placer.genes.viterbi import align_in_band
from placer.sequence.encoding import encode_bases

_PRIMER_SITES = re.compile("[ND].K..G(.+)WFFGHPEV")
"""The amino acids under LCO1490 and HCO2198 in a profile's consensus, around the barcode's."""
_MIN_BARCODE_BITS = 30
"""Other parts of COX1 score less against the barcode's columns."""


@cache
def _find_barcode_columns(clade: Clade) -> tuple[int, int]:
    """Return the half-open range of the barcode's complete codons in the COX1 of ``clade``."""
    profiles = load_profiles(clade)
    gene = profiles.names.index("COX1")
    first, end = profiles.arrays.gene_offsets[gene : gene + 2]
    symbols = profiles.arrays.emissions[first:end, : len(AMINO_ACIDS)].argmax(axis=1)
    match = _PRIMER_SITES.search("".join(AMINO_ACIDS[symbol] for symbol in symbols))
    assert match, f"The COX1 profile of {clade.name} lacks the Folmer primer sites."
    return match.span(1)


def extract_barcode(cox1: bytes, clade: Clade) -> bytes:
    """Return the bases of the coding strand ``cox1`` between the Folmer primers' sites.

    These are 658 in most animals, fewer if ``cox1`` is partial, and none if it lacks the region.
    """
    profiles, (first_column, end_column) = load_profiles(clade), _find_barcode_columns(clade)
    gene = profiles.names.index("COX1")
    band = np.zeros((profiles.lengths[gene], 2), np.int64)
    band[first_column:end_column, 1] = len(cox1) + 1
    symbols = translate_strand(encode_bases(cox1), profiles.arrays.symbol_by_codon, False)
    alignment = align_in_band(symbols, profiles.arrays, gene, band)
    if alignment.score < _MIN_BARCODE_BITS * UNITS_PER_BIT:
        return b""
    # LCO1490 ends one base before the end of its last codon.
    start = alignment.start - 3 * (alignment.first_column - first_column) - 1
    return cox1[max(0, start) : alignment.end + 3 * (end_column - alignment.end_column)]
