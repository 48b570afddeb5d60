"""Read the inputs of an audit: labelled sequences, or the rows of a sample sheet."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from placer.errors import InputError, UsageError
from placer.io.files import format_path, strip_format_suffix
from placer.io.outputs import StrPath
from placer.io.python_inputs import iter_inputs
from placer.io.sequences import Input, read_genomes, resolve_traces
from placer.io.table_schema import TAXONOMY_HEADINGS
from placer.io.tables import format_examples, read_table
from placer.sequence.records import Genome, Unusable
from placer.taxonomy.assign import TaxonomyPaths, assign_labels
from placer.taxonomy.sample_sheet import RawResolver, Specimen, has_file_column, read_sheet
from placer.taxonomy.taxdump import is_taxdump

logger = logging.getLogger(__name__)

_TABLE_SUFFIX_PATTERN = re.compile(r"(?i)\.(?:[ct]sv|tab|txt|xls[xmb]?|ods)(?:\.gz)?$")
_SHEET_HEADING_PATTERN = re.compile(r"voucher|expected|catalog|well|plate")

InputRecord = Genome | Unusable


def read_specimens(
    inputs: Input | Iterable[Input] | None,
    taxonomy: TaxonomyPaths,
    per_file: bool,
    resolve_raw: RawResolver | None = None,
) -> list[Specimen]:
    """Return one specimen for each row of a sample sheet, and for each sequence without a row.

    The sheet is the first table among ``inputs`` that contains no sequences, or else the first
    table of ``taxonomy``. Further tables supply lineages. ``per_file`` reads each file as one
    genome. ``resolve_raw`` supplies the rows that name reads or traces.
    """
    input_list = list(iter_inputs(inputs))
    tables = [taxonomy] if isinstance(taxonomy, str | os.PathLike) else list(taxonomy or ())
    records: list[InputRecord] = []
    sheets: list[StrPath] = []
    for entry in input_list:
        parsed_records = list(read_genomes(entry, per_file=per_file))
        if not isinstance(entry, InputRecord) and _is_sheet(entry, parsed_records):
            sheets.append(entry)
        else:
            records += parsed_records
    records = list(resolve_traces(records, pair=not per_file))  # each entry was read separately
    has_only_sheets = len(sheets) == len(input_list)
    lineage_tables = [table for table in tables if is_taxdump(table)]
    sheets += [table for table in tables if table not in lineage_tables]
    if has_only_sheets and not sheets and lineage_tables:
        raise UsageError("A taxdump labels a batch: name the batch's sequence files too.")
    if not sheets:
        return _make_specimens_without_sheet(records, tables)
    sheet, lineage_tables = sheets[0], sheets[1:] + lineage_tables
    specimens = (
        _read_sheet_with_directory(sheet, per_file, resolve_raw)
        if has_only_sheets
        else _read_sheet_for_records(sheet, records, resolve_raw)
    )
    if specimens is None:
        return _make_specimens_without_sheet(records, [sheet, *lineage_tables])
    genomes = [specimen.genome for specimen in specimens if isinstance(specimen.genome, Genome)]
    labelled_genomes = iter(assign_labels(genomes, lineage_tables) if lineage_tables else genomes)
    unlisted_note = f"{Path(format_path(sheet)).name} has no row for it."
    return [
        replace(
            specimen,
            genome=next(labelled_genomes)
            if isinstance(specimen.genome, Genome)
            else specimen.genome,
            notes=specimen.notes if specimen.line else (unlisted_note, *specimen.notes),
        )
        for specimen in specimens
    ]


def _is_sheet(path: StrPath, parsed_records: list[InputRecord]) -> bool:
    """Return whether ``path`` is a readable table, given the ``parsed_records`` read from it."""
    if not _TABLE_SUFFIX_PATTERN.search(os.fspath(path)) or any(
        isinstance(record, Genome) for record in parsed_records
    ):
        return False
    try:
        read_table(path, TAXONOMY_HEADINGS)
    except InputError:
        return False
    return (
        len(parsed_records) == 1
        and isinstance(parsed_records[0], Unusable)
        and parsed_records[0].unreadable
    )


def _make_specimens_without_sheet(
    records: list[InputRecord], tables: list[StrPath]
) -> list[Specimen]:
    """Return one specimen for each of ``records``, labelled from the lineage ``tables``."""
    labelled_genomes = iter(
        assign_labels([record for record in records if isinstance(record, Genome)], tables)
    )
    records = [
        next(labelled_genomes) if isinstance(record, Genome) else record for record in records
    ]
    return [
        Specimen(record.id, "found", record, columns=record.extra)
        if isinstance(record, Genome)
        else Specimen(record.id, "unusable", record)
        for record in records
    ]


def _read_sheet_for_records(
    sheet: StrPath, records: list[InputRecord], resolve_raw: RawResolver | None
) -> list[Specimen] | None:
    """Join the rows of ``sheet`` to ``records``, or return None if it is a table of lineages.

    A table of lineages may list far more ids than the batch has, or list species.
    """
    table = read_table(sheet, TAXONOMY_HEADINGS)
    if has_file_column(table):
        return read_sheet(sheet, records, resolve_raw=resolve_raw)
    if (
        len({record.id for record in records})
        < len({(record.id, record.source) for record in records}) / 2
    ):
        return None  # the files reuse the same contig ids
    specimens = read_sheet(sheet, records)
    missing_keys = [specimen.key for specimen in specimens if specimen.status == "missing"]
    if len(missing_keys) == len(table.rows):
        return None
    if 2 * len(missing_keys) <= len(table.rows) or any(
        map(_SHEET_HEADING_PATTERN.match, table.headings)
    ):
        return specimens
    logger.info(
        "%d of the %d rows of %s name no sequence of the batch (%s), so it is read as a table of "
        "lineages. To get a result for every row, name the id column 'voucher'.",
        len(missing_keys),
        len(table.rows),
        format_path(sheet),
        format_examples(missing_keys),
    )
    return None


def _read_sheet_with_directory(
    sheet: StrPath, per_file: bool, resolve_raw: RawResolver | None
) -> list[Specimen]:
    """Return the rows of ``sheet``, and the unlisted sequences in the directory of its files."""
    sheet_directory = Path(sheet).parent
    is_keyed_by_file = has_file_column(read_table(sheet, TAXONOMY_HEADINGS))
    specimens = read_sheet(
        sheet,
        () if is_keyed_by_file else [sheet_directory],
        per_file=per_file,
        resolve_raw=resolve_raw,
    )
    rows = [specimen for specimen in specimens if specimen.line]
    if not is_keyed_by_file and all(specimen.status == "missing" for specimen in rows):
        raise UsageError(
            f"{format_path(sheet)} has no column of file names, and names no sequence in its "
            "directory. Name the batch's sequence files too."
        )
    if is_keyed_by_file:
        listed_paths = {
            Path(path).resolve()
            for specimen in rows
            if specimen.status != "missing"
            for path in (specimen.raw.paths if specimen.raw else [specimen.genome.source])
        }
        directories = [
            path.parent for path in listed_paths if path.is_relative_to(sheet_directory.resolve())
        ]
        common_directories = (
            [Path(os.path.commonpath(directories)).relative_to(sheet_directory.resolve())]
            if directories
            else []
        )
        directory_records = read_genomes(
            [sheet_directory / directory for directory in common_directories], per_file=True
        )
        specimens = rows + [
            Specimen(record.id, "unlisted", record)
            for record in directory_records
            if Path(record.source).resolve() not in listed_paths
        ]
    return [
        specimen for specimen in specimens if specimen.line or _is_sequence_input(specimen.genome)
    ]


def _is_sequence_input(record: InputRecord) -> bool:
    """Return whether ``record`` is from a sequence file, unlike a document or an earlier result."""
    source = record.source
    return isinstance(record, Genome) or (
        strip_format_suffix(source) != source and not _TABLE_SUFFIX_PATTERN.search(source)
    )
