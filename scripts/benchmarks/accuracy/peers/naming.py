"""Identify species with megablast and vsearch. Each result is a reference row, or -1 for none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from placer.sequence.records import RANKS
from scripts.benchmarks.accuracy.cases import ReferencePanel
from scripts.benchmarks.accuracy.peers.blast import Blast, remove_overlaps, sum_by_reference
from scripts.benchmarks.accuracy.peers.cache import format_fasta, load_or_compute, run_command
from scripts.dataset import Record

Records = Sequence[Record]
RowsByPeer = dict[str, list[int]]
"""By peer name, the reference row assigned to each query."""
_CLOSE_HIT_OPTIONS = ("-max_target_seqs", 5, "-word_size", 100)
"""Genomes that are 98% identical share dozens of 100-mers, and the search is five times faster."""


def identify_with_megablast(
    cache_directory: Path, reference: Records, queries: Records
) -> RowsByPeer:
    """Return each query's hit with the best total score, at identity cutoffs of 98% and 99%."""
    directory = _get_cache_directory(cache_directory, reference)
    search = partial(
        Blast(directory, ReferencePanel(reference)).run_blastn, options=_CLOSE_HIT_OPTIONS
    )
    hits = []
    for alignments in map(
        remove_overlaps, load_or_compute(directory / "top", queries, search, batch_size=20)
    ):
        bits, match_counts, length = (
            sum_by_reference(alignments, column, len(reference))
            for column in ("bits", "same", "length")
        )
        row = int(bits.argmax())
        hits.append((row, 100 * match_counts[row] / max(length[row], 1)))
    return {
        f"megablast at {min_identity}%": [
            row if identity >= min_identity else -1 for row, identity in hits
        ]
        for min_identity in (98, 99)
    }


def identify_with_vsearch(
    cache_directory: Path, reference: Records, queries: Records
) -> RowsByPeer:
    """Return each query's row in ``reference`` according to SINTAX and to usearch_global."""
    directory = _get_cache_directory(cache_directory, reference)
    queries = [replace(query, id=quote(query.id, safe="")) for query in queries]
    peers: dict[str, Callable[[Records, Records], Iterator[NDArray]]] = {
        "SINTAX at 0.8": _run_sintax,
        "usearch_global at 98%": _run_usearch,
    }
    return {
        name: [
            *map(
                int,
                load_or_compute(directory / name, queries, partial(peer, reference), len(queries)),
            )
        ]
        for name, peer in peers.items()
    }


def identify_markers_with_vsearch(
    cache_directory: Path, reference: Records, queries: Records
) -> dict[str, list[list[str]]]:
    """Return, by peer, the species of each query's top hits at 99%, and the species of SINTAX.

    Each haplotype of a species is searched once, on the strand on which it is stored.
    """
    reference = list(
        {(entry.get_name("species"), entry.sequence): entry for entry in reference}.values()
    )
    directory = _get_cache_directory(cache_directory, reference)
    queries = [replace(query, id=quote(query.id, safe="")) for query in queries]
    peers: dict[str, Callable[[Records], Iterator[NDArray]]] = {
        "all top hits at 99%": partial(_run_top_hits, reference),
        "SINTAX at 0.8": partial(_run_sintax, reference, strand="plus"),
    }
    names = [record.get_name("species") for record in reference]
    return {
        peer: [
            sorted({name for row in rows.flat if row >= 0 and (name := names[row])})
            for rows in load_or_compute(directory / peer, queries, run_peer, len(queries))
        ]
        for peer, run_peer in peers.items()
    }


def _get_cache_directory(cache_directory: Path, reference: Records) -> Path:
    return cache_directory / xxh3_64_hexdigest(" ".join(record.id for record in reference).encode())


def _run_sintax(reference: Records, queries: Records, strand: str = "both") -> Iterator[NDArray]:
    """Yield the first row of the species that SINTAX assigns to each of ``queries``.

    Taxa are identified by their first row in ``reference``, so that names need no escaping.
    """
    first_rows: dict[str, int] = {}
    entries = []
    for row, record in enumerate(reference):
        names = [(rank[0], name) for rank in RANKS if (name := record.get_name(rank))]
        taxa = ",".join(f"{rank}:{first_rows.setdefault(rank + name, row)}" for rank, name in names)
        entries.append(f">r{row};tax={taxa};\n".encode() + record.sequence + b"\n")
    options = "--sintax_cutoff", 0.8, "--randseed", 1, "--tabbedout"
    for cells in _run_vsearch("--sintax", b"".join(entries), queries, *options, strand=strand):
        yield np.array(int(cells[-1].partition("s:")[2] or -1))


def _run_usearch(reference: Records, queries: Records) -> Iterator[NDArray]:
    """Yield the row of each query's best hit in ``reference`` with at least 98% identity."""
    options = "--id", 0.98, "--maxaccepts", 8, "--maxhits", 1, "--output_no_hits", "--blast6out"
    for cells in _run_vsearch("--usearch_global", format_fasta(reference), queries, *options):
        yield np.array(int(cells[1][1:] or -1))


def _run_top_hits(reference: Records, queries: Records) -> Iterator[NDArray]:
    """Yield the rows of each query's equally good best hits with at least 99% identity."""
    options = "--id", 0.99, "--maxaccepts", 64, "--top_hits_only", "--blast6out"
    rows: list[list[int]] = [[] for _ in queries]
    for query_id, target, *_ in _run_vsearch(
        "--usearch_global", format_fasta(reference), queries, *options, strand="plus"
    ):
        rows[int(query_id[1:])].append(int(target[1:]))
    yield from (np.array(query_rows, int) for query_rows in rows)


def _run_vsearch(
    command: str, reference: bytes, queries: Records, *options: object, strand: str = "both"
) -> list[list[str]]:
    """Return the fields of each output line of vsearch ``command`` on the FASTA ``reference``.

    The last of ``options`` must be the flag that takes the output path.
    """
    with NamedTemporaryFile() as file:
        file.write(reference)
        file.flush()
        common_options = "--db", file.name, "--strand", strand, "--threads", 1, "--quiet"
        output = run_command(
            "vsearch", command, "-", *common_options, *options, "-", stdin=format_fasta(queries)
        )
    return [line.split("\t") for line in output.decode().splitlines()]
