"""Download the whole RefSeq mitochondrion release."""

import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from placer.errors import InputError, NetworkError
from placer.io.flatfile import FlatRecord
from placer.io.formats import Record, read_records
from placer.io.iupac import RecordError
from placer.io.outputs import StrPath
from placer.ncbi.client import NcbiClient, TransientError
from placer.ncbi.download_directory import DownloadDirectory, FetchResult, finalize_download
from placer.ncbi.genbank import fetch_records, parse_complete_genome
from placer.progress import Progress, ignore_progress

logger = logging.getLogger(__name__)

MAX_EFETCH_RECORDS = 2_000
"""Up to this many records without a sequence are fetched singly, not from the large FASTA files."""

_CATALOGUE_ROW_PATTERN = re.compile(
    r"^([0-9a-f]{32})[ \t]+(mitochondrion(?:\.\d+)+\.genomic\.(?:gbff|fna)\.gz)\s*$", re.MULTILINE
)
_NO_SEQUENCE_MESSAGE = "The release has no sequence of the declared length for this record."


def fetch_refseq(
    output_directory: StrPath, *, progress: Progress = ignore_progress
) -> tuple[Path, Path]:
    """Download the current release, and return the paths of its FASTA file and taxonomy table.

    Existing outputs are overwritten, so ``output_directory`` must be one that placer manages.
    """
    result = fetch_release(output_directory, force=True, progress=progress)
    for record in result.missing:
        logger.info("Skipped %s", record.reason)
    return result.sequences, result.taxonomy


def fetch_release(output_directory: StrPath, *, force: bool, progress: Progress) -> FetchResult:
    """Download the current release, unless ``output_directory`` already contains it.

    ``force`` replaces output files that were edited or written by another request.
    """
    with (
        closing(NcbiClient()) as client,
        DownloadDirectory.open(output_directory, "refseq", force) as directory,
    ):
        release = client.fetch_release_text("RELEASE_NUMBER", _parse_release_number)
        logger.info("RefSeq is at release %s.", release)
        if result := directory.find_completed_fetch(release):
            return result
        md5_by_name = _load_catalogue(client, directory, release)
        _log_download_size(client, directory, release, md5_by_name)

        def iter_records(suffix: str) -> Iterator[Record]:
            for name in sorted(name for name in md5_by_name if name.endswith(suffix)):
                path = directory.scratch_directory / f"{release}.{name}"
                client.download_release_file(
                    f"mitochondrion/{name}", md5_by_name[name], path, progress
                )
                try:
                    for count, record in enumerate(read_records(path)):
                        progress(f"Reading {name}", count, None)
                        yield record
                except InputError as error:
                    raise NetworkError(f"{name} of RefSeq release {release}: {error}") from error

        ids, incomplete = _store_flat_records(directory, iter_records(".gbff.gz"))
        if len(incomplete) <= MAX_EFETCH_RECORDS:
            fetch_records(client, directory, list(incomplete), progress)
        _store_fasta_sequences(directory, incomplete, iter_records(".fna.gz"))
        missing = {
            id: _NO_SEQUENCE_MESSAGE for id in incomplete if not directory.find_stored_id(id)
        }
        ids += incomplete.keys() - missing.keys()
        return finalize_download(client, directory, ids, missing, progress, release=release)


def _load_catalogue(
    client: NcbiClient, directory: DownloadDirectory, release: str
) -> dict[str, str]:
    """Return the MD5 digest of each mitochondrion file of ``release``, fetching them only once."""
    path = directory.scratch_directory / f"{release}.catalogue.json"
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    md5_by_name = client.fetch_release_text(
        f"release-catalog/release{release}.files.installed", _parse_catalogue
    )
    path.write_text(json.dumps(md5_by_name), "utf-8")
    return md5_by_name


def _log_download_size(
    client: NcbiClient, directory: DownloadDirectory, release: str, names: Iterable[str]
) -> None:
    """Log the size of the GenBank files among ``names``, unless their download has begun."""
    names = [name for name in names if name.endswith(".gbff.gz")]
    if not any((directory.scratch_directory / f"{release}.{name}").exists() for name in names) and (
        byte_count := client.fetch_release_size([f"mitochondrion/{name}" for name in names])
    ):
        logger.info("The download is %s MB.", f"{math.ceil(byte_count / 1e6):,}")


def _store_flat_records(
    directory: DownloadDirectory, records: Iterator[Record]
) -> tuple[list[str], dict[str, FlatRecord]]:
    """Stage ``records`` in ``directory``; return their ids, and those without a sequence by id."""
    ids, incomplete = [], {}
    for record in records:
        if isinstance(record, FlatRecord):
            try:
                directory.store_genome(parse_complete_genome(record))
                ids.append(record.id)
            except RecordError:
                incomplete[record.id] = record
    directory.commit()
    return ids, incomplete


def _store_fasta_sequences(
    directory: DownloadDirectory, incomplete: Mapping[str, FlatRecord], records: Iterator[Record]
) -> None:
    """Stage each of ``incomplete`` that ``directory`` lacks, with its sequence from ``records``.

    The lazy ``records`` are consumed only while some record lacks its sequence.
    """
    pending = {id for id in incomplete if not directory.find_stored_id(id)}
    while pending and (record := next(records, None)):
        if record.id in pending:
            with suppress(RecordError):
                sequence = record.to_genome().sequence
                if len(sequence) == incomplete[record.id].declared_length:
                    directory.store_genome(incomplete[record.id].annotate_sequence(sequence))
                    pending.remove(record.id)
    directory.commit()


def _parse_release_number(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,6}", text.strip()):
        raise TransientError(f"RELEASE_NUMBER contains {text[:60]!r}, not a number")
    return text.strip()


def _parse_catalogue(catalogue: str) -> dict[str, str]:
    """Return the MD5 digest of each mitochondrion file in ``catalogue``, by file name."""
    md5_by_name = {name: md5 for md5, name in _CATALOGUE_ROW_PATTERN.findall(catalogue)}
    if not any(name.endswith(".gbff.gz") for name in md5_by_name):
        raise TransientError("the release catalogue lists no mitochondrion files")
    return md5_by_name
