"""Look up names in the packaged table of NCBI's eukaryote genera and their ancestors.

``scripts/build_genus_table.py`` writes the table. The genera are stored in one sorted file per
initial letter, so a lookup decompresses only a small part of it.
"""

import lzma
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from placer.sequence.records import Lineage, Taxon

TABLE_DIRECTORY = Path(__file__).with_name("genera")
HIGHER_TAXA_SHARD = "higher"
"""The file of the taxa above the genus. The other files are named by an initial letter."""


class NcbiTaxon(NamedTuple):
    """A genus or a higher taxon of NCBI Taxonomy."""

    name: str
    rank: str | None
    """One of RANKS, or None for any other rank."""
    taxid: int
    species_count: int
    """The species with a binomial that NCBI lists in it. NCBI omits most unsequenced species."""
    parent_index: int
    """The line of its parent in the file of higher taxa; -1 for a domain."""
    epithets: tuple[str, ...]
    """The epithets of its species, stored only for a genus that has a homonym."""

    def get_path(self) -> list[NcbiTaxon]:
        """Return the taxa from the domain down to this one, including unranked ones."""
        if self.parent_index < 0:
            return [self]
        return [*_parse_line(_read_shard(HIGHER_TAXA_SHARD)[self.parent_index]).get_path(), self]

    def get_lineage(self) -> Lineage:
        """Return the ranked taxa from the domain down to this one, which may be unranked."""
        return tuple(
            Taxon(taxon.rank, taxon.name)
            for taxon in self.get_path()
            if taxon.rank or taxon is self
        )


def find_genera(name: str) -> list[NcbiTaxon]:
    """Return the genera called ``name``: several for a homonym, even of a prokaryote.

    >>> sorted(genus.get_lineage()[-2].name for genus in find_genera("Morus"))
    ['Moraceae', 'Sulidae']
    """
    return _search_shard(name[0], name) if "A" <= name[:1] <= "Z" else []


def find_taxa(taxon: Taxon) -> list[NcbiTaxon]:
    """Return the genera and higher taxa that ``taxon`` may name, preferring those of its rank."""
    if taxon.rank == "species":
        return []
    if taxon.rank == "genus":
        return find_genera(taxon.name)
    candidates = _search_shard(HIGHER_TAXA_SHARD, taxon.name)
    if taxon.rank is None:
        return candidates + find_genera(taxon.name)
    return [candidate for candidate in candidates if candidate.rank == taxon.rank] or candidates


def resolve_taxon(taxon: Taxon, lineage: Iterable[Taxon] = ()) -> NcbiTaxon | None:
    """Return NCBI's entry for ``taxon``; None if it has none, or if the name is ambiguous.

    Of several homonyms, the one that has the most ancestors in ``lineage`` is returned. If they
    tie, the species in ``lineage`` decides.

    >>> resolve_taxon(Taxon("genus", "Morus")) is None
    True
    >>> resolve_taxon(Taxon("genus", "Morus"), [Taxon("class", "Aves")]).taxid
    37577
    """
    candidates = find_taxa(taxon)
    if len(candidates) > 1:
        names = {member.name for member in lineage}
        overlaps = [
            (
                sum(ancestor.name in names for ancestor in candidate.get_path()[:-1]),
                any(f"{candidate.name} {epithet}" in names for epithet in candidate.epithets),
            )
            for candidate in candidates
        ]
        candidates = [
            candidate
            for candidate, overlap in zip(candidates, overlaps, strict=True)
            if overlap == max(overlaps)
        ]
    return candidates[0] if len(candidates) == 1 else None


def get_species_count(genus: str, lineage: Iterable[Taxon] = ()) -> int | None:
    """Return the number of named species that NCBI lists in ``genus``; None if it is unknown.

    ``lineage`` distinguishes homonyms.

    >>> get_species_count("Caretta"), get_species_count("Nosuchgenus")
    (1, None)
    """
    entry = resolve_taxon(Taxon("genus", genus), lineage)
    return entry.species_count if entry else None


def _search_shard(shard: str, name: str) -> list[NcbiTaxon]:
    """Return the taxa called ``name`` in the sorted file ``shard``."""
    lines = _read_shard(shard)
    start, end = bisect_left(lines, f"{name}\t"), bisect_left(lines, f"{name}\n")
    return list(map(_parse_line, lines[start:end]))


@cache
def _read_shard(shard: str) -> list[str]:
    return lzma.decompress((TABLE_DIRECTORY / f"{shard}.tsv.xz").read_bytes()).decode().splitlines()


@lru_cache(maxsize=1 << 14)
def _parse_line(line: str) -> NcbiTaxon:
    name, rank, taxid, species_count, parent_index, epithets = line.split("\t")
    return NcbiTaxon(
        name,
        rank or None,
        int(taxid),
        int(species_count),
        int(parent_index),
        tuple(epithets.split()),
    )
