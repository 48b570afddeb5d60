"""Write a new version of a database atomically.

Files are written to a staging directory and synced, then moved in under names that contain their
checksum, so no file of the current version changes. Replacing the manifest commits the version.
"""

import errno
import io
import itertools
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64, xxh3_64_hexdigest

from placer.errors import DatabaseBusyError, DatabaseError
from placer.store.manifest import (
    ARRAY_DIRECTORY,
    LOCK_FILE,
    MANIFEST_FILE,
    WORK_DIRECTORY,
    ArrayEntry,
    Manifest,
)
from placer.store.snapshot import OpenFile, Snapshot, open_file, read_snapshot, view_npy_array
from placer.system import delete_file, replace_file, sync_path

ARRAY_FILE_PATTERN = f"*.{'[0-9a-f]' * 16}.npy"
_SOFT_LOCK_FILE = "placer.busy"
"""Exists during a write, on file systems that do not support locks."""
_SOFT_LOCK_TIMEOUT_SECONDS = 120
_FSYNC_THREADS = 8
"""Concurrent fsync calls share one commit of the file system's journal."""


class WriteTransaction:
    """Stages and commits the next version of the database in ``directory``."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._staging_directory = directory / WORK_DIRECTORY / "draft"
        self._committed: Snapshot | None = None
        self._file_counter = itertools.count()
        self._temporary_files: dict[int, tuple[Path, OpenFile]] = {}
        """The file of each temporary array that is alive but not yet staged, by ``id(array)``."""
        self._staged: Snapshot | None = None
        self._fsync_pool = ThreadPoolExecutor(_FSYNC_THREADS)
        self._pending_fsyncs: list[Future[None]] = []
        self._clear_staging_directory()
        self._staging_directory.mkdir(parents=True, exist_ok=True)

    def set_base_snapshot(self, previous: Snapshot) -> None:
        """Verify ``previous``, the version being updated, so that unchanged files can be reused."""
        for name in previous:
            previous.check_array(name)
        if previous.directory == self.directory:
            self._committed = previous

    def require_space(self, required_bytes: int) -> None:
        """Raise DatabaseError if the disk has less than ``required_bytes`` free."""
        free_bytes = shutil.disk_usage(self.directory).free
        if free_bytes < required_bytes:
            raise DatabaseError(
                f"The map of {self.directory} needs {required_bytes / 1e6:,.2f} MB more, "
                "but its disk has "
                f"{free_bytes / 1e6:,.2f} MB free. Nothing was lost. Free some space and try again."
            )

    def write_temporary_array(
        self, chunks: Iterable[NDArray[Any]], dtype: DTypeLike, row_shape: tuple[int, ...] = ()
    ) -> NDArray[Any]:
        """Concatenate ``chunks`` in a file, and return it as a read-only (n, *row_shape) array.

        Unless the array is staged, the file is deleted when the array is garbage-collected.
        """
        path, value_count = self._staging_directory / str(next(self._file_counter)), 0
        with path.open("wb") as stream:  # Not mmap, where a full disk raises SIGBUS.
            stream.write(_encode_npy_header((0, *row_shape), dtype))  # Padded to fit any length.
            for chunk in chunks:
                stream.write(_view_bytes(np.asarray(chunk, dtype)))
                value_count += chunk.size
            stream.seek(0)
            stream.write(_encode_npy_header((value_count // prod(row_shape), *row_shape), dtype))
        file = open_file(path)
        array = view_npy_array(file.content)
        self._temporary_files[id(array)] = path, file
        weakref.finalize(array, self._delete_temporary_file, id(array))
        return array

    def _delete_temporary_file(self, array_id: int) -> None:
        if temporary_file := self._temporary_files.pop(array_id, None):
            delete_file(temporary_file[0])

    def stage_version(self, manifest: Manifest, arrays: Mapping[str, NDArray[Any]]) -> Snapshot:
        """Stage ``manifest`` and ``arrays`` for the next commit, and return them as a snapshot.

        Only arrays that are neither staged nor committed already are written.
        """
        entries = {name: self._stage_array(name, arrays[name]) for name in sorted(arrays)}
        self._staged = Snapshot(self.directory, replace(manifest, arrays=entries), {})
        self._staged.loaded_arrays.update(arrays)
        return self._staged

    def _stage_array(self, name: str, array: NDArray[Any]) -> ArrayEntry:
        """Write ``array`` to the staging directory unless it is on disk, and return its entry."""
        for snapshot in (self._staged, self._committed):
            if snapshot is not None and snapshot.loaded_arrays.get(name) is array:
                return snapshot.manifest.arrays[name]
        if id(array) in self._temporary_files:
            path, (content, _) = self._temporary_files.pop(id(array))
            entry = ArrayEntry(len(content), xxh3_64_hexdigest(content))
        else:
            header, values = _encode_npy_header(array.shape, array.dtype), _view_bytes(array)
            checksum = xxh3_64(header)
            checksum.update(values)
            entry = ArrayEntry(len(header) + array.nbytes, checksum.hexdigest())
            if self._is_committed(name, entry):
                return entry
            with (path := self._staging_directory / str(next(self._file_counter))).open(
                "wb"
            ) as stream:
                stream.writelines([header, values])
        staged_path = self._staging_directory / entry.get_file_name(name)
        if not staged_path.exists():
            path.rename(staged_path)
            self._pending_fsyncs.append(self._fsync_pool.submit(sync_path, staged_path))
        return entry

    def _is_committed(self, name: str, entry: ArrayEntry) -> bool:
        return self._committed is not None and self._committed.manifest.arrays.get(name) == entry

    def commit(self) -> Snapshot:
        """Make the staged version current, delete unreferenced files, and return it."""
        assert self._staged is not None
        manifest, array_directory = self._staged.manifest, self.directory / ARRAY_DIRECTORY
        if self._committed is not None:
            for name, entry in self._committed.manifest.arrays.items():
                if manifest.arrays.get(name) != entry:  # It may have been copied into a new file.
                    self._committed.check_array(name, force=True)
        (self._staging_directory / MANIFEST_FILE).write_text(manifest.to_json(), encoding="utf-8")
        sync_path(self._staging_directory / MANIFEST_FILE)
        for pending_fsync in self._pending_fsyncs:
            pending_fsync.result()
        array_directory.mkdir(exist_ok=True)
        file_names = {name: entry.get_file_name(name) for name, entry in manifest.arrays.items()}
        new_names = [
            name for name in file_names if not self._is_committed(name, manifest.arrays[name])
        ]
        for name in new_names:
            _move_array_file(self._staging_directory / file_names[name], array_directory)
        sync_path(array_directory)
        sync_path(self.directory)
        replace_file(self._staging_directory / MANIFEST_FILE, self.directory / MANIFEST_FILE)
        sync_path(self.directory)
        for stale_path in set(array_directory.glob(ARRAY_FILE_PATTERN)) - {
            array_directory / file_name for file_name in file_names.values()
        }:
            with suppress(OSError):  # The next commit retries.
                delete_file(stale_path)
        self._committed = read_snapshot(self.directory)
        self._committed.mark_verified(new_names)
        return self._committed

    def close(self) -> None:
        """Delete everything that is staged but not committed."""
        self._temporary_files.clear()
        self._fsync_pool.shutdown(cancel_futures=True)
        self._clear_staging_directory()
        with suppress(OSError):  # It is not empty while it holds checkpoints.
            (self.directory / WORK_DIRECTORY).rmdir()

    def _clear_staging_directory(self) -> None:
        for path in list(self._staging_directory.glob("*")):
            with suppress(OSError):
                delete_file(path)
        shutil.rmtree(self._staging_directory, ignore_errors=True)


def _move_array_file(path: Path, directory: Path) -> None:
    """Move the staged file ``path`` into ``directory``, which may hold a file of that name.

    That file is kept if it is intact, because Windows cannot replace a file that a reader has
    mapped, and deleting it first would leave the current version incomplete.
    """
    target = directory / path.name
    if target.exists() and memoryview(open_file(target).content) == open_file(path).content:
        sync_path(target)
    else:
        delete_file(target)
        path.rename(target)


def _encode_npy_header(shape: tuple[int, ...], dtype: DTypeLike) -> bytes:
    """Return the .npy version 1.0 header for a C-ordered array of ``shape`` and ``dtype``."""
    stream, npy = io.BytesIO(), np.lib.format
    descr = npy.dtype_to_descr(np.dtype(dtype))
    npy.write_array_header_1_0(stream, {"descr": descr, "fortran_order": False, "shape": shape})
    return stream.getvalue()


def _view_bytes(array: NDArray[Any]) -> memoryview:
    return array.ravel().view(np.uint8).data


@contextmanager
def open_transaction(directory: Path, *, wait: bool = False) -> Iterator[WriteTransaction]:
    """Lock ``directory`` for writing, and yield a transaction.

    If another process holds the lock, block with ``wait``, or else raise DatabaseBusyError. Without
    ``wait``, a newly created directory is removed if nothing was written to it.
    """
    try:
        is_new = not directory.exists()
        directory.mkdir(parents=True, exist_ok=True)
        with _acquire_lock(directory, wait):
            transaction = WriteTransaction(directory)
            try:
                yield transaction
            finally:
                transaction.close()
                if (
                    is_new
                    and not wait
                    and [path.name for path in directory.iterdir()] == [LOCK_FILE]
                ):
                    shutil.rmtree(directory, ignore_errors=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the command again; it will resume."
        elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            remedy = "Pass a writable directory as --db, copying the database if needed."
        else:
            raise
        raise DatabaseError(
            f"Cannot write the database in {directory}: {error.strerror}. "
            f"Nothing was lost. {remedy}"
        ) from error


@contextmanager
def _acquire_lock(directory: Path, wait: bool) -> Iterator[None]:
    """Hold an OS file lock, which is released on process exit, or else a soft lock file."""
    busy_message = (
        f"Another placer is writing the database in {directory}. Try again when it has finished."
    )
    with ExitStack() as stack:
        try:
            try:
                stack.enter_context(filelock.FileLock(directory / LOCK_FILE, blocking=wait))
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
                busy_message += f" If none is running, delete {directory / _SOFT_LOCK_FILE}."
                stack.enter_context(
                    filelock.SoftFileLock(
                        directory / _SOFT_LOCK_FILE, timeout=_SOFT_LOCK_TIMEOUT_SECONDS * wait
                    )
                )
        except filelock.Timeout:
            raise DatabaseBusyError(busy_message) from None
        yield
