"""Read the input records of a write, and record the outcome of each."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from placer.builder.change import summarize_names
from placer.builder.record_stage import RecordBatch
from placer.classify.bacterial_coi import is_bacterial_barcode, is_prokaryote_lineage
from placer.errors import InputError
from placer.io import limits
from placer.io.escaping import write_row
from placer.io.identifiers import match_ids
from placer.io.outputs import StrPath, open_text_output
from placer.io.sequences import Input, read_genomes
from placer.progress import Progress, ignore_progress
from placer.sequence.collection import ArrayWriter
from placer.sequence.encoding import count_unambiguous_bases
from placer.sequence.records import Genome, Unusable
from placer.store.columns import write_strings
from placer.store.reference import Reference
from placer.taxonomy.assign import TaxonomyPaths, assign_labels
from placer.taxonomy.selection import TaxonFilter

Outcome = tuple[str, str]
"""A record's status ("kept", "merged" or "dropped") and the reason, as the ledger shows them."""


@dataclass
class IngestResult:
    """The new records, and the outcome of every input record."""

    records: RecordBatch = field(default_factory=RecordBatch.from_genomes)
    skipped: list[Unusable] = field(default_factory=list)
    change_fields: dict[str, list[str]] = field(default_factory=dict)
    """Lists of ids or notes, keyed by the name of a field of Change."""
    record_sources: list[tuple[str, int, str]] = field(default_factory=list)
    """Each input record's file, position in that file and id, in input order."""
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """Keyed by index in ``record_sources``. Records kept without comment have no entry."""

    def append_to_field(self, field_name: str, value: str) -> None:
        self.change_fields.setdefault(field_name, []).append(value)

    def get_change_fields(self) -> dict[str, Any]:
        """Return the keyword arguments of Change that describe the input."""
        fields = {name: tuple(values) for name, values in self.change_fields.items()}
        return {**fields, "added": tuple(sorted(self.records.ids)), "skipped": tuple(self.skipped)}

    def write_ledger(self, path: StrPath, reoriented_ids: Iterable[str]) -> None:
        """Write a TSV file to ``path`` with one row per input record, noting ``reoriented_ids``."""
        reoriented_ids = set(reoriented_ids)
        with open_text_output(path) as stream:
            write_row(stream, ["id", "outcome", "reason", "file", "record"])
            for index, (source, position, id) in enumerate(self.record_sources):
                outcome, reason = self.outcomes.get(index, ("kept", ""))
                if outcome == "kept" and id in reoriented_ids:
                    reason = (
                        f"{reason} Reverse-complemented to the strand of its relatives.".lstrip()
                    )
                write_row(stream, [id, outcome, reason, source, position])


