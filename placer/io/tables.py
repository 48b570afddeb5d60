"""Read TSV, CSV and workbooks, detecting the delimiter, the encoding and the header line."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from operator import itemgetter

from placer.errors import InputError
from placer.io.files import format_path
from placer.io.outputs import StrPath
from placer.io.table_text import DELIMITERS, Row, check_table_size, read_texts, split_rows
from placer.sequence.records import RANKS

LINEAGE_HEADINGS = ("lineage", "taxonomy", "taxon", "classification", "gtdbtaxonomy", "taxonpath")
DNA_CELL_PATTERN = r"[ACGTUNRYKMSWBDHVacgtunrykmswbdhv-]{40}[A-Za-z?*.~-]*+"
"""Matches a cell that starts with 40 nucleotide codes. Primers and tags are shorter."""

_ID_HEADING = re.compile(
    r"(genbank|ncbi|refseq)?(acc|accession)(s|id|no|number|version)?|ids?|identifier|name|query"
    r"|(seq|sequence|feature|record|genome|sample|specimen|contig|otu|zotu|asv|file|voucher)"
    r"(id|name|no|number)?|processid|lineagename|catalognumber"
)
_MAX_HEADER_LINE = 50
"""The last line searched for a header; titles and comments may precede it."""
_MIN_SUGGESTION_SIMILARITY = 0.7
"""The difflib ratio at which an error message suggests a misspelled heading."""
DETECTION_CHARACTERS = 1_000_000
"""The length of the text prefix from which the layout of a table is detected."""
_CRABS_HEADINGS = ["taxid", "domain", *RANKS[2:], "sequence"]
_CRABS_RANKS_PATTERN = rf"(?:Eukaryota|Bacteria|Archaea)(?:\t[^\t]*){{6}}\t{DNA_CELL_PATTERN}"
_LINEAGE_PATTERN = r"(?:[^\t;]*;|(?:tax=)?[dk]:)[^\t]*"
_HEADERLESS_LAYOUTS = (
    (rf"(?:[^\t]*\t){{3}}{_CRABS_RANKS_PATTERN}", ["id", "organism", *_CRABS_HEADINGS]),
    (rf"(?:[^\t]*\t){{2}}{_CRABS_RANKS_PATTERN}", ["id", *_CRABS_HEADINGS]),
    (rf"[^\t]+\t{DNA_CELL_PATTERN}", ["id", "sequence"]),
    (rf"[^\t;]+\t{_LINEAGE_PATTERN}(?:\t.*)?", ["id", "lineage"]),  # GTDB, mothur and SINTAX
    (rf"{_LINEAGE_PATTERN}\t[^\t;]+", ["lineage", "id"]),
)
"""For each known layout without a header: the pattern of a tab-joined row, and its headings."""


@dataclass(frozen=True)
class Table:
    """A parsed table. Every row has one cell per title, and an entry in ``line_numbers``."""

    source: str
    titles: list[str]
    """The headings as written."""
    headings: list[str]
    """The titles after ``normalize_heading``."""
    rows: list[Row]
    line_numbers: list[int]
    delimiter: str = "\t"

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of the normalized headings ``names`` in the table, or None.

        Raise InputError if two columns have that heading and different cells.
        """
        for name in names:
            columns = [column for column, heading in enumerate(self.headings) if heading == name]
            if any(row[column] != row[columns[0]] for column in columns[1:] for row in self.rows):
                raise InputError(f"{self.source} has two different '{name}' columns. Keep one.")
            if columns:
                return columns[0]
        return None

    def get_ids(self, column: int) -> list[str]:
        """Return the cells at index ``column`` as unescaped ids."""
        return [
            unescape_id(id) if id[:1] in ">'" else id for id in map(itemgetter(column), self.rows)
        ]

    def find_id_columns(self) -> list[int]:
        """Return the indices of the columns that have an id heading, most probable first."""
        return _find_id_columns(self.headings)


def normalize_heading(cell: str) -> str:
    """Return ``cell`` in lower case, without spaces, punctuation or the Darwin Core prefix.

    >>> normalize_heading("dwc:Scientific_Name")
    'scientificname'
    """
    return re.sub(r"^dwc:|[\W_]+", "", cell.casefold())


def unescape_id(cell: str) -> str:
    """Return ``cell`` without a leading ``>``, or the apostrophe that escapes a formula."""
    return re.sub(r"^(?:>|'(?=[=+@-]))", "", cell)


def format_examples(ids: Sequence[str], count: int = 3) -> str:
    """Return the first ``count`` of ``ids``, quoted and truncated, for use in a message."""
    shortened = [repr(id[:60]) for id in ids[:count]] + ["..."] * (len(ids) > count)
    return ", ".join(shortened) or "none"


