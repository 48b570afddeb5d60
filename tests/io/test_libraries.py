"""Published libraries and containers: headers, QIIME 2 artifacts, MalAvi, Anacapa and taxdumps."""

import io
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from placer.errors import InputError
from placer.io import limits
from placer.io.headers import parse_header
from placer.io.qiime import open_payload
from placer.io.sequences import read_genomes
from placer.sequence.records import Genome
from placer.taxonomy.assign import assign_labels

SEQUENCE = "ACGGTCATTG" * 12
MOUSE = (("genus", "Mus"), ("species", "Mus musculus"))
UUID = "0f485e44-88d3-4b3e-905f-25c6a760bdd2"
TAXDUMP = Path(__file__).parents[1] / "cli" / "cases" / "kraken-headers" / "taxdump"


def make_zip(content_by_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in content_by_path.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def make_artifact(semantic_type, name, content):
    files = {
        "VERSION": "QIIME 2\n",
        "metadata.yaml": f"uuid: {UUID}\ntype: {semantic_type}\n",
        "provenance/action/metadata.tsv": "id\tspecies\n",
        f"data/{name}": content,
    }
    return make_zip({f"{UUID}/{path}": text for path, text in files.items()})


SEQUENCE_ARTIFACT = make_artifact("FeatureData[Sequence]", "dna.fasta", f">a\n{SEQUENCE}\n")
TABLE_ARTIFACT = make_artifact("FeatureTable[Frequency]", "feature-table.biom", "counts")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a {"species_name":"Mus musculus","taxid":10090} COI', ("a", MOUSE, 10090)),
        ('a {"taxid":"taxon:10090 [Mus musculus]@species"}', ("a", MOUSE, 10090)),
        ('a {"count":3}', ("a", (), None)),
        ('a {"taxid":10090', ("a", (), None)),
        ("a COUNT=1; TAXID=10090; SCIENTIFIC_NAME=Mus musculus;", ("a", MOUSE, 10090)),
        (
            "a family_name=Muridae; genus_name=Mus; species_name=Mus musculus; COI",
            ("a", (("family", "Muridae"), *MOUSE), None),
        ),
        ("a family_name=Muridae; species_name=###;", ("a", (("family", "Muridae"),), None)),
        ("a|kraken:taxid|10090", ("a|kraken:taxid|10090", (), 10090)),
        (
            "kraken:taxid|10090|NC_005089.1 Mus musculus mitochondrion",
            ("kraken:taxid|10090|NC_005089.1", MOUSE, 10090),
        ),
        ("a;\ttax=g:Mus,s:Mus musculus", ("a", MOUSE, None)),
        ("a\ttax=g:Mus,s:Mus musculus;", ("a", MOUSE, None)),
        ("gb|LAB_7_(2)|Mus_musculus", ("LAB_7_(2)", MOUSE, None)),
        ("AB000667;NC_002386;AP012345", ("AB000667", (), None)),
    ],
)
def test_header_gives_id_lineage_and_taxid(text, expected):
    header = parse_header(text)
    assert (header.id, *header.annotation[1:]) == expected


@pytest.mark.parametrize("key", ["AB000667", "NC_002386", "AB000667;NC_002386"])
def test_joined_accessions_match_a_row_for_any_of_them(read, save, key):
    table = save(f"id\tspecies\n{key}\tMus musculus\n", "table.tsv")
    (genome,) = assign_labels(read(f">AB000667;NC_002386\n{SEQUENCE}\n"), table)
    assert genome.lineage[-2:] == MOUSE


def test_artifact_is_read_by_content_and_in_a_directory(read, tmp_path):
    assert [genome.id for genome in read(SEQUENCE_ARTIFACT, "download")] == ["a"]
    (tmp_path / "seqs.qza").write_bytes(SEQUENCE_ARTIFACT)
    (tmp_path / "table.qza").write_bytes(TABLE_ARTIFACT)
    assert [genome.sequence for genome in read_genomes(tmp_path)] == [SEQUENCE.encode()]