def ingest_records(
    inputs: Iterable[Input],
    taxonomy: TaxonomyPaths,
    old: Reference,
    array_writer: ArrayWriter,
    *,
    excluded: Sequence[str] = (),
    per_file: bool = False,
    taxon_filter: TaxonFilter | None = None,
    progress: Progress = ignore_progress,
) -> IngestResult:
    """Read ``inputs``, label them from ``taxonomy``, and return the records that ``old`` lacks.

    Sequences are written by ``array_writer``. Ids in ``excluded`` are dropped. With ``per_file``,
    each file is one genome. Records outside ``taxon_filter`` are left out. Raises InputError
    if two different sequences share an id.
    """
    result, input_indices = IngestResult(), []
    genomes: list[Genome] = []  # Each ``sequence`` is replaced by its hash.
    # A table may change any label, so with one the records are selected after they are labelled.
    select = taxon_filter.accepts_lineage if taxon_filter and not taxonomy else None

    def iter_sequences() -> Iterator[bytes]:
        records = read_genomes(inputs, per_file=per_file, select=select)
        if select:
            records = (r for r in records if isinstance(r, Unusable) or select(r.lineage))
        for input_index, record in enumerate(map(_reject_if_short, records)):
            if input_index % 256 == 0:
                progress("Reading sequences", input_index, None)
            result.record_sources.append((record.source, record.position, record.id))
            if isinstance(record, Unusable):
                result.skipped.append(record)
                result.outcomes[input_index] = "dropped", record.reason
            else:
                input_indices.append(input_index)
                genomes.append(replace(record, sequence=xxh3_128_digest(record.sequence)))
                yield record.sequence

    sequences = write_strings(iter_sequences(), array_writer)
    if taxon_filter and select and not any(record.unreadable for record in result.skipped):
        taxon_filter.require_all_seen()
    if not genomes:
        reasons = "".join(f"\n  {describe_unusable(unusable)}" for unusable in result.skipped[:10])
        raise InputError(f"The input holds no usable genome, so nothing was changed.{reasons}")
    progress("Reading labels", 0, None)
    excluded_indices = _find_excluded_indices(genomes, excluded)
    genomes = assign_labels(genomes, taxonomy)
    excluded_indices |= _find_excluded_indices(genomes, excluded)
    outcomes: dict[int, Outcome] = {}
    if taxon_filter and taxonomy:
        outcomes = {
            index: ("dropped", "It belongs to none of the taxa that were selected.")
            for index, genome in enumerate(genomes)
            if not taxon_filter.accepts_lineage(genome.lineage)
        }
        taxon_filter.require_all_seen()
    for index in sorted(excluded_indices):
        outcomes[index] = "dropped", "It is on the list of excluded records."
        result.append_to_field("excluded", genomes[index].id)
    kept_indices = _drop_stored_records(
        _deduplicate_records(genomes, result, outcomes), genomes, old, result, outcomes
    )
    for index in kept_indices:
        _record_notes(index, genomes[index], sequences[index], result, outcomes)
    for index, (input_index, genome) in enumerate(zip(input_indices, genomes, strict=True)):
        if index in outcomes:
            result.outcomes[input_index] = outcomes[index]
        if genome.id != result.record_sources[input_index][2]:
            result.record_sources[input_index] = genome.source, genome.position, genome.id
    kept_sequences = sequences.select_rows(np.array(kept_indices, np.intp))
    result.records = RecordBatch.from_genomes(
        [genomes[index] for index in kept_indices], kept_sequences
    )
    return result


def _reject_if_short(record: Genome | Unusable) -> Genome | Unusable:
    """Return ``record``, or an Unusable if it has too few unambiguous bases."""
    if isinstance(record, Unusable):
        return record
    base_count = count_unambiguous_bases(record.sequence, limits.MIN_SEQUENCE_BASES)
    if base_count >= limits.MIN_SEQUENCE_BASES:
        return record
    reason = (
        f"Too short: {base_count} bases of A, C, G or T, "
        f"and {limits.MIN_SEQUENCE_BASES} are needed."
    )
    return Unusable(record.id, reason, record.source, record.position)


def _find_excluded_indices(genomes: list[Genome], excluded_ids: Sequence[str]) -> set[int]:
    """Return the indices of the ``genomes`` whose ids match ``excluded_ids``."""
    matches = match_ids([genome.id for genome in genomes], excluded_ids) if excluded_ids else []
    return {index for index, match in enumerate(matches) if match is not None}


def _deduplicate_records(
    genomes: list[Genome], result: IngestResult, outcomes: dict[int, Outcome]
) -> list[int]:
    """Return the index of the most fully labelled record for each id, whatever the input order.

    Records that already have an entry in ``outcomes`` are ignored; duplicates are given one.
    """
    index_by_id: dict[str, int] = {}
    duplicate_indices = []
    for index, genome in enumerate(genomes):
        if index in outcomes or (first := index_by_id.setdefault(genome.id, index)) == index:
            continue
        if genomes[first].sequence != genome.sequence:
            raise InputError(
                f"Two different sequences have the id {genome.id}: "
                f"{_format_location(genomes[first])} and {_format_location(genome)}. "
                "Rename one or, if each file is one genome, use --per-file."
            )
        index_by_id[genome.id], duplicate_index = sorted(
            (first, index), key=lambda index: _rank_label_detail(genomes[index])
        )
        duplicate_indices.append(duplicate_index)
        result.append_to_field("repeated", genome.id)
    for index in duplicate_indices:
        kept = genomes[index_by_id[genomes[index].id]]
        outcomes[index] = "merged", f"The same id and sequence as {_format_location(kept)}."
    return list(index_by_id.values())


