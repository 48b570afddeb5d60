"""The data sets and command lines that the speed benchmarks share."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import placer
from placer.io.writers import write_fasta, write_taxonomy
from placer.sequence.records import Genome
from placer.taxonomy.assign import assign_labels
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.usage import (
    PLACER,
    Usage,
    format_duration,
    format_memory,
    measure_command,
    measure_median,
)

Command = tuple[object, ...]

_PYTHON = """
import sys, placer
for _ in placer.place(sys.argv[1], sys.argv[2], threads=int(sys.argv[3])):
    pass
"""


@dataclass
class BenchmarkContext:
    """The data, database and scratch directory that all sections use."""

    data: Path
    db: Path
    scratch: Path
    threads: int
    scale: float

    def scale_count(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @cached_property
    def reference(self) -> placer.Reference:
        return placer.open_reference(self.db)

    @cached_property
    def members(self) -> list[Genome]:
        return [self.reference.genome(row) for row in range(len(self.reference))]

    @cached_property
    def unseen(self) -> list[Genome]:
        """Real genomes that are not in the reference."""
        return self.read_labelled("later", "later.tsv") + self.read_labelled(
            "specimens", "specimens.tsv"
        )

    def read_labelled(self, name: str, labels: str) -> list[Genome]:
        items = placer.read_genomes(self.data / f"{name}.fasta.xz")
        return assign_labels(
            [item for item in items if isinstance(item, Genome)], self.data / labels
        )

    def write_dataset(self, name: str, genomes: Sequence[Genome]) -> Path:
        """Write ``genomes`` as ``name``.fasta with a table of labels beside it, and return the
        FASTA path.
        """
        path = self.scratch / f"{name}.fasta"
        if not path.exists():
            with path.open("w") as fasta, path.with_suffix(".tsv").open("w") as labels:
                write_taxonomy(labels, genomes)
                for genome in genomes:
                    write_fasta(fasta, genome)
        return path

    def write_queries(self, count: int) -> Path:
        return self.write_dataset(f"queries-{count}", sample_genomes(self.unseen, count))

    def build_place_command(
        self, queries: Path, db: Path | None = None, threads: int | None = None
    ) -> Command:
        options = "--db", db or self.db, "--format", "tsv", "--threads", threads or self.threads
        return *PLACER, "place", queries, *options

    def build_python_command(self, queries: Path) -> Command:
        return sys.executable, "-c", _PYTHON, queries, self.db, self.threads

    def build_mash_command(self, queries: Path) -> Command:
        sketch, options = self.scratch / "reference.msh", ("-i", "-p", self.threads)
        if not sketch.exists():
            measure_command(
                "mash",
                "sketch",
                *options,
                "-o",
                sketch,
                self.write_dataset("reference", self.members),
            )
        return "mash", "dist", *options, sketch, queries

    def build_megablast_command(self, queries: Path) -> Command:
        fasta = self.write_dataset("reference", self.members)
        if not fasta.with_suffix(".fasta.nsq").exists():
            measure_command("makeblastdb", "-dbtype", "nucl", "-in", fasta)
        return "blastn", "-db", fasta, "-query", queries, "-outfmt", 6, "-num_threads", self.threads

    def compare_commands(self, title: str, commands: dict[str, Command], runs: int = 3) -> str:
        """Return a Markdown table of the median time of each of ``commands``, and its ratio to the
        first.
        """
        measurements = {
            name: measure_median(self.scale_count(runs), *command)
            for name, command in commands.items()
        }
        first = next(iter(measurements.values())).wall
        rows = [
            (name, format_duration(usage.wall), f"{usage.wall / first:.2f}", *format_costs(usage))
            for name, usage in measurements.items()
        ]
        return format_table(title, ("", "time", "over the first", "CPU", "memory"), rows)


def format_costs(usage: Usage) -> tuple[str, str]:
    return format_duration(usage.cpu), format_memory(usage)


def sample_genomes(genomes: Sequence[Genome], count: int) -> list[Genome]:
    """Return ``count`` of ``genomes`` in a fixed random order, with new ids; they repeat if there
    are too few.
    """
    order = islice(cycle(np.random.default_rng(0).permutation(len(genomes))), count)
    return [replace(genomes[row], id=f"q{index}") for index, row in enumerate(order)]
