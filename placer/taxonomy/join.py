"""Join genomes to table rows by id, header or file name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from posixpath import normpath

from placer.errors import InputError
from placer.io.files import strip_format_suffix
from placer.io.identifiers import MAX_ID_TOKENS, find_accessions, match_ids, strip_version
from placer.io.scientific_names import is_blank
from placer.io.tables import Table, format_examples, normalize_heading
from placer.sequence.records import Genome

_EMBEDDED_ID_PATTERN = re.compile(r"lcl\|(\S+)|([^|;]+)[|;]|[A-Z]_([A-Z]{2}[A-Za-z\d-]*\d)(?:_|$)")
"""An id after NCBI's ``lcl|``, in the first delimited field, or after MalAvi's genus prefix."""
_MAX_CANDIDATE_COLUMNS = 50
_ABSOLUTE_PATH_PATTERN = re.compile(r"/|[A-Za-z]:")


@dataclass(frozen=True)
class TableJoin:
    """The join of genomes to ``table`` on ``column``, whose cells are ``keys``."""

    table: Table
    column: int
    keys: list[str]
    rows: list[int | None]
    """The first matching table row of each genome, or None."""

    def iter_duplicate_rows(self) -> Iterator[tuple[int, int]]:
        """Yield (matched row, later row) for each pair of rows that have the same key."""
        if len(set(self.keys)) < len(self.keys):
            first_rows = {self.keys[row]: row for row in self.rows if row is not None}
            for row, key in enumerate(self.keys):
                if first_rows.get(key, row) != row:
                    yield first_rows[key], row

    def make_conflict_error(self, first_row: int, other_row: int) -> InputError:
        """Return the error for ``first_row`` and ``other_row``, which share a key but disagree."""
        return InputError(
            f"{self.table.source}, lines {self.table.line_numbers[first_row]} and "
            f"{self.table.line_numbers[other_row]}: "
            f"two rows for {self.keys[first_row]} disagree. Keep one."
        )

    def describe_near_matches(self, genomes: Sequence[Genome]) -> str:
        """Return a hint on unmatched ids that differ from a key only in zeros, case or punctuation.

        The hint is empty if ``genomes`` has no such id.
        """
        matched_rows = set(self.rows)
        unmatched_keys = {
            _normalize_id(key): key for row, key in enumerate(self.keys) if row not in matched_rows
        }
        unmatched_ids = [
            genome.id
            for genome, row in zip(genomes, self.rows, strict=True)
            if row is None and unmatched_keys
        ]
        pairs = [
            f"{unmatched_keys[key]!r} for {id!r}"
            for id in unmatched_ids
            if (key := _normalize_id(id)) and key in unmatched_keys
        ]
        if not pairs:
            return ""
        return (
            f" The table has {', '.join(pairs[:5])}{', ...' * (len(pairs) > 5)}. If these are the "
            "same, correct them: a spreadsheet strips leading zeros unless the column is text."
        )

    def make_no_match_error(self, genomes: Sequence[Genome]) -> InputError:
        """Return the error for a table that matches none of ``genomes``."""
        return InputError(
            f"No id in {self.table.source} matches a sequence. The table has "
            f"{format_examples(self.keys)}; the sequences have "
            f"{format_examples([genome.id for genome in genomes[:4]])}."
            + (
                self.describe_near_matches(genomes)
                or " Put each sequence's id or file name in a column 'id'."
            )
        )


def join_table(
    table: Table,
    genomes: Sequence[Genome],
    *,
    excluded_columns: Collection[int] = (),
    strict: bool = False,
) -> TableJoin:
    """Return the join of ``genomes`` to ``table`` on the column that matches the most genomes.

    A column that is not the first and has no id heading must match half of the genomes or of the
    rows, and must not be in ``excluded_columns``. Unless ``strict`` is set, any version of an
    accession matches any other.
    """
    id_columns = list(dict.fromkeys([*table.find_id_columns(), 0]))
    other_columns = [
        column
        for column in range(len(table.titles))
        if column not in id_columns and column not in excluded_columns
    ]
    best_count, max_matches = -1, min(len(genomes), len(table.rows))
    for column in id_columns + other_columns[:_MAX_CANDIDATE_COLUMNS]:
        if best_count >= max_matches or (
            column not in id_columns and 2 * best_count >= max_matches
        ):
            break
        keys = table.get_ids(column)
        if column not in id_columns and 2 * len(set(keys) - {""}) < sum(map(bool, keys)):
            continue
        rows = _match_keys(keys, genomes, strict)
        match_count = len(rows) - rows.count(None)
        if match_count > best_count and (column in id_columns or 2 * match_count >= max_matches):
            best_join, best_count = TableJoin(table, column, keys, rows), match_count
    return best_join


def _match_keys(keys: list[str], genomes: Sequence[Genome], strict: bool) -> list[int | None]:
    """Return the index in ``keys`` of each of ``genomes``, or None.

    Tries, in order: the id, a header prefix, an id embedded in the id, and the file name.
    """
    rows = match_ids([genome.id for genome in genomes], keys)
    for list_aliases in (_list_header_prefixes, partial(_extract_embedded_ids, strict=strict)):
        unmatched_indices = [index for index, row in enumerate(rows) if row is None]
        aliases = [
            (index, name) for index in unmatched_indices for name in list_aliases(genomes[index])
        ]
        rows_by_index: dict[int, list[int]] = defaultdict(list)
        for (index, _), row in zip(
            aliases, match_ids([alias for _, alias in aliases], keys), strict=True
        ):
            rows_by_index[index] += [] if row is None else [row]
        for index, candidate_rows in rows_by_index.items():
            if candidate_rows and (
                list_aliases is _list_header_prefixes or len(set(candidate_rows)) == 1
            ):
                rows[index] = candidate_rows[0]
    unmatched_indices = [
        index for index, row in enumerate(rows) if row is None and genomes[index].source
    ]
    matched_keys = {keys[row] for row in rows if row is not None} if unmatched_indices else ()
    sources_by_key = (
        match_file_names(keys, {genome.source for genome in genomes}) if unmatched_indices else {}
    )
    first_rows = dict(zip(sources_by_key, match_ids(list(sources_by_key), keys), strict=True))
    row_by_source: dict[str, int | None] = {}
    for key in sorted(sources_by_key.keys() - matched_keys, key=lambda key: (-len(key), key)):
        for source in sources_by_key[key]:
            row_by_source.setdefault(source, first_rows[key])
    for index in unmatched_indices:
        rows[index] = row_by_source.get(genomes[index].source)
    return rows


def _list_header_prefixes(genome: Genome) -> list[str]:
    """Return the header prefixes of ``genome``, longest first, then variants of its id.

    The variants swap spaces and underscores, as many programs do.
    """
    words = genome.header.split(" ", MAX_ID_TOKENS)
    prefixes = [" ".join(words[:count]) for count in range(len(words), 0, -1)]
    names = [*prefixes, genome.id.replace("_", " "), genome.id.replace(" ", "_")]
    return [name for name in names if name and name != genome.id]


def _extract_embedded_ids(genome: Genome, strict: bool) -> list[str]:
    """Return the ids embedded in the id of ``genome``; unless ``strict``, also without versions."""
    names = find_accessions(
        genome.header
        if "|" in genome.header or genome.header.startswith(f"{genome.id};")
        else genome.id
    )
    if not strict:
        names += [strip_version(name) for name in names]
    if match := _EMBEDDED_ID_PATTERN.match(genome.id):
        names.append(match[match.lastindex or 0])
    return names


def match_file_names(cells: Iterable[str], sources: Collection[str]) -> dict[str, list[str]]:
    """Return, for each of ``cells`` that has a match, the paths in ``sources`` that end with it.

    The file suffix is optional. A directory prefix common to all cells is ignored, since the files
    may have moved. The name of a directory that contains one file matches that file.
    """
    lookup_tables: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
    for source in sorted(sources):
        path = os.path.abspath(source).replace("\\", "/")  # noqa: PTH100 (links are not followed)
        directories = normpath(source.replace("\\", "/")).split("/")[:-1]
        for table_index, form in enumerate((path, strip_format_suffix(path))):
            parts = form.split("/")
            for start in range(len(parts)):
                lookup_tables[table_index]["/".join(parts[start:])].append(source)
        for directory in set(directories[-2:]):
            lookup_tables[2][directory].append(source)
    paths = {cell: _normalize_path(cell) for cell in set(cells) if cell}
    parent_paths = {path.rpartition("/")[0] for path in paths.values()}
    path_levels = zip(*(parent.split("/") for parent in parent_paths), strict=False)
    prefix_length = len(
        "/".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, path_levels))
    )
    may_have_moved = len(paths) > 1 or any(map(_ABSOLUTE_PATH_PATTERN.match, parent_paths))
    sources_by_cell = {}
    for cell, path in paths.items():
        forms = [path, path[prefix_length + 1 :]] if prefix_length and may_have_moved else [path]
        for form in forms:
            directory_sources = lookup_tables[2].get(form, [])
            stem = strip_format_suffix(form) if "." in form else form
            if (
                matches := lookup_tables[0].get(form)
                or lookup_tables[1].get(stem)
                or directory_sources * (len(directory_sources) == 1)
            ):
                sources_by_cell[cell] = matches
                break
    return sources_by_cell


def _normalize_path(cell: str) -> str:
    """Return ``cell`` with forward slashes, and without leading ``../`` or ``~/``."""
    if "/" not in cell and "\\" not in cell:
        return cell
    return re.sub(r"^(?:\.\./|~/)+", "", normpath(cell.replace("\\", "/")))


def _normalize_id(id: str) -> str:
    """Return ``id`` case-folded, and without leading zeros, punctuation or a trailing ``.0``.

    >>> _normalize_id("Bird_007")
    'bird7'
    """
    return re.sub(r"(?<!\d)0+(?=\d)|\.0$|[\W_]", "", id.casefold())


def join_column(
    table: Table, column: str, ids: Sequence[str]
) -> tuple[list[str | None], TableJoin]:
    """Return the cell in ``column`` for each of ``ids`` (None if blank or absent), and the join.

    Raises InputError if no id matches, or if two rows for one id conflict.
    """
    column_index = table.headings.index(normalize_heading(column))
    genomes = [Genome(id, b"") for id in ids]
    join = join_table(table, genomes, excluded_columns=[column_index])
    if ids and join.rows.count(None) == len(ids):
        raise join.make_no_match_error(genomes)
    cells = [None if is_blank(cell) else cell for cell in table.get_ids(column_index)]
    for first_row, duplicate_row in join.iter_duplicate_rows():
        if cells[first_row] != cells[duplicate_row]:
            raise join.make_conflict_error(first_row, duplicate_row)
    return [None if row is None else cells[row] for row in join.rows], join
