"""Find candidate donors of a chimeric segment: clusters whose rare k-mers form a run in a query."""

import numpy as np

from placer.align.ungapped import QueryAnchoredAlignment
from placer.classify.chimera_features import compute_mismatch_masks
from placer.native.bits import popcount, select_top_indices
from placer.native.jit import jit_kernel
from placer.native.memory import prefetch_range
from placer.search.kmer_index import KmerIndex
from placer.search.kmer_scores import PREFETCH_DISTANCE, find_posting_ranges
from placer.sequence.arrays import Int64Array, UInt32Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES, AsciiBases
from placer.sequence.hash_table import create_hash_table, find_slot
from placer.sequence.kmers import KMER_AMINO_ACIDS, NONCODING_SAMPLING_INTERVAL, hash_kmers
from placer.sequence.packed import KNOWN, BitPlanes

MAX_DONOR_CANDIDATES = 3
"""Clusters aligned in addition to the query's hits; each costs one alignment."""
MAX_CLUSTERS_PER_KMER = 32
"""A k-mer that occurs in more clusters is too common to identify a donor."""
MIN_RUN_SCORE = 3.0
"""In units of one cluster-specific k-mer. Random matches score less."""

WINDOW_BASES = 128
"""Window length: two uint64s of a bit plane."""
RUN_DECAY_PER_WINDOW = 0.3
"""Score that a run loses in each window, which has about 20 sampled k-mers."""
_SKIP_KMERS, _SAMPLE_KMERS, _ALL_KMERS = range(3)
MAX_HOST_MISMATCH_RATIO = 0.7
"""A window is skipped if its query-to-host mismatches are at most this fraction of the
host-to-outgroup mismatches, since the host then explains it."""
OUTGROUP_COUNT = 4
"""The number of lowest-ranked hits that form the outgroup."""
MAX_UNSAMPLED_WINDOWS = 8
"""The number of outlier windows in which every k-mer is looked up; it bounds the run time."""
PRIOR_MISMATCHES, PRIOR_BASES = 4, 20
"""Pseudocounts that smooth the host-to-outgroup mismatch rate of a window."""
MIN_MISMATCH_VARIANCE = 4
"""Added to the Poisson variance of a mismatch count, so that small counts are not outliers."""
MIN_OUTLIER_Z_SCORE = 2.5
"""A window is an outlier if its mismatches to the host exceed the expected count by this
z-score.
"""


@jit_kernel()
def choose_window_sampling(
    query: BitPlanes, alignments: QueryAnchoredAlignment, host_index: int
) -> Int64Array:
    """Return the k-mer sampling mode of each window of ``query``: skip, sample, or look up all.

    ``alignments`` holds the hits in rank order, including the host at ``host_index``. A donor that
    is not among them is more distant from the host than they are, so windows in which the query
    is close to the host are skipped.
    """
    window_count = alignments.shape[2] // 2
    observed, expected, sampling = (
        np.zeros(window_count),
        np.zeros(window_count),
        np.empty(window_count, np.int64),
    )
    observed_total = expected_total = 1.0
    for window in range(window_count):
        known_count = compared_count = mismatch_count = outgroup_compared = outgroup_mismatches = 0
        for uint64_index in range(1 + 2 * window, min(3 + 2 * window, alignments.shape[2])):
            compared_mask, mismatch_mask = compute_mismatch_masks(
                query, alignments[host_index], uint64_index
            )
            known_count += popcount(query[KNOWN, uint64_index])
            compared_count, mismatch_count = (
                compared_count + popcount(compared_mask),
                mismatch_count + popcount(mismatch_mask),
            )
            for outgroup_index in range(max(0, len(alignments) - OUTGROUP_COUNT), len(alignments)):
                compared_mask, mismatch_mask = compute_mismatch_masks(
                    alignments[host_index], alignments[outgroup_index], uint64_index
                )
                outgroup_compared += popcount(compared_mask) * (outgroup_index != host_index)
                outgroup_mismatches += popcount(mismatch_mask)
        sampling[window] = _SAMPLE_KMERS
        if 2 * compared_count > known_count:
            observed[window] = mismatch_count
            expected[window] = (
                compared_count
                * (outgroup_mismatches + PRIOR_MISMATCHES)
                / (outgroup_compared + PRIOR_BASES)
            )
            observed_total, expected_total = (
                observed_total + mismatch_count,
                expected_total + expected[window],
            )
            sampling[window] = (
                _SAMPLE_KMERS
                if mismatch_count > MAX_HOST_MISMATCH_RATIO * expected[window]
                else _SKIP_KMERS
            )
    excess, windows = np.empty(window_count), np.empty(window_count, np.int64)
    for window in range(window_count):
        local_observed = local_expected = 0.0
        for adjacent in range(max(0, window - 1), min(window_count, window + 2)):
            local_observed, local_expected = (
                local_observed + observed[adjacent],
                local_expected + expected[adjacent] * observed_total / expected_total,
            )
        excess[window], windows[window] = (
            (local_observed - local_expected) / np.sqrt(local_expected + MIN_MISMATCH_VARIANCE)
            - MIN_OUTLIER_Z_SCORE,
            window,
        )
    for window in select_top_indices(excess, windows, MAX_UNSAMPLED_WINDOWS):
        sampling[window] = _ALL_KMERS
    return sampling


