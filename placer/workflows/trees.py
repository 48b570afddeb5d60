"""Multiple alignments and trees of queries and their relatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median_high

import numpy as np
from numpy.typing import NDArray

from placer.align.traceback import GAP_BYTE, PairwiseAligner
from placer.classify.results import Placement
from placer.errors import UsageError
from placer.io.outputs import StrPath
from placer.io.sequences import read_genomes
from placer.maps.clades import find_lca
from placer.parallel import map_in_threads
from placer.phylogeny.multiple_alignment import (
    MIN_OVERLAP_BASES,
    AlignedSequence,
    align_sequences,
)
from placer.phylogeny.tree import Branch, infer_tree
from placer.sequence.encoding import (
    CODE_BY_ASCII,
    UNKNOWN_CODE,
    AsciiBases,
    count_unambiguous_bases,
    encode_bases,
    reverse_complement,
)
from placer.sequence.records import CONTIG_BREAK, Genome, Unusable
from placer.store.reference import Reference
from placer.taxonomy.tree import NO_NODE
from placer.workflows.evidence import get_classified_sequence
from placer.workflows.map import find_called_node

MAX_TREE_RELATIVES = 30
"""The most neighbours in the tree of one query."""
MAX_JOINT_TREE_QUERIES = 1_000
MAX_JOINT_TREE_TIPS = 2_000
"""Every pair of tips is compared in every replicate, which takes seconds at this size."""
_OUTGROUP_CANDIDATES_PER_TAXON = 3
_MAX_OUTGROUP_CANDIDATES = 9
_MIN_OUTGROUP_COVERAGE = 0.5
"""The fraction of the median tip's number of bases that an outgroup needs in the alignment."""


@dataclass(frozen=True)
class JointAlignment:
    """Aligned queries and relatives. Tips are numbered from 0: the queries, then ``rows``."""

    bases: AsciiBases
    """Shape (tips, columns), with GAP_BYTE at gaps and where a tip is not aligned."""
    query_indices: tuple[int, ...]
    """The index in the batch of each query tip."""
    rows: tuple[int, ...]
    """The relatives' rows in the reference."""
    has_outgroup: bool
    """Whether the last of ``rows`` is an outgroup."""

    def infer_tree(self, threads: int | None = 1) -> Branch:
        """Return the tree with bootstrap support, rooted at the outgroup or else the midpoint."""
        return infer_tree(self.bases, len(self.bases) - 1 if self.has_outgroup else None, threads)


def read_batch(queries: Sequence[StrPath], per_file: bool) -> list[Genome | Unusable]:
    """Return all records in ``queries``. Raise UsageError if they are too many for a joint tree."""
    batch = list(islice(read_genomes(queries, per_file=per_file), MAX_JOINT_TREE_QUERIES + 1))
    _check_query_count(len(batch))
    return batch


def _check_query_count(query_count: int) -> None:
    if query_count > MAX_JOINT_TREE_QUERIES:
        raise UsageError(
            f"A joint tree or alignment takes at most {MAX_JOINT_TREE_QUERIES:,} queries. Split "
            "the batch, or write --neighbours with --with-queries and give that file to an aligner."
        )


def align_query(placement: Placement, reference: Reference) -> JointAlignment | None:
    """Return the alignment of ``placement`` and up to MAX_TREE_RELATIVES neighbours, or None."""
    return align_batch([placement], reference, 1, MAX_TREE_RELATIVES)


def align_batch(
    batch: Sequence[Placement],
    reference: Reference,
    threads: int | None = None,
    max_neighbours: int | None = None,
) -> JointAlignment | None:
    """Return the alignment of the largest set of overlapping queries in ``batch``.

    Up to ``max_neighbours`` relatives of each, and an outgroup, contribute the bases that align to
    a query. Return None if that makes fewer than two tips.
    """
    _check_query_count(len(batch))
    candidates = [index for index, query in enumerate(batch) if query.neighbours and query.sequence]
    members, column_count = align_sequences([_orient_query(batch[index]) for index in candidates])
    guides = {candidates[index]: member for index, member in members.items()}
    if not guides:
        return None
    rows_by_query = _assign_relatives(batch, list(guides), max_neighbours)

    def align_relatives(index: int) -> list[AsciiBases]:
        """Return the aligned rows of the query at ``index``, and of the relatives it guides."""
        guide, aligner = guides[index], PairwiseAligner(guides[index].sequence)
        bases = np.where(aligner.bases == CONTIG_BREAK[0], GAP_BYTE, aligner.bases)
        sequences = map(reference.sequences.__getitem__, rows_by_query[index])
        projections = [bases, *map(aligner.project_target, sequences)]
        return [guide.build_row(projection, column_count) for projection in projections]

    queries: dict[int, AsciiBases] = {}
    relatives: dict[int, AsciiBases] = {}
    aligned_groups = map_in_threads(align_relatives, guides, threads)
    for index, (query_bases, *relative_bases) in zip(guides, aligned_groups, strict=True):
        queries[index] = query_bases
        relatives.update(zip(rows_by_query[index], relative_bases, strict=True))
    queries, relatives = (
        {key: tips[key] for key in sorted(tips) if _has_enough_bases(tips[key])}
        for tips in (queries, relatives)
    )
    if not queries or len(queries) + len(relatives) < 2:
        return None
    tips, rows = [*queries.values(), *relatives.values()], [*relatives]
    outgroup_rows = _iter_outgroup_rows([batch[index] for index in queries], rows, reference)
    if outgroup := _align_outgroup(next(iter(guides.values())), tips, outgroup_rows, reference):
        rows.append(outgroup[0])
        tips.append(outgroup[1])
    return JointAlignment(np.array(tips), tuple(queries), tuple(rows), outgroup is not None)


