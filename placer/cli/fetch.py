"""``placer fetch``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from placer.cli.terminal import print_message, show_progress_bar
from placer.errors import InputError, UsageError

OUTPUT_FILE_NAMES = ("sequences.fasta", "taxonomy.tsv")


def run(
    accessions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ACCESSION]...", help="Accessions, as in NC_012920."),
    ] = None,
    ids: Annotated[
        Path | None, typer.Option("--ids", metavar="FILE", help="Accessions, one a line.")
    ] = None,
    taxon: Annotated[
        list[str] | None,
        typer.Option(
            "--taxon", metavar="NAME", help="Every mitogenome of this taxon or taxid; repeatable."
        ),
    ] = None,
    refseq: Annotated[
        bool,
        typer.Option(
            "--refseq", help="With --taxon: RefSeq, not GenBank. Alone: the whole RefSeq release."
        ),
    ] = False,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
    ] = Path("mitogenomes"),
    force: Annotated[
        bool, typer.Option("--force", help="Replace the results of another fetch in DIR.")
    ] = False,
) -> None:
    """Download mitogenomes and their lineages from NCBI.

    Writes sequences.fasta and taxonomy.tsv, for build-db or add. An interrupted fetch resumes.
    Set NCBI_EMAIL so that NCBI can reach you, and NCBI_API_KEY for a higher request rate.
    """
    from placer.io.tables import read_ids
    from placer.ncbi.fetch import fetch
    from placer.report.wording import format_count

    listed_accessions = read_ids(ids) if ids else []
    if ids and not listed_accessions:
        raise InputError(f"{ids} lists no accessions. Put one on each line.")
    if ids and any(
        path.exists() and path.samefile(ids) for path in map(output.joinpath, OUTPUT_FILE_NAMES)
    ):
        raise UsageError(f"{ids} is one of the inputs. Choose another output directory.")
    with show_progress_bar() as progress:
        result = fetch(
            output,
            accessions=[*(accessions or ()), *listed_accessions],
            taxa=taxon or (),
            refseq=refseq,
            force=force,
            progress=progress,
        )
    for record in result.missing:
        print_message(f"Not fetched: {record.reason}")
    file_arguments = shlex.join([str(result.sequences), "--taxonomy", str(result.taxonomy)])
    print_message(f"Fetched {format_count(result.count, 'genome')}. Next, one of:")
    print_message(f"  placer build-db {file_arguments}\n  placer add {file_arguments}")
    if result.missing:
        raise typer.Exit(1)
