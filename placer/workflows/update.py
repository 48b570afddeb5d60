"""Add records to a database, remove them, correct their labels, or finish its map."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from placer.builder.change import Change, summarize_names
from placer.builder.ingest import describe_source, ensure_list, ingest_records
from placer.builder.open_database import delete_cached_index, open_records
from placer.builder.pipeline import commit_revision, find_reoriented_ids, summarize_database
from placer.builder.plan import Operation
from placer.builder.record_stage import RecordBatch, store_records
from placer.errors import DatabaseError
from placer.io.identifiers import match_ids
from placer.io.outputs import StrPath
from placer.io.python_inputs import Input, iter_inputs, select_paths
from placer.io.tables import read_ids
from placer.progress import Progress, ignore_progress
from placer.sequence.records import Genome
from placer.store.location import is_starter_selected, resolve_database_directory
from placer.store.manifest import HistoryEvent, read_manifest
from placer.store.reference import Reference
from placer.store.transaction import WriteTransaction, open_transaction
from placer.taxonomy.assign import TaxonomyPaths, update_labels
from placer.workflows.build import check_destination, validate_ledger_path


def add(
    inputs: Input | Iterable[Input],
    db: StrPath | None = None,
    *,
    taxonomy: TaxonomyPaths = None,
    per_file: bool = False,
    exclude: StrPath | None = None,
    ledger: StrPath | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Add the records in ``inputs`` to ``db``, computing only their distances; return the change.

    A stored record keeps its labels; a different sequence with its id is an error. The ids in the
    file ``exclude`` are removed, and added to the exclusion list.
    """
    items = list(iter_inputs(inputs))
    paths = select_paths(items)
    ledger = validate_ledger_path(
        ledger, [*paths, *ensure_list(taxonomy), exclude], resolve_database_directory(db)
    )
    with _open_for_update(db) as (transaction, old):
        excluded = sorted({*old.excluded, *(read_ids(exclude) if exclude else ())})
        ingested = ingest_records(
            items,
            taxonomy,
            old,
            transaction.write_temporary_array,
            excluded=excluded,
            per_file=per_file,
            progress=progress,
        )
        new, is_unfinished = ingested.records, old.snapshot.manifest.map == "unfinished"
        matches = match_ids(list(old.ids), excluded) if exclude else []
        removed_rows = [row for row, match in enumerate(matches) if match is not None]
        _check_not_emptied(old, len(removed_rows) - len(new.ids))
        has_changes = bool(new.ids or old.excluded != excluded)
        if not has_changes and not is_unfinished:
            if ledger:
                ingested.write_ledger(ledger, ())
            return replace(summarize_database(old), **ingested.get_change_fields())
        event = HistoryEvent("add", len(new.ids), describe_source(paths, taxonomy))
        revision = store_records(
            transaction,
            old,
            new,
            event=event if has_changes else None,
            removed_rows=removed_rows,
            excluded=excluded,
            threads=threads,
            progress=progress,
        )
        if ledger:
            ingested.write_ledger(ledger, find_reoriented_ids(old, revision))
        change = commit_revision(
            transaction,
            old,
            revision,
            Operation.ADD if has_changes else Operation.RESUME_ADD,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    return replace(
        change, removed=tuple(old.ids[row] for row in removed_rows), **ingested.get_change_fields()
    )


def remove(
    ids: str | Iterable[str],
    db: StrPath | None = None,
    *,
    confirm: Callable[[dict[str, str]], bool] = lambda organisms_by_id: True,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Remove the records ``ids`` from ``db``, and return the change.

    An accession may omit its version. ``confirm`` receives the organism of each matched record, by
    id, and may return False to cancel.
    """
    requested_ids = list(dict.fromkeys(map(str, ensure_list(ids))))
    with _open_for_update(db) as (transaction, old):
        matches = match_ids(requested_ids, list(old.ids))
        rows = sorted({row for row in matches if row is not None})
        _check_not_emptied(old, len(rows))
        organisms_by_id = {old.ids[row]: old.organisms[row] for row in rows}
        change = summarize_database(old)
        if organisms_by_id and confirm(organisms_by_id):
            event = HistoryEvent("remove", len(organisms_by_id), summarize_names(organisms_by_id))
            change = _commit_without_new_sequences(
                transaction, old, RecordBatch.from_genomes(), event, rows, threads, progress
            )
            change = replace(change, removed=tuple(organisms_by_id))
    absent = tuple(id for id, row in zip(requested_ids, matches, strict=True) if row is None)
    return replace(change, absent=absent)


def relabel(
    taxonomy: TaxonomyPaths,
    db: StrPath | None = None,
    *,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Apply the labels in ``taxonomy`` to the matching records of ``db``; return the change."""
    with _open_for_update(db) as (transaction, old):
        labels = zip(old.ids, old.organisms, old.lineages, old.taxids, old.extras, strict=True)
        before = [
            Genome(id, b"", organism, lineage, taxid=taxid, extra=extra)
            for id, organism, lineage, taxid, extra in labels
        ]
        after = update_labels(before, taxonomy)
        rows = [row for row, genome in enumerate(before) if replace(after[row], notes=()) != genome]
        if not rows:
            return summarize_database(old)
        records = RecordBatch.from_genomes(
            [after[row] for row in rows], replaced_rows=np.array(rows)
        )
        del before, after
        event = HistoryEvent("relabel", len(rows), describe_source(ensure_list(taxonomy)))
        change = _commit_without_new_sequences(
            transaction, old, records, event, [], threads, progress
        )
    return replace(change, relabelled=tuple(records.ids))


def build_map(
    db: StrPath | None = None,
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Compute or resume the distances and the map of ``db``, whatever its size; return the change.

    This also upgrades the format and the index, and erases the data and names of removed records.
    """
    if is_starter_selected(db):
        return summarize_database(open_records())
    with _open_for_update(db) as (transaction, old):
        revision = store_records(
            transaction,
            old,
            RecordBatch.from_genomes(),
            event=None,
            compact=True,
            threads=threads,
            progress=progress,
        )
        change = commit_revision(
            transaction,
            old,
            revision,
            Operation.BUILD_MAP,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    return change if change.reverse_complemented or old.map is None else replace(change, moved=None)


def _commit_without_new_sequences(
    transaction: WriteTransaction,
    old: Reference,
    new: RecordBatch,
    event: HistoryEvent,
    removed_rows: list[int],
    threads: int | None,
    progress: Progress,
) -> Change:
    """Commit a removal or a relabelling, and update the map if ``old`` has one."""
    revision = store_records(
        transaction,
        old,
        new,
        event=event,
        removed_rows=removed_rows,
        threads=threads,
        progress=progress,
    )
    return commit_revision(
        transaction, old, revision, Operation.EDIT, threads=threads, progress=progress
    )


def _check_not_emptied(old: Reference, net_removed_count: int) -> None:
    if net_removed_count == len(old):
        raise DatabaseError(
            f"That would remove every genome. To discard the database, delete {old.path}."
        )


@contextmanager
def _open_for_update(db: StrPath | None) -> Iterator[tuple[WriteTransaction, Reference]]:
    """Lock and verify ``db``, and yield a transaction with the current version.

    An update of the starter is written to the user's database directory.
    """
    directory = resolve_database_directory(db)
    if is_starter_selected(db):
        check_destination(directory, force=False)
    else:
        read_manifest(directory)  # Fail before creating a directory or lock at a wrong path.
    with open_transaction(directory) as transaction:
        old = open_records(db)
        transaction.set_base_snapshot(old.snapshot)
        yield transaction, old
        if old.path != directory and not is_starter_selected(db):
            logging.getLogger("placer").info(
                "No user database existed, so one was created from a copy of the starter reference."
            )
        elif (
            old.path == directory
            and read_manifest(directory).scheme != old.snapshot.manifest.scheme
        ):
            delete_cached_index(old)
