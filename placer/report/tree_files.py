"""Trees as Newick, and their alignment as FASTA."""

import logging
from collections.abc import Iterable, Sequence
from typing import TextIO

import numpy as np

from placer.align.traceback import GAP_BYTE
from placer.classify.results import Placement
from placer.io.escaping import NEWICK_RESERVED_PATTERN, replace_control_characters
from placer.io.identifiers import make_names_unique, make_query_labels
from placer.io.outputs import DataFile, StrPath, open_text_output
from placer.io.writers import write_fasta
from placer.phylogeny.tree import Branch
from placer.sequence.records import Genome
from placer.store.reference import Reference
from placer.workflows.placement_source import check_sources_not_overwritten, open_matching_reference
from placer.workflows.trees import JointAlignment, align_batch, align_query

logger = logging.getLogger(__name__)


def write_newick(
    placements: Iterable[Placement], path: StrPath, db: StrPath | Reference | None = None
) -> None:
    """Write a Newick tree for each of ``placements`` to ``path``, one per line.

    ``db`` is the database that produced them. A query without a tree is skipped with a warning.
    """
    batch = list(placements)
    reference = open_matching_reference(db, batch)
    check_sources_not_overwritten(path, batch, reference.path)
    with open_text_output(path) as stream:
        for label, placement in zip(make_query_labels(batch), batch, strict=True):
            if alignment := align_query(placement, reference):
                _write_tree(
                    stream, alignment.infer_tree(), _name_tips(alignment, [label], reference)
                )
            else:
                reason = "too little aligns" if placement.neighbours else "it has no relatives"
                logger.warning(f"{label} has no tree: {reason}.")


def write_joint_tree(
    placements: Iterable[Placement],
    path: StrPath,
    db: StrPath | Reference | None = None,
    *,
    threads: int | None = None,
) -> None:
    """Write one Newick tree of up to 1,000 ``placements`` and their neighbours to ``path``.

    ``db`` is the database that produced them. Each omitted query is logged as a warning.
    """
    write_joint_files(placements, path, None, db, threads=threads)


def write_alignment(
    placements: Iterable[Placement],
    path: StrPath,
    db: StrPath | Reference | None = None,
    *,
    threads: int | None = None,
) -> None:
    """Write the alignment of ``write_joint_tree`` to ``path`` as FASTA, with the same tip names."""
    write_joint_files(placements, None, path, db, threads=threads)


def write_joint_files(
    placements: Iterable[Placement],
    tree_path: StrPath | None,
    alignment_path: StrPath | None,
    db: StrPath | Reference | None = None,
    *,
    threads: int | None = None,
) -> None:
    """Align ``placements`` once, and write their tree and their alignment if the path is given."""
    batch = list(placements)
    reference = open_matching_reference(db, batch)
    alignment_file = DataFile(alignment_path, "alignment") if alignment_path else None
    for path in filter(None, (tree_path, alignment_file)):
        check_sources_not_overwritten(path, batch, reference.path)
    alignment, labels = align_batch(batch, reference, threads), make_query_labels(batch)
    subject = "the joint tree" if tree_path else "the alignment"
    for index in sorted({*range(len(batch))} - {*(alignment.query_indices if alignment else ())}):
        reason = "it overlaps none of the queries in it" if alignment else "too little aligns"
        reason = reason if batch[index].neighbours else "it has no relatives"
        logger.warning(f"{labels[index]} is not in {subject}: {reason}.")
    names = _name_tips(alignment, labels, reference) if alignment else []
    if alignment_file:
        with open_text_output(alignment_file) as stream:
            if alignment:
                bases = np.compress((alignment.bases != GAP_BYTE).any(axis=0), alignment.bases, 1)
                for name, row in zip(names, bases, strict=True):
                    write_fasta(stream, Genome(name, row.tobytes()))
    if tree_path:
        with open_text_output(tree_path) as stream:
            if alignment:
                _write_tree(stream, alignment.infer_tree(threads), names)
        if alignment and not alignment.has_outgroup:
            logger.info("The reference has no outgroup, so the joint tree's root is its midpoint.")


def _name_tips(alignment: JointAlignment, labels: Sequence[str], reference: Reference) -> list[str]:
    """Return a unique name for each tip of ``alignment``. ``labels`` are those of its batch."""
    names = [f"{labels[index]} query" for index in alignment.query_indices]
    names += [f"{reference.ids[row]} {reference.organisms[row]}" for row in alignment.rows]
    if alignment.has_outgroup:
        names[-1] += " outgroup"
    return make_names_unique(map(sanitize_tip_name, names))


def _write_tree(stream: TextIO, root: Branch, names: Sequence[str]) -> None:
    """Write the tree at ``root`` as Newick, with support as the labels of inner nodes.

    The tips' ``names`` are unquoted, since ete3 does not parse quotes by default. An explicit stack
    avoids the recursion limit.
    """
    stack: list[Branch | str] = [";\n", root]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            stream.write(item)
        elif isinstance(item.subtree, int):
            stream.write(f"{names[item.subtree]}:{item.length:.6f}")
        else:
            first, second = item.subtree
            label = "" if item.support is None else item.support
            closing = ")" if item is root else f"){label}:{item.length:.6f}"
            stack += [closing, second, ",", first, "("]


def sanitize_tip_name(name: str) -> str:
    """Return ``name`` with whitespace and Newick punctuation replaced by underscores.

    >>> sanitize_tip_name("Sula alba (voucher: 7)")
    'Sula_alba_voucher_7'
    """
    return (
        "_".join(NEWICK_RESERVED_PATTERN.sub(" ", replace_control_characters(name)).split()) or "_"
    )