def test_artifact_of_another_type_is_rejected_with_its_type(read, save):
    (item,) = read(make_artifact("Phylogeny[Rooted]", "tree.nwk", "(a,b);"), "tree.qza")
    assert "of type Phylogeny[Rooted]" in item.reason
    with open_payload(save(TABLE_ARTIFACT), (".biom",)) as stream:
        assert stream.read() == b"counts"


@pytest.mark.parametrize("limit", ["MAX_ARTIFACT_BYTES", "MAX_FILE_BYTES"])
def test_artifact_size_is_limited(read, monkeypatch, limit):
    artifact = make_artifact("FeatureData[Sequence]", "dna.fasta", f">a\n{SEQUENCE * 100}\n")
    monkeypatch.setattr(limits, limit, 100 if limit == "MAX_ARTIFACT_BYTES" else len(artifact))
    (item,) = read(artifact, "seqs.qza")
    assert "exceeds the limit" in item.reason


def test_truncated_artifact_is_rejected(read):
    (item,) = read(SEQUENCE_ARTIFACT[:-30], "seqs.qza")
    assert "truncated or damaged" in item.reason


def test_zipped_taxdump_equals_its_directory_and_is_limited(save, monkeypatch):
    files = {path.name: path.read_bytes() for path in TAXDUMP.iterdir()}
    archive, genomes = save(make_zip(files), "taxdmp.zip"), [Genome("a", b"", taxid=8467)]
    (genome,) = assign_labels(genomes, archive)
    assert [genome] == assign_labels(genomes, TAXDUMP) and genome.organism == "Caretta caretta"
    monkeypatch.setattr(limits, "MAX_TAXDUMP_BYTES", 100)
    with pytest.raises(InputError, match="exceeds the limit"):
        assign_labels(genomes, archive)


def test_anacapa_lineages_are_ranked_by_position(save):
    table = save(
        "a\tEukaryota;Chordata;Mammalia;Rodentia;Muridae;Mus;Mus musculus\n"
        "b\tEukaryota;Chordata;Actinopteri;;Pomacentridae;Azurina;NA\n"
        "c\tEukaryota;Chordata\n"
    )
    mouse, fish = assign_labels([Genome("a", b"A"), Genome("b", b"C")], table)
    assert " ".join(rank for rank, _ in mouse.lineage) == (
        "domain phylum class order family genus species"
    )
    assert [rank for rank, _ in fish.lineage] == ["domain", "phylum", "class", "family", "genus"]


def test_malavi_release_gives_each_lineage_its_genus(read):
    aligned = (SEQUENCE * 4)[:470] + "-" * 8
    release = {
        "malavi_alignment_1.fasta": f">H_AB01\n{aligned}\n>L_CD1_Leucocytozoon_sp.\n{aligned}\n"
        f">P_EF01\n{SEQUENCE}TGGGGTCAAATGAGTTT\n>P_POND01\n{SEQUENCE}\n",
        "malavi_cytb_extended_1.fasta": f">LAB1 AB01\n{SEQUENCE}\n",
        "references_1.csv": "name,year\n",
    }
    genera = [dict(genome.lineage).get("genus") for genome in read(make_zip(release), "m.zip")]
    assert genera == ["Haemoproteus", "Leucocytozoon", "Plasmodium", None]


def test_real_malavi_release_has_a_genus_for_every_record(shared_data):
    genomes = read_genomes(shared_data / "malavi_2026-12-18.zip")
    assert Counter(dict(genome.lineage).get("genus") for genome in genomes) == {
        "Haemoproteus": 2015,
        "Leucocytozoon": 1616,
        "Plasmodium": 1566,
    }


def test_real_anacapa_library_is_ranked(shared_data):
    directory = shared_data / "amplicons" / "kelp_forest"
    records = read_genomes(directory / "fishcard_12S_all_.fasta")
    genomes = [record for record in records if isinstance(record, Genome)]
    labelled = assign_labels(genomes, directory / "fishcard_12S_all_taxonomy.txt")
    assert all(rank for genome in labelled for rank, _ in genome.lineage)
    assert {dict(genome.lineage)["phylum"] for genome in labelled} == {"Chordata"}