@jit_kernel()
def _extract_window_kmers(
    bases: AsciiBases, sampling: Int64Array
) -> tuple[UInt32Array, Int64Array]:
    """Return the k-mer hashes of ``bases`` that ``sampling`` selects, and the window of each.

    A sampled window uses the k-mers that the index stores for coding and noncoding DNA alike.
    """
    capacity = len(bases) // 2 + 2 * WINDOW_BASES * MAX_UNSAMPLED_WINDOWS
    kmers, windows, count = np.empty(capacity, np.uint32), np.empty(capacity, np.int64), 0
    for window in range(len(sampling)):
        if sampling[window] != _SKIP_KMERS:
            for kmer in hash_kmers(
                bases[
                    window * WINDOW_BASES : (window + 1) * WINDOW_BASES + 3 * KMER_AMINO_ACIDS - 1
                ]
            ):
                kmers[count], windows[count] = kmer, window
                is_selected = (sampling[window] == _ALL_KMERS) | (
                    kmer % np.uint32(NONCODING_SAMPLING_INTERVAL) == 0
                )
                count += is_selected & (count + 1 < capacity)
    return kmers[:count], windows[:count]


@jit_kernel()
def find_donor_candidates(
    kmer_index: KmerIndex,
    cluster_lengths: Int64Array,
    bases: AsciiBases,
    sampling: Int64Array,
    hit_clusters: Int64Array,
    excluded_ranges: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    """Return the clusters with the best k-mer runs in ``bases``, and each run's (start, end) in
    bases.

    A k-mer that occurs in h clusters adds 1 / √h to the run of each, unless two ``hit_clusters``
    contain it. ``sampling`` comes from ``choose_window_sampling``. The result omits
    ``hit_clusters``, the (first, end) ``excluded_ranges``, and clusters whose ``cluster_lengths``
    entry is barcode-sized.
    """
    kmers, windows = _extract_window_kmers(bases, sampling)
    main_ranges, main_mask = find_posting_ranges(
        kmer_index.entries, kmer_index.bucket_offsets, kmers
    )
    delta_ranges, delta_mask = find_posting_ranges(
        kmer_index.delta_entries, kmer_index.delta_bucket_offsets, kmers
    )
    index_parts = (
        (kmer_index.entries, main_ranges, main_mask, np.int64(0)),
        (kmer_index.delta_entries, delta_ranges, delta_mask, len(kmer_index.content_hashes)),
    )
    ignored_count = len(kmer_index.deleted_slots)
    for index in range(len(excluded_ranges)):
        ignored_count += excluded_ranges[index, 1] - excluded_ranges[index, 0]
    capacity = min(MAX_CLUSTERS_PER_KMER * len(kmers), len(cluster_lengths))
    table = create_hash_table(2 * capacity)  # maps a cluster to its candidate index plus 1
    # Columns of runs: first and last window of the current run, start and end of the best run.
    clusters, runs = np.empty(capacity, np.int64), np.empty((capacity, 4), np.int64)
    run_scores, best_scores = np.empty(capacity), np.empty(capacity)
    kmer_clusters, candidate_count = np.empty(MAX_CLUSTERS_PER_KMER + 1, np.int64), 0
    for index, window in enumerate(windows):
        posting_count = (
            main_ranges[index, 1]
            - main_ranges[index, 0]
            + delta_ranges[index, 1]
            - delta_ranges[index, 0]
        )
        upcoming = min(index + PREFETCH_DISTANCE, len(kmers) - 1)
        prefetch_range(kmer_index.entries, main_ranges[upcoming, 0], main_ranges[upcoming, 1])
        if not posting_count or posting_count - ignored_count > MAX_CLUSTERS_PER_KMER:
            continue
        cluster_count = hit_count = 0
        for entries, ranges, slot_mask, first_slot in index_parts:
            for entry in range(ranges[index, 0], ranges[index, 1]):
                cluster = kmer_index.cluster_by_slot[first_slot + (entries[entry] & slot_mask)]
                is_included = cluster >= 0
                for range_index in range(len(excluded_ranges)):
                    is_included &= (
                        not excluded_ranges[range_index, 0]
                        <= cluster
                        < excluded_ranges[range_index, 1]
                    )
                hit_matches = 0
                for hit in range(len(hit_clusters)):
                    hit_matches += cluster == hit_clusters[hit]
                hit_count += hit_matches
                kmer_clusters[cluster_count] = cluster
                cluster_count += is_included and not hit_matches
                if cluster_count + hit_count > MAX_CLUSTERS_PER_KMER or hit_count > 1:
                    break
            if cluster_count + hit_count > MAX_CLUSTERS_PER_KMER or hit_count > 1:
                cluster_count = 0
                break
        for cluster in kmer_clusters[:cluster_count]:
            if cluster_lengths[cluster] < BARCODE_LIMIT_BASES:
                continue
            slot = find_slot(table, clusters, cluster)
            if not table[slot]:
                clusters[candidate_count], runs[candidate_count, 1] = cluster, window
                run_scores[candidate_count] = best_scores[candidate_count] = 0
                table[slot] = candidate_count = candidate_count + 1
            candidate = np.int64(table[slot]) - 1
            decayed_score = run_scores[candidate] - RUN_DECAY_PER_WINDOW * (
                window - runs[candidate, 1]
            )
            runs[candidate, 0], runs[candidate, 1] = (
                runs[candidate, 0] if decayed_score > 0 else window,
                window,
            )
            run_scores[candidate] = max(decayed_score, 0.0) + 1 / np.sqrt(cluster_count + hit_count)
            if run_scores[candidate] > max(best_scores[candidate], MIN_RUN_SCORE):
                best_scores[candidate], runs[candidate, 2], runs[candidate, 3] = (
                    run_scores[candidate],
                    runs[candidate, 0],
                    window + 1,
                )
    order = select_top_indices(
        best_scores[:candidate_count], clusters[:candidate_count], MAX_DONOR_CANDIDATES
    )
    best_clusters, intervals = np.empty(len(order), np.int64), np.empty((len(order), 2), np.int64)
    for index, candidate in enumerate(order):
        best_clusters[index] = clusters[candidate]
        intervals[index, 0], intervals[index, 1] = (
            WINDOW_BASES * runs[candidate, 2],
            WINDOW_BASES * runs[candidate, 3],
        )
    return best_clusters, intervals
