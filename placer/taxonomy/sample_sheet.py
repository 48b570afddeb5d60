"""Read a sample sheet: one specimen per row, with its file and its expected taxon."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from placer.io.files import format_path, strip_format_suffix, walk_files
from placer.io.outputs import StrPath
from placer.io.sequences import Input, join_contigs, read_genomes
from placer.io.table_schema import TAXONOMY_HEADINGS, TableSchema
from placer.io.tables import Table, format_examples, read_table
from placer.sequence.records import Columns, Genome, Lineage, Unusable
from placer.taxonomy.join import join_table, match_file_names

_FILE_HEADINGS = ("file", "filename", "filepath", "path", "fasta", "fastafile", "sequencefile")
_RAW_FILE_HEADINGS = ("fastq", "fastq1", "fastqfile", "bam", "tracefile")
_SAMPLE_ROWS = 1000
"""The rows inspected to detect a file column that has no standard heading."""
_MIN_GENOME_BASES = 5000
"""No complete mitochondrial genome is shorter."""


@dataclass(frozen=True)
class Specimen:
    """A row of a sheet with its sequence, or a sequence that has no row."""

    key: str
    """The row's voucher or sample name; without a row, the sequence's id."""
    status: Literal["found", "missing", "unusable", "unlisted"]
    genome: Genome | Unusable
    """A Genome with the row's label and other columns, or an Unusable with the failure reason."""
    line: int | None = None
    file: str = ""
    """The file name as written in the sheet."""
    expected: str = ""
    lineage: Lineage = ()
    columns: Columns = ()
    """All of the row's non-taxonomy columns, including blank ones."""
    notes: tuple[str, ...] = ()
    """Sentences that report other rows with the same key, file or sequence."""
    is_repeat: bool = False
    """Whether the duplication is probably an error. Specimens often share a barcode, but rarely a
    whole genome."""
    raw: RawRow | None = None
    """Set if the row names reads or traces."""


@dataclass(frozen=True)
class RawRow:
    """The sequence that was made from the reads or traces of one row."""

    genome: Genome | Unusable
    paths: list[str]
    """All files that were used, including mates that the row does not name."""
    note: str = ""
    mixture_share: float = 0.0
    """The share of reads of a second organism, or 0 if it is below the threshold."""


RawResolver = Callable[[Table, int, StrPath, Iterable[str]], dict[int, RawRow]]
"""Maps a table, its file column, its path and the input files to the raw rows by index."""


def read_sheet(
    sheet: StrPath,
    inputs: Iterable[Input] = (),
    *,
    per_file: bool = False,
    resolve_raw: RawResolver | None = None,
) -> list[Specimen]:
    """Return a specimen for each row of ``sheet``, then one for each sequence that has no row.

    A row names either a file, which is one genome however many contigs it has, or a record. Files
    are looked up in ``inputs``, then relative to the sheet's directory. ``per_file`` reads each of
    ``inputs`` as one genome. ``resolve_raw`` supplies the rows that name reads or traces.
    """
    table = read_table(sheet, TAXONOMY_HEADINGS)
    inputs = list(inputs)
    items = list(read_genomes(inputs, per_file=per_file))
    column = _find_file_column(table)
    raw_rows: dict[int, RawRow] = {}
    if column is not None:
        if resolve_raw:
            raw_rows = resolve_raw(table, column, sheet, [item.source for item in items])
        raw_paths = {Path(path).resolve() for raw in raw_rows.values() for path in raw.paths}
        items = [
            item for item in items if not raw_paths or Path(item.source).resolve() not in raw_paths
        ]
        names = [name for row, name in enumerate(table.get_ids(column)) if row not in raw_rows]
        items += _read_adjacent_files(Path(sheet), names, items, recursive=not inputs)
    indices_by_row, column, by_file = _match_rows(table, column, items)
    schema = TableSchema(table, [column])
    key_candidates = [
        index for index in (*table.find_id_columns(), 0) if index in schema.extra_columns
    ]
    key_column = key_candidates[0] if by_file and key_candidates else column
    if by_file and key_column != column:
        indices_by_row = _split_shared_files(table.get_ids(key_column), indices_by_row, items)
    for row, raw in raw_rows.items():
        indices_by_row[row] = [len(items)]
        items.append(raw.genome)
    schema = TableSchema(table, [column, key_column])
    specimens = [
        _build_specimen(
            schema,
            row,
            table.rows[row][key_column],
            name,
            by_file,
            [items[index] for index in item_indices],
        )
        for row, (name, item_indices) in enumerate(
            zip(table.get_ids(column), indices_by_row, strict=True)
        )
    ]
    for row, raw in raw_rows.items():
        specimens[row] = replace(specimens[row], raw=raw)
    matched_indices = {index for item_indices in indices_by_row for index in item_indices}
    unlisted = [
        Specimen(item.id, "unlisted", item)
        for index, item in enumerate(items)
        if index not in matched_indices
    ]
    return _annotate_duplicates(specimens + unlisted)


