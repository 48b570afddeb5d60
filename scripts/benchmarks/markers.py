"""Species calls on marker libraries, compared with all top hits at 99% and with SINTAX.

The terms are those of the species benchmark. An answer of over three species counts as none,
except in the rows of "placer, any list".
"""

import random
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import placer
from placer.sequence.records import Genome
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.accuracy.peers.naming import Records, identify_markers_with_vsearch
from scripts.benchmarks.species import (
    CONFIDENCE_BIN_EDGES,
    MAX_NAMES_PER_ANSWER,
    format_accuracy_table,
    format_novelty_table,
)
from scripts.benchmarks.species_outcomes import (
    Outcome,
    SpeciesBenchmark,
    generate_folds,
    shuffle_by_species,
    weight_by_species,
)
from scripts.benchmarks.usage import create_parser
from scripts.dataset import LIBRARY_TABLES, Record, group_by_data_set, load_records

MAX_QUERIES_PER_SPECIES = 4
PRESENT_FRACTIONS = (1 / 3, 9 / 10)
MIN_BIN_QUERIES = 100
LENGTH_CLASSES = {
    "60 to 150": ("12S_teleo", "12S_riaz"),
    "150 to 400": ("12S_mifish", "16S_berry", "cytb_minamoto", "COI_leray", "coi_diptera_short"),
    "full barcodes": ("coi_arthropods",),
}


def sample_species(records: Records, split: str, count: int) -> set[str | None]:
    """Return up to ``count`` random species of ``records`` in ``split``."""
    species = [group[0] for group in shuffle_by_species(records)]
    names = [
        entry.get_name("species") for entry in species if entry.is_tuning == (split == "tuning")
    ]
    return set(random.Random(1).sample(names, min(count, len(names))))


def limit_queries(queries: Records, species: set[str | None]) -> list[Record]:
    """Return up to MAX_QUERIES_PER_SPECIES of ``queries`` for each of ``species``."""
    groups = shuffle_by_species(
        [query for query in queries if query.get_name("species") in species]
    )
    return [query for group in groups for query in group[:MAX_QUERIES_PER_SPECIES]]


def compare_tools(
    benchmark: SpeciesBenchmark, records: Records, species: set[str | None]
) -> Iterator[Outcome]:
    """Yield each tool's answers for ``species``, with a fifth of ``records``' species hidden."""
    for reference, held_out in generate_folds(records):
        queries = benchmark.select_queries(reference, limit_queries(held_out, species))
        present = {record.get_name("species") for record in reference}
        peers = identify_markers_with_vsearch(benchmark.cache_directory, reference, queries)
        for index, placement in enumerate(benchmark.place_queries(reference, queries)):
            matches = [match.species for match in placement.matches]
            lists = {"placer": matches} | {name: lists[index] for name, lists in peers.items()}
            answers = {
                tool: names if len(names) <= MAX_NAMES_PER_ANSWER else []
                for tool, names in lists.items()
            }
            query = queries[index]
            is_present = query.get_name("species") in present
            yield Outcome(query, is_present, placement, answers | {"placer, any list": matches})


def place_in_subset(
    benchmark: SpeciesBenchmark, records: Records, species: set[str | None], fraction: float
) -> dict[bool, list[Outcome]]:
    """Return outcomes in a reference of ``fraction`` of the species, by use of a full checklist."""
    groups = shuffle_by_species(records)
    stored_count = round(fraction * len(groups))
    reference = [record for group in groups[:stored_count] for record in group[len(group) > 1 :]]
    held_out = [
        group[0] for index, group in enumerate(groups) if index >= stored_count or len(group) > 1
    ]
    queries = limit_queries(held_out, species)
    present = {record.get_name("species") for record in reference}
    db = benchmark.build_database(reference)
    checklist = {group[0].get_name("species") or "" for group in groups}
    genomes = [Genome(query.id, query.sequence) for query in queries]
    return {
        bool(names): [
            Outcome(query, query.get_name("species") in present, placement, {})
            for query, placement in zip(
                queries,
                placer.place(genomes, db, checklist=names, threads=benchmark.threads),
                strict=True,
            )
        ]
        for names in (None, checklist)
    }


def format_calibration_cells(outcomes: Iterable[Outcome], fraction: float) -> list[str]:
    """Return "stated, observed" for the best species in each bin of MIN_BIN_QUERIES or more.

    The queries of present species are weighted to ``fraction`` of all.
    """
    outcomes, calls = list(outcomes), []
    for is_present, prior in ((True, fraction), (False, 1 - fraction)):
        weighted = weight_by_species(entry for entry in outcomes if entry.is_present == is_present)
        calls += [
            (call.confidence, call.name == outcome.species, prior * weight / len(weighted))
            for outcome, weight in weighted
            for call in (*outcome.placement.lineage, *outcome.placement.uncalled)
            if call.rank == "species"
        ]
    cells = []
    for low, high in pairwise(CONFIDENCE_BIN_EDGES):
        in_bin = [entry for entry in calls if low < entry[0] <= high]
        total = sum(weight for *_, weight in in_bin)
        sums = (sum(entry[column] * entry[2] for entry in in_bin) for column in (0, 1))
        is_large = len(in_bin) >= MIN_BIN_QUERIES
        cells.append(", ".join(format_percent(part, total) for part in sums) if is_large else "–")
    return cells


def report_accuracy(
    benchmark: SpeciesBenchmark, libraries: dict[str, list[Record]], species_count: int
) -> Iterator[str]:
    groups = {
        name: list(
            compare_tools(
                benchmark, records, sample_species(records, benchmark.split, species_count)
            )
        )
        for name, records in libraries.items()
    }
    yield format_accuracy_table("Markers", groups)
    yield format_novelty_table(
        {
            label: [outcome for name in names for outcome in groups.get(name, ())]
            for label, names in LENGTH_CLASSES.items()
        }
    )


def report_calibration(
    benchmark: SpeciesBenchmark, libraries: dict[str, list[Record]], species_count: int
) -> Iterator[str]:
    rows = []
    for label, names in LENGTH_CLASSES.items():
        for fraction in PRESENT_FRACTIONS:
            runs = [
                place_in_subset(
                    benchmark,
                    records,
                    sample_species(records, benchmark.split, species_count),
                    fraction,
                )
                for name in names
                if (records := libraries.get(name))
            ]
            for has_checklist in (False, True):
                outcomes = (outcome for run in runs for outcome in run[has_checklist])
                cells = format_calibration_cells(outcomes, fraction)
                rows.append([label, f"{fraction:.0%}", "yes" if has_checklist else "no", *cells])
    bins = [f"{low} to {high}" for low, high in pairwise(CONFIDENCE_BIN_EDGES)]
    header = ["bases", "species stored", "checklist", *bins]
    yield format_table("Species confidence: stated, observed, %", header, rows)


def main(argv: list[str]) -> None:
    sections = {"accuracy": report_accuracy, "calibration": report_calibration}
    parser = create_parser(__doc__)
    parser.add_argument("--split", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--species", type=int, default=600, help="the most queried in a library")
    parser.add_argument("--cache", type=Path, help="a directory that caches vsearch's results")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args(argv)
    libraries = group_by_data_set(
        [record for name in LIBRARY_TABLES for record in load_records(args.data, name)]
    )
    with TemporaryDirectory() as name:
        directory = Path(name)
        benchmark = SpeciesBenchmark(
            args.data, args.cache or directory, directory, args.split, None, args.threads
        )
        for section in args.only:
            print(*sections[section](benchmark, libraries, args.species), sep="\n", flush=True)
