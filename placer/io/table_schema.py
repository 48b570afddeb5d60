"""Identify a table's taxonomy and sequence columns, and parse its rows."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter

from placer.errors import InputError
from placer.io import limits
from placer.io.fasta import FastaRecord
from placer.io.headers import Header, append_marker
from placer.io.lineages import (
    RANK_BY_NAME,
    TaxonAnnotation,
    add_binomial,
    get_name_at_rank,
    infer_lineage,
    merge_lineages,
    parse_annotation,
    split_lineage,
    split_rank_prefix,
)
from placer.io.scientific_names import is_blank, normalize_name, parse_binomial
from placer.io.table_chunks import iter_table_chunks
from placer.io.table_text import Row
from placer.io.tables import (
    DETECTION_CHARACTERS,
    DNA_CELL_PATTERN,
    LINEAGE_HEADINGS,
    Table,
    find_header,
    find_table,
    make_table,
    unescape_id,
)
from placer.sequence.records import RANKS, Columns

SEQUENCE_CELL = re.compile(rf'[\t,;"] ?{DNA_CELL_PATTERN}|(?m:^){DNA_CELL_PATTERN}[\t,;]')

_RANK_HEADINGS = {
    rank: [
        form.format(name)
        for form in ("{}", "{}name", "expected{}")
        for name in RANK_BY_NAME
        if RANK_BY_NAME[name] == rank
    ]
    for rank in RANKS
}
_RANK_HEADINGS["species"] += ["specificepithet", "epithet"]
_SCIENTIFIC_NAME_HEADINGS = (
    "scientificname",
    "latinname",
    "binomial",
    "taxonname",
    "expectedtaxon",
)
_ANY_RANK_HEADINGS = (
    *_SCIENTIFIC_NAME_HEADINGS,
    "expected",
    "expectedname",
    "identification",
    "determination",
    "taxa",
)
_ORGANISM_HEADINGS = ("organism", "organismname", *_ANY_RANK_HEADINGS, "speciesname")
_TAXID_HEADINGS = ("taxid", "ncbitaxid", "ncbitaxonid", "ncbitaxonomyid")
_SEQUENCE_HEADINGS = ("sequence", "seq", "nucleotides", "nuc", "dnasequence", "asvsequence")
_SAMPLE_ROWS = 1000
"""The number of leading rows from which the content of a column is inferred."""

TAXONOMY_HEADINGS = dict.fromkeys(
    ["species", "genus", "organism", *LINEAGE_HEADINGS, *_ORGANISM_HEADINGS, *_TAXID_HEADINGS]
    + [name for names in _RANK_HEADINGS.values() for name in names]
)


class TableSchema:
    """The indices of a table's taxonomy, sequence and extra columns, with a cached row parser."""

    def __init__(self, table: Table, key_columns: Collection[int | None] = ()) -> None:
        """Detect the columns of ``table``. ``key_columns`` are neither lineages nor extras."""
        self.table = table
        self.organism_column = table.find_column(*_ORGANISM_HEADINGS)
        self.lineage_column = (
            None if (column := table.find_column(*LINEAGE_HEADINGS)) in key_columns else column
        )
        # BOLD's taxids are not NCBI's.
        self.taxid_column = (
            None if "processid" in table.headings else table.find_column(*_TAXID_HEADINGS)
        )
        self.rank_columns = {
            rank: column
            for rank in RANKS
            if (column := table.find_column(*_RANK_HEADINGS[rank])) is not None
        }
        if self._has_common_names_as_species():
            self.organism_column = table.find_column(*_SCIENTIFIC_NAME_HEADINGS)
            del self.rank_columns["species"]
        self.sequence_column = _find_sequence_column(table)
        self._is_positional = self._has_positional_lineages()
        columns = (
            self.organism_column,
            self.lineage_column,
            self.taxid_column,
            *self.rank_columns.values(),
        )
        self.taxonomy_columns = [column for column in columns if column is not None]
        assigned_columns = {*self.taxonomy_columns, *key_columns, self.sequence_column}
        self.extra_columns = [
            column for column in range(len(table.titles)) if column not in assigned_columns
        ]
        self.extra_titles = [
            table.titles[column] or f"column {column + 1}" for column in self.extra_columns
        ]
        self._get_taxonomy_cells = _make_cell_getter(self.taxonomy_columns)
        self._get_extra_cells = _make_cell_getter(self.extra_columns)
        self.bind_table(table)

    def bind_table(self, table: Table) -> None:
        """Read rows from ``table``, which must have the columns that were detected."""
        self.table = table
        self._annotation_cache: dict[Row, TaxonAnnotation] = {}
        self._extra_cache: dict[Row, Columns] = {}
        self._interned_pairs: dict[tuple[str, str], tuple[str, str]] = {}

    def get_annotation(self, row_index: int) -> TaxonAnnotation:
        """Return the organism, lineage and taxid of the row at ``row_index``, with caching."""
        cells = self._get_taxonomy_cells(self.table.rows[row_index])
        if (annotation := self._annotation_cache.get(cells)) is None:
            annotation = self._annotation_cache[cells] = self._parse_row(row_index)
        return annotation

    def get_extra(self, row_index: int) -> Columns:
        """Return (title, cell) for the non-empty extra columns of the row at ``row_index``."""
        cells = self._get_extra_cells(self.table.rows[row_index])
        if (extra := self._extra_cache.get(cells)) is None:
            pairs = [pair for pair in zip(self.extra_titles, cells, strict=True) if pair[1]]
            pairs = [
                (title, unescape_id(cell)) if cell[0] == "'" else (title, cell)
                for title, cell in pairs
            ]
            extra = self._extra_cache[cells] = tuple(
                map(self._interned_pairs.setdefault, pairs, pairs, strict=True)
            )
        return extra

    def _parse_row(self, row_index: int) -> TaxonAnnotation:
        """Return the annotation from the rank, lineage, organism and taxid at ``row_index``."""
        row = self.table.rows[row_index]
        organism = normalize_name(unescape_id(_get_cell(row, self.organism_column)))
        ranked = parse_annotation(
            [
                (rank, split_rank_prefix(row[column])[1])
                for rank, column in self.rank_columns.items()
            ]
        )
        if ranked.taxid and self.organism_column in self.rank_columns.values():
            organism = ranked.organism
        is_lineage_different = _get_cell(row, self.lineage_column) != "; ".join(
            [name for _, name in ranked.lineage]
        )
        full = (
            self._parse_lineage_cell(row_index, organism or ranked.organism)
            if is_lineage_different
            else TaxonAnnotation()
        )
        lineage = merge_lineages(ranked.lineage, full.lineage) if full.lineage else ranked.lineage
        if not get_name_at_rank(lineage, "species"):
            lineage = add_binomial(lineage, organism)
        elif not get_name_at_rank(lineage, "genus") and parse_binomial(lineage[-1].name):
            lineage = add_binomial(lineage[:-1], lineage[-1].name)
        # A rank column has precedence, even if its cell is empty.
        if ranked.lineage or not full.lineage:
            lineage = tuple(
                taxon
                for taxon in lineage
                if taxon.rank not in self.rank_columns or taxon in ranked.lineage
            )
        if (
            not lineage
            and organism
            and self.table.headings[self.organism_column or 0] in _ANY_RANK_HEADINGS
        ):
            lineage = infer_lineage(organism)
        return TaxonAnnotation(
            organism
            or ranked.organism
            or full.organism
            or get_name_at_rank(lineage, "species")
            or "",
            lineage,
            _parse_taxid(_get_cell(row, self.taxid_column)) or ranked.taxid or full.taxid,
        )

    def _parse_lineage_cell(self, row_index: int, organism: str) -> TaxonAnnotation:
        """Parse the lineage cell at ``row_index``. ``organism`` supplies a missing binomial."""
        text = _get_cell(self.table.rows[row_index], self.lineage_column)
        if not text:
            return TaxonAnnotation()
        if sum(map(text.count, ";,|")) > limits.MAX_LINEAGE_NODES:
            raise InputError(
                f"{self.table.source}, line {self.table.line_numbers[row_index]}: the lineage "
                f"exceeds the limit of {limits.MAX_LINEAGE_NODES} names. Check the row."
            )
        nodes = split_lineage(text)
        if len(nodes) == 1 and not nodes[0][0] and not organism:
            return TaxonAnnotation(
                normalize_name(text) if " " in normalize_name(text) else "", infer_lineage(text)
            )
        return parse_annotation(
            nodes, organism, rank_by_position=self._is_positional and _has_seven_fields(text)
        )

    def _has_positional_lineages(self) -> bool:
        """Return whether most lineages have Anacapa's seven fields, and some end in a binomial.

        One lineage of that length is insufficient, because GenBank's have any length.
        """
        cells = [_get_cell(row, self.lineage_column) for row in self.table.rows[:_SAMPLE_ROWS]]
        positional_cells = list(filter(_has_seven_fields, cells))
        return 2 * len(positional_cells) > sum(map(bool, cells)) and any(
            parse_binomial(normalize_name(cell.rpartition(";")[2])) for cell in positional_cells
        )

    def _has_common_names_as_species(self) -> bool:
        """Return whether most species cells share no token with the row's scientific name."""
        scientific_column = self.table.find_column(*_SCIENTIFIC_NAME_HEADINGS)
        species_column = self.rank_columns.get("species")
        pairs = [
            [
                set(normalize_name(_get_cell(row, column)).lower().split())
                for column in (scientific_column, species_column)
            ]
            for row in self.table.rows[:_SAMPLE_ROWS]
        ]
        is_disjoint = [
            scientific_tokens.isdisjoint(species_tokens)
            for scientific_tokens, species_tokens in pairs
            if scientific_tokens and species_tokens
        ]
        return 2 * sum(is_disjoint) > len(is_disjoint)