def has_file_column(table: Table) -> bool:
    """Return whether ``table`` has a column of sequence file names."""
    return _find_file_column(table) is not None


def _find_file_column(table: Table) -> int | None:
    """Return the column with a file heading, else the first of mostly file names, else None."""
    if (column := table.find_column(*_FILE_HEADINGS)) is not None:
        return column
    for column, cells in enumerate(zip(*table.rows[:_SAMPLE_ROWS], strict=True)):
        if 2 * sum(strip_format_suffix(cell) != cell for cell in cells) > sum(map(bool, cells)):
            return column
    return table.find_column(*_RAW_FILE_HEADINGS)


def _read_adjacent_files(
    sheet: Path, names: list[str], items: list[Genome | Unusable], recursive: bool
) -> list[Genome | Unusable]:
    """Return the records of the files in ``names`` that are not yet among ``items``.

    Paths are relative to the directory of ``sheet``. ``recursive`` also searches its
    subdirectories.
    """
    matched = match_file_names(names, {item.source for item in items})
    missing_paths = {name: sheet.parent / name.replace("\\", "/") for name in names if name}
    missing_paths = {name: path for name, path in missing_paths.items() if name not in matched}
    paths = {path: name for name, path in missing_paths.items() if os.path.lexists(path)}
    if recursive and len(paths) < len(missing_paths):
        path_by_source = {
            format_path(path): path for path in walk_files(sheet.parent) if path != sheet
        }
        sources_by_name = match_file_names(
            [n for n, path in missing_paths.items() if path not in paths], path_by_source
        )
        paths |= {
            path_by_source[source]: name
            for name, sources in sources_by_name.items()
            for source in sources
        }
    row_counts = Counter(names)
    return [
        item
        for path, name in paths.items()
        for item in read_genomes(path, per_file=row_counts[name] == 1)
    ]


def _match_rows(
    table: Table, column: int | None, items: list[Genome | Unusable]
) -> tuple[list[list[int]], int, bool]:
    """Return each row's indices in ``items``, the join column, and whether it holds file names.

    ``column`` is the file column; if it is None, rows are matched by record id.
    """
    indices_by_key = defaultdict(list)
    if column is not None:
        for index, item in enumerate(items):
            indices_by_key[item.source].append(index)
        names = table.get_ids(column)
        sources_by_name = match_file_names(names, indices_by_key)
        rows = [
            [index for source in sources_by_name.get(name, ()) for index in indices_by_key[source]]
            for name in names
        ]
        return rows, column, True
    placeholders = [
        item if isinstance(item, Genome) else Genome(item.id, b"", source=item.source)
        for item in items
    ]
    join = join_table(table, placeholders, excluded_columns=TableSchema(table).taxonomy_columns)
    for index, row in enumerate(join.rows):
        indices_by_key[join.keys[row] if row is not None else ""].append(index)
    return [indices_by_key[key] if key else [] for key in join.keys], join.column, False


def _split_shared_files(
    keys: list[str], indices_by_row: list[list[int]], items: list[Genome | Unusable]
) -> list[list[int]]:
    """Return ``indices_by_row``, narrowing rows that share a multi-record file to one record each.

    A row gets the record whose id is its entry in ``keys``. If there is none, an Unusable is
    appended to ``items``.
    """
    row_counts = Counter(item_indices[0] for item_indices in indices_by_row if item_indices)
    indices_by_record = defaultdict(list)
    for index, item in enumerate(items):
        indices_by_record[item.source, item.id].append(index)
    shared_files = {
        item_indices[0]
        for key, item_indices in zip(keys, indices_by_row, strict=True)
        if item_indices[1:]
        and row_counts[item_indices[0]] > 1
        and (items[item_indices[0]].source, key) in indices_by_record
    }
    split_indices = list(indices_by_row)
    for row, (key, item_indices) in enumerate(zip(keys, indices_by_row, strict=True)):
        if item_indices and item_indices[0] in shared_files:
            source = items[item_indices[0]].source
            split_indices[row] = indices_by_record.get((source, key)) or [len(items)]
            if (source, key) not in indices_by_record:
                items.append(Unusable(key, f"Its file holds no record {key!r}.", source))
    return split_indices


