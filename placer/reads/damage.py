"""Recalibrate base qualities from the observed indel rate and ancient DNA damage."""

from dataclasses import replace

import numpy as np

from placer.reads.pileup import align_reads
from placer.reads.preprocess import MAX_PHRED, Reads
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.encoding import encode_bases

_DAMAGE_WINDOW_BASES = 15
"""Damage is estimated up to this distance from each end of a read."""
_MIN_DAMAGE_RATE = 0.04
"""An excess transition rate in the three terminal bases that indicates ancient DNA."""
_MAX_SAMPLED_READS, _MAX_FRAGMENTS_PER_LOCUS = 10_000, 10
"""The size of the sample from which rates are estimated."""
_SITE_PSEUDOCOUNT = 10
"""Added to the denominator of a transition rate, which shrinks estimates from few sites."""
_BACKGROUND_VARIANCE_FACTOR = 12
"""The damage threshold rises by sqrt(this × background rate / reads), for sampling error."""
_A, _T = 0, 3
_MAX_CLIPPED_BASES = 6
"""Reads with this many clipped bases at one end are ignored: damage alone clips fewer."""


def recalibrate_qualities(reads: Reads, template_sequence: bytes) -> tuple[Reads, float]:
    """Return ``reads`` with qualities capped by their gap and damage rates, and the damage rate.

    A relative's genome, ``template_sequence``, has few true indels, so the median gap rate
    estimates the error rate. Damage is the excess of C→T or G→A at a read's terminal base over that
    in its middle.
    """
    sample = reads[reads.rows["hits"] > 1].downsample_by_locus(_MAX_FRAGMENTS_PER_LOCUS)
    sample = sample[:_MAX_SAMPLED_READS]
    alignments, columns = align_reads(sample, template_sequence)
    is_usable = (alignments["score"] > 0) & (sample.rows["length"] > 2 * _DAMAGE_WINDOW_BASES)
    if not is_usable.any():
        return reads, 0.0
    alignments, rows = alignments[is_usable], sample.rows[is_usable]
    gap_rate = np.median(alignments["gaps"] / (alignments["read_end"] - alignments["read_start"]))
    qualities = np.minimum(reads.qualities, _convert_to_phred(2 * gap_rate))

    offsets = np.arange(_DAMAGE_WINDOW_BASES)
    lengths, is_reverse = rows["length"][:, None], alignments["is_reverse"][:, None] > 0
    clipped = np.maximum(alignments["read_start"], rows["length"] - alignments["read_end"])
    template, is_unclipped = encode_bases(template_sequence), clipped[:, None] < _MAX_CLIPPED_BASES

    def compute_transition_rates(positions: Int64Array, base: int) -> Float64Array:
        """Return, per column of ``positions`` (reads, offsets), the transition rate to ``base``."""
        oriented = np.where(is_reverse, lengths - 1 - positions, positions)
        clamped = oriented.clip(
            alignments["read_start"][:, None], alignments["read_end"][:, None] - 1
        )
        template_codes = template[
            (columns[rows["start"][:, None] + clamped] + oriented - clamped) % len(template)
        ]
        is_site = (
            np.where(is_reverse, 3 - template_codes, template_codes) == base ^ 2
        ) & is_unclipped
        is_transition = is_site & (reads.codes[rows["start"][:, None] + positions] == base)
        return is_transition.sum(axis=0) / (is_site.sum(axis=0) + _SITE_PSEUDOCOUNT)

    damage = 0.0
    starts, read_lengths = reads.rows["start"], reads.rows["length"]
    for base, is_3_prime in ((_T, False), (_T, True), (_A, True)):
        background = compute_transition_rates(
            lengths // 2 - _DAMAGE_WINDOW_BASES // 2 + offsets, base
        ).mean()
        excess = (
            compute_transition_rates(
                lengths - 1 - offsets if is_3_prime else 0 * lengths + offsets, base
            )
            - background
        )
        margin = np.sqrt(_BACKGROUND_VARIANCE_FACTOR * background / len(rows))
        if excess[:3].mean() > _MIN_DAMAGE_RATE + margin:
            damage = max(damage, excess[0])
            for offset, rate in enumerate(np.maximum.accumulate(excess[::-1])[::-1]):
                indices = starts + (read_lengths - 1 - offset if is_3_prime else offset)
                indices = indices[reads.codes[indices] == base]
                qualities[indices] = np.minimum(qualities[indices], _convert_to_phred(2 * rate))
    return replace(reads, qualities=qualities), damage


def _convert_to_phred(error_rate: float) -> np.uint8:
    """Return the Phred score of ``error_rate``, limited to between 1 and MAX_PHRED."""
    return np.uint8(np.clip(-10 * np.log10(max(error_rate, 1e-9)), 1, MAX_PHRED))
