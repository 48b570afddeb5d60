"""``placer build-db``."""

from functools import partial
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.changes import Exclude, Ledger, Scheduler, Taxonomies, print_change_summary
from placer.cli.terminal import show_progress_bar
from placer.errors import UsageError


def run(
    inputs: options.OptionalInputs = None,
    taxonomy: Taxonomies = None,
    db: options.Db = None,
    refseq: Annotated[
        bool, typer.Option("--refseq", help="Download and use every RefSeq mitogenome.")
    ] = False,
    taxa: Annotated[
        list[str] | None,
        typer.Option("--taxon", metavar="NAME", help="Keep only this taxon's records; repeatable."),
    ] = None,
    k: options.KmerLength = 9,
    strand: options.Strand = options.StrandMode.auto,
    per_file: options.PerFile = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing database.")] = False,
    no_map: Annotated[
        bool,
        typer.Option("--no-map", help="Skip the matrix and the map; no taxon call needs them."),
    ] = False,
    exclude: Exclude = None,
    ledger: Ledger = None,
    threads: options.Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Build a reference database, then its map. If it stops, the same command resumes it."""
    if refseq and (inputs or taxonomy or per_file):
        raise UsageError("--refseq takes no inputs, --taxonomy or --per-file. Use 'placer add'.")
    if not refseq and not inputs:
        raise UsageError("Give the genomes to build from, or --refseq to download them.")
    from placer.workflows.build import build_db
    from placer.workflows.refseq import build_refseq

    build = partial(build_db, inputs, taxonomy=taxonomy, per_file=per_file) if inputs else None
    with show_progress_bar() as progress:
        change = (build or build_refseq)(
            db=db,
            taxa=taxa or (),
            k=k,
            strand=strand.value,
            force=force,
            no_map=no_map,
            exclude=exclude,
            ledger=ledger,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    print_change_summary(change)
