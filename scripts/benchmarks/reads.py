"""skim on real and simulated reads, beside megahit and Kraken 2.

  real      the real samples, beside megahit followed by place
  depth     one organism from 0.5-fold to 50-fold, for each platform
  mixtures  a second organism, pure samples, and samples without mitochondrial DNA
  speed     reads a second and memory

Needs art_illumina and pbsim, and megahit and kraken2 for the comparisons. Simulated genomes are
those of `later` and `specimens`, one a genus, that the reference lacks. Their reads are mixed into
nuclear, bacterial and plastid reads. The split `tuning` was used to make skim; `reporting` was not.
"""

import csv
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import edlib
import numpy as np

from placer.classify.results import Placement
from placer.io.lineages import get_name_at_rank
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import RANKS
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.read_context import ReadBenchmark, load_genomes
from scripts.benchmarks.read_speed import benchmark_speed
from scripts.benchmarks.simulated import run_command
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record

FOLDS = (0.5, 1, 2, 5, 20, 50)
PLATFORMS = ("illumina", "single", "ancient", "hifi", "nanopore")


def get_call_depth(placement: Placement | None) -> int:
    """Return the 1-based index in ``RANKS`` of the deepest call of ``placement``; 0 for none."""
    ranks = [call.rank for call in placement.lineage if call.rank] if placement else []
    return RANKS.index(ranks[-1]) + 1 if ranks else 0


def is_wrong(
    placement: Placement, truth: dict[str, str], ranks: Sequence[str] = RANKS[:-1]
) -> bool:
    """Return whether a call at one of ``ranks`` contradicts ``truth``, which maps rank to name."""
    called = [call for call in placement.lineage if call.rank in ranks]
    return any(truth.get(call.rank or "") not in (None, "", call.name) for call in called)


def get_true_taxa(genome: Record) -> dict[str, str]:
    return {rank: name for rank, name in genome.lineage if rank}


def format_call(placement: Placement | None) -> str:
    return f"{placement.call.name} ({placement.call.rank})" if placement and placement.call else "–"


def measure_agreement(consensus: bytes, genome: bytes) -> tuple[float, float]:
    """Return the fraction of ``genome`` that ``consensus`` covers, and its per-base accuracy."""
    is_covered, error_count = np.zeros(len(genome), np.bool_), 0
    wildcards = [("N", base) for base in "ACGTRYKMSWBDHV"]
    doubled = (genome * 2).translate(bytes.maketrans(b"RYKMSWBDHV", b"N" * 10))
    for segment in re.split(b"NNN+", consensus):
        if segment := segment.strip(b"N"):
            strands = (segment, reverse_complement(segment))
            alignments = [
                edlib.align(strand, doubled, "HW", "locations", -1, wildcards) for strand in strands
            ]
            best = min(alignments, key=lambda strand: strand["editDistance"])
            first, last = best["locations"][0]
            is_covered[np.arange(first, last + 1) % len(genome)] = True
            error_count += best["editDistance"]
    known_count = len(consensus) - consensus.count(b"N")
    return min(float(is_covered.mean()), known_count / len(genome)), 1 - error_count / max(
        known_count, 1
    )


