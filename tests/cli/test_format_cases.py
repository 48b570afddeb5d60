"""Run the commands on the cases of library headers, containers and read file names."""

import json
from pathlib import Path

import pytest

from placer.builder.open_database import open_reference

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def run_json(cli, monkeypatch):
    """Return a function that runs a command in a case's directory, and returns its results."""

    def run_command(case, *arguments):
        monkeypatch.chdir(CASES / case)
        command_result = cli(*arguments, "--format", "json", "--threads", 1)
        assert command_result.status == 0, command_result.err
        return json.loads(command_result.out)["results"]

    return run_command


@pytest.mark.parametrize(
    ("case", "taxonomy", "expected_id"),
    [
        ("obitools-headers", None, "JX454977"),
        ("kraken-headers", "taxdump", "JX454977.1|kraken:taxid|8467"),
        ("sintax-after-tab", None, "JX454977"),
        ("mifish-own-ids", None, "LAB_977_(2)"),
        ("qza-taxonomy", "taxonomy.qza", "JX454977"),
    ],
)
def test_library_builds_a_labelled_reference(cli, run_json, tmp_path, case, taxonomy, expected_id):
    db, options = tmp_path / "db", ["--taxonomy", CASES / case / taxonomy] if taxonomy else []
    assert cli("build-db", CASES / case / "ref.fasta", "--db", db, *options).status == 0
    reference = open_reference(db)
    assert all(lineage[-1].rank == "species" for lineage in reference.lineages)
    assert reference.lineages[reference.ids.index(expected_id)][-1].name == "Caretta caretta"
    (result,) = run_json(case, "place", "query.fasta", "--db", db)
    assert result["taxon"] == "Caretta caretta"


def test_artifact_gives_only_its_sequences(run_json):
    results = run_json("qza-sequences", "place", "rep-seqs.qza")
    assert len(results) == 2
    assert all("Cheloniidae" in str(result["lineage"]) for result in results)


def test_bold_workbook_is_joined_by_process_id(run_json):
    arguments = "audit", "seqs.fasta", "--taxonomy", "bold.xlsx"
    results = run_json("bold-multipage-workbook", *arguments)
    verdicts = {result["query"]: result["verdict"] for result in results}
    assert verdicts == {"DEMO001-24": "agrees", "DEMO002-24": "conflict"}


@pytest.mark.parametrize(
    ("case", "directory", "expected_sample"),
    [
        ("nanopore-chunks", "barcode01", "barcode01"),
        ("mates-unpaired", "reads", "turtle"),
        ("mgi-lanes", "reads", "V300000001_57"),
    ],
)
def test_read_files_form_one_sample(run_json, case, directory, expected_sample):
    (result,) = run_json(case, "skim", directory)
    assert (result["query"], result["taxon"]) == (expected_sample, "Caretta caretta")
