"""Small synthetic references. ``python -m tests.store.synthetic`` rewrites the stored one."""

import random
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from placer.builder.open_database import open_reference
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Genome, Taxon
from placer.store.manifest import FORMAT_VERSION, LOCK_FILE
from placer.workflows.build import build_db
from placer.workflows.place import place

STORED_DATABASES = Path(__file__).with_name("stored")


def simulate_genomes(families=3, genera=2, species=3, length=2100):
    """Return genomes descended from one random ancestor per family; ids interleave families."""
    next_random = random.Random(1).random  # The only method that is stable across Python versions.

    def mutate_sequence(sequence, rate):
        return bytes(
            b"ACGT"[int(4 * next_random())] if next_random() < rate else base for base in sequence
        )

    genomes = []
    for family_code in "abcdefghijkl"[:families]:
        family_ancestor = mutate_sequence(bytes(length), 1)
        for genus_code in "abcdefghijkl"[:genera]:
            genus_ancestor = mutate_sequence(family_ancestor, 0.06)
            for species_code in "abcdefghijkl"[:species]:
                genus = f"Gen{family_code}{genus_code}us"
                name = f"Gen{family_code}{genus_code}us spec{species_code}is"
                lineage = (
                    Taxon("order", "Ordiformes"),
                    Taxon("family", f"Fam{family_code}idae"),
                    Taxon("genus", genus),
                    Taxon("species", name),
                )
                genomes.append(
                    Genome(
                        f"{species_code}{genus_code}{family_code}.1",
                        mutate_sequence(genus_ancestor, 0.02),
                        name,
                        lineage,
                    )
                )
    return genomes


def reverse_genome(genome):
    return replace(genome, sequence=reverse_complement(genome.sequence))


def write_inputs(directory, genomes, name="genomes"):
    """Write ``genomes`` as NAME.fasta and NAME.tsv in ``directory``, and return both paths."""
    fasta, table = directory / f"{name}.fasta", directory / f"{name}.tsv"
    fasta.write_text("".join(f">{g.id} {g.organism}\n{g.sequence.decode()}\n" for g in genomes))
    rows = [["accession", "order", "family", "genus", "species"]]
    rows += [[genome.id, *(taxon.name for taxon in genome.lineage)] for genome in genomes]
    table.write_text("".join("\t".join(row) + "\n" for row in rows))
    return fasta, table


def build_database(db, genomes, k=6, **options):
    fasta, table = write_inputs(db.parent, genomes, db.name)
    return build_db(fasta, db, taxonomy=table, k=k, **options)


def read_all_genomes(db):
    """Return every record of ``db``, as deposited."""
    reference = open_reference(db)
    return [reference.genome(row) for row in range(len(reference))]


def assert_equivalent_databases(actual_db, expected_db):
    """Assert that two databases have equal contents and results, up to the map axes' signs."""
    actual, expected = open_reference(actual_db), open_reference(expected_db)
    actual.snapshot.verify_checksums()
    assert (actual.version, read_all_genomes(actual), list(actual.flipped)) == (
        expected.version,
        read_all_genomes(expected),
        list(expected.flipped),
    )
    assert np.array_equal(actual.mapped, expected.mapped) and np.array_equal(
        actual.matrix, expected.matrix
    )
    assert np.array_equal(actual.get_images(actual.mapped), expected.get_images(expected.mapped))
    signs = np.sign((actual.map.coordinates * expected.map.coordinates).sum(axis=0))
    assert actual.map.coordinates * signs == pytest.approx(expected.map.coordinates, abs=1e-5)
    assert np.array_equal(actual.landmarks.rows, expected.landmarks.rows)
    queries = [
        replace(g, sequence=g.sequence[:-20])
        for g in read_all_genomes(actual)[:: len(actual) // 3 + 1]
    ]
    for result, expected_result in zip(
        place(queries, actual), place(queries, expected), strict=True
    ):
        assert replace(result, map=None) == replace(expected_result, map=None)
        assert (result.map is None) == (expected_result.map is None)
        assert result.map is None or result.map * signs == pytest.approx(
            expected_result.map, abs=1e-4
        )


def sort_by_id(genomes):
    return sorted(genomes, key=lambda genome: genome.id)


def simulate_stored_genomes(length=2100):
    first, *rest = simulate_genomes(2, 2, 2, length)
    return [reverse_genome(first), *rest]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        target = STORED_DATABASES / f"format-{FORMAT_VERSION}"
        built = build_database(Path(scratch) / "synthetic", simulate_stored_genomes()).path
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(built, target, ignore=shutil.ignore_patterns(LOCK_FILE))
