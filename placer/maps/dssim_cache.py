"""DSSIM matrices of overlapping sets of genomes, for a reference that stores no matrix."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from placer.maps.cgr import PackedImages
from placer.maps.dssim import compute_dssim
from placer.sequence.arrays import Float32Array

_MAX_IMAGE_BYTES = 64 << 20
"""The size of the cache of images, which holds 2,048 at k = 9."""


class DssimCache:
    """Computes the DSSIM of each pair of rows once. Threads may share it."""

    def __init__(self, get_images: Callable[[list[int]], PackedImages], k: int) -> None:
        """``get_images`` returns the packed images of rows, which are of ``k``-mers."""
        self._get_image = lru_cache(8 * _MAX_IMAGE_BYTES // 4**k)(lambda row: get_images([row])[0])
        self._dssims: dict[tuple[int, int], float] = {}

    def get_images(self, rows: Sequence[int]) -> PackedImages:
        """Return the packed images of one or more ``rows``."""
        return np.stack([self._get_image(row) for row in rows])

    def get_matrix(self, rows: Sequence[int]) -> Float32Array:
        """Return the square DSSIM matrix of the ascending ``rows``."""
        pairs = list(combinations(rows, 2))
        if missing_pairs := [pair for pair in pairs if pair not in self._dssims]:
            self._compute_pairs(missing_pairs)
        upper_triangle = np.zeros((len(rows), len(rows)), np.float32)
        upper_triangle[np.triu_indices(len(rows), 1)] = [self._dssims[pair] for pair in pairs]
        return upper_triangle + upper_triangle.T

    def _compute_pairs(self, pairs: list[tuple[int, int]]) -> None:
        (first_rows, first_indices), (second_rows, second_indices) = (
            np.unique(rows, return_inverse=True) for rows in zip(*pairs, strict=True)
        )
        mask = np.zeros((len(first_rows), len(second_rows)), bool)
        mask[first_indices, second_indices] = True
        images = self.get_images(first_rows.tolist()), self.get_images(second_rows.tolist())
        dssims = compute_dssim(*images, mask)[first_indices, second_indices]
        self._dssims.update(zip(pairs, dssims.tolist(), strict=True))
