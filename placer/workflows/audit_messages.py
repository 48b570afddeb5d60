"""Write the evidence sentences of an audit finding from the result of a label check."""

from collections.abc import Sequence

from placer.classify.label_check import LabelCheck, LabelOutcome
from placer.classify.label_quality import QualityIssue, QualityProblem
from placer.classify.mislabel_evidence import MislabelEvidence, NearestMember
from placer.classify.results import SpeciesMatch
from placer.sequence.records import Genome
from placer.workflows.duplicates import NearDuplicate
from placer.workflows.messages import (
    abbreviate_species,
    format_confidence,
    format_identity,
    format_list,
    format_taxon,
)
from placer.workflows.verdict_messages import format_contamination_verdict


def format_label_check(check: LabelCheck) -> str:
    """Return the sentences that explain the verdict of ``check``."""
    taxon = format_taxon(*check.taxon) if check.taxon else ""
    evidence, problem = check.mislabel_evidence, check.quality_problem
    agreement = (
        f"Agrees down to {format_taxon(*check.agreed_taxa[-1])}. " if check.agreed_taxa else ""
    )
    match check.outcome:
        case LabelOutcome.CONTAMINANT if check.contamination:
            return format_contamination_verdict(check.contamination)
        case LabelOutcome.UNLABELLED if problem:
            return f"It has no label to check, and {_format_quality_problem(problem)}."
        case LabelOutcome.UNLABELLED:
            return "It has no label to check."
        case LabelOutcome.CONFIRMED_BY_CALL:
            return _format_confirmed_call(check)
        case LabelOutcome.CONFIRMED_BY_MATCH:
            return f"Confirmed: it {_format_matches(check.matches)}."
        case LabelOutcome.WEAK_MATCH:
            confidence = format_confidence(check.matches[0].confidence)
            return f"It {_format_matches(check.matches)}, with a confidence of only {confidence}."
        case LabelOutcome.TIED_SPECIES:
            return f"It {_format_matches(check.matches)}, which this reference cannot tell apart."
        case LabelOutcome.SYNONYM:
            matches = _format_matches(check.matches)
            return f"It {matches}: {taxon} is likely another name or spelling for that."
        case LabelOutcome.MISLABELLED if evidence:
            return f"Labelled as {taxon}, but it {_format_conflict_reasons(check, evidence)}."
        case LabelOutcome.OUTSIDE_CALLED_TAXON:
            call = check.calls[-1]
            return (
                f"Its label is in {taxon}, but it belongs to {format_taxon(call.rank, call.name)} "
                f"(confidence {format_confidence(call.confidence)})."
            )
        case LabelOutcome.UNRECOGNIZED:
            return (
                f"Cannot check {taxon}: the reference lacks it, and its name is unknown or "
                "ambiguous in NCBI Taxonomy. Check the spelling, or give its order."
                f"{_format_alternative(check)}"
            )
        case LabelOutcome.LOW_QUALITY if problem:
            return f"{agreement}Too poor to judge: {_format_quality_problem(problem)}."
        case LabelOutcome.NO_EXPECTED_HITS:
            return f"Labelled as {taxon}, but it resembles nothing in the reference."
        case LabelOutcome.ABSENT:
            caveat = ", so the label cannot be checked" if check.is_unchecked else ""
            return f"{agreement}The reference lacks {taxon}{caveat}.{_format_alternative(check)}"
        case LabelOutcome.UNCONFIRMED:
            member = evidence and evidence.nearest_member
            reason = f": it {_format_member_identity(member)}" if member else ""
            return f"{agreement}Cannot confirm {taxon}{reason}.{_format_alternative(check)}"
    raise ValueError(f"check lacks the values that explain {check.outcome}")


def format_duplicate_note(duplicate: NearDuplicate) -> str:
    """Return the sentence that names a near-identical sequence of another species."""
    identity = format_identity(duplicate.identity)
    origin = "reference" if duplicate.is_in_reference else "batch"
    return f"It is {identity} identical to {duplicate.id} {duplicate.species} in the {origin}."


