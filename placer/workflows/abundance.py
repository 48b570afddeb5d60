"""Join read counts to the queries of ``place``, and flag the PCR chimeras among them."""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from placer.classify.pipeline import validate_query
from placer.classify.results import Placement, UnplacedReason
from placer.errors import InputError
from placer.io.count_tables import parse_header_counts, read_count_table, strip_annotations
from placer.io.files import format_path, strip_format_suffix
from placer.io.outputs import StrPath
from placer.io.tables import format_examples
from placer.progress import Progress
from placer.sequence.annotations import Flag
from placer.sequence.counts import SampleCounts
from placer.sequence.records import Genome, MissingData, Unusable
from placer.store.reference import Reference
from placer.workflows.amplicon_messages import (
    format_reference_chimera_verdict,
    format_table_chimera_verdict,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

logger = logging.getLogger(__name__)

Query = Genome | Unusable


class _Annotation(NamedTuple):
    """What is known about a query before it is classified."""

    counts: SampleCounts | None
    missing_data: MissingData | None
    chimera_verdict: str | None = None


@dataclass(frozen=True)
class CountAnnotator:
    """Removes the counts from a stream of queries, and adds them to their placements."""

    counts_path: StrPath | None
    reference: Reference
    progress: Progress
    pending: deque[_Annotation] = field(default_factory=deque)

    def iter_queries(self, queries: Iterable[Query]) -> Iterator[Query]:
        """Yield ``queries`` validated and without counts, then the features that have no query.

        Queries are streamed until one has counts. The rest are read at once, as one study.
        """
        remaining = map(_validate_with_counts, queries)
        for query in remaining:
            if self.counts_path is None and query.counts is None:
                self.pending.append(_Annotation(None, _get_missing_data(query)))
                yield query
                continue
            study = [query, *remaining]
            if self.counts_path is not None:
                study = _join_counts(study, self.counts_path)
            yield from self._iter_study(study)

    def annotate_placement(self, placement: Placement) -> Placement:
        """Return ``placement``, the result of the next query, with its counts and chimera flag."""
        counts, missing_data, chimera_verdict = self.pending.popleft()
        if counts is not None or missing_data:
            placement = replace(placement, counts=counts, missing_data=missing_data)
        if counts is None or placement.identical_to:  # a sequence in the reference is real
            return placement
        verdict = chimera_verdict or self._check_reference_parents(placement)
        return flag_chimera(placement, verdict) if verdict else placement

    def _check_reference_parents(self, placement: Placement) -> str | None:
        """Return the verdict on ``placement`` if it joins two references, and otherwise None."""
        from placer.workflows.reference_chimeras import find_reference_parents

        reference = self.reference
        if not (parents := find_reference_parents(placement, reference)):
            return None
        left, right = (
            f"{reference.ids[row]} {reference.organisms[row]}".strip() for row in parents[:2]
        )
        if placement.strand == "-":
            return format_reference_chimera_verdict(
                right, left, placement.length - parents.breakpoint
            )
        return format_reference_chimera_verdict(left, right, parents.breakpoint)

    def _iter_study(self, queries: list[Query]) -> Iterator[Query]:
        """Yield ``queries`` without counts, and queue an annotation for each."""
        from placer.classify.table_chimeras import find_table_chimeras

        rows = align_samples([resolve_counts(query) for query in queries])
        sequences = [query.sequence if isinstance(query, Genome) else b"" for query in queries]
        chimeras = find_table_chimeras(sequences, stack_counts(rows), self.progress)
        for index, (query, counts) in enumerate(zip(queries, rows, strict=True)):
            verdict = None
            if chimera := chimeras.get(index):
                parents, sample_index = chimera
                verdict = format_table_chimera_verdict(
                    strip_annotations(queries[parents.left].id),
                    strip_annotations(queries[parents.right].id),
                    parents.breakpoint,
                    counts.sample_names[sample_index],
                )
            self.pending.append(_Annotation(counts, _get_missing_data(query), verdict))
            yield replace(query, counts=None)


def flag_chimera(placement: Placement, verdict: str) -> Placement:
    """Return ``placement`` as an unplaced PCR chimera with ``verdict``, keeping its neighbours."""
    return replace(
        placement,
        status="unplaced",
        verdict=verdict,
        unplaced_reason=UnplacedReason.PCR_CHIMERA,
        flags=tuple(dict.fromkeys((*placement.flags, Flag.CHIMERA))),
        lineage=(),
        uncalled=(),
        matches=(),
        next_species=None,
        novel=None,
        haplotype=None,
        map=None,
    )


def get_sample_name(source: str) -> str:
    """Return the name of the sample whose sequences are in the file ``source``."""
    return strip_format_suffix(PurePath(source).name) or "sample"


def resolve_counts(query: Query | Placement) -> SampleCounts:
    """Return the counts of ``query``. Without any, it is one read of its file's sample."""
    if query.counts is not None:
        return query.counts
    is_sequence = isinstance(query, Genome) or query.missing_data is not MissingData.EMPTY_FILE
    if is_sequence and isinstance(query, Unusable) and query.unreadable:
        return SampleCounts.from_dense("", (), [])
    return SampleCounts.from_dense("", (get_sample_name(query.source),), [int(is_sequence)])


def align_samples(rows: Sequence[SampleCounts]) -> list[SampleCounts]:
    """Return ``rows`` with one shared ``sample_names``: all their samples, in order."""
    distinct = {id(row.sample_names): row.sample_names for row in rows}
    if len(distinct) <= 1:
        return list(rows)
    names = tuple(dict.fromkeys(chain.from_iterable(distinct.values())))
    index_by_name = {name: index for index, name in enumerate(names)}
    aligned = []
    for row in rows:
        indices = np.array([index_by_name[name] for name in row], np.int32)
        order = indices.argsort()
        aligned.append(SampleCounts(row.feature_id, names, indices[order], row.read_counts[order]))
    return aligned


def stack_counts(rows: Sequence[SampleCounts]) -> csr_array:
    """Return the matrix of the non-empty list ``rows``, which share their ``sample_names``."""
    from scipy.sparse import csr_array

    cells = (
        np.concatenate([row.read_counts for row in rows]),
        np.concatenate([row.sample_indices for row in rows], dtype=np.int32),
        np.cumsum([0, *map(len, rows)], dtype=np.int32),
    )
    return csr_array(cells, shape=(len(rows), len(rows[0].sample_names)))


def _get_missing_data(query: Query) -> MissingData | None:
    return query.missing_data if isinstance(query, Unusable) else None


def _validate_with_counts(query: Query) -> Query:
    """Return ``query`` validated, with its table's counts or else those in its FASTA header."""
    header = (isinstance(query, Genome) and query.header) or query.id
    counts, validated = query.counts, validate_query(query)
    if counts is None and ("=" in header or "{" in header):
        counts = parse_header_counts(query.id, header, get_sample_name(query.source))
    if isinstance(query, Genome) and isinstance(validated, Unusable):
        return replace(validated, counts=counts, missing_data=MissingData.TOO_SHORT)
    return validated if counts is None else replace(validated, counts=counts)


def _list_keys(query: Query) -> list[str]:
    """Return the ids that ``query`` can have in a count table, the most specific first."""
    keys = [strip_annotations(query.id)]
    if isinstance(query, Genome):
        digest = hashlib.md5(query.sequence, usedforsecurity=False).hexdigest()  # QIIME 2's id
        keys = [query.sequence.decode(), digest, query.header, *keys]
    return list(filter(None, keys))


def _join_counts(queries: list[Query], path: StrPath) -> list[Query]:
    """Return ``queries`` with the counts in ``path``, then the features that match no query.

    Each row of the table is counted once. Raise InputError if no row matches.
    """
    for query in queries:
        if isinstance(query, Unusable) and query.unreadable and not query.missing_data:
            raise InputError(query.reason)
    source, keys_by_query = format_path(path), list(map(_list_keys, queries))
    matrix = read_count_table(path, set(chain.from_iterable(keys_by_query)))
    indices_by_key: dict[str, list[int]] = {}
    for index, keys in enumerate(keys_by_query):
        for key in keys:
            indices_by_key.setdefault(key, []).append(index)
    rows_by_query: list[list[int]] = [[] for _ in queries]
    unmatched_rows: list[int] = []
    for row, id in enumerate(map(strip_annotations, matrix.feature_ids)):
        by_id = indices_by_key.get(id, [])
        by_sequence = indices_by_key.get(matrix.sequences[row].upper(), [])
        candidates = [index for index in by_id if index in by_sequence] or by_sequence or by_id
        if len({getattr(queries[index], "sequence", b"") for index in candidates}) > 1:
            raise InputError(
                f"{source} has counts for {id[:60]!r}, which is the id of {len(candidates)} "
                "different sequences. Give each sequence its own id."
            )
        (rows_by_query[candidates[0]] if candidates else unmatched_rows).append(row)
    unmatched_ids = [matrix.feature_ids[row] for row in unmatched_rows]
    if not any(rows_by_query):
        raise InputError(
            f"No feature of {source} ({format_examples(unmatched_ids)}) has the id or sequence "
            f"of a query ({format_examples([query.id for query in queries])}). Check both files."
        )
    if unmatched_ids:
        logger.warning(
            f"{len(unmatched_ids):,} feature(s) of {source} have no sequence, so their reads are "
            f"unassigned: {format_examples(unmatched_ids)}."
        )
    if uncounted_ids := [q.id for q, rows in zip(queries, rows_by_query, strict=True) if not rows]:
        logger.warning(
            f"{len(uncounted_ids):,} sequence(s) have no row in {source}, so they have 0 reads: "
            f"{format_examples(uncounted_ids)}."
        )

    def sum_rows(rows: list[int]) -> SampleCounts:
        if len(rows) == 1:
            return matrix.get_row(rows[0])
        feature_id = matrix.feature_ids[rows[0]] if rows else ""
        totals = matrix.counts[rows].sum(axis=0) if rows else []
        return SampleCounts.from_dense(feature_id, matrix.sample_names, totals)

    joined = [
        replace(query, counts=sum_rows(rows))
        for query, rows in zip(queries, rows_by_query, strict=True)
    ]
    reason = f"{source} has counts for it, but no query has its id."
    return joined + [
        Unusable(
            id,
            reason,
            source,
            row + 1,
            counts=matrix.get_row(row),
            missing_data=MissingData.NO_SEQUENCE,
        )
        for id, row in zip(unmatched_ids, unmatched_rows, strict=True)
    ]
