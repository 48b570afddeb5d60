"""Generate the chimera model's training cases: simulated chimeras, and real genomes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from placer.search.clusters import ExcludedReferences
from placer.sequence.encoding import BARCODE_LIMIT_BASES, reverse_complement
from placer.sequence.records import CONTIG_BREAK
from placer.taxonomy.tree import FAMILY, GENUS, SPECIES
from scripts.benchmarks.chimeras import (
    DONOR_CATEGORIES,
    MIN_HOST_BASES,
    ChimeraShape,
    ChimeraSimulator,
    find_homologous_segment,
    sample_random_segment,
)
from scripts.dataset import Record
from scripts.training.cases import (
    Random,
    RecordSets,
    TrainingReference,
    sample_items,
    sample_log_uniform,
)

SHAPE_PROBABILITIES = {
    "replaced": 0.58,
    "inserted": 0.15,
    "off-position": 0.09,
    "twice": 0.08,
    "contig": 0.1,
}
"""Each ChimeraShape, then two replaced segments, and a donor's segment as a separate contig."""
MAX_HOST_BASES = 500_000
_EXCLUDED_RANKS = (None, SPECIES, SPECIES, SPECIES, GENUS, FAMILY)


class ChimeraCase(NamedTuple):
    """A training query, with the (start, end) intervals that come from a donor."""

    kind: str
    record: Record
    reference: TrainingReference
    sequence: bytes
    excluded: ExcludedReferences
    donor_intervals: tuple[tuple[int, int], ...] = ()


