"""Compile the kernels of a job in parallel processes, when the first of them is not in the cache.

numba compiles one function at a time in a process, and only when it is called. The workers instead
compile the recorded signatures into the cache, from which the calling process then loads them.
"""

import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from threading import Event
from typing import Any

from placer.native.signatures import (
    Signatures,
    decode_type,
    encode_type,
    get_qualified_name,
    read_signatures,
)
from placer.parallel import exit_with_parent, resolve_thread_count
from placer.progress import Progress

MAX_WORKER_COUNT = 8
"""Each worker takes about 400 MB, and more of them would wait for the largest module."""
_LOCK_TIMEOUT_SECONDS = 300
"""How long to wait for another process that is filling the same cache."""
_POLL_SECONDS = 0.5

interrupted = Event()
"""Set at Ctrl-C to stop the workers, since only the main thread receives KeyboardInterrupt."""


@dataclass(frozen=True)
class _Request:
    jobs: tuple[str, ...]
    threads: int | None
    open_progress: Callable[[], AbstractContextManager[Progress]]


_pending_request: _Request | None = None


@contextmanager
def precompile_on_cache_miss(
    jobs: tuple[str, ...],
    threads: int | None,
    open_progress: Callable[[], AbstractContextManager[Progress]],
) -> Iterator[None]:
    """Within the block, compile all kernels of the sample ``jobs`` once one of them is missing.

    That uses ``threads`` processes (None for all CPUs), and reports to ``open_progress()``. The
    workers import ``__main__``, so only the command line may request them.
    """
    global _pending_request
    _pending_request = _Request(jobs, threads, open_progress)
    try:
        yield
    finally:
        _pending_request = None


def handle_cache_miss(dispatcher: Any, argument_types: tuple[Any, ...]) -> None:
    """Serve the pending request if it includes the kernel that numba is about to compile."""
    global _pending_request
    if not (request := _pending_request) or not dispatcher.stats.cache_path:
        return
    from multiprocessing import parent_process

    from placer.native.cache import lock_cache

    signatures = read_signatures(request.jobs)
    kernel_signatures = signatures.get(get_qualified_name(dispatcher.py_func), [])
    missed_signature = [encode_type(argument_type) for argument_type in argument_types]
    if missed_signature not in kernel_signatures or parent_process():
        return
    _pending_request = None
    kernel_signatures.remove(missed_signature)
    with lock_cache(dispatcher, _LOCK_TIMEOUT_SECONDS) as is_writable:
        if is_writable:
            with request.open_progress() as progress:
                _compile_modules(signatures, request.threads, progress)


def _compile_modules(signatures: Signatures, threads: int | None, progress: Progress) -> None:
    """Compile ``signatures`` by module, since the kernels of one module share their callees."""
    from concurrent.futures import ProcessPoolExecutor, wait
    from multiprocessing import get_context

    modules: dict[str, Signatures] = {}
    for name, kernel_signatures in signatures.items():
        modules.setdefault(name.partition(":")[0], {})[name] = kernel_signatures
    worker_count = min(resolve_thread_count(threads), MAX_WORKER_COUNT)
    progress("Compiling", 0, len(modules))
    # Whatever the workers fail to compile, this process compiles when it is called.
    with suppress(OSError, NotImplementedError):
        pool = ProcessPoolExecutor(
            worker_count, get_context("spawn"), _initialize_worker, (gc.get_threshold()[0],)
        )
        try:
            pending = {pool.submit(_compile_kernels, kernels) for kernels in modules.values()}
            while pending and not interrupted.is_set():
                pending = wait(pending, _POLL_SECONDS).not_done
                progress("Compiling", len(modules) - len(pending), len(modules))
            if not pending:
                pool.shutdown()
        finally:
            pool.terminate_workers()


def _initialize_worker(gc_threshold: int) -> None:
    """Set a worker's ``gc_threshold``, and end it silently at Ctrl-C or with its parent."""
    gc.set_threshold(gc_threshold)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    exit_with_parent()


def _compile_kernels(signatures: Signatures) -> None:
    for name, kernel_signatures in signatures.items():
        for signature in kernel_signatures:
            with suppress(Exception):  # The recorded signature is outdated.
                resolve_name(name).dispatcher.compile(tuple(map(decode_type, signature)))
