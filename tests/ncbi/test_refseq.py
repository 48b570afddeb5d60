from pathlib import Path

import pytest

from placer.builder.open_database import open_reference
from placer.errors import NetworkError
from placer.ncbi import client, entrez, refseq
from placer.ncbi.refseq import fetch_refseq
from tests.ncbi.server import (
    CONTIG_ONLY,
    SEQUENCES,
    Response,
    build_release_files,
    make_xml_response,
)
from tests.ncbi.test_fetch import MOUSE, TIMEOUT_RESPONSE, read_lineages

RELEASE_IDS = ["NC_000001.1", "NC_000002.1", "NC_000003.1"]
RELEASE_FILE = "mitochondrion.1.genomic.gbff.gz"


def test_whole_release(cli, ncbi):
    assert cli("fetch", "--refseq", "-o", "out").status == 0
    assert list(read_lineages()) == RELEASE_IDS
    assert read_lineages()[RELEASE_IDS[0]] == MOUSE
    assert [Path(request.path).name for request in ncbi.find_requests(".gz")] == [
        RELEASE_FILE,
        "mitochondrion.2.genomic.gbff.gz",
    ]
    assert [request.fields["id"] for request in ncbi.find_requests("nuccore")] == [CONTIG_ONLY]


def test_the_size_is_stated_before_the_download(cli, ncbi):
    ncbi.files[f"mitochondrion/{RELEASE_FILE}"] = bytes(2_500_000)
    ncbi.inject_fault(RELEASE_FILE, lambda _: Response(b"", 404))
    assert "The download is 3 MB." in cli("fetch", "--refseq", "-o", "out").err


def test_many_records_without_a_sequence_come_from_the_fasta_files(ncbi, monkeypatch):
    monkeypatch.setattr(refseq, "MAX_EFETCH_RECORDS", 0)
    fasta_path, _ = fetch_refseq("out")
    assert SEQUENCES[CONTIG_ONLY] in fasta_path.read_text().replace("\n", "")
    assert (len(ncbi.find_requests("fna.gz")), ncbi.find_requests("nuccore")) == (1, [])


@pytest.mark.parametrize("successful_count", range(8))
def test_a_rerun_requests_nothing_that_it_has(ncbi, monkeypatch, successful_count):
    """The stages are the release number, catalogue, two files, one record and three lineages."""
    monkeypatch.setattr(entrez, "TAXA_PER_REQUEST", 1)
    ncbi.inject_fault("/", lambda _: Response(b"", 503), 999, after=successful_count)
    with pytest.raises(NetworkError, match="HTTP 503"):
        fetch_refseq("out")
    received = [request[:2] for request in ncbi.requests[1:successful_count]]
    ncbi.faults.clear()
    ncbi.requests.clear()
    fetch_refseq("out")
    assert [request for request in ncbi.requests if request[:2] in received] == []
    assert len(ncbi.requests) == 8 - len(received)
    assert list(read_lineages()) == RELEASE_IDS and read_lineages()[RELEASE_IDS[0]] == MOUSE


def test_a_release_is_fetched_once(ncbi):
    assert fetch_refseq("out") == fetch_refseq("out")
    assert len(ncbi.find_requests(RELEASE_FILE)) == 1
    ncbi.files = build_release_files(231)
    fetch_refseq("out")
    assert len(ncbi.find_requests(RELEASE_FILE)) == 2


def test_download_resumes_within_a_run_and_across_runs(ncbi):
    ncbi.inject_fault(
        RELEASE_FILE, lambda response: response._replace(truncate_at=10), 2 * client.MAX_ATTEMPTS
    )
    ncbi.inject_fault(
        RELEASE_FILE, lambda response: response._replace(truncate_at=0), client.MAX_ATTEMPTS
    )
    with pytest.raises(NetworkError, match="was interrupted"):
        fetch_refseq("out")
    fetch_refseq("out")
    assert list(read_lineages()) == RELEASE_IDS
    ranges = dict.fromkeys(request.range for request in ncbi.find_requests(RELEASE_FILE))
    assert list(ranges) == [None, *(f"bytes={n}0-" for n in range(1, 2 * client.MAX_ATTEMPTS + 1))]


