"""Compare placer's identities with megablast's, for pairs at 95% or more by megablast.

megablast's identity is taken over all its alignments, counting each base once. It counts an
ambiguous base as a mismatch and placer skips it, so they are also compared without those columns.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

import placer
from placer.search.query import Query
from placer.sequence.collection import Sequences
from placer.sequence.records import Genome
from scripts.benchmarks.accuracy.cases import sample_fragments
from scripts.benchmarks.accuracy.markdown import format_percent, format_table
from scripts.benchmarks.accuracy.peers.cache import run_command
from scripts.benchmarks.evolved import mutate_sequence
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, load_records

Pair = tuple[str, bytes, bytes]
"""A name, a query and a reference."""
MIN_IDENTITY_PERCENT, TOLERANCE_PERCENT, FRAGMENT_BASES = 95, 0.2, 650
MAX_SEQUENCE_BASES = 100_000


def compute_placer_identity(query: bytes, reference: bytes) -> float | None:
    """Return placer's percent identity, or None if under half of the shorter sequence aligns."""
    return Query(query, Sequences.from_bytes([reference])).align_references([0])[0].identity


def compute_megablast_identity(query: bytes, reference: bytes) -> tuple[float, float]:
    """Return the percent identity over all columns, and over those without an ambiguous base."""
    with NamedTemporaryFile() as subject:
        subject.write(b">r\n" + reference)
        subject.flush()
        output_format = "6 qstart qend qseq sstart send sseq"
        output = run_command(
            "blastn", "-subject", subject.name, "-outfmt", output_format, stdin=b">q\n" + query
        )
    is_aligned = np.zeros((2, max(len(query), len(reference)) + 1), np.bool_)
    blocks, sides = [np.empty((2, 0), np.uint8)], [[0], [1]]
    for fields in map(bytes.split, output.splitlines()):
        bases = np.array([list(fields[2]), list(fields[5])], np.uint8)
        starts, ends = (
            np.array([[int(fields[index])], [int(fields[index + 3])]]) for index in (0, 1)
        )
        positions = starts + np.sign(ends - starts) * ((bases != ord("-")).cumsum(axis=1) - 1)
        is_new = ~is_aligned[sides, positions].any(axis=0)
        is_aligned[sides, positions[:, is_new]] = True
        blocks.append(bases[:, is_new])
    columns = np.hstack(blocks)
    is_known = np.isin(columns, list(b"ACGT-")).all(axis=0)
    scaled_matches = 100 * int((is_known & (columns[0] == columns[1])).sum())
    return scaled_matches / max(1, is_known.size), scaled_matches / max(1, int(is_known.sum()))


def add_errors(sequence: bytes, rng: np.random.Generator) -> bytes:
    """Return ``sequence`` with up to 3% substitutions, and short indels at up to 0.5% of bases."""
    bases = bytearray(mutate_sequence(sequence, rng.uniform(0, 0.03), rng))
    for _ in range(1 + rng.binomial(len(bases), rng.uniform(0, 0.005))):
        position, size = rng.integers(len(bases)), rng.geometric(0.5)
        if rng.random() < 0.5:
            del bases[position : position + size]
        else:
            bases[position:position] = rng.choice(list(b"ACGT"), size).tolist()
    return bytes(bases)


def generate_conspecific_pairs(records: list[Record]) -> Iterator[Pair]:
    """Yield pairs of ``records`` of one species indefinitely, cycling through the species."""
    records_by_species, rng = defaultdict(list), random.Random(0)
    for record in records:
        if record.is_species_evaluable and len(record.sequence) <= MAX_SEQUENCE_BASES:
            records_by_species[record.columns.get("dataset"), record.get_name("species")].append(
                record
            )
    eligible = [
        conspecifics for conspecifics in records_by_species.values() if len(conspecifics) > 1
    ]
    while True:
        for conspecifics in rng.sample(eligible, len(eligible)):
            first, second = rng.sample(conspecifics, 2)
            yield f"{first.id} {second.id}", first.sequence, second.sequence


def generate_mutated_pairs(records: list[Record]) -> Iterator[Pair]:
    """Yield each of ``records``, in random order, as the reference for a mutated copy."""
    rng = np.random.default_rng(0)
    for record in random.Random(0).sample(records, len(records)):
        if len(record.sequence) <= MAX_SEQUENCE_BASES:
            yield record.id, add_errors(record.sequence, rng), record.sequence


def measure_agreement(kind: str, pairs: Iterator[Pair], count: int) -> list[object]:
    """Return the table row for ``count`` of ``pairs``, and print disagreements to stderr."""
    blast_results = ((pair, compute_megablast_identity(*pair[1:])) for pair in pairs)
    differences = []
    for (name, query, reference), blast in islice(
        (result for result in blast_results if result[1][0] >= MIN_IDENTITY_PERCENT), count
    ):
        if (identity := compute_placer_identity(query, reference)) is not None:
            differences.append([abs(identity - blast_identity) for blast_identity in blast])
            if differences[-1][1] > TOLERANCE_PERCENT:
                print(f"{kind}: {name}: {identity} against {blast[1]:.2f}", file=sys.stderr)
    within = [
        format_percent(fraction)
        for fraction in (np.array(differences) <= TOLERANCE_PERCENT).mean(axis=0)
    ]
    return [
        kind,
        count,
        count - len(differences),
        *within,
        f"{max(pair[1] for pair in differences):.2f}",
    ]


def report_exact_fragments(reference: list[Record], db: Path, count: int) -> str:
    """Return a table of how many exact fragments of ``count`` references have a hit at 100%."""
    fragments = sample_fragments(random.Random(0).sample(reference, count), FRAGMENT_BASES)
    placements = placer.place([Genome(case.id, case.sequence) for case in fragments], db)
    exact = sum(
        nearest.identity == 100 for placement in placements for nearest in placement.neighbours[:1]
    )
    header = ["pieces", "nearest at 100%"]
    return format_table(
        f"Exact {FRAGMENT_BASES}-base pieces of references", header, [[len(fragments), exact]]
    )


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("db", type=Path, help="a database of the data directory's reference")
    parser.add_argument("--pairs", type=int, default=300, help="of each kind")
    args = parser.parse_args(argv)
    reference, barcodes = load_records(args.data), load_records(args.data, "barcodes")
    genomes = reference + load_records(args.data, "later") + load_records(args.data, "specimens")
    print(report_exact_fragments(reference, args.db, args.pairs), flush=True)
    kinds = {
        "barcodes of one species": generate_conspecific_pairs(barcodes),
        "genomes of one species": generate_conspecific_pairs(genomes),
        "mutated barcodes": generate_mutated_pairs(barcodes),
        "mutated genomes": generate_mutated_pairs(reference),
    }
    header = ["kind", "pairs", "no identity given", "all columns", "unambiguous", "furthest"]
    rows = [measure_agreement(kind, pairs, args.pairs) for kind, pairs in kinds.items()]
    print(
        format_table(
            f"Identities within {TOLERANCE_PERCENT} points of megablast's, %", header, rows
        )
    )
