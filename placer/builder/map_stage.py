"""The second stage of a write: the CGR images, the distance matrix and the map.

A slot is a genome's index in the stored images and matrix. A strip is one array that covers
consecutive slots. New genomes take the next slots, in a new strip, which is merged into the
previous one as it approaches that size. Each distance is therefore rewritten only a few times.
"""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from placer.builder.record_stage import RowIndices
from placer.builder.tile_checkpoints import TileCheckpoints
from placer.maps.cgr import PackedImages, compute_cgr
from placer.maps.dssim import compute_dssim
from placer.maps.landmarks import fit_landmarks
from placer.maps.matrix import DistanceMatrix
from placer.maps.mds import Float64Array, fit_map
from placer.parallel import map_in_threads, resolve_thread_count
from placer.progress import Progress, ignore_progress
from placer.store.columns import MAX_REMOVED_FRACTION, NO_INDEX
from placer.store.manifest import WORK_DIRECTORY
from placer.store.reference import Reference, gather_images, get_strip_name
from placer.store.transaction import WriteTransaction

MIN_LONG_MAP_PAIRS = 250_000
"""This many distances take about a CPU-minute, so the cost is logged in advance."""
_MIN_STRIP_MERGE_FRACTION = 1 / 4
"""Trailing strips merge into the preceding strip once they reach this fraction of its rows."""
_IMAGE_CHUNK_BYTES = 1 << 22

NamedArrays = dict[str, NDArray[Any]]


def count_missing_pairs(reference: Reference) -> int:
    """Return the number of genome pairs in ``reference`` that have no stored distance."""
    genome_count = len(reference.genome_rows)
    stored_count = int(np.sum(reference.arrays["slots"] != NO_INDEX))
    return (genome_count * (genome_count - 1) - stored_count * (stored_count - 1)) // 2


