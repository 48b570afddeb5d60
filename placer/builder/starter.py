"""The starter reference, which is the default until the user has a database."""

import logging
from importlib.util import find_spec
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from placer import __version__
from placer.io.outputs import StrPath
from placer.store.location import (
    get_cache_directory,
    is_starter_selected,
    resolve_database_directory,
)
from placer.store.manifest import FORMAT_VERSION, STARTER_SOURCE, HistoryEvent, hash_json
from placer.store.snapshot import Snapshot, open_if_valid, read_snapshot


def open_snapshot(db: StrPath | None) -> Snapshot:
    """Open the database that ``db`` selects, or else the starter, which is built on first use."""
    if is_starter_selected(db):
        return _open_starter()
    return read_snapshot(resolve_database_directory(db))


def _open_starter() -> Snapshot:
    """Return the starter from the user's cache; build it if it is missing or damaged."""
    from placer.classify.classifier import get_scheme_versions

    fasta_path, table_path = get_packaged_path("starter.fasta"), get_packaged_path("starter.tsv")
    content_hash = xxh3_64_hexdigest(fasta_path.read_bytes() + table_path.read_bytes())
    cache_key = hash_json([__version__, FORMAT_VERSION, get_scheme_versions(), content_hash])
    directory = get_cache_directory() / f"starter-{cache_key[:8]}"
    return open_if_valid(directory) or _build_starter(directory, fasta_path, table_path)


def _build_starter(directory: Path, fasta_path: Path, table_path: Path) -> Snapshot:
    """Build a database in ``directory`` and return it, unless another process does so first."""
    from placer.builder.ingest import ingest_records
    from placer.builder.pipeline import commit_revision
    from placer.builder.plan import Operation
    from placer.builder.record_stage import create_empty_reference, store_records
    from placer.store.transaction import open_transaction

    with open_transaction(directory, wait=True) as transaction:
        if cached := open_if_valid(directory):
            return cached
        logging.getLogger("placer").info("Building the starter reference; this happens once.")
        empty = create_empty_reference(directory)
        records = ingest_records(
            [fasta_path], table_path, empty, transaction.write_temporary_array
        ).records
        event = HistoryEvent("build", len(records.ids), STARTER_SOURCE)
        revision = store_records(transaction, empty, records, event=event)
        commit_revision(transaction, empty, revision, Operation.BUILD_STARTER)
        return read_snapshot(directory)


def get_packaged_path(name: str) -> Path:
    """Return the path of the file or directory ``name`` among the starter's installed data."""
    package = find_spec("placer.reference_db")
    assert package and package.origin
    return Path(package.origin).parent / name
