"""Tell files of raw reads, which ``skim`` takes, from files of sequences, which ``place`` takes."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from placer.errors import InputError
from placer.io.fasta import FastaRecord
from placer.io.files import format_path, open_decompressed, walk_files
from placer.io.formats import UnparsedText, read_records
from placer.io.headers import is_read_name
from placer.io.read_conversion import needs_conversion

_MIN_FASTA_READ_COUNT = 100
"""A FASTA file holds raw reads if it starts with this many records that have read names."""


def contains_raw_reads(inputs: Iterable[Path]) -> bool:
    """Return whether the files or directories ``inputs`` hold raw reads rather than sequences.

    Raise InputError if some are files of reads and others are files of sequences. A directory with
    any reads counts as reads.
    """
    paths = list(inputs)
    read_paths = [
        path
        for path in paths
        if any(map(_is_read_file, walk_files(path) if path.is_dir() else [path]))
    ]
    for path in paths if read_paths else ():
        if path not in read_paths and _is_sequence_file(path):
            raise InputError(
                f"{format_path(read_paths[0])} holds raw reads, and {format_path(path)} holds "
                "assembled sequences. Submit them separately."
            )
    return bool(read_paths)


def _is_read_file(path: Path) -> bool:
    """Return whether ``path`` is BAM, FASTQ that ``place`` rejects, or FASTA with read names."""
    is_fastq_or_bam = False
    try:
        with open_decompressed(path) as stream:
            prefix = stream.peek(1)
        is_fastq_or_bam = prefix.startswith(b"@") or needs_conversion(prefix)
        records = list(islice(read_records(path), _MIN_FASTA_READ_COUNT))
    except InputError:
        return is_fastq_or_bam
    return len(records) == _MIN_FASTA_READ_COUNT and all(
        isinstance(record, FastaRecord) and is_read_name(record.id) for record in records
    )


def _is_sequence_file(path: Path) -> bool:
    """Return whether ``path`` starts with a sequence record, and is not FASTQ."""
    with suppress(InputError), open_decompressed(path) as stream:
        # A sample of very few reads is indistinguishable from a FASTQ of consensus sequences.
        return not stream.peek(1).startswith(b"@") and not isinstance(
            next(read_records(path), None), UnparsedText | None
        )
    return False
