"""Measure the recall of chimera detection, and how often it flags unmodified genomes.

A reporting-split genome, whose species is excluded, receives a segment of a donor in each of the
ways of ChimeraShape. The unmodified genomes are the sets ``later`` and ``specimens``, each with its
duplicates excluded.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from placer.align.seeds import build_seed_index
from placer.align.ungapped import REVERSE_STRAND, align_ungapped, unpack_bit_planes
from placer.classify.classification import Classification
from placer.classify.pipeline import classify_genome
from placer.parallel import map_in_threads
from placer.search.clusters import ExcludedReferences
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.packed import KNOWN
from placer.sequence.records import RANKS, Genome
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, load_records
from scripts.training.cases import Random, TrainingReference

SEGMENT_LENGTHS = (1500, 500, 300)
MIN_HOST_BASES = 5000
DONOR_DRAW_COUNT = 20


class ChimeraShape(StrEnum):
    """How a donor's segment enters the host."""

    REPLACED = "replaced"
    """It replaces the homologous region."""
    INSERTED = "inserted"
    """A random region, on either strand, is inserted at a random position."""
    OFF_POSITION = "off-position"
    """A random region, on either strand, replaces a random region of the same length."""


class DonorCategory(NamedTuple):
    """Genomes that share the host's taxon at one rank but not at another."""

    title: str
    shared_rank: str
    differing_rank: str
    is_species_excluded: bool = False
    """Whether the donor's species is excluded, leaving only the rest of its family."""


DONOR_CATEGORIES = (
    DonorCategory("another family", "kingdom", "family"),
    DonorCategory("another family, donor's species excluded", "kingdom", "family", True),
    DonorCategory("another family of the order", "order", "family"),
    DonorCategory("another family of the order, donor's species excluded", "order", "family", True),
    DonorCategory("another genus of the family", "family", "genus"),
    DonorCategory("another species of the genus", "genus", "species"),
)


class Chimera(NamedTuple):
    """A simulated chimera whose donor segment is ``sequence[start:end]``."""

    sequence: bytes
    start: int
    end: int
    excluded: ExcludedReferences


class ChimeraSimulator:
    """Simulates chimeras whose donors are among the ``records`` of ``reference``."""

    def __init__(self, records: Sequence[Record], reference: TrainingReference) -> None:
        self.records, self.reference = records, reference
        self._names_by_rank = {
            rank: np.array([record.get_name(rank) or "" for record in records]) for rank in RANKS
        }

    def sample_donors(self, host: Record, category: DonorCategory, rng: Random) -> Iterator[Record]:
        """Yield random donors of ``category`` for ``host``, whose taxa keep some records."""
        shared_names = self._names_by_rank[category.shared_rank]
        differing_names = self._names_by_rank[category.differing_rank]
        is_eligible = (
            (shared_names == host.get_name(category.shared_rank))
            & (differing_names != host.get_name(category.differing_rank))
            & (differing_names != "")
        )
        for row in rng.choice(
            np.flatnonzero(is_eligible),
            DONOR_DRAW_COUNT * bool(host.get_name(category.differing_rank) and is_eligible.any()),
        ):
            species = self._names_by_rank["species"]
            if (
                not category.is_species_excluded
                or ((differing_names == differing_names[row]) & (species != species[row])).any()
            ):
                yield self.records[row]

    def build_exclusions(
        self, host: Record, donor: Record | None, rank: int | None
    ) -> ExcludedReferences:
        """Exclude the duplicates of ``host``, its taxon at ``rank``, and ``donor``'s species."""
        rows = self.reference.rows_by_key
        donor_rows = (
            [] if donor is None else rows[donor.get_name("species") or donor.canonical_accession]
        )
        return self.reference.make_case("", host, b"", rank, donor_rows).excluded

    def simulate_chimera(
        self,
        host: Record,
        category: DonorCategory,
        length: int,
        rank: int | None,
        rng: Random,
        shape: ChimeraShape = ChimeraShape.REPLACED,
    ) -> Chimera | None:
        """Return ``host`` with ``length`` bases of a donor; None if it has no such donor."""
        sequence = host.sequence
        for donor in self.sample_donors(host, category, rng):
            start = int(rng.integers(len(sequence) - length))
            end = start + length
            segment = (
                find_homologous_segment(sequence[start:end], donor.sequence)
                if shape is ChimeraShape.REPLACED
                else sample_random_segment(donor.sequence, length, rng)
            )
            if segment:
                excluded = self.build_exclusions(
                    host, donor if category.is_species_excluded else None, rank
                )
                suffix = sequence[start if shape is ChimeraShape.INSERTED else end :]
                return Chimera(sequence[:start] + segment + suffix, start, end, excluded)
        return None


def sample_random_segment(donor: bytes, length: int, rng: Random) -> bytes | None:
    """Return ``length`` bases from a random position and strand of ``donor``, if it has as many."""
    if len(donor) < length:
        return None
    segment = donor[rng.integers(len(donor) - length + 1) :][:length]
    return reverse_complement(segment) if rng.random() < 0.5 else segment


