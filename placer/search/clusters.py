"""Cluster records, so that a species counts once however often it was sequenced.

A cluster contains either the genomes or the barcodes of one species. Records without a species are
clustered with nearly identical records of the same taxon. A haplotype is one of a cluster's
distinct sequences. Clusters are numbered in tree order, so the clusters of a taxon form a range.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from placer.native.bits import BLOCK_BYTES, reverse_bits
from placer.native.jit import jit_kernel
from placer.sequence.arrays import BoolArray, Int64Array, IntpArray, view_read_only
from placer.sequence.collection import SequenceBuffers, Sequences, get_bases
from placer.sequence.encoding import BARCODE_LIMIT_BASES, HASH_MULTIPLIER
from placer.sequence.packed import pack_block
from placer.taxonomy.tree import SPECIES, Tree

_MINHASH_SIZE = 3
"""Records without a species are clustered if this many of their smallest 16-mer hashes agree."""


class ReferenceClusters(NamedTuple):
    """The partition of database rows into clusters, and of clusters into haplotypes."""

    rows: Int64Array
    """Every row, sorted by cluster and then by haplotype."""
    haplotype_offsets: Int64Array
    """The start of each haplotype in ``rows``, followed by the row count."""
    cluster_offsets: Int64Array
    """The first haplotype of each cluster, followed by the haplotype count."""
    leaf_nodes: Int64Array
    """The node of each cluster's most specific taxon."""
    max_lengths: Int64Array
    """The length of each cluster's longest sequence."""
    content_hashes: Int64Array
    """A unique hash of each cluster's sequences."""
    node_offsets: Int64Array
    """The first cluster at or after each node of the tree, followed by the cluster count."""
    cluster_by_row: Int64Array
    """The cluster of each row."""
    digests: Int64Array
    """The ``compute_digest`` of each row's sequence."""
    minhashes: Int64Array
    """For each row, a strand-independent hash that nearly identical sequences share.

    Only rows without a species need one, so the others have 0.
    """
    rows_by_digest: Int64Array
    """Every row, sorted by digest."""

    def get_cluster_rows(self, cluster: int) -> Int64Array:
        """Return the rows of ``cluster``."""
        first, end = self.cluster_offsets[cluster], self.cluster_offsets[cluster + 1]
        return self.rows[self.haplotype_offsets[first] : self.haplotype_offsets[end]]

    def get_haplotype_rows(self, haplotype: int) -> Int64Array:
        """Return the rows of ``haplotype``."""
        return self.rows[self.haplotype_offsets[haplotype] : self.haplotype_offsets[haplotype + 1]]

    def get_representative_rows(self, haplotypes: Int64Array) -> Int64Array:
        """Return the first row of each of ``haplotypes``."""
        return self.rows[self.haplotype_offsets[haplotypes]]

    def find_identical_rows(self, sequence: bytes) -> Int64Array:
        """Return the rows whose sequence has the same digest as ``sequence``."""
        digest = compute_digest(sequence)
        first, end = self.digests.searchsorted((digest, digest + 1), sorter=self.rows_by_digest)
        return self.rows_by_digest[first:end]


class ExcludedReferences(NamedTuple):
    """References that a search treats as absent."""

    cluster_ranges: Int64Array = view_read_only(np.empty((0, 2), np.int64))
    """Shape (n, 2): sorted, disjoint, half-open ranges of clusters that are excluded entirely."""
    rows: Int64Array = view_read_only(np.empty(0, np.int64))

    def count_clusters_in_range(self, start: int, end: int) -> int:
        """Return the number of excluded clusters in ``start:end``."""
        return sum(
            max(0, min(end, high) - max(start, low)) for low, high in self.cluster_ranges.tolist()
        )


NO_EXCLUSIONS = ExcludedReferences()


def build_exclusions(
    clusters: ReferenceClusters, tree: Tree, rows: Iterable[int] = (), nodes: Iterable[int] = ()
) -> ExcludedReferences:
    """Return exclusions for ``rows``, and for every cluster at or below ``nodes`` of ``tree``."""
    excluded_rows = {int(row) for row in rows}
    spans = [
        (clusters.node_offsets[node], clusters.node_offsets[tree.subtree_ends[node]])
        for node in nodes
    ]
    for cluster in {clusters.cluster_by_row[row] for row in excluded_rows}:
        cluster_rows = clusters.get_cluster_rows(cluster)
        if len(cluster_rows) <= len(excluded_rows) and excluded_rows.issuperset(
            cluster_rows.tolist()
        ):
            spans.append((cluster, cluster + 1))
    ranges: list[tuple[int, int]] = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not ranges or start >= ranges[-1][1]:
            ranges.append((start, end))
    cluster_ranges = np.array(ranges, np.int64).reshape(-1, 2)
    return ExcludedReferences(
        view_read_only(cluster_ranges), view_read_only(np.array(sorted(excluded_rows), np.int64))
    )


def compute_digest(sequence: bytes) -> int:
    """Return a 62-bit hash of ``sequence``."""
    return xxh3_64_intdigest(sequence) >> 2


