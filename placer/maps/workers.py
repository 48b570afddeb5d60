"""Local threads and a Dask cluster behind one interface."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from placer.errors import NetworkError, UsageError
from placer.parallel import resolve_thread_count

BlockLoader = Callable[[int], Any]

CONNECT_TIMEOUT_SECONDS = 10


class Workers(NamedTuple):
    pool: Executor
    get_block_handle: BlockLoader
    """Returns the block with a given index, in the form that ``pool.submit`` accepts."""
    count_slots: Callable[[], int]
    """Returns the number of tasks that can currently run at once."""


def start_workers(
    load_block: BlockLoader, threads: int | None, scheduler: str | None
) -> AbstractContextManager[Workers]:
    """Return a context manager for the Dask cluster at ``scheduler``, or else for ``threads`` local
    threads.
    """
    return (
        _start_threads(load_block, resolve_thread_count(threads))
        if scheduler is None
        else _connect_cluster(load_block, scheduler)
    )


@contextmanager
def _start_threads(load_block: BlockLoader, count: int) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(pool, load_block, lambda: count)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _connect_cluster(load_block: BlockLoader, scheduler: str) -> Iterator[Workers]:
    try:
        import dask
        import distributed
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask. In placer's source directory, run: pip install '.[cluster]'"
        ) from None
    try:
        client = distributed.Client(
            scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise NetworkError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check that it is running."
        ) from error

    @cache
    def get_block_handle(block: int) -> Any:
        # As a task, unlike scattered data, a block is sent once and outlives any worker.
        return client.submit(np.asarray, load_block(block), pure=False)

    def count_slots() -> int:
        return max(sum(client.nthreads().values()), 1)

    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        if not client.nthreads():
            logging.getLogger("placer").info("Waiting for a worker to join %s.", scheduler)
        try:
            yield Workers(client.get_executor(pure=False), get_block_handle, count_slots)
        except (
            CancelledError,
            OSError,
            ImportError,
            RuntimeError,  # The scheduler could not unpickle a task.
            distributed.KilledWorker,
        ) as error:
            cause = f"{type(error).__name__}: {str(error).partition('. ')[0]}"
            raise NetworkError(
                f"The cluster at {scheduler} failed ({cause}). Check that it is running, and that "
                "placer is installed on the scheduler and on every worker. Then run the command "
                "again; it will resume."
            ) from error
