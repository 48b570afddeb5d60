"""A symmetric distance matrix that grows by strips, and is read without being copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from placer.native.jit import jit_kernel
from placer.sequence.arrays import view_read_only

Float32Array = NDArray[np.float32]
Rows = NDArray[np.int64]

_CELLS_PER_CHUNK = 1 << 22


@dataclass(frozen=True)
class DistanceMatrix:
    """The distances among the genomes in ``slots``. Other slots are those of removed genomes."""

    strips: Sequence[Float32Array]
    """Each holds the distances from a range of slots to every slot up to the end of that range."""
    slots: Rows
    """The slot of each row."""

    @classmethod
    def from_array(cls, square: ArrayLike | DistanceMatrix) -> DistanceMatrix:
        """Return the array ``square`` as a DistanceMatrix of one strip."""
        if isinstance(square, DistanceMatrix):
            return square
        table = np.ascontiguousarray(square, np.float32)
        return cls([table], np.arange(len(table)))

    def __len__(self) -> int:
        return len(self.slots)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        is_single_square = len(self.strips) == 1 and np.array_equal(
            self.slots, range(len(self.strips[0]))
        )
        table = self.strips[0] if is_single_square else self.take_rows(np.arange(len(self)))
        return np.array(table, dtype, copy=copy or None)

    def scatter_to_slots(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the (m, rows) ``values`` as (m, slots), with 0 in the slots of removed genomes."""
        scattered = np.zeros((len(values), max(strip.shape[1] for strip in self.strips)))
        scattered[:, self.slots] = values
        return scattered

    def iter_strips(self) -> Iterator[tuple[int, Float32Array]]:
        """Yield the first slot and a read-only view of each strip."""
        return ((strip.shape[1] - len(strip), view_read_only(strip)) for strip in self.strips)

    def take_rows(self, rows: ArrayLike, columns: ArrayLike | None = None) -> Float32Array:
        """Return the distances from ``rows`` to ``columns``, which default to all rows."""
        row_slots = self.slots[np.asarray(rows, np.int64)]
        column_slots = self.slots if columns is None else self.slots[np.asarray(columns, np.int64)]
        return self.take_slots(row_slots, column_slots)

    def iter_chunks(self, row_slots: Rows, column_slots: Rows) -> Iterator[Float32Array]:
        """Yield ``take_slots(row_slots, column_slots)`` in chunks of rows, to bound memory."""
        height = max(_CELLS_PER_CHUNK // len(column_slots), 1)
        return (
            self.take_slots(row_slots[top : top + height], column_slots)
            for top in range(0, len(row_slots), height)
        )

    def take_slots(self, row_slots: Rows, column_slots: Rows) -> Float32Array:
        """Return the distances from ``row_slots`` to ``column_slots``."""
        row_slots, column_slots = np.array(row_slots, np.int64), np.array(column_slots, np.int64)
        table = np.empty((len(row_slots), len(column_slots)), np.float32)
        for first_slot, strip in self.iter_strips():
            _fill_from_strip(strip, first_slot, row_slots, column_slots, table)
        return table

    def take_submatrices(self, groups: Rows) -> Float32Array:
        """Return the (m, a, a) distances within each of the (m, a) ``groups`` of rows. Row −1 is at
        distance 1 from all.
        """
        slots = np.where(groups < 0, np.iinfo(np.int64).max, self.slots[groups].astype(np.int64))
        tables = np.ones((*groups.shape, groups.shape[1]), np.float32)
        for first_slot, strip in self.iter_strips():
            _fill_submatrices(strip, first_slot, slots, tables)
        return tables


@jit_kernel()
def _fill_submatrices(
    strip: Float32Array, first_slot: int, groups: Rows, tables: Float32Array
) -> None:
    for index in range(len(groups)):
        _fill_from_strip(strip, first_slot, groups[index], groups[index], tables[index])


@jit_kernel()
def _fill_from_strip(
    strip: Float32Array, first_slot: int, row_slots: Rows, column_slots: Rows, table: Float32Array
) -> None:
    """Fill the cells of ``table`` whose later slot is in ``strip``."""
    end = strip.shape[1]
    for i in range(len(row_slots)):
        if first_slot <= row_slots[i] < end:
            for j in range(len(column_slots)):
                if column_slots[j] < end:
                    table[i, j] = strip[row_slots[i] - first_slot, column_slots[j]]
    for j in range(len(column_slots) if first_slot else 0):
        if first_slot <= column_slots[j] < end:
            for i in range(len(row_slots)):
                if row_slots[i] < first_slot:
                    table[i, j] = strip[column_slots[j] - first_slot, row_slots[i]]
