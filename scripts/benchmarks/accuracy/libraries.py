"""Benchmark each real barcode library as the whole reference, on excluded taxa and bycatch."""

import random
from collections import defaultdict
from collections.abc import Sequence

from scripts.benchmarks.accuracy.answers import CaseResult, PlacerRunner
from scripts.benchmarks.accuracy.cases import OPEN_SET_LEVELS, Case, build_cases
from scripts.dataset import Record, group_by_data_set, simulate_bycatch

MAX_QUERIES = 100
"""Per library, for its own species and for bycatch separately."""


def evaluate_libraries(
    barcodes: Sequence[Record], genomes: Sequence[Record], tuning: bool, threads: int | None
) -> dict[str, list[CaseResult]]:
    """Return results by condition, pooled over the libraries in ``barcodes``.

    Library queries come from the ``tuning`` or the reporting split, and bycatch from ``genomes``.
    """
    results: dict[str, list[CaseResult]] = defaultdict(list)
    for library in group_by_data_set(barcodes).values():
        record_by_species = {
            record.get_name("species"): record
            for record in library
            if record.is_species_evaluable and record.is_tuning == tuning
        }
        if record_by_species:
            runner = PlacerRunner(library, threads)
            library_queries = random.Random(0).sample(
                list(record_by_species.values()), min(MAX_QUERIES, len(record_by_species))
            )
            bycatch_cases = [
                Case(query, "itself") for query in simulate_bycatch(library, genomes)[:MAX_QUERIES]
            ]
            results["a barcode library, its own taxa hidden"] += runner.evaluate_cases(
                build_cases(library_queries, OPEN_SET_LEVELS)
            )
            results["a barcode library, bycatch"] += runner.evaluate_cases(bycatch_cases)
    return results
