"""``placer place``."""

from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.options import StrandMode, create_output_option
from placer.errors import UsageError
from placer.io.outputs import DataFile, check_outputs
from placer.sequence.records import Genome, Unusable


class RankBy(StrEnum):
    words = "words"
    dssim = "dssim"


def run(
    queries: Annotated[list[Path], typer.Argument(metavar="QUERY...", help=options.SEQUENCES_HELP)],
    db: options.Db = None,
    top: options.Top = 10,
    format: options.PlaceOutputFormat = None,
    output: options.Output = None,
    details: options.Details = False,
    full_alignments: options.FullAlignments = False,
    html: options.Html = None,
    neighbours_path: Annotated[
        Path | None, create_output_option("--neighbours", "the relatives as FASTA")
    ] = None,
    with_queries: Annotated[
        bool,
        typer.Option("--with-queries", help="Put the queries in --neighbours too, on one strand."),
    ] = False,
    newick: Annotated[
        Path | None, create_output_option("--newick", "a tree of each query and its relatives")
    ] = None,
    joint_tree: Annotated[
        Path | None,
        create_output_option("--joint-tree", "one tree of up to 1,000 queries and their relatives"),
    ] = None,
    alignment: Annotated[
        Path | None,
        create_output_option("--alignment", "the queries and their relatives as aligned FASTA"),
    ] = None,
    kraken: Annotated[
        Path | None, create_output_option("--kraken", "a summary as a Kraken report")
    ] = None,
    counts: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="The queries' reads by sample: a table, BIOM or .qza."),
    ] = None,
    community: Annotated[
        Path | None, create_output_option("--community", options.COMMUNITY_HELP)
    ] = None,
    rank_by: Annotated[
        RankBy,
        typer.Option(
            help="Rank relatives by shared k-mers (words), or by DSSIM as the paper does."
        ),
    ] = RankBy.words,
    strand: options.Strand = StrandMode.auto,
    exact: Annotated[
        bool,
        typer.Option("--exact", help="Compare with every reference: no shortlist or landmarks."),
    ] = False,
    min_confidence: options.MinConfidence = None,
    checklist: options.Checklist = None,
    per_file: options.PerFile = False,
    threads: options.Threads = None,
) -> None:
    """Name each query's species or, failing that, the deepest taxon its relatives support."""
    from placer.store.location import resolve_database_directory

    if with_queries and not neighbours_path:
        raise UsageError("--with-queries adds to a file of relatives. Give --neighbours FILE too.")
    neighbours_file = DataFile(neighbours_path, "neighbours") if neighbours_path else None
    community_file = DataFile(community, "community") if community else None
    alignment_file = DataFile(alignment, "alignment") if alignment else None
    is_qiime = format is options.PlaceFormat.qiime
    results_file = DataFile(output, "qiime") if output and is_qiime else output
    check_outputs(
        [
            results_file,
            html,
            neighbours_file,
            newick,
            joint_tree,
            alignment_file,
            kraken,
            community_file,
        ],
        [*queries, counts, checklist, resolve_database_directory(db)],
    )

    from placer.builder.open_database import open_reference
    from placer.cli.results import Exporter, write_results
    from placer.workflows.place import place

    reference = open_reference(db)
    exports: list[Exporter] = []
    batch: Sequence[Path | Genome | Unusable] = queries
    if neighbours_path or newick or joint_tree or alignment or kraken:
        from placer.report.exports import write_kraken, write_neighbours
        from placer.report.tree_files import write_joint_files, write_newick
        from placer.workflows.trees import read_batch

        if neighbours_path:
            exports.append(
                partial(
                    write_neighbours, path=neighbours_path, db=reference, with_queries=with_queries
                )
            )
        if joint_tree or alignment:
            batch = read_batch(queries, per_file)
            exports.append(
                partial(
                    write_joint_files,
                    tree_path=joint_tree,
                    alignment_path=alignment,
                    db=reference,
                    threads=threads,
                )
            )
        if newick:
            exports.append(partial(write_newick, path=newick, db=reference))
        if kraken:
            exports.append(partial(write_kraken, path=kraken, db=reference))
    if community:
        from placer.report.community import write_community

        exports.append(partial(write_community, path=community))
    # A TSV row describes the nearest relative, and only names the others.
    is_tsv = (format or options.resolve_format(None, output)) == options.Format.tsv
    aligned = 1 if (is_tsv or is_qiime) and not (html or exports) else None
    write_results(
        lambda progress: place(
            batch,
            reference,
            top=top,
            aligned=aligned,
            rank_by=rank_by.value,
            strand=strand.value,
            exact=exact,
            min_confidence=min_confidence,
            checklist=checklist,
            counts=counts,
            per_file=per_file,
            threads=threads,
            progress=progress,
        ),
        reference,
        format=format,
        output=results_file,
        details=details,
        full_alignments=full_alignments,
        html=html,
        exporters=exports,
        with_sequences=with_queries or bool(newick or joint_tree or alignment),
        with_neighbours=bool(neighbours_path),
        is_study=bool(community or is_qiime),
        rank_by=rank_by.value,
        strand=strand.value,
        min_confidence=min_confidence,
        threads=threads,
    )
