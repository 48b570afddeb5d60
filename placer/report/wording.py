"""Phrases shared by the terminal output and the HTML pages."""

from collections import Counter
from collections.abc import Sequence

from placer.classify.results import Placement, ReadSupport
from placer.io.identifiers import make_query_labels as make_query_labels
from placer.workflows.messages import format_identity as format_identity
from placer.workflows.messages import format_segment_note

STARTER_GENOME_COUNT = 28


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return ``count`` with ``singular`` or ``plural``, which defaults to ``singular`` plus "s".

    >>> format_count(1, "genome"), format_count(7530, "query", "queries")
    ('1 genome', '7,530 queries')
    """
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_record_counts(record_count: int, barcode_count: int) -> str:
    """Return the numbers of genomes and barcodes. ``record_count`` includes both.

    >>> format_record_counts(29, 1)
    '28 genomes and 1 barcode'
    """
    kinds = ((record_count - barcode_count, "genome"), (barcode_count, "barcode"))
    return " and ".join(format_count(count, noun) for count, noun in kinds if count)


def get_additional_notes(placement: Placement) -> list[str]:
    """Return the notes of ``placement`` that repeat neither its verdict nor a segment's note."""
    displayed = {placement.verdict, *map(format_segment_note, placement.mixed)}
    return [note for note in placement.notes if note not in displayed]


def format_sequence_summary(placement: Placement) -> str:
    """Return a phrase with the length, ambiguity, completeness and strand of ``placement``."""
    facts = [format_count(placement.length, "base")]
    if placement.ambiguous:
        fraction = placement.ambiguous
        facts.append(f"{fraction:.1%} ambiguous" if fraction >= 0.001 else "under 0.1% ambiguous")
    if placement.partial:
        facts.append("partial")
    if placement.status == "placed" and placement.neighbours and not placement.support:
        is_same_strand = placement.neighbours[0].same_strand
        if placement.strand == "-":
            facts.append("reverse strand")
        else:
            facts.append("forward strand" if is_same_strand else "reverse strand, left as given")
    return ", ".join(facts)


def format_read_cells(support: ReadSupport) -> tuple[str, str, str]:
    """Return the read count, share and depth of ``support`` as table cells."""
    share = format_identity(100 * support.share) if support.share >= 0.001 else "<0.1%"
    depth = f"{support.depth:,.0f}x" if support.depth >= 10 else f"{support.depth:.2g}x"
    return f"{support.reads:,}", share, depth


def format_read_support(support: ReadSupport) -> str:
    """Return ``support`` as a phrase: ``4,210 reads (97.5% of the sample's ...), depth 38x``."""
    _, share, depth = format_read_cells(support)
    reads = format_count(support.reads, "read")
    if support.haplotypes:
        haplotypes = format_count(len(support.haplotypes), "haplotype")
        return f"{reads} ({share} of the sample's denoised reads) in {haplotypes}"
    return f"{reads} ({share} of the sample's mitochondrial reads), depth {depth}"


def format_status_counts(placements: Sequence[Placement], with_read_support: bool = False) -> str:
    """Return a summary of ``placements``: ``12 queries: 11 placed, 1 failed. 1 looks mixed.``

    With ``with_read_support``, or if any placement has reads, samples are counted too.
    """
    statuses = Counter[str](placement.status for placement in placements)
    parts = [
        f"{statuses[status]:,} {status}"
        for status in ("placed", "unplaced", "failed")
        if statuses[status]
    ]
    total = format_count(len(placements), "query", "queries")
    if with_read_support or any(placement.support for placement in placements):
        samples = format_count(
            len({(placement.query, placement.source) for placement in placements}), "sample"
        )
        total = f"{format_count(len(placements), 'result')} from {samples}"
    sentence = f"{total}: {', '.join(parts) or 'none'}."
    mixed_count = sum(bool(placement.mixed) for placement in placements)
    return (
        f"{sentence} {mixed_count:,} {'looks' if mixed_count == 1 else 'look'} mixed."
        if mixed_count
        else sentence
    )


def format_starter_warning(genome_count: int) -> str:
    """Return the warning for the starter reference, or an extension of it, of ``genome_count``."""
    if genome_count == STARTER_GENOME_COUNT:
        description = (
            f"This is the starter reference of only {genome_count} genomes, nearly all turtles."
        )
    else:
        description = (
            f"This reference of only {format_count(genome_count, 'genome')} grew out of the "
            "starter, which is nearly all turtles."
        )
    return f"{description}\nGet a full one with: placer build-db --refseq"


def format_dssim(dssim: float | None) -> str:
    """Return ``dssim`` to three decimal places, or a dash for None."""
    return "-" if dssim is None else f"{dssim:.3f}"
