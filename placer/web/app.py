"""The routes of ``placer serve``. Each URL starts with the access token."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from placer import __version__
from placer.builder.starter import get_packaged_path
from placer.report import wording
from placer.store.reference import Reference
from placer.web.analysis import AnalysisRequest, Analyzer, Command
from placer.web.jobs import MAX_FINISHED_JOBS, Job, JobQueue
from placer.web.security import AccessControlMiddleware
from placer.web.uploads import UploadDirectory

MAX_UPLOAD_FILE_COUNT = 2_000
"""Fits the forward and reverse traces of two 384-well plates."""
_LONG_POLL_SECONDS = 0.4
"""A status request waits this long for its job to finish."""
_EXAMPLE_PATH = get_packaged_path("examples/known_species.fasta")


def create_app(
    reference: Reference, token: str, max_upload_bytes: int, threads: int | None = None
) -> Starlette:
    """Return the application for ``reference``, served under the path ``/token/``.

    ``max_upload_bytes`` limits the body of a request, and ``threads`` applies to each job.
    """
    site = _Site(reference, max_upload_bytes, threads)
    routes = [
        Route("/", site.get_page),
        Route("/example.fasta", site.get_example),
        Route("/jobs", site.create_job, methods=["POST"]),
        Route("/jobs/{id}", site.get_status),
        Route("/jobs/{id}", site.delete_job, methods=["DELETE"]),
        Route("/jobs/{id}/placer.{suffix}", site.get_output),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        middleware=[Middleware(AccessControlMiddleware, token=token)],
        lifespan=site.manage_jobs,
        max_body_size=max_upload_bytes,
    )


def _render_page(reference: Reference, max_upload_bytes: int) -> str:
    """Return the HTML of the form, which describes ``reference``."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            list(map(jinja2.PackageLoader, ("placer.web", "placer.report")))
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    barcode_count = len(reference) - len(reference.genome_rows)
    return environment.get_template("serve.html").render(
        reference=reference,
        record_counts=wording.format_record_counts(len(reference), barcode_count),
        version=__version__,
        data={"maxUploadBytes": max_upload_bytes, "maxFileCount": MAX_UPLOAD_FILE_COUNT},
    )


def _get_files(form: FormData, field: str) -> list[tuple[str, BinaryIO]]:
    """Return the name and stream of each file in ``field``. Text values are never read as paths."""
    return [
        (value.filename, value.file)
        for value in form.getlist(field)
        if isinstance(value, UploadFile) and value.filename
    ]


class _Site:
    """The request handlers, and the state that they share while ``manage_jobs`` is active."""

    def __init__(self, reference: Reference, max_upload_bytes: int, threads: int | None) -> None:
        self._reference, self._threads = reference, threads
        self._page = _render_page(reference, max_upload_bytes)

    @asynccontextmanager
    async def manage_jobs(self, app: Starlette) -> AsyncIterator[None]:
        """Create the job queue and its private directory, and delete both at shutdown."""
        with tempfile.TemporaryDirectory(
            prefix="placer-serve-", ignore_cleanup_errors=True
        ) as path:
            self._directory = Path(path)
            self._analyzer = Analyzer(self._reference, self._directory, self._threads)
            self._queue = JobQueue(self._analyzer)
            try:
                # Loads the kernels and the index while the user chooses an input.
                uploads = UploadDirectory(self._directory)
                self._queue.submit_job(AnalysisRequest([_EXAMPLE_PATH]), uploads)
                yield
            finally:
                self._queue.close()

    def get_page(self, request: Request) -> Response:
        return HTMLResponse(self._page)

    def get_example(self, request: Request) -> Response:
        return PlainTextResponse(_EXAMPLE_PATH.read_bytes())

    async def create_job(self, request: Request) -> Response:
        """Start a job for the fields ``files``, ``checklist``, ``command`` and ``per_file``."""
        try:
            async with request.form(max_files=MAX_UPLOAD_FILE_COUNT + 1) as form:
                job = await run_in_threadpool(self._submit_form, form)
        except ClientDisconnect:
            return Response(status_code=400)
        except OSError as error:
            raise HTTPException(
                400,
                f"The upload cannot be stored ({error.strerror}). Check the free space of the "
                "temporary directory, or use 'placer place' or 'placer skim'.",
            ) from error
        return JSONResponse({"id": job.id}, 202)

    def _submit_form(self, form: FormData) -> Job:
        """Save the files of ``form``, and return their job."""
        command = form.get("command", Command.AUTO)
        if not isinstance(command, str) or command not in Command:
            raise HTTPException(400, f"command must be one of {', '.join(Command)}.")
        if not (files := _get_files(form, "files")):
            raise HTTPException(400, "Paste a sequence or choose a file first.")
        uploads = UploadDirectory(self._directory)
        try:
            inputs = uploads.save_files(files)
            checklists = uploads.save_files(_get_files(form, "checklist")[:1])
        except BaseException:
            uploads.delete_files()
            raise
        checklist = checklists[0] if checklists else None
        request = AnalysisRequest(inputs, checklist, Command(command), "per_file" in form)
        return self._queue.submit_job(request, uploads)

    def _find_job(self, request: Request) -> Job:
        """Return the job that the URL of ``request`` names, or raise a 404 error."""
        if job := self._queue.get_job(request.path_params["id"]):
            return job
        raise HTTPException(
            404,
            f"This result is no longer in memory, which holds the last {MAX_FINISHED_JOBS}. "
            "Submit the input again.",
        )

    def get_status(self, request: Request) -> Response:
        """Return the state, progress, notices and error or summary of a job, as JSON."""
        job = self._find_job(request)
        job.finished.wait(_LONG_POLL_SECONDS)
        status = {"state": job.state, "error": job.error, "notices": job.notices}
        progress = dict(zip(("stage", "done", "total"), job.progress, strict=True))
        summary = job.result and {
            "summary": wording.format_status_counts(job.result.placements, job.result.has_reads),
            "hasReads": job.result.has_reads,
        }
        return JSONResponse(status | progress | (summary or {}))

    def delete_job(self, request: Request) -> Response:
        self._queue.delete_job(request.path_params["id"])
        return Response(status_code=204)

    def get_output(self, request: Request) -> Response:
        """Return the result of a job in the format of the URL's suffix."""
        result, suffix = self._find_job(request).result, request.path_params["suffix"]
        formatters = {
            "tsv": self._analyzer.format_tsv,
            "json": self._analyzer.format_json,
            "fasta": self._analyzer.format_fasta,
        }
        if result and suffix == "html":
            return HTMLResponse(result.report)
        if result and suffix in formatters:
            headers = {"Content-Disposition": f'attachment; filename="placer.{suffix}"'}
            content = formatters[suffix](result)
            return Response(content, headers=headers, media_type="application/octet-stream")
        raise HTTPException(404, "This job has no such output.")
