"""Compare queries' images with a reference's, and project them onto its map."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from placer.maps.cgr import PackedImages
from placer.maps.dssim import compute_dssim
from placer.maps.landmarks import (
    ANCHOR_COUNT,
    Landmarks,
    build_exact_landmarks,
    compute_anchor_weights,
)
from placer.maps.matrix import Float32Array, Rows
from placer.maps.mds import Float64Array, MdsMap

MIN_SHORTLIST_SIZE = 200
"""The minimum number of references whose DSSIM is computed to find the nearest."""
_CHUNK_BYTES = 1 << 23


class MappedReference(Protocol):
    """What a Projector needs of a reference."""

    @property
    def genome_rows(self) -> Rows:
        """The rows that have an image, ascending. With a map, these are its points."""

    @property
    def map(self) -> MdsMap | None: ...

    @property
    def landmarks(self) -> Landmarks | None: ...

    def get_images(self, rows: Rows) -> PackedImages: ...

    def distances(self, rows: Rows, columns: Rows) -> Float32Array: ...


class Projection(NamedTuple):
    dssims: dict[int, float]
    """The exact DSSIM to each of the given rows that has an image."""
    position: Float64Array | None
    """None if the reference has no map."""


class Projector:
    """Computes DSSIMs and map positions of queries. Thread-safe. ``exact`` disables landmarks and
    the shortlist.
    """

    def __init__(self, reference: MappedReference, exact: bool = False) -> None:
        self._reference, self._exact = reference, exact

    def project(
        self, images: Sequence[PackedImages], relatives: Sequence[Rows]
    ) -> list[Projection]:
        """Return, for each of ``images``, its DSSIM to its rows of ``relatives`` and its position.

        Neither depends on the batch. The first ANCHOR_COUNT relatives that are genomes refine the
        position, so pass at least that many, nearest first.
        """
        points = [self._get_point_indices(rows) for rows in relatives]
        rows = [self._reference.genome_rows[indices] for indices in points]
        dssims = [
            self._compute_dssims(image[None], subset)[0]
            for image, subset in zip(images, rows, strict=True)
        ]
        positions: Sequence[Float64Array | None] = [None] * len(images)
        if self._reference.map is not None and len(images):
            positions = list(self._compute_positions(np.array(images), points, dssims))
        return [
            Projection(dict(zip(subset.tolist(), values.tolist(), strict=True)), position)
            for subset, values, position in zip(rows, dssims, positions, strict=True)
        ]

    def find_nearest(self, image: PackedImages, count: int, candidate_rows: Rows) -> Rows:
        """Return the ``count`` rows with the smallest DSSIM to ``image``, among a Jaccard shortlist
        and ``candidate_rows``.
        """
        rows, shortlist_size = self._reference.genome_rows, max(MIN_SHORTLIST_SIZE, 4 * count)
        if not self._exact and shortlist_size < len(rows):
            from placer.maps.shortlist import compute_jaccard_distances

            chunks = map(self._reference.get_images, self._split_rows(rows, image))
            jaccard = np.concatenate([compute_jaccard_distances(chunk, image) for chunk in chunks])
            rows = rows[
                np.union1d(
                    np.argsort(jaccard, kind="stable")[:shortlist_size],
                    self._get_point_indices(candidate_rows),
                )
            ]
        return rows[np.argsort(self._compute_dssims(image[None], rows)[0], kind="stable")[:count]]

    def _get_point_indices(self, rows: Rows) -> Rows:
        """Return the indices in ``genome_rows`` of those ``rows`` that are genomes."""
        genomes = self._reference.genome_rows
        indices = genomes.searchsorted(rows)
        return indices[indices < genomes.searchsorted(rows, "right")]

    def _split_rows(self, rows: Rows, image: PackedImages) -> list[Rows]:
        height = max(1, _CHUNK_BYTES // image.nbytes)
        return [rows[top : top + height] for top in range(0, len(rows), height)]

    def _compute_dssims(self, images: PackedImages, rows: Rows) -> Float32Array:
        chunks = map(self._reference.get_images, self._split_rows(rows, images[0]))
        tables = [compute_dssim(images, chunk) for chunk in chunks]
        return np.concatenate([np.empty((len(images), 0), np.float32), *tables], axis=1)

    @cached_property
    def _landmarks_and_coordinates(self) -> tuple[Landmarks, Float64Array]:
        mds_map, landmarks = self._reference.map, self._reference.landmarks
        assert mds_map is not None and landmarks is not None
        return build_exact_landmarks(mds_map) if self._exact else landmarks, mds_map.coordinates

    def _compute_positions(
        self, images: PackedImages, points: list[Rows], dssims: list[Float32Array]
    ) -> Float64Array:
        """Return the (m, 3) positions of ``images``, given their anchors' ``points`` and
        ``dssims``.
        """
        (landmarks, coordinates), genomes = (
            self._landmarks_and_coordinates,
            self._reference.genome_rows,
        )
        positions = landmarks.project(self._compute_dssims(images, genomes[landmarks.rows]))
        anchors = np.zeros((len(images), ANCHOR_COUNT), np.int64)
        to_anchors = np.ones(anchors.shape, np.float32)
        among = np.ones((*anchors.shape, ANCHOR_COUNT), np.float32)
        for query, subset in enumerate(points):
            count = min(len(subset), ANCHOR_COUNT)
            anchors[query, :count], to_anchors[query, :count] = (
                subset[:count],
                dssims[query][:count],
            )
            if len(landmarks.residuals):
                rows = genomes[subset[:count]]
                among[query, :count, :count] = self._reference.distances(rows, rows)
        if len(landmarks.residuals):
            weights = compute_anchor_weights(to_anchors, among)
            positions += (weights[..., None] * landmarks.residuals[anchors]).sum(axis=1)
        queries, identical = np.nonzero(to_anchors == 0)
        positions[queries] = coordinates[anchors[queries, identical]]
        return positions
