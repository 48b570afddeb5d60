"""The list of commands, and their shared error handler."""

import errno
import logging
import os
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from itertools import pairwise
from typing import Annotated, Any

import typer

from placer import __version__
from placer.cli.help_layout import GroupedHelpCommand
from placer.cli.terminal import (
    StderrLogHandler,
    prepare_standard_streams,
    print_message,
    redirect_to_devnull,
    show_progress_bar,
)
from placer.errors import PlacerError, UsageError

COMMANDS = {
    "place": "Identify genomes, barcodes, Sanger traces or ASVs.",
    "skim": "Identify the organisms in shotgun or amplicon reads.",
    "serve": "Open a private page that takes sequences and files.",
    "audit": "Check the labels of a collection, or of the database.",
    "annotate": "Find genes, and check their reading frames.",
    "build-db": "Build a reference database.",
    "build-map": "Compute or resume a database's map.",
    "fetch": "Download mitogenomes and their lineages from NCBI.",
    "add": "Add records to a database.",
    "remove": "Remove records from a database.",
    "relabel": "Correct the labels of a database.",
    "info": "Describe a database.",
    "export": "Write a database as FASTA, a table or another tool's reference.",
    "map": "Draw a Molecular Distance Map.",
    "dist": "Write the DSSIM matrix of a set of genomes.",
    "cgr": "Draw a genome's Chaos Game Representation.",
    "compile": "Compile every command ahead of its first run.",
}
"""The summary of each command. A command is the function ``run`` of the module of its name."""

_PRECOMPILED_JOBS = {
    "place": ("place",),
    "audit": ("place",),
    "serve": ("place",),
    "skim": ("place", "skim"),
}
"""The sample jobs of ``placer compile`` whose kernels a command's first run compiles at once."""


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"placer {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Identify mitochondrial genomes, barcodes and raw reads against a reference database."""


def _sanitize_text_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap ``command`` to replace invalid UTF-8 in its string arguments, except in paths."""

    def sanitize_value(value: object) -> object:
        if isinstance(value, list):
            return [sanitize_value(item) for item in value]
        return os.fsencode(value).decode(errors="replace") if type(value) is str else value

    @wraps(command)
    def run_sanitized(**arguments: object) -> None:
        command(
            **{
                key: value if key == "output" else sanitize_value(value)
                for key, value in arguments.items()
            }
        )

    return run_sanitized


def _enable_precompilation(
    command: Callable[..., None], jobs: tuple[str, ...]
) -> Callable[..., None]:
    """Wrap ``command`` to compile the kernels of ``jobs`` in parallel, if they are not cached."""

    @wraps(command)
    def run_precompiled(**arguments: Any) -> None:
        from placer.native.precompile import precompile_on_cache_miss

        with precompile_on_cache_miss(jobs, arguments.get("threads"), show_progress_bar):
            command(**arguments)

    return run_precompiled


def _reject_empty_arguments(arguments: list[str]) -> None:
    """Raise UsageError for an empty argument, which as a path would mean the current directory."""
    for previous, argument in pairwise(arguments):
        if not argument and previous != "--title":
            raise UsageError(f"The argument after {previous} is empty. Is a shell variable unset?")


def _create_app(arguments: list[str]) -> typer.Typer:
    """Return the application with only the command that ``arguments`` names, or else with all."""
    app = typer.Typer(
        callback=_declare_global_options,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"placer.cli.{name.replace('-', '_')}")
        register_command = app.command(name, cls=GroupedHelpCommand, short_help=COMMANDS[name])
        command = _enable_precompilation(module.run, _PRECOMPILED_JOBS.get(name, ()))
        register_command(_sanitize_text_arguments(command))
    return app


def run_command(arguments: list[str]) -> None:
    """Run the command in ``arguments``, and convert its errors to a message and an exit status."""
    prepare_standard_streams()
    logger = logging.getLogger("placer")
    logger.handlers = [StderrLogHandler()]
    logger.setLevel(logging.INFO)
    try:
        try:
            _reject_empty_arguments(arguments)
            _create_app(arguments)(arguments, prog_name="placer")
        finally:
            _flush_stdout()
    except PlacerError as error:
        print_message(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        redirect_to_devnull(sys.stderr)
        sys.exit(1)
    except OSError as error:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print_message(f"error: {prefix}{error.strerror or error}")
        sys.exit(1)


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        redirect_to_devnull(sys.stdout)
        if error.errno == errno.EBADF:
            raise UsageError("Standard output is closed. Open it, or write to a file.") from None
        raise
