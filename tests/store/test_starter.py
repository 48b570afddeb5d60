import multiprocessing
import tempfile

import pytest

from placer.builder.open_database import open_reference
from placer.maps import tiles
from placer.workflows.update import add
from tests.store.synthetic import simulate_genomes, write_inputs

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def _isolate_user_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_user_database_takes_precedence_over_starter(cli, tmp_path):
    first_result = cli("info")
    assert "Building the starter" in first_result.err and "build-db --refseq" in first_result.out
    assert cli("info") == (0, first_result.out, "")
    assert cli("build-db", write_inputs(tmp_path, simulate_genomes(1))[0], "-k", 5).status == 0
    reference = open_reference()
    assert len(reference) == 6 and not reference.is_starter


def test_concurrent_first_uses_build_starter_once(tmp_path, monkeypatch):
    def open_starter():
        assert open_reference().is_starter

    def log_and_compute_tile(*arguments):
        with (tmp_path / "builders").open("a") as log:
            print(multiprocessing.current_process().name, file=log)
        return compute_tile(*arguments)

    compute_tile = tiles._compute_tile
    monkeypatch.setattr(tiles, "_compute_tile", log_and_compute_tile)
    processes = [multiprocessing.get_context("fork").Process(target=open_starter) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert len(set((tmp_path / "builders").read_text().split())) == 1


def test_damaged_starter_is_rebuilt():
    starter = open_reference()
    (matrix,) = (starter.path / "arrays").glob("matrix.*")
    content = matrix.read_bytes()
    matrix.write_bytes(content[:-4] + b"oops")
    assert open_reference().matrix[-1, -1] == 0


def test_adding_to_starter_creates_user_database(cli, tmp_path):
    starter = open_reference()
    change = add(write_inputs(tmp_path, simulate_genomes()[:1])[0])
    user_reference = open_reference()
    assert user_reference.path == change.path != starter.path
    assert user_reference.is_starter and "small starter" in cli("info").out
    assert set(user_reference.ids) == {*starter.ids, "aaa.1"}
    user_reference.snapshot.verify_checksums()
    assert open_reference(starter.path).version == starter.version


def test_large_extension_of_starter_is_not_a_starter(tmp_path):
    add(write_inputs(tmp_path, simulate_genomes(4, 12, 10, length=200))[0])
    assert not open_reference().is_starter


def test_the_starter_needs_no_writable_home(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # Not even root can create a path below a regular file.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home" / "data"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert len(open_reference()) == 28
    assert open_reference().path.parent.stat().st_mode & 0o777 == 0o700
