"""Results go to standard output or a file; progress and messages go to standard error."""

import io
import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TextIO, override

from placer.io.escaping import replace_control_characters
from placer.io.outputs import StrPath, open_text_output
from placer.progress import Progress, ignore_progress

_MIN_TABLE_WIDTH = 60
_REFRESH_SECONDS = 0.1


def prepare_standard_streams() -> None:
    """Open /dev/null for each closed standard stream, so no other file takes its descriptor.

    For standard output it is opened read-only, so results are never discarded silently.
    """
    for name, flags in (("stdin", os.O_RDONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            setattr(
                sys, name, os.fdopen(os.open(os.devnull, flags), "r" if name == "stdin" else "w")
            )
    for stream, encoding in ((sys.stdout, "utf-8"), (sys.stderr, None)):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace")  # As for output files.


def redirect_to_devnull(stream: TextIO) -> None:
    """Redirect a failed ``stream`` to /dev/null, so that the flush at exit cannot fail."""
    with suppress(OSError), Path(os.devnull).open("wb") as devnull:
        os.dup2(devnull.fileno(), stream.fileno())


def print_message(message: str) -> None:
    """Write ``message`` to standard error, ignoring write errors."""
    try:
        print(
            "\n".join(replace_control_characters(line) for line in message.split("\n")),
            file=sys.stderr,
        )
    except OSError:
        redirect_to_devnull(sys.stderr)


class StderrLogHandler(logging.Handler):
    """Prints the library's log messages to standard error."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@contextmanager
def open_results_stream(
    output: StrPath | None, *, ignore_broken_pipe: bool = False
) -> Iterator[TextIO]:
    """Yield standard output if ``output`` is None or "-", or else a file written atomically.

    With ``ignore_broken_pipe``, a closed pipe (``| head``) ends the block without an error.
    """
    is_stdout = output is None or str(output) == "-"
    try:
        with nullcontext(sys.stdout) if is_stdout else open_text_output(output or "") as stream:
            yield stream
            stream.flush()
    except BrokenPipeError:
        if not ignore_broken_pipe:
            raise
        redirect_to_devnull(sys.stdout)


def get_table_width(stream: TextIO) -> int | None:
    """Return the terminal width or ``$COLUMNS`` for ``stream``; None for a file or a pipe."""
    if stream.isatty() or (stream is sys.stdout and os.environ.get("COLUMNS")):
        return max(_MIN_TABLE_WIDTH, shutil.get_terminal_size().columns)
    return None


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    """Yield a progress callback, which draws a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,  # Its thread would rule out forking workers.
        redirect_stdout=sys.stdout.isatty(),
    ) as display:
        next_refresh_time = 0.0

        def report_progress(stage: str, done: int, total: int | None) -> None:
            nonlocal next_refresh_time
            if not display.tasks or display.tasks[0].description != stage:
                for task_id in display.task_ids:
                    display.remove_task(task_id)
                display.add_task(stage, total=total, completed=done)
            display.update(display.task_ids[0], completed=done, total=total)
            if time.monotonic() >= next_refresh_time:
                display.refresh()
                next_refresh_time = time.monotonic() + _REFRESH_SECONDS

        yield report_progress
