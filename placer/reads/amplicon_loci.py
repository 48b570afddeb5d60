"""Recognise amplicon reads, and sort them into loci: on one strand, and with the same ends.

A locus here is a set of reads that align end to end. Distant taxa may form separate loci.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from placer.align.edit_distance import (
    compute_consensus,
    compute_divergences,
    compute_edit_distances,
    find_edits,
    project_interval,
)
from placer.reads.dereplicate import MIN_FRAGMENT_BASES, UniqueReads
from placer.sequence.arrays import Float64Array, Int64Array
from placer.sequence.encoding import reverse_complement
from placer.sequence.ends import find_insert

MAX_AMPLICON_BASES = 7000
"""Fits a whole apicomplexan mitogenome with its tags. Longer reads are assembled instead."""
MIN_CLUSTER_READS = 3
"""Fewer reads give no majority at a sequencing error."""

# Recognition.
_QUERY_READ_COUNT, _TARGET_READ_COUNT = 64, 320
"""The numbers of reads that are compared with each other to recognise amplicons."""
_COMPARED_PREFIX_BASES = 400
_MAX_PREFIX_DIVERGENCE = 0.27
"""Two noisy reads of one amplicon differ by fewer edits per base; unrelated reads by about 0.5."""
_MIN_STACK_FRACTION = 0.025
"""Shotgun reads of a 6 kb genome start within one tolerated shift in under half this fraction."""
_MIN_STACKED_READ_FRACTION = 0.6
"""The fraction of an amplicon sample's reads that align end to end with so many others."""

# Sorting.
_SIGNATURE_BASES = 800
"""A read's locus and strand are decided from this many of its first bases."""
_MAX_LOCUS_DIVERGENCE = 0.33
"""Edits per base between a read and its locus: below those of unrelated AT-rich sequences."""
_POOL_SIZE = 1000
"""The number of distinct reads among which loci are sought at a time."""
_MAX_FAILED_SEEDS = 100
"""The number of seeds without a locus that ends the search of a pool."""
_TEMPLATE_READ_COUNT = 24
"""The number of a seed's nearest reads whose consensus is the template of a locus."""
_MIN_MATCH_RUN_BASES = 6
"""Random tags align with many matches, but few lie in runs of this length."""
_ANCHOR_BASES, _MAX_ANCHOR_SHIFT = 10, 30
"""The bases of a primer that are sought exactly, and how much further inside a read they may be."""
_MAX_FLANK_BASES = 200
"""The most bases of adapter, barcode and tag at one end of a read."""


class Insert(NamedTuple):
    """The slice of an amplicon between its primers, and whether it is on the reverse strand."""

    start: int
    end: int
    is_reverse: bool


InsertLocator = Callable[[bytes], Insert]


def locate_insert_by_primers(amplicon: bytes) -> Insert:
    """Return the insert of ``amplicon`` without a reference, on the alphabetically first strand."""
    return Insert(*find_insert(amplicon), reverse_complement(amplicon) < amplicon)


class _Locus(NamedTuple):
    """The consensus of some reads, and its interval without tags and primers."""

    template: bytes
    start: int
    end: int


def is_amplicon_library(fragments: Sequence[bytes], weights: Float64Array | None = None) -> bool:
    """Return whether most ``fragments`` start at one of a few positions, as PCR products do.

    ``weights`` gives the number of reads of each fragment; the default is 1.
    """
    lengths = np.fromiter(map(len, fragments), np.int64)
    cumulative = np.cumsum((lengths >= MIN_FRAGMENT_BASES) * (1 if weights is None else weights))
    total = int(cumulative[-1]) if len(cumulative) else 0
    if total < MIN_CLUSTER_READS:
        return False
    ranks = np.random.default_rng(0).choice(total, min(total, _TARGET_READ_COUNT), replace=False)
    indices = np.searchsorted(cumulative, ranks, side="right")
    if np.median(lengths[indices]) > MAX_AMPLICON_BASES:
        return False
    prefixes = [fragments[index][:_COMPARED_PREFIX_BASES] for index in indices]
    neighbour_counts = np.array(
        [
            np.isfinite(compute_divergences(prefix, prefixes, _MAX_PREFIX_DIVERGENCE)).sum() - 1
            for prefix in prefixes[:_QUERY_READ_COUNT]
        ]
    )
    min_count = max(MIN_CLUSTER_READS - 1, _MIN_STACK_FRACTION * len(prefixes))
    return bool(np.mean(neighbour_counts >= min_count) >= _MIN_STACKED_READ_FRACTION)


