"""The data of the report's figure of sample composition: one stacked bar for each sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from placer.classify.results import Library, Placement
from placer.maps.colours import COLOURS, GREY
from placer.workflows.community import RowKind, build_community

_TAXON_COLOURS = (*COLOURS, "#F0E442", "#88CCAA", "#AA77DD")
_GROUP_COLOURS = {RowKind.TAXON: "#7D8791", RowKind.FLAGGED: "#5A3A22", RowKind.UNASSIGNED: GREY}
_GROUP_NAMES = {RowKind.FLAGGED: "Flagged", RowKind.UNASSIGNED: "Unassigned"}


class Series(NamedTuple):
    name: str
    colour: str


class Bar(NamedTuple):
    sample_name: str
    read_count: int
    segments: list[tuple[Series, int]]
    """Each series that has reads in the sample, with their number."""


class Composition(NamedTuple):
    legend: list[Series]
    bars: list[Bar]


def build_composition(placements: Sequence[Placement]) -> Composition | None:
    """Return the figure for ``placements``, or None unless they have counts or amplicon reads.

    The taxa with the largest mean share of a sample get a colour each; the others share one.
    """
    if not any(p.counts is not None or p.library is Library.AMPLICON for p in placements):
        return None
    community = build_community(placements)
    counts, kinds = community.counts, np.array([row.kind for row in community.rows])
    totals = counts.sum(axis=0)
    order = np.argsort(-(counts / totals.clip(min=1)).sum(axis=1), kind="stable")
    named_rows = order[kinds[order] == RowKind.TAXON][: len(_TAXON_COLOURS)]
    series = [
        (Series(community.rows[row].name, colour), counts[row])
        for row, colour in zip(named_rows, _TAXON_COLOURS, strict=False)
    ]
    for kind, colour in _GROUP_COLOURS.items():
        rows = np.setdiff1d(np.flatnonzero(kinds == kind), named_rows)
        if counts[rows].any():
            name = _GROUP_NAMES.get(kind, f"Other taxa ({len(rows):,})")
            series.append((Series(name, colour), counts[rows].sum(axis=0)))
    bars = [
        Bar(name, int(totals[index]), [(key, int(row[index])) for key, row in series if row[index]])
        for index, name in enumerate(community.sample_names)
    ]
    return Composition([key for key, _ in series], bars)
