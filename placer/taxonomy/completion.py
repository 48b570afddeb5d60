"""Add missing higher ranks to lineages from the packaged NCBI table."""

from collections.abc import Sequence

from placer.sequence.records import RANKS, Lineage, Taxon
from placer.taxonomy.homonyms import (
    RANK_INDICES,
    LineageAgreement,
    canonicalize_name,
    compare_ancestors,
)
from placer.taxonomy.ncbi_table import NcbiTaxon, resolve_taxon


def add_ancestors(lineage: Lineage) -> Lineage:
    """Return ``lineage`` preceded by NCBI's taxa of broader rank than its first taxon.

    The broadest taxon that NCBI identifies supplies them. Without one, ``lineage`` is returned.

    >>> [taxon.name for taxon in add_ancestors((Taxon("genus", "Atilax"),))[-3:]]
    ['Carnivora', 'Herpestidae', 'Atilax']
    """
    for depth, taxon in enumerate(lineage):
        if entry := resolve_taxon(taxon, lineage):
            if not depth:
                lineage = (Taxon(taxon.rank or entry.rank, taxon.name), *lineage[1:])
            given_ranks = [RANKS.index(rank) for rank, _ in lineage if rank]
            broader_ranks = RANKS[: min(given_ranks, default=len(RANKS))]
            names = {name for _, name in lineage}
            return (
                *(
                    ancestor
                    for ancestor in entry.get_lineage()[:-1]
                    if ancestor.rank in broader_ranks and ancestor.name not in names
                ),
                *lineage,
            )
    return lineage


def complete_binomials(lineages: Sequence[Lineage]) -> list[Lineage]:
    """Return ``lineages``, with NCBI's ancestors added to those that start at the genus.

    The other lineages take precedence: the added ancestors stop at the narrowest taxon that they
    name, so NCBI never moves a taxon that the user has placed.
    """
    if not any(lineage and lineage[0].rank == "genus" for lineage in lineages):
        return list(lineages)
    placed_names = {
        taxon.name
        for lineage in lineages
        if lineage and lineage[0].rank != "genus"
        for taxon in lineage
    }

    def complete_lineage(lineage: Lineage) -> Lineage:
        if not lineage or lineage[0].rank != "genus":
            return lineage
        completed = add_ancestors(lineage)
        placed_depths = (
            depth
            for depth, (rank, name) in enumerate(completed)
            if name in placed_names and rank != "species"
        )
        return completed[max(placed_depths, default=0) :]

    return list(map(complete_lineage, lineages))


def identify_taxon(lineage: Lineage) -> NcbiTaxon | None:
    """Return NCBI's entry for the last taxon of ``lineage``; None if it has none that agrees.

    >>> identify_taxon((Taxon("kingdom", "Animalia"),)).taxid
    33208
    >>> identify_taxon((Taxon("kingdom", "Fungi"), Taxon("genus", "Caretta"))) is None
    True
    """
    rank, name = lineage[-1]
    ncbi_name = canonicalize_name(RANK_INDICES[rank], name).capitalize()
    entry = resolve_taxon(lineage[-1], lineage) or resolve_taxon(Taxon(rank, ncbi_name), lineage)
    if entry is None:
        return None
    ancestors, ncbi_ancestors = (
        [(RANK_INDICES[taxon.rank], taxon.name) for taxon in path[:-1]]
        for path in (lineage, entry.get_path())
    )
    agreement = compare_ancestors(RANK_INDICES[rank], ancestors, ncbi_ancestors)
    return entry if agreement > LineageAgreement.HOMONYMS else None


def find_disjoint_taxon(lineage: Lineage, other: Lineage) -> Taxon | None:
    """Return the broadest NCBI taxon of ``lineage`` that excludes ``other``, or None.

    Both lineages are looked up in NCBI, so two taxonomies that differ in their names agree.
    """
    path, other_path = _find_ncbi_lineage(lineage), _find_ncbi_lineage(other)
    if not path or not other_path or path[-1] in other_path or other_path[-1] in path:
        return None
    return next(taxon for taxon in path if taxon not in other_path)


def _find_ncbi_lineage(lineage: Lineage) -> Lineage:
    """Return NCBI's lineage of the narrowest ranked taxon of ``lineage`` that it identifies."""
    entries = (identify_taxon(lineage[:end]) for end in range(len(lineage), 0, -1))
    return next((entry.get_lineage() for entry in entries if entry and entry.rank), ())
