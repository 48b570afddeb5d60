"""Measure the rejection of non-mitochondrial DNA, and its cost for mitochondrial DNA.

  foreign    not_mito, in two halves: the model was fitted on the half `tuning`
  unseen     windows of the --foreign genomes, which should be of genera without a decoy
  coi        bacterial COI, whole and in fragments, and real animal barcodes
  genomes    genomes and fragments with a clade excluded, from the phylum to the species
  barcodes   barcodes against the genomes, and genomes against a library of barcodes
  copies     a mitochondrial segment inserted into human nuclear DNA (a NUMT)
  ambiguous  a fifth of the bases made ambiguous, and very short fragments of 12S

"Named" means a call below the domain, or an identity to the nearest record.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from placer.builder.open_database import open_reference
from placer.classify.bacterial_coi import is_bacterial_barcode
from placer.classify.classification import Classification
from placer.classify.classifier import Classifier
from placer.classify.identify import Identification, identify_sequence
from placer.classify.pipeline import classify_genome
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences, build_exclusions
from placer.sequence.annotations import Flag
from placer.sequence.records import RANKS, Genome
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.usage import create_parser
from scripts.contaminants import get_organism_group, is_tuning_id, load_bacterial_coi, read_fasta
from scripts.dataset import (
    LIBRARY_TABLES,
    Record,
    build_classifier,
    group_by_data_set,
    load_records,
)

SECTIONS = ("foreign", "unseen", "coi", "genomes", "barcodes", "copies", "ambiguous")
_SCREENING_COLUMNS = (
    "queries",
    "named without the screen",
    "of those refused",
    "reported as a NUMT",
)
_WINDOW_BASES = 5000
_COI_FRAGMENT_LENGTHS = (100, 157, 205, 313, 418)
_IUPAC = {65: b"RWM", 67: b"YSM", 71: b"RSK", 84: b"YWK"}
_PRIMER_12S = b"GTGCCAGC"
"""The end of the forward MiFish primer, which nearly every vertebrate has."""


def is_named(identification: Identification) -> bool:
    """Return whether ``identification`` has a call below the domain, or an identity to a record."""
    alignments = identification.query.align_references(identification.rows[:1])
    return len(identification.select_confident_calls()) > 1 or any(
        alignment.identity for alignment in alignments
    )


def is_consistent_with_label(identification: Identification, record: Record) -> bool:
    """Return whether no confident call of ``identification`` contradicts ``record``'s label."""
    return all(
        record.get_name(call.rank) in (None, call.name)
        for call in identification.select_confident_calls()
        if call.rank
    )