def simulate_assembly_artifacts(sequence: bytes, rng: Random) -> bytes:
    """Return ``sequence`` truncated, with gaps, in contigs, rearranged, or with a duplication."""
    kind = rng.integers(5)
    if kind == 4:
        length = int(sample_log_uniform(300, len(sequence) / 3, rng))
        copy, start = sample_random_segment(sequence, length, rng), rng.integers(len(sequence))
        return sequence[:start] + (copy or b"") + sequence[start:]
    if kind == 0:
        length = int(sample_log_uniform(BARCODE_LIMIT_BASES, len(sequence), rng))
        return sequence[rng.integers(len(sequence) - length + 1) :][:length]
    cuts = np.sort(rng.integers(len(sequence), size=int(sample_log_uniform(2, 40, rng)))).tolist()
    fragments = [sequence[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    if kind == 1:
        return b"".join(
            b"N" * len(fragment) if rng.random() < 0.3 else fragment for fragment in fragments
        )
    fragments = sample_items(fragments, max(2, int(len(fragments) * rng.uniform(0.7, 1.1))), rng)
    fragments = [
        reverse_complement(fragment) if rng.random() < 0.3 else fragment for fragment in fragments
    ]
    return (CONTIG_BREAK if kind == 2 else b"").join(filter(None, fragments))


def add_transitions(sequence: bytes, rate: float, rng: Random) -> bytes:
    """Return ``sequence`` with a transition at each base with probability ``rate``."""
    bases = np.frombuffer(sequence, np.uint8)
    transitions = np.frombuffer(sequence.translate(bytes.maketrans(b"ACGT", b"GTAC")), np.uint8)
    return np.where(rng.random(len(bases)) < rate, transitions, bases).tobytes()


def simulate_chimera_case(
    simulator: ChimeraSimulator, host: Record, rng: Random
) -> ChimeraCase | None:
    """Return ``host`` with foreign DNA in one of the shapes of SHAPE_PROBABILITIES."""
    category = DONOR_CATEGORIES[
        rng.choice(len(DONOR_CATEGORIES), p=(0.3, 0.2, 0.15, 0.1, 0.17, 0.08))
    ]
    rank = _EXCLUDED_RANKS[
        rng.integers(len(_EXCLUDED_RANKS) - 2 * (category.shared_rank in ("family", "genus")))
    ]
    shape = str(rng.choice([*SHAPE_PROBABILITIES], p=[*SHAPE_PROBABILITIES.values()]))
    if shape in ("inserted", "off-position") and host.get_name("kingdom") != "Metazoa":
        shape = "contig"  # non-animal mitogenomes acquire introns and foreign DNA naturally
    if rng.random() < 0.15:
        host = replace(
            host,
            sequence=simulate_assembly_artifacts(host.sequence, rng).replace(CONTIG_BREAK, b""),
        )
    if len(host.sequence) < BARCODE_LIMIT_BASES:
        return None
    length = int(sample_log_uniform(150, min(len(host.sequence) / 2.2, 6000), rng))
    rate = sample_log_uniform(0.002, 0.02, rng) * (rng.random() < 0.4)
    if shape != "contig":
        first_shape = ChimeraShape.REPLACED if shape == "twice" else ChimeraShape(shape)
        chimera = simulator.simulate_chimera(host, category, length, rank, rng, first_shape)
        if not chimera:
            return None
        sequence, start, end, excluded = chimera
        donor_intervals = [(start, end)]
        chimeric_host = replace(host, sequence=sequence)
        if shape == "twice" and (
            chimera := simulator.simulate_chimera(chimeric_host, category, length // 2, rank, rng)
        ):
            sequence = chimera.sequence
            donor_intervals.append((chimera.start, chimera.end))
        sequence = (
            sequence[:start] + add_transitions(sequence[start:end], rate, rng) + sequence[end:]
        )
    else:
        if not (donor := next(simulator.sample_donors(host, category, rng), None)):
            return None
        length = min(len(host.sequence), length * int(rng.choice([1, 1, 10])))
        donor_start = rng.integers(max(len(donor.sequence) - length, 0) + 1)
        contig = add_transitions(donor.sequence[donor_start : donor_start + length], rate, rng)
        sequence, donor_intervals = contig + CONTIG_BREAK + host.sequence, [(0, len(contig))]
        excluded = simulator.build_exclusions(
            host, donor if category.is_species_excluded else None, rank
        )
    title = f"{shape}: {category.title}"
    return ChimeraCase(title, host, simulator.reference, sequence, excluded, tuple(donor_intervals))


def corrupt_reference(records: Sequence[Record], rng: Random) -> list[Record]:
    """Return ``records`` with about a fifth given assembly artifacts, and a fifth made chimeric."""
    corrupted = []
    for row, record in enumerate(records):
        sequence, draw = record.sequence, rng.random()
        if len(sequence) > MIN_HOST_BASES and draw < 0.2:
            sequence = simulate_assembly_artifacts(sequence, rng).replace(CONTIG_BREAK, b"")
        elif len(sequence) > MIN_HOST_BASES and draw < 0.4:
            donor = records[(row + int(sample_log_uniform(1, 300, rng))) % len(records)]
            length = int(sample_log_uniform(300, 3000, rng))
            start = rng.integers(len(sequence) - length)
            if segment := find_homologous_segment(sequence[start : start + length], donor.sequence):
                sequence = sequence[:start] + segment + sequence[start + length :]
        corrupted.append(replace(record, sequence=sequence or record.sequence))
    return corrupted


def generate_cases(data: RecordSets) -> Iterator[ChimeraCase]:
    """Yield the training cases, against the full, a corrupted and several small references."""
    rng, records = np.random.default_rng(0), data["reference"]
    newer = [record for record in (*data["later"], *data["specimens"]) if record.is_tuning]
    tuning = [record for record in records if record.is_tuning]

    def sample_hosts(candidates: Sequence[Record], count: int) -> list[Record]:
        """Return ``count`` of ``candidates``, with at most three per species."""
        records_by_species: dict[str, list[Record]] = {}
        for record in candidates:
            if record.is_evaluable and MIN_HOST_BASES < len(record.sequence) < MAX_HOST_BASES:
                records_by_species.setdefault(record.get_name("species") or record.id, []).append(
                    record
                )
        return sample_items(
            [
                candidate
                for conspecifics in records_by_species.values()
                for candidate in conspecifics[:3]
            ],
            count,
            rng,
        )

    def generate_negatives(
        kind: str,
        reference: TrainingReference,
        hosts: list[Record],
        ranks: Sequence[int | None],
        artifact_probability: float,
    ) -> Iterator[ChimeraCase]:
        for record in hosts:
            excluded = reference.make_case(
                kind, record, b"", ranks[int(rng.integers(len(ranks)))]
            ).excluded
            has_artifacts = rng.random() < artifact_probability
            sequence = (
                simulate_assembly_artifacts(record.sequence, rng)
                if has_artifacts
                else record.sequence
            )
            yield ChimeraCase(kind, record, reference, sequence, excluded)

    def generate_positives(
        simulator: ChimeraSimulator, hosts: list[Record]
    ) -> Iterator[ChimeraCase]:
        return filter(None, (simulate_chimera_case(simulator, host, rng) for host in hosts))

    full_reference, all_hosts = TrainingReference(records), tuning + newer
    non_chordates = [record for record in all_hosts if record.get_name("phylum") != "Chordata"]
    yield from generate_negatives("real", full_reference, sample_hosts(all_hosts, 5000), [None], 0)
    yield from generate_negatives(
        "novel", full_reference, sample_hosts(non_chordates, 400), [GENUS, FAMILY], 0
    )
    non_animals = [record for record in non_chordates if record.get_name("kingdom") != "Metazoa"]
    for rank in (SPECIES, GENUS, FAMILY):
        yield from generate_negatives(
            "introns", full_reference, sample_hosts(non_animals, 200), [rank], 0.3
        )
    yield from generate_negatives(
        "altered", full_reference, sample_hosts(all_hosts, 600), _EXCLUDED_RANKS, 1
    )
    yield from generate_positives(
        ChimeraSimulator(records, full_reference),
        sample_hosts(all_hosts, 2400) + sample_hosts(non_chordates, 400),
    )
    barcodes = [record for record in data["barcodes"] if record.is_tuning]
    members = corrupt_reference(tuning, rng) + newer + barcodes
    corrupted_reference = TrainingReference(members)
    yield from generate_negatives(
        "corrupted", corrupted_reference, sample_hosts(all_hosts, 1500), [None, SPECIES], 0.1
    )
    yield from generate_positives(
        ChimeraSimulator(members[: -len(barcodes)], corrupted_reference),
        sample_hosts(all_hosts, 300),
    )
    for _ in range(20):
        size = int(sample_log_uniform(15, 600, rng))
        first = int(rng.integers(len(records) - size))
        clade = records[first : first + size] if rng.random() < 0.5 else records
        members = sample_items(clade, size // 2, rng) + sample_items(records, 5, rng)
        members = list(dict.fromkeys(members))
        small_reference = TrainingReference(members)
        clade_hosts = [record for record in clade if record.is_tuning]
        yield from generate_negatives(
            "small", small_reference, sample_hosts(clade_hosts, 30), [None], 0.2
        )
        yield from generate_positives(
            ChimeraSimulator(members, small_reference), sample_hosts(clade_hosts, 20)
        )
