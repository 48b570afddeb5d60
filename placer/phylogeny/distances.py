"""Kimura's (1980) two-parameter distances between aligned rows, and their bootstrap replicates.

Each pair is compared in the columns where both have A, C, G or T. The columns are dealt at random
into groups, and a replicate resamples the groups, so that substitutions are counted only once.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from placer.native.bits import popcount
from placer.native.jit import jit_kernel
from placer.phylogeny.multiple_alignment import MIN_OVERLAP_BASES
from placer.sequence.arrays import Int64Array
from placer.sequence.encoding import CODE_BY_ASCII, UNKNOWN_CODE, AsciiBases

_MIN_GROUPS, _MAX_GROUPS = 32, 256
_MAX_COUNT_CELLS = 1 << 20
"""Pairs times groups. Larger alignments have fewer groups, down to _MIN_GROUPS."""
_TILE_PAIRS = 1024
"""The counts of this many pairs are weighted at once, which keeps them in cache."""
_MIN_LOG_ARGUMENT = 0.01
"""This caps the distance of a saturated pair, at about 3.5 substitutions per site."""
_SEED = 0

type PairDistances = NDArray[np.float32]
"""The last axis has the pairs (i, j) with j < i, at index i (i - 1) / 2 + j."""


class AlignmentDistances:
    """The substitution counts between the ``rows`` of an alignment, of shape (tips, columns)."""

    def __init__(self, rows: AsciiBases) -> None:
        tip_count, column_count = rows.shape
        pair_count = tip_count * (tip_count - 1) // 2
        group_count = min(_MAX_GROUPS, max(_MIN_GROUPS, _MAX_COUNT_CELLS // pair_count))
        self.group_count = min(group_count, column_count)
        planes = _pack_groups(rows, _shuffle_columns(column_count), self.group_count)
        self._counts = _count_substitutions(planes, self.group_count)
        is_missing = self._counts[0].sum(axis=0, dtype=np.int32) < MIN_OVERLAP_BASES
        self._imputations: list[NDArray[np.intp]] = []
        self._missing_pairs = np.flatnonzero(is_missing)
        if len(self._missing_pairs):
            distances = np.where(is_missing, np.inf, self.compute_distances())
            self._imputations = _plan_imputations(distances, tip_count)

    def compute_distances(self) -> PairDistances:
        """Return the distance of each pair, in substitutions per site."""
        return self.compute_replicates(np.ones((1, self.group_count), np.float32))[0]

    def compute_replicates(self, weights: NDArray[np.float32]) -> PairDistances:
        """Return distances of shape (replicates, pairs), for ``weights`` as ``draw_weights``."""
        distances = _compute_log_arguments(self._counts, weights)
        np.log(distances, out=distances)
        distances /= -4
        if len(self._missing_pairs):
            distances[:, self._missing_pairs] = 0
            distances[:, self._missing_pairs] = distances.max(axis=1, keepdims=True)
        for pairs, first_pairs, second_pairs in self._imputations:
            distances[:, pairs] = np.maximum(distances[:, first_pairs], distances[:, second_pairs])
        return distances


@lru_cache(maxsize=16)
def draw_weights(replicate_count: int, group_count: int) -> NDArray[np.float32]:
    """Return how often each bootstrap replicate draws each group: (replicates, groups)."""
    probabilities = np.full(group_count, 1 / group_count)
    rng = np.random.default_rng(_SEED)
    return rng.multinomial(group_count, probabilities, replicate_count).astype(np.float32)


@lru_cache(maxsize=16)
def _shuffle_columns(column_count: int) -> Int64Array:
    return np.random.default_rng(_SEED).permutation(column_count)


def _plan_imputations(distances: PairDistances, tip_count: int) -> list[NDArray[np.intp]]:
    """Return rounds of (pair, first pair, second pair) indices for the infinite ``distances``.

    Tips that do not overlap get the larger of their distances to the nearest tip that overlaps
    both. Later rounds use the results of earlier ones.
    """
    lower_triangle = np.tril_indices(tip_count, -1)
    pair_indices = np.zeros((tip_count, tip_count), np.int32)
    pair_indices[lower_triangle] = pair_indices.T[lower_triangle] = np.arange(len(distances))
    rounds: list[NDArray[np.intp]] = []
    while True:
        matrix = distances[pair_indices]
        np.fill_diagonal(matrix, np.inf)
        triples = []
        for tip in range(1, tip_count):
            others = np.flatnonzero(np.isinf(matrix[tip, :tip]))
            bridges = (matrix[tip] + matrix[others]).argmin(axis=1)
            triple = (
                pair_indices[tip, others],
                pair_indices[tip, bridges],
                pair_indices[others, bridges],
            )
            triples.append(
                np.array(triple)[:, np.isfinite(matrix[tip, bridges] + matrix[others, bridges])]
            )
        pairs, first_pairs, second_pairs = indices = np.hstack(triples)
        if not len(pairs):
            return rounds
        distances[pairs] = np.maximum(distances[first_pairs], distances[second_pairs])
        rounds.append(indices)


@jit_kernel()
def _compute_log_arguments(
    counts: NDArray[np.uint16], weights: NDArray[np.float32]
) -> PairDistances:
    """Return (1 - 2P - Q)^2 (1 - 2Q) of each pair, for each row of group ``weights``.

    P and Q are the fractions of transitions and transversions in the weighted ``counts``. A matrix
    product would do, but BLAS threads spin for longer than these small products take.
    """
    _, group_count, pair_count = counts.shape
    arguments = np.empty((len(weights), pair_count), np.float32)
    sums = np.empty((3, _TILE_PAIRS), np.float32)
    for start in range(0, pair_count, _TILE_PAIRS):
        width = min(_TILE_PAIRS, pair_count - start)
        for replicate in range(len(weights)):
            for kind in range(3):
                total = sums[kind]
                total[:width] = 0
                for group in range(group_count):
                    weight, tile = weights[replicate, group], counts[kind, group, start:]
                    for index in range(width if weight else 0):
                        total[index] += weight * np.float32(tile[index])
            output = arguments[replicate, start:]
            for index in range(width):
                compared, transversions = max(sums[0, index], 1), sums[2, index]
                first = max(1 - (2 * sums[1, index] - transversions) / compared, _MIN_LOG_ARGUMENT)
                second = max(1 - 2 * transversions / compared, _MIN_LOG_ARGUMENT)
                output[index] = first * first * second
    return arguments


@jit_kernel()
def _pack_groups(rows: AsciiBases, column_order: Int64Array, group_count: int) -> Int64Array:
    """Return three bit planes of ``rows``: known, pyrimidine, and the code's high bit.

    The shape is (tips, 3, words), and word w belongs to group w % ``group_count``.
    """
    word_count = (len(column_order) - 1) // (64 * group_count) * group_count + group_count
    planes = np.zeros((len(rows), 3, word_count), np.int64)
    for tip in range(len(rows)):
        for word in range(word_count):
            known = pyrimidine = high = 0
            for index in range(word, len(column_order), word_count):
                code = CODE_BY_ASCII[rows[tip, np.uint64(column_order[np.uint64(index)])]]
                known = known << 1 | (code != UNKNOWN_CODE)
                pyrimidine, high = pyrimidine << 1 | code & 1, high << 1 | code >> 1 & 1
            planes[tip, 0, word], planes[tip, 1, word] = known, pyrimidine
            planes[tip, 2, word] = high
    return planes


@jit_kernel()
def _count_substitutions(planes: Int64Array, group_count: int) -> NDArray[np.uint16]:
    """Return the compared columns, mismatches and transversions, with shape (3, groups, pairs)."""
    tip_count, _, word_count = planes.shape
    counts = np.zeros((3, group_count, tip_count * (tip_count - 1) // 2), np.uint16)
    known, pyrimidine, high = (
        np.empty(tip_count, np.int64),
        np.empty(tip_count, np.int64),
        np.empty(tip_count, np.int64),
    )
    for group in range(group_count):
        for word in range(group, word_count, group_count):
            for tip in range(tip_count):
                known[tip], pyrimidine[tip] = planes[tip, 0, word], planes[tip, 1, word]
                high[tip] = planes[tip, 2, word]
            for tip in range(1, tip_count):
                start = tip * (tip - 1) // 2
                compared, mismatches = counts[0, group, start:], counts[1, group, start:]
                transversions = counts[2, group, start:]
                tip_known, tip_pyrimidine, tip_high = known[tip], pyrimidine[tip], high[tip]
                for other in range(tip if tip_known else 0):
                    shared = tip_known & known[other]
                    is_transversion = shared & (tip_pyrimidine ^ pyrimidine[other])
                    compared[other] += popcount(shared)
                    mismatches[other] += popcount(
                        is_transversion | shared & (tip_high ^ high[other])
                    )
                    transversions[other] += popcount(is_transversion)
    return counts
