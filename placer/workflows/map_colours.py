"""Colour a map by taxon, by rank, or by a user-supplied column."""

import difflib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from placer.classify.results import Placement
from placer.errors import UsageError
from placer.io.outputs import StrPath
from placer.io.tables import Table, format_examples, normalize_heading, read_table
from placer.maps import colours
from placer.maps.clades import CladeIndex, Rows
from placer.sequence.records import RANKS
from placer.store.reference import Reference
from placer.taxonomy.join import join_column

logger = logging.getLogger(__name__)

ColouringFunction = Callable[[Sequence[Placement], Sequence[Placement]], colours.Colouring]
"""Takes the queries that are drawn and all queries, and returns the colouring."""


def make_colouring_function(
    reference: Reference,
    rows: list[int],
    taxa: Sequence[tuple[str, Rows]],
    colour_by: str | None,
    table: StrPath | None,
) -> ColouringFunction:
    """Return the function that colours the genomes at ``rows`` and any queries.

    ``taxa`` holds the name and rows of each requested taxon. ``colour_by`` and ``table`` are
    validated here, before any query is placed.
    """
    if table is None:
        colouring = _colour_from_reference(reference, rows, taxa, colour_by)
        return lambda drawn_queries, all_queries: colouring
    if not colour_by:
        raise UsageError("Name the column of the table to colour by, with --colour-by.")
    return partial(
        _colour_from_table,
        read_table(table, [normalize_heading(colour_by)]),
        colour_by,
        reference,
        rows,
    )


def _colour_from_reference(
    reference: Reference, rows: list[int], taxa: Sequence[tuple[str, Rows]], colour_by: str | None
) -> colours.Colouring:
    """Return the colouring of ``rows`` by a rank or stored column, or else by ``taxa``."""
    if len(taxa) > 1 and not colour_by:
        broadest_first = sorted(taxa, key=lambda taxon: -len(taxon[1]))
        names = {row: name for name, members in broadest_first for row in members.tolist()}
        return colours.colour_by_category("taxon", [names.get(row) for row in rows])
    if not colour_by or colour_by.lower() in RANKS:
        clades = CladeIndex(reference.classifier.tree, reference.classifier.leaves, np.array(rows))
        lineages = [clades.get_lineage(row) for row in rows]
        if colour_by:
            return colours.colour_by_rank(lineages, colour_by.lower())
        return colours.colour_by_best_rank(lineages)
    cells = [
        {normalize_heading(name): cell for name, cell in reference.extras[row]} for row in rows
    ]
    if any(values := [columns.get(normalize_heading(colour_by)) for columns in cells]):
        return colours.colour_by_column(colour_by, values)
    valid_names = [*RANKS, *sorted({name for row in rows for name, _ in reference.extras[row]})]
    suggestions = difflib.get_close_matches(colour_by.lower(), valid_names, 1, 0.7)
    hint = "To colour by another column, pass its table with --table."
    raise UsageError(
        f"{colour_by} is not a rank or a column of these genomes ({', '.join(valid_names)}). "
        + (f"Did you mean {suggestions[0]}?" if suggestions else hint)
    )


def _colour_from_table(
    table: Table,
    column: str,
    reference: Reference,
    rows: list[int],
    drawn_queries: Sequence[Placement],
    all_queries: Sequence[Placement],
) -> colours.Colouring:
    """Return the colouring of ``rows`` and ``drawn_queries`` by ``column`` of ``table``.

    Table rows and genomes without a counterpart are logged.
    """
    # Match the whole reference, since a row for a genome outside this map is not an error.
    ids = [*reference.ids, *(query.query for query in (*drawn_queries, *all_queries))]
    cells, match = join_column(table, column, ids)
    matched_keys = {match.keys[row] for row in match.rows if row is not None}
    if unmatched_keys := [key for key in match.keys if key not in matched_keys]:
        logger.warning(
            f"Rows of {table.source} that match no genome or query: {len(unmatched_keys):,} "
            f"({format_examples(unmatched_keys)})."
        )
    if unmatched_ids := [ids[row] for row in rows if match.rows[row] is None]:
        logger.warning(
            f"Genomes on the map without a row in {table.source}: {len(unmatched_ids):,} "
            f"({format_examples(unmatched_ids)})."
        )
    values = [*(cells[row] for row in rows), *cells[len(reference) :][: len(drawn_queries)]]
    colouring = colours.colour_by_column(column, values)
    # A query without a value keeps the default marker, a black star.
    groups = [
        group._replace(points=[point for point in group.points if point < len(rows)])
        if group.colour == colours.GREY
        else group
        for group in colouring.groups
    ]
    return replace(colouring, groups=tuple(group for group in groups if group.points))
