"""The verdict of a placement: the sentences that state its result."""

from collections.abc import Iterator, Sequence

from placer.classify.results import (
    Call,
    ContaminationResult,
    Neighbour,
    SpeciesMatch,
)
from placer.workflows.messages import (
    MAX_LISTED_NAMES,
    Message,
    abbreviate_species,
    format_confidence,
    format_identity,
    format_list,
    format_message,
    format_taxon,
    has_species,
)
from placer.workflows.verdict import VerdictEvidence, VerdictKind, choose_verdict_kind

_MIN_COMPARABLE_OVERLAP_RATIO = 0.9
"""Two identities are shown without their overlaps if those have at least this ratio."""
_DECOY_DESCRIPTIONS = {
    "bacterial 16S": "bacterial or archaeal 16S rRNA",
    "bacterial": "bacterial DNA",
    "bacterial COI": "bacterial COI (coxA)",
    "plastid": "plastid (chloroplast) DNA",
    "plastid rRNA": "plastid (chloroplast) rRNA",
    "nuclear rRNA": "nuclear rRNA (18S, ITS or 28S)",
    "nuclear": "nuclear DNA (Alu or L1 repeats)",
    "vector": "a cloning vector, or a phage such as phiX",
}
"""The description of each value of ``ContaminationResult.kind``."""


def format_verdict(evidence: VerdictEvidence) -> str:
    """Return the verdict on a placed query: what it matches or, failing that, its taxon."""
    sentences = [_format_identical_records(evidence)] if evidence.identical_to else []
    match kind := choose_verdict_kind(evidence):
        case VerdictKind.SPECIES_MATCH:
            sentences += _iter_species_match_sentences(evidence)
        case VerdictKind.UNNAMED_MATCH:
            sentences.append(_format_unnamed_match(evidence))
            if uncertain := [c for c in evidence.uncalled if c.rank not in (None, "species")]:
                rank, confidence = f"{uncertain[-1].rank}", uncertain[-1].confidence
                sentences.append(_format_higher_call(rank, confidence, evidence.lineage))
        case VerdictKind.NO_CALL:
            similarity = _format_similarity(evidence.nearest)
            sentences.append(f"Cannot be called to any taxon with confidence ({similarity}).")
        case _:
            sentences.append(_format_taxon_call(kind, evidence))
    haplotype = evidence.haplotype
    is_conspecific = kind in (VerdictKind.SPECIES_MATCH, VerdictKind.UNNAMED_MATCH)
    is_informative = evidence.is_partial and (is_conspecific or not has_species(evidence.nearest))
    if haplotype and haplotype.status == "new" and is_informative:
        noun = "difference" if haplotype.differences == 1 else "differences"
        sentences.append(
            f"It is a new haplotype: {haplotype.differences:,} {noun} from {haplotype.accession} "
            f"in {haplotype.compared:,} bases."
        )
    return " ".join(sentences)


def _format_identical_records(evidence: VerdictEvidence) -> str:
    """Return the sentence on the identical records: their ids, species and overlaps.

    The species are omitted if they are exactly the matches, which the next sentence names.
    """
    records = format_list(evidence.identical_to)
    if not (haplotype := evidence.haplotype):
        return f"Identical to {records}."
    if haplotype.species and {*haplotype.species} != {match.species for match in evidence.matches}:
        records += f" ({format_list(abbreviate_species(haplotype.species), rest='other species')})"
    overlap = f"all {haplotype.query_bases:,} bases"
    if haplotype.min_compared < haplotype.query_bases:
        bounds = dict.fromkeys(
            f"{count:,}" for count in (haplotype.min_compared, haplotype.compared)
        )
        overlap = f"{' to '.join(bounds)} of its {haplotype.query_bases:,} bases"
    return f"Identical to {records} over {overlap}."


