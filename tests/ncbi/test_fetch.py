import errno
import json
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import filelock
import pytest

from placer.errors import InputError, NetworkError, UsageError
from placer.io.sequences import read_genomes
from placer.ncbi import client, entrez
from placer.ncbi import genbank as records
from placer.ncbi.client import REQUEST_INTERVAL_SECONDS
from placer.ncbi.fetch import fetch
from placer.taxonomy.assign import assign_labels
from tests.io.samples import make_dna
from tests.ncbi.server import SEQUENCES, Response, format_record, make_xml_response

ACCESSIONS = ["AB000001.1", "AB000002.3"]
MUS = (
    ("domain", "Eukaryota"),
    (None, "Opisthokonta"),
    ("kingdom", "Metazoa"),
    ("family", "Muridae"),
    ("genus", "Mus"),
)
MOUSE = (*MUS, (None, "Mus"), ("species", "Mus musculus"))


def read_lineages(directory="out"):
    """Return each genome's lineage in ``directory``, asserting that its sequence is the
    server's.
    """
    genomes = assign_labels(list(read_genomes(directory)), Path(directory, "taxonomy.tsv"))
    assert all(genome.sequence.decode() == SEQUENCES[genome.id] for genome in genomes)
    return {genome.id: genome.lineage for genome in genomes}


def make_replacement_fault(old, new):
    return lambda response: response._replace(body=response.body.replace(old, new, 1))


def test_by_accession(cli):
    Path("ids.txt").write_text("AB000003\nNC_000002\n")
    result = cli("fetch", "ab000001,", "AB000001.1", "AB000002", "--ids", "ids.txt", "-o", "out")
    assert (result.status, result.out) == (0, "")
    assert "placer add out/sequences.fasta --taxonomy out/taxonomy.tsv" in result.err
    lineages = read_lineages()
    assert lineages.pop("NC_000002.1")[-1] == ("species", "Rattus norvegicus")
    assert lineages == {"AB000001.1": MOUSE, "AB000002.3": MOUSE, "AB000003.1": MUS}
    assert not Path("out/.download").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--taxon", "mus"], [*ACCESSIONS, "AB000003.1"]),
        (["--taxon", "Mus musculus", "--taxon", "10116"], [*ACCESSIONS, "AB000004.1"]),
        (["--taxon", "Mus", "--refseq"], ["NC_000001.1", "NC_000003.1"]),
    ],
)
def test_by_taxon_in_pages_and_batches(cli, monkeypatch, options, expected):
    monkeypatch.setattr(entrez, "SEARCH_PAGE_SIZE", 2)
    monkeypatch.setattr(entrez, "TAXA_PER_REQUEST", 2)
    monkeypatch.setattr(records, "RECORDS_PER_REQUEST", 2)
    assert cli("fetch", *options, "-o", "out").status == 0
    assert list(read_lineages()) == expected


@pytest.mark.parametrize(
    ("taxon", "message"),
    [
        ("Morus", r"(?s)--taxon 3497: .*Viridiplantae.*--taxon 37577: .*Metazoa"),
        ("Mous", "no taxon 'Mous'"),
        (3497, "no mitogenome"),
        (999, "no mitogenome"),
    ],
)
def test_taxon_that_cannot_be_fetched(taxon, message):
    with pytest.raises(InputError, match=message):
        fetch("out", taxa=taxon)


TIMEOUT_RESPONSE = Response(
    b"<ERROR> Error: External viewer error: Empty Response. Bytes read: 0 Status: Timeout</ERROR>",
    400,
)
NUCLEOTIDE_FAULTS = {
    "400": lambda _: TIMEOUT_RESPONSE,
    "empty 400": lambda _: Response(b"", 400),
    "429": lambda _: Response(b'{"error":"API rate limit exceeded"}', 429),
    "502": lambda _: Response(b"<html>Bad Gateway</html>", 502),
    "dropped connection": lambda answer: answer._replace(truncate_at=500),
    "empty 200": lambda _: Response(b""),
    "html in 200": lambda _: Response(b"<!DOCTYPE html><html>Server error</html>"),
    "error in 200": lambda _: Response(b"Error: CEFetchPApplication::proxy_stream(): timeout\n"),
    "short 200": lambda answer: Response(answer.body[:2000]),
    "error in the sequence": make_replacement_fault(
        b"\n      121 ", b"\nResource temporarily unavailable\n"
    ),
    "error in the features": make_replacement_fault(
        b"     gene", b"Error: External viewer error\n     gene"
    ),
    "lost bases": make_replacement_fault(SEQUENCES[ACCESSIONS[0]][:10].lower().encode(), b""),
    "another record": lambda _: Response(format_record("AB000004.1").encode()),
}


