"""Ordered parallel maps, over threads (kernels release the GIL) or processes."""

import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import batched, chain, islice
from threading import Thread
from typing import Any

from placer.errors import UsageError
from placer.system import count_usable_cpus

MIN_ITEMS_TO_FORK = 100
"""Fewer barcodes are handled sooner in this process than by starting worker processes."""
_ITEMS_PER_MESSAGE = 64
"""Items that are sent to a worker process together, to share the cost of a round trip."""


def resolve_thread_count(threads: int | None) -> int:
    """Return ``threads``, or if it is None the number of CPUs that this process may use."""
    if threads is None:
        return count_usable_cpus()
    if threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}.")
    return threads


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int | None
) -> Iterator[R]:
    """Yield ``function(item)`` for each of ``items`` in order, computed on ``threads`` threads.

    Only two items per thread are read ahead of the consumer.
    """
    worker_count = resolve_thread_count(threads)
    return _map_in_order(ThreadPoolExecutor(worker_count), function, items, worker_count)


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int | None
) -> Iterator[R]:
    """Like ``map_in_threads``, but in forked processes, for a ``function`` that holds the GIL.

    Items and results must be picklable. Forking is safe only on Linux and while no other thread
    runs, so threads are used otherwise.
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    worker_count = resolve_thread_count(threads)
    if worker_count == 1:
        return map(function, items)
    has_threads = len(sys._current_frames()) > 1  # threading.active_count misses foreign threads
    if sys.platform != "linux" or has_threads or multiprocessing.current_process().daemon:
        return map_in_threads(function, items, worker_count)
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("fork"), _initialize_worker, (function,)
    )
    return _map_in_order(pool, _call_worker_function, items, worker_count)


def map_in_process_batches[T, R](
    function: Callable[[Sequence[T]], list[R]], items: Iterable[T], threads: int | None
) -> Iterator[R]:
    """Yield the result of each of ``items``, from a ``function`` that takes a batch of them.

    This is ``map_in_processes`` for items that each take a few milliseconds. The first
    MIN_ITEMS_TO_FORK run in this process, so that the workers inherit loaded kernels.
    """
    remaining = iter(items)
    yield from function(list(islice(remaining, MIN_ITEMS_TO_FORK)))
    batches = batched(remaining, _ITEMS_PER_MESSAGE, strict=False)
    yield from chain.from_iterable(map_in_processes(function, batches, threads))


def _map_in_order[T, R](
    pool: Executor, function: Callable[[T], R], items: Iterable[T], worker_count: int
) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


_worker_functions: list[Callable[[Any], Any]] = []


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    """Register ``function`` in a forked worker, which ignores SIGINT and exits with its parent."""
    _worker_functions.append(function)
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent()


def exit_with_parent() -> None:
    """Start a thread that ends this worker process as soon as its parent has ended."""
    from multiprocessing import parent_process

    def wait_and_exit() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    Thread(target=wait_and_exit, daemon=True).start()


def _call_worker_function(item: Any) -> Any:
    return _worker_functions[-1](item)