def benchmark_real_samples(benchmark: ReadBenchmark) -> Iterator[str]:
    """Yield a table of the calls on real samples, by skim and by megahit followed by place."""
    with (benchmark.data / "reads.tsv").open() as stream:
        samples = list(csv.DictReader(stream, delimiter="\t"))
    rows = []
    for sample in samples[benchmark.arguments.split == "reporting" :: 2]:
        paths = [benchmark.data / "reads" / name for name in sample["files"].split(",")]
        results, output_directory = (
            benchmark.skim_reads(paths),
            benchmark.directory / sample["sample"],
        )
        inputs = ("-1", paths[0], "-2", paths[1]) if paths[1:] else ("-r", paths[0])
        contigs = b""
        if not benchmark.arguments.no_megahit:
            run_command(
                "megahit", *inputs, "-o", output_directory, "-t", benchmark.arguments.threads
            )
            contigs = b"|".join(
                item.sequence for item in load_genomes(output_directory / "final.contigs.fa")
            )
        assembled = benchmark.place_sequence(contigs) if contigs else None
        support = results[0].support if results else None
        rows.append(
            (
                f"{sample['sample']}, *{sample['organism']}*",
                "; ".join(map(format_call, results)) or "–",
                f"{support.depth:.1f}" if support else "–",
                "yes" if any(is_wrong(item, sample, RANKS) for item in results) else "no",
                format_call(assembled),
                len(benchmark.run_kraken(paths, "S")) if benchmark.arguments.kraken else "–",
            )
        )
    header = ("sample", "skim", "depth", "wrong", "megahit and place", "Kraken 2's species")
    yield format_table("Real samples", header, rows)


def benchmark_depth(benchmark: ReadBenchmark) -> Iterator[str]:
    """Yield a table of the accuracy of skim for each platform and depth."""
    genomes = benchmark.select_genomes()
    genome_placements = [benchmark.place_sequence(item.sequence) for item in genomes]
    genera = {get_name_at_rank(lineage, "genus") for lineage in benchmark.reference.lineages}
    rows = []
    for platform in benchmark.arguments.platforms:
        for fold in benchmark.arguments.folds:
            counts: Counter[str] = Counter()
            for genome, genome_placement in zip(genomes, genome_placements, strict=True):
                truth = get_true_taxa(genome)
                reads = benchmark.simulator.simulate_circular_reads(genome.sequence, fold, platform)
                results = benchmark.skim_reads(benchmark.write_with_background(reads, platform))
                main = results[0] if results else None
                covered, accuracy = measure_agreement(
                    main.sequence if main else b"", genome.sequence
                )
                case = {
                    "answered": bool(results),
                    "wrong": any(is_wrong(item, truth) for item in results),
                    "only": any(is_wrong(item, truth) for item in results)
                    and not is_wrong(genome_placement, truth),
                    "as deep": get_call_depth(main) >= get_call_depth(genome_placement),
                    "second": len(results) > 1,
                    "congener": truth["genus"] in genera,
                    "exact": truth["genus"] in genera and covered >= 0.95 and accuracy >= 0.999,
                }
                counts.update(name for name, is_true in case.items() if is_true)
                if benchmark.arguments.cases_too:
                    case_fields = (
                        platform,
                        fold,
                        genome.id,
                        genome.organism,
                        format_call(genome_placement),
                    )
                    calls = [*map(format_call, results)]
                    print(
                        json.dumps(
                            [*case_fields, calls, round(covered, 3), round(accuracy, 4), case]
                        ),
                        flush=True,
                    )
            percentages = [
                format_percent(counts[name], len(genomes))
                for name in ("answered", "as deep", "second")
            ]
            percentages[:0] = (
                format_percent(counts[name], counts["answered"]) for name in ("wrong", "only")
            )
            rows.append(
                (platform, fold, *percentages, format_percent(counts["exact"], counts["congener"]))
            )
    header = (
        "reads",
        "fold",
        "wrong",
        "unlike the genome",
        "answered",
        "as deep",
        "a second",
        "consensus right",
    )
    wrong = format_percent(
        sum(map(is_wrong, genome_placements, map(get_true_taxa, genomes), strict=True)),
        len(genomes),
    )
    yield format_table(
        f"{len(genomes)} genomes, of which place calls {wrong}% wrongly (%)", header, rows
    )