@pytest.mark.parametrize("fault", NUCLEOTIDE_FAULTS)
def test_transient_error_in_records_is_retried(ncbi, fault):
    ncbi.inject_fault("nuccore", NUCLEOTIDE_FAULTS[fault])
    assert not fetch("out", accessions=ACCESSIONS).missing
    assert read_lineages() == dict.fromkeys(ACCESSIONS, MOUSE)
    assert len(ncbi.find_requests("nuccore")) == 2


@pytest.mark.parametrize("pattern", ["All Names", "Organism:exp", "85055"])
@pytest.mark.parametrize(
    "fault",
    [
        lambda _: make_xml_response("eSearchResult", "<ERROR>Search Backend failed</ERROR>"),
        lambda _: make_xml_response("eSearchResult", "<Count>4</Count><IdList/>"),
        lambda _: make_xml_response("TaxaSet", ""),
        lambda _: TIMEOUT_RESPONSE,
        lambda answer: Response(answer.body[:-30]),
    ],
)
def test_transient_error_in_xml_is_retried(ncbi, pattern, fault):
    ncbi.inject_fault(pattern, fault)
    fetch("out", taxa="Mus musculus")
    assert read_lineages() == dict.fromkeys(ACCESSIONS, MOUSE)


def test_missing_accessions_are_named_and_the_rest_written(cli, ncbi):
    result = cli("fetch", ACCESSIONS[0], "AB999999", "AB000002.1", "ACGTACGT", "-o", "out")
    assert result.status == 1
    assert all(f"Not fetched: {id}:" in result.err for id in ("AB999999", "AB000002.1", "ACGTACGT"))
    assert list(read_lineages()) == ACCESSIONS[:1]
    assert not ncbi.find_requests("ACGTACGT")


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize(
    "body",
    [
        b"Error: Failed to understand id",
        b"Error: F a i l e d  t o  r e t r i e v e  s e q u e n c e",
        b"<eFetchResult><ERROR>ID list is empty! Possibly it has no correct IDs.</ERROR>",
    ],
)
def test_unknown_accession_does_not_fail_its_batch(ncbi, status, body):
    ncbi.inject_fault("AB999999", lambda _: Response(body, status), 99)
    result = fetch("out", accessions=[*ACCESSIONS, "AB999999", "NC_000001"])
    assert (result.count, [item.id for item in result.missing]) == (3, ["AB999999"])


def test_permanently_damaged_record_does_not_block_later_records(ncbi):
    ncbi.inject_fault(ACCESSIONS[0], lambda response: Response(response.body[:2000]), 99)
    (missing,) = fetch("out", accessions=ACCESSIONS).missing
    assert (missing.id, "damaged" in missing.reason) == (ACCESSIONS[0], True)
    assert list(read_lineages()) == ACCESSIONS[1:]


def test_taxon_unknown_to_taxonomy_keeps_the_records_lineage(ncbi):
    ncbi.inject_fault("taxonomy", lambda _: make_xml_response("TaxaSet", ""), 99)
    fetch("out", accessions=ACCESSIONS[0])
    assert read_lineages()[ACCESSIONS[0]] == (*((None, name) for _, name in MUS[:-1]), *MOUSE[-3:])


@pytest.mark.parametrize("fault", ["400", "502", "error in 200"])
def test_outage_stops_and_the_next_run_resumes(ncbi, monkeypatch, fault):
    monkeypatch.setattr(records, "RECORDS_PER_REQUEST", 1)
    ncbi.inject_fault(ACCESSIONS[1], NUCLEOTIDE_FAULTS[fault], client.MAX_ATTEMPTS)
    with pytest.raises(NetworkError, match="same command again"):
        fetch("out", accessions=ACCESSIONS)
    assert not Path("out/sequences.fasta").exists()
    fetch("out", accessions=ACCESSIONS)
    assert list(read_lineages()) == ACCESSIONS
    assert len(ncbi.find_requests(ACCESSIONS[0])) == 1


