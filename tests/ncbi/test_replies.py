"""Replay recorded replies of NCBI, and refused connections, from the loopback server."""

import time
from contextlib import closing

import httpx
import pytest

from placer.errors import InputError, NetworkError
from placer.ncbi import client, entrez
from placer.ncbi.fetch import fetch
from tests.ncbi.server import Response


@pytest.fixture
def ncbi_client(ncbi):
    with closing(client.NcbiClient()) as instance:
        yield instance


@pytest.fixture
def replay(ncbi, shared_data):
    def replay_file(pattern, name):
        body = (shared_data / "ncbi_replies" / name).read_bytes()
        ncbi.inject_fault(pattern, lambda _: Response(body, 400 if ".400." in name else 200), 99)

    return replay_file


@pytest.mark.parametrize(
    ("name", "taxid", "species", "family"),
    [
        ("efetch-taxonomy-9606.xml", 9606, "Homo sapiens", "Hominidae"),
        ("efetch-taxonomy-9615-2026.xml", 9615, "Canis lupus", "Canidae"),
        ("efetch-taxonomy-four-taxa.xml", 9823, "Sus scrofa", "Suidae"),
        ("efetch-taxonomy-merged-668400.xml", 668400, "Sinularia polydactyla", "Sinulariidae"),
    ],
)
def test_recorded_lineages(ncbi_client, replay, name, taxid, species, family):
    replay("efetch", name)
    (labels,) = entrez.iter_label_batches(ncbi_client, [taxid])
    ranks = dict(labels[taxid].lineage)
    assert (ranks["domain"], ranks["family"], ranks["species"]) == ("Eukaryota", family, species)


def test_a_recorded_timeout_is_quoted(replay):
    replay("taxonomy", "efetch-taxonomy-timeout.400.xml")
    with pytest.raises(NetworkError, match="Bytes read: 0 Status: Timeout"):
        fetch("out", accessions="AB000001")


def test_a_recorded_unknown_accession_is_not_retried(ncbi, replay):
    replay("nuccore", "efetch-nuccore-unknown.400.txt")
    with pytest.raises(InputError, match="no such nucleotide record"):
        fetch("out", accessions="NC_999999.1")
    assert len(ncbi.requests) == 1


@pytest.mark.parametrize(
    ("name", "expected_ids"),
    [
        ("esearch-taxonomy-Bombus.xml", ["144708", "28641"]),
        ("esearch-taxonomy-Bacillus.xml", ["55087", "1386"]),
        ("esearch-phrase-not-found.xml", []),
    ],
)
def test_recorded_searches(ncbi_client, replay, name, expected_ids):
    replay("esearch", name)
    assert entrez._search_ids(ncbi_client, db="taxonomy", term='"x"[All Names]') == expected_ids


@pytest.mark.parametrize("pattern", ["nuccore", "taxonomy"])
@pytest.mark.parametrize("status", [200, 400, 502])
def test_the_error_element_is_quoted_after_a_long_preamble(ncbi, pattern, status):
    body = f'<?xml version="1.0" ?><!--{"x" * 300}--><Result><ERROR>Backend down</ERROR></Result>'
    ncbi.inject_fault(pattern, lambda _: Response(body.encode(), status), 99)
    with pytest.raises(NetworkError, match="Backend down"):
        fetch("out", accessions="AB000001")


def test_retries_last_for_minutes(ncbi_client, monkeypatch):
    def raise_timeout():
        raise client.TransientError("timeout")

    delays = []
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 1)
    monkeypatch.setattr(time, "sleep", delays.append)
    with pytest.raises(NetworkError, match="timeout"):
        ncbi_client.call_with_retries(raise_timeout)
    assert 180 < sum(delays) < 600


def test_a_refused_first_connection_is_retried(monkeypatch):
    refusals = [httpx.ConnectError("refused")] * (client.MAX_CONNECT_ATTEMPTS - 1)
    handle_request = httpx.HTTPTransport.handle_request

    def refuse_or_handle(transport, request):
        if refusals:
            raise refusals.pop()
        return handle_request(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", refuse_or_handle)
    assert fetch("out", accessions="AB000001").count == 1
