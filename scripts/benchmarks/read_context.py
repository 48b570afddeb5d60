"""The reference, read simulator and Kraken 2 database that the benchmarks of skim share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import placer
from placer.classify.results import Placement
from placer.sequence.records import Genome
from scripts.benchmarks.simulated import Fragments, ReadSimulator, run_command
from scripts.dataset import Record, load_records

_MIN_KRAKEN_READS = 10
"""A taxon counts as reported by Kraken 2 with this many reads."""


def load_genomes(path: Path) -> list[Genome]:
    return [genome for genome in placer.read_genomes([path]) if isinstance(genome, Genome)]


class ReadBenchmark:
    """The reference, read simulator and options that all parts of the benchmark share."""

    def __init__(self, arguments: argparse.Namespace, directory: Path) -> None:
        self.arguments, self.data, self.directory = arguments, arguments.data, directory
        self.reference = placer.open_reference(arguments.db)
        self.simulator = ReadSimulator(directory, np.random.default_rng(arguments.seed))
        self.background_sequences = [
            genome.sequence for genome in load_genomes(self.data / "not_mito.fasta.xz")
        ]
        self._backgrounds: dict[str, Fragments] = {}

    def select_genomes(self) -> list[Record]:
        """Return ``--cases`` labelled genomes that the reference lacks, at most one for each
        genus.
        """
        reference_accessions = {id.partition(".")[0] for id in self.reference.ids}
        by_genus = {
            record.get_name("genus") or "": record
            for record in load_records(self.data, "specimens") + load_records(self.data, "later")
            if record.is_tuning == (self.arguments.split == "tuning")
            and record.is_evaluable
            and record.accession not in reference_accessions
            and record.get_name("family")
            and record.get_name("genus")
            and record.columns.get("form", "genome") == "genome"
            and len(record.sequence) > 5000
            and b"N" * 20 not in record.sequence
        }
        order = np.random.default_rng(self.arguments.seed).permutation(sorted(by_genus))
        return [by_genus[genus] for genus in order[: self.arguments.cases]]

    def write_with_background(self, fragments: Fragments, platform: str) -> list[Path]:
        """Write ``fragments`` with 10% to 100% of the background reads, and return the FASTQ
        paths.
        """
        if platform not in self._backgrounds:
            self._backgrounds[platform] = self.simulator.simulate_reads(
                self.background_sequences, 3, platform
            )
        background, rng = self._backgrounds[platform], self.simulator.rng
        indices = rng.permutation(len(background))[
            : round(len(background) * 10 ** rng.uniform(-1, 0))
        ]
        return self.simulator.write_fastq(fragments + [background[index] for index in indices])

    def skim_reads(self, paths: Sequence[Path]) -> list[Placement]:
        """Return the placed organisms that ``skim`` finds in ``paths``."""
        results = placer.skim(paths, self.reference, threads=self.arguments.threads)
        return [result for result in results if result.status == "placed"]

    def place_sequence(self, sequence: bytes) -> Placement:
        return next(placer.place([Genome("q", sequence)], self.reference, threads=1))

    def build_kraken_command(self, paths: Sequence[Path]) -> list[object]:
        """Return the Kraken 2 command for ``paths``, building its database on first use."""
        db = self.arguments.kraken
        if not (db / "hash.k2d").exists():
            build_kraken_database(self.reference, db, self.arguments.threads)
        options = ("--db", db, "--threads", self.arguments.threads, "--output", "-")
        paired = ["--paired"] * (len(paths) == 2)
        return ["kraken2", *options, "--report", self.directory / "report", *paired, *paths]

    def run_kraken(self, paths: Sequence[Path], rank_code: str) -> list[str]:
        """Return the taxa that Kraken 2 reports at ``rank_code``, such as ``S`` for species."""
        if not self.arguments.kraken:
            return []
        run_command(*self.build_kraken_command(paths))
        rows = (line.split("\t") for line in (self.directory / "report").read_text().splitlines())
        return [
            row[5].strip()
            for row in rows
            if row[3] == rank_code and int(row[1]) >= _MIN_KRAKEN_READS
        ]


def build_kraken_database(reference: placer.Reference, db: Path, threads: int) -> None:
    """Build a Kraken 2 database of ``reference`` in the directory ``db``."""
    taxid_by_lineage: dict[tuple, int] = {(): 1}
    (db / "taxonomy").mkdir(parents=True, exist_ok=True)
    with (db / "all.fasta").open("wb") as stream:
        for row in range(len(reference)):
            lineage = tuple(taxon for taxon in reference.lineages[row] if taxon.rank)
            for depth in range(len(lineage)):
                taxid_by_lineage.setdefault(lineage[: depth + 1], len(taxid_by_lineage) + 1)
            stream.write(
                b">s%d|kraken:taxid|%d\n%s\n"
                % (row, taxid_by_lineage[lineage], reference.sequence(row))
            )
    nodes, names = [], []
    for lineage, taxid in taxid_by_lineage.items():
        rank, name = lineage[-1] if lineage else ("no rank", "root")
        nodes.append(f"{taxid}\t|\t{taxid_by_lineage[lineage[:-1]]}\t|\t{rank}\t|\n")
        names.append(f"{taxid}\t|\t{name}\t|\t\t|\tscientific name\t|\n")
    (db / "taxonomy/nodes.dmp").write_text("".join(nodes))
    (db / "taxonomy/names.dmp").write_text("".join(names))
    run_command("kraken2-build", "--db", db, "--no-masking", "--add-to-library", db / "all.fasta")
    run_command("kraken2-build", "--db", db, "--build", "--threads", threads)
