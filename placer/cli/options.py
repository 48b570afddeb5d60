"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from placer.classify import (
    DEFAULT_MIN_CONFIDENCE,
    DEFAULT_SPECIES_CONFIDENCE,
    SHORT_MARKER_BASES,
    SHORT_MARKER_CONFIDENCE,
    SHORT_MARKER_IDENTITY,
)
from placer.errors import UsageError


class StrandMode(StrEnum):
    auto = "auto"
    as_given = "as-given"


class Format(StrEnum):
    table = "table"
    tsv = "tsv"
    json = "json"


class PlaceFormat(StrEnum):
    table = "table"
    tsv = "tsv"
    json = "json"
    qiime = "qiime"


def create_output_option(name: str, description: str) -> Any:
    """Return the option ``name`` for an additional output file, which cannot be standard output."""

    def reject_dash(path: Path | None) -> Path | None:
        if str(path) == "-":
            raise UsageError(f"{name} needs a file name, not -.")
        return path

    return typer.Option(
        name, metavar="FILE", help=f"Also write {description}.", callback=reject_dash
    )


SEQUENCES_HELP = (
    "Sequences can be FASTA, GenBank, EMBL, alignments, Sanger traces (.ab1), SnapGene, GFA, "
    "QIIME 2 .qza, BIOM, or tables with a column of sequences. Give files (compressed or not), "
    "directories, zip archives, or - for standard input."
)

COMMUNITY_HELP = "the reads of each taxon in each sample, as TSV or, for a .biom name, BIOM"

OptionalInputs = Annotated[
    list[Path] | None, typer.Argument(metavar="[INPUT]...", help=SEQUENCES_HELP)
]
Db = Annotated[
    Path | None,
    typer.Option(
        "--db",
        metavar="DIR",
        help="The database [default: $PLACER_DB, then your own database, then the starter].",
    ),
]
Strand = Annotated[
    StrandMode, typer.Option("--strand", help="Orient sequences like their relatives, or not.")
]
KmerLength = Annotated[
    int, typer.Option("-k", min=5, max=11, metavar="N", help="K-mer length of the CGR image.")
]
Top = Annotated[int, typer.Option(min=1, metavar="N", help="Relatives to list.")]
PerFile = Annotated[
    bool, typer.Option("--per-file", help="Treat each file as one genome in several contigs.")
]
Threads = Annotated[
    int | None, typer.Option("--threads", min=1, metavar="N", help="Threads [default: all cores].")
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
]
_FORMAT_HELP = "The output format [default: from the suffix of -o, or table]."
OutputFormat = Annotated[Format | None, typer.Option(help=_FORMAT_HELP)]
PlaceOutputFormat = Annotated[PlaceFormat | None, typer.Option(help=_FORMAT_HELP)]
MinConfidence = Annotated[
    float | None,
    typer.Option(
        min=0,
        max=1,
        metavar="P",
        help="Call no taxon below this confidence, at any rank [default: "
        f"{DEFAULT_MIN_CONFIDENCE} above the species; for the species, "
        f"{DEFAULT_SPECIES_CONFIDENCE}, or {SHORT_MARKER_CONFIDENCE} if under "
        f"{SHORT_MARKER_BASES} bases are compared and under {SHORT_MARKER_IDENTITY}% match].",
    ),
]
Checklist = Annotated[
    Path | None,
    typer.Option(
        "--checklist",
        metavar="FILE",
        help="The species that can occur, as a list or a table.",
    ),
]
Details = Annotated[
    bool, typer.Option("--details", help="Show every query in full, with its alignment.")
]
FullAlignments = Annotated[
    bool,
    typer.Option(
        "--full-alignments", help="Show every column of an alignment, and so the query's sequence."
    ),
]
Html = Annotated[Path | None, create_output_option("--html", "a report that opens offline")]


def resolve_format(format: Format | None, output: Path | None) -> Format:
    """Return ``format`` if given, else the format named by the suffix of ``output``, else table."""
    suffix = output.suffix.lower().removeprefix(".") if output else ""
    return format or Format.__members__.get(suffix, Format.table)
