"""Run ``place`` or ``skim`` on uploaded files, and format the results as the command line does."""

import io
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

from placer.classify.results import Placement
from placer.io.read_detection import contains_raw_reads
from placer.progress import Progress
from placer.report import serializer
from placer.report.consensus import write_consensus
from placer.report.exports import write_neighbours
from placer.report.html import write_report
from placer.report.paths import strip_directories
from placer.store.reference import Reference
from placer.workflows.place import place


class Command(StrEnum):
    AUTO = auto()
    PLACE = auto()
    SKIM = auto()


@dataclass(frozen=True)
class AnalysisRequest:
    """The uploaded ``inputs`` (files or directories) and the options of the form."""

    inputs: list[Path]
    checklist: Path | None = None
    command: Command = Command.AUTO
    per_file: bool = False


@dataclass(frozen=True)
class AnalysisResult:
    placements: list[Placement]
    """Their sources have no server directories."""
    has_reads: bool
    """Whether they come from ``skim``."""
    report: bytes


class Analyzer:
    """Calls the library on one ``reference``, with scratch files in ``directory``. Thread-safe."""

    def __init__(self, reference: Reference, directory: Path, threads: int | None) -> None:
        self._reference, self._directory, self._threads = reference, directory, threads
        self._fasta_lock = threading.Lock()

    def analyze_files(self, request: AnalysisRequest, progress: Progress) -> AnalysisResult:
        """Return the placements and HTML report of ``request``. Raise PlacerError for bad input."""
        has_reads = request.command is Command.SKIM or (
            request.command is Command.AUTO and contains_raw_reads(request.inputs)
        )
        reference = self._reference
        options: dict[str, Any] = {"threads": self._threads, "progress": progress}
        if has_reads:
            from placer.workflows.skim import skim

            results = skim(request.inputs, reference, checklist=request.checklist, **options)
        else:
            options |= {"rank_by": "words", "strand": "auto"}
            results = place(
                request.inputs,
                reference,
                checklist=request.checklist,
                per_file=request.per_file,
                **options,
            )
        placements = strip_directories(results)
        with tempfile.TemporaryDirectory(dir=self._directory) as directory:
            report = _capture_file(
                Path(directory, "report.html"),
                lambda path: write_report(placements, path, reference, **options),
            )
        return AnalysisResult(placements, has_reads, report)

    def format_tsv(self, result: AnalysisResult) -> bytes:
        """Return ``result`` as ``--format tsv`` writes it."""
        stream = io.StringIO()
        serializer.write_tsv(
            result.placements,
            stream,
            result_type=Placement,
            with_read_support=result.has_reads,
            extra_headings=self._reference.extra_headings,
        )
        return stream.getvalue().encode(errors="replace")

    def format_json(self, result: AnalysisResult) -> bytes:
        """Return ``result`` as ``--format json`` writes it."""
        stream = io.StringIO()
        serializer.write_json(result.placements, stream, with_read_support=result.has_reads)
        return stream.getvalue().encode()

    def format_fasta(self, result: AnalysisResult) -> bytes:
        """Return the file of ``skim --consensus``, or of ``place --neighbours --with-queries``."""

        def write_records(path: Path) -> None:
            if result.has_reads:
                write_consensus(result.placements, path)
            else:
                write_neighbours(result.placements, path, self._reference, with_queries=True)

        # The user's cache gains a checksum for each FASTA path, so all jobs use the same path.
        with self._fasta_lock:
            return _capture_file(self._directory / "export.fasta", write_records)


def _capture_file(path: Path, write_file: Callable[[Path], None]) -> bytes:
    """Return what ``write_file`` writes to ``path``, and delete that file."""
    try:
        write_file(path)
        return path.read_bytes()
    finally:
        path.unlink(missing_ok=True)
