import csv
from importlib.resources import files

import pytest

EXAMPLES = files("placer.reference_db") / "examples"


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_rows(path):
    with open(path, encoding="utf-8") as stream:  # noqa: PTH123
        return list(csv.DictReader(stream, delimiter="\t"))


def test_single_run_writes_every_format(cli, tmp_path):
    signatures = {
        "html": b"<!doctype",
        "svg": b"<?xml",
        "PNG": b"\x89PNG",
        "pdf": b"%PDF",
        "tsv": b"id",
    }
    result = cli(
        "map", *(argument for suffix in signatures for argument in ("-o", f"map.{suffix}"))
    )
    assert (result.status, result.out) == (0, "")
    assert "Stress-1" in result.err
    for suffix, signature in signatures.items():
        assert (tmp_path / f"map.{suffix}").read_bytes().startswith(signature)


def test_query_is_projected_nearest_to_its_species(cli):
    result = cli("map", EXAMPLES / "known_species.fasta", "--taxon", "Cheloniidae", "-o", "map.tsv")
    *genomes, query = read_rows("map.tsv")
    assert (result.status, query["kind"]) == (0, "query")
    nearest = min(
        genomes,
        key=lambda genome: sum((float(genome[axis]) - float(query[axis])) ** 2 for axis in "xyz"),
    )
    assert nearest["organism"] == "Caretta caretta"


def test_unusable_queries_and_unknown_ids_exit_1_after_the_map_is_written(cli, tmp_path):
    (tmp_path / "ids.txt").write_text("NC_001807\nNC_005089\nNC_001323\nXX_1\n")
    result = cli("map", "--ids", "ids.txt", "-o", "ids.tsv")
    assert (result.status, len(read_rows("ids.tsv"))) == (1, 3)
    assert "XX_1" in result.err
    (tmp_path / "empty.fasta").write_text(">empty\n")
    result = cli("map", "empty.fasta", "-o", "all.tsv")
    assert result.status == 1 and "empty is not drawn" in result.err and read_rows("all.tsv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "map.jpg"], ".html, .svg"),
        (["-o", "map.svg", "--taxon", "Testudnes"], "Did you mean Testudines"),
        (["-o", "mine.tsv", "--table", "mine.tsv", "--colour-by", "host"], "one of the inputs"),
        (["-o", "nowhere/map.svg"], "does not exist"),
    ],
)
def test_usage_error_writes_no_file(cli, tmp_path, arguments, message):
    (tmp_path / "mine.tsv").write_text("id\thost\n")
    result = cli("map", *arguments)
    assert result.status == 2 and message in result.err
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("mine.tsv", "id\thost\n")]
