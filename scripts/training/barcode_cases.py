"""Training queries of novel species and bycatch against real barcode libraries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scripts.dataset import LIBRARY_TABLES, Record, group_by_data_set, simulate_bycatch
from scripts.training.cases import (
    Random,
    RecordSets,
    TrainingCase,
    TrainingReference,
    group_by_species,
    sample_items,
    sample_log_uniform,
    select_one_per_species,
)

MAX_RECORDS_PER_SPECIES = 6
"""Further records add time, but little that matters above the species."""
QUERIES_PER_SPECIES = 5
MAX_QUERIES_PER_LIBRARY = 9000
"""Half of the queries meet the whole library, and the others a random subset of it."""
SUBSET_QUERY_COUNT = 150
FRAGMENT_PROBABILITY = 0.3
BYCATCH_GENOME_COUNT, SUBSET_BYCATCH_GENOME_COUNT = 300, 20
"""Genomes from which the marker is cut as bycatch, for a whole library and for each subset."""
LINEAGE_LIBRARY_COUNT = 90
"""Libraries of a few large genera whose haplotypes mostly lack a species, like MalAvi."""


def generate_barcode_cases(data: RecordSets) -> Iterator[TrainingCase]:
    """Yield tuning queries against each real library, subsets of it, and its largest genera."""
    rng = np.random.default_rng(2)
    libraries = [
        _limit_records_per_species(library, rng)
        for name in ("barcodes", *LIBRARY_TABLES)
        for library in group_by_data_set(data[name]).values()
        if any(map(_is_eligible, library))
    ]
    genomes = list(filter(_is_eligible, data["reference"]))
    for library in libraries:
        species = select_one_per_species(sample_items(library, len(library), rng))
        queries = list(filter(_is_eligible, species)) * QUERIES_PER_SPECIES
        queries = sample_items(queries, MAX_QUERIES_PER_LIBRARY, rng)
        kind, whole_count = library[0].columns["dataset"], len(queries) // 2
        reference = TrainingReference(library)
        yield from reference.generate_holdout_cases(
            kind, queries[:whole_count], FRAGMENT_PROBABILITY, rng
        )
        yield from _generate_bycatch_cases(
            reference, sample_items(genomes, BYCATCH_GENOME_COUNT, rng)
        )
        for start in range(whole_count, len(queries), SUBSET_QUERY_COUNT):
            reference = TrainingReference(_sample_subset(library, rng), rng.random() < 0.15)
            yield from reference.generate_holdout_cases(
                "subset", queries[start : start + SUBSET_QUERY_COUNT], FRAGMENT_PROBABILITY, rng
            )
            yield from _generate_bycatch_cases(
                reference, sample_items(genomes, SUBSET_BYCATCH_GENOME_COUNT, rng)
            )
    sizes = np.sqrt([sum(map(_is_eligible, library)) for library in libraries])
    for index in rng.choice(len(libraries), LINEAGE_LIBRARY_COUNT, p=sizes / sizes.sum()):
        haplotypes = _sample_lineage_library(libraries[index], rng)
        yield from TrainingReference(haplotypes).generate_holdout_cases(
            "lineages", sample_items(haplotypes, 60, rng), FRAGMENT_PROBABILITY, rng
        )


def _generate_bycatch_cases(
    reference: TrainingReference, genomes: Sequence[Record]
) -> Iterator[TrainingCase]:
    """Yield the marker of ``reference``, cut from those ``genomes`` whose family it lacks."""
    for record in simulate_bycatch(reference.records, genomes):
        yield reference.make_case("bycatch", record, record.sequence, None)


def _is_eligible(record: Record) -> bool:
    return record.is_tuning and record.is_species_evaluable


def _limit_records_per_species(library: Sequence[Record], rng: Random) -> list[Record]:
    """Return ``library`` with at most MAX_RECORDS_PER_SPECIES records of each named species."""
    return [
        record
        for name, records in group_by_species(library).items()
        for record in (sample_items(records, MAX_RECORDS_PER_SPECIES, rng) if name else records)
    ]


def _sample_subset(library: Sequence[Record], rng: Random) -> list[Record]:
    """Return a random fraction of the species of ``library``, sometimes of one order only."""
    if rng.random() < 0.2:
        order = library[int(rng.integers(len(library)))].get_name("order")
        library = [record for record in library if record.get_name("order") == order]
    species = list(group_by_species(library).values())
    count = max(10, int(len(species) * sample_log_uniform(0.05, 0.8, rng)))
    return [record for records in sample_items(species, count, rng) for record in records]


def _sample_lineage_library(library: Sequence[Record], rng: Random) -> list[Record]:
    """Return the distinct haplotypes of a few related genera, most of them without a species."""
    eligible = list(filter(_is_eligible, library))
    rank = str(rng.choice(["family", "order"]))
    clade = eligible[rng.integers(len(eligible))].get_name(rank)
    members = [record for record in eligible if record.get_name(rank) == clade]
    sizes = Counter(record.get_name("genus") for record in members)
    genera = {genus for genus, _ in sizes.most_common(int(rng.integers(2, 10)))}
    haplotypes = {
        record.sequence: record for record in members if record.get_name("genus") in genera
    }
    return [
        record if rng.random() < 0.1 else replace(record, lineage=record.lineage[:-1])
        for record in haplotypes.values()
    ]
