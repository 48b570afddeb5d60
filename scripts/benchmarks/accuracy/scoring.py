"""Grade calls, optimize cutoffs, and compute confidence intervals."""

from collections.abc import Sequence
from math import floor, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from placer.sequence.records import RANKS, Lineage, Taxon

RECALL_RANKS = ("genus", "family", "order")
MAX_CALIBRATION_ERROR = 0.03
"""The accepted absolute difference between mean confidence and observed accuracy."""


def grade_calls(called: Sequence[Taxon], truth: Lineage) -> list[bool | None]:
    """Return whether each taxon in ``called`` is correct; None below the depth of ``truth``.

    A call at a rank that ``truth`` skips is incorrect (a turtle has no class, so it is not a bird).
    So is every call below an incorrect rank, which handles homonyms.
    """
    deepest = max((RANKS.index(node.rank) for node in truth if node.rank), default=-1)
    grades: list[bool | None] = []
    has_diverged = False
    for depth, node in enumerate(called):
        is_below_truth = (
            RANKS.index(node.rank) > deepest if node.rank else truth[-1] in called[:depth]
        )
        grade = False if has_diverged else None if is_below_truth else node in truth
        has_diverged |= bool(node.rank) and grade is False
        grades.append(grade)
    return grades


def count_allowed_errors(case_count: int, error_rate: float) -> int:
    """Return the largest error count that is within ``error_rate`` of ``case_count``.

    >>> count_allowed_errors(99, 0.02)
    1
    """
    return floor(case_count * error_rate + 1e-9)


def optimize_cutoffs(scores: NDArray, gains: NDArray, is_error: NDArray, max_errors: int) -> int:
    """Return the most correct labels that cutoffs on ``scores`` can call within ``max_errors``.

    ``gains`` (correct label counts) and ``is_error`` have shape (cases, call depths), deepest
    first. A deeper call needs at least as high a score, and tied scores get the same depth. The
    search is exact: dynamic programming over descending scores, with depth and error count as
    state.
    """
    _, tie_group = np.unique(-scores, return_inverse=True)
    depth_count = gains.shape[1]
    gain, cost = np.zeros((2, tie_group.max(initial=-1) + 1, depth_count), int)
    np.add.at(gain, tie_group, gains)
    np.add.at(cost, tie_group, is_error)
    best = np.zeros((depth_count, max_errors + 1))
    max_labels = 0.0
    for group_gain, group_cost in zip(gain, cost, strict=True):
        previous, best = np.maximum.accumulate(best), np.full_like(best, -np.inf)
        for depth in np.flatnonzero(group_cost <= max_errors):
            best[depth, group_cost[depth] :] = (
                previous[depth, : max_errors + 1 - group_cost[depth]] + group_gain[depth]
            )
        max_labels = max(max_labels, best.max())
    return int(max_labels)


def optimize_threshold(
    correct_confidences: Sequence[float], error_confidences: Sequence[float], max_errors: int
) -> int:
    """Return the most correct labels that one confidence threshold can call within ``max_errors``.

    ``correct_confidences`` has an entry for each correct label, and ``error_confidences`` one for
    each case's first incorrect label.
    """
    threshold = (
        sorted(error_confidences, reverse=True)[max_errors]
        if len(error_confidences) > max_errors
        else -np.inf
    )
    return sum(confidence > threshold for confidence in correct_confidences)


def compute_binomial_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for the rate ``successes / trials``."""
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def compute_paired_interval(
    first: NDArray[np.bool_], second: NDArray[np.bool_]
) -> tuple[float, float]:
    """Return Agresti and Min's 95% interval for the rate of ``first`` minus that of ``second``.

    Both arrays hold outcomes of the same cases.
    """
    adjusted_count = len(first) + 2
    only_first = (np.count_nonzero(first & ~second) + 0.5) / adjusted_count
    only_second = (np.count_nonzero(second & ~first) + 0.5) / adjusted_count
    difference = only_first - only_second
    margin = 1.96 * sqrt((only_first + only_second - difference**2) / adjusted_count)
    return difference - margin, difference + margin


def is_calibrated(mean_confidence: float, correct_count: int, call_count: int) -> bool:
    """Return whether ``mean_confidence`` matches the accuracy ``correct_count / call_count``.

    It must be within MAX_CALIBRATION_ERROR of the accuracy, or inside its 95% interval.
    """
    low, high = compute_binomial_interval(correct_count, call_count)
    return (
        abs(mean_confidence - correct_count / call_count) <= MAX_CALIBRATION_ERROR
        or low <= mean_confidence <= high
    )
