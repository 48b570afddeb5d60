"""The first stage of every write: the records, their strands and the classifier's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from placer.builder.history import erase_removed_names
from placer.classify.classifier import get_scheme_versions
from placer.classify.derive import derive_classifier_arrays
from placer.progress import Progress, ignore_progress
from placer.search.orientation import choose_reversals, compute_sketches
from placer.sequence.collection import ArrayWriter, Sequences
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import RANKS, Genome, Lineage
from placer.store.columns import (
    NO_INDEX,
    Arrays,
    PrefixedArrays,
    add_prefix,
    collect_headings,
    encode_metadata,
    encode_text,
    find_first_occurrences,
    merge_strings,
    pack_lineages,
    pack_strings,
    unpack_strings,
)
from placer.store.manifest import (
    FORMAT_VERSION,
    HistoryEvent,
    Manifest,
    MapState,
    StrandMode,
    hash_json,
)
from placer.store.reference import Reference
from placer.store.snapshot import Snapshot
from placer.store.transaction import WriteTransaction

RowIndices = NDArray[np.intp]

_NO_SEQUENCES = Sequences.from_bytes([])


@dataclass(frozen=True)
class RecordBatch:
    """Records to be written to a database, as columns."""

    ids: list[str]
    texts: Sequences
    """Each record's metadata, as written by ``encode_metadata``."""
    lineages: list[Lineage]
    lineage_indices: NDArray[np.int32]
    """Each record's index in ``lineages``."""
    sequences: Sequences
    replaced_rows: RowIndices | None = None
    """For relabelling: the stored row whose sequence each record keeps. ``sequences`` is empty."""

    @classmethod
    def from_genomes(
        cls,
        genomes: Sequence[Genome] = (),
        sequences: Sequences = _NO_SEQUENCES,
        replaced_rows: RowIndices | None = None,
    ) -> RecordBatch:
        """Return a batch with the ids and labels of ``genomes``, and the given ``sequences``."""
        index_by_lineage: dict[Lineage, int] = {}
        lineage_indices = np.array(
            [
                index_by_lineage.setdefault(genome.lineage, len(index_by_lineage))
                for genome in genomes
            ],
            np.int32,
        )
        texts = Sequences.from_bytes([encode_metadata(genome) for genome in genomes])
        return cls(
            [genome.id for genome in genomes],
            texts,
            list(index_by_lineage),
            lineage_indices,
            sequences,
            replaced_rows,
        )


class Revision(NamedTuple):
    """The staged records of a new version, and their relation to the previous version."""

    reference: Reference
    """The staged database, without the classifier's arrays."""
    previous_rows: RowIndices
    """Each row's index in the previous version, or NO_INDEX for a new record."""
    lineages: list[Lineage]
    lineage_indices: NDArray[np.int32]


def create_empty_reference(
    directory: Path, k: int = 9, strand: StrandMode = "auto", with_map: bool = True
) -> Reference:
    """Return an in-memory database without records, which a build uses as its previous version."""
    state: MapState = "no genomes" if with_map else "off"
    snapshot = Snapshot(directory, Manifest("", k, strand, counts={"genomes": 0}, map=state), {})
    no_rows = np.zeros(0, np.int32)
    snapshot.loaded_arrays.update(pack_lineages([], no_rows), slots=no_rows, genome_rows=no_rows)
    snapshot.loaded_arrays["flipped"] = no_rows.astype(np.bool_)
    for name in ("sequences", "texts", "excluded"):
        snapshot.loaded_arrays.update(pack_strings(name, _NO_SEQUENCES))
    return Reference(snapshot)


