"""Infer the haplotypes behind the reads of one amplicon locus, and count their reads.

Haplotypes come from three sources, each for the reads that the previous ones leave unexplained:
abundant exact duplicates, the consensus of a cluster of similar reads, and the consensus of the
reads within a cluster that share linked substitutions.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from placer.align.edit_distance import (
    compute_consensus,
    compute_divergences,
    compute_edit_distances,
    list_edits,
    polish_consensus,
)
from placer.reads.amplicon_loci import (
    MIN_CLUSTER_READS,
    InsertLocator,
    iter_locus_reads,
    locate_insert_by_primers,
)
from placer.reads.dereplicate import MIN_FRAGMENT_BASES, UniqueReads
from placer.sequence.arrays import BoolArray, Float64Array, IntpArray

# The error rate.
_ERROR_QUERY_COUNT, _ERROR_TARGET_COUNT = 24, 300
"""The numbers of reads that are compared with each other to estimate the error rate."""
_MAX_ERROR_RATE = 0.15
"""Edits per base in the worst Nanopore reads that still give a consensus."""
_MAX_ACCURATE_ERROR_RATE = 0.01
"""Up to this rate, reads are like Illumina's or HiFi's: no error recurs in a large fraction."""
_ERROR_RATE_SPREAD = 2
"""A poor read has up to this multiple of the typical error rate."""
_MIN_RADIUS = 0.03
"""Edits per base within which a read counts for a haplotype: the 97% identity of OTU tables."""

# Exact duplicates.
_MIN_DUPLICATE_COUNT = 4
"""Fewer copies of a sequence arise from one error in an early PCR cycle."""
_UNOISE_ALPHA = 2
"""A sequence d edits from one that is 2 ** (alpha * d + 1) times as abundant is its error."""

# Clusters.
_POOL_BASES = 1_000_000
"""The most bases of distinct reads that are clustered, or searched for variants, at a time."""
_MAX_FAILED_SEEDS = 100
"""The number of seeds without a cluster that ends the search of a pool."""
_DRAFT_READ_COUNT = 12
"""The number of a seed's nearest reads that give the first consensus of its cluster."""
_CONSENSUS_READ_COUNT = 50
"""More distinct reads rarely change a consensus."""
_MAX_ROUNDS = 8
"""The most rounds of assigning reads and splitting clusters; each can double the haplotypes."""
_MIN_RETESTED_CHANGE = 0.25
"""A cluster is refined again once its size has changed by this fraction."""
_LONG_HOMOPOLYMER = re.compile(rb"(([ACGT])\2{4})\2+")
"""Matches a run of more than five bases, whose length even accurate reads often get wrong."""

# Variants within a cluster.
_MAX_TESTED_ALLELES = 200
"""The number of a cluster's most frequent substitutions that are tested for linkage."""
_MIN_LINKED_DISTANCE_BASES = 6
"""Nearer substitutions can be one sequencing or alignment error."""
_MIN_LINKED_FRACTION = 0.5
"""Of the reads with either allele of a haplotype, at least this fraction have the other."""
_MIN_LINKAGE_LOG_RATIO = 16
"""The log-likelihood ratio for linkage that 20,000 independent pairs reach once in 1,000 tests."""
_MIN_SINGLE_ALLELE_FRACTION, _MIN_SINGLE_ALLELE_READS = 0.2, 5
"""In accurate reads, a substitution this frequent is a haplotype even without a linked one."""


@dataclass(frozen=True)
class _Clustering:
    """The reads of a locus, with the limits that follow from their error rate."""

    reads: UniqueReads
    error_rate: float
    """Edits per base in a typical read."""

    @property
    def is_accurate(self) -> bool:
        return self.error_rate <= _MAX_ACCURATE_ERROR_RATE

    @property
    def radius(self) -> float:
        """The most edits per base between a read and its haplotype."""
        return _MIN_RADIUS + _ERROR_RATE_SPREAD * self.error_rate


