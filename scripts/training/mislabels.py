"""Fit the mislabel model on the tuning split: python -m scripts.training.mislabels DATA

Each species gives one sample, with its correct label and with the labels of other species.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

import placer
from placer.classify.label_check import check_label
from placer.classify.label_resolution import resolve_label
from placer.classify.mislabel_evidence import MislabelEvidence
from placer.classify.pipeline import classify_genome
from placer.io.lineages import get_name_at_rank
from placer.io.writers import write_taxonomy
from placer.models.mislabel import LabelCoverage, MislabelModel, save_mislabel_model
from placer.parallel import map_in_threads
from placer.search.clusters import build_exclusions
from placer.sequence.records import Genome, Lineage
from placer.store.reference import Reference
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, group_by_data_set, load_records
from scripts.training.cases import RecordSets

MAX_SPECIES = 10_000
"""The default number of samples from each data set."""
CORRECT_LABEL = "correct"
SAME_FAMILY_SWAP = "another genus of the family"
LABEL_SWAPS = {
    # (shared rank, differing rank, whether the reference has the label's species)
    SAME_FAMILY_SWAP: ("family", "genus", True),
    "another genus of the family, a species not in the reference": ("family", "genus", False),
    "another species of the genus": ("genus", "species", True),
    "another family": (None, "family", True),
    "another family, a species not in the reference": (None, "family", False),
}
MISLABEL_PRIORS = {True: (0.067, 0.033), False: (0.067, 0.005)}
"""Prior fractions of wrong labels, keyed by whether the reference has the label's species: those
whose true species it has, and the others. If it has neither, a wrong label resembles a genus that
is not monophyletic; that prior keeps false conflicts in the tuning split to 1%."""
FRAGMENT_BASES = 650


class Sample(NamedTuple):
    """A sequence with its correct label and several wrong ones, keyed as LABEL_SWAPS is."""

    scenario: str
    reference: Reference
    genome: Genome
    row: int | None
    has_conspecific: bool
    """Whether the reference has another record of its species."""
    labels: dict[str, Lineage]


def build_reference(records: Sequence[Record], directory: Path, threads: int | None) -> Reference:
    """Build a database of ``records``, without a map, in the new ``directory``, and open it."""
    directory.mkdir()
    fasta, labels = directory / "records.fasta", directory / "labels.tsv"
    fasta.write_bytes(
        b"".join(b">%s\n%s\n" % (record.id.encode(), record.sequence) for record in records)
    )
    with labels.open("w", encoding="utf-8") as stream:
        write_taxonomy(
            stream, [Genome(record.id, b"", record.organism, record.lineage) for record in records]
        )
    placer.build_db(fasta, directory / "db", taxonomy=labels, no_map=True, threads=threads)
    return placer.open_reference(directory / "db")


@contextmanager
def open_references(
    data: RecordSets, genome_db: Path | None, threads: int | None
) -> Iterator[tuple[Reference, dict[str, Reference]]]:
    """Yield the genome reference, and one barcode reference for each data set of ``data``.

    They are built in a temporary directory, except that ``genome_db`` is opened if it is given.
    """
    with tempfile.TemporaryDirectory() as directory:

        def build_temporary(name: str, records: Sequence[Record]) -> Reference:
            evaluable = [record for record in records if record.is_evaluable]
            return build_reference(evaluable, Path(directory, name), threads)

        genomes = (
            placer.open_reference(genome_db)
            if genome_db
            else build_temporary("db", data["reference"])
        )
        data_sets = group_by_data_set(data["barcodes"])
        yield genomes, {name: build_temporary(name, records) for name, records in data_sets.items()}


def generate_samples(
    scenario: str,
    reference: Reference,
    queries: Sequence[Record],
    label_sources: Sequence[Record],
    max_species: int,
) -> Iterator[Sample]:
    """Yield one sample per species of ``queries``, with wrong labels from ``label_sources``."""
    rng = np.random.default_rng(0)
    record_counts = Counter(get_name_at_rank(lineage, "species") for lineage in reference.lineages)
    lineages_by_key = defaultdict(list)
    for lineage in dict.fromkeys(
        source.lineage for source in label_sources if source.get_name("species")
    ):
        for rank in (None, "family", "genus"):
            taxon = rank and get_name_at_rank(lineage, rank)
            lineages_by_key[
                rank, taxon, get_name_at_rank(lineage, "species") in record_counts
            ].append(lineage)
    order = rng.permutation(len(queries))
    for record in list(
        {queries[index].get_name("species"): queries[index] for index in order}.values()
    )[:max_species]:
        row = reference.ids.index(record.id) if record.id in reference.ids else None
        genome = Genome("query", record.sequence, lineage=record.lineage)
        labels = {CORRECT_LABEL: record.lineage if row is None else reference.lineages[row]}
        for swap, (shared_rank, differing_rank, is_in_reference) in LABEL_SWAPS.items():
            related_lineages = lineages_by_key[
                shared_rank, shared_rank and record.get_name(shared_rank), is_in_reference
            ]
            shuffled = (
                related_lineages[index] for index in rng.permutation(len(related_lineages))[:200]
            )
            wrong_labels = (
                candidate
                for candidate in shuffled
                if get_name_at_rank(candidate, differing_rank)
                not in (None, record.get_name(differing_rank))
            )
            if (not shared_rank or record.get_name(shared_rank)) and (
                wrong_label := next(wrong_labels, None)
            ):
                labels[swap] = wrong_label
        has_conspecific = record_counts[record.get_name("species")] > (row is not None)
        yield Sample(scenario, reference, genome, row, has_conspecific, labels)


def generate_all_samples(
    data: RecordSets,
    genomes: Reference,
    barcodes: dict[str, Reference],
    max_species: int,
    is_tuning: bool,
) -> Iterator[Sample]:
    """Yield the samples of every scenario, from the tuning split or else the reporting split."""

    def select_queries(records: Sequence[Record]) -> list[Record]:
        return [
            record
            for record in records
            if record.is_species_evaluable and record.is_tuning == is_tuning
        ]

    label_sources = [record for records in data.values() for record in records]
    external_queries = select_queries([*data["specimens"], *data["later"]])
    yield from generate_samples(
        "specimens and later genomes", genomes, external_queries, label_sources, max_species
    )
    rng = np.random.default_rng(0)
    for sample in generate_samples(
        f"{FRAGMENT_BASES}-base fragments of those",
        genomes,
        external_queries,
        label_sources,
        max_species,
    ):
        start = rng.integers(max(1, len(sample.genome.sequence) - FRAGMENT_BASES))
        fragment = sample.genome.sequence[start : start + FRAGMENT_BASES]
        if fragment.count(b"N") < FRAGMENT_BASES // 2:
            yield sample._replace(genome=replace(sample.genome, sequence=fragment))
    yield from generate_samples(
        "the reference itself",
        genomes,
        select_queries(data["reference"]),
        label_sources,
        max_species,
    )
    for name, records in group_by_data_set(data["barcodes"]).items():
        yield from generate_samples(
            "barcodes", barcodes[name], select_queries(records), label_sources, max_species
        )


class TrainingExample(NamedTuple):
    """One label of one sample."""

    is_mislabelled: bool
    is_label_in_reference: bool
    """Whether the reference has the label's species."""
    has_conspecific: bool
    evidence: MislabelEvidence | None


