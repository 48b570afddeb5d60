"""``placer dist``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.options import StrandMode
from placer.cli.terminal import open_results_stream, print_message, show_progress_bar
from placer.io.outputs import check_outputs


class MatrixFormat(StrEnum):
    tsv = "tsv"
    phylip = "phylip"
    phylip_relaxed = "phylip-relaxed"


def run(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help=options.SEQUENCES_HELP)],
    output: options.Output = None,
    format: Annotated[
        MatrixFormat | None,
        typer.Option(
            help="phylip truncates ids to ten characters, and phylip-relaxed does not "
            "[default: phylip for -o FILE.phy, or tsv]."
        ),
    ] = None,
    k: options.KmerLength = 9,
    strand: options.Strand = StrandMode.auto,
    per_file: options.PerFile = False,
    threads: options.Threads = None,
) -> None:
    """Write the DSSIM between every pair of genomes as a square matrix."""
    check_outputs([output], inputs)
    if format is None and output and output.suffix.lower() in (".phy", ".phylip"):
        format = MatrixFormat.phylip

    from placer.builder.ingest import describe_unusable
    from placer.io.tables import format_examples
    from placer.workflows.dist import distances

    with show_progress_bar() as progress:
        result = distances(
            inputs, k=k, strand=strand.value, per_file=per_file, threads=threads, progress=progress
        )
    for unusable in result.skipped:
        print_message(f"Skipped {describe_unusable(unusable)}")
    if reversed_ids := result.reverse_complemented:
        count, examples = len(reversed_ids), format_examples(reversed_ids)
        print_message(f"Reverse-complemented to match their relatives ({count:,}): {examples}")
    if format == MatrixFormat.phylip:
        pairs = zip(result.ids, result.list_phylip_names(), strict=True)
        if truncated := [f"{id} is {name}" for id, name in pairs if "~" in name]:
            print_message(
                f"PHYLIP allows ten characters, so {len(truncated):,} names are truncated and end "
                f"in their row number: {format_examples(truncated)}. "
                "--format phylip-relaxed keeps the full names."
            )
    with open_results_stream(output) as stream:
        if format in (MatrixFormat.phylip, MatrixFormat.phylip_relaxed):
            result.write_phylip(stream, relaxed=format == MatrixFormat.phylip_relaxed)
        else:
            result.write_tsv(stream)
    if result.skipped:
        raise typer.Exit(1)
