"""``placer cgr``."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.terminal import print_message
from placer.errors import InputError, UsageError
from placer.io.outputs import check_outputs
from placer.sequence.records import Genome, Unusable

ID_PLACEHOLDER = "{id}"


def run(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help=options.SEQUENCES_HELP)],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"A .png, .svg or .pdf. With {ID_PLACEHOLDER} in its name, one file per genome.",
        ),
    ],
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Draw only the genome with this id.")
    ] = None,
    k: options.KmerLength = 9,
    scale: Annotated[
        int, typer.Option(min=1, metavar="N", help="In a PNG, draw each k-mer N pixels wide.")
    ] = 1,
    per_file: options.PerFile = False,
) -> None:
    """Draw a genome's Chaos Game Representation, on the strand given."""
    from placer.io.identifiers import make_names_unique, strip_version
    from placer.io.sequences import read_genomes
    from placer.report.cgr_files import validate_cgr_format, write_cgr

    validate_cgr_format(output, k, scale)
    check_outputs([output], inputs)
    genomes: Iterator[Genome | Unusable] = read_genomes(inputs, per_file=per_file)
    if id is not None:
        genomes = (genome for genome in genomes if id in (genome.id, strip_version(genome.id)))
    selected = list(genomes if ID_PLACEHOLDER in output.name else islice(genomes, 2))
    if not selected:
        raise InputError(f"No genome in the input has the id {id}. Check it against the headers.")
    if ID_PLACEHOLDER not in output.name and len(selected) > 1:
        raise UsageError(
            f"The input holds several genomes. "
            f"Draw each with -o '{ID_PLACEHOLDER}{output.suffix}', choose "
            "one with --id, or join the contigs of one genome with --per-file."
        )
    safe_names = (re.sub(r"^[.-]|[^\w.-]", "_", genome.id[:50]) for genome in selected)
    names = make_names_unique(safe_names, ignore_case=True)  # Many file systems ignore case.
    paths = [output.with_name(output.name.replace(ID_PLACEHOLDER, name)) for name in names]
    check_outputs(paths, inputs)
    has_failed = False
    for genome, path in zip(selected, paths, strict=True):
        try:
            write_cgr(genome, path, k=k, scale=scale)
        except InputError as error:
            print_message(f"error: {error}")
            has_failed = True
    if has_failed:
        raise typer.Exit(1)
