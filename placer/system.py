"""Everything that differs between operating systems: file sharing, syncing, wildcards and CPUs.

Windows refuses to rename or delete a file while it is open, unless every opener allowed that, and
refuses to replace or delete a memory-mapped file in the usual way even then.
"""

import errno
import glob
import math
import os
import secrets
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

IS_WINDOWS = sys.platform == "win32"

_REPLACE_TIMEOUT_SECONDS = 3
"""How long to wait for a reader or a virus scanner to close a file that is being replaced."""
_FILE_SHARE_ALL = 0x7


def open_shared(path: Path) -> BinaryIO:
    """Open ``path`` for reading, without stopping another process from renaming or deleting it."""
    if sys.platform != "win32":
        return path.open("rb")
    import _winapi
    import msvcrt

    try:
        handle = _winapi.CreateFile(
            str(path), _winapi.GENERIC_READ, _FILE_SHARE_ALL, 0, _winapi.OPEN_EXISTING, 0, 0
        )
    except OSError as error:
        error.filename = str(path)
        raise
    return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")


def delete_file(path: Path) -> None:
    """Delete ``path`` if it exists. Mappings made through ``open_shared`` stay valid."""
    with suppress(FileNotFoundError):
        if sys.platform == "win32":
            # The name stays taken until the last reader exits, so it is freed by renaming.
            renamed = path.with_name(f".deleted-{secrets.token_hex(8)}")
            os.close(os.open(path.rename(renamed), os.O_RDONLY | os.O_TEMPORARY))
        else:
            path.unlink()


def replace_file(source: Path, target: Path) -> None:
    """Rename ``source`` to ``target`` atomically; on Windows, retry while ``target`` is open."""
    deadline = time.monotonic() + _REPLACE_TIMEOUT_SECONDS
    while IS_WINDOWS and time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.02)
    source.replace(target)


def sync_path(path: Path) -> None:
    """Flush the file or directory ``path`` to disk. Windows cannot do so for a directory."""
    if IS_WINDOWS and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if IS_WINDOWS else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a directory.
            raise
    finally:
        os.close(descriptor)


def copy_permissions(status: os.stat_result, path: Path) -> None:
    """Give ``path`` the owner, group and mode in ``status``, as far as this user may."""
    if sys.platform != "win32":
        for owner in (-1, status.st_uid):  # Only root may change the owner.
            with suppress(OSError):
                os.chown(path, owner, status.st_gid)
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)


def get_user_id() -> int:
    """Return the ``st_uid`` of this user's files, which on Windows is always 0."""
    return 0 if sys.platform == "win32" else os.getuid()


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Return ``arguments`` with each ``*`` or ``?`` pattern replaced by its sorted matches.

    POSIX shells do this themselves, but those of Windows do not. A pattern without a match stays.
    """
    expanded = []
    for argument in arguments:
        pattern = argument.replace("[", "[[]")
        is_pattern = "*" in argument or "?" in argument
        expanded += (is_pattern and sorted(glob.glob(pattern))) or [argument]  # noqa: PTH207
    return expanded


def count_usable_cpus(root: Path = Path("/")) -> int:
    """Return the number of CPUs in this process's affinity mask, limited by its cgroup quotas.

    ``root`` is the directory that holds ``proc`` and ``sys``.
    """
    limits: list[float] = [os.process_cpu_count() or 1]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text("utf-8", "replace").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(name).relative_to("/")
                mount = root / "sys/fs/cgroup" / controllers
                limits += [_read_cpu_quota(mount / path) for path in (group, *group.parents)]
    return math.ceil(min(limits))


def _read_cpu_quota(directory: Path) -> float:
    """Return the quota in CPUs of the cgroup (v2 or v1) at ``directory``; infinity without one."""
    for file_names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # v2 writes "max" for no quota, and v1 writes -1.
            text = " ".join((directory / name).read_text("ascii") for name in file_names)
            quota, period = map(int, text.split())
            if quota > 0:
                return quota / period
    return math.inf
