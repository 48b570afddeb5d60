"""Run the commands on valid and invalid input files."""

import csv
import gzip
import io
import json
import lzma
from pathlib import Path

import pytest

from placer.builder.open_database import open_reference
from placer.io.sequences import read_genomes
from placer.sequence.encoding import reverse_complement
from tests.io.samples import INVALID_FILES, format_embl, format_fasta, format_genbank, wrap_text

STARTER_DIRECTORY = Path(__file__).parents[2] / "reference_db"
TURTLE_SEQUENCE = next(
    read_genomes(STARTER_DIRECTORY / "examples" / "known_species.fasta")
).sequence.decode()
TURTLE_FASTA = format_fasta("AB000001.1", TURTLE_SEQUENCE)
COMPARED_KEYS = ("query", "status", "taxon", "rank", "confidence", "lineage", "map", "neighbours")


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture
def run_place(cli):
    def run_command(*arguments, expected_status=0, stdin=b""):
        command_result = cli("place", *arguments, "--format", "json", "--top", 2, stdin=stdin)
        assert command_result.status == expected_status, command_result.err
        return json.loads(command_result.out)["results"]

    return run_command


def select_compared_keys(result):
    return {key: result[key] for key in COMPARED_KEYS}


def test_result_is_independent_of_format_and_layout(run_place):
    variants = [
        format_genbank("AB000001.1", TURTLE_SEQUENCE),
        format_embl("AB000001.1", TURTLE_SEQUENCE),
        lzma.compress(TURTLE_FASTA.encode()),
        "\ufeff\n; a turtle\n" + TURTLE_FASTA.replace("\n", "\r\n\r\n").rstrip(),
        ">AB000001.1\r" + " 10 --".join(wrap_text(TURTLE_SEQUENCE.lower().replace("t", "u"), 10)),
        TURTLE_FASTA.rstrip() + "\ufeff" + TURTLE_FASTA,
    ]
    for index, content in enumerate(variants):
        write_file(f"directory/{index}.gz", content)
    clean, *others = run_place(
        write_file("q", TURTLE_FASTA), "directory", "-", stdin=gzip.compress(TURTLE_FASTA.encode())
    )
    assert "Cheloniidae" in [node["name"] for node in clean["lineage"]]
    assert list(map(select_compared_keys, others)) == [select_compared_keys(clean)] * 8


def test_reverse_complement_changes_only_the_strand(run_place):
    reverse_fasta = format_fasta(
        "AB000001.1", reverse_complement(TURTLE_SEQUENCE.encode()).decode()
    )
    forward, reverse = run_place(write_file("q", TURTLE_FASTA + reverse_fasta))
    assert select_compared_keys(reverse) == select_compared_keys(forward)
    assert (forward["strand"], reverse["strand"]) == ("+", "-")


def test_taxon_is_independent_of_rotation_overlap_and_duplication(run_place):
    variants = [
        TURTLE_SEQUENCE,
        TURTLE_SEQUENCE[7000:] + TURTLE_SEQUENCE[:7000],
        TURTLE_SEQUENCE + TURTLE_SEQUENCE[:300],
        TURTLE_SEQUENCE * 2,
    ]
    results = run_place(
        write_file("q", "".join(format_fasta("a", variant) for variant in variants))
    )
    assert {result["taxon"] for result in results} == {results[0]["taxon"]} != {None}
    assert ["doubled" in " ".join(result["notes"]) for result in results] == [0, 0, 0, 1]


def test_ambiguous_bases_are_reported_and_break_kmers_like_contig_ends(run_place):
    left, right = TURTLE_SEQUENCE[:8000], TURTLE_SEQUENCE[8000:]
    write_file("q/gap", format_fasta("a", left + "N?RY" * 100 + right))
    write_file("q/one", format_fasta("a", TURTLE_SEQUENCE))
    write_file("q/two", format_fasta("a", left) + format_fasta("b", right))
    with_gap, one_contig, two_contigs = run_place("q", "--per-file")
    assert [result["query"] for result in (with_gap, one_contig, two_contigs)] == [
        "gap",
        "one",
        "two",
    ]
    assert with_gap["taxon"] == one_contig["taxon"] == two_contigs["taxon"]
    assert with_gap["ambiguous"] == pytest.approx(400 / (400 + len(TURTLE_SEQUENCE)), abs=1e-3)
    assert two_contigs["ambiguous"] == 0
    assert with_gap["map"] == two_contigs["map"] != one_contig["map"]


def test_repeated_ids_have_distinct_sources_and_positions(run_place):
    results = run_place(
        write_file("a.fa", format_fasta("contig_1", TURTLE_SEQUENCE) * 2),
        write_file("b", format_fasta("contig_1", TURTLE_SEQUENCE)),
    )
    assert [(result["source"], result["position"]) for result in results] == [
        ("a.fa", 1),
        ("a.fa", 2),
        ("b", 1),
    ]


def test_header_is_preserved_or_escaped_in_every_output(cli, run_place):
    id = '=é×>"<script>[/b]'
    query = write_file("q", format_fasta(f"{id}\tsecond", TURTLE_SEQUENCE))
    assert run_place(query)[0]["query"] == id
    assert id in cli("place", query).out
    rows = csv.reader(io.StringIO(cli("place", query, "--format", "tsv").out), delimiter="\t")
    assert f"'{id}" in list(rows)[1]