def read_table_records(stream: io.BufferedReader) -> Iterator[FastaRecord]:
    """Yield an annotated record for each row of the table of sequences in ``stream``.

    If the column titles are sequences, yield those instead, as ``ASV1``, ``ASV2`` and so on.
    """
    from placer.io.biom import iter_feature_records, select_sequence_ids
    from placer.io.count_columns import (
        drop_total_rows,
        find_feature_columns,
        is_asv_table,
        parse_feature_rows,
        parse_sample_rows,
    )

    chunks = iter_table_chunks(stream, _find_sequence_table)
    table = next(chunks)
    if columns := [index for index, bases in enumerate(select_sequence_ids(table.titles)) if bases]:
        # DADA2's table of samples by ASVs
        table = drop_total_rows(_join_chunks(table, chunks))
        matrix = parse_sample_rows(table, columns, 0 if columns[0] else None)
        yield from iter_feature_records(matrix)
        return
    initial_schema = TableSchema(table)
    if initial_schema.sequence_column is None:
        raise InputError("the table has no column of sequences. Pass it as --taxonomy.")
    id_columns = [
        column for column in table.find_id_columns() if column in initial_schema.extra_columns
    ]
    unique_columns = [
        column for column in [*id_columns, 0] if len(set(table.get_ids(column))) == len(table.rows)
    ]
    key_columns = [
        column for column in unique_columns if column in initial_schema.extra_columns
    ] + id_columns
    key_columns = [*find_feature_columns(table, initial_schema.extra_columns), *key_columns]
    if "processid" in table.headings:
        key_columns = [table.headings.index("processid")]
    schema, marker_column = TableSchema(table, key_columns[:1]), table.find_column("markercode")
    key_column = key_columns[0] if key_columns else initial_schema.sequence_column
    counts = None
    if "processid" not in table.headings and is_asv_table(table, schema.extra_columns, key_column):
        table = drop_total_rows(_join_chunks(table, chunks))
        sequences = table.get_ids(initial_schema.sequence_column)
        counts = parse_feature_rows(
            table, schema.extra_columns, table.get_ids(key_column), sequences
        )
    for chunk in chain([table], chunks):
        schema.bind_table(chunk)
        ids = chunk.get_ids(key_columns[0]) if key_columns else [""] * len(chunk.rows)
        for index, (id, row) in enumerate(zip(ids, chunk.rows, strict=True)):
            id = append_marker(id, _get_cell(row, marker_column)) if id else ""
            header = Header(id, schema.get_annotation(index), "", schema.get_extra(index))
            header = header._replace(counts=counts.get_row(index)) if counts else header
            body = _get_cell(row, initial_schema.sequence_column).encode()
            yield FastaRecord(chunk.line_numbers[index], header, body)


