"""Merge the forward and reverse Sanger reads of each sample."""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from placer.io.abif import MIN_CALL_PHRED, compute_read_scores, mask_unreliable_bases
from placer.io.trace_names import pair_trace_names
from placer.io.trace_records import Item
from placer.sequence.arrays import Int64Array
from placer.sequence.encoding import reverse_complement
from placer.sequence.iupac_masks import ANY_BASE, COMPLEMENT_BY_MASK, decode_masks, encode_masks
from placer.sequence.records import CONTIG_BREAK, Genome
from placer.sequence.traces import CONFIDENT_PHRED, Pairing, Trace, TraceRead

MAX_CONFLICT_FRACTION = 0.02
MAX_TOLERATED_CONFLICTS = 2
"""Reads with more conflicts than both limits are discordant. Phred 20 allows 1% errors in each."""
MAX_TRACE_BASES = 5000
"""Longer reads are not paired: capillaries give about 1,000, and alignment is quadratic."""
_MIN_OVERLAP_SCORE = 15
"""That of 15 matching bases, which unrelated read ends seldom reach."""
_MAX_PHRED = 60


class _Calls(NamedTuple):
    """The retained part of a read, or its columns in an alignment, where a gap has the mask 0."""

    masks: Int64Array
    scores: Int64Array
    peak_masks: Int64Array


def merge_pairs(items: list[Item]) -> list[Item]:
    """Return ``items``, with each pair of traces as one item at the position of its first."""
    singles = [
        (index, item.trace.reads[0])
        for index, item in enumerate(items)
        if item.trace
        and item.trace.pairing is Pairing.SINGLE
        and len(item.trace.reads[0].bases) <= MAX_TRACE_BASES
    ]
    names = [read.name for _, read in singles]
    directories = [os.path.dirname(read.source) for _, read in singles]  # noqa: PTH120
    results = [[item] for item in items]
    for forward, reverse, sample in pair_trace_names(names, directories):
        indices = singles[forward][0], singles[reverse][0]
        reads = singles[forward][1], singles[reverse][1]
        sequence, trace = merge_reads(*reads)
        if trace.pairing is Pairing.DISCORDANT:
            for index, read in zip(indices, reads, strict=True):
                read_trace = replace(trace, qualities=read.qualities)
                results[index] = [replace(items[index], trace=read_trace)]
        else:
            results[min(indices)] = [Genome(sample, sequence, source=reads[0].source, trace=trace)]
            results[max(indices)] = []
    return [item for result in results for item in result]


def merge_reads(forward: TraceRead, reverse: TraceRead) -> tuple[bytes, Trace]:
    """Return the consensus of two reads on the strand of ``forward``, and how it was made.

    If one read failed, the result is the other, on its own strand. It is empty if they are
    discordant.
    """
    reads = forward, reverse
    if not forward.retained or not reverse.retained:
        read = reverse if reverse.retained else forward
        pairing = Pairing.ONE_FAILED if read.retained else Pairing.BOTH_FAILED
        return mask_unreliable_bases(read), Trace(reads, read.qualities, pairing)
    first, second = _extract_calls(forward), _extract_calls(reverse)
    opposite = _Calls(
        COMPLEMENT_BY_MASK[second.masks[::-1]].astype(np.int64),
        second.scores[::-1],
        COMPLEMENT_BY_MASK[second.peak_masks[::-1]].astype(np.int64),
    )
    columns = _align_calls(first, opposite) or _align_calls(first, second)
    if not columns:
        return _join_disjoint_reads(forward, reverse)
    first, second = columns
    is_overlap = (first.masks > 0) & (second.masks > 0)
    is_confident = np.minimum(first.scores, second.scores) >= CONFIDENT_PHRED
    is_conflict = is_overlap & is_confident & (first.masks & second.masks == 0)
    overlap_bases, conflict_count = int(is_overlap.sum()), int(is_conflict.sum())
    if conflict_count > max(MAX_TOLERATED_CONFLICTS, MAX_CONFLICT_FRACTION * overlap_bases):
        return b"", Trace(reads, b"", Pairing.DISCORDANT, overlap_bases, conflict_count)
    sequence, qualities = _call_consensus(first, second)
    return sequence, Trace(reads, qualities, Pairing.MERGED, overlap_bases, conflict_count)


