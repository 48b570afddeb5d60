"""The tools that placer is compared with, each reduced to a score for every reference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts.benchmarks.accuracy.cases import TOP_HIT_LEVELS, Case, ReferencePanel, build_cases
from scripts.benchmarks.accuracy.peers.blast import Blast, remove_overlaps, sum_by_reference
from scripts.benchmarks.accuracy.peers.sketches import run_mash, run_sourmash
from scripts.dataset import Record

SHORTLIST_HITS = 10
"""The hits that each of three peers adds to dc-megablast's shortlist, per exclusion level."""


@dataclass(frozen=True)
class Peer:
    name: str
    panel: ReferencePanel
    measures: dict[str, NDArray]
    """By query id, an array of shape (measures, references). Measure 0 ranks the references, and is
    0
    for no hit. A cutoff may be applied to any measure."""

    def rank_hits(self, case: Case) -> NDArray[np.intp]:
        """Return the rows of the hits that ``case`` does not exclude, best first.

        Ties are in seeded random order, because the reference is ordered by taxonomy.
        """
        scores = self.measures[case.query.id][0]
        rows = np.flatnonzero((scores > 0) & ~self.panel.get_excluded_mask(case))
        rows = np.random.default_rng(list(case.query.id.encode())).permutation(rows)
        return rows[np.argsort(-scores[rows], kind="stable")]

    def find_top_hit(self, case: Case) -> int | None:
        """Return the row of the best hit for ``case``, or None."""
        return next(map(int, self.rank_hits(case)), None)


def build_score_peer(
    name: str, panel: ReferencePanel, queries: Sequence[Record], scores: Sequence[NDArray]
) -> Peer:
    """Return a peer with one measure; ``scores`` has an array of shape (references,) per query."""
    rows = zip(queries, scores, strict=True)
    return Peer(name, panel, {query.id: row[np.newaxis] for query, row in rows})


def _build_alignment_peer(
    name: str,
    panel: ReferencePanel,
    queries: Sequence[Record],
    alignments_by_query: Iterable[NDArray],
) -> Peer:
    """Return a peer with four measures: bit score, bits and matches per query base, and
    identity.
    """
    measures = {}
    for query, alignments in zip(queries, alignments_by_query, strict=True):
        bits, match_counts, length = (
            sum_by_reference(alignments, column, len(panel.records))
            for column in ("bits", "same", "length")
        )
        query_length = len(query.sequence)
        values = [
            bits,
            bits / query_length,
            match_counts / query_length,
            match_counts / np.maximum(length, 1),
        ]
        measures[query.id] = np.array(values, np.float32)
    return Peer(name, panel, measures)


def run_megablast(
    cache_directory: Path, panel: ReferencePanel, queries: Sequence[Record]
) -> list[Peer]:
    """Return two megablast peers: by total score, and by a total that counts each query base
    once.
    """
    alignments = Blast(cache_directory, panel).run_megablast(queries)
    return [
        _build_alignment_peer("megablast", panel, queries, alignments),
        _build_alignment_peer(
            "megablast, overlaps once", panel, queries, map(remove_overlaps, alignments)
        ),
    ]


def run_dc_megablast(
    cache_directory: Path,
    panel: ReferencePanel,
    queries: Sequence[Record],
    shortlist_peers: Sequence[Peer],
) -> Peer:
    """Return the dc-megablast peer, run on the best hits of ``shortlist_peers``.

    A search of the whole reference would take minutes.
    """

    def build_shortlist(query: Record) -> NDArray:
        cases = build_cases([query], list(TOP_HIT_LEVELS.values()))
        return np.unique(
            np.concatenate(
                [
                    peer.rank_hits(case)[:SHORTLIST_HITS]
                    for peer in shortlist_peers
                    for case in cases
                ]
            )
        )

    alignments = Blast(cache_directory, panel).run_dc_megablast(
        queries, [build_shortlist(query) for query in queries]
    )
    return _build_alignment_peer(
        "dc-megablast, shortlist", panel, queries, map(remove_overlaps, alignments)
    )


def run_all_peers(
    cache_directory: Path,
    panel: ReferencePanel,
    queries: Sequence[Record],
    blast_queries: Sequence[Record],
) -> list[Peer]:
    """Return every peer, megablast first. The BLAST peers run only on ``blast_queries``."""

    def build_mash_peer(name: str, k: int, sketch_size: int) -> Peer:
        scores = run_mash(
            cache_directory / f"mash-{k}-{sketch_size}", panel.records, queries, k, sketch_size
        )
        return build_score_peer(f"Mash, {name}", panel, queries, scores)

    def build_sourmash_peer(name: str, k: int, scaled: int, protein: bool = False) -> Peer:
        directory = cache_directory / f"sourmash{'-protein' * protein}-{k}-{scaled}"
        scores = run_sourmash(directory, panel.records, queries, k, scaled, protein)
        return build_score_peer(f"sourmash, {name}", panel, queries, scores)

    blast = run_megablast(cache_directory, panel, blast_queries)
    dna = build_sourmash_peer("k=15, scaled=2", 15, 2)
    translated = build_sourmash_peer("translated, k=7, scaled=4", 7, 4, protein=True)
    return [
        *blast,
        run_dc_megablast(cache_directory, panel, blast_queries, [blast[0], dna, translated]),
        build_mash_peer("defaults", 21, 1000),
        build_mash_peer("k=15, s=5000", 15, 5000),
        build_sourmash_peer("defaults", 31, 1000),
        dna,
        translated,
    ]


def load_dssim_peer(db: Path, panel: ReferencePanel, queries: Sequence[Record]) -> Peer:
    """Return placer's DSSIM ranking as a peer, from the matrix of ``db``, a database of
    ``panel``.
    """
    from placer.builder.open_database import open_reference

    reference = open_reference(db)
    rows = {id: row for row, id in enumerate(reference.ids)}
    columns = np.array([rows[record.id] for record in panel.records])
    scores = [2 - reference.matrix[rows[query.id]][columns] for query in queries]
    return build_score_peer("placer `--rank-by dssim --exact`", panel, queries, scores)
