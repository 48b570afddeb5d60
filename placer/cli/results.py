"""Stream the placements of ``place`` and ``skim``, then write the files derived from them."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from placer.classify.results import Placement
from placer.cli.options import Format, PlaceFormat, resolve_format
from placer.cli.terminal import (
    get_table_width,
    open_results_stream,
    print_message,
    show_progress_bar,
)
from placer.io.outputs import StrPath
from placer.progress import Progress, ignore_progress
from placer.report import serializer, table, wording
from placer.sequence.records import MissingData
from placer.store.reference import Reference

Exporter = Callable[[list[Placement]], object]
"""A function that writes one file from all placements of a run."""


def write_results(
    generate_placements: Callable[[Progress], Iterable[Placement]],
    reference: Reference,
    *,
    format: Format | PlaceFormat | None,
    output: StrPath | None,
    details: bool = False,
    full_alignments: bool = False,
    html: Path | None = None,
    exporters: Sequence[Exporter] = (),
    with_sequences: bool = True,
    with_neighbours: bool = True,
    with_read_support: bool = False,
    is_study: bool = False,
    **report_options: Any,
) -> None:
    """Write placements to ``output`` (None for standard output), and exit with 1 if any failed.

    ``generate_placements`` takes a progress callback and yields the placements. Each of
    ``exporters`` then receives all of them; their sequences may be empty unless ``with_sequences``.
    Without that or ``with_neighbours``, they keep only a neighbour of the called species.
    If ``html`` is given, ``write_report`` writes it with ``report_options``.

    ``details`` shows every query of a table in full, with its alignment. ``full_alignments`` shows
    all columns there and in the report. ``with_read_support`` adds the read columns of ``skim``.

    A query that is too short is no failure if another was usable. In an amplicon study
    (``is_study``, or any counts) it never is, and neither is an empty file.
    """
    format = format or resolve_format(None, Path(output) if output else None)
    retained: list[Placement] = []
    outcomes: Counter[MissingData | str] = Counter()

    def iter_placements(show_progress: bool) -> Generator[Placement]:
        """Yield the placements, and close the progress bar before any table is written."""
        nonlocal is_study
        with show_progress_bar() if show_progress else nullcontext(ignore_progress) as progress:
            for placement in generate_placements(progress):
                outcomes[placement.missing_data or placement.status] += 1
                is_study = is_study or placement.counts is not None
                if html or (exporters and with_sequences):
                    retained.append(placement)
                elif exporters:
                    retained.append(_strip_placement(placement, with_neighbours))
                yield placement

    with (
        open_results_stream(output, ignore_broken_pipe=bool(html or exporters)) as stream,
        closing(
            iter_placements(show_progress=format == Format.table or not stream.isatty())
        ) as results,
    ):
        try:
            if format == Format.table:
                width = get_table_width(stream)
                table.write_table(
                    results,
                    stream,
                    reference,
                    details=details,
                    full_alignments=full_alignments,
                    width=width,
                    with_read_support=with_read_support,
                )
            elif format == PlaceFormat.qiime:
                from placer.report.community import write_qiime_taxonomy

                write_qiime_taxonomy(results, stream)
            elif format == Format.tsv:
                headings = reference.extra_headings
                serializer.write_tsv(
                    results,
                    stream,
                    result_type=Placement,
                    with_read_support=with_read_support,
                    extra_headings=headings,
                )
            else:
                serializer.write_json(results, stream, with_read_support=with_read_support)
        except BrokenPipeError:
            if html or exporters:
                deque(results, maxlen=0)
            raise
    for exporter in exporters:
        exporter(retained)
    if html:
        from placer.report.html import write_report

        with show_progress_bar() as progress:
            write_report(
                retained,
                html,
                reference,
                full_alignments=full_alignments,
                progress=progress,
                **report_options,
            )
    if reference.is_starter and (output or format != Format.table):
        print_message(wording.format_starter_warning(len(reference)))
    usable_count = outcomes["placed"] + outcomes["unplaced"]
    if failure_count := outcomes.total() - usable_count:
        nouns = ("sample", "samples") if with_read_support else ("query", "queries")
        print_message(
            f"{wording.format_count(failure_count, *nouns)} could not be used; see the results."
        )
        is_tolerated = is_study or (usable_count and not outcomes[MissingData.EMPTY_FILE])
        if outcomes["failed"] or not is_tolerated:
            raise typer.Exit(1)


def _strip_placement(placement: Placement, with_neighbours: bool) -> Placement:
    """Return ``placement`` without its sequence, to bound the memory of a large batch.

    Unless ``with_neighbours``, only those of the called species remain, for their taxid.
    """
    neighbours = placement.neighbours
    if not with_neighbours:
        name = placement.call.name if placement.call else None
        neighbours = tuple([neighbour for neighbour in neighbours if neighbour.organism == name])
    return replace(placement, sequence=b"", input_sequence=b"", neighbours=neighbours)
