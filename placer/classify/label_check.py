"""Check a sequence's taxonomic label against its classification.

The results are enums and numbers. ``placer.workflows.audit_messages`` writes their sentences.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from operator import eq
from typing import NamedTuple

from placer.classify import DEFAULT_SPECIES_CONFIDENCE
from placer.classify.bacterial_coi import is_prokaryote_lineage
from placer.classify.classification import Classification
from placer.classify.label_quality import QualityProblem, find_quality_problem
from placer.classify.label_resolution import ResolvedLabel
from placer.classify.label_synonyms import find_synonym
from placer.classify.mislabel_evidence import MislabelEvidence, compute_mislabel_evidence
from placer.classify.results import Call, ContaminationResult, SpeciesMatch, Verdict
from placer.classify.species import Checklist
from placer.classify.species_features import MAX_TIE_DISTANCE
from placer.io.lineages import get_name_at_rank
from placer.sequence.annotations import Flag
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import RANKS, Lineage, Taxon
from placer.taxonomy.completion import find_disjoint_taxon

MIN_CONFLICT_PROBABILITY = 0.5
"""By default, a label conflicts when it is more likely wrong than right."""

_BROAD_RANKS = RANKS[: RANKS.index("family")]


class LabelOutcome(Enum):
    """The rule that decided a label check. Several outcomes share one verdict."""

    CONTAMINANT = auto()
    """The sequence resembles a non-mitochondrial decoy."""
    UNLABELLED = auto()
    """There is no label to check."""
    CONFIRMED_BY_CALL = auto()
    """Every taxon of the label is called."""
    CONFIRMED_BY_MATCH = auto()
    """The call stops above the species, but the label's species is the only best match."""
    WEAK_MATCH = auto()
    """The label's species is the only best match, with insufficient confidence."""
    TIED_SPECIES = auto()
    """The label's species is one of several equally good matches."""
    SYNONYM = auto()
    """The matched species is probably another name or spelling of the label's."""
    MISLABELLED = auto()
    """The mislabel model rejects the label."""
    OUTSIDE_CALLED_TAXON = auto()
    """NCBI puts the label in another order or broader taxon than the confident calls."""
    UNRECOGNIZED = auto()
    """Neither the reference nor NCBI identifies the label, and it has no rank above the family."""
    LOW_QUALITY = auto()
    """The sequence has a quality problem."""
    NO_EXPECTED_HITS = auto()
    """The sequence has no hits, although the reference has genomes of the label's taxon."""
    ABSENT = auto()
    """The reference lacks a taxon of the label."""
    UNCONFIRMED = auto()
    """The reference has the label's taxa, but neither confirms nor rejects them."""


class LabelCheck(NamedTuple):
    """The result of ``check_label``: a verdict, and the values that explain it."""

    outcome: LabelOutcome
    verdict: Verdict
    rank: str | None = None
    strength: float = 0.0
    """From 0 to 1; it orders results with the same verdict and rank."""
    taxon: Taxon | None = None
    """The taxon of the label that the outcome concerns."""
    agreed_taxa: Lineage = ()
    """The leading taxa of the label that the confident calls confirm."""
    calls: tuple[Call, ...] = ()
    """The confident calls, broadest first."""
    matches: Sequence[SpeciesMatch] = ()
    """The species matches that the outcome concerns."""
    contamination: ContaminationResult | None = None
    """Set if the sequence has no usable hits; empty if it resembles no decoy either."""
    quality_problem: QualityProblem | None = None
    mislabel_evidence: MislabelEvidence | None = None
    has_disjoint_call: bool = False
    """Whether NCBI puts an absent label and the calls in different orders or broader taxa."""

    @property
    def is_unchecked(self) -> bool:
        """Whether the label is absent, and the calls leave a gross swap possible.

        They agree with it no further than the kingdom, or name another order or broader taxon.
        """
        return self.outcome is LabelOutcome.ABSENT and (
            all(taxon.rank in ("domain", "kingdom") for taxon in self.agreed_taxa)
            or self.has_disjoint_call
        )

    @property
    def tied_species(self) -> tuple[str, ...]:
        """The indistinguishable species, if the label's species is one of several."""
        if self.outcome is not LabelOutcome.TIED_SPECIES:
            return ()
        return tuple(sorted(match.species for match in self.matches))


