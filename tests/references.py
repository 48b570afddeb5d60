"""Test references built from the starter's genomes, and helpers to query them."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from placer import Genome, build_db, place
from placer.builder.open_database import open_reference
from placer.io.lineages import get_name_at_rank
from placer.sequence.records import RANKS, Taxon
from tests.sequences import load_starter

COI = slice(5400, 6058)
"""The barcode of a sea turtle."""


def build_reference(directory, genomes):
    """Return a new reference of ``genomes``, without a map, in a subdirectory of ``directory``."""
    directory = Path(tempfile.mkdtemp(dir=directory))
    rows = [["accession", *RANKS]]
    rows += [
        [genome.id, *(get_name_at_rank(genome.lineage, rank) or "" for rank in RANKS)]
        for genome in genomes
    ]
    (directory / "in.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    (directory / "in.fa").write_bytes(
        b"".join(b">%b\n%b\n" % (genome.id.encode(), genome.sequence) for genome in genomes)
    )
    build_db(directory / "in.fa", directory / "db", taxonomy=directory / "in.tsv", k=6, no_map=True)
    return open_reference(directory / "db")


def place_sequence(sequence, db, **options):
    (placement,) = place(Genome("query", sequence), db, **options)
    return placement


def get_matched_species(placement):
    return [match.species for match in placement.matches]


def get_called_names(placement):
    return [call.name for call in placement.lineage]


@cache
def load_species_genomes():
    """Return one genome of each species in the starter, by name."""
    return {genome.lineage[-1].name: genome for genome in load_starter().values()}


def extract_barcode(genome):
    return replace(genome, id=f"{genome.id}-coi", sequence=genome.sequence[COI])


def rename_species(genome, name):
    """Return ``genome`` labelled as the species ``name``, or only to its genus if that is None."""
    species = (Taxon("species", name),) if name else ()
    return replace(genome, lineage=(*genome.lineage[:-1], *species))


def make_records(genome, sequences, prefix="a"):
    """Return a record of each of ``sequences``, with the label of ``genome``."""
    return [
        replace(genome, id=f"{prefix}{index}", sequence=sequence)
        for index, sequence in enumerate(sequences)
    ]


def make_epithet(number):
    return "novus" + "".join(chr(ord("a") + int(digit)) for digit in str(number))
