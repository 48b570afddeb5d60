"""Project onto a large map from the distances to a few of its references.

A linear regression on the squared distances to fixed *landmarks* gives a first position. Related
genomes have similar residuals, so those of the query's nearest references, the *anchors*, correct
it. This is regression kriging, with 1 − DSSIM² as the covariance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from placer.maps.matrix import DistanceMatrix, Float32Array, Rows
from placer.maps.mds import AXIS_COUNT, Float64Array, MdsMap, apply_projection
from placer.native.jit import jit_kernel

LANDMARK_COUNTS = (64, 80, 128, 192, 384, 768)
"""The numbers of landmarks to try, in order."""
ANCHOR_COUNT = 10
MIN_REFERENCES_PER_LANDMARK = 5
"""With fewer, too few references remain to fit and test the regression."""
MAX_PROJECTION_ERROR = 0.01
"""The largest accepted held-out error, as a fraction of the map's width."""
_MAX_CANDIDATE_COUNT = 1024
_MAX_SAMPLE_SIZE = 8000
"""The maximum number of references used to fit and test the regression."""
_HELD_OUT_RATIO = 8
"""One reference in this many is held out to test the regression."""
_MIN_RELATIVE_ANCHOR_DISTANCE = 0.25
"""In fitting and testing, references within this fraction of the RMS distance are not anchors.
Otherwise, where each species has many genomes, the regression would have no residual to fit."""
_RIDGE = 0.003
_NUGGET = 0.05
"""Anchors whose covariances differ by less than this are averaged."""


@dataclass(frozen=True)
class Landmarks:
    """A linear regression from the squared distances to some references to a scaled position."""

    rows: Rows
    """The references to measure a query against, ascending."""
    weights: Float64Array
    offset: Float64Array
    error_quantiles: Float64Array
    """The median and 95th percentile of the held-out error, as fractions of the map's width."""
    residuals: Float64Array = field(default_factory=lambda: np.empty((0, AXIS_COUNT)))
    """(n, 3): each reference's position minus its prediction; empty if anchors are not used."""

    @property
    def error(self) -> float:
        """The 95th percentile of the held-out error, as a fraction of the map's width."""
        return float(self.error_quantiles[1])

    def project(self, distances: ArrayLike) -> Float64Array:
        """Return the predicted (m, 3) positions for the (m, len(rows)) ``distances`` to the
        landmarks.
        """
        return apply_projection(self.weights, self.offset, distances)


def build_exact_landmarks(mds_map: MdsMap) -> Landmarks:
    """Return Landmarks that use every reference of ``mds_map``, which is Gower's exact formula."""
    return Landmarks(
        np.arange(len(mds_map.mean_squares)), *mds_map.get_projection_coefficients(), np.zeros(2)
    )


def compute_projection_error(positions: Float64Array, exact: Float64Array) -> Float64Array:
    """Return the Euclidean distances from ``positions`` to ``exact``, as fractions of the map's
    width of 2.
    """
    return np.linalg.norm(positions - exact, axis=-1) / 2


def compute_anchor_weights(to_anchors: Float32Array, among_anchors: Float32Array) -> Float64Array:
    """Return the (m, a) kriging weights, from the distances ``to_anchors`` (m, a) and
    ``among_anchors`` (m, a, a).

    A distance of 1 marks a missing anchor. The covariance G need not be positive definite, so its
    inverse is Tikhonov's: (G² + ν²)⁻¹ G.
    """
    query_covariances, anchor_covariances = (
        1 - np.square(d, dtype=np.float64) for d in (to_anchors, among_anchors)
    )
    regularized = anchor_covariances @ anchor_covariances + _NUGGET**2 * np.eye(
        query_covariances.shape[1]
    )
    return np.linalg.solve(regularized, anchor_covariances @ query_covariances[..., None])[..., 0]


def fit_landmarks(
    distances: ArrayLike | DistanceMatrix, mds_map: MdsMap, ids: Sequence[str] | None = None
) -> Landmarks:
    """Return the smallest set of landmarks that meets MAX_PROJECTION_ERROR, or else every
    reference.

    ``distances`` is the matrix that ``mds_map`` was fitted to. References are sampled by a hash of
    their ``ids``, so the row order has no effect. Each simulates a new genome, whose distance to
    its
    own record is that to its nearest neighbour.
    """
    matrix = DistanceMatrix.from_array(distances)
    counts = [
        count for count in LANDMARK_COUNTS if MIN_REFERENCES_PER_LANDMARK * count < len(matrix)
    ]
    if not counts:
        return build_exact_landmarks(mds_map)
    hashes = [xxh3_64_intdigest(str(id).encode()) for id in ids or range(len(matrix))]
    sample = np.argsort(np.array(hashes, np.uint64))[:_MAX_SAMPLE_SIZE]
    held_out_count = len(sample) // _HELD_OUT_RATIO
    candidates = sample[held_out_count:][:_MAX_CANDIDATE_COUNT]
    x, y = _build_regression_data(matrix, mds_map, sample, held_out_count, len(candidates))
    gram = x[held_out_count:].T @ x[held_out_count:] + _RIDGE * np.eye(x.shape[1])
    cross = (x[held_out_count:].T @ y[held_out_count:].astype(np.float32)).astype(np.float64)
    selected: list[int] = []
    for column in _select_predictors(gram, cross):
        selected.append(column)
        if len(selected) - 1 not in counts:
            continue
        solution = np.linalg.solve(gram[np.ix_(selected, selected)], cross[selected])
        error_quantiles = np.quantile(
            compute_projection_error(x[:held_out_count, selected] @ solution, y[:held_out_count]),
            [0.5, 0.95],
        )
        if error_quantiles[1] <= MAX_PROJECTION_ERROR:
            rows = candidates[np.array(selected[1:]) - 1]
            rows, weights = np.sort(rows), solution[1:][np.argsort(rows)].astype(np.float64)
            offset = solution[0] - mds_map.mean_squares[rows] @ weights
            predicted = np.square(matrix.take_rows(rows), dtype=np.float64).T @ weights + offset
            return Landmarks(
                rows, weights, offset, error_quantiles, mds_map.coordinates - predicted
            )
        if len(selected) > counts[-1]:
            break
    return build_exact_landmarks(mds_map)


