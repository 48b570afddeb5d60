"""The directories of numba's compilation cache, and the checksums of their files.

numba trusts its cache files, and invalidates them only when a kernel's own source file changes.
So each module gets a directory named by the CPU type and by a hash of everything that its kernels
use, and each file gets an empty marker file named by its checksum. A file without its marker is
damaged, and is deleted before numba can read it.
"""

import atexit
import inspect
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numba
import numpy as np
import platformdirs
import xxhash
from llvmlite import binding
from numba.core.caching import InTreeCacheLocator

MAX_KERNEL_BYTES = 1 << 21
"""The free space that a directory must have: more than the largest compiled kernel needs."""
MAX_STALE_SECONDS = 30 * 24 * 3600
"""The age at which the directory of another version of a module is deleted."""
LOCK_TIMEOUT_SECONDS = 10

_TESTED_MARKER = "tested"
"""The file in a directory that has passed the test for free space, which is slow to repeat."""
_NUMBA_CONFIG: Any = numba.config
_directories: dict[str, Path | None] = {}
"""The cache directory of each module, or None if no directory is usable."""
_configuration_lock = threading.Lock()
_thread_state = threading.local()


class KernelCacheLocator(InTreeCacheLocator):
    """Gives numba the directory of a kernel's module; see NUMBA_CACHE_LOCATOR_CLASSES."""

    directory: Path

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self | None:
        """Return the locator of ``function``, or None if its module has no cache directory."""
        if not (directory := _directories.get(function.__module__)):
            return None
        locator = cls(function, source_path)
        locator.directory = directory
        return locator

    def get_cache_path(self) -> str:
        return str(self.directory)


def is_placer_module(module_name: str | None) -> bool:
    return (module_name or "").startswith("placer.")


def enable_kernel_cache(dispatcher: Any) -> None:
    """Cache the kernel ``dispatcher`` on disk, unless no directory is usable."""
    module_name = dispatcher.py_func.__module__
    if module_name not in _directories:
        _directories[module_name] = _choose_directory(module_name)
    if _directories[module_name]:
        with _configuration_lock:
            configured = _NUMBA_CONFIG.CACHE_LOCATOR_CLASSES
            _NUMBA_CONFIG.CACHE_LOCATOR_CLASSES = f"{__name__}.{KernelCacheLocator.__name__}"
            try:
                dispatcher.enable_caching()
            finally:
                _NUMBA_CONFIG.CACHE_LOCATOR_CLASSES = configured


def prepare_save(dispatcher: Any) -> None:
    """Lock the cache directory of ``dispatcher``, which numba is about to save, until finish_save.

    A kernel whose directory is read-only or full is redirected to a temporary directory.
    """
    if not dispatcher.stats.cache_path:
        return
    module_name = dispatcher.py_func.__module__
    directory = Path(dispatcher.stats.cache_path)
    if not _is_writable(directory):
        directory = _directories[module_name] = Path(tempfile.mkdtemp(prefix="placer-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        enable_kernel_cache(dispatcher)
    _thread_state.save = _lock_directory(directory)
    _thread_state.save.callback(_write_markers, directory)


def finish_save() -> None:
    """Write the checksums of the kernel that this thread has just saved, if any, and unlock."""
    if save := vars(_thread_state).pop("save", None):
        with suppress(OSError):  # a file without its marker is only compiled again
            save.close()


@contextmanager
def lock_cache(dispatcher: Any, timeout_seconds: float) -> Iterator[bool]:
    """Yield whether the cache of ``dispatcher`` is writable; if so, lock it for all modules.

    The lock only keeps processes from repeating each other's work. After ``timeout_seconds``, the
    block runs without it.
    """
    directory = Path(dispatcher.stats.cache_path)
    if directory.parent.name == dispatcher.py_func.__module__ and _is_writable(directory):
        with _lock_directory(directory.parent.parent, timeout_seconds):
            yield True
    else:
        yield False


def _choose_directory(module_name: str) -> Path | None:
    """Return the first cache directory for ``module_name`` that is or once was writable."""
    default_roots = Path(__file__).with_name("__pycache__"), platformdirs.user_cache_path("placer")
    for root in map(Path, filter(None, (_NUMBA_CONFIG.CACHE_DIR, *default_roots))):
        directory = root / f"kernels-{_hash_target()}" / module_name / hash_module(module_name)
        with suppress(OSError):
            if directory.is_dir():
                _delete_damaged_files(directory)
                if (directory / _TESTED_MARKER).exists():
                    return directory
            if _is_writable(directory):
                (directory / _TESTED_MARKER).touch()
                _delete_stale_versions(directory)
                return directory
    return None


@cache
def _hash_target() -> str:
    """Return a hash of the CPU type that code is compiled for, and of the compiler's version."""
    cpu_name = _NUMBA_CONFIG.CPU_NAME or binding.get_host_cpu_name()
    features = _NUMBA_CONFIG.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    target = cpu_name, features, _NUMBA_CONFIG.ENABLE_AVX, numba.__version__, sys.version_info[:2]
    return xxhash.xxh32_hexdigest(repr(target).encode())


@cache
def hash_module(module_name: str) -> str:
    """Return a hash of a module's source, and of the constants, kernels and types it can use."""
    digest = xxhash.xxh3_64(_read_source(module_name))
    values = [value for name, value in vars(sys.modules[module_name]).items() if name[:2] != "__"]
    for value in values:
        is_module = isinstance(value, ModuleType)
        origin = value.__name__ if is_module else getattr(value, "__module__", "")
        if isinstance(value, int | float | str | bytes | np.generic | np.ndarray):
            digest.update(pickle.dumps(value))
        elif isinstance(value, tuple):
            values += value
        elif origin != module_name and is_placer_module(origin):
            is_compiled = is_module or hasattr(value, "py_func")
            digest.update(hash_module(origin).encode() if is_compiled else _read_source(origin))
    return digest.hexdigest()


@cache
def _read_source(module_name: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module_name])).read_bytes()


def _is_writable(directory: Path) -> bool:
    """Create ``directory``, and return whether a file of MAX_KERNEL_BYTES fits in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(bytes(MAX_KERNEL_BYTES))
    except OSError:
        return False
    return True


def _lock_directory(directory: Path, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> ExitStack:
    """Return a held lock on ``directory``: numba's own index does not survive rival writers."""
    from filelock import FileLock

    stack = ExitStack()
    with suppress(OSError, NotImplementedError):  # the file system has no locks
        stack.enter_context(FileLock(directory / "lock", timeout=timeout_seconds))
    return stack


def _find_unmarked_files(directory: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each cache file in ``directory`` that lacks its marker, and that marker's path."""
    for path in directory.glob("*.nb[ic]"):
        with suppress(FileNotFoundError):  # another process is replacing it
            marker = directory / f"{xxhash.xxh3_64_hexdigest(path.read_bytes())}.checksum"
            if not marker.exists():
                yield path, marker


def _write_markers(directory: Path) -> None:
    for _, marker in _find_unmarked_files(directory):
        marker.touch()


def _delete_damaged_files(directory: Path) -> None:
    if any(_find_unmarked_files(directory)):
        with _lock_directory(directory):  # another process may be about to write the markers
            for path, _ in _find_unmarked_files(directory):
                path.unlink()


def _delete_stale_versions(directory: Path) -> None:
    """Delete the siblings of ``directory`` that were last written MAX_STALE_SECONDS ago."""
    for sibling in os.scandir(directory.parent):
        if sibling.stat().st_mtime < time.time() - MAX_STALE_SECONDS:
            shutil.rmtree(sibling, ignore_errors=True)