def format_ignored_duplicates_note(ids: Sequence[str]) -> str:
    """Return the sentence that says the identical reference records ``ids`` were excluded."""
    return f"Its copy in the reference ({', '.join(ids)}) was not taken as evidence."


def format_mislabelled_record_note(record: Genome) -> str:
    """Return the sentence that says the conflicting reference ``record`` was excluded."""
    name = f"{record.id} {record.organism}".strip()
    return f"{name} would conflict, but looks mislabelled itself."


def _format_quality_problem(problem: QualityProblem) -> str:
    """Return a clause that describes ``problem``."""
    match problem.issue:
        case QualityIssue.AMBIGUOUS_BASES:
            return f"{format_identity(problem.ambiguous_percent, 0)} of its bases are ambiguous"
        case QualityIssue.LOW_COMPLEXITY:
            return "it is mostly repeats or low-complexity sequence"
        case QualityIssue.TOO_SHORT:
            return f"it has only {problem.unmasked_bases} informative bases"


def _format_matches(matches: Sequence[SpeciesMatch]) -> str:
    """Return a predicate such as ``matches Bos taurus or B. indicus (99.8% identical)``."""
    names = format_list(
        abbreviate_species([match.species for match in matches]), "or", "other species"
    )
    identity = max(match.identity or 0 for match in matches)
    return (
        f"matches {names} ({format_identity(identity)} identical)"
        if identity
        else f"matches {names}"
    )


def _format_confirmed_call(check: LabelCheck) -> str:
    """Return the sentence for a label whose every taxon is called."""
    call, matches = check.calls[len(check.agreed_taxa) - 1], check.matches
    if matches and call.rank == "species":
        return f"Confirmed: it {_format_matches(matches)}."
    taxon, confidence = format_taxon(call.rank, call.name), format_confidence(call.confidence)
    sentence = f"Confirmed as {taxon} (confidence {confidence})"
    return f"{sentence}; it {_format_matches(matches)}." if matches else f"{sentence}."


def _format_alternative(check: LabelCheck) -> str:
    """Return a sentence, with a leading space, on what the sequence matches instead; or ``""``."""
    if check.contamination:
        return f" {format_contamination_verdict(check.contamination)}"
    if check.matches:
        return f" It {_format_matches(check.matches)}."
    if len(check.calls) > len(check.agreed_taxa) and (call := check.calls[-1]).rank != "domain":
        return f" It is called {format_taxon(call.rank, call.name)}."
    return ""


def _format_member_identity(member: NearestMember, verb: str = "is") -> str:
    """Return a predicate, starting with ``verb`` if ``member`` aligns, that gives its identity."""
    rank, name = member.taxon
    target = f"the nearest {name}" if rank in ("genus", "species") else f"the nearest of the {name}"
    if member.alignment.identity is None:
        return f"barely aligns to {target}"
    return f"{verb} {format_identity(member.alignment.identity)} identical to {target}"


def _format_conflict_reasons(check: LabelCheck, evidence: MislabelEvidence) -> str:
    """Return the text after "but it": the competing taxa, then the label's nearest record."""
    call, member, reasons = evidence.competing_call, evidence.nearest_member, []
    if call and call.rank != "species" and not (check.matches and call.rank == "genus"):
        taxon = format_taxon(call.rank, call.name)
        if call in check.calls:
            reasons.append(f"belongs to {taxon} (confidence {format_confidence(call.confidence)})")
        elif not check.matches:
            reasons.append(f"is nearer to {taxon}")
    if check.matches:
        reasons.append(_format_matches(check.matches))
    predicates = [" and ".join(reasons)] if reasons else []
    if member:
        predicates.append(_format_member_identity(member, "is" if reasons else "is only"))
    return ". It ".join(predicates)