def read_table(path: StrPath, expected_headings: Collection[str]) -> Table:
    """Read the table at ``path``. Raise InputError if it has none of ``expected_headings``."""
    source, texts = format_path(path), read_texts(path)
    if table := find_table(texts, source, expected_headings):
        return table
    if not any(map(str.strip, texts)):
        raise InputError(f"{source} is empty. Check the step that wrote it.")
    alternatives = " or ".join(map(repr, islice(expected_headings, 4)))
    if header := find_header(texts[0], _score_id_header):
        titles = next(row[2] for row in _split_first_lines(texts[0]) if row[:2] == header[:0:-1])
        similar_titles = [
            title
            for title in titles[:100]
            if get_close_matches(
                normalize_heading(title), list(expected_headings), 1, _MIN_SUGGESTION_SIMILARITY
            )
        ]
        raise InputError(
            f"{source} has no column {alternatives}. Its columns are "
            f"{format_examples(titles, 20)}. "
            + (
                f"Did you mean {similar_titles[0]!r}?"
                if similar_titles
                else "Add one, or rename one of these."
            )
        )
    first_line = texts[0].lstrip()[:200].partition("\n")[0]
    raise InputError(
        f"{source} has no header with an id column and a column such as "
        f"{alternatives}. It starts with {first_line!r}. Add a header "
        "line, and separate the columns with tabs, commas or semicolons."
    )


def find_table(texts: list[str], source: str, expected_headings: Collection[str]) -> Table | None:
    """Return the table in the sheet ``texts`` with the most ``expected_headings``, or None.

    Known layouts without a header are the fallback. ``source`` names the file in messages.
    """

    def score_header(names: list[str]) -> int:
        expected_count = len({name for name in names if name in expected_headings})
        return (
            expected_count + 2 * bool(_find_id_columns(names))
            if expected_count and len(names) > 1
            else 0
        )

    headers = [(match, text) for text in texts if (match := find_header(text, score_header))]
    if headers:
        (_, delimiter, line), text = max(headers, key=lambda header: header[0][0])
        return _join_process_ids(make_table(text, source, delimiter, line), texts)
    for text in texts:
        for line, delimiter, cells in _split_first_lines(text):
            row = "\t".join(" ".join(cell.split()) for cell in cells).rstrip()
            for pattern, titles in _HEADERLESS_LAYOUTS:
                if any(title in expected_headings for title in titles) and re.fullmatch(
                    pattern, row
                ):
                    first_line = _find_first_data_line(text, delimiter, line, len(cells))
                    return make_table(text, source, delimiter, first_line, titles)
    return None


def _join_process_ids(table: Table, texts: list[str]) -> Table:
    """Return ``table`` with a Process ID column, if another of the sheet ``texts`` supplies it.

    In BOLD's workbook the taxonomy is keyed by Sample ID, and the sequences by Process ID.
    """
    if "sampleid" not in table.headings or "processid" in table.headings:
        return table
    for text in texts:
        if header := find_header(text, {"sampleid", "processid"}.issubset):
            lab_sheet = make_table(text, table.source, *header[1:])
            get_ids = itemgetter(*map(lab_sheet.headings.index, ("sampleid", "processid")))
            process_ids = dict(map(get_ids, lab_sheet.rows))
            column = table.headings.index("sampleid")
            return replace(
                table,
                titles=[*table.titles, "Process ID"],
                headings=[*table.headings, "processid"],
                rows=[(*row, process_ids.get(row[column], "")) for row in table.rows],
            )
    return table


def _find_first_data_line(text: str, delimiter: str, line: int, width: int) -> int:
    """Return the first data line of a headerless table, given a recognized row at ``line``.

    Earlier rows of ``width`` cells are data too, except a first one without DNA, which may be a
    header.
    """
    same_width_rows = [
        (line_number, cells)
        for line_number, row_delimiter, cells in _split_first_lines(text)
        if row_delimiter == delimiter and len(cells) == width and sum(map(bool, cells)) > 1
    ]
    if not same_width_rows or same_width_rows[0][0] >= line:
        return line
    return same_width_rows[0][0] + (
        not any(re.fullmatch(DNA_CELL_PATTERN, cell) for cell in same_width_rows[0][1])
    )


def read_ids(path: StrPath) -> list[str]:
    """Return the ids in ``path``: one per line, or a table's id column. ``#`` starts a comment."""
    text = re.sub(r"(?m)^([ \t]*+[^\s,;#]++)[ \t]++#.*", r"\1", "".join(read_texts(path)[:1]))
    _, delimiter, header_line = find_header(text, _score_id_header) or (0, "\t", 0)
    rows = [row for row in split_rows(text, delimiter, format_path(path)) if row[0] >= header_line]
    column = (
        _find_id_columns(list(map(normalize_heading, rows.pop(0)[1])))[0]
        if header_line and rows
        else 0
    )
    cells = [row[column] for _, row in rows if column < len(row) and not row[0].startswith("#")]
    return [id for cell in cells if (id := unescape_id(cell.partition(" # ")[0].strip(",; ")))]