def _join_chunks(first: Table, chunks: Iterator[Table]) -> Table:
    """Return ``first`` extended by the remaining ``chunks``, within the limit on cells."""
    rows, line_numbers = list(first.rows), list(first.line_numbers)
    for chunk in chunks:
        rows += chunk.rows
        line_numbers += chunk.line_numbers
        if len(rows) * len(first.titles) > limits.MAX_TABLE_CELLS:
            raise InputError(
                f"the ASV table exceeds the limit of {limits.MAX_TABLE_CELLS:,} cells. Convert "
                "it to BIOM, or split it."
            )
    return replace(first, rows=rows, line_numbers=line_numbers)


def _find_sequence_table(texts: list[str]) -> Table:
    """Return the table with sequences among the sheet ``texts``, or raise InputError.

    If no heading is recognized, the header is the first line that has several cells.
    """
    texts = [text for text in texts if SEQUENCE_CELL.search(text[:DETECTION_CHARACTERS])]
    if table := find_table(texts, "the table", [*_SEQUENCE_HEADINGS, *TAXONOMY_HEADINGS]):
        return table
    if texts and (header := find_header(texts[0], lambda names: sum(map(bool, names)) > 1)):
        table = make_table(texts[0], "the table", *header[1:])
        if _find_sequence_column(table) is None or not SEQUENCE_CELL.search(
            "\t".join(table.titles)
        ):
            return table
    raise InputError(
        "the table has no column of sequences with a heading. Name it 'sequence' or, if the "
        "table contains only labels, pass it as --taxonomy."
    )


