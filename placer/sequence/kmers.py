"""Amino-acid k-mers, which tolerate synonymous substitutions and need no annotation or strand."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from placer.native.jit import jit_kernel
from placer.sequence.arrays import UInt8Array, UInt32Array
from placer.sequence.encoding import CODE_BY_ASCII, HASH_MULTIPLIER, UNKNOWN_CODE, AsciiBases

KMER_AMINO_ACIDS = 7
"""The k-mer length, in amino acids."""
MIN_ORF_CODONS = 100
"""An open reading frame of this length is a probable gene, and all its k-mers are kept."""
NONCODING_SAMPLING_INTERVAL = 8
"""Outside genes, 1 k-mer in this many is kept, to match RNA genes and distinguish species."""

# NCBI's table 5 (invertebrate mitochondrial), with codons in the order AAA, AAC, AAG, ...
GENETIC_CODE = "KNKNTTTTSSSSMIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSSWCWCLFLF"
_STOP, _UNKNOWN = 30, 31
_KMER_MASK = np.uint64(32**KMER_AMINO_ACIDS - 1)
_MIN_CODONS_BY_OPEN_ENDS = (MIN_ORF_CODONS, MIN_ORF_CODONS // 3, 0)
"""The length of a probable gene with 0, 1 or 2 ends that are not stop codons."""


def _build_translation_table() -> UInt8Array:
    """Return amino-acid codes, indexed by ``512 * strand`` plus a codon of three 3-bit base codes.

    A codon with an unknown third base is translated if it is fourfold degenerate.
    """
    residue_codes = {residue: code for code, residue in enumerate(sorted(set(GENETIC_CODE)))} | {
        "*": _STOP
    }
    table = np.full((2, 8, 8, 8), _UNKNOWN, np.uint8)
    for a, b, c in product(range(4), range(4), range(UNKNOWN_CODE + 1)):
        codon_family = GENETIC_CODE[16 * a + 4 * b :][:4]
        if len(residues := set(codon_family[c : c + 1] or codon_family)) == 1:
            third_complement = UNKNOWN_CODE if c == UNKNOWN_CODE else 3 - c
            table[0, a, b, c] = table[1, third_complement, 3 - b, 3 - a] = residue_codes[
                residues.pop()
            ]
    return table.ravel()


_TRANSLATION_TABLE = _build_translation_table()
_IUPAC = dict(zip(b"RYSWKMBDHV", b"AG CT CG AT GT AC CGT AGT ACT ACG".split(), strict=True))
_IUPAC_EXPANSIONS = np.frombuffer(
    b"".join((_IUPAC.get(byte, b"ACGT") * 6)[:12] for byte in range(256)), np.uint8
).reshape(256, 12)
"""For each ASCII value, 12 bases in which its IUPAC alternatives are equally frequent."""
_MIN_KMERS_WITHOUT_IMPUTATION, _MIN_AMBIGUOUS_RATIO = 400, 0.08
"""Imputation requires fewer k-mers than this, and more ambiguous bases per known base."""
_IMPUTATION_ROUNDS, _UNIMPUTED_INTERVAL = 24, 4
"""Each round leaves every fourth ambiguous base unknown, so a k-mer has at most 3 imputed."""


def extract_kmers(sequence: bytes) -> UInt32Array:
    """Return the sorted, unique 32-bit hashes of the k-mers in all six frames of ``sequence``."""
    return sort_unique(hash_kmers(np.frombuffer(sequence, np.uint8)))


def extract_imputed_kmers(sequence: bytes) -> UInt32Array:
    """Return ``extract_kmers(sequence)``, with imputation if scattered ambiguity codes leave few.

    The k-mers of copies with randomly resolved ambiguity codes are added. The result is
    deterministic.
    """
    kmers = extract_kmers(sequence)
    if len(kmers) >= _MIN_KMERS_WITHOUT_IMPUTATION:
        return kmers
    bases = np.frombuffer(sequence, np.uint8)
    is_unknown = CODE_BY_ASCII[bases] == UNKNOWN_CODE
    # Skip runs of unknown bases: 4 or more in a window of 5.
    positions = np.flatnonzero(is_unknown & (np.convolve(is_unknown, [1] * 5, "full")[2:-2] < 4))
    if len(positions) <= _MIN_AMBIGUOUS_RATIO * (len(bases) - is_unknown.sum()):
        return kmers
    rng, kmer_sets = np.random.default_rng(0), [kmers]
    for round_index in range(_IMPUTATION_ROUNDS):
        imputed = bases.copy()
        selected = np.delete(
            positions, slice(round_index % _UNIMPUTED_INTERVAL, None, _UNIMPUTED_INTERVAL)
        )
        imputed[selected] = _IUPAC_EXPANSIONS[
            bases[selected], rng.integers(_IUPAC_EXPANSIONS.shape[1], size=len(selected))
        ]
        kmer_sets.append(extract_kmers(imputed.tobytes()))
    return sort_unique(np.concatenate(kmer_sets))


def sort_unique(values: NDArray) -> NDArray:
    """Return ``np.unique(values)`` by sorting, which is several times faster for integers."""
    values = np.sort(values)
    is_first = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values[is_first]


@jit_kernel()
def hash_kmers(bases: AsciiBases) -> UInt32Array:
    """Return the 32-bit k-mer hashes of all six frames of ``bases``, unsorted, with duplicates."""
    codon_count = max(len(bases) - 2, 0)
    peptides = np.empty((2, codon_count), np.uint8)
    codon = 0
    for position in range(len(bases)):
        codon = (codon << 3 | CODE_BY_ASCII[bases[position]]) & 511
        if position >= 2:
            peptides[0, np.uint64(position - 2)] = _TRANSLATION_TABLE[np.uint64(codon)]
            peptides[1, np.uint64(codon_count + 1 - position)] = _TRANSLATION_TABLE[
                np.uint64(512 + codon)
            ]
    hashes = np.empty(2 * codon_count + 1, np.uint32)
    count = np.uint64(0)
    for frame in range(6):
        strand, position, is_open_start = frame // 3, frame % 3, True
        while position < codon_count:
            start, first_index, kmer = position, count, np.uint64(0)
            while position < codon_count and peptides[strand, np.uint64(position)] < _STOP:
                kmer = kmer << np.uint64(5) | peptides[strand, np.uint64(position)]
                hashes[count] = (kmer & _KMER_MASK) * HASH_MULTIPLIER >> np.uint64(32)
                count += np.uint64(position - start >= 3 * (KMER_AMINO_ACIDS - 1))
                position += 3
            # A frame truncated by a contig end or an unknown base may be part of a gene.
            is_open_end = (
                position >= codon_count or peptides[strand, np.uint64(position)] == _UNKNOWN
            )
            min_codons = _MIN_CODONS_BY_OPEN_ENDS[int(is_open_start) + int(is_open_end)]
            if position - start < 3 * min_codons:
                end_index, count = count, first_index
                for index in range(first_index, end_index):
                    hashes[count] = hashes[index]
                    count += np.uint64(hashes[index] % np.uint32(NONCODING_SAMPLING_INTERVAL) == 0)
            position, is_open_start = position + 3, is_open_end
    return hashes[:count]