def _score_id_header(headings: list[str]) -> int:
    """Return 1 if the normalized ``headings`` include an id heading, else 0.

    Alone on a line, a term such as ``genome`` or ``query`` is an id, not a heading.
    """
    id_headings = [name for name in headings if _ID_HEADING.fullmatch(name)]
    return bool(id_headings) and (
        len(headings) > 1 or bool(re.search(r"acc|ids?$", id_headings[0]))
    )


def find_header(text: str, score_header: Callable[[list[str]], int]) -> tuple[int, str, int] | None:
    """Return (score, delimiter, line number) of the best header in ``text``, or None.

    ``score_header`` rates a line's normalized cells. Ties go to the earlier line, then to more
    cells.
    """
    best = (0, 0, 0, "")
    for line, delimiter, cells in _split_first_lines(text):
        headings = [normalize_heading(cell) for cell in cells]
        best = max(
            best,
            (score_header(headings), -line, len(headings), delimiter),
            key=lambda candidate: candidate[:3],
        )
    return (best[0], best[3], -best[1]) if best[0] else None


def _split_first_lines(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield (line number, delimiter, cells) for each leading line of ``text`` and each delimiter.

    A space is also a delimiter between quoted cells, as R writes them.
    """
    for line, content in enumerate(
        islice(io.StringIO(text[:DETECTION_CHARACTERS]), _MAX_HEADER_LINE), 1
    ):
        for delimiter in DELIMITERS + " " * (content[0] == '"' and '" "' in content):
            yield line, delimiter, next(csv.reader([content[:100_000]], delimiter=delimiter), [])


def make_table(
    text: str, source: str, delimiter: str, start_line: int, titles: Sequence[str] = ()
) -> Table:
    """Parse ``text`` as a table whose header is at the 1-based ``start_line``.

    If ``titles`` is given there is no header, and the data begins there. ``source`` names the file.
    """
    numbered_rows = split_rows(text, delimiter, source)
    if not titles:
        start_line, titles = next(
            (row for row in numbered_rows if row[0] >= start_line), (start_line, ("",))
        )
    # The header recurs in tables that were joined with cat.
    numbered_rows = [
        row
        for row in numbered_rows
        if row[0] >= start_line and row[1] != titles and not row[1][0].startswith(("```", "#q2:"))
    ]
    lines, rows = [line for line, _ in numbered_rows], [row for _, row in numbered_rows]
    titles = ["", *titles] if _has_row_names(titles, rows, delimiter) else list(titles)
    headings, width = list(map(normalize_heading, titles)), len(titles)
    check_table_size(cell_count=len(rows) * (width - 1), source=source)
    for index, row in enumerate(rows):
        if len(row) != width:
            rows[index] = _fit_row_to_header(
                row, headings, delimiter, f"{source}, line {lines[index]}"
            )
    return Table(source, titles, headings, rows, lines, delimiter)


def _has_row_names(titles: Sequence[str], rows: list[Row], delimiter: str) -> bool:
    """Return whether ``rows`` start with an untitled row name, as from R's ``write.table``."""
    if any(len(row) != len(titles) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    id_columns = _find_id_columns(list(map(normalize_heading, titles))) if delimiter != " " else []
    return not id_columns or all(
        row[0] == row[id_columns[0] + 1] or (row[0].isdigit() and not row[0].startswith("0"))
        for row in rows
    )


def _fit_row_to_header(row: Row, headings: list[str], delimiter: str, location: str) -> Row:
    """Return ``row`` padded or truncated to one cell per heading.

    Surplus cells raise InputError, prefixed with ``location``, unless they are empty or follow a
    final lineage column in a tab- or semicolon-delimited table.
    """
    width = len(headings)
    if any(row[width:]):
        if headings[-1] in LINEAGE_HEADINGS and delimiter == ";":
            return (*row[: width - 1], ";".join(row[width - 1 :]))
        if delimiter != "\t" or headings[-1] not in LINEAGE_HEADINGS:
            raise InputError(
                f"{location}: the row has {len(row)} cells but the header has {width}. "
                f"Name every column, and quote cells that contain {delimiter!r}."
            )
    return row[:width] + ("",) * (width - len(row))


def _find_id_columns(headings: list[str]) -> list[int]:
    """Return the indices of the id headings among ``headings``, with "name" headings last."""
    columns = [column for column, name in enumerate(headings) if _ID_HEADING.fullmatch(name)]
    return sorted(
        columns, key=lambda column: "name" in headings[column] and headings[column] != "lineagename"
    )
