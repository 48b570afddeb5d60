"""Tests that distinguish an organism's consensus from a NUMT, an amplicon or part of another."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from placer.classify.results import Placement
from placer.reads.consensus import Consensus, count_known_bases
from placer.reads.pileup import align_reads, compute_depth
from placer.reads.preprocess import Reads
from placer.reads.recruit import MAX_COMPACT_GENOME_BASES
from placer.sequence.encoding import UNKNOWN_CODE, encode_bases

NEAREST_RELATIVE_COUNT = 3
"""Neighbours consulted for identity and coverage, so that no single record decides."""
MAX_MARKER_BASES = 5000
"""A shorter reference holds a gene or two rather than a genome."""
_MIN_MARKER_IDENTITY_PERCENT = 92
"""Above this identity, the call of a marker is not an artefact of a gap in the reference."""
_MAX_DISTANT_IDENTITY_PERCENT = 75
"""A NUMT is more similar than this to its nearest reference; a distant mitogenome need not be."""
_MIN_PLAUSIBLE_CONFIDENCE = 0.05
"""A taxon with a higher probability is not ruled out."""

# Coverage of a template.
MAX_COVERAGE_READS = 5000
"""Reads aligned to estimate coverage, which bounds the cost on deep samples."""
_MIN_ALIGNED_FRACTION_BY_IDENTITY = (0.8, 0.9), (0.25, 0.55)
"""Two identities, and at each the minimum aligned fraction of a compact genome."""
_COVERAGE_BIN_COUNT = 16
"""The number of equal bins of a template: about 1 kb each for an animal."""
_MIN_COVERED_BIN_FRACTION = 0.75
"""Reads in this fraction of the bins are too dispersed to come from one or two NUMTs."""
_MAX_DUPLICATED_BASES = 1500
"""More template bases covered twice than a duplicated control region explains."""

# Two consensuses of one organism.
_MAX_LENGTH_TO_OVERLAP_RATIO = 5
"""Two consensuses share genes if the shorter is less than this multiple of their aligned bases."""
_MAX_FRAGMENT_DEPTH_RATIO = 5
"""The median depths of two parts of one genome differ by less than this factor."""

# NUMTs: nuclear copies of a mitogenome.
_NUMT_IDENTITY_MARGIN_PERCENT = 4
"""A NUMT is no closer to any reference than to its source, within these points of identity."""
_MIN_IN_FRAME_FRACTION = 0.4
"""Functional genes differ mostly at third codon positions, so more than this fraction of nearby
mismatch pairs lie a multiple of three bases apart. A NUMT decays uniformly, which gives a third."""
_MAX_MISMATCH_LAG = 4
"""Each mismatch is paired with this many following ones, which mostly share its reading frame."""
_MAX_NUMT_READ_FRACTION = 0.02
"""A NUMT that retains the codon pattern has less than this fraction of its source's reads."""
_MAX_NUMT_DIVERGENCE = 0.18
"""Below this p-distance a NUMT can show the codon pattern too, from substitutions in its source."""
_MAX_NUMT_LENGTH_FRACTION = 0.5
"""Such a NUMT covers less than this fraction of its source, unlike an organism at one-fold."""

# Amplicons.
_MIN_AMPLICON_READS = 30
"""More distinct molecules of one region than index hopping or carry-over gives."""
_MIN_AMPLICON_READ_FRACTION = 0.02
"""Duplicates count towards that limit only if they exceed this fraction of the sample's reads."""
_MIN_DOMINANT_READS, _MIN_DOMINANT_READ_FRACTION = 10, 0.5
"""Fewer reads suffice if they are this fraction of the sample, which a NUMT's never are."""
_MAX_AMPLICON_FLANK_BASES = 100
"""Unaligned bases allowed for primers and tags. Reads of a NUMT run further into nuclear DNA."""
_MAX_AMPLICON_UNALIGNED_FRACTION = 0.02
"""The further fraction of a consensus that may be unaligned, for insertions and divergent ends."""
_MIN_AMPLICON_ALIGNED_RATIO = 3
"""However short an amplicon is, it has this many aligned bases for each unaligned one."""


