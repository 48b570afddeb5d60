"""The speed of ``place`` beside its peers, and the time and memory of every command.

DIR is a database of the data directory's reference, with its map; it is not changed. Needs Linux,
and mash, blastn, vsearch and py-spy on the PATH. Run it on an idle machine.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import placer
from placer.io.lineages import get_name_at_rank
from placer.maps.landmarks import compute_projection_error
from placer.parallel import resolve_thread_count
from placer.sequence.records import Genome
from scripts.benchmarks import dssim
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.every_command import time_every_command
from scripts.benchmarks.speed_context import BenchmarkContext, Command, sample_genomes
from scripts.benchmarks.usage import PLACER, create_parser, format_duration, measure_command


def time_one_query(context: BenchmarkContext) -> str:
    """megablast's time depends on how many relatives there are: a fish has many."""
    fish = next(g for g in context.unseen if get_name_at_rank(g.lineage, "class") == "Actinopteri")
    other = sample_genomes(context.unseen, 1)[0]
    return "\n".join(_time_single_genome(context, genome) for genome in (fish, other))


def _time_single_genome(context: BenchmarkContext, genome: Genome) -> str:
    query = context.write_dataset(f"one-{genome.id}", [genome])
    commands = {
        "`placer place`": context.build_place_command(query),
        "`placer.place()`": context.build_python_command(query),
        "`mash dist`": context.build_mash_command(query),
        "megablast": context.build_megablast_command(query),
        "megablast, 10 hits": (*context.build_megablast_command(query), "-max_target_seqs", 10),
        "`placer --help`": (*PLACER, "--help"),
        "`placer info`": (*PLACER, "info", "--db", context.db),
    }
    return context.compare_commands(f"One query, {genome.organism}", commands, runs=5)


def time_genomes(context: BenchmarkContext) -> str:
    count = context.scale_count(500)
    queries, report = context.write_queries(count), context.scratch / "report.html"
    commands = {
        "`placer place`": context.build_place_command(queries),
        "`placer.place()`": context.build_python_command(queries),
        "`placer place --html`": (*context.build_place_command(queries), "--html", report),
        "`placer place --threads 1`": context.build_place_command(queries, threads=1),
        "`mash dist`": context.build_mash_command(queries),
    }
    times = context.compare_commands(f"{count:,} genomes, {context.threads} threads", commands)
    return f"{times}\nThe report is {report.stat().st_size / 1e6:.1f} MB.\n"


def time_threads(context: BenchmarkContext) -> str:
    """Return the time per query on one and two threads, with start-up subtracted."""
    count = context.scale_count(2000)
    single_query, batch = context.write_queries(1), context.write_queries(count + 1)
    measure_command(*context.build_place_command(single_query))

    def subtract_start_up(cost: Callable[[Command], float], threads: int) -> float:
        return cost(context.build_place_command(batch, threads=threads)) - cost(
            context.build_place_command(single_query, threads=threads)
        )

    def count_samples(options: Iterable[str], command: Command) -> float:
        stacks = context.scratch / "stacks.txt"
        spy = "py-spy", "record", "--nonblocking", "--rate", 200, "--format", "raw", "-o", stacks
        measure_command(*spy, *options, "--", *command)
        return sum(int(line.rpartition(" ")[2]) for line in stacks.read_text().splitlines())

    one_thread, two_threads = (
        subtract_start_up(lambda command: measure_command(*command).wall, n) for n in (1, 2)
    )
    gil_fraction = subtract_start_up(partial(count_samples, ["--gil"]), 1) / 200 / one_thread
    row = (
        format_duration(one_thread / count),
        format_duration(two_threads / count),
        f"{one_thread / two_threads:.2f}",
        f"{gil_fraction:.1%}",
    )
    header = "one thread", "two threads", "gain", "one thread's time under the interpreter lock"
    return format_table(f"A query among {count:,} genomes, without start-up", header, [row])


def time_barcodes(context: BenchmarkContext) -> str:
    """Return the time for animal COI barcodes against others from the same data sets, beside
    SINTAX.
    """
    coi = [
        g
        for g in context.read_labelled("barcodes", "barcodes.tsv.xz")
        if ("marker", "COI") in g.extra
    ]
    reference_count, query_count = context.scale_count(2000), context.scale_count(5000)
    sample = sample_genomes(coi, reference_count + query_count)
    fasta, queries = (
        context.write_dataset("barcodes", sample[:reference_count]),
        context.write_dataset("unknown", sample[reference_count:]),
    )
    db, sintax, udb = (context.scratch / f"barcodes.{end}" for end in ("db", "sintax", "udb"))
    placer.build_db(fasta, db, taxonomy=fasta.with_suffix(".tsv"))
    with sintax.open("w") as stream:
        for barcode in sample[:reference_count]:
            ranks = "phylum", "class", "order", "family", "genus", "species"
            named = (
                f"{r[0]}:{name}" for r in ranks if (name := get_name_at_rank(barcode.lineage, r))
            )
            stream.write(f">{barcode.id};tax={','.join(named).replace(' ', '_')};\n")
            stream.write(f"{barcode.sequence.decode()}\n")
    measure_command("vsearch", "--makeudb_usearch", sintax, "--output", udb)
    options = (
        "--db",
        udb,
        "--tabbedout",
        context.scratch / "sintax.tsv",
        "--threads",
        context.threads,
    )
    commands = {
        "`placer place`": context.build_place_command(queries, db),
        "`vsearch --sintax`": ("vsearch", "--sintax", queries, *options),
    }
    return context.compare_commands(
        f"{query_count:,} barcodes against {reference_count:,}", commands
    )


def time_exact_dssim(context: BenchmarkContext) -> str:
    sequences = [genome.sequence for genome in context.members]
    return dssim.format_report(
        dssim.measure_pair_speed(sequences, context.threads, context.scale_count(dssim.TILE_EDGE))
    )


def measure_landmarks(context: BenchmarkContext) -> str:
    """Return the error of the default map position of unseen genomes, relative to the exact
    position.
    """
    queries, stored = context.write_queries(context.scale_count(200)), context.reference.landmarks
    assert stored is not None
    default, exact = (
        np.array([p.map for p in placer.place(queries, context.reference, exact=is_exact) if p.map])
        for is_exact in (False, True)
    )
    measured = np.quantile(compute_projection_error(default, exact), [0.5, 0.95, 1])
    rows = [
        (f"{len(exact)} unseen genomes", *(f"{fraction:.2%}" for fraction in measured)),
        ("held-out references", *(f"{fraction:.2%}" for fraction in stored.error_quantiles), ""),
    ]
    title = f"Error of {len(stored.rows):,} landmarks, as a fraction of the map's width"
    return format_table(title, ("", "median", "95th percentile", "largest"), rows)


SECTIONS = {
    section.__name__.partition("_")[2].replace("_", "-"): section
    for section in (
        time_one_query,
        time_genomes,
        time_threads,
        time_barcodes,
        time_exact_dssim,
        measure_landmarks,
        time_every_command,
    )
}


def main(argv: Sequence[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--db", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", action="append", choices=SECTIONS, help="repeatable")
    parser.add_argument("--threads", type=int, default=resolve_thread_count(None))
    parser.add_argument(
        "--scale", type=float, default=1, help="the fraction of each workload to run"
    )
    options = parser.parse_args(argv)
    with TemporaryDirectory() as scratch:
        context = BenchmarkContext(
            options.data, options.db, Path(scratch), options.threads, options.scale
        )
        for name in options.only or SECTIONS:
            print(SECTIONS[name](context), flush=True)
