"""Time building, updating and searching references, against kraken2-build, mash and vsearch.

At full size it needs about 15 GB of scratch space and, without --db, half an hour for the map.
A figure that misses its target is in bold; the targets hold for --scale 1.
"""

import lzma
import resource
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from placer.io.writers import write_fasta
from placer.parallel import resolve_thread_count
from placer.sequence.records import Genome, Lineage
from scripts.benchmarks import evolved
from scripts.benchmarks.accuracy.markdown import format_bold, format_table
from scripts.benchmarks.usage import (
    PLACER,
    Usage,
    create_parser,
    format_duration,
    format_memory,
    measure_command,
    measure_median,
)

MAX_DOUBLING_RATIO = 2.2
"""Twice the input may take this many times as long."""
QUERY_COUNT = 1_000
RUN_COUNT = 3

TableRow = tuple[str, str, str, str, str, str]


def format_row(label: str, usage: Usage, result: str = "", target: str = "") -> TableRow:
    return (
        label,
        format_duration(usage.wall),
        format_duration(usage.cpu),
        format_memory(usage),
        result,
        target,
    )


def format_ratio_row(
    label: str, usage: Usage, baseline: Usage, baseline_name: str, max_ratio: float
) -> TableRow:
    """Return a row with the ratio of the wall times of ``usage`` and ``baseline``."""
    ratio = usage.wall / baseline.wall
    return format_row(
        label,
        usage,
        format_bold(f"{ratio:.2f} × {baseline_name}", ratio > max_ratio),
        f"at most {max_ratio:g}",
    )


def format_memory_row(usage: Usage, max_gigabytes: int) -> TableRow:
    used_gigabytes = usage.anonymous_bytes / 1e9
    return (
        "",
        "",
        "",
        "",
        format_bold(f"{used_gigabytes:.2f} GB", used_gigabytes > max_gigabytes),
        f"at most {max_gigabytes}",
    )


def measure_database_bytes(db: Path) -> int:
    return sum(path.stat().st_size for path in db.rglob("*") if path.is_file())


