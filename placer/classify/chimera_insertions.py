"""Find the donors of segments that are inserted into a genome, or spliced in out of position.

Such a segment is a second copy of a gene. ``align_ungapped`` aligns each reference base once, so
one of the two copies stays unaligned, in the host and in the donor alike. The unaligned interval is
therefore searched on its own, and each record is then aligned again to what it left unaligned.
"""

import numpy as np

from placer.align.seeds import build_seed_index
from placer.align.ungapped import QueryAnchoredAlignment, align_ungapped, unpack_bit_planes
from placer.classify.chimera_donors import MAX_DONOR_CANDIDATES
from placer.classify.chimera_features import MIN_SEGMENT_BASES, find_max_subarray
from placer.native.bits import select_top_indices
from placer.search.hits import SearchResult, score_query
from placer.search.query import Query
from placer.sequence.arrays import Int64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.packed import FORWARD_START, KNOWN

MAX_HOST_BASES = 25_000
"""Longer mitogenomes, as of plants and fungi, gain introns and foreign DNA naturally."""
MAX_UNALIGNED_INTERVALS = 2
"""The intervals that are searched: one is often the control region."""
MIN_INTERVAL_KMER_SCORE = 0.1
"""The k-mer score (0 to 1) from which a cluster may be an interval's donor. A control region that
does not align to the host seldom reaches it, so most sound genomes are not aligned again."""


def find_unaligned_intervals(query: Query, host_alignment: Int64Array) -> list[tuple[int, int]]:
    """Return the longest (start, end) intervals of ``query`` that ``host_alignment`` leaves out.

    ``host_alignment`` has the shape (4, uint64s). Intervals are canonical, to within 64 bases.
    """
    known = query.seed_index.planes[KNOWN, : host_alignment.shape[1]]
    masks = np.stack([known & ~host_alignment[KNOWN], known & host_alignment[KNOWN]])
    unaligned_counts, aligned_counts = np.bitwise_count(masks.view(np.uint64))
    gains, intervals = unaligned_counts.astype(np.float64) - aligned_counts, []
    for _ in range(MAX_UNALIGNED_INTERVALS):
        gain, start, end = find_max_subarray(gains, 0.0, False)
        if gain < MIN_SEGMENT_BASES:
            break
        intervals.append((max(64 * start - FORWARD_START, 0), 64 * end - FORWARD_START))
        gains[start:end] = -query.seed_index.length
    return intervals


def find_interval_donors(search_result: SearchResult, interval: tuple[int, int]) -> list[int]:
    """Return the clusters of genomes that share most k-mers with ``interval`` of the query."""
    query, search_index = search_result.query, search_result.search_index
    subquery = Query(query.canonical.masked[slice(*interval)], query.references)
    clusters, scores = score_query(subquery, search_index, search_result.excluded)[:2]
    is_eligible = (scores >= MIN_INTERVAL_KMER_SCORE) & (
        search_index.clusters.max_lengths[clusters] >= BARCODE_LIMIT_BASES
    )
    return clusters[
        select_top_indices(scores * is_eligible, clusters, MAX_DONOR_CANDIDATES)
    ].tolist()


def align_second_copies(
    query: Query, rows: Int64Array, alignments: QueryAnchoredAlignment
) -> QueryAnchoredAlignment:
    """Return ``alignments``, with each of ``rows`` also aligned to the bases that it left out."""
    bases = np.frombuffer(query.canonical.masked, np.uint8)
    is_aligned = unpack_bit_planes(alignments[:, KNOWN], len(bases)).view(np.bool_)
    merged = alignments.copy()
    for index in range(len(rows)):
        remainder = build_seed_index(np.where(is_aligned[index], ord("N"), bases).tobytes())
        second_copy = align_ungapped(remainder, query.references.buffers, rows[index : index + 1])
        merged[index] |= second_copy[0][0] & ~alignments[index, KNOWN]
    return merged
