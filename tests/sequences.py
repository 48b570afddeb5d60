"""Sequences for tests: the bundled genomes, and seeded random sequences and mutations."""

from functools import cache
from pathlib import Path

import numpy as np

from placer.io.sequences import read_genomes
from placer.taxonomy.assign import assign_labels

STARTER_DIRECTORY = Path(__file__).parents[1] / "reference_db"
HUMAN, MOUSE, CHICKEN, FUGU = "NC_001807.4", "NC_005089.1", "NC_001323.1", "NC_004299.1"
GREEN_TURTLE, LEATHERBACK, SNAPPER = "JX454985.1", "JX454969.1", "EF122793.1"


@cache
def load_starter():
    """Return the labelled genomes of the starter database, by id."""
    genomes = assign_labels(
        list(read_genomes([STARTER_DIRECTORY / "starter.fasta"])), STARTER_DIRECTORY / "starter.tsv"
    )
    return {genome.id: genome for genome in genomes}


def load_example(name):
    """Return the first genome of the bundled example file ``name``."""
    return next(read_genomes([STARTER_DIRECTORY / "examples" / f"{name}.fasta"]))


def generate_dna(length, seed=0, at_fraction=0.5):
    """Return ``length`` random bases, of which about ``at_fraction`` are A or T."""
    probabilities = [at_fraction / 2, (1 - at_fraction) / 2, (1 - at_fraction) / 2, at_fraction / 2]
    return (
        np.random.default_rng(seed)
        .choice(np.frombuffer(b"ACGT", "u1"), length, p=probabilities)
        .tobytes()
    )


def mutate_sequence(sequence, rate, seed=0):
    """Return ``sequence`` with substitutions at exactly the fraction ``rate`` of its positions."""
    rng = np.random.default_rng(seed)
    bases = bytearray(sequence)
    for position in rng.choice(len(bases), round(rate * len(bases)), replace=False):
        bases[position] = rng.choice([base for base in b"ACGT" if base != bases[position]])
    return bytes(bases)


def generate_haplotypes(sequence, count, seed=0):
    """Return ``count`` distinct sequences, each with one substitution from ``sequence``."""
    haplotypes = []
    for substitution in np.random.default_rng(seed).choice(3 * len(sequence), count, replace=False):
        position, alternative = divmod(substitution, 3)
        alternatives = b"ACGT".replace(sequence[position : position + 1], b"")
        haplotypes.append(
            sequence[:position]
            + alternatives[alternative : alternative + 1]
            + sequence[position + 1 :]
        )
    return haplotypes


def rotate_sequence(sequence, start):
    return sequence[start:] + sequence[:start]


def splice_segment(host, donor, start, length):
    """Return ``host`` with ``length`` bases from ``start`` replaced by those of ``donor``."""
    return host[:start] + donor[start : start + length] + host[start + length :]
