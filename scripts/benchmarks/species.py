"""How often placer names the species, compared with megablast and vsearch.

Species are weighted equally. Named: the answer to a query of a present species includes it, among
at most three. Wrong: the answer omits it. Over-called: a query of a missing species, whose genus
is present, gets any species. The two splits share no family.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import placer
from placer.io.lineages import get_name_at_rank
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.species_outcomes import (
    FOLD_COUNT,
    Outcome,
    SpeciesBenchmark,
    weight_by_species,
)
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record

MAX_NAMES_PER_ANSWER = 3
CONFIDENCE_BIN_EDGES = (0, 0.5, 0.7, 0.85, 0.95, 1)
PUBLISHED_ACCURACY = {
    "cypraeidae": 94.3,
    "drosophila": 98.3,
    "bats": 100.0,
    "fishes": 97.3,
    "birds": 98.4,
}
"""The best of Weitschek, Fiscon and Felici 2014 (BioData Mining 7:4, table 5)."""
EXAMPLE_ACCESSION = "NC_012423"


def format_accuracy_table(title: str, groups: dict[str, list[Outcome]]) -> str:
    """Return a Markdown table of each tool's accuracy on each of ``groups``."""
    rows = []
    for label, outcomes in groups.items():
        present, missing = (
            weight_by_species(outcome for outcome in outcomes if outcome.is_present == is_present)
            for is_present in (True, False)
        )
        present_count, missing_count = (
            round(sum(weight for _, weight in weighted)) for weighted in (present, missing)
        )
        for tool in outcomes[0].answers if outcomes else ():
            answers = [
                (outcome.species in outcome.answers[tool], len(outcome.answers[tool]), weight)
                for outcome, weight in present
            ]
            named = sum(
                weight
                for is_correct, size, weight in answers
                if is_correct and size <= MAX_NAMES_PER_ANSWER
            )
            alone = sum(weight for is_correct, size, weight in answers if is_correct and size == 1)
            wrong = sum(weight for is_correct, size, weight in answers if size and not is_correct)
            over_called = sum(weight for outcome, weight in missing if outcome.answers[tool])
            percentages = [format_percent(part, present_count) for part in (named, alone, wrong)]
            row_label = f"{label} ({present_count}, {missing_count})" if tool == "placer" else ""
            rows.append([row_label, tool, *percentages, format_percent(over_called, missing_count)])
    header = [
        "queries (species present, missing)",
        "tool",
        "named",
        "alone",
        "wrong",
        "over-called",
    ]
    return format_table(f"{title}, %", header, rows)


def format_calibration_table(
    title: str, outcomes: Sequence[Outcome], present_fraction: float
) -> str:
    """Return a table of stated against observed confidence, reweighted to ``present_fraction``."""
    stated = []
    for present, prior in ((True, present_fraction), (False, 1 - present_fraction)):
        weighted = weight_by_species(
            outcome for outcome in outcomes if outcome.is_present == present
        )
        total = sum(weight for _, weight in weighted)
        stated += [
            (
                match.confidence,
                match.species == outcome.species,
                prior * weight / total,
                outcome.species,
            )
            for outcome, weight in weighted
            for match in outcome.placement.matches
        ]
    rows = []
    for low, high in (*pairwise(CONFIDENCE_BIN_EDGES), (0, 1)):
        in_bin = [entry for entry in stated if low < entry[0] <= high]
        total = sum(weight for _, _, weight, _ in in_bin)
        expected = sum(confidence * weight for confidence, _, weight, _ in in_bin)
        observed = sum(is_correct * weight for _, is_correct, weight, _ in in_bin)
        species = len({name for *_, name in in_bin})
        rows.append(
            [
                f"{low} to {high}",
                species,
                format_percent(expected, total),
                format_percent(observed, total),
            ]
        )
    title = f"{title}: confidence where {present_fraction:.0%} of queries are of a present species"
    return format_table(title, ["confidence", "species", "stated, %", "observed, %"], rows)