def _rank_label_detail(genome: Genome) -> tuple[int, int, int, str]:
    """Return a sort key that puts the most fully labelled record first."""
    labels = genome.lineage, genome.organism, genome.extra, genome.taxid
    return -len(genome.lineage), -len(genome.organism), -len(genome.extra), repr(labels)


def _drop_stored_records(
    indices: list[int],
    genomes: list[Genome],
    old: Reference,
    result: IngestResult,
    outcomes: dict[int, Outcome],
) -> list[int]:
    """Return the ``indices`` of ``genomes`` that ``old`` lacks; add the others to ``outcomes``."""
    if not len(old):
        return indices
    rows = match_ids([genomes[index].id for index in indices], list(old.ids))
    for index, row in zip(indices, rows, strict=True):
        genome, stored = genomes[index], None if row is None else old.genome(row)
        if stored and xxh3_128_digest(stored.sequence) == genome.sequence:
            reason = f"Already in the database as {stored.id}"
            result.append_to_field("present", genome.id)
            if genome.lineage not in ((), stored.lineage):
                reason += ", with other labels, which 'placer relabel' changes"
                result.append_to_field("labelled_otherwise", genome.id)
            outcomes[index] = "merged", f"{reason}."
        elif stored and stored.id == genome.id:
            raise InputError(
                f"{genome.id} ({_format_location(genome)}) differs from the database's "
                "sequence of that id. "
                "Rename it, or 'placer remove' the old one first. Nothing was changed."
            )
    return [index for index in indices if index not in outcomes]


def _record_notes(
    index: int, genome: Genome, sequence: bytes, result: IngestResult, outcomes: dict[int, Outcome]
) -> None:
    """Add the parser's warnings, a missing lineage and a bacterial ``sequence`` to the outputs."""
    for note in genome.notes:
        result.append_to_field("notes", f"{genome.id}: {note}")
    if not genome.lineage:
        result.append_to_field("unlabelled", genome.id)
    notes = genome.notes + ("It has no lineage.",) * (not genome.lineage)
    names = (taxon.name for taxon in genome.lineage)
    if is_bacterial_barcode(sequence) and not is_prokaryote_lineage(names):
        result.append_to_field("bacterial", genome.id)
        notes += ("It looks like bacterial COI.",)
    if notes:
        outcomes[index] = "kept", " ".join(notes)


def _format_location(record: Genome) -> str:
    return f"record {record.position} of {record.source}"


def describe_unusable(unusable: Unusable) -> str:
    """Return "ID: reason" for a skipped record."""
    has_id_prefix = unusable.reason.startswith(f"{unusable.id}:")
    return unusable.reason if has_id_prefix else f"{unusable.id}: {unusable.reason}"


def ensure_list(value: StrPath | Iterable[StrPath] | None) -> list[StrPath]:
    """Return ``value`` as a list, whether it is None, one path or id, or an iterable of them."""
    return [value] if isinstance(value, str | os.PathLike) else list(value or ())


def describe_source(inputs: Iterable[StrPath], taxonomy: TaxonomyPaths = None) -> str:
    """Return the file names of ``inputs`` and ``taxonomy`` for the history.

    Directories are omitted, because a database may be shared.
    """
    names = (
        summarize_names(map(_get_display_name, paths)) for paths in (inputs, ensure_list(taxonomy))
    )
    return " with ".join(filter(None, names))


def _get_display_name(path: StrPath) -> str:
    name = Path(path).absolute().name.encode(errors="replace").decode()
    return "standard input" if str(path) == "-" else name
