"""Match the names of a checklist to those of a database: synonyms and typos."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from placer.io.lineages import get_name_at_rank, infer_lineage
from placer.io.table_schema import TableSchema

ACCEPTED_NAME_HEADINGS = (
    *("acceptedname", "acceptednameusage", "acceptedscientificname", "acceptedspecies"),
    *("scientificnameaccepted", "validname", "validspecies", "currentname"),
)
_SYNONYM_HEADING = re.compile(r".*synonym.*|(?:old|former|previous|other|alternative)names?")
_NAME_SEPARATOR = re.compile(r"[;,|/=\n]")


def read_synonyms(schema: TableSchema) -> dict[str, list[str]]:
    """Return each accepted species of a checklist table with its synonyms, in file order.

    A row gives synonyms in columns of their own, or is itself a synonym of its accepted name.
    """
    table = schema.table
    accepted_column = table.find_column(*ACCEPTED_NAME_HEADINGS)
    id_column, accepted_id_column = map(table.find_column, ("taxonid", "acceptednameusageid"))
    synonym_columns = [
        column
        for column, heading in enumerate(table.headings)
        if _SYNONYM_HEADING.fullmatch(heading)
    ]
    row_names = [
        get_name_at_rank(schema.get_annotation(row).lineage, "species")
        for row in range(len(table.rows))
    ]
    name_by_id = (
        {} if id_column is None else dict(zip(table.get_ids(id_column), row_names, strict=True))
    )
    synonyms: dict[str, list[str]] = {}
    for name, cells in zip(row_names, table.rows, strict=True):
        accepted = None
        if accepted_column is not None:
            accepted = next(_parse_species(cells[accepted_column], name), None)
        elif accepted_id_column is not None and cells[accepted_id_column]:
            accepted = name_by_id.get(cells[accepted_id_column])
        if accepted := accepted or name:
            names = synonyms.setdefault(accepted, [])
            names += [name] if name and name != accepted else []
            for column in synonym_columns:
                names += _parse_species(cells[column], accepted)
    return synonyms


def _parse_species(cell: str, context_species: str | None) -> Iterator[str]:
    """Yield the binomials in ``cell``. ``context_species`` completes an abbreviated genus."""
    genus = (context_species or "").partition(" ")[0]
    for text in map(str.strip, _NAME_SEPARATOR.split(cell)):
        if genus and text.startswith(f"{genus[0]}. "):
            text = genus + text[2:]
        if species := get_name_at_rank(infer_lineage(text), "species"):
            yield species


def select_stored_names(
    synonyms: Mapping[str, Iterable[str]], stored_species: Collection[str]
) -> list[str]:
    """Return the names of each species in ``synonyms`` that are stored, or else its accepted name.

    A synonym that is the accepted name of another listed species is ignored.
    """
    selected = []
    for accepted, names in synonyms.items():
        candidates = [accepted, *(name for name in names if name not in synonyms)]
        selected += [name for name in candidates if name in stored_species] or [accepted]
    return list(dict.fromkeys(selected))


def find_typos(names: Collection[str], stored_species: Collection[str]) -> dict[str, str]:
    """Return, for each of ``names`` that is not stored, an unlisted stored species one edit away.

    >>> find_typos(["Salmo truta", "Salmo salar"], {"Salmo trutta"})
    {'Salmo truta': 'Salmo trutta'}
    """
    from rapidfuzz.distance import OSA  # counts a transposition as one edit

    species_by_word = defaultdict(list)  # One edit leaves the genus or the epithet unchanged.
    for species in sorted(set(stored_species).difference(names)):
        for word in species.split(" ")[:2]:
            species_by_word[word].append(species)
    return {
        name: species
        for name in names
        if name not in stored_species
        for word in name.split(" ")[:2]
        for species in species_by_word.get(word, ())
        if OSA.distance(name, species) == 1
    }
