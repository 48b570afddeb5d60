"""Parse and merge lineages, from (rank, name) pairs, unranked names or delimited text."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from placer.io.scientific_names import (
    capitalize_name,
    is_blank,
    is_placeholder,
    normalize_name,
    parse_binomial,
    parse_species_cell,
    strip_markup,
)
from placer.sequence.records import RANKS, Lineage, Taxon

RANK_BY_NAME = {rank: rank for rank in RANKS} | {"superkingdom": "domain"}
"""Maps a column heading or an NCBI rank name to its rank in RANKS."""

_RANK_PREFIX = re.compile(r"([a-z]{1,3}|D_\d+)__|(?:tax=)?([a-z]):")
_RANK_BY_PREFIX = {rank[0]: rank for rank in RANKS} | {"sk": "domain"}
_SUPPORT_SUFFIX = re.compile(r"\([\d.]{1,6}\)$")
_RANK_NAME_PREFIX = re.compile(r"([a-z][a-z ]*)_(?=[A-Za-z'\[])")
_TAXID_SUFFIX = re.compile(r"(?<=.)_([0-9]{1,9})$")
_FILLER_NAME = re.compile(r"(?:kingdom|phylum|class|order|family|genus)_.*|.*_X+")
_DOMAINS = {"Eukaryota", "Bacteria", "Archaea"}
_KINGDOMS = {"Metazoa", "Animalia", "Viridiplantae", "Plantae", "Fungi", "Chromista", "Protista"}
_ROOTS = _DOMAINS | _KINGDOMS
_FAMILY_SUFFIXES = ("idae", "aceae")
_SUPRAGENERIC_SUFFIXES = (*_FAMILY_SUFFIXES, "inae", "ini", "eae")

RawTaxon = tuple[str | None, str]
"""A rank, or None if unknown, and a name that is not yet normalized."""


class TaxonAnnotation(NamedTuple):
    """A record's parsed organism, lineage and taxid. The organism may be a placeholder or empty."""

    organism: str = ""
    lineage: Lineage = ()
    taxid: int | None = None


def build_ranked_lineage(nodes: Iterable[RawTaxon]) -> Lineage:
    """Return the lineage of the (rank, name) pairs ``nodes``, from the root down to the species.

    Ranks outside RANKS become None; missing values and placeholders are dropped.
    """
    lineage: list[Taxon] = []
    for rank_name, name in nodes:
        rank = RANK_BY_NAME.get(rank_name or "")
        if rank == "species":
            species = parse_species_cell(normalize_name(name), get_name_at_rank(lineage, "genus"))
            lineage += [Taxon(rank, species)] if species else []
            break
        if taxon := _make_taxon(rank, name):
            lineage.append(taxon)
    return tuple(lineage)


def build_unranked_lineage(names: Sequence[str], organism: str = "") -> Lineage:
    """Return the lineage of the unranked ``names``, with the genus and species set from a binomial.

    The binomial is the first of ``names`` that follows its own genus, else ``organism``, else the
    last name.
    """
    names = [normalize_name(name) for name in names if name.strip()]
    for index, name in enumerate(names):
        if " " in name and name.partition(" ")[0] in names[:index] and parse_binomial(name):
            return add_binomial(
                build_ranked_lineage((None, ancestor) for ancestor in names[:index]), name
            )
    if names and " " in names[-1] and (not organism or names[-1] == organism):
        organism = names.pop() if parse_binomial(names[-1]) else names[-1]
    return add_binomial(build_ranked_lineage((None, name) for name in names), organism)


def infer_lineage(name: str) -> Lineage:
    """Return the lineage implied by one taxon ``name``, or () for a placeholder.

    A binomial gives a genus and a species, and a family suffix a family. Other names are unranked.
    """
    name = normalize_name(name)
    if species := parse_binomial(parse_species_cell(name, None) or ""):
        return add_binomial((), species)
    first_token = capitalize_name(name.removeprefix("cf. ").partition(" ")[0])
    if not first_token.isalpha() or not first_token[0].isupper() or is_placeholder(first_token):
        return ()
    return (Taxon("family" if first_token.endswith(_FAMILY_SUFFIXES) else None, first_token),)


def split_lineage(text: str) -> list[RawTaxon]:
    """Split ``text`` into (rank, name) pairs at semicolons, vertical bars or commas.

    >>> split_lineage("c__Aves; Sulidae")
    [('class', 'Aves'), (None, 'Sulidae')]
    """
    text = strip_markup(text).strip().removesuffix(";")
    if text[1:2] == ":" or text.startswith("tax="):
        names = re.split(r"[,;] ?(?=[a-z]:)", text)
    elif ";" in text or "|" in text:
        names = text.replace("|", ";").split(";")
    else:
        names = text.split(",") if text.count(",") > 2 else [text]
    return list(map(split_rank_prefix, names))


