"""Prefetches and borrowed views, against plain slicing."""

import numba
import numpy as np

from placer.native.memory import borrow_slice, prefetch_range


@numba.njit
def sum_borrowed_slice(first, second, start, end):
    prefetch_range(first, -(10**12), 10**12)
    total = 0
    for value in borrow_slice(first, second, start, end):
        total += value
    return total


def test_borrowed_slice_reads_either_array():
    values = 2 ** np.arange(9)
    for boundary in (0, 4, 9):
        first, second = values[:boundary].copy(), values[boundary:].copy()
        for start in range(10):
            for end in range(start, (boundary if start < boundary else 9) + 1):
                assert sum_borrowed_slice(first, second, start, end) == values[start:end].sum()
