"""Invariants of every output file of every command."""

import os
import shutil

import pytest

from tests.io.samples import format_fasta

NON_UTF8_NAME = os.fsdecode(b"caf\xe9")
OUTPUT_COMMANDS = [
    "place Q Q --db DB -o out.txt",
    "place Q --db DB -o out.tsv",
    "place Q --db DB -o out.json",
    "place Q --db DB --html out.html",
    "place Q --db DB --neighbours out.fasta",
    "place Q --db DB --newick out.nwk",
    "place Q --db DB --kraken out.txt",
    "place Q --db DB --with-queries --neighbours out.fasta",
    "place Q OTHER --db DB --joint-tree out.nwk",
    "skim READS --db DB -o out.txt",
    "skim READS --db DB -o out.tsv",
    "skim READS --db DB --consensus out.fasta",
    "export --db DB -o out.fasta",
    "export --db DB -o out.tsv",
    "export --db DB --format sintax -o out.fasta.gz",
    "add Q --db DB --ledger out.tsv",
    "build-db Q OTHER --db DB --force --no-map --ledger out.tsv",
    "audit Q --db DB -o out.txt",
    "audit Q --db DB -o out.tsv",
    "audit Q --db DB -o out.json",
    "audit Q --db DB -o out.html",
    "audit Q --db DB --html out.html",
    "dist Q OTHER -k 5 -o out.tsv",
    "dist Q OTHER -k 5 -o out.phy",
    "map Q --db DB -o out.tsv",
    "map Q --db DB -o out.html",
    f"map Q --db DB --title {NON_UTF8_NAME} -o out.svg",
    "cgr Q -k 5 -o out.png",
    "cgr Q -k 5 -o out.pdf",
]


@pytest.fixture
def input_directory(reference, tmp_path):
    """A directory with queries and a database. Its name and the query's are not valid UTF-8."""
    directory = tmp_path / NON_UTF8_NAME
    try:
        directory.mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    shutil.copytree(reference.path, directory / "db")
    (directory / f"{NON_UTF8_NAME}.fasta").write_text(
        format_fasta("q", reference.sequence(0).decode())
    )
    (directory / "other.fasta").write_text(format_fasta("r", reference.sequence(9).decode()))
    reads = (reference.sequence(0).decode()[start : start + 150] for start in range(0, 3000, 50))
    (directory / f"{NON_UTF8_NAME}.fastq").write_text(
        "".join(f"@r\n{read}\n+\n{'I' * 150}\n" for read in reads)
    )
    return directory


@pytest.mark.parametrize("command", OUTPUT_COMMANDS)
def test_output_overwrites_only_previous_output_and_preserves_its_mode(
    cli, input_directory, command
):
    *arguments, name = command.split()
    substitutions = {
        "Q": [
            input_directory / f"{NON_UTF8_NAME}.fasta",
            "--per-file",
        ],  # which names the query after its file
        "DB": [input_directory / "db"],
        "READS": [input_directory / f"{NON_UTF8_NAME}.fastq"],
        "OTHER": [input_directory / "other.fasta"],
    }
    arguments = [part for argument in arguments for part in substitutions.get(argument, [argument])]
    output = input_directory / name
    for user_data in (">mine\nACGT\n", "id\torganism\nA\tMus musculus\n"):
        output.write_text(user_data)
        assert (cli(*arguments, output).status, output.read_text()) == (2, user_data)
    assert cli(*arguments, input_directory / "missing" / name).status == 2
    output.unlink()
    assert cli(*arguments, output).status == 0
    output.chmod(0o600)
    assert cli(*arguments, output).status == 0
    assert output.stat().st_mode & 0o777 == 0o600
    assert not list(input_directory.glob(".*"))