@lru_cache(maxsize=1 << 16)
def split_rank_prefix(name: str) -> RawTaxon:
    """Return the rank (or None) and the bare name of a ``name`` like ``g__Mus`` or ``g:Mus(1)``."""
    name = unquote(_SUPPORT_SUFFIX.sub("", name.strip()))
    prefix = _RANK_PREFIX.match(name)
    if not prefix:
        return None, name
    return _RANK_BY_PREFIX.get(prefix[1] or prefix[2]), name[prefix.end() :]


def is_lineage(nodes: Sequence[RawTaxon]) -> bool:
    """Return whether ``nodes`` have a rank prefix, a known root, a family suffix or all ranks."""
    names = [name.rstrip("0123456789").removesuffix("_") for _, name in nodes]
    taxon_indicators = (
        name.rpartition("_")[2] in _ROOTS or (name.endswith(_FAMILY_SUFFIXES) and " " not in name)
        for name in names
    )
    return any(rank for rank, _ in nodes) or any(taxon_indicators) or _has_all_ranks(names)


def _has_all_ranks(names: Sequence[str]) -> bool:
    """Return whether ``names`` has one entry per rank from the domain or kingdom to a species."""
    species = normalize_name(names[-1]) if len(RANKS) - len(names) in (0, 1) else ""
    return species.startswith("unclassified") or parse_binomial(species) is not None


def parse_annotation(
    nodes: Sequence[RawTaxon], organism: str = "", *, rank_by_position: bool = False
) -> TaxonAnnotation:
    """Return the annotation for ``nodes``, removing embedded taxids and filler taxa.

    ``organism`` supplies the binomial for unranked nodes. With ``rank_by_position``, unranked nodes
    get ranks from their positions if the names are consistent with those ranks.
    """
    nodes, taxid = _strip_taxids(nodes)
    if not any(rank for rank, _ in nodes) and (rank_by_position or taxid):
        nodes = _assign_ranks_by_position([name for _, name in nodes]) or nodes
    nodes = [node for node in nodes if "_" not in node[1] or not _FILLER_NAME.fullmatch(node[1])]
    if any(rank for rank, _ in nodes):
        lineage = build_ranked_lineage(nodes)
        species_text = normalize_name(nodes[-1][1]) if nodes[-1][0] == "species" else ""
        is_full_name = species_text[:1].isupper() and " " in species_text and species_text[1] != "."
        return TaxonAnnotation(
            species_text if is_full_name else get_name_at_rank(lineage, "species") or "",
            lineage,
            taxid,
        )
    names = [name for _, name in nodes if name]
    if names and " " not in names[-1]:
        names[-1] = names[-1].rstrip(".")
    lineage = build_unranked_lineage(names, organism)
    return TaxonAnnotation(get_name_at_rank(lineage, "species") or "", lineage, taxid)


def _strip_taxids(nodes: Sequence[RawTaxon]) -> tuple[Sequence[RawTaxon], int | None]:
    """Return ``nodes`` without MIDORI2's affixes, and the last taxid; else ``nodes`` and None.

    MIDORI2 ends every name in ``_taxid``, and in its raw files also starts it with ``rank_``.
    """
    if not any(name[-1:].isdigit() for _, name in nodes):
        return nodes, None
    matches = [(rank, name, _TAXID_SUFFIX.search(name)) for rank, name in nodes]
    has_taxid = [bool(taxid) for _, name, taxid in matches if not is_blank(name)]
    if 2 * sum(has_taxid) <= len(has_taxid):
        return nodes, None
    parts = [
        (rank, name[: match.start()], match[1]) if match else (rank, name, "")
        for rank, name, match in matches
    ]
    stripped: list[RawTaxon] = [(rank, name) for rank, name, _ in parts]
    if not is_lineage([(None, name) for _, name in stripped]) and not any(
        parse_binomial(normalize_name(name)) for _, name in stripped
    ):
        return nodes, None
    if any(name.startswith(("superkingdom_", "domain_")) for _, name in stripped):
        rank_matches = [(_RANK_NAME_PREFIX.match(name), name) for _, name in stripped]
        stripped = [
            (match[1], name[match.end() :]) if match else (None, name)
            for match, name in rank_matches
        ]
        child_taxids = [taxid for *_, taxid in parts[1:]] + [""]
        stripped = [
            node
            for node, part, child_taxid in zip(stripped, parts, child_taxids, strict=True)
            if part[2] != child_taxid
        ]
    return stripped, int([taxid for *_, taxid in parts if taxid][-1])