def _iter_species_match_sentences(evidence: VerdictEvidence) -> Iterator[str]:
    """Yield the sentence on the matched species, then each caveat that applies."""
    matches, nearest, lineage = evidence.matches, evidence.nearest, evidence.lineage
    yield _format_species_matches(matches, evidence.next_species, bool(evidence.identical_to))
    if nearest.accession not in evidence.identical_to and not has_species(nearest):
        yield f"Its nearest record is unnamed ({_format_similarity(nearest)})."
    if len(matches) == 1 and not (lineage and lineage[-1].rank == "species"):
        yield _format_higher_call("species", matches[0].confidence, lineage)
    if unlisted := [match.species for match in matches if match.listed is False]:
        names = format_list(abbreviate_species(unlisted), rest="other species")
        yield f"{names} {'are' if len(unlisted) > 1 else 'is'} not on the checklist."


def _format_higher_call(rank: str, confidence: float, lineage: Sequence[Call]) -> str:
    """Return the sentence on why the called ``lineage`` stops above ``rank``."""
    outcome = "there is no call"
    if lineage:
        outcome = f"the call is {format_taxon(lineage[-1].rank, lineage[-1].name)}"
    return f"The {rank} is uncertain ({format_confidence(confidence)}), so {outcome}."


def _format_species_matches(
    matches: Sequence[SpeciesMatch], next_species: SpeciesMatch | None, is_identical: bool
) -> str:
    """Return the sentence that names ``matches``. ``is_identical``: a record equals the query."""
    species = [match.species for match in matches]
    identities = [match.identity for match in matches if match.identity is not None]
    details = []
    if identities:
        bounds = dict.fromkeys(map(format_identity, (min(identities), max(identities))))
        qualifier = ""
        if not is_identical and (compared := min(match.compared or 0 for match in matches)):
            is_uniform = all(match.compared == compared for match in matches)
            qualifier = f" over {'' if is_uniform else 'at least '}{compared:,} bases"
        details.append(f"{' to '.join(bounds)} identical{qualifier}")
    if next_species and next_species.identity is not None:
        name = abbreviate_species([species[:MAX_LISTED_NAMES][-1], next_species.species])[1]
        identity = _format_next_identity(next_species, matches[0].compared)
        details.append(f"the next species, {name}, {identity}")
    caveat = ", which this reference cannot tell apart" if len(matches) > 1 else ""
    names = format_list(abbreviate_species(species), "or", "other species")
    return f"Matches {names}{caveat}{_format_parenthetical(details)}."


def _format_next_identity(next_species: SpeciesMatch, match_compared: int | None) -> str:
    """Return the identity of ``next_species``, with its overlap if that is much the shorter.

    ``match_compared`` is the number of bases compared with the matched record.
    """
    identity, compared = format_identity(next_species.identity), next_species.compared
    if compared and compared < _MIN_COMPARABLE_OVERLAP_RATIO * (match_compared or 0):
        return f"{identity} over {compared:,} bases"
    return identity


def _format_unnamed_match(evidence: VerdictEvidence) -> str:
    """Return the sentence on a query whose nearest record is conspecific but names no species."""
    nearest, next_species, haplotype = evidence.nearest, evidence.next_species, evidence.haplotype
    rank, name = next((taxon for taxon in reversed(nearest.lineage) if taxon.rank), (None, None))
    if rank == "genus":
        record = f"an unnamed {name}"
    elif name:
        record = f"an unnamed member of {format_taxon(rank, name)}"
    else:
        record = "an unlabelled record"
    details = []
    if nearest.accession not in evidence.identical_to:
        details.append(_format_similarity(nearest))
    elif nearest.organism not in (name, f"{name} sp.", nearest.accession):
        details.append(nearest.organism)
    if next_species and next_species.identity is not None:
        species = abbreviate_species([f"{name} sp.", next_species.species])[1]
        identity = _format_next_identity(next_species, haplotype.compared if haplotype else None)
        details.append(f"the nearest named species, {species}, {identity}")
    return f"Matches {record}{_format_parenthetical(details)}."