def test_download_without_progress_raises_network_error(ncbi):
    ncbi.inject_fault(
        RELEASE_FILE,
        lambda _: Response(ncbi.files[f"mitochondrion/{RELEASE_FILE}"], truncate_at=100),
        99,
    )
    with pytest.raises(NetworkError, match="was interrupted"):
        fetch_refseq("out")


def test_release_without_lineages_is_not_marked_complete(cli, ncbi):
    ncbi.inject_fault("taxonomy", lambda _: TIMEOUT_RESPONSE, client.MAX_ATTEMPTS)
    result = cli("build-db", "--refseq", "--db", "db")
    assert (result.status, "Status: Timeout" in result.err) == (1, True)
    ncbi.inject_fault("taxonomy", lambda _: make_xml_response("TaxaSet", ""), 2)
    fetch_refseq("out")
    fetch_refseq("out")
    assert read_lineages()[RELEASE_IDS[0]] == MOUSE


def test_server_that_ignores_ranges(ncbi):
    ncbi.inject_fault(RELEASE_FILE, lambda response: response._replace(truncate_at=100))
    ncbi.inject_fault(RELEASE_FILE, lambda _: Response(ncbi.files[f"mitochondrion/{RELEASE_FILE}"]))
    fetch_refseq("out")
    assert (list(read_lineages()), len(ncbi.find_requests(RELEASE_FILE))) == (RELEASE_IDS, 2)


def test_corrupt_partial_file_is_downloaded_again():
    Path("out/.download").mkdir(parents=True)
    Path(f"out/.download/230.{RELEASE_FILE}").write_bytes(bytes(100_000))
    fetch_refseq("out")
    assert list(read_lineages()) == RELEASE_IDS


def test_wrong_checksum_is_never_accepted(ncbi):
    ncbi.files[f"mitochondrion/{RELEASE_FILE}"] = ncbi.files[
        "mitochondrion/mitochondrion.2.genomic.gbff.gz"
    ]
    with pytest.raises(NetworkError, match="MD5"):
        fetch_refseq("out")
    assert not Path("out/sequences.fasta").exists()


@pytest.mark.parametrize("pattern", ["RELEASE_NUMBER", "files.installed", RELEASE_FILE])
def test_error_page_inside_200(ncbi, pattern):
    ncbi.inject_fault(pattern, lambda _: Response(b"<html>Down for maintenance</html>"))
    fetch_refseq("out")
    assert list(read_lineages()) == RELEASE_IDS


def test_record_with_no_sequence_anywhere_is_reported(cli, ncbi):
    catalogue = "release-catalog/release230.files.installed"
    ncbi.files[catalogue] = ncbi.files[catalogue].replace(b"1.1.genomic", b"1.1.rna")
    ncbi.inject_fault("nuccore", lambda _: Response(b"Failed to retrieve sequence", 400), 99)
    result = cli("fetch", "--refseq", "-o", "out")
    assert (result.status, f"Not fetched: {CONTIG_ONLY}" in result.err) == (1, True)
    assert len(read_lineages()) == 2


def test_build_db_from_nothing_then_add_a_fetch(cli):
    build_result = cli("build-db", "--refseq", "--db", "db", "-k", 5)
    assert build_result.status == 0
    assert cli("fetch", "--taxon", "Rattus norvegicus", "-o", "out").status == 0
    assert cli("add", "out", "--taxonomy", "out/taxonomy.tsv", "--db", "db").status == 0
    reference = open_reference("db")
    assert list(reference.ids) == ["AB000004.1", *RELEASE_IDS]
    assert reference.lineages[0] == reference.lineages[2] != reference.lineages[1] == MOUSE
    assert all(
        reference.genome(n).sequence.decode() == SEQUENCES[RELEASE_IDS[n - 1]] for n in (1, 2)
    )
