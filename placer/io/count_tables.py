"""Read the table of ``--counts``, and the counts in FASTA headers."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from placer.errors import InputError
from placer.io import limits
from placer.io.biom import read_biom, select_sequence_ids
from placer.io.biom_signature import is_biom
from placer.io.count_columns import drop_total_rows, parse_feature_rows, parse_sample_rows
from placer.io.count_matrix import CountMatrix
from placer.io.files import format_path
from placer.io.outputs import StrPath
from placer.io.qiime import open_payload
from placer.io.table_schema import TableSchema
from placer.io.table_text import read_stream_texts
from placer.io.tables import Table, find_header, make_table
from placer.sequence.counts import SampleCounts

_SIZE_ANNOTATION = re.compile(r"[;\s](?:size|count)=(\d{1,12})(?![^;\s])")
_SAMPLE_ANNOTATION = re.compile(r";(?:sample|barcodelabel)=([^;]+)")
_OBITOOLS_SAMPLES = re.compile(r"""merged_sample"?[=:] ?(\{[^{}]*\})""", re.IGNORECASE)
_OBITOOLS_COUNT = re.compile(r'\{.*?"count": ?(\d{1,12})\b')


def strip_annotations(id: str) -> str:
    """Return ``id`` without the annotations of USEARCH and vsearch.

    >>> strip_annotations("uniq1;size=2148;")
    'uniq1'
    """
    return re.sub(r";\w+=.*", "", id)


def parse_header_counts(id: str, header: str, default_sample: str) -> SampleCounts | None:
    """Return the counts in the FASTA ``header`` of the record ``id``, or None if it has none.

    A count without a sample name belongs to ``default_sample``.

    >>> dict(parse_header_counts("a", "a;size=7;", "pond"))
    {'pond': 7}
    >>> dict(parse_header_counts("a", "a count=7; merged_sample={'x': 3, 'y': 4};", "pond"))
    {'x': 3, 'y': 4}
    """
    if match := _OBITOOLS_SAMPLES.search(header):
        with suppress(ValueError):
            counts = json.loads(match[1] if '"' in match[1] else match[1].replace("'", '"'))
            if all(type(n) is int and 0 <= n <= limits.MAX_READ_COUNT for n in counts.values()):
                return SampleCounts.from_dense("", tuple(counts), list(counts.values()))
    if not (size := _SIZE_ANNOTATION.search(header) or _OBITOOLS_COUNT.search(header)):
        return None
    sample = _SAMPLE_ANNOTATION.search(header)
    sample_names = (sample[1] if sample else default_sample,)
    return SampleCounts.from_dense(strip_annotations(id), sample_names, [int(size[1])])


def read_count_table(path: StrPath, query_keys: Collection[str]) -> CountMatrix:
    """Return the counts in ``path``: BIOM, a QIIME 2 feature table, delimited text or a workbook.

    ``query_keys`` are the ids and sequences of the queries, which show whether the features of a
    text table are its rows or its columns. Raise InputError if the table is invalid.
    """
    try:
        with open_payload(path, (".biom",)) as stream:
            if is_biom(stream.peek()):
                return read_biom(stream)
            texts = read_stream_texts(stream)
        for text in texts:
            if (header := find_header(text, _count_headings)) and (
                matrix := _parse_table(make_table(text, "the table", *header[1:]), query_keys)
            ):
                return matrix
    except InputError as error:
        raise InputError(f"{format_path(path)}: {error}") from error
    raise InputError(
        f"{format_path(path)} has no read counts. Expected a header, a row for each ASV, and a "
        "column of whole numbers for each sample."
    )


def _count_headings(headings: list[str]) -> int:
    """Return 1 for a line with several cells that is not a title, and otherwise 0."""
    return int(len(headings) > 1 and any(headings[1:]))


def _parse_table(table: Table, query_keys: Collection[str]) -> CountMatrix | None:
    """Return the counts in ``table`` in the orientation that matches the most ``query_keys``."""

    def count_matches(ids: list[str]) -> int:
        return sum(strip_annotations(id) in query_keys for id in set(ids))

    table = drop_total_rows(table)
    if not table.rows:
        return None
    schema = TableSchema(table)
    id_columns = [*table.find_id_columns(), 0, schema.sequence_column or 0]
    id_column = max(id_columns, key=lambda column: count_matches(table.get_ids(column)))
    ids = table.get_ids(id_column)
    if count_matches(table.titles) > count_matches(ids):
        is_mothur = table.headings[:3] == ["label", "group", "numotus"]
        columns = range(3 if is_mothur else 1, len(table.titles))
        if not is_mothur and table.titles[0] in query_keys:
            return parse_sample_rows(table, range(len(table.titles)), None)
        return parse_sample_rows(table, columns, int(is_mothur))
    sequences = select_sequence_ids(ids)
    if schema.sequence_column is not None:
        sequences = table.get_ids(schema.sequence_column)
    excluded = {id_column, *(column for column in id_columns if "id" in table.headings[column])}
    count_columns = [column for column in schema.extra_columns if column not in excluded]
    return parse_feature_rows(table, count_columns, ids, sequences)
