"""The notes of a result, and the formats of numbers and names that all its sentences share.

Workflows decide what to report, as enums and numbers. No code inspects the text returned here.
"""

from collections.abc import Sequence
from enum import Enum
from math import floor

from placer.classify.results import (
    MixedSegment,
    Neighbour,
    QueryInterval,
)

MAX_LISTED_NAMES = 3
"""The most items in a list within a sentence. A longer list ends in a count."""
_UNRECOGNISED_CONSENSUS = (
    "{read_count:,.0f} reads give {base_count:,} bases that may be of a mitogenome too distant "
    "from this reference to name."
)


class Message(Enum):
    """The code of each fixed sentence. Its value is the template that ``format_message`` fills."""

    # Verdicts on unplaced queries.
    NO_RELATIVES = (
        "Nothing in this reference is related to it. "
        "It may be nuclear or bacterial DNA, or come from a group that the reference lacks."
    )
    DISTANT_RELATIVES = (
        "Has only distant relatives in this reference: none is close enough to name it."
    )

    # Notes on a query.
    PARTIAL_GENOME = "Partial genome: DSSIM and the map position would mislead, and are withheld."
    RANKED_BY_DSSIM = "Relatives are ranked by DSSIM; the call rests on k-mers and alignment."
    RANKED_BY_KMERS = (
        "Relatives are ranked by shared k-mers, as it has no DSSIM; "
        "the call rests on k-mers and alignment."
    )
    AMBIGUOUS_BASES = "Skipped {count:,} of {length:,} bases ({fraction:.2%}): not A, C, G or T."
    BARCODE_REGION = "Judged on the {base_count:,} bases that a barcode covers."
    LOW_COVERAGE = "Only {coverage} of it aligns to its nearest relative."
    LOW_COMPLEXITY = "Mostly repeats or low-complexity sequence, which carry no taxonomic signal."
    DOUBLED_SEQUENCE = "The sequence looks doubled; only its first copy was counted."
    END_OVERLAP = "Its last {base_count:,} bases repeat its first: the ends overlap."

    # Verdicts on samples of reads in which no organism is found.
    NO_READS = "The sample holds no reads."
    ONLY_UNRECOGNISED = f"No organism can be named: {_UNRECOGNISED_CONSENSUS}"
    ONLY_TRACES = "Too few reads to say: {read_count:,.0f} of {total:,} may be mitochondrial."
    ONLY_OFF_TARGET = (
        "No mitochondrial genome among {total:,} reads: {read_count:,.0f} match only "
        "small parts of one, as reads of bacteria, plastids and nuclear copies do."
    )
    ONLY_LOW_QUALITY = (
        "The mitochondrial reads among {total:,} are too short or too low in quality to support "
        "a sequence."
    )
    NO_RECRUITED_READS = "None of {total:,} reads is like a mitochondrial genome of this reference."

    # Notes on an organism in a sample of reads.
    READ_SUPPORT = (
        "{read_count:,.0f} of {total:,} reads give {base_count:,} supported bases "
        "of about {length:,}."
    )
    NOISY_CONSENSUS = (
        "The reads are few for their quality, so errors may lower the identities shown."
    )
    LOW_DEPTH = "Too few reads to cover the genome: more might give a deeper call."
    AMPLICON = "The reads cover only part of the genome, as PCR products or a nuclear copy would."
    UNPHASED_BASES = (
        "{base_count:,} bases are written as N, as they may be of another organism of the sample "
        "with a similar depth. The call and identities include them."
    )
    POLYMORPHIC_SITES = (
        "At {site_count:,} bases many reads differ: a second individual or a close "
        "relative may be mixed in."
    )
    DAMAGE = "Damage as in ancient DNA ({rate:.0%} C to T at the reads' ends) was discounted."
    NUMT_READS = "Left out {read_count:,.0f} reads that differ from it as nuclear copies do."
    POSSIBLE_CONTAMINANT = f"It may be a contaminant of the sample: {_UNRECOGNISED_CONSENSUS}"
    TRACE = "{read_count:,.0f} other read(s), too few to count as an organism, look like {taxon}."

    # Warnings about queries on a map.
    NOT_DRAWN = "{query} is not drawn. {verdict}"
    NOT_DRAWN_PARTIAL = "{query} is not drawn. A partial genome's position would mislead."
    CALL_OUTSIDE_MAP = "{query} is not drawn. It is called {taxon}, outside this map."
    RELATIVES_OUTSIDE_MAP = "{query} is not drawn. Its nearest relative, {nearest}, is outside it."
    NEAREST_OUTSIDE_MAP = (
        "{query} may not belong on this map. Its nearest relative, {nearest}, is outside it."
    )


