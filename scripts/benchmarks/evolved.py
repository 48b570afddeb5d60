"""Simulate references of any size by mutating real sequences, with fixed random seeds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np

from placer.io.lineages import get_name_at_rank
from placer.io.sequences import read_genomes
from placer.io.writers import write_fasta, write_taxonomy
from placer.sequence.records import Genome, Taxon
from placer.taxonomy.assign import assign_labels

MIN_LONG_GENOME_BASES = 100_000
"""RefSeq has grown mostly in plants, whose genomes are longer than this."""
INTERSPECIFIC_DIVERGENCE, INTRASPECIFIC_DIVERGENCE = 0.05, 0.005
"""Substitutions per base from a real sequence to a new species, and from that to a specimen."""
_OTHER_BASES = {base: b"ACGT".replace(bytes([base]), b"") for base in b"ACGT"}
_SUBSTITUTION_TABLE = np.array(
    [list(_OTHER_BASES.get(n, bytes([n]) * 3)) for n in range(256)], np.uint8
)


def read_labelled_genomes(sequences: Path, table: Path) -> list[Genome]:
    """Return the usable records of the file ``sequences``, labelled from ``table``."""
    return assign_labels(
        [item for item in read_genomes(sequences) if isinstance(item, Genome)], table
    )


def mutate_sequence(sequence: bytes, rate: float, rng: np.random.Generator) -> bytes:
    """Return ``sequence`` with about ``rate`` substitutions per base."""
    bases = np.frombuffer(sequence, np.uint8).copy()
    positions = rng.integers(len(bases), size=rng.binomial(len(bases), rate))
    bases[positions] = _SUBSTITUTION_TABLE[bases[positions], rng.integers(3, size=len(positions))]
    return bases.tobytes()


def simulate_species(parent: Genome, index: int, rng: np.random.Generator) -> Genome:
    """Return a congener of ``parent``, whose epithet encodes ``index``."""
    epithet = "nov" + str(index).translate(str.maketrans("0123456789", "abcdefghij"))
    name = f"{get_name_at_rank(parent.lineage, 'genus')} {epithet}"
    higher_taxa = tuple(taxon for taxon in parent.lineage if taxon.rank != "species")
    sequence = mutate_sequence(parent.sequence, INTERSPECIFIC_DIVERGENCE, rng)
    return Genome(f"made{index}", sequence, name, (*higher_taxa, Taxon("species", name)))


def simulate_refseq(genomes: Sequence[Genome], records: int, bases: int) -> Iterator[Genome]:
    """Yield ``records`` new species of real genera, mixing in long genomes to total ``bases``."""
    rng = np.random.default_rng(0)
    parents = _shuffle_genomes_with_genus(genomes, rng)
    short, long = (
        cycle(
            [
                genome
                for genome in parents
                if (len(genome.sequence) > MIN_LONG_GENOME_BASES) == is_long
            ]
        )
        for is_long in (False, True)
    )
    total_bases = 0
    for index in range(records):
        parent = next(long if total_bases < bases * index / records else short)
        total_bases += len(parent.sequence)
        yield simulate_species(parent, index, rng)


def simulate_barcodes(ancestors: Sequence[Genome]) -> Iterator[Genome]:
    """Yield specimens of new species indefinitely; most species have a few, some have hundreds."""
    rng, ids = np.random.default_rng(0), count()
    for index, parent in enumerate(cycle(_shuffle_genomes_with_genus(ancestors, rng))):
        species = simulate_species(parent, index, rng)
        for id in islice(ids, int(np.ceil(rng.lognormal(1, 1.3)))):
            # Half of the specimens have the commonest haplotype.
            rate = INTRASPECIFIC_DIVERGENCE * rng.integers(2)
            yield replace(
                species, id=f"made{id}", sequence=mutate_sequence(species.sequence, rate, rng)
            )


def simulate_population(genome: Genome, size: int) -> Iterator[Genome]:
    """Yield ``size`` conspecifics of ``genome``, each a few bases from an earlier one."""
    rng, sequences = np.random.default_rng(0), [genome.sequence]
    for index in range(size):
        sequences.append(mutate_sequence(sequences[rng.integers(len(sequences))], 0.0002, rng))
        yield replace(genome, id=f"made{index}", sequence=sequences[-1])


def _shuffle_genomes_with_genus(
    genomes: Sequence[Genome], rng: np.random.Generator
) -> list[Genome]:
    shuffled = (genomes[index] for index in rng.permutation(len(genomes)))
    return [genome for genome in shuffled if get_name_at_rank(genome.lineage, "genus")]


def write_build_inputs(genomes: Iterable[Genome], stem: Path) -> list[str | Path]:
    """Write ``stem``.fasta and ``stem``.tsv, and return the arguments that name them."""
    fasta, table = stem.with_suffix(".fasta"), stem.with_suffix(".tsv")
    with fasta.open("w") as sequences, table.open("w") as rows:

        def write_sequences() -> Iterator[Genome]:
            for genome in genomes:
                write_fasta(sequences, genome)
                yield genome

        write_taxonomy(rows, write_sequences())
    return [fasta, "--taxonomy", table]
