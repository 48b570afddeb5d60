"""Select subsets of a sample's recruited reads: probes, decoy reads and off-target loci."""

from functools import cache

import numpy as np

from placer.classify.decoys import DECOY_FILE
from placer.io.sequences import read_genomes
from placer.reads.consensus import score_fragments
from placer.reads.pileup import MATCH_SCORE
from placer.reads.preprocess import Reads
from placer.reads.recruit import MIN_CONFIDENT_HITS
from placer.sequence.records import Genome

COMPACT_CLASS = 2
"""The value of ``classify_compactness`` for animal-sized genomes; longer genomes have 1 or 0."""
_PROBE_READ_COUNT = 100
"""Reads classified together to choose a template: about one-fold of an animal mitogenome."""
_MIN_PROBE_HITS = 2
"""Bait hits that a read needs to be in a probe, since one hit can occur by chance."""
_MIN_PREFERRED_HITS = MIN_CONFIDENT_HITS / 2
"""Reads with fewer bait hits are selected last, however deep their locus is."""
_READS_PER_LOCUS = 2
"""Reads aligned to decide for a whole locus, which bounds the cost on deep samples."""
_MIN_DECOY_SCORE_FRACTION = 0.45
"""The fraction of the maximum alignment score that a read gets at about 80% identity."""


def select_distinct_reads(reads: Reads) -> Reads:
    """Return about one of ``reads`` for each locus: deepest first, but those with few hits last."""
    reads = reads[np.argsort(-reads.rows["hits"], kind="stable")]
    _, first_indices, locus_indices = np.unique(
        reads.rows["minimizer"], return_index=True, return_inverse=True
    )
    depths = np.bincount(locus_indices, reads.rows["reads"] * reads.rows["vote"])
    hits = reads.rows["hits"][first_indices]
    return reads[first_indices[np.lexsort([-hits, -depths, hits < _MIN_PREFERRED_HITS])]]


def select_probe_reads(reads: Reads, compactness: int) -> Reads:
    """Return reads of distinct loci whose bait hits are to genomes of one ``compactness`` class.

    Classes are probed separately, because plastid reads would outnumber the others.
    """
    is_eligible = reads.rows["hits"] >= _MIN_PROBE_HITS
    is_eligible &= reads.rows["compactness"] == compactness
    return select_distinct_reads(reads[is_eligible])[:_PROBE_READ_COUNT]


@cache
def _load_decoys() -> bytes:
    """Return the decoy sequences, joined by N."""
    return b"N".join(
        decoy.sequence for decoy in read_genomes(DECOY_FILE) if isinstance(decoy, Genome)
    )


def select_decoy_reads(reads: Reads) -> Reads:
    """Return the ``reads`` of loci at which at least half of the tested reads align to a decoy.

    A plant sample has many more plastid and bacterial reads than mitochondrial ones.
    """
    reads = reads[reads.rows["compactness"] < COMPACT_CLASS]
    if not (subset := reads.downsample_by_locus(_READS_PER_LOCUS)):
        return subset
    min_scores = (
        _MIN_DECOY_SCORE_FRACTION * MATCH_SCORE * subset.sum_by_fragment(subset.rows["length"])
    )
    is_decoy = score_fragments(subset, _load_decoys()) > min_scores
    loci, locus_indices = np.unique(subset.rows["locus"], return_inverse=True)
    return reads[
        np.isin(reads.rows["locus"], loci[np.bincount(locus_indices, is_decoy - 0.5) >= 0])
    ]


def select_aligned_loci(reads: Reads, template: bytes, probe: Reads) -> Reads:
    """Return the ``reads`` of loci that align to ``template``.

    If none aligns, the loci of ``probe`` are used, so that a search always advances.
    """
    subset = reads.downsample_by_locus(_READS_PER_LOCUS)
    loci = subset.rows["locus"][score_fragments(subset, template) > 0]
    return reads[np.isin(reads.rows["locus"], loci if len(loci) else probe.rows["locus"])]


def exclude_reads(reads: Reads, excluded: Reads) -> Reads:
    """Return ``reads`` without any fragment that has a read in ``excluded``."""
    return reads[~np.isin(reads.rows["fragment"], excluded.rows["fragment"])]
