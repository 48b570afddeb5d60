"""Fit the contamination model on the tuning split: python -m scripts.training.contamination DATA

The contaminants are the tuning half of ``not_mito``, bacterial COI within other DNA, and mutated
decoys. The mitochondrial queries are real, and lack their own clade in the reference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import exp
from pathlib import Path
from typing import NamedTuple

import numpy as np

from placer.classify.classifier import Classifier
from placer.classify.contamination import collect_evidence
from placer.classify.decoys import DECOY_FILE
from placer.classify.identify import identify_sequence
from placer.models.contamination import ContaminationFeatures, save_contamination_model
from placer.models.network import Network
from placer.parallel import map_in_threads
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences
from placer.search.query import Query
from placer.sequence.records import RANKS, Genome, Taxon
from scripts.benchmarks.usage import create_parser
from scripts.contaminants import (
    get_organism_group,
    is_tuning_id,
    load_bacterial_coi,
    read_fasta,
    substitute_bases,
)
from scripts.dataset import Record, load_records
from scripts.training.cases import Random, TrainingReference, sample_items, sample_log_uniform
from scripts.training.networks import fit_merged_network

MAX_QUERY_BASES = 60_000
"""Limits the training time."""
MIN_NUMT_BASES, MAX_SHORT_MATCH_BASES = 700, 400
"""Within other DNA, a NUMT is long enough to be named, and a shorter match is not."""
MITOCHONDRIAL_WEIGHT = 2.0
"""The cost of rejecting a mitochondrial query, relative to that of accepting a contaminant."""
MAX_SHORT_MATCH_COVERAGE, MIN_EXPLAINED_FRACTION = 0.1, 2 / 3
"""Fractions of the query, and of its aligned bases; see ``is_unsupported``."""
HOMOLOG_CASE_COUNT = 700
MAX_HOMOLOG_FRACTION = 0.25
"""The largest part of a foreign sequence that is a diverged homolog of a mitochondrial gene."""
L2_PENALTY, EPOCH_COUNT = 0.05, 200


class ScreeningCase(NamedTuple):
    kind: str
    is_contaminant: bool
    sequence: bytes
    classifier: Classifier
    excluded: ExcludedReferences = NO_EXCLUSIONS


class CaseFeatures(NamedTuple):
    kind: str
    is_contaminant: bool
    features: ContaminationFeatures


def compute_case_features(case: ScreeningCase) -> CaseFeatures | None:
    """Return the features of ``case``; None if it would not reach the model."""
    query = Query(case.sequence, case.classifier.sequences)
    search_result = identify_sequence(case.classifier, query, case.excluded).search_result
    genome = Genome("query", case.sequence)
    evidence = search_result and collect_evidence(genome, case.classifier, search_result, query)
    return CaseFeatures(case.kind, case.is_contaminant, evidence.features) if evidence else None


class CaseGenerator:
    """Generates the cases from the data ``directory``, whose reference set is ``reference``."""

    def __init__(self, directory: Path, reference: TrainingReference) -> None:
        self.rng: Random = np.random.default_rng(0)
        self.reference = reference
        self.records_by_group: dict[str, list[Record]] = {}
        for record in reference.records:
            if record.is_tuning and record.is_species_evaluable:
                self.records_by_group.setdefault(get_organism_group(record), []).append(record)
        self.foreign = [
            genome
            for genome in read_fasta(directory / "not_mito.fasta.xz")
            if is_tuning_id(genome.id)
        ]
        self.decoys = [genome.sequence for genome in read_fasta(DECOY_FILE)]
        self.bacterial_coi = [
            coi.sequence for coi in load_bacterial_coi(directory) if coi.is_tuning
        ]

    def generate_cases(self) -> Iterator[ScreeningCase]:
        """Yield every case: against all genomes, against random subsets, and against libraries."""
        yield from self._generate_genome_cases(self.reference, 250)
        for _ in range(12):
            size = int(sample_log_uniform(10, 300, self.rng))
            members = sample_items(self.reference.records, size, self.rng)
            yield from self._generate_genome_cases(TrainingReference(members), 15)
        for _ in range(40):
            yield from self._generate_insertion_cases()
        for _ in range(100):
            yield from self._generate_library_cases()
        for _ in range(HOMOLOG_CASE_COUNT):
            yield self._make_homolog_case(self.reference.classifier)
        for _ in range(HOMOLOG_CASE_COUNT // 2):
            yield self._make_partial_decoy_case(self.reference.classifier)

    def _generate_genome_cases(
        self, reference: TrainingReference, count: int
    ) -> Iterator[ScreeningCase]:
        """Yield ``count`` cases, or a multiple, of each kind against a reference of mitogenomes."""
        classifier = reference.classifier
        for _ in range(count):
            for group in (*self.records_by_group, "animals", "protists"):
                record = self._choose_item(self.records_by_group[group])
                rank = int(self.rng.integers(RANKS.index("phylum"), len(RANKS)))
                excluded = reference.make_case(group, record, b"", rank).excluded
                sequence = self._sample_fragment(record.sequence, 100, 2 * MAX_QUERY_BASES)
                yield ScreeningCase(group, False, sequence[:MAX_QUERY_BASES], classifier, excluded)
            for _ in range(2):
                sequence = self._sample_fragment(
                    self._choose_item(self.foreign).sequence, 150, 50_000
                )
                yield ScreeningCase("foreign", True, sequence, classifier)
            for sequences in (self.decoys, [decoy for decoy in self.decoys if len(decoy) > 3200]):
                sequence = self._sample_fragment(self._choose_item(sequences), 150, 50_000)
                yield ScreeningCase(
                    "decoy", True, self._mutate_sequence(sequence, 0.25), classifier
                )
            yield self._make_embedded_case(classifier)

    def _make_embedded_case(self, classifier: Classifier) -> ScreeningCase:
        """Return bacterial COI, a NUMT or a short match to a mitogenome, between foreign flanks."""
        kind = self._choose_item(["bacterial COI", "NUMT", "short match"])
        insert = self._choose_item(self.records_by_group["animals"]).sequence
        if kind == "NUMT":
            insert = self._sample_fragment(insert, MIN_NUMT_BASES, 16_000)
        elif kind == "short match":
            insert = self._sample_fragment(insert, 80, MAX_SHORT_MATCH_BASES)
        else:
            insert = self._choose_item(self.bacterial_coi)
        prefix = (
            "nuclear16000" if kind != "bacterial COI" and self.rng.random() < 0.5 else "ecoli16000"
        )
        sources = [genome.sequence for genome in self.foreign if genome.id.startswith(prefix)]
        min_flank_bases = 800 if kind == "bacterial COI" else 3000
        left, right = (
            self._sample_fragment(self._choose_item(sources), min_flank_bases, 16_000)
            for _ in range(2)
        )
        sequence = left + self._mutate_sequence(insert, 0.05) + right
        return ScreeningCase(kind, kind != "NUMT", sequence, classifier)

    def _make_homolog_case(self, classifier: Classifier) -> ScreeningCase:
        """Return DNA that resembles no decoy and has one short, diverged mitochondrial segment.

        So do bacterial genomes, whose tRNA and respiratory genes align to mitogenomes.
        """
        record = self._choose_item(self._choose_item(list(self.records_by_group.values())))
        flanks = self._sample_unrelated_dna()
        homolog = self._sample_fragment(
            record.sequence, 70, int(MAX_HOMOLOG_FRACTION * len(flanks))
        )
        min_rate = 0.0 if len(homolog) < MAX_SHORT_MATCH_BASES else 0.15
        homolog = substitute_bases(homolog, self.rng.uniform(min_rate, 0.25), self.rng)
        position = self.rng.integers(len(flanks))
        sequence = flanks[:position] + homolog + flanks[position:]
        return ScreeningCase("homolog", True, sequence, classifier)

    def _make_partial_decoy_case(self, classifier: Classifier) -> ScreeningCase:
        """Return a decoy marker followed by DNA that no decoy covers, as in an rRNA operon."""
        marker = self._choose_item([decoy for decoy in self.decoys if len(decoy) < 3200])
        marker = self._mutate_sequence(self._sample_fragment(marker, 500, 6000), 0.15)
        return ScreeningCase("decoy", True, marker + self._sample_unrelated_dna(), classifier)

    def _sample_unrelated_dna(self) -> bytes:
        """Return foreign DNA read backwards, which keeps its composition and has no homolog."""
        source = self._choose_item([g.sequence for g in self.foreign if len(g.sequence) > 10_000])
        return self._sample_fragment(source, 1000, 16_000)[::-1]

    def _generate_insertion_cases(self) -> Iterator[ScreeningCase]:
        """Yield cases against a plant mitogenome that has been given a plastid insertion."""
        plastome = max(self.decoys, key=len)
        insertion = self._mutate_sequence(self._sample_fragment(plastome, 1500, 10_000), 0.12)
        native = self._sample_fragment(
            self._choose_item(self.records_by_group["plants"]).sequence, 40_000, 80_000
        )
        classifier = self._build_classifier(
            [native + insertion, self._mutate_sequence(native, 0.1)]
        )
        for _ in range(3):
            fragment = self._mutate_sequence(self._sample_fragment(insertion, 200, 10_000), 0.03)
            yield ScreeningCase("plastid insertion", True, fragment, classifier)
            flank = native[-int(len(insertion) * sample_log_uniform(0.7, 8, self.rng)) :]
            yield ScreeningCase("host of an insertion", False, flank + insertion, classifier)
        yield ScreeningCase("plastome", True, self._mutate_sequence(plastome, 0.15), classifier)

    def _generate_library_cases(self) -> Iterator[ScreeningCase]:
        """Yield cases against a library of a foreign marker, or one with one such record."""
        marker = self._choose_item([decoy for decoy in self.decoys if len(decoy) < 3200])
        is_library = self.rng.random() < 0.5
        members = [self._mutate_sequence(marker, 0.3) for _ in range(4 if is_library else 1)]
        if not is_library:
            animals = sample_items(self.records_by_group["animals"], 3, self.rng)
            members += [self._sample_fragment(record.sequence, 400, 1500) for record in animals]
        classifier = self._build_classifier(members)
        for _ in range(3):
            sequence = self._sample_fragment(self._mutate_sequence(marker, 0.1), 200, 6000)
            yield ScreeningCase("marker", not is_library, sequence, classifier)
            if is_library:
                sequence = self._mutate_sequence(members[0], 0.3)
                yield ScreeningCase("marker", False, sequence, classifier)

    def _build_classifier(self, sequences: Sequence[bytes]) -> Classifier:
        """Return a classifier in which each of ``sequences`` is a species of one genus."""
        template = self.records_by_group["animals"][0]
        records = [
            replace(
                template,
                id=f"R{index}",
                sequence=sequence,
                lineage=(Taxon("genus", "Aus"), Taxon("species", f"Aus {'bcdf'[index]}us")),
            )
            for index, sequence in enumerate(sequences)
        ]
        return TrainingReference(records).classifier

    def _choose_item[T](self, items: Sequence[T]) -> T:
        return items[int(self.rng.integers(len(items)))]

    def _sample_fragment(self, sequence: bytes, min_bases: int, max_bases: int) -> bytes:
        """Return a fragment of log-uniform length, or all of ``sequence`` if that is shorter."""
        length = min(len(sequence), int(sample_log_uniform(min_bases, max_bases, self.rng)))
        return sequence[self.rng.integers(len(sequence) - length + 1) :][:length]

    def _mutate_sequence(self, sequence: bytes, max_rate: float) -> bytes:
        """Return ``sequence`` with substitutions at a uniform random rate up to ``max_rate``."""
        return substitute_bases(sequence, self.rng.uniform(0, max_rate), self.rng)


def is_unsupported(example: CaseFeatures) -> bool:
    """Return whether the hits of ``example`` are no evidence that it is mitochondrial.

    Such a query must get no taxon whatever its origin, since bacterial DNA has hits as good: they
    cover very little of it, or a decoy aligns to the same bases as well as they do.
    """
    features = example.features
    is_short_match = (
        exp(features.log_aligned_bases) < MAX_SHORT_MATCH_BASES
        and features.reference_coverage < MAX_SHORT_MATCH_COVERAGE
    )
    is_explained = (
        features.explained_fraction > MIN_EXPLAINED_FRACTION and features.decoy_score_share >= 0.5
    )
    return is_short_match or (is_explained and example.kind != "marker")


def fit_contamination_model(examples: Sequence[CaseFeatures]) -> Network:
    """Return the network fitted on ``examples``."""
    labels = [example.is_contaminant or is_unsupported(example) for example in examples]
    return fit_merged_network(
        np.array([example.features for example in examples], float),
        labels,
        [1.0 if label else MITOCHONDRIAL_WEIGHT for label in labels],
        l2_penalty=L2_PENALTY,
        epoch_count=EPOCH_COUNT,
    )


def fit_contamination(directory: Path, records: Sequence[Record], threads: int | None) -> None:
    """Fit the model on the data ``directory`` and its reference ``records``, and save it."""
    cases = CaseGenerator(directory, TrainingReference(records)).generate_cases()
    examples = filter(None, map_in_threads(compute_case_features, cases, threads))
    save_contamination_model(fit_contamination_model(list(examples)))


if __name__ == "__main__":
    data_directory = create_parser(__doc__).parse_args().data
    fit_contamination(data_directory, load_records(data_directory), None)