def store_records(
    transaction: WriteTransaction,
    old: Reference,
    new: RecordBatch,
    *,
    event: HistoryEvent | None,
    removed_rows: Sequence[int] = (),
    excluded: Sequence[str] | None = None,
    compact: bool = False,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Revision:
    """Stage ``old`` without ``removed_rows`` and with ``new``. No distance is computed.

    ``event`` is appended to the history, and ``excluded`` replaces the exclusion list if given. The
    map is kept if its genomes are unchanged. With ``compact``, removed sequences are erased,
    and so are their names in the history.
    """
    replaced_rows = (
        np.full(len(new.ids), NO_INDEX) if new.replaced_rows is None else new.replaced_rows
    )
    retained_rows = np.setdiff1d(
        np.arange(len(old)), np.append(np.array(removed_rows, np.intp), replaced_rows)
    )
    ids = [*old.ids, *new.ids]
    unsorted_indices = [*retained_rows.tolist(), *range(len(old), len(ids))]
    indices = np.array(sorted(unsorted_indices, key=ids.__getitem__), np.intp)
    previous_rows = np.append(np.arange(len(old)), replaced_rows)[indices]

    sequence_indices = np.where(previous_rows == NO_INDEX, indices, previous_rows)
    sequences = merge_strings(
        old.sequences, new.sequences, sequence_indices, transaction.write_temporary_array, compact
    )
    texts = merge_strings(old.texts, new.texts, indices, transaction.write_temporary_array, compact)
    lineages, lineage_indices = _merge_lineages(old, new, indices)
    digests = np.append(_load_digests(old), _compute_digests(new, old), axis=0)[indices]
    excluded_ids = [
        encode_text(id) for id in sorted(set(old.excluded if excluded is None else excluded))
    ]
    genome_rows = np.flatnonzero(sequences.lengths >= BARCODE_LIMIT_BASES)
    progress("Matching strands", 0, None)
    flipped, sketches = _choose_strands(
        old,
        sequences,
        previous_rows,
        genome_rows,
        transaction.write_temporary_array,
        compact,
        threads,
    )
    map_state, map_arrays = _select_reusable_map_arrays(old, previous_rows, flipped, genome_rows)
    old_manifest = old.snapshot.manifest
    arrays = {
        **pack_strings("sequences", sequences),
        **pack_strings("texts", texts),
        **pack_strings("excluded", Sequences.from_bytes(excluded_ids)),
        **pack_lineages(lineages, lineage_indices),
        **sketches,
        **map_arrays,
        "digests": digests,
        "flipped": flipped,
        "genome_rows": genome_rows,
    }
    counts = {
        "genomes": len(indices),
        "barcodes": len(indices) - len(genome_rows),
        "letters": int(sequences.lengths.sum()),
        "unlabelled": int(np.sum(arrays["leaves"] == NO_INDEX)),
        "turned": int(flipped.sum()),
        "excluded": len(excluded_ids),
        "landmarks": len(arrays.get("landmarks.rows", ())),
    }
    history = [*old_manifest.history, *([event] if event else [])]
    manifest = replace(
        old_manifest if map_state == "ready" else Manifest(k=old.k, strand=old.strand),
        version=hash_json([old.k, old.strand, xxh3_64_hexdigest(digests.data)])[:12],
        format_version=FORMAT_VERSION,
        scheme={},
        counts=counts,
        taxa={
            rank: int(np.sum(arrays["nodes.ranks"] == index)) for index, rank in enumerate(RANKS)
        },
        headings=collect_headings(texts),
        map=map_state,
        history=erase_removed_names(history, len(indices)) if compact else history,
    )
    return Revision(
        Reference(transaction.stage_version(manifest, arrays)),
        previous_rows,
        lineages,
        lineage_indices,
    )


def derive_revision_arrays(
    transaction: WriteTransaction,
    old: Reference,
    revision: Revision,
    *,
    from_scratch: bool = False,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Arrays:
    """Return the classifier's arrays for ``revision``.

    Those of ``old`` are updated incrementally, unless they are stale or ``from_scratch`` is set.
    """
    new, previous_rows, lineages, lineage_indices = revision
    is_incremental = old.snapshot.manifest.scheme == get_scheme_versions() and not from_scratch
    previous = PrefixedArrays(old.arrays, "classifier"), previous_rows
    return derive_classifier_arrays(
        new.sequences,
        new.ids,
        lineages,
        lineage_indices,
        previous=previous if is_incremental else None,
        array_writer=transaction.write_temporary_array,
        threads=threads,
        progress=progress,
    )


def store_classifier(
    transaction: WriteTransaction, reference: Reference, arrays: Arrays
) -> Reference:
    """Stage and return ``reference`` with ``arrays`` as its classifier's arrays."""
    manifest = replace(reference.snapshot.manifest, scheme=get_scheme_versions())
    return Reference(
        transaction.stage_version(
            manifest, {**reference.arrays, **add_prefix("classifier", arrays)}
        )
    )


def _merge_lineages(
    old: Reference, new: RecordBatch, indices: RowIndices
) -> tuple[list[Lineage], NDArray[np.int32]]:
    """Return the distinct lineages by first occurrence, and each row's index into that list.

    The rows are those at ``indices`` of the concatenation of ``old`` and ``new``.
    """
    lineages, lineage_indices = old.get_distinct_lineages()
    index_by_lineage = {lineage: index for index, lineage in enumerate(lineages)}
    renumbered = np.array(
        [index_by_lineage.setdefault(lineage, len(index_by_lineage)) for lineage in new.lineages],
        np.int32,
    )
    lineage_indices = np.append(lineage_indices, renumbered[new.lineage_indices])[indices]
    first_rows, inverse = find_first_occurrences(lineage_indices)
    lineages = list(index_by_lineage)
    return [lineages[index] for index in lineage_indices[first_rows]], inverse


def _compute_digests(records: RecordBatch, old: Reference) -> NDArray[np.uint64]:
    """Return the XXH3 hashes of each record's sequence and of its labels, shape (records, 2)."""
    sequences = (
        records.sequences
        if records.replaced_rows is None
        else old.sequences.select_rows(records.replaced_rows)
    )
    seeds = [
        xxh3_64_intdigest(encode_text("\0".join(f"{rank}\0{name}" for rank, name in lineage)))
        for lineage in records.lineages
    ]
    label_hashes = map(
        xxh3_64_intdigest,
        records.texts,
        map(seeds.__getitem__, records.lineage_indices.tolist()),
        strict=True,
    )
    hashes = map(xxh3_64_intdigest, sequences), label_hashes
    return np.stack([np.fromiter(column, np.uint64) for column in hashes], axis=1)


def _load_digests(old: Reference) -> NDArray[np.uint64]:
    """Return the ``digests`` array of ``old``, computing it for format 1."""
    if "digests" in old.arrays:
        return old.arrays["digests"]
    return _compute_digests(
        RecordBatch([], old.texts, *old.get_distinct_lineages(), old.sequences), old
    )


def _choose_strands(
    old: Reference,
    sequences: Sequences,
    previous_rows: RowIndices,
    genome_rows: RowIndices,
    array_writer: ArrayWriter,
    compact: bool,
    threads: int | None,
) -> tuple[NDArray[np.bool_], Arrays]:
    """Return which rows to reverse-complement, and the arrays that store the genomes' sketches.

    Only ``genome_rows`` are oriented; barcodes stay as deposited.
    """
    flipped = np.zeros(len(sequences), np.bool_)
    if old.strand == "as-given" or not len(genome_rows):
        return flipped, {}
    stored_sketches = _NO_SEQUENCES
    sketch_by_row = np.full(len(old) + 1, NO_INDEX)  # NO_INDEX is the extra row.
    if "sketches.main" in old.arrays:
        stored_sketches = unpack_strings(old.arrays, "sketches")
        sketch_by_row[old.genome_rows] = np.arange(len(stored_sketches))
    indices = sketch_by_row[previous_rows[genome_rows]]
    new_sketches = compute_sketches(
        sequences.select_rows(genome_rows[indices == NO_INDEX]), threads
    )
    indices[indices == NO_INDEX] = len(stored_sketches) + np.arange(len(new_sketches))
    encoded_sketches = merge_strings(
        stored_sketches,
        Sequences.from_bytes([row.tobytes() for row in new_sketches]),
        indices,
        array_writer,
        compact,
    )
    sketches = np.frombuffer(b"".join(encoded_sketches), new_sketches.dtype).reshape(
        len(encoded_sketches), -1
    )
    # The sketches are already sorted by id, so no id is needed to break ties.
    flipped[genome_rows] = choose_reversals(sketches, [""] * len(encoded_sketches))
    return flipped, pack_strings("sketches", encoded_sketches)


def _select_reusable_map_arrays(
    old: Reference, previous_rows: RowIndices, flipped: NDArray[np.bool_], genome_rows: RowIndices
) -> tuple[MapState, dict[str, NDArray[Any]]]:
    """Return the new map state, and the map arrays of ``old`` that remain valid.

    The map and landmarks remain valid only if no genome was added, removed or reoriented.
    """
    unchanged_rows = genome_rows[previous_rows[genome_rows] != NO_INDEX]
    unchanged_rows = unchanged_rows[
        old.flipped[previous_rows[unchanged_rows]] == flipped[unchanged_rows]
    ]
    slots = np.full(len(previous_rows), NO_INDEX, np.int32)
    slots[unchanged_rows] = old.arrays["slots"][previous_rows[unchanged_rows]]
    prefixes = ["images", "matrix"] if (slots != NO_INDEX).any() else []
    state = old.snapshot.manifest.map
    if state == "ready" and len(unchanged_rows) == len(genome_rows) == len(old.genome_rows):
        prefixes += ["map", "landmarks"]
    elif state != "off" and not len(genome_rows):
        state = "no genomes"
    elif state in ("ready", "no genomes"):
        state = "unfinished"
    arrays = {name: old.arrays[name] for name in old.arrays if name.partition(".")[0] in prefixes}
    return state, arrays | {"slots": slots}
