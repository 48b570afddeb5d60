"""A server on a loopback port, in a thread of the test process, and inputs for it."""

import tempfile
import threading

import httpx
import pytest

from placer.builder.starter import get_packaged_path
from placer.io.sequences import read_genomes
from placer.web.server import LocalServer
from tests.web.client import MAX_UPLOAD_BYTES


@pytest.fixture(scope="module")
def temporary_root(tmp_path_factory):
    """The parent of the server's temporary directory."""
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def server(reference, temporary_root):
    server = LocalServer(reference, 0, MAX_UPLOAD_BYTES, threads=2)
    thread = threading.Thread(target=server.run)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(temporary_root))
        thread.start()
        httpx.get(server.url, timeout=120, trust_env=False).raise_for_status()
    yield server
    server.request_shutdown()
    thread.join()
    for worker in threading.enumerate():
        if worker.name.startswith("placer-job"):
            worker.join()
    assert list(temporary_root.iterdir()) == []


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def genome_path():
    return get_packaged_path("examples/known_species.fasta")


@pytest.fixture(scope="session")
def genome(genome_path):
    """The bases of a loggerhead turtle that is not in the starter."""
    return next(read_genomes(genome_path)).sequence


@pytest.fixture(scope="session")
def barcode(genome):
    """658 bases of its COI gene."""
    return genome[5450:6108]


@pytest.fixture
def blocked_analysis(monkeypatch):
    """Make each new job report progress until it is cancelled, which sets the returned event."""
    from placer.web import analysis

    stopped, released = threading.Event(), threading.Event()

    def report_until_cancelled(*_, progress, **__):
        try:
            while not released.wait(0.02):
                progress("Placing", 3, 12)
        finally:
            stopped.set()
        return []

    monkeypatch.setattr(analysis, "place", report_until_cancelled)
    yield stopped
    released.set()
