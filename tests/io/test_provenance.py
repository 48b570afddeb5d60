import pytest

import placer
from placer.io.headers import parse_header
from placer.io.provenance import PROVENANCE_HEADINGS
from placer.io.sequences import read_genomes
from placer.io.writers import write_fasta, write_taxonomy
from placer.taxonomy.assign import assign_labels
from tests.sequences import generate_dna

RECORD = """LOCUS       AB000001  600 bp    DNA
DEFINITION  UNVERIFIED: Canis lupus cytochrome b-like gene.
VERSION     AB000001.1
  ORGANISM  Canis lupus
            Eukaryota; Metazoa; Canidae; Canis.
FEATURES             Location/Qualifiers
     source          1..600
                     /specimen_voucher="MVZ 1 (Museum of
                     ""Zoology"")"
                     /%s="Spain: Leon"
     gene            1..600
ORIGIN
        1 %s
//
"""
EXPECTED = {
    "specimen_voucher": 'MVZ 1 (Museum of "Zoology")',
    "country": "Spain",
    "genbank_status": "unverified",
}


@pytest.fixture(params=["country", "geo_loc_name"])
def record_path(request, tmp_path):
    path = tmp_path / "record.gb"
    path.write_text(RECORD % (request.param, generate_dna(600).decode()))
    return path


def test_provenance_survives_the_files_that_fetch_writes(record_path, tmp_path):
    (genome,) = read_genomes([record_path])
    assert dict(genome.extra) == EXPECTED
    with (tmp_path / "a.fasta").open("w") as fasta, (tmp_path / "a.tsv").open("w") as table:
        write_fasta(fasta, genome)
        write_taxonomy(table, [genome], PROVENANCE_HEADINGS)
    (labelled,) = assign_labels(list(read_genomes([tmp_path / "a.fasta"])), tmp_path / "a.tsv")
    assert dict(labelled.extra) == EXPECTED


def test_a_fasta_title_marks_an_unverified_record():
    assert dict(parse_header("AB000001.1 UNVERIFIED: Canis lupus").extra) == {
        "genbank_status": "unverified"
    }


def test_a_match_shows_its_provenance_and_domestic_form(record_path, tmp_path):
    placer.build_db(record_path, tmp_path / "db", no_map=True)
    (placement,) = placer.place(record_path, tmp_path / "db", threads=1)
    assert dict(placement.neighbours[0].extra) == EXPECTED
    assert placement.verdict.endswith("does not distinguish a dog from a wolf.")
