"""An inverted index from each k-mer to the clusters that contain it.

A cluster is indexed under a slot, which is identified by the cluster's content hash. An update
leaves the main table unchanged: it marks the slots of changed clusters as deleted, and indexes
those clusters in a small delta table.
"""

from typing import NamedTuple

import numpy as np

from placer.progress import Progress, ignore_progress
from placer.search.clusters import ReferenceClusters, list_haplotypes
from placer.search.posting_table import build_posting_table
from placer.sequence.arrays import (
    Int64Array,
    UInt32Array,
)
from placer.sequence.collection import (
    ArrayWriter,
    Sequences,
    concatenate_in_memory,
)

_MAX_DELTA_FRACTION = 1 / 32
_MAX_DELETED_SLOTS = 4096
"""The main table is rebuilt if the delta's fraction of bases or the deleted slots exceed these."""


class KmerIndex(NamedTuple):
    """A main and a delta table, each of sorted postings ``kmer << bits | slot``."""

    entries: UInt32Array
    """The low 32 bits of each posting of the main table."""
    bucket_offsets: Int64Array
    """The first entry for each value of the postings' high ``bits``, then the entry count."""
    content_hashes: Int64Array
    """The content hash of the cluster that each slot of the main table was built from."""
    delta_entries: UInt32Array
    delta_bucket_offsets: Int64Array
    slot_by_cluster: Int64Array
    """The slots of the delta table are numbered after those of the main table."""
    cluster_by_slot: Int64Array
    """-1 for a deleted slot."""
    deleted_slots: Int64Array
    """The slots whose cluster no longer exists."""


def build_kmer_index(
    sequences: Sequences,
    clusters: ReferenceClusters,
    previous: KmerIndex | None = None,
    write_array: ArrayWriter = concatenate_in_memory,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> KmerIndex:
    """Return the strand-independent k-mer index of ``clusters``.

    The main table of ``previous`` is reused if few clusters have changed. Otherwise a new one is
    written with ``write_array``.
    """

    def build_table(selected: Int64Array, writer: ArrayWriter) -> tuple[UInt32Array, Int64Array]:
        return build_posting_table(sequences, clusters, selected, writer, threads, progress)

    hashes = clusters.content_hashes
    indices = np.arange(len(hashes))
    if previous and (main_slot_count := len(previous.content_hashes)):
        order = np.argsort(previous.content_hashes)
        slots = order[previous.content_hashes[order].searchsorted(hashes) % main_slot_count]
        changed = indices[previous.content_hashes[slots] != hashes]
        changed_rows = clusters.get_representative_rows(list_haplotypes(clusters, changed)[0])
        delta_bases = sequences.lengths[changed_rows].sum()
        total_bases = sequences.lengths[clusters.rows[clusters.haplotype_offsets[:-1]]].sum()
        deleted_count = main_slot_count - len(indices) + len(changed)
        if delta_bases <= _MAX_DELTA_FRACTION * total_bases and deleted_count <= _MAX_DELETED_SLOTS:
            slots[changed] = main_slot_count + np.arange(len(changed))
            cluster_by_slot = np.full(main_slot_count + len(changed), -1)
            cluster_by_slot[slots] = indices
            deleted_slots = np.flatnonzero(cluster_by_slot < 0)
            delta = build_table(changed, concatenate_in_memory)
            return KmerIndex(*previous[:3], *delta, slots, cluster_by_slot, deleted_slots)
    main, delta = build_table(indices, write_array), build_table(indices[:0], concatenate_in_memory)
    return KmerIndex(*main, hashes, *delta, indices, indices, indices[:0])
