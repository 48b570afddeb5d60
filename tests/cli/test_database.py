"""build-db, add, remove, relabel and info."""

import csv
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from placer.builder.open_database import open_reference
from placer.ncbi import refseq
from tests.store.synthetic import (
    build_database,
    read_all_genomes,
    reverse_genome,
    simulate_genomes,
    sort_by_id,
    write_inputs,
)

GENOMES = simulate_genomes(2)


@pytest.fixture
def db(tmp_path):
    return build_database(tmp_path / "db", GENOMES).path


def test_build_reports_kept_and_skipped_records(cli, tmp_path):
    genomes = [*GENOMES[:-1], replace(GENOMES[-1], organism="", lineage=())]
    fasta, _ = write_inputs(
        tmp_path, [*genomes, GENOMES[0], replace(GENOMES[0], id="nil", sequence=b"")]
    )
    _, table = write_inputs(tmp_path, GENOMES[:-1], "labels")
    result = cli("build-db", fasta, "--taxonomy", table, "--db", tmp_path / "db", "-k", 5)
    assert (result.status, result.out) == (1, "")
    assert "Kept 12 genomes; skipped 1" in result.err and "Skipped nil: " in result.err
    assert "kept once (1): aaa.1" in result.err and "can give (1): cbb.1" in result.err
    assert read_all_genomes(tmp_path / "db") == sort_by_id(genomes)


def test_duplicate_with_fuller_labels_is_kept_in_either_order(cli, tmp_path):
    duplicates = [GENOMES[0], replace(GENOMES[0], organism="")]
    for name, genomes in (("a", duplicates), ("b", duplicates[::-1])):
        cli("build-db", write_inputs(tmp_path, genomes)[0], "--db", tmp_path / name, "-k", 5)
        assert open_reference(tmp_path / name).organisms == (GENOMES[0].organism,)


@pytest.mark.parametrize(
    "genomes, expected_text",
    [
        ([GENOMES[0], replace(GENOMES[1], id=GENOMES[0].id)], "Two different sequences"),
        ([replace(GENOMES[0], sequence=b"N" * 900)], "no usable genome"),
    ],
)
def test_invalid_input_leaves_no_directory(cli, tmp_path, genomes, expected_text):
    result = cli("build-db", write_inputs(tmp_path, genomes)[0], "--db", tmp_path / "db")
    assert result.status == 1 and expected_text in result.err
    assert not (tmp_path / "db").exists()


def test_replacing_database_requires_force(cli, db, tmp_path):
    fasta, _ = write_inputs(tmp_path, GENOMES[:3], "few")
    (db / "arrays" / "mine.npy").write_text("mine")
    result = cli("build-db", fasta, "--db", db)
    assert result.status == 1 and "--force" in result.err and len(open_reference(db)) == 12
    assert cli("build-db", fasta, "--db", db, "--force", "-k", 5).status == 0
    assert len(open_reference(db)) == 3 and (db / "arrays" / "mine.npy").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json", "arrays/mine.npy"])
def test_unrelated_directory_is_rejected(cli, tmp_path, name):
    user_file = tmp_path / "work" / name
    user_file.parent.mkdir(parents=True)
    user_file.write_text("{}")
    fasta, _ = write_inputs(tmp_path, GENOMES)
    for target in (tmp_path / "work", user_file):
        result = cli("build-db", fasta, "--db", target, "--force")
        assert result.status == 1 and "new or empty directory" in result.err
    assert cli("add", fasta, "--db", tmp_path / "work").status == 1
    assert [path for path in (tmp_path / "work").rglob("*") if path.is_file()] == [user_file]
    assert user_file.read_text() == "{}"


@pytest.mark.parametrize("arguments", [["build-db"], ["build-db", "x", "--refseq"], ["remove"]])
def test_usage_errors(cli, arguments):
    assert cli(*arguments).status == 2


def test_refseq_prints_estimate_before_download(cli, tmp_path, monkeypatch, capsys):
    def fake_fetch_refseq(directory, *, progress):
        assert "After the download, expect about" in capsys.readouterr().err
        return write_inputs(directory, GENOMES)

    monkeypatch.setattr(refseq, "fetch_refseq", fake_fetch_refseq)
    monkeypatch.setenv("PLACER_DB", str(tmp_path / "db"))
    assert cli("build-db", "--refseq", "-k", 6).status == 0
    assert read_all_genomes(tmp_path / "db") == sort_by_id(GENOMES)
    assert "NCBI RefSeq" in cli("info").out
    assert "already holds a database" in cli("build-db", "--refseq").err


