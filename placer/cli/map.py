"""``placer map``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placer.cli import options
from placer.cli.options import StrandMode
from placer.cli.terminal import print_message, show_progress_bar
from placer.io.outputs import check_outputs

if TYPE_CHECKING:
    from placer.classify.results import Placement


def run(
    outputs: Annotated[
        list[Path],
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .html, .svg, .png, .pdf or .tsv; repeatable."
        ),
    ],
    queries: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[QUERY]...", help="Genomes to project onto the map."),
    ] = None,
    db: options.Db = None,
    taxa: Annotated[
        list[str] | None,
        typer.Option("--taxon", metavar="NAME", help="Map this taxon; repeatable."),
    ] = None,
    ids: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Map these genomes, one id a line.")
    ] = None,
    colour_by: Annotated[
        str | None,
        typer.Option(
            "--colour-by",
            "--color-by",
            metavar="NAME",
            help="A rank, or a column of --table or of the database [default: a suitable rank].",
        ),
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own columns, by genome or query.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The map's title.")] = None,
    light: Annotated[
        bool, typer.Option("--light", help="Omit CGR images and distances from the HTML.")
    ] = False,
    strand: options.Strand = StrandMode.auto,
    exact: Annotated[
        bool, typer.Option("--exact", help="Project onto the whole map without landmarks.")
    ] = False,
    per_file: options.PerFile = False,
    threads: options.Threads = None,
) -> None:
    """Draw a Molecular Distance Map of the reference or part of it."""
    from placer.report.map_files import validate_map_suffix, write_map
    from placer.store.location import resolve_database_directory

    for output in outputs:
        validate_map_suffix(output)
    check_outputs(outputs, [*(queries or ()), resolve_database_directory(db), ids, table])

    from placer.builder.open_database import open_reference
    from placer.io.tables import read_ids
    from placer.workflows.map import make_map

    reference = open_reference(db)
    placements: list[Placement] = []

    def iter_placements() -> Iterator[Placement]:
        """Place the queries lazily, so that an invalid taxon or column is rejected first."""
        from placer.workflows.place import place

        placements.extend(
            place(
                queries or [],
                reference,
                strand=strand.value,
                exact=exact and not (taxa or ids),
                per_file=per_file,
                threads=threads,
                progress=progress,
            )
        )
        yield from placements

    with show_progress_bar() as progress:
        distance_map = make_map(
            reference,
            taxa=taxa or (),
            ids=read_ids(ids) if ids else None,
            colour_by=colour_by,
            table=table,
            placements=iter_placements() if queries else (),
            title=title,
            threads=threads,
            progress=progress,
        )
        for output in outputs:
            progress(f"Writing {output.name}", 0, None)
            write_map(distance_map, output, light=light)
    print_message(f"{distance_map.title}: {distance_map.quality}")
    if distance_map.missing or any(placement.status == "failed" for placement in placements):
        raise typer.Exit(1)
