"""Decide from ancestor names alone whether two occurrences of a name denote one taxon."""

from collections.abc import Sequence
from enum import IntEnum

from placer.sequence.records import RANKS

KINGDOM, PHYLUM, CLASS, ORDER, FAMILY, GENUS, SPECIES = range(RANKS.index("kingdom"), len(RANKS))
UNRANKED = -1
RANK_INDICES = {None: UNRANKED} | {rank: number for number, rank in enumerate(RANKS)}

RankedName = tuple[int, str]
"""A taxon's index in RANKS (or UNRANKED), and its name."""

SYNONYMS = {
    "eukarya": "eukaryota",
    "eucarya": "eukaryota",
    "animalia": "metazoa",
    "plantae": "viridiplantae",
    "chloroplastida": "viridiplantae",
}
"""NCBI's names for those of GBIF, BOLD, WoRMS and SILVA. Others are inferred from shared taxa."""
CLASS_SYNONYMS = {"actinopterygii": "actinopteri", "teleostei": "actinopteri"}
"""Synonyms only at class rank: as clades, they are nested."""


class LineageAgreement(IntEnum):
    """How well the ancestors of two occurrences of a name agree, in ascending order."""

    DIFFERENT_KINGDOMS = 0
    """For example a plant and an animal, which may share even a binomial."""
    HOMONYMS = 1
    DISPUTED = 2
    """The difference is consistent both with two authorities and with homonyms."""
    UNDETERMINED = 3
    """The lineages are compatible, but too incomplete to confirm a match."""
    SAME = 4


def canonicalize_name(rank: int, name: str) -> str:
    """Return the case-folded NCBI form of ``name``, for comparison. ``rank`` indexes RANKS.

    >>> canonicalize_name(KINGDOM, "Animalia")
    'metazoa'
    """
    name = name.casefold()
    return SYNONYMS.get(name) or (CLASS_SYNONYMS.get(name, name) if rank == CLASS else name)


def compare_ancestors(
    rank: int, ancestors: Sequence[RankedName], other_ancestors: Sequence[RankedName]
) -> LineageAgreement:
    """Return how well the ancestors (root first) of two same-named taxa at ``rank`` agree.

    Taxa above the family have no homonyms at their own rank. Authorities move a taxon between
    parents, sometimes between grandparents, and very rarely between phyla.
    """
    if UNRANKED < rank < FAMILY:
        return LineageAgreement.SAME
    ranks, other_ranks = (
        {canonicalize_name(*ranked_name): ranked_name[0] for ranked_name in path}
        for path in (ancestors, other_ancestors)
    )
    shared_names = ranks.keys() & other_ranks.keys()
    uniqueness_rank = PHYLUM if rank == FAMILY else CLASS if rank == UNRANKED else ORDER
    if any(uniqueness_rank <= max(ranks[name], other_ranks[name]) < GENUS for name in shared_names):
        return LineageAgreement.SAME
    if (
        rank != SPECIES
        and ancestors
        and ancestors[-1:] == other_ancestors[-1:]
        and ancestors[-1][0] == UNRANKED
    ):
        return LineageAgreement.SAME
    unshared_ranks, other_unshared_ranks = (
        {path[n] for n in path.keys() - shared_names} for path in (ranks, other_ranks)
    )
    broadest_conflict = min(unshared_ranks & other_unshared_ranks - {UNRANKED}, default=GENUS)
    is_plant_and_animal = {_is_plant(ancestors), _is_plant(other_ancestors)} == {True, False}
    if broadest_conflict <= KINGDOM or is_plant_and_animal:
        return LineageAgreement.DIFFERENT_KINGDOMS
    if rank == SPECIES:
        return LineageAgreement.SAME
    min_length = min(len(ranks), len(other_ranks))
    mostly_differ = (
        UNRANKED in unshared_ranks | other_unshared_ranks
        and min_length > 2
        and len(shared_names) < min_length / 2
    )
    if mostly_differ or broadest_conflict == PHYLUM:
        return LineageAgreement.HOMONYMS
    return (
        LineageAgreement.DISPUTED if broadest_conflict <= ORDER else LineageAgreement.UNDETERMINED
    )


def _is_plant(path: Sequence[RankedName]) -> bool | None:
    """Return whether ``path`` has a botanical (-aceae) or zoological (-idae) family, else None."""
    name = next((name for rank, name in reversed(path) if rank != GENUS), "")
    return name.endswith("aceae") if name.endswith(("aceae", "idae")) else None
