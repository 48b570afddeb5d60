"""Place queries on a reference in parallel, and yield the results in input order."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from placer.builder.open_database import open_reference
from placer.classify.results import Placement
from placer.classify.species import Checklist
from placer.errors import UsageError
from placer.io.identifiers import QueryLabeler
from placer.io.outputs import StrPath
from placer.io.sequences import Input, read_genomes
from placer.maps.projector import Projector
from placer.parallel import (
    MIN_ITEMS_TO_FORK,
    map_in_processes,
    map_in_threads,
    resolve_thread_count,
)
from placer.progress import Progress, ignore_progress
from placer.search.orientation import validate_strand
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import Genome, Unusable
from placer.store.reference import Reference
from placer.workflows.abundance import CountAnnotator
from placer.workflows.placement_batch import (
    BatchPlacer,
    KeyedPlacement,
    check_confidence,
    check_top,
)

_MAX_BATCH_QUERIES = 64
"""The queries of a batch share the cost of loading each stage's code, and the landmarks' images."""
_MAX_BATCH_BASES = 500_000
"""A batch has about this many bases at most, so that large genomes are spread over the workers."""
_MAX_READ_AHEAD_BASES = 250_000_000
"""The most input that is held in memory in order to count the queries."""

ChecklistSource = StrPath | Iterable[str] | None
"""The path of a checklist, or its species names."""


class _Batch(NamedTuple):
    queries: list[Genome | Unusable]
    pending_count: int
    """The queries that have been read but not placed, including these."""


def place(
    queries: Input | Iterable[Input],
    db: StrPath | Reference | None = None,
    *,
    top: int = 10,
    aligned: int | None = None,
    rank_by: str = "words",
    strand: str = "auto",
    exact: bool = False,
    min_confidence: float | None = None,
    checklist: ChecklistSource = None,
    counts: StrPath | None = None,
    per_file: bool = False,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[Placement]:
    """Yield one placement for each query, in input order, as they finish.

    ``queries`` are files, directories or genomes. One that cannot be used yields a placement whose
    status is ``failed``. ``counts`` is a table of their reads in each sample.
    With ``aligned``, only that many of the ``top`` relatives become ``neighbours``, and the others
    are named in ``unaligned_neighbours``. The other options are those of ``placer place``.
    """
    check_top(top)
    if aligned is not None and aligned < 1:
        raise UsageError(f"aligned must be at least 1, not {aligned}.")
    if rank_by not in ("words", "dssim"):
        raise UsageError(f"rank_by must be 'words' or 'dssim', not {rank_by!r}.")
    validate_strand(strand)
    check_confidence(min_confidence)
    worker_count = resolve_thread_count(threads)
    reference = open_reference(db)
    placer = BatchPlacer(
        reference,
        Projector(reference, exact),
        top,
        rank_by == "dssim",
        strand == "auto",
        min_confidence,
        open_checklist(checklist, reference),
        aligned,
    )

    def iter_placements() -> Iterator[Placement]:
        annotator = CountAnnotator(counts, reference, progress)
        validated = annotator.iter_queries(read_genomes(queries, per_file=per_file))
        items, total = (
            (validated, None) if progress is ignore_progress else _count_queries(validated)
        )
        done_count = 0
        first_labels: dict[int, str] = {}
        labeler = QueryLabeler()
        for batch in _dispatch_batches(placer, _iter_batches(items, worker_count), worker_count):
            done_count += len(batch)
            progress("Placing", done_count, total)
            for result, digest in batch:
                placement = annotator.annotate_placement(result)
                yield (
                    replace(placement, same_as=first_labels[digest])
                    if digest in first_labels
                    else placement
                )
                label = labeler(placement)
                if digest is not None:
                    first_labels.setdefault(digest, label)

    return iter_placements()


def open_checklist(species: ChecklistSource, reference: Reference) -> Checklist | None:
    """Return the checklist of ``species``, matched to the taxa of ``reference``; None for None."""
    if isinstance(species, str | os.PathLike):
        from placer.taxonomy.checklist import match_checklist

        species = match_checklist(species, reference.get_distinct_lineages()[0])
    return None if species is None else Checklist(species, reference.classifier.tree)


def _count_queries(
    items: Iterator[Genome | Unusable],
) -> tuple[Iterator[Genome | Unusable], int | None]:
    """Return an iterator over ``items``, and their number unless they are too large to buffer."""
    buffered, base_count = [], 0
    for item in items:
        buffered.append(item)
        base_count += _get_length(item)
        if base_count > _MAX_READ_AHEAD_BASES:
            return chain(buffered, items), None
    return iter(buffered), len(buffered)


def _get_length(item: Genome | Unusable) -> int:
    return len(item.sequence) if isinstance(item, Genome) else 0


def _iter_batches(items: Iterator[Genome | Unusable], worker_count: int) -> Iterator[_Batch]:
    """Yield ``items`` in batches, each a fixed fraction of those that have been read ahead.

    The last batches are therefore small, so that the ``worker_count`` workers finish together.
    """
    divisor = 2 * worker_count - 1
    pending: deque[Genome | Unusable] = deque()
    pending_bases = 0
    while True:
        while (
            len(pending) < divisor * _MAX_BATCH_QUERIES
            and pending_bases < divisor * _MAX_BATCH_BASES
            and (item := next(items, None))
        ):
            pending.append(item)
            pending_bases += _get_length(item)
        if not (pending_count := len(pending)):
            return
        queries: list[Genome | Unusable] = []
        min_remaining_bases = pending_bases - pending_bases / divisor
        while len(queries) < pending_count / divisor and pending_bases >= min_remaining_bases:
            queries.append(pending.popleft())
            pending_bases -= _get_length(queries[-1])
        yield _Batch(queries, pending_count)


def _dispatch_batches(
    placer: BatchPlacer, batches: Iterator[_Batch], worker_count: int
) -> Iterator[list[KeyedPlacement]]:
    """Yield the results of each of ``batches``, in order.

    Genomes are placed in threads. Placing a barcode holds the GIL for half of the time, so long
    runs of barcodes are placed in processes, which inherit the kernels that the first batch loads.
    """
    for index, (queries, pending_count) in enumerate(batches):
        remaining = chain([queries], (batch.queries for batch in batches))
        if max(map(_get_length, queries)) >= BARCODE_LIMIT_BASES:
            yield from map_in_threads(placer.place_batch, remaining, worker_count)
        elif index and pending_count >= MIN_ITEMS_TO_FORK:
            yield from map_in_processes(placer.place_batch, remaining, worker_count)
        else:
            yield placer.place_batch(queries)