def format_novelty_table(groups: dict[str, list[Outcome]]) -> str:
    """Return a table of how often missing and present species are said to be new species."""
    rows = []
    for label, outcomes in groups.items():
        cells = []
        for is_present in (False, True):
            weighted = weight_by_species(
                entry for entry in outcomes if entry.is_present == is_present
            )
            claimed = sum(
                weight
                for outcome, weight in weighted
                if (novel := outcome.placement.novel) and novel.rank == "species"
            )
            cells.append(format_percent(claimed, sum(weight for _, weight in weighted)))
        rows.append([label, *cells])
    header = ["queries", "of missing species", "of present species"]
    return format_table("Claims of a new species, %", header, rows)


def format_genus_table(title: str, outcomes: Sequence[Outcome]) -> str:
    """Return a table of genus accuracy for queries within 99% identity of their species."""

    def is_close(outcome: Outcome) -> bool:
        conspecifics = [
            neighbour
            for neighbour in outcome.placement.neighbours
            if get_name_at_rank(neighbour.lineage, "species") == outcome.species
        ]
        return any((neighbour.identity or 0) >= 99 for neighbour in conspecifics)

    totals: dict[str, float] = dict.fromkeys(("right", "wrong", "none"), 0)
    for outcome, weight in weight_by_species(
        outcome for outcome in outcomes if is_close(outcome) and outcome.query.get_name("genus")
    ):
        called = get_called_genus(outcome.placement)
        totals[
            ("wrong", "right")[called == outcome.query.get_name("genus")] if called else "none"
        ] += weight
    total = sum(totals.values())
    row = [round(total), *(format_percent(subtotal, total) for subtotal in totals.values())]
    return format_table(
        f"{title}: the genus at 99% to their own species, %", ["species", *totals], [row]
    )


def get_called_genus(placement: placer.Placement) -> str | None:
    return next((call.name for call in placement.lineage if call.rank == "genus"), None)


def report_genomes(benchmark: SpeciesBenchmark) -> Iterator[str]:
    def get_source(record: Record) -> str:
        return record.columns.get("source_repo", "later")

    outcomes, tuning_sources = (
        benchmark.genome_outcomes,
        {get_source(record) for record in benchmark.held_out_records if record.is_tuning},
    )
    independent = [
        outcome for outcome in outcomes if get_source(outcome.query) not in tuning_sources
    ]
    yield format_accuracy_table(
        "Genomes", {"all": outcomes, "from sources without a tuning record": independent}
    )
    yield format_genus_table("Genomes", outcomes)
    is_present, weights = zip(
        *((entry.is_present, weight) for entry, weight in weight_by_species(outcomes)), strict=True
    )
    present_fraction = fmean(is_present, weights)
    yield format_calibration_table("Genomes", outcomes, present_fraction)
    yield format_novelty_table({"genomes": outcomes})


def report_barcodes(benchmark: SpeciesBenchmark) -> Iterator[str]:
    outcomes = benchmark.barcode_outcomes
    sets = {
        name: [outcome for outcome in outcomes if outcome.query.columns["dataset"] == name]
        for name in benchmark.barcode_sets
    }
    yield format_accuracy_table("Barcodes", {"pooled": outcomes, **sets})
    yield format_genus_table("Barcodes", outcomes)
    yield format_calibration_table("Barcodes", outcomes, 1 - 1 / FOLD_COUNT)
    yield format_novelty_table({"barcodes": outcomes})


