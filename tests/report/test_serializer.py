import csv
import io
import json
from dataclasses import replace

import pytest

import placer
from placer.classify.results import Finding, ReadSupport, SpeciesMatch
from placer.errors import UsageError
from placer.io.identifiers import make_query_labels
from placer.report.serializer import (
    ANNOTATION_COLUMNS,
    FINDING_COLUMNS,
    HAPLOTYPE_COLUMNS,
    PLACEMENT_COLUMNS,
    write_json,
    write_tsv,
)


def write_to_string(write, placements, **options):
    stream = io.StringIO()
    write(placements, stream, **options)
    return stream.getvalue()


def test_json_follows_the_schema(batch, reference, unsafe_name):
    document = json.loads(write_to_string(write_json, batch))
    plain, unsafe, chimera, partial, noise, empty = results = document["results"]
    assert document["schema"] == 1
    assert {result["database"] for result in results} == {reference.version}
    assert (plain["taxon"], plain["rank"], plain["confidence"]) == ("Sula", "genus", 0.99)
    assert plain["lineage"][0] == {"rank": "kingdom", "name": "Metazoa", "confidence": 0.99}
    assert list(plain["map"].values()) == pytest.approx(batch[0].map, abs=1e-6)
    assert plain["neighbours"][0]["accession"] == "NC_000005.1"
    assert unsafe["query"] == unsafe_name
    assert (chimera["strand"], chimera["mixed"][0]["start"]) == ("-", 501)
    assert (partial["map"], partial["neighbours"][0]["dssim"]) == (None, None)
    assert (noise["status"], noise["taxon"], noise["confidence"]) == ("unplaced", None, None)
    assert (empty["status"], empty["neighbours"]) == ("failed", [])


def test_json_of_no_queries_is_valid():
    assert json.loads(write_to_string(write_json, []))["results"] == []


def test_tsv_has_a_row_for_each_query_and_no_formula(batch, unsafe_name):
    rows = list(csv.DictReader(io.StringIO(write_to_string(write_tsv, batch)), delimiter="\t"))
    assert [row["status"] for row in rows] == [placement.status for placement in batch]
    assert (rows[0]["family"], rows[0]["genus"], rows[0]["species"]) == ("Sulidae", "Sula", "")
    assert float(rows[0]["dssim"]) == pytest.approx(batch[0].neighbours[0].dssim, abs=1e-6)
    assert rows[1]["query"] == rows[1]["nearest_organism"] == f"'{unsafe_name}"
    assert rows[2]["strand"] == "-" and rows[2]["mixed"] == "501..1000 Moraceae"
    assert rows[3]["dssim"] == rows[3]["x"] == ""


@pytest.mark.parametrize("write", [write_json, write_tsv])
def test_each_result_is_flushed_before_the_next_is_requested(write, batch, tmp_path):
    path = tmp_path / "out"
    file_contents = []

    def iter_placements():
        yield batch[0]
        file_contents.append(path.read_text())

    with path.open("w") as stream:
        write(iter_placements(), stream)
    assert "plain" in file_contents[0]


def test_repeated_ids_are_disambiguated_by_file_and_position(make_placement):
    locations = [("/data/s1/contigs.fa", 1), ("/data/s1/contigs.fa", 2), ("/data/s2/contigs.fa", 1)]
    batch = [
        make_placement(0, "c1", source=source, position=position) for source, position in locations
    ]
    assert make_query_labels([*batch, make_placement(0, "c2")]) == [
        "c1 (s1/contigs.fa#1)",
        "c1 (s1/contigs.fa#2)",
        "c1 (s2/contigs.fa#1)",
        "c2",
    ]


