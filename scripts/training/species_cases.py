"""Real individuals of the tuning split, as queries whose species is present or missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from placer.classify.classifier import Classifier
from placer.classify.species import Checklist
from placer.io.limits import MIN_SEQUENCE_BASES
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences, build_exclusions
from placer.sequence.records import Taxon
from placer.taxonomy.tree import SPECIES
from scripts.dataset import Record, build_classifier, group_by_data_set
from scripts.training.cases import TrainingReference, group_by_species

type Random = np.random.Generator

PRESENT_FRACTION_RANGE = (0.3, 0.95)
"""The fractions of a library's species that its simulated references hold."""
GENOME_PRESENT_FRACTION = 1 / 3
"""The weight of genome queries whose species is present, among those whose genus is."""
UNLISTED_PROBABILITY = 0.05
"""The probability that a simulated checklist omits a species that the reference lacks."""
SPECIES_PER_LIBRARY, DRAW_COUNT_RANGE = 6000, (2, 10)
"""A library is drawn until about this many species were queried, within these counts of draws."""
QUERIES_PER_SPECIES = 2
"""In one draw of a library."""
GENOME_QUERIES_PER_SPECIES = 6
SINGLE_RECORD_PROBABILITY = {"barcode": 0.2, "genome": 0.7}
"""The probability that a simulated reference holds one record of a species, as RefSeq does."""
FRAGMENT_PROBABILITY = 0.2
"""The probability that a barcode query is cut to a random segment."""
MAX_FRAGMENT_BASES, MAX_QUERY_BASES = 13_000, 100_000
MISLABEL_PROBABILITY = 0.05
"""The probability that a species with several records gets a mislabelled duplicate."""


class SpeciesCase(NamedTuple):
    """A query ``sequence`` cut from ``record``, and the reference to classify it against."""

    source: str
    """The name of the data set."""
    record: Record
    sequence: bytes
    classifier: Classifier
    excluded: ExcludedReferences
    is_present: bool
    weight: float
    """The weights of one species add up to about 1 in each data set."""
    checklist: Checklist | None = None


def group_tuning_species(records: Sequence[Record]) -> list[list[Record]]:
    """Return the tuning ``records`` that name a species, grouped by it."""
    eligible = [record for record in records if record.is_tuning and record.is_species_evaluable]
    return list(group_by_species(eligible).values())


