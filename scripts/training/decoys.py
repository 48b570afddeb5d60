"""Regenerate the shipped decoys: python -m scripts.training.decoys DIRECTORY

DIRECTORY holds Debian 12's ncbi-data, bowtie-examples, emboss-test and python-biopython-doc, each
fetched with `apt-get download` and unpacked there with `dpkg -x`. Requires blastdbcmd.
"""

import argparse
import gzip
import lzma
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from Bio import SeqIO

from placer.classify.decoys import DECOY_FILE
from placer.sequence.kmers import extract_kmers

NCBI_DATA_DIRECTORY = "usr/share/ncbi/data"
BIOPYTHON_DIRECTORY = "usr/share/doc/python-biopython-doc"
E_COLI_PATH = "usr/share/doc/bowtie/examples/genomes/NC_008253.fna.gz"
HUMAN_GENBANK_PATH = "usr/share/EMBOSS/test/genbank/gbpri1.seq"

BLAST_DATABASE_SAMPLES = (
    ("bacterial 16S", "Combined16SrRNA_2-12-2008", 160),
    ("plastid rRNA", "SSU_chloro_rRNA", 40),
    ("plastid rRNA", "SSU_plast_rRNA", 15),
    ("plastid rRNA", "LSU_chloro_rRNA", 25),
    ("plastid rRNA", "LSU_plastid", 5),
    ("plastid", "64-rbcL-FINAL-aligned-DNA.fas", 12),
    ("plastid", "64-matK-FINAL-aligned-DNA.fas", 24),
)
"""A kind, one of NCBI's BLAST databases, and how many of its records to take."""
NUCLEAR_18S = {"SSU-mito-rRNA": ("EU025114", "AB247500"), "SSU_chloro_rRNA": ("AY147108",)}
"""An apicomplexan's, a yeast's and an oak's, which were deposited as organellar."""
VECTORS = ("J02482.1", "J02459.1", "J01749.1", "V00604.2", "J02400.1")
"""phiX174, lambda, pBR322, M13 and SV40, as UniVec has them."""
E_COLI_LOCI = {
    "rrn": (227_800, 233_100),
    "cyo": (514_500, 518_900),
    "sdh": (774_200, 777_700),
    "nuo": (2_421_300, 2_436_500),
    "ribosomal proteins": (3_548_500, 3_563_000),
    "rpsL to tufA": (3_581_700, 3_586_200),
    "atp": (4_099_400, 4_105_800),
}
"""The operons of NC_008253 that have relatives in mitochondrial genomes."""
HUMAN_REPEATS = ((5_550, 5_950), (32_480, 32_880), (65_400, 73_300))
"""Alu and L1 elements of the beta-globin region. Most long primate sequences contain one."""
SECOND_INVERTED_REPEAT_START = 128_214
"""Where the second copy of the inverted repeat starts in the plastome of Arabidopsis."""
MIN_RECORDS_PER_KMER = 3
_EUKARYOTIC_18S_PATTERN = re.compile(b"GCGGTAATTCCAGCTCCAA|TTGGAGCTGGAATTACCGC")


class DecoyRecord(NamedTuple):
    accession: str
    sequence: bytes


def read_blast_database(directory: Path, name: str) -> list[DecoyRecord]:
    """Return the records of the BLAST database ``name`` of ncbi-data, unpacked in ``directory``."""
    command = [
        "blastdbcmd",
        "-db",
        f"{directory / NCBI_DATA_DIRECTORY / name}",
        "-entry",
        "all",
        "-outfmt",
        "%s %t",
    ]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    records = []
    for sequence, _, title in (line.partition(b" ") for line in lines):
        match = re.search(rb"[A-Z]{1,2}_?\d{5,}(\.\d)?", title)
        accession = match[0] if match else re.split(rb"[| ]", title)[0]
        records.append(DecoyRecord(accession.decode(), re.sub(b"[^ACGT]", b"N", sequence)))
    return records


