"""Labelled training queries from the tuning split, against references of many sizes and scopes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from placer.classify.calibration import choose_holdout_rank, compute_holdout_weight
from placer.classify.classifier import Classifier
from placer.search.clusters import ExcludedReferences, build_exclusions
from placer.sequence.records import RANKS, Taxon
from placer.taxonomy.tree import SPECIES, select_callable_taxa
from scripts.dataset import Record, build_classifier, extract_amplicons

RecordSets = Mapping[str, Sequence[Record]]
Random = np.random.Generator

MAX_QUERY_BASES = 100_000
"""Longer genomes are truncated to this length, to limit training time."""
FRAGMENT_LENGTH_RANGE = (40, 13_000)
MARKER_LENGTH_RANGE = (60, 1500)
NOISY_QUERY_PROBABILITY = 0.08
ERROR_RATE_RANGE = (0.003, 0.03)
"""Some queries get random substitutions, which would otherwise look like deep divergence."""


class TrainingCase(NamedTuple):
    """A query ``sequence`` cut from ``record``, and the reference to classify it against."""

    kind: str
    record: Record
    sequence: bytes
    classifier: Classifier
    excluded: ExcludedReferences
    weight: float = 1.0


class TrainingReference:
    """An uncalibrated classifier, from which a query's clade can be excluded."""

    def __init__(self, records: Sequence[Record], is_unranked: bool = False) -> None:
        self.records, self.is_unranked = records, is_unranked
        records = [_strip_ranks(record) for record in records] if is_unranked else records
        self.classifier = build_classifier(records, calibration_mask=[False] * len(records))
        self.rows_by_key: dict[str | None, list[int]] = defaultdict(list)
        """By canonical accession, and by species name."""
        for row, record in enumerate(records):
            self.rows_by_key[record.canonical_accession].append(row)
            self.rows_by_key[record.get_name("species")].append(row)
        self.species_by_genus: dict[str | None, set[str | None]] = defaultdict(set)
        for record in records:
            self.species_by_genus[record.get_name("genus")].add(record.get_name("species"))

    def make_case(
        self,
        kind: str,
        record: Record,
        sequence: bytes,
        rank: int | None,
        excluded_rows: Sequence[int] = (),
    ) -> TrainingCase:
        """Return a case without ``record``'s duplicates, ``excluded_rows``, or its taxon at
        ``rank``.
        """
        tree = self.classifier.tree
        names = [] if rank is None else [record.get_name(rank_name) for rank_name in RANKS[rank:]]
        nodes = [node for name in names if name for node in tree.find_by_name(name)]
        excluded = build_exclusions(
            self.classifier.clusters,
            tree,
            [*self.rows_by_key[record.canonical_accession], *excluded_rows],
            nodes,
        )
        record = _strip_ranks(record) if self.is_unranked else record
        return TrainingCase(kind, record, sequence, self.classifier, excluded)

    def generate_holdout_cases(
        self, kind: str, queries: Sequence[Record], fragment_probability: float, rng: Random
    ) -> Iterator[TrainingCase]:
        """Yield a case for each of ``queries``, with its clade at a random rank excluded.

        For the ``kind`` "random" that is the species, since a random subset already lacks most
        clades.
        """
        for record in queries:
            rank = SPECIES if kind == "random" else choose_holdout_rank(rng.random())
            sequence = _sample_query(record, rng.random() < fragment_probability, rng)
            if rng.random() < NOISY_QUERY_PROBABILITY:
                sequence = _add_substitutions(sequence, rng)
            case = self.make_case(kind, record, sequence, rank)
            yield case._replace(weight=compute_holdout_weight(self.classifier, case.excluded))


def generate_novel_cases(data: RecordSets) -> Iterator[TrainingCase]:
    """Yield queries of novel species against all genomes, random subsets of them, and clades."""
    rng, records = np.random.default_rng(0), data["reference"]
    queries = list(filter(_is_eligible, records))
    held_out = select_one_per_species(
        [
            record
            for record in (*data["later"], *data["specimens"])
            if record.is_tuning and record.is_evaluable
        ]
    )
    full = TrainingReference(records)
    yield from full.generate_holdout_cases("full", (queries + held_out) * 2, 0.0, rng)
    yield from full.generate_holdout_cases("fragment", (queries + held_out) * 3, 1.0, rng)
    yield from TrainingReference(records, True).generate_holdout_cases(
        "unranked", queries[::2], 0.4, rng
    )

    for draw in range(40):
        members = sample_items(records, int(sample_log_uniform(8, 1500, rng)), rng)
        yield from TrainingReference(members, draw % 5 == 0).generate_holdout_cases(
            "random", sample_items(queries, 100, rng), 0.25, rng
        )

    for draw, (members, clade_queries) in enumerate(_sample_clades(full, 300, (7, 4, 1), rng)):
        yield from TrainingReference(members, draw % 5 == 0).generate_holdout_cases(
            "narrow", clade_queries, 0.25, rng
        )


