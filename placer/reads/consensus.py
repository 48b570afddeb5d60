"""Build the consensus of one organism's reads, starting from a relative's genome.

Reads are aligned to the relative, and then iteratively to their own consensus. In each round, the
reads that overhang a covered segment extend it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placer.reads.pileup import INSERTED, ReadAlignments, align_reads, build_pileup, compute_depth
from placer.reads.preprocess import MAX_DUPLICATE_SET_WEIGHT, MAX_PHRED, MAX_SHORT_READ_BASES, Reads
from placer.reads.recruit import MAX_COMPACT_GENOME_BASES, classify_compactness
from placer.reads.scaffold import (
    CoveredSegment,
    build_scaffold,
    find_tandem_repeats,
    join_rearranged_segments,
)
from placer.sequence.arrays import BoolArray, Float64Array
from placer.sequence.encoding import UNKNOWN_CODE, reverse_complement

MIN_SUPPORT_PHRED = 14
"""A base is called only if its summed quality exceeds the next base's by this much."""
_MIN_VOTE_RATIO = 1.5
"""It must also exceed it by this factor, which an even mixture of two individuals rarely does."""
_MAX_UNSUPPORTED_FRACTION = 0.25
"""Above this fraction of unsupported bases, the draft is classified instead of the consensus."""
_MAX_ROUNDS = 12
"""A round narrows a gap by up to one read per side; a control region needs about five."""
_MAX_SEED_ROUNDS = 80
"""Enough to extend one seed around an animal mitogenome."""
_MAX_FRAGMENTS_PER_LOCUS = 40
"""Limits the drafts to about 50-fold depth. The final round uses all reads."""
_MAX_VOTING_DIVERGENCE = 0.01
"""A read has a full vote with up to this many mismatches per base beyond its expected errors."""
_MAX_ASSIGNED_EXCESS_DIVERGENCE = 0.02
"""With up to this many more per base, it has no vote but is still assigned to the organism."""
_MIN_COMPETITOR_SCORE_LEAD = 100
"""A read is ambiguous if a competitor scores this much higher: about five mismatches."""
_MIN_LONG_READ_ALIGNED_FRACTION = 0.35
"""The fraction of a long read that must align; it does so even to a distant relative."""
_MIN_AMBIGUOUS_OVERLAP_BASES = 60
"""An ambiguous read must align over this length, since related genomes share shorter segments."""
_MIN_SEGMENT_DEPTH_FRACTION = 0.05
"""A segment below this fraction of the median depth is attributed to other DNA, and dropped."""
_LOW_DEPTH_FRACTION = 0.25
"""Random variation rarely puts a long segment below this fraction of the median depth."""
_MIN_OVERHANG_BASES = 12
"""A read with this many unaligned bases at one end contradicts the template."""
_MAX_OVERHANG_READS = 50
"""The number of reads from which a segment's extension is chosen."""
_MAX_EXCESS_MISMATCHES = 40
"""A read's weight is exp(-excess mismatches / 2); this cap keeps it above 0."""
_ROUNDS_AFTER_REARRANGEMENT = 3
"""Rearranged segments are joined at convergence, or when this many rounds remain."""
_MIN_MINOR_ALLELE_VOTES, _MAX_MAJOR_TO_MINOR_RATIO = 3 * MAX_PHRED, 4
"""A site is polymorphic if a second base has three reads' votes, and a fifth of the two's."""
_END_MARGIN_BASES = 6
"""A mismatch or gap within this distance of a read's end truncates its local alignment."""


@dataclass(frozen=True)
class Consensus:
    """The sequence assembled from one organism's reads, and its support."""

    sequence: bytes
    """``draft`` with N at the unsupported bases."""
    draft: bytes
    """The majority base at every covered position."""
    depth: Float64Array
    """The read depth at each position, corrected for downsampling."""
    is_assigned: BoolArray
    """For each read, whether its fragment matches the consensus."""
    polymorphic_site_count: int
    """The number of columns where a fifth of the reads, and at least three, share another base."""

    @property
    def unsupported_fraction(self) -> float:
        """The fraction of covered bases that are N in ``sequence``."""
        return 1 - count_known_bases(self.sequence) / max(count_known_bases(self.draft), 1)

    @property
    def query(self) -> bytes:
        """The sequence to classify: ``draft`` if the supported bases alone give few k-mers."""
        return (
            self.draft if self.unsupported_fraction > _MAX_UNSUPPORTED_FRACTION else self.sequence
        )

    def split_by_depth(self) -> tuple[bytes, bytes]:
        """Return ``draft`` twice: with N at its low-depth positions, and with N at the others."""
        median_depth = np.quantile(self.depth, 0.5, weights=self.depth, method="inverted_cdf")
        bases = np.frombuffer(self.draft, np.uint8)
        is_deep = self.depth > _LOW_DEPTH_FRACTION * median_depth
        deep, shallow = np.where([is_deep, ~is_deep], bases, np.uint8(ord("N")))
        return deep.tobytes(), shallow.tobytes()


