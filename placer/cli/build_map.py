"""``placer build-map``."""

from placer.cli import options
from placer.cli.changes import Scheduler, print_change_summary
from placer.cli.terminal import show_progress_bar


def run(
    db: options.Db = None, threads: options.Threads = None, scheduler: Scheduler = None
) -> None:
    """Compute, or resume, a database's distance matrix and map, and bring its index up to date."""
    from placer.workflows.update import build_map

    with show_progress_bar() as progress:
        change = build_map(db, threads=threads, scheduler=scheduler, progress=progress)
    print_change_summary(change)
