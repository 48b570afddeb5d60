import pytest

from tests.ncbi.server import serve_mock_ncbi


@pytest.fixture(autouse=True)
def ncbi(tmp_path):
    with serve_mock_ncbi() as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        yield server


@pytest.fixture
def monkeypatch(ncbi):
    """Return the server's MonkeyPatch, so that changes to one setting are undone in order."""
    return ncbi.patch