def test_unusable_records_do_not_affect_other_records(run_place):
    records = {
        "empty": "",
        "all N": "N" * 900,
        "protein": "MFLQEP" * 90,
        "short": TURTLE_SEQUENCE[:20],
    }
    text = "".join(format_fasta("x", sequence) for sequence in records.values())
    *failed, last = run_place(write_file("q", text + TURTLE_FASTA), expected_status=1)
    assert last["status"] == "placed"
    for cause, result in zip(records, failed, strict=True):
        assert result["status"] == "failed"
        assert cause in " ".join(result["notes"])


@pytest.mark.parametrize("command", ["place", "audit"])
def test_500_files_with_20_invalid_give_500_rows(cli, command):
    for index in range(480):
        write_file(
            f"batch/{index}.fasta", format_fasta(f"s{index}", TURTLE_SEQUENCE[30 * index :][:650])
        )
    for name, (content, _) in INVALID_FILES.items():
        write_file(f"batch/{name}", content)
    table = "id,genus\n" + "".join(f"s{index},Caretta\n" for index in range(480))
    options = ["--taxonomy", write_file("t.csv", table)] if command == "audit" else []
    command_result = cli(command, "batch", *options, "--format", "tsv")
    rows = list(csv.DictReader(io.StringIO(command_result.out), delimiter="\t"))
    assert (command_result.status, len(rows)) == (1, 500)
    failed = [row for row in rows if {"failed", "unusable"} & set(row.values())]
    assert len(failed) == 20


@pytest.mark.parametrize(
    "arguments",
    [["build-db", "--db", "db"], ["dist"], ["cgr", "-o", "q.png"], ["place"], ["audit"]],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.parametrize("name", ["reads.fastq", "truncated.fasta.gz", "absent"])
def test_every_command_rejects_an_invalid_file_with_its_cause(cli, arguments, name):
    content, cause = INVALID_FILES.get(name, (None, "cannot be opened"))
    command_result = cli(*arguments, write_file(name, content) if content else name)
    assert command_result.status == 1
    assert cause in " ".join((command_result.out + command_result.err).split())


@pytest.mark.parametrize("command", ["place", "dist", "cgr", "audit"])
def test_output_never_replaces_an_input(cli, command):
    query = write_file("q.png", TURTLE_FASTA * 2)
    assert cli(command, query, "-o", f"./{query}").status == 2
    assert Path(query).read_text() == TURTLE_FASTA * 2


def test_excel_table_builds_the_same_database_as_a_clean_one(cli):
    clean = (STARTER_DIRECTORY / "starter.tsv").read_text()
    saved = io.StringIO()
    header, *rows = csv.reader(io.StringIO(clean), delimiter="\t")
    rows = [[f" {row[0].partition('.')[0]} ", *(cell or "NA" for cell in row[1:])] for row in rows]
    csv.writer(saved, delimiter=";").writerows(
        [["Tortues, été"], [], map(str.upper, header), *rows]
    )
    for db, table in {"a": clean, "b": saved.getvalue().encode("cp1252")}.items():
        options = ["--taxonomy", write_file("t", table), "--db", db, "-k", 5]
        assert cli("build-db", STARTER_DIRECTORY / "starter.fasta", *options).status == 0
    assert list(open_reference("a").lineages) == list(open_reference("b").lineages)


def test_placeholder_is_a_neighbour_but_never_a_species(cli, run_place):
    table = (
        (STARTER_DIRECTORY / "starter.tsv").read_text().replace("Caretta caretta", "Caretta sp.")
    )
    cli(
        "build-db",
        STARTER_DIRECTORY / "starter.fasta",
        "--taxonomy",
        write_file("t", table),
        "--db",
        "db",
        "-k",
        5,
    )
    (result,) = run_place(write_file("q", TURTLE_FASTA), "--db", "db", "--min-confidence", 0.01)
    assert (result["taxon"], result["rank"]) == ("Caretta", "genus")
    assert result["neighbours"][0]["organism"] == "Caretta sp."


def test_genbank_records_need_no_table(cli, run_place):
    lineage = "Eukaryota; Testudines; {}."
    records = [
        format_genbank(
            genome.id,
            genome.sequence.decode(),
            genome.organism,
            lineage.format(genome.organism.split()[0]),
        )
        for genome in read_genomes(STARTER_DIRECTORY / "starter.fasta")
        if genome.id.startswith("JX")
    ]
    built = cli("build-db", write_file("r.gb", "".join(records)), "--db", "db", "-k", 5)
    assert (built.status, "taxdump" in built.err) == (0, True)
    (result,) = run_place(write_file("q", TURTLE_FASTA), "--db", "db", "--min-confidence", 0.1)
    assert [(node["rank"], node["name"]) for node in result["lineage"][:3]] == [
        (None, "Eukaryota"),
        (None, "Testudines"),
        ("genus", "Caretta"),
    ]


def test_add_stores_valid_files_and_reports_invalid_files(cli):
    assert cli("build-db", STARTER_DIRECTORY / "examples", "--db", "db", "-k", 5).status == 0
    for name, (content, _) in INVALID_FILES.items():
        write_file(f"batch/{name}", content)
    write_file("batch/good", format_genbank("AB000001.1", TURTLE_SEQUENCE[:9000]))
    command_result = cli("add", "batch", "--db", "db")
    assert (command_result.status, len(open_reference("db"))) == (1, 4)
    assert [name for name in INVALID_FILES if name not in command_result.err] == []


def test_table_that_matches_no_id_builds_nothing(cli):
    table = write_file("t", "id,genus\nturtle7,Caretta\n")
    command_result = cli(
        "build-db", write_file("q", TURTLE_FASTA), "--taxonomy", table, "--db", "db"
    )
    assert command_result.status == 1
    assert "'turtle7'" in command_result.err and "'AB000001.1'" in command_result.err
    assert not Path("db").exists()
