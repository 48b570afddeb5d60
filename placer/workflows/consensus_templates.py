"""Choose the references that serve as templates of a consensus, and test their read coverage."""

from collections.abc import Sequence

import numpy as np

from placer.reads.preprocess import Reads
from placer.reads.recruit import MAX_COMPACT_GENOME_BASES, MAX_NON_PLANT_GENOME_BASES
from placer.store.reference import Reference
from placer.workflows.organism_filters import (
    MAX_COVERAGE_READS,
    NEAREST_RELATIVE_COUNT,
    compute_depth_profile,
)
from placer.workflows.read_selection import select_distinct_reads

MIN_NEIGHBOURS = 10
"""The number of neighbours among which templates are chosen, whatever ``top`` is."""
_MAX_TEMPLATE_BASES = 2_000_000
"""A longer reference is truncated, to bound the time and memory of the pileup."""
_MAX_TEMPLATE_LENGTH_RATIO = 5
"""A neighbour this many times shorter than a genome among the neighbours is a mere barcode."""
_MIN_CORE_BASES = 7000
"""Bases that a relative of a long mitogenome covers; bacteria match only a few kb of RNA genes."""
_MAX_PLASTID_COVERAGE = 0.15
"""Plastid reads cover less than this fraction of a plant's mitogenome."""
_DECISIVE_VOTE_MARGIN = 2
"""A lead of this many templates cannot be overturned, as only the nearest three vote."""


def load_template(reference: Reference, row: int) -> bytes:
    """Return the sequence at ``row`` of ``reference``, truncated to _MAX_TEMPLATE_BASES."""
    return reference.sequence(row)[:_MAX_TEMPLATE_BASES]


def _load_nearest_templates(reference: Reference, neighbour_rows: Sequence[int]) -> list[bytes]:
    """Return the sequences of the first ``neighbour_rows``, without barcodes if one is a genome."""
    rows = np.array(neighbour_rows[:MIN_NEIGHBOURS], np.intp)
    lengths = reference.sequences.lengths[rows]
    rows = rows[
        _MAX_TEMPLATE_LENGTH_RATIO * lengths
        > min(int(lengths.max(initial=0)), MAX_COMPACT_GENOME_BASES)
    ]
    return [load_template(reference, row) for row in rows[:NEAREST_RELATIVE_COUNT].tolist()]


def load_nearest_template(reference: Reference, neighbour_rows: Sequence[int]) -> bytes:
    """Return the first of ``_load_nearest_templates``, or an empty sequence."""
    return next(iter(_load_nearest_templates(reference, neighbour_rows)), b"")


def has_enough_coverage(reference: Reference, reads: Reads, neighbour_rows: Sequence[int]) -> bool:
    """Return whether ``reads`` cover the ``neighbour_rows`` as a mitogenome would.

    This is always true if the nearest is compact. Otherwise the reads must cover more of most
    long neighbours than reads of bacteria and plastids do.
    """
    if len(load_nearest_template(reference, neighbour_rows)) <= MAX_COMPACT_GENOME_BASES:
        return True
    reads = select_distinct_reads(reads)[:MAX_COVERAGE_READS]
    vote_margin = 0
    for template in _load_nearest_templates(reference, neighbour_rows):
        length = len(template)
        if length <= MAX_COMPACT_GENOME_BASES or abs(vote_margin) >= _DECISIVE_VOTE_MARGIN:
            continue
        is_plant = length > MAX_NON_PLANT_GENOME_BASES
        required_bases = _MAX_PLASTID_COVERAGE * length if is_plant else _MIN_CORE_BASES
        covered_bases = np.count_nonzero(compute_depth_profile(reads, template)[0])
        vote_margin += 1 if covered_bases > required_bases else -1
    return vote_margin > 0
