import csv
import gzip
import random
import shutil
import subprocess
from dataclasses import replace

import pytest

from placer.builder.open_database import open_reference
from placer.errors import UsageError
from placer.sequence.records import RANKS, Genome, Taxon
from placer.workflows.build import build_db
from placer.workflows.export import CONTIG_GAP, export

LINEAGES = [
    "Eukaryota/Metazoa/Chordata/Aves/Suliformes/Sulidae/Morus/Morus bassanus",
    "Eukaryota/Metazoa/Chordata/Aves/Suliformes/Sulidae/Sula/Sula sula",
    "Eukaryota/Metazoa/Chordata//Testudines/Cheloniidae/Caretta/Caretta caretta",
    "Eukaryota//Apicomplexa/Aconoidasida/Haemosporida/Plasmodiidae/Plasmodium/",
    "Eukaryota/Metazoa/Arthropoda/Insecta/Lepidoptera/Nymphalidae/Polygonia/Polygonia c-album",
    "Eukaryota/Metazoa/Group A; B/Clade 1,2/O'Brien: 5%/X|Y a_b/Isoëtes/Isoëtes mülleri",
]


def parse_lineage(text):
    return tuple(Taxon(r, name) for r, name in zip(RANKS, text.split("/"), strict=True) if name)


def make_barcode(seed):
    return bytes(random.Random(seed).choices(b"ACGT", k=400))


GENOMES = [
    Genome(f"AB{n:06}.1", make_barcode(n), lineage[-1].name, lineage)
    for n, lineage in enumerate(map(parse_lineage, LINEAGES))
]
GENOMES[0] = replace(GENOMES[0], taxid=37578, extra=(("latitude", "-3.5"), ("note", '=a "b", c')))
GENOMES[1] = replace(
    GENOMES[1],
    organism="Sula sula rubripes",
    lineage=(*GENOMES[1].lineage[:3], Taxon(None, "Vertebrata"), *GENOMES[1].lineage[3:]),
    extra=(("voucher", "007"),),
)
GENOMES[3] = replace(GENOMES[3], organism="Plasmodium sp. GRW4")
GENOMES.append(Genome("unlabelled", make_barcode("unlabelled")))


def build_and_open(directory, inputs, **options):
    build_db(inputs, directory, **options)
    return open_reference(directory)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    (directory / "all.fasta").write_text(
        "".join(f">{g.id}\n{g.sequence.decode()}\n" for g in GENOMES)
    )
    with (directory / "all.csv").open("w", encoding="utf-8", newline="") as stream:
        headings = ["id", "organism", "taxid", *RANKS, "lineage", "latitude", "note", "voucher"]
        table = csv.DictWriter(stream, headings, extrasaction="ignore")
        table.writeheader()
        for g in GENOMES[:-1]:
            clades = "; ".join(t.name for t in g.lineage) if None in dict(g.lineage) else ""
            labels = {"id": g.id, "organism": g.organism, "taxid": g.taxid, "lineage": clades}
            table.writerow(labels | dict(g.lineage) | dict(g.extra))
    return build_and_open(directory / "db", directory / "all.fasta", taxonomy=directory / "all.csv")


def read_all_genomes(reference):
    return [reference.genome(row) for row in range(len(reference))]


def import_export(exported, directory):
    return read_all_genomes(
        build_and_open(directory / "again", exported.files[:1], taxonomy=exported.files[1:] or None)
    )


@pytest.mark.parametrize("name", ["lib.fasta", "lib.fa.gz", "directory"])
def test_fasta_and_table_round_trip(db, tmp_path, name):
    exported = export(tmp_path / name, db)
    assert exported.files[1].name == ("taxonomy.tsv" if name == "directory" else "lib.tsv")
    assert import_export(exported, tmp_path) == read_all_genomes(db) == GENOMES
    assert export(tmp_path / name, db) == exported


@pytest.mark.parametrize("format", ["sintax", "qiime", "dada2"])
def test_classifier_formats_round_trip_ranked_taxa(db, tmp_path, format, caplog):
    imported = import_export(export(tmp_path / "lib.fasta", db, format=format), tmp_path)
    assert "Omitted 1 of 7 records" in caplog.text
    assert {genome.sequence: genome.lineage for genome in imported} == {
        genome.sequence: tuple(taxon for taxon in genome.lineage if taxon.rank)
        for genome in GENOMES[:-1]
    }
    assert format == "dada2" or [g.id for g in imported] == [g.id for g in GENOMES[:-1]]


