"""Align a query to the decoys: known non-mitochondrial sequences.

``python -m scripts.training.decoys`` selects them from public NCBI records. An alignment score here
is matches minus mismatches.
"""

import lzma
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.align.ungapped import QueryAnchoredAlignment, align_ungapped
from placer.classify.classifier import Classifier, cache_per_classifier
from placer.native.bits import popcount, select_top_indices
from placer.native.jit import jit_kernel
from placer.search.hits import MIN_HOMOLOGY_BITS
from placer.search.query import Query
from placer.sequence.collection import Sequences
from placer.sequence.kmers import extract_kmers
from placer.sequence.packed import KETO, KNOWN, STRONG, BitPlanes

DECOY_FILE = Path(__file__).with_name("decoys.fasta.xz")
MAX_PLASTOME_BASES = 250_000
"""A longer record cannot be a plastome, and is not compared with the decoys."""
MAX_ALIGNED_DECOYS = 6
"""The number of decoys, ranked by shared k-mers, that are aligned."""

BitMask = NDArray[np.int64]


class _DecoyIndex(NamedTuple):
    kinds: list[str]
    sequences: Sequences
    kmers: NDArray[np.uint32]
    decoy_indices: NDArray[np.int64]
    """The decoy that contains each entry of the sorted ``kmers``."""


class Coverage(NamedTuple):
    """The scores and the combined coverage of several alignments to one query."""

    best_index: int
    best_score: int
    best_aligned_bases: int
    """The aligned bases of the best-scoring alignment, which is at ``best_index``."""
    aligned_mask: BitMask
    """The query positions that any alignment covers."""
    scores: NDArray[np.int64]


class DecoyHit(NamedTuple):
    kind: str
    """The kind of the best-scoring decoy, such as ``plastid``."""
    coverage: Coverage


@cache
def _load_decoy_index() -> _DecoyIndex:
    """Read DECOY_FILE and index its k-mers, once per process."""
    lines = lzma.decompress(DECOY_FILE.read_bytes()).splitlines()
    packed_by_decoy = [
        extract_kmers(sequence).astype(np.int64) << 16 | decoy_index
        for decoy_index, sequence in enumerate(lines[1::2])
    ]
    packed = np.sort(np.concatenate(packed_by_decoy))
    kinds = [header.decode().partition(" ")[2] for header in lines[::2]]
    return _DecoyIndex(
        kinds, Sequences.from_bytes(lines[1::2]), (packed >> 16).astype(np.uint32), packed & 0xFFFF
    )


def find_nearest_decoy(query: Query) -> DecoyHit | None:
    """Align the decoys that share the most k-mers with ``query``; None if none is homologous."""
    decoys = _load_decoy_index()
    ends = decoys.kmers.searchsorted(query.kmers, "right")
    counts = ends - decoys.kmers.searchsorted(query.kmers)
    if not (total := counts.sum()):
        return None
    shared_kmer_counts = np.bincount(
        decoys.decoy_indices[np.repeat(ends - counts.cumsum(), counts) + np.arange(total)]
    )
    rows = select_top_indices(
        shared_kmer_counts.astype(np.float64),
        np.arange(len(shared_kmer_counts)),
        MAX_ALIGNED_DECOYS,
    )
    alignments, bit_scores = align_ungapped(query.seed_index, decoys.sequences.buffers, rows)
    if not (is_homologous := bit_scores >= MIN_HOMOLOGY_BITS).any():
        return None
    coverage = compute_coverage(query, alignments[is_homologous])
    return DecoyHit(decoys.kinds[rows[is_homologous][coverage.best_index]], coverage)


def count_set_bits(bits: BitMask) -> int:
    """Return the number of query positions that ``bits`` marks."""
    return int(np.bitwise_count(bits.view(np.uint64)).sum())


def compute_coverage(query: Query, alignments: QueryAnchoredAlignment) -> Coverage:
    """Return the scores of ``alignments`` against ``query``, and the positions that they cover."""
    return Coverage(*_compute_coverage(query.seed_index.planes, alignments))


@jit_kernel()
def _compute_coverage(
    query: BitPlanes, alignments: QueryAnchoredAlignment
) -> tuple[int, int, int, BitMask, NDArray[np.int64]]:
    """Return the fields of the Coverage of ``query`` by one or more ``alignments``."""
    scores = np.zeros(len(alignments), np.int64)
    aligned_mask = np.zeros(alignments.shape[2], np.int64)
    best_index = best_aligned_bases = 0
    for index in range(len(alignments)):
        aligned_bases = 0
        for word in range(len(aligned_mask)):
            compared = alignments[index, KNOWN, word] & query[KNOWN, word]
            strong = alignments[index, STRONG, word] ^ query[STRONG, word]
            keto = alignments[index, KETO, word] ^ query[KETO, word]
            aligned_mask[word] |= compared
            aligned_bases += popcount(compared)
            scores[index] += popcount(compared) - 2 * popcount(compared & (strong | keto))
        if not index or scores[index] > scores[best_index]:
            best_index, best_aligned_bases = index, aligned_bases
    return best_index, scores[best_index], best_aligned_bases, aligned_mask, scores


@cache_per_classifier
def compute_record_decoy_score(classifier: Classifier, row: int) -> float:
    """Return the best decoy's score per base of the record at ``row``, or 0 without a decoy hit."""
    if classifier.sequences.lengths[row] > MAX_PLASTOME_BASES:
        return 0.0
    record = Query(classifier.sequences[row], classifier.sequences)
    decoy_hit = find_nearest_decoy(record)
    return decoy_hit.coverage.best_score / record.unmasked_count if decoy_hit else 0.0
