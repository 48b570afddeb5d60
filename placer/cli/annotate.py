"""``placer annotate``."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.terminal import get_table_width, open_results_stream, print_message
from placer.errors import UsageError
from placer.genes.clades import normalize_region_name
from placer.io.outputs import DataFile, check_outputs


class AnnotationFormat(StrEnum):
    table = "table"
    tsv = "tsv"
    json = "json"
    gff3 = "gff3"
    gff = gff3


def run(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help=options.SEQUENCES_HELP)],
    format: Annotated[
        AnnotationFormat | None,
        typer.Option(help="The output format [default: from the suffix of -o, or table]."),
    ] = None,
    extract: Annotated[
        str | None,
        typer.Option(
            metavar="GENE",
            help="Write this gene as FASTA instead: COI, 12S, COI-5P (the barcode)...",
        ),
    ] = None,
    output: options.Output = None,
    db: Annotated[
        Path | None,
        typer.Option(
            "--db", metavar="DIR", help="Also check against the relatives in this database."
        ),
    ] = None,
    per_file: options.PerFile = False,
    threads: options.Threads = None,
) -> None:
    """Find each sequence's protein-coding and rRNA genes, and check their reading frames."""
    if extract and format:
        raise UsageError("--extract writes FASTA, so it cannot be combined with --format.")
    gene = normalize_region_name(extract) if extract else None
    is_fasta_file = gene and output and str(output) != "-"
    destination = DataFile(output, "genes") if output and is_fasta_file else output
    check_outputs([destination], [*inputs, db])
    suffix = output.suffix.lower().removeprefix(".") if output else ""
    format = format or AnnotationFormat.__members__.get(suffix, AnnotationFormat.table)

    from placer.genes.results import Annotation
    from placer.io.writers import write_fasta
    from placer.report import annotation_files, serializer
    from placer.sequence.records import Genome
    from placer.workflows.annotate import annotate

    annotations = annotate(inputs, db, per_file=per_file, threads=threads)
    has_failure = False

    def iter_annotations() -> Iterator[Annotation]:
        nonlocal has_failure
        for annotation in annotations:
            if annotation.error:
                has_failure = True
                print_message(f"Skipped {annotation.query}: {annotation.error}")
            yield annotation

    with open_results_stream(destination) as stream:
        if gene:
            for annotation in iter_annotations():
                if bases := annotation.extract_gene(gene):
                    write_fasta(stream, Genome(annotation.query, bases, f"[gene={gene}]"))
                elif not annotation.error:
                    has_failure = True
                    print_message(f"Skipped {annotation.query}: {gene} was not found.")
        elif format is AnnotationFormat.json:
            serializer.write_json(iter_annotations(), stream)
        elif format is AnnotationFormat.tsv:
            annotation_files.write_gene_tsv(iter_annotations(), stream)
        elif format is AnnotationFormat.gff3:
            annotation_files.write_gff3(iter_annotations(), stream)
        else:
            annotation_files.write_gene_table(iter_annotations(), stream, get_table_width(stream))
    if has_failure:
        raise typer.Exit(1)