@pytest.mark.parametrize(("key", "rate"), [("", 3), ("k3y", 10)])
def test_requests_are_rate_limited_and_identified(ncbi, monkeypatch, key, rate):
    monkeypatch.setattr(client, "REQUEST_INTERVAL_SECONDS", REQUEST_INTERVAL_SECONDS)
    monkeypatch.setenv("NCBI_API_KEY", key)
    monkeypatch.setenv("NCBI_EMAIL", "me@example.org")
    ncbi.inject_fault("nuccore", NUCLEOTIDE_FAULTS["502"])
    fetch("out", accessions=ACCESSIONS)
    assert min(b.time - a.time for a, b in pairwise(ncbi.requests)) > 1 / rate
    sent = {tuple(map(r.fields.get, ("tool", "email", "api_key"))) for r in ncbi.requests}
    assert sent == {("placer", "me@example.org", key or None)}


def test_retry_after_is_obeyed(ncbi, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    ncbi.inject_fault("nuccore", lambda _: Response(b"", 429, (("Retry-After", "7"),)))
    fetch("out", accessions=ACCESSIONS)
    assert max(delays) == 7


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [(400, "API key invalid", "NCBI_API_KEY"), (403, "blocked", "403"), (200, "limit", "limit")],
)
def test_key_stays_out_of_messages_logs_and_files(
    cli, ncbi, monkeypatch, caplog, status, error, message
):
    key = "0123456789abcdef"
    caplog.set_level("DEBUG")
    monkeypatch.setenv("NCBI_API_KEY", key)
    monkeypatch.setattr(client, "KEYED_REQUEST_INTERVAL_SECONDS", 0)
    assert cli("fetch", *ACCESSIONS, "-o", "first").status == 0
    body = f'{{"error":"{error}","api-key":"{key}"}}'.encode()
    ncbi.inject_fault("taxonomy", lambda _: Response(body, status), 99)
    result = cli("fetch", *ACCESSIONS)
    assert (result.status, message in result.err) == (1, True)
    assert key not in result.err + caplog.text + str([request.path for request in ncbi.requests])
    assert not any(key.encode() in p.read_bytes() for p in Path().rglob("*") if p.is_file())


def test_post_redirect_is_not_followed(ncbi):
    ncbi.inject_fault("nuccore", lambda _: Response(b"", 307, (("Location", "/elsewhere"),)))
    with pytest.raises(NetworkError, match="307"):
        fetch("out", accessions=ACCESSIONS)
    assert not ncbi.find_requests("elsewhere")


