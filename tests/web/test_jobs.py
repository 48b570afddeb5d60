"""Jobs give the command line's outputs, alone and concurrently, and survive bad uploads."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from placer.errors import InputError
from placer.io.read_detection import contains_raw_reads
from placer.web import analysis, jobs
from tests.simulated_reads import format_fastq
from tests.web.client import fetch_results, submit_job, wait_for_job


def test_every_output_equals_that_of_place(client, cli, barcode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fasta, checklist = (
        ("a.fasta", b">a\n" + barcode),
        ("list.txt", b"Caretta caretta\nBos taurus\n"),
    )
    for name, content in (fasta, checklist):
        (tmp_path / name).write_bytes(content)
    arguments = ["place", "a.fasta", "--checklist", "list.txt", "--threads", "1"]
    cli(*arguments, "-o", "out.tsv", "--html", "out.html")
    cli(*arguments, "-o", "out.json", "--neighbours", "out.fasta", "--with-queries")
    job_url = submit_job(client, [fasta], checklist)
    assert wait_for_job(client, job_url)["summary"] == "1 query: 1 placed."
    for suffix in ("html", "tsv", "json", "fasta"):
        expected = (tmp_path / f"out.{suffix}").read_bytes()
        assert client.get(f"{job_url}/placer.{suffix}").content == expected


def test_ten_concurrent_requests_get_their_own_answers(client, cli, reference):
    rows = list({organism: row for row, organism in enumerate(reference.organisms)}.values())[:10]
    fastas = [b">q%d\n%s\n" % (row, reference.sequence(row)[6000:6658]) for row in rows]
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda fasta: fetch_results(client, [("q.fa", fasta)]), fastas))
    output = cli("place", "-", "--format", "json", "--threads", "1", stdin=b"".join(fastas)).out
    expected = [
        result | {"source": "q.fa", "position": 1} for result in json.loads(output)["results"]
    ]
    assert [result for (result,) in answers] == expected
    assert len({result["verdict"] for result in expected}) == 10


def test_only_the_latest_results_are_kept(client, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_FINISHED_JOBS", 2)
    job_urls = []
    for _ in range(5):
        job_urls.append(submit_job(client, [("a.txt", b"ACGT")]))
        wait_for_job(client, job_urls[-1])
    assert [client.get(url).status_code for url in job_urls] == [404, 404, 200, 200, 200]


@pytest.mark.parametrize(
    ("content", "expected_reason"),
    [
        (b"", "empty"),
        (b"%PDF-1.7", "PDF"),
        (b"ABIF\0e", "AB1"),
        (gzip.compress(b">a\n" + b"ACGT" * 99)[:-12], "truncated"),
    ],
    ids=["empty", "pdf", "trace", "gzip"],
)
def test_a_bad_file_fails_alone_with_its_reason(client, barcode, content, expected_reason):
    bad, good = fetch_results(client, [("bad.bin", content), ("good.txt", barcode)])
    assert (bad["status"], good["status"]) == ("failed", "placed")
    assert bad["verdict"].startswith("bad.bin") and expected_reason in bad["verdict"]


def test_the_server_outlives_malformed_requests_and_internal_errors(client, barcode, monkeypatch):
    files = {"files": ("a.txt", barcode)}
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("jobs", content=b"not multipart", headers=headers).status_code == 400
    assert client.post("jobs", files=files, data={"command": "remove"}).status_code == 400
    with monkeypatch.context() as patch:
        patch.setattr(analysis, "place", None)
        status = wait_for_job(client, submit_job(client, files.values()))
    assert "failed unexpectedly" in status["error"]
    assert fetch_results(client, files.values())[0]["status"] == "placed"


def test_repeated_names_directories_and_contigs(client, barcode, caplog):
    caplog.set_level("INFO", "placer")
    files = [("a.txt", barcode), ("a.txt", barcode[:300])]
    assert [result["length"] for result in fetch_results(client, files)] == [658, 300]
    contigs = [("a.fa", b">1\n%s\n>2\n%s\n" % (barcode[:300], barcode[300:]))]
    assert [result["query"] for result in fetch_results(client, contigs, per_file="on")] == ["a"]
    job_url = submit_job(client, [("run/a.fa", b">a\n" + barcode), ("run/log.txt", b"Done.")])
    assert wait_for_job(client, job_url)["notices"] == [
        "Skipped 1 auxiliary file(s) in run: 'log.txt'."
    ]


def test_raw_reads_are_told_from_sequences(tmp_path, genome, barcode):
    reads = [genome[start : start + 150] for start in range(120)]
    contents = {
        "reads.fq.gz": (gzip.compress(format_fastq(reads)), True),
        "reads.fa": (b"".join(b">SRR1234567.%d\n%s\n" % item for item in enumerate(reads)), True),
        "asvs.fa": (b"".join(b">ASV%d\n%s\n" % item for item in enumerate(reads)), False),
        "consensus.fq": (format_fastq([barcode]), False),
        "notes.txt": (b"Plate 7", False),
    }
    for name, (content, expected) in contents.items():
        (tmp_path / name).write_bytes(content)
        assert contains_raw_reads([tmp_path / name]) is expected, name
    assert contains_raw_reads([tmp_path])
    assert contains_raw_reads([tmp_path / "reads.fa", tmp_path / "notes.txt"])
    with pytest.raises(InputError, match="Submit them separately"):
        contains_raw_reads([tmp_path / "reads.fa", tmp_path / "asvs.fa"])