def add_ambiguous_bases(sequence: bytes, mode: str, rng: np.random.Generator) -> bytes:
    """Return ``sequence`` with a fifth of its bases ambiguous. ``mode`` is N, codes or runs."""
    bases = bytearray(sequence)
    run_length = 25 if mode == "runs" else 1
    for block in rng.permutation(len(bases) // run_length)[: len(bases) // run_length // 5]:
        codes = _IUPAC.get(bases[block], b"N") if mode == "codes" else b"N"
        bases[block * run_length : (block + 1) * run_length] = bytes(
            [rng.choice([*codes])] * run_length
        )
    return bytes(bases)


@dataclass
class ContaminationBenchmark:
    """Each ``report_`` method returns the Markdown table of one of SECTIONS."""

    data_directory: Path
    classifier: Classifier
    ids: Sequence[str]
    queries: list[Record]
    sample_size: int
    rng: np.random.Generator
    foreign_paths: Sequence[Path] = ()

    def report_foreign(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for genome in self._read_non_mitochondrial():
            half = "tuning" if is_tuning_id(genome.id) else "reporting"
            classification = self._classify_sequence(genome.sequence)
            for key in (f"{half}: all", f"{half}: {genome.id.partition('_')[0]}"):
                counts[key]["queries"] += 1
                counts[key]["named"] += is_named(classification.identification)
                counts[key]["kind reported"] += bool(
                    classification.contamination and classification.contamination.kind
                )
        return _format_counts("Not mitochondrial", ("queries", "named", "kind reported"), counts)

    def report_unseen(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for path in self.foreign_paths:
            for genome in read_fasta(path):
                for start in range(0, len(genome.sequence), _WINDOW_BASES):
                    window = genome.sequence[start : start + _WINDOW_BASES]
                    self._count_screening_outcome(counts[path.name], window)
        return _format_counts("Foreign genomes, in windows", _SCREENING_COLUMNS, counts)

    def report_coi(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        sequences_by_source: dict[str, list[bytes]] = defaultdict(list)
        for coi in load_bacterial_coi(self.data_directory):
            if not coi.is_tuning:
                sequences_by_source[coi.source].append(coi.sequence)
        for source, sequences in sequences_by_source.items():
            queries = [(source, sequence) for sequence in sequences]
            for length in _COI_FRAGMENT_LENGTHS if source == "Wolbachia" else ():
                queries += [
                    (f"{source}, {length} bases", self._sample_fragment(sequences[index], length))
                    for index in self.rng.integers(len(sequences), size=self.sample_size)
                ]
            for key, sequence in queries:
                is_flagged = Flag.BACTERIAL in self._classify_sequence(sequence).flags
                counts[key].update(queries=1, bacterial=int(is_flagged))
        # Without a reference, no close mitogenome can clear a barcode, so this is an upper bound.
        for name in ("barcodes", *LIBRARY_TABLES):
            for record in load_records(self.data_directory, name):
                counts[name].update(queries=1, bacterial=int(is_bacterial_barcode(record.sequence)))
        return _format_counts("Bacterial COI", ("queries", "bacterial"), counts)

    def report_genomes(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for group in ("animals", "fungi", "plants", "protists"):
            for record in self._sample_records(
                [candidate for candidate in self.queries if get_organism_group(candidate) == group]
            ):
                for length in (None, 10_000, 1000):
                    excluded = self._exclude_clade(record, self.rng.integers(2, len(RANKS)).item())
                    sequence = self._sample_fragment(record.sequence, length)
                    self._count_screening_outcome(
                        counts[f"{group}, {length or 'whole'}"], sequence, excluded
                    )
        return _format_counts("Genomes and fragments, a clade excluded", _SCREENING_COLUMNS, counts)

    def report_barcodes(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        sets = group_by_data_set(load_records(self.data_directory, "barcodes"))
        for name, records in sets.items():
            for record in self._sample_records(records):
                self._count_screening_outcome(counts[name], record.sequence)
        records = sets["harper_invertebrates"][::4]
        library = build_classifier(records, 1, calibration_mask=[False] * len(records))
        for record in self._sample_records(self.queries):
            self._count_screening_outcome(
                counts["genomes on barcodes"], record.sequence, classifier=library
            )
        return _format_counts("Barcodes", _SCREENING_COLUMNS, counts)

    def report_copies(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        nuclear = [
            genome.sequence
            for genome in self._read_non_mitochondrial()
            if genome.id.startswith("nuclear16000")
        ]
        for record in self._sample_records(
            [candidate for candidate in self.queries if candidate.get_name("phylum") == "Chordata"]
        ):
            for length in (1000, 3000, 12_000):
                left, right = (nuclear[index] for index in self.rng.permutation(len(nuclear))[:2])
                sequence = left + self._sample_fragment(record.sequence, length) + right
                classification = self._classify_sequence(
                    sequence, self._exclude_clade(record, len(RANKS) - 1)
                )
                spans, row_counts = classification.embedded, counts[f"{length} bases"]
                row_counts["queries"] += 1
                row_counts["warned"] += bool(spans)
                row_counts["refused"] += bool(classification.contamination)
                row_counts["ends within 300"] += bool(spans) and (
                    max(abs(spans[0].start - len(left)), abs(spans[-1].end - len(left) - length))
                    <= 300
                )
        columns = ("queries", "warned", "ends within 300", "refused")
        return _format_counts("NUMTs, the species excluded", columns, counts)

    def report_ambiguous(self) -> str:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for record in self._sample_records(
            [candidate for candidate in self.queries if candidate.get_name("phylum") == "Chordata"]
        ):
            for state, excluded in (
                ("present", NO_EXCLUSIONS),
                ("new", self._exclude_clade(record, len(RANKS) - 1)),
            ):
                for name, sequence in self._generate_degraded_queries(record.sequence):
                    identification = self._classify_sequence(sequence, excluded).identification
                    row_counts = counts[f"{name}, species {state}"]
                    row_counts["queries"] += 1
                    row_counts["related"] += identification.search_result is not None
                    row_counts["order called"] += "order" in [
                        call.rank for call in identification.select_confident_calls()
                    ]
                    row_counts["wrong"] += not is_consistent_with_label(identification, record)
        return _format_counts(
            "Poor queries", ("queries", "related", "order called", "wrong"), counts
        )

    def _generate_degraded_queries(self, genome: bytes) -> Iterator[tuple[str, bytes]]:
        for name, sequence in (
            ("genome", genome),
            ("650 bases", self._sample_fragment(genome, 650)),
        ):
            yield f"{name}, clean", sequence
            for mode in ("N", "codes", "runs"):
                yield f"{name}, {mode}", add_ambiguous_bases(sequence, mode, self.rng)
        if 0 <= (start := genome.find(_PRIMER_12S)) < len(genome) - 200:
            for length in (60, 100):
                yield f"{length} bases of 12S", genome[start + 30 :][:length]

    def _count_screening_outcome(
        self,
        counts: Counter[str],
        sequence: bytes,
        excluded: ExcludedReferences = NO_EXCLUSIONS,
        classifier: Classifier | None = None,
    ) -> None:
        """Classify ``sequence``, and increment the _SCREENING_COLUMNS of ``counts`` that apply."""
        classifier = classifier or self.classifier
        classification = classify_genome(Genome("query", sequence), classifier, self.ids, excluded)
        identification = classification.identification
        has_name = is_named(
            identify_sequence(classifier, sequence, excluded)
            if classification.contamination
            else identification
        )
        outcomes = (
            True,
            has_name,
            has_name and bool(classification.contamination),
            bool(classification.embedded),
        )
        counts.update(dict(zip(_SCREENING_COLUMNS, map(int, outcomes), strict=True)))

    def _classify_sequence(
        self, sequence: bytes, excluded: ExcludedReferences = NO_EXCLUSIONS
    ) -> Classification:
        return classify_genome(Genome("query", sequence), self.classifier, self.ids, excluded)

    def _exclude_clade(self, record: Record, rank: int) -> ExcludedReferences:
        """Exclude ``record`` and its taxa from ``RANKS[rank]`` down."""
        tree = self.classifier.tree
        names = filter(None, map(record.get_name, RANKS[rank:]))
        nodes = [node for name in names for node in tree.find_by_name(name)]
        return build_exclusions(self.classifier.clusters, tree, [self.ids.index(record.id)], nodes)

    def _read_non_mitochondrial(self) -> list[Genome]:
        return read_fasta(self.data_directory / "not_mito.fasta.xz")

    def _sample_fragment(self, sequence: bytes, length: int | None) -> bytes:
        start = self.rng.integers(max(len(sequence) - length, 0) + 1) if length else 0
        return sequence[start:][:length]

    def _sample_records(self, records: Sequence[Record]) -> list[Record]:
        return [records[index] for index in self.rng.permutation(len(records))[: self.sample_size]]


def _format_counts(title: str, columns: Sequence[str], counts: dict[str, Counter[str]]) -> str:
    rows = ([key, *(counts[key][column] for column in columns)] for key in sorted(counts))
    return format_table(title, ["", *columns], rows)


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS, metavar="SECTION")
    parser.add_argument("--db", type=Path, help="a database of the reference, to skip indexing")
    parser.add_argument("--foreign", type=Path, action="append", default=[], metavar="FASTA")
    parser.add_argument("--size", type=int, default=200, help="the sample size of each row")
    parser.add_argument("--split", choices=("tuning", "reporting"), default="reporting")
    options = parser.parse_args(argv)
    records = load_records(options.data)
    if options.db:
        reference = open_reference(options.db)
        classifier, ids = reference.classifier, list(reference.ids)
    else:
        classifier, ids = build_classifier(records), [record.id for record in records]
    queries = [
        candidate
        for candidate in records
        if candidate.is_species_evaluable and candidate.is_tuning == (options.split == "tuning")
    ]
    for section in options.sections:
        benchmark = ContaminationBenchmark(
            options.data,
            classifier,
            ids,
            queries,
            options.size,
            np.random.default_rng(0),
            options.foreign,
        )
        print(getattr(benchmark, f"report_{section}")(), flush=True)
