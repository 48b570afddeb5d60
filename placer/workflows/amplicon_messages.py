"""The sentences of the results of an amplicon sample."""

from collections.abc import Iterator

from placer.classify.results import Placement
from placer.workflows.messages import format_identity


def format_chimeras_verdict(haplotype_count: int) -> str:
    """Return the verdict on the ``haplotype_count`` PCR chimeras of a sample."""
    subject = "a PCR chimera: it" if haplotype_count == 1 else "PCR chimeras: each"
    return f"Looks like {subject} joins two more abundant haplotypes of this sample."


def format_table_chimera_verdict(left_id: str, right_id: str, base_count: int, sample: str) -> str:
    """Return the verdict on an ASV whose first ``base_count`` bases are from ``left_id``."""
    return (
        f"Looks like a PCR chimera: about {base_count:,} bases of {left_id}, then {right_id}. "
        f"Both are more abundant in sample {sample}."
    )


def format_reference_chimera_verdict(left_name: str, right_name: str, base_count: int) -> str:
    """Return the verdict on an ASV whose first ``base_count`` bases are from ``left_name``."""
    return (
        f"Looks like a PCR chimera: about {base_count:,} bases match the reference {left_name}, "
        f"and the rest {right_name}."
    )


def format_no_haplotype_verdict(total: int) -> str:
    """Return the verdict on an amplicon sample of ``total`` reads that has no haplotype."""
    return f"No amplicon among {total:,} reads is long enough and read often enough to identify."


def iter_amplicon_notes(
    result: Placement, max_divergence: float | None, unassigned_count: int | None
) -> Iterator[str]:
    """Yield the notes on the haplotypes of ``result``.

    ``max_divergence`` is their greatest edit distance per base if it exceeds that within a species.
    ``unassigned_count`` is the sample's reads without a haplotype, given for its first result only.
    """
    if unassigned_count is not None:
        yield (
            f"The sample's {result.sample_reads:,} reads are amplicons (a pair counts as one); "
            f"{unassigned_count:,} of them fit no haplotype."
        )
    if result.support and (count := len(result.support.haplotypes)) > 1 and result.neighbours:
        yield f"The most abundant of its {count:,} haplotypes is described here."
    if max_divergence is not None:
        yield (
            f"Its haplotypes differ by up to {format_identity(100 * max_divergence, 0)}, "
            "so they may be of several species."
        )
