"""Test ``placer audit`` with a museum's sample sheet."""

import csv
import io
from collections import Counter
from pathlib import Path

import pytest

from tests.io.samples import format_fasta
from tests.sequences import load_starter

CARETTA = load_starter()["JX454977.1"].sequence.decode()
BARCODE = CARETTA[5500:6150]


@pytest.fixture
def run_audit(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("seqs").mkdir()

    def run(arguments, expected_status):
        result = cli("audit", *arguments.split(), "--format", "tsv")
        assert result.status == expected_status
        assert result.out.startswith("query\tverdict\t")
        return list(csv.DictReader(io.StringIO(result.out), delimiter="\t"))

    return run


@pytest.mark.parametrize(
    "arguments",
    ["sheet.csv", "--taxonomy sheet.csv", "seqs --taxonomy sheet.csv", "seqs sheet.csv"],
)
def test_500_rows_give_500_rows_and_an_unlisted_file_one_more(run_audit, arguments):
    taxa = ["Caretta caretta", "Cheloniidae", "Testudines", "Caretta sp.", "Chelonia mydas"]
    lines = ["Voucher,File,Expected taxon,Well"]
    for index in range(500):
        file = f"s{index - (index % 50 == 1)}.fasta"
        lines.append(f"V{index},{file},{taxa[index % 5]},A{index}")
        if index % 50 not in (1, 2):
            content = "" if index % 50 == 3 else format_fasta("contig_1", BARCODE[index % 7 :])
            Path("seqs", file).write_text(content)
    Path("seqs/unlisted.fasta").write_text(format_fasta("unlisted", CARETTA + CARETTA[:500]))
    Path("letter.txt").write_text("Dear curator")
    Path("sheet.csv").write_text("\n".join(lines))
    results = run_audit(arguments, 1)
    assert sorted(row["query"] for row in results) == sorted(
        ["unlisted", *(f"V{index}" for index in range(500))]
    )
    counts = Counter(row["verdict"] for row in results)
    assert counts == {"agrees": 380, "conflict": 100, "unusable": 20, "unlabelled": 1}
    by_id = {row["query"]: row for row in results}
    assert by_id["V2"].items() >= {"Well": "A2", "expected": "Testudines", "line": "4"}.items()
    assert "No file 's2.fasta'" in by_id["V2"]["evidence"]
    assert by_id["V1"]["attention"] == "yes" and "V0" in by_id["V1"]["evidence"]
    assert by_id["V7"].items() >= {"attention": "no", "length": "650", "ambiguous": "0.0"}.items()
    assert by_id["unlisted"].items() >= {"overlap": "500", "matches": "Caretta caretta"}.items()
    assert "sheet.csv has no row" in by_id["unlisted"]["evidence"]


def test_a_workbook_whose_vouchers_name_the_files(run_audit):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["voucher", "expected"], ["t1", "Caretta caretta"], ["t2", "Aves"], ["t3", "Aves"]):
        book.active.append(row)
    book.save("sheet.xlsx")
    Path("seqs/t1.fasta").write_text(format_fasta("contig_1", BARCODE))
    results = {row["voucher"]: row["verdict"] for row in run_audit("sheet.xlsx", 1)}
    assert results == {"t1": "agrees", "t2": "unusable", "t3": "unusable"}


def test_rows_that_share_a_file_get_their_own_records(run_audit):
    Path("seqs/all.fasta").write_text(format_fasta("a", BARCODE) + format_fasta("b", BARCODE[9:]))
    Path("sheet.csv").write_text(
        "id,file,species\n" + "".join(f"{id},all.fasta,Caretta caretta\n" for id in "abc")
    )
    results = {row["query"]: (row["verdict"], row["length"]) for row in run_audit("sheet.csv", 1)}
    assert results == {"a": ("agrees", "650"), "b": ("agrees", "641"), "c": ("unusable", "0")}


def test_a_long_table_of_lineages_is_not_a_sheet(run_audit):
    Path("seqs/one.fasta").write_text(format_fasta("s1", BARCODE))
    Path("all.csv").write_text("id,genus\n" + "".join(f"s{index},Caretta\n" for index in range(9)))
    assert [row["verdict"] for row in run_audit("seqs --taxonomy all.csv", 0)] == ["agrees"]