def make_training_examples(sample: Sample) -> Iterator[TrainingExample]:
    """Yield the mislabel evidence for each label of ``sample``."""
    reference, classifier = sample.reference, sample.reference.classifier
    excluded = build_exclusions(
        classifier.clusters, classifier.tree, [] if sample.row is None else [sample.row]
    )
    classification = classify_genome(sample.genome, classifier, reference.ids, excluded)
    for swap, lineage in sample.labels.items():
        label = resolve_label(lineage, classifier, excluded)
        evidence = check_label(label, classification).mislabel_evidence
        yield TrainingExample(
            swap != CORRECT_LABEL, not label.absent_taxa, sample.has_conspecific, evidence
        )


def fit_mislabel_model(examples: Sequence[TrainingExample]) -> MislabelModel:
    """Fit a logistic regression per LabelCoverage, weighting ``examples`` to MISLABEL_PRIORS."""
    counts = Counter(example[:3] for example in examples)

    def compute_weight(example: TrainingExample) -> float:
        priors = MISLABEL_PRIORS[example.is_label_in_reference]
        prior = priors[not example.has_conspecific] if example.is_mislabelled else 1 - sum(priors)
        return prior * len(examples) / 2 / counts[example[:3]]

    weights = {}
    for coverage in LabelCoverage:
        subset = [
            example
            for example in examples
            if example.evidence and example.evidence.coverage is coverage
        ]
        features = [example.evidence.features for example in subset if example.evidence]
        targets = [example.is_mislabelled for example in subset]
        model = LogisticRegression(alpha=10).fit(
            features, targets, list(map(compute_weight, subset))
        )
        weights[coverage] = np.append(model.intercept_, model.coef_)
    return MislabelModel(weights)


def fit_mislabels(data: RecordSets, threads: int | None) -> None:
    """Fit the mislabel model on the tuning split of ``data``, and replace the shipped one."""
    with open_references(data, None, threads) as (genomes, barcodes):
        samples = generate_all_samples(data, genomes, barcodes, MAX_SPECIES, True)
        batches = map_in_threads(lambda sample: [*make_training_examples(sample)], samples, threads)
        examples = [example for batch in batches for example in batch]
    save_mislabel_model(fit_mislabel_model(examples))


if __name__ == "__main__":
    data_directory = create_parser(__doc__).parse_args().data
    set_names = "reference", "later", "specimens", "barcodes"
    fit_mislabels({name: load_records(data_directory, name) for name in set_names}, None)
