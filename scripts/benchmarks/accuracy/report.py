"""Print the tables of nearest relatives, recall, wrong calls and confidence."""

import argparse
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from scripts.benchmarks.accuracy import peers
from scripts.benchmarks.accuracy.answers import CaseResult, PlacerRunner
from scripts.benchmarks.accuracy.cases import (
    FRAGMENT_LENGTHS,
    OPEN_SET_LEVELS,
    Case,
    build_cases,
    draw_queries,
    sample_fragments,
)
from scripts.benchmarks.accuracy.honesty import (
    ResultsByCondition,
    format_confidence_table,
    format_error_table,
    select_without_species_call,
)
from scripts.benchmarks.accuracy.libraries import evaluate_libraries
from scripts.benchmarks.accuracy.plot import plot_calibration
from scripts.benchmarks.accuracy.ranking import format_top_hit_table
from scripts.benchmarks.accuracy.recall import format_recall_table
from scripts.benchmarks.accuracy.small import evaluate_small_references
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, load_records

SECTIONS = (
    "ranking",
    "calls",
    "species",
    "later",
    "haemosporidians",
    "fragments",
    "small",
    "libraries",
)
REPORTING_ONLY = ("later", "haemosporidians")
MAX_BLAST_QUERIES = 300
PLOTTED_CONDITIONS = (
    "reference genomes, open set",
    "later genomes, as they are",
    "650 bases",
    "300 at random",
)


class Benchmark:
    """Each ``run_<section>`` prints its peer comparisons and returns its results by condition."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.tuning = options.split == "tuning"
        self.cache = None if self.tuning else options.cache
        self.records = load_records(options.data)
        self.pool = draw_queries(self.records, tuning=self.tuning)
        self.queries = self.pool[: options.queries]
        self.blast_queries = self.queries[:MAX_BLAST_QUERIES]

    @cached_property
    def runner(self) -> PlacerRunner:
        return PlacerRunner(self.records, self.options.threads, split=True)

    def run_ranking(self) -> ResultsByCondition:
        """Print the top-hit error and open-set recall of placer and its peers."""
        peer_tools, panel = [], self.runner.panel
        if self.cache:
            peer_tools += peers.run_all_peers(self.cache, panel, self.queries, self.blast_queries)
        if self.options.db:
            peer_tools.append(peers.load_dssim_peer(self.options.db, panel, self.queries))
        complete_peers = [peer for peer in peer_tools if len(peer.measures) == len(self.queries)]
        for title, format_section in (
            ("Top-hit error, %", format_top_hit_table),
            ("Open-set recall", format_recall_table),
        ):
            print(format_section(title, self.runner, complete_peers, self.queries))
            if len(complete_peers) < len(peer_tools):
                print(
                    format_section(
                        f"{title}, on BLAST's queries", self.runner, peer_tools, self.blast_queries
                    )
                )
        return {}

    def run_calls(self) -> ResultsByCondition:
        return _evaluate_closed_and_open_set("reference genomes", self.runner, self.queries)

    def run_species(self) -> ResultsByCondition:
        """Evaluate the queries whose species has another genome in the reference."""
        cases = [Case(query, "itself") for query in self.pool if query.is_species_evaluable]
        represented_cases = [
            case for case in cases if self.runner.panel.is_represented(case, "species")
        ]
        return {"species with several genomes": self.runner.evaluate_cases(represented_cases)}

    def run_later(self) -> ResultsByCondition:
        """Evaluate the genomes of the "later" data set, which are not in the reference."""
        queries = [
            record for record in load_records(self.options.data, "later") if record.is_evaluable
        ]
        return _evaluate_closed_and_open_set("later genomes", self.runner, queries)

    def run_haemosporidians(self) -> ResultsByCondition:
        """Evaluate haemosporidians against the whole reference, and against only their clade."""
        queries = [query for query in self.pool if query.is_haemosporidian]
        clade_runner = PlacerRunner(
            [record for record in self.records if record.is_haemosporidian], self.options.threads
        )
        return _evaluate_closed_and_open_set(
            "haemosporidians", self.runner, queries
        ) | _evaluate_closed_and_open_set(
            "haemosporidians as the whole reference", clade_runner, queries
        )

    def run_fragments(self) -> ResultsByCondition:
        """Print the top-hit error of fragments of each length, and evaluate their open-set
        cases.
        """
        results = {}
        for length in FRAGMENT_LENGTHS:
            fragments, cache = sample_fragments(self.blast_queries, length), self.cache
            peer_tools = peers.run_megablast(cache, self.runner.panel, fragments) if cache else []
            print(
                format_top_hit_table(
                    f"Top-hit error, %, {length:,} bases", self.runner, peer_tools, fragments
                )
            )
            results[f"{length:,} bases"] = self.runner.evaluate_cases(
                build_cases(fragments, OPEN_SET_LEVELS)
            )
        return results

    def run_small(self) -> ResultsByCondition:
        return evaluate_small_references(self.pool, self.options.threads)

    def run_libraries(self) -> ResultsByCondition:
        barcodes = load_records(self.options.data, "barcodes")
        return evaluate_libraries(barcodes, self.pool, self.tuning, self.options.threads)


def _evaluate_closed_and_open_set(
    name: str, runner: PlacerRunner, queries: Sequence[Record]
) -> dict[str, list[CaseResult]]:
    """Return two conditions prefixed by ``name``: only the query excluded, and its clades too."""
    return {
        f"{name}, as they are": runner.evaluate_cases(build_cases(queries, ["itself"])),
        f"{name}, open set": runner.evaluate_cases(build_cases(queries, OPEN_SET_LEVELS)),
    }


def _parse_options(argv: list[str]) -> argparse.Namespace:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--cache",
        type=Path,
        help="run the peers, on the reporting split, and keep their results here",
    )
    parser.add_argument(
        "--db", type=Path, help="a database of the reference, for the DSSIM ranking"
    )
    parser.add_argument("--split", choices=("reporting", "tuning"), default="reporting")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--queries", type=int, default=1500)
    parser.add_argument("--plot", type=Path, help="write the calibration plot here")
    parser.add_argument("--threads", type=int)
    return parser.parse_args(argv)


def main(argv: list[str]) -> None:
    options = _parse_options(argv)
    benchmark = Benchmark(options)
    results: dict[str, Sequence[CaseResult]] = {}
    for section in options.sections:
        if not (benchmark.tuning and section in REPORTING_ONLY):
            results.update(getattr(benchmark, f"run_{section}")())
    if results:
        print(format_error_table(results))
        print(format_confidence_table(results))
        open_sets = {
            name: select_without_species_call(case_results)
            for name, case_results in results.items()
            if "open set" in name
        }
        print(format_confidence_table(open_sets, "The same where no species was called"))
    if options.plot:
        plot_calibration(
            {name: results[name] for name in PLOTTED_CONDITIONS if name in results}, options.plot
        )