def test_add_from_standard_input_then_again(cli, db, tmp_path):
    text = write_inputs(tmp_path, simulate_genomes(3)[-1:], "new")[0].read_bytes()
    result = cli("add", "-", "--db", db, stdin=text)
    assert (
        result.status == 0 and "The map moved by" in result.err and "holds 13 genomes" in result.err
    )
    result = cli("add", "-", "--db", db, stdin=text)
    assert result.status == 0 and "Already in the database (1)" in result.err
    assert "Nothing changed" in result.err


@pytest.mark.parametrize(
    "answer, status, remaining_count",
    [(b"y\n", 0, 11), (b"n\n", 0, 12), (b"\n", 0, 12), (b"", 2, 12)],
)
def test_remove_lists_records_and_prompts(cli, db, answer, status, remaining_count):
    result = cli("remove", "aaa.1", "--db", db, stdin=answer)
    assert "aaa.1  Genaaus specais\nRemove 1 genome? [y/N]" in result.err
    assert (result.status, len(open_reference(db))) == (status, remaining_count)


def test_remove_reports_unknown_ids_and_removes_the_rest(cli, db, tmp_path):
    (tmp_path / "ids.txt").write_text("aaa.1\ntypo\n")
    result = cli("remove", "baa.1", "--ids", tmp_path / "ids.txt", "--db", db, "--yes")
    assert result.status == 1 and "Not in the database (1): typo" in result.err
    assert read_all_genomes(db) == sort_by_id(GENOMES[2:])


def test_relabel_updates_lineage(cli, db, tmp_path):
    _, table = write_inputs(tmp_path, [replace(GENOMES[0], lineage=GENOMES[-1].lineage)], "fixes")
    result = cli("relabel", table, "--db", db)
    assert result.status == 0 and "Relabelled (1): aaa.1" in result.err
    assert open_reference(db).lineages[0] == GENOMES[-1].lineage


def test_info_describes_and_verifies(cli, db):
    reference, out = open_reference(db), cli("info", "--db", db).out
    for fact in (reference.version, "k = 6", "family 2, genus 4", "db.fasta with db.tsv"):
        assert fact in out
    assert f"Stress-1 {reference.map.stress:.3f}" in out
    info = json.loads(cli("info", "--db", db, "--verify", "--format", "json").out)
    assert info["verified"] and info["counts"]["genomes"] == 12
    (matrix,) = (db / "arrays").glob("matrix.*")
    matrix.write_bytes(matrix.read_bytes()[:-4] + b"oops")
    result = cli("info", "--db", db, "--verify")
    assert (result.status, result.out) == (1, "") and matrix.name in result.err


def test_info_loads_no_numerical_library(db):
    command = [sys.executable, "-X", "importtime", "-m", "placer", "info", "--db", db]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "xxhash" in imports and "numpy" not in imports and "numba" not in imports


def read_ledger(path):
    with path.open() as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def test_the_ledger_accounts_for_every_record(cli, tmp_path):
    unnamed = replace(GENOMES[3], organism="")
    short = replace(GENOMES[1], id="short", sequence=b"ACGTTGCA" * 4)
    fasta, _ = write_inputs(
        tmp_path, [*GENOMES[:3], unnamed, GENOMES[0], short, reverse_genome(GENOMES[4])]
    )
    _, table = write_inputs(tmp_path, GENOMES[:3], "labels")
    (tmp_path / "bad.txt").write_text(f"{GENOMES[2].id}\n")
    ledger, db = tmp_path / "ledger.tsv", ("--db", tmp_path / "db")
    options = ("--taxonomy", table, "--exclude", tmp_path / "bad.txt", "--ledger", ledger, *db)
    assert cli("build-db", fasta, "-k", 5, *options).status == 1
    rows = read_ledger(ledger)
    assert [(row["file"], row["record"]) for row in rows] == [(str(fasta), n) for n in "1234567"]
    expected = [
        ("kept", ""),
        ("kept", ""),
        ("dropped", "excluded"),
        ("kept", "no lineage"),
        ("merged", "record 1 of"),
        ("dropped", "Too short"),
        ("kept", "strand"),
    ]
    for row, (outcome, expected_text) in zip(rows, expected, strict=True):
        assert row["outcome"] == outcome and expected_text in row["reason"]
    kept = sorted(row["id"] for row in rows if row["outcome"] == "kept")
    assert open_reference(tmp_path / "db").ids == kept
    assert "Nothing changed" in cli("add", fasta, *options).err
    assert Counter(row["outcome"] for row in read_ledger(ledger)) == {"merged": 5, "dropped": 2}
    assert cli("add", fasta, "--ledger", table, *db).status == 2


