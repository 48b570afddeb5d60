"""``placer skim``."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.options import create_output_option
from placer.io.outputs import DataFile, check_outputs

_READS_HELP = (
    "Illumina, HiFi or Nanopore reads as FASTQ, FASTA or unaligned BAM. Give files (compressed or "
    "not), directories, or - for standard input. Mates and lanes are grouped by file name."
)


class LibraryMode(StrEnum):
    auto = "auto"
    amplicon = "amplicon"
    shotgun = "shotgun"


def run(
    reads: Annotated[list[Path], typer.Argument(metavar="READS...", help=_READS_HELP)],
    db: options.Db = None,
    top: options.Top = 10,
    format: options.OutputFormat = None,
    output: options.Output = None,
    details: options.Details = False,
    full_alignments: options.FullAlignments = False,
    html: options.Html = None,
    consensus: Annotated[
        Path | None, create_output_option("--consensus", "each consensus or haplotype as FASTA")
    ] = None,
    community: Annotated[
        Path | None, create_output_option("--community", options.COMMUNITY_HELP)
    ] = None,
    min_confidence: options.MinConfidence = None,
    checklist: options.Checklist = None,
    library: Annotated[
        LibraryMode, typer.Option(help="Treat the reads as PCR amplicons or as shotgun reads.")
    ] = LibraryMode.auto,
    threads: options.Threads = None,
) -> None:
    """Identify the organisms in each sample of shotgun or amplicon reads."""
    from placer.store.location import resolve_database_directory

    consensus_file = DataFile(consensus, "consensus") if consensus else None
    community_file = DataFile(community, "community") if community else None
    check_outputs(
        [output, html, consensus_file, community_file],
        [*reads, checklist, resolve_database_directory(db)],
    )

    from placer.builder.open_database import open_reference
    from placer.cli.results import Exporter, write_results
    from placer.report.community import write_community
    from placer.report.consensus import write_consensus
    from placer.workflows.skim import skim

    reference = open_reference(db)
    exporters: list[Exporter] = []
    if consensus_file:
        exporters.append(partial(write_consensus, path=consensus_file))
    if community:
        exporters.append(partial(write_community, path=community))
    write_results(
        lambda progress: skim(
            reads,
            reference,
            top=top,
            min_confidence=min_confidence,
            checklist=checklist,
            library=library.value,
            threads=threads,
            progress=progress,
        ),
        reference,
        format=format,
        output=output,
        details=details,
        full_alignments=full_alignments,
        html=html,
        exporters=exporters,
        with_read_support=True,
        min_confidence=min_confidence,
        threads=threads,
    )
