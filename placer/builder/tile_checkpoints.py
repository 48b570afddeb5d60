"""Compute new rows of the distance matrix, checkpointing each tile so that work can resume."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from placer import __version__
from placer.errors import DatabaseError
from placer.maps.tiles import Float32Array, Images, Rows, Tile, compute_tiles, split_into_blocks
from placer.progress import Progress
from placer.store.columns import NO_INDEX
from placer.store.manifest import hash_json
from placer.store.reference import Reference


class _LazyImages:
    """An array-like view of a reference's images, indexed by row."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference

    def __len__(self) -> int:
        return len(self._reference.genome_rows)

    def __getitem__(self, rows: Any) -> Images:
        return self._reference.get_images(np.ravel(rows)).reshape(*np.shape(rows), -1)


class TileCheckpoints:
    """The distances from ``new_rows`` to one another and to the rows that have a slot.

    A tile's file in ``directory`` is named by a hash of its images and ends in a checksum, so a
    tile of other input or a partly written file is never reused.
    """

    def __init__(self, reference: Reference, new_rows: Rows, directory: Path) -> None:
        self._images, self._directory = cast(Images, _LazyImages(reference)), directory
        self._slots = reference.arrays["slots"]
        blocks = split_into_blocks(new_rows, self._images)
        self._new_block_count = len(blocks)
        self._blocks = blocks + split_into_blocks(
            np.flatnonzero(self._slots != NO_INDEX), self._images
        )
        hashes, flipped = reference.arrays["digests"][:, 0], reference.flipped
        self._block_hashes = [
            xxh3_64_hexdigest(hashes[rows].tobytes() + flipped[rows].tobytes(), reference.k)
            for rows in self._blocks
        ]
        tiles = [
            (row_block, column_block)
            for row_block in range(len(blocks))
            for column_block in range(row_block, len(self._blocks))
        ]
        self._missing_tiles = [tile for tile in tiles if self._load_tile(tile) is None]
        self._finished_count = len(tiles) - len(self._missing_tiles)
        sizes = [len(rows) for rows in self._blocks]
        self.remaining_pair_count = sum(
            sizes[row_block] * sizes[column_block] // (1 + (row_block == column_block))
            for row_block, column_block in self._missing_tiles
        )

    def compute_missing_tiles(
        self, reference: Reference, threads: int | None, scheduler: str | None, progress: Progress
    ) -> None:
        """Compute and save each tile that has no checkpoint, from the images of ``reference``."""
        if self._finished_count:
            logging.getLogger("placer").info(
                "Resuming: %d of %d tiles are finished.",
                self._finished_count,
                self._finished_count + len(self._missing_tiles),
            )
        self._directory.mkdir(exist_ok=True)
        results = compute_tiles(
            cast(Images, _LazyImages(reference)),
            self._blocks,
            self._missing_tiles,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
        with closing(results):
            for tile, distances in results:
                values = distances.tobytes()
                self._get_tile_path(tile).write_bytes(values + xxh3_64_digest(values))

    def iter_row_blocks(self, slots: Rows, slot_count: int) -> Iterator[Float32Array]:
        """Yield the new matrix rows in blocks of shape (block size, ``slot_count``).

        The distance to row ``i`` is in column ``slots[i]``.
        """
        for row_block in range(self._new_block_count):
            block = np.zeros((len(self._blocks[row_block]), slot_count), np.float32)
            for column_block, columns in enumerate(self._blocks):
                distances = self._load_tile(
                    (min(row_block, column_block), max(row_block, column_block))
                )
                if distances is None:
                    raise DatabaseError(
                        f"A tile in {self._directory} was lost or damaged. Run the command again."
                    )
                block[:, slots[columns]] = distances if row_block <= column_block else distances.T
            yield block

    def _get_tile_path(self, tile: Tile) -> Path:
        return self._directory / hash_json(
            [__version__, self._block_hashes[tile[0]], self._block_hashes[tile[1]]]
        )

    def _load_tile(self, tile: Tile) -> Float32Array | None:
        """Return the distances of ``tile``, or None if its file is missing or damaged."""
        try:
            content = self._get_tile_path(tile).read_bytes()
        except FileNotFoundError:
            return None
        values, checksum = content[:-8], content[-8:]
        if xxh3_64_digest(values) != checksum:
            return None
        return np.frombuffer(values, np.float32).reshape(len(self._blocks[tile[0]]), -1)
