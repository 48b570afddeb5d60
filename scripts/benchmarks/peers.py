"""The CPU and wall times of the main commands, each beside its peer in the same run.

DIR is a database of the data directory's reference; it is not changed. Needs Linux, and mash and
vsearch on the PATH. ``reads DATA speed`` times ``skim``.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import placer
from placer.builder.starter import get_packaged_path
from placer.parallel import resolve_thread_count
from placer.sequence.records import Genome
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.speed_context import BenchmarkContext, Command, sample_genomes
from scripts.benchmarks.usage import (
    PLACER,
    Usage,
    create_parser,
    format_duration,
    format_memory,
    measure_command,
    measure_fastest,
)
from scripts.dataset import load_records

Measurement = tuple[str, Usage]
"""A row's name and usage. A command named "" only prepares the next, and gets no row."""

_BARCODE_QUERY_COUNT = 4_400
_GENOME_QUERY_COUNTS = 1, 300, 1_000
_HTML_QUERY_COUNT = 150


def measure_first_run(context: BenchmarkContext, runs: int) -> Iterator[Measurement]:
    """Yield the usage of the README's example with empty caches, and of its second run."""
    directory = context.scratch / "first-run"
    variables = [
        f"{name}={directory / name}"
        for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME")
    ]
    query = get_packaged_path("examples") / "known_species.fasta"
    command = "env", "-u", "PLACER_DB", *variables, *PLACER, "place", query
    command += "--threads", context.threads
    commands = {"": ("rm", "-rf", directory), "the first run": command, "the second run": command}
    yield from measure_fastest(runs, commands).items()


def measure_build(context: BenchmarkContext, runs: int) -> Iterator[Measurement]:
    """Yield the usage of ``build-db`` on the reference's genomes, and that of Mash."""
    fasta, threads = context.write_dataset("reference", context.members), context.threads
    db, sketch = context.scratch / "built.db", context.scratch / "reference.msh"
    options = "--taxonomy", fasta.with_suffix(".tsv"), "--no-map", "--threads", threads
    commands: dict[str, Command] = {
        "": ("rm", "-rf", db),
        "`build-db --no-map`": (*PLACER, "build-db", fasta, "--db", db, *options),
        "`mash sketch`": ("mash", "sketch", "-i", "-p", threads, "-o", sketch, fasta),
    }
    yield from measure_fastest(runs, commands).items()


def measure_genomes(context: BenchmarkContext, runs: int) -> Iterator[Measurement]:
    """Yield the usage of ``place`` and of Mash, for each number of genomes."""
    for count in map(context.scale_count, _GENOME_QUERY_COUNTS):
        queries = context.write_queries(count)
        commands = {
            f"`place`, {count:,}": context.build_place_command(queries),
            "`mash dist`": context.build_mash_command(queries),
        }
        yield from measure_fastest(runs, commands).items()


def measure_report(context: BenchmarkContext, runs: int) -> Iterator[Measurement]:
    """Yield the usage of ``place`` on genomes, without and with an HTML report."""
    count = context.scale_count(_HTML_QUERY_COUNT)
    command = context.build_place_command(context.write_queries(count))
    commands = {
        f"`place`, {count:,} genomes": command,
        "with `--html`": (*command, "--html", context.scratch / "report.html"),
    }
    yield from measure_fastest(runs, commands).items()


def measure_barcodes(
    context: BenchmarkContext,
    runs: int,
    table_name: str,
    library_size: int,
    audits_library: bool = False,
) -> Iterator[Measurement]:
    """Yield the usage of ``place`` and SINTAX for disjoint samples of the table ``table_name``.

    With ``audits_library``, also yield that of ``audit`` and ``place`` on the library's records.
    """
    records = load_records(context.data, table_name)
    query_count, library_size = map(context.scale_count, (_BARCODE_QUERY_COUNT, library_size))
    sample = sample_genomes(
        [Genome(r.id, r.sequence, organism=r.organism, lineage=r.lineage) for r in records],
        library_size + query_count,
    )
    library = context.write_dataset(table_name, sample[:library_size])
    queries = context.write_dataset(f"{table_name}-queries", sample[library_size:])
    db, sintax, udb, output = (library.with_suffix(s) for s in (".db", ".fa", ".udb", ".txt"))
    threads = "--threads", context.threads
    placer.build_db(library, db, taxonomy=library.with_suffix(".tsv"), threads=context.threads)
    measure_command(*PLACER, "export", "--db", db, "--format", "sintax", "-o", sintax)
    measure_command("vsearch", "--makeudb_usearch", sintax, "--output", udb)
    commands: dict[str, Command] = {
        f"`place`, {query_count:,} against {library_size:,}": context.build_place_command(
            queries, db
        ),
        "SINTAX": ("vsearch", "--sintax", queries, "--db", udb, "--tabbedout", output, *threads),
    }
    if audits_library:
        commands["`audit` of that library"] = (*PLACER, "audit", "--db", db, *threads)
        commands["`place` of its records"] = context.build_place_command(library, db)
    yield from measure_fastest(runs, commands).items()


_SECTIONS: dict[str, tuple[str, Callable[[BenchmarkContext, int], Iterator[Measurement]]]] = {
    "first-run": ("After installing", measure_first_run),
    "build": ("Building", measure_build),
    "genomes": ("Genomes", measure_genomes),
    "report": ("The HTML report", measure_report),
    "barcodes": (
        "Full COI barcodes",
        partial(
            measure_barcodes, table_name="coi_arthropods", library_size=2_000, audits_library=True
        ),
    ),
    "amplicons": (
        "Short COI amplicons",
        partial(measure_barcodes, table_name="coi_diptera_short", library_size=34_000),
    ),
}
"""The title and the function of each section, by its name for ``--only``."""


def main(argv: Sequence[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--db", type=Path, required=True, metavar="DIR")
    parser.add_argument("--threads", type=int, default=resolve_thread_count(None))
    parser.add_argument("--runs", type=int, default=3, help="the fastest of them is reported")
    parser.add_argument("--scale", type=float, default=1, help="the fraction of each workload")
    parser.add_argument("--only", action="append", choices=_SECTIONS, help="repeatable")
    options = parser.parse_args(argv)
    measure_command(*PLACER, "compile")  # so that only the first run includes compilation
    with TemporaryDirectory() as scratch:
        context = BenchmarkContext(
            options.data, options.db, Path(scratch), options.threads, options.scale
        )
        for section in options.only or _SECTIONS:
            title, measure_section = _SECTIONS[section]
            rows = [
                (name, *map(format_duration, (usage.cpu, usage.wall)), format_memory(usage))
                for name, usage in measure_section(context, options.runs)
                if name
            ]
            print(format_table(title, ("", "CPU", "wall", "memory"), rows), flush=True)
