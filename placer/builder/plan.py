"""Decide what a write computes, and in which order, before any of that work starts."""

from dataclasses import dataclass
from enum import Enum, auto

from placer.builder.map_stage import MIN_LONG_MAP_PAIRS, count_missing_pairs
from placer.parallel import resolve_thread_count
from placer.store.manifest import MapState
from placer.store.reference import Reference

MAX_AUTOMATIC_MAP_GENOMES = 25_000
"""A larger map takes many hours and gigabytes, so it needs ``build_map`` or a Dask scheduler."""
_MAX_CONCURRENT_MAP_PAIRS = 50_000
"""Fewer distances take seconds, so they are computed while the classifier is being derived."""
_TILE_DIRECTORY = "tiles"
_REPLACEMENT_TILE_DIRECTORY = "replacement-tiles"
"""Separate from the existing database's tiles, so that updating it does not delete these."""


class Operation(Enum):
    """The kinds of write."""

    BUILD = auto()
    """Create a database, or resume its interrupted build."""
    REPLACE = auto()
    """Build over a database that must stay usable until the new one is complete."""
    BUILD_STARTER = auto()
    """Create the starter reference, which other processes must see only when complete."""
    ADD = auto()
    RESUME_ADD = auto()
    """Repeat an ``add`` whose records were committed but whose map is unfinished."""
    EDIT = auto()
    """Remove or relabel records."""
    BUILD_MAP = auto()
    """Compute the map whatever its size, and erase the data of removed records."""


class MapSchedule(Enum):
    """When the map is computed."""

    SKIP = auto()
    CONCURRENT = auto()
    """In a second thread, while the classifier's arrays are derived."""
    BEFORE_COMMIT = auto()
    """After the classifier's arrays, and before the only commit."""
    AFTER_COMMIT = auto()
    """After a first commit, so that the records can be queried in the meantime."""


@dataclass(frozen=True)
class BuildPlan:
    """The steps that turn staged records into a committed version."""

    map_schedule: MapSchedule
    map_state: MapState
    """The manifest's ``map`` value until the map is computed."""
    tile_directory: str
    """The name of the directory that checkpoints the distance tiles."""
    obsolete_tile_directories: tuple[str, ...]
    """The names of the checkpoint directories to delete after the commit."""
    compact_map: bool
    """Whether to merge the strips of the matrix, dropping removed genomes."""
    rebuild_index: bool
    """Whether to ignore the previous k-mer index, which retains the k-mers of removed records."""


def plan_build(
    operation: Operation,
    old: Reference,
    new: Reference,
    *,
    threads: int | None = None,
    scheduler: str | None = None,
) -> BuildPlan:
    """Return the plan for an ``operation`` that turns ``old`` into the staged records ``new``."""
    is_explicit = operation is Operation.BUILD_MAP
    is_size_limited = not (is_explicit or scheduler)
    schedule, map_state = MapSchedule.SKIP, new.snapshot.manifest.map
    if _is_map_required(operation, old, new):
        if not len(new.genome_rows):
            map_state = "no genomes"
        elif is_size_limited and 2 * count_missing_pairs(new) > MAX_AUTOMATIC_MAP_GENOMES**2:
            map_state = "too large"
        else:
            schedule = _choose_map_schedule(operation, new, threads, scheduler)
    if schedule is MapSchedule.AFTER_COMMIT:
        map_state = "unfinished"

    obsolete_directories: tuple[str, ...] = ()
    if not len(old):
        obsolete_directories = _TILE_DIRECTORY, _REPLACEMENT_TILE_DIRECTORY
    elif schedule is not MapSchedule.SKIP:
        obsolete_directories = (_TILE_DIRECTORY,)
    is_replacement = operation is Operation.REPLACE
    return BuildPlan(
        map_schedule=schedule,
        map_state=map_state,
        tile_directory=_REPLACEMENT_TILE_DIRECTORY if is_replacement else _TILE_DIRECTORY,
        obsolete_tile_directories=obsolete_directories,
        compact_map=is_explicit,
        rebuild_index=is_explicit and len(old.snapshot.manifest.history) > 1,
    )


def has_long_map(reference: Reference) -> bool:
    """Return whether the distances that ``reference`` lacks take about a CPU-minute or more."""
    return count_missing_pairs(reference) >= MIN_LONG_MAP_PAIRS


def _is_map_required(operation: Operation, old: Reference, new: Reference) -> bool:
    """Return whether ``operation`` should compute the map of ``new``, if its size allows."""
    is_outdated = new.snapshot.manifest.map == "unfinished"
    match operation:
        case Operation.BUILD_MAP:
            return True
        case Operation.ADD:  # Only repeating the interrupted command resumes its map.
            return is_outdated and old.snapshot.manifest.map != "unfinished"
        case Operation.EDIT:
            return is_outdated and old.map_note is None
        case _:
            return is_outdated


def _choose_map_schedule(
    operation: Operation, new: Reference, threads: int | None, scheduler: str | None
) -> MapSchedule:
    """Return when ``operation`` should compute the map of ``new``; never ``SKIP``."""
    is_incremental = operation in (Operation.ADD, Operation.RESUME_ADD, Operation.BUILD_MAP)
    if operation is Operation.BUILD or (is_incremental and has_long_map(new)):
        return MapSchedule.AFTER_COMMIT if new.map_note else MapSchedule.BEFORE_COMMIT
    is_small = count_missing_pairs(new) < _MAX_CONCURRENT_MAP_PAIRS
    if is_small and not scheduler and resolve_thread_count(threads) > 1:
        return MapSchedule.CONCURRENT
    return MapSchedule.BEFORE_COMMIT