def _extract_calls(read: TraceRead) -> _Calls:
    start, end = read.retained or (1, 0)
    peak_masks = np.frombuffer(read.peak_masks, np.uint8)
    arrays = encode_masks(read.bases), compute_read_scores(read), peak_masks
    return _Calls(*(array[start - 1 : end].astype(np.int64) for array in arrays))


def _align_calls(first: _Calls, second: _Calls) -> tuple[_Calls, _Calls] | None:
    """Return both reads by column of their overlap alignment, or None if they do not overlap.

    A gap inside a read has the lower score of its two neighbours, and one outside it has 0.
    """
    from Bio.Align import PairwiseAligner

    aligner = PairwiseAligner(
        match_score=1, mismatch_score=-1.5, open_gap_score=-4, extend_gap_score=-2, wildcard="N"
    )
    aligner.end_gap_score = 0
    first_text, second_text = (
        decode_masks(np.where(np.bitwise_count(calls.masks) == 1, calls.masks, ANY_BASE)).decode()
        for calls in (first, second)
    )
    alignment = aligner.align(first_text, second_text)[0]
    if alignment.score < _MIN_OVERLAP_SCORE:
        return None

    def insert_gaps(calls: _Calls, indices: Int64Array) -> _Calls:
        is_base, padded = indices >= 0, np.pad(calls.scores, 1)
        preceding_counts = np.cumsum(is_base)
        gap_scores = np.minimum(padded[preceding_counts], padded[preceding_counts + 1])
        scores = np.where(is_base, calls.scores[indices], gap_scores)
        return _Calls(calls.masks[indices] * is_base, scores, calls.peak_masks[indices] * is_base)

    return insert_gaps(first, alignment.indices[0]), insert_gaps(second, alignment.indices[1])


def _call_consensus(first: _Calls, second: _Calls) -> tuple[bytes, bytes]:
    """Return the bases and Phred scores of the consensus of two aligned reads.

    A double peak is kept unless the other read is confident and has no trace of the second base.
    """
    margins = np.abs(first.scores - second.scores)
    masks = np.where(first.scores >= second.scores, first.masks, second.masks)
    shared, union = first.masks & second.masks, first.masks | second.masks
    is_agreed = shared > 0
    scores = np.where(is_agreed, np.minimum(first.scores + second.scores, _MAX_PHRED), margins)
    is_confident = np.minimum(first.scores, second.scores) >= CONFIDENT_PHRED
    masks = np.where(is_agreed & is_confident, shared, masks)
    has_both_peaks = (first.peak_masks & second.peak_masks & union) == union
    is_double = (np.bitwise_count(union) == 2) & has_both_peaks & (is_agreed | is_confident)
    masks = np.where(is_double, union, masks)
    scores = np.where(is_double, np.maximum(scores, CONFIDENT_PHRED), scores)
    is_kept = masks > 0
    masks = np.where(scores >= MIN_CALL_PHRED, masks, ANY_BASE)
    return decode_masks(masks[is_kept]), scores[is_kept].astype(np.uint8).tobytes()


def _join_disjoint_reads(forward: TraceRead, reverse: TraceRead) -> tuple[bytes, Trace]:
    """Return the inserts of two reads as contigs, which later steps do not trim."""
    from placer.sequence.ends import find_insert  # it loads numba

    contigs, qualities = [], []
    for read in (forward, reverse):
        bases = mask_unreliable_bases(read)
        insert = slice(*find_insert(bases))
        contigs.append(bases[insert])
        qualities.append(compute_read_scores(read)[insert].tobytes())
    trace = Trace((forward, reverse), qualities[0] + b"\0" + qualities[1][::-1], Pairing.DISJOINT)
    return contigs[0] + CONTIG_BREAK + reverse_complement(contigs[1]), trace
