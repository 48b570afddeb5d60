"""Compute a Classifier's arrays from sequences and their lineages."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from math import ceil, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from placer.classify import schema
from placer.classify.calibration import fit_rank_corrections
from placer.classify.classifier import Classifier, NamedArrays
from placer.progress import Progress, ignore_progress
from placer.search.clusters import ReferenceClusters, build_clusters
from placer.search.kmer_index import KmerIndex, build_kmer_index
from placer.sequence.collection import ArrayWriter, Sequences, concatenate_in_memory
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.ends import apply_stored_trims, find_stored_trims
from placer.sequence.kmers import extract_kmers
from placer.sequence.records import RANKS, Lineage
from placer.taxonomy.completion import complete_binomials
from placer.taxonomy.tree import ContainmentFunction, Tree, build_tree

_CONTAINMENT_SAMPLE_SIZE = 6
"""Lineages sampled from each side of a comparison, whose time is quadratic in this."""
_MAX_CONTAINMENT_BASES = 2_000_000
"""Longer sequences are truncated, to bound the memory of their cached k-mers."""
_MIN_SAME_MARKER_CONTAINMENT = 0.02
"""Barcodes that share a smaller fraction of their k-mers may be of different genes."""


def derive_classifier_arrays(
    sequences: Sequences,
    ids: Sequence[str],
    lineages: Sequence[Lineage],
    labels: NDArray[np.int32],
    *,
    previous: tuple[NamedArrays, NDArray[np.intp]] | None = None,
    array_writer: ArrayWriter = concatenate_in_memory,
    threads: int | None = None,
    progress: Progress = ignore_progress,
    calibration_mask: NDArray[np.bool_] | None = None,
) -> dict[str, NDArray[Any]]:
    """Return every array that a Classifier of ``sequences`` needs, by stored name.

    Rows are sorted by id, and row i has the lineage ``lineages[labels[i]]``.

    ``previous`` is an earlier result, with each row's index in it (-1 for a new sequence). Its
    large arrays are returned as the same objects, which need not be written again, until enough
    has changed to merge them. No answer depends on ``previous``.

    ``calibration_mask`` selects the rows that calibration may use as queries, so that a
    benchmark can hold out its own.
    """
    trims = find_stored_trims(sequences)
    deposited, sequences = sequences, apply_stored_trims(sequences, trims)
    progress("Joining lineages", 0, None)
    record_counts = np.bincount(labels, minlength=len(lineages))
    containment = _make_containment_function(sequences, labels)
    tree, lineage_nodes, notes = build_tree(
        complete_binomials(lineages), record_counts, containment
    )
    for note in notes:
        logging.getLogger("placer").info("%s", note)
    leaves = lineage_nodes[labels]
    previous_clusters = previous_index = None
    if previous:
        stored, previous_rows = previous
        cluster_fields = schema.read_fields(schema.CLUSTER_ARRAYS, stored)
        previous_clusters = ReferenceClusters(**cluster_fields), previous_rows
        # Not views: the writer recognizes an unchanged array by its identity.
        previous_index = KmerIndex(
            **{field: stored[name] for field, name in schema.KMER_INDEX_ARRAYS.items()}
        )
    clusters = build_clusters(sequences, tree, leaves, previous_clusters)
    index = build_kmer_index(sequences, clusters, previous_index, array_writer, threads, progress)
    barcode_count = np.count_nonzero(clusters.max_lengths < BARCODE_LIMIT_BASES)
    arrays = {
        **schema.write_fields(schema.TREE_ARRAYS, tree),
        **schema.write_fields(schema.CLUSTER_ARRAYS, clusters),
        **schema.write_fields(schema.KMER_INDEX_ARRAYS, index),
        schema.LEAF_NODES: leaves,
        schema.CHILD_COUNTS: _count_children(tree, clusters),
        schema.BARCODE_CLUSTER_COUNT: np.array([barcode_count]),
        schema.RANK_CORRECTIONS: np.zeros(len(RANKS) + 1),
    }
    if len(trims):
        arrays[schema.TRIMMED_ENDS] = trims
    uncalibrated = Classifier(deposited, arrays)
    corrections = fit_rank_corrections(uncalibrated, ids, calibration_mask, threads, progress)
    return arrays | {schema.RANK_CORRECTIONS: corrections}


def _count_children(tree: Tree, clusters: ReferenceClusters) -> NDArray[np.int32]:
    """Return the array that ``Classifier.child_counts`` describes."""
    cluster_counts = clusters.node_offsets[tree.subtree_ends] - clusters.node_offsets[:-1]
    parents = tree.parents % (len(tree) + 1)
    columns = [
        np.bincount(parents[mask], minlength=len(tree) + 1)
        for mask in (cluster_counts > 0, cluster_counts == 1)
    ]
    return np.stack(columns, axis=1).astype(np.int32)


def _make_containment_function(
    sequences: Sequences, labels: NDArray[np.int32]
) -> ContainmentFunction:
    """Return a function that compares two lists of lineage indices by their sequences.

    It gives the highest k-mer containment between sampled rows of the two, or NaN if they may be
    barcodes of different genes. ``labels`` holds each row's lineage index.
    """
    rows_by_label = np.argsort(labels, kind="stable")
    sorted_labels = labels[rows_by_label]

    def sample_rows(lineages: Sequence[int]) -> list[int]:
        step = ceil(len(lineages) / _CONTAINMENT_SAMPLE_SIZE)
        sample = lineages[::step] if step else []
        return rows_by_label[sorted_labels.searchsorted(sample) % len(rows_by_label)].tolist()

    @lru_cache(128)
    def get_kmers(row: int) -> NDArray[np.uint32]:
        return extract_kmers(sequences[row][:_MAX_CONTAINMENT_BASES])

    def compute_containment(first: Sequence[int], second: Sequence[int]) -> float:
        samples = sample_rows(first), sample_rows(second)
        first_kmers, second_kmers = ([get_kmers(row) for row in rows] for rows in samples)
        containments = (
            len(np.intersect1d(a, b, assume_unique=True)) / max(1, min(len(a), len(b)))
            for a in first_kmers
            for b in second_kmers
        )
        highest = max(containments, default=0.0)
        are_barcodes = all(
            sequences.lengths[row] < BARCODE_LIMIT_BASES for rows in samples for row in rows
        )
        return nan if are_barcodes and highest < _MIN_SAME_MARKER_CONTAINMENT else highest

    return compute_containment
