"""The read-only view of a database: rows sorted by id, whatever its format and history."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from placer.errors import DatabaseError
from placer.maps.cgr import PackedImages, compute_cgr
from placer.maps.matrix import DistanceMatrix, Float32Array
from placer.progress import Progress, ignore_progress
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Columns, Genome, Lineage
from placer.store import columns, format1
from placer.store.columns import (
    NO_INDEX,
    Arrays,
    LazyColumn,
    LineageTable,
    PrefixedArrays,
    SortedIds,
    unpack_strings,
)
from placer.store.snapshot import Snapshot

if TYPE_CHECKING:
    from placer.classify.classifier import Classifier
    from placer.maps.landmarks import Landmarks
    from placer.maps.mds import MdsMap

_MAX_COMPUTED_MATRIX_ROWS = 2000
"""``matrix`` computes at most the square of this many missing distances, which takes minutes."""


class Reference:
    """One version of a database, unaffected by later writes. Rows are sorted by id.

    Each array is read-only, and is checked against its checksum on first use. ``classifier_arrays``
    replaces the stored index; ``open_reference`` supplies it when that is stale.
    """

    def __init__(self, snapshot: Snapshot, classifier_arrays: Arrays | None = None) -> None:
        self._classifier_arrays = classifier_arrays
        self.snapshot = snapshot
        self.path = snapshot.directory
        self.version = snapshot.manifest.version
        self.k = snapshot.manifest.k
        self.strand = snapshot.manifest.strand

    def __len__(self) -> int:
        return self.snapshot.manifest.counts["genomes"]

    def __repr__(self) -> str:
        return f"<Reference {self.version}: {len(self):,} genomes in {self.path}>"

    @property
    def is_starter(self) -> bool:
        """Whether this is the starter reference, or derives from it and is still small."""
        return self.snapshot.manifest.is_starter

    @property
    def map_note(self) -> str | None:
        """A sentence that explains why there is no map, or None if there is one."""
        return self.snapshot.manifest.map_note

    @cached_property
    def arrays(self) -> Arrays:
        """The stored arrays, under the names of the current format."""
        is_format1 = self.snapshot.manifest.format_version == 1
        return format1.convert_arrays(self.snapshot) if is_format1 else self.snapshot

    @cached_property
    def texts(self) -> Sequences:
        """Each row's id, organism, taxid and extra columns, as written by ``encode_metadata``."""
        return unpack_strings(self.arrays, "texts")

    @cached_property
    def ids(self) -> Sequence[str]:
        return SortedIds(self.texts, columns.decode_id)

    @cached_property
    def organisms(self) -> Sequence[str]:
        return LazyColumn(self.texts, columns.decode_organism)

    @cached_property
    def taxids(self) -> Sequence[int | None]:
        return LazyColumn(self.texts, columns.decode_taxid)

    @cached_property
    def extras(self) -> Sequence[Columns]:
        return LazyColumn(self.texts, columns.decode_extra_columns)

    @property
    def extra_headings(self) -> tuple[str, ...]:
        """The headings in ``extras``, in order of first occurrence."""
        return tuple(self.snapshot.manifest.headings)

    @cached_property
    def lineages(self) -> Sequence[Lineage]:
        return LazyColumn(self.arrays["leaves"], LineageTable(self.arrays).get_lineage)

    def get_distinct_lineages(self) -> tuple[list[Lineage], NDArray[np.int32]]:
        """Return the distinct lineages by first occurrence, and each row's index into that list."""
        first_rows, lineage_indices = columns.find_first_occurrences(self.arrays["leaves"])
        return [self.lineages[row] for row in first_rows], lineage_indices

    @cached_property
    def excluded(self) -> Sequence[str]:
        """The ids that may not enter the database."""
        return LazyColumn(unpack_strings(self.arrays, "excluded"), columns.decode_text)

    @cached_property
    def sequences(self) -> Sequences:
        """The sequences as deposited."""
        return unpack_strings(self.arrays, "sequences")

    @cached_property
    def flipped(self) -> NDArray[np.bool_]:
        """Whether each row's image is of its reverse complement, to match its relatives."""
        return self.arrays["flipped"]

    def sequence(self, row: int) -> bytes:
        """Return the sequence of ``row``, reverse-complemented if ``flipped[row]``."""
        deposited = self.sequences[row]
        return reverse_complement(deposited) if self.flipped[row] else deposited

    def genome(self, row: int) -> Genome:
        """Return the record in ``row``, with its sequence as deposited and its current labels."""
        labels = self.organisms[row], self.lineages[row]
        taxid, extra = self.taxids[row], self.extras[row]
        return Genome(self.ids[row], self.sequences[row], *labels, taxid=taxid, extra=extra)

    @cached_property
    def genome_rows(self) -> NDArray[np.intp]:
        """The rows that are not barcodes, ascending."""
        return self.arrays["genome_rows"]

    @property
    def mapped(self) -> NDArray[np.intp]:
        """The row of each point of the map: the genomes, or none where there is no map."""
        return self.genome_rows[:0] if self.map_note else self.genome_rows

    @cached_property
    def map(self) -> MdsMap | None:
        """The MDS map of the rows in ``mapped``, or None if it has not been computed."""
        from placer.maps.mds import MdsMap

        if self.map_note:
            return None
        map_arrays = PrefixedArrays(self.arrays, "map")
        return MdsMap(
            map_arrays["eigenvalues"],
            map_arrays["eigenvectors"],
            map_arrays["mean_squares"],
            map_arrays["stress_by_axes"],
        )

    @cached_property
    def landmarks(self) -> Landmarks | None:
        """The landmarks that project queries onto the map; their ``rows`` index ``mapped``."""
        from placer.maps.landmarks import Landmarks

        if self.map_note:
            return None
        landmark_arrays = PrefixedArrays(self.arrays, "landmarks")
        return Landmarks(
            *(
                landmark_arrays[name]
                for name in ("rows", "weights", "offset", "misses", "residuals")
            )
        )

    def get_strips(self, name: str) -> list[NDArray[Any]]:
        """Return the arrays ``NAME``, ``NAME.1``, ... for the ``name`` "images" or "matrix"."""
        strips: list[NDArray[Any]] = []
        while (next_name := get_strip_name(name, len(strips))) in self.arrays:
            strips.append(self.arrays[next_name])
        return strips

    def get_images(self, rows: ArrayLike) -> PackedImages:
        """Return the bit-packed CGR images of ``rows``, computing any that are not stored."""
        rows = np.asarray(rows, np.intp)
        slots = self.arrays["slots"][rows]
        strips = self.get_strips("images") if (slots != NO_INDEX).any() else []
        if strips and len(rows) == len(strips[0]) and np.array_equal(slots, np.arange(len(rows))):
            return strips[0]
        images = gather_images(strips, slots, self.k)
        for index in np.flatnonzero(slots == NO_INDEX):
            images[index] = compute_cgr(self.sequence(rows[index]), self.k)
        return images

    def distances(
        self,
        rows: ArrayLike,
        columns: ArrayLike | None = None,
        *,
        threads: int | None = None,
        progress: Progress = ignore_progress,
    ) -> Float32Array:
        """Return the DSSIM between the records ``rows`` and the records ``columns``.

        The shape is (len(rows), len(columns)); ``columns`` defaults to ``rows``. Distances that are
        not stored are computed.
        """
        from placer.maps.dssim import compute_dssim
        from placer.maps.tiles import compute_distance_matrix

        rows = np.asarray(rows, np.intp)
        column_rows = rows if columns is None else np.asarray(columns, np.intp)
        matrix = DistanceMatrix(self.get_strips("matrix"), self.arrays["slots"])
        is_missing_row = matrix.slots[rows] == NO_INDEX
        is_missing_column = matrix.slots[column_rows] == NO_INDEX
        if columns is None and len(rows) and is_missing_row.all():
            return compute_distance_matrix(
                self.get_images(rows), threads=threads, progress=progress
            )
        distances = matrix.take_rows(rows, column_rows)
        if is_missing_row.any():
            distances[is_missing_row] = compute_dssim(
                self.get_images(rows[is_missing_row]), self.get_images(column_rows)
            )
        if columns is None:
            distances[:, is_missing_row] = distances[is_missing_row].T
        elif is_missing_column.any() and not is_missing_row.all():
            images = (
                self.get_images(rows[~is_missing_row]),
                self.get_images(column_rows[is_missing_column]),
            )
            distances[np.ix_(~is_missing_row, is_missing_column)] = compute_dssim(*images)
        return distances

    @cached_property
    def matrix(self) -> Float32Array:
        """The DSSIM of every pair of rows. ``distances`` returns a submatrix at less cost."""
        slots = self.arrays["slots"]
        if not (missing_count := np.count_nonzero(slots == NO_INDEX)):
            return np.asarray(DistanceMatrix(self.get_strips("matrix"), slots))
        if missing_count * len(self) > _MAX_COMPUTED_MATRIX_ROWS**2:
            raise DatabaseError(
                f"{missing_count:,} of the rows in {self.path} have no stored distances. "
                f"{self.map_note or 'They are barcodes.'} "
                "Use Reference.distances(rows) for a subset."
            )
        return self.distances(np.arange(len(self)))

    @property
    def has_current_index(self) -> bool:
        """Whether the stored classifier arrays match this release's k-mer scheme and model."""
        from placer.classify.classifier import get_scheme_versions

        return self.snapshot.manifest.scheme == get_scheme_versions()

    @cached_property
    def classifier(self) -> Classifier:
        """The k-mer index, taxonomy tree and calibration of these records."""
        from placer.classify.classifier import Classifier

        arrays = self._classifier_arrays
        if arrays is None:
            if not self.has_current_index:
                raise DatabaseError(
                    f"Another release of placer indexed {self.path}. "
                    "Open it with open_reference(), or reindex it with 'placer build-map'."
                )
            arrays = PrefixedArrays(self.arrays, "classifier")
        return Classifier(self.sequences, arrays)


def get_strip_name(name: str, index: int) -> str:
    """Return the array name of strip ``index`` of ``name``.

    >>> [get_strip_name("matrix", index) for index in range(3)]
    ['matrix', 'matrix.1', 'matrix.2']
    """
    return f"{name}.{index}" if index else name


def gather_images(
    strips: Sequence[PackedImages], slots: NDArray[np.integer], k: int
) -> PackedImages:
    """Return the images at ``slots`` of the concatenated ``strips``, as (len(slots), 4**k / 64).

    The rows for ``NO_INDEX`` are left uninitialized.
    """
    images, start = np.empty((len(slots), 4**k // 64), np.uint64), 0
    for strip in strips:
        for index in np.flatnonzero((start <= slots) & (slots < start + len(strip))):
            images[index] = strip[slots[index] - start]
        start += len(strip)
    return images
