"""Jaccard distances between images, which shortlist the references for exact DSSIM."""

import faiss
import numpy as np
from numpy.typing import NDArray

from placer.maps.cgr import PackedImages


def compute_jaccard_distances(images: PackedImages, query: PackedImages) -> NDArray[np.float64]:
    """Return 1 − Jaccard = 2H / (|a| + |b| + H) from ``query`` to each of ``images``; H is the
    Hamming distance.
    """
    probes = np.stack([query, np.zeros_like(query)]).view(np.uint8)  # H to a blank image is |b|
    faiss.omp_set_num_threads(1)  # for this thread alone; queries are what runs in parallel
    stack = np.ascontiguousarray(images).view(np.uint8)
    sorted_distances, rows = faiss.knn_hamming(probes, stack, len(stack))
    hamming, sizes = np.take_along_axis(sorted_distances, np.argsort(rows), axis=1)
    return 2 * hamming / np.maximum(sizes + int(np.bitwise_count(query).sum()) + hamming, 1)