def infer_haplotypes(
    reads: UniqueReads, locate_insert: InsertLocator = locate_insert_by_primers
) -> dict[bytes, float]:
    """Return the estimated read count of each haplotype in ``reads``, the most abundant first.

    Haplotypes are trimmed and oriented by ``locate_insert``. Reads near none are not counted.
    """
    abundances: dict[bytes, float] = {}
    for locus_reads in iter_locus_reads(reads, locate_insert):
        lengths = np.fromiter(map(len, locus_reads.sequences), np.int64)
        for haplotype, weight in _denoise_locus(locus_reads[lengths >= MIN_FRAGMENT_BASES]):
            abundances[haplotype] = abundances.get(haplotype, 0) + weight
    return dict(sorted(abundances.items(), key=lambda item: (-item[1], item[0])))


def _denoise_locus(reads: UniqueReads) -> list[tuple[bytes, float]]:
    """Return each haplotype of the oriented and trimmed ``reads``, with its total weight."""
    if reads.counts.sum() < MIN_CLUSTER_READS:
        return []
    clustering = _Clustering(reads, _estimate_error_rate(reads))
    exact = _select_abundant_duplicates(reads) if clustering.is_accurate else []
    assignment = _Assignment(reads, clustering.radius)
    assignment.update(exact)
    tested_sizes: dict[bytes, int] = {}
    for _ in range(_MAX_ROUNDS):
        proposed = _cluster_greedily(_take_pool(reads[assignment.labels < 0]), clustering)
        refined = []
        for haplotype, members in assignment.iter_clusters():
            size = int(members.counts.sum())
            if abs(size - tested_sizes.get(haplotype, 0)) < _MIN_RETESTED_CHANGE * size:
                refined.append(haplotype)
                continue
            consensuses = _refine_cluster(haplotype, members, clustering, haplotype in exact)
            if len(consensuses) == 1:
                tested_sizes[consensuses[0]] = size
            refined += consensuses
        proposed = _drop_indistinct(refined + proposed, clustering.is_accurate)
        if set(proposed) == set(assignment.haplotypes):
            break
        assignment.update(proposed)
    assignment.update([haplotype for haplotype, _ in assignment.iter_clusters()])
    weighted = []
    for haplotype, members in assignment.iter_clusters():
        sample = members[: 0 if haplotype in exact else _CONSENSUS_READ_COUNT]
        polished = polish_consensus(haplotype, sample.sequences, sample.counts)
        weighted.append((polished, float(members.weights.sum())))
    return weighted


class _Assignment:
    """The nearest haplotype of each read, kept current as haplotypes are added and removed."""

    def __init__(self, reads: UniqueReads, radius: float) -> None:
        self._reads, self._radius = reads, radius
        self._distances = np.full(len(reads), np.iinfo(np.int32).max)
        self.haplotypes: list[bytes] = []
        self.labels: IntpArray = np.full(len(reads), -1, np.intp)
        """For each read, an index into ``haplotypes``; -1 if none is within the radius."""

    def update(self, haplotypes: Sequence[bytes]) -> None:
        """Replace the haplotypes with ``haplotypes``. In a tie, a read goes to the older one."""
        retained = set(haplotypes).intersection(self.haplotypes)
        ordered = [haplotype for haplotype in self.haplotypes if haplotype in retained]
        is_retained = np.array([haplotype in retained for haplotype in self.haplotypes] + [False])
        is_orphan = ~is_retained[self.labels] & (self.labels >= 0)
        self.labels = np.where(is_retained, is_retained.cumsum() - 1, -1)[self.labels]
        self._distances[is_orphan] = np.iinfo(np.int32).max
        self.haplotypes = list(dict.fromkeys([*ordered, *haplotypes]))
        self._compare_reads(np.flatnonzero(is_orphan), range(len(ordered)))
        self._compare_reads(np.arange(len(self._reads)), range(len(ordered), len(self.haplotypes)))

    def _compare_reads(self, indices: IntpArray, labels: range) -> None:
        """Move each read at ``indices`` to the nearest haplotype of ``labels``, if it is nearer."""
        sequences = np.array(self._reads.sequences, object)
        for label in labels:
            haplotype = self.haplotypes[label]
            # By the triangle inequality, a read within half the distance from its haplotype to
            # this one cannot be nearer to this one.
            separations = np.append(compute_edit_distances([haplotype], self.haplotypes)[0], 0)
            candidates = indices[self._distances[indices] > separations[self.labels[indices]] / 2]
            max_edits = int(self._radius * len(haplotype))
            (distances,) = compute_edit_distances(
                [haplotype], sequences[candidates].tolist(), max_edits
            )
            is_nearer = (distances <= max_edits) & (distances < self._distances[candidates])
            self.labels[candidates[is_nearer]] = label
            self._distances[candidates[is_nearer]] = distances[is_nearer]

    def iter_clusters(self) -> Iterator[tuple[bytes, UniqueReads]]:
        """Yield each haplotype that has at least MIN_CLUSTER_READS reads, with those reads.

        The largest cluster comes first.
        """
        sizes = np.bincount(self.labels + 1, self._reads.counts, len(self.haplotypes) + 1)[1:]
        for label in np.argsort(-sizes, kind="stable").tolist():
            if sizes[label] >= MIN_CLUSTER_READS:
                yield self.haplotypes[label], self._reads[self.labels == label]


