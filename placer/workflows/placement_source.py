"""Pair placements with the reference that produced them."""

from collections.abc import Iterable

from placer.builder.open_database import open_reference
from placer.classify.results import Placement
from placer.errors import UsageError
from placer.io.outputs import StrPath, check_outputs
from placer.store.reference import Reference


def open_matching_reference(
    db: StrPath | Reference | None, placements: Iterable[Placement] = ()
) -> Reference:
    """Return ``db`` opened. Raise UsageError if one of ``placements`` is from another version.

    Placements identify their neighbours by row, and rows change between versions.
    """
    reference = open_reference(db)
    for placement in placements:
        if placement.database != reference.version:
            raise UsageError(
                f"{placement.query} was placed on database version {placement.database}, but "
                f"{reference.path} is version {reference.version}. Place it on this one again."
            )
    return reference


def check_sources_not_overwritten(
    path: StrPath, placements: Iterable[Placement], *other_inputs: StrPath
) -> None:
    """Raise UsageError if ``path`` is the source of a placement or one of ``other_inputs``."""
    check_outputs([path], [*{placement.source for placement in placements}, *other_inputs])