def store_map(
    transaction: WriteTransaction,
    reference: Reference,
    *,
    tile_directory: str,
    previous_coordinates: Float64Array | None = None,
    compact: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Reference:
    """Stage ``reference`` with its map, computing only the missing distances, and return it.

    The axes are oriented like ``previous_coordinates``, shape (genomes, 3), with NaN for new
    genomes. Finished tiles are checkpointed in the directory named ``tile_directory``. With
    ``compact``, all strips are merged and the data of removed genomes is erased.
    """
    if count_missing_pairs(reference) or not reference.get_strips("matrix"):
        reference = _append_strip(
            transaction, reference, tile_directory, threads, scheduler, progress
        )
    progress("Drawing the map", 0, None)
    reference = _merge_strips(transaction, reference, compact)
    slots = reference.arrays["slots"][reference.genome_rows]
    matrix = DistanceMatrix(reference.get_strips("matrix"), slots.astype(np.int64))
    # MDS is memory-bound: more BLAS threads add no speed, and change the rounding.
    with threadpool_limits(1):
        mds_map = fit_map(matrix, previous_coordinates)
        landmarks = fit_landmarks(
            matrix, mds_map, [reference.ids[row] for row in reference.genome_rows]
        )
    manifest = reference.snapshot.manifest
    manifest = replace(
        manifest,
        map="ready",
        counts=manifest.counts | {"landmarks": len(landmarks.rows)},
        stress=mds_map.stress,
        variance_explained=mds_map.variance_explained.tolist(),
        landmark_error=landmarks.error,
    )
    arrays: NamedArrays = {
        **reference.arrays,
        "map.eigenvalues": mds_map.eigenvalues,
        "map.eigenvectors": mds_map.eigenvectors,
        "map.mean_squares": mds_map.mean_squares,
        "map.stress_by_axes": mds_map.stress_by_axes,
        "landmarks.rows": landmarks.rows,
        "landmarks.weights": landmarks.weights,
        "landmarks.offset": landmarks.offset,
        "landmarks.misses": landmarks.error_quantiles,
        "landmarks.residuals": landmarks.residuals,
    }
    return Reference(transaction.stage_version(manifest, arrays))


def _append_strip(
    transaction: WriteTransaction,
    reference: Reference,
    tile_directory: str,
    threads: int | None,
    scheduler: str | None,
    progress: Progress,
) -> Reference:
    """Stage and return ``reference`` with a new strip for the genomes that have no slot."""
    slots, sequences = reference.arrays["slots"].copy(), reference.sequences
    new_rows = reference.genome_rows[slots[reference.genome_rows] == NO_INDEX]
    # Appended records go last, so the tiles of an interrupted run remain valid.
    new_rows = new_rows[
        np.argsort(sequences.starts[new_rows] >= len(sequences.bases), kind="stable")
    ]
    strips = reference.get_strips("images")
    slot_count = sum(map(len, strips)) + len(new_rows)
    slots[new_rows] = np.arange(slot_count - len(new_rows), slot_count)
    checkpoints = TileCheckpoints(
        reference, new_rows, transaction.directory / WORK_DIRECTORY / tile_directory
    )
    if checkpoints.remaining_pair_count >= MIN_LONG_MAP_PAIRS:
        message = describe_map_cost(
            checkpoints.remaining_pair_count,
            len(new_rows),
            slot_count,
            reference.k,
            threads,
            scheduler,
        )
        logging.getLogger("placer").info(message)
    transaction.require_space(
        _compute_strip_bytes(len(new_rows), slot_count, reference.k)
        + 4 * checkpoints.remaining_pair_count
    )

    def iter_image_chunks() -> Iterator[PackedImages]:
        done_count = 0
        for images in map_in_threads(
            reference.get_images, _split_into_chunks(new_rows, reference.k), threads
        ):
            progress("Drawing signatures", done_count := done_count + len(images), len(new_rows))
            yield images

    manifest, arrays = reference.snapshot.manifest, {**reference.arrays, "slots": slots}
    arrays[get_strip_name("images", len(strips))] = _write_images(
        transaction, iter_image_chunks(), reference.k
    )
    checkpoints.compute_missing_tiles(
        Reference(transaction.stage_version(manifest, arrays)), threads, scheduler, progress
    )
    matrix_strip = transaction.write_temporary_array(
        checkpoints.iter_row_blocks(slots, slot_count), np.float32, (slot_count,)
    )
    return Reference(
        transaction.stage_version(
            manifest, arrays | {get_strip_name("matrix", len(strips)): matrix_strip}
        )
    )


def _merge_strips(transaction: WriteTransaction, reference: Reference, compact: bool) -> Reference:
    """Stage and return ``reference`` with its trailing strips merged, if they are large enough.

    All strips are merged with ``compact``, or when removed genomes occupy too many slots.
    """
    images, slots = reference.get_strips("images"), reference.arrays["slots"].copy()
    offsets = np.cumsum([0, *map(len, images)])
    removed_count = offsets[-1] - len(reference.genome_rows)
    must_rewrite = removed_count > MAX_REMOVED_FRACTION * offsets[-1] * (not compact)
    kept_count = 0 if must_rewrite or compact else len(images) - 1
    while kept_count and offsets[-1] - offsets[kept_count] >= _MIN_STRIP_MERGE_FRACTION * len(
        images[kept_count - 1]
    ):
        kept_count -= 1
    if kept_count == len(images) - 1 and not must_rewrite:
        return reference
    moved_rows = np.flatnonzero(slots >= offsets[kept_count])
    previous_slots, k = slots[moved_rows], reference.k
    columns = np.append(np.arange(offsets[kept_count]), previous_slots)
    transaction.require_space(_compute_strip_bytes(len(moved_rows), len(columns), k))
    matrix_chunks = DistanceMatrix(reference.get_strips("matrix"), slots).iter_chunks(
        previous_slots, columns
    )
    slots[moved_rows] = np.arange(offsets[kept_count], len(columns))
    merged_names = {
        get_strip_name(prefix, index)
        for prefix in ("images", "matrix")
        for index in range(kept_count, len(images))
    }
    arrays = {name: reference.arrays[name] for name in reference.arrays if name not in merged_names}
    image_chunks = (
        gather_images(images, chunk, k) for chunk in _split_into_chunks(previous_slots, k)
    )
    arrays[get_strip_name("images", kept_count)] = _write_images(transaction, image_chunks, k)
    arrays[get_strip_name("matrix", kept_count)] = transaction.write_temporary_array(
        matrix_chunks, np.float32, (len(columns),)
    )
    return Reference(
        transaction.stage_version(reference.snapshot.manifest, arrays | {"slots": slots})
    )


def _split_into_chunks(rows: RowIndices, k: int) -> list[RowIndices]:
    """Split ``rows`` into chunks whose images total at most ``_IMAGE_CHUNK_BYTES``."""
    chunk_size = _IMAGE_CHUNK_BYTES // (4**k // 8)
    return [rows[start : start + chunk_size] for start in range(0, len(rows), chunk_size)]


def _write_images(
    transaction: WriteTransaction, chunks: Iterator[PackedImages], k: int
) -> PackedImages:
    return transaction.write_temporary_array(chunks, np.uint64, (4**k // 64,))


def _compute_strip_bytes(row_count: int, column_count: int, k: int) -> int:
    """Return the size of a float32 matrix strip plus the images of its rows."""
    return row_count * (4 * column_count + 4**k // 8)


def describe_map_cost(
    pair_count: int,
    new_count: int,
    genome_count: int,
    k: int,
    threads: int | None,
    scheduler: str | None,
) -> str:
    """Return a sentence that estimates the time, memory and disk space of a map.

    ``new_count`` of its ``genome_count`` genomes are new, and ``pair_count`` distances are missing.
    """
    core_count = resolve_thread_count(threads) if scheduler is None else 1
    hours = _measure_seconds_per_pair(k) * pair_count / core_count / 3600
    duration = f"{hours:,.1f} hours" if hours > 1.5 else f"{max(round(hours * 60), 2)} minutes"
    disk_bytes = _compute_strip_bytes(new_count, genome_count, k) + 4 * pair_count
    resources = (
        "of CPU time, divided among the workers" if scheduler else f"with --threads {core_count}"
    )
    return (
        f"The map of {genome_count:,} genomes will take about {duration} {resources}, "
        f"{0.5 + genome_count * 4096 / 1e9:.1f} GB of memory and {disk_bytes / 1e9:,.1f} GB of "
        "disk. If it stops, the same command resumes it."
    )


def _measure_seconds_per_pair(k: int) -> float:
    """Return the CPU seconds per DSSIM at k-mer length ``k``, timed on random 16.5 kb genomes."""
    image_count = 48 if k <= 9 else 16
    bases = np.frombuffer(b"ACGT", np.uint8)
    sequences = np.random.default_rng(0).choice(
        bases, (2 * image_count, 16_500), p=[0.33, 0.26, 0.13, 0.28]
    )
    row_images, column_images = np.split(
        np.stack([compute_cgr(sequence.tobytes(), k) for sequence in sequences]), 2
    )
    compute_dssim(row_images[:1], column_images[:1])  # Compile or load the kernel.
    start = time.thread_time()
    compute_dssim(row_images, column_images)
    return (time.thread_time() - start) / image_count**2
