"""End-to-end comparison of amplicons by edit distance, and their majority consensus."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
from rapidfuzz.distance import Editop, Editops, Levenshtein
from rapidfuzz.process import cdist

from placer.sequence.arrays import Float64Array, Int32Array, Int64Array

_EXPECTED_EDITS = 31
"""The first band that is tried. It fits one machine word, and doubles until it suffices."""
_MAX_CONSENSUS_ROUNDS = 5
"""A draft with 15% errors converges in about three rounds."""
_MIN_POLISH_VOTE_FRACTION, _MAX_POLISH_EDITS = 0.25, 12
"""The support from which an edit is tried, and the most that are tried; each costs an alignment."""


def compute_edit_distances(
    queries: Sequence[bytes], targets: Sequence[bytes], max_edits: int | None = None
) -> Int32Array:
    """Return the edit distances, of shape (queries, targets), capped at ``max_edits`` + 1.

    >>> compute_edit_distances([b"ACGT"], [b"AGT", b"TTTTTT"], 2).tolist()
    [[1, 3]]
    """
    return cdist(
        queries, targets, scorer=Levenshtein.distance, score_cutoff=max_edits, dtype=np.int32
    )


def compute_divergences(query: bytes, targets: Sequence[bytes], limit: float) -> Float64Array:
    """Return the edits per base of ``query`` to each of ``targets``; infinity above ``limit``."""
    max_edits = int(limit * len(query))
    (distances,) = compute_edit_distances([query], targets, max_edits)
    return np.where(distances > max_edits, np.inf, distances / len(query))


def find_edits(template: bytes, sequence: bytes) -> Editops:
    """Return a shortest list of edits that turns ``template`` into ``sequence``."""
    return Levenshtein.editops(template, sequence, score_hint=_EXPECTED_EDITS)


def list_edits(template: bytes, sequence: bytes) -> list[tuple[str, int, int]]:
    """Return ``find_edits`` as tuples of type, position in ``template`` and in ``sequence``.

    >>> list_edits(b"ACGTT", b"CGAT")
    [('delete', 0, 0), ('replace', 3, 2)]
    """
    return cast(list[tuple[str, int, int]], find_edits(template, sequence).as_list())


def project_interval(template: bytes, start: int, end: int, sequence: bytes) -> tuple[int, int]:
    """Return the slice bounds of ``sequence`` that align to ``template[start:end]``.

    >>> project_interval(b"TTACGCATT", 2, 7, b"GTTACCCATT")
    (3, 8)
    """
    edits = cast(Sequence[Editop], find_edits(template, sequence))

    def project_position(position: int, skips_insertions: bool) -> int:
        index = bisect_left(
            edits,
            (position, skips_insertions),
            key=lambda edit: (edit.src_pos, edit.tag != "insert"),
        )
        if index == len(edits):
            return position + len(sequence) - len(template)
        return position + edits[index].dest_pos - edits[index].src_pos

    return project_position(start, True), project_position(end, False)


def compute_consensus(draft: bytes, sequences: Sequence[bytes], counts: Int64Array) -> bytes:
    """Return the majority consensus of ``sequences``, each with a vote of its ``counts``.

    The sequences are aligned to ``draft``, and then to each new consensus until it is stable.

    >>> compute_consensus(b"ACTTA", [b"ACGTCA", b"ACGTCT", b"TCGTCA"], np.ones(3, int))
    b'ACGTCA'
    """
    for _ in range(_MAX_CONSENSUS_ROUNDS):
        previous, draft = draft, _apply_majority_edits(draft, sequences, counts.tolist())
        if draft == previous:
            break
    return draft


def polish_consensus(consensus: bytes, sequences: Sequence[bytes], counts: Int64Array) -> bytes:
    """Return ``consensus`` with each frequent edit that lowers its total distance to ``sequences``.

    Equally good alignments can divide the votes for an indel, so that it has no majority anywhere.
    """
    votes = Counter[tuple[int, int, bytes]]()
    for sequence, count in zip(sequences, counts.tolist(), strict=True):
        for tag, column, position in list_edits(consensus, sequence):
            base = sequence[position : position + (tag != "delete")]
            votes[column, column + (tag != "insert"), base] += count
    min_votes = max(2, _MIN_POLISH_VOTE_FRACTION * counts.sum())
    edits = [edit for edit, count in votes.most_common(_MAX_POLISH_EDITS) if count >= min_votes]

    def sum_distances(candidate: bytes) -> int:
        (distances,) = cdist(
            [candidate], sequences, scorer=Levenshtein.distance, score_hint=_EXPECTED_EDITS
        )
        return int(distances @ counts)

    best = sum_distances(consensus) if edits else 0
    for start, end, base in sorted(edits, reverse=True):
        candidate = consensus[:start] + base + consensus[end:]
        if (total := sum_distances(candidate)) < best:
            consensus, best = candidate, total
    return consensus


def _apply_majority_edits(draft: bytes, sequences: Sequence[bytes], counts: list[int]) -> bytes:
    """Return ``draft`` with each column's most frequent allele, and the majority's insertions."""
    alleles = defaultdict[int, Counter[bytes]](Counter)
    insertions = defaultdict[int, Counter[bytes]](Counter)
    for sequence, count in zip(sequences, counts, strict=True):
        inserted = defaultdict[int, bytes](bytes)
        for tag, column, position in list_edits(draft, sequence):
            if tag == "insert":
                inserted[column] += sequence[position : position + 1]
            else:
                alleles[column][sequence[position : position + (tag == "replace")]] += count
        for column, bases in inserted.items():
            insertions[column][bases] += count
    total = sum(counts)
    columns = [draft[column : column + 1] for column in range(len(draft) + 1)]
    for column, votes in alleles.items():
        ((allele, count),) = votes.most_common(1)
        if count > total - votes.total():
            columns[column] = allele
    for column, votes in insertions.items():
        if 2 * votes.total() > total:
            columns[column] = votes.most_common(1)[0][0] + columns[column]
    return b"".join(columns)