def read_records(path: Path, file_format: str) -> list[DecoyRecord]:
    """Return the records of ``path``, which may be gzipped, in Biopython's ``file_format``."""
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as text:
        return [
            DecoyRecord(record.id, bytes(record.seq).upper())
            for record in SeqIO.parse(text, file_format)
        ]


def select_representatives(records: Sequence[DecoyRecord], count: int) -> Iterator[DecoyRecord]:
    """Yield ``count`` of ``records`` by greedy cover of shared k-mers, which avoids outliers."""
    kmers_by_record = [extract_kmers(record.sequence) for record in records]
    record_indices = np.repeat(
        np.arange(len(kmers_by_record)), [len(kmers) for kmers in kmers_by_record]
    )
    _, kmer_indices, record_counts = np.unique(
        np.concatenate(kmers_by_record), return_inverse=True, return_counts=True
    )
    weights = np.sqrt(record_counts) * (
        record_counts >= min(MIN_RECORDS_PER_KMER, len(records) // 5)
    )
    for _ in range(count):
        best_index = int(np.bincount(record_indices, weights[kmer_indices]).argmax())
        weights[kmer_indices[record_indices == best_index]] = 0
        yield records[best_index]


def generate_decoys(directory: Path) -> Iterator[tuple[str, DecoyRecord]]:
    """Yield the kind and the record of each decoy, from the packages unpacked in ``directory``."""
    for kind, name, count in BLAST_DATABASE_SAMPLES:
        records = [
            decoy
            for decoy in read_blast_database(directory, name)
            if not _EUKARYOTIC_18S_PATTERN.search(decoy.sequence)
        ]
        yield from ((kind, record) for record in select_representatives(records, count))
    for name, accessions in NUCLEAR_18S.items():
        yield from (
            ("nuclear rRNA", decoy)
            for decoy in read_blast_database(directory, name)
            if decoy.accession in accessions
        )
    vectors = {
        decoy.accession: decoy for decoy in reversed(read_blast_database(directory, "UniVec_Core"))
    }
    yield from (("vector", vectors[accession]) for accession in VECTORS)

    tests = directory / BIOPYTHON_DIRECTORY / "Tests"
    (plastome,) = read_records(tests / "GenBank/NC_000932.gb.gz", "genbank")
    yield "plastid", plastome._replace(sequence=plastome.sequence[:SECOND_INVERTED_REPEAT_START])
    yield (
        "vector",
        read_records(tests / "GenBank/pBAD30.gb.gz", "genbank")[0]._replace(accession="pBAD30"),
    )
    fungal_28s = read_records(tests / "Ace/contig1.ace.gz", "ace")[1].sequence.replace(b"-", b"")
    yield "nuclear rRNA", DecoyRecord("Biopython:contig1.ace", fungal_28s)
    orchids = read_records(
        directory / BIOPYTHON_DIRECTORY / "Doc/examples/ls_orchid.gbk.gz", "genbank"
    )
    yield from (("nuclear rRNA", record) for record in select_representatives(orchids, 2))
    yield (
        "nuclear rRNA",
        read_records(tests / "Fasta/phlox.nu", "fasta")[0]._replace(accession="AF067555"),
    )

    genome = read_records(directory / E_COLI_PATH, "fasta")[0].sequence
    for start, end in E_COLI_LOCI.values():
        yield "bacterial", DecoyRecord(f"NC_008253.1:{start + 1}-{end}", genome[start:end])
    globins = next(
        decoy
        for decoy in read_records(directory / HUMAN_GENBANK_PATH, "genbank")
        if decoy.accession == "U01317.1"
    )
    for start, end in HUMAN_REPEATS:
        yield "nuclear", DecoyRecord(f"U01317.1:{start + 1}-{end}", globins.sequence[start:end])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    decoys = generate_decoys(parser.parse_args().directory)
    text = b"".join(
        f">{record.accession} {kind}\n".encode() + record.sequence + b"\n"
        for kind, record in decoys
    )
    DECOY_FILE.write_bytes(lzma.compress(text, preset=6))


if __name__ == "__main__":
    main()
