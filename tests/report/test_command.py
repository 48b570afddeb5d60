"""What ``placer place`` writes, and where."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from Bio import Phylo, SeqIO

from placer.sequence.encoding import reverse_complement


@pytest.fixture
def place(cli, reference, tmp_path, monkeypatch):
    """Run ``placer place`` in a directory whose query.fasta is a reverse-complemented reference."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "query.fasta").write_bytes(b">q\n" + reverse_complement(reference.sequence(4)))
    return lambda *arguments, **options: cli("place", "--db", reference.path, *arguments, **options)


def test_every_output_in_one_call(place, reference, tmp_path):
    exports = ["--neighbours", "near.fasta", "--newick", "tree.nwk", "--kraken", "kraken.txt"]
    result = place("query.fasta", "--top", 3, "-o", "out.json", "--html", "report.html", *exports)
    assert (result.status, result.out) == (0, "")
    (record,) = json.loads((tmp_path / "out.json").read_text())["results"]
    assert (record["strand"], record["database"]) == ("-", reference.version)
    relatives = list(SeqIO.parse("near.fasta", "fasta"))
    assert [record.id for record in relatives] == [n["accession"] for n in record["neighbours"]]
    assert relatives[0].seq == SeqIO.read("query.fasta", "fasta").seq
    assert Phylo.read("tree.nwk", "newick").distance("q_query", "NC_000005.1_Sula_alba") == 0
    assert record["taxon"] in (tmp_path / "kraken.txt").read_text()
    assert "NC_000005.1" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_bad_input_exits_1_and_loses_no_other_result(place):
    result = place("missing.fasta", "-", "query.fasta", "--format", "tsv", stdin=b">blank\n")
    statuses = [line.split("\t")[1] for line in result.out.splitlines()]
    assert (result.status, statuses) == (1, ["status", "failed", "failed", "placed"])
    assert "2 queries could not be used" in result.err


@pytest.mark.parametrize("option", ["-o", "--html", "--neighbours", "--newick", "--kraken"])
def test_no_output_replaces_an_input_or_the_database(cli, place, reference, tmp_path, option):
    db = shutil.copytree(reference.path, tmp_path / "db")
    for protected_path in (tmp_path / "query.fasta", db / "manifest.json"):
        before = protected_path.read_bytes()
        result = cli("place", "query.fasta", "--db", db, option, protected_path)
        assert (result.status, result.out, protected_path.read_bytes()) == (2, "", before)


def test_an_export_overwrites_an_earlier_export_but_not_a_query_file(place, tmp_path):
    shutil.copy("query.fasta", "first.fasta")
    result = place("--html", "first.fasta", "query.fasta")
    assert result.status == 2 and (tmp_path / "first.fasta").read_bytes().startswith(b">q\n")
    for top in (1, 2):
        assert place("query.fasta", "--top", top, "--neighbours", "near.fasta").status == 0
        assert (tmp_path / "near.fasta").read_text().count(">") == top


def test_a_closed_pipe_loses_no_export(place, reference, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "placer", "place", *["query.fasta"] * 3, "--format", "tsv"]
    options = ["--db", reference.path, "--kraken", "kraken.txt"]
    result = subprocess.run([*command, *options], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")
    assert "100.00\t3\t0\tR" in (tmp_path / "kraken.txt").read_text()


def test_plain_results_load_no_plotting_library(place, reference):
    command = [sys.executable, "-X", "importtime", "-m", "placer", "place", "query.fasta"]
    result = subprocess.run([*command, "--db", reference.path], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("q: ") and "numpy" in loaded
    assert not loaded & {"matplotlib", "plotly", "jinja2", "PIL", "Bio", "rich"}


def test_a_reversed_query_left_as_given_is_on_the_reverse_strand(place):
    assert "reverse strand, left as given" in place("query.fasta", "--strand", "as-given").out


def test_an_unlisted_match_is_flagged_and_the_checklist_is_not_overwritten(place, tmp_path):
    (tmp_path / "species").write_text("Sula nigra\n")
    result = place("query.fasta", "--checklist", "species")
    assert "Sula alba is not on the checklist." in " ".join(result.out.split())
    assert place("query.fasta", "--checklist", "species", "-o", "species").status == 2


def test_tsv_includes_the_extra_columns_of_the_reference(cli, place, tmp_path):
    (tmp_path / "hosts.tsv").write_text("id\torganism\thost\nq\tSula alba\tTurdus merula\n")
    assert cli("build-db", "query.fasta", "--taxonomy", "hosts.tsv", "--db", "db").status == 0
    header, row = cli("place", "query.fasta", "--db", "db", "--format", "tsv").out.splitlines()
    assert header.endswith("\tnearest_host") and row.endswith("\tTurdus merula")
