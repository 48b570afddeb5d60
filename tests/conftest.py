import io
import lzma
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from placer.builder.open_database import open_reference
from placer.io.sequences import read_genomes
from tests.browsers import browser, firefox  # noqa: F401 (fixtures)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Keep the tests away from the user's own database."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PLACER_DB", raising=False)
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        yield


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the benchmark data in ../shared/data")
    return directory


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the placer command in this process."""
    from placer.cli import main

    def run_command(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as system_exit:
            main([str(argument) for argument in arguments])
        return CommandResult(system_exit.value.code or 0, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Write a file; each call replaces the last of that name."""
    directory = tmp_path_factory.mktemp("saved")

    def write_file(content, name="file"):
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory / name

    return write_file


@pytest.fixture(scope="session")
def read(save):
    return lambda content, name="in.fasta", **options: list(
        read_genomes([save(content, name)], **options)
    )


@pytest.fixture(scope="session")
def real_genomes(shared_data):
    """The reference's sequences by accession without version."""
    records = lzma.decompress((shared_data / "reference.fasta.xz").read_bytes())[1:].split(b"\n>")
    return {
        header.split()[0].partition(b".")[0].decode(): lines.replace(b"\n", b"")
        for header, _, lines in (record.partition(b"\n") for record in records)
    }


@pytest.fixture(scope="session")
def reference():
    """The starter."""
    return open_reference()
