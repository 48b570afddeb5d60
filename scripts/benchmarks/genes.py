"""Measure gene finding and the coding checks.

DB is a database of reference.fasta.xz. Queries are from families that no profile was trained on.
"""

import random
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import edlib

from placer.builder.open_database import open_reference
from placer.classify.classification import Classification
from placer.classify.gene_checks import analyze_classified_genes
from placer.classify.pipeline import classify_genome
from placer.genes.analysis import analyze_genes
from placer.genes.clades import RRNA_GENES
from placer.genes.finder import GeneHit
from placer.io.sequences import read_genomes
from placer.search.clusters import build_exclusions
from placer.sequence.annotations import Flag
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Genome
from placer.store.reference import Reference
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, group_by_data_set, load_records
from scripts.training.gene_profiles import get_record_clade, is_animal, read_annotated_records

_END_TOLERANCE_BASES = 30
_INDEL_WINDOW_BASES = 60
_MAX_WINDOW_DISTANCE = 0.25
_PLANTED_FLAGS = (
    *(Flag.FRAMESHIFT, Flag.STOP_CODON, Flag.MISSING_GENE),
    *(Flag.DUPLICATED_GENE, Flag.REARRANGED),
)


def format_fraction(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({count / max(total, 1):.1%})"


def measure_boundaries(directory: Path, is_tuning: bool) -> None:
    """Print how many annotated genes are found without a database, and with both ends right."""
    counts: Counter[tuple[str, str]] = Counter()
    seconds = []
    for record, annotated in read_annotated_records(directory):
        if record.is_tuning != is_tuning or not is_animal(record):
            continue
        start_time = time.thread_time()
        genes = analyze_genes(record.sequence).list_genes()
        seconds.append(time.thread_time() - start_time)
        for name, start, end, _ in annotated:
            kind = "rRNAs" if name in RRNA_GENES else "proteins"
            errors = [
                max(abs(gene.start - start), abs(gene.end - end))
                for gene in genes
                if gene.name == name and gene.start < end and start < gene.end
            ]
            counts[kind, "all"] += 1
            counts[kind, "found"] += bool(errors)
            counts[kind, "exact"] += any(error <= _END_TOLERANCE_BASES for error in errors)
    print(f"{len(seconds)} genomes, median {1000 * sorted(seconds)[len(seconds) // 2]:.0f} ms")
    for kind in ("proteins", "rRNAs"):
        detected, exact = (
            format_fraction(counts[kind, key], counts[kind, "all"]) for key in ("found", "exact")
        )
        print(f"{kind}: found {detected}, both ends within {_END_TOLERANCE_BASES} bases {exact}")


def plant_defect(
    sequence: bytes, hits: Sequence[GeneHit], flag: Flag, generator: random.Random
) -> bytes:
    """Return ``sequence`` with a defect of the kind ``flag`` at a random codon of ``hits``.

    A deleted, duplicated or inverted segment has 1,000 to 4,000 bases, centred on that codon.
    """
    proteins = [hit for hit in hits if hit.phase is not None and hit.end <= len(sequence)]
    (hit,) = generator.choices(proteins, [hit.end - hit.start for hit in proteins])
    offset = (hit.phase or 0) + 3 * generator.randrange(1, (hit.end - hit.start) // 3 - 1)
    position = hit.end - offset - 3 if hit.is_reverse else hit.start + offset
    if flag is Flag.STOP_CODON:
        codon = b"TTA" if hit.is_reverse else b"TAA"
        return sequence[:position] + codon + sequence[position + 3 :]
    if flag is Flag.FRAMESHIFT:
        return sequence[:position] + sequence[position + generator.choice((-1, 1)) :]
    radius = generator.randrange(500, 2000)
    start, end = max(0, position - radius), position + radius
    segment = sequence[start:end]
    replacements = {Flag.DUPLICATED_GENE: 2 * segment, Flag.REARRANGED: reverse_complement(segment)}
    return sequence[:start] + replacements.get(flag, b"") + sequence[end:]


def classify_without_species(
    reference: Reference, record: Record, sequence: bytes
) -> Classification:
    """Return the classification of ``sequence``, with the species of ``record`` excluded."""
    classifier, row = reference.classifier, reference.ids.index(record.id)
    rows = (classifier.leaves == classifier.leaves[row]).nonzero()[0].tolist()
    excluded = build_exclusions(classifier.clusters, classifier.tree, rows)
    return classify_genome(Genome("query", sequence), classifier, reference.ids, excluded)


def has_confirmed_indel(classification: Classification) -> bool:
    """Return whether a nucleotide alignment, which uses no profile, confirms a frameshift.

    The bases around it must align to a relative with a net indel that is not a multiple of three.
    """
    sequence, radius = classification.full_query.sequence, _INDEL_WINDOW_BASES // 2
    relatives = [
        classification.classifier.sequences[row] for row in classification.find_nearest_rows(3)
    ]
    targets = [*relatives, *map(reverse_complement, relatives)]
    for defect in classification.gene_analysis.defects:
        if defect.flag is Flag.FRAMESHIFT and defect.position and targets:
            window = sequence[max(0, defect.position - radius) : defect.position + radius]
            best = min(
                (edlib.align(window, target, "HW", "locations") for target in targets),
                key=lambda alignment: alignment["editDistance"],
            )
            if best["editDistance"] <= _MAX_WINDOW_DISTANCE * len(window) and all(
                (end + 1 - start - len(window)) % 3 for start, end in best["locations"]
            ):
                return True
    return False


def measure_genome_flags(
    reference: Reference, records: Sequence[Record], planted_count: int
) -> None:
    """Print the flagged ``records``, then the detection of defects planted in unflagged ones."""
    generator, counts = random.Random(0), Counter[Flag | str]()
    for record in records:
        classify = partial(classify_without_species, reference, record)
        classification = classify(record.sequence)
        analysis = classification.gene_analysis
        if analysis.defects:
            is_faulty = has_confirmed_indel(classification)
            counts["faulty" if is_faulty else "unmodified"] += 1
            defects = ", ".join(f"{defect.flag} {defect.gene}" for defect in analysis.defects[:6])
            label = "faulty" if is_faulty else "flagged"
            print(f"  {label} {record.id} {record.organism}: {defects}", flush=True)
        elif counts["planted"] < planted_count and len(analysis.hits) >= 10:
            counts["planted"] += 1
            for flag in _PLANTED_FLAGS:
                sequence = plant_defect(record.sequence, analysis.hits, flag, generator)
                flags = classify(sequence).gene_analysis.flags
                counts[flag] += flag in flags
                counts[f"any {flag}"] += bool(flags)
    flagged = format_fraction(counts["unmodified"], len(records) - counts["faulty"])
    print(f"unmodified genomes flagged: {flagged}, besides {counts['faulty']} shown to be faulty")
    for flag in _PLANTED_FLAGS:
        exact, flagged = (
            format_fraction(counts[key], counts["planted"]) for key in (flag, f"any {flag}")
        )
        print(f"planted {flag}: flagged {flagged}, with that flag {exact}")


def measure_barcode_flags(name: str, sequences: Sequence[bytes]) -> None:
    """Print how many of ``sequences`` have a gene, a defect and the flag ``pseudogene``.

    No relative excuses a defect here, so these are upper bounds for ``place``.
    """
    analyses = list(map(analyze_genes, sequences))
    detected, flagged, pseudogenes = (
        format_fraction(sum(bool(getattr(analysis, key)) for analysis in analyses), len(analyses))
        for key in ("hits", "defects", "is_pseudogene")
    )
    print(f"{name}: gene found {detected}, defect {flagged}, pseudogene {pseudogenes}", flush=True)


def measure_overhead(name: str, reference: Reference, sequences: Sequence[bytes]) -> None:
    """Print the CPU time of the gene checks as a fraction of the rest of ``place``."""
    from placer.workflows.place import place

    genomes = [Genome(str(index), sequence) for index, sequence in enumerate(sequences)]
    list(place(genomes[:5], reference, threads=1))
    start_time = time.process_time()
    list(place(genomes, reference, threads=1))
    total_seconds, gene_seconds = time.process_time() - start_time, 0.0
    classifier = open_reference(reference.path).classifier  # without the cached relatives
    for genome in genomes:
        result = classify_genome(genome, reference.classifier, reference.ids)
        start_time = time.process_time()
        analyze_classified_genes(genome.sequence, classifier, result.identification, ())
        gene_seconds += time.process_time() - start_time
    print(
        f"{name}: place {1000 * total_seconds / len(genomes):.2f} ms, of which genes "
        f"{1000 * gene_seconds / len(genomes):.2f} ms: "
        f"{gene_seconds / (total_seconds - gene_seconds):.0%} more"
    )


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("db", type=Path)
    parser.add_argument("--genomes", type=int, default=500)
    parser.add_argument("--planted", type=int, default=100)
    parser.add_argument("--barcodes", type=int, default=1000, help="per data set")
    parser.add_argument("--tuning", action="store_true", help="use the training families")
    options = parser.parse_args(argv)

    def sample_records(records: Sequence[Record], count: int) -> list[Record]:
        eligible = [
            record
            for record in records
            if record.is_tuning == options.tuning and record.is_evaluable
        ]
        return random.Random(0).sample(eligible, min(count, len(eligible)))

    measure_boundaries(options.data, options.tuning)
    reference, records = open_reference(options.db), load_records(options.data)
    animals = sample_records([*filter(is_animal, records)], options.genomes)
    measure_genome_flags(reference, animals, options.planted)
    others = [record for record in records if not is_animal(record) and get_record_clade(record)]
    measure_barcode_flags("other genomes", [item.sequence for item in sample_records(others, 60)])
    data_sets = group_by_data_set(
        [
            record
            for name in ("barcodes", "coi_arthropods", "coi_diptera_short", "fish_markers")
            for record in load_records(options.data, name)
        ]
    )
    for name, barcodes in data_sets.items():
        sequences = [record.sequence for record in sample_records(barcodes, options.barcodes)]
        measure_barcode_flags(name, sequences)
    numts = read_genomes([options.data / "contaminants" / "ape_chrY_numts.fasta"])
    measure_barcode_flags(
        "ape NUMTs", [item.sequence for item in numts if isinstance(item, Genome)]
    )
    for name, queries in (
        ("genomes", load_records(options.data, "later")[::4]),
        ("barcodes", data_sets["coi_arthropods"][::25]),
    ):
        measure_overhead(name, reference, [record.sequence for record in queries])