class BuildBenchmark:
    def __init__(self, data: Path, scratch: Path, scale: float, threads: int, db: Path | None):
        self.data, self.scratch, self.scale, self.threads = data, scratch, scale, threads
        self.mapped_db, self.db = db, scratch / "db"

    @cached_property
    def real_genomes(self) -> list[Genome]:
        return evolved.read_labelled_genomes(
            self.data / "reference.fasta.xz", self.data / "reference.tsv"
        )

    @cached_property
    def reference_genomes(self) -> list[Genome]:
        return self.real_genomes[:: round(1 / self.scale)]

    def scale_count(self, count: int) -> int:
        return round(count * self.scale)

    def make_command(self, *arguments: object) -> tuple[object, ...]:
        return *PLACER, *arguments, "--db", self.db, "--threads", self.threads

    def measure_build(self, genomes: Iterable[Genome], *options: str) -> Usage:
        inputs = evolved.write_build_inputs(genomes, self.scratch / "input")
        shutil.rmtree(self.db, ignore_errors=True)
        return measure_command(*self.make_command("build-db", *inputs, *options))

    def benchmark_genomes(self) -> Iterator[TableRow]:
        placer_usage = self.measure_build(self.reference_genomes, "--no-map")
        fasta, sketch = self.scratch / "input.fasta", self.scratch / "sketch"
        mash = measure_median(1, "mash", "sketch", "-i", "-p", self.threads, "-o", sketch, fasta)
        kraken = self.measure_kraken_build()
        yield format_row("`mash sketch`", mash)
        yield format_row("`kraken2-build`", kraken)
        label = f"`build-db --no-map`, {len(self.reference_genomes):,} genomes"
        yield format_ratio_row(label, placer_usage, kraken, "kraken2-build", 1)
        yield format_ratio_row("", placer_usage, mash, "mash", 6)

    def measure_kraken_build(self) -> Usage:
        """Return the usage of ``kraken2-build --build`` alone, on an unmasked library."""
        db, library = self.scratch / "kraken", self.scratch / "kraken.fasta"
        taxids: dict[Lineage, int] = {(): 1}
        with library.open("w") as stream:
            for genome in self.reference_genomes:
                for depth in range(len(genome.lineage) + 1):
                    taxid = taxids.setdefault(genome.lineage[:depth], len(taxids) + 1)
                write_fasta(stream, Genome(f"{genome.id}|kraken:taxid|{taxid}", genome.sequence))
        names, nodes = [], []
        for path, taxid in taxids.items():
            rank, name = path[-1] if path else (None, "root")
            names.append(f"{taxid}\t|\t{name}\t|\t\t|\tscientific name\t|\n")
            nodes.append(f"{taxid}\t|\t{taxids[path[:-1]]}\t|\t{rank or 'no rank'}\t|\n")
        (db / "taxonomy").mkdir(parents=True)
        (db / "taxonomy" / "names.dmp").write_text("".join(names))
        (db / "taxonomy" / "nodes.dmp").write_text("".join(nodes))
        measure_command("kraken2-build", "--add-to-library", library, "--no-masking", "--db", db)
        usage = measure_command("kraken2-build", "--build", "--threads", self.threads, "--db", db)
        return usage._replace(anonymous_bytes=0)  # Its child processes are not sampled.

    def measure_doubling(
        self, description: str, count: int, make_genomes: Callable[[int], Iterable[Genome]]
    ) -> tuple[list[TableRow], Usage]:
        """Return rows that compare builds of half and all of ``count``, and the latter's usage."""
        half_usage, full_usage = (
            self.measure_build(make_genomes(size), "--no-map") for size in (count // 2, count)
        )
        format_label = f"`build-db --no-map`, {{:,}} {description}".format
        rows = [
            format_row(format_label(count // 2), half_usage),
            format_ratio_row(
                format_label(count), full_usage, half_usage, "half", MAX_DOUBLING_RATIO
            ),
        ]
        return rows, full_usage

    def benchmark_refseq(self) -> Iterator[TableRow]:
        rows, full_usage = self.measure_doubling(
            "like RefSeq's, of 33 kb on average",
            self.scale_count(18_000),
            lambda count: evolved.simulate_refseq(
                self.real_genomes, count, count * 600_000_000 // 18_000
            ),
        )
        yield from [*rows, format_memory_row(full_usage, 2)]

    def benchmark_population(self) -> Iterator[TableRow]:
        human = next(genome for genome in self.real_genomes if genome.organism == "Homo sapiens")
        size, description = self.scale_count(20_000), "near-identical genomes"
        yield from self.measure_doubling(
            description, size, lambda count: evolved.simulate_population(human, count)
        )[0]

    def benchmark_updates(self) -> Iterator[TableRow]:
        if self.mapped_db:
            shutil.rmtree(self.db, ignore_errors=True)
            shutil.copytree(self.mapped_db, self.db)
            measure_command(*self.make_command("build-map"))  # Upgrade the format and the index.
        else:
            self.measure_build(self.reference_genomes)
        genome = evolved.read_labelled_genomes(
            self.data / "later.fasta.xz", self.data / "later.tsv"
        )[0]
        genome_arguments = evolved.write_build_inputs(
            [replace(genome, id="newcomer")], self.scratch / "one"
        )
        exact = measure_median(
            RUN_COUNT, *self.make_command("place", "--exact", genome_arguments[0])
        )
        yield format_row("`place --exact`, one genome", exact)
        commands: dict[str, list[str | Path]] = {
            "add": genome_arguments,
            "remove": ["newcomer", "--yes"],
        }
        runs: dict[str, list[tuple[Usage, int]]] = {name: [] for name in commands}
        for _ in range(1 + RUN_COUNT):
            for name, arguments in commands.items():
                runs[name].append(self.measure_write(name, *arguments))
        for name, (_, *timed) in runs.items():
            yield format_ratio_row(
                f"`{name}`, one genome", sorted(timed)[RUN_COUNT // 2][0], exact, "that", 2.5
            )
            written_bytes = max(size for _, size in timed)
            percentage = 100 * written_bytes / measure_database_bytes(self.db)
            result = f"writes {written_bytes / 1e6:.1f} MB, {percentage:.2f}% of the database"
            yield "", "", "", "", format_bold(result, percentage >= 2), "under 2%"

    def measure_write(self, *arguments: object) -> tuple[Usage, int]:
        """Return a command's usage and the bytes it wrote, at least the size of its new files."""
        files, before = set(self.db.rglob("*")), resource.getrusage(resource.RUSAGE_CHILDREN)
        usage = measure_command(*self.make_command(*arguments))
        blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before.ru_oublock
        new_file_bytes = sum(path.stat().st_size for path in set(self.db.rglob("*")) - files)
        return usage, max(512 * blocks, new_file_bytes)

    def benchmark_barcodes(self) -> Iterator[TableRow]:
        labels = self.scratch / "barcodes.tsv"
        labels.write_bytes(lzma.decompress((self.data / "barcodes.tsv.xz").read_bytes()))
        ancestors = evolved.read_labelled_genomes(self.data / "barcodes.fasta.xz", labels)
        small_count, large_count = self.scale_count(200_000), self.scale_count(1_000_000)
        rng = np.random.default_rng(1)
        sample = islice(
            evolved.simulate_barcodes(ancestors), 0, small_count, max(small_count // QUERY_COUNT, 1)
        )
        unseen = [
            replace(g, sequence=evolved.mutate_sequence(g.sequence, 0.01, rng)) for g in sample
        ]
        queries = evolved.write_build_inputs(unseen, self.scratch / "queries")[0]
        place_command = self.make_command("place", queries, "--format", "tsv")

        sintax, udb = self.scratch / "sintax.fasta", self.scratch / "sintax.udb"
        with sintax.open("w") as stream:
            for genome in islice(evolved.simulate_barcodes(ancestors), small_count):
                taxa = (f"{rank[0]}:{name}" for rank, name in genome.lineage if rank)
                header = f"{genome.id};tax={','.join(taxa)};".replace(" ", "_")
                write_fasta(stream, Genome(header, genome.sequence))
        vsearch = ("vsearch", "--threads", self.threads)
        index_usage = measure_command(*vsearch, "--makeudb_usearch", sintax, "--output", udb)
        yield format_row("`vsearch --makeudb_usearch`", index_usage)
        build_usage = self.measure_build(islice(evolved.simulate_barcodes(ancestors), small_count))
        yield format_ratio_row(
            f"`build-db`, {small_count:,} barcodes", build_usage, index_usage, "vsearch", 1
        )
        calls = self.scratch / "calls.tsv"
        vsearch_usage = measure_median(
            1, *vsearch, "--sintax", queries, "--db", udb, "--tabbedout", calls
        )
        yield format_row("`vsearch --sintax`", vsearch_usage)
        placer_usage = measure_median(RUN_COUNT, *place_command)
        yield format_ratio_row(
            f"`place`, {len(unseen):,} against those", placer_usage, vsearch_usage, "vsearch", 0.5
        )

        build_usage = self.measure_build(islice(evolved.simulate_barcodes(ancestors), large_count))
        yield from (
            format_row(f"`build-db`, {large_count:,} barcodes", build_usage),
            format_memory_row(build_usage, 4),
        )
        label = f"`place`, {len(unseen):,} against those"
        yield format_ratio_row(
            label,
            measure_median(RUN_COUNT, *place_command),
            placer_usage,
            f"against {small_count:,}",
            2,
        )


BENCHMARKS = {
    "genomes": BuildBenchmark.benchmark_genomes,
    "refseq": BuildBenchmark.benchmark_refseq,
    "changes": BuildBenchmark.benchmark_updates,
    "barcodes": BuildBenchmark.benchmark_barcodes,
    "population": BuildBenchmark.benchmark_population,
}


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--scale", type=float, default=1, help="the fraction of each full size")
    parser.add_argument("--db", type=Path, help="the whole reference with its map, to be copied")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(argv)
    threads = resolve_thread_count(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        bench = BuildBenchmark(options.data, Path(scratch), options.scale, threads, options.db)
        # Fill the compilation cache, so that no timed run compiles.
        bench.measure_build(bench.real_genomes[::40], "--no-map")
        for name in options.only:
            header = ["work", "wall", "CPU", "memory", "result", "target"]
            print(
                format_table(f"{name}, {threads} threads", header, BENCHMARKS[name](bench)),
                flush=True,
            )
