"""Benchmark cases: queries, the references excluded for each, and the expected taxa."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from placer.sequence.encoding import reverse_complement
from placer.sequence.records import RANKS, Lineage
from scripts.dataset import Record

RowMask = NDArray[np.bool_]

EXCLUSION_LEVELS = ("itself", "species", "genus", "family", "order")
"""How much of a query's clade is excluded. Each level includes those before it."""

OPEN_SET_LEVELS = ("species", "genus", "family")

TOP_HIT_LEVELS = {"genus": "species", "family": "genus", "order": "family", "class": "order"}
"""For each rank at which the top hit is graded, the exclusion level."""

FRAGMENT_LENGTHS = (650, 3000, 8000)


def get_taxon_path(lineage: Lineage, rank: str) -> Lineage | None:
    """Return the ranked taxa of ``lineage`` down to ``rank``, or None if it lacks that rank.

    Unlike a name, the path distinguishes homonyms.
    """
    ranked = tuple(node for node in lineage if node.rank)
    for depth, node in enumerate(ranked):
        if node.rank == rank:
            return ranked[: depth + 1]
    return None


@dataclass(frozen=True)
class Case:
    """A query, and the level of its lineage that is excluded from the reference."""

    query: Record
    level: str


class ReferencePanel:
    """A set of reference genomes, with their taxa encoded as integers."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self._codes: dict[Lineage | str | None, int] = {None: -1}
        self._columns = {
            rank: self._encode_keys([get_taxon_path(record.lineage, rank) for record in records])
            for rank in RANKS
        }
        self._originals = self._encode_keys([record.canonical_accession for record in records])

    def _encode_keys(self, keys: Sequence[Lineage | str | None]) -> NDArray[np.int64]:
        return np.array([self._codes.setdefault(key, len(self._codes)) for key in keys])

    def get_taxon_mask(self, query: Record, rank: str) -> RowMask:
        """Return the mask of references in the taxon of ``query`` at ``rank``, if it has one."""
        path = get_taxon_path(query.lineage, rank)
        return self._columns[rank] == (self._codes.get(path, -2) if path else -2)

    def get_excluded_mask(self, case: Case) -> RowMask:
        """Return the mask of the query, its duplicates, and its clade up to ``case.level``."""
        mask = self._originals == self._codes.get(case.query.canonical_accession, -2)
        for rank in EXCLUSION_LEVELS[1 : EXCLUSION_LEVELS.index(case.level) + 1]:
            mask |= self.get_taxon_mask(case.query, rank)
        return mask

    def is_represented(self, case: Case, rank: str) -> bool:
        """Return whether a reference that ``case`` does not exclude has its taxon at ``rank``."""
        return bool((self.get_taxon_mask(case.query, rank) & ~self.get_excluded_mask(case)).any())


def build_cases(queries: Sequence[Record], levels: Sequence[str]) -> list[Case]:
    """Return a case for each of ``queries`` and ``levels``, omitting higher ranks a query lacks."""
    return [
        Case(query, level)
        for query in queries
        for level in levels
        if level in ("itself", "species") or query.get_name(level)
    ]


def draw_queries(records: Sequence[Record], *, tuning: bool) -> list[Record]:
    """Return the eligible ``records`` of the ``tuning`` or the reporting split, in seeded order.

    Any prefix is a random sample.
    """
    queries = [record for record in records if record.is_evaluable and record.is_tuning == tuning]
    queries.sort(key=lambda record: record.id)
    random.Random(0).shuffle(queries)
    return queries


def sample_fragments(queries: Sequence[Record], length: int) -> list[Record]:
    """Return a seeded segment of ``length`` bases, on a random strand, of each long enough
    query.
    """
    fragments = []
    for query in queries:
        if len(query.sequence) >= length:
            rng = random.Random(f"{query.id} {length}")
            start = rng.randint(0, len(query.sequence) - length)
            segment = query.sequence[start : start + length]
            oriented = reverse_complement(segment) if rng.random() < 0.5 else segment
            fragments.append(replace(query, id=f"{query.id}.{length}bp", sequence=oriented))
    return fragments
