"""The progress callback of long-running functions. Notices go to the ``placer`` logger."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the stage's name, the number of units done, and the total (None if unknown)."""


def ignore_progress(stage: str, done: int, total: int | None) -> None:
    """The default progress callback, which does nothing."""
