"""Calls, confidence and novelty above the species, by query length, through the command line.

Each library loses a random third of its species, as a survey misses them, and then a tenth of its
remaining genera. Each reporting-split species gives one query. If the species remains, the query's
own record is removed.
"""

import json
import os
import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from placer.sequence.records import RANKS
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.usage import PLACER, create_parser
from scripts.dataset import Record, group_by_data_set, load_records

LIBRARIES = {
    "arthropods": ("coi_arthropods", "coi_arthropods", (None, (150, 400), (60, 150))),
    "flies": ("coi_diptera_short", "coi_diptera_short", (None,)),
    "fish 12S": ("fish_markers", "12S_mifish", (None, (60, 150))),
    "MalAvi": ("barcodes", "malavi", (None,)),
    "genomes": ("reference", None, (None, (600, 700))),
}
"""The record set, the data set within it, and the query lengths in bases (None: whole records)."""
GRADED_RANKS = ("order", "family", "genus")
HIDDEN_SPECIES_FRACTION, HIDDEN_GENUS_FRACTION, HIDDEN_LINEAGE_FRACTION = 1 / 3, 0.1, 0.1
CONFIDENCE_BIN_EDGES = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99)
MIN_BIN_SIZE = 100
_NOVELTY_CLAIM = re.compile(r"ooks like a new (order|family|genus)")


class Answer(NamedTuple):
    """One tool's result for a query."""

    guesses: dict[str, tuple[str, float]]
    """By rank: the most probable taxon, and its confidence."""
    called_ranks: frozenset[str] = frozenset()
    novel_rank: str | None = None


class Trial(NamedTuple):
    """The answers of one ``tool`` to the queries of one ``condition``."""

    condition: str
    tool: str
    pairs: list[tuple[Record, Answer]]
    known_taxa: frozenset[tuple[str | None, str]]
    """The (rank, name) of each taxon in the reference."""

    def is_known(self, query: Record, rank: str) -> bool:
        """Return whether the reference has the taxon of ``query`` at ``rank``."""
        return (rank, query.get_name(rank)) in self.known_taxa


def split_library(records: Sequence[Record], is_tuning: bool) -> tuple[list[Record], list[Record]]:
    """Return the reference and the shuffled queries that the module docstring describes."""
    rng = random.Random(0)
    records = [record for record in records if record.is_evaluable]
    rng.shuffle(records)
    if all(record.is_haemosporidian for record in records):  # most lineages have no species
        count = int(HIDDEN_LINEAGE_FRACTION * len(records))
        return records[count:], records[:count]
    hidden = {
        name
        for rank, fraction in (
            ("species", HIDDEN_SPECIES_FRACTION),
            ("genus", HIDDEN_GENUS_FRACTION),
        )
        for name in sorted({record.get_name(rank) or "" for record in records})
        if name and rng.random() < fraction
    }
    reference = [record for record in records if hidden.isdisjoint(t.name for t in record.lineage)]
    first_ids = {record.get_name("species"): record.id for record in reversed(reference)}
    queries = {
        record.get_name("species"): record
        for record in records
        if record.is_species_evaluable
        and record.is_tuning == is_tuning
        and record.id != first_ids.get(record.get_name("species"))
    }
    query_ids = {query.id for query in queries.values()}
    reference = [record for record in reference if record.id not in query_ids]
    return reference, rng.sample(list(queries.values()), len(queries))


def cut_fragment(query: Record, length_range: tuple[int, int] | None) -> Record:
    """Return a seeded segment of ``query`` with a length in ``length_range``, or all of it."""
    if length_range is None:
        return query
    rng = random.Random(query.id)
    length = min(rng.randint(*length_range), len(query.sequence))
    start = rng.randint(0, len(query.sequence) - length)
    return replace(query, sequence=query.sequence[start : start + length])


