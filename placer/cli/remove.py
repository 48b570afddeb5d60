"""``placer remove``."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.changes import print_change_summary
from placer.cli.terminal import print_message, show_progress_bar
from placer.errors import UsageError
from placer.io.escaping import replace_control_characters
from placer.progress import Progress
from placer.report.wording import format_count


def run(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="The ids of the records to remove."),
    ] = None,
    id_file: Annotated[
        Path | None, typer.Option("--ids", metavar="FILE", help="A file of ids, one a line.")
    ] = None,
    db: options.Db = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False,
    threads: options.Threads = None,
) -> None:
    """Remove records from a database, after listing them and asking for confirmation."""
    if not ids and not id_file:
        raise UsageError("Give the ids to remove, or --ids FILE.")
    from placer.io.tables import read_ids
    from placer.workflows.update import remove

    def confirm_removal(organisms_by_id: dict[str, str]) -> bool:
        for id, organism in organisms_by_id.items():
            print_message(replace_control_characters(f"  {id}  {organism}").rstrip())
        return yes or _prompt_yes_no(f"Remove {format_count(len(organisms_by_id), 'genome')}?")

    requested_ids = [*(ids or ()), *(read_ids(id_file) if id_file else ())]
    with ExitStack() as stack:
        bar: list[Progress] = []

        def report_progress(stage: str, done: int, total: int | None) -> None:
            if not bar:  # Started lazily, so that it does not overwrite the prompt.
                bar.append(stack.enter_context(show_progress_bar()))
            bar[0](stage, done, total)

        change = remove(
            requested_ids, db, confirm=confirm_removal, threads=threads, progress=report_progress
        )
    print_change_summary(change)


def _prompt_yes_no(question: str) -> bool:
    """Print ``question``, and return whether the answer on standard input is yes."""
    typer.echo(f"{question} [y/N] ", nl=False, err=True)
    if not (answer := sys.stdin.readline()):
        print_message("")
        raise UsageError(
            "Standard input ended before confirmation; no records were removed. "
            "Pass --yes to skip the prompt."
        )
    return answer.strip().lower() in ("y", "yes")
