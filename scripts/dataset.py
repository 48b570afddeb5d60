"""The benchmark data: labelled sequences, their eligibility as queries, and the two splits."""

import csv
import lzma
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from placer.align.scoring import SCORE_UNITS_PER_BIT
from placer.align.seeds import build_seed_index
from placer.align.ungapped import find_segments
from placer.classify.classifier import Classifier
from placer.classify.derive import derive_classifier_arrays
from placer.io.lineages import build_ranked_lineage, get_name_at_rank
from placer.io.sequences import read_genomes
from placer.search.clusters import ExcludedReferences, build_exclusions
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.packed import (
    FORWARD_START,
    get_strand_start,
    pack_bit_planes,
)
from placer.sequence.records import RANKS, Genome, Lineage, Taxon
from placer.taxonomy.assign import assign_labels

LIBRARY_TABLES = ("coi_arthropods", "coi_diptera_short", "fish_markers")
"""The record sets that are one table each, with a ``sequence`` column."""
_MIN_MARKER_BITS = 40
"""The bit score from which a record is considered to contain a marker."""


@dataclass(frozen=True, eq=False)
class Record:
    """A labelled sequence from the data directory."""

    id: str
    organism: str
    sequence: bytes = field(repr=False)
    lineage: Lineage
    canonical_accession: str
    """The accession, without version, that it shares with its duplicates."""
    columns: dict[str, str] = field(default_factory=dict, repr=False)
    """The other columns of its row in the label table."""

    @property
    def accession(self) -> str:
        """The id without its version."""
        return _strip_version(self.id)

    def get_name(self, rank: str) -> str | None:
        """Return its taxon at ``rank``; None if that is blank or a placeholder."""
        return get_name_at_rank(self.lineage, rank)

    @property
    def is_evaluable(self) -> bool:
        """Whether it may be a query in accuracy benchmarks: labelled, and not a duplicate."""
        return bool(self.lineage) and self.canonical_accession == self.accession

    @property
    def is_silene_chromosome(self) -> bool:
        """Whether it is one of the many chromosomes of a Silene genome."""
        return self.get_name("genus") == "Silene" and "chromosome" in self.columns.get("note", "")

    @property
    def is_species_evaluable(self) -> bool:
        """Whether it may be a query in species benchmarks."""
        return (
            self.is_evaluable
            and self.get_name("species") is not None
            and not self.is_silene_chromosome
        )

    @property
    def is_haemosporidian(self) -> bool:
        return self.get_name("order") == "Haemosporida"

    @property
    def is_tuning(self) -> bool:
        """Whether it is in the tuning split, which shares no family with the reporting split.

        The haemosporidians and the sets of Weitschek et al. are for reporting alone.
        """
        key = self.get_name("family") or self.get_name("genus") or self.accession
        held_out = self.is_haemosporidian or self.id.startswith("weitschek")
        return zlib.crc32(key.encode()) % 2 == 0 and not held_out


def load_records(directory: Path, name: str = "reference") -> list[Record]:
    """Return the set ``name``, in file order.

    It is reference, later, specimens, barcodes or one of LIBRARY_TABLES.
    """
    if name in LIBRARY_TABLES:
        return _load_library_table(directory, name)
    genomes = [
        item for item in read_genomes([directory / f"{name}.fasta.xz"]) if isinstance(item, Genome)
    ]
    records = []
    for genome in assign_labels(genomes, next(directory.glob(f"{name}.tsv*"))):
        columns = dict(genome.extra)
        canonical_accession = _strip_version(columns.get("duplicate_of") or genome.id)
        if genome.lineage and genome.lineage[0].rank != "domain":  # two tables start at the kingdom
            genome = replace(genome, lineage=(Taxon("domain", "Eukaryota"), *genome.lineage))
        records.append(
            Record(
                genome.id,
                genome.organism,
                genome.sequence,
                genome.lineage,
                canonical_accession,
                columns,
            )
        )
    return records


