"""One version of a database's files, held open so that later writes cannot change it."""

import io
import json
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from placer.errors import DatabaseError
from placer.io.outputs import write_atomically
from placer.store.location import get_cache_directory
from placer.store.manifest import (
    ARRAY_DIRECTORY,
    Manifest,
    create_damaged_error,
    hash_json,
    read_manifest,
)
from placer.system import open_shared

if TYPE_CHECKING:
    from numpy.typing import NDArray

Buffer = bytes | mmap.mmap

_MIN_MMAP_BYTES = 1 << 18  # A mapping holds a file descriptor, so smaller files are read.
_MAX_HEADER_BYTES = 4096


class OpenFile(NamedTuple):
    content: Buffer
    stat_signature: str
    """The inode, mtime and ctime; any write, copy or move changes it."""


class Snapshot(Mapping[str, "NDArray[Any]"]):
    """The read-only arrays that one manifest names. Each is checked before its first use.

    A large file is hashed only if its stat signature changed since this user last verified it.
    """

    def __init__(self, directory: Path, manifest: Manifest, files: dict[str, OpenFile]) -> None:
        self.directory, self.manifest, self._files = directory, manifest, files
        self.loaded_arrays: dict[str, NDArray[Any]] = {}
        """The arrays returned so far, by name. A transaction recognizes them by identity."""

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.loaded_arrays:
            self.check_array(name)
            self.loaded_arrays.setdefault(name, view_npy_array(self._files[name].content))
        return self.loaded_arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.manifest.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.manifest.arrays)

    def __len__(self) -> int:
        return len(self.manifest.arrays)

    def check_array(self, name: str, *, force: bool = False) -> None:
        """Raise DatabaseDamagedError unless the file of array ``name`` matches its checksum.

        With ``force``, a large file is hashed even if it has been verified before.
        """
        entry, (content, signature) = self.manifest.arrays[name], self._files[name]
        file_name, is_large = entry.get_file_name(name), entry.size >= _MIN_MMAP_BYTES
        if (
            is_large
            and not force
            and _read_verification_cache(self.directory).get(file_name) == signature
        ):
            return
        if xxh3_64_hexdigest(content) != entry.checksum:
            raise create_damaged_error(self.directory, f"{file_name} does not match its checksum")
        if is_large:
            self.mark_verified([name])

    def verify_checksums(self) -> None:
        """Read every file now, and check it against its checksum."""
        for name in self:
            self.check_array(name, force=True)

    def mark_verified(self, names: list[str]) -> None:
        """Record in the user's cache that the arrays ``names`` match their checksums."""
        file_names = {
            name: entry.get_file_name(name) for name, entry in self.manifest.arrays.items()
        }
        cached = _read_verification_cache(self.directory)
        signatures = {
            file_name: cached[file_name] for file_name in file_names.values() if file_name in cached
        }
        signatures |= {file_names[name]: self._files[name].stat_signature for name in names}
        with suppress(OSError, DatabaseError):
            (path := _get_verification_cache_path(self.directory)).parent.mkdir(exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps(signatures))


def read_snapshot(directory: Path) -> Snapshot:
    """Open the current version of the database in ``directory``, and check its file sizes."""
    manifest = read_manifest(directory)
    while True:
        try:
            files = {
                name: _open_array_file(directory, entry.get_file_name(name), entry.size)
                for name, entry in manifest.arrays.items()
            }
            return Snapshot(directory, manifest, files)
        except FileNotFoundError as error:
            latest = read_manifest(directory)  # A writer may have just replaced this version.
            if latest == manifest:
                raise create_damaged_error(
                    directory, f"{Path(error.filename).name} is missing"
                ) from None
            manifest = latest


def open_if_valid(directory: Path) -> Snapshot | None:
    """Return the snapshot in ``directory`` with every array checked; None if missing or damaged."""
    with suppress(DatabaseError):
        snapshot = read_snapshot(directory)
        for name in snapshot:
            snapshot.check_array(name)
        return snapshot
    return None


def _open_array_file(directory: Path, file_name: str, expected_bytes: int) -> OpenFile:
    file = open_file(directory / ARRAY_DIRECTORY / file_name)
    if len(file.content) != expected_bytes:
        raise create_damaged_error(
            directory, f"{file_name} has {len(file.content):,} bytes, not {expected_bytes:,}"
        )
    return file


def open_file(path: Path) -> OpenFile:
    """Read or memory-map ``path``. The content stays valid after the file is unlinked."""
    with open_shared(path) as file:
        status = os.fstat(file.fileno())
        signature = f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
        if status.st_size < _MIN_MMAP_BYTES:
            return OpenFile(file.read(), signature)
        return OpenFile(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), signature)


def view_npy_array(content: Buffer) -> NDArray[Any]:
    """Return a zero-copy view of the array in the .npy file ``content``."""
    import numpy as np

    stream = io.BytesIO(content[:_MAX_HEADER_BYTES])
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return np.frombuffer(content, dtype, prod(shape), stream.tell()).reshape(shape)


def _get_verification_cache_path(directory: Path) -> Path:
    return get_cache_directory() / "checked" / hash_json(os.path.realpath(directory))


def _read_verification_cache(directory: Path) -> dict[str, str]:
    """Return the stat signature of each verified file of the database in ``directory``, by name."""
    with suppress(OSError, ValueError, DatabaseError):
        return dict(json.loads(_get_verification_cache_path(directory).read_bytes()))
    return {}
