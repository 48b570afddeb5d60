"""Record identifiers: recognize accessions, match ids, and make repeated names unique."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Protocol

MAX_ID_TOKENS = 8
"""The maximum number of leading header tokens in an id that contains spaces."""

_VERSION_SUFFIX = re.compile(r"(?<=.)\.\d{1,3}$")
ACCESSION_PATTERN = (
    r"(?:[A-Z]{2}_\d{6,9}|(?:[A-Z]{2}_)?(?:[A-Z]\d{5}|[A-Z]{2}\d{6}(?:\d\d)?|[A-Z]{4,6}\d{8,12}))"
    r"(?:\.\d{1,3})?"
)
"""Matches an INSDC or RefSeq nucleotide accession, with or without a version."""
_ACCESSION = re.compile(ACCESSION_PATTERN)
_EMBEDDED_ACCESSION = re.compile(rf"(?<![A-Za-z\d]){ACCESSION_PATTERN}(?![A-Za-z\d])")


def strip_version(id: str) -> str:
    """Return ``id`` without its version suffix.

    >>> strip_version("NC_012920.1")
    'NC_012920'
    """
    return _VERSION_SUFFIX.sub("", id)


def is_accession(id: str) -> bool:
    """Return whether ``id`` is a GenBank or RefSeq accession, with or without a version."""
    return bool(_ACCESSION.fullmatch(id))


def find_accessions(text: str) -> list[str]:
    """Return the accessions embedded in ``text``, such as ``ENA|JX454977|JX454977.1``."""
    return _EMBEDDED_ACCESSION.findall(text)


def match_ids(requested_ids: Sequence[str], known_ids: Sequence[str]) -> list[int | None]:
    """Return the first index in ``known_ids`` of each of ``requested_ids``, or None if absent.

    Ids match when they are equal. An accession without a version also matches the same accession
    with one, if there is only one such. Two versions never match, and ``bird.2`` is not ``bird``.

    >>> match_ids(["NC_012920", "NC_012920.2", "007", "bird.2"], ["7", "bird", "NC_012920.1"])
    [2, None, None, None]
    """
    if not requested_ids:
        return []
    index_by_id = dict(zip(reversed(known_ids), range(len(known_ids) - 1, -1, -1), strict=True))
    indices = [index_by_id.get(id) for id in requested_ids]
    unmatched_positions = [
        position
        for position, index in enumerate(indices)
        if index is None and is_accession(requested_ids[position])
    ]
    unversioned_ids = {
        requested_ids[position]
        for position in unmatched_positions
        if "." not in requested_ids[position]
    }
    indices_by_accession = defaultdict(list)
    for id in index_by_id if unversioned_ids else ():
        if id.rpartition(".")[0] in unversioned_ids and is_accession(id):
            indices_by_accession[strip_version(id)].append(index_by_id[id])
    for position in unmatched_positions:
        candidates = indices_by_accession.get(requested_ids[position], [])
        indices[position] = (
            candidates[0]
            if len(candidates) == 1
            else index_by_id.get(strip_version(requested_ids[position]))
        )
    return indices


def make_names_unique(names: Iterable[str], *, ignore_case: bool = False) -> list[str]:
    """Return ``names`` with ``_2``, ``_3`` and so on appended to repeats, skipping names in use.

    >>> make_names_unique(["a", "a", "a_2"])
    ['a', 'a_3', 'a_2']
    """
    make_key = str.casefold if ignore_case else str
    original_names = list(names)
    reserved_keys = {make_key(name) for name in original_names}
    counts: Counter[str] = Counter()
    unique_names = []
    for name in original_names:
        key = make_key(name)
        counts[key] += 1
        while counts[key] > 1 and f"{key}_{counts[key]}" in reserved_keys:
            counts[key] += 1
        unique_names.append(name if counts[key] == 1 else f"{name}_{counts[key]}")
    return unique_names


class LocatedQuery(Protocol):
    """A result with a query id, a source file and a 1-based record position in that file."""

    @property
    def query(self) -> str: ...
    @property
    def source(self) -> str: ...
    @property
    def position(self) -> int: ...


def make_query_labels(placements: Sequence[LocatedQuery]) -> list[str]:
    """Return a label for each of ``placements``: its id, with file and position if the id repeats.

    Directories common to those files are omitted. The organisms detected in one sample of reads
    count as one occurrence of its id.
    """
    occurrences = {
        (placement.query, placement.source, -1 if getattr(placement, "support", None) else index)
        for index, placement in enumerate(placements)
    }
    id_counts = Counter(query for query, _, _ in occurrences)
    sources = [placement.source for placement in placements if id_counts[placement.query] > 1]
    paths = [source.split(os.sep) for source in sources]  # noqa: PTH206
    common_directories = takewhile(
        lambda components: len(set(components)) == 1,
        zip(*(parts[:-1] for parts in paths), strict=False),
    )
    prefix_length = sum(len(components[0]) + 1 for components in common_directories)
    return [
        placement.query
        if id_counts[placement.query] == 1
        else f"{placement.query} ({placement.source[prefix_length:]}#{placement.position})"
        for placement in placements
    ]


class QueryLabeler:
    """Labels streamed queries by id, adding the file and position if the id occurred earlier."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, result: LocatedQuery) -> str:
        is_repeat = result.query in self._seen
        self._seen.add(result.query)
        return f"{result.query} ({result.source}#{result.position})" if is_repeat else result.query
