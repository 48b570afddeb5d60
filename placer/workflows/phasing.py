"""Mask the bases of a consensus that may belong to another, equally abundant organism.

Depth cannot tell two such organisms apart, so their consensuses can exchange segments wherever no
fragment links one site at which they differ to the next.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from placer.reads.consensus import count_known_bases
from placer.reads.pileup import align_reads, compute_depth
from placer.reads.preprocess import MAX_SHORT_READ_BASES
from placer.sequence.arrays import IntpArray
from placer.sequence.encoding import reverse_complement
from placer.workflows.organism_filters import Organism, compare_sequences

_MAX_DEPTH_RATIO = 2
"""An organism this many times as deep as another wins the majority at every site."""
_KMER_BASES = 14
"""A segment shares k-mers of this length with a relative, and almost none by chance."""
_MIN_KMER_RATIO = 1.3
"""A segment that shares this many times more k-mers with its organism's nearest reference than with
the other's is that organism's."""
_MIN_LINKING_FRAGMENTS = 2
"""One fragment could link two organisms' alleles through a sequencing error."""


def mask_unphased_sites(organisms: Sequence[Organism]) -> list[Organism]:
    """Return ``organisms`` with N where neither reads nor references settle whose base it is.

    Only ``consensus.sequence`` and ``unphased_base_count`` change.
    """
    masked = []
    for organism in organisms:
        bases = np.frombuffer(organism.consensus.sequence, np.uint8).copy()
        for other in organisms:
            low, high = sorted((organism.median_depth, other.median_depth))
            if other is not organism and high < _MAX_DEPTH_RATIO * low:
                bases[_find_unphased_sites(organism, other)] = ord("N")
        consensus = replace(organism.consensus, sequence=bytes(bases))
        count = count_known_bases(organism.consensus.sequence) - count_known_bases(bytes(bases))
        masked.append(replace(organism, consensus=consensus, unphased_base_count=count))
    return masked


def _find_unphased_sites(organism: Organism, other: Organism) -> IntpArray:
    """Return the positions where ``organism`` differs from ``other`` and may have its base.

    These lie in phase blocks that the references do not settle. If they settle none, the block
    with the most sites defines the organism.
    """
    draft = organism.consensus.draft
    _, sites = compare_sequences(other.consensus.draft, draft)
    blocks = list(pairwise([0, *_find_phase_breaks(organism, sites).tolist(), len(draft)]))
    own_kmers, other_kmers = (
        _collect_kmers(template) | _collect_kmers(reverse_complement(template))
        for template in (organism.template, other.template)
    )
    is_settled = np.array(
        [
            len(kmers & own_kmers) > _MIN_KMER_RATIO * len(kmers & other_kmers) + _KMER_BASES
            for kmers in (_collect_kmers(draft[start:end]) for start, end in blocks)
        ]
    )
    labels = np.searchsorted([end for _, end in blocks], sites, side="right")
    if not is_settled.any():
        is_settled[np.bincount(labels, minlength=1).argmax()] = True
    return sites[~is_settled[labels]]


def _find_phase_breaks(organism: Organism, sites: IntpArray) -> IntpArray:
    """Return the midpoints of the consecutive ``sites`` that too few error-free fragments span.

    Long reads span every conserved segment, so they give no breaks.
    """
    reads = organism.reads
    if np.median(reads.sum_by_fragment(reads.rows["length"])) > MAX_SHORT_READ_BASES:
        return sites[:0]
    rows = align_reads(reads, organism.consensus.draft).rows
    is_exact = (rows["mismatches"] == 0) & (
        rows["read_end"] - rows["read_start"] == reads.rows["length"]
    )
    rows, fragments = rows[is_exact], reads.rows["fragment"][is_exact]
    first, last = np.searchsorted(sites, rows["start"]), np.searchsorted(sites, rows["end"]) - 1
    has_site = first <= last
    first, last, fragments = first[has_site], last[has_site], fragments[has_site]
    # Two mates also link the last site of one to the first site of the other, if that is the next.
    inner_last, inner_first = np.minimum(last[1:], last[:-1]), np.maximum(first[1:], first[:-1])
    is_bridge = (fragments[1:] == fragments[:-1]) & (inner_first == inner_last + 1)
    starts, ends = np.append(first, inner_last[is_bridge]), np.append(last, inner_first[is_bridge])
    link_counts = compute_depth(starts, ends, np.ones(len(starts)), len(sites))[:-1]
    return ((sites[:-1] + sites[1:] + 1) // 2)[link_counts < _MIN_LINKING_FRAGMENTS]


def _collect_kmers(sequence: bytes) -> set[bytes]:
    """Return the distinct k-mers of ``sequence`` that have _KMER_BASES bases."""
    return {
        sequence[start : start + _KMER_BASES] for start in range(len(sequence) - _KMER_BASES + 1)
    }
