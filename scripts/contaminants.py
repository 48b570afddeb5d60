"""The non-mitochondrial benchmark data, and its tuning and reporting splits."""

import csv
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from placer.io.sequences import read_genomes
from placer.sequence.records import Genome
from scripts.dataset import Record

REPORTING_SUPERGROUPS = ("B", "C", "F", "S")
"""Wolbachia is split by supergroup, since strains within one are nearly identical."""


class BacterialCoi(NamedTuple):
    """A bacterial COI sequence."""

    source: str
    group: str
    """The sequences of one group are in the same split."""
    sequence: bytes
    is_tuning: bool


def read_fasta(path: Path) -> list[Genome]:
    """Return the usable records of ``path``."""
    return [genome for genome in read_genomes([path]) if isinstance(genome, Genome)]


def is_tuning_id(id: str) -> bool:
    """Return whether the sequence ``id``, which has no lineage, is in the tuning split."""
    return zlib.crc32(id.encode()) % 2 == 0


def get_organism_group(record: Record) -> str:
    """Return "animals", "fungi", "plants" or "protists"."""
    if record.get_name("phylum") == "Streptophyta":
        return "plants"
    return {"Metazoa": "animals", "Fungi": "fungi"}.get(
        record.get_name("kingdom") or "", "protists"
    )


def load_bacterial_coi(directory: Path) -> list[BacterialCoi]:
    """Return Wolbachia strains, family consensus sequences, marine ASVs and beetles' symbionts.

    The consensus sequences are for tuning alone, and the symbionts for reporting alone.
    """
    contaminants, beetles = directory / "contaminants", directory / "amplicons/beetles"
    sequences = []
    for genome in read_fasta(contaminants / "wolbachia_coxA.fasta"):
        group = genome.id.partition("_")[0]
        sequences.append(
            BacterialCoi("Wolbachia", group, genome.sequence, group not in REPORTING_SUPERGROUPS)
        )
    for genome in read_fasta(contaminants / "bacteria_family_consensus.fasta"):
        sequences.append(BacterialCoi("consensus", genome.id, genome.sequence, True))
    for genome in read_fasta(contaminants / "marine_asvs_bacterial.fasta"):
        sequences.append(
            BacterialCoi("marine", genome.id, genome.sequence, is_tuning_id(genome.id))
        )
    with (beetles / "otus_greedy_0.97_MEGAN_default.csv").open(encoding="utf-8") as table:
        symbiont_ids = {id for id, lineage in csv.reader(table) if ";Bacteria;" in lineage}
    for genome in read_fasta(beetles / "otus_greedy_0.97.fasta"):
        if genome.id.partition(";")[0] in symbiont_ids:
            sequences.append(
                BacterialCoi("symbionts of beetles", genome.id, genome.sequence, False)
            )
    return sequences


def substitute_bases(sequence: bytes, rate: float, rng: np.random.Generator) -> bytes:
    """Return ``sequence`` with each base replaced by another with probability ``rate``."""
    bases = np.frombuffer(sequence, np.uint8)
    random_bases = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=len(bases))]
    return np.where(rng.random(len(bases)) < rate * 4 / 3, random_bases, bases).tobytes()