def _build_specimen(
    schema: TableSchema,
    row: int,
    key: str,
    name: str,
    by_file: bool,
    items: list[Genome | Unusable],
) -> Specimen:
    """Return the specimen of table ``row``, whose file or record ``name`` matched ``items``."""
    organism, lineage, taxid = schema.get_annotation(row)
    cells, line = schema.table.rows[row], schema.table.line_numbers[row]
    key = key or name or f"line {line}"
    genome = _select_genome(key, name, by_file, items)
    if isinstance(genome, Genome):
        genome = replace(genome, extra=schema.get_extra(row))
        if lineage:
            genome = replace(genome, organism=organism, lineage=lineage, taxid=taxid)
    return Specimen(
        key,
        "found" if isinstance(genome, Genome) else "unusable" if items else "missing",
        genome,
        line,
        name if by_file else "",
        organism or (lineage[-1].name if lineage else ""),
        lineage,
        tuple(
            (title or f"column {column + 1}", cells[column])
            for column, title in enumerate(schema.table.titles)
            if column not in schema.taxonomy_columns and column != schema.sequence_column
        ),
    )


def _select_genome(
    key: str, name: str, by_file: bool, items: list[Genome | Unusable]
) -> Genome | Unusable:
    """Return the genome that ``items`` form, or an Unusable with id ``key`` and the reason.

    Several records of one file are joined as contigs. ``name`` is the row's file name if
    ``by_file`` is set, else its record id.
    """
    kind = "file" if by_file else "sequence"
    if not items:
        cause = f"No {kind} {name!r} was found" if name else f"The row names no {kind}"
        return Unusable(key, f"{cause}. Check the row, and the files that were given.", name)
    sources = list(dict.fromkeys(item.source for item in items))
    genomes = [item for item in items if isinstance(item, Genome)]
    if len(genomes) < len(items):
        return next(item for item in items if isinstance(item, Unusable))
    if len({genome.sequence for genome in genomes}) == 1:
        return genomes[0]
    if len(sources) > 1 or len({genome.id for genome in genomes}) < len(genomes):
        cause = f"{name!r} names {len(genomes)} different sequences, in {format_examples(sources)}"
        return Unusable(key, f"{cause}. Give the row the path of one file.", name)
    return join_contigs(genomes, strip_format_suffix(Path(sources[0]).name), sources[0])


def _annotate_duplicates(specimens: list[Specimen]) -> list[Specimen]:
    """Return ``specimens`` with ``notes`` and ``is_repeat`` set for repeated keys or sequences."""
    key_counts = Counter(specimen.key for specimen in specimens if specimen.line)
    specimens_by_sequence = defaultdict(list)
    for specimen in specimens:
        if isinstance(specimen.genome, Genome):
            specimens_by_sequence[specimen.genome.sequence].append(specimen)

    def annotate_specimen(specimen: Specimen) -> Specimen:
        genome, notes = specimen.genome, []
        if specimen.line and key_counts[specimen.key] > 1:
            notes.append(f"{key_counts[specimen.key]} rows have the name {specimen.key}.")
        sequence = genome.sequence if isinstance(genome, Genome) else b""
        duplicates = [
            duplicate
            for duplicate in specimens_by_sequence[sequence][:5]
            if duplicate is not specimen
        ]
        location = genome.source, genome.position
        same_record_keys = [
            duplicate.key
            for duplicate in duplicates
            if (duplicate.genome.source, duplicate.genome.position) == location
        ]
        is_repeat = bool(
            notes or same_record_keys or (duplicates and len(sequence) >= _MIN_GENOME_BASES)
        )
        if same_record_keys:
            notes.append(f"Its file or record is also that of {format_examples(same_record_keys)}.")
        elif duplicates:
            keys = [duplicate.key for duplicate in duplicates]
            notes.append(f"Its sequence is the same as that of {format_examples(keys)}.")
        return replace(specimen, notes=tuple(notes), is_repeat=is_repeat)

    return list(map(annotate_specimen, specimens))
