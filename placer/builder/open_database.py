"""Open a database, first building whatever it needs in the user's cache."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from placer.builder.starter import open_snapshot
from placer.errors import DatabaseError
from placer.io.outputs import StrPath
from placer.store.location import get_cache_directory
from placer.store.manifest import ARRAY_DIRECTORY, MANIFEST_FILE, Manifest, hash_json
from placer.store.reference import Reference
from placer.store.snapshot import Snapshot, open_if_valid

__all__ = [
    "Reference",
    "delete_cached_index",
    "get_index_cache_directory",
    "open_records",
    "open_reference",
]


def open_reference(db: StrPath | Reference | None = None) -> Reference:
    """Open ``db``; by default ``$PLACER_DB``, then the user's database, then the starter.

    If another release indexed the database, its index is derived again in the user's cache.
    """
    if isinstance(db, Reference):
        return db
    reference = open_records(db)
    if reference.has_current_index:
        return reference
    return Reference(reference.snapshot, classifier_arrays=_open_cached_index(reference))


def open_records(db: StrPath | Reference | None = None) -> Reference:
    """Open ``db`` for a caller that needs no classifier, leaving a stale index as it is."""
    return db if isinstance(db, Reference) else Reference(open_snapshot(db))


def get_index_cache_directory(reference: Reference) -> Path:
    """Return the cache directory for the classifier's arrays, used while those stored are stale."""
    from placer.classify.classifier import get_scheme_versions

    scheme_hash = hash_json(get_scheme_versions())[:8]
    return get_cache_directory() / "derived" / f"{reference.version}-{scheme_hash}"


def delete_cached_index(reference: Reference) -> None:
    """Delete the cached classifier arrays of ``reference``, unless a reader is deriving them.

    The directory and its lock file stay, because a reader may be waiting for that lock.
    """
    from placer.store.transaction import open_transaction

    directory = get_index_cache_directory(reference)
    if directory.exists():
        with suppress(DatabaseError, OSError), open_transaction(directory):
            (directory / MANIFEST_FILE).unlink(missing_ok=True)
            shutil.rmtree(directory / ARRAY_DIRECTORY, ignore_errors=True)


def _open_cached_index(reference: Reference) -> Snapshot:
    """Return the cached classifier arrays of ``reference``; derive them if missing or damaged."""
    from placer.classify.derive import derive_classifier_arrays
    from placer.store.transaction import open_transaction

    directory = get_index_cache_directory(reference)
    if (cached := open_if_valid(directory)) is not None:
        return cached
    with open_transaction(directory, wait=True) as transaction:
        if (cached := open_if_valid(directory)) is not None:  # Another process held the lock.
            return cached
        logging.getLogger("placer").info(
            "Another release of placer indexed %s, so it is being indexed again in your cache; "
            "this happens once. 'placer build-map' stores the new index in the database.",
            reference.path,
        )
        arrays = derive_classifier_arrays(
            reference.sequences,
            reference.ids,
            *reference.get_distinct_lineages(),
            array_writer=transaction.write_temporary_array,
        )
        transaction.stage_version(Manifest(reference.version), arrays)
        return transaction.commit()