def write_records(path: Path, records: Sequence[Record]) -> Path:
    """Write ``records`` as FASTA to ``path``, and their taxa beside it. The ids are the indices."""
    path.write_bytes(b"".join(b">r%d\n%s\n" % (i, r.sequence) for i, r in enumerate(records)))
    rows = [
        [f"r{index}", *(record.get_name(rank) or "" for rank in RANKS)]
        for index, record in enumerate(records)
    ]
    lines = ("\t".join(row) + "\n" for row in [["id", *RANKS], *rows])
    path.with_suffix(".tsv").write_text("".join(lines), "utf-8")
    return path


def run_placer(source_directory: Path, *arguments: object) -> str:
    """Return the standard output of the placer in ``source_directory``, run on one thread."""
    command = [*PLACER, *map(str, arguments), "--threads", "1"]
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    return subprocess.check_output(command, cwd=source_directory, env=environment, text=True)


def parse_answer(result: dict) -> Answer:
    """Return the answer in one element of the ``results`` of placer's JSON output."""
    calls = [*result["lineage"], *result["uncalled"]]
    claim = _NOVELTY_CLAIM.search(result["verdict"])  # the last release has no `novel` key
    return Answer(
        {call["rank"]: (call["name"], call["confidence"]) for call in calls},
        frozenset(call["rank"] for call in result["lineage"]),
        claim[1] if claim else None,
    )


def find_top_hits(
    reference_path: Path, query_path: Path, reference: Sequence[Record], query_count: int
) -> list[Answer]:
    """Return the lineage of each query's top hit by vsearch's global identity."""
    output = subprocess.check_output(
        [
            *("vsearch", "--usearch_global", query_path, "--db", reference_path, "--id", "0.6"),
            *("--maxaccepts", "16", "--maxhits", "1", "--threads", "1", "--quiet"),
            *("--userfields", "query+target", "--userout", "/dev/stdout"),
        ],
        text=True,
    )
    answers = [Answer({})] * query_count
    for query_id, target_id in map(str.split, output.splitlines()):
        lineage = reference[int(target_id[1:])].lineage
        answers[int(query_id[1:])] = Answer({rank or "": (name, 1.0) for rank, name in lineage})
    return answers


def run_library(
    name: str, data: Path, work: Path, tools: dict[str, Path], max_queries: int, is_tuning: bool
) -> Iterator[Trial]:
    """Yield a trial for each query length of the library ``name``, and each of ``tools``.

    ``tools`` maps names to source directories. Databases and results in ``work`` are reused.
    """
    record_set, data_set, length_ranges = LIBRARIES[name]
    records = load_records(data, record_set)
    library = group_by_data_set(records)[data_set] if data_set else records
    reference, queries = split_library(library, is_tuning)
    known_taxa = frozenset(taxon for record in reference for taxon in record.lineage)
    directory = work / name
    directory.mkdir(parents=True, exist_ok=True)
    reference_path = write_records(directory / "reference.fasta", reference)
    for length_range in length_ranges:
        label = "{} to {}".format(*length_range) if length_range else "whole"
        fragments = [cut_fragment(query, length_range) for query in queries[:max_queries]]
        query_path = write_records(directory / f"{label}.fasta", fragments)
        for tool, source in tools.items():
            database, output = directory / tool, directory / f"{tool} {label}.json"
            if not database.exists():
                taxonomy = "--taxonomy", reference_path.with_suffix(".tsv")
                run_placer(
                    source, "build-db", reference_path, *taxonomy, "--db", database, "--no-map"
                )
            if not output.exists():
                text = run_placer(source, "place", query_path, "--db", database, "--format", "json")
                output.write_text(text, "utf-8")
            answers = map(parse_answer, json.loads(output.read_bytes())["results"])
            yield Trial(
                f"{name}, {label}", tool, [*zip(fragments, answers, strict=True)], known_taxa
            )
        if name == "arthropods":
            hits = find_top_hits(reference_path, query_path, reference, len(fragments))
            yield Trial(
                f"{name}, {label}", "vsearch", [*zip(fragments, hits, strict=True)], known_taxa
            )


