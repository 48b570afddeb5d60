"""skim on real and simulated amplicon reads, beside vsearch.

  real        the real Illumina samples, beside vsearch (merge, UNOISE3, UCHIME3) and place
  mixtures    mixtures of 2 to 30 species, for each platform and marker
  haplotypes  two haplotypes that are 1% apart
  memory      time and memory for many pairs

Needs vsearch and art_illumina. Simulated amplicons are cut from the reference's genomes. A species
is found if a result has the taxon that place gives its true amplicon. A false species is a result
that matches species, of which none is in the sample.
"""

import argparse
import gzip
import resource
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xopen import xopen

import placer
from placer.classify.results import Placement
from placer.sequence.encoding import reverse_complement
from placer.sequence.primers import OLIGOS
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.simulated import ReadSimulator, run_command
from scripts.benchmarks.simulated_amplicons import simulate_amplicon_reads
from scripts.benchmarks.usage import PLACER, create_parser, format_memory, measure_command
from scripts.dataset import Record, extract_amplicons, load_records


class Marker(NamedTuple):
    """An amplicon, defined by its interval in one genome, and the clade that it is cut from."""

    accession: str
    start: int
    end: int
    primers: tuple[str, str] | None
    clade: str


MARKERS = {
    "12S-170": Marker("NC_001606", 1239, 1412, ("MiFish-U-F", "MiFish-U-R"), "Actinopteri"),
    "12S-63": Marker("NC_001606", 1848, 1911, ("teleo_F", "teleo_R"), "Actinopteri"),
    "COI-313": Marker("NC_012920", 6296, 6609, ("mlCOIintF", "HCO2198"), "Metazoa"),
    "COI-658": Marker("NC_012920", 5951, 6609, ("LCO1490", "HCO2198"), "Metazoa"),
    "genome-6k": Marker("", 0, 0, None, "Haemosporida"),
}
DESIGNS = (
    *("illumina:12S-63", "illumina:12S-170", "illumina:COI-313"),
    *("nanopore:12S-170", "nanopore:COI-658", "hifi:COI-658", "hifi:genome-6k"),
    "nanopore:genome-6k",
)
REAL_SAMPLES = {
    "DRR126155": ("DRR126155_1.fastq.gz", "DRR126155_2.fastq.gz", 27, 33),
    "beetles_T4": ("beetles_T4_R1.fastq.gz", "beetles_T4_R2.fastq.gz", 0, 0),
}
"""The files of each sample, and the bases of tag and primer that vsearch strips from each end."""
_MIN_SHARE = 0.01


