"""Collections of sequences in shared buffers, and writers for arrays that may exceed memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from placer.native.jit import jit_kernel
from placer.native.memory import borrow_slice
from placer.sequence.arrays import Int64Array, UInt8Array, view_read_only

SequenceBuffers = tuple[UInt8Array, UInt8Array, Int64Array, Int64Array]
"""The ``bases``, ``appended_bases``, ``starts`` and ``ends`` of a Sequences, for a kernel."""

ArrayWriter = Callable[[Iterable[NDArray[Any]], DTypeLike], NDArray[Any]]
"""Concatenates flat chunks of one dtype. A database's writer returns a memory-mapped file."""


def concatenate_in_memory(chunks: Iterable[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """Return ``chunks`` as one array of ``dtype``. This is the ArrayWriter that needs no disk."""
    return np.concatenate([np.empty(0, dtype), *chunks])


@dataclass(frozen=True)
class Sequences:
    """Sequences stored in two buffers of upper-case ASCII, in any order and possibly overlapping.

    Row ``i`` is ``starts[i]:ends[i]`` of ``bases`` followed by ``appended_bases``, so that a
    database can grow without moving existing data. No sequence spans both buffers.

    >>> list(Sequences.from_bytes([b"ACG", b"TT", b"GA"]).select_rows(np.array([2, 0])))
    [b'GA', b'ACG']
    """

    bases: UInt8Array
    starts: Int64Array
    ends: Int64Array
    appended_bases: UInt8Array = field(default_factory=lambda: np.frombuffer(b"", np.uint8))

    @classmethod
    def from_bytes(cls, sequences: Sequence[bytes]) -> Sequences:
        """Return ``sequences`` copied into one buffer."""
        offsets = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(sequences), np.uint8), offsets[:-1], offsets[1:])

    @cached_property
    def lengths(self) -> Int64Array:
        """The length of each sequence, including contig separators."""
        return self.ends - self.starts

    @cached_property
    def buffers(self) -> SequenceBuffers:
        """Read-only views for a kernel, which reads a row with ``get_bases``."""
        return (
            view_read_only(self.bases),
            view_read_only(self.appended_bases),
            view_read_only(self.starts),
            view_read_only(self.ends),
        )

    def select_rows(self, rows: NDArray[np.integer]) -> Sequences:
        """Return the sequences at ``rows``, sharing this collection's buffers."""
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes:
        start, end, boundary = self.starts.item(row), self.ends.item(row), len(self.bases)
        if start < boundary:
            return self.bases[start:end].tobytes()
        return self.appended_bases[start - boundary : end - boundary].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


@jit_kernel(inline="always")
def get_bases(sequences: SequenceBuffers, row: int) -> UInt8Array:
    """Return a view of the ASCII bases of ``row`` in ``sequences``, for use within a kernel."""
    bases, appended_bases, starts, ends = sequences
    return borrow_slice(bases, appended_bases, starts[row], ends[row])
