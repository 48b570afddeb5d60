"""Find the sample columns of an ASV table, and parse their read counts."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from placer.errors import InputError
from placer.io.biom import select_sequence_ids
from placer.io.count_matrix import CountMatrix, build_count_matrix
from placer.io.table_text import Row
from placer.io.tables import Table, format_examples, normalize_heading
from placer.sequence.arrays import Int64Array

logger = logging.getLogger(__name__)

_FEATURE_HEADING = re.compile(r"(asv|esv|z?otu|motu|feature|variant)(id|name|no|number)?")
"""Matches the normalized heading of the id column of an ASV table."""
_SAMPLE_HEADINGS = ("sample", "sampleid", "samplename")
_FEATURE_ID = re.compile(r"(?i)(asv|esv|z?otu|motu|uniq)[\W_]?\d+|[0-9a-f]{32}")
_TOTAL_HEADING = re.compile(
    r"(total|sum|n|num)?(of)?(read|reads|readcounts?|counts?|abundance|size)"
    r"|(grand)?totals?|sum"
)
_METADATA_HEADING = re.compile(
    r".*(length|taxid|taxonid|seqnumber|identity|percentid|confidence|bootstrap|evalue|score"
    r"|coverage|latitude|longitude)|(cluster|swarm)(id|size)|(seq|sequence)?len|bp|run|marker"
    r"|replicate|year|month|day|date|lat|lon|elev|elevation|altitude|depth|plate|well|pident|qcovs?"
    r"|(n|num)(samples|otus|asvs)|samples|occurrences?|prevalence|spread|cloud|quality|chimera|label"
)
"""Matches the numeric columns that pipelines and specimen sheets write, which are not samples."""
_COUNT = re.compile(r"\d{1,15}(?:[.,]0{1,2})?|\d(?:\.\d+)?[eE]\+?\d\d?")
_GROUPED_COUNT = re.compile(r"[1-9]\d{0,2}(?:[,'\s]\d{3}){1,4}")
_POINT_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")
"""Matches 1.234, which is a count in much of Europe and a fraction elsewhere, so is refused."""
_BLANK_CELLS = ("", "NA", "-")
_NOT_A_COUNT = -1
_MAX_TEXT_ROWS = 100
"""A column without a count in this many leading rows is text, and is not parsed further."""
_MIN_ZERO_FRACTION = 0.1
"""Most features are absent from some samples, whereas measurements are rarely 0."""
_MIN_VALID_FRACTION = 0.5
"""A column with a larger fraction of counts is a sample, so its other cells are errors."""


@lru_cache(1 << 16)
def _parse_count(cell: str) -> int:
    """Return the read count in ``cell``, 0 if it is blank, or _NOT_A_COUNT.

    >>> [_parse_count(cell) for cell in ("12.0", "1,000", "1e+05", "NA", "0.25", "1.234")]
    [12, 1000, 100000, 0, -1, -1]
    """
    if _GROUPED_COUNT.fullmatch(cell):
        return int(re.sub(r"\D", "", cell))
    if _COUNT.fullmatch(cell):
        number = float(cell.replace(",", "."))
        return int(number) if number.is_integer() and number < 2**53 else _NOT_A_COUNT
    return 0 if cell in _BLANK_CELLS else _NOT_A_COUNT


def _parse_cells(cells: Sequence[str]) -> Int64Array:
    return np.fromiter(map(_parse_count, cells), np.int64, len(cells))


def find_feature_columns(table: Table, columns: Collection[int]) -> list[int]:
    """Return those ``columns`` of ``table`` with an ASV id heading, most distinct ids first."""
    matches = [column for column in columns if _FEATURE_HEADING.fullmatch(table.headings[column])]
    return sorted(matches, key=lambda column: -len(set(table.get_ids(column))))


def drop_total_rows(table: Table) -> Table:
    """Return ``table`` without a first or last row whose first filled cell is like ``Total``."""

    def is_total(rows: list[Row]) -> bool:
        labels = (normalize_heading(cell) for row in rows for cell in row if cell)
        return bool(_TOTAL_HEADING.fullmatch(next(labels, "")))

    kept = slice(int(is_total(table.rows[:1])), len(table.rows) - is_total(table.rows[-1:]))
    return replace(table, rows=table.rows[kept], line_numbers=table.line_numbers[kept])


def is_asv_table(table: Table, columns: Collection[int], id_column: int) -> bool:
    """Return whether some ``columns`` of a ``table`` of sequences are read counts.

    A list of specimens has integer columns too, so more evidence than those is needed.
    """
    if not (counts := _parse_count_columns(table, columns)):
        return False
    zero_count = sum(row[column] == "0" for row in table.rows for column in counts)
    return (
        any(map(_FEATURE_HEADING.fullmatch, table.headings))
        or any(_TOTAL_HEADING.fullmatch(table.headings[column]) for column in counts)
        or all(map(_FEATURE_ID.fullmatch, table.get_ids(id_column)))
        or len(counts) >= len(table.titles) - 2  # only an id and a sequence remain
        or (len(counts) > 1 and zero_count >= _MIN_ZERO_FRACTION * len(counts) * len(table.rows))
    )


def _select_candidates(table: Table, columns: Collection[int]) -> list[int]:
    """Return those ``columns`` of ``table`` whose heading can be the name of a sample."""
    return [
        column
        for column in columns
        if table.titles[column]
        and table.headings[column] not in _SAMPLE_HEADINGS
        and not _METADATA_HEADING.fullmatch(table.headings[column])
        and not _FEATURE_HEADING.fullmatch(table.headings[column])
    ]


def _parse_count_columns(table: Table, columns: Collection[int]) -> dict[int, Int64Array]:
    """Return the parsed cells of those ``columns`` of ``table`` that are mostly counts."""
    counts: dict[int, Int64Array] = {}
    filled_columns = []
    for column in _select_candidates(table, columns):
        cells = list(map(itemgetter(column), table.rows))
        if _parse_cells(cells[:_MAX_TEXT_ROWS]).max(initial=_NOT_A_COUNT) < 0:
            continue
        values = _parse_cells(cells)
        if not (filled_count := len(cells) - sum(map(cells.count, _BLANK_CELLS))):
            counts[column] = values
        elif _is_count_column([cells[row] for row in np.flatnonzero(values < 0)], filled_count):
            counts[column] = values
            filled_columns.append(column)
    # A blank column is an empty sample only if it is between other samples.
    block = range(filled_columns[0], filled_columns[-1] + 1) if filled_columns else ()
    return {column: values for column, values in counts.items() if column in block}


def _is_count_column(invalid_cells: list[str], filled_count: int) -> bool:
    """Return whether a column is a sample, given the ``invalid_cells`` among its filled ones."""
    return len(invalid_cells) < (1 - _MIN_VALID_FRACTION) * filled_count or (
        len(invalid_cells) < filled_count
        and all(map(_POINT_GROUPED_NUMBER.fullmatch, invalid_cells))
    )


def parse_feature_rows(
    table: Table, columns: Collection[int], feature_ids: Sequence[str], sequences: Sequence[str]
) -> CountMatrix | None:
    """Return the counts in those ``columns`` of ``table`` that are samples, or None if none is.

    ``feature_ids`` and ``sequences`` have one item for each row. Raise InputError for an invalid
    count.
    """
    if not (counts := _parse_count_columns(table, columns)):
        return None
    block = range(min(counts), max(counts) + 1)
    for column in _select_candidates(table, columns):
        if column in block:
            _check_column(table, column, counts.get(column))
    samples = _drop_totals(table, counts)
    names = [table.titles[column] for column in samples]
    cells_by_row: Any = np.stack([counts.pop(column) for column in samples], axis=1)
    name_column = table.find_column(*_SAMPLE_HEADINGS)
    if name_column is not None and _TOTAL_HEADING.fullmatch(table.headings[samples[0]]):
        # The long layout has a row for each feature in each sample.
        index_by_name: dict[str, int] = {}
        indices = [
            index_by_name.setdefault(n, len(index_by_name)) for n in table.get_ids(name_column)
        ]
        names = list(index_by_name)
        cells_by_row = cells_by_row[:, 0], (np.arange(len(indices)), indices)
    logger.info("Counts of %d sample(s): %s.", len(names), format_examples(names, 12))
    return build_count_matrix(feature_ids, sequences, names, cells_by_row)


def parse_sample_rows(table: Table, columns: Sequence[int], name_column: int | None) -> CountMatrix:
    """Return the counts of a ``table`` that has a row for each sample and features in ``columns``.

    ``name_column`` has the sample names; with None, the samples are numbered from 1. A column of
    totals is skipped.
    """
    columns = [column for column in columns if not _TOTAL_HEADING.fullmatch(table.headings[column])]
    names = [str(number) for number in range(1, len(table.rows) + 1)]
    if name_column is not None:
        names = table.get_ids(name_column)
    cells = np.array([_parse_cells(row)[columns] for row in table.rows], np.int64)
    cells = cells.reshape(len(names), len(columns)).T
    for index in np.flatnonzero((cells < 0).any(axis=1))[:1]:
        _check_column(table, columns[index], cells[index])
    feature_ids = [table.titles[column] for column in columns]
    return build_count_matrix(feature_ids, select_sequence_ids(feature_ids), names, cells)


def _check_column(table: Table, column: int, values: Int64Array | None) -> None:
    """Raise InputError if ``column`` has an invalid count, which is negative in ``values``.

    ``values`` is None for a column with few counts, which is an error only if it is numeric.
    """
    if values is None:
        cells = [row[column] for row in table.rows]
        if not all(re.fullmatch(r"[\d.,eE+-]*", cell) for cell in cells):
            return
        values = _parse_cells(cells)
    for row in np.flatnonzero(values < 0)[:1]:
        raise InputError(
            f"line {table.line_numbers[row]} has {table.rows[row][column][:60]!r} in the column "
            f"{table.titles[column][:60]!r}, which is not a read count. Write whole numbers "
            "without points, or remove the column."
        )


def _drop_totals(table: Table, counts: dict[int, Int64Array]) -> list[int]:
    """Return the columns of ``counts`` without totals, unless a total is all that there is."""
    samples = [column for column in counts if not _TOTAL_HEADING.fullmatch(table.headings[column])]
    return samples or list(counts)[:1]
