"""The sentences about trimmed ends, Sanger traces and mixed bases."""

from collections.abc import Iterator, Sequence

from placer.classify.mixed_bases import BaseMixture
from placer.sequence.annotations import Interval
from placer.sequence.encoding import reverse_complement
from placer.sequence.ends import OligoMatch, find_oligos
from placer.sequence.records import Genome
from placer.sequence.traces import Pairing, Trace
from placer.store.reference import Reference
from placer.workflows.messages import format_identity, format_list

_MIN_CERTAIN_IDENTITY = 99
"""Percent. A less similar member of a mixture's pair is only an example of what would fit."""
_PAIRING_TEMPLATES = {
    Pairing.MERGED: "Consensus of {forward} and {reverse}, which overlap by {overlap:,} bases.",
    Pairing.DISJOINT: (
        "Joined {forward} and {reverse}. They do not overlap, so neither confirms the other."
    ),
    Pairing.ONE_FAILED: "Used {good} alone: {failed} is a failed trace, too poor to read.",
    Pairing.DISCORDANT: (
        "{forward} and {reverse} were not merged: they differ at {conflicts:,} of {overlap:,} "
        "bases, so they may be of different samples."
    ),
}


def format_end_notes(genome: Genome, trimmed: Interval | None) -> Iterator[str]:
    """Yield the sentences on the Sanger reads of ``genome``, and on what was ``trimmed``."""
    if genome.trace:
        yield from _format_trace_notes(genome.trace)
    if trimmed:
        yield format_trim_note(genome.sequence, trimmed, "low quality" if genome.trace else "N")


def _format_trace_notes(trace: Trace) -> Iterator[str]:
    if template := _PAIRING_TEMPLATES.get(trace.pairing):
        forward, reverse = trace.reads
        good, failed = (forward, reverse) if forward.retained else (reverse, forward)
        names = {"forward": forward, "reverse": reverse, "good": good, "failed": failed}
        yield template.format(
            overlap=trace.overlap_bases,
            conflicts=trace.conflict_count,
            **{role: read.name for role, read in names.items()},
        )
    if trace.pairing is Pairing.MERGED and trace.conflict_count:
        yield f"The reads disagree at {trace.conflict_count} of them."
    for read in trace.reads:
        if not read.qualities:
            yield f"{read.name} has no quality scores, so only its N calls were trimmed."


def format_mixture_verdict(
    mixture: BaseMixture, reference: Reference, verdict: str, copy_ids: Sequence[str]
) -> str:
    """Return the verdict on a ``mixture``. ``verdict`` is the one for its unambiguous bases.

    ``copy_ids`` are the records that have the same sequence, with the same ambiguity codes.
    """
    sentences = [format_mixture_note(mixture, reference)]
    if copy_ids:
        sentences.append(f"It equals {format_list(copy_ids)}, ambiguity codes included.")
    if not mixture.rows:
        sentences.append(f"At the other sites: {verdict[0].lower()}{verdict[1:]}")
    return " ".join(sentences)


def format_mixture_note(mixture: BaseMixture, reference: Reference) -> str:
    """Return the sentence on a ``mixture``, which names its pair of records in ``reference``."""
    if not mixture.rows:
        return (
            f"May be a mixture: {mixture.site_count:,} sites have two bases, and no pair of "
            "references explains them all."
        )
    first, second = (
        f"{organism} ({reference.ids[row]})"
        if (organism := reference.organisms[row])
        else reference.ids[row]
        for row in mixture.rows
    )
    explained, total = mixture.explained_count, mixture.site_count
    sites = "its one site" if total == 1 else f"{explained:,} of its {total:,} sites"
    identities = " and ".join(dict.fromkeys(map(format_identity, mixture.identities)))
    is_exact = min(identity or 0 for identity in mixture.identities) >= _MIN_CERTAIN_IDENTITY
    if not is_exact:
        second = f"a sequence such as {second}"
    return (
        f"A mixture of two sequences: {first} and {second} explain {sites} with two bases, "
        f"and are {identities} identical to the rest."
    )


def format_trim_note(sequence: bytes, trimmed: Interval, padding_name: str = "N") -> str:
    """Return a sentence that says what lies outside ``trimmed`` in ``sequence``.

    ``padding_name`` is what a run of N at an end is called.

    >>> format_trim_note(b"CAGGAAACAGCTATGAC" + b"AC" * 20 + b"NN", Interval(18, 57))
    'Trimmed 17 bases at the start (M13R) and 2 at the end (N).'
    """
    strands = sequence, reverse_complement(sequence)
    lengths = trimmed.start - 1, len(sequence) - trimmed.end
    phrases: list[str] = []
    for strand, length, side_name in zip(strands, lengths, ("start", "end"), strict=True):
        if length:
            unit = "" if phrases else " base" if length == 1 else " bases"
            parts = _name_parts(strand, length, padding_name)
            phrases.append(f"{length:,}{unit} at the {side_name} ({parts})")
    return f"Trimmed {' and '.join(phrases)}."


def _name_parts(strand: bytes, length: int, padding_name: str) -> str:
    """Return what the first ``length`` bases of ``strand`` consist of, outermost first."""
    padding_length = len(strand) - len(strand.lstrip(b"NRYKMSWBDHV"))
    matches = [match for match in find_oligos(strand) if not match.side and match.inner <= length]
    names: list[str] = []
    boundary = length
    for match in sorted(matches, key=lambda match: (-match.inner, match.outer, -match.bits)):
        if (match.outer + match.inner) / 2 < boundary:  # otherwise it is a variant of the last one
            names.insert(0, _name_oligo(match))
            boundary = match.outer
    if not names and padding_length < length:
        names = ["unrelated to the reference"]
    return ", ".join([padding_name, *names] if padding_length else names)


def _name_oligo(match: OligoMatch) -> str:
    """Return the name of the oligo in ``match``. A part does not tell similar primers apart."""
    oligo = match.oligo
    if not oligo.gene:
        return oligo.name
    is_whole = match.inner - match.outer == len(oligo.sequence)
    return f"primer {oligo.name}" if is_whole else f"part of a {oligo.gene} primer"