def test_matches_and_extra_columns_are_serialized(batch):
    nearest = replace(batch[0].neighbours[0], identity=99.9999, extra=(("host", "=1+1"),))
    matched = replace(
        batch[0],
        neighbours=(nearest,),
        matches=(SpeciesMatch("Bos taurus", 99.9999, 0.6), SpeciesMatch("Bos x", 99.5, 0.3, False)),
        next_species=SpeciesMatch("Bos mutus", 94.0, 0.0, compared=650),
        identical_to=("A", "B"),
    )
    result, failed = json.loads(write_to_string(write_json, [matched, batch[5]]))["results"]
    assert result["matches"][0] == {
        "species": "Bos taurus",
        "identity": 99.999,
        "confidence": 0.6,
        "compared": None,
    }
    assert result["next_species"] == {"species": "Bos mutus", "identity": 94.0, "compared": 650}
    assert (result["identical_to"], result["neighbours"][0]["extra"]["host"]) == (
        ["A", "B"],
        "=1+1",
    )
    assert (failed["matches"], failed["next_species"], failed["identical_to"]) == ([], None, [])
    text = write_to_string(write_tsv, [matched, batch[5]], extra_headings=["host", "organism"])
    row, _ = csv.DictReader(io.StringIO(text), delimiter="\t")
    assert (row["matches"], row["not_on_checklist"]) == ("Bos taurus; Bos x", "Bos x")
    assert (row["identity"], row["identical_to"], row["nearest_host"]) == (
        "99.999",
        "A; B",
        "'=1+1",
    )
    assert (row["nearest_organism"], row["nearest_organism_2"]) == (nearest.organism, "")


def test_every_result_of_a_skim_has_its_reads(batch):
    placements = [batch[4], replace(batch[0], support=ReadSupport(40, 0.75, 2.5))]
    results = json.loads(write_to_string(write_json, placements, with_read_support=True))["results"]
    assert [(result["reads"], result["share"], result["depth"]) for result in results] == [
        (0, 0, 0),
        (40, 0.75, 2.5),
    ]
    header, *_, last_row = write_to_string(
        write_tsv, placements, with_read_support=True
    ).splitlines()
    cells = dict(zip(header.split("\t"), last_row.split("\t"), strict=True))
    assert (cells["reads"], cells["share"], cells["depth"]) == ("40", "0.75", "2.5")
    assert "reads" not in write_to_string(write_tsv, batch)


@pytest.mark.parametrize(("output_format", "write"), [("json", write_json), ("tsv", write_tsv)])
def test_audit_results_are_written_as_the_command_writes_them(cli, reference, output_format, write):
    findings = placer.audit(None, reference)
    command = cli("audit", "--db", reference.path, "--format", output_format)
    assert len(findings) == len(reference)
    assert write_to_string(write, iter(findings)) == command.out


def test_as_record_returns_the_json_record_of_a_finding(reference):
    findings = placer.audit(None, reference)
    records = json.loads(write_to_string(write_json, findings))["results"]
    assert list(map(placer.as_record, findings)) == records
    assert all(set(FINDING_COLUMNS) - {"novel_confidence"} < set(record) for record in records)


def test_tsv_of_findings_ends_with_the_union_of_their_extra_columns():
    first = Finding("a", "in.fasta", 1, "v1", "agrees", "", extra=(("site", "A"), ("site", "B")))
    second = replace(first, query="b", extra=(("line", "C"),), group=("Bos taurus", "Bos x"))
    header, *rows = (
        line.split("\t") for line in write_to_string(write_tsv, [first, second]).splitlines()
    )
    assert header == [*FINDING_COLUMNS, "site", "site_2", "line_2"]
    assert [row[-3:] for row in rows] == [["A", "B", ""], ["", "", "C"]]
    assert rows[1][header.index("group")] == "Bos taurus; Bos x"


def test_result_type_selects_the_header_of_an_empty_tsv():
    assert write_to_string(write_tsv, []).split() == [
        *PLACEMENT_COLUMNS,
        *ANNOTATION_COLUMNS,
        *HAPLOTYPE_COLUMNS,
    ]
    assert write_to_string(write_tsv, [], result_type=Finding).split() == list(FINDING_COLUMNS)


def test_tsv_rejects_a_mixture_of_placements_and_findings(batch):
    finding = Finding("a", "in.fasta", 1, "v1", "agrees", "")
    with pytest.raises(UsageError, match="expected Placement, got Finding"):
        write_to_string(write_tsv, [batch[0], finding])