def iter_locus_reads(reads: UniqueReads, locate_insert: InsertLocator) -> Iterator[UniqueReads]:
    """Yield the ``reads`` of each locus, oriented and trimmed. Reads of no locus are omitted.

    ``locate_insert`` is applied to the consensus of each locus, which has fewer errors than a read.
    """
    while loci := _find_loci(reads[:_POOL_SIZE], locate_insert):
        labels = _assign_loci(reads.sequences, loci)
        groups = _group_loci(loci)
        for group in np.unique(groups):
            is_member = (labels >= 0) & (groups[labels // 2] == group)
            members = reads[is_member]
            trimmed = [
                _trim_read(reverse_complement(bases) if label % 2 else bases, loci[label // 2])
                for bases, label in zip(members.sequences, labels[is_member].tolist(), strict=True)
            ]
            yield UniqueReads.from_sequences(trimmed, members.counts, members.weights)
        if np.count_nonzero(labels >= 0) == 0:
            return
        reads = reads[labels < 0]


def _group_loci(loci: Sequence[_Locus]) -> Int64Array:
    """Return for each of ``loci`` the index of the first whose insert aligns to its own.

    Noisy reads of one species can be divided between such loci, and must be denoised together.
    """
    inserts = [locus.template[locus.start : locus.end][:_SIGNATURE_BASES] for locus in loci]
    groups = np.arange(len(loci))
    for index, insert in enumerate(inserts):
        divergences = compute_divergences(insert or b"N", inserts[:index], _MAX_LOCUS_DIVERGENCE)
        groups[index] = groups[:index][np.isfinite(divergences)].min(initial=index)
    return groups


def _trim_read(read: bytes, locus: _Locus) -> bytes:
    """Return the insert of ``read``, which is on the strand of ``locus``.

    An exact copy of the bases next to the insert, a primer's 3' end, marks each boundary.
    Without one, the boundary is projected through an alignment.
    """
    template, start, end = locus
    left = right = -1
    if start >= _ANCHOR_BASES:
        left = read.find(template[start - _ANCHOR_BASES : start], 0, start + _MAX_ANCHOR_SHIFT)
    if len(template) - end >= _ANCHOR_BASES:
        window_start = max(0, len(read) - len(template) + end - _MAX_ANCHOR_SHIFT)
        right = read.rfind(template[end : end + _ANCHOR_BASES], window_start)
    if min(left, right) < 0:
        start, end = project_interval(template, start, end, read)
    return read[start if left < 0 else left + _ANCHOR_BASES : end if right < 0 else right]


def _assign_loci(sequences: Sequence[bytes], loci: Sequence[_Locus]) -> Int64Array:
    """Return for each of ``sequences`` twice its locus's index, plus 1 if reversed; -1 for none."""
    signatures = [
        strand[:_SIGNATURE_BASES]
        for locus in loci
        for strand in (locus.template, reverse_complement(locus.template))
    ]
    labels = []
    for batch in batched(sequences, _POOL_SIZE, strict=False):
        prefixes = [bases[:_SIGNATURE_BASES] for bases in batch]
        divergences = np.array(
            [compute_divergences(bases, prefixes, _MAX_LOCUS_DIVERGENCE) for bases in signatures]
        )
        labels.append(np.where(np.isfinite(divergences.min(0)), divergences.argmin(0), -1))
    return np.concatenate(labels)


def _find_loci(pool: UniqueReads, locate_insert: InsertLocator) -> list[_Locus]:
    """Return the loci of the reads in ``pool``, by greedy clustering from the most abundant."""
    loci: list[_Locus] = []
    failure_count = 0
    while len(pool) and failure_count < _MAX_FAILED_SEEDS:
        seed = pool.sequences[0]
        labels = _assign_loci(pool.sequences, [_Locus(seed, 0, len(seed))])
        is_removed = labels >= 0
        members = pool[is_removed]
        if members.counts.sum() >= MIN_CLUSTER_READS and len(seed) <= 2 * MAX_AMPLICON_BASES:
            oriented = [
                reverse_complement(bases) if label else bases
                for bases, label in zip(members.sequences, labels[is_removed], strict=True)
            ]
            loci.append(_build_locus(replace(members, sequences=oriented), locate_insert))
            is_removed = _assign_loci(pool.sequences, loci[-1:]) >= 0
        else:
            failure_count += 1
        is_removed[0] = True
        pool = pool[~is_removed]
    return loci


def _build_locus(members: UniqueReads, locate_insert: InsertLocator) -> _Locus:
    """Return the locus of the oriented reads ``members``, of which the first is the seed.

    The template is built from the reads that are nearest to the seed in their middle. They tend to
    be of its species, and to have unrelated tags, so the columns where they disagree are tags.
    """
    middles = [
        bases[len(bases) // 4 : -len(bases) // 4][:_SIGNATURE_BASES] for bases in members.sequences
    ]
    nearest = members[np.argsort(compute_edit_distances(middles[:1], middles)[0], kind="stable")]
    nearest = nearest[: int(np.searchsorted(nearest.counts.cumsum(), _TEMPLATE_READ_COUNT)) + 1]
    template = compute_consensus(members.sequences[0], nearest.sequences, nearest.counts)
    support = np.zeros(len(template))
    for bases, count in zip(nearest.sequences, nearest.counts, strict=True):
        for block in find_edits(template, bases).as_matching_blocks():
            if block.size >= _MIN_MATCH_RUN_BASES:
                support[block.a : block.a + block.size] += count
    is_supported = 2 * support >= nearest.counts.sum()
    start = int(is_supported[:_MAX_FLANK_BASES].argmax())
    end = len(template) - int(is_supported[::-1][:_MAX_FLANK_BASES].argmax())
    insert = locate_insert(template)
    start, end = max(start, insert.start), min(end, insert.end)
    if insert.is_reverse:
        return _Locus(reverse_complement(template), len(template) - end, len(template) - start)
    return _Locus(template, start, end)