def format_message(code: Message, **values: object) -> str:
    """Return the sentence for ``code``, with ``values`` in its template's fields.

    >>> format_message(Message.END_OVERLAP, base_count=1200)
    'Its last 1,200 bases repeat its first: the ends overlap.'
    """
    return code.value.format(**values)


def format_confidence(probability: float) -> str:
    """Return ``probability`` as a percentage, rounded down and never shown as certainty.

    >>> format_confidence(0.899), format_confidence(1.0)
    ('89%', '>99%')
    """
    return ">99%" if probability >= 0.995 else f"{floor(probability * 100 + 1e-6)}%"


def round_percent(value: float, digits: int) -> float:
    """Round the percentage ``value`` to ``digits`` decimals, but never up to 100."""
    rounded = round(float(value), digits)
    return round(100 - 10.0**-digits, digits) if value < 100 <= rounded else rounded


def format_identity(identity: float | None, digits: int = 1) -> str:
    """Return a percent ``identity`` or coverage with ``digits`` decimals, or a dash for None.

    >>> format_identity(99.99), format_identity(100), format_identity(None)
    ('99.9%', '100%', '-')
    """
    if identity is None:
        return "-"
    return "100%" if identity >= 100 else f"{round_percent(identity, digits):.{digits}f}%"


def format_taxon(rank: str | None, name: str) -> str:
    """Return a phrase such as ``the genus Pan``; only ``name`` for a species or unranked taxon."""
    return name if rank in (None, "species") else f"the {rank} {name}"


def format_list(names: Sequence[str], conjunction: str = "and", rest: str = "others") -> str:
    """Join ``names``. Beyond ``MAX_LISTED_NAMES``, end with a count and the noun ``rest``.

    >>> format_list(["A", "B", "C"], "or"), format_list(["A", "B", "C", "D"])
    ('A, B or C', 'A, B and 2 others')
    """
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[: MAX_LISTED_NAMES - 1], f"{len(names) - MAX_LISTED_NAMES + 1:,} {rest}"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def abbreviate_species(species: Sequence[str]) -> list[str]:
    """Return the names in ``species``, abbreviating a genus that repeats the previous one.

    >>> abbreviate_species(["Bos taurus", "Bos indicus", "Bison bison"])
    ['Bos taurus', 'B. indicus', 'Bison bison']
    """
    genera = [name.partition(" ")[0] + " " for name in species]
    return [
        f"{genus[0]}. {name.removeprefix(genus)}" if genus == previous and " " in name else name
        for name, genus, previous in zip(species, genera, ["", *genera], strict=False)
    ]


def has_species(neighbour: Neighbour) -> bool:
    """Return whether the lineage of ``neighbour`` names a species."""
    return any(taxon.rank == "species" for taxon in reversed(neighbour.lineage))


def format_numt_warning(intervals: Sequence[QueryInterval]) -> str:
    """Return the sentence that only ``intervals`` of a longer sequence look mitochondrial."""
    ranges = format_list([_format_range(interval) for interval in intervals])
    return f"Only bases {ranges} look mitochondrial: they may be a nuclear copy (a NUMT)."


def format_embedded_note(intervals: Sequence[QueryInterval]) -> str:
    """Return the note on a placement whose call rests on ``intervals`` alone."""
    return (
        f"{format_numt_warning(intervals)} "
        "The call rests on them; DSSIM and the map position are withheld."
    )


def format_segment_note(segment: MixedSegment) -> str:
    """Return the note with the coordinates, taxon and identities of a chimeric ``segment``."""
    donor = f"{format_identity(segment.identity)} identical" if segment.identity else "nearest"
    host = "and far from"
    if segment.identity and segment.host_identity:
        host = f"{format_identity(segment.host_identity)} to"
    return (
        f"Mixed: bases {_format_range(segment)} belong to "
        f"{format_taxon(segment.rank, segment.taxon)} ({donor} to {segment.accession}, "
        f"{host} the relatives of the rest)."
    )


def _format_range(interval: QueryInterval | MixedSegment) -> str:
    contig = f" of {interval.contig}" if interval.contig else ""
    return f"{interval.start:,} to {interval.end:,}{contig}"
