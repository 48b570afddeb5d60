"""The options and the printed summary of the commands that write a database."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from placer.builder.change import Change, summarize_names
from placer.cli.options import create_output_option
from placer.cli.terminal import print_message
from placer.report.wording import format_count, format_record_counts

_MAX_NOTES_SHOWN = 5

Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Compute distances on this Dask cluster."),
]
Taxonomies = Annotated[
    list[Path] | None,
    typer.Option(
        "--taxonomy",
        metavar="TABLE",
        help="The lineages: a TSV, CSV, workbook, QIIME 2 .qza or NCBI taxdump. Repeatable.",
    ),
]
Exclude = Annotated[
    Path | None,
    typer.Option("--exclude", metavar="FILE", help="Ids to exclude, now and in later additions."),
]
Ledger = Annotated[
    Path | None,
    create_output_option("--ledger", "whether each record was kept, merged or dropped, and why"),
]


def print_change_summary(change: Change) -> None:
    """Print ``change`` to standard error; exit 1 if an input was unusable or an id unknown."""
    from placer.builder.ingest import describe_unusable

    for unusable in change.skipped:
        print_message(f"Skipped {describe_unusable(unusable)}")
    for note in change.notes[:_MAX_NOTES_SHOWN]:
        print_message(note)
    if len(change.notes) > _MAX_NOTES_SHOWN:
        print_message(f"(And {len(change.notes) - _MAX_NOTES_SHOWN:,} more such notes.)")
    if change.added:
        kept_text = format_count(len(change.added), "record" if change.barcodes else "genome")
        print_message(f"Kept {kept_text}; skipped {len(change.skipped):,} as unusable.")
    _print_id_list("Removed", change.removed)
    _print_id_list("Excluded", change.excluded)
    _print_id_list("Relabelled", change.relabelled)
    _print_id_list("Not in the database", change.absent)
    _print_id_list("Given more than once, and kept once", sorted(set(change.repeated)))
    _print_id_list("Already in the database", change.present)
    _print_id_list(
        "Stored with other labels, which 'placer relabel' changes", change.labelled_otherwise
    )
    _print_id_list("Without a lineage, which 'placer relabel' can give", change.unlabelled)
    _print_id_list(
        "Warning: these look like bacterial COI but are not labelled as bacteria; "
        "check them, then use 'placer remove' or 'placer relabel'",
        change.bacterial,
    )
    _print_id_list("Reverse-complemented to match their relatives", change.reverse_complemented)
    truncated_lists = (
        change.notes,
        change.excluded,
        change.repeated,
        change.present,
        change.unlabelled,
        change.bacterial,
    )
    if (change.added or change.present) and max(map(len, truncated_lists)) > _MAX_NOTES_SHOWN:
        print_message("--ledger FILE gives a row for every record.")
    if change.moved:
        print_message(
            f"The map moved by {change.moved.median:.2%} of its width for the median genome, "
            f"and by at most {change.moved.largest:.2%}."
        )
    if change.map_note:
        print_message(change.map_note)
    contents = format_record_counts(change.genomes, change.barcodes)
    summary = f"{change.path} holds {contents}, version {change.version}."
    print_message(summary if change.changed else f"Nothing changed: {summary}")
    if change.skipped or change.absent:
        raise typer.Exit(1)


def _print_id_list(title: str, ids: Sequence[str]) -> None:
    if ids:
        print_message(f"{title} ({len(ids):,}): {summarize_names(ids)}")