def test_exclusion_list_persists_until_build_replaces_it(cli, db, tmp_path):
    fasta, _ = write_inputs(tmp_path, GENOMES)
    (exclusion_file := tmp_path / "bad.txt").write_text("aaa.1\nnot-yet-seen\n")
    for expected_text in ("Removed (1): aaa.1", "Nothing changed"):
        result = cli("add", fasta, "--exclude", exclusion_file, "--db", db)
        assert result.status == 0 and expected_text in result.err
    for command in (["add"], ["build-db", "--force", "-k", 5]):
        result = cli(*command, fasta, "--db", db)
        assert result.status == 0 and "Excluded (1): aaa.1" in result.err
        assert "aaa.1" not in open_reference(db).ids
    assert "2 ids" in cli("info", "--db", db).out
    exclusion_file.write_text("baa.1\n")
    cli("build-db", fasta, "--force", "-k", 5, "--exclude", exclusion_file, "--db", db)
    assert {genome.id for genome in GENOMES} - set(open_reference(db).ids) == {"baa.1"}


@pytest.mark.parametrize("content", [None, b"\x1f\x8b cut short", b""])
def test_a_file_that_cannot_be_read_stops_a_replacement(cli, db, tmp_path, content):
    if content is not None:
        (tmp_path / "rest.fasta").write_bytes(content)
    fasta, _ = write_inputs(tmp_path, GENOMES[:2], "few")
    result = cli("build-db", fasta, tmp_path / "rest.fasta", "--db", db, "--force")
    assert result.status == 1 and "not replaced" in result.err and "rest.fasta" in result.err
    assert read_all_genomes(db) == sort_by_id(GENOMES)


def test_ids_with_different_versions_are_different_records(cli, tmp_path):
    ids, db = ["NC_000001.2", "bird"], ("--db", tmp_path / "db")
    build_database(
        tmp_path / "db", [replace(g, id=id) for g, id in zip(GENOMES, ids, strict=False)]
    )
    assert cli("remove", "NC_000001.1", "bird.2", "-y", *db).status == 1
    assert (
        cli("add", write_inputs(tmp_path, [replace(GENOMES[1], id="bird.2")])[0], *db).status == 0
    )
    assert open_reference(tmp_path / "db").ids == (*ids, "bird.2")
    assert cli("remove", "NC_000001", "-y", *db).status == 0
    assert open_reference(tmp_path / "db").ids == ("bird", "bird.2")


def test_tables_are_combined_and_extra_columns_stored(cli, tmp_path):
    fasta, _ = write_inputs(tmp_path, GENOMES)
    first = write_inputs(tmp_path, GENOMES[:5], "a")[1]
    second = write_inputs(tmp_path, GENOMES[5:], "b")[1]
    db = tmp_path / "db"
    cli("build-db", fasta, "--taxonomy", first, "--taxonomy", second, "--db", db, "--no-map")
    assert read_all_genomes(db) == sort_by_id(GENOMES)
    (corrections := tmp_path / "fixes.tsv").write_text(
        "id\torganism\ttaxid\thost\naaa.1\tGenaaus specbis\t77\tParus major\n"
    )
    assert cli("relabel", corrections, "--db", db).status == 0
    genome = open_reference(db).genome(0)
    assert (genome.taxid, genome.extra) == (77, (("host", "Parus major"),))
    assert genome.lineage == GENOMES[1].lineage
    assert open_reference(db).extra_headings == ("host",)


def test_build_map_adds_map_after_no_map(cli, tmp_path):
    barcode = replace(GENOMES[0], id="coi", sequence=GENOMES[0].sequence[:650])
    fasta, db = write_inputs(tmp_path, [*GENOMES, barcode])[0], ("--db", tmp_path / "db")
    assert "'placer build-map' adds one" in cli("build-db", fasta, "-k", 5, "--no-map", *db).err
    info = cli("info", *db).out
    assert "12 genomes and 1 barcode" in info and "without a map" in info
    assert cli("build-map", *db).status == 0
    assert "Stress-1" in cli("info", *db).out
