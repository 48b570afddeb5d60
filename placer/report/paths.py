"""Remove directories from the paths in results, because pages are shared."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath

from placer.classify.results import Finding, Placement

_SOURCE_PATH_PATTERN = re.compile(r"(.+?(?:\.\w+|$))(?:, | \+ |$)")
"""Matches each path in a result's ``source``, where ", " and " + " join lanes and mates."""


def strip_directories[Result: (Placement, Finding)](results: Iterable[Result]) -> list[Result]:
    """Return ``results`` with each source path reduced to its shortest unique suffix."""
    batch = list(results)
    short_paths = find_unique_suffixes(
        path for result in batch for path in _SOURCE_PATH_PATTERN.findall(result.source)
    )
    return [_shorten_result(result, short_paths) for result in batch]


def find_unique_suffixes(paths: Iterable[str]) -> dict[str, str]:
    """Return, for each of ``paths``, its fewest trailing components that end no other path.

    >>> list(find_unique_suffixes(["asm/a/x.fa", "asm/b/x.fa", "asm/b/y.fa"]).values())
    ['a/x.fa', 'b/x.fa', 'y.fa']
    """
    parts_by_path = {path: PurePath(path).parts for path in paths}

    def list_suffixes(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [parts[-length:] for length in range(1, len(parts) + 1)]

    counts = Counter(
        suffix for parts in set(parts_by_path.values()) for suffix in list_suffixes(parts)
    )
    return {
        path: str(
            PurePath(*next((tail for tail in list_suffixes(parts) if counts[tail] == 1), parts))
        )
        for path, parts in parts_by_path.items()
    }


def _shorten_result[Result: (Placement, Finding)](
    result: Result, short_paths: Mapping[str, str]
) -> Result:
    """Return ``result`` with its source paths replaced from ``short_paths`` in every text field."""
    paths = _SOURCE_PATH_PATTERN.findall(result.source)

    def shorten_paths(text: str) -> str:
        for path in paths:
            text = text.replace(path, short_paths[path])
        return text

    query, source = shorten_paths(result.query), shorten_paths(result.source)
    if isinstance(result, Finding):
        evidence = shorten_paths(result.evidence)
        extra = tuple((heading, shorten_paths(cell)) for heading, cell in result.extra)
        return replace(result, query=query, source=source, evidence=evidence, extra=extra)
    verdict, notes = shorten_paths(result.verdict), tuple(map(shorten_paths, result.notes))
    return replace(result, query=query, source=source, verdict=verdict, notes=notes)
