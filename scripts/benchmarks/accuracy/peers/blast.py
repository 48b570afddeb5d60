"""Run BLAST, with enough hits per query that one remains when its order is excluded."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
from numpy.typing import NDArray

from scripts.benchmarks.accuracy.cases import EXCLUSION_LEVELS, Case, ReferencePanel
from scripts.benchmarks.accuracy.peers.cache import format_fasta, load_or_compute, run_command
from scripts.dataset import Record

ALIGNMENT_DTYPE = np.dtype(
    [
        ("row", "i4"),
        ("start", "i4"),
        ("end", "i4"),
        ("bits", "f4"),
        ("same", "i4"),
        ("length", "i4"),
    ]
)
_OUTPUT_FORMAT = "6 qseqid sseqid qstart qend bitscore nident length"

MAX_HITS = 500
"""blastn's default limit on the references reported."""

MIN_REMAINING_HITS = 25
MAX_EXTRA_HITS = 100
"""A truncated hit list with under MIN_REMAINING_HITS outside an excluded clade is extended by up to
this many hits from outside the clade."""


class Blast:
    """BLAST searches of ``panel``, with the database and results cached in ``directory``."""

    def __init__(self, directory: Path, panel: ReferencePanel) -> None:
        self.directory = directory
        self.panel = panel

    def run_megablast(self, queries: Sequence[Record]) -> list[NDArray]:
        """Return the ALIGNMENT_DTYPE array of each of ``queries``, under blastn's defaults."""

        def search_batch(batch: Sequence[Record]) -> Iterator[NDArray]:
            return map(self._extend_hits, batch, self.run_blastn(batch), strict=True)

        return load_or_compute(self.directory / "megablast", queries, search_batch, batch_size=10)

    def run_dc_megablast(
        self, queries: Sequence[Record], shortlists: Sequence[NDArray]
    ) -> list[NDArray]:
        """Return dc-megablast's alignments of each query with its rows in ``shortlists``."""
        rows = dict(zip((query.id for query in queries), shortlists, strict=True))

        def search_batch(batch: Sequence[Record]) -> list[NDArray]:
            task = ("-task", "dc-megablast")
            return [
                self._search_with_id_list(query, "-seqidlist", rows[query.id], *task)
                for query in batch
            ]

        return load_or_compute(self.directory / "dc-megablast", queries, search_batch, batch_size=1)

    def _extend_hits(self, query: Record, alignments: NDArray) -> NDArray:
        """Return ``alignments`` of ``query``, extended where an exclusion level leaves too few
        hits.
        """
        latest_rows, limit = np.unique(alignments["row"]), MAX_HITS
        for level in EXCLUSION_LEVELS:
            excluded = self.panel.get_excluded_mask(Case(query, level))
            if (
                len(latest_rows) >= limit
                and np.count_nonzero(~excluded[latest_rows]) < MIN_REMAINING_HITS
            ):
                rows, options = np.flatnonzero(excluded), ("-max_target_seqs", MAX_EXTRA_HITS)
                extra_alignments = self._search_with_id_list(
                    query, "-negative_seqidlist", rows, *options
                )
                latest_rows, limit = np.unique(extra_alignments["row"]), MAX_EXTRA_HITS
                alignments = np.concatenate(
                    [
                        alignments,
                        extra_alignments[~np.isin(extra_alignments["row"], alignments["row"])],
                    ]
                )
        return alignments

    def _search_with_id_list(
        self, query: Record, flag: str, rows: NDArray, *options: object
    ) -> NDArray:
        """Return the alignments of ``query``, with ``rows`` selected or excluded by blastn's
        ``flag``.
        """
        with NamedTemporaryFile("w") as id_file:
            id_file.writelines(f"r{row}\n" for row in rows)
            id_file.flush()
            return self.run_blastn([query], (flag, id_file.name, *options))[0]

    def _ensure_database(self) -> Path:
        """Return the path of the BLAST database, building it if it does not exist."""
        directory = self.directory / "blastdb"
        if not directory.exists():
            partial_directory = self.directory / "blastdb.partial"
            options = ("-dbtype", "nucl", "-parse_seqids", "-title", "reference")
            run_command(
                "makeblastdb",
                *options,
                "-out",
                partial_directory / "db",
                stdin=format_fasta(self.panel.records),
            )
            partial_directory.replace(directory)
        return directory / "db"

    def run_blastn(
        self, queries: Sequence[Record], options: Sequence[object] = ()
    ) -> list[NDArray]:
        """Return the alignments of each of ``queries`` under blastn ``options``, without
        caching.
        """
        output = run_command(
            "blastn",
            "-db",
            self._ensure_database(),
            "-outfmt",
            _OUTPUT_FORMAT,
            *options,
            stdin=format_fasta(queries),
        )
        alignments_by_query: list[list[tuple[float, ...]]] = [[] for _ in queries]
        for line in output.splitlines():
            query, subject, *values = line.split()
            alignments_by_query[int(query[1:])].append((int(subject[1:]), *map(float, values)))
        return [np.array(alignments, ALIGNMENT_DTYPE) for alignments in alignments_by_query]


def sum_by_reference(alignments: NDArray, column: str, reference_count: int) -> NDArray[np.float64]:
    """Return the sum of ``column`` of ``alignments`` by row, with shape (reference_count,)."""
    return np.bincount(alignments["row"], alignments[column], reference_count).astype(np.float64)


def remove_overlaps(alignments: NDArray) -> NDArray:
    """Return ``alignments``, scaled so that each query base counts once per reference.

    Better alignments take precedence. Tandem repeats align many times, which inflates a total
    score.
    """
    scaled = alignments[np.lexsort((-alignments["bits"], alignments["row"]))]
    covering_row = np.full(scaled["end"].max(initial=0), -1, np.int32)
    fractions = []
    for row, start, end in scaled[["row", "start", "end"]].tolist():
        span = covering_row[start - 1 : end]
        fractions.append(np.count_nonzero(span != row) / len(span))
        span[:] = row
    for column in ("bits", "same", "length"):
        scaled[column] = scaled[column] * fractions
    return scaled