def summarize_guesses(trial: Trial) -> list[str]:
    """Return the best guess's error at genus for a missing species, and at family for a genus."""
    cells = []
    for rank, missing_rank in (("genus", "species"), ("family", "genus")):
        errors = [
            answer.guesses.get(rank, ("",))[0] != query.get_name(rank)
            for query, answer in trial.pairs
            if trial.is_known(query, rank) and not trial.is_known(query, missing_rank)
        ]
        cells.append(f"{format_percent(sum(errors), len(errors))} ({len(errors)})")
    return cells


def summarize_calls(trial: Trial) -> list[str]:
    """Return, at family and genus, the knowable taxa called and the calls that are wrong."""
    cells = []
    for rank in ("family", "genus"):
        known_count = sum(trial.is_known(query, rank) for query, _ in trial.pairs)
        grades = [
            answer.guesses[rank][0] == query.get_name(rank)
            for query, answer in trial.pairs
            if rank in answer.called_ranks and query.get_name(rank)
        ]
        cells += [
            format_percent(sum(grades), known_count),
            format_percent(grades.count(False), len(grades)),
        ]
    return cells


def summarize_novelty(trial: Trial) -> list[str]:
    """Return the claims of a new taxon, how many are true, and the missing genera that get one."""
    claims = [
        (not trial.is_known(query, answer.novel_rank), trial.is_known(query, "genus"))
        for query, answer in trial.pairs
        if answer.novel_rank
    ]
    missing_count = sum(not trial.is_known(query, "genus") for query, _ in trial.pairs)
    return [
        str(len(claims)),
        format_percent(sum(is_true for is_true, _ in claims), len(claims)),
        format_percent(sum(not has_genus for _, has_genus in claims), missing_count),
    ]


def summarize_calibration(trial: Trial) -> list[str]:
    """Return, for each rank, the largest stated less observed rate of any bin, in points."""
    cells = []
    for rank in GRADED_RANKS:
        outcomes = [
            (answer.guesses[rank][1], answer.guesses[rank][0] == query.get_name(rank))
            for query, answer in trial.pairs
            if rank in answer.guesses and query.get_name(rank)
        ]
        stated, observed = np.reshape(outcomes, (-1, 2)).T
        bins = np.digitize(stated, CONFIDENCE_BIN_EDGES)
        gaps = [
            100 * (stated - observed)[bins == index].mean()
            for index in np.flatnonzero(np.bincount(bins) >= MIN_BIN_SIZE)
        ]
        cells.append(f"{max(gaps, key=abs):+.1f}" if gaps else "–")
    return cells


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("work", type=Path, help="a directory for databases and cached results")
    parser.add_argument("--baseline", type=Path, help="the source directory of another version")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--queries", type=int, default=2500, help="the maximum for each library")
    parser.add_argument("--split", choices=("reporting", "tuning"), default="reporting")
    options = parser.parse_args(argv)
    tools = {"placer": Path(__file__).parents[2]}
    tools |= {"baseline": options.baseline.resolve()} if options.baseline else {}
    settings = options.work.resolve() / options.split, tools, options.queries
    trials = [
        trial
        for name in options.libraries
        for trial in run_library(name, options.data, *settings, options.split == "tuning")
    ]
    for title, summarize, columns in (
        ("Best guess wrong, % (cases)", summarize_guesses, ("genus", "family")),
        ("Default calls, %", summarize_calls, ("families", "wrong", "genera", "wrong")),
        ("Novelty", summarize_novelty, ("claims", "true, %", "missing genera claimed, %")),
        ("Worst confidence bin, stated less observed", summarize_calibration, GRADED_RANKS),
    ):
        rows = [
            [trial.condition, trial.tool, *summarize(trial)]
            for trial in trials
            if trial.tool in tools or summarize is summarize_guesses
        ]
        print(format_table(title, ["queries", "tool", *columns], rows))
