"""Build a database: first the records and the classifier, then the map."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from placer.builder.change import Change
from placer.builder.ingest import (
    IngestResult,
    describe_source,
    describe_unusable,
    ensure_list,
    ingest_records,
)
from placer.builder.pipeline import commit_revision, find_reoriented_ids
from placer.builder.plan import Operation, has_long_map
from placer.builder.record_stage import create_empty_reference, store_records
from placer.errors import DatabaseError, InputError
from placer.io.outputs import DataFile, StrPath, check_outputs
from placer.io.python_inputs import Input, iter_inputs, select_paths
from placer.io.tables import read_ids
from placer.maps.cgr import check_kmer_length
from placer.parallel import resolve_thread_count
from placer.progress import Progress, ignore_progress
from placer.search.orientation import validate_strand
from placer.store.location import resolve_database_directory
from placer.store.manifest import (
    ARRAY_DIRECTORY,
    LOCK_FILE,
    MANIFEST_FILE,
    WORK_DIRECTORY,
    HistoryEvent,
    StrandMode,
    read_manifest,
)
from placer.store.reference import Reference
from placer.store.snapshot import read_snapshot
from placer.store.transaction import ARRAY_FILE_PATTERN, open_transaction
from placer.taxonomy.assign import TaxonomyPaths
from placer.taxonomy.selection import TaxonFilter

_IGNORED_ENTRIES = {".DS_Store", "lost+found"}

logger = logging.getLogger("placer")


def build_db(
    inputs: Input | Iterable[Input],
    db: StrPath | None = None,
    *,
    taxonomy: TaxonomyPaths = None,
    taxa: str | Iterable[str] = (),
    k: int = 9,
    strand: StrandMode = "auto",
    per_file: bool = False,
    force: bool = False,
    no_map: bool = False,
    exclude: StrPath | None = None,
    ledger: StrPath | None = None,
    source: str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Build the database ``db`` from ``inputs`` and ``taxonomy``, and return what was stored.

    An interrupted build resumes. An existing database is replaced only with ``force``, and remains
    usable until the new one is complete. Its exclusion list is inherited unless ``exclude`` names a
    file of ids. ``ledger`` is a TSV file for the outcome of each record. ``source`` describes the
    data in the history; the default is the file names. ``taxa`` keeps only their records.
    """
    directory, items = resolve_database_directory(db), list(iter_inputs(inputs))
    paths = select_paths(items)
    check_kmer_length(k)
    resolve_thread_count(threads)
    validate_strand(strand)
    check_destination(directory, force)
    ledger = validate_ledger_path(ledger, [*paths, *ensure_list(taxonomy), exclude], directory)
    with open_transaction(directory) as transaction:
        check_destination(directory, force)
        has_database = (directory / MANIFEST_FILE).exists()
        excluded = read_ids(exclude) if exclude else _read_excluded_ids(directory)
        old = create_empty_reference(directory, k, strand, with_map=not no_map)
        ingested = ingest_records(
            items,
            taxonomy,
            old,
            transaction.write_temporary_array,
            excluded=excluded,
            per_file=per_file,
            taxon_filter=TaxonFilter(taxa) if taxa else None,
            progress=progress,
        )
        _check_ingest_result(ingested, is_replacement=has_database and force)
        event = HistoryEvent(
            "build", len(ingested.records.ids), source or describe_source(paths, taxonomy)
        )
        revision = store_records(
            transaction,
            old,
            ingested.records,
            event=event,
            excluded=excluded,
            threads=threads,
            progress=progress,
        )
        if (
            has_database
            and not force
            and revision.reference.version != read_manifest(directory).version
        ):
            raise _create_exists_error(directory)
        if ledger:
            ingested.write_ledger(ledger, find_reoriented_ids(old, revision))
        is_replacement = has_database and not _is_unfinished(directory, revision.reference.version)
        if not no_map and has_long_map(revision.reference):  # Warn now, not after the map.
            if ingested.skipped:
                first_skipped = describe_unusable(ingested.skipped[0])
                logger.info(
                    "%d skipped as unusable, beginning with %s",
                    len(ingested.skipped),
                    first_skipped,
                )
            if is_replacement:
                logger.info("The old database stays in use until the new one is finished.")
        change = commit_revision(
            transaction,
            old,
            revision,
            Operation.REPLACE if is_replacement else Operation.BUILD,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    return replace(change, **ingested.get_change_fields())


def validate_ledger_path(
    ledger: StrPath | None, inputs: list[StrPath | None], directory: Path
) -> StrPath | None:
    """Return ``ledger`` as a guarded output; raise if unwritable or if it would overwrite data."""
    ledger = DataFile(ledger, "ledger") if ledger else None
    check_outputs([ledger], [*inputs, directory])
    return ledger


def check_destination(directory: Path, force: bool) -> None:
    """Raise DatabaseError unless ``directory`` is absent, empty or holds an unfinished build.

    With ``force``, a complete database is accepted too.
    """
    if not directory.exists():
        return
    if not directory.is_dir():
        raise DatabaseError(f"{directory} is a file. Give --db a new or empty directory.")
    names = {entry.name for entry in directory.iterdir()} - _IGNORED_ENTRIES
    has_arrays = any((directory / ARRAY_DIRECTORY).glob(ARRAY_FILE_PATTERN))
    if names and not has_arrays and not names & {LOCK_FILE, WORK_DIRECTORY}:
        raise DatabaseError(
            f"{directory} holds other files and is not a placer database. "
            "Give --db a new or empty directory."
        )
    if MANIFEST_FILE in names and not force and not _is_unfinished(directory):
        raise _create_exists_error(directory)


def _create_exists_error(directory: Path) -> DatabaseError:
    return DatabaseError(
        f"{directory} already holds a database. Extend it with 'placer add', "
        "give --db another directory, or replace it with --force."
    )


def _is_unfinished(directory: Path, version: str | None = None) -> bool:
    """Return whether ``directory`` holds a database (of ``version``, if given) awaiting its map."""
    with suppress(DatabaseError):
        manifest = read_manifest(directory)
        return manifest.map == "unfinished" and version in (None, manifest.version)
    return False


def _read_excluded_ids(directory: Path) -> list[str]:
    """Return the exclusion list of the database in ``directory``; empty if it cannot be read."""
    with suppress(DatabaseError):
        return list(Reference(read_snapshot(directory)).excluded)
    return []


def _check_ingest_result(ingested: IngestResult, is_replacement: bool) -> None:
    """Raise InputError if no record remains, or if a replacement would omit an unreadable file."""
    if not ingested.records.ids:
        raise InputError("Every record is on the exclusion list, so nothing was changed.")
    if is_replacement and (
        unreadable := [unusable for unusable in ingested.skipped if unusable.unreadable]
    ):
        reasons = "".join(f"\n  {describe_unusable(unusable)}" for unusable in unreadable[:10])
        raise InputError(
            "Some input could not be read, so the database was not replaced. "
            f"Correct or omit it.{reasons}"
        )