@dataclass(frozen=True)
class Organism:
    """A consensus, with the reads assigned to it and its classification."""

    reads: Reads
    consensus: Consensus
    placement: Placement
    template: bytes = field(repr=False)
    """The sequence of its nearest reference."""
    is_amplicon: bool = False
    unphased_base_count: int = 0
    """The bases of the consensus that are masked because they may be another organism's."""

    @property
    def neighbour_rows(self) -> list[int]:
        """The reference rows that are nearest to the consensus."""
        return [neighbour.row for neighbour in self.placement.neighbours]

    @property
    def read_count(self) -> float:
        """The estimated number of its reads in the whole sample."""
        return float(self.reads.rows["reads"].sum())

    @property
    def base_count(self) -> int:
        """The number of unambiguous bases in the classified consensus."""
        return count_known_bases(self.consensus.query)

    @property
    def identity(self) -> float:
        """The highest percent identity among its nearest neighbours; 0 if none aligns."""
        return max(
            (
                neighbour.identity or 0
                for neighbour in self.placement.neighbours[:NEAREST_RELATIVE_COUNT]
            ),
            default=0,
        )

    @property
    def median_depth(self) -> float:
        """The median depth in reads, over covered positions."""
        return float(np.median(self.consensus.depth[self.consensus.depth > 0]))


def drop_redundant_markers(organisms: list[Organism]) -> list[Organism]:
    """Return ``organisms`` without those that may be only another gene of a retained one.

    If the reference has one taxon's COI and another's 12S, each gene of one animal gets a different
    call. A marker without a close match is therefore retained only if it overlaps another
    consensus.
    """
    retained: list[Organism] = []
    for organism in sorted(
        organisms,
        key=lambda organism: (len(organism.template) < MAX_MARKER_BASES, -organism.identity),
    ):
        if (
            not retained
            or organism.identity > _MIN_MARKER_IDENTITY_PERCENT
            or len(retained[0].template) > MAX_MARKER_BASES
            or any(has_shared_genes(organism, other) for other in retained)
        ):
            retained.append(organism)
    return retained


def has_shared_genes(organism: Organism, other: Organism) -> bool:
    """Return whether the consensuses of ``organism`` and ``other`` overlap substantially."""
    aligned_count, _ = compare_sequences(organism.consensus.query, other.consensus.query)
    return _MAX_LENGTH_TO_OVERLAP_RATIO * aligned_count > min(organism.base_count, other.base_count)


def is_same_family_plausible(first: Placement, second: Placement) -> bool:
    """Return whether each call of ``second``, down to the family, is plausible for ``first``."""
    plausible_names = {
        call.name
        for call in first.lineage + first.uncalled
        if call.confidence > _MIN_PLAUSIBLE_CONFIDENCE
    }
    higher_calls = (call for call in second.lineage if call.rank not in (None, "genus", "species"))
    return all(call.name in plausible_names for call in higher_calls)


def is_fragment_of(organism: Organism, other: Organism) -> bool:
    """Return whether ``organism`` may be a region of ``other`` that the latter's template lacks.

    It needs a call at class, order or family rank, and a similar depth.
    """
    has_specific_call = any(
        call.rank in ("class", "order", "family") for call in organism.placement.lineage
    )
    depth, ratio = organism.median_depth, _MAX_FRAGMENT_DEPTH_RATIO
    return has_specific_call and depth < ratio * other.median_depth < ratio**2 * depth


def is_numt(
    candidate: Organism, source: Organism, aligned_count: int, mismatches: NDArray[np.intp]
) -> bool:
    """Return whether ``candidate`` is probably a nuclear copy of the mitogenome ``source``.

    ``aligned_count`` and ``mismatches`` are the result of ``compare_sequences`` for the two.
    """
    if (
        candidate.identity
        > 100 * (1 - len(mismatches) / aligned_count) + _NUMT_IDENTITY_MARGIN_PERCENT
    ):
        return False
    spacings = np.concatenate(
        [mismatches[lag:] - mismatches[:-lag] for lag in range(1, _MAX_MISMATCH_LAG + 1)]
    )
    spacings = spacings[spacings > 1]
    # The second term is about one standard deviation of the count.
    has_codon_pattern = (
        np.count_nonzero(spacings % 3 == 0)
        > _MIN_IN_FRAME_FRACTION * len(spacings) + np.sqrt(len(spacings)) / 2
    )
    is_incomplete = (
        candidate.base_count < _MAX_NUMT_LENGTH_FRACTION * source.base_count
        and len(mismatches) < _MAX_NUMT_DIVERGENCE * aligned_count
    )
    return (
        not has_codon_pattern
        or is_incomplete
        or candidate.read_count < _MAX_NUMT_READ_FRACTION * source.read_count
    )


def compute_depth_profile(reads: Reads, template: bytes) -> tuple[NDArray[np.float64], float]:
    """Return the depth of ``reads`` at each base of ``template``, and their identity from 0 to 1.

    Reads that align at the same start position count once.
    """
    alignments = align_reads(reads, template).rows
    alignments = alignments[alignments["score"] > 0]
    alignments = alignments[np.unique(alignments["start"], return_index=True)[1]]
    depth = compute_depth(
        alignments["start"], alignments["end"], np.ones(len(alignments)), len(template)
    )
    return depth, 1 - alignments["mismatches"].sum() / max(depth.sum(), 1)


