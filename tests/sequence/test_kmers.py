import re
from functools import cache

import numpy as np
import pytest
from Bio.Seq import translate

from placer.sequence.encoding import reverse_complement
from placer.sequence.kmers import (
    GENETIC_CODE,
    KMER_AMINO_ACIDS,
    MIN_ORF_CODONS,
    NONCODING_SAMPLING_INTERVAL,
    extract_kmers,
)
from tests.sequences import HUMAN, generate_dna, load_starter


@cache
def translate_codon(codon):
    """Return the amino acid of ``codon``, or X if its unknown bases make that ambiguous."""
    if codon[:2].strip("ACGT"):
        return "X"
    thirds = codon[2] if codon[2] in "ACGT" else "ACGT"
    residues = {translate(codon[:2] + third, table=5) for third in thirds}
    return residues.pop() if len(residues) == 1 else "X"


def extract_kmers_naively(sequence):
    alphabet = sorted(set(GENETIC_CODE))
    hashes = set()
    for strand in (sequence, reverse_complement(sequence)):
        for frame in range(3):
            peptide = "".join(map(translate_codon, re.findall("...", strand[frame:].decode())))
            for run in re.finditer("[^*X]+", peptide):
                stops = (peptide[: run.start()][-1:] + peptide[run.end() :][:1]).count("*")
                is_gene = len(run[0]) >= (0, MIN_ORF_CODONS // 3, MIN_ORF_CODONS)[stops]
                for start in range(len(run[0]) - KMER_AMINO_ACIDS + 1):
                    kmer = run[0][start : start + KMER_AMINO_ACIDS]
                    value = sum(alphabet.index(a) * 32**i for i, a in enumerate(kmer[::-1]))
                    hashed = value * 0x9E3779B97F4A7C15 % 2**64 >> 32
                    if is_gene or hashed % NONCODING_SAMPLING_INTERVAL == 0:
                        hashes.add(hashed)
    return sorted(hashes)


@pytest.mark.parametrize(
    "sequence",
    [
        load_starter()[HUMAN].sequence[2500:5500],
        generate_dna(700)
        + b"N"
        + generate_dna(300, 1)
        + b"|"
        + generate_dna(401, 2, at_fraction=0.2),
        generate_dna(2000).replace(b"GCA", b"GCR"),
        *(generate_dna(length) for length in (0, 1, 2, 3, 20, 21, 22, 60)),
        b"N" * 90,
        b"A" * 400,
    ],
    ids=len,
)
def test_kmers_match_a_naive_translation(sequence):
    assert extract_kmers(sequence).tolist() == extract_kmers_naively(sequence)


def test_synonymous_substitutions_preserve_kmers():
    rng = np.random.default_rng(0)
    fourfold = rng.choice(["GC", "GG", "CC", "AC", "GT", "CT"], 200)
    first, second = ("".join(c + rng.choice(list("ACGT")) for c in fourfold) for _ in range(2))
    assert len(np.intersect1d(extract_kmers(first.encode()), extract_kmers(second.encode()))) >= 190
