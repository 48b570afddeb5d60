"""Run placer and its peers on the queries of the species benchmarks."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import placer
from placer.sequence.records import Genome
from scripts.benchmarks.accuracy.peers.naming import (
    Records,
    RowsByPeer,
    identify_with_megablast,
    identify_with_vsearch,
)
from scripts.benchmarks.evolved import write_build_inputs
from scripts.dataset import Record, group_by_data_set, load_records

MAX_QUERIES_PER_SPECIES = 6
FOLD_COUNT = 5


class Outcome(NamedTuple):
    """The answers of all tools to one query."""

    query: Record
    is_present: bool
    placement: placer.Placement
    answers: dict[str, list[str]]
    """The species that each tool gives."""

    @property
    def species(self) -> str | None:
        return self.query.get_name("species")


@dataclass
class SpeciesBenchmark:
    data_directory: Path
    cache_directory: Path
    temporary_directory: Path
    split: str
    db: Path | None
    threads: int | None

    @cached_property
    def reference(self) -> list[Record]:
        return load_records(self.data_directory)

    @cached_property
    def held_out_records(self) -> list[Record]:
        return load_records(self.data_directory, "specimens") + load_records(
            self.data_directory, "later"
        )

    @cached_property
    def barcode_sets(self) -> dict[str, list[Record]]:
        return group_by_data_set(load_records(self.data_directory, "barcodes"))

    def build_database(self, reference: Records) -> Path:
        """Return the directory of a new database of ``reference``, without a map."""
        directory = Path(mkdtemp(dir=self.temporary_directory))
        members = [
            Genome(record.id, record.sequence, record.organism, record.lineage)
            for record in reference
        ]
        fasta, _, labels = write_build_inputs(members, directory / "reference")
        placer.build_db(fasta, directory / "db", taxonomy=labels, no_map=True, threads=self.threads)
        return directory / "db"

    def place_queries(
        self, reference: Records, queries: Records, db: Path | None = None
    ) -> list[placer.Placement]:
        """Return the placements of ``queries`` in ``db``, or in a new database of ``reference``."""
        db = db or self.build_database(reference)
        genomes = [Genome(query.id, query.sequence) for query in queries]
        return list(placer.place(genomes, db, threads=self.threads))

    def select_queries(self, reference: Records, queries: Records) -> list[Record]:
        """Return the ``queries`` in this split whose species or genus is in ``reference``."""
        species, genera = (
            {record.get_name(rank) for record in reference} for rank in ("species", "genus")
        )
        return [
            query
            for query in queries
            if self.split in ("all", "tuning" if query.is_tuning else "reporting")
            and (query.get_name("species") in species or query.get_name("genus") in genera - {None})
        ]

    def run_tools(
        self,
        reference: Records,
        queries: Records,
        run_peers: Callable[[Path, Records, Records], RowsByPeer],
        db: Path | None = None,
    ) -> Iterator[Outcome]:
        """Yield the outcome of each selected query, from placer and from ``run_peers``."""
        if not (queries := self.select_queries(reference, queries)):
            return
        names = [record.get_name("species") for record in reference]
        present, rows = set(names), run_peers(self.cache_directory, reference, queries)
        for index, placement in enumerate(self.place_queries(reference, queries, db)):
            answers = {"placer": [match.species for match in placement.matches]}
            for peer, peer_rows in rows.items():
                answers[peer] = (
                    [name] if peer_rows[index] >= 0 and (name := names[peer_rows[index]]) else []
                )
            yield Outcome(
                queries[index], queries[index].get_name("species") in present, placement, answers
            )

    @cached_property
    def genome_outcomes(self) -> list[Outcome]:
        return list(
            self.run_tools(
                self.reference, select_genome_queries(self), identify_with_megablast, self.db
            )
        )

    @cached_property
    def barcode_outcomes(self) -> list[Outcome]:
        return [
            outcome
            for records in self.barcode_sets.values()
            for reference, queries in generate_folds(records)
            for outcome in self.run_tools(reference, queries, identify_with_vsearch)
        ]


def shuffle_by_species(records: Records) -> list[list[Record]]:
    """Return the evaluable ``records`` grouped by species, shuffled with a fixed seed."""
    species = defaultdict(list)
    for record in random.Random(0).sample(records, len(records)):
        if record.is_species_evaluable:
            species[record.get_name("species") or ""].append(record)
    return [species[name] for name in random.Random(0).sample(sorted(species), len(species))]


def select_genome_queries(benchmark: SpeciesBenchmark) -> list[Record]:
    return [
        query
        for individuals in shuffle_by_species(benchmark.held_out_records)
        for query in individuals[:MAX_QUERIES_PER_SPECIES]
    ]


def generate_folds(records: Records) -> Iterator[tuple[list[Record], list[Record]]]:
    """Yield (reference, queries), without a fifth of the species and individuals of the next fifth.

    Each species is thus queried once while missing and, if it has two records, once while present.
    """
    species = shuffle_by_species(records)
    for fold in range(FOLD_COUNT):
        missing, present = species[fold::FOLD_COUNT], species[(fold + 1) % FOLD_COUNT :: FOLD_COUNT]
        held_out = [
            individual
            for individuals in present
            for individual in individuals[
                : min(MAX_QUERIES_PER_SPECIES, (len(individuals) + 1) // 3)
            ]
        ]
        excluded = {*held_out, *(record for individuals in missing for record in individuals)}
        queries = held_out + [
            record for individuals in missing for record in individuals[:MAX_QUERIES_PER_SPECIES]
        ]
        yield [record for record in records if record not in excluded], queries


def weight_by_species(outcomes: Iterable[Outcome]) -> list[tuple[Outcome, float]]:
    """Return each outcome with a weight, such that each species sums to 1 in each data set."""
    keyed = [
        (outcome, (outcome.query.columns.get("dataset"), outcome.species)) for outcome in outcomes
    ]
    sizes = Counter(key for _, key in keyed)
    return [(outcome, 1 / sizes[key]) for outcome, key in keyed]