def generate_library_cases(data: RecordSets) -> Iterator[TrainingCase]:
    """Yield novel species and bycatch as queries against simulated barcode libraries of one clade.

    All are cut from genomes, to the region of a real barcode or to a random segment of a member.
    """
    rng = np.random.default_rng(1)
    barcodes = [record for record in data["barcodes"] if record.is_tuning]
    clades = _sample_clades(TrainingReference(data["reference"]), 550, (5, 4, 3, 2, 2), rng)
    for draw, (members, clade_queries) in enumerate(clades):
        amplicons = extract_amplicons(members[:1], barcodes[rng.integers(len(barcodes))].sequence)
        segment = _sample_segment(
            members[0], int(sample_log_uniform(*MARKER_LENGTH_RANGE, rng)), rng
        )
        marker = amplicons[0].sequence if amplicons and draw % 3 else segment
        if library := extract_amplicons(members, marker):
            reference = TrainingReference(library, draw % 5 == 0)
            yield from reference.generate_holdout_cases(
                "library", extract_amplicons(clade_queries, marker), 0.2, rng
            )


def _sample_clades(
    full: TrainingReference, draw_count: int, outgroup_counts: Sequence[int], rng: Random
) -> Iterator[tuple[list[Record], list[Record]]]:
    """Yield ``draw_count`` random clades of ``full``, each as (reference records, queries).

    The queries are members, plus ``outgroup_counts`` records from successively more distant
    outgroups.
    """
    records, tree, leaves = full.records, full.classifier.tree, full.classifier.leaves
    is_eligible = np.array([_is_eligible(record) for record in records])
    # Most records are of animals, so half of the draws favour small phyla and broad clades.
    phyla = Counter(record.get_name("phylum") for record in records if _is_eligible(record))
    rarity = np.array(
        [
            phyla[record.get_name("phylum")] ** -0.7 if _is_eligible(record) else 0
            for record in records
        ]
    )
    for draw in range(draw_count):
        is_broad = draw % 2 == 1
        weights = rarity if is_broad else is_eligible
        path = tree.get_path(leaves[rng.choice(len(records), p=weights / weights.sum())])
        steps_up = 1 + rng.choice(5, p=(0.15, 0.3, 0.35, 0.15, 0.05))
        depth = min(len(path), rng.integers(2, 6) if is_broad else max(len(path) - steps_up, 2))
        lca_depths = sum(
            (node <= leaves) & (leaves < tree.subtree_ends[node]) for node in path[:depth]
        )
        clade = np.flatnonzero(lca_depths == depth)
        outgroups = [
            np.flatnonzero(is_eligible & (lca_depths == level)) for level in reversed(range(depth))
        ]
        sampled_outgroups = zip(filter(len, outgroups), outgroup_counts, strict=False)
        outgroup_rows = [rng.choice(level, count) for level, count in sampled_outgroups]
        ingroup_rows = rng.permutation(clade[is_eligible[clade]])[: 12 if is_broad else 24]
        members = rng.permutation(clade)[: int(sample_log_uniform(10, 400, rng))]
        clade_queries = np.concatenate([ingroup_rows, *outgroup_rows])
        yield [records[row] for row in members], [records[row] for row in clade_queries]


def _is_eligible(record: Record) -> bool:
    return record.is_tuning and record.is_evaluable and record.get_name("genus") != "Silene"


def group_by_species(records: Sequence[Record]) -> dict[str | None, list[Record]]:
    species = defaultdict(list)
    for record in records:
        species[record.get_name("species")].append(record)
    return species


def select_one_per_species(records: Sequence[Record]) -> list[Record]:
    return [conspecifics[0] for conspecifics in group_by_species(records).values()]


def sample_items(items: Sequence, count: int, rng: Random) -> list:
    return [items[index] for index in rng.permutation(len(items))[:count]]


def sample_log_uniform(minimum: float, maximum: float, rng: Random) -> float:
    return float(np.exp(rng.uniform(np.log(minimum), np.log(maximum))))


def _sample_query(record: Record, is_fragment: bool, rng: Random) -> bytes:
    if not is_fragment:
        return _sample_segment(record, MAX_QUERY_BASES, rng)
    minimum, maximum = FRAGMENT_LENGTH_RANGE
    maximum = max(minimum, min(maximum, len(record.sequence)))
    return _sample_segment(record, int(sample_log_uniform(minimum, maximum, rng)), rng)


def _add_substitutions(sequence: bytes, rng: Random) -> bytes:
    """Return ``sequence`` with bases redrawn at a rate from ERROR_RATE_RANGE."""
    bases = np.frombuffer(sequence, np.uint8).copy()
    is_redrawn = rng.random(len(bases)) < sample_log_uniform(*ERROR_RATE_RANGE, rng)
    bases[is_redrawn] = rng.choice(list(b"ACGT"), np.count_nonzero(is_redrawn))
    return bases.tobytes()


def _sample_segment(record: Record, length: int, rng: Random) -> bytes:
    start = rng.integers(max(len(record.sequence) - length, 0) + 1)
    return record.sequence[start : start + length]


def _strip_ranks(record: Record) -> Record:
    """Return ``record`` with no ranks above the genus, as in a GenBank flat file."""
    lineage = (
        taxon if taxon.rank in ("genus", "species") else Taxon(None, taxon.name)
        for taxon in record.lineage
    )
    return replace(record, lineage=select_callable_taxa(tuple(lineage)))
