"""Erase the names that could identify removed records from a database's history."""

from collections.abc import Sequence
from dataclasses import replace

from placer.store.manifest import STARTER_SOURCE, HistoryEvent

REFSEQ_SOURCE = "the NCBI RefSeq mitochondrion release"
ERASED_SOURCE = "(erased)"
_COUNT_SIGNS = {"build": 1, "add": 1, "remove": -1}


def erase_removed_names(history: Sequence[HistoryEvent], record_count: int) -> list[HistoryEvent]:
    """Return ``history`` without the ids and file names of the events up to the last removal.

    The history does not say which file supplied a removed record, so only the names of the starter
    and of RefSeq are kept. ``record_count`` is the size of the database. If the events imply
    another size, an exclusion list removed records at an unknown event, and every name is erased.
    """
    logged_count = sum(_COUNT_SIGNS.get(event.action, 0) * event.record_count for event in history)
    removals = [index for index, event in enumerate(history) if event.action == "remove"]
    end = max(removals, default=-1) + 1 if logged_count == record_count else len(history)
    return [
        replace(event, source=ERASED_SOURCE)
        if index < end and not event.source.startswith((STARTER_SOURCE, REFSEQ_SOURCE))
        else event
        for index, event in enumerate(history)
    ]