def build_clusters(
    sequences: Sequences,
    tree: Tree,
    leaf_by_row: NDArray[np.integer],
    previous: tuple[ReferenceClusters, IntpArray] | None = None,
) -> ReferenceClusters:
    """Return the clusters of ``sequences``, whose nodes in ``tree`` are ``leaf_by_row``.

    ``previous`` holds earlier clusters and each row's index in them (-1 if new), to reuse their
    hashes.
    """
    hashes = np.zeros((2, len(sequences)), np.int64)
    new_rows = np.arange(len(sequences))
    if previous:
        previous_clusters, previous_rows = previous
        new_rows, reused_rows = new_rows[previous_rows < 0], new_rows[previous_rows >= 0]
        hashes[:, reused_rows] = (
            previous_clusters.digests[previous_rows[reused_rows]],
            previous_clusters.minhashes[previous_rows[reused_rows]],
        )
    hashes[0, new_rows] = np.fromiter(
        map(compute_digest, sequences.select_rows(new_rows)), np.int64, len(new_rows)
    )
    digests, minhashes = hashes
    has_species = np.append(tree.ranks, 0)[leaf_by_row] == SPECIES
    unhashed_rows = np.flatnonzero(~has_species & (minhashes == 0))
    minhashes[unhashed_rows] = _compute_minhashes(sequences.buffers, unhashed_rows)
    minhashes[has_species] = 0

    keys = minhashes << 1 | (sequences.lengths < BARCODE_LIMIT_BASES)
    rows_by_digest = np.argsort(digests, kind="stable")
    rows = rows_by_digest[np.lexsort((keys[rows_by_digest], leaf_by_row[rows_by_digest]))]
    is_cluster_start = _mark_run_starts(leaf_by_row[rows]) | _mark_run_starts(keys[rows])
    haplotype_starts = np.flatnonzero(is_cluster_start | _mark_run_starts(digests[rows]))
    cluster_starts = np.flatnonzero(is_cluster_start[haplotype_starts])
    cluster_by_row = np.empty_like(rows)
    cluster_by_row[rows] = np.cumsum(is_cluster_start) - 1
    leaf_nodes = leaf_by_row[rows[is_cluster_start]].astype(np.int64)
    arrays = (
        rows,
        np.append(haplotype_starts, len(rows)),
        np.append(cluster_starts, len(haplotype_starts)),
        leaf_nodes,
        np.maximum.reduceat(sequences.lengths[rows[haplotype_starts]], cluster_starts),
        _make_hashes_unique(np.add.reduceat(digests[rows[haplotype_starts]], cluster_starts)),
        np.searchsorted(leaf_nodes, np.arange(len(tree) + 1)),
        cluster_by_row,
        digests,
        minhashes,
        rows_by_digest,
    )
    return ReferenceClusters(*map(view_read_only, arrays))


def list_haplotypes(
    clusters: ReferenceClusters, selected: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Return the haplotypes of the ``selected`` clusters, and each one's index in ``selected``."""
    counts = clusters.cluster_offsets[selected + 1] - clusters.cluster_offsets[selected]
    indices = np.repeat(np.arange(len(selected)), counts)
    shifts = clusters.cluster_offsets[selected] - (np.cumsum(counts) - counts)
    return np.arange(len(indices)) + shifts[indices], indices


def _mark_run_starts(values: NDArray[np.integer]) -> BoolArray:
    """Return whether each of ``values`` differs from its predecessor; True for the first."""
    is_start = np.ones(len(values), np.bool_)
    is_start[1:] = values[1:] != values[:-1]
    return is_start


def _make_hashes_unique(hashes: Int64Array) -> Int64Array:
    """Add to each of ``hashes``, in place, the number of equal ones before it, and return them."""
    order = np.argsort(hashes, kind="stable")
    indices = np.arange(len(order))
    hashes[order] += indices - np.maximum.accumulate(indices * _mark_run_starts(hashes[order]))
    return hashes


@jit_kernel()
def _compute_minhashes(sequences: SequenceBuffers, rows: Int64Array) -> Int64Array:
    """Return, for each of ``rows``, the sum of its _MINHASH_SIZE smallest 16-mer hashes."""
    minhashes = np.zeros(len(rows), np.int64)
    smallest = np.empty(_MINHASH_SIZE, np.int64)
    for index in range(len(rows)):
        bases = get_bases(sequences, rows[index])
        smallest.fill(1 << 60)
        for start in range(0, (len(bases) - 15) * (len(bases) >= BLOCK_BYTES), 16):
            strong, keto, known = pack_block(bases, start)
            reverse_block = reverse_bits(strong << 32 | keto ^ known)
            for offset in range(16):
                forward_kmer = (strong << 32 | keto) >> offset & 0xFFFF0000FFFF
                reverse_kmer = reverse_block >> 16 - offset & 0xFFFF0000FFFF
                reverse_kmer = reverse_kmer >> 32 | (reverse_kmer & 0xFFFF) << 32
                hashed = np.int64(
                    np.uint64(min(forward_kmer, reverse_kmer) + 1) * HASH_MULTIPLIER >> np.uint64(4)
                )
                if hashed < smallest[-1] and known >> offset & 0xFFFF == 0xFFFF:
                    for rank in range(_MINHASH_SIZE):
                        if hashed == smallest[rank]:
                            break
                        hashed, smallest[rank] = (
                            max(hashed, smallest[rank]),
                            min(hashed, smallest[rank]),
                        )
        for hashed in smallest:
            minhashes[index] += hashed
    return minhashes