def _find_sequence_column(table: Table) -> int | None:
    """Return the index of the column of ``table`` with the most bases, or None if none has DNA."""
    is_dna, sample = re.compile(DNA_CELL_PATTERN).fullmatch, table.rows[:_SAMPLE_ROWS]
    base_counts = [sum(map(len, filter(is_dna, cells))) for cells in zip(*sample, strict=True)]
    return base_counts.index(max(base_counts)) if any(base_counts) else None


def _has_seven_fields(lineage_text: str) -> bool:
    return lineage_text.count(";") == 6


def _parse_taxid(cell: str) -> int | None:
    """Return the integer in ``cell``, also in spreadsheet and R number formats, or None.

    >>> [_parse_taxid(cell) for cell in ("8,467", "8467.0", "1e+05", "NA")]
    [8467, 8467, 100000, None]
    """
    digits = re.sub(r"[,.\s](?=\d{3}(?![\dEe]))", "", cell)
    if not re.fullmatch(r"\d{1,9}(?:\.\d+)?(?:[Ee]\+?0?\d)?", digits):
        return None
    number = float(digits)
    return int(number) if number.is_integer() and number < 1e9 else None


def _make_cell_getter(columns: Sequence[int]) -> Callable[[Row], Row]:
    """Return a function that selects ``columns`` from a row, always as a tuple."""
    if len(columns) > 1:
        return itemgetter(*columns)
    return itemgetter(slice(columns[0], columns[0] + 1) if columns else slice(0))


def _get_cell(row: Row, column: int | None) -> str:
    """Return ``row[column]``, or "" if ``column`` is None or the cell is a missing value."""
    return "" if column is None or is_blank(row[column]) else row[column]
