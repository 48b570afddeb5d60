"""The context that a report shows for each query: clade map, whole map and typical distances."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike

from placer.classify.results import Placement, Point
from placer.maps import colours
from placer.maps.clades import CladeDistances, CladeIndex, DistancePercentiles
from placer.maps.colours import GREY
from placer.maps.dssim import compute_dssim
from placer.maps.dssim_cache import DssimCache
from placer.maps.mds import fit_map
from placer.parallel import map_in_threads
from placer.sequence.arrays import Float32Array
from placer.store.reference import Reference
from placer.taxonomy.tree import NO_NODE
from placer.workflows.map import (
    MIN_MAP_GENOMES,
    DistanceMap,
    ProjectedQuery,
    compute_query_image,
    find_called_node,
    find_nearest_genome,
    is_mappable,
)

MAX_CLADE_MAP_GENOMES = 200
"""The most genomes on a clade map."""
MAX_CLADE_MAP_PAIRS = 30_000
"""The DSSIM budget for all clade maps of a batch, a few seconds' work. Maps shrink to fit it."""
_MIN_CLADE_MAP_GENOMES = 16
"""Clade maps shrink no further, so that they show the neighbours and as many other genomes."""
_SAMPLE_SIZES = {True: (200, 300), False: (10, 30)}
"""Genomes sampled per taxon and taxa sampled per rank, keyed by whether a matrix is stored."""


class QueryContext:
    """Builds maps and distance percentiles from the genomes of a reference, ignoring barcodes."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._has_stored_map = reference, reference.map is not None
        self._clades = CladeIndex(
            reference.classifier.tree, reference.classifier.leaves, reference.genome_rows
        )
        self._cache = DssimCache(reference.get_images, reference.k)
        self._distributions = CladeDistances(
            self._clades, self._compute_distances, *_SAMPLE_SIZES[self._has_stored_map]
        )

    def _compute_distances(self, rows: ArrayLike) -> Float32Array:
        """Return the DSSIM matrix of the ascending ``rows``."""
        if self._has_stored_map:
            return self._reference.distances(rows, threads=1)
        return self._cache.get_matrix(np.asarray(rows).tolist())

    def get_distance_distributions(self, placement: Placement) -> list[DistancePercentiles]:
        """Return the DSSIM percentiles of the taxa around the nearest genome of ``placement``."""
        row = find_nearest_genome(placement)
        return (
            []
            if row is None or placement.status != "placed"
            else self._distributions.get_percentiles(row)
        )

    def build_whole_map(self, visible_rows: Sequence[int]) -> DistanceMap | None:
        """Return the stored map, or None if there is none.

        Its legend names no genera or species but those of ``visible_rows``.
        """
        reference, get_lineage = self._reference, self._clades.get_lineage
        if reference.map is None:
            return None
        visible_taxa = {taxon for row in visible_rows for taxon in get_lineage(row)}
        rows = reference.mapped.tolist()
        lineages = [
            tuple(
                ancestor
                for ancestor in get_lineage(row)
                if ancestor in visible_taxa or ancestor.rank not in ("genus", "species")
            )
            for row in rows
        ]
        colouring = colours.colour_by_best_rank(lineages)
        groups = [
            group._replace(name="other") if group.colour == GREY else group
            for group in colouring.groups
        ]
        colouring = replace(colouring, groups=tuple(groups))
        return DistanceMap("the whole reference", reference, rows, reference.map, colouring)

    def build_clade_maps(
        self, placements: Sequence[Placement], threads: int | None = 1
    ) -> Iterator[tuple[DistanceMap, list[int]]]:
        """Yield each clade map, with the indices of the ``placements`` drawn on it."""
        reference = self._reference
        indices = [
            index for index, placement in enumerate(placements) if is_mappable(placement, reference)
        ]
        pairs_per_query = MAX_CLADE_MAP_PAIRS // max(1, len(indices))
        # A stored matrix leaves one DSSIM to compute per genome; otherwise it is one per pair.
        max_genomes = min(
            MAX_CLADE_MAP_GENOMES,
            max(
                _MIN_CLADE_MAP_GENOMES,
                pairs_per_query if self._has_stored_map else isqrt(pairs_per_query // 2),
            ),
        )
        indices_by_clade: dict[tuple[str, tuple[int, ...]], list[int]] = {}
        for query_index in indices:
            if clade := self._select_clade(placements[query_index], max_genomes):
                indices_by_clade.setdefault(clade, []).append(query_index)

        def build_map(clade: tuple[str, tuple[int, ...]]) -> tuple[DistanceMap, list[int]]:
            name, rows = clade[0], list(clade[1])
            queries = [placements[number] for number in indices_by_clade[clade]]
            layout = fit_map(self._compute_distances(rows))
            images = np.stack([compute_query_image(query, reference) for query in queries])
            points = layout.project(compute_dssim(images, self._cache.get_images(rows))).tolist()
            projected = tuple(map(ProjectedQuery, queries, map(Point._make, points), strict=True))
            colouring = colours.colour_by_best_rank([self._clades.get_lineage(row) for row in rows])
            return DistanceMap(
                name, reference, rows, layout, colouring, projected
            ), indices_by_clade[clade]

        return map_in_threads(build_map, indices_by_clade, threads)

    def _select_clade(
        self, placement: Placement, max_genomes: int
    ) -> tuple[str, tuple[int, ...]] | None:
        """Return the title and rows of the narrowest called taxon with enough genomes for a map.

        A taxon is sampled down to ``max_genomes``. Return None if there is none, or if its map
        would repeat the stored one.
        """
        clades, reference = self._clades, self._reference
        called_node = find_called_node(placement, clades.tree)
        node = clades.find_enclosing_clade(called_node)
        if node == NO_NODE and not self._has_stored_map:
            node = clades.find_enclosing_clade(
                min(clades.tree.get_path(called_node), default=NO_NODE), MIN_MAP_GENOMES
            )
        if node == NO_NODE:
            return None
        name, members = clades.tree.get_name(node), clades.get_member_rows(node)
        if len(members) <= max_genomes:
            is_whole = self._has_stored_map and len(members) == len(reference.mapped)
            return None if is_whole else (name, tuple(sorted(members.tolist())))
        neighbour_rows = np.array([neighbour.row for neighbour in placement.neighbours], np.intp)
        rows = neighbour_rows[np.isin(neighbour_rows, members)][: max_genomes // 2].tolist()
        distances = None
        if rows and self._has_stored_map:
            distances = reference.distances(rows[:1], members)[0]
        elif rows:
            distances = clades.compute_taxonomic_distances(node, rows[0])
        rows = list(
            dict.fromkeys(rows + clades.sample_rows(node, max_genomes, distances).tolist())
        )[:max_genomes]
        return f"{name}: {max_genomes} of its {len(members):,} genomes", tuple(sorted(rows))
