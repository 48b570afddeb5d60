"""Encode sequences, metadata and lineages as named arrays, and decode single rows on demand."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload, override

import numpy as np
from numpy.typing import NDArray

from placer.sequence.collection import ArrayWriter, Sequences
from placer.sequence.records import RANKS, Columns, Genome, Lineage, Taxon

Arrays = Mapping[str, NDArray[Any]]

NO_INDEX = -1
"""Stored in place of a row, node, rank or slot index that does not exist."""
_FIELD_SEPARATOR = b"\xff"
"""Separates a record's metadata fields; this byte never occurs in UTF-8."""
_MAX_APPENDED_FRACTION = 1 / 32
"""Every write copies the appended buffer, so beyond this fraction of the main one they merge."""
MAX_REMOVED_FRACTION = 1 / 8
"""The fraction of a file that removed records may occupy before it is compacted."""
_CHUNK_BYTES = 1 << 22


class PrefixedArrays(Mapping[str, NDArray[Any]]):
    """A lazy view of the arrays named ``PREFIX.NAME``, keyed by ``NAME``."""

    def __init__(self, arrays: Arrays, prefix: str) -> None:
        self._arrays, self._prefix = arrays, f"{prefix}."

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[self._prefix + name]

    def __iter__(self) -> Iterator[str]:
        prefix = self._prefix
        return (name.removeprefix(prefix) for name in self._arrays if name.startswith(prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def add_prefix(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Return ``arrays`` keyed by ``PREFIX.NAME``; the inverse of PrefixedArrays."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def pack_strings(name: str, strings: Sequences) -> dict[str, NDArray[Any]]:
    """Return the four named arrays that store ``strings`` under the prefix ``name``."""
    buffers = {"main": strings.bases, "later": strings.appended_bases}
    return add_prefix(name, buffers | {"starts": strings.starts, "ends": strings.ends})


def unpack_strings(arrays: Arrays, name: str) -> Sequences:
    """Return the byte strings that ``pack_strings`` stored under the prefix ``name``."""
    buffers = PrefixedArrays(arrays, name)
    return Sequences(buffers["main"], buffers["starts"], buffers["ends"], buffers["later"])


def write_strings(strings: Iterable[bytes], array_writer: ArrayWriter) -> Sequences:
    """Return ``strings`` concatenated by ``array_writer``, with one chunk in memory at a time."""
    lengths = [0]

    def iter_chunks() -> Iterator[NDArray[np.uint8]]:
        chunk = bytearray()
        for string in strings:
            lengths.append(len(string))
            chunk += string
            if len(chunk) >= _CHUNK_BYTES:
                yield np.frombuffer(chunk, np.uint8)
                chunk = bytearray()
        yield np.frombuffer(chunk, np.uint8)

    buffer = array_writer(iter_chunks(), np.uint8)
    offsets = np.cumsum(lengths, dtype=np.int64)
    return Sequences(buffer, offsets[:-1], offsets[1:])


def merge_strings(
    old: Sequences,
    new: Sequences,
    indices: NDArray[np.intp],
    array_writer: ArrayWriter,
    compact: bool,
) -> Sequences:
    """Return the strings at ``indices`` of the concatenation of ``old`` and ``new``.

    The main buffer of ``old`` is reused unless too many bytes have been appended or removed or,
    with ``compact``, any have. New buffers are written by ``array_writer``.
    """
    starts = np.append(old.starts, new.starts)[indices]
    ends = np.append(old.ends, new.ends)[indices]
    lengths, main_bytes = ends - starts, len(old.bases)
    if not len(old) and lengths.sum() == len(new.bases):
        return new.select_rows(indices)
    is_appended = (indices >= len(old)) | (starts >= main_bytes)
    appended_bytes = lengths[is_appended].sum()
    removed_bytes = main_bytes - lengths[~is_appended].sum()

    def iter_strings(selection: NDArray[np.intp]) -> Iterator[bytes]:
        return (
            old[index] if index < len(old) else new[index - len(old)]
            for index in selection.tolist()
        )

    max_appended_bytes = 0 if compact else _MAX_APPENDED_FRACTION * main_bytes
    max_removed_bytes = 0 if compact else MAX_REMOVED_FRACTION * main_bytes
    if appended_bytes > max_appended_bytes or removed_bytes > max_removed_bytes:
        return write_strings(iter_strings(indices), array_writer)
    if np.array_equal(indices, np.arange(len(old))) and appended_bytes == len(old.appended_bases):
        return old
    appended = write_strings(iter_strings(indices[is_appended]), array_writer)
    starts[is_appended] = appended.starts + main_bytes
    ends[is_appended] = appended.ends + main_bytes
    return Sequences(old.bases, starts, ends, appended.bases)


def encode_text(text: str) -> bytes:
    """Return ``text`` as UTF-8, preserving lone surrogates from undecodable file names."""
    return text.encode(errors="surrogatepass")


def decode_text(encoded: bytes) -> str:
    """Return the string that ``encode_text`` encoded."""
    return encoded.decode(errors="surrogatepass")


def encode_metadata(genome: Genome) -> bytes:
    """Return the id, organism, taxid and extra columns of ``genome`` as one byte string."""
    extra_fields = (text for column in genome.extra for text in column)
    return _FIELD_SEPARATOR.join(
        map(encode_text, (genome.id, genome.organism, str(genome.taxid or ""), *extra_fields))
    )


def decode_id(metadata: bytes) -> str:
    return decode_text(metadata[: metadata.index(_FIELD_SEPARATOR)])


def decode_organism(metadata: bytes) -> str:
    return decode_text(metadata.split(_FIELD_SEPARATOR, 2)[1])


def decode_taxid(metadata: bytes) -> int | None:
    return int(metadata.split(_FIELD_SEPARATOR, 3)[2] or 0) or None


def decode_extra_columns(metadata: bytes) -> Columns:
    """Return the (heading, value) pairs in the encoded ``metadata`` of one record."""
    cells = [decode_text(cell) for cell in metadata.split(_FIELD_SEPARATOR)[3:]]
    return tuple(zip(cells[::2], cells[1::2], strict=True))


def collect_headings(texts: Sequences) -> list[str]:
    """Return the distinct extra headings in the metadata ``texts``, by first occurrence."""
    layouts = dict.fromkeys(tuple(text.split(_FIELD_SEPARATOR)[3::2]) for text in texts)
    return list(dict.fromkeys(decode_text(heading) for layout in layouts for heading in layout))


class LazyColumn[T](Sequence[T]):
    """One value per row, decoded on access. It compares and slices like a tuple."""

    def __init__(
        self, encoded_values: Sequences | NDArray[np.int32], decode: Callable[[Any], T]
    ) -> None:
        self._encoded_values, self._decode = encoded_values, decode

    def __len__(self) -> int:
        return len(self._encoded_values)

    @overload
    def __getitem__(self, row: int) -> T: ...
    @overload
    def __getitem__(self, row: slice) -> tuple[T, ...]: ...
    def __getitem__(self, row: int | slice) -> T | tuple[T, ...]:
        if isinstance(row, slice):
            return tuple(map(self.__getitem__, range(len(self))[row]))
        return self._decode(self._encoded_values[row])

    def __iter__(self) -> Iterator[T]:
        return map(self._decode, self._encoded_values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class SortedIds(LazyColumn[str]):
    """Record ids in ascending order, which are looked up by binary search."""

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self[(row := bisect_left(self, id)) : row + 1] == (id,)

    @override
    def index(self, id: Any, start: int = 0, stop: int | None = None) -> int:
        if id in self and (row := bisect_left(self, id)) in range(len(self))[start:stop]:
            return row
        raise ValueError(f"{id!r} is not in the reference")


class LineageTable:
    """Decodes lineages from the stored ``nodes.*`` arrays, and caches them."""

    def __init__(self, arrays: Arrays) -> None:
        self._names = unpack_strings(arrays, "nodes.names")
        self._ranks, self._parents = arrays["nodes.ranks"], arrays["nodes.parents"]
        self._lineage_cache: dict[int, Lineage] = {NO_INDEX: ()}

    def get_lineage(self, node: int) -> Lineage:
        """Return the taxa from the root to ``node``; empty for ``NO_INDEX``."""
        node, uncached_nodes = int(node), []
        while node not in self._lineage_cache:
            uncached_nodes.append(node)
            node = self._parents.item(node)
        lineage = self._lineage_cache[node]
        for node in reversed(uncached_nodes):
            rank = self._ranks.item(node)
            taxon = Taxon(None if rank == NO_INDEX else RANKS[rank], decode_text(self._names[node]))
            lineage = self._lineage_cache[node] = (*lineage, taxon)
        return lineage


def find_first_occurrences(values: NDArray[np.int32]) -> tuple[list[int], NDArray[np.int32]]:
    """Return the ascending first index of each distinct value, and each value's index in that list.

    >>> first_indices, inverse = find_first_occurrences(np.array([7, 7, 3, 7, 5]))
    >>> first_indices, inverse.tolist()
    ([0, 2, 4], [0, 0, 1, 0, 2])
    """
    _, first_indices, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.sort(first_indices).tolist(), np.argsort(np.argsort(first_indices)).astype(np.int32)[
        inverse
    ]


def pack_lineages(
    lineages: Sequence[Lineage], lineage_indices: NDArray[np.int32]
) -> dict[str, NDArray[Any]]:
    """Return the ``nodes.*`` and ``leaves`` arrays for rows labelled ``lineages[lineage_indices]``.

    Each node is stored once, after its parent. ``leaves`` holds the deepest node of each row.
    """
    nodes: dict[tuple[int, Taxon], int] = {}
    leaves = []
    for lineage in lineages:
        node = NO_INDEX
        for taxon in lineage:
            node = nodes.setdefault((node, taxon), len(nodes))
        leaves.append(node)
    return pack_strings(
        "nodes.names", Sequences.from_bytes([encode_text(taxon.name) for _, taxon in nodes])
    ) | {
        "nodes.ranks": np.array(
            [RANKS.index(rank) if rank else NO_INDEX for _, (rank, _) in nodes], "i1"
        ),
        "nodes.parents": np.array([parent for parent, _ in nodes], np.int32),
        "leaves": np.array(leaves, np.int32)[lineage_indices],
    }
