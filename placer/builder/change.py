"""The result of building or updating a database."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from placer.sequence.records import Unusable


class MapMovement(NamedTuple):
    """The displacement of the retained genomes, as fractions of the map's width."""

    median: float
    largest: float


@dataclass(frozen=True)
class Change:
    """The state of a database after a write, and the ids of the affected records."""

    path: Path
    version: str
    genomes: int
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    relabelled: tuple[str, ...] = ()
    reverse_complemented: tuple[str, ...] = ()
    """Added genomes that are reverse-complemented, and existing ones whose strand changed."""
    unlabelled: tuple[str, ...] = ()
    """Added genomes without a lineage."""
    repeated: tuple[str, ...] = ()
    """Given more than once with the same sequence, and kept once."""
    present: tuple[str, ...] = ()
    """In the input, but already in the database."""
    labelled_otherwise: tuple[str, ...] = ()
    """The ids in ``present`` whose input lineage differs; the stored lineage was kept."""
    absent: tuple[str, ...] = ()
    """Named for removal, but not in the database."""
    skipped: tuple[Unusable, ...] = ()
    notes: tuple[str, ...] = ()
    """The parser's warnings about the added records."""
    moved: MapMovement | None = None
    excluded: tuple[str, ...] = ()
    """In the input, but on the database's exclusion list."""
    barcodes: int = 0
    """How many of ``genomes`` are too short for the map."""
    map_note: str | None = None
    """A sentence that explains why there is no map, or None if there is one."""
    changed: bool = False
    """Whether anything was written."""
    bacterial: tuple[str, ...] = ()
    """Added barcodes that look like bacterial COI, but are not labelled as bacteria."""


def summarize_names(names: Iterable[str], max_count: int = 5) -> str:
    """Return the first ``max_count`` of ``names``, comma-separated, and the number omitted.

    >>> summarize_names("abcd", max_count=2)
    'a, b and 2 more'
    """
    all_names = list(names)
    suffix = f" and {len(all_names) - max_count:,} more" if len(all_names) > max_count else ""
    return ", ".join(all_names[:max_count]) + suffix