def benchmark_mixtures(benchmark: ReadBenchmark) -> Iterator[str]:
    """Yield a table of how often skim and Kraken 2 find exactly the organisms in a sample."""
    genomes, simulator, rows = benchmark.select_genomes(), benchmark.simulator, []
    families = {get_name_at_rank(lineage, "family") for lineage in benchmark.reference.lineages}
    for platform in benchmark.arguments.platforms:
        counts: Counter[tuple[str, str]] = Counter()
        for index, genome in enumerate(genomes):
            truth = get_true_taxa(genome)
            others = genomes[index:] + genomes[:index]
            other = next(
                item for item in others if get_true_taxa(item)["family"] != truth["family"]
            )
            fold = 38 * len(other.sequence) / len(genome.sequence)
            main = simulator.simulate_circular_reads(genome.sequence, fold, platform)
            numts = [simulator.simulate_numt(genome.sequence) for _ in range(2)]
            samples = {
                "second at 5%": main
                + simulator.simulate_circular_reads(other.sequence, 2, platform),
                "second at 50%": main
                + simulator.simulate_circular_reads(other.sequence, 38, platform),
                "pure": main,
                "pure, with nuclear copies": main + simulator.simulate_reads(numts, 2, platform),
                "no mitochondrial DNA": [],
            }
            for kind, reads in samples.items():
                paths = benchmark.write_with_background(reads, platform)
                results, reported = benchmark.skim_reads(paths), benchmark.run_kraken(paths, "F")
                if kind.startswith("second"):
                    is_second_organism = [
                        measure_agreement(item.sequence, other.sequence)[1]
                        > measure_agreement(item.sequence, genome.sequence)[1]
                        for item in results
                    ]
                    is_correct = sorted(is_second_organism) == [False, True]
                    is_kraken_correct = get_true_taxa(other)["family"] in reported
                else:
                    is_correct, is_kraken_correct = (
                        len(results) == bool(reads),
                        len(reported) == bool(reads),
                    )
                counts.update(
                    [(kind, "skim")] * is_correct + [(kind, "kraken")] * is_kraken_correct
                )
                counts[kind, "families"] += len(reported)
                if benchmark.arguments.cases_too:
                    case_fields = (platform, kind, is_correct, genome.organism, other.organism)
                    fractions = [round(item.support.share, 3) for item in results if item.support]
                    print(json.dumps([*case_fields, [*map(format_call, results)], fractions]))
        for kind in samples:
            cells = [
                format_percent(counts[kind, tool], len(genomes)) for tool in ("skim", "kraken")
            ]
            cells.append(f"{counts[kind, 'families'] / len(genomes):.1f}")
            rows.append(
                (platform, kind, *(cells if benchmark.arguments.kraken else (cells[0], "–", "–")))
            )
    present = format_percent(
        sum(get_true_taxa(item)["family"] in families for item in genomes), len(genomes)
    )
    title = f"{len(genomes)} samples of each kind; {present}% of the families are in the reference"
    yield format_table(
        title, ("reads", "sample", "skim right", "Kraken 2 right", "its families"), rows
    )


def main(argv: Sequence[str]) -> None:
    parts = {
        "real": benchmark_real_samples,
        "depth": benchmark_depth,
        "mixtures": benchmark_mixtures,
        "speed": benchmark_speed,
    }
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--db", type=Path, required=True, help="a database of the data's reference")
    parser.add_argument("--kraken", type=Path, help="Kraken 2 database directory; omit to skip it")
    parser.add_argument("--no-megahit", action="store_true")
    parser.add_argument("--split", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--cases", type=int, default=100, help="genomes to simulate")
    parser.add_argument("--cases-too", action="store_true", help="print each case as JSON")
    parser.add_argument("--platforms", nargs="+", choices=PLATFORMS, default=PLATFORMS[:1])
    parser.add_argument("--folds", nargs="+", type=float, default=FOLDS)
    parser.add_argument("--reads", type=int, default=10_000_000, help="for speed")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as directory:
        benchmark = ReadBenchmark(arguments, Path(directory))
        for name in arguments.parts:
            print(*parts[name](benchmark), sep="\n", flush=True)
