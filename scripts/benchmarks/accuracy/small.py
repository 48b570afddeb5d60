"""Small references, drawn at random or from one clade, and queries from outside them."""

import random
from collections import defaultdict
from collections.abc import Sequence

from scripts.benchmarks.accuracy.answers import CaseResult, PlacerRunner
from scripts.benchmarks.accuracy.cases import OPEN_SET_LEVELS, Case, build_cases
from scripts.dataset import Record

CLADES = {
    30: ("Primates", "Passeriformes", "Cypriniformes", "Lepidoptera", "Mollusca", "Fungi"),
    300: ("Mammalia", "Sauropsida", "Actinopteri", "Arthropoda"),
}
"""For each reference size, the clades from which single-clade references are drawn."""

RANDOM_DRAWS = 5
MAX_QUERIES = 150
"""Per reference; for a single-clade reference, inside and outside the clade separately."""


def _sample_cases(pool: Sequence[Record], rng: random.Random) -> list[Case]:
    """Return one random open-set case for each of up to MAX_QUERIES queries from ``pool``.

    On a small reference, a query's three cases are often equivalent.
    """
    queries = rng.sample(pool, min(MAX_QUERIES, len(pool)))
    return [rng.choice(build_cases([query], OPEN_SET_LEVELS)) for query in queries]


def _split_randomly(
    pool: Sequence[Record], size: int, rng: random.Random
) -> tuple[list[Record], list[Record]]:
    """Return ``size`` random records of ``pool``, and the remainder."""
    shuffled = rng.sample(pool, len(pool))
    return shuffled[:size], shuffled[size:]


def evaluate_small_references(
    pool: Sequence[Record], threads: int | None
) -> dict[str, list[CaseResult]]:
    """Return results by condition, pooled over references and queries drawn from ``pool``."""
    results: dict[str, list[CaseResult]] = defaultdict(list)
    for size, clades in CLADES.items():
        rng = random.Random(size)
        for _ in range(RANDOM_DRAWS):
            references, remainder = _split_randomly(pool, size, rng)
            results[f"{size} at random"] += PlacerRunner(references, threads).evaluate_cases(
                _sample_cases(remainder, rng)
            )
        for clade in clades:
            records_by_membership: dict[bool, list[Record]] = {True: [], False: []}
            for record in pool:
                records_by_membership[any(node.name == clade for node in record.lineage)].append(
                    record
                )
            references, remainder = _split_randomly(records_by_membership[True], size, rng)
            runner = PlacerRunner(references, threads)
            for side, queries in (("inside", remainder), ("outside", records_by_membership[False])):
                results[f"{size} of one clade, queries {side} it"] += runner.evaluate_cases(
                    _sample_cases(queries, rng)
                )
    return results