def find_homologous_segment(region: bytes, donor: bytes) -> bytes | None:
    """Return the homolog of ``region`` in ``donor``, with the same length and strand, or None."""
    alignment = align_ungapped(
        build_seed_index(donor), Sequences.from_bytes([region]).buffers, np.array([0])
    )[0][0]
    is_aligned, is_reverse = unpack_bit_planes(alignment[[KNOWN, REVERSE_STRAND]], len(donor))
    aligned = np.flatnonzero(is_aligned)
    if len(aligned) < len(region) / 4 or len(donor) < len(region):
        return None
    start = (int(np.median(aligned)) - len(region) // 2) % len(donor)
    segment = (donor * 2)[start : start + len(region)]
    return reverse_complement(segment) if is_reverse[aligned].mean() > 0.5 else segment


def classify_with_exclusions(
    simulator: ChimeraSimulator, sequence: bytes, excluded: ExcludedReferences
) -> Classification:
    ids = [record.id for record in simulator.records]
    return classify_genome(Genome("query", sequence), simulator.reference.classifier, ids, excluded)


def is_chimera_detected(
    simulator: ChimeraSimulator, shape: ChimeraShape, category: DonorCategory, length: int, row: int
) -> bool | None:
    """Return whether a chimera simulated from ``row`` is detected; None if it has no donor."""
    rng = np.random.default_rng([row, length])
    chimera = simulator.simulate_chimera(
        simulator.records[row], category, length, RANKS.index("species"), rng, shape
    )
    if chimera is None:
        return None
    segments = classify_with_exclusions(
        simulator, chimera.sequence, chimera.excluded
    ).mixed_segments
    return any(segment.start <= chimera.end and segment.end > chimera.start for segment in segments)


def report_recall(
    simulator: ChimeraSimulator,
    shape: ChimeraShape,
    is_tuning: bool,
    case_count: int,
    threads: int | None,
) -> str:
    """Return a Markdown table of the recall of ``shape``, by donor category and segment length."""
    is_eligible = [
        record.is_evaluable
        and record.is_tuning == is_tuning
        and len(record.sequence) > MIN_HOST_BASES
        for record in simulator.records
    ]
    hosts = np.random.default_rng(0).permutation(np.flatnonzero(is_eligible)).tolist()
    rows = []
    for category in DONOR_CATEGORIES:
        cells = []
        for length in SEGMENT_LENGTHS:
            results = map_in_threads(
                partial(is_chimera_detected, simulator, shape, category, length), hosts, threads
            )
            outcomes = list(
                islice((result for result in results if result is not None), case_count)
            )
            cells.append(format_percent(sum(outcomes), len(outcomes)))
        rows.append([category.title, *cells])
    header = [
        f"donor ({case_count} cases each)",
        *(f"{length:,} bases" for length in SEGMENT_LENGTHS),
    ]
    return format_table(f"Chimeras detected, %: {shape}", header, rows)


def report_flagged_genomes(
    simulator: ChimeraSimulator, name: str, records: Sequence[Record], threads: int | None
) -> str:
    """Return a Markdown table of each segment detected in the unmodified ``records``."""
    segment_lists = map_in_threads(
        lambda query: (
            classify_with_exclusions(
                simulator, query.sequence, simulator.build_exclusions(query, None, None)
            ).mixed_segments
        ),
        records,
        threads,
    )
    flagged = [
        (record, segments)
        for record, segments in zip(records, segment_lists, strict=True)
        if segments
    ]
    held_out = (
        sum(not record.is_tuning for record, _ in flagged),
        sum(not record.is_tuning for record in records),
    )
    rows = [
        [
            record.id,
            record.organism,
            f"{segment.start}-{segment.end}",
            segment.taxon,
            str(segment.identity),
            str(segment.host_identity),
        ]
        for record, segments in flagged
        for segment in segments
    ]
    percent = format_percent(len(flagged), len(records))
    title = (
        f"Flagged in {name}: {len(flagged)} of {len(records)} ({percent}%); "
        f"in the reporting split, {held_out[0]} of {held_out[1]} ({format_percent(*held_out)}%)"
    )
    return format_table(
        title, ["genome", "label", "bases", "donor", "identity", "to the host"], rows
    )


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--cases", type=int, default=200, help="chimeras in each cell")
    parser.add_argument("--tuning", action="store_true", help="use the tuning split alone")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(argv)
    records = load_records(options.data)
    simulator = ChimeraSimulator(records, TrainingReference(records))
    for shape in ChimeraShape:
        print(report_recall(simulator, shape, options.tuning, options.cases, options.threads))
    for name in ("later", "specimens"):
        unmodified = [
            record
            for record in load_records(options.data, name)
            if record.is_tuning or not options.tuning
        ]
        print(
            report_flagged_genomes(
                simulator, name, unmodified[: 10 * options.cases], options.threads
            )
        )
