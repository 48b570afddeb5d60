from itertools import product

import numpy as np
import pytest

from placer.sequence.records import Taxon
from scripts.benchmarks.accuracy.scoring import (
    compute_binomial_interval,
    compute_paired_interval,
    count_allowed_errors,
    grade_calls,
    is_calibrated,
    optimize_cutoffs,
    optimize_threshold,
)

ANIMALS, PLANTS = Taxon("kingdom", "Metazoa"), Taxon("kingdom", "Viridiplantae")
BIRDS, MORUS = Taxon("class", "Aves"), Taxon("genus", "Morus")
GANNET, TURTLES = Taxon("species", "Morus bassanus"), Taxon("order", "Testudines")
AMNIOTES, MOLLUSCS = Taxon(None, "Amniota"), Taxon(None, "Mollusca")


@pytest.mark.parametrize(
    ("called", "truth", "expected"),
    [
        ((ANIMALS, BIRDS, MORUS), (ANIMALS, BIRDS, MORUS, GANNET), [True, True, True]),
        ((PLANTS, MORUS), (ANIMALS, BIRDS, MORUS), [False, False]),
        ((ANIMALS, BIRDS), (ANIMALS, TURTLES), [True, False]),
        ((ANIMALS, MORUS, GANNET), (ANIMALS, MORUS), [True, True, None]),
        ((PLANTS, MORUS, GANNET), (ANIMALS, MORUS), [False, False, False]),
        ((ANIMALS, MOLLUSCS), (ANIMALS, AMNIOTES, BIRDS), [True, False]),
        ((ANIMALS, AMNIOTES), (ANIMALS,), [True, None]),
    ],
    ids=[
        "right",
        "homonym",
        "blank rank",
        "placeholder",
        "wrong ancestor",
        "unranked",
        "shallow label",
    ],
)
def test_grade_calls(called, truth, expected):
    assert grade_calls(called, truth) == expected


def search_all_cutoffs(scores, gains, is_error, max_errors):
    best = 0
    for cutoffs in product([*set(scores), np.inf], repeat=3):
        depths = [next((d for d, c in enumerate(cutoffs) if s >= c), None) for s in scores]
        called = [(case, depth) for case, depth in enumerate(depths) if depth is not None]
        if sum(is_error[call] for call in called) <= max_errors:
            best = max(best, sum(gains[call] for call in called))
    return best


@pytest.mark.parametrize("seed", range(25))
def test_optimize_cutoffs_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    scores, correct_depth = rng.integers(0, 8, 20), rng.integers(0, 4, (20, 1))
    gains, is_error = np.minimum(correct_depth, [3, 2, 1]), correct_depth < [3, 2, 1]
    for max_errors in (0, 2, 6):
        expected = search_all_cutoffs(scores, gains, is_error, max_errors)
        assert optimize_cutoffs(scores, gains, is_error, max_errors) == expected


def test_a_threshold_cannot_split_a_tie():
    labels, errors = [0.99, 0.9, 0.8, 0.5], [0.9, 0.6, -1.0]
    assert [optimize_threshold(labels, errors, max_errors) for max_errors in range(4)] == [
        1,
        3,
        4,
        4,
    ]


def test_allowed_error_count_rounds_down():
    assert [count_allowed_errors(cases, 0.02) for cases in (49, 50, 900)] == [0, 1, 18]


def test_paired_interval_covers_the_true_difference():
    rng = np.random.default_rng(0)
    difficulty, noise = rng.random((2, 2000, 300))
    first, second = difficulty < 0.12, (difficulty < 0.05) | ((difficulty > 0.5) & (noise < 0.06))
    intervals = np.array(
        [compute_paired_interval(*pair) for pair in zip(first, second, strict=True)]
    )
    covered = (intervals[:, 0] <= 0.04) & (intervals[:, 1] >= 0.04)
    assert covered.mean() == pytest.approx(0.95, abs=0.015)


def test_confidence_passes_by_three_points_or_by_the_interval():
    assert compute_binomial_interval(8, 10) == pytest.approx((0.490, 0.943), abs=1e-3)
    assert is_calibrated(0.93, 8, 10)
    assert is_calibrated(0.82, 8000, 10000)
    assert not is_calibrated(0.84, 8000, 10000)
