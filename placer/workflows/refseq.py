"""Download every RefSeq mitogenome, and build a database from them."""

import logging
import shutil
from collections.abc import Iterable
from datetime import date

from placer.builder.change import Change
from placer.builder.history import REFSEQ_SOURCE
from placer.builder.map_stage import describe_map_cost
from placer.io.outputs import StrPath
from placer.io.tables import read_ids
from placer.progress import Progress, ignore_progress
from placer.store.location import get_cache_directory, resolve_database_directory
from placer.store.manifest import StrandMode
from placer.workflows.build import build_db, check_destination, validate_ledger_path

EXPECTED_GENOME_COUNT = 20_000
"""The assumed size of the release, for the cost estimate shown before the download."""


def build_refseq(
    db: StrPath | None = None,
    *,
    taxa: str | Iterable[str] = (),
    k: int = 9,
    strand: StrandMode = "auto",
    force: bool = False,
    no_map: bool = False,
    exclude: StrPath | None = None,
    ledger: StrPath | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Change:
    """Download the RefSeq mitochondrion release, build ``db`` from it, and return what was stored.

    Both steps resume after an interruption. The options are those of ``build_db``.
    """
    from placer.ncbi.refseq import fetch_refseq

    check_destination(resolve_database_directory(db), force)
    validate_ledger_path(ledger, [exclude], resolve_database_directory(db))
    if exclude:
        read_ids(exclude)  # Report an invalid file before the download.
    message = "After the download, expect about a minute or two until it can place queries."
    if not no_map and not taxa:
        count = EXPECTED_GENOME_COUNT
        message += " " + describe_map_cost(count * count // 2, count, count, k, threads, scheduler)
    logging.getLogger("placer").info(message)
    download_directory = get_cache_directory() / "refseq"
    download_directory.mkdir(parents=True, exist_ok=True)
    fasta_path, table_path = fetch_refseq(download_directory, progress=progress)
    change = build_db(
        [fasta_path],
        db,
        taxonomy=table_path,
        taxa=taxa,
        k=k,
        strand=strand,
        force=force,
        no_map=no_map,
        exclude=exclude,
        ledger=ledger,
        source=f"{REFSEQ_SOURCE}, fetched {date.today()}",
        threads=threads,
        scheduler=scheduler,
        progress=progress,
    )
    shutil.rmtree(download_directory, ignore_errors=True)
    return change