def count_known_bases(sequence: bytes) -> int:
    """Return the number of characters of ``sequence`` other than N."""
    return len(sequence) - sequence.count(b"N")


def build_consensus(
    reads: Reads, relative: bytes, competitors: Sequence[bytes] = (), *, is_seed: bool = False
) -> Consensus | None:
    """Return the majority consensus of the ``reads`` that align to ``relative``, or None.

    ``competitors`` are the relatives of all organisms in the sample. A read is ambiguous if it
    aligns better to one of them, or if its bait hits are to longer genomes than ``relative``, as
    for bacteria and plastids. Ambiguous reads count only where they match the consensus of the
    others.

    If ``is_seed``, ``relative`` is part of the organism's genome, and only matching reads extend
    it.
    """
    max_rounds = _MAX_SEED_ROUNDS if is_seed else _MAX_ROUNDS
    sample, template = reads.downsample_by_locus(_MAX_FRAGMENTS_PER_LOCUS), relative
    seen_templates: set[bytes] = set()
    is_ambiguous = sample.rows["compactness"] < classify_compactness(len(relative))
    if competitors := [competitor for competitor in competitors if competitor != relative]:
        competitor_scores = np.max(
            [score_fragments(sample, competitor) for competitor in competitors], axis=0
        )
        is_ambiguous |= (
            competitor_scores > score_fragments(sample, relative) + _MIN_COMPETITOR_SCORE_LEAD
        )
    while template not in seen_templates and len(seen_templates) < max_rounds:
        alignments = align_reads(sample, template)
        records = alignments.rows
        if seen_templates or is_seed:
            is_ignored = is_ambiguous & (
                records["read_end"] - records["read_start"] < _MIN_AMBIGUOUS_OVERLAP_BASES
            )
            excess = _count_excess_mismatches(sample, alignments).clip(0, _MAX_EXCESS_MISMATCHES)
            weights = np.exp(-excess / 2) * ~is_ignored
        else:
            weights = 1.0 * ~is_ambiguous
        seen_templates.add(template)
        weights *= (records["score"] > 0) & _has_sufficient_alignment(sample, alignments, template)
        template = build_scaffold(
            _find_covered_segments(sample, alignments, weights, len(template)), len(template)
        )
        if not template:
            return None
        if (
            template in seen_templates
            or len(seen_templates) == max_rounds - _ROUNDS_AFTER_REARRANGEMENT
        ):
            template = join_rearranged_segments(template)
    return _call_consensus(reads, template)


def score_fragments(reads: Reads, template: bytes) -> Float64Array:
    """Return, for each of ``reads``, the total alignment score of its fragment on ``template``."""
    return reads.sum_by_fragment(align_reads(reads, template).rows["score"])


def _has_sufficient_alignment(
    reads: Reads, alignments: ReadAlignments, template: bytes
) -> BoolArray:
    """Return whether each read's fragment aligns; if long, over more than a repeat or a NUMT."""
    lengths = reads.sum_by_fragment(reads.rows["length"])
    aligned_bases = reads.sum_by_fragment(
        alignments.rows["read_end"] - alignments.rows["read_start"]
    )
    template_bases = count_known_bases(template)
    min_bases = (
        _MIN_LONG_READ_ALIGNED_FRACTION
        * np.minimum(lengths, template_bases)
        * min(1, MAX_COMPACT_GENOME_BASES / max(template_bases, 1))
    )
    return aligned_bases > min_bases * (lengths > MAX_SHORT_READ_BASES)


def _count_excess_mismatches(reads: Reads, alignments: ReadAlignments) -> Float64Array:
    """Return, for each read, its fragment's mismatches beyond expected errors and variation."""
    records = alignments.rows
    errors = reads.sum_by_fragment(records["errors"])
    bases = reads.sum_by_fragment(records["read_end"] - records["read_start"])
    max_mismatches = 1 + errors + 2 * np.sqrt(errors) + _MAX_VOTING_DIVERGENCE * bases
    return reads.sum_by_fragment(records["mismatches"]) - max_mismatches


