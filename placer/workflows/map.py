"""Molecular Distance Maps of a reference, or of any part of it, with queries projected on."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.classify.results import Placement, Point
from placer.errors import InputError, UsageError
from placer.io.identifiers import match_ids
from placer.io.outputs import StrPath
from placer.io.tables import format_examples
from placer.maps import colours
from placer.maps.cgr import PackedImages, compute_cgr
from placer.maps.clades import CladeIndex, Rows, find_lca
from placer.maps.dssim import compute_dssim
from placer.maps.mds import MdsMap, fit_map
from placer.parallel import map_in_threads
from placer.progress import Progress, ignore_progress
from placer.sequence.records import Taxon
from placer.store.reference import Reference
from placer.taxonomy.members import find_taxon_rows
from placer.taxonomy.tree import NO_NODE, Tree
from placer.workflows.map_colours import make_colouring_function
from placer.workflows.messages import Message, format_message, format_taxon
from placer.workflows.placement_source import open_matching_reference

logger = logging.getLogger(__name__)

DssimArray = NDArray[np.float32]

MIN_MAP_GENOMES = 3
"""Fewer points do not span two axes."""
MAX_ON_DEMAND_GENOMES = 2_000
"""Without a stored matrix, a map of this many genomes takes minutes; ``build-map`` stores one."""
MAX_QUERY_PAIRS = 250_000
"""The most DSSIMs involving a query that are computed only for display on a page."""
_BLOCK_ROWS = 128
"""The number of images or matrix rows held in memory at once."""


class ProjectedQuery(NamedTuple):
    """A query and its coordinates on a map."""

    placement: Placement
    point: Point


@dataclass(frozen=True)
class DistanceMap:
    """Genomes of a reference embedded by classical MDS. ``write_map`` draws it."""

    title: str
    reference: Reference = field(repr=False)
    rows: list[int] = field(repr=False)
    """The genomes, as rows of the reference."""
    layout: MdsMap = field(repr=False)
    """Their ``coordinates``, with the map's ``stress`` and ``variance_explained``."""
    colouring: colours.Colouring = field(repr=False)
    """Its points are the genomes, then any queries that a table gave a value."""
    queries: tuple[ProjectedQuery, ...] = ()
    missing: tuple[str, ...] = ()
    """The requested ids that are not in the reference."""
    matrix: DssimArray | None = field(default=None, repr=False)
    """DSSIM, shape (genomes, genomes); None for the stored map."""
    query_dssim: DssimArray | None = field(default=None, repr=False)
    """DSSIM, shape (queries, genomes); None unless the projection computed it."""

    @property
    def quality(self) -> str:
        """The genome count, stress and explained variance, as text."""
        return (
            f"{len(self.rows):,} genomes. Stress-1 {self.layout.stress:.3f}; "
            f"axes 1 and 2 explain {sum(self.layout.variance_explained[:2]):.1%} of the variance."
        )

    @property
    def axis_titles(self) -> list[str]:
        """The title of each axis, with the fraction of the variance that it explains."""
        fractions = self.layout.variance_explained[:3]
        return [f"Axis {axis} ({fraction:.1%})" for axis, fraction in enumerate(fractions, 1)]

    def iter_images(self) -> Iterator[PackedImages]:
        """Yield the packed CGR of each genome, then of each query."""
        for block in _split_rows(self.rows):
            yield from self.reference.get_images(block)
        yield from (compute_query_image(query.placement, self.reference) for query in self.queries)

    def iter_lower_triangle(self) -> Iterator[DssimArray]:
        """Yield each point's DSSIM to all earlier points: genomes first, then queries.

        Queries are omitted if they need more than ``MAX_QUERY_PAIRS`` comparisons.
        """
        rows, query_count = self.rows, len(self.queries)
        for start in range(0, len(rows), _BLOCK_ROWS):
            end = start + _BLOCK_ROWS
            if self.matrix is None:
                dssims = self.reference.distances(rows[start:end], rows[:end])
            else:
                dssims = self.matrix[start:end]
            yield from (row_dssims[: start + offset] for offset, row_dssims in enumerate(dssims))
        query_dssim = self.query_dssim
        if (
            0
            < query_count * max(query_count, len(rows) if query_dssim is None else 0)
            <= MAX_QUERY_PAIRS
        ):
            images = np.stack(
                [compute_query_image(query.placement, self.reference) for query in self.queries]
            )
            if query_dssim is None:
                query_dssim = compute_dssim_to_rows(images, self.reference, rows)
            dssims = np.hstack([query_dssim, compute_dssim(images, images)])
            yield from (
                row_dssims[: len(rows) + offset] for offset, row_dssims in enumerate(dssims)
            )


