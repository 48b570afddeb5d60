"""``placer export``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.terminal import print_message, show_progress_bar
from placer.errors import UsageError
from placer.io.escaping import replace_control_characters


class ExportFormat(StrEnum):
    fasta = "fasta"
    tsv = "tsv"
    sintax = "sintax"
    qiime = "qiime"
    dada2 = "dada2"


def run(
    db: options.Db = None,
    format: Annotated[
        ExportFormat | None,
        typer.Option(
            help="fasta and qiime write a table too [default: tsv for -o FILE.tsv, or fasta]."
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="A file, a directory, or - for standard output."
        ),
    ] = None,
    taxon: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this taxon; repeat for several.")
    ] = None,
    checklist: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="List the species of this file that have no reference."),
    ] = None,
) -> None:
    """Write a database, or a taxon of it, as FASTA, a table or another classifier's reference."""
    if not output and (not checklist or format or taxon):
        raise UsageError(
            "Give -o PATH to export to, or only --checklist FILE to list what is missing."
        )

    from placer.builder.open_database import open_records, open_reference
    from placer.report.wording import format_count
    from placer.workflows.export import export, missing_species

    reference = open_reference(db) if taxon else open_records(db)
    if output:
        format = format or ExportFormat("tsv" if ".tsv" in Path(output).suffixes[-2:] else "fasta")
        target = "/dev/stdout" if output == "-" else output
        with show_progress_bar() as progress:
            result = export(
                target,
                reference,
                format=format.value,
                taxon=taxon or (),
                checklist=checklist,
                progress=progress,
            )
        files = " and ".join(map(str, result.files))
        print_message(f"Wrote {format_count(result.records, 'record', 'records')} to {files}.")
        if format is ExportFormat.dada2:
            levels = ", ".join(f'"{rank.title()}"' for rank in result.ranks)
            print_message(f"Give assignTaxonomy taxLevels = c({levels}).")
    if checklist:
        missing = result.missing if output else missing_species(checklist, reference)
        print_message(f"Species of {checklist} with no reference: {len(missing):,}")
        for species in missing:
            (print_message if output in ("-", "/dev/stdout") else print)(
                replace_control_characters(species)
            )