def _assign_ranks_by_position(names: list[str]) -> list[RawTaxon] | None:
    """Pair ``names`` with consecutive ranks from the domain, kingdom or phylum, as in DADA2.

    Return None if the names contradict those ranks.
    """
    names = names[1:] if names[0].lower() == "root" else names
    first_name = names[0] if names else ""
    family_indices = [
        index
        for index, name in enumerate(names)
        if name.endswith(_FAMILY_SUFFIXES) and "_" not in name
    ]
    if family_indices:
        first_rank_index = RANKS.index("family") - family_indices[-1]
    elif _has_all_ranks(names):
        first_rank_index = len(RANKS) - len(names)
    elif first_name in _DOMAINS and (
        len(names) == len(RANKS) or _KINGDOMS.intersection(names[1:2])
    ):
        first_rank_index = 0
    else:
        first_rank_index = 1 if first_name in _ROOTS or is_blank(first_name) else -1
    is_valid_start = {
        0: first_name in _DOMAINS or is_placeholder(normalize_name(first_name)),
        1: not _KINGDOMS.intersection(names[1:]),
        2: first_name not in _ROOTS,
    }
    if not is_valid_start.get(first_rank_index) or first_rank_index + len(names) > len(RANKS):
        return None
    nodes: list[RawTaxon] = list(zip(RANKS[first_rank_index:], names, strict=False))
    genus = dict(nodes).get("genus", "")
    return None if genus.endswith(_SUPRAGENERIC_SUFFIXES) and "_" not in genus else nodes


def add_binomial(lineage: Lineage, organism: str) -> Lineage:
    """Return ``lineage`` with the genus and species named by ``organism``.

    A lineage that already has a species, or a different genus, is returned unchanged.
    """
    genus_name, species = organism.partition(" ")[0], parse_binomial(organism)
    genus = get_name_at_rank(lineage, "genus")
    if get_name_at_rank(lineage, "species") or genus not in (None, genus_name):
        return lineage
    if genus is None:
        if Taxon(None, genus_name) in lineage:
            # Take the first occurrence, since a subgenus may repeat the name.
            index = lineage.index(Taxon(None, genus_name))
            if species or _can_be_genus(genus_name, lineage[:index]):
                lineage = (*lineage[:index], Taxon("genus", genus_name), *lineage[index + 1 :])
        elif species:
            lineage = (*lineage, Taxon("genus", genus_name))
    return (*lineage, Taxon("species", species)) if species else lineage


def merge_lineages(ranked: Lineage, full: Lineage) -> Lineage:
    """Return ``ranked`` with the intermediate taxa of ``full`` inserted; ``ranked`` has precedence.

    A segment of ``full`` is inserted only if both lineages contain the taxa that bound it.
    """
    names = [taxon.name for taxon in full]
    known_ranks = {taxon.rank for taxon in ranked} - {None}
    merged: list[Taxon] = []
    start, is_anchored = 0, True
    for taxon in ranked:
        is_shared = taxon.name in names[start:]
        if is_shared:
            index = names.index(taxon.name, start)
            merged += full[start:index] if is_anchored else ()
            start = index + 1
        merged.append(taxon)
        is_anchored = is_shared
    merged += full[start:] if is_anchored else ()
    return tuple(taxon for taxon in merged if taxon.rank not in known_ranks or taxon in ranked)


def get_name_at_rank(lineage: Iterable[Taxon], rank: str) -> str | None:
    """Return the name of the taxon of ``rank`` in ``lineage``, or None."""
    return next((taxon.name for taxon in lineage if taxon.rank == rank), None)


def parse_bold_annotation(names: Sequence[str]) -> TaxonAnnotation:
    """Parse BOLD's ``names``: kingdom to family, then optional subfamily, tribe, genus, species."""
    lower_names = [normalize_name(name) for name in names[5:] if not is_blank(name)]
    genus_names = [
        name
        for name in lower_names
        if " " not in name and not name.endswith(_SUPRAGENERIC_SUFFIXES)
    ]
    species_names = [name for name in lower_names if " " in name]
    nodes: list[RawTaxon] = list(zip(RANKS[1:6], names, strict=False))
    return parse_annotation(
        [*nodes, ("genus", "".join(genus_names[-1:])), ("species", "".join(species_names[:1]))]
    )


def lacks_ranks(lineage: Lineage) -> bool:
    """Return whether ``lineage`` has taxa besides the genus and species, all of them unranked."""
    return {taxon.rank for taxon in lineage} - {"genus", "species"} == {None}


def _can_be_genus(name: str, ancestors: Lineage) -> bool:
    """Return whether ``name`` has no suprageneric suffix and has a family among its ``ancestors``.

    ``Plasmodium sp.`` names a genus; ``Diptera sp.`` and ``Chironomidae sp.`` do not.
    """
    return not name.endswith(_SUPRAGENERIC_SUFFIXES) and any(
        taxon.name.endswith(_FAMILY_SUFFIXES) for taxon in ancestors
    )


@lru_cache(maxsize=1 << 16)
def _make_taxon(rank: str | None, name: str) -> Taxon | None:
    """Return the normalized Taxon, or None for a placeholder or a family name at genus ``rank``."""
    name = normalize_name(name)
    if is_placeholder(name) or (rank == "genus" and name.endswith(_FAMILY_SUFFIXES)):
        return None
    name = capitalize_name(name) if rank else name
    return Taxon("domain" if rank == "kingdom" and name in _DOMAINS else rank, name)
