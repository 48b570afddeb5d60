"""Measure how often an audit detects a swapped label, and how often it rejects a correct one.

Each species counts once. A swap gives a sequence the whole label of another species. The figures
are for the reporting split.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import placer
from placer.parallel import map_in_threads
from placer.workflows.auditor import Auditor
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.usage import create_parser
from scripts.dataset import load_records
from scripts.training.mislabels import (
    CORRECT_LABEL,
    LABEL_SWAPS,
    MAX_SPECIES,
    SAME_FAMILY_SWAP,
    Sample,
    generate_all_samples,
    open_references,
)


def report_verdicts(
    samples: Sequence[Sample], threads: int | None, should_list_errors: bool
) -> str:
    """Return a Markdown table of verdict rates for each kind of label in ``samples``."""

    def audit_sample(sample: Sample) -> dict[str, placer.Finding]:
        check = Auditor(sample.reference).check_genome
        return {
            swap: check(replace(sample.genome, lineage=lineage), sample.row).to_finding()
            for swap, lineage in sample.labels.items()
        }

    verdicts: dict[tuple[str, str, bool], Counter[str]] = defaultdict(Counter)
    for sample, findings_by_swap in zip(
        samples, map_in_threads(audit_sample, samples, threads), strict=True
    ):
        for swap, finding in findings_by_swap.items():
            verdicts[swap, sample.scenario, sample.has_conspecific][finding.verdict] += 1
            is_missed = (
                swap == SAME_FAMILY_SWAP
                and sample.has_conspecific
                and finding.verdict != "conflict"
            )
            if should_list_errors and (
                is_missed or (swap == CORRECT_LABEL and finding.verdict in ("conflict", "synonym"))
            ):
                true_name = sample.genome.lineage[-1].name
                print(sample.scenario, swap, true_name, finding.expected, finding.verdict, sep="; ")
                print(f"    {finding.strength} {finding.evidence}")

    def format_fraction(counts: Counter[str], verdict: str) -> str:
        total = counts.total()
        return (
            f"{format_percent(counts[verdict], total)}% ({counts[verdict]:,} of {total:,})"
            if total
            else "–"
        )

    def generate_rows(swap: str) -> Iterator[list[str]]:
        for scenario in dict.fromkeys(sample.scenario for sample in samples):
            present, missing = (verdicts[swap, scenario, subset] for subset in (True, False))
            conflicts = [
                format_fraction(subset, "conflict")
                for subset in (present, missing, present + missing)
            ]
            yield [scenario, *conflicts, format_fraction(present, "agrees")]

    header = ("conflict, true species present", "missing", "all", "agrees, true species present")
    return "\n".join(
        format_table(
            "Correct labels" if swap == CORRECT_LABEL else f"Labelled as {swap}",
            ("", *header),
            generate_rows(swap),
        )
        for swap in (CORRECT_LABEL, *LABEL_SWAPS)
    )


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--db", type=Path, help="the reference set's database, if it is built")
    parser.add_argument("--species", type=int, default=MAX_SPECIES, help="the maximum per data set")
    parser.add_argument("--tuning", action="store_true", help="report on the tuning split")
    parser.add_argument("--show", action="store_true", help="list false negatives and positives")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(argv)
    data = {
        name: load_records(options.data, name)
        for name in ("reference", "later", "specimens", "barcodes")
    }
    with open_references(data, options.db, options.threads) as (genomes, barcodes):
        samples = list(
            generate_all_samples(data, genomes, barcodes, options.species, options.tuning)
        )
        print(report_verdicts(samples, options.threads, options.show))
