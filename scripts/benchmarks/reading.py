"""CPU time and memory to read and label a barcode library, compared with Biopython's parser."""

import argparse
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import islice, product
from multiprocessing import get_context
from pathlib import Path

from placer.io.sequences import read_genomes
from placer.sequence.records import RANKS, Genome
from placer.taxonomy.assign import assign_labels

RECORDS_PER_SPECIES = 10
BARCODE_BASES = 650


def write_library(directory: Path, record_count: int) -> None:
    """Write ``record_count`` random barcodes to ``directory``, in two equivalent formats.

    These are plain.fasta with table.tsv, and sintax.fasta.
    """
    rng = random.Random(0)
    name_stems = list(map("".join, islice(product("bcdfglmnpqrtvz", repeat=5), record_count)))
    random_bases = "".join(rng.choices("ACGT", k=100_000))
    with (
        (directory / "plain.fasta").open("w") as plain,
        (directory / "sintax.fasta").open("w") as sintax,
        (directory / "table.tsv").open("w") as table,
    ):
        print("id", *RANKS[1:], sep="\t", file=table)
        for index in range(record_count):
            species = rng.randrange(record_count // RECORDS_PER_SPECIES + 1)
            phylum, class_, order, family, genus = (
                f"X{name_stems[species // species_per_taxon]}{suffix}"
                for species_per_taxon, suffix in (
                    (4096, "a"),
                    (1024, "ia"),
                    (256, "es"),
                    (32, "idae"),
                    (4, "us"),
                )
            )
            names = [
                "Metazoa",
                phylum,
                class_,
                order,
                family,
                genus,
                f"{genus} {name_stems[species]}a",
            ]
            start = rng.randrange(len(random_bases) - BARCODE_BASES)
            id, sequence = f"AB{index:08}.1", random_bases[start : start + BARCODE_BASES]
            taxa = ",".join(
                f"{rank[0]}:{name}" for rank, name in zip(RANKS[1:], names, strict=True)
            )
            print(f">{id}\n{sequence}", file=plain)
            print(f">{id};tax={taxa.replace(' ', '_')};\n{sequence}", file=sintax)
            print(id, *names, sep="\t", file=table)


def measure_reading(fasta: Path, table: Path | None, use_biopython: bool) -> tuple[float, float]:
    """Return the CPU seconds and peak memory in GB to read ``fasta`` and label it from ``table``.

    With ``use_biopython``, only parse the file, with Bio.SeqIO.
    """
    parse = import_module("Bio.SeqIO").parse if use_biopython else None
    start = time.process_time()
    if parse:
        with fasta.open() as stream:
            assert list(parse(stream, "fasta"))
    else:
        genomes = assign_labels(
            [item for item in read_genomes(fasta) if isinstance(item, Genome)], table
        )
        assert all(len(genome.lineage) == len(RANKS) - 1 for genome in genomes)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000)
    record_count = parser.parse_args(argv).records
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_library(directory, record_count)
        print(f"| {record_count:,} barcodes | CPU seconds | peak GB |\n|---|---:|---:|")
        for title, *job in (
            ("FASTA and a table", directory / "plain.fasta", directory / "table.tsv", False),
            ("SINTAX headers", directory / "sintax.fasta", None, False),
            ("Biopython's SeqIO, without labels", directory / "plain.fasta", None, True),
        ):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, peak_gigabytes = pool.submit(measure_reading, *job).result()
            print(f"| {title} | {seconds:.2f} | {peak_gigabytes:.2f} |")
