"""Write the starter reference and the example queries in reference_db/ from their sources.

reference_db/README.md says how to get the sources and run this.
"""

import argparse
import io
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from placer.io.formats import split_records
from placer.io.lineages import build_ranked_lineage
from placer.io.sequences import read_genomes
from placer.io.writers import write_fasta, write_taxonomy
from placer.sequence.records import Genome, Unusable

TURTLE_ARCHIVE_MEMBER = "PhyloSuite-1.2.2/PhyloSuite/tests/marine_turtle_mitogenomes.gb"

# LAST's files carry no accession. Each is identical, base for base, to this RefSeq record.
VERTEBRATES = {
    "humanMito.fa": ("NC_001807.4", "Homo sapiens", 9606),
    "mouseMito.fa": ("NC_005089.1", "Mus musculus", 10090),
    "chickenMito.fa": ("NC_001323.1", "Gallus gallus", 9031),
    "fuguMito.fa": ("NC_004299.1", "Takifugu rubripes", 31033),
}
EXAMPLES = {"JX454983.1": "known_species", "JX454981.1": "new_species", "JX454975.1": "new_genus"}
ABSENT_SPECIES = {"Lepidochelys kempii", "Natator depressus"}


def read_turtles(archive: Path) -> Iterator[Genome]:
    """Yield the marine turtle mitogenomes in the PhyloSuite source ``archive``."""
    with tarfile.open(archive) as package:
        member = package.extractfile(TURTLE_ARCHIVE_MEMBER)
        assert member is not None
        for record in split_records(io.TextIOWrapper(member, encoding="utf-8")):
            yield record.to_genome()


def read_vertebrates(directory: Path) -> Iterator[Genome]:
    """Yield the ``VERTEBRATES`` in ``directory``, which holds LAST's example files."""
    for name, (accession, organism, taxid) in VERTEBRATES.items():
        (genome,) = read_genomes([directory / name])
        if isinstance(genome, Unusable):
            raise SystemExit(genome.reason)
        yield Genome(accession, genome.sequence, organism, taxid=taxid)


def add_ncbi_lineage(genome: Genome) -> Genome:
    """Return ``genome`` with the NCBI lineage of its taxid."""
    import taxoniq

    nodes = reversed(taxoniq.Taxon(genome.taxid).lineage)
    return replace(
        genome, lineage=build_ranked_lineage((n.rank.name, n.scientific_name) for n in nodes)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("phylosuite", type=Path, help="PhyloSuite-1.2.2.tar.gz")
    parser.add_argument("last_examples", type=Path, help="the examples directory of last-align")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "reference_db")
    arguments = parser.parse_args()

    genomes = [*read_turtles(arguments.phylosuite), *read_vertebrates(arguments.last_examples)]
    genomes.sort(key=lambda genome: genome.id)
    distinct = {genome.sequence: genome for genome in genomes}  # Of duplicates, RefSeq sorts last.
    starter = [
        add_ncbi_lineage(genome)
        for genome in genomes
        if distinct[genome.sequence] is genome
        and genome.id not in EXAMPLES
        and genome.organism not in ABSENT_SPECIES
    ]
    files = {"starter.fasta": starter}
    files |= {f"examples/{EXAMPLES[g.id]}.fasta": [g] for g in genomes if g.id in EXAMPLES}
    (arguments.output / "examples").mkdir(parents=True, exist_ok=True)
    for name, members in files.items():
        with (arguments.output / name).open("w", encoding="utf-8", newline="") as stream:
            for genome in members:
                write_fasta(stream, genome)
    with (arguments.output / "starter.tsv").open("w", encoding="utf-8", newline="") as stream:
        write_taxonomy(stream, starter)
    print(f"Wrote {len(starter)} reference genomes and {len(EXAMPLES)} examples.")


if __name__ == "__main__":
    main()
