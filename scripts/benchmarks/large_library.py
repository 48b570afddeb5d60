"""Time and memory for libraries of millions of barcodes, evolved from the real ones.

At full size it needs about 15 GB of scratch space.
"""

import gzip
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from placer.sequence.records import Genome
from scripts.benchmarks import evolved
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.usage import (
    PLACER,
    Usage,
    create_parser,
    format_duration,
    format_memory,
    measure_command,
    measure_median,
)

BLOCK_RECORDS = 1_000_000
BLOCK_COUNT = 5
"""The two libraries have one block of records, and this many."""
SELECTED_RECORDS, SCANNED_BLOCK_COUNT = 100_000, 20
QUERY_COUNT = 1_000


def format_records(genomes: Iterable[Genome], domain: str = "Eukaryota") -> Iterator[bytes]:
    """Yield each of ``genomes`` as FASTA with a SINTAX header, under the given ``domain``."""
    for genome in genomes:
        taxa = ",".join(f"{rank[0]}:{name}" for rank, name in genome.lineage if rank)
        yield f">{genome.id};tax=d:{domain},{taxa};\n".encode() + genome.sequence + b"\n"


def format_row(label: str, usage: Usage) -> tuple[str, ...]:
    return label, format_duration(usage.wall), format_duration(usage.cpu), format_memory(usage)


def measure_libraries(
    ancestors: list[Genome], scratch: Path, scale: float, threads: int
) -> Iterator[tuple[str, ...]]:
    """Yield table rows for building and querying both libraries, and for selecting a taxon."""
    block_records, rng = round(BLOCK_RECORDS * scale), np.random.default_rng(1)
    library, queries, db = scratch / "library.fasta", scratch / "queries.fasta", scratch / "db"
    options = "--db", db, "--threads", threads
    sample = islice(evolved.simulate_barcodes(ancestors), 0, 20 * QUERY_COUNT, 20)
    queries.write_bytes(
        b"".join(b">q\n%s\n" % evolved.mutate_sequence(g.sequence, 0.01, rng) for g in sample)
    )
    barcodes, scanned = evolved.simulate_barcodes(ancestors), scratch / "scanned.fasta.gz"
    for previous_count, count in (0, block_records), (block_records, BLOCK_COUNT * block_records):
        with library.open("ab") as stream:
            stream.writelines(format_records(islice(barcodes, count - previous_count)))
        if not previous_count:
            scanned.write_bytes(gzip.compress(library.read_bytes(), 1) * SCANNED_BLOCK_COUNT)
        build_usage = measure_command(*PLACER, "build-db", library, *options)
        yield format_row(f"`build-db`, {count:,} barcodes", build_usage)
        place_usage = measure_median(1, *PLACER, "place", queries, "--format", "tsv", *options)
        yield format_row(f"`place`, {QUERY_COUNT:,} queries against those", place_usage)
        shutil.rmtree(db)

    selected_count = round(SELECTED_RECORDS * scale)
    with gzip.open(scanned, "ab", 1) as compressed:
        compressed.writelines(format_records(islice(barcodes, selected_count), "Selecta"))
    total_count = SCANNED_BLOCK_COUNT * block_records + selected_count
    yield format_row(
        f"`build-db --taxon`, {selected_count:,} of {total_count:,}",
        measure_command(*PLACER, "build-db", scanned, "--taxon", "Selecta", *options),
    )


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the fraction of each full size")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args(argv)
    ancestors = evolved.read_labelled_genomes(
        options.data / "barcodes.fasta.xz", options.data / "barcodes.tsv.xz"
    )
    with TemporaryDirectory() as scratch:
        rows = measure_libraries(ancestors, Path(scratch), options.scale, options.threads)
        print(format_table("Large libraries", ("work", "wall", "CPU", "memory"), rows))
