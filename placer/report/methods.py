"""The methods paragraph of a report."""

from collections.abc import Iterator, Sequence

from placer import __version__
from placer.classify import (
    DEFAULT_MIN_CONFIDENCE,
    DEFAULT_SPECIES_CONFIDENCE,
    SHORT_MARKER_BASES,
    SHORT_MARKER_CONFIDENCE,
    SHORT_MARKER_IDENTITY,
)
from placer.classify.results import Library, Placement
from placer.report import wording
from placer.store.reference import Reference
from placer.workflows.map import find_nearest_genome

_RANKING_DESCRIPTIONS = {
    "words": "relatives were ranked by shared k-mers that tolerate synonymous substitutions",
    "dssim": "relatives were ranked by DSSIM",
}
_STRAND_DESCRIPTIONS = {
    "auto": "each query was oriented to the strand of its relatives",
    "as-given": "each query was kept on the strand given",
}


def format_methods(
    batch: Sequence[Placement],
    reference: Reference,
    rank_by: str | None,
    strand: str | None,
    min_confidence: float | None,
) -> str:
    """Return a citable methods paragraph for ``batch``, with software and database versions.

    ``rank_by``, ``strand`` and ``min_confidence`` are the options used, or None if not given. For
    results of ``place`` without any of them, the thresholds are unknown and are not stated.
    """
    libraries = {placement.library for placement in batch if placement.library}
    has_reads = bool(libraries) or any(placement.support for placement in batch)
    steps = [_STRAND_DESCRIPTIONS[strand]] if strand else []
    if rank_by:
        steps.append(_RANKING_DESCRIPTIONS[rank_by])
    if any(match.listed is not None for placement in batch for match in placement.matches):
        steps.append("species were weighted by a checklist")
    if min_confidence is not None:
        criterion = f"with a confidence of at least {min_confidence:g}"
    elif rank_by or strand or has_reads:
        steps.append(
            f"species were matched at a confidence ≥ {DEFAULT_SPECIES_CONFIDENCE:g} "
            f"(≥ {SHORT_MARKER_CONFIDENCE:g} below {SHORT_MARKER_IDENTITY}% identity over fewer "
            f"than {SHORT_MARKER_BASES} bases)"
        )
        criterion = f"implied by a match or with a confidence ≥ {DEFAULT_MIN_CONFIDENCE:g}"
    else:
        criterion = "supported"
    steps.append(f"the deepest taxon {criterion} was called")
    subject = "The consensus sequences of mitochondrial reads" if has_reads else "Sequences"
    sentences = [
        f"{subject} were identified with placer {__version__} against a reference of "
        f"{wording.format_count(len(reference), 'mitochondrial sequence')} (database version "
        f"{reference.version}): {'; '.join(steps)}."
    ]
    if libraries:
        sentences += _iter_read_thresholds(libraries)
    if any(find_nearest_genome(placement) is not None for placement in batch):
        sentences.append(
            "Maps were drawn by classical multidimensional scaling of the structural dissimilarity "
            f"(DSSIM) between chaos game representations at k = {reference.k} "
            "(Kari et al. 2015, PLoS ONE 10(5): e0119815)."
        )
    return " ".join(sentences)


def _iter_read_thresholds(libraries: set[Library]) -> Iterator[str]:
    """Yield a sentence with the thresholds that ``skim`` applies to each of ``libraries``."""
    from placer.reads.amplicon_loci import MIN_CLUSTER_READS
    from placer.reads.consensus import MIN_SUPPORT_PHRED
    from placer.workflows.deconvolve import MIN_CONSENSUS_BASES, MIN_SECONDARY_CONSENSUS_BASES

    if Library.SHOTGUN in libraries:
        yield (
            "In shotgun reads, a consensus base needed a summed Phred quality of at least "
            f"{MIN_SUPPORT_PHRED} above that of the next base. An organism needed "
            f"{MIN_CONSENSUS_BASES:,} covered bases ({MIN_SECONDARY_CONSENSUS_BASES:,} after a "
            "sample's first organism), or half the length of a shorter reference."
        )
    if Library.AMPLICON in libraries:
        yield (
            f"Amplicon reads were denoised into haplotypes of at least {MIN_CLUSTER_READS} reads, "
            "and PCR chimeras were reported separately."
        )
