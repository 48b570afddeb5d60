"""Decide which kind of verdict a query gets. ``messages`` turns the result into sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from placer.classify.results import (
    Call,
    ContaminationResult,
    HaplotypeMatch,
    Neighbour,
    Novelty,
    SpeciesMatch,
    UnplacedReason,
)


class VerdictKind(Enum):
    """The main statement of the verdict on a placed query."""

    SPECIES_MATCH = auto()
    """It matches one or more named species."""
    UNNAMED_MATCH = auto()
    """It is conspecific with a record that names no species."""
    NO_CALL = auto()
    """No taxon reaches the confidence threshold."""
    SPECIES_CALL = auto()
    """A species is called, although no record is close enough to match."""
    DEEPEST_LABEL = auto()
    """The whole lineage of its nearest relatives is called, and it ends above the species."""
    NOVEL_TAXON = auto()
    """It probably belongs to a taxon within the called one that the reference lacks."""
    UNCERTAIN_CHILD = auto()
    """The next taxon below the called one falls short of the confidence threshold."""


@dataclass(frozen=True)
class VerdictEvidence:
    """The classifier's results for a placed query. Fields mean what they do in ``Placement``."""

    lineage: Sequence[Call]
    uncalled: Sequence[Call]
    nearest: Neighbour
    """The record on which the call is based, however the neighbours are ranked."""
    is_partial: bool
    matches: Sequence[SpeciesMatch] = ()
    next_species: SpeciesMatch | None = None
    identical_to: Sequence[str] = ()
    is_unnamed: bool = False
    """Whether ``nearest`` is close enough to be conspecific, but names no species."""
    haplotype: HaplotypeMatch | None = None
    novel: Novelty | None = None


def choose_verdict_kind(evidence: VerdictEvidence) -> VerdictKind:
    """Return the most specific statement that ``evidence`` supports."""
    if evidence.matches:
        return VerdictKind.SPECIES_MATCH
    if evidence.lineage and evidence.lineage[-1].rank == "species":
        return VerdictKind.SPECIES_CALL
    if evidence.is_unnamed:
        return VerdictKind.UNNAMED_MATCH
    if not evidence.lineage:
        return VerdictKind.NO_CALL
    if not evidence.uncalled:
        return VerdictKind.DEEPEST_LABEL
    return VerdictKind.NOVEL_TAXON if evidence.novel else VerdictKind.UNCERTAIN_CHILD


def choose_unplaced_reason(
    contamination: ContaminationResult | None, has_hits: bool
) -> UnplacedReason:
    """Return why a query is unplaced, given the ``contamination`` screen and the search."""
    if contamination is None:
        return UnplacedReason.DISTANT_RELATIVES if has_hits else UnplacedReason.NO_RELATIVES
    if contamination.kind or contamination.reference_coverage is not None:
        return UnplacedReason.NOT_MITOCHONDRIAL
    return UnplacedReason.NO_RELATIVES
