"""Read a table file or a workbook as text, within the size limits, and split it into rows."""

import csv
import io
import sys
from collections.abc import Iterator
from functools import partial

from placer.errors import InputError
from placer.io import limits
from placer.io.files import decode_stream, format_path, open_zip_members, reject_document
from placer.io.outputs import StrPath
from placer.io.qiime import open_payload
from placer.io.workbook import is_workbook, read_sheet_texts

Row = tuple[str, ...]
DELIMITERS = "\t,;"


def read_texts(path: StrPath) -> list[str]:
    """Return the text of ``path`` as a one-item list, or one TSV text per sheet of a workbook."""
    try:
        with open_payload(path, (".tsv",)) as stream:
            return read_stream_texts(stream)
    except InputError as error:
        raise InputError(f"{format_path(path)}: {error}") from error


def read_stream_texts(stream: io.BufferedReader) -> list[str]:
    """Return the text of ``stream`` as a one-item list, or one TSV text per sheet of a workbook."""
    if is_workbook(stream.peek()):
        data = stream.read(limits.MAX_TABLE_BYTES + 1)
        check_table_size(byte_count=len(data))
        if data.startswith(b"PK"):
            with open_zip_members(io.BytesIO(data)):  # raises InputError for a zip bomb
                pass
        return list(map(validate_table_text, read_sheet_texts(data)))
    reject_document(stream.peek())
    return [validate_table_text(decode_stream(stream).read(limits.MAX_TABLE_BYTES + 1))]


def validate_table_text(text: str) -> str:
    """Return ``text`` without byte order marks; raise InputError if it is binary or too large."""
    check_table_size(len(text), text.count("\n"), max(map(text.count, DELIMITERS)))
    if "\0" in text or (text[:1] and text[0] < "\t"):
        raise InputError("this is not UTF-8, UTF-16 or Windows text. Save it as 'CSV UTF-8'.")
    return text.replace("\ufeff", "")


def check_table_size(
    byte_count: int = 0, row_count: int = 0, cell_count: int = 0, source: str = ""
) -> None:
    """Raise InputError if a count exceeds its table limit. ``source`` names the file."""
    if (
        byte_count > limits.MAX_TABLE_BYTES
        or row_count > limits.MAX_TABLE_ROWS
        or cell_count > limits.MAX_TABLE_CELLS
    ):
        raise InputError(
            f"{source or 'the table'} exceeds the limit of {limits.MAX_TABLE_BYTES // 10**6} MB, "
            f"{limits.MAX_TABLE_ROWS:,} rows or {limits.MAX_TABLE_CELLS:,} cells. "
            "Keep only the rows and columns that you need."
        )


def split_rows(text: str, delimiter: str, source: str) -> list[tuple[int, Row]]:
    """Return (line number, cells) for each non-empty row of ``text``, with the cells interned.

    Raise InputError, naming ``source``, if the quoting is malformed.
    """
    lines = text.split("\n")
    for quote in ('"', None):
        rows: list[tuple[int, Row]] = []
        try:
            rows.extend(_split_lines(lines, delimiter, quote))
        except ValueError as error:
            if not quote or delimiter != "\t":  # most programs write TSV without quoting
                raise InputError(f"{source}, {error}") from error
        else:
            break
    return rows


def _split_lines(lines: list[str], delimiter: str, quote: str | None) -> Iterator[tuple[int, Row]]:
    """Yield (line number, cells) for each non-empty row. Raise ValueError for malformed quoting."""
    make_reader = partial(csv.reader, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    reader, line = make_reader(f"{content}\n" for content in [*lines, ""]), 1
    try:
        for cells in reader:
            if reader.line_num > line:  # an unmatched quotation mark must not merge rows
                next(make_reader(lines[line - 1 : reader.line_num], strict=True))
            if any(row := tuple(map(sys.intern, map(str.strip, cells)))):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line}: the row cannot be split into cells ({error}). Check its quotation marks."
        ) from error