def _take_pool(reads: UniqueReads) -> UniqueReads:
    """Return the first of ``reads``, up to about _POOL_BASES."""
    return reads[: _POOL_BASES // len(reads.sequences[0])] if len(reads) else reads


def _estimate_error_rate(reads: UniqueReads) -> float:
    """Return the edits per base of a typical read, from the distance to its second-nearest read."""
    total = int(reads.counts.sum())
    ranks = np.random.default_rng(0).choice(total, min(total, _ERROR_TARGET_COUNT), replace=False)
    indices = np.searchsorted(reads.counts.cumsum(), ranks, side="right")
    sample = [reads.sequences[index][:1000] for index in indices]
    divergences = [
        np.sort(compute_divergences(bases, sample, 2 * _MAX_ERROR_RATE))[MIN_CLUSTER_READS - 1]
        for bases in sample[:_ERROR_QUERY_COUNT]
    ]
    return min(float(np.median(divergences)) / 1.5, _MAX_ERROR_RATE)


def _select_abundant_duplicates(reads: UniqueReads) -> list[bytes]:
    """Return the sequences of ``reads`` that are too abundant to be errors of others (UNOISE)."""
    candidates = reads[reads.counts >= _MIN_DUPLICATE_COUNT]
    haplotypes: list[bytes] = []
    counts: list[int] = []
    for bases, count in zip(candidates.sequences, candidates.counts.tolist(), strict=True):
        max_edits = (np.log2(np.array(counts) / count) - 1) / _UNOISE_ALPHA
        (distances,) = compute_edit_distances([bases], haplotypes, int(max_edits.max(initial=0)))
        if not np.any(distances <= max_edits):
            haplotypes.append(bases)
            counts.append(count)
    return haplotypes


def _drop_indistinct(haplotypes: Sequence[bytes], is_accurate: bool) -> list[bytes]:
    """Return ``haplotypes`` without those that a recurrent error could make of an earlier one.

    That is a change in the length of a long homopolymer if ``is_accurate``. In noisy reads it is
    one substitution and a few indels.
    """
    if is_accurate:
        by_key: dict[bytes, bytes] = {}
        for haplotype in haplotypes:
            by_key.setdefault(_LONG_HOMOPOLYMER.sub(rb"\1", haplotype), haplotype)
        return list(by_key.values())
    distinct: list[bytes] = []
    for haplotype in haplotypes:
        is_near = np.isfinite(compute_divergences(haplotype, distinct, _MIN_RADIUS))
        if all(
            sum(edit[0] == "replace" for edit in list_edits(other, haplotype)) > 1
            for other in compress(distinct, is_near)
        ):
            distinct.append(haplotype)
    return distinct


def _compute_sample_consensus(draft: bytes, reads: UniqueReads) -> bytes:
    """Return the consensus of the first _CONSENSUS_READ_COUNT ``reads``, starting at ``draft``."""
    sample = reads[:_CONSENSUS_READ_COUNT]
    return compute_consensus(draft, sample.sequences, sample.counts)


def _cluster_greedily(pool: UniqueReads, clustering: _Clustering) -> list[bytes]:
    """Return the consensus of each cluster of reads in ``pool``."""
    haplotypes: list[bytes] = []
    failure_count = 0
    while len(pool) and failure_count < _MAX_FAILED_SEEDS:
        seed = pool.sequences[0]
        divergences = compute_divergences(
            seed, pool.sequences, clustering.radius + clustering.error_rate
        )
        order = np.argsort(divergences, kind="stable")[:_DRAFT_READ_COUNT]
        nearest = pool[order[np.isfinite(divergences[order])]]
        is_member = np.zeros(len(pool), np.bool_)
        if nearest.counts.sum() >= MIN_CLUSTER_READS:
            seed = _compute_sample_consensus(seed, nearest)
            is_member = np.isfinite(compute_divergences(seed, pool.sequences, clustering.radius))
        if pool.counts[is_member].sum() >= MIN_CLUSTER_READS:
            haplotypes.append(seed)
        else:
            failure_count += 1
        is_member[0] = True
        pool = pool[~is_member]
    return haplotypes


def _refine_cluster(
    haplotype: bytes, members: UniqueReads, clustering: _Clustering, is_exact: bool
) -> list[bytes]:
    """Return the consensus of ``members``, or two if they differ by a variant.

    If ``is_exact``, ``haplotype`` was read without error many times, and it is retained.
    """
    members = _take_pool(members)
    has_variant = _find_variant_reads(haplotype, members, clustering.is_accurate)
    groups = [members[~has_variant], members[has_variant]]
    return [haplotype] * is_exact + [
        _compute_sample_consensus(haplotype, group)
        for group in groups[is_exact:]
        if group.counts.sum() >= MIN_CLUSTER_READS
    ]


def _find_variant_reads(haplotype: bytes, members: UniqueReads, is_accurate: bool) -> BoolArray:
    """Return which ``members`` carry the best-supported variant of ``haplotype``, if it has one.

    A variant is a pair of substitutions that occur together far more often than independent errors
    would or, if ``is_accurate``, a single frequent one.
    """
    counts, total = members.counts, int(members.counts.sum())
    substitutions = [
        [
            (column, bases[position])
            for tag, column, position in list_edits(haplotype, bases)
            if tag == "replace" and bases[position] != ord("N")
        ]
        for bases in members.sequences
    ]
    frequencies = Counter[tuple[int, int]]()
    for alleles, count in zip(substitutions, counts.tolist(), strict=True):
        frequencies.update(dict.fromkeys(alleles, count))
    tested = {
        allele: index
        for index, (allele, count) in enumerate(frequencies.most_common(_MAX_TESTED_ALLELES))
        if count >= MIN_CLUSTER_READS
    }
    if not tested:
        return np.zeros(len(members), np.bool_)
    has_allele = np.zeros((len(members), len(tested)), np.bool_)
    for row, alleles in enumerate(substitutions):
        has_allele[row, [tested[allele] for allele in alleles if allele in tested]] = True
    both: Float64Array = (has_allele.T * counts).astype(np.float64) @ has_allele
    single = both.diagonal()
    columns = np.array([column for column, _ in tested])
    is_linked = (
        (abs(columns[:, None] - columns) >= _MIN_LINKED_DISTANCE_BASES)
        & (both >= MIN_CLUSTER_READS)
        & (both >= _MIN_LINKED_FRACTION * np.maximum.outer(single, single))
        & (both * total > np.outer(single, single))
    )
    log_ratios = is_linked * _compute_linkage_log_ratios(both, total)
    first, second = np.unravel_index(log_ratios.argmax(), log_ratios.shape)
    if log_ratios[first, second] >= _MIN_LINKAGE_LOG_RATIO:
        return has_allele[:, first] & has_allele[:, second]
    min_count = max(_MIN_SINGLE_ALLELE_READS, _MIN_SINGLE_ALLELE_FRACTION * total)
    return has_allele[:, 0] & (is_accurate and single[0] >= min_count)


def _compute_linkage_log_ratios(both: Float64Array, total: int) -> Float64Array:
    """Return the log-likelihood ratio of association to independence for each pair of alleles.

    ``both`` holds the number of reads with both alleles, of ``total``; its diagonal, with each.
    """

    def sum_entropy_terms(*cells: Float64Array) -> Float64Array:
        return np.sum([cell * np.log(cell.clip(1) / total) for cell in cells], axis=0)

    single = both.diagonal()
    first, second = single[:, None], single[None, :]
    marginal = sum_entropy_terms(single, total - single)
    joint = sum_entropy_terms(both, first - both, second - both, total - first - second + both)
    return joint - np.add.outer(marginal, marginal)
