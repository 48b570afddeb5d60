"""Classical multidimensional scaling, and the projection of new points onto its map."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from placer.maps.matrix import DistanceMatrix, Float32Array
from placer.native.jit import jit_kernel

Float64Array = NDArray[np.float64]

AXIS_COUNT = 3
_MAX_DENSE_ROWS = 200
"""The largest matrix whose eigenpairs come from a dense solver."""
_EIGENVALUE_TOLERANCE = 1e-9
"""The relative accuracy at which the iterative solver stops."""


@dataclass(frozen=True)
class MdsMap:
    """The leading eigenpairs of B = −½ J D² J, where J centres rows and columns.

    An axis along which the references do not spread has eigenvalue 0 and coordinates 0.
    """

    eigenvalues: Float64Array
    """(3,), largest first."""
    eigenvectors: Float64Array
    """(n, 3)."""
    mean_squares: Float64Array
    """(n,): the column means of D²."""
    stress_by_axes: Float64Array
    """(3,): Kruskal's Stress-1 of the first one, two and three axes."""

    @property
    def stress(self) -> float:
        """Stress-1 of the plane: √(Σ(f(Δ) − d)² / Σd²), with f the linear fit of d on Δ."""
        return float(self.stress_by_axes[1])

    @property
    def variance_explained(self) -> Float64Array:
        """Each axis's fraction of the total variance, which is the trace of B."""
        return self.eigenvalues / (self.mean_squares.sum() / 2 or 1)

    @property
    def unscaled(self) -> Float64Array:
        """The references' positions in units of DSSIM: V Λ^½."""
        return self.eigenvectors * np.sqrt(self.eigenvalues)

    @property
    def coordinates(self) -> Float64Array:
        """The references' positions, scaled to span [−1, 1] on each axis."""
        return self._scale_positions(self.unscaled)

    def project(self, distances: ArrayLike) -> Float64Array:
        """Return the scaled (m, 3) positions of points with the (m, n) ``distances`` to every
        reference.

        Gower's formula: y = −½ Λ^(−½) Vᵀ (d² − column means of D²).
        """
        return apply_projection(*self.get_projection_coefficients(), distances)

    def get_projection_coefficients(self) -> tuple[Float64Array, Float64Array]:
        """Return the weights (n, 3) and offset (3,) of the scaled projection y = d² · weights +
        offset.
        """
        weights = -0.5 * self.eigenvectors * _invert_positive(np.sqrt(self.eigenvalues))
        half_span = np.ptp(self.unscaled, axis=0) / 2
        return weights * _invert_positive(half_span), self._scale_positions(
            -self.mean_squares @ weights
        )

    def _scale_positions(self, positions: Float64Array) -> Float64Array:
        low, high = self.unscaled.min(axis=0), self.unscaled.max(axis=0)
        return ((positions - low) - (high - positions)) / np.where(high > low, high - low, np.inf)


def apply_projection(
    weights: Float64Array, offset: Float64Array, distances: ArrayLike
) -> Float64Array:
    """Return ``distances``² · ``weights`` + ``offset``. BLAS is avoided, so a result is independent
    of its batch.
    """
    squares = np.square(distances, dtype=np.float64, order="C")
    return np.stack([(squares * axis).sum(axis=-1) for axis in weights.T], axis=-1) + offset


def fit_map(
    distances: ArrayLike | DistanceMatrix, previous_coordinates: ArrayLike | None = None
) -> MdsMap:
    """Return the map of the symmetric matrix ``distances``, which is never copied.

    Each axis points towards its farthest reference. To keep the orientation of an earlier map, pass
    its (n, 3) ``previous_coordinates`` for these rows, with NaN in the rows that it lacked.
    """
    matrix = DistanceMatrix.from_array(distances)
    mean_squares = _multiply_by_squared_distances(np.ones((1, len(matrix))), matrix)[0] / len(
        matrix
    )
    values, vectors = np.zeros(AXIS_COUNT), np.zeros((len(matrix), AXIS_COUNT))
    if mean_squares.any():
        eigenvalues, eigenvectors = _compute_leading_eigenpairs(matrix)
        for axis in np.flatnonzero(
            eigenvalues > 1e-6 * eigenvalues[0]
        ):  # less is the matrix's rounding error
            values[axis], vectors[:, axis] = eigenvalues[axis], eigenvectors[axis]
    vectors *= _choose_axis_signs(vectors, previous_coordinates)
    return MdsMap(values, vectors, mean_squares, _compute_stress(matrix, vectors * np.sqrt(values)))


def _invert_positive(values: Float64Array) -> Float64Array:
    return 1 / np.where(values > 0, values, np.inf)


def _centre_rows(vectors: Float64Array) -> Float64Array:
    return vectors - vectors.mean(axis=1, keepdims=True)


def _multiply_by_gram_matrix(vectors: Float64Array, matrix: DistanceMatrix) -> Float64Array:
    return -0.5 * _centre_rows(_multiply_by_squared_distances(_centre_rows(vectors), matrix))


def _multiply_by_squared_distances(vectors: Float64Array, matrix: DistanceMatrix) -> Float64Array:
    """Return ``vectors`` · D², with one vector per row."""
    by_slot = matrix.scatter_to_slots(vectors)
    product = np.zeros_like(by_slot)
    for first, strip in matrix.iter_strips():
        _add_products(strip, first, by_slot, product)
    return product[:, matrix.slots]


