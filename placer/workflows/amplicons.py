"""Classify the haplotypes of an amplicon sample, and group them into one result for each taxon."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain

import numpy as np

from placer.align.edit_distance import compute_divergences
from placer.classify.pcr_chimeras import find_pcr_chimeras
from placer.classify.pipeline import validate_query
from placer.classify.results import Haplotype, Placement, ReadSupport, UnplacedReason
from placer.io.limits import MIN_SEQUENCE_BASES
from placer.parallel import map_in_threads
from placer.reads.amplicon_loci import Insert, locate_insert_by_primers
from placer.reads.denoise import infer_haplotypes
from placer.reads.dereplicate import UniqueReads
from placer.reads.merge_pairs import MATE_SPACER
from placer.sequence.annotations import Flag
from placer.sequence.records import CONTIG_BREAK, Genome
from placer.workflows.amplicon_messages import (
    format_chimeras_verdict,
    format_no_haplotype_verdict,
    iter_amplicon_notes,
)
from placer.workflows.placement_batch import BatchPlacer

_BATCH_SIZE = 32
"""The number of haplotypes that one thread classifies at a time."""
_SPECIES_DIVERGENCE_RANGE = 0.03, 0.3
"""Edits per base between two species' amplicons. More indicates two markers."""

_Member = tuple[Placement, int]
"""A haplotype's placement and read count."""


def place_amplicons(
    reads: UniqueReads, blank: Placement, placer: BatchPlacer, threads: int
) -> list[Placement]:
    """Return a result for each taxon in ``reads``, and then those of flagged and unplaced reads.

    ``blank`` is an unplaced result with the sample's name, source and read count.
    """
    total = blank.sample_reads or 0
    abundances = {
        bases: weight
        for bases, weight in infer_haplotypes(reads, partial(_locate_insert, placer=placer)).items()
        if len(bases) - bases.count(b"N") >= MIN_SEQUENCE_BASES
    }
    if not abundances:
        verdict, reason = format_no_haplotype_verdict(total), UnplacedReason.NO_ORGANISM
        return [replace(blank, verdict=verdict, unplaced_reason=reason)]
    counts = _round_counts(list(abundances.values()), total)
    batches = batched(abundances, _BATCH_SIZE, strict=False)
    placements = chain.from_iterable(
        map_in_threads(partial(_classify_amplicons, placer=placer), batches, threads)
    )
    parents = find_pcr_chimeras(list(abundances), counts)
    chimera = replace(blank, flags=(Flag.CHIMERA,), unplaced_reason=UnplacedReason.PCR_CHIMERA)
    groups: dict[Hashable, list[_Member]] = {}
    for placement, count, pair in zip(placements, counts, parents, strict=True):
        member = replace(chimera, sequence=placement.sequence) if pair else placement
        groups.setdefault(_get_group_key(member), []).append((member, count))
    results = sorted(
        (_merge_members(members, blank, sum(counts)) for members in groups.values()),
        key=lambda result: (result.status != "placed", bool(result.flags), -_get_reads(result)),
    )
    return [
        replace(
            result,
            position=position,
            notes=(*_iter_notes(result, total - sum(counts), position == 1), *result.notes),
        )
        for position, result in enumerate(results, 1)
    ]


def _round_counts(weights: Sequence[float], total: int) -> list[int]:
    """Return ``weights`` as integers with the same sum, scaled down if that exceeds ``total``."""
    cumulative = np.cumsum(weights) * min(1, total / sum(weights))
    return np.diff(np.rint(cumulative).astype(np.int64), prepend=0).tolist()


def _classify_amplicons(amplicons: Sequence[bytes], placer: BatchPlacer) -> list[Placement]:
    """Return the placement of each of ``amplicons``.

    Mates that do not overlap are classified as two contigs, since their distance is unknown.
    """
    queries = [
        validate_query(Genome("amplicon", bases.replace(MATE_SPACER, CONTIG_BREAK)))
        for bases in amplicons
    ]
    return [
        replace(placement, sequence=bases)
        for bases, (placement, _) in zip(amplicons, placer.place_batch(queries), strict=True)
    ]


def _locate_insert(amplicon: bytes, placer: BatchPlacer) -> Insert:
    """Return the part of ``amplicon`` that the classifier uses, and its strand in the reference.

    Alignment to a relative removes barcodes and primers that are not in the primer table.
    """
    (placement,) = _classify_amplicons([amplicon], placer)
    insert = locate_insert_by_primers(amplicon)
    if placement.status != "placed":
        return insert
    if placement.trimmed and MATE_SPACER not in amplicon:
        insert = insert._replace(start=placement.trimmed.start - 1, end=placement.trimmed.end)
    return insert._replace(is_reverse=not placement.neighbours[0].same_strand)


def _get_group_key(placement: Placement) -> Hashable:
    """Return a value that is equal for the haplotypes of one result: same taxon and flags."""
    species = frozenset(match.species for match in placement.matches)
    taxon = species or tuple(call.name for call in placement.lineage)
    return taxon, placement.status, placement.flags, placement.unplaced_reason


def _get_reads(result: Placement) -> int:
    return result.support.reads if result.support else 0


def _merge_members(members: Sequence[_Member], blank: Placement, assigned_count: int) -> Placement:
    """Return the first placement of ``members`` as a result of the sample, with all their reads.

    ``assigned_count`` is the number of the sample's reads that have a haplotype.
    """
    haplotypes = tuple(_build_haplotype(*member) for member in members)
    read_count = sum(haplotype.reads for haplotype in haplotypes)
    first = members[0][0]
    is_chimera = first.unplaced_reason is UnplacedReason.PCR_CHIMERA
    return replace(
        first,
        query=blank.query,
        source=blank.source,
        verdict=format_chimeras_verdict(len(members)) if is_chimera else first.verdict,
        library=blank.library,
        sample_reads=blank.sample_reads,
        support=ReadSupport(read_count, read_count / assigned_count, read_count, (), haplotypes),
    )


def _build_haplotype(placement: Placement, read_count: int) -> Haplotype:
    """Return the haplotype that has ``placement`` and ``read_count`` reads."""
    nearest = next(iter(placement.neighbours), None)
    return Haplotype(
        placement.sequence,
        read_count,
        nearest.accession if nearest else None,
        nearest.identity if nearest else None,
        placement.identical_to,
    )


def _iter_notes(result: Placement, unassigned_count: int, is_first: bool) -> Iterator[str]:
    """Yield the notes on the haplotypes of ``result`` and, if ``is_first``, on the sample."""
    divergence = 0.0
    if result.support and result.lineage and not result.matches:
        sequences = [haplotype.sequence for haplotype in result.support.haplotypes]
        divergences = compute_divergences(sequences[0], sequences, _SPECIES_DIVERGENCE_RANGE[1])
        divergence = float(divergences[np.isfinite(divergences)].max())
    return iter_amplicon_notes(
        result,
        divergence if divergence > _SPECIES_DIVERGENCE_RANGE[0] else None,
        unassigned_count if is_first else None,
    )