def _find_covered_segments(
    reads: Reads, alignments: ReadAlignments, weights: NDArray, width: int
) -> Iterator[CoveredSegment]:
    """Yield the consensus of each covered segment of a template of ``width`` columns.

    A segment ends where coverage does, or where more reads, by ``weights``, are clipped than span
    it.
    """
    votes = weights * reads.rows["vote"] * reads.rows["depth"]
    calls = build_pileup(reads, alignments, votes, width).call_majority_bases()
    is_used = weights > 0
    reads, records, votes, has_full_weight = (
        reads[is_used],
        alignments.rows[is_used],
        votes[is_used],
        weights[is_used] == 1,
    )
    starts, ends = records["start"], records["end"]
    overhangs = records["read_start"], reads.rows["length"] - records["read_end"]
    depth = compute_depth(starts, ends, reads.rows["depth"], width)
    spanning_votes = compute_depth(
        starts + _END_MARGIN_BASES, ends - _END_MARGIN_BASES, votes, width
    )
    clipped_votes = np.bincount(ends - 1, votes * (overhangs[1] >= _MIN_OVERHANG_BASES), width)
    clipped_votes += np.roll(
        np.bincount(starts, votes * (overhangs[0] >= _MIN_OVERHANG_BASES), width), -1
    )
    is_joined_to_next = compute_depth(starts, ends - 1, np.ones(len(reads)), width) > 0
    is_joined_to_next &= clipped_votes <= spanning_votes.clip(MAX_DUPLICATE_SET_WEIGHT)

    def choose_overhang(side: int, column: int) -> bytes:
        """Return the modal overhang at ``column``, read outwards. ``side`` is 0 left, 1 right."""
        distances = column - ends if side else starts - column
        candidates = []
        is_candidate = (
            has_full_weight & (abs(distances) < _END_MARGIN_BASES) & (overhangs[side] > distances)
        )
        for row in np.flatnonzero(is_candidate)[:_MAX_OVERHANG_READS]:
            bases = reads.get_sequence(row)
            bases = reverse_complement(bases) if records["is_reverse"][row] else bases
            candidates.append(bases[:: 1 if side else -1][distances[row] - overhangs[side][row] :])
        prefix_counts = Counter(
            overhang[:_MIN_OVERHANG_BASES]
            for overhang in candidates
            if len(overhang) >= _MIN_OVERHANG_BASES
        )
        best = max(
            candidates,
            key=lambda overhang: (prefix_counts[overhang[:_MIN_OVERHANG_BASES]], len(overhang)),
            default=b"",
        )
        return best.partition(b"N")[0]

    segment_starts = np.flatnonzero(
        (depth > 0) & ~np.append(False, is_joined_to_next[:-1])
    ).tolist()
    segment_ends = (np.flatnonzero((depth > 0) & ~is_joined_to_next) + 1).tolist()
    min_depth = _MIN_SEGMENT_DEPTH_FRACTION * np.median(depth[depth > 0]) if segment_starts else 0
    for start, end in zip(segment_starts, segment_ends, strict=True):
        if end - start > 2 * _END_MARGIN_BASES and depth[start:end].max() >= min_depth:
            bases = calls[start:end].tobytes().replace(b"\0", b"")
            yield CoveredSegment(
                start, end, choose_overhang(0, start)[::-1], bases, choose_overhang(1, end)
            )


def _call_consensus(reads: Reads, template: bytes) -> Consensus:
    """Return the Consensus from one alignment of all ``reads`` to the final ``template``."""
    alignments = align_reads(reads, template)
    is_aligned = alignments.rows["score"] > 0
    excess_mismatches = _count_excess_mismatches(reads, alignments)
    bases = reads.sum_by_fragment(is_aligned * reads.rows["length"])
    is_assigned = excess_mismatches < _MAX_ASSIGNED_EXCESS_DIVERGENCE * bases
    is_assigned &= _has_sufficient_alignment(reads, alignments, template)
    votes = (is_assigned & (excess_mismatches <= 0)) * reads.rows["vote"]
    pileup = build_pileup(reads, alignments, votes * reads.rows["depth"], len(template))
    retained_votes = build_pileup(reads, alignments, votes, len(template)).votes.sum(axis=1)
    calls = pileup.call_majority_bases()
    # Vote fractions use the sampling weights, but support counts only the retained reads.
    pileup.votes[:] *= (retained_votes / pileup.votes.sum(axis=1).clip(1e-9))[:, None]
    second, best = np.sort(pileup.votes[:, :INSERTED], axis=1)[:, -2:].T
    is_supported = (best - second >= MIN_SUPPORT_PHRED) & (best >= _MIN_VOTE_RATIO * second)
    minor_votes = np.sort(pileup.votes[:, :UNKNOWN_CODE], axis=1)[:, -2]
    is_polymorphic = (minor_votes >= _MIN_MINOR_ALLELE_VOTES) & (
        _MAX_MAJOR_TO_MINOR_RATIO * minor_votes >= best
    )
    records = alignments.rows
    depth = compute_depth(
        records["start"], records["end"], is_assigned * reads.rows["depth"], len(template)
    )
    # Without a spanning read, a repeat's copy number and variants are undetermined.
    for start, second_copy, end in find_tandem_repeats(template):
        if not np.any(
            is_assigned
            & (records["start"] < start - _END_MARGIN_BASES)
            & (records["end"] > end + _END_MARGIN_BASES)
        ):
            calls[second_copy:end, 0], calls[second_copy:end, 1:] = ord("N"), 0
    widths = np.count_nonzero(calls, axis=1)
    draft = calls[calls > 0]
    sequence = np.where(np.repeat(is_supported, widths), draft, np.uint8(ord("N")))
    depth = np.repeat(depth, widths)
    return Consensus(
        sequence.tobytes(), draft.tobytes(), depth, is_assigned, int(is_polymorphic.sum())
    )
