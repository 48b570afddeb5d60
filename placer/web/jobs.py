"""Run analyses on worker threads, with progress, cancellation and a bounded history."""

import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from enum import StrEnum, auto
from typing import override

from placer.errors import PlacerError
from placer.web.analysis import AnalysisRequest, AnalysisResult, Analyzer
from placer.web.uploads import UploadDirectory

logger = logging.getLogger(__name__)

MAX_FINISHED_JOBS = 20
"""The results of earlier jobs are discarded, which bounds the server's memory."""
_WORKER_COUNT = 3
"""A pasted barcode need not wait for a read set, but each read set takes hundreds of megabytes."""
_MAX_NOTICE_COUNT = 20


class JobState(StrEnum):
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()


class Job:
    """One analysis. Its worker thread writes the attributes, and request handlers read them."""

    def __init__(self, request: AnalysisRequest, uploads: UploadDirectory) -> None:
        self.id = secrets.token_hex(8)
        self.state = JobState.RUNNING
        self.progress: tuple[str, int, int | None] = ("Waiting for other jobs", 0, None)
        self.notices: list[str] = []
        """The library's log messages, such as the names of skipped files."""
        self.result: AnalysisResult | None = None
        self.error: str | None = None
        self.finished = threading.Event()
        """Set once the uploads are deleted and ``state`` is final."""
        self._request, self._uploads = request, uploads
        self._is_cancelled = False

    def cancel_analysis(self) -> None:
        """Delete the uploads, and stop the analysis at its next progress report."""
        self._is_cancelled = True
        self._uploads.delete_files()

    def run(self, analyzer: Analyzer) -> None:
        """Set ``result`` or ``error``, and delete the uploads."""
        notice_handler = _ThreadLogHandler(self._add_notice)
        logging.getLogger("placer").addHandler(notice_handler)
        try:
            self._report_progress("Identifying", 0, None)
            self.result = analyzer.analyze_files(self._request, self._report_progress)
        except PlacerError as error:
            self.error = self._uploads.strip_prefix(str(error))
        except Exception as error:
            if not self._is_cancelled:
                logger.error("A job failed with an internal error: %r", error, exc_info=True)
            self.error = "placer failed unexpectedly on this input. The terminal shows the error."
        finally:
            logging.getLogger("placer").removeHandler(notice_handler)
            self._uploads.delete_files()
            self.state = JobState.DONE if self.result else JobState.FAILED
            self.finished.set()

    def _report_progress(self, stage: str, done: int, total: int | None) -> None:
        if self._is_cancelled:
            raise CancelledError
        self.progress = stage, done, total

    def _add_notice(self, message: str) -> None:
        if len(self.notices) < _MAX_NOTICE_COUNT:
            self.notices.append(self._uploads.strip_prefix(message))


class _ThreadLogHandler(logging.Handler):
    """Passes to ``on_message`` the messages that are logged by the thread that created it."""

    def __init__(self, on_message: Callable[[str], None]) -> None:
        super().__init__()
        self._on_message, self._thread_id = on_message, threading.get_ident()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread_id:
            self._on_message(record.getMessage())


class JobQueue:
    """The running jobs, and the last MAX_FINISHED_JOBS finished ones. Thread-safe."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self._executor = ThreadPoolExecutor(_WORKER_COUNT, "placer-job")
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def submit_job(self, request: AnalysisRequest, uploads: UploadDirectory) -> Job:
        """Queue ``request``, and return its job, which then owns ``uploads``."""
        job = Job(request, uploads)
        with self._lock:
            finished_ids = [id for id, other in self._jobs.items() if other.finished.is_set()]
            for id in finished_ids[:-MAX_FINISHED_JOBS]:
                del self._jobs[id]
            self._jobs[job.id] = job
        self._executor.submit(job.run, self._analyzer)
        return job

    def get_job(self, id: str) -> Job | None:
        return self._jobs.get(id)

    def delete_job(self, id: str) -> None:
        """Cancel the job ``id``, if it exists, and discard its result."""
        with self._lock:
            job = self._jobs.pop(id, None)
        if job:
            job.cancel_analysis()

    def close(self) -> None:
        """Cancel every job, without waiting for the worker threads."""
        self._executor.shutdown(wait=False, cancel_futures=True)
        for id in list(self._jobs):
            self.delete_job(id)
