"""Write annotations as a table, as TSV or as GFF3. ``serializer`` writes their JSON."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, groupby
from typing import TextIO
from urllib.parse import quote

from placer import __version__
from placer.genes.results import Annotation
from placer.io.escaping import write_row
from placer.report.layout import format_rows, wrap_paragraph

GENE_COLUMNS = (
    *("query", "gene", "start", "end", "strand", "length", "genetic_code", "flags", "notes"),
    *("source", "position"),
)


def write_gene_table(annotations: Iterable[Annotation], stream: TextIO, width: int | None) -> None:
    """Write a heading, the genes and the notes of each of ``annotations``, wrapped at ``width``."""
    for annotation in annotations:
        summary = (
            annotation.error or f"{annotation.length:,} bases; no mitochondrial gene was found."
        )
        if annotation.genes:
            summary = (
                f"{annotation.length:,} bases, read with the profiles of {annotation.clade} "
                f"and genetic code {annotation.genetic_code}."
            )
        lines = wrap_paragraph(f"{annotation.query}: {summary}", width)
        if annotation.genes:
            rows = [("Gene", "Start", "End", "Strand", "Length")] + [
                (name, f"{start:,}", f"{end:,}", strand, f"{end - start + 1:,}")
                for name, start, end, strand in annotation.genes
            ]
            lines += ["", *chain(*format_rows(rows, "<>><>", width, "  "))]
        flag_notes = [f"Flags: {', '.join(annotation.flags)}."] if annotation.flags else []
        if notes := [*flag_notes, *annotation.notes]:
            lines += ["", *chain(*(wrap_paragraph(note, width, "  ") for note in notes))]
        stream.write("\n".join(lines) + "\n\n")
    stream.write(f"Annotated by placer {__version__}.\n")


def write_gene_tsv(annotations: Iterable[Annotation], stream: TextIO) -> None:
    """Write GENE_COLUMNS for each gene of ``annotations``, and one row for a query without any."""
    write_row(stream, GENE_COLUMNS)
    for annotation in annotations:
        notes = annotation.error or " ".join(annotation.notes)
        shared = (annotation.genetic_code, "; ".join(annotation.flags), notes)
        gene_cells: list[tuple[object, ...]] = [
            (*gene, gene.end - gene.start + 1) for gene in annotation.genes
        ]
        for cells in gene_cells or [(None,) * 5]:
            write_row(
                stream, (annotation.query, *cells, *shared, annotation.source, annotation.position)
            )


def write_gff3(annotations: Iterable[Annotation], stream: TextIO) -> None:
    """Write the genes of ``annotations`` to ``stream`` as GFF3: a gene, then its CDS or rRNA.

    The two ranges of a gene that spans the origin share their IDs.
    """
    stream.write(f"##gff-version 3\n#!processor placer {__version__}\n")
    id_counts: Counter[str] = Counter()
    for annotation in annotations:
        for note in [annotation.error] if annotation.error else annotation.notes:
            stream.write(f"# {' '.join(f'{annotation.query}: {note}'.split())}\n")
        for hit, grouped in groupby(annotation.features, key=lambda feature: feature.hit):
            features = list(grouped)
            sequence_id = quote(features[0].contig, safe=":^*$@!+?|")
            gene_id = f"{sequence_id}_{hit.name}"
            id_counts[gene_id] += 1
            gene_id += f"_{id_counts[gene_id]}" if id_counts[gene_id] > 1 else ""
            kind = "rRNA" if hit.phase is None else "CDS"
            child = f"ID={gene_id}.{kind};Parent={gene_id};Name={hit.name}"
            child += f";transl_table={annotation.genetic_code}" if kind == "CDS" else ""
            for feature_type, attributes in (
                ("gene", f"ID={gene_id};Name={hit.name}"),
                (kind, child),
            ):
                for feature in features:
                    phase = feature.phase if feature_type == "CDS" else "."
                    cells = (sequence_id, "placer", feature_type, feature.start, feature.end)
                    scoring = (f"{hit.bits:.1f}", "+-"[hit.is_reverse], phase, attributes)
                    stream.write("\t".join(map(str, cells + scoring)) + "\n")
