"""Run the commands on each directory in cases/, which reproduces a real-world input format.

The sequences are GenBank's, of turtles and a chicken. The taxids are fictitious.
"""

import json
from pathlib import Path

import pytest

from placer.builder.open_database import open_reference

CASES = Path(__file__).parent / "cases"

LIBRARIES = {
    # the inputs, then the first record's id and the root of its lineage
    "bold-fasta-headers": ("ref.fasta --taxonomy taxdump", "DEMO001-24", "Eukaryota"),
    "bold-tsv-as-sequences": ("bold.tsv", "DEMO001-24", "Chordata"),
    "bold-tsv-rank-columns": ("ref.fasta --taxonomy bold.tsv", "DEMO001-24", "Chordata"),
    "bold-two-markers": ("ref.fasta", "DEMO001-24|16S", "Caretta"),
    "crabs-table": ("ref.fasta --taxonomy crabs.txt", "JX454977", "Eukaryota"),
    "dada2-reference-fasta": ("ref.fasta", "Caretta_caretta_f4fd412d", "Eukaryota"),
    "ena-header-ids": ("ref.fasta --taxonomy tax.csv", "ENA|JX454977|JX454977.1", "Testudines"),
    "genus-name-column": ("ref.fasta --taxonomy summary.csv", "DEMO01", "Caretta"),
    "malavi-release": ("ref.fasta --taxonomy summary.csv", "C_DEMO02", "Caretta"),
    "midori-qiime-taxids": ("ref.fasta --taxonomy taxon.tsv", "JX454977.1.5400.6057", "Eukaryota"),
    "midori-raw-headers": ("ref.fasta", "JX454977.1.5400.6057", "Eukaryota"),
    "mitofish-headers": ("ref.fasta --taxonomy taxdump", "JX454977", "Eukaryota"),
    "names-with-spaces": ("ref.fasta --taxonomy tax.csv", "Turtle 1", "Testudines"),
    "ncbi-fasta-no-table": ("ref.fasta", "JX454977.1", "Caretta"),
    "ncbi-title-prefixes": ("ref.fasta --taxonomy taxdump", "JX454984.1", "Eukaryota"),
    "sintax-headers": ("ref.fasta", "JX454977.1", "Eukaryota"),
    "xlsx-sample-sheet": ("ref.fasta --taxonomy samples.xlsx", "JX454977.1", "Testudines"),
}
EXPECTED_TAXA = {"Eukaryota", "Metazoa", "Chordata", "Reptilia", "Testudines", "Cheloniidae"}
EXPECTED_TAXA |= {"Caretta", "Caretta caretta"}

QUERIES = {
    # the input, then each result's name and genus
    "alignment-identity-dots": ("coi.fas", "turtle:Caretta chicken:Gallus"),
    "alignment-mega": ("coi.meg", "turtle1:Caretta turtle2:Caretta turtle3:Chelonia"),
    "alignment-nexus": ("coi.nex", "turtle1:Caretta turtle2:Caretta turtle3:Chelonia"),
    "asv-table-as-query": ("asvs.csv", "ASV1:Caretta ASV2:Caretta ASV3:Chelonia"),
    "fasta-utf16": ("all.fasta", "turtle1:Caretta"),
    "fastq-consensus": ("consensus.fastq", "turtle1:Caretta"),
    "getorganelle-folder": ("sample1", "animal_mt.K85.complete.graph1.1.path_sequence:Caretta"),
    "gfa-graph": ("mito.gfa", "mito:Caretta"),
    "ncbi-datasets-folder": ("download", "JX454983.1:Caretta"),
    "ncbi-datasets-zip": ("ncbi_dataset.zip", "JX454983.1:Caretta"),
    "novoplasty-asterisk": ("Circularized_assembly_1_demo.fasta", "Contig1:Caretta"),
    "sanger-ab1": ("turtle1_F.ab1", "turtle1_F:Caretta"),
    "sanger-seq-no-header": ("turtle1_F.seq", "turtle1_F:Caretta"),
    "snapgene-dna": ("turtle1.dna", "turtle1:Caretta"),
}

AUDITS = {
    "audit-fasta-header-names": ("specimens.fasta", {"Mus musculus": "conflict"}),
    "geneious-urn-id": ("export.gb --taxonomy sheet.csv", {"Caretta caretta": "agrees"}),
    "midori-audit": ("ref.fasta --taxonomy taxon.tsv", {"Caretta caretta": "agrees"}),
    "sheet-common-name-wins": (
        "specimens --taxonomy sheet.csv",
        {"Caretta caretta": "agrees", "Chelonia mydas": "conflict"},
    ),
    "sheet-expected-taxon": (
        "specimens --taxonomy sheet.csv",
        {"Caretta caretta": "agrees", "Mus musculus": "conflict"},
    ),
    "sheet-file-column": (
        "specimens --taxonomy sheet.csv --per-file",
        {"Caretta caretta": "agrees", "Mus musculus": "conflict"},
    ),
}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "db"


