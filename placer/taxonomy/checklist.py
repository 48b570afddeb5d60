"""Read a species checklist: a plain list of names, or any table with a column of them."""

import logging
from collections.abc import Iterable
from itertools import zip_longest

from placer.errors import InputError
from placer.io.files import format_path
from placer.io.lineages import get_name_at_rank, infer_lineage
from placer.io.outputs import StrPath
from placer.io.scientific_names import has_english_term, is_latin_binomial
from placer.io.table_schema import TAXONOMY_HEADINGS, TableSchema
from placer.io.table_text import read_texts, split_rows
from placer.io.tables import find_table, format_examples
from placer.sequence.records import Lineage
from placer.taxonomy.checklist_names import (
    ACCEPTED_NAME_HEADINGS,
    find_typos,
    read_synonyms,
    select_stored_names,
)

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 1000


def match_checklist(path: StrPath, stored_lineages: Iterable[Lineage]) -> list[str]:
    """Return the species in the file at ``path``, under their names in ``stored_lineages``.

    A species that is stored under none of its names has its accepted name. Logs a warning if that
    is one typo from a stored species.
    """
    stored_species = {
        name for lineage in stored_lineages if (name := get_name_at_rank(lineage, "species"))
    }
    names = select_stored_names(read_checklist(path), stored_species)
    if typos := find_typos(names, stored_species):
        logger.warning(
            "%s: these names have no record, but are one letter from a stored species: %s.",
            format_path(path),
            "; ".join(f"{name} ({stored}?)" for name, stored in typos.items()),
        )
    return names


def read_checklist(path: StrPath) -> dict[str, list[str]]:
    """Return the synonyms of each species in the file at ``path``, by normalized binomial.

    Raises InputError if the file has no species.
    """
    source, texts = format_path(path), read_texts(path)
    entries: list[tuple[str, Lineage]] = []
    species: dict[str, list[str]] = {}
    if table := find_table(texts, source, [*TAXONOMY_HEADINGS, *ACCEPTED_NAME_HEADINGS]):
        schema = TableSchema(table)
        entries = [schema.get_annotation(row)[:2] for row in range(len(table.rows))]
        species = read_synonyms(schema)
    if not species:
        entries = [(name, _parse_name_cell(name)) for name in _find_species_column(texts, source)]
        species = {
            name: [] for _, lineage in entries if (name := get_name_at_rank(lineage, "species"))
        }
    if not species:
        raise InputError(
            f"{source} names no species. Give one scientific name a line, as in 'Salmo trutta', "
            "or a table with a column 'species'."
        )
    if skipped_names := [
        name
        for name, lineage in entries
        if " " in name and not get_name_at_rank(lineage, "species")
    ]:
        logger.info(
            "%s: skipped %d entries that are not species names: %s.",
            source,
            len(skipped_names),
            format_examples(skipped_names),
        )
    return species


def index_lineages_by_name(schema: TableSchema) -> dict[str, Lineage]:
    """Return the lineage of each species and genus in the table, omitting ambiguous names."""
    paths_by_name: dict[str, set[Lineage]] = {}
    for row in range(len(schema.table.rows)):
        lineage = schema.get_annotation(row).lineage
        for end, taxon in enumerate(lineage, 1):
            if taxon.rank in ("genus", "species"):
                paths_by_name.setdefault(taxon.name, set()).add(lineage[:end])
    longest_paths = {name: max(paths, key=len) for name, paths in paths_by_name.items()}
    return {
        name: longest
        for name, longest in longest_paths.items()
        if all({*path} <= {*longest} for path in paths_by_name[name])
    }


def _find_species_column(texts: list[str], source: str) -> list[str]:
    """Return the cells of the column with the most Latin binomials in any of the sheets ``texts``.

    ``source`` names the file in error messages.
    """
    best: tuple[int, list[str]] = (0, [])
    for text in texts:
        delimiter = "\t" if "\t" in text else max(",;", key=text.count)
        rows = [row for _, row in split_rows(text, delimiter, source) if row[0][:1] != "#"]
        sample = zip_longest(*(row[:100] for row in rows[:_SAMPLE_ROWS]), fillvalue="")
        for column, cells in enumerate(sample):
            names = [
                name
                for cell in cells
                if (name := get_name_at_rank(_parse_name_cell(cell), "species"))
            ]
            if (score := len(names) + _SAMPLE_ROWS * sum(map(is_latin_binomial, names))) > best[0]:
                best = score, [row[column] for row in rows if column < len(row)]
    return best[1]


def _parse_name_cell(cell: str) -> Lineage:
    """Return the lineage implied by the name in ``cell``; empty for an English common name."""
    lineage = infer_lineage(cell.partition("#")[0])
    return () if lineage and has_english_term(lineage[-1].name) else lineage