def count_dispersed_bases(organism: Organism) -> int:
    """Return how many template bases the reads of ``organism`` cover; 0 if they are localized.

    Shotgun reads at depth d cover 1 - exp(-d) of a genome, less what is too divergent to align.
    Reads from hybridization capture cover less, but in patches along the whole genome.
    """
    depth, identity = compute_depth_profile(organism.reads[:MAX_COVERAGE_READS], organism.template)
    expected_fraction = np.interp(identity, *_MIN_ALIGNED_FRACTION_BY_IDENTITY) * (
        1 - np.exp(-depth.mean())
    )
    covered_bin_fraction = np.mean(
        [bin_depths.any() for bin_depths in np.array_split(depth, _COVERAGE_BIN_COUNT)]
    )
    is_dispersed = (
        np.mean(depth > 0) > expected_fraction or covered_bin_fraction >= _MIN_COVERED_BIN_FRACTION
    )
    return min(int(np.count_nonzero(depth)), organism.base_count) if is_dispersed else 0


def is_distant(organism: Organism) -> bool:
    """Return whether ``organism`` is long and has neighbours, but is too divergent for a NUMT."""
    placement = organism.placement
    return (
        organism.base_count > MAX_MARKER_BASES
        and bool(placement.neighbours)
        and not placement.embedded
        and organism.identity < _MAX_DISTANT_IDENTITY_PERCENT
        and len(organism.template) <= MAX_COMPACT_GENOME_BASES
    )


def has_duplicated_genes(organism: Organism) -> bool:
    """Return whether the consensus of ``organism`` covers much of a compact template twice."""
    if len(organism.template) > MAX_COMPACT_GENOME_BASES:
        return False
    depth, _ = compute_depth_profile(
        Reads.from_sequence(organism.consensus.query), organism.template
    )
    return int(np.count_nonzero(depth > 1)) > _MAX_DUPLICATED_BASES


def is_amplicon(organism: Organism, total_read_count: int) -> bool:
    """Return whether many reads give one region of a compact genome, without flanking DNA.

    ``total_read_count`` is the number of reads in the sample.
    """
    is_abundant = (
        organism.read_count
        > max(_MIN_AMPLICON_READS, _MIN_AMPLICON_READ_FRACTION * total_read_count)
        or organism.reads.rows["vote"].sum() > _MIN_AMPLICON_READS
        or organism.read_count
        >= max(_MIN_DOMINANT_READS, _MIN_DOMINANT_READ_FRACTION * total_read_count)
    )
    return is_abundant and is_unflanked(organism)


def is_unflanked(organism: Organism) -> bool:
    """Return whether the consensus of ``organism`` aligns to a compact genome from end to end."""
    if len(organism.template) > MAX_COMPACT_GENOME_BASES:
        return False
    aligned_count, _ = compare_sequences(organism.consensus.query, organism.template)
    allowance = _MAX_AMPLICON_FLANK_BASES + _MAX_AMPLICON_UNALIGNED_FRACTION * organism.base_count
    return organism.base_count - aligned_count < min(
        allowance, aligned_count / _MIN_AMPLICON_ALIGNED_RATIO
    )


def compare_sequences(sequence: bytes, template: bytes) -> tuple[int, NDArray[np.intp]]:
    """Return how many bases of ``sequence`` align to ``template``, and where they differ.

    The mismatches are ascending positions in ``template``.
    """
    chunks, template_codes = Reads.from_sequence(sequence), encode_bases(template)
    alignments = align_reads(chunks, template)
    aligned_codes = np.full(len(template_codes) + 1, UNKNOWN_CODE)
    for (start, length), row in zip(chunks.rows[["start", "length"]], alignments.rows, strict=True):
        codes = chunks.codes[start : start + length]
        codes = (
            np.where(codes == UNKNOWN_CODE, UNKNOWN_CODE, 3 - codes)[::-1]
            if row["is_reverse"]
            else codes
        )
        span = slice(row["read_start"], row["read_end"])
        aligned_codes[alignments.columns[start:][span]] = codes[span]
    is_aligned = (aligned_codes[:-1] != UNKNOWN_CODE) & (template_codes != UNKNOWN_CODE)
    return int(is_aligned.sum()), np.flatnonzero(
        is_aligned & (aligned_codes[:-1] != template_codes)
    )
