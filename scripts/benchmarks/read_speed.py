"""The time and memory of skim beside Kraken 2, for ``reads DATA speed``."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from xopen import xopen

from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.read_context import ReadBenchmark
from scripts.benchmarks.simulated import Read
from scripts.benchmarks.usage import (
    PLACER,
    format_duration,
    format_memory,
    measure_command,
    measure_fastest,
)


def benchmark_speed(benchmark: ReadBenchmark) -> Iterator[str]:
    """Yield a table of the time and memory of skim, beside the time of Kraken 2.

    The background is a repeated block of up to a million reads: a tenth real, the rest random.
    """
    simulator, arguments = benchmark.simulator, benchmark.arguments
    genome, size = benchmark.select_genomes()[0].sequence, min(arguments.reads, 1_000_000)
    repeats = arguments.reads // size

    def simulate_block(sequences: Sequence[bytes], count: int) -> list[Read]:
        fold = 150 * count / sum(map(len, sequences))
        return [read for (read,) in simulator.simulate_reads(sequences, fold, "single")]

    def write_fastq(name: str, parts: Iterator[list[Read]]) -> Path:
        with xopen(benchmark.directory / name, "wb", threads=0) as stream:
            for part, reads in enumerate(parts):
                header = b"@A00123:45:HXXXXXXXX:1:%d:%%d 1:N:0:ACGTACGT\n%%s\n+\n%%s\n" % part
                stream.write(b"".join(header % (n, *read) for n, read in enumerate(reads)))
        return benchmark.directory / name

    background = simulate_block(benchmark.background_sequences, size // 10)
    random_bases = simulator.generate_dna(150 * (size - len(background) - size // 1000)).tobytes()
    qualities = [quality for _, quality in background]
    background += [
        (random_bases[start : start + 150], qualities[start // 150 % len(qualities)])
        for start in range(0, len(random_bases), 150)
    ]
    background = [background[index] for index in simulator.rng.permutation(len(background))]
    mitochondrial = [simulate_block([genome], size // 1000) for _ in range(repeats)]
    pure_block = simulate_block([genome], size // 10)
    rows = []
    for name, parts in {
        "0.1%.fastq": [background + target_reads for target_reads in mitochondrial],
        "0.1%.fastq.gz": [background + target_reads for target_reads in mitochondrial],
        "100%, a fifth as many.fastq": [pure_block] * 2 * repeats,
        "100%.fastq": [pure_block] * 10 * repeats,
    }.items():
        path, count = write_fastq(name, iter(parts)), sum(map(len, parts))
        command = (
            *PLACER,
            "skim",
            path,
            "--db",
            benchmark.reference.path,
            "--threads",
            arguments.threads,
        )
        commands: dict[str, Sequence[object]] = {"skim": command}
        if arguments.kraken and name.startswith("0.1"):
            commands["kraken"] = benchmark.build_kraken_command([path])
        measure_command(*command)  # This compiles the kernels, and caches the bait table.
        skim_usage, *kraken_runs = measure_fastest(arguments.runs, commands).values()
        row = [
            name,
            f"{count:,}",
            format_duration(skim_usage.wall),
            format_duration(skim_usage.cpu),
            format_memory(skim_usage),
        ]
        for kraken_usage in kraken_runs:
            row += [
                format_duration(kraken_usage.wall),
                format_duration(kraken_usage.cpu),
                f"{kraken_usage.wall / skim_usage.wall:.1f}",
            ]
        rows.append([*row, "–", "–", "–"][:8])
        path.unlink()
    header = (
        "mitochondrial",
        "reads",
        "wall",
        "CPU",
        "memory",
        "Kraken 2",
        "its CPU",
        "times as fast",
    )
    yield format_table(f"On {arguments.threads} thread(s)", header, rows)