def make_map(
    db: StrPath | Reference | None = None,
    *,
    taxa: Sequence[str] = (),
    ids: Sequence[str] | None = None,
    colour_by: str | None = None,
    table: StrPath | None = None,
    placements: Iterable[Placement] = (),
    title: str | None = None,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> DistanceMap:
    """Return a map of the genomes of ``taxa`` and ``ids``, or with neither of the whole reference.

    ``colour_by`` is a rank, or a column of ``table`` or of the reference. ``placements`` are
    projected onto the map and do not move it. Those that are partial, have failed or belong outside
    the mapped set are omitted with a logged warning.
    """
    reference = open_matching_reference(db)
    tree, leaves = reference.classifier.tree, reference.classifier.leaves
    names = [taxa] if isinstance(taxa, str) else taxa
    clades = [find_taxon_rows(name, tree, leaves, reference.lineages) for name in names]
    id_rows, missing = _resolve_ids(reference, ids)
    selected_rows = np.unique(np.concatenate([id_rows, *(members for _, members in clades)]))
    rows = _select_genome_rows(reference, selected_rows if clades or ids is not None else None)
    assign_colours = make_colouring_function(reference, rows, clades, colour_by, table)

    batch = list(placements)
    open_matching_reference(reference, batch)
    is_whole_reference = len(rows) == len(reference.genome_rows)
    is_member = (
        _make_membership_test(reference, selected_rows, id_rows) if len(selected_rows) else None
    )
    queries = [
        placement
        for placement in batch
        if _check_mappable(placement, reference) and (not is_member or is_member(placement))
    ]
    colouring = assign_colours(queries, batch)
    matrix = dssim = None
    if is_whole_reference and reference.map is not None:
        layout, points = reference.map, [query.map for query in queries if query.map]
    else:
        matrix = reference.distances(rows, threads=threads, progress=progress)
        layout, points = fit_map(matrix), []
        if queries:
            images = np.stack([compute_query_image(query, reference) for query in queries])
            dssim = compute_dssim_to_rows(images, reference, rows, threads, progress)
            points = [Point(*position) for position in layout.project(dssim).tolist()]
    subjects = [name for name, _ in clades] + (["chosen genomes"] if len(id_rows) else [])
    title = title or f"Molecular Distance Map of {', '.join(subjects) or 'the whole reference'}"
    projected = tuple(map(ProjectedQuery, queries, points, strict=True))
    return DistanceMap(title, reference, rows, layout, colouring, projected, missing, matrix, dssim)


def compute_query_image(placement: Placement, reference: Reference) -> PackedImages:
    """Return the packed CGR of the oriented query of ``placement``, at the k of ``reference``."""
    return compute_cgr(placement.sequence, reference.k)


def is_mappable(placement: Placement, reference: Reference) -> bool:
    """Return whether ``placement`` has a position on the whole map, or would if there were one."""
    if reference.map is not None:
        return placement.map is not None
    # The listed neighbours of a whole genome may all be barcodes, which have no DSSIM.
    is_whole = find_nearest_genome(placement) is not None or placement.is_whole_genome
    return placement.status == "placed" and is_whole and not placement.partial


def find_nearest_genome(placement: Placement) -> int | None:
    """Return the row of the first neighbour of ``placement`` that has a DSSIM, or None."""
    return next(
        (neighbour.row for neighbour in placement.neighbours if neighbour.dssim is not None), None
    )


def find_called_node(placement: Placement, tree: Tree) -> int:
    """Return the node in ``tree`` of the deepest call of ``placement``, or NO_NODE."""
    nodes = tree.resolve_lineage(tuple(Taxon(call.rank, call.name) for call in placement.lineage))
    return max((node for node in nodes if node is not None), default=NO_NODE)


def compute_dssim_to_rows(
    images: PackedImages,
    reference: Reference,
    rows: Sequence[int],
    threads: int | None = 1,
    progress: Progress = ignore_progress,
) -> DssimArray:
    """Return the DSSIM of ``images`` to the genomes at ``rows``, with shape (images, rows)."""
    blocks, columns = _split_rows(rows), []
    for block_dssims in map_in_threads(
        lambda block: compute_dssim(images, reference.get_images(block)), blocks, threads
    ):
        columns.append(block_dssims)
        progress("Projecting queries", len(columns), len(blocks))
    return np.hstack(columns)


def _split_rows(rows: Sequence[int]) -> list[Sequence[int]]:
    return [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]


def _resolve_ids(reference: Reference, ids: Sequence[str] | None) -> tuple[Rows, tuple[str, ...]]:
    """Return the rows of ``ids``, and the ids not found. Raise InputError if none is found."""
    if not ids:
        return np.empty(0, np.intp), ()
    rows = match_ids(ids, reference.ids)
    missing = tuple(name for name, row in zip(ids, rows, strict=True) if row is None)
    if len(missing) == len(ids):
        raise InputError(
            f"None of the ids ({format_examples(ids)}) is in the reference, whose ids look like "
            f"{format_examples(reference.ids)}. Check the list and the database."
        )
    if missing:
        logger.warning(
            f"Not in the reference: {len(missing):,} of the ids ({format_examples(missing)})."
        )
    return np.array([row for row in rows if row is not None], np.intp), missing


def _select_genome_rows(reference: Reference, selected_rows: Rows | None) -> list[int]:
    """Return the genomes among ``selected_rows`` (None: all rows), without barcodes.

    Raise UsageError if they are too few for a map, or too many to compare on demand.
    """
    rows = reference.genome_rows
    rows = rows if selected_rows is None else np.intersect1d(selected_rows, rows)
    if barcode_count := len(reference if selected_rows is None else selected_rows) - len(rows):
        logger.warning(f"Left off the map as too short to compare with genomes: {barcode_count:,}.")
    if len(rows) < MIN_MAP_GENOMES:
        raise UsageError(
            f"A map needs at least {MIN_MAP_GENOMES} genomes, and this one would have {len(rows)}. "
            "Choose a broader taxon or more ids."
        )
    if reference.map is None and len(rows) > MAX_ON_DEMAND_GENOMES:
        raise UsageError(
            f"This database has no map yet, and {len(rows):,} genomes are too many to compare now. "
            f"Run placer build-map, or choose up to {MAX_ON_DEMAND_GENOMES:,} "
            "with --taxon or --ids."
        )
    return list(rows.tolist())


def _check_mappable(placement: Placement, reference: Reference) -> bool:
    """Return ``is_mappable``, and log the reason if it is false."""
    if is_mappable(placement, reference):
        return True
    code = Message.NOT_DRAWN_PARTIAL if placement.partial else Message.NOT_DRAWN
    logger.warning(format_message(code, query=placement.query, verdict=placement.verdict))
    return False


def _make_membership_test(
    reference: Reference, selected_rows: Rows, id_rows: Rows
) -> Callable[[Placement], bool]:
    """Return a predicate for whether a placement belongs on a map of ``selected_rows``.

    The predicate logs a warning about outsiders. It is needed because projection gives any sequence
    a position, however unrelated. ``id_rows``, the rows selected by id, stand for their whole LCA.
    """
    tree, leaves = reference.classifier.tree, reference.classifier.leaves
    is_inside = np.zeros(len(reference), np.bool_)
    is_inside[selected_rows] = True
    if len(id_rows):
        node = find_lca(tree, leaves[id_rows])
        is_inside |= node == NO_NODE or (leaves >= node) & (leaves < tree.subtree_ends[node])
    clade_index = CladeIndex(tree, leaves, np.flatnonzero(is_inside))

    def is_member(placement: Placement) -> bool:
        node, call, query = find_called_node(placement, tree), placement.call, placement.query
        if call and node != NO_NODE and not len(clade_index.get_member_rows(node)):
            taxon = format_taxon(call.rank, call.name)
            logger.warning(format_message(Message.CALL_OUTSIDE_MAP, query=query, taxon=taxon))
            return False
        is_neighbour_inside = [is_inside[neighbour.row] for neighbour in placement.neighbours]
        if is_neighbour_inside and not is_neighbour_inside[0]:
            nearest = placement.neighbours[0].organism or placement.neighbours[0].accession
            code = (
                Message.NEAREST_OUTSIDE_MAP
                if any(is_neighbour_inside)
                else Message.RELATIVES_OUTSIDE_MAP
            )
            logger.warning(format_message(code, query=query, nearest=nearest))
        return any(is_neighbour_inside) or not is_neighbour_inside

    return is_member