def _load_library_table(directory: Path, name: str) -> list[Record]:
    """Return the records of the table ``name``, each with a ``dataset`` column.

    That is its ``marker`` if the table has several, and otherwise ``name``. Ids are unique within
    one ``dataset``.
    """
    records, lineages = [], {}
    with lzma.open(directory / f"{name}.tsv.xz", "rt", encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            row |= {"domain": "Eukaryota", "kingdom": "Metazoa"}
            names = tuple(row[rank] for rank in RANKS)
            if names not in lineages:
                lineages[names] = build_ranked_lineage(zip(RANKS, names, strict=True))
            sequence, columns = row["sequence"].encode(), {"dataset": row.get("marker", name)}
            records.append(
                Record(row["id"], row["species"], sequence, lineages[names], row["id"], columns)
            )
    return records


def group_by_data_set(barcodes: Sequence[Record]) -> dict[str, list[Record]]:
    """Return ``barcodes`` grouped by their ``dataset`` column."""
    sets: dict[str, list[Record]] = {}
    for record in barcodes:
        sets.setdefault(record.columns["dataset"], []).append(record)
    return sets


def extract_amplicons(records: Sequence[Record], marker: bytes) -> list[Record]:
    """Return those of ``records`` that contain a homologue of ``marker``, trimmed to that
    region.
    """
    probe, amplicons = build_seed_index(marker), []
    for record in records:
        length = len(record.sequence)
        planes = pack_bit_planes(np.frombuffer(record.sequence, np.uint8))
        for score, query_position, target_position, _ in find_segments(probe, planes, length)[
            :1
        ].tolist():
            strand_start = get_strand_start(planes, length, target_position)
            strand = (
                record.sequence
                if strand_start == FORWARD_START
                else reverse_complement(record.sequence)
            )
            start = target_position - strand_start - (query_position - FORWARD_START)
            if score >= _MIN_MARKER_BITS * SCORE_UNITS_PER_BIT and 0 <= start <= length - len(
                marker
            ):
                amplicons.append(replace(record, sequence=strand[start : start + len(marker)]))
    return amplicons


def simulate_bycatch(library: Sequence[Record], genomes: Sequence[Record]) -> list[Record]:
    """Return the marker of ``library``, cut from the ``genomes`` of families that it lacks."""
    families = {record.get_name("family") for record in library}
    median_record = sorted(library, key=lambda record: len(record.sequence))[len(library) // 2]
    return extract_amplicons(
        [genome for genome in genomes if genome.get_name("family") not in families],
        median_record.sequence,
    )


def build_classifier(
    records: Sequence[Record],
    threads: int | None = None,
    *,
    calibration_mask: Sequence[bool] | None = None,
) -> Classifier:
    """Return a classifier whose rows are ``records``. Calibration uses only
    ``calibration_mask``.
    """
    lineage_indices: dict[Lineage, int] = {}
    labels = [
        lineage_indices.setdefault(record.lineage, len(lineage_indices)) for record in records
    ]
    sequences = Sequences.from_bytes([record.sequence for record in records])
    arrays = derive_classifier_arrays(
        sequences,
        [record.id for record in records],
        list(lineage_indices),
        np.array(labels, np.int32),
        threads=threads,
        calibration_mask=None if calibration_mask is None else np.array(calibration_mask, np.bool_),
    )
    return Classifier(sequences, arrays)


def exclude_rows(classifier: Classifier, mask: NDArray[np.bool_]) -> ExcludedReferences:
    """Return exclusions for the rows in ``mask``, and for the taxa that they leave empty."""
    clusters = classifier.clusters
    is_remaining = (
        np.bincount(clusters.cluster_by_row[~mask], minlength=len(clusters.leaf_nodes)) > 0
    )
    counts = np.append(0, np.cumsum(is_remaining))
    is_empty_node = (
        counts[clusters.node_offsets[:-1]]
        == counts[clusters.node_offsets[classifier.tree.subtree_ends]]
    )
    is_in_empty_node = np.append(is_empty_node, False)[classifier.leaves]
    return build_exclusions(
        clusters,
        classifier.tree,
        np.flatnonzero(mask & ~is_in_empty_node),
        np.flatnonzero(is_empty_node),
    )


def _strip_version(id: str) -> str:
    stem, _, version = id.rpartition(".")
    return stem if version.isdigit() and stem else id
