"""Recognise bacterial COI (coxA), which barcode primers amplify from symbionts such as Wolbachia.

The test needs no reference, so it also holds where a library has such a sequence under its host's
name. It finds the segment of the six reading frames that is most like bacterial COI, and sums the
weights with which its peptide k-mers distinguish bacteria from mitochondria.
"""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.models.bacterial_coi import (
    BACTERIAL,
    HOMOLOGY,
    KMER_RESIDUES,
    RESIDUES,
    STOP_KMER,
    UNKNOWN_KMER,
    BacterialCoiModel,
    load_bacterial_coi_model,
)
from placer.native.jit import jit_kernel
from placer.sequence.arrays import UInt8Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES, CODE_BY_ASCII, AsciiBases

MIN_HOMOLOGY_SCORE = 25.0
"""The log likelihood ratio from which a segment is COI. Other genes seldom reach it."""
PROKARYOTE_TAXA = frozenset(
    {
        *("Bacteria", "Eubacteria", "Archaea", "Prokaryota", "Pseudomonadati"),
        *("Proteobacteria", "Pseudomonadota", "Alphaproteobacteria", "Gammaproteobacteria"),
        *("Rickettsiales", "Anaplasmataceae", "Ehrlichiaceae", "Rickettsiaceae"),
        *("Wolbachia", "Rickettsia", "Anaplasma", "Ehrlichia"),
    }
)
"""Names that mark a lineage as bacterial. The lower ranks serve libraries that omit the domain."""
_ANIMAL_ROOTS = frozenset({"Eukaryota", "Metazoa", "Animalia", "Arthropoda"})
"""Names that override PROKARYOTE_TAXA, since Bacteria is also a genus of stick insects."""

# NCBI's table 11, with codons in the order AAA, AAC, AAG, ..., and TGA as U.
_GENETIC_CODE = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSSUCWCLFLF"
_RESIDUE_COUNT = len(RESIDUES)
_STOP_RESIDUE, _UNKNOWN_RESIDUE = _RESIDUE_COUNT, _RESIDUE_COUNT + 1


def _build_translation_table() -> UInt8Array:
    """Return residue indices, of shape (2 strands, 512), by a codon of three 3-bit base codes."""
    table = np.full((2, 8, 8, 8), _UNKNOWN_RESIDUE, np.uint8)
    for (a, b, c), residue in zip(product(range(4), repeat=3), _GENETIC_CODE, strict=True):
        table[0, a, b, c] = table[1, 3 - a, 3 - b, 3 - c] = f"{RESIDUES}*".index(residue)
    return table.reshape(2, 512)


_TRANSLATION_TABLE = _build_translation_table()


class CoiSegment(NamedTuple):
    """The segment of a sequence that is most like bacterial COI. Any sequence has one."""

    log_odds: float
    """Above 0 if it is bacterial COI, and below if it is mitochondrial COI or another gene."""
    homology_score: float
    """The log likelihood ratio that it is COI."""
    strand: int
    start: int
    end: int
    """``translate_kmers(bases)[strand, start:end:3]`` are its k-mers."""

    @property
    def base_count(self) -> int:
        return self.end - self.start + 3 * KMER_RESIDUES - 1


def find_coi_segment(sequence: bytes, model: BacterialCoiModel | None = None) -> CoiSegment:
    """Return the best segment of upper-case ``sequence``. ``model`` defaults to the shipped one."""
    model = model or load_bacterial_coi_model()
    bases = np.frombuffer(sequence, np.uint8)
    segment = CoiSegment(*_find_best_segment(bases, model.kmer_weights))
    is_coi = segment.homology_score >= MIN_HOMOLOGY_SCORE
    return segment._replace(log_odds=segment.log_odds + model.intercept if is_coi else -np.inf)


def is_bacterial_barcode(sequence: bytes) -> bool:
    """Return whether upper-case ``sequence`` is bacterial COI, and of a barcode's length."""
    return len(sequence) < BARCODE_LIMIT_BASES and find_coi_segment(sequence).log_odds > 0


def is_prokaryote_lineage(names: Iterable[str]) -> bool:
    """Return whether the taxon ``names`` of a lineage are those of a bacterium or an archaeon.

    >>> is_prokaryote_lineage(["Wolbachia"]), is_prokaryote_lineage(["Metazoa", "Bacteria"])
    (True, False)
    """
    name_set = set(names)
    return bool(name_set & PROKARYOTE_TAXA) and not name_set & _ANIMAL_ROOTS


@jit_kernel()
def translate_kmers(bases: AsciiBases) -> NDArray[np.int32]:
    """Return the index of the peptide k-mer that ends at each position of each strand of ``bases``.

    The shape is (2, len(bases)), and the reverse strand is read from its own 5' end.
    """
    kmers = np.full((2, len(bases)), UNKNOWN_KMER, np.int32)
    for strand in range(2):
        for frame in range(3):
            first = second = third = np.int64(_UNKNOWN_RESIDUE)
            for position in range(frame + 2, len(bases), 3):
                codon = 0
                for index in range(position - 2, position + 1):
                    base = bases[np.uint64(len(bases) - 1 - index if strand else index)]
                    codon = codon << 3 | CODE_BY_ASCII[base]
                residue = np.int64(_TRANSLATION_TABLE[strand, np.uint64(codon)])
                if max(first, second, third, residue) < _RESIDUE_COUNT:
                    prefix = (first * _RESIDUE_COUNT + second) * _RESIDUE_COUNT + third
                    kmers[strand, position] = prefix * _RESIDUE_COUNT + residue
                elif residue == _STOP_RESIDUE:
                    kmers[strand, position] = STOP_KMER
                first, second, third = second, third, residue
    return kmers


@jit_kernel()
def _find_best_segment(
    bases: AsciiBases, kmer_weights: NDArray[np.float32]
) -> tuple[float, float, int, int, int]:
    """Return the fields of the CoiSegment with the highest HOMOLOGY sum, without the intercept."""
    kmers = translate_kmers(bases)
    best = (0.0, 0.0, 0, 0, 0)
    for strand in range(2):
        for frame in range(3):
            homology_score = bacterial_score = 0.0
            start = frame
            for position in range(frame, len(bases), 3):
                kmer = np.uint64(kmers[strand, position])
                homology_score += kmer_weights[kmer, HOMOLOGY]
                bacterial_score += kmer_weights[kmer, BACTERIAL]
                if homology_score <= 0:
                    homology_score, bacterial_score, start = 0.0, 0.0, position + 3
                elif homology_score > best[1]:
                    best = (bacterial_score, homology_score, strand, start, position + 1)
    return best
