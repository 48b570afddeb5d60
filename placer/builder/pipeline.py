"""Turn staged records into a committed version, by following a ``BuildPlan``."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from placer.builder.change import Change, MapMovement
from placer.builder.map_stage import store_map
from placer.builder.plan import MapSchedule, Operation, plan_build
from placer.builder.record_stage import Revision, derive_revision_arrays, store_classifier
from placer.maps.mds import AXIS_COUNT
from placer.progress import Progress, ignore_progress
from placer.store.columns import NO_INDEX
from placer.store.manifest import WORK_DIRECTORY
from placer.store.reference import Reference
from placer.store.transaction import WriteTransaction

_MAP_WIDTH = 2
"""Map coordinates range from -1 to 1."""


def commit_revision(
    transaction: WriteTransaction,
    old: Reference,
    revision: Revision,
    operation: Operation,
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Add the classifier and the map to ``revision``, commit it, and return what changed.

    ``old`` is the version that ``revision`` was staged from. ``operation`` selects the plan.
    ``scheduler`` is the address of a Dask cluster that computes the distances.
    """
    new = revision.reference
    plan = plan_build(operation, old, new, threads=threads, scheduler=scheduler)
    if plan.map_state != new.snapshot.manifest.map:
        manifest = replace(new.snapshot.manifest, map=plan.map_state)
        new = Reference(transaction.stage_version(manifest, new.arrays))
    previous_coordinates = _get_previous_coordinates(old, revision)
    add_map = partial(
        store_map,
        transaction,
        previous_coordinates=previous_coordinates,
        tile_directory=plan.tile_directory,
        compact=plan.compact_map,
        threads=threads,
        scheduler=scheduler,
    )

    with ThreadPoolExecutor(1) as pool:
        is_concurrent = plan.map_schedule is MapSchedule.CONCURRENT
        map_future = pool.submit(add_map, new) if is_concurrent else None
        classifier_arrays = derive_revision_arrays(
            transaction,
            old,
            revision,
            from_scratch=plan.rebuild_index,
            threads=threads,
            progress=progress,
        )
    if map_future:
        new = map_future.result()
    new = store_classifier(transaction, new, classifier_arrays)
    del classifier_arrays  # The first commit can then release them before the map is computed.
    if plan.map_schedule is MapSchedule.AFTER_COMMIT:
        progress("Saving", 0, None)
        new = Reference(transaction.commit())
        logging.getLogger("placer").info(
            "%s can place queries now. Its map comes next, and may be interrupted: "
            "'placer build-map' resumes it.",
            transaction.directory,
        )
    if plan.map_schedule in (MapSchedule.BEFORE_COMMIT, MapSchedule.AFTER_COMMIT):
        new = add_map(new, progress=progress)
    progress("Saving", 0, None)
    transaction.commit()

    for name in plan.obsolete_tile_directories:
        shutil.rmtree(transaction.directory / WORK_DIRECTORY / name, ignore_errors=True)
    is_map_skipped = plan.map_schedule is MapSchedule.SKIP
    return replace(
        summarize_database(new),
        changed=True,
        reverse_complemented=find_reoriented_ids(old, revision),
        moved=None if is_map_skipped else _measure_map_movement(previous_coordinates, new),
    )


def _get_previous_coordinates(old: Reference, revision: Revision) -> NDArray[np.float64] | None:
    """Return the coordinates on the map of ``old``, or None if it has no map.

    The shape is (genomes of ``revision``, AXIS_COUNT), with NaN for new genomes.
    """
    if old.map is None:
        return None
    coordinates = np.full((len(old) + 1, AXIS_COUNT), np.nan)  # NO_INDEX selects the extra row.
    coordinates[old.mapped] = old.map.coordinates
    return coordinates[revision.previous_rows[revision.reference.genome_rows]]


def _measure_map_movement(
    previous_coordinates: NDArray[np.float64] | None, new: Reference
) -> MapMovement | None:
    """Return the displacement from ``previous_coordinates``, or None if no genome had any."""
    if previous_coordinates is None or new.map is None or np.isnan(previous_coordinates).all():
        return None
    displacements = np.linalg.norm(new.map.coordinates - previous_coordinates, axis=1) / _MAP_WIDTH
    return MapMovement(float(np.nanmedian(displacements)), float(np.nanmax(displacements)))


def find_reoriented_ids(old: Reference, revision: Revision) -> tuple[str, ...]:
    """Return the ids of reverse-complemented new genomes, and of old ones that changed strand."""
    new, previous_rows = revision.reference, revision.previous_rows
    was_reverse = np.append(old.flipped, False)[previous_rows]
    was_reverse[previous_rows == NO_INDEX] = False
    return tuple(new.ids[row] for row in np.flatnonzero(new.flipped != was_reverse).tolist())


def summarize_database(reference: Reference) -> Change:
    """Return a ``Change`` that describes ``reference`` and lists no modification."""
    return Change(
        reference.path,
        reference.version,
        genomes=len(reference),
        barcodes=len(reference) - len(reference.genome_rows),
        map_note=reference.map_note,
    )