def _build_regression_data(
    matrix: DistanceMatrix, mds_map: MdsMap, sample: Rows, first: int, count: int
) -> tuple[Float32Array, Float64Array]:
    """Return the predictors and positions of ``sample`` as new genomes, minus their anchors'
    predictions.

    The predictors are 1 and the centred squared distances to ``sample[first : first + count]``.
    """
    x = np.ones((len(sample), 1 + count), np.float32)
    anchors, nearest = np.empty((len(sample), ANCHOR_COUNT), np.int64), np.empty(len(sample))
    to_anchors = np.empty(anchors.shape, np.float32)
    min_distance = _MIN_RELATIVE_ANCHOR_DISTANCE * np.sqrt(mds_map.mean_squares.mean())
    for top in range(0, len(sample), 64):
        rows = slice(top, top + 64)
        table = matrix.take_rows(sample[rows], sample)
        x[rows, 1:] = np.square(table[:, first : first + count])
        _find_anchors(table, top, min_distance, anchors[rows], to_anchors[rows], nearest[rows])
    x[:, 1:] -= mds_map.mean_squares[sample[first : first + count]].astype(np.float32)
    weights = compute_anchor_weights(
        to_anchors, matrix.take_submatrices(np.where(anchors < 0, -1, sample[anchors]))
    )
    y = mds_map.coordinates[sample]
    y = y - np.einsum("ia,iak->ik", weights, y[anchors])
    residuals = x.copy()
    _subtract_anchors(x, anchors, weights.astype(np.float32), residuals)
    residuals[range(first, first + count), range(1, 1 + count)] += (
        nearest[first : first + count] ** 2
    )
    return residuals, y + nearest[:, None] ** 2 * mds_map.get_projection_coefficients()[0][sample]


@jit_kernel()
def _find_anchors(
    table: Float32Array,
    first: int,
    min_distance: float,
    anchors: Rows,
    distances: Float32Array,
    nearest: Float64Array,
) -> None:
    """For each row of ``table`` (sample rows from ``first``), write the nearest columns beyond
    ``min_distance`` to ``anchors`` and ``distances``, and the minimum distance to ``nearest``.
    """
    for i in range(len(table)):
        for rank in range(ANCHOR_COUNT):
            anchors[i, rank], distances[i, rank] = -1, 1
        nearest[i] = 1
        for j, distance in enumerate(table[i]):
            if distance < distances[i, -1] and j != first + i:
                nearest[i] = min(nearest[i], distance)
                if distance > min_distance:
                    rank = ANCHOR_COUNT - 1
                    while rank and distance < distances[i, rank - 1]:
                        anchors[i, rank], distances[i, rank] = (
                            anchors[i, rank - 1],
                            distances[i, rank - 1],
                        )
                        rank -= 1
                    anchors[i, rank], distances[i, rank] = j, distance


@jit_kernel()
def _subtract_anchors(
    x: Float32Array, anchors: Rows, weights: Float32Array, residuals: Float32Array
) -> None:
    """Subtract from each row of ``residuals`` the weighted sum of its anchors' rows of ``x``."""
    for i in range(len(x)):
        for rank in range(ANCHOR_COUNT):
            anchor, weight = anchors[i, rank], weights[i, rank]
            for j in range(x.shape[1]):
                residuals[i, j] -= weight * x[anchor, j]


def _select_predictors(gram: Float64Array, cross: Float64Array) -> Iterator[int]:
    """Yield predictor indices by forward selection, starting with the constant.

    ``gram`` is XᵀX and ``cross`` is XᵀY. This is a Cholesky factorisation whose pivot is the
    predictor
    that explains the most remaining variance.
    """
    factor = np.empty_like(gram)
    variances, unexplained = gram.diagonal().copy(), cross.copy()
    for step in range(len(gram)):
        gain = np.where(np.isinf(variances), -1, np.square(unexplained).sum(axis=1) / variances)
        best = int(np.argmax(gain)) if step else 0
        yield best
        pivot = np.sqrt(variances[best])
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / pivot
        unexplained -= np.outer(factor[step], unexplained[best] / pivot)
        variances -= np.square(factor[step])
        variances[best] = np.inf  # taken
