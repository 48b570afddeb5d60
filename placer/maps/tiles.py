"""All-pairs DSSIM in tiles, on local threads or on a Dask cluster."""

from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import combinations_with_replacement, islice
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from placer import __version__
from placer.errors import NetworkError
from placer.maps.dssim import compute_dssim
from placer.maps.workers import start_workers
from placer.progress import Progress, ignore_progress

Images = NDArray[np.uint64]
Rows = NDArray[np.intp]
Float32Array = NDArray[np.float32]
Tile = tuple[int, int]
"""The indices of two blocks of rows."""

PROGRESS_STAGE = "Comparing genomes"

_PIXELS_PER_TILE = 256**2 * 4**9  # a few seconds of one core, which is all an interruption loses
_MIN_BLOCK_ROWS = 16
_MAX_BLOCK_ROWS = 1024


def split_into_blocks(rows: Rows, images: Images) -> list[Rows]:
    """Return ``rows`` in blocks whose size depends on ``images`` but not on the thread count, so
    that any run can resume any other.
    """
    block_size = min(isqrt(_PIXELS_PER_TILE // (8 * images[0].nbytes)), _MAX_BLOCK_ROWS)
    block_size = max(min(block_size, len(images) // 8), _MIN_BLOCK_ROWS)
    return [rows[start : start + block_size] for start in range(0, len(rows), block_size)]


def compute_tiles(
    images: Images,
    blocks: Sequence[Rows],
    tiles: Sequence[Tile],
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Generator[tuple[Tile, Float32Array]]:
    """Yield each of ``tiles`` with the DSSIM between its two ``blocks`` of ``images``, in order of
    completion.
    """
    pairs = {(a, b): len(blocks[a]) * len(blocks[b]) // (2 if a == b else 1) for a, b in tiles}
    done, total, pending = 0, sum(pairs.values()), iter(tiles)
    running: dict[Future[Float32Array], Tile] = {}
    with start_workers(lambda block: images[blocks[block]], threads, scheduler) as workers:
        while True:
            progress(PROGRESS_STAGE, done, total)
            for a, b in islice(pending, max(2 * workers.count_slots() - len(running), 0)):
                other = None if a == b else workers.get_block_handle(b)
                running[
                    workers.pool.submit(
                        _compute_tile, workers.get_block_handle(a), other, __version__
                    )
                ] = a, b
            if not running:
                return
            for finished in wait(running, return_when=FIRST_COMPLETED).done:
                tile = running.pop(finished)
                done += pairs[tile]
                yield tile, finished.result()


def _compute_tile(images: Images, others: Images | None, version: str) -> Float32Array:
    """Return the DSSIM of ``images`` to ``others`` (None: to themselves), on a worker that must
    have placer ``version``.
    """
    if version != __version__:
        raise NetworkError(f"A worker has placer {__version__}. Install {version} on every worker.")
    return _compute_diagonal_tile(images) if others is None else compute_dssim(images, others)


def _compute_diagonal_tile(images: Images) -> Float32Array:
    """Return the DSSIM among ``images``, computing each pair once."""
    lower_triangle = compute_dssim(images, images, np.tri(len(images), k=-1, dtype=bool))
    return lower_triangle + lower_triangle.T


def compute_distance_matrix(
    images: Images,
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Float32Array:
    """Return the square DSSIM matrix of ``images``, in memory."""
    blocks = split_into_blocks(np.arange(len(images)), images)
    tiles = list(combinations_with_replacement(range(len(blocks)), 2))
    matrix = np.empty((len(images), len(images)), np.float32)
    for (a, b), table in compute_tiles(
        images, blocks, tiles, threads=threads, scheduler=scheduler, progress=progress
    ):
        matrix[np.ix_(blocks[a], blocks[b])] = table
        matrix[np.ix_(blocks[b], blocks[a])] = table.T
    return matrix