def test_each_format_has_expected_syntax(db, tmp_path):
    def export_lines(format, name="lib.fasta", file=0):
        exported = export(tmp_path / name, db, format=format, taxon="testudines")
        return exported.files[file].read_text().splitlines()

    assert export_lines("sintax")[0] == (
        ">AB000002.1;tax=d:Eukaryota,k:Metazoa,p:Chordata,o:Testudines,f:Cheloniidae,g:Caretta,"
        "s:Caretta_caretta;"
    )
    assert export_lines("dada2")[0] == (
        ">Eukaryota;Metazoa;Chordata;unclassified_Chordata;Testudines;Cheloniidae;Caretta;"
        "Caretta_caretta;"
    )
    assert export_lines("qiime")[0] == ">AB000002.1"
    assert export_lines("qiime", file=1) == [
        "Feature ID\tTaxon",
        "AB000002.1\td__Eukaryota; k__Metazoa; p__Chordata; c__; o__Testudines; f__Cheloniidae; "
        "g__Caretta; s__Caretta caretta",
    ]
    export(tmp_path / "lib.tsv.gz", db, format="tsv", taxon=["Vertebrata", "Insecta"])
    table = gzip.decompress((tmp_path / "lib.tsv.gz").read_bytes()).decode().splitlines()
    assert [row.split("\t")[0] for row in table[1:]] == [f"AB00000{n}.1" for n in (0, 1, 4)]


def test_ids_are_sanitized_and_contigs_joined(tmp_path):
    (tmp_path / "in").mkdir()
    for id, seeds in {"a b": [1, 2], "a;b": [1], "a_b": [2]}.items():
        contigs = (b">contig%d\n%s\n" % (seed, make_barcode(seed)) for seed in seeds)
        (tmp_path / "in" / f"{id}.fasta").write_bytes(b"".join(contigs))
    (table := tmp_path / "in.tsv").write_text("id\tgenus\na b\tSula\na;b\tSula\na_b\tSula\n")
    source = build_and_open(tmp_path / "db", tmp_path / "in", taxonomy=table, per_file=True)
    imported = import_export(export(tmp_path / "lib.fasta", source, format="sintax"), tmp_path)
    assert [(genome.id, genome.sequence) for genome in imported] == [
        ("a_b", make_barcode(2)),
        ("a_b_2", make_barcode(1) + CONTIG_GAP + make_barcode(2)),
        ("a_b_3", make_barcode(1)),
    ]


@pytest.mark.skipif(not shutil.which("vsearch"), reason="needs vsearch")
def test_vsearch_classifies_with_the_sintax_export(db, tmp_path):
    export(tmp_path / "lib.fasta", db, format="sintax")
    queries = b"".join(b">q\n%s\n" % genome.sequence[50:350] for genome in GENOMES[:-1])
    command = ["vsearch", "--sintax", "-", "--db", tmp_path / "lib.fasta", "--tabbedout", "-"]
    options = ["--sintax_cutoff", "0.8", "--threads", "1", "--quiet"]
    result = subprocess.run([*command, *options], input=queries, capture_output=True, check=True)
    assert [line.rpartition(",")[2] for line in result.stdout.decode().splitlines()] == [
        f"{genome.lineage[-1].rank[0]}:{genome.lineage[-1].name.replace(' ', '_')}"
        for genome in GENOMES[:-1]
    ]


def test_a_checklist_lists_the_species_without_a_reference(cli, db, tmp_path):
    checklist = tmp_path / "birds.txt"
    checklist.write_text("Sula nebouxii\nMorus_bassanus\nSula sula rubripes\nGallus gallus\n")
    for options in ([], ["-o", tmp_path / "lib.tsv"]):
        result = cli("export", "--db", db.path, "--checklist", checklist, *options)
        assert (result.status, result.out) == (0, "Sula nebouxii\nGallus gallus\n")
    assert "Wrote 7 records" in result.err
    result = cli(
        "export", "--db", db.path, "--checklist", checklist, "--format=tsv", "-o", checklist
    )
    assert result.status == 2 and checklist.read_text().startswith("Sula")


def test_usage_errors_write_no_files(db, tmp_path):
    (tmp_path / "mine.tsv").write_text("id\tspecies\na\tSula sula\n")
    for path, options, message in [
        (tmp_path / "mine.fasta", {}, "mine.tsv holds a table"),
        (tmp_path / "new.tsv", {"format": "qiime"}, "Give a directory, or a name"),
        (tmp_path / "new", {"taxon": "Avs"}, "Did you mean Aves"),
        (tmp_path / "new", {"format": "kraken"}, "format must be one of"),
        (db.path / "manifest.json", {"format": "tsv"}, "part of a database"),
    ]:
        with pytest.raises(UsageError, match=message):
            export(path, db, **options)
    assert [file.name for file in tmp_path.iterdir()] == ["mine.tsv"]