def _orient_query(placement: Placement) -> bytes:
    """Return the classified part of the query of ``placement``, on the reference's strand."""
    if not placement.trimmed:
        return placement.sequence
    sequence = get_classified_sequence(placement)
    return reverse_complement(sequence) if placement.strand == "-" else sequence


def _has_enough_bases(bases: AsciiBases) -> bool:
    """Return whether ``bases`` has at least MIN_OVERLAP_BASES of A, C, G and T."""
    return count_unambiguous_bases(bases.tobytes(), MIN_OVERLAP_BASES) >= MIN_OVERLAP_BASES


def _assign_relatives(
    batch: Sequence[Placement], indices: list[int], max_neighbours: int | None
) -> dict[int, list[int]]:
    """Return, for each of ``indices`` into ``batch``, the reference rows to align to that query.

    Each query contributes its first n neighbours, up to ``max_neighbours``, where n is the largest
    number that keeps the tips within ``MAX_JOINT_TREE_TIPS``. A row goes to the query with which
    it shares the most k-mers.
    """
    rows: set[int] = set()
    neighbour_lists = [batch[index].neighbours[:max_neighbours] for index in indices]
    for rank in range(max(map(len, neighbour_lists))):
        extended = rows | {items[rank].row for items in neighbour_lists if rank < len(items)}
        if len(indices) + len(extended) >= MAX_JOINT_TREE_TIPS:  # one tip is the outgroup's
            break
        rows = extended
    links = sorted(
        (neighbour.score * batch[index].length, index, neighbour.row)
        for index, neighbours in zip(indices, neighbour_lists, strict=True)
        for neighbour in neighbours
        if neighbour.row in rows
    )
    rows_by_query: dict[int, list[int]] = {index: [] for index in indices}
    for row, index in {row: index for _, index, row in links}.items():
        rows_by_query[index].append(row)
    return rows_by_query


def _iter_outgroup_rows(
    placements: Sequence[Placement], rows: list[int], reference: Reference
) -> Iterator[int]:
    """Yield rows outside the LCA of the calls of ``placements`` and of ``rows``, nearest first."""
    tree, leaves = reference.classifier.tree, reference.classifier.leaves
    called_nodes = [find_called_node(placement, tree) for placement in placements]
    path = tree.get_path(find_lca(tree, np.array([*called_nodes, *leaves[rows]])))
    for parent, node in reversed(list(pairwise([NO_NODE, *path]))):
        yield from _sample_sibling_rows(leaves, parent, node, tree.subtree_ends)


def _sample_sibling_rows(
    leaves: NDArray[np.integer], parent: int, node: int, subtree_ends: NDArray[np.integer]
) -> list[int]:
    """Return a few evenly spaced rows whose ``leaves`` are below ``parent``, outside ``node``."""
    is_before = (parent < leaves) & (leaves < node)
    end = len(subtree_ends) if parent == NO_NODE else subtree_ends[parent]
    is_after = (subtree_ends[node] <= leaves) & (leaves < end)
    rows = np.flatnonzero(is_before | is_after)
    return rows[:: len(rows) // _OUTGROUP_CANDIDATES_PER_TAXON + 1].tolist()


def _align_outgroup(
    guide: AlignedSequence, tips: list[AsciiBases], rows: Iterator[int], reference: Reference
) -> tuple[int, AsciiBases] | None:
    """Return the first of ``rows`` that can root ``tips``, and its aligned bases; or None.

    It must cover enough columns, and differ from the query ``guide`` more than most ``tips`` do,
    which rejects a mislabelled member of the ingroup.
    """
    aligner, column_count = PairwiseAligner(guide.sequence), len(tips[0])
    guide_codes = CODE_BY_ASCII[guide.build_row(aligner.bases, column_count)]

    def compare_with_guide(bases: AsciiBases) -> tuple[int, float]:
        """Return the number of columns shared with ``guide``, and the fraction that differ."""
        codes = encode_bases(bases.tobytes())
        is_shared = (codes | guide_codes) < UNKNOWN_CODE
        count = int(np.count_nonzero(is_shared))
        return count, int(np.count_nonzero(is_shared & (codes != guide_codes))) / max(count, 1)

    median_count, median_distance = map(
        median_high, zip(*map(compare_with_guide, tips), strict=True)
    )
    for row in islice(rows, _MAX_OUTGROUP_CANDIDATES):
        bases = guide.build_row(aligner.project_target(reference.sequences[row]), column_count)
        count, distance = compare_with_guide(bases)
        min_count = max(MIN_OVERLAP_BASES, _MIN_OUTGROUP_COVERAGE * median_count)
        if count >= min_count and distance > median_distance:
            return row, bases
    return None