@pytest.mark.parametrize("arguments", [ACCESSIONS, ["--taxon", "Mus"], ["--refseq"]])
def test_no_network_fails_after_brief_retries(cli, monkeypatch, arguments):
    delays = []
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 1)
    monkeypatch.setattr(time, "sleep", delays.append)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("PLACER_EUTILS_URL", "PLACER_REFSEQ_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = cli("fetch", *arguments)
    assert (result.status, sum(delays)) == (1, 15)
    assert "Cannot reach 127.0.0.1" in result.err


def test_only_unedited_outputs_of_the_same_request_are_replaced():
    fetch("out", accessions=ACCESSIONS)
    fetch("out", accessions=ACCESSIONS)
    with pytest.raises(UsageError, match="--force"):
        fetch("out", accessions="AB000003")
    with Path("out/taxonomy.tsv").open("a") as table:
        table.write("mine\n")
    with pytest.raises(UsageError, match=r"taxonomy\.tsv"):
        fetch("out", accessions=ACCESSIONS)
    assert list(read_lineages()) == ACCESSIONS
    fetch("out", accessions="AB000003", force=True)
    assert list(read_lineages()) == ["AB000003.1"]


def test_concurrent_fetches_cannot_share_a_directory():
    with filelock.FileLock("out/.fetch.lock"), pytest.raises(UsageError, match="Another fetch"):
        fetch("out", accessions=ACCESSIONS)


@pytest.mark.parametrize("arguments", [[], ["AB000001", "--refseq"], ["AB000001", "-o", "file"]])
def test_usage_errors(cli, ncbi, arguments):
    Path("file").touch()
    assert (cli("fetch", *arguments).status, ncbi.requests) == (2, [])


def test_directory_without_lock_support_raises_usage_error(monkeypatch):
    def raise_no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", raise_no_locks)
    with pytest.raises(UsageError, match="local disk"):
        fetch("out", accessions=ACCESSIONS)


def test_taxon_search_includes_genomes_and_excludes_genes(ncbi):
    rat = [*MUS[:4], ("genus", "Rattus"), ("species", "Rattus rattus")]
    ncbi.add_record(
        "AP000001.1", make_dna(6000), rat[-1][1], rat, "mitochondrial DNA, complete sequence"
    )
    ncbi.add_record("AP000002.1", make_dna(1200), rat[-1][1], rat, "D-loop, complete sequence")
    ncbi.add_record("AP000003.1", make_dna(6000), rat[-1][1], rat, "nad5 gene, complete cds")
    fetch("out", taxa="Rattus rattus")
    assert list(read_lineages()) == ["AP000001.1"]


def test_one_record_per_connection_still_fetches_all(ncbi):
    ids = [f"AP{number:06}.1" for number in range(client.MAX_ATTEMPTS + 3)]
    for id in ids:
        ncbi.add_record(id, make_dna(3000), "Mus musculus", MOUSE)
    ncbi.inject_fault("nuccore", lambda response: response._replace(truncate_at=6000), 99)
    assert not fetch("out", accessions=ids).missing
    assert read_lineages() == dict.fromkeys(ids, MOUSE)


def test_many_unknown_taxids_raise_network_error(ncbi):
    for number in range(12):
        ncbi.add_record(f"AP{number:06}.1", make_dna(1000), f"Mus sp. {number}", MUS)
    ncbi.inject_fault("taxonomy", lambda _: make_xml_response("TaxaSet", ""), 2)
    with pytest.raises(NetworkError, match="0 of 12 taxa"):
        fetch("out", accessions=[f"AP{number:06}" for number in range(12)])


@pytest.mark.parametrize("bypassed", [True, False])
def test_ipv6_in_no_proxy(ncbi, monkeypatch, bypassed):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{ncbi.server_port}")
    monkeypatch.setenv("NO_PROXY", "[::1], fd00::/8,::1/128" + ",127.0.0.1" * bypassed)
    with nullcontext() if bypassed else pytest.raises(NetworkError, match="404"):
        fetch("out", accessions=ACCESSIONS)
    assert ncbi.requests[0].path.startswith("/eutils" if bypassed else "http://")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl on the PATH")
def test_certificate_error_is_resolved_by_ssl_cert_file(cli, ncbi, monkeypatch):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out pem -addext"
    subprocess.run(
        [*command.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("pem", "key")
    accept = ncbi.get_request
    ncbi.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("", 0))
    monkeypatch.setenv("PLACER_EUTILS_URL", f"https://127.0.0.1:{ncbi.server_port}/eutils")
    for trusted in ("", "missing", "key"):
        monkeypatch.setenv("SSL_CERT_FILE", trusted)
        result = cli("fetch", *ACCESSIONS)
        assert (result.status, "SSL_CERT_FILE" in result.err, "PROXY" in result.err) == (
            1,
            True,
            False,
        )
    monkeypatch.setenv("SSL_CERT_FILE", "pem")
    assert cli("fetch", *ACCESSIONS).status == 0


def test_readme_example(cli, ncbi, shared_data):
    ncbi.add_haemosporidians(shared_data)
    assert cli("fetch", "--taxon", "Haemosporida", "-o", "haem").status == 0
    assert cli("fetch", "NC_012423", "-o", "query").status == 0
    files = ["haem/sequences.fasta", "--taxonomy", "haem/taxonomy.tsv"]
    assert cli("build-db", *files, "--db", "parasites", "-k", 5).status == 0
    ran = cli("place", "query/sequences.fasta", "--db", "parasites", "--format", "json")
    (result,) = json.loads(ran.out)["results"]
    assert result["neighbours"][0]["accession"] == "AY733086.1"
    assert "Haemoproteus" in result["verdict"]
    assert "Haemosporida" in [call["name"] for call in result["lineage"]]