def report_weitschek(benchmark: SpeciesBenchmark) -> Iterator[str]:
    rows = []
    for name, records in benchmark.barcode_sets.items():
        if (short_name := name.removeprefix("weitschek_")) != name:
            train, test = (
                [record for record in records if record.columns["split"] == split]
                for split in ("train", "test")
            )
            organisms = {record.id: record.organism for record in train}
            correct_count = sum(
                organisms[nearest.accession] == query.organism
                for query, placement in zip(test, benchmark.place_queries(train, test), strict=True)
                for nearest in placement.neighbours[:1]
            )
            figures = f"{correct_count} of {len(test)}", format_percent(correct_count, len(test))
            rows.append([short_name, *figures, PUBLISHED_ACCURACY[short_name]])
    header = ["set", "nearest is right", "%", "best published, %"]
    yield format_table("The splits of Weitschek et al.", header, rows)


def report_malavi(benchmark: SpeciesBenchmark) -> Iterator[str]:
    lineages = benchmark.barcode_sets["malavi"]
    placements = benchmark.place_queries(lineages, lineages)
    first_count = sum(
        neighbour.accession == placement.query
        for placement in placements
        for neighbour in placement.neighbours[:1]
    )
    identical_count = sum(placement.query in placement.identical_to for placement in placements)
    verdict_count = sum(placement.query in placement.verdict for placement in placements)
    header = ["lineages", "first neighbour", "in `identical_to`", "in the verdict"]
    yield format_table(
        "Each MalAvi lineage as itself",
        header,
        [[len(lineages), first_count, identical_count, verdict_count]],
    )


def report_showcase(benchmark: SpeciesBenchmark) -> Iterator[str]:
    query = next(record for record in benchmark.reference if record.accession == EXAMPLE_ACCESSION)
    others = [
        record
        for record in benchmark.reference
        if record.is_haemosporidian and record.canonical_accession != query.canonical_accession
    ]
    rows = []
    for name, reference in {
        "genomes": others,
        "and MalAvi": others + benchmark.barcode_sets["malavi"],
    }.items():
        [placement] = benchmark.place_queries(reference, [query])
        nearest = [
            f"{neighbour.accession} {neighbour.organism}, {neighbour.identity}%"
            for neighbour in placement.neighbours[:2]
        ]
        rows.append(
            [name, get_called_genus(placement) or "–", "; ".join(nearest), placement.verdict]
        )
    yield format_table(query.organism, ["haemosporidians", "genus", "nearest", "verdict"], rows)


def main(argv: list[str]) -> None:
    sections = {
        function.__name__.removeprefix("report_"): function
        for function in (
            report_genomes,
            report_barcodes,
            report_weitschek,
            report_malavi,
            report_showcase,
        )
    }
    parser = create_parser(__doc__)
    parser.add_argument("--split", choices=("tuning", "reporting", "all"), default="reporting")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument(
        "--cache", type=Path, help="a directory that caches the other tools' results"
    )
    parser.add_argument("--db", type=Path, help="a database of the reference, to avoid building it")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--verdicts", type=Path, help="a file for each query's answers")
    args = parser.parse_args(argv)
    with TemporaryDirectory() as temporary_directory:
        cache = args.cache or Path(temporary_directory)
        benchmark = SpeciesBenchmark(
            args.data, cache, Path(temporary_directory), args.split, args.db, args.threads
        )
        split_sections = [name for name in args.only if name in ("genomes", "barcodes")]
        for name in (
            split_sections if args.split == "tuning" else args.only
        ):  # the rest is for reporting
            print(*sections[name](benchmark), "", sep="\n", end="", flush=True)
        if args.verdicts:
            outcomes = [
                outcome
                for name in split_sections
                for outcome in getattr(benchmark, f"{name.removesuffix('s')}_outcomes")
            ]
            args.verdicts.write_text("".join(map(_format_outcome, outcomes)))


def _format_outcome(outcome: Outcome) -> str:
    answers = [" or ".join(names) for names in outcome.answers.values()]
    confidence = round(sum(match.confidence for match in outcome.placement.matches), 2)
    state = "present" if outcome.is_present else "missing"
    cells = (
        outcome.query.id,
        outcome.species,
        state,
        confidence,
        *answers,
        outcome.placement.verdict,
    )
    return "\t".join(map(str, cells)) + "\n"