def generate_library_cases(barcodes: Sequence[Record], rng: Random) -> Iterator[SpeciesCase]:
    """Yield queries against references that hold a random part of each data set in ``barcodes``."""
    for source, records in group_by_data_set(barcodes).items():
        if not (species := group_tuning_species(records)):
            continue
        draw_count = int(np.clip(SPECIES_PER_LIBRARY // len(species), *DRAW_COUNT_RANGE))
        quantiles = (np.arange(draw_count) + 0.5) / draw_count
        for fraction in np.interp(quantiles, (0, 1), PRESENT_FRACTION_RANGE).tolist():
            reference, present, missing = _draw_reference(species, fraction, rng)
            classifier = _build_uncalibrated(reference)
            listed = [group[0] for group in missing if rng.random() > UNLISTED_PROBABILITY]
            names = (record.get_name("species") or "" for record in (*reference, *listed))
            checklist = Checklist(names, classifier.tree)
            for groups, prior in ((present, fraction), (missing, 1 - fraction)):
                for individuals in groups:
                    weight = prior * len(species) / len(groups) / len(individuals) / draw_count
                    for record in individuals:
                        sequence = record.sequence
                        if rng.random() < FRAGMENT_PROBABILITY:
                            sequence = _sample_fragment(sequence, rng)
                        labels = groups is present, weight, checklist
                        yield SpeciesCase(
                            source, record, sequence, classifier, NO_EXCLUSIONS, *labels
                        )


def _draw_reference(
    species: list[list[Record]], fraction: float, rng: Random
) -> tuple[list[Record], list[list[Record]], list[list[Record]]]:
    """Return a reference of ``fraction`` of ``species``, and its present and missing queries."""
    reference, present, missing = [], [], []
    for records in species:
        individuals = [records[index] for index in rng.permutation(len(records))]
        if rng.random() > fraction:
            missing.append(individuals[:QUERIES_PER_SPECIES])
            continue
        if query_count := min(QUERIES_PER_SPECIES, (len(individuals) + 1) // 3):
            present.append(individuals[:query_count])
        stored = individuals[query_count:]
        if rng.random() < SINGLE_RECORD_PROBABILITY["barcode"]:
            stored = stored[:1]
        if len(stored) > 2 and rng.random() < MISLABEL_PROBABILITY:
            stored.append(_mislabel_record(stored[0], species[rng.integers(len(species))][0], rng))
        reference += stored
    return reference, present, missing


def _mislabel_record(record: Record, other: Record, rng: Random) -> Record:
    """Return ``record`` under a synonym or the lineage of ``other``, as in uncurated libraries."""
    synonym = (*record.lineage[:-1], Taxon("species", f"{record.get_name('species')}ella"))
    return replace(record, lineage=synonym if rng.random() < 0.5 else other.lineage)


def generate_genome_cases(genomes: Sequence[Record], rng: Random) -> Iterator[SpeciesCase]:
    """Yield whole and partial ``genomes``, each with its own record or its species excluded.

    The species are those with several individuals, and their congeners.
    """
    species = group_tuning_species(genomes)
    resampled = [individuals for individuals in species if len(individuals) > 1]
    genera = {individuals[0].get_name("genus") for individuals in resampled}
    families = {individuals[0].get_name("family") for individuals in resampled}
    species = [group for group in species if group[0].get_name("family") in families]
    records = [record for individuals in species for record in individuals]
    classifier, row_by_record = _build_uncalibrated(records), {r: i for i, r in enumerate(records)}
    queried = [group for group in species if group[0].get_name("genus") in genera]
    for individuals in queried:
        rows = [row_by_record[record] for record in individuals]
        for is_present in (False, True)[: len(rows)]:
            count = GENOME_QUERIES_PER_SPECIES if is_present else 1
            weight = GENOME_PRESENT_FRACTION
            if not is_present:
                weight = (1 - GENOME_PRESENT_FRACTION) * len(resampled) / len(queried)
            for row in np.resize(rng.permutation(rows), count).tolist():
                others = rng.permutation([other for other in rows if other != row]).tolist()
                is_single = rng.random() < SINGLE_RECORD_PROBABILITY["genome"]
                stored = others[: 1 if is_single else None] if is_present else []
                excluded = build_exclusions(
                    classifier.clusters, classifier.tree, {*rows} - {*stored}
                )
                genome = records[row].sequence[:MAX_QUERY_BASES]
                fragments = [_sample_fragment(genome, rng) for _ in range(4)]
                for source, sequences in (("genomes", [genome]), ("fragments", fragments)):
                    labels = is_present, weight / count / len(sequences)
                    for sequence in sequences:
                        yield SpeciesCase(
                            source, records[row], sequence, classifier, excluded, *labels
                        )


def generate_refseq_cases(
    reference: Sequence[Record], held_out: Sequence[Record], rng: Random
) -> Iterator[SpeciesCase]:
    """Yield whole genomes whose genus is in ``reference``, as queries against all of it.

    They are the ``held_out`` genomes, and the reference's own with their species excluded. These
    two kinds have equal parts of the weight of missing species.
    """
    full = TrainingReference(reference)
    present: list[list[Record]] = []
    missing: list[list[Record]] = []
    excluded = []
    for individuals in group_tuning_species(held_out):
        if congeners := full.species_by_genus[individuals[0].get_name("genus")]:
            is_present = individuals[0].get_name("species") in congeners
            (present if is_present else missing).append(individuals)
    for individuals in group_tuning_species(reference):
        if len(full.species_by_genus[individuals[0].get_name("genus")]) > 1:
            excluded.append(individuals[:1])
    missing_prior = (1 - GENOME_PRESENT_FRACTION) / 2
    priors = GENOME_PRESENT_FRACTION, missing_prior, missing_prior
    for groups, prior in zip((present, missing, excluded), priors, strict=True):
        for individuals in groups:
            indices = rng.permutation(len(individuals))[:GENOME_QUERIES_PER_SPECIES]
            weight = prior * (len(present) + len(missing)) / len(groups) / len(indices)
            for record in map(individuals.__getitem__, indices):
                sequence = record.sequence[:MAX_QUERY_BASES]
                case = full.make_case("", record, sequence, SPECIES if groups is excluded else None)
                labels = groups is present, weight
                yield SpeciesCase(
                    "refseq", record, sequence, case.classifier, case.excluded, *labels
                )


def _build_uncalibrated(records: Sequence[Record]) -> Classifier:
    return build_classifier(records, 1, calibration_mask=[False] * len(records))


def _sample_fragment(sequence: bytes, rng: Random) -> bytes:
    """Return a random segment of ``sequence``, of log-uniform length from MIN_SEQUENCE_BASES."""
    bounds = sorted((MIN_SEQUENCE_BASES, min(len(sequence), MAX_FRAGMENT_BASES)))
    length = round(np.exp(rng.uniform(*np.log(bounds))))
    start = rng.integers(max(len(sequence) - length, 0) + 1)
    return sequence[start : start + length]
