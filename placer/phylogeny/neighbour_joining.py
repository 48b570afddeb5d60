"""Neighbour joining (Saitou and Nei 1987), and the splits of its trees."""

import numpy as np
from numpy.typing import NDArray

from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array, Int64Array

MIN_BRANCH_LENGTH = 1e-6
"""In substitutions per site. A shorter branch is rounding error, and supports no split."""


@jit_kernel()
def join_neighbours(
    distances: NDArray[np.float32], tip_count: int
) -> tuple[Int64Array, Float64Array]:
    """Return the parent and the branch length of each node in the unrooted tree of ``distances``.

    ``distances`` is the lower triangle, by rows. Tips come first, and each node precedes its
    parent. The last node has the parent -1. Lengths may be negative.

    Each step joins the pair with the least d(i, j) - u(i) - u(j), where u is a row's sum divided by
    n - 2. A row is scanned only if a lower bound on its minimum is below the best so far.
    """
    table = np.zeros((tip_count, tip_count), np.float32)
    sums, means = np.zeros(tip_count), np.zeros(tip_count)
    for row in range(tip_count):
        for column in range(row):
            distance = distances[row * (row - 1) // 2 + column]
            table[row, column] = table[column, row] = distance
            sums[row] += distance
            sums[column] += distance
    nodes = np.arange(tip_count)
    parents, lengths = np.full(2 * tip_count - 2, -1), np.zeros(2 * tip_count - 2)
    bounds = np.full(tip_count, -np.inf)  # on the least d(i, j) - u(j) of each row i
    for count in range(tip_count, 2, -1):
        max_increase, start_row = -np.inf, 0
        for row in range(count):
            mean = sums[row] / (count - 2)
            max_increase, means[row] = max(max_increase, mean - means[row]), mean
        for row in range(count):
            bounds[row] -= max_increase
            if bounds[row] - means[row] < bounds[start_row] - means[start_row]:
                start_row = row
        best_cost, first, second = np.inf, 0, 1
        for index in range(-1, count):
            row = start_row if index < 0 else index
            if bounds[row] - means[row] >= best_cost:
                continue
            least, nearest = np.inf, 0
            for column in range(count):
                cost = table[row, column] - means[column]
                if cost < least and column != row:
                    least, nearest = cost, column
            bounds[row] = least
            if least - means[row] < best_cost:
                best_cost, first, second = least - means[row], min(row, nearest), max(row, nearest)

        node, distance, last = 2 * tip_count - count, table[first, second], count - 1
        parents[nodes[first]] = parents[nodes[second]] = node
        lengths[nodes[first]] = (distance + means[first] - means[second]) / 2
        lengths[nodes[second]] = distance - lengths[nodes[first]]
        total = 0.0
        for column in range(count):
            if column != first and column != second:
                removed = np.float64(table[first, column]) + table[second, column]
                table[first, column] = table[column, first] = (removed - distance) / 2
                sums[column] += table[first, column] - removed
                total += table[first, column]
        nodes[first], sums[first], bounds[first] = node, total, -np.inf
        means[first] = np.inf  # its own scan covers its pairs, so it loosens no other bound
        for column in range(last):
            table[second, column] = table[column, second] = table[last, column]
        nodes[second], sums[second] = nodes[last], sums[last]
        bounds[second], means[second] = bounds[last], means[last]
    child, root = min(nodes[0], nodes[1]), max(nodes[0], nodes[1])
    parents[child], lengths[child] = root, table[0, 1]
    return parents, lengths


@jit_kernel()
def hash_splits(parents: Int64Array, lengths: Float64Array, tip_hashes: Int64Array) -> Int64Array:
    """Return a hash of the split that each node's branch makes, or 0 if it has no length.

    The tree is from ``join_neighbours``. ``tip_hashes`` are random, and both sides hash alike.
    """
    hashes = np.zeros(len(parents), np.int64)
    for node in range(len(parents) - 1):
        if node < len(tip_hashes):
            hashes[node] = tip_hashes[node]
        hashes[parents[node]] ^= hashes[node]
    for node in range(len(parents)):
        has_length = lengths[node] >= MIN_BRANCH_LENGTH
        hashes[node] = min(hashes[node], hashes[node] ^ hashes[-1]) if has_length else 0
    return hashes


@jit_kernel()
def hash_replicate_splits(replicates: NDArray[np.float32], tip_hashes: Int64Array) -> Int64Array:
    """Return ``hash_splits`` of the inner nodes for each row of distances in ``replicates``."""
    tip_count = len(tip_hashes)
    splits = np.empty((len(replicates), tip_count - 2), np.int64)
    for replicate in range(len(replicates)):
        parents, lengths = join_neighbours(replicates[replicate], tip_count)
        hashes = hash_splits(parents, lengths, tip_hashes)
        for index in range(tip_count - 2):
            splits[replicate, index] = hashes[tip_count + index]
    return splits