@pytest.fixture
def run_case(cli, monkeypatch, db):
    """Return a function that runs a command in a case's directory. DB is a temporary database."""

    def run_command(case, command, expected_statuses=(0,)):
        monkeypatch.chdir(CASES / case)
        command_result = cli(
            *[db if argument == "DB" else argument for argument in command.split()]
        )
        assert command_result.status in expected_statuses, command_result.err
        return command_result

    return run_command


@pytest.fixture
def run_json(run_case):
    return lambda case, command, *statuses: json.loads(
        run_case(case, f"{command} --format json", statuses or (0,)).out
    )["results"]


@pytest.mark.parametrize("case", LIBRARIES)
def test_a_library_builds_a_labelled_reference(run_case, run_json, db, case):
    inputs, id, root_name = LIBRARIES[case]
    run_case(case, f"build-db {inputs} --db DB")
    reference = open_reference(db)
    assert len(reference) == 6 + (case == "bold-two-markers")
    assert all(reference.lineages) and all(reference.organisms)
    lineage = reference.lineages[reference.ids.index(id)]
    assert lineage[0].name == root_name
    assert ("genus", "Caretta") in lineage
    assert len({taxon.name for taxon in lineage} & EXPECTED_TAXA) == len(lineage)
    (result,) = run_json(case, "place query.fasta --db DB")
    has_species = all(taxa[-1].rank == "species" for taxa in reference.lineages)
    assert result["taxon"] in ("Caretta", "Caretta caretta") or not has_species


@pytest.mark.parametrize("case", QUERIES)
def test_queries_are_placed(run_json, case):
    inputs, expected = QUERIES[case]
    records = run_json(case, f"place {inputs}")
    assert (
        " ".join(f"{record['query']}:{record['taxon'].split()[0]}" for record in records)
        == expected
    )


@pytest.mark.parametrize("case", AUDITS)
def test_labels_are_audited(run_json, case):
    inputs, expected = AUDITS[case]
    verdicts = {
        record["expected"]: record["verdict"]
        for record in run_json(case, f"audit {inputs}", 0, 1, 3)
    }
    assert verdicts.items() >= expected.items()


@pytest.mark.parametrize(
    ("case", "directory", "ids"),
    [
        ("snapgene-exported-id", "exports", [f"turtle{n}" for n in range(1, 7)]),
        ("mitofinder-truncated-id", "results", [f"Caretta_caretta_{n}_mtDNA_contig" for n in "12"]),
    ],
)
def test_generated_ids_are_replaced_by_file_names(run_case, db, case, directory, ids):
    run_case(case, f"build-db {directory} --db DB")
    assert list(open_reference(db).ids) == ids
    assert not any(open_reference(db).organisms)


def test_stripped_leading_zeros_are_reported(run_case):
    command_result = run_case(
        "excel-stripped-zeros", "build-db ref.fasta --taxonomy tax.csv --db DB"
    )
    assert "'7' for '007', '8' for '008'" in " ".join(command_result.err.split())


def test_mitos_gene_ids_include_the_gene_name(run_json):
    records = {
        record["query"]: record["taxon"] for record in run_json("mitos-genes", "place result.fas")
    }
    assert len(records) == 8
    assert records["turtle1|cob"].startswith("Caretta")


@pytest.mark.parametrize(
    ("case", "file", "note"),
    [
        ("novoplasty-asterisk", "Circularized_assembly_1_demo.fasta", "NOVOPlasty"),
        ("overlap-not-flagged", "contig.fasta", "3,000"),
        ("numt-in-nuclear-contig", "contig.fasta", "nuclear"),
    ],
)
def test_assembly_artifacts_are_reported_in_notes(run_json, case, file, note):
    (result,) = run_json(case, f"place {file}", 0, 1)
    assert note in " ".join(result["notes"])
    assert (result["map"] is None) == (note == "nuclear")


@pytest.mark.parametrize("case", ["add-animalia-splits-taxa", "audit-after-animalia-add"])
def test_kingdom_synonyms_do_not_split_taxa(run_case, run_json, case):
    run_case(case, "build-db ref.fasta --taxonomy ref.tsv --db DB")
    run_case(case, "add mine.fasta --taxonomy mine.csv --db DB")
    (result,) = run_json("add-animalia-splits-taxa", "place query.fasta --db DB")
    assert result["taxon"] in ("Caretta", "Caretta caretta")
    assert "conflict" not in {finding["verdict"] for finding in run_json(case, "audit --db DB")}
