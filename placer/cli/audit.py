"""The ``placer audit`` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.options import Format
from placer.cli.terminal import (
    get_table_width,
    open_results_stream,
    print_message,
    show_progress_bar,
)
from placer.io.outputs import check_outputs

_INPUTS_HELP = (
    "A sample sheet, whose rows can also name raw reads, or labelled sequences. Without any, the "
    f"database is audited. {options.SEQUENCES_HELP}"
)


class Verdict(StrEnum):
    """The choices of ``--ids-of``; a test keeps them equal to ``results.VERDICTS``."""

    unusable = "unusable"
    conflict = "conflict"
    mixed = "mixed"
    poor = "poor"
    synonym = "synonym"
    identical = "identical"
    unlabelled = "unlabelled"
    unconfirmed = "unconfirmed"
    absent = "absent"
    agrees = "agrees"


def run(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[INPUT]...", help=_INPUTS_HELP),
    ] = None,
    taxonomy: Annotated[
        list[Path] | None,
        typer.Option(
            "--taxonomy",
            metavar="TABLE",
            help="A sample sheet, a table of lineages, or an NCBI taxdump. Repeatable.",
        ),
    ] = None,
    db: options.Db = None,
    format: options.OutputFormat = None,
    output: options.Output = None,
    details: Annotated[
        bool, typer.Option("--details", help="List every sequence in the table.")
    ] = False,
    html: options.Html = None,
    ids_of: Annotated[
        Verdict | None,
        typer.Option(help="Write only the ids with this verdict, for placer remove --ids."),
    ] = None,
    min_confidence: options.MinConfidence = None,
    checklist: options.Checklist = None,
    per_file: options.PerFile = False,
    threads: options.Threads = None,
) -> None:
    """Find mislabelled, duplicated and mixed sequences in a batch, or in the reference itself."""
    from placer.store.location import resolve_database_directory

    if output and output.suffix.lower() in (".html", ".htm") and not (format or ids_of or html):
        output, html = None, output
    input_paths = [*(inputs or ()), *(taxonomy or ()), checklist, resolve_database_directory(db)]
    check_outputs([output, html], input_paths)

    from placer.builder.open_database import open_reference
    from placer.classify.results import Finding
    from placer.io.escaping import replace_control_characters
    from placer.report import serializer, wording
    from placer.report.findings import write_findings_table
    from placer.workflows.audit import audit

    reference = open_reference(db)
    with show_progress_bar() as progress:
        findings = audit(
            inputs or None,
            reference,
            taxonomy=taxonomy,
            min_confidence=min_confidence,
            checklist=checklist,
            per_file=per_file,
            threads=threads,
            progress=progress,
        )
    with open_results_stream(output, ignore_broken_pipe=bool(html)) as stream:
        if ids_of:
            stream.writelines(
                f"{replace_control_characters(finding.query)}\n"
                for finding in findings
                if finding.verdict == ids_of
            )
        elif (format := options.resolve_format(format, output)) is Format.table:
            write_findings_table(findings, stream, get_table_width(stream) or 100, details=details)
        elif format is Format.tsv:
            serializer.write_tsv(findings, stream, result_type=Finding)
        else:
            serializer.write_json(findings, stream)
    if html:
        from placer.report.audit_page import write_audit_report

        write_audit_report(findings, html, reference)
    if reference.is_starter:
        print_message(wording.format_starter_warning(len(reference)))
    if unusable_count := sum(finding.verdict == "unusable" for finding in findings):
        print_message(f"{wording.format_count(unusable_count, 'input')} could not be used.")
        raise typer.Exit(1)
