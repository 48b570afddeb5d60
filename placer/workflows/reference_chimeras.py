"""Detect an ASV that joins two reference sequences, whether or not its sample has the parents."""

from collections.abc import Iterable

from placer.classify.pcr_chimeras import ChimeraParents, find_pcr_chimeras
from placer.classify.pipeline import classify_genome, validate_query
from placer.classify.results import Placement
from placer.io.limits import MIN_SEQUENCE_BASES
from placer.sequence.encoding import BARCODE_LIMIT_BASES, reverse_complement
from placer.sequence.records import CONTIG_BREAK, Genome
from placer.store.reference import Reference

_MAX_IDENTITY_PERCENT = 98
"""An ASV that is closer to one reference is within the variation of a species."""
_SEED_BASES = 16
"""An exact match of this length locates the ASV in a reference genome."""
_MAX_INDEL_BASES = 30
"""First and last seeds whose diagonals differ by more are not from one locus."""
_CANDIDATE_COUNT = 3
"""The number of nearest references that are tried as each parent."""
_PARENT_ABUNDANCE = 2
"""The lowest abundance that a parent can have, so that the strictest test applies."""


def find_reference_parents(placement: Placement, reference: Reference) -> ChimeraParents | None:
    """Return the rows of ``reference`` whose join is the sequence of ``placement``, or None.

    The second parent is sought only if an end of the sequence equals its nearest reference.
    """
    query, neighbours = placement.sequence, placement.neighbours
    if (
        not 2 * MIN_SEQUENCE_BASES <= len(query) < BARCODE_LIMIT_BASES
        or CONTIG_BREAK in query
        or not neighbours
        or (neighbours[0].identity or 100) >= _MAX_IDENTITY_PERCENT
    ):
        return None
    ends = [query[:MIN_SEQUENCE_BASES], query[-MIN_SEQUENCE_BASES:]]
    ends += [reverse_complement(end) for end in ends]
    rows = [neighbour.row for neighbour in neighbours]
    rows = [*rows, *map(reference.ids.index, placement.unaligned_neighbours)][:_CANDIDATE_COUNT]
    nearest_sequences = map(reference.sequence, rows)
    if not any(end in sequence for sequence in nearest_sequences for end in ends):
        return None  # most ASVs stop here, before the slower search for seeds
    regions = _extract_regions(query, rows, reference)
    end_length = max(MIN_SEQUENCE_BASES, len(query) // 4)
    if any(region.startswith(query[:MIN_SEQUENCE_BASES]) for region in regions.values()):
        other_end = query[-end_length:]
    elif any(region.endswith(query[-MIN_SEQUENCE_BASES:]) for region in regions.values()):
        other_end = query[:end_length]
    else:
        return None
    if not isinstance(genome := validate_query(Genome("end", other_end)), Genome):
        return None
    classification = classify_genome(genome, reference.classifier, reference.ids)
    regions |= _extract_regions(
        query, classification.find_nearest_rows(_CANDIDATE_COUNT), reference
    )
    rows = list(regions)
    abundances = [*[_PARENT_ABUNDANCE] * len(rows), 1]
    parents = find_pcr_chimeras([*regions.values(), query], abundances)[-1]
    if not parents:
        return None
    left, right = rows[parents.left], rows[parents.right]
    # Two haplotypes of one species also share their variants by descent.
    is_one_taxon = reference.lineages[left] == reference.lineages[right]
    return None if is_one_taxon else parents._replace(left=left, right=right)


def _extract_regions(query: bytes, rows: Iterable[int], reference: Reference) -> dict[int, bytes]:
    """Return by row the bases that span all of ``query``, on its strand, for rows that do."""
    regions = {}
    for row in rows:
        forward = reference.sequence(row)
        for strand in (forward, reverse_complement(forward)):
            starts = [
                position - offset
                for offset in range(0, len(query) - _SEED_BASES + 1, _SEED_BASES // 4)
                if (position := strand.find(query[offset : offset + _SEED_BASES])) >= 0
            ]
            if starts and abs(starts[-1] - starts[0]) <= _MAX_INDEL_BASES:
                if starts[0] >= 0 and (end := starts[-1] + len(query)) <= len(strand):
                    regions[row] = strand[starts[0] : end]
                break
    return regions