def format_taxon(result: Placement) -> str:
    """Return the matching species of ``result``, or else its call, or else its status."""
    species = sorted(match.species for match in result.matches)
    return " / ".join(species) or (result.call.name if result.call else result.status)


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its finished children."""
    measurements = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in measurements)


class AmpliconBenchmark:
    """The reference, read simulator and options that all parts of the benchmark share."""

    def __init__(self, arguments: argparse.Namespace, directory: Path) -> None:
        self.arguments, self.directory = arguments, directory
        self.reference = placer.open_reference(arguments.db)
        self.rng = np.random.default_rng(arguments.seed)
        self.simulator = ReadSimulator(directory, self.rng)
        self.load_records = cache(lambda: load_records(arguments.data))
        self.load_inserts = cache(self._load_inserts)

    def _load_inserts(self, name: str) -> list[Record]:
        """Return the insert of the marker ``name`` for each species of the chosen split."""
        marker, records = MARKERS[name], self.load_records()
        members = {
            record.get_name("species"): record
            for record in records
            if record.get_name("species")
            and any(taxon.name == marker.clade for taxon in record.lineage)
            and not record.sequence.translate(None, b"ACGT")
            and (not marker.primers or record.is_tuning == (self.arguments.split == "tuning"))
        }
        if not marker.primers:
            return [record for record in members.values() if 5500 < len(record.sequence) < 6500]
        (model,) = [record for record in records if record.accession == marker.accession]
        return extract_amplicons(list(members.values()), model.sequence[marker.start : marker.end])

    def add_primers(self, insert: bytes, name: str) -> bytes:
        """Return ``insert`` between the primers of the marker ``name``, without ambiguity."""
        if not (names := MARKERS[name].primers):
            return insert
        sequences = {oligo.name: oligo.sequence for oligo in OLIGOS}
        forward, reverse = (sequences[primer] for primer in names)
        amplicon = forward + insert + reverse_complement(reverse)
        return amplicon.translate(bytes.maketrans(b"WYRN", b"ACAA"))

    def skim_mixture(
        self, design: str, inserts: Sequence[bytes], counts: Sequence[int]
    ) -> list[Placement]:
        """Return the results for simulated reads of ``inserts``."""
        platform, marker = design.split(":")
        amplicons = [self.add_primers(insert, marker) for insert in inserts]
        reads = simulate_amplicon_reads(self.simulator, amplicons, counts, platform)
        return list(placer.skim(self.simulator.write_fastq(reads), self.reference, threads=1))


def benchmark_mixtures(benchmark: AmpliconBenchmark) -> Iterator[str]:
    """Yield a table of the species found and the false species, for each design."""
    rows, rng, arguments = [], benchmark.rng, benchmark.arguments
    for design in arguments.designs:
        records = benchmark.load_inserts(design.split(":")[1])
        totals = Counter[str]()
        for species_count in np.linspace(2, 30, arguments.cases).round().astype(int):
            chosen = [records[index] for index in rng.permutation(len(records))[:species_count]]
            weights = rng.lognormal(0, 1, len(chosen))
            counts = rng.multinomial(arguments.reads, weights / weights.sum())
            inserts = [record.sequence for record in chosen]
            results = benchmark.skim_mixture(design, inserts, counts.tolist())
            genomes = [placer.Genome(record.id, record.sequence) for record in chosen]
            expected = list(placer.place(genomes, benchmark.reference, threads=1))
            taxa = set(map(format_taxon, results))
            present = {record.get_name("species") for record in chosen}
            present |= {match.species for result in expected for match in result.matches}
            for result, count in zip(expected, counts, strict=True):
                if count >= _MIN_SHARE * arguments.reads:
                    totals["species"] += 1
                    totals["found"] += format_taxon(result) in taxa
            totals["false"] += sum(
                bool(result.matches)
                and not result.flags
                and present.isdisjoint(match.species for match in result.matches)
                for result in results
            )
            unflagged = {format_taxon(result) for result in results if not result.flags}
            totals["extra"] += len(unflagged - set(map(format_taxon, expected)))
        detected_text = f"{totals['found']} of {totals['species']}"
        rows.append((design, arguments.cases, detected_text, totals["false"], totals["extra"]))
    header = ("reads", "samples", "found at 1% or more", "false species", "any other taxa")
    yield format_table("Amplicon mixtures", header, rows)


def benchmark_haplotypes(benchmark: AmpliconBenchmark) -> Iterator[str]:
    """Yield a table of how often exactly two haplotypes, 1% apart, are recovered."""
    rows, rng, arguments = [], benchmark.rng, benchmark.arguments
    for design in arguments.designs:
        records, separated_count = benchmark.load_inserts(design.split(":")[1]), 0
        for minor_share in np.linspace(0.1, 0.5, arguments.cases):
            first = records[rng.integers(len(records))].sequence
            second = bytearray(first)
            for position in rng.choice(len(first), max(1, round(len(first) / 100)), replace=False):
                second[position] = b"GTAC"[b"ACGT".index(first[position])]
            minor_count = round(minor_share * arguments.reads)
            counts = arguments.reads - minor_count, minor_count
            haplotypes = [
                haplotype.sequence
                for result in benchmark.skim_mixture(design, [first, bytes(second)], counts)
                if result.support and not result.flags
                for haplotype in result.support.haplotypes
                if haplotype.reads >= _MIN_SHARE * arguments.reads
            ]
            sources = [
                tuple(strand in insert or insert in strand for insert in (first, second))
                for haplotype in haplotypes
                for strand in (haplotype, reverse_complement(haplotype))
            ]
            separated_count += len(haplotypes) == 2 and {(1, 0), (0, 1)} <= set(sources)
        rows.append((design, f"{separated_count} of {arguments.cases}"))
    yield format_table(
        "Close haplotypes", ("reads", "both haplotypes exact, and no third above 1%"), rows
    )


def run_vsearch(benchmark: AmpliconBenchmark, paths: Sequence[Path], *strip: int) -> Counter[str]:
    """Return the reads of each taxon from the vsearch pipeline followed by ``place``."""
    merged, filtered, uniques, denoised, asvs, table = (
        benchmark.directory / name
        for name in ("merged", "filtered", "uniques", "zotus", "asvs", "table")
    )
    stripping = "--fastq_stripleft", strip[0], "--fastq_stripright", strip[1]
    trimmed = benchmark.directory / "trimmed"
    for arguments in (
        (
            "--fastq_mergepairs",
            paths[0],
            "--reverse",
            paths[1],
            "--fastqout",
            merged,
            "--fastq_allowmergestagger",
        ),
        (
            "--fastq_filter",
            merged,
            *stripping,
            "--fastq_maxee",
            1,
            "--fastaout",
            filtered,
            "--fastaout_discarded",
            trimmed,
        ),
        ("--derep_fulllength", filtered, "--sizeout", "--relabel", "asv", "--output", uniques),
        ("--cluster_unoise", uniques, "--centroids", denoised),
        ("--uchime3_denovo", denoised, "--nonchimeras", asvs, "--xsize"),
    ):
        run_command("vsearch", *arguments, "--threads", 1)
    trimmed.write_bytes(trimmed.read_bytes() + filtered.read_bytes())
    run_command(
        "vsearch",
        "--usearch_global",
        trimmed,
        "--db",
        asvs,
        "--id",
        0.97,
        "--userfields",
        "target",
        "--userout",
        table,
        "--threads",
        1,
    )
    counts, taxa = Counter(table.read_text().split()), Counter[str]()
    for result in placer.place(asvs, benchmark.reference, threads=1):
        taxa[format_taxon(result)] += counts[result.query]
    return taxa


def benchmark_real_samples(benchmark: AmpliconBenchmark) -> Iterator[str]:
    """Yield, for each real sample, the shares of taxa above 1% in either method, and CPU times."""
    for name, (*files, left, right) in REAL_SAMPLES.items():
        paths = [benchmark.arguments.data / "amplicons" / "reads" / str(file) for file in files]
        list(placer.skim(paths, benchmark.reference, threads=1))  # loads the kernels
        start = get_cpu_seconds()
        counts = Counter[str]()
        for result in placer.skim(paths, benchmark.reference, threads=1):
            if result.support and "chimera" not in result.flags:
                counts[format_taxon(result)] += result.support.reads
        middle = get_cpu_seconds()
        peer_counts = run_vsearch(benchmark, paths, left, right)
        yield f"{name}: skim {middle - start:.2f} s, vsearch {get_cpu_seconds() - middle:.2f} s"
        read_fractions = {
            taxon: [method[taxon] / method.total() for method in (counts, peer_counts)]
            for taxon, _ in (counts + peer_counts).most_common()
        }
        rows = [
            (taxon, *(f"{share:.1%}" for share in pair))
            for taxon, pair in read_fractions.items()
            if max(pair) > _MIN_SHARE
        ]
        yield format_table(name, ("taxon", "skim", "vsearch"), rows)


def benchmark_memory(benchmark: AmpliconBenchmark) -> Iterator[str]:
    """Yield the time and memory for ``--pairs`` pairs: the MiFish sample, repeated with errors."""
    paths = [benchmark.directory / f"large_R{mate}.fastq.gz" for mate in (1, 2)]
    for path, name in zip(paths, REAL_SAMPLES["DRR126155"][:2], strict=True):
        source = benchmark.arguments.data / "amplicons" / "reads" / name
        text = np.frombuffer(gzip.decompress(source.read_bytes()), np.uint8)
        line_indices = np.cumsum(text == ord("\n"))
        positions = np.flatnonzero((line_indices % 4 == 1) & (text != ord("\n")))
        pair_count = line_indices[-1] // 4
        with xopen(path, "wb", compresslevel=1, threads=0) as stream:
            for _ in range(-(-benchmark.arguments.pairs // pair_count)):
                copy = text.copy()
                copy[benchmark.rng.choice(positions, pair_count)] = (
                    benchmark.simulator.generate_dna(pair_count)
                )
                stream.write(copy.tobytes())
    usage = measure_command(*PLACER, "skim", *paths, "--db", benchmark.arguments.db, "--threads", 1)
    yield f"{benchmark.arguments.pairs:,} pairs: {usage.cpu:.0f} s of CPU, {format_memory(usage)}"


def main(argv: Sequence[str]) -> None:
    parts = {
        "real": benchmark_real_samples,
        "mixtures": benchmark_mixtures,
        "haplotypes": benchmark_haplotypes,
        "memory": benchmark_memory,
    }
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--db", type=Path, required=True, help="a database of the data's reference")
    parser.add_argument("--split", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--cases", type=int, default=20, help="samples for each design")
    parser.add_argument("--reads", type=int, default=2000, help="in each sample")
    parser.add_argument("--pairs", type=int, default=2_500_000, help="for memory")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as directory:
        benchmark = AmpliconBenchmark(arguments, Path(directory))
        for name in arguments.parts:
            print(*parts[name](benchmark), sep="\n", flush=True)