@jit_kernel(fastmath={"reassoc", "contract"})
def _add_products(
    strip: Float32Array, first: int, vectors: Float64Array, product: Float64Array
) -> None:
    """Add to ``product`` the part of ``vectors`` · D² that comes from the cells of ``strip`` below
    the diagonal.
    """
    for slot in range(first, first + len(strip)):
        row = strip[slot - first]
        for k in range(len(vectors)):
            vector, sums, weight, total = vectors[k], product[k], vectors[k, slot], 0.0
            for other in range(slot):
                square = np.float64(row[other]) ** 2
                total += square * vector[other]
                sums[other] += square * weight
            sums[slot] += total


def _compute_leading_eigenpairs(matrix: DistanceMatrix) -> tuple[Float64Array, Float64Array]:
    """Return the largest eigenvalues of B, descending, and their eigenvectors, one per row."""
    size = len(matrix)
    if size <= _MAX_DENSE_ROWS:
        values, vectors = np.linalg.eigh(_multiply_by_gram_matrix(np.eye(size), matrix))
    else:
        from scipy.sparse.linalg import LinearOperator, eigsh

        gram_matrix = LinearOperator(
            (size, size),
            matvec=lambda vector: _multiply_by_gram_matrix(vector.reshape(1, -1), matrix)[0],
            dtype=np.float64,
        )
        values, vectors = eigsh(
            gram_matrix, AXIS_COUNT, which="LA", tol=_EIGENVALUE_TOLERANCE, rng=0
        )
    return values[::-1][:AXIS_COUNT], vectors.T[::-1][:AXIS_COUNT]


def _choose_axis_signs(
    vectors: Float64Array, previous_coordinates: ArrayLike | None
) -> Float64Array:
    """Return the sign (3,) for each column of ``vectors``, as described in ``fit_map``."""
    magnitudes = np.abs(vectors)
    farthest = np.argmax(
        magnitudes >= (1 - 1e-6) * magnitudes.max(axis=0), axis=0
    )  # a tie goes to the first
    direction = vectors[farthest, range(AXIS_COUNT)]
    if previous_coordinates is not None:
        previous = np.asarray(previous_coordinates, np.float64)
        kept = ~np.isnan(previous).any(axis=1)
        if kept.any():
            agreement = (vectors[kept] * (previous[kept] - previous[kept].mean(axis=0))).sum(axis=0)
            direction = np.where(agreement != 0, agreement, direction)
    return np.where(direction < 0, -1.0, 1.0)


def _compute_stress(matrix: DistanceMatrix, positions: Float64Array) -> Float64Array:
    """Return Stress-1 of the first one, two and three axes of ``positions``, from sums over all
    pairs.
    """
    points = matrix.scatter_to_slots(np.vstack([positions.T, np.ones(len(matrix))]))
    sums = np.zeros(2 + 3 * AXIS_COUNT)
    for first, strip in matrix.iter_strips():
        _add_pair_sums(strip, first, points, sums)
    (input_sum, input_squares), (map_sum, map_squares, cross) = (
        sums[:2],
        sums[2:].reshape(3, AXIS_COUNT),
    )
    if not input_sum:
        return np.zeros(AXIS_COUNT)
    pair_count = len(matrix) * (len(matrix) - 1) / 2
    residual = map_squares - map_sum**2 / pair_count
    input_variation = input_squares - input_sum**2 / pair_count
    if input_variation > 1e-12 * input_squares:
        residual -= (cross - input_sum * map_sum / pair_count) ** 2 / input_variation
    return np.sqrt(np.maximum(residual, 0) / map_squares)


@jit_kernel(fastmath={"reassoc", "contract"})
def _add_pair_sums(
    strip: Float32Array, first: int, points: Float64Array, sums: Float64Array
) -> None:
    """Add ΣΔ and ΣΔ², then Σd, Σd² and ΣdΔ for d in one, two and three axes.

    The rows of ``points`` are x, y, z, and 1 for a slot that is in use.
    """
    x, y, z, used = points[0], points[1], points[2], points[3]
    for i in range(first, first + len(strip)):
        input_sum = input_squares = d1 = d2 = d3 = s1 = s2 = s3 = c1 = c2 = c3 = 0.0
        for j in range(i if used[i] else 0):
            delta = used[j] * strip[i - first, j]
            line = used[j] * abs(x[i] - x[j])
            plane = line**2 + used[j] * (y[i] - y[j]) ** 2
            space = plane + used[j] * (z[i] - z[j]) ** 2
            input_sum, input_squares = input_sum + delta, input_squares + delta**2
            d1, d2, d3 = d1 + line, d2 + np.sqrt(plane), d3 + np.sqrt(space)
            s1, s2, s3 = s1 + line**2, s2 + plane, s3 + space
            c1, c2, c3 = c1 + delta * line, c2 + delta * np.sqrt(plane), c3 + delta * np.sqrt(space)
        for index, value in enumerate(
            (input_sum, input_squares, d1, d2, d3, s1, s2, s3, c1, c2, c3)
        ):
            sums[index] += value