def _format_taxon_call(kind: VerdictKind, evidence: VerdictEvidence) -> str:
    """Return the sentence of the given ``kind`` on a query that has a call but no match."""
    nearest, call = evidence.nearest, evidence.lineage[-1]
    taxon = format_taxon(call.rank, call.name)
    shows_nearest = bool(nearest.identity) and nearest.accession not in evidence.identical_to
    similarity = f" ({_format_similarity(nearest)})" if shows_nearest else ""
    if kind is VerdictKind.SPECIES_CALL:
        return f"Belongs to the species {taxon}{similarity}."
    if kind is VerdictKind.DEEPEST_LABEL:
        return f"Belongs to {taxon}; its nearest relatives are not named any further{similarity}."
    if kind is VerdictKind.NOVEL_TAXON and (novel := evidence.novel):
        return f"Looks like a new {novel.rank} of {taxon}, not in this reference{similarity}."
    child = evidence.uncalled[0]
    is_repeated = shows_nearest and child.rank == "species" and child.name in _get_label(nearest)
    candidate = "that species" if is_repeated else format_taxon(child.rank, child.name)
    confidence = format_confidence(child.confidence)
    return f"Belongs to {taxon}{similarity}; {candidate} is uncertain ({confidence})."


def _get_label(neighbour: Neighbour) -> str:
    """Return the organism of ``neighbour``, after its accession if it names no species."""
    if neighbour.organism and has_species(neighbour):
        return neighbour.organism
    return ", ".join(dict.fromkeys(filter(None, (neighbour.accession, neighbour.organism))))


def _format_similarity(neighbour: Neighbour) -> str:
    """Return a phrase such as ``93.9% identical to Passer domesticus``."""
    if neighbour.identity is None:
        return f"nearest to {_get_label(neighbour)}"
    return f"{format_identity(neighbour.identity)} identical to {_get_label(neighbour)}"


def _format_parenthetical(details: Sequence[str]) -> str:
    """Return the non-empty ``details`` in parentheses after a space, or an empty string."""
    return f" ({'; '.join(filter(None, details))})" if any(details) else ""


def format_unplaced_verdict(related: bool) -> str:
    """Return the verdict on a query without a call. ``related``: the search found some hit."""
    return format_message(Message.DISTANT_RELATIVES if related else Message.NO_RELATIVES)


def format_contamination_verdict(contamination: ContaminationResult) -> str:
    """Return the verdict on a query that the ``contamination`` screen rejected."""
    if contamination.kind:
        decoy = _DECOY_DESCRIPTIONS[contamination.kind]
        coverage = _format_coverage(contamination.coverage)
        if contamination.is_certain:
            return f"Looks like {decoy}, not mitochondrial DNA."
        if contamination.kind == "nuclear":
            return (
                f"Probably nuclear DNA, not mitochondrial: {coverage} of it is Alu or L1 repeats."
            )
        if contamination.reference_coverage is None:
            return (
                f"May not be mitochondrial: {coverage} of it is more like {decoy} "
                "than like anything in this reference."
            )
    if contamination.reference_coverage is None:
        return format_message(Message.NO_RELATIVES)
    coverage = _format_coverage(contamination.reference_coverage)
    return (
        f"Only {coverage} of it aligns to this reference, too little to name it. "
        "It is probably nuclear or bacterial DNA, or from a group that the reference lacks."
    )


def _format_coverage(percentage: float) -> str:
    return format_identity(percentage, 0) if percentage >= 1 else "under 1%"


def format_chimera_verdict(verdict: str, is_identical: bool = False, is_placed: bool = True) -> str:
    """Return ``verdict`` as a statement about the larger part of a chimeric query.

    ``is_identical`` is whether that part equals a record, in which case ``verdict`` has no verb.
    Unless ``is_placed``, ``verdict`` may have a subject of its own, and stays a separate sentence.
    """
    if not is_placed:
        return f"Mixed, and the larger part cannot be named. {verdict}"
    verb = "is " if is_identical else ""
    return f"Mixed, and the larger part {verb}{verdict[0].lower()}{verdict[1:]}"
