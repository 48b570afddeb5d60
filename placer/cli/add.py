"""``placer add``."""

from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.changes import Exclude, Ledger, Scheduler, Taxonomies, print_change_summary
from placer.cli.terminal import show_progress_bar


def run(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help=options.SEQUENCES_HELP)],
    taxonomy: Taxonomies = None,
    db: options.Db = None,
    per_file: options.PerFile = False,
    exclude: Exclude = None,
    ledger: Ledger = None,
    threads: options.Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Add genomes or barcodes to a database, computing only their distances."""
    from placer.workflows.update import add

    with show_progress_bar() as progress:
        change = add(
            inputs,
            db,
            taxonomy=taxonomy,
            per_file=per_file,
            exclude=exclude,
            ledger=ledger,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    print_change_summary(change)
