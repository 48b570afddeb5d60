"""Read a table of any size as a series of chunks, in bounded memory."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TextIO

from placer.io import limits
from placer.io.files import decode_stream, reject_document
from placer.io.table_text import read_stream_texts, validate_table_text
from placer.io.tables import Table, make_table
from placer.io.workbook import is_workbook

CHUNK_CHARACTERS = 16_000_000
"""The text that is parsed at once, which takes about 200 MB as rows."""
_MAX_QUOTED_LINES = 1000
"""A quotation mark that stays open for longer is taken to be literal."""


def iter_table_chunks(
    stream: io.BufferedReader, find_table: Callable[[list[str]], Table]
) -> Iterator[Table]:
    """Yield the rows in ``stream`` as consecutive tables with the same titles.

    ``find_table`` detects the layout, from the sheets of a workbook or the first chunk of a text.
    """
    if is_workbook(stream.peek()):
        yield find_table(read_stream_texts(stream))
        return
    reject_document(stream.peek())
    text_stream = decode_stream(stream)
    text = _read_chunk(text_stream)
    table, line_count = find_table([text]), text.count("\n")
    yield table
    source, delimiter, titles = table.source, table.delimiter, tuple(table.titles)
    while text := _read_chunk(text_stream):
        table = make_table(text, f"{source} after line {line_count:,}", delimiter, 1, titles)
        yield replace(table, line_numbers=[line_count + line for line in table.line_numbers])
        line_count += text.count("\n")


def _read_chunk(stream: TextIO) -> str:
    """Return about CHUNK_CHARACTERS of ``stream``, up to the end of a row; empty at its end."""
    parts = [stream.read(CHUNK_CHARACTERS)]
    remaining_count, quote_count = limits.MAX_TABLE_BYTES + 1 - len(parts[0]), parts[0].count('"')
    while len(parts) <= _MAX_QUOTED_LINES and (line := stream.readline(max(remaining_count, 0))):
        parts.append(line)
        remaining_count -= len(line)
        quote_count += line.count('"')
        if quote_count % 2 == 0:
            break
    return validate_table_text("".join(parts))
