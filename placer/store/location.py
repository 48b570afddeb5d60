"""Locate the selected database and the user's cache."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from placer.errors import DatabaseError
from placer.io.outputs import StrPath
from placer.store.manifest import MANIFEST_FILE
from placer.system import get_user_id


def resolve_database_directory(db: StrPath | None = None) -> Path:
    """Return the absolute path of ``db``, else of ``$PLACER_DB``, else of the user's database."""
    path = _get_explicit_path(db)
    if path is None:
        return platformdirs.user_data_path("placer", appauthor=False) / "db"
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises on ~unknown)


def is_starter_selected(db: StrPath | None) -> bool:
    """Return whether neither ``db`` nor ``$PLACER_DB`` is set, and the user has no database."""
    return (
        _get_explicit_path(db) is None
        and not (resolve_database_directory() / MANIFEST_FILE).exists()
    )


def get_cache_directory() -> Path:
    """Create and return the user's cache or, if read-only, a private temporary directory."""
    directory = platformdirs.user_cache_path("placer", appauthor=False)
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    with suppress(OSError):
        fallback = Path(tempfile.gettempdir(), f"placer-{get_user_id()}")
        fallback.mkdir(0o700, exist_ok=True)
        status = fallback.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == get_user_id():
            return fallback
    raise DatabaseError(
        f"Cannot write to {directory} or to a temporary directory. "
        "Set $XDG_CACHE_HOME to a writable directory."
    )


def _get_explicit_path(db: StrPath | None) -> StrPath | None:
    return (os.environ.get("PLACER_DB") or None) if db is None else db
