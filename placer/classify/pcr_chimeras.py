"""Detect PCR chimeras de novo: sequences that join two more abundant ones of the same sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from placer.align.edit_distance import compute_edit_distances, list_edits
from placer.sequence.arrays import BoolArray, Float64Array, Int64Array

_MIN_PARENT_SKEW = 2
"""A parent has been through at least one more PCR cycle than its chimera."""
_MIN_EDITS_SAVED = 4
"""Two parents must explain this many more differences than the nearest single sequence does."""
_MIN_SKEW_FOR_FEW_EDITS = 8
"""With parents this much more abundant, any exact join is a chimera."""
_MIN_SAVED_PER_REMAINING_EDIT = 8
"""For each difference that the parents leave, which is an error, they must explain this many."""
_MAX_PARENTS = 1000
"""Only this many of the most abundant sequences can be parents, which keeps the cost linear."""
_END_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
"""Parents are shortlisted by their distance over these fractions of each end of the query."""
_PARENTS_PER_END = 2
"""The number of parents that are shortlisted for each of those ends."""


class ChimeraParents(NamedTuple):
    """The two sequences that a chimera joins."""

    left: int
    right: int
    """Indices into the input sequences."""
    breakpoint: int
    """The number of the chimera's bases that come from ``left``; the first, if several fit."""


def find_pcr_chimeras(
    sequences: Sequence[bytes], abundances: ArrayLike, is_tested: BoolArray | None = None
) -> list[ChimeraParents | None]:
    """Return for each of ``sequences`` its parents if it is a chimera, and otherwise None.

    ``sequences`` are the upper-case amplicons of one sample, on one strand and trimmed alike.
    ``abundances`` has the read count of each. A sequence with no reads is never a parent or a
    chimera, so a column of an ASV table can be passed as it is. With the mask ``is_tested``,
    only those sequences can be chimeras.

    >>> find_pcr_chimeras([b"AAAAAAAAAA", b"CCCCCCCCCC", b"AAAAACCCCC"], [90, 50, 4])
    [None, None, ChimeraParents(left=0, right=1, breakpoint=5)]
    """
    counts = np.asarray(abundances, np.float64)
    chimeras: list[ChimeraParents | None] = [None] * len(sequences)
    parents: list[int] = []
    for index in sorted(
        np.flatnonzero(counts > 0).tolist(), key=lambda index: (-counts[index], sequences[index])
    ):
        if is_tested is None or is_tested[index]:
            eligible = np.array(parents, np.int64)
            eligible = eligible[counts[eligible] >= _MIN_PARENT_SKEW * counts[index]]
            if len(eligible) > 1:
                chimeras[index] = _test_sequence(index, sequences, counts, eligible)
        if not chimeras[index] and len(parents) < _MAX_PARENTS:
            parents.append(index)
    return chimeras


def _test_sequence(
    index: int, sequences: Sequence[bytes], counts: Float64Array, eligible: Int64Array
) -> ChimeraParents | None:
    """Return the parents of ``sequences[index]`` among the indices ``eligible``, if it has any."""
    query = sequences[index]
    parents = eligible[_shortlist_parents(query, [sequences[row] for row in eligible.tolist()])]
    edits = np.array([_count_prefix_edits(query, sequences[row]) for row in parents.tolist()])
    nearest_edits = int(edits[:, -1].min())
    if nearest_edits >= _MIN_EDITS_SAVED:
        return _find_best_join(edits, parents, nearest_edits / (1 + _MIN_SAVED_PER_REMAINING_EDIT))
    is_abundant = counts[parents] >= _MIN_SKEW_FOR_FEW_EDITS * counts[index]
    return _find_best_join(edits[is_abundant], parents[is_abundant], 0) if nearest_edits else None


def _shortlist_parents(query: bytes, parents: Sequence[bytes]) -> Int64Array:
    """Return the ascending indices of the ``parents`` nearest to ``query`` or to an end of it."""
    lengths = [max(1, round(fraction * len(query))) for fraction in _END_FRACTIONS]
    parts = [slice(None), *map(slice, lengths), *(slice(-length, None) for length in lengths)]
    distances = np.concatenate(
        [
            compute_edit_distances([query[part]], [parent[part] for parent in parents])
            for part in parts
        ]
    )
    return np.unique(np.argsort(distances, kind="stable")[:, :_PARENTS_PER_END])


def _count_prefix_edits(query: bytes, parent: bytes) -> Int64Array:
    """Return the edits to ``parent`` within each prefix of ``query``, from length 0 upwards."""
    positions = np.array([edit[1] for edit in list_edits(query, parent)], np.int64)
    return np.bincount((positions + 1).clip(max=len(query)), minlength=len(query) + 1).cumsum()


def _find_best_join(
    prefix_edits: Int64Array, parents: Int64Array, max_edits: float
) -> ChimeraParents | None:
    """Return the join of two ``parents`` with the fewest edits, or None if above ``max_edits``.

    ``prefix_edits`` has a row of ``_count_prefix_edits`` for each parent.
    """
    if len(parents) < 2:
        return None
    suffix_edits = prefix_edits[:, -1:] - prefix_edits
    costs = prefix_edits.min(axis=0) + suffix_edits.min(axis=0)
    position = int(costs.argmin())
    if costs[position] > max_edits:
        return None
    left, right = parents[[prefix_edits[:, position].argmin(), suffix_edits[:, position].argmin()]]
    return ChimeraParents(int(left), int(right), position)