def check_label(
    label: ResolvedLabel,
    classification: Classification,
    min_confidence: float | None = None,
    checklist: Checklist | None = None,
) -> LabelCheck:
    """Return whether ``classification`` confirms ``label``, contradicts it, or does neither.

    ``min_confidence`` replaces the default thresholds for calls, species matches and conflicts.
    Two species that are both on ``checklist`` are never treated as synonyms.
    """
    identification, contamination = classification.identification, classification.contamination
    if contamination and contamination.kind:
        is_label_plausible = Flag.BACTERIAL in classification.flags and is_prokaryote_lineage(
            taxon.name for taxon in label.taxa
        )
        is_conflict = label.taxa and contamination.is_certain and not is_label_plausible
        verdict: Verdict = "conflict" if is_conflict else "poor"
        strength = 1 if label.taxa else 0.0
        return LabelCheck(
            LabelOutcome.CONTAMINANT, verdict, strength=strength, contamination=contamination
        )
    if not label.taxa:
        problem = find_quality_problem(classification)
        verdict = "poor" if problem else "unlabelled"
        return LabelCheck(LabelOutcome.UNLABELLED, verdict, quality_problem=problem)

    calls = identification.select_confident_calls(min_confidence)
    called_nodes = identification.nodes[: len(calls)]
    agreed_count = sum(map(eq, label.nodes, called_nodes, strict=False))
    matches, _ = classification.find_species_matches(checklist)
    make_check = partial(
        LabelCheck,
        taxon=label.taxa[-1],
        agreed_taxa=label.taxa[:agreed_count],
        calls=calls,
        matches=matches,
        contamination=None
        if identification.search_result
        else contamination or ContaminationResult(),
    )
    if agreed_count == len(label.taxa):
        return make_check(LabelOutcome.CONFIRMED_BY_CALL, "agrees", label.taxa[-1].rank)
    species = get_name_at_rank(label.taxa, "species")
    if species and (synonym := find_synonym(label, classification, matches, checklist)):
        return make_check(
            LabelOutcome.SYNONYM,
            "synonym",
            "species",
            synonym.confidence,
            taxon=Taxon("species", species),
            matches=[synonym],
        )
    best_identity = max((match.identity or 0 for match in matches), default=0)
    min_tied_identity = best_identity - 100 * MAX_TIE_DISTANCE
    tied_matches = [match for match in matches if (match.identity or 0) >= min_tied_identity]
    if any(match.species == species for match in tied_matches):
        return make_check(
            *_check_tied_species(tied_matches, min_confidence), "species", matches=tied_matches
        )

    problem = find_quality_problem(classification)
    evidence = compute_mislabel_evidence(label, classification, len(calls))
    probability = evidence.probability if evidence else 0.0
    min_probability = MIN_CONFLICT_PROBABILITY if min_confidence is None else min_confidence
    # Sequencing errors increase the distance to the labelled taxon, but cause no competing call.
    if (
        evidence
        and probability >= min_probability
        and (not problem or evidence.competing_call in calls)
    ):
        return make_check(
            LabelOutcome.MISLABELLED,
            "conflict",
            evidence.taxon.rank,
            probability,
            taxon=evidence.taxon,
            mislabel_evidence=evidence,
        )
    if problem:
        return make_check(LabelOutcome.LOW_QUALITY, "poor", quality_problem=problem)
    if not identification.search_result and (
        taxon := _find_taxon_with_genomes(label, classification)
    ):
        return make_check(
            LabelOutcome.NO_EXPECTED_HITS,
            "conflict",
            taxon.rank,
            MIN_CONFLICT_PROBABILITY,
            taxon=taxon,
        )
    disjoint = _find_disjoint_order(label, calls)
    # A query from a taxon that the reference lacks is often called its only phylum or class.
    if disjoint and calls[-1].rank not in (None, *_BROAD_RANKS):
        return make_check(
            LabelOutcome.OUTSIDE_CALLED_TAXON,
            "conflict",
            disjoint.rank,
            calls[-1].confidence,
            taxon=disjoint,
        )
    if not label.nodes and all(taxon.rank not in _BROAD_RANKS for taxon in label.taxa):
        return make_check(LabelOutcome.UNRECOGNIZED, "unconfirmed")
    if label.absent_taxa:
        absent = next((taxon for taxon in label.absent_taxa if taxon.rank), label.absent_taxa[0])
        return make_check(
            LabelOutcome.ABSENT,
            "absent",
            absent.rank,
            probability,
            taxon=absent,
            has_disjoint_call=disjoint is not None,
            mislabel_evidence=evidence,
        )
    unconfirmed_ranks = (taxon.rank for taxon in label.taxa[agreed_count:] if taxon.rank)
    rank = next(unconfirmed_ranks, None) if agreed_count else None
    return make_check(
        LabelOutcome.UNCONFIRMED, "unconfirmed", rank, probability, mislabel_evidence=evidence
    )


def _find_disjoint_order(label: ResolvedLabel, calls: Sequence[Call]) -> Taxon | None:
    """Return an order or broader taxon of the absent ``label`` that excludes ``calls``, or None."""
    if not label.absent_taxa:
        return None
    taxon = find_disjoint_taxon(label.taxa, tuple(Taxon(call.rank, call.name) for call in calls))
    return taxon if taxon and taxon.rank in _BROAD_RANKS else None


def _check_tied_species(
    tied_matches: Sequence[SpeciesMatch], min_confidence: float | None
) -> tuple[LabelOutcome, Verdict]:
    """Return the outcome for a species that is among the best ``tied_matches`` but not called."""
    if len(tied_matches) > 1:
        return LabelOutcome.TIED_SPECIES, "unconfirmed"
    threshold = DEFAULT_SPECIES_CONFIDENCE if min_confidence is None else min_confidence
    if tied_matches[0].confidence >= threshold:
        return LabelOutcome.CONFIRMED_BY_MATCH, "agrees"
    return LabelOutcome.WEAK_MATCH, "unconfirmed"


def _find_taxon_with_genomes(label: ResolvedLabel, classification: Classification) -> Taxon | None:
    """Return a taxon of ``label`` with whole genomes, in which any member would have had a hit.

    The taxon is a class or narrower for a genome-sized query, and a species for a barcode.
    """
    clusters = classification.classifier.clusters
    subtree_ends = classification.classifier.tree.subtree_ends
    is_genome = classification.full_query.unmasked_count >= BARCODE_LIMIT_BASES
    ranks = RANKS[RANKS.index("class" if is_genome else "species") :]
    for node, taxon in zip(label.nodes, label.taxa, strict=False):
        lengths = clusters.max_lengths[
            clusters.node_offsets[node] : clusters.node_offsets[subtree_ends[node]]
        ]
        if taxon.rank in ranks and lengths.max() >= BARCODE_LIMIT_BASES:
            return taxon
    return None
