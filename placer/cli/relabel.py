"""``placer relabel``."""

from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.changes import print_change_summary
from placer.cli.terminal import show_progress_bar


def run(
    tables: Annotated[
        list[Path],
        typer.Argument(metavar="TABLE...", help="A table of lineages, or an NCBI taxdump."),
    ],
    db: options.Db = None,
    threads: options.Threads = None,
) -> None:
    """Correct a database's labels from a table, without recomputing a distance."""
    from placer.workflows.update import relabel

    with show_progress_bar() as progress:
        change = relabel(tables, db, threads=threads, progress=progress)
    print_change_summary(change)
